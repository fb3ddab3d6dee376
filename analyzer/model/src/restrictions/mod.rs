//! Contracts as lists of restrictions, and those that can be read off an obligation.

mod direct;
mod solve;

use std::collections::BTreeSet;

pub use direct::{categories, direct, draws, from_cond, input_lookups, lookups, plain_text, source_input};
pub use solve::is_plausible;
use tensorproof_domains::{Interval, Lattice};
use tensorproof_ir::contract::{Contract, InputSpec};
use tensorproof_ir::graph::Model;
use tensorproof_ir::report::Restriction;
use tensorproof_ir::{Array, Scalar};

/// A dim that needs a bound but has none is taken no further than this, which leaves room for the values.
pub const AMPLE_DIM: f64 = 65_536.0;
/// Room for pixels, samples and features.
pub const AMPLE_VALUE: f64 = 500.0;

pub fn entries(contract: &Contract) -> Vec<Restriction> {
    let dims = contract.dims.iter().map(|(name, entry)| Restriction::Dim {
        name: name.clone(),
        low: entry.value.low(),
        high: entry.value.high(),
    });
    let inputs = contract.inputs.iter().filter_map(|(name, entry)| {
        let listed = entry.value.one_of.clone().map(|values| Restriction::OneOf { name: name.clone(), values });
        listed.or(entry.value.range.map(|(low, high)| Restriction::Input { name: name.clone(), low, high }))
    });
    dims.chain(contract.require.iter().map(|entry| Restriction::Require(entry.value.clone()))).chain(inputs).collect()
}

/// `None` if that leaves an input without values.
pub fn restricted<'a>(
    model: &Model,
    contract: &Contract,
    restrictions: impl IntoIterator<Item = &'a Restriction>,
) -> Option<Contract> {
    let mut contract = contract.clone();
    for restriction in restrictions {
        match restriction {
            Restriction::Require(cond) => contract.require.push(cond.clone().into()),
            Restriction::Noise { deviations } => contract.noise = Some((*deviations).into()),
            Restriction::Dim { name, low, high } => {
                let range = contract.dim_range(name).meet(&Interval::between(*low, *high));
                contract.dims.insert(name.clone(), range.into());
            }
            Restriction::OneOf { name, values } => {
                let spec =
                    &mut contract.inputs.entry(name.clone()).or_insert_with(|| InputSpec::default().into()).value;
                spec.one_of = Some(spec.one_of.as_ref().map_or(values.clone(), |listed| common(listed, values)));
                spec.meet_list_and_range().then_some(())?;
            }
            Restriction::Input { name, low, high } => {
                // As the contract's reader will, so that what is analysed is what is printed.
                let dtype = model.graph.inputs.iter().find(|input| input.name == *name)?.dtype()?;
                let stored =
                    |end: &Scalar| dtype.format().map_or(*end, |format| Scalar::Float(format.round(end.to_f64())));
                let (low, high) = (&stored(low), &stored(high));
                let spec =
                    &mut contract.inputs.entry(name.clone()).or_insert_with(|| InputSpec::default().into()).value;
                spec.range = Some(overlap(spec.range.unwrap_or((*low, *high)), (*low, *high))?);
                spec.meet_list_and_range().then_some(())?;
                for slice in spec.slices.iter().flat_map(|slices| &slices.ranges) {
                    overlap(*slice, (*low, *high))?;
                }
            }
        }
    }
    Some(contract)
}

/// The values of the first list that the second has too.
fn common(list: &Array, other: &Array) -> Array {
    let others = BTreeSet::from_iter(other.literals());
    let kept = list.literals().into_iter().enumerate().filter(|(_, value)| others.contains(value));
    list.pick(&Vec::from_iter(kept.map(|(at, _)| at)))
}

pub fn overlap(a: (Scalar, Scalar), b: (Scalar, Scalar)) -> Option<(Scalar, Scalar)> {
    let (low, high) = (if a.0.at_most(b.0) { b.0 } else { a.0 }, if a.1.at_most(b.1) { a.1 } else { b.1 });
    low.at_most(high).then_some((low, high))
}

/// The values that the contract allows an input.
pub fn input_range(model: &Model, contract: &Contract, name: &str) -> Option<(Scalar, Scalar)> {
    let dtype = model.graph.inputs.iter().find(|input| input.name == name)?.dtype()?;
    let of_type = match dtype.format() {
        Some(format) => (Scalar::Float(-format.largest), Scalar::Float(format.largest)),
        None => (Scalar::Int(dtype.limits()?.low()?), Scalar::Int(dtype.limits()?.high()?)),
    };
    Some(contract.inputs.get(name).and_then(|entry| entry.value.range).unwrap_or(of_type))
}

/// One restriction that says what both say, if they are about the same thing.
pub fn combined(a: &Restriction, b: &Restriction) -> Option<Restriction> {
    match (a, b) {
        (Restriction::Dim { name, low, high }, Restriction::Dim { name: other, low: least, high: most })
            if name == other =>
        {
            Some(Restriction::Dim {
                name: name.clone(),
                low: *low.max(least),
                high: high.iter().chain(most).min().copied(),
            })
        }
        (Restriction::Input { name, low, high }, Restriction::Input { name: other, low: least, high: most })
            if name == other =>
        {
            overlap((*low, *high), (*least, *most)).map(|(low, high)| Restriction::Input {
                name: name.clone(),
                low,
                high,
            })
        }
        (Restriction::OneOf { name, values }, Restriction::OneOf { name: other, values: others }) if name == other => {
            Some(Restriction::OneOf { name: name.clone(), values: common(values, others) })
        }
        _ => (a == b).then(|| a.clone()),
    }
}

/// One restriction for each dim and input.
pub fn tidy(restrictions: Vec<Restriction>) -> Vec<Restriction> {
    let mut kept: Vec<Restriction> = Vec::new();
    for restriction in restrictions {
        match kept.iter_mut().find_map(|known| Some((combined(known, &restriction)?, known))) {
            Some((both, known)) => *known = both,
            None => kept.push(restriction),
        }
    }
    kept
}
