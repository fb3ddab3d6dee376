//! Loads and stores, with their obligations.

use tensorproof_c_ir::{Expr, ExprKind, Extent, Initializer, Loc, Origin, Storage, Type, VariableId};
use tensorproof_domains::Interval;

use super::aliasing::{by_cases, is_given};
use super::layers::{Kind, Load, Range, Source, Written};
use super::memory::{Block, global_block};
use super::value::{Cell, Pointer, Value};
use super::{Executor, Goal};
use crate::logic::{Address, Domain, Op, Term};
use crate::site::{Check, STACK_BYTES, Site};

#[derive(Clone, Copy)]
pub enum Place {
    Register(VariableId),
    Memory(Pointer),
    /// A logic variable, or a parameter as a contract sees it.
    Fixed(Cell),
}

impl Executor<'_> {
    /// `is_accessed` also asks that each index lie inside its own dimension.
    pub fn locate(&mut self, expr: &Expr, is_accessed: bool) -> Place {
        match &expr.kind {
            ExprKind::Variable(id) => self.variable(*id),
            ExprKind::Member(whole, offset) => match self.locate(whole, is_accessed) {
                Place::Memory(start) => Place::Memory(start.plus(i128::from(*offset))),
                other => other,
            },
            ExprKind::Volatile(object) => self.locate(object, is_accessed),
            ExprKind::Compound(id, parts) => {
                self.declare(*id, Some(parts));
                self.literals.extend(self.objects.get(id).map(|start| start.block));
                self.variable(*id)
            }
            ExprKind::Deref(pointer) => {
                if let Some((array, extent, index)) = expr.subscript().filter(|_| is_accessed)
                    && let Place::Memory(start) = self.locate(array, true)
                    && let Some(length) = self.extent(extent)
                {
                    let index = self.number(index);
                    self.require(expr.loc, Check::Index, index.indexes(length));
                    return Place::Memory(start.plus(index * self.size_of(&expr.ty)));
                }
                let start = self.pointer(pointer);
                if let Some(id) = self.global(start.block).filter(|id| self.context.is_lent(*id)) {
                    return Place::Register(id);
                }
                // The caller's blocks have the types that the pointers to them are declared with.
                if !is_given(start.block) && start.dereferenced().block.as_int().is_some() {
                    self.lay_out(start, &expr.ty);
                }
                Place::Memory(start)
            }
            _ => {
                let value = self.evaluate(expr);
                self.fix(&value, &expr.ty)
            }
        }
    }

    fn variable(&mut self, id: VariableId) -> Place {
        let variable = &self.context.unit[id];
        if let Some(place) = self.logic.bound.get(&id) {
            return *place;
        } else if matches!(variable.storage, Storage::Static(_)) {
            let start = Pointer { block: global_block(id), offset: Term::int(0) };
            self.lay_out(start, &variable.ty);
            self.name_base(start, &variable.name, &variable.ty);
            return Place::Memory(start);
        } else if self.context.is_register(id) {
            return Place::Register(id);
        }
        // A jump can pass over a declaration.
        if !self.objects.contains_key(&id) {
            self.declare(id, None);
        }
        Place::Memory(self.objects[&id])
    }

    /// A place that holds the value for good.
    pub fn fix(&mut self, value: &Value, ty: &Type) -> Place {
        let (Value::Struct(cells), false) = (value, *ty == Type::Void) else { return Place::Fixed(value.cell()) };
        let layout = self.context.unit.cells(ty).unwrap_or_default();
        let frozen = layout.iter().zip(cells).filter_map(|((offset, ty), cell)| Some((*offset, ty.scalar()?, *cell)));
        let bytes = self.size_of(ty);
        let frozen = Some(frozen.collect());
        Place::Memory(self.allocate(Block { is_writable: false, is_private: true, frozen, ..Block::new(bytes, 1) }))
    }

    pub fn declare(&mut self, id: VariableId, initializer: Option<&Initializer>) {
        let variable = &self.context.unit[id];
        if self.context.is_register(id) {
            let unset = self.unset(id);
            self.state.registers.insert(id, unset);
            if let Some(parts) = initializer {
                let cell = parts.last().map_or(Term::int(0).into(), |(_, part)| self.evaluate(part).cell());
                self.state.registers.insert(id, cell);
            }
            return;
        }
        for length in self.context.unit.size_factors(&variable.ty).map(|(_, factors)| factors).unwrap_or_default() {
            let length = self.extent(Extent::Variable(length)).unwrap_or(Term::int(0));
            self.require(variable.loc, Check::Length, length.above(0));
        }
        let (bytes, is_private) = (self.size_of(&variable.ty), variable.is_private(self.context.unit));
        let start = self.allocate(Block {
            is_writable: !variable.is_const,
            is_private,
            ..Block::new(bytes, self.variable_alignment(id))
        });
        self.objects.insert(id, start);
        let sizes = self.objects.values().filter_map(|start| self.memory.block(start.block)).map(|block| block.bytes);
        let fits = sizes.fold(Term::int(0), |sum, bytes| sum + bytes).at_most(STACK_BYTES);
        if !fits.is(true) && !self.context.options.ideal && (bytes.as_int().is_none() || fits.is(false)) {
            self.require(variable.loc, Check::Stack, fits);
        }
        self.lay_out(start, &variable.ty);
        self.name_base(start, &variable.name, &variable.ty);
        let Some(parts) = initializer else { return };
        // A part that reads the object may come before any of it is written.
        let values: Vec<Value> = parts.iter().map(|(_, part)| self.evaluate(part)).collect();
        self.write_bytes(Range { start, bytes }, &variable.ty, Source::Repeated(Term::int(0)));
        for ((offset, part), value) in parts.iter().zip(values) {
            let start = start.plus(i128::from(*offset));
            if let ExprKind::Unspecified = part.kind {
                let bytes = self.size_of(&part.ty);
                self.write_bytes(Range { start, bytes }, &Type::Void, Source::Arbitrary(Written::All));
            } else {
                self.put(start, &part.ty, &value, part.loc);
            }
        }
    }

    fn unset(&mut self, id: VariableId) -> Cell {
        let variable = &self.context.unit[id];
        Cell { written: Term::bool(self.context.options.ideal), ..self.any_cell(&variable.name, &variable.ty) }
    }

    pub fn extent(&mut self, extent: Extent) -> Option<Term> {
        match extent {
            Extent::Fixed(count) => Some(Term::int(count.into())),
            Extent::Variable(id) => Some(match self.variable(id) {
                Place::Fixed(cell) => cell.value,
                _ => self.register(id).value,
            }),
            Extent::Unknown => None,
        }
    }

    fn register(&mut self, id: VariableId) -> Cell {
        self.state.registers.get(&id).copied().unwrap_or_else(|| self.unset(id))
    }

    pub fn size_of(&mut self, ty: &Type) -> Term {
        let (bytes, factors) = self.context.unit.size_factors(ty).unwrap_or_default();
        factors
            .into_iter()
            .filter_map(|id| self.extent(Extent::Variable(id)))
            .fold(Term::int(bytes.into()), |a, b| a * b)
    }

    pub fn load(&mut self, place: Place, expr: &Expr) -> Value {
        self.note_access(expr, place, false);
        let value = self.contents(place, expr);
        let may_be_padding = |start: Pointer| {
            let layout = self.memory.layouts.get(&start.dereferenced().block);
            expr.ty.is_raw()
                && matches!(expr.kind, ExprKind::Deref(_))
                && expr.subscript().is_none()
                && layout.is_some_and(|layout| self.context.unit.has_padding(&layout.element))
                && self.is_native(Range { start, bytes: Term::int(1) }, &expr.ty).is(false)
        };
        // Any store to a struct may change its padding.
        let is_unsteady = matches!(expr.kind, ExprKind::Volatile(_))
            || matches!(place, Place::Memory(start) if may_be_padding(start));
        let is_arbitrary = (is_unsteady && !self.logic.is_active)
            || matches!(place, Place::Memory(start) if self.may_be_library_state(start.block));
        if is_arbitrary { self.any_value("sample", &expr.ty) } else { value }
    }

    /// Whether any call of the library may change the block, as it may `errno`.
    fn may_be_library_state(&self, block: Term) -> bool {
        let unit = self.context.unit;
        let is_state = |id: VariableId| unit[id].is_volatile && unit.origin(unit[id].loc) == Origin::Library;
        !by_cases(block, &|case| Term::bool(self.global(case).is_some_and(is_state))).is(false)
    }

    fn contents(&mut self, place: Place, expr: &Expr) -> Value {
        let cell = match place {
            Place::Fixed(cell) => return cell.into(),
            Place::Register(id) => self.register(id),
            Place::Memory(start) => {
                self.require_access(start, expr, false);
                if let Some(loads) = &mut self.logic.loads {
                    loads.push(Load { version: self.state.memory, start: start.dereferenced(), ty: expr.ty.clone() });
                }
                let Some(layout) = self.context.unit.cells(&expr.ty) else {
                    self.unsupported(expr.loc, "copying so large a struct");
                    return Value::VOID;
                };
                let mut read = |(offset, ty): &(u64, Type)| match ty.scalar() {
                    Some(scalar) => self.read(self.state.memory, Kind::Cells(scalar), start.plus(i128::from(*offset))),
                    None => Term::int(0).into(),
                };
                match expr.ty {
                    Type::Struct(_) | Type::Array(..) => return Value::Struct(layout.iter().map(read).collect()),
                    _ => read(&layout[0]),
                }
            }
        };
        self.require(expr.loc, Check::Unset, cell.written);
        if let Some(pointee) = expr.ty.pointee().filter(|_| is_given(cell.block) && matches!(place, Place::Memory(_))) {
            self.lay_out(cell.pointer(), pointee);
        }
        if let (Some(pointee), false) = (expr.ty.pointee(), self.logic.is_active)
            && !self.bases.contains_key(&cell.pointer().dereferenced().block)
        {
            let (start, ty) = (cell.pointer().dereferenced(), pointee.clone().pointer_to());
            match if let Place::Memory(at) = place { self.path_to(at) } else { None } {
                Some(path) => self.name_base(start, &path, &ty),
                None => self.name_for_now(start, &self.context.unit.excerpt(expr.loc), &ty),
            }
        }
        Cell { written: Term::bool(true), ..cell }.into()
    }

    pub fn store(&mut self, place: Place, target: &Expr, value: &Value) {
        self.note_access(target, place, true);
        match place {
            Place::Register(id) => drop(self.state.registers.insert(id, value.cell())),
            Place::Memory(start) => {
                self.require_access(start, target, true);
                self.put(start, &target.ty, value, target.loc);
            }
            Place::Fixed(_) => {}
        }
    }

    pub fn put(&mut self, start: Pointer, ty: &Type, value: &Value, loc: Loc) {
        let unknown = Cell { written: Term::bool(false), ..Term::int(0).into() };
        let Some(layout) = self.context.unit.cells(ty) else {
            return self.unsupported(loc, "copying so large a struct");
        };
        for ((offset, ty), cell) in layout.iter().zip(value.cells().iter().chain(std::iter::repeat(&unknown))) {
            if let Some(scalar) = ty.scalar() {
                self.write(Kind::Cells(scalar), start.plus(i128::from(*offset)), *cell);
            }
        }
    }

    fn require_access(&mut self, start: Pointer, expr: &Expr, writes: bool) {
        if self.logic.is_active || !self.is_recording() {
            return;
        }
        let range = Range { start, bytes: self.size_of(&expr.ty) };
        let is_own =
            self.memory.block(start.block).is_some_and(|block| block.is_private && block.is_writable >= writes);
        if !is_own {
            self.require_valid(range, writes, expr.loc);
        }
    }

    pub fn require_valid(&mut self, range: Range, writes: bool, loc: Loc) {
        let formula = self.valid(range, writes, true);
        let goal = Goal { access: Some((range, writes)), ..self.goal(formula) };
        self.require_goal(Site::new(loc, if writes { Check::Write } else { Check::Read }), goal);
        if writes {
            self.require_in_frame(Some(range), loc);
        }
    }

    /// `None` is a write to anything.
    pub fn require_in_frame(&mut self, range: Option<Range>, loc: Loc) {
        let Some((allowed, clause)) = &self.frame else { return };
        let inside =
            range.map_or(Term::bool(false), |range| range.start.dereferenced().block.below(0) | range.lies_in(allowed));
        self.require(loc, Check::Frame(*clause), inside);
    }

    /// As a goal, it may ask for more than validity: that the range lie in what the precondition gave its pointer.
    pub fn valid(&mut self, range: Range, writes: bool, is_goal: bool) -> Term {
        let block = range.start.block;
        if let Some(&[test, a, b]) = block.operands_of(Op::Ite).as_deref() {
            let [a, b] = [a, b]
                .map(|block| self.valid(Range { start: Pointer { block, ..range.start }, ..range }, writes, is_goal));
            return test.implies(a) & (test | b);
        }
        let inside = match self.memory.windows.get(&block).filter(|_| is_goal) {
            Some(window) => window.range.covers(&range) & Term::bool(window.is_writable >= writes),
            None => {
                let (bytes, is_writable) = self.measures(block);
                !block.equals(0)
                    & range.start.offset.at_least(0)
                    & range.end().at_most(bytes)
                    & (is_writable | Term::bool(!writes))
            }
        };
        let whole = inside & self.is_alive(block);
        Term::all(whole.conjuncts().into_iter().map(|part| part | range.is_empty()))
    }

    /// A block's size, and whether it may be written.
    pub fn measures(&mut self, block: Term) -> (Term, Term) {
        if let Some(known) = self.memory.block(block) {
            return (known.bytes, Term::bool(known.is_writable));
        }
        let global = self.global(block).map(|id| &self.context.unit[id]);
        match global.and_then(|global| Some((self.context.unit.fixed_size(&global.ty)?, global.is_const))) {
            Some((bytes, is_const)) => (Term::int(bytes.into()), Term::bool(!is_const)),
            None => self.symbolic_measures(block),
        }
    }

    pub fn symbolic_measures(&mut self, block: Term) -> (Term, Term) {
        let largest = self.context.unit.abi.ptrdiff_t().greatest();
        let sizes = if self.context.options.ideal { Interval::at_least(0) } else { Interval::new(0, largest) };
        let bytes = self.input_address("bytes", Domain::Int(sizes), Address::Other).of(&[block]);
        (bytes, self.input_address("writable", Domain::Bool, Address::Other).of(&[block]))
    }

    pub fn is_alive(&mut self, block: Term) -> Term {
        self.read(self.state.memory, Kind::Life, Pointer { block, offset: Term::int(0) }).value.equals(0)
    }

    pub fn end_life(&mut self, block: Term) {
        self.write(Kind::Life, Pointer { block, offset: Term::int(0) }, Term::int(1).into());
    }
}
