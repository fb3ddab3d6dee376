//! Refuses a contract that no input satisfies, because everything would be proved under it.

use tensorproof_domains::size::{Cond, Facts, Symbol};
use tensorproof_ir::contract::{Ascending, Contract, InputSpec, Slices};
use tensorproof_ir::graph::Model;
use tensorproof_ir::{InputError, Place, Scalar};

pub fn check(contract: &Contract, model: &Model) -> Result<(), InputError> {
    let empty = |place: &Option<Place>, reason: String| {
        let cause = format!("no input satisfies the contract: {reason}");
        place.clone().map_or_else(|| InputError::new(&model.path, &cause), |place| InputError::at(place, &cause))
    };
    let mut conditions: Vec<_> = contract.require.iter().map(|entry| (entry.value.clone(), &entry.place)).collect();
    for input in &model.graph.inputs {
        let Some(entry) = contract.inputs.get(&input.name) else { continue };
        let shape = input.input_shape().unwrap_or_default();
        if let Some(reason) = conflict(&entry.value, shape.len()) {
            return Err(empty(&entry.place, format!("in `{}`, {reason}", input.name)));
        }
        conditions.push((entry.value.has_room(&shape), &entry.place));
    }
    conditions.retain(|(condition, _)| *condition != Cond::TRUE);
    let mut facts = Facts::default();
    let range = |symbol: &Symbol| contract.dim_range(symbol.name().unwrap_or_default());
    for symbol in conditions.iter().flat_map(|(condition, _)| condition.symbols()) {
        facts.restrict(&symbol, range(&symbol));
    }
    for (position, (condition, place)) in conditions.iter().enumerate() {
        facts.assume(condition);
        if *condition == Cond::FALSE {
            return Err(empty(place, "this is false for all sizes".into()));
        }
        if facts.is_contradictory() {
            let mut context: Vec<_> =
                condition.symbols().iter().map(|dim| format!("{dim} in {}", range(dim))).collect();
            context.extend((position > 0).then(|| "the conditions before it".to_owned()));
            return Err(empty(place, format!("`{condition}` cannot hold with {}", context.join(" and "))));
        }
    }
    Ok(())
}

/// The ends of one input are all integers or all floats, so they compare as numbers.
fn conflict(spec: &InputSpec, rank: usize) -> Option<&'static str> {
    let slices = spec.slices.as_ref().map_or(&[][..], |slices| &slices.ranges);
    let is_zero = |(low, high): &(Scalar, Scalar)| low.to_f64() == 0.0 && high.to_f64() == 0.0;
    if spec.range.is_some_and(|(least, most)| slices.iter().any(|(low, high)| *high < least || *low > most)) {
        return Some("one of `ranges` lies outside `range`");
    }
    if let Some(values) = &spec.one_of {
        if values.is_empty() {
            return Some("no value of `one_of` lies in `range`");
        }
        if slices.iter().any(|(low, high)| !values.iter().any(|value| (*low..=*high).contains(&value))) {
            return Some("one of `ranges` holds no value of `one_of`");
        }
    }
    let is_sorted_in_vain = |(position, (low, _)): (usize, &(Scalar, Scalar))| {
        let is_strict = spec.ascending == Some(Ascending::Strictly);
        slices[position + 1..].iter().any(|(_, high)| high < low || is_strict && high == low)
    };
    let is_one_row = |slices: &Slices| slices.axis.map_or(rank == 1, |axis| axis + 1 == rank);
    if spec.ascending.is_some()
        && spec.slices.as_ref().is_some_and(is_one_row)
        && slices.iter().enumerate().any(is_sorted_in_vain)
    {
        return Some("`ranges` descend where the values must ascend");
    }
    let across_rows =
        spec.slices.as_ref().is_some_and(|slices| slices.axis.is_some() && slices.axis != spec.nonzero_along);
    let has_zero_row =
        if across_rows { slices.iter().any(is_zero) } else { !slices.is_empty() && slices.iter().all(is_zero) };
    (spec.nonzero_along.is_some() && (has_zero_row || spec.range.as_ref().is_some_and(is_zero)))
        .then_some("`nonzero_along` asks for an element that is not 0 where only 0 is allowed")
}
