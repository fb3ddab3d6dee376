//! Loops: the state at the head stands for every iteration, and invariants tie it to the state on entry.

use tensorproof_c_ir::{Assigns, Builtin, Loc, Loop, Scalar, Statement, Type};
use tensorproof_domains::Interval;

use super::aliasing::{Layout, alternatives, by_cases, type_of};
use super::layers::{Forgotten, Kind, Layer, Moment, Range, Scope, Store, Version, Write, Written};
use super::logic::Use;
use super::state::State;
use super::summary::Summary;
use super::value::{Cell, Pointer};
use super::{Executor, Guess, LoopFacts, Purpose};
use crate::logic::{Domain, Op, Sort, Term, for_indices};
use crate::site::{Check, Role};

/// An innermost loop over this many integers or fewer is simply run.
const MOST_UNROLLED: i128 = 8;
const POINTERS: Kind = Kind::Cells(Scalar::Pointer);

/// A loop around the current point.
pub struct Enclosing {
    pub counter: Term,
    pub count: Option<Term>,
    pub entry: State,
    /// Its candidates about memory, which inner loops may keep too, and the contents that they speak of.
    pub about_memory: Vec<Term>,
    pub contents: usize,
    /// The blocks that it was guessed to write, besides those made since its head.
    frame: Option<Limit<(Kind, Term)>>,
    /// Those of them in which it may write what is not native.
    foreign: Vec<Term>,
    /// In their blocks, these are the only pointers that it was guessed to change.
    pointers: Vec<Pointer>,
    allocates: bool,
    /// Where it was guessed to leave written cells written, the moment of its head and its place.
    keeps_written: Option<(Moment, Loc)>,
    /// The regions of its `loop assigns`, where they are the same at every iteration.
    pub assigns: Option<Limit<Range>>,
}

/// What a loop may write besides the blocks made since a moment, and the place that says so.
type Limit<T> = (Vec<T>, Moment, Loc);

pub struct Head {
    pub state: State,
    pub counter: Term,
    pub contents: usize,
    /// The blocks that the loop may write. `None` is all.
    pub frame: Option<Vec<(Kind, Term)>>,
    /// Whether variables with a fixed step were given their closed forms.
    pub has_steps: bool,
    pub allocates: bool,
}

impl<'a> Executor<'a> {
    pub fn iterate(&mut self, inner: &'a Loop) {
        self.logic.labels.loops.push((self.state.clone(), None));
        self.run_loop(inner);
        self.logic.labels.loops.pop();
    }

    fn run_loop(&mut self, inner: &'a Loop) {
        let summary = self.summarize(inner);
        if self.probes > 0 {
            return self.skip(&summary);
        }
        let mut exits = Vec::new();
        if let Some(count) = self.unrolled_count(inner, &summary) {
            for trips in 0..=count {
                exits.extend(self.iteration(inner, trips.into()));
            }
            if !self.state.is_dead() {
                // The loop counts from zero again, but its iterations are other occasions.
                self.occasions.trips.push(count.into());
                let rest = self.summarize(inner);
                self.cut(inner, &rest);
                self.occasions.trips.pop();
            }
        } else {
            self.cut(inner, &summary);
        }
        exits.into_iter().rev().for_each(|exit| self.join(exit));
    }

    fn unrolled_count(&self, inner: &Loop, summary: &Summary) -> Option<i128> {
        let mut is_plain = inner.invariants.is_empty() && inner.variant.is_none() && inner.assigns.is_none();
        inner.body.visit(&mut |statement| is_plain &= !matches!(statement, Statement::Loop(_)));
        let holds_sizes = |kind: Option<Kind>| {
            matches!(kind, Some(Kind::Life | Kind::Cells(Scalar::Pointer)))
                || matches!(kind, Some(Kind::Cells(Scalar::Int(int))) if int.bits >= 32)
        };
        let computes_sizes = summary.effects.iter().any(|effect| holds_sizes(effect.write.kind))
            || summary.variables.values().any(|change| change.step.is_none() && change.head.value.sort() == Sort::Int);
        summary
            .count?
            .as_int()
            .filter(|count| is_plain && computes_sizes && *count <= MOST_UNROLLED)
            .map(|count| count.max(0))
    }

