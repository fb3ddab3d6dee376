//! Reads through tensors to the expressions that define them.

use tensorproof_domains::Budget;
use tensorproof_domains::budget::Fuel;
use tensorproof_domains::size::{Size, Symbol};
use tensorproof_ir::stage::{CastMode, Definition, Expr, Kind, Lookup, Tensor, TensorId};

use super::Evaluator;
use crate::Content;
use crate::syntax::{number, reshaped_index, substitute};

const COPIES: Budget = Budget::new(32, "copies of a tensor in a row");

impl Evaluator<'_> {
    /// The expression that defines a loaded element, with fresh variables for its folds and lookups.
    pub fn open(&self, load: &Expr) -> Option<Expr> {
        let Kind::Load(tensor, index) = load.kind() else { return None };
        let entry = &self.values.entries[tensor.id.0];
        if entry.overridden || matches!(entry.content, Content::Stored(_)) {
            return None;
        }
        match &self.plan[tensor.id].definition {
            // Two copies of a random expression would look like one value.
            Definition::Map(expr) if !expr.contains(|part| matches!(part.kind(), Kind::Random(_))) => {
                Some(self.at(expr, index))
            }
            Definition::Reshape(of) => Some(of.at(&reshaped_index(&tensor.shape, &of.shape, index)?)),
            Definition::Lemma { of, .. } => Some(of.at(index)),
            _ => None,
        }
    }

    /// A stage's expression at a position.
    pub fn at(&self, expr: &Expr, index: &[Size]) -> Expr {
        self.instantiate(expr, &mut (0..).zip(index.iter().cloned()).collect())
    }

    /// The same value, without the copies and the widening casts that lead to it.
    pub fn origin(&self, expr: &Expr) -> Expr {
        let (mut expr, mut fuel) = (expr.clone(), COPIES.fuel());
        while fuel.step() {
            let next = match expr.kind() {
                Kind::Cast(..) => widened_operand(&expr).cloned(),
                Kind::Load(tensor, _) if self.is_copy(tensor.id) => self.open(&expr),
                _ => None,
            };
            let Some(next) = next else { break };
            expr = next;
        }
        expr
    }

    /// The operation that computes the value, as far as definitions show it.
    pub fn operation(&self, expr: &Expr) -> Expr {
        let origin = self.origin(expr);
        self.open(&origin).map_or(origin, |opened| self.origin(&opened))
    }

    /// Inlines the loads of the chosen tensors, and of those that they lead to, while `fuel` lasts.
    pub fn inline(&self, expr: &Expr, chosen: &dyn Fn(&Tensor) -> bool, fuel: &mut Fuel) -> Expr {
        match expr.kind() {
            Kind::Load(tensor, _) if chosen(tensor) && fuel.step() => {
                self.open(expr).map_or_else(|| expr.clone(), |opened| self.inline(&opened, chosen, fuel))
            }
            // One spelling for each element, so that equal loads compare equal.
            Kind::Load(tensor, index) => {
                let plain = |(at, dim): (&Size, &Size)| if *dim == Size::ONE { Size::ZERO } else { at.clone() };
                tensor.at(&index.iter().zip(&*tensor.shape).map(plain).collect::<Vec<_>>())
            }
            _ => expr.rebuild(&mut |child| self.inline(child, chosen, fuel), &mut Size::clone),
        }
    }

    pub fn fresh_variable(&self) -> u32 {
        self.fresh.replace(self.fresh.get() + 1)
    }

    pub fn is_copy(&self, id: TensorId) -> bool {
        match &self.plan[id].definition {
            Definition::Reshape(_) | Definition::Lemma { .. } => true,
            Definition::Map(expr) => matches!(widened_operand(expr).unwrap_or(expr).kind(), Kind::Load(..)),
            _ => false,
        }
    }

    fn instantiate(&self, expr: &Expr, renamed: &mut Vec<(u32, Size)>) -> Expr {
        let mut rename = |variable: &Symbol| {
            let fresh = Symbol::Loop(self.fresh_variable());
            renamed.push((number(variable), fresh.clone().into()));
            fresh
        };
        let binder = match expr.kind() {
            Kind::Fold(fold) => {
                let mut fold = fold.clone();
                fold.loops.iter_mut().for_each(|(variable, _)| *variable = rename(variable));
                Expr::new(expr.dtype, Kind::Fold(fold))
            }
            Kind::Lookup(lookup, body) => {
                Lookup { variable: rename(&lookup.variable), ..lookup.clone() }.around(body.clone())
            }
            _ => expr.clone(),
        };
        let known = &*renamed;
        binder.rebuild(&mut |child| self.instantiate(child, &mut known.clone()), &mut |size| substitute(size, known))
    }
}

/// The operand of a cast between floats that changes no value.
fn widened_operand(expr: &Expr) -> Option<&Expr> {
    let Kind::Cast(CastMode::Plain, operand) = expr.kind() else { return None };
    (operand.dtype.is_float()
        && expr.dtype.is_float()
        && expr.dtype.bits() >= 32
        && expr.dtype.bits() > operand.dtype.bits())
    .then_some(operand)
}
