//! Candidate invariants. A wrong one costs only time, since none is used before it is shown inductive.

use tensorproof_c_ir::{Abi, Loop};

use super::Executor;
use super::layers::{Kind, Range, Write};
use super::loops::Head;
use super::summary::{Change, Effect, Summary};
use super::value::Pointer;
use crate::logic::{Domain, Op, Sort, Term, TermSet, for_indices};

/// Relations between pairs of variables are tried for loops with up to this many that have no fixed step.
const MOST_RELATED: usize = 5;

/// A formula about the state at a loop's head.
#[derive(Clone, Copy)]
pub struct Candidate {
    pub formula: Term,
    /// Whether it comes from a template, so that it is more likely false than true.
    pub is_speculative: bool,
    /// Where it says something of each iteration so far: the same of the current one. After the iteration, the
    /// formula holds of the new count exactly when both hold of the old.
    pub newest: Option<Term>,
}

impl From<Term> for Candidate {
    fn from(formula: Term) -> Self {
        Self { formula, is_speculative: false, newest: None }
    }
}

impl Candidate {
    /// That the body holds for each iteration before the counter's, and all values of the inner indices.
    fn for_each_earlier(earlier: Term, counter: Term, inner: &[(Term, Term)], body: Term) -> Self {
        let formula = for_indices(&[&[(earlier, counter)], inner].concat(), body);
        let one = for_indices(inner, body);
        Self { newest: (!one.mentions(&[counter])).then(|| one.substitute(&[(earlier, counter)])), ..formula.into() }
    }

    fn substitute(self, values: &[(Term, Term)]) -> Self {
        Self {
            formula: self.formula.substitute(values),
            newest: self.newest.map(|cell| cell.substitute(values)),
            ..self
        }
    }
}

