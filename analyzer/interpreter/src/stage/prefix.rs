//! Long running sums and products, in one pass rather than a fold for each element.

use tensorproof_domains::size::{Cond, Size};
use tensorproof_ir::stage::{Binary, CastMode, Expr, FoldOp, Kind, axis_variable};
use tensorproof_ir::{Array, DType, Scalar};

use super::points::{Loop, number_of, shape_of};
use super::{Nest, Operands};
use crate::meter::Meter;
use crate::scalar;

/// Along a shorter axis the plain folds are fast enough.
const LEAST_LENGTH: usize = 256;
/// What combining and storing one element costs.
const ELEMENT_STEPS: usize = 16;

/// The stage's result, if it folds a prefix of the same terms at each position of an axis. Any fault is left for
/// the plain folds to name.
pub fn running(expr: &Expr, loops: &[Loop], operands: &Operands, meter: &Meter) -> Option<Array> {
    let Kind::Fold(fold) = expr.kind() else { return None };
    let (op, identity) = match fold.op {
        FoldOp::Sum => (Binary::Add, 0.0),
        FoldOp::Product => (Binary::Mul, 1.0),
        _ => return None,
    };
    let [(variable, extent)] = &fold.loops[..] else { return None };
    let axis = loops.iter().position(|(axis, _)| extent.mentions(&axis_variable(*axis)))?;
    let (running, length) = (axis_variable(loops[axis].0), loops[axis].1);
    if length < LEAST_LENGTH || fold.guard != Cond::TRUE {
        return None;
    }
    let shape = shape_of(loops);
    let (count, inner) = (Array::count(&shape)?, Array::count(&shape[axis + 1..])?);
    meter.spend(count.saturating_mul(ELEMENT_STEPS)).ok()?;
    let count_at =
        |position: usize| extent.substitute(&|symbol| (*symbol == running).then(|| Size::from(position))).as_usize();
    let counts: Vec<_> = (0..length).map(count_at).collect::<Option<_>>()?;
    let most = *counts.iter().max().filter(|most| **most <= length && !(fold.inhabited && counts.contains(&0)))?;

    // This fails if the terms depend on the position, which is no longer in scope.
    let mut over_terms = loops.to_vec();
    over_terms[axis] = (number_of(variable).ok()?, most);
    let terms = Nest::carrying(&fold.body, over_terms, operands, meter).ok()?.fill(meter).ok()?;
    let terms = terms.overflowed.is_none().then_some(terms.array)?;

    let is_wide =
        expr.dtype.is_float() && meter.settings.rounds_otherwise && !meter.settings.target.native_accumulation;
    let carried = if is_wide { DType::F64 } else { terms.dtype() };
    // The totals of each number of terms, for the elements that share the positions before the axis.
    let (mut totals, mut fits) = (Vec::<Scalar>::new(), true);
    let identity = Expr::number(carried, identity).as_literal()?;
    let array = Array::from_fn(expr.dtype, shape, |offset| {
        let (block, within) = (offset / (length * inner), offset % (length * inner));
        if within == 0 {
            totals = vec![identity; inner];
            for k in 0..most * inner {
                let outcome = scalar::binary(op, carried, totals[k], terms.get(block * most * inner + k));
                fits &= !outcome.overflowed;
                totals.push(outcome.value);
            }
        }
        scalar::cast(CastMode::Plain, carried, expr.dtype, totals[counts[within / inner] * inner + within % inner])
            .value
    });
    fits.then_some(array)
}
