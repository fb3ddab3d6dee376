//! Whether the writes of a scatter go to distinct elements.

use rustc_hash::FxHashSet;
use tensorproof_domains::budget::{Budget, Fuel};
use tensorproof_domains::grid::{Axis, volume};
use tensorproof_domains::size::{Cond, Size, Symbol};
use tensorproof_ir::Rule;
use tensorproof_ir::stage::{Binary, CastMode, Expr, Kind, Lookup, LookupMode, Scatter, Step, Tensor};

use super::walk::Walk;
use crate::evaluate::{Evaluator, MOST_CHANNELS};
use crate::syntax::{number, substitute, variables_in};
use crate::{Check, Distinct};

const OPENED: Budget = Budget::new(256, "definitions opened to find a scatter's index");

/// The obligation of a scatter that leaves the order of its writes open.
pub fn check(evaluator: &mut Evaluator, step: &Step, scatter: &Scatter) -> Option<Check> {
    if !scatter.unordered || scatter.combine.is_some() {
        return None;
    }
    let loops = step.loops();
    let open = undetermined(evaluator, &loops, scatter);
    let distinct = open.is_empty() || are_distinct_constants(evaluator, &loops, &open, scatter);
    let extents = loops.iter().filter(|(variable, _)| open.contains(&number(variable)));
    let safe = if distinct { Cond::TRUE } else { Cond::all(extents.map(|(_, extent)| extent.at_most(1))) };
    let operand = step.definition.operands().get(1).map(|indices| indices.id);
    Some(Check::new(Rule::Alias, safe, operand, || {
        "two indices may be equal, and then the result depends on the runtime".to_owned()
    }))
}

/// The loop variables whose values do not follow from the position that is written.
fn undetermined(evaluator: &Evaluator, loops: &[(Symbol, Size)], scatter: &Scatter) -> Vec<u32> {
    let facts = evaluator.facts;
    let may_repeat = |(_, extent): &&(Symbol, Size)| !facts.proves(&extent.at_most(1));
    let mut open: Vec<_> = loops.iter().filter(may_repeat).map(|(variable, _)| number(variable)).collect();
    let (mut looked_up, mut opaque) = (Vec::new(), Vec::new());
    for lookup in &scatter.lookups {
        let exact = as_size(evaluator, &lookup.index, &mut OPENED.fuel()).map(|size| substitute(&size, &looked_up));
        // Counting from the end, two indices of different signs may name one element.
        let is_one_to_one = |size: &Size| {
            let bounds = Walk::new(evaluator, loops.to_vec()).bounds(&Expr::size(size));
            lookup.mode == LookupMode::Strict
                || lookup.mode == LookupMode::FromEnd
                    && (bounds.is_natural(facts) || facts.proves(&bounds.high.below(0)))
        };
        match exact.filter(is_one_to_one) {
            Some(size) => looked_up.push((number(&lookup.variable), size)),
            None => opaque.push(number(&lookup.variable)),
        }
    }
    let mut coordinates: Vec<_> = scatter.at.iter().map(|at| (substitute(at, &looked_up), Vec::new())).collect();
    coordinates.extend(positions_of_distinct(evaluator, scatter));
    let determines = |(coordinate, given): &(Size, Vec<u32>), variable: u32, open: &[u32]| {
        if given.iter().any(|known| open.contains(known) || opaque.contains(known)) {
            return false;
        }
        let unknowns =
            variables_in(coordinate).into_iter().filter(|unknown| open.contains(unknown) || opaque.contains(unknown));
        let slope =
            (coordinate - substitute(coordinate, &[(variable, Size::ZERO)])).div_exact(&Symbol::Loop(variable).into());
        unknowns.eq([variable])
            && slope.is_some_and(|slope| variables_in(&slope).is_empty() && facts.proves(&slope.differs(0)))
    };
    while let Some(at) =
        open.iter().position(|variable| coordinates.iter().any(|coordinate| determines(coordinate, *variable, &open)))
    {
        open.remove(at);
    }
    open
}

/// Where the written position holds a whole entry of a tensor whose entries are distinct: that entry's
/// place, which it determines, and the variables that choose the row.
fn positions_of_distinct(evaluator: &Evaluator, scatter: &Scatter) -> Vec<(Size, Vec<u32>)> {
    let is_written =
        |lookup: &&Lookup| lookup.mode != LookupMode::Clamp && scatter.at.contains(&lookup.variable.clone().into());
    let loads: Vec<_> =
        scatter.lookups.iter().filter(is_written).filter_map(|lookup| as_distinct(evaluator, &lookup.index)).collect();
    let whole = |(tensor, index, Distinct { along, across }): &(Tensor, Vec<Size>, Distinct)| {
        let is_read = |axis: usize, part: usize| {
            let wanted =
                || index.iter().enumerate().map(|(other, at)| if other == axis { part.into() } else { at.clone() });
            loads.iter().any(|(other, at, _)| other.id == tensor.id && wanted().eq(at.iter().cloned()))
        };
        let is_whole = across.is_none_or(|axis| {
            tensor.shape[axis].as_usize().is_some_and(|parts| (0..parts).all(|part| is_read(axis, part)))
        });
        let row = (0..index.len()).filter(|axis| axis != along).flat_map(|axis| variables_in(&index[axis]));
        is_whole.then(|| (index[*along].clone(), row.collect()))
    };
    loads.iter().filter_map(whole).collect()
}

