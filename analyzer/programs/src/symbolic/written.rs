//! What a contract says of which cells are written.
//!
//! `assigns` only allows a write. A postcondition promises one with `\initialized`, or by bounding the cell's value.
//! A function that has neither a body nor a result, and says no more of a buffer, is *presumed* to fill it. That counts
//! only for other functions without a body: a read by code that is given needs a promise.

use tensorproof_c_ir::{Clause, Comparison, Contract, Expr, ExprKind, Function};

use super::Executor;
use super::access::Place;
use super::aliasing::{Valid, alternatives, by_cases};
use super::layers::{Kind, Layer, Load, Range, Written};
use super::logic::Mention;
use crate::logic::{Term, TermSet};

/// What a function promises to write, it is not given written, or the promise would be empty.
#[derive(Clone, Default, PartialEq)]
pub struct Outputs {
    named: TermSet,
    /// Whether the promise is of a block that may be any of those that the function may write.
    has_unnamed: bool,
}

impl Outputs {
    pub fn is_empty(&self) -> bool {
        self.named.is_empty() && !self.has_unnamed
    }
}

impl Executor<'_> {
    pub fn speaks_of_writing(&self, clause: &Clause) -> bool {
        self.context.reader.traits(&clause.condition).initializes
    }

    /// Notes the blocks of which the postcondition just read says `\initialized`.
    pub fn note_outputs(&mut self) {
        for mention in std::mem::take(&mut self.logic.mentions) {
            let Mention::Initialized(range) = mention else { continue };
            for block in alternatives(range.start.block) {
                if block.as_int().is_some_and(|block| block <= 0) {
                    continue;
                } else if self.inputs.can_name(block) {
                    self.inputs.outputs.named.insert(block);
                } else {
                    self.inputs.outputs.has_unnamed = true;
                }
            }
        }
    }

    /// That the block holds values on entry.
    pub fn is_given_written(&self, block: Term) -> Term {
        let Outputs { named, has_unnamed } = &self.inputs.outputs;
        let is_input = |block: Term| {
            block.as_int().is_some() || self.memory.windows.get(&block).is_some_and(|window| !window.is_writable)
        };
        by_cases(block, &|block| {
            block.at_least(0) & Term::bool(!named.contains(&block) && (!has_unnamed || is_input(block)))
        })
    }

    /// Reads the conditions for that alone, on floats of either reading.
    fn loads_of<'c>(&mut self, conditions: impl IntoIterator<Item = &'c Expr>) -> Vec<Load> {
        self.logic.loads = Some(Vec::new());
        self.probes += 1;
        conditions.into_iter().for_each(|condition| _ = self.in_logic(|executor| executor.truth(condition)));
        self.probes -= 1;
        self.logic.loads.take().unwrap_or_default()
    }

    /// Reads a postcondition with any numbers in memory.
    fn after_any_call<T>(&mut self, read: impl FnOnce(&mut Self) -> T) -> T {
        let (entry, contents) = (self.state.memory, self.memory.new_contents());
        self.push_layer(Layer::Mark(contents));
        let result = self.in_logic(read);
        self.state.memory = entry;
        result
    }

    /// That what a callee may read is written. Without a body to look at, that is all but what it may write and its
    /// contract never reads on entry. A precondition with `\initialized` says itself what it is.
    pub fn inputs_written(&mut self, function: &Function, contract: &Contract, given: &[Valid]) -> Term {
        if function.body.is_none() && contract.requires.iter().any(|clause| self.speaks_of_writing(clause)) {
            return Term::bool(true);
        }
        let (assigned, read) =
            (contract.assigns.as_ref().map(|assigns| self.ranges(assigns)), self.mentioned_blocks(contract).0);
        let mut parts = Vec::new();
        for valid in given {
            let block = valid.range.start.dereferenced().block;
            let is_assigned =
                assigned.as_ref().is_none_or(|all| all.iter().any(|range| range.start.dereferenced().block == block));
            let is_output = function.body.is_none() && valid.is_writable && is_assigned && !read.contains(&block);
            let written = match &assigned {
                _ if !is_output => self.is_initialized(valid.range, &valid.element),
                Some(assigned) if !valid.range.lies_in(assigned).is(true) => self.after_any_call(|executor| {
                    let clauses = contract.ensures.iter();
                    Term::all(clauses.map(|clause| executor.reads_written(&clause.condition, valid.range, assigned)))
                }),
                _ => continue,
            };
            parts.push(written | !valid.formula);
        }
        Term::all(parts)
    }

    /// That each cell of the buffer which the condition reads is written, or among those assigned.
    fn reads_written(&mut self, condition: &Expr, buffer: Range, assigned: &[Range]) -> Term {
        match &condition.kind {
            ExprKind::And(a, b) => self.reads_written(a, buffer, assigned) & self.reads_written(b, buffer, assigned),
            ExprKind::Or(a, b) if self.context.reader.is_premise(a) => {
                self.reads_written(a, buffer, assigned) & (self.truth(a) | self.reads_written(b, buffer, assigned))
            }
            ExprKind::Quantified { variables, body, .. } => {
                self.for_all(variables, |executor| executor.reads_written(body, buffer, assigned))
            }
            _ => {
                let loads = self.loads_of([condition]);
                Term::all(loads.into_iter().map(|Load { start, ty, .. }| {
                    let range = Range { start, bytes: self.size_of(&ty) };
                    self.is_initialized(range, &ty) | range.lies_in(assigned) | !buffer.covers(&range)
                }))
            }
        }
    }

    /// Which cells of a range that the callee may assign are written after the call.
    pub fn written_by(&mut self, function: &Function, contract: &Contract, range: Range) -> Written {
        let is_mentioned =
            |this: &mut Self| this.mentioned_blocks(contract).1.contains(&range.start.dereferenced().block);
        let is_presumed = self.context.fills_its_outputs(function) && !is_mentioned(self);
        self.has_presumed |= is_presumed;
        match () {
            // A look at a loop expects it to write them all.
            () if !self.is_recording() => Written::All,
            () if is_presumed => Written::Presumed,
            () => Written::IfBefore,
        }
    }

    /// The blocks of whose values the contract speaks on entry, and those of which it does at all.
    fn mentioned_blocks(&mut self, contract: &Contract) -> (Vec<Term>, Vec<Term>) {
        let mut loads = self.loads_of(contract.requires.iter().map(|clause| &clause.condition));
        let ensures = contract.ensures.iter().map(|clause| &clause.condition);
        loads.extend(self.after_any_call(|executor| executor.loads_of(ensures)));
        let on_entry = loads.iter().filter(|load| load.version == self.state.memory);
        (on_entry.map(|load| load.start.block).collect(), loads.iter().map(|load| load.start.block).collect())
    }

    /// That a cell is written of which the condition says what no unset cell could be relied on for.
    pub fn bounded_cells_written(&mut self, condition: &Expr) -> Term {
        let is_cell = |side: &&Expr| side.is_lvalue() && side.root_variable().is_none();
        let Some((assigned, when)) = self.logic.implies_writing.clone() else { return Term::bool(true) };
        let (sides, is_equation) = match &condition.without_casts().kind {
            ExprKind::Compare(comparison, a, b) => {
                (vec![a.without_casts(), b.without_casts()], *comparison == Comparison::Equal)
            }
            ExprKind::Math(math, arguments) if math.classifies() => (vec![arguments[0].without_casts()], true),
            _ => return Term::bool(true),
        };
        let cells: Vec<&Expr> = sides.into_iter().filter(is_cell).collect();
        // Writing either of two cells puts them in order, and a type's own range holds of every value.
        if !is_equation && (cells.len() > 1 || self.truth(condition).is(true)) {
            return Term::bool(true);
        }
        let written = |cell: &Expr| match (self.locate(cell, false), cell.ty.scalar()) {
            // Of a cell that the callee may not assign, this would be false wherever the caller has not written it.
            (Place::Memory(at), Some(scalar)) => {
                let bytes = Range { start: at, bytes: self.size(Kind::Cells(scalar)).into() };
                (when & bytes.lies_in(&assigned)).implies(self.read(self.state.memory, Kind::Cells(scalar), at).written)
            }
            _ => Term::bool(true),
        };
        Term::all(cells.into_iter().map(written))
    }
}
