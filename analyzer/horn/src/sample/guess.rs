//! Random values for a rule's locals, steered toward its constraint.

use std::sync::Arc;

use fastrand::Rng;
use tensorproof_horn_ir::{Bits, Kind, Op, Quantifier, Sort, Term, Value};

use super::State;
use crate::bounded;
use crate::rules::Rule;

/// The most cells that a random array sets one by one.
const MAX_CELLS: i128 = 700;
const REDRAWS: usize = 40;
const MAX_DATUM_DEPTH: i128 = 5;

pub(super) struct Guesser {
    pub rng: Rng,
    /// The program's own constants, sorted.
    constants: Vec<i128>,
    /// The size of most numbers in this run.
    scale: i128,
    /// Whether this run draws numbers from around the constants too.
    reaches_far: bool,
}

impl Guesser {
    pub fn new(constants: Vec<i128>, seed: u64) -> Self {
        Self { rng: Rng::with_seed(seed), constants, scale: 4, reaches_far: false }
    }

    /// `progress` is the share of the work that is done, in percent. The numbers grow with it.
    pub fn start_run(&mut self, run: usize, progress: usize) {
        let scales = if progress < 70 { [2, 3, 5, 7, 10] } else { [3, 5, 8, 14, 24] };
        self.scale = if run < 12 { 3 } else { scales[self.rng.usize(..scales.len())] };
        self.reaches_far = run >= 12 && run % 4 == 3;
    }

    pub fn largest_constant(&self) -> usize {
        let largest = self.constants.iter().map(|constant| constant.unsigned_abs()).max().unwrap_or(0);
        usize::try_from(largest).unwrap_or(usize::MAX)
    }

    /// Whether the state passes close by one of the program's larger constants, where behaviour tends to change.
    pub fn is_notable(&mut self, state: &State) -> bool {
        let near =
            |value: i128| [-1, 1].iter().any(|step| self.constants.binary_search(&value.saturating_add(*step)).is_ok());
        state.iter().filter_map(|value| value.as_ref()?.as_int()).any(|value| value.unsigned_abs() > 8 && near(value))
    }

    /// Gives every local a value, and says whether the constraint then holds. `settled` says that it already does.
    pub fn complete(&mut self, rule: &Rule, values: &mut State, settled: bool) -> bool {
        if !settled && !self.force(&rule.constraint, true, values) {
            return false;
        }
        self.fill(rule.locals(), values);
        settled || bounded::holds(&rule.constraint, values) == Some(true)
    }

    fn fill(&mut self, variables: &[Term], values: &mut State) {
        for (id, variable) in variables.iter().filter_map(|variable| Some((variable.as_variable()?, variable))) {
            if values[id].is_none() {
                values[id] = self.value(variable.sort());
            }
        }
    }

    fn force(&mut self, formula: &Term, truth: bool, values: &mut State) -> bool {
        if let Some(known) = formula.holds(values) {
            return known == truth;
        }
        match formula.kind() {
            Kind::Variable(id) => values[*id] = Some(Value::Bool(truth)),
            Kind::Apply(Op::Not, inner) => return self.force(&inner[0], !truth, values),
            Kind::Apply(op @ (Op::And | Op::Or), parts) if (*op == Op::And) == truth => {
                return parts.iter().all(|part| self.force(part, truth, values));
            }
            Kind::Apply(Op::And | Op::Or, parts) => {
                let open: Vec<_> = parts.iter().filter(|part| part.holds(values).is_none()).collect();
                return self.rng.choice(open).is_some_and(|part| self.force(part, truth, values));
            }
            Kind::Apply(op @ (Op::Eq | Op::Le | Op::Lt), sides) if truth => self.aim(op, sides, values),
            Kind::Quantified(Quantifier::Forall, ..) if truth => {
                self.fill(&formula.free_variables(), values);
                let instances = bounded::unfold(formula, values);
                instances.iter().flat_map(Term::conjuncts).for_each(|instance| _ = self.redraw_cell(instance, values));
            }
            _ => {}
        }
        self.fill(&formula.free_variables(), values);
        bounded::holds(formula, values) == Some(truth)
    }

