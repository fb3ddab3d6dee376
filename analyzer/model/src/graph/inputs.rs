//! The state in which a run starts: the contract's facts about dims, and the inputs.

use tensorproof_domains::Interval;
use tensorproof_domains::size::{Cond, Facts, Size, Symbol};
use tensorproof_ir::contract::Contract;
use tensorproof_ir::graph::{Model, Type, ValueInfo};
use tensorproof_ir::stage::Definition;
use tensorproof_ir::{InputError, Rule};
use tensorproof_operators::{Machine, Result, Sequence, Value};

use super::LARGEST_SIZE;
use super::machine::Symbolic;
use crate::obligation::Obligation;

/// The dynamic dims in the order in which the inputs name them, and what the contract says of them.
pub fn facts(model: &Model, contract: &Contract) -> std::result::Result<(Vec<Symbol>, Facts), InputError> {
    let (mut dims, mut facts) = (Vec::new(), Facts::default());
    for size in model.graph.required_inputs().filter_map(ValueInfo::input_shape).flatten() {
        if let Some(dim @ Symbol::Named(name)) = size.as_symbol().filter(|dim| !dims.contains(*dim)) {
            facts.restrict(dim, contract.dim_range(name));
            facts.restrict(dim, Interval::new(0, LARGEST_SIZE));
            dims.push(dim.clone());
        }
    }
    let impossible = |place: Option<&tensorproof_ir::Place>, cause: String| match place {
        Some(place) => InputError::at(place.clone(), cause),
        None => InputError::new(contract.path.as_ref().unwrap_or(&model.path), cause),
    };
    if facts.is_contradictory() {
        return Err(impossible(None, "no input satisfies the contract: a dim has no possible size".into()));
    }
    for entry in &contract.require {
        let never = facts.proves(&!entry.value.clone());
        facts.assume(&entry.value);
        if never || facts.is_contradictory() {
            let cause =
                format!("no input satisfies the contract: `{}` cannot hold with the entries before it", entry.value);
            return Err(impossible(entry.place.as_ref(), cause));
        }
    }
    for input in model.graph.required_inputs() {
        let spec = contract.inputs.get(&input.name).map(|entry| &entry.value).filter(|spec| spec.ascending.is_some());
        if let Some((spec, shape)) = spec.zip(input.input_shape()) {
            let has_room = spec.has_room(&shape) | Cond::any(shape.iter().map(|dim| dim.equals(0)));
            facts.assume(&facts.simplify_cond(&has_room));
        }
    }
    if facts.is_contradictory() {
        return Err(impossible(
            None,
            "no input satisfies the contract: a range is too narrow for its values to ascend".into(),
        ));
    }
    for shape in model.graph.required_inputs().filter_map(ValueInfo::input_shape) {
        let fits = Size::product(shape.iter().filter(|dim| dim.as_constant().is_none())).at_most(LARGEST_SIZE);
        if !shape.contains(&Size::ZERO) && !facts.proves(&fits) {
            facts.assume(&fits);
        }
    }
    if facts.is_contradictory() {
        return Err(impossible(None, "no input satisfies the contract: it would not fit in the address space".into()));
    }
    Ok((dims, facts))
}

pub fn define(machine: &mut Symbolic, input: &ValueInfo) -> Result<Value> {
    let (Some(declared), Some(dtype), Some(shape)) = (&input.declared, input.dtype(), input.input_shape()) else {
        return Ok(not_understood(machine, input, "declares no element type or no rank"));
    };
    let mut declared = declared;
    if let Type::Optional(inner) = declared {
        let given = machine.free_size(&format!("given({})", input.name), Interval::new(0, 1));
        if !machine.decide(&given.equals(1))? {
            return Ok(Value::Absent);
        }
        declared = inner;
    }
    let is_sequence = matches!(declared, Type::Sequence(_));
    if is_sequence && shape.iter().any(|dim| dim.as_constant().is_none()) {
        return Ok(not_understood(machine, input, "is a sequence whose items may differ in shape"));
    }
    let length =
        is_sequence.then(|| machine.free_size(&format!("len({})", input.name), Interval::new(0, LARGEST_SIZE)));
    let shape: Vec<Size> = length.into_iter().chain(shape).collect();
    let tensor = machine.define(dtype, shape, Definition::Input(input.name.clone()))?;
    machine.analysis.plan.inputs.push((input.name.clone(), tensor.id));
    Ok(if is_sequence { Value::Sequence(Sequence::Stack(tensor)) } else { Value::Tensor(tensor) })
}

fn not_understood(machine: &mut Symbolic, input: &ValueInfo, why: &str) -> Value {
    let analysis = &mut machine.analysis;
    let message = format!("the input `{}` {why}", input.name);
    analysis.ledger.enter(Obligation::new(Rule::Unsupported, None, message, &analysis.facts));
    Value::Unknown
}
