//! Refuses a contract that no input satisfies, because everything would be proved under it.

use std::path::Path;

use tensorproof_domains::size::{Cond, Facts, Size, Symbol};
use tensorproof_ir::contract::{Contract, InputSpec};
use tensorproof_ir::{InputError, Place, Scalar};

pub fn check(contract: &Contract, model: &Path) -> Result<(), InputError> {
    let empty = |place: &Option<Place>, reason: String| {
        let cause = format!("no input satisfies the contract: {reason}");
        place.clone().map_or_else(|| InputError::new(model, &cause), |place| InputError::at(place, &cause))
    };
    let mut conditions: Vec<_> = contract.require.iter().map(|entry| (entry.value.clone(), &entry.place)).collect();
    for (name, entry) in &contract.inputs {
        if let Some(reason) = conflict(&entry.value) {
            return Err(empty(&entry.place, format!("in `{name}`, {reason}")));
        }
        conditions.push((ends_in_order(&entry.value), &entry.place));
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

fn ends_in_order(spec: &InputSpec) -> Cond {
    let ends = |named: &Option<Size>, number: Option<Scalar>| {
        let number = number.filter(|number| matches!(number, Scalar::Int(_))).map(|end| Size::constant(end.to_i128()));
        Vec::from_iter(named.clone().into_iter().chain(number))
    };
    let (low, high) = spec.range.unzip();
    let highs = ends(&spec.at_most, high);
    Cond::all(ends(&spec.at_least, low).iter().flat_map(|low| highs.iter().map(|high| low.at_most(high))))
}

/// The ends of one input are all integers or all floats, so they compare as numbers.
fn conflict(spec: &InputSpec) -> Option<&'static str> {
    let slices = spec.slices.as_ref().map_or(&[][..], |slices| &slices.ranges);
    let is_zero = |(low, high): &(Scalar, Scalar)| low.to_f64() == 0.0 && high.to_f64() == 0.0;
    if spec.range.is_some_and(|(least, most)| slices.iter().any(|(low, high)| *high < least || *low > most)) {
        return Some("one of `ranges` lies outside `range`");
    }
    let across_rows =
        spec.slices.as_ref().is_some_and(|slices| slices.axis.is_some() && slices.axis != spec.nonzero_along);
    let has_zero_row =
        if across_rows { slices.iter().any(is_zero) } else { !slices.is_empty() && slices.iter().all(is_zero) };
    (spec.nonzero_along.is_some() && (has_zero_row || spec.range.as_ref().is_some_and(is_zero)))
        .then_some("`nonzero_along` asks for an element that is not 0 where only 0 is allowed")
}
