//! The literals by which a formula is true in one model.

use rustc_hash::FxHashSet;
use tensorproof_horn_ir::{Kind, Op, Sort, Term, Value};

/// Literals that hold in the model, without conditionals and without reads of stores.
pub(crate) struct Implicant<'a> {
    model: &'a [Option<Value>],
    pub literals: Vec<Term>,
    seen: FxHashSet<Term>,
}

impl<'a> Implicant<'a> {
    pub fn new(model: &'a [Option<Value>]) -> Self {
        Self { model, literals: Vec::new(), seen: FxHashSet::default() }
    }

    /// Literals that imply the formula. `None` unless the model shows it to be true.
    pub fn of(formula: &Term, model: &'a [Option<Value>]) -> Option<Vec<Term>> {
        let mut implicant = Self::new(model);
        implicant.decide(formula)?.then_some(implicant.literals)
    }

    /// The formula's value in the model, after adding literals that imply this value.
    pub fn decide(&mut self, formula: &Term) -> Option<bool> {
        let truth = formula.holds(self.model)?;
        self.explain(formula, truth).map(|()| truth)
    }

    /// What the term comes to under the literals that this adds.
    pub fn resolve(&mut self, term: &Term) -> Option<Term> {
        if let Some([condition, then, otherwise]) = term.operands_of(&Op::Ite) {
            let taken = if self.decide(condition)? { then } else { otherwise };
            return self.resolve(taken);
        }
        let mut term =
            term.with_children(term.children().iter().map(|child| self.resolve(child)).collect::<Option<_>>()?);
        while let Some([array, index]) = term.operands_of(&Op::Select)
            && let Some([older, written, value]) = array.operands_of(&Op::Store)
        {
            term = if self.decide(&index.equals(written))? { value.clone() } else { older.select(index) };
        }
        Some(term)
    }

    fn explain(&mut self, formula: &Term, truth: bool) -> Option<()> {
        if !self.seen.insert(formula.clone()) {
            return Some(());
        }
        match formula.kind() {
            Kind::Bool(_) => {}
            Kind::Apply(Op::Not, inner) => self.explain(&inner[0], !truth)?,
            Kind::Apply(op @ (Op::And | Op::Or), parts) if (*op == Op::And) == truth => {
                parts.iter().try_for_each(|part| self.explain(part, truth))?;
            }
            Kind::Apply(Op::And | Op::Or, parts) => {
                let decisive = parts.iter().filter(|part| part.holds(self.model) == Some(truth));
                let cheapest = decisive.min_by_key(|part| (!self.seen.contains(*part), part.size()))?;
                self.explain(cheapest, truth)?;
            }
            Kind::Apply(Op::Eq, sides) if *sides[0].sort() == Sort::Bool => {
                sides.iter().try_for_each(|side| self.decide(side).map(drop))?;
            }
            _ => {
                let atom = self.resolve(formula)?;
                match atom.operands_of(&Op::Eq) {
                    _ if atom != *formula => self.explain(&atom, truth)?,
                    Some([a, b]) if !truth && matches!(a.sort(), Sort::Int | Sort::Real) => {
                        self.literals.push(if a.below(b).holds(self.model)? { a.below(b) } else { b.below(a) });
                    }
                    _ => self.literals.push(if truth { atom } else { !atom }),
                }
            }
        }
        Some(())
    }
}
