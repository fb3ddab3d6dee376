//! Runs a model, or the part of it that some nodes depend on.

use rustc_hash::{FxHashMap, FxHashSet};
use tensorproof_ir::graph::{Dim, Graph, Model, Type, ValueInfo};
use tensorproof_ir::{Array, DType, Rule};
use tensorproof_operators::{Sequence, Value, Walk};

use crate::machine::Executor;
use crate::{Failure, Settings, Trace};

#[derive(Clone, Default, Debug)]
pub struct Run {
    /// The graph's outputs in order, or the tensors that were asked for. One that was not reached is left out.
    pub outputs: Vec<(String, Output)>,
    /// What does not stop a run: false declarations, NaN, infinity, integer overflow, repeated scatters.
    pub warnings: Vec<Failure>,
    /// Its rule is `unsupported` where the model is not at fault, as when a limit is reached.
    pub stopped: Option<Failure>,
    /// With [`Selection::past_stops`], the stops after the first.
    pub later_stops: Vec<Failure>,
    /// The first top-level node that drew a random number.
    pub first_draw: Option<usize>,
    pub steps: u64,
    /// With [`Selection::record`].
    pub trace: Option<Trace>,
}

#[derive(Clone, PartialEq, Debug)]
pub enum Output {
    Tensor(Array),
    Sequence(DType, Vec<Array>),
    /// An empty optional, or a value that is no tensor.
    Absent,
}

/// The part of a model to run.
#[derive(Clone, Default, Debug)]
pub struct Selection {
    /// The positions of top-level nodes, which are run with their ancestors. `None` runs every node.
    pub nodes: Option<Vec<usize>>,
    /// The top-level tensors to give back.
    pub keep: Vec<String>,
    /// After a stop, goes on with the nodes that do not depend on the one that stopped.
    pub past_stops: bool,
    /// Keeps every tensor with its stage.
    pub record: bool,
}

impl Run {
    pub fn tensor(&self, name: &str) -> Option<&Array> {
        self.outputs.iter().find_map(|(label, output)| match output {
            Output::Tensor(array) if label == name => Some(array),
            _ => None,
        })
    }

    pub fn failures(&self) -> impl Iterator<Item = &Failure> {
        self.warnings.iter().chain(&self.stopped).chain(&self.later_stops)
    }

    fn stop(&mut self, failure: Failure) {
        match self.stopped {
            None => self.stopped = Some(failure),
            Some(_) => self.later_stops.push(failure),
        }
    }
}

/// Runs the whole model. The items of a sequence are given in order, each under the input's name.
pub fn run(model: &Model, inputs: &[(String, Array)], settings: &Settings) -> Run {
    let keep = model.graph.outputs.iter().map(|output| output.name.clone()).collect();
    run_selection(model, inputs, settings, &Selection { keep, ..Selection::default() })
}

pub fn run_selection(model: &Model, inputs: &[(String, Array)], settings: &Settings, selection: &Selection) -> Run {
    let (mut executor, mut run) = (Executor::new(settings), Run::default());
    executor.finite_outputs = &model.graph.outputs;
    executor.trace = selection.record.then(Trace::default);
    if let Err(failure) = execute(&mut executor, model, inputs, selection, &mut run) {
        run.stop(failure);
    }
    Run { steps: executor.meter.spent(), warnings: executor.warnings, trace: executor.trace, ..run }
}

fn execute(
    executor: &mut Executor,
    model: &Model,
    inputs: &[(String, Array)],
    selection: &Selection,
    run: &mut Run,
) -> Result<(), Failure> {
    let graph = &model.graph;
    let halt = |executor: &mut Executor| {
        executor.halted.take().unwrap_or_else(|| executor.failure(Rule::Unsupported, "a value cannot be made".into()))
    };
    let mut walk = Walk::new(executor, model).map_err(|_| halt(executor))?;
    for input in &graph.inputs {
        let given: Vec<_> = inputs.iter().filter(|(name, _)| *name == input.name).map(|(_, array)| array).collect();
        if !given.is_empty() || walk.value(&input.name).is_none() {
            let value = admit(executor, input, &given)
                .map_err(|message| Failure { node: input.name.clone(), ..executor.failure(Rule::Shape, message) })?;
            walk.bind(&input.name, value);
        }
    }
    let order =
        selection.nodes.as_ref().map_or_else(|| (0..graph.nodes.len()).collect(), |nodes| ancestors(graph, nodes));
    let reads: Vec<_> = order.iter().map(|top| graph.nodes[*top].reads()).collect();
    let mut last_reader = FxHashMap::default();
    for (top, names) in order.iter().zip(&reads) {
        last_reader.extend(names.iter().map(|name| (*name, *top)));
    }
    last_reader.extend(selection.keep.iter().map(|name| (name.as_str(), usize::MAX)));
    let mut missing = FxHashSet::default();
    for (&top, reads) in order.iter().zip(&reads) {
        let node = &graph.nodes[top];
        let outputs = node.outputs.iter().map(String::as_str).filter(|name| !name.is_empty());
        executor.top = top;
        if reads.iter().any(|name| missing.contains(name)) {
            missing.extend(outputs);
            continue;
        }
        let stopped = walk.run(executor, node).is_err();
        run.first_draw = run.first_draw.or(executor.drew.then_some(top));
        if stopped {
            run.stop(halt(executor));
            if !selection.past_stops || executor.meter.settings.deadline.has_passed() {
                break;
            }
            missing.extend(outputs.clone());
        }
        for name in reads.iter().copied().chain(outputs) {
            if last_reader.get(name).is_none_or(|last| *last == top) && walk.value(name).is_some() {
                walk.bind(name, Value::Absent);
            }
        }
    }
    if let Some(trace) = &mut executor.trace {
        let named = |name: &String| Some((name.clone(), walk.value(name)?.as_tensor()?.id));
        trace.names.extend(selection.keep.iter().filter_map(named));
    }
    let output = |name: &String| Some((name.clone(), output_of(executor, walk.value(name)?)));
    run.outputs = selection.keep.iter().filter_map(output).collect();
    Ok(())
}

