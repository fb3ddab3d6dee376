//! Memory as layers of writes over its contents on entry. A read becomes a choice among the writes that it may see.

use std::rc::Rc;

use rustc_hash::{FxHashMap, FxHashSet};
use tensorproof_c_ir::{Expr, ExprKind, Scalar, Storage, Type, VariableId};
use tensorproof_domains::{Interval, Lattice};

use super::aliasing::{Layout, is_given, type_of};
use super::bytes::with_sign;
use super::layers::{Forgotten, Kind, Layer, Range, Scope, Store, Version, Write, Written};
use super::value::{Cell, Pointer};
use super::{Executor, Floats};
use crate::logic::{Address, Domain, Op, Symbol, Term, TermMap, float};

/// A constant table up to this long is read exactly at any index; a longer one gives a value in its range.
const LONGEST_TABLE: usize = 64;

pub struct Block {
    pub bytes: Term,
    pub alignment: i128,
    pub is_writable: bool,
    pub is_allocated: bool,
    pub is_private: bool,
    /// The contents of a block that never changes.
    pub frozen: Option<Rc<[(u64, Scalar, Cell)]>>,
}

/// All that the precondition calls valid of one block. Every access by the block's name is shown to lie in it.
#[derive(Clone, Copy)]
pub struct Window {
    pub range: Range,
    pub is_writable: bool,
}

#[derive(Default)]
pub struct Memory {
    layers: Vec<(Version, Layer)>,
    /// The block `-1 - n` is at position `n`.
    pub blocks: Vec<Block>,
    pub windows: TermMap<Window>,
    /// Pairs of blocks whose windows do not overlap.
    pub apart: FxHashSet<(Term, Term)>,
    /// The blocks whose windows are not empty.
    pub not_null: FxHashSet<Term>,
    /// Whether cells that may be unset have been copied into a global.
    pub has_unset_globals: bool,
    pub layouts: TermMap<Layout>,
    /// Whether a loop that allocates has been met.
    pub has_grown: bool,
    /// The blocks below this number were made since the first loop that builds a list began.
    pub nodes_below: Option<i128>,
    contents: FxHashMap<(usize, Kind), [Symbol; 3]>,
    /// For each symbol of fresh contents: whose it is, and whether it gives values, blocks or what is written.
    pub owners: FxHashMap<Symbol, (usize, Kind, usize)>,
    contents_made: usize,
    tables: FxHashMap<(VariableId, Scalar), Table>,
    reads: FxHashMap<(Version, Kind, Pointer), Cell>,
}

#[derive(Clone)]
struct Table {
    cells: Rc<FxHashMap<u64, Cell>>,
    any: Symbol,
}

impl Block {
    pub fn new(bytes: Term, alignment: i128) -> Self {
        Self { bytes, alignment, is_writable: true, is_allocated: false, is_private: false, frozen: None }
    }
}

fn possible(test: Term) -> Option<Term> {
    (!test.is(false)).then_some(test)
}

impl Memory {
    pub fn new_contents(&mut self) -> usize {
        self.contents_made += 1;
        self.contents_made
    }

    pub fn forget_reads(&mut self) {
        self.reads.clear();
    }

    pub fn block(&self, block: Term) -> Option<&Block> {
        self.blocks.get(usize::try_from(-1 - block.as_int()?).ok()?)
    }

    pub fn same_block(&self, a: Term, b: Term) -> Term {
        if self.apart.contains(&(a.min(b), a.max(b))) { Term::bool(false) } else { a.equals(b) }
    }
}

pub fn global_block(id: VariableId) -> Term {
    Term::int(id.0 as i128 + 1)
}

