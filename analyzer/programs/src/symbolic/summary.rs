//! What a loop seems to do, from one look at its body. Nothing here is trusted: it only suggests closed forms.

use std::collections::BTreeMap;

use tensorproof_c_ir::{ExprKind, Loop, Scalar, VariableId};
use tensorproof_domains::Interval;

use super::Executor;
use super::layers::{Kind, Layer, Moment, Write};
use super::state::{Jump, State};
use super::value::{Cell, Pointer};
use crate::logic::{Domain, Op, Sort, Term};

pub struct Summary {
    /// The number of iterations so far.
    pub counter: Term,
    /// The number of times that the loop goes round.
    pub count: Option<Term>,
    pub variables: BTreeMap<VariableId, Change>,
    /// What must hold, in terms of the counter and the heads of variables without a closed form, to go round.
    pub conditions: Vec<Term>,
    /// The writes of one iteration.
    pub effects: Vec<Effect>,
    /// Where the loop is left, before any closed form is put in.
    exit: State,
    exit_follows_writes: bool,
    closed_forms: Vec<(Term, Term)>,
    since: Moment,
}

pub struct Change {
    pub entry: Cell,
    /// Symbols for any value at the head.
    pub head: Cell,
    pub next: Cell,
    /// Its next value, with the closed forms of only the variables that have a step.
    pub update: Term,
    /// What each iteration adds, where that is fixed.
    pub step: Option<Term>,
    /// The value after `counter` iterations.
    pub closed: Option<Term>,
}

pub struct Effect {
    pub write: Write,
    /// What the cell holds after the iteration.
    pub value: Option<Term>,
    pub is_written: bool,
    /// For a cell that every iteration updates, what it holds after `counter` of them.
    pub accumulated: Option<Term>,
    /// What an iteration may add to a cell of integers, wherever that is.
    pub gain: Interval,
}

impl<'a> Executor<'a> {
    pub fn now(&mut self) -> Moment {
        Moment { births: self.births.len(), contents: self.memory.new_contents(), blocks: self.memory.blocks.len() }
    }

    /// Whether the term depends on no choice made since then, but for those allowed.
    pub fn is_closed(&self, term: Term, since: Moment, allowed: &[Term]) -> bool {
        let mut is_closed = true;
        term.walk(&mut |part| {
            if let Some(Op::Symbol(symbol)) = part.op().filter(|_| !allowed.contains(&part)) {
                is_closed &= self.births.get(&symbol).is_none_or(|birth| *birth < since.births)
                    && self.memory.owners.get(&symbol).is_none_or(|owner| owner.0 < since.contents);
            }
            is_closed
        });
        is_closed
    }

    /// The registers that the loop assigns to.
    fn assigned(&self, inner: &Loop) -> Vec<VariableId> {
        let (mut assigned, mut is_unsupported) = (Vec::new(), false);
        let mut note = |expr: &tensorproof_c_ir::Expr| match &expr.kind {
            // A helper that is lent a variable may assign to it.
            ExprKind::Assign { target, .. } | ExprKind::Address(target) => {
                assigned.extend(if let ExprKind::Variable(id) = target.kind { Some(id) } else { None })
            }
            ExprKind::Unsupported(_) => is_unsupported = true,
            _ => {}
        };
        inner.visit_exprs(&mut note);
        self.state.registers.keys().copied().filter(|id| is_unsupported || assigned.contains(id)).collect()
    }

    /// Runs the test, the body and the step. The current paths then go round; those given leave the loop.
    pub fn iteration(&mut self, inner: &'a Loop, trips: Term) -> Vec<State> {
        let mark = self.jumps.len();
        let literals = self.literals.len();
        self.occasions.trips.push(trips);
        self.mark_iteration(true);
        let test = inner.test.as_ref().map_or(Term::bool(true), |test| self.truth(test));
        let mut exits = vec![self.split(test)];
        self.execute(&inner.body);
        self.land(mark, Jump::Continue);
        self.execute(&inner.step);
        exits.extend(self.arrivals(mark, Jump::Break));
        exits.retain(|exit| !exit.is_dead());
        self.occasions.trips.pop();
        self.mark_iteration(false);
        self.literals.truncate(literals);
        exits
    }

    fn mark_iteration(&mut self, is_running: bool) {
        if let Some((_, current)) = self.logic.labels.loops.last_mut() {
            *current = is_running.then(|| self.state.clone());
        }
    }

