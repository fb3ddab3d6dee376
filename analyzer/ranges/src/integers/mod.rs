//! Bounds of integers over the dims, and the obligations of lookups and integer arithmetic.

mod alias;
mod copies;
pub mod limits;
mod walk;

use tensorproof_domains::float::FloatRange;
use tensorproof_domains::size::{Bounds, Cond, Size};
use tensorproof_ir::stage::{Binary, Definition, Expr, Kind, Scatter, Step};

use self::walk::Walk;
use crate::Check;
use crate::evaluate::Evaluator;

/// The bounds of an integer step whose table has that hull, and the obligations of any step.
pub fn examine(evaluator: &mut Evaluator, step: &Step, hull: FloatRange) -> (Option<Bounds>, Vec<Check>) {
    let (dtype, facts) = (step.tensor.dtype, evaluator.facts);
    let has_integers = |expr: &&Expr| expr.contains(|part| part.dtype.limits().is_some());
    let is_scatter = matches!(step.definition, Definition::Scatter(_));
    if dtype.limits().is_none() && !is_scatter && !step.definition.expressions().iter().any(has_integers) {
        return (None, Vec::new());
    }
    let few = step.contents.as_ref().filter(|contents| contents.len() <= 8);
    let exact = few.into_iter().flatten().map(|element| Bounds::new(element, element)).reduce(|a, b| a.join(&b, facts));
    let only_picks = |expr: &Expr| {
        !expr.contains(|part| {
            !matches!(part.kind(), Kind::Guard(..) | Kind::Literal(_) | Kind::Load(..) | Kind::Size(_))
        })
    };
    let mut walk = Walk::new(evaluator, step.loops());
    let bounds = match &step.definition {
        // Known elements fit their type, and picking them has no obligation.
        Definition::Map(expr) if exact.is_some() && only_picks(expr) => Bounds::ANY,
        Definition::Map(expr) => walk.bounds(expr),
        Definition::Scatter(scatter) => scattered(&mut walk, scatter),
        _ if dtype.limits().is_none() => return (None, Vec::new()),
        Definition::Reshape(of) => walk.stored(of),
        Definition::Lemma { of, low, high } => walk.stored(of).meet(&walk.between(low, high), facts),
        Definition::Between(low, high) => walk.between(low, high),
        Definition::Drawn(sources) => {
            let filled = sources.iter().filter(|source| source.count() != Size::ZERO);
            let all = filled.map(|source| walk.stored(source)).reduce(|a, b| a.join(&b, facts));
            all.unwrap_or_else(|| limits::of_type(dtype))
        }
        Definition::Input(name) => {
            let spec = evaluator.values.contract.inputs.get(name).map(|entry| entry.value.clone()).unwrap_or_default();
            let Bounds { low, high } =
                spec.range.map_or(limits::of_type(dtype), |(low, high)| Bounds::new(low.to_i128(), high.to_i128()));
            let named =
                Bounds::new(spec.at_least.unwrap_or_else(|| low.clone()), spec.at_most.unwrap_or_else(|| high.clone()));
            named.meet(&Bounds { low, high }, facts)
        }
        Definition::Constant(_) | Definition::Unknown => limits::of_type(dtype),
    };
    let mut checks = walk.checks;
    if let Definition::Scatter(scatter) = &step.definition {
        checks.extend(alias::check(evaluator, step, scatter));
    }
    for check in checks.iter_mut().filter(|check| check.safe != Cond::TRUE) {
        // Where the loops are empty, nothing is computed.
        let idle = Cond::any(step.loops().iter().map(|(_, extent)| extent.at_most(0)));
        check.safe = facts.simplify_cond(&(check.safe.clone() | idle));
    }
    let bounds = exact.unwrap_or(bounds);
    (dtype.limits().map(|_| bounds.tightened(limits::of_range(hull, dtype), facts)), checks)
}

fn scattered(walk: &mut Walk, scatter: &Scatter) -> Bounds {
    scatter.lookups.iter().for_each(|lookup| walk.bind(lookup));
    let (written, dtype, facts) = (walk.bounds(&scatter.value), scatter.base.dtype, walk.evaluator.facts);
    let combined = walk.evaluator.combined;
    match scatter.combine {
        _ if dtype.limits().is_none() => written,
        None | Some(Binary::Min | Binary::Max) => walk.stored(&scatter.base).join(&written, facts),
        Some(Binary::Add) if dtype.is_integer() => {
            let added = written.times(&Bounds::new(0, Size::product(&scatter.extents)), facts);
            walk.fitted(dtype, walk.stored(&scatter.base).plus(&added), Some(combined), None, "a scattered sum")
        }
        Some(Binary::Mul) if dtype.is_integer() => {
            walk.fitted(dtype, Bounds::ANY, Some(combined), None, "a scattered product")
        }
        Some(_) => limits::of_type(dtype),
    }
}
