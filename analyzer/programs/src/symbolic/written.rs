//! What a contract says of which cells are written.
//!
//! `assigns` only allows a write. A postcondition promises one with `\initialized`, or by bounding the cell's value.
//! A function that has neither a body nor a result, and says no more of a buffer, has no way to tell its caller of a
//! partial write. It is taken to fill the buffer, and the report says so.

use tensorproof_c_ir::{Clause, Comparison, Contract, Expr, ExprKind, Function};

use super::Executor;
use super::access::Place;
use super::aliasing::Valid;
use super::layers::{Kind, Layer, Range, Written};
use super::logic::Mention;
use crate::logic::{Op, Term};
use crate::site::Check;

impl Executor<'_> {
    pub fn speaks_of_writing(&self, clause: &Clause) -> bool {
        self.context.reader.traits(&clause.condition).initializes
    }

    /// What a function promises to write, it is not given written, or the promise would be empty.
    pub fn find_outputs(&mut self, function: &Function) {
        self.logic.mentions.clear();
        let promises: Vec<&Clause> = function
            .contract
            .iter()
            .flat_map(|contract| &contract.ensures)
            .filter(|clause| self.speaks_of_writing(clause))
            .collect();
        self.look_at(promises);
        let block = |mention| {
            if let Mention::Initialized(range) = mention { Some(range.start.dereferenced().block) } else { None }
        };
        let blocks = self.logic.mentions.drain(..).filter_map(block).flat_map(alternatives).collect();
        self.set_outputs(blocks);
    }

    /// Reads the clauses for what they mention, on floats of either reading.
    fn look_at<'c>(&mut self, clauses: impl IntoIterator<Item = &'c Clause>) {
        self.probes += 1;
        clauses.into_iter().for_each(|clause| _ = self.in_logic(|own| own.truth(&clause.condition)));
        self.probes -= 1;
    }

    /// Without a body to look at, all is input but what the callee may write and its contract never reads on entry.
    /// A precondition with `\initialized` says itself what is.
    pub fn require_inputs_written(&mut self, function: &Function, contract: &Contract, given: &[Valid], call: &Expr) {
        if function.body.is_none() && contract.requires.iter().any(|clause| self.speaks_of_writing(clause)) {
            return;
        }
        let (assigned, read) =
            (contract.assigns.as_ref().map(|assigns| self.ranges(assigns)), self.mentioned_blocks(contract).0);
        let is_output = |own: &Valid| {
            let block = own.range.start.dereferenced().block;
            let is_assigned =
                assigned.as_ref().is_none_or(|all| all.iter().any(|range| range.start.dereferenced().block == block));
            function.body.is_none() && own.is_writable && is_assigned && !read.contains(&block)
        };
        let inputs = given.iter().filter(|own| !is_output(own));
        let holds = Term::all(inputs.map(|own| self.is_initialized(own.range, &own.element) | !own.formula));
        if !holds.is(true) {
            self.require(call.loc, Check::UnsetInput, holds);
        }
    }

    /// Which cells of a range that the callee may assign are written after the call.
    pub fn written_by(&mut self, function: &Function, contract: &Contract, range: Range) -> Written {
        let is_mentioned =
            |own: &mut Self| own.mentioned_blocks(contract).1.contains(&range.start.dereferenced().block);
        // A look at a loop expects it to write them all.
        if !self.is_recording() || (self.context.fills_its_outputs(function) && !is_mentioned(self)) {
            Written::All
        } else {
            Written::IfBefore
        }
    }

    /// The blocks of whose values the contract speaks on entry, and those of which it does at all.
    fn mentioned_blocks(&mut self, contract: &Contract) -> (Vec<Term>, Vec<Term>) {
        let (entry, contents) = (self.state.memory, self.memory.new_contents());
        self.logic.loads = Some(Vec::new());
        self.look_at(&contract.requires);
        self.push_layer(Layer::Mark(contents));
        self.look_at(&contract.ensures);
        self.state.memory = entry;
        let loads = self.logic.loads.take().unwrap_or_default();
        let on_entry = loads.iter().filter(|(version, _)| *version == entry).map(|(_, block)| *block).collect();
        (on_entry, loads.into_iter().map(|(_, block)| block).collect())
    }

    /// That a cell is written of which the condition says what no unset cell could be relied on for.
    pub fn bounded_cells_written(&mut self, condition: &Expr) -> Term {
        let is_cell = |side: &&Expr| side.is_lvalue() && side.root_variable().is_none();
        let (sides, is_equation) = match &condition.without_casts().kind {
            _ if self.logic.implies_writing.is_empty() => return Term::bool(true),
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
        let assigned = self.logic.implies_writing.clone();
        let written = |cell: &Expr| match (self.locate(cell, false), cell.ty.scalar()) {
            // Of a cell that the callee may not assign, this would be false wherever the caller has not written it.
            (Place::Memory(at), Some(scalar)) => {
                let bytes = Range { start: at, bytes: self.size(Kind::Cells(scalar)).into() };
                bytes.lies_in(&assigned).implies(self.read(self.state.memory, Kind::Cells(scalar), at).written)
            }
            _ => Term::bool(true),
        };
        Term::all(cells.into_iter().map(written))
    }
}

/// The blocks between which a choice is made.
fn alternatives(block: Term) -> Vec<Term> {
    match block.operands_of(Op::Ite).as_deref() {
        Some(&[_, then, otherwise]) => [alternatives(then), alternatives(otherwise)].concat(),
        _ => vec![block],
    }
}