impl Executor<'_> {
    pub fn size(&self, kind: Kind) -> i128 {
        kind.size(self.context.unit.abi)
    }

    pub fn push_layer(&mut self, layer: Layer) {
        self.memory.layers.push((self.state.memory, layer));
        self.state.memory = Version(self.memory.layers.len());
    }

    pub fn allocate(&mut self, block: Block) -> Pointer {
        let must_be_born = self.memory.nodes_below.is_some() && !block.is_private;
        self.memory.blocks.push(block);
        let start = Pointer { block: Term::int(-(self.memory.blocks.len() as i128)), offset: Term::int(0) };
        if must_be_born {
            self.write(Kind::Life, start, Term::int(0).into());
        }
        start
    }

    pub fn global(&self, block: Term) -> Option<VariableId> {
        let position = usize::try_from(block.as_int()? - 1).ok()?;
        (position < self.context.unit.variables.len()).then_some(VariableId(position))
    }

    pub fn write(&mut self, kind: Kind, at: Pointer, cell: Cell) {
        let at = at.dereferenced();
        let native = match kind {
            Kind::Cells(scalar) => self.is_native(Range { start: at, bytes: self.size(kind).into() }, &type_of(scalar)),
            Kind::Life => Term::bool(true),
        };
        let write = Write { kind: Some(kind), at, indices: Vec::new(), native };
        let (before, contents) = (self.state.memory, self.memory.new_contents());
        self.push_layer(Layer::Store(Store { kind, at, cell, contents }));
        if !cell.written.is(true) {
            self.log_copy(&write, before);
        }
        self.log(write);
    }

    pub fn forget_memory(&mut self, spares_private: bool) {
        let (since, contents) = (self.now(), self.memory.new_contents());
        let scope = if spares_private { Scope::Shared } else { Scope::Everything };
        self.log(Write {
            kind: None,
            at: Cell::from(Term::int(0)).pointer(),
            indices: Vec::new(),
            native: Term::bool(false),
        });
        self.push_layer(Layer::Forget(Forgotten { scope, contents, written: Written::IfBefore, since }));
    }

    pub fn read(&mut self, version: Version, kind: Kind, at: Pointer) -> Cell {
        let at = at.dereferenced();
        if let Kind::Cells(scalar) = kind
            && let Some(cell) = self.read_constant(scalar, at)
        {
            return cell;
        }
        if let (Kind::Life, Some(&[test, a, b])) = (kind, at.block.operands_of(Op::Ite).as_deref()) {
            let [a, b] = [a, b].map(|block| self.read(version, kind, Pointer { block, ..at }));
            return Cell::select(test, a, b);
        }
        if let Some(known) = self.memory.reads.get(&(version, kind, at)) {
            return *known;
        }
        let (mut seen, mut below) = (Vec::new(), version);
        let mut cell = loop {
            below = self.latest_nearby(below, kind, at);
            if below != Version::default() && self.must_stop() {
                return self.fresh_cell(0, kind, at);
            }
            let Some((next, layer)) = below.0.checked_sub(1).map(|position| self.memory.layers[position].clone())
            else {
                break self.read_entry(kind, at);
            };
            match self.read_layer(&layer, [below, next], kind, at) {
                Some((test, cell)) if test.is(true) => break cell,
                found => seen.extend(found),
            }
            below = next;
        };
        for (test, written) in seen.into_iter().rev() {
            cell = Cell::select(test, written, cell);
        }
        self.memory.reads.insert((version, kind, at), cell);
        cell
    }

    /// Passes over the stores that are at other constant places, as most are where large structs are copied.
    fn latest_nearby(&self, mut version: Version, kind: Kind, at: Pointer) -> Version {
        let (block, offset, size) = (at.block.as_int(), at.offset.as_int(), self.size(kind));
        let is_own = self.memory.block(at.block).is_some();
        let is_elsewhere = |store: &Store| match store.at.block.as_int() {
            Some(number) if Some(number) == block => {
                store.at.offset.as_int().zip(offset).is_some_and(|(ours, theirs)| {
                    ours.saturating_add(self.size(store.kind)) <= theirs || theirs.saturating_add(size) <= ours
                })
            }
            Some(number) => block.is_some() || (number < 0 && is_given(at.block)),
            None => is_own && is_given(store.at.block),
        };
        while let Some((next, Layer::Store(store))) =
            version.0.checked_sub(1).map(|position| &self.memory.layers[position])
            && is_elsewhere(store)
        {
            version = *next;
        }
        version
    }

    /// When the layer decides the cell, and what it then holds. The versions are those with and without the layer.
    fn read_layer(&mut self, layer: &Layer, versions: [Version; 2], kind: Kind, at: Pointer) -> Option<(Term, Cell)> {
        let below = versions[1];
        Some(match layer {
            Layer::Store(store) if store.kind == kind => (
                possible(
                    possible(self.memory.same_block(store.at.block, at.block))? & store.at.offset.equals(at.offset),
                )?,
                store.cell,
            ),
            Layer::Store(store) => self.read_across(store, versions, kind.scalar()?, at)?,
            Layer::Bytes(bytes) => self.read_bytes(bytes, versions, kind.scalar()?, at)?,
            Layer::Unless(test, other) => {
                let (ours, theirs) = (self.read(below, kind, at), self.read(*other, kind, at));
                (Term::bool(true), Cell::select(*test, ours, theirs))
            }
            Layer::Mark(_) if matches!(kind, Kind::Life | Kind::Cells(Scalar::Pointer)) => return None,
            Layer::Mark(contents) => (
                Term::bool(true),
                Cell { value: self.fresh_cell(*contents, kind, at).value, ..self.read(below, kind, at) },
            ),
            Layer::Expect(write, cell) if write.kind == Some(kind) && write.at.block == at.block => {
                let variables: Vec<Term> = write.indices.iter().map(|(index, _)| *index).collect();
                let (base, strides) = write.at.offset.strides(&variables)?;
                let digits = (at.offset - base).digits(&strides)?;
                let inside = Term::all(write.indices.iter().map(|(index, count)| index.indexes(*count)));
                let test = if strides.is_empty() { base.equals(at.offset) } else { inside.substitute(&digits) };
                (possible(test)?, cell.map(|term| term.substitute(&digits)))
            }
            Layer::Unborn(lowest) if kind == Kind::Life && at.block.as_int().is_none() => {
                (possible(at.block.below(*lowest))?, Term::int(1).into())
            }
            Layer::Expect(..) | Layer::Unborn(_) => return None,
            Layer::Forget(forgotten) => self.read_forgotten(forgotten, versions, kind, at)?,
        })
    }

    fn read_forgotten(
        &mut self,
        forgotten: &Forgotten,
        [version, below]: [Version; 2],
        kind: Kind,
        at: Pointer,
    ) -> Option<(Term, Cell)> {
        let Forgotten { scope, contents, written, since } = forgotten;
        let own_block = self.memory.block(at.block);
        let (test, block) = match *scope {
            _ if since.made_block(at.block) => return None,
            Scope::Block(stored_as, block, is_native) => {
                (self.reaches_in_loop(stored_as, block, is_native, kind, at)?, block)
            }
            Scope::Made => (possible(at.block.below(since.lowest_block()))?, at.block),
            Scope::Shared | Scope::Cells if kind == Kind::Life => return None,
            Scope::Shared if own_block.is_some_and(|known| known.is_private) => return None,
            // Only a block from `malloc` can be freed.
            Scope::Everything
                if kind == Kind::Life && (is_given(at.block) || own_block.is_some_and(|known| !known.is_allocated)) =>
            {
                return None;
            }
            Scope::Shared | Scope::Cells | Scope::Everything => (Term::bool(true), at.block),
        };
        let fresh = self.fresh_cell(*contents, kind, Pointer { block, ..at });
        let mut written = self.is_written_after(*written, below, kind, at, fresh);
        if let Scope::Block(stored_as, ..) = *scope
            && stored_as != kind
            && block == at.block
            && !written.is(true)
        {
            written = written | self.is_written_as(version, stored_as, kind, at);
        }
        Some((test, Cell { written, ..fresh }))
    }

    /// When a loop that writes one kind of cell in a block may have changed a cell.
    fn reaches_in_loop(&self, stored_as: Kind, block: Term, is_native: bool, kind: Kind, at: Pointer) -> Option<Term> {
        let reaches = possible(match (stored_as, kind) {
            _ if stored_as == kind => self.memory.same_block(block, at.block),
            (Kind::Cells(stored_as), Kind::Cells(scalar)) => {
                self.may_reach(block, &type_of(stored_as), &|_| Term::bool(is_native), scalar, at)
            }
            _ => return None,
        })?;
        match self.memory.windows.get(&block).filter(|_| block != at.block && kind != Kind::Life) {
            Some(Window { range, .. })
                if stored_as == kind && is_native && range.bytes.is_multiple_of(self.size(kind)) =>
            {
                possible(reaches & at.offset.within(range.start.offset, range.end() - self.size(kind)))
            }
            Some(window) => possible(reaches & window.range.touches(at.offset, self.size(kind))),
            None => Some(reaches),
        }
    }

    pub fn is_written_after(&mut self, written: Written, below: Version, kind: Kind, at: Pointer, fresh: Cell) -> Term {
        match written {
            Written::All => Term::bool(true),
            Written::IfBefore => self.read(below, kind, at).written | fresh.written,
            Written::Presumed => self.read(below, kind, at).written | self.presumption,
            Written::Perhaps => fresh.written | Term::bool(self.context.options.ideal),
        }
    }

    pub fn fresh_cell(&mut self, contents: usize, kind: Kind, at: Pointer) -> Cell {
        if !self.memory.contents.contains_key(&(contents, kind)) {
            let value = if let Kind::Cells(scalar) = kind { self.scalar_domain(scalar) } else { Domain::INTEGER };
            let block = Symbol::with_role("block", Domain::INTEGER, Some(Address::Other));
            let symbols = [Symbol::new("cell", value), block, Symbol::new("written", Domain::Bool)];
            self.memory
                .owners
                .extend(symbols.iter().enumerate().map(|(part, symbol)| (*symbol, (contents, kind, part))));
            self.memory.contents.insert((contents, kind), symbols);
        }
        let [value, block, written] =
            self.memory.contents[&(contents, kind)].map(|symbol| symbol.of(&[at.block, at.offset]));
        Cell { value, block: if kind == Kind::Cells(Scalar::Pointer) { block } else { Term::int(0) }, written }
    }

    pub fn input_address(&mut self, name: &'static str, domain: Domain, role: Address) -> Symbol {
        *self.inputs.addresses.entry(name).or_insert_with(|| Symbol::with_role(name, domain, Some(role)))
    }

    /// What a caller passes as a float is finite, where floats are read as reals.
    pub fn input_domain(&self, scalar: Scalar) -> Domain {
        match (scalar, self.plan.floats) {
            (Scalar::Float(float), Floats::Real) => Domain::Within(float.largest()),
            _ => self.scalar_domain(scalar),
        }
    }

    fn read_entry(&mut self, kind: Kind, at: Pointer) -> Cell {
        let Kind::Cells(scalar) = kind else { return Term::int(0).into() };
        let place = [at.block, at.offset];
        let domain = self.input_domain(scalar);
        let mut cell: Cell = match scalar {
            Scalar::Pointer => {
                let offset = self.input_address("offset", domain, Address::Other).of(&place);
                Pointer {
                    offset,
                    block: self.input_address("block", Domain::Int(Interval::at_least(0)), Address::Other).of(&place),
                }
                .into()
            }
            _ => self.inputs.values.entry(scalar).or_insert_with(|| Symbol::new("input", domain)).of(&place).into(),
        };
        cell.written = self.is_given_written(at.block) | Term::bool(self.context.options.ideal);
        if at.block.as_int().is_none_or(|block| block > 0) {
            cell.written = cell.written
                | self.inputs.written.entry(scalar).or_insert_with(|| Symbol::new("written", Domain::Bool)).of(&place);
        }
        cell.map(|term| self.aliases.get(&term).copied().unwrap_or(term))
    }

    pub fn set_aliases(&mut self, aliases: TermMap<Term>) {
        self.memory.forget_reads();
        self.aliases = aliases;
    }

    fn read_constant(&mut self, scalar: Scalar, at: Pointer) -> Option<Cell> {
        let choose =
            |rest: Cell, (offset, cell): (u64, Cell)| Cell::select(at.offset.equals(i128::from(offset)), cell, rest);
        if let Some(frozen) = self.memory.block(at.block).and_then(|block| block.frozen.clone()) {
            let matching =
                frozen.iter().filter(|(_, kind, _)| *kind == scalar).map(|(offset, _, cell)| (*offset, *cell));
            return Some(matching.fold(self.read_entry(Kind::Cells(scalar), at), choose));
        }
        let id = self.global(at.block).filter(|id| self.context.is_constant(*id))?;
        let Storage::Static(Some(parts)) = &self.context.unit[id].storage else { return None };
        let whole = &self.context.unit[id].ty;
        if let (Scalar::Int(int), Some(declared)) = (scalar, whole.element().scalar())
            && declared != scalar
            && declared.is_twin_of(scalar)
        {
            return self.read_constant(declared, at).map(|cell| with_sign(cell.value, int).into());
        }
        // Any other view of it has the arbitrary values of memory on entry.
        let size = self.context.unit.abi.size(scalar);
        let is_native = self.is_native(Range { start: at, bytes: i128::from(size).into() }, &type_of(scalar));
        possible(is_native)?;
        let Table { cells, any } = match self.memory.tables.get(&(id, scalar)) {
            Some(table) => table.clone(),
            None => {
                let table = self.table(scalar, parts, &self.context.unit[id].ty)?;
                self.memory.tables.entry((id, scalar)).or_insert(table).clone()
            }
        };
        let zero = Cell::from(Term::int(0));
        let bytes = self.context.unit.fixed_size(&self.context.unit[id].ty)?;
        let cell = match at.offset.as_int() {
            Some(offset) => u64::try_from(offset).ok().and_then(|offset| cells.get(&offset).copied()).unwrap_or(zero),
            None if cells.len() <= LONGEST_TABLE || scalar == Scalar::Pointer => {
                let mut listed: Vec<(u64, Cell)> = cells.iter().map(|(offset, cell)| (*offset, *cell)).collect();
                listed.sort_by_key(|(offset, _)| *offset);
                let is_full = listed.len() as u64 * size == bytes;
                let last = if is_full { listed.pop().map_or(zero, |(_, cell)| cell) } else { zero };
                listed.into_iter().fold(last, choose)
            }
            None if !scalar.is_byte() => any.of(&[at.offset]).into(),
            // The last byte is kept apart, since it ends a string.
            None => {
                let last = bytes.saturating_sub(size);
                choose(any.of(&[at.offset]).into(), (last, cells.get(&last).copied().unwrap_or(zero)))
            }
        };
        Some(if is_native.is(true) {
            cell
        } else {
            Cell::select(is_native, cell, self.read_entry(Kind::Cells(scalar), at))
        })
    }

    fn table(&mut self, scalar: Scalar, parts: &[(u64, Expr)], ty: &Type) -> Option<Table> {
        if parts.iter().any(|(_, part)| part.ty.scalar().is_none()) {
            return None;
        }
        let matching = parts.iter().filter(|(_, part)| part.ty.scalar() == Some(scalar));
        let literal = |part: &Expr| if let ExprKind::Float(value) = part.kind { Some(value.abs()) } else { None };
        let largest = matching.clone().try_fold(0.0, |largest: f64, (_, part)| {
            literal(part).filter(|matching| matching.is_finite()).map(|matching| matching.max(largest))
        });
        let cells: FxHashMap<u64, Cell> = matching.map(|(offset, part)| (*offset, self.static_value(part))).collect();
        let is_full = Some(cells.len() as u64 * self.context.unit.abi.size(scalar)) == self.context.unit.fixed_size(ty);
        let start = if is_full { Interval::EMPTY } else { Interval::point(0) };
        let range = cells.values().fold(start, |range, cell| range.join(&cell.value.range()));
        let domain = match (scalar, largest) {
            (Scalar::Float(float), Some(largest)) if float.round(largest).is_finite() => {
                Domain::Within(float.round(largest).max(largest))
            }
            (Scalar::Int(_), _) => Domain::Int(range),
            _ => self.scalar_domain(scalar),
        };
        Some(Table { cells: cells.into(), any: Symbol::new("table", domain) })
    }

    /// The value of a float that the source spells out.
    pub fn float_literal(&self, value: f64, ty: &Type) -> Term {
        match (ty, self.plan.floats) {
            (Type::Float(float), Floats::Machine) => float::constant(float.round(value)),
            _ => float::constant(value),
        }
    }
}