    fn cut(&mut self, inner: &'a Loop, summary: &Summary) {
        let allocates = self
            .context
            .may_call(inner, |builtin| matches!(builtin, Builtin::Malloc | Builtin::Calloc | Builtin::Realloc));
        if allocates {
            self.begin_growth(summary);
        }
        let (entry, on_entry) = (self.state.clone(), self.goal(Term::bool(true)));
        let counter = self.choice("iterations", Domain::Int(Interval::at_least(0))).of(&[]);
        self.nest.push(Enclosing {
            counter,
            count: summary.count,
            entry: entry.clone(),
            about_memory: Vec::new(),
            contents: 0,
            frame: None,
            foreign: Vec::new(),
            pointers: Vec::new(),
            allocates: false,
            keeps_written: None,
            assigns: None,
        });
        inner.invariants.iter().for_each(|clause| self.require_clause(clause, Role::InvariantOnEntry, None));
        let listed = inner.assigns.as_ref().map(|assigns| self.ranges(assigns));
        let head = self.head(inner, summary, counter, allocates);
        let fixed = inner.assigns.as_ref().filter(|assigns| Some(self.ranges(assigns)) == listed);
        if let Some((assigns, ranges)) = fixed.zip(listed) {
            let (depth, since) = (self.nest.len() - 1, self.now());
            self.nest[depth].assigns = Some((ranges, since, assigns.loc));
            // Each write is checked against the regions, so the rest of memory stays as it was.
            if head.frame.is_some() {
                let unchanged = self.keeps_to(assigns, &head, &entry);
                self.assume(unchanged);
            }
        }
        let mut tagged = Vec::new();
        for candidate in self.candidates(inner, summary, &head) {
            let mut goal = on_entry.clone();
            goal.formula = self.restate(candidate.formula, summary, &head, &entry, Term::int(0));
            let tag = self.claim(Purpose::Candidate(self.loops.len(), candidate), goal);
            self.assume_tagged(candidate.formula, tag);
            tagged.extend(tag.map(|tag| (tag, candidate)));
        }
        for clause in &inner.invariants {
            let formula = self.clause(clause, Role::InvariantKept, Use::Assume);
            self.assume(formula);
        }
        let variant = inner.variant.as_ref().map(|variant| (variant, self.in_logic(|this| this.number(variant))));
        let (position, at_head) = (self.loops.len(), self.goal(Term::bool(true)));
        let names = self.names(Some(&head));
        let equations = self.equations(summary, &head, &names);
        let points = [on_entry, at_head.clone(), at_head];
        self.loops.push(LoopFacts { loc: inner.loc, names, equations, values: Vec::new(), points });

        let marks = (self.jumps.len(), self.prover.hypotheses().len());
        let exits = self.iteration(inner, counter);
        if !self.state.is_dead() {
            let after = self.state.clone();
            self.check_steps(inner, summary, &head);
            for (tag, candidate) in tagged {
                let formula = match candidate.newest {
                    Some(newest) => self.restate(candidate.formula & newest, summary, &head, &after, counter),
                    None => self.restate(candidate.formula, summary, &head, &after, counter + 1),
                };
                let goal = self.goal(formula);
                self.claims[tag].goals.push(goal);
            }
            inner.invariants.iter().for_each(|clause| self.require_clause(clause, Role::InvariantKept, None));
            if let Some((variant, before)) = variant {
                let now = self.in_logic(|this| this.number(variant));
                self.require(variant.loc, Check::Variant, before.at_least(0) & now.below(before));
            }
            if let Some(assigns) = &inner.assigns {
                let in_memory = if fixed.is_some() { Term::bool(true) } else { self.keeps_to(assigns, &head, &entry) };
                let holds = in_memory & self.keeps_registers(assigns, summary, &head);
                self.require(assigns.loc, Check::LoopFrame, holds);
            }
        }
        self.record_values(position, &head, &entry);
        self.nest.pop();
        self.leave(&head, exits, marks.1, self.jumps.len() == marks.0);
    }

