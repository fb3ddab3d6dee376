//! Ranges that differ from one region of a tensor to another. They show where a mask makes a weight exactly 0.

use tensorproof_domains::Lattice;
use tensorproof_domains::budget::Budget;
use tensorproof_domains::float::{Arithmetic, FloatRange};
use tensorproof_domains::size::{Cond, Size};
use tensorproof_ir::stage::{Binary, Expr, Kind, Unary, axis_variable};
use tensorproof_ir::{Array, DType};
use tensorproof_ranges::primitive;

use super::region::Region;
use crate::scope::Scope;

const PIECES: Budget = Budget::new(8, "regions of one tensor with ranges of their own");

/// In both runs, every element of the region lies in the range.
#[derive(Clone, Debug)]
pub struct Piece {
    pub region: Region,
    pub range: FloatRange,
}

impl Piece {
    pub fn whole(range: FloatRange) -> Self {
        Self { region: Region::everywhere(), range }
    }

    /// Whether both runs give the same number there.
    pub fn is_fixed(&self) -> bool {
        !self.range.nan && self.range.low() == self.range.high()
    }
}

/// Pieces that cover a tensor, with those of equal ranges as one. None at all where they are too many.
pub fn merged(pieces: impl IntoIterator<Item = Piece>) -> Vec<Piece> {
    let mut kept: Vec<Piece> = Vec::new();
    for piece in pieces.into_iter().filter(|piece| !piece.region.is_empty()) {
        match kept.iter_mut().find(|other| other.range == piece.range) {
            Some(other) => other.region = other.region.or(&piece.region),
            None => kept.push(piece),
        }
    }
    let is_short = PIECES.covers(kept.len()) && kept.iter().all(|piece| piece.region.clone().small().is_some());
    if is_short { kept } else { Vec::new() }
}

/// The union of the regions of the pieces that pass the test.
pub fn region_where(pieces: &[Piece], test: impl Fn(&Piece) -> bool) -> Region {
    pieces.iter().filter(|piece| test(piece)).fold(Region::NOWHERE, |all, piece| all.or(&piece.region))
}

/// 1 where the condition holds, and 0 elsewhere.
pub fn of_truth(cond: &Cond, scope: &Scope) -> Vec<Piece> {
    two_sided(cond, [1.0, 0.0], scope).unwrap_or_default()
}

fn two_sided(cond: &Cond, values: [f64; 2], scope: &Scope) -> Option<Vec<Piece>> {
    let regions = [Region::of(cond, scope)?, Region::of(&!cond.clone(), scope)?];
    Some(merged(
        regions.into_iter().zip(values).map(|(region, value)| Piece { region, range: FloatRange::point(value) }),
    ))
}

/// Of a stored matrix with one number up to some diagonal and another beyond it, as a causal mask has.
pub fn of_triangle(array: &Array, scope: &Scope) -> Option<Vec<Piece>> {
    let &[.., rows @ (2..), columns @ (2..)] = array.shape() else { return None };
    (rows * columns == array.len() && array.dtype().bits() <= 32 || array.dtype() == DType::I64).then_some(())?;
    let (lower, upper) = (array.get((rows - 1) * columns), array.get(columns - 1));
    let in_first_row = (0..columns).take_while(|column| array.get(*column) == lower).count();
    let in_first_column = (0..rows).take_while(|row| array.get(row * columns) == upper).count();
    let diagonal = in_first_row as i128 - 1 - in_first_column.saturating_sub(1) as i128;
    let expected =
        |at: usize| if (at % columns) as i128 - (at / columns % rows) as i128 <= diagonal { lower } else { upper };
    let is_exact = [lower, upper].iter().all(|value| array.dtype().is_float() || value.to_i128().abs() < 1 << 53);
    (is_exact && lower != upper && (0..array.len()).all(|at| array.get(at) == expected(at))).then_some(())?;
    let [row, column] = [2, 1].map(|back| Size::from(axis_variable(array.shape().len() - back)));
    two_sided(&(column - row).at_most(diagonal), [lower.to_f64(), upper.to_f64()], scope)
}

/// The range of an expression's outermost primitive, from the ranges of its children.
pub fn transfer(expr: &Expr, operands: &[FloatRange], flush_subnormals: bool) -> FloatRange {
    let (anything, Some(first)) = (primitive::anything(expr.dtype), expr.children().next()) else {
        return expr
            .as_literal()
            .map_or(primitive::anything(expr.dtype), |value| primitive::of_scalar(expr.dtype, value));
    };
    let arithmetic = first.dtype.format().map(|format| Arithmetic { format, flush_subnormals });
    let wrapped = |exact: FloatRange| expr.dtype.limits().map_or(exact, |limits| primitive::wrap(limits, exact));
    match (expr.kind(), operands, arithmetic, first.dtype.limits()) {
        (Kind::Select(..), &[cond, a, b], ..) => primitive::select(cond, a, b),
        (Kind::Guard(..), &[a, b], ..) => a.join(&b),
        (Kind::Lookup(..), &[_, body], ..) => body,
        (Kind::Cast(mode, _), &[a], ..) => {
            wrapped(primitive::cast(*mode, first.dtype, expr.dtype, flush_subnormals)(a))
        }
        (_, _, None, None) => anything,
        (Kind::Binary(op @ (Binary::Equal | Binary::Less | Binary::LessEqual), ..), &[a, b], ..) => {
            primitive::compare(*op, a, b)
        }
        (Kind::Unary(Unary::Exp, _), &[a], ..) if !a.nan && a.high() <= vanishing(expr.dtype) => FloatRange::ZERO,
        (Kind::Unary(op, _), &[a], Some(arithmetic), _) => {
            primitive::stored(expr.dtype, primitive::float_unary(*op, arithmetic, a))
        }
        (Kind::Binary(op, ..), &[a, b], Some(arithmetic), _) => {
            primitive::stored(expr.dtype, primitive::float_binary(*op, arithmetic, a, b, false))
        }
        (Kind::Unary(op, _), &[a], _, Some(limits)) => {
            wrapped(primitive::integer_unary(*op, limits, a.integers()).into())
        }
        (Kind::Binary(op, ..), &[a, b], _, Some(limits)) if *op != Binary::Pow => {
            wrapped(primitive::integer_binary(*op, limits, a.integers(), b.integers()).into())
        }
        _ => anything,
    }
}

/// From here down, `exp` is far below the least subnormal number of any type that a runtime computes it in.
fn vanishing(dtype: DType) -> f64 {
    if dtype == DType::F64 { -1000.0 } else { -200.0 }
}