impl Executor<'_> {
    /// The current state is the head's.
    pub fn candidates(&mut self, inner: &Loop, summary: &Summary, head: &Head) -> Vec<Candidate> {
        let mut to_head = vec![(summary.counter, head.counter)];
        to_head
            .extend(summary.variables.iter().map(|(id, change)| (change.head.value, head.state.registers[id].value)));
        let partial = self.postcondition_so_far(summary);
        let mut about_memory = Vec::new();
        for effect in &summary.effects {
            // A property of each cell on its own is proved sooner without the values of whole rows.
            let is_spare = !effect.write.indices.is_empty()
                && partial
                    .iter()
                    .any(|(block, candidate)| *block == effect.write.at.block && !candidate.is_speculative);
            let is_speculative = |candidate: &Candidate| is_spare && candidate.newest.is_some();
            let found = self.about_cells(effect, summary).into_iter();
            about_memory
                .extend(found.map(|candidate| Candidate { is_speculative: is_speculative(&candidate), ..candidate }));
        }
        about_memory.extend(self.about_frames(summary, head).into_iter().map(Candidate::from));
        if summary.effects.iter().any(|effect| is_interleaved(&effect.write, summary.counter, self.context.unit.abi)) {
            about_memory.extend(self.inherited(head).into_iter().map(Candidate::from));
        }
        let depth = self.nest.len() - 1;
        self.nest[depth].about_memory =
            about_memory.iter().map(|candidate| candidate.formula.substitute(&to_head)).collect();

        let (mut likely, so_far) = self.about_conditions(summary);
        let mut guessed = Vec::new();
        for (id, change) in summary.variables.iter().filter(|(_, change)| change.step.is_none() || !head.has_steps) {
            likely.push(summary.counter.at_most(0) | head.state.registers[id].written);
            // How often floats pass a test is dear to reason about, and mostly it is enough how often they can.
            let limits = self.limits_of_count(change, summary);
            if limits.is_some() { &mut guessed } else { &mut likely }
                .extend(change.closed.map(|closed| change.head.value.equals(closed)));
            likely.extend(limits);
        }
        likely.extend(self.about_pointers(summary, head));
        likely.extend(self.about_lists(summary, head));
        guessed.extend(self.about_variables(summary, head));
        guessed.extend(self.about_records(summary));
        if head.allocates {
            guessed.extend(self.about_growth(summary, head));
        }
        guessed.extend(summary.effects.iter().flat_map(|effect| self.about_tallies(effect, summary)).flatten());
        let moving = inner.assigns.iter().filter(|_| self.nest[depth].assigns.is_none()).collect::<Vec<_>>();
        guessed.extend(moving.into_iter().map(|assigns| self.keeps_to(assigns, head, &self.nest[depth].entry.clone())));
        guessed.extend(self.like_postcondition(summary, head));
        let guessed = guessed
            .into_iter()
            .flat_map(Term::conjuncts)
            .map(|formula| Candidate { is_speculative: true, ..formula.into() });
        let all = likely.into_iter().flat_map(Term::conjuncts).map(Candidate::from).chain(so_far).chain(about_memory);
        let all = all.chain(partial.into_iter().map(|(_, candidate)| candidate)).chain(guessed);
        // The invariants that a loop comes with are meant to be enough.
        let all = all.map(|candidate| Candidate {
            is_speculative: candidate.is_speculative || !inner.invariants.is_empty(),
            ..candidate
        });
        let mut seen = TermSet::from_iter([true, false].map(Term::bool));
        all.map(|candidate| candidate.substitute(&to_head)).filter(|candidate| seen.insert(candidate.formula)).collect()
    }

    /// The iteration before went round, and so did all earlier ones.
    fn about_conditions(&self, summary: &Summary) -> (Vec<Term>, Vec<Candidate>) {
        let (counter, mut found, mut so_far) = (summary.counter, Vec::new(), Vec::new());
        let heads: Vec<Term> = summary.variables.values().map(|change| change.head.value).chain([counter]).collect();
        for condition in summary.conditions.iter().filter(|term| self.is_closed(**term, summary.since(), &heads)) {
            let side =
                condition.operands_of(Op::NonNegative).map(|side| side[0]).filter(|side| side.sort() == Sort::Int);
            let is_affine = side.is_some_and(|side| side.strides(&[counter]).is_some());
            if !self.is_closed(*condition, summary.since(), &[counter]) {
                let unequal = (!*condition).operands_of(Op::Zero).map(|side| side[0]);
                found.extend(side.iter().flat_map(|side| [side.at_least(-1), counter.at_most(0) | side.at_least(-1)]));
                found.extend(unequal.iter().flat_map(|side| [side.at_least(0), side.at_most(0)]));
            } else if is_affine {
                let before = condition.substitute(&[(counter, counter - 1)]);
                found.extend([before, counter.at_most(0) | before]);
            } else {
                let earlier = Term::fresh("earlier", Domain::INTEGER);
                so_far.push(Candidate::for_each_earlier(
                    earlier,
                    counter,
                    &[],
                    condition.substitute(&[(counter, earlier)]),
                ));
            }
        }
        let by_equation = summary.conditions.iter().any(|condition| condition.op() == Some(Op::Not));
        found.extend(summary.count.filter(|_| by_equation).map(|count| counter.at_most(count)));
        (found, so_far)
    }

    /// For an integer whose gain depends on floats: it has gained between the least and the most in each iteration.
    fn limits_of_count(&self, change: &Change, summary: &Summary) -> Option<Term> {
        let (value, gain, mut has_floats) = (change.head.value, change.next.value - change.head.value, false);
        gain.walk(&mut |part| {
            has_floats |= part.sort() == Sort::Real;
            !has_floats
        });
        let ends = (gain.sort() == Sort::Int && has_floats).then(|| gain.plain_bounds(summary.counter))??;
        let is_fixed = ends.iter().all(|end| self.is_closed(*end, summary.since(), &[]));
        is_fixed.then(|| (value - change.entry.value).within(ends[0] * summary.counter, ends[1] * summary.counter))
    }

    fn about_variables(&self, summary: &Summary, head: &Head) -> Vec<Term> {
        let (counter, mut found) = (summary.counter, Vec::new());
        let numbers = summary.variables.iter().filter(|(id, _)| self.context.unit[**id].ty.scalar().is_some());
        let mut loose: Vec<&Change> = Vec::new();
        for (_, change) in numbers.filter(|(_, change)| change.step.is_none() || !head.has_steps) {
            let (value, start) = (change.head.value, change.entry.value);
            if value.sort() == Sort::Int {
                loose.push(change);
                found.extend([value.at_least(start), value.at_most(start), value.at_least(0), value.at_least(-1)]);
                let gain = (change.next.value - value).range();
                let is_small = |end: &i128| end.abs() < 1 << 24 && *end != 0;
                found.extend(gain.low().filter(is_small).map(|least| (value - start).at_least(counter * least)));
                found.extend(gain.high().filter(is_small).map(|most| (value - start).at_most(counter * most)));
                // One that counts every few iterations keeps pace with them.
                for period in periods(change.update, counter) {
                    let lead = (value - start) * period - counter;
                    found.extend((0..period).flat_map(|slack| [lead.at_most(slack), lead.at_least(-slack)]));
                }
            }
            // It is what it was, or lies among the values that it is given.
            for given in branches(change.next.value, 3)
                .into_iter()
                .filter(|given| self.is_closed(*given, summary.since(), &[counter]))
            {
                let [first, last] = [Term::int(0), counter - 1].map(|at| given.substitute(&[(counter, at)]));
                if value.sort() == Sort::Int && given.strides(&[counter]).is_some() {
                    let bounds =
                        [value.at_most(last), value.at_least(last), value.at_least(first), value.at_most(first)];
                    found.extend(bounds.map(|bound| value.equals(start) | (counter.above(0) & bound)));
                }
            }
        }
        let stepping = summary.variables.values().filter(|change| change.step.is_some() && head.has_steps);
        let others: Vec<&Change> = loose.iter().copied().chain(stepping).collect();
        for (position, a) in loose.iter().enumerate().filter(|_| loose.len() <= MOST_RELATED) {
            for b in &others[position + 1..] {
                let (gap, first_gap) = (a.head.value - b.head.value, a.entry.value - b.entry.value);
                let (sum, first_sum) = (a.head.value + b.head.value, a.entry.value + b.entry.value);
                found.extend([gap.at_least(first_gap), gap.at_most(first_gap), sum.equals(first_sum)]);
                found.extend([gap.at_most(0), gap.at_least(0), gap.at_most(1), gap.at_least(-1)]);
                // Two that take turns, as in a merge, move as far together as a third.
                let thirds =
                    others.iter().filter(|c| !std::ptr::eq(**c, *a) && !std::ptr::eq(**c, *b)).take(MOST_RELATED);
                found.extend(thirds.map(|c| (sum - first_sum).equals(c.head.value - c.entry.value)));
            }
        }
        found
    }

    /// Variables that change when an element beats them, as in an argmax: no earlier element does, and they agree.
    fn about_records(&self, summary: &Summary) -> Vec<Term> {
        let (counter, mut found) = (summary.counter, Vec::new());
        let heads: Vec<Term> = summary.variables.values().map(|change| change.head.value).chain([counter]).collect();
        let update = |change: &Change| match change.update.operands_of(Op::Ite)?[..] {
            _ if !self.is_closed(change.update, summary.since(), &heads) => None,
            [test, given, kept] if kept == change.head.value => Some((kept, test, given)),
            [test, kept, given] if kept == change.head.value => Some((kept, !test, given)),
            _ => None,
        };
        let updates: Vec<(Term, Term, Term)> = summary.variables.values().filter_map(update).collect();
        for (position, test, given) in updates.iter().filter(|(_, _, given)| !(*given - counter).mentions(&heads)) {
            let earlier = Term::fresh("earlier", Domain::INTEGER);
            let beats = test.substitute(&[(counter, earlier)]);
            let start = counter - *given
                + summary
                    .variables
                    .values()
                    .find(|change| change.head.value == *position)
                    .map_or(*given, |change| change.entry.value);
            for first in [Term::int(0), start] {
                found
                    .push(Term::forall(&[earlier], (earlier.at_least(first) & earlier.below(counter)).implies(!beats)));
            }
            let at_record = [(counter, *position - *given + counter)];
            let others = updates.iter().filter(|other| other.1 == *test && other.0 != *position);
            found.extend(others.map(|(value, _, given)| value.equals(given.substitute(&at_record))));
        }
        found
    }

    /// Cells that data picks for counting in, as a histogram's, have gained no more than all iterations could add.
    fn about_tallies(&mut self, effect: &Effect, summary: &Summary) -> Option<[Term; 2]> {
        let is_small = |end: &i128| end.abs() < 1 << 24;
        let (least, most) = (effect.gain.low().filter(is_small)?.min(0), effect.gain.high().filter(is_small)?.max(0));
        let (kind, before) = (effect.write.kind?, self.nest[self.nest.len() - 1].entry.memory);
        let at = Pointer { offset: Term::fresh("offset", Domain::INTEGER), ..effect.write.at };
        let gain = self.read(self.state.memory, kind, at).value - self.read(before, kind, at).value;
        let bounds = [gain.at_least(summary.counter * least), gain.at_most(summary.counter * most)];
        self.is_closed(at.block, summary.since(), &[]).then(|| bounds.map(|bound| Term::forall(&[at.offset], bound)))
    }

    /// Buffers that trade places stay among those that they started as.
    fn about_pointers(&mut self, summary: &Summary, head: &Head) -> Vec<Term> {
        let moving =
            summary.variables.iter().filter(|(id, change)| head.state.registers[id].block != change.entry.block);
        let (now, then): (Vec<_>, Vec<_>) = moving.map(|(id, change)| (head.state.registers[id], change.entry)).unzip();
        let mut found = Vec::new();
        for start in &then {
            let block = start.pointer().dereferenced().block;
            let described = self.describe(block);
            self.assume(!start.block.equals(block) | described);
        }
        let kinds: Vec<Kind> = summary.effects.iter().filter_map(|effect| effect.write.kind).collect();
        for (position, cell) in now.iter().enumerate() {
            // The one that is read was filled by the iteration before.
            let bytes = self.memory.block(then[position].pointer().dereferenced().block).map(|block| block.bytes);
            for (bytes, kind) in bytes.into_iter().flat_map(|bytes| kinds.iter().map(move |kind| (bytes, *kind))) {
                let index = Term::fresh("index", Domain::INTEGER);
                let is_written =
                    self.read(self.state.memory, kind, cell.pointer().plus(index * self.size(kind))).written;
                found.push(for_indices(&[(index, bytes.quotient(self.size(kind)))], is_written));
            }
            found.push(cell.block.equals(then[position].block));
            found.push(Term::any(then.iter().map(|start| cell.equals(*start))));
            found.extend(now[..position].iter().map(|other| !cell.equals(*other)));
        }
        found
    }

    /// The cells of the iterations so far hold what was written to them, and those to come what they held.
    fn about_cells(&mut self, effect: &Effect, summary: &Summary) -> Vec<Candidate> {
        let (counter, write) = (summary.counter, &effect.write);
        let Some(kind @ Kind::Cells(_)) = write.kind.filter(|_| self.has_closed_address(write, summary)) else {
            return Vec::new();
        };
        let before = self.nest[self.nest.len() - 1].entry.memory;
        let earlier = Term::fresh("earlier", Domain::INTEGER);
        let shift = |term: Term| term.substitute(&[(counter, earlier)]);
        let inner: Vec<(Term, Term)> = write.indices.iter().map(|(index, count)| (*index, shift(*count))).collect();
        let (at, mut found) = (Pointer { offset: shift(write.at.offset), ..write.at }, Vec::new());
        let now = self.read(self.state.memory, kind, at);
        if at == write.at {
            found.extend(effect.accumulated.map(|value| for_indices(&inner, now.value.equals(value))));
            found.extend(effect.is_written.then(|| counter.at_most(0) | for_indices(&inner, now.written)));
            return found.into_iter().map(Candidate::from).collect();
        }
        let so_far = [&[(earlier, counter)], &inner[..]].concat();
        let (flat, merged) = merge_indices(at, so_far.clone());
        let whole = self.read(self.state.memory, kind, flat);
        let mut found = Vec::from_iter(effect.is_written.then(|| for_indices(&merged, whole.written).into()));
        let Some(value) = effect.value.map(shift) else { return found };
        found.push(match value.mentions(&so_far.iter().map(|(index, _)| *index).collect::<Vec<_>>()) {
            true => Candidate::for_each_earlier(earlier, counter, &inner, now.value.equals(value)),
            false => for_indices(&merged, whole.value.equals(value)).into(),
        });
        let old = self.read(before, kind, at).value;
        let is_in_place = value.mentions(&old.polynomial().atoms().collect::<Vec<_>>());
        if let Some(count) = summary
            .count
            .filter(|_| is_in_place && !inner.is_empty() && is_interleaved(write, counter, self.context.unit.abi))
        {
            let pending = earlier.below(counter) | now.value.equals(old);
            found.push(for_indices(&[&[(earlier, count)], &inner[..]].concat(), pending).into());
        }
        found
    }

    fn has_closed_address(&self, write: &Write, summary: &Summary) -> bool {
        let allowed: Vec<Term> = write.indices.iter().map(|(index, _)| *index).chain([summary.counter]).collect();
        let parts = write.indices.iter().map(|(_, count)| *count).chain([write.at.offset, write.at.block]);
        parts.into_iter().all(|part| self.is_closed(part, summary.since(), &allowed))
    }

    /// Outside the span of the writes so far, each block is unchanged.
    fn about_frames(&mut self, summary: &Summary, head: &Head) -> Vec<Term> {
        let (before, mut found) = (self.nest[self.nest.len() - 1].entry.memory, Vec::new());
        for (kind, block) in head.frame.iter().flatten().copied().filter(|(kind, _)| *kind != Kind::Life) {
            let spans = self.spans(summary, kind, block);
            let allowed = self
                .frame
                .as_ref()
                .map(|(ranges, _)| ranges.clone())
                .filter(|_| block.as_int().is_none_or(|number| number > 0));
            found.extend(spans.or(allowed).map(|ranges| self.unchanged_outside(&ranges, kind, block, before)));
        }
        found
    }

    /// For each write to the block, the span that it has moved over so far.
    pub fn spans(&self, summary: &Summary, kind: Kind, block: Term) -> Option<Vec<Range>> {
        let span = |write: &Write| {
            let earlier = Term::fresh("earlier", Domain::INTEGER);
            let shift = |term: Term| term.substitute(&[(summary.counter, earlier)]);
            let inner = write.indices.iter().map(|(index, count)| (*index, shift(*count)));
            let indices: Vec<_> = [(earlier, summary.counter)].into_iter().chain(inner).collect();
            let first =
                Range { start: Pointer { offset: shift(write.at.offset), ..write.at }, bytes: self.size(kind).into() };
            first.swept(&indices).filter(|_| self.has_closed_address(write, summary))
        };
        let writes = summary.effects.iter().map(|effect| &effect.write);
        writes.filter(|write| write.kind == Some(kind) && write.at.block == block).map(span).collect()
    }

    /// Where an inner loop's writes lie between those of the outer one, no span tells them apart.
    fn inherited(&mut self, head: &Head) -> Vec<Term> {
        let Some(outer) = self.nest.len().checked_sub(2).map(|depth| &self.nest[depth]) else { return Vec::new() };
        let (formulas, contents, before) =
            (outer.about_memory.clone(), outer.contents, self.nest[self.nest.len() - 1].entry.memory);
        let restated = formulas.into_iter().filter_map(|formula| {
            let now = self.transport(formula, contents, head.state.memory);
            (now != self.transport(formula, contents, before)).then_some(now)
        });
        restated.collect()
    }
}