    fn leave(&mut self, head: &Head, exits: Vec<State>, first_hypothesis: usize, is_only_way_out: bool) {
        self.state.kill();
        let ends_at_head = exits.len() == 1
            && exits[0].memory == head.state.memory
            && exits[0].guard.len() <= head.state.guard.len() + 1;
        exits.into_iter().for_each(|exit| self.join(exit));
        if is_only_way_out && !self.state.is_dead() && self.state.guard.starts_with(&head.state.guard) {
            let condition = Term::all(self.state.guard.split_off(head.state.guard.len()));
            if ends_at_head {
                self.prover.retire(first_hypothesis, self.state.guard.len());
            }
            self.assume(condition);
        }
    }

    fn head(&mut self, inner: &Loop, summary: &Summary, counter: Term, allocates: bool) -> Head {
        let has_steps = self.may_guess(Guess::Steps(inner.loc));
        for (id, change) in &summary.variables {
            let variable = &self.context.unit[*id];
            let mut cell = self.any_cell(&variable.name, &variable.ty);
            cell.written = change.entry.written | self.choice("written", Domain::Bool).of(&[]);
            if has_steps && change.next.block == change.entry.block {
                cell.block = change.entry.block;
            }
            if let Some(step) = change.step.filter(|_| has_steps) {
                let range = cell.value.range();
                cell.value = change.entry.value + step * counter;
                // No run has overflowed so far.
                self.assume(
                    range.low().zip(range.high()).map_or(Term::bool(true), |(low, high)| cell.value.within(low, high)),
                );
            }
            self.state.registers.insert(*id, cell);
        }
        let writes = summary.effects.iter().map(|effect| &effect.write);
        let mut frame: Option<Vec<_>> = writes
            .flat_map(|write| self.blocks_of(write, summary).into_iter().map(|block| Some((write.kind?, block?))))
            .collect();
        // A write through a pointer that changes its block may go to any that such a pointer starts in.
        let moving = summary.variables.values().filter(|change| change.next.block != change.entry.block);
        let starts: Vec<Term> = moving.map(|change| change.entry.pointer().dereferenced().block).collect();
        // One that frees what it walks over gets to blocks that have no name.
        let frees_walk =
            |frame: &[(Kind, Term)]| !allocates && starts.iter().any(|start| frame.contains(&(Kind::Life, *start)));
        frame = frame.filter(|frame| self.may_guess(Guess::Blocks(inner.loc)) && !frees_walk(frame));
        if let Some(frame) = &mut frame {
            let kinds: Vec<Kind> =
                frame.iter().filter(|(_, block)| starts.contains(block)).map(|(kind, _)| *kind).collect();
            frame.extend(kinds.into_iter().flat_map(|kind| starts.iter().map(move |block| (kind, *block))));
            frame.sort();
            frame.dedup();
        }
        let since = self.now();
        let contents = self.memory.new_contents();
        let foreign = summary.effects.iter().filter(|effect| effect.write.native.is(false));
        let foreign: Vec<Term> = foreign.flat_map(|effect| self.blocks_of(&effect.write, summary)).flatten().collect();
        let everything = if self.context.may_call(inner, Builtin::frees) { Scope::Everything } else { Scope::Cells };
        let scope = |(kind, block): &(Kind, Term)| Scope::Block(*kind, *block, !foreign.contains(block));
        let keeps_written = self.may_guess(Guess::KeepsWritten(inner.loc));
        let written = if keeps_written { Written::IfBefore } else { Written::Perhaps };
        let may_list = frame.is_some() && starts.is_empty() && self.may_guess(Guess::Pointers(inner.loc));
        let pointers = if may_list { self.fixed_pointers(summary) } else { Vec::new() };
        for at in pointers.iter().copied() {
            let fresh = self.fresh_cell(contents, POINTERS, at);
            let cell =
                Cell { written: self.is_written_after(written, self.state.memory, POINTERS, at, fresh), ..fresh };
            self.push_layer(Layer::Store(Store { kind: POINTERS, at, cell, contents }));
        }
        let is_whole =
            |(kind, block): &&(Kind, Term)| *kind != POINTERS || pointers.iter().all(|at| at.block != *block);
        let scopes =
            frame.as_ref().map_or(vec![everything], |frame| frame.iter().filter(is_whole).map(scope).collect());
        for (scope, written) in
            scopes.into_iter().map(|scope| (scope, written)).chain(allocates.then_some((Scope::Made, Written::Perhaps)))
        {
            self.push_layer(Layer::Forget(Forgotten { scope, contents, written, since }));
        }
        if let Some(enclosing) = self.nest.last_mut() {
            enclosing.keeps_written = keeps_written.then_some((since, inner.loc));
            (enclosing.contents, enclosing.frame) = (contents, frame.clone().map(|frame| (frame, since, inner.loc)));
            (enclosing.foreign, enclosing.pointers, enclosing.allocates) = (foreign, pointers, allocates);
        }
        Head { state: self.state.clone(), counter, contents, frame, has_steps, allocates }
    }

