//! VNN-LIB: assertions over `X_i` and `Y_j` that together describe the runs that must not exist.

mod formula;
#[cfg(test)]
mod tests;

use rustc_hash::FxHashMap;
use tensorproof_domains::Interval;
use tensorproof_ir::contract::{Contract, Entry, InputSpec, Property, Region, Slices};
use tensorproof_ir::graph::{Dim, Model, ValueInfo};
use tensorproof_ir::{Array, DType, InputError, Scalar, Source, Span};

use self::formula::{Atom, Formulas};
use crate::{ReadError, sexpr};

/// The most ends of inputs in all regions together.
const MOST_ENDS: usize = 1 << 24;

/// The file as a contract: its property, the hull of its boxes, and the size 1 for every dynamic dim.
pub fn read_vnnlib(source: &Source, model: &Model) -> Result<Contract, InputError> {
    let mut contract = Contract { path: Some(source.path.clone()), ..Contract::default() };
    let mut inputs = Vec::new();
    for input in model.graph.required_inputs() {
        let unfit = || {
            let cause =
                format!("VNN-LIB needs float32 or float64 inputs of a known rank, and `{}` is not one", input.name);
            InputError::new(&source.path, cause)
        };
        let dtype = input.dtype().filter(|dtype| matches!(dtype, DType::F32 | DType::F64)).ok_or_else(unfit)?;
        let shape = input.input_shape().ok_or_else(unfit)?;
        let dims = shape.iter().filter_map(|size| size.as_symbol()?.name());
        contract.dims.extend(dims.map(|dim| (dim.to_owned(), Interval::new(1, 1).into())));
        let shape: Vec<_> = shape.iter().map(|size| size.as_usize().unwrap_or(1)).collect();
        inputs.push((&input.name, dtype, Array::count(&shape).ok_or_else(unfit)?));
    }
    let count = inputs.iter().fold(0usize, |sum, (_, _, count)| sum.saturating_add(*count));
    let outputs = model.graph.outputs.iter().try_fold(0usize, |sum, output| sum.checked_add(fixed_count(output)?));
    let (regions, span) = regions(&source.text, count, outputs).map_err(|error| error.located(source))?;
    let mut first = 0;
    for (name, dtype, count) in inputs {
        let hull = |elements: std::ops::Range<usize>| {
            let ends = regions.iter().flat_map(|region| &region.inputs).flat_map(|ends| &ends[elements.clone()]);
            let (low, high) = ends.fold((f64::MAX, f64::MIN), |(a, b), (low, high)| (a.min(*low), b.max(*high)));
            let typed =
                |end: f64| if dtype == DType::F32 { (end as f32).clamp(f32::MIN, f32::MAX).into() } else { end };
            (Scalar::Float(typed(low)), Scalar::Float(typed(high)))
        };
        let ranges = (first..first + count).map(|element| hull(element..element + 1)).collect();
        let (range, slices) = (Some(hull(first..first + count)), Some(Slices { axis: None, ranges }));
        contract
            .inputs
            .extend((count > 0).then(|| (name.clone(), InputSpec { range, slices, ..InputSpec::default() }.into())));
        first += count;
    }
    let tensors = model.graph.outputs.iter().map(|output| output.name.clone()).collect();
    contract.properties.push(Entry { value: Property { tensors, regions }, place: Some(source.place(span)) });
    Ok(contract)
}

fn fixed_count(output: &ValueInfo) -> Option<usize> {
    let size = |dim: &Dim| if let Dim::Fixed(size) = dim { Some(*size) } else { None };
    Array::count(&output.declared.as_ref()?.tensor()?.1?.iter().map(size).collect::<Option<Vec<_>>>()?)
}

/// One region for each distinct box, and the place of the first assertion on outputs.
fn regions(text: &str, inputs: usize, outputs: Option<usize>) -> Result<(Vec<Region>, Span), ReadError> {
    let mut formulas = Formulas::new(inputs, outputs);
    let (mut cases, mut place) = (vec![Vec::new()], None);
    for command in &sexpr::read(text)? {
        match command.form() {
            Some(("declare-const", [name, sort])) => formulas.declare(name, sort)?,
            Some(("declare-fun", [name, arguments, sort])) if arguments.list() == Some(&[]) => {
                formulas.declare(name, sort)?;
            }
            Some(("assert", [formula])) => {
                let known = formulas.atoms.len();
                cases = formula::both(cases, &formulas.cases(formula, true)?, command)?;
                if formulas.atoms[known..].iter().any(|atom| matches!(atom, Atom::Outputs(_))) {
                    place.get_or_insert(command.span);
                }
            }
            Some(("set-logic" | "set-info" | "set-option" | "check-sat" | "get-model" | "exit", _)) => {}
            _ => return Err(command.error("expected `(declare-const NAME Real)` or `(assert FORMULA)`")),
        }
    }
    let start = Span { start: 0, end: 0 };
    let place = place.ok_or_else(|| ReadError::invalid(start, "no assertion names an output, such as `Y_0`"))?;
    if let Some(missing) = formulas.undeclared_input() {
        return Err(ReadError::invalid(
            start,
            format!("the model takes {inputs} numbers, but `X_{missing}` is not declared"),
        ));
    }
    let (mut regions, mut positions) = (Vec::new(), FxHashMap::default());
    for case in cases {
        let (mut ends, mut conjunction) = (vec![(f64::MIN, f64::MAX); inputs], Vec::new());
        for atom in case {
            match &formulas.atoms[atom] {
                Atom::Input(input, (low, high)) => ends[*input] = (ends[*input].0.max(*low), ends[*input].1.min(*high)),
                Atom::Outputs(inequality) => conjunction.push(inequality.clone()),
            }
        }
        if ends.iter().all(|(low, high)| low <= high) {
            let key: Vec<_> = ends.iter().map(|(low, high)| (low.to_bits(), high.to_bits())).collect();
            let position = *positions.entry(key).or_insert_with(|| {
                regions.push(Region { inputs: Some(ends), forbidden: Vec::new() });
                regions.len() - 1
            });
            regions[position].forbidden.push(conjunction);
        }
        if regions.len() * inputs > MOST_ENDS {
            return Err(ReadError::unsupported(place, "the assertions describe too many boxes of inputs"));
        }
    }
    if regions.is_empty() {
        return Err(ReadError::invalid(start, "no input satisfies the assertions"));
    }
    Ok((regions, place))
}
