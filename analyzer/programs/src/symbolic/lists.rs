//! Linked lists that a loop builds at the front, and that later loops walk or free.
//!
//! A node that is made later has a higher number. So where each live node leads to null or to a live node with a lower
//! number, there is no cycle, and freeing the first node leaves the rest a list.

use tensorproof_c_ir::{Scalar, Type, VariableId};

use super::Executor;
use super::layers::{Kind, Layer, Range};
use super::loops::Head;
use super::summary::Summary;
use super::value::Pointer;
use crate::logic::{Address, Domain, Term};

/// The blocks of a loop's earlier iterations have numbers below this, which no block that is known by name reaches.
const EARLIER: i128 = -(1 << 40);

/// A variable that a loop moves from block to block, the struct that it points to, and a member that points to another.
struct Cursor<'a> {
    variable: VariableId,
    node: &'a Type,
    link: i128,
}

impl<'a> Executor<'a> {
    fn cursors(&self, summary: &Summary) -> Vec<Cursor<'a>> {
        let (unit, mut found) = (self.context.unit, Vec::new());
        for (&variable, _) in summary
            .variables
            .iter()
            .filter(|(_, change)| change.next.block != change.entry.block && change.entry.written.is(true))
        {
            let Some(node @ Type::Struct(id)) = unit[variable].ty.pointee() else { continue };
            let links = unit[*id].fields.iter().filter(|field| field.ty.pointee() == Some(node));
            found.extend(links.map(|field| Cursor { variable, node, link: field.offset.into() }));
        }
        found
    }

    /// Before the first loop that allocates, every block that has been made is known by name.
    pub fn begin_growth(&mut self, summary: &Summary) {
        if !std::mem::replace(&mut self.memory.has_grown, true) && !self.cursors(summary).is_empty() {
            let lowest = self.now().lowest_block();
            self.memory.nodes_below = Some(lowest);
            self.push_layer(Layer::Unborn(lowest));
        }
    }

    /// Candidates: each cursor is null or at a live node, and the live nodes up to it, or all of them, are well linked.
    pub fn about_lists(&mut self, summary: &Summary, head: &Head) -> Vec<Term> {
        let (Some(limit), mut found) = (self.memory.nodes_below, Vec::new()) else { return Vec::new() };
        for cursor in self.cursors(summary) {
            let (first, lowest) = (head.state.registers[&cursor.variable].pointer(), self.now().lowest_block());
            self.assume(first.block.at_least(lowest) | first.block.below(EARLIER));
            let block = Term::fresh("node", Domain::INTEGER);
            let (is_live, parts) = (block.below(limit) & self.is_alive(block), self.is_node(block, &cursor));
            let is_reached = block.at_most(first.block) & !first.block.equals(0);
            let scope = if head.allocates { is_live } else { is_live & is_reached };
            found.extend(parts.into_iter().map(|part| Term::forall(&[block], scope.implies(part))));
            found.push(self.leads_below(first, limit.into()));
        }
        found
    }

    fn leads_below(&mut self, link: Pointer, limit: Term) -> Term {
        link.block.equals(0) | (link.block.below(limit) & link.offset.equals(0) & self.is_alive(link.block))
    }

    /// Its place, its link and its other members, each of which may hold without the next.
    fn is_node(&mut self, block: Term, cursor: &Cursor) -> [Term; 3] {
        let range = Range { start: Pointer { block, offset: Term::int(0) }, bytes: self.size_of(cursor.node) };
        let is_allocated = self.input_address("allocated", Domain::Bool, Address::Other).of(&[block]);
        let (bytes, is_writable) = self.symbolic_measures(block);
        let link = self.read(self.state.memory, Kind::Cells(Scalar::Pointer), range.start.plus(cursor.link));
        [
            is_allocated & is_writable & bytes.at_least(range.bytes),
            link.written & self.leads_below(link.pointer(), block),
            self.is_initialized(range, cursor.node),
        ]
    }
}