    /// The write's block, or those among which each iteration chooses. `None` is one that has no name before the loop.
    fn blocks_of(&self, write: &Write, summary: &Summary) -> Vec<Option<Term>> {
        let named = |block: Term| self.is_closed(block, summary.since(), &[]).then_some(block);
        match named(write.at.block) {
            None => alternatives(write.at.block).into_iter().map(named).collect(),
            block => vec![block],
        }
    }

    /// The pointers that the loop seems to store in the same members of a struct each time. Forgetting the other members
    /// with them would let a write through any of those reach every block.
    fn fixed_pointers(&self, summary: &Summary) -> Vec<Pointer> {
        let writes = summary.effects.iter().map(|effect| &effect.write).filter(|write| write.kind == Some(POINTERS));
        let is_fixed = |write: &Write| {
            let is_struct = |layout: &Layout| matches!(layout.element, Type::Struct(_));
            self.memory.layouts.get(&write.at.block).is_some_and(is_struct)
                && write.native.is(true)
                && write.indices.is_empty()
                && self.is_closed(write.at.offset, summary.since(), &[])
        };
        let has_no_other = |at: &Pointer| writes.clone().filter(|write| write.at.block == at.block).all(is_fixed);
        writes.clone().map(|write| write.at).filter(has_no_other).collect()
    }

    /// Says of another state what a formula says of the head.
    fn restate(&mut self, formula: Term, summary: &Summary, head: &Head, state: &State, counter: Term) -> Term {
        let mut values = vec![(head.counter, counter)];
        for (id, change) in &summary.variables {
            let (at_head, other) = (head.state.registers[id], state.registers.get(id).copied().unwrap_or(change.head));
            values.extend((change.step.is_none() || !head.has_steps).then_some((at_head.value, other.value)));
            values.extend((at_head.block != change.entry.block).then_some((at_head.block, other.block)));
            let flag = at_head.written.operands_of(Op::Or).map_or(Some(at_head.written), |parts| parts.last().copied());
            values.extend(flag.filter(|_| !change.entry.written.is(true)).map(|flag| (flag, other.written)));
        }
        self.transport_with(formula, head.contents, state.memory, &values)
    }