    pub fn summarize(&mut self, inner: &'a Loop) -> Summary {
        let (entry, since, marks) = (self.state.clone(), self.now(), (self.jumps.len(), self.writes.len()));
        let counter = self.choice("counter", Domain::INTEGER).of(&[]);
        let mut variables = BTreeMap::new();
        for id in self.assigned(inner) {
            let (variable, entry) = (&self.context.unit[id], entry.registers[&id]);
            let head = Cell { written: entry.written, ..self.any_cell(&variable.name, &variable.ty) };
            // A pointer is expected to stay in its block.
            self.state.registers.insert(id, Cell { block: entry.block, ..head });
            variables.insert(id, Change { entry, head, next: head, update: head.value, step: None, closed: None });
        }
        self.push_layer(Layer::Mark(since.contents));
        let marked = self.state.memory;
        self.probes += 1;
        let exit = self.iteration(inner, counter).into_iter().next().unwrap_or_else(|| entry.clone());
        self.probes -= 1;
        self.jumps.truncate(marks.0);
        let writes = self.writes.split_off(marks.1);
        let after = std::mem::replace(&mut self.state, entry);
        let mut summary = Summary {
            counter,
            count: None,
            variables,
            conditions: Vec::new(),
            effects: Vec::new(),
            exit_follows_writes: exit.memory != marked,
            exit,
            closed_forms: Vec::new(),
            since,
        };
        self.find_steps(&mut summary, &after);
        let conditions = after.guard.iter().skip(self.state.guard.len());
        summary.conditions = conditions.map(|condition| self.resolved(*condition, &summary)).collect();
        summary.count = self.count(&summary);
        for id in summary.variables.keys().copied().collect::<Vec<_>>() {
            let update = self.resolved(summary.variables[&id].next.value, &summary);
            summary.variables.entry(id).and_modify(|change| change.update = update);
        }
        self.find_folds(&mut summary);
        self.find_effects(&mut summary, writes, &after);
        summary
    }

    /// The term with closed forms put in, and with memory read as it was before the loop.
    fn resolved(&mut self, term: Term, summary: &Summary) -> Term {
        self.transport(term.substitute(&summary.closed_forms), summary.since.contents, self.state.memory)
    }

    fn find_steps(&mut self, summary: &mut Summary, after: &State) {
        for (id, change) in &mut summary.variables {
            change.next = after.registers.get(id).copied().unwrap_or(change.head);
            let step = self.transport(change.next.value - change.head.value, summary.since.contents, self.state.memory);
            if step.sort() == Sort::Int
                && change.head.value.sort() == Sort::Int
                && change.next.block == change.entry.block
                && self.is_closed(step, summary.since, &[])
            {
                (change.step, change.closed) = (Some(step), Some(change.entry.value + step * summary.counter));
                summary.closed_forms.extend(change.closed.map(|closed| (change.head.value, closed)));
            }
        }
    }

    fn count(&self, summary: &Summary) -> Option<Term> {
        let count_of = |condition: &Term| {
            let unequal = (!*condition).operands_of(Op::Zero);
            let side = condition.operands_of(Op::NonNegative).or(unequal.clone())?[0];
            let (slope, start) = side.divide(summary.counter);
            let falls = slope.polynomial().parts().last()?.1.is_negative();
            (side.sort() == Sort::Int && [slope, start].iter().all(|part| self.is_closed(*part, summary.since, &[])))
                .then_some(())?;
            match unequal {
                Some(_) => Some((-start).quotient(slope)),
                None => falls.then(|| (start - slope).quotient(-slope)),
            }
        };
        summary.conditions.iter().filter_map(count_of).reduce(Term::minimum)
    }

    /// Drops the tests that the counter and the indices are in range.
    fn inside(term: Term, indices: impl Iterator<Item = (Term, Term)>) -> Term {
        let known: Vec<Term> = indices.flat_map(|(index, count)| index.indexes(count).conjuncts()).collect();
        term.rewrite(&mut |part| match part.sort() {
            Sort::Bool if known.contains(&part) => Some(Term::bool(true)),
            Sort::Bool if known.contains(&!part) => Some(Term::bool(false)),
            _ => None,
        })
    }

    fn fold(&self, summary: &Summary, initial: Term, next: Term, accumulator: Term, indices: &[Term]) -> Option<Term> {
        let symbols = [Term::fresh("done", Domain::INTEGER), Term::fresh("so_far", accumulator.sort().domain())];
        let next = Self::inside(next, summary.count.map(|count| (summary.counter, count)).into_iter());
        let step = next.substitute(&[(summary.counter, symbols[0]), (accumulator, symbols[1])]);
        self.is_closed(step, summary.since, indices).then(|| Term::fold(initial, summary.counter, symbols, step))
    }

