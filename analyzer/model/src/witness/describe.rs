//! Says in words what is special about a witness.

use tensorproof_domains::size::{Size, Symbol};
use tensorproof_interpreter::floats;
use tensorproof_ir::stage::TensorId;
use tensorproof_ir::{Array, DType, Rule};

use super::falsifier::{Confirmed, Falsifier};
use super::pattern::Pattern;
use super::space::{Input, number};

/// The most elements, and the most inputs, that are written out.
const MOST_ELEMENTS: usize = 16;
const MOST_INPUTS: usize = 4;

pub fn describe(falsifier: &Falsifier, found: &Confirmed) -> String {
    let (space, candidate) = (falsifier.space, &found.candidate);
    let named = falsifier.failing().unwrap_or_else(|| falsifier.obligation.safe.clone()).symbols();
    let least = |dim| falsifier.obligation.facts.bounds(&Size::from(dim)).low().unwrap_or(1).max(1);
    let is_read = |dim: &Symbol| {
        falsifier.relevant.iter().any(|input| space.inputs[*input].shape.iter().any(|size| size.mentions(dim)))
    };
    let matters = |dim: &&Symbol| named.contains(*dim) || is_read(dim) && candidate.dims[*dim] != least((*dim).clone());
    let size = |dim| format!("{dim} = {}", candidate.dims[dim]);
    let mut parts: Vec<_> = space.dims.iter().filter(matters).map(size).collect();
    let values = falsifier.relevant.iter().filter(|_| !found.by_sizes).filter_map(|position| {
        let (input, array) = (&space.inputs[*position], &candidate.arrays[*position]);
        let plain = Pattern::Plain.fill(input, &candidate.dims)?;
        (plain != *array).then(|| contents(input, array, &plain, falsifier.obligation.rule))
    });
    let values: Vec<_> = values.collect();
    parts.extend(values.iter().take(MOST_INPUTS).cloned());
    if values.len() > MOST_INPUTS {
        parts.push(format!("and {} more inputs", values.len() - MOST_INPUTS));
    }
    let mut text = match (parts.is_empty(), space.dims) {
        (false, _) => parts.join(", "),
        (true, []) => "an ordinary input".to_owned(),
        (true, dims) => format!("an ordinary input with {}", dims.iter().map(size).collect::<Vec<_>>().join(", ")),
    };
    if let Some(filter) = filter_behind(falsifier).filter(|_| found.is_starved) {
        text += &format!(": nothing passes {filter}, so nothing is detected");
    }
    if is_hidden_on_cpu(falsifier) {
        text += " (in true float16: ONNX Runtime's CPU kernels compute most of it in float32, which can hide this)";
    }
    text
}

fn contents(input: &Input, array: &Array, plain: &Array, rule: Rule) -> String {
    let (name, values, text) = (&input.name, floats(array), |offset| number(array.dtype(), array.get(offset)));
    let odd: Vec<_> = (0..array.len()).filter(|offset| array.get(*offset) != plain.get(*offset)).collect();
    let is_mask = array.shape().len() > 1
        && input.table.is_none()
        && !input.dtype.is_float()
        && input.listed().len() <= 2
        && rule != Rule::Index;
    let has_empty_row =
        || values.chunks(array.shape()[array.shape().len() - 1]).any(|row| row.iter().all(|value| *value == 0.0));
    let by_value = |a: &usize, b: &usize| values[*a].total_cmp(&values[*b]);
    let (least, most) =
        ((0..array.len()).min_by(by_value).unwrap_or(0), (0..array.len()).max_by(by_value).unwrap_or(0));
    match () {
        () if array.strings().is_some() => {
            format!("{name} holds {}", array.literals()[..array.len().min(MOST_INPUTS)].join(", "))
        }
        () if values.iter().all(|value| value.is_nan()) => format!("{name} is missing (NaN)"),
        () if is_mask && values.iter().all(|value| [0.0, 1.0].contains(value)) && has_empty_row() => {
            format!("{name} has a row that is all padding (zeros)")
        }
        () if array.shape().is_empty() => format!("{name} = {}", text(0)),
        () if odd.len() == 1 => format!("{name} holds {}", text(odd[0])),
        () if values[least] == values[most] => format!("{name} holds {} everywhere", text(0)),
        () if input.dtype.is_float() && values[most] - values[least] < values[most].abs() / 64.0 => {
            format!("{name} is nearly constant, from {} to {}", text(least), text(most))
        }
        () if array.len() <= if input.dtype.is_float() { MOST_ELEMENTS / 2 } else { MOST_ELEMENTS } => {
            format!("{name} = [{}]", (0..array.len()).map(text).collect::<Vec<_>>().join(", "))
        }
        () => format!("{name} holds values from {} to {}", text(least), text(most)),
    }
}

/// The node that counts the elements on which the obligation depends.
fn filter_behind<'a>(falsifier: &Falsifier<'a>) -> Option<&'a str> {
    let analysis = falsifier.analysis;
    let symbols = falsifier.obligation.safe.symbols();
    let mut counts =
        symbols.iter().filter_map(|symbol| analysis.data_sizes.get(symbol)).filter(|size| size.element.is_none());
    Some(&analysis.plan.nodes[counts.next()?.node?].label)
}

/// ONNX Runtime rounds to `float16` where a model casts, but not between its other nodes.
fn is_hidden_on_cpu(falsifier: &Falsifier) -> bool {
    let is_half = |id: &TensorId| falsifier.analysis.plan[*id].tensor.dtype == DType::F16;
    falsifier.obligation.rule == Rule::NonFinite
        && falsifier.node.is_some_and(|node| node.inputs.iter().any(is_half) && node.outputs.iter().any(is_half))
}