/// The element of a tensor of distinct entries that an index is a copy of.
fn as_distinct(evaluator: &Evaluator, index: &Expr) -> Option<(Tensor, Vec<Size>, Distinct)> {
    let mut expr = index.clone();
    let mut fuel = OPENED.fuel();
    while fuel.step() {
        expr = match expr.kind() {
            Kind::Load(tensor, at) => match evaluator.values.entries[tensor.id.0].distinct {
                Some(distinct) => {
                    let plain = at
                        .iter()
                        .zip(&*tensor.shape)
                        .map(|(at, dim)| if *dim == Size::ONE { Size::ZERO } else { at.clone() });
                    return Some((tensor.clone(), plain.collect(), distinct));
                }
                None => evaluator.open(&expr)?,
            },
            Kind::Cast(CastMode::Plain, a) if expr.dtype.is_integer() && a.dtype.is_integer() => a.clone(),
            _ => return None,
        };
    }
    None
}

/// An integer as a size over dims and loop variables, in the runs in which nothing overflows.
fn as_size(evaluator: &Evaluator, expr: &Expr, fuel: &mut Fuel) -> Option<Size> {
    (expr.dtype.is_integer() && fuel.step()).then_some(())?;
    let mut of = |part: &Expr| as_size(evaluator, part, fuel);
    match expr.kind() {
        Kind::Literal(value) => Some(value.0.to_i128().into()),
        Kind::Size(size) => Some(size.clone()),
        Kind::Load(tensor, index) => {
            let (low, high) = evaluator.values.size_bounds(evaluator.plan, tensor.id);
            let flat = index.iter().zip(&*tensor.shape).fold(Size::ZERO, |flat, (at, dim)| flat * dim + at);
            let element = || evaluator.plan[tensor.id].contents.as_ref()?.get(flat.as_usize()?).cloned();
            (low == high).then_some(low).or_else(element).or_else(|| of(&evaluator.open(expr)?))
        }
        Kind::Cast(CastMode::Plain, a) => of(a),
        Kind::Binary(Binary::Add, a, b) => Some(of(a)? + of(b)?),
        Kind::Binary(Binary::Sub, a, b) => Some(of(a)? - of(b)?),
        Kind::Binary(Binary::Mul, a, b) => Some(of(a)? * of(b)?),
        Kind::Guard(cond, a, _) if evaluator.facts.proves(cond) => of(a),
        Kind::Guard(cond, _, b) if evaluator.facts.proves(&!cond.clone()) => of(b),
        _ => None,
    }
    .filter(|size| !size.is_lost())
}

/// Lists the positions for every value of the open variables, which must have fixed extents.
fn are_distinct_constants(
    evaluator: &mut Evaluator,
    loops: &[(Symbol, Size)],
    open: &[u32],
    scatter: &Scatter,
) -> bool {
    let fixed = loops.iter().filter_map(|(variable, extent)| Some((number(variable), evaluator.fixed(extent)?)));
    let mut tracked: Vec<Axis> = fixed.filter(|(_, extent)| *extent > 1).collect();
    if volume(&tracked) > MOST_CHANNELS {
        tracked.retain(|(variable, _)| open.contains(variable));
    }
    if volume(&tracked) > MOST_CHANNELS || !open.iter().all(|variable| tracked.iter().any(|axis| axis.0 == *variable)) {
        return false;
    }
    evaluator.within_tracking(loops, &tracked, |evaluator| {
        scatter.lookups.iter().for_each(|lookup| evaluator.bind(lookup));
        let determined = tracked.iter().filter(|axis| !open.contains(&axis.0)).map(|axis| Symbol::Loop(axis.0).into());
        let coordinates = scatter.at.iter().cloned().chain(determined).filter_map(|at| {
            let cells = evaluator.position(&at).spread(&tracked);
            cells.into_iter().map(|cell| cell.as_point()).collect::<Option<Vec<_>>>()
        });
        let (coordinates, mut seen): (Vec<_>, _) = (coordinates.collect(), FxHashSet::default());
        (0..volume(&tracked))
            .all(|point| seen.insert(coordinates.iter().map(|values| values[point]).collect::<Vec<_>>()))
    })
}