/// Whether the loop's writes may leave gaps between them.
fn is_interleaved(write: &Write, counter: Term, abi: Abi) -> bool {
    let (at, indices) = merge_indices(write.at, [&[(counter, counter)], &write.indices[..]].concat());
    let moving = at.offset.strides(&indices.iter().map(|(index, _)| *index).collect::<Vec<_>>());
    let is_dense = |(_, stride): &(Term, Term)| stride.as_int().map(i128::abs) == write.kind.map(|kind| kind.size(abi));
    !moving.is_some_and(|(_, strides)| strides.iter().all(is_dense))
}

/// The same cells with fewer indices: one whose stride is the whole reach of another absorbs it.
fn merge_indices(mut at: Pointer, mut indices: Vec<(Term, Term)>) -> (Pointer, Vec<(Term, Term)>) {
    loop {
        let stride = |position: usize| at.offset.divide(indices[position].0).0;
        let mut pairs = (0..indices.len()).flat_map(|outer| (0..indices.len()).map(move |inner| (outer, inner)));
        let adjoins =
            |(outer, inner): &(usize, usize)| outer != inner && stride(*outer) == stride(*inner) * indices[*inner].1;
        let Some((outer, inner)) = pairs.find(adjoins) else { return (at, indices) };
        at.offset = at.offset.substitute(&[(indices[outer].0, Term::int(0))]);
        indices[inner].1 = indices[inner].1 * indices[outer].1;
        indices.remove(outer);
    }
}

/// The values among which a term chooses.
fn branches(term: Term, depth: usize) -> Vec<Term> {
    let choice = term.polynomial().atoms().find(|atom| atom.op() == Some(Op::Ite));
    let Some(choice) = choice.filter(|_| depth > 0) else { return vec![term] };
    let sides = choice.children().into_iter().skip(1).map(|side| term.substitute(&[(choice, side)]));
    sides.flat_map(|side| branches(side, depth - 1)).collect()
}

/// The small constants by which the term divides the counter.
fn periods(term: Term, counter: Term) -> Vec<i128> {
    let mut found = Vec::new();
    term.walk(&mut |part| {
        let operands = part.operands_of(Op::Quotient).filter(|operands| operands[0].polynomial().atoms().eq([counter]));
        found.extend(operands.and_then(|operands| operands[1].as_int()).filter(|period| (2..=8).contains(period)));
        true
    });
    found
}