    /// Reads from a version of memory what the term reads from some fresh contents.
    pub fn transport(&mut self, term: Term, contents: usize, version: Version) -> Term {
        self.transport_with(term, contents, version, &[])
    }

    /// Replaces atoms at the same time.
    fn transport_with(&mut self, term: Term, contents: usize, version: Version, values: &[(Term, Term)]) -> Term {
        term.rewrite(&mut |part| {
            if let Some((_, value)) = values.iter().find(|(atom, _)| *atom == part) {
                return Some(*value);
            }
            let Op::Symbol(symbol) = part.op()? else { return None };
            // What describes a choice of blocks is known of each of them.
            if let (Some(_), &[block]) = (part.address(), &part.children()[..]) {
                return Some(by_cases(self.transport_with(block, contents, version, values), &|case| {
                    symbol.of(&[case])
                }));
            }
            let (_, kind, which) = self.memory.owners.get(&symbol).copied().filter(|owner| owner.0 == contents)?;
            let [block, offset] = [0, 1].map(|at| self.transport_with(part.children()[at], contents, version, values));
            let cell = self.read(version, kind, Pointer { block, offset });
            Some([cell.value, cell.block, cell.written][which])
        })
    }

    fn check_steps(&mut self, inner: &Loop, summary: &Summary, head: &Head) {
        for (id, change) in summary.variables.iter().filter(|_| head.has_steps) {
            let (at_head, now) =
                (head.state.registers[id], self.state.registers.get(id).copied().unwrap_or(change.head));
            let stays = at_head.block.equals(now.block) | Term::bool(at_head.block != change.entry.block);
            let moves = change.step.map_or(Term::bool(true), |step| now.value.equals(at_head.value + step));
            self.guess(Guess::Steps(inner.loc), stays & moves);
        }
    }

    /// Records the write, which each loop around it must have expected.
    pub fn log(&mut self, write: Write) {
        let expects = |enclosing: &Enclosing| {
            let (frame, since, loc) = enclosing.frame.as_ref()?;
            let listed = frame.iter().filter(|(kind, _)| write.kind == Some(*kind)).map(|(kind, block)| {
                let layout = self.memory.layouts.get(block).map(|layout| &layout.element);
                let native = match kind.scalar().filter(|_| !enclosing.foreign.contains(block)) {
                    Some(_) if *block == write.at.block => write.native,
                    Some(scalar) => Term::bool(layout.is_some_and(|element| element.is_like(&type_of(scalar)))),
                    None => Term::bool(true),
                };
                block.equals(write.at.block) & native
            });
            let is_made = write.at.block.below(since.lowest_block())
                & Term::bool(enclosing.allocates || since.made_block(write.at.block));
            Some((*loc, is_made | Term::any(listed)))
        };
        for (loc, formula) in self.nest.iter().filter_map(expects).collect::<Vec<_>>() {
            self.guess(Guess::Blocks(loc), formula);
        }
        let keeps_to_list = |enclosing: &Enclosing| {
            let (frame, since, loc) = enclosing.frame.as_ref().filter(|_| !enclosing.pointers.is_empty())?;
            let is_forgotten = |block: &Term| enclosing.pointers.iter().all(|at| at.block != *block);
            let forgotten = frame.iter().filter(|(kind, block)| *kind == POINTERS && is_forgotten(block));
            let is_listed = |at: &Pointer| at.block.equals(write.at.block) & at.offset.equals(write.at.offset);
            let places = forgotten
                .map(|(_, block)| block.equals(write.at.block))
                .chain(enclosing.pointers.iter().map(is_listed));
            Some((*loc, write.at.block.below(since.lowest_block()) | Term::any(places)))
        };
        let lists = self.nest.iter().filter(|_| write.kind == Some(POINTERS)).filter_map(keeps_to_list);
        for (loc, formula) in lists.collect::<Vec<_>>() {
            self.guess(Guess::Pointers(loc), formula);
        }
        for (ranges, since, loc) in self.nest.iter().flat_map(|enclosing| enclosing.assigns.clone()).collect::<Vec<_>>()
        {
            if !since.made_block(write.at.block) && write.kind != Some(Kind::Life) {
                let cell = write.kind.map(|kind| Range { start: write.at, bytes: self.size(kind).into() });
                let inside = cell.and_then(|cell| cell.swept(&write.indices)).map(|span| span.lies_in(&ranges));
                self.require(loc, Check::LoopFrame, inside.unwrap_or(Term::bool(false)));
            }
        }
        self.writes.push(write);
    }