/// The positions of the top-level nodes that are given or that those depend on, in order.
pub fn ancestors(graph: &Graph, nodes: &[usize]) -> Vec<usize> {
    let (wanted, mut needed): (FxHashSet<_>, _) = (nodes.iter().collect(), FxHashSet::default());
    let mut kept = Vec::new();
    for (top, node) in graph.nodes.iter().enumerate().rev() {
        if wanted.contains(&top) || node.outputs.iter().any(|name| needed.contains(name.as_str())) {
            needed.extend(node.reads());
            kept.push(top);
        }
    }
    kept.reverse();
    kept
}

/// The value of an input, if what is given for it is as declared.
fn admit(executor: &mut Executor, input: &ValueInfo, given: &[&Array]) -> Result<Value, String> {
    let name = &input.name;
    let (dtype, dims) = input.declared.as_ref().and_then(Type::tensor).unwrap_or_default();
    for array in given {
        if let Some(dtype) = dtype.filter(|dtype| *dtype != array.dtype()) {
            return Err(format!("input `{name}` is declared as {dtype}, but is {}", array.dtype()));
        }
        let agrees = |(dim, size): (&Dim, &usize)| !matches!(dim, Dim::Fixed(fixed) if fixed != size);
        if dims.is_some_and(|dims| dims.len() != array.shape().len() || !dims.iter().zip(array.shape()).all(agrees)) {
            let declared = input.input_shape().unwrap_or_default();
            return Err(format!(
                "input `{name}` is declared with shape {declared:?}, but has shape {:?}",
                array.shape()
            ));
        }
    }
    let tensors: Vec<_> = given.iter().map(|array| executor.input(name, (*array).clone())).collect();
    let declared = match &input.declared {
        Some(Type::Optional(_)) if given.is_empty() => return Ok(Value::Absent),
        Some(Type::Optional(inner)) => Some(&**inner),
        declared => declared.as_ref(),
    };
    match (declared, &tensors[..]) {
        (Some(Type::Sequence(_)), _) => {
            let dtype = dtype.or(tensors.first().map(|item| item.dtype)).unwrap_or(DType::F32);
            Ok(Value::Sequence(Sequence::List(dtype, tensors)))
        }
        (Some(Type::Other), _) => Ok(Value::Opaque),
        (_, [tensor]) => Ok(Value::Tensor(tensor.clone())),
        (_, []) => Err(format!("input `{name}` is missing")),
        _ => Err(format!("input `{name}` is given {} times", given.len())),
    }
}

fn output_of(executor: &Executor, value: &Value) -> Output {
    match value {
        Value::Tensor(tensor) => Output::Tensor(executor.array(tensor.id).clone()),
        Value::Sequence(Sequence::List(dtype, items)) => {
            Output::Sequence(*dtype, items.iter().map(|item| executor.array(item.id).clone()).collect())
        }
        Value::Sequence(Sequence::Stack(stack)) => Output::Sequence(stack.dtype, unstacked(executor.array(stack.id))),
        Value::Absent | Value::Opaque | Value::Unknown => Output::Absent,
    }
}

fn unstacked(stack: &Array) -> Vec<Array> {
    let Some((&items, shape)) = stack.shape().split_first() else { return Vec::new() };
    let each = stack.len() / items.max(1);
    let item = |item: usize| match stack.strings() {
        Some(strings) => Array::from_strings(shape.to_vec(), strings[item * each..][..each].to_vec()),
        None => Some(Array::from_fn(stack.dtype(), shape.to_vec(), |offset| stack.get(item * each + offset))),
    };
    (0..items).filter_map(item).collect()
}
