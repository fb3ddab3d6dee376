//! Whether two expressions are one value, however they are spelled.

use std::mem::discriminant;

use tensorproof_domains::budget::{Budget, Fuel};
use tensorproof_domains::size::{Cond, Size, Symbol};
use tensorproof_ir::stage::{Expr, Fold, Kind, Tensor};

use crate::evaluate::Evaluator;
use crate::syntax::{number, substitute, variables_in};

const PARTS: Budget = Budget::new(32, "parts of two values that are compared");

/// Compares a pattern, whose free variables may take any position, with an expression.
struct Matcher<'a> {
    evaluator: &'a Evaluator<'a>,
    free: &'a [(Symbol, Size)],
    bound: Vec<(u32, Size)>,
    fuel: Fuel,
}

impl Evaluator<'_> {
    pub fn same(&self, a: &Expr, b: &Expr) -> bool {
        let operands = |tensor: &Tensor| &self.values.entries[tensor.id.0].operands;
        let may_be_one = match (a.kind(), b.kind()) {
            (Kind::Load(x, _), Kind::Load(y, _)) => {
                x.id == y.id || self.is_copy(x.id.max(y.id)) || !operands(x).is_empty() && operands(x) == operands(y)
            }
            _ => false,
        };
        a == b
            || may_be_one && Matcher { evaluator: self, free: &[], bound: Vec::new(), fuel: PARTS.fuel() }.matches(a, b)
    }

    /// Whether two folds run over the same terms.
    pub fn have_same_terms(&self, a: &Fold, b: &Fold) -> bool {
        let is_whole = |position: Vec<Size>| {
            let moving =
                b.loops.iter().map(|(variable, extent)| if *extent == Size::ONE { None } else { Some(variable) });
            let extents = |fold: &Fold| fold.loops.iter().map(|(_, extent)| extent.clone()).collect::<Vec<_>>();
            extents(a) == extents(b)
                && moving.zip(&position).all(|(variable, at)| variable.is_none() || variable == at.as_symbol())
        };
        b.guard == Cond::TRUE && self.term_of(&b.body, a, &a.body).is_some_and(is_whole)
    }

    /// The point of the fold's loops at which `pattern`, a part of its body, is `x`. It gives a size for each loop.
    pub fn term_of(&self, x: &Expr, fold: &Fold, pattern: &Expr) -> Option<Vec<Size>> {
        let mut matcher = Matcher { evaluator: self, free: &fold.loops, bound: Vec::new(), fuel: PARTS.fuel() };
        if fold.guard != Cond::TRUE || !matcher.matches(pattern, x) {
            return None;
        }
        let position = |(variable, extent): &(Symbol, Size)| {
            let bound = matcher.bound.iter().find(|(known, _)| *known == number(variable));
            bound.map(|(_, position)| position.clone()).or((*extent == Size::ONE).then_some(Size::ZERO))
        };
        fold.loops.iter().map(position).collect()
    }

    pub fn equal_sizes(&self, a: &Size, b: &Size) -> bool {
        !a.is_lost() && (a == b || variables_in(&(a - b)).is_empty() && self.facts.proves(&a.equals(b)))
    }
}

impl Matcher<'_> {
    fn matches(&mut self, pattern: &Expr, expr: &Expr) -> bool {
        if !self.fuel.step() {
            return false;
        }
        // Behind a reshape, a plain position becomes quotients and remainders, so one tensor is compared as it is.
        if let (Kind::Load(a, at), Kind::Load(b, other)) = (pattern.kind(), expr.kind())
            && a.id == b.id
        {
            let known = self.bound.len();
            if self.matches_indices(a, at, other) {
                return true;
            }
            self.bound.truncate(known);
        }
        let (pattern, expr) = (self.evaluator.origin(pattern), self.evaluator.origin(expr));
        let same_operation = match (pattern.kind(), expr.kind()) {
            (Kind::Load(a, at), Kind::Load(b, other)) if a.id == b.id => {
                return self.matches_indices(a, at, other);
            }
            // The later tensor may be defined by the earlier.
            (Kind::Load(a, _), Kind::Load(b, _)) if a.id < b.id => return self.matches_opened(&pattern, &expr),
            (Kind::Load(..), _) => {
                return self.evaluator.open(&pattern).is_some_and(|opened| self.matches(&opened, &expr));
            }
            (_, Kind::Load(..)) => return self.matches_opened(&pattern, &expr),
            (Kind::Literal(a), Kind::Literal(b)) => a == b,
            (Kind::Unary(a, _), Kind::Unary(b, _)) => a == b,
            (Kind::Binary(a, ..), Kind::Binary(b, ..)) => a == b,
            (Kind::Cast(a, _), Kind::Cast(b, _)) => a == b,
            (a, b) => matches!(a, Kind::Select(..)) && discriminant(a) == discriminant(b),
        };
        // Two computations of one formula in a narrow type may differ in whether they round.
        let is_reproducible = pattern.dtype == expr.dtype && (!expr.dtype.is_float() || expr.dtype.bits() >= 32);
        same_operation && is_reproducible && pattern.children().zip(expr.children()).all(|(a, b)| self.matches(a, b))
    }

    fn matches_opened(&mut self, pattern: &Expr, load: &Expr) -> bool {
        self.evaluator.open(load).is_some_and(|opened| self.matches(pattern, &opened))
    }

    fn matches_indices(&mut self, tensor: &Tensor, pattern: &[Size], index: &[Size]) -> bool {
        (0..pattern.len()).all(|axis| self.matches_index(&pattern[axis], &index[axis], &tensor.shape[axis]))
    }

    fn matches_index(&mut self, pattern: &Size, index: &Size, dim: &Size) -> bool {
        let is_unbound = |variable: &Symbol| self.bound.iter().all(|(known, _)| *known != number(variable));
        let free = self.free.iter().find(|(variable, _)| pattern.as_symbol() == Some(variable) && is_unbound(variable));
        match free {
            // A load is inside its tensor, so the position is inside a loop over the whole axis.
            Some((variable, extent)) if self.evaluator.equal_sizes(extent, dim) => {
                self.bound.push((number(variable), index.clone()));
                true
            }
            _ => *dim == Size::ONE || self.evaluator.equal_sizes(&substitute(pattern, &self.bound), index),
        }
    }
}