    /// Each loop around a copy of cells that may be unset must have expected it to leave written ones written.
    pub fn log_copy(&mut self, write: &Write, before: Version) {
        let Write { kind: Some(kind), at, ref indices, native } = *write else { return };
        if alternatives(at.block).into_iter().any(|block| self.global(block).is_some()) {
            self.memory.has_unset_globals |= !self.read(self.state.memory, kind, at).written.is(true);
        }
        let loops = self
            .nest
            .iter()
            .flat_map(|enclosing| enclosing.keeps_written)
            .filter(|(since, _)| !since.made_block(at.block));
        for (_, loc) in loops.filter(|_| self.is_recording()).collect::<Vec<_>>() {
            let [old, new] = [before, self.state.memory].map(|version| self.read(version, kind, at).written);
            self.guess(Guess::KeepsWritten(loc), for_indices(indices, (old | !native).implies(new)));
        }
    }

    /// That memory is as on entry, but for the regions.
    pub fn keeps_to(&mut self, assigns: &Assigns, head: &Head, entry: &State) -> Term {
        let ranges = self.ranges(assigns);
        let Some(frame) = &head.frame else { return Term::bool(false) };
        Term::all(
            frame
                .iter()
                .filter(|(kind, _)| *kind != Kind::Life)
                .map(|(kind, block)| self.unchanged_outside(&ranges, *kind, *block, entry.memory)),
        )
    }

    pub fn unchanged_outside(&mut self, ranges: &[Range], kind: Kind, block: Term, before: Version) -> Term {
        let at = Pointer { block, offset: Term::fresh("offset", Domain::INTEGER) };
        // A write of smaller cells can change a part of this one.
        let (size, frame) = (self.size(kind), self.nest.last().and_then(|enclosing| enclosing.frame.as_ref()));
        let is_divided = frame.is_none_or(|(frame, ..)| {
            frame.iter().any(|(framed, _)| *framed != Kind::Life && self.size(*framed) < size)
        });
        let is_inside = |range: &Range| {
            let start = range.start.dereferenced();
            let inside = if is_divided {
                range.touches(at.offset, size)
            } else {
                at.offset.within(start.offset, range.end() - size)
            };
            self.memory.same_block(start.block, block) & inside
        };
        let listed = Term::any(ranges.iter().map(is_inside));
        let (now, then): (Cell, Cell) = (self.read(self.state.memory, kind, at), self.read(before, kind, at));
        Term::forall(&[at.offset], listed | now.equals(then))
    }

    fn keeps_registers(&self, assigns: &Assigns, summary: &Summary, head: &Head) -> Term {
        let unlisted = summary.variables.keys().filter(|id| !assigns.variables.contains(id));
        Term::all(unlisted.filter_map(|id| Some(self.state.registers.get(id)?.equals(head.state.registers[id]))))
    }

    fn record_values(&mut self, position: usize, head: &Head, entry: &State) {
        let mut values = Vec::new();
        for (id, cell) in &head.state.registers {
            let after = self.state.registers.get(id).unwrap_or(cell);
            if self.context.unit[*id].ty.is_integer() && cell.value.as_int().is_none() {
                values.push([cell.value, entry.registers[id].value, after.value]);
            }
        }
        self.loops[position].values = values;
        self.loops[position].points[2] = self.goal(Term::bool(true));
    }
}