    /// Draws the last array cell that the formula reads again, a few times, until the formula holds.
    fn redraw_cell(&mut self, formula: &Term, values: &mut State) -> Option<()> {
        let mut last = None;
        formula.walk(&mut |part| {
            if let Some([array, index]) = part.operands_of(&Op::Select) {
                last = array
                    .as_variable()
                    .zip(index.evaluate(values).and_then(|at| at.as_int()))
                    .map(|at| (at, part.clone()));
            }
            true
        });
        let ((array, index), read) = last?;
        for _ in 0..REDRAWS {
            if formula.holds(values)? {
                break;
            }
            let cells = values.get(array)?.as_ref()?.as_array()?.with(Value::Int(index), self.value(read.sort())?);
            values[array] = Some(Value::Array(Arc::new(cells)));
        }
        Some(())
    }

    /// Where one side is a variable without a value, chooses one that satisfies the comparison.
    fn aim(&mut self, op: &Op, sides: &[Term], values: &mut State) {
        let unset = |side: usize| Some((side, sides[side].as_variable().filter(|&id| values[id].is_none())?));
        let Some((side, id)) = unset(1).or(unset(0)) else { return };
        self.fill(&sides[1 - side].free_variables(), values);
        values[id] = match sides[1 - side].evaluate(values) {
            Some(Value::Int(bound)) if *op != Op::Eq => {
                let distance = self.number().saturating_abs().saturating_add(i128::from(*op == Op::Lt));
                Some(Value::Int(bound.saturating_add(if side == 1 { distance } else { -distance })))
            }
            value => value.filter(|_| *op == Op::Eq),
        };
    }

    fn number(&mut self) -> i128 {
        match (self.rng.u8(..10), self.rng.choice(&self.constants)) {
            (0..5, Some(constant)) if self.reaches_far => constant.saturating_add(self.rng.i128(-2..=self.scale)),
            (0..8, _) => self.rng.i128(0..=self.scale),
            _ => self.rng.i128(-self.scale..=0),
        }
    }

    fn value(&mut self, sort: &Sort) -> Option<Value> {
        match sort {
            Sort::Bool => Some(Value::Bool(self.rng.bool())),
            Sort::Real => Value::real(self.number(), 2),
            Sort::Int => Some(Value::Int(self.number())),
            Sort::BitVector(width) => Some(Value::Bits(Bits::new(*width, self.number().cast_unsigned()))),
            Sort::Data(_) => self.datum(sort, self.scale.min(MAX_DATUM_DEPTH)),
            Sort::Array(parts) if parts.0 == Sort::Int => {
                let element = &parts.1;
                let far =
                    self.constants.last().filter(|_| self.reaches_far && !element.is_array()).copied().unwrap_or(0);
                let spread = [1, self.scale, 3 * self.scale][self.rng.usize(..3)];
                let element = |guesser: &mut Self| match element {
                    Sort::Int if guesser.rng.u8(..8) > 0 => Some(Value::Int(guesser.rng.i128(-spread..=spread))),
                    // Arrays nested deeper than a matrix would take exponentially many cells.
                    Sort::Array(inner) if inner.1.is_array() => Term::zero(element).evaluate(&[]),
                    _ => guesser.value(element),
                };
                let mut array = Value::filled(element(self)?);
                for index in -1..far.clamp(0, MAX_CELLS) + 2 * self.scale {
                    array = Value::Array(Arc::new(array.as_array()?.with(Value::Int(index), element(self)?)));
                }
                Some(array)
            }
            Sort::Array(_) => Term::zero(sort).evaluate(&[]),
        }
    }

    fn datum(&mut self, sort: &Sort, depth: i128) -> Option<Value> {
        let Some(datatype) = sort.as_datatype() else { return self.value(sort) };
        let made =
            self.rng.choice(Vec::from_iter(datatype.constructors())).filter(|_| depth > 0).unwrap_or(datatype.base());
        Value::datum(&made, made.fields().iter().map(|field| self.datum(field, depth - 1)).collect::<Option<_>>()?)
    }
}