    fn find_folds(&mut self, summary: &mut Summary) {
        let ids: Vec<VariableId> = summary.variables.keys().copied().collect();
        // A second round finds those that depend on a later one.
        for id in ids.iter().chain(&ids) {
            let Change { entry, head, next, closed, .. } = summary.variables[id];
            if closed.is_none() && self.context.unit[*id].ty.is_number() {
                let next = self.resolved(next.value, summary);
                let closed = self.fold(summary, entry.value, next, head.value, &[]);
                summary.closed_forms.extend(closed.map(|closed| (head.value, closed)));
                summary.variables.entry(*id).and_modify(|change| (change.closed, change.next.value) = (closed, next));
            }
        }
    }

    fn find_effects(&mut self, summary: &mut Summary, writes: Vec<Write>, after: &State) {
        for raw in writes {
            if summary.since.made_block(raw.at.block) {
                continue;
            }
            let at =
                Pointer { block: self.resolved(raw.at.block, summary), offset: self.resolved(raw.at.offset, summary) };
            let indices = raw.indices.iter().map(|(index, count)| (*index, self.resolved(*count, summary))).collect();
            let mut effect = Effect {
                write: Write { at, indices, ..raw },
                value: None,
                is_written: false,
                accumulated: None,
                gain: Interval::ALL,
            };
            if let Some(known) =
                summary.effects.iter_mut().find(|known| known.write.kind == raw.kind && known.write.at == at)
            {
                known.write.native = known.write.native & raw.native;
                continue;
            }
            if let Some(kind @ Kind::Cells(scalar)) = raw.kind {
                let cell =
                    self.read(after.memory, kind, raw.at).map(|term| Self::inside(term, raw.indices.iter().copied()));
                let mut allowed: Vec<Term> = raw.indices.iter().map(|(index, _)| *index).collect();
                effect.is_written = cell.written.is(true);
                effect.gain = (cell.value - self.fresh_cell(summary.since.contents, kind, raw.at).value).range();
                if scalar != Scalar::Pointer && !at.offset.mentions(&[summary.counter]) {
                    let so_far = Term::fresh("so_far", cell.value.sort().domain());
                    let old = self.fresh_cell(summary.since.contents, kind, raw.at).value;
                    let next = self.resolved(cell.value.substitute(&[(old, so_far)]), summary);
                    let initial = self.read(self.state.memory, kind, at).value;
                    effect.accumulated = self.fold(summary, initial, next, so_far, &allowed);
                } else if scalar != Scalar::Pointer {
                    allowed.push(summary.counter);
                    let value = Self::inside(
                        self.resolved(cell.value, summary),
                        summary.count.map(|count| (summary.counter, count)).into_iter(),
                    );
                    effect.value = self.is_closed(value, summary.since, &allowed).then_some(value);
                }
            }
            summary.effects.push(effect);
        }
    }

    /// Goes on, in a probe, from where the loop is expected to end.
    pub fn skip(&mut self, summary: &Summary) {
        let count = summary.count.unwrap_or_else(|| self.choice("count", Domain::INTEGER).of(&[]));
        let at_end = [(summary.counter, count)];
        let mut registers = Vec::new();
        for (id, change) in &summary.variables {
            let cell = summary.exit.registers.get(id).copied().unwrap_or(change.head);
            registers.push((*id, cell.map(|term| self.resolved(term, summary).substitute(&at_end))));
        }
        self.state.registers.extend(registers);
        let runs = count + i128::from(summary.exit_follows_writes);
        for effect in &summary.effects {
            let mut write = effect.write.clone();
            let mut change = vec![(summary.counter, runs)];
            if write.at.offset.mentions(&[summary.counter]) {
                let index = if runs.as_int() == Some(1) { Term::int(0) } else { Term::fresh("index", Domain::INTEGER) };
                change = vec![(summary.counter, index)];
                write.at.offset = write.at.offset.substitute(&change);
                write.indices.iter_mut().for_each(|(_, count)| *count = count.substitute(&change));
                write.indices.splice(0..0, index.as_int().is_none().then_some((index, runs)));
            }
            if let Some(kind @ Kind::Cells(_)) = write.kind {
                let contents = self.memory.new_contents();
                let unknown = self.fresh_cell(contents, kind, write.at);
                let value =
                    effect.value.or(effect.accumulated).map_or(unknown.value, |value| value.substitute(&change));
                self.push_layer(Layer::Expect(
                    write.clone(),
                    Cell { value, written: Term::bool(effect.is_written), ..unknown },
                ));
            }
            self.writes.push(write);
        }
    }
}

impl Summary {
    pub fn since(&self) -> Moment {
        self.since
    }
}
