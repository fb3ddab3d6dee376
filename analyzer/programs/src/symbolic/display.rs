//! Terms in the words of the source: its variables and its arrays.

use std::rc::Rc;

use rustc_hash::FxHashMap;
use tensorproof_c_ir::Type;

use super::aliasing::is_given;
use super::layers::{Kind, Range};
use super::loops::Head;
use super::summary::Summary;
use super::value::Pointer;
use super::{Executor, Premise};
use crate::logic::{Domain, Op, Symbol, Term, TermMap, TermSet, acsl};

/// A pointer that the source has a name for.
#[derive(Clone)]
pub struct Base {
    name: String,
    pub offset: Term,
    /// The size of the scalars or structs behind it, if that is what it points to.
    stride: Option<i128>,
    /// For structs, the offset and the path of each cell.
    members: Rc<[(i128, String)]>,
    /// Whether a contract can use the name too.
    is_lasting: bool,
}

impl Base {
    /// The cell at an offset, given a way to print an index.
    fn cell(&self, offset: Term, print: &dyn Fn(Term) -> Option<String>) -> Option<String> {
        let (index, rest) = (offset - self.offset).divide(self.stride?.into());
        let (name, rest) = (&self.name, rest.as_int()?);
        if self.members.is_empty() {
            return (rest == 0).then(|| Some(format!("{name}[{}]", print(index)?)))?;
        }
        let (_, path) = self.members.iter().find(|(offset, _)| *offset == rest)?;
        Some(match path.strip_prefix('.').filter(|_| index.as_int() == Some(0)) {
            Some(member) => format!("{name}->{member}"),
            None => format!("{name}[{}]{path}", print(index)?),
        })
    }
}

#[derive(Clone, Default)]
pub struct Names {
    /// Applied in order, these put the symbols of variables in the place of what the variables hold.
    substitutions: Vec<(Term, Term)>,
    named: TermSet,
    bases: TermMap<Base>,
    /// The functions that give the contents of memory now, and those that gave it on entry.
    now: FxHashMap<Symbol, bool>,
    on_entry: Vec<Symbol>,
    /// The blocks that may have changed since the function began.
    changed: Vec<Term>,
}

impl Names {
    /// `None` where it speaks of something that has no name.
    pub fn acsl(&self, term: Term) -> Option<String> {
        self.print(self.named_value(term))
    }

    fn named_value(&self, term: Term) -> Term {
        self.substitutions.iter().fold(term, |term, pair| term.substitute(&[*pair]))
    }

    fn print(&self, term: Term) -> Option<String> {
        acsl(term, &|part, print| {
            let Op::Symbol(symbol) = part.op()? else { return None };
            let cell = |block: &Term, offset: &Term| self.bases.get(block)?.cell(*offset, print);
            Some(match (&part.children()[..], self.now.get(&symbol)) {
                ([], _) => self.named.contains(&part).then(|| symbol.name().to_string()),
                ([block, offset], Some(true)) => cell(block, offset).map(|cell| format!("\\initialized(&{cell})")),
                ([block, offset], Some(false)) => cell(block, offset),
                ([block, offset], None) if self.on_entry.contains(&symbol) => {
                    if !self.changed.contains(block) {
                        return Some(cell(block, offset));
                    }
                    let place = self
                        .index(Pointer { block: *block, offset: *offset })
                        .filter(|_| self.bases[block].members.is_empty());
                    place.and_then(|(name, index)| {
                        Some(format!("(\\let at_ = {}; \\at({name}[at_], Pre))", print(index)?))
                    })
                }
                _ => None,
            })
        })
    }

    fn index(&self, at: Pointer) -> Option<(&str, Term)> {
        let base = self.bases.get(&at.block)?;
        let (index, rest) = (at.offset - base.offset).divide(base.stride?.into());
        (rest.as_int() == Some(0)).then_some((&base.name, index))
    }

    pub fn premise(&self, premise: &Premise) -> Option<String> {
        let (when, claim) = match *premise {
            Premise::Holds(formula) => return self.acsl(formula),
            Premise::Valid { range, writes, when } => (when, self.validity(range, writes)?),
            Premise::Text { start, when } => {
                let (name, index) = self.index(start).filter(|_| self.bases[&start.block].stride == Some(1))?;
                let offset =
                    if index.as_int() == Some(0) { String::new() } else { format!(" + ({})", self.acsl(index)?) };
                (when, format!("valid_read_string({name}{offset})"))
            }
            Premise::Apart => return None,
        };
        Some(if when.is(true) { claim } else { format!("{} ==> {claim}", self.acsl(when)?) })
    }

    fn validity(&self, range: Range, writes: bool) -> Option<String> {
        let predicate = if writes { "\\valid" } else { "\\valid_read" };
        let base = self.bases.get(&range.start.block)?;
        let (name, stride) = (&base.name, Term::int(base.stride?));
        // Whole elements, where the range starts or ends inside one.
        let element = |offset: Term| {
            Some((offset - base.offset).divide(stride))
                .filter(|(_, rest)| rest.as_int().is_some())
                .map(|(index, _)| index)
        };
        let (first, last) = (element(range.start.offset)?, element(range.end() - 1)?);
        Some(match (first == last, first.as_int()) {
            (true, Some(0)) => format!("{predicate}({name})"),
            _ => format!("{predicate}({name} + ({} .. {}))", self.acsl(first)?, self.acsl(last)?),
        })
    }
}

impl Executor<'_> {
    /// `ty` is that of a pointer or of an array.
    pub fn name_base(&mut self, start: Pointer, name: &str, ty: &Type) {
        self.add_base(start, name, ty, true);
    }

    /// For a name that may use the function's own variables.
    pub fn name_for_now(&mut self, start: Pointer, name: &str, ty: &Type) {
        self.add_base(start, name, ty, false);
    }

    /// How a contract would name the cell.
    pub fn path_to(&self, at: Pointer) -> Option<String> {
        self.given_base(at.block)?.cell(at.offset, &|index| index.as_int().map(|index| index.to_string()))
    }

    /// The pointer by which the caller gave the block.
    pub fn given_base(&self, block: Term) -> Option<&Base> {
        self.bases.get(&block).filter(|base| base.is_lasting && is_given(block))
    }

    /// Adds the inputs that the body has come to read.
    pub fn name_inputs(&self, names: &mut Names) {
        names.bases = self.bases.keys().filter_map(|block| Some((*block, self.given_base(*block)?.clone()))).collect();
        names.on_entry = self.inputs.values.values().copied().collect();
    }

    fn add_base(&mut self, start: Pointer, name: &str, ty: &Type, is_lasting: bool) {
        if self.bases.contains_key(&start.block) {
            return;
        }
        let (name, element) = match ty {
            Type::Pointer(element) | Type::Array(element, _) => (name.to_owned(), &**element),
            _ => (format!("(&{name})"), ty),
        };
        let (unit, element) = (self.context.unit, element.unqualified());
        let cells = matches!(element, Type::Struct(_)).then(|| unit.cells(element)).flatten();
        let stride = unit
            .fixed_size(element)
            .filter(|size| *size > 0 && (cells.is_some() || element.scalar().is_some()))
            .map(i128::from);
        let members =
            cells.into_iter().flatten().map(|(offset, _)| (offset.into(), unit.path(element, offset))).collect();
        self.bases.insert(start.block, Base { name, offset: start.offset, stride, members, is_lasting });
    }

    /// Names from the variables of the function being run, at a loop's head or else on entry.
    pub fn names(&mut self, head: Option<&Head>) -> Names {
        let mut names = Names::default();
        let function = self.calls[self.calls.len() - 1];
        let registers = self
            .state
            .registers
            .iter()
            .filter(|(id, _)| self.context.owner(**id).is_some_and(|owner| std::ptr::eq(owner, function)));
        for (variable, cell) in registers.map(|(id, cell)| (&self.context.unit[*id], cell)) {
            let value = names.named_value(cell.value);
            let newest = value.polynomial().atoms().filter(|atom| !names.named.contains(atom)).max();
            if let Some(atom) = newest.filter(|_| variable.ty.is_number() && !variable.name.is_empty()) {
                let (slope, rest) = value.divide(atom);
                let symbol =
                    Term::fresh(&variable.name, if variable.ty.is_integer() { Domain::INTEGER } else { Domain::Real });
                let is_simple = slope.as_int().is_some_and(|slope| slope.abs() == 1)
                    || head.is_some_and(|head| head.counter == atom);
                if is_simple && !rest.mentions(&[atom]) {
                    let scaled =
                        if slope.as_int() == Some(1) { symbol - rest } else { (symbol - rest).quotient(slope) };
                    names.substitutions.push((atom, scaled));
                    names.named.insert(symbol);
                }
            }
        }
        if self.calls.len() == 1 {
            names.bases = self.bases.clone();
            let fields = self.inputs.numbers().filter(|(id, _, _)| !self.context.unit[*id].is_register());
            names.named.extend(fields.map(|(_, _, symbol)| symbol));
        }
        names.on_entry = self.inputs.values.values().copied().collect();
        names.changed = self.writes.iter().map(|write| write.at.block).collect();
        if let Some(head) = head {
            names.changed.extend(head.frame.iter().flatten().map(|(_, block)| *block));
            let current =
                self.memory.owners.iter().filter(|(_, (contents, kind, part))| {
                    *contents == head.contents && *kind != Kind::Life && *part != 1
                });
            names.now = current.map(|(symbol, (_, _, part))| (*symbol, *part == 2)).collect();
        }
        names
    }

    /// The closed forms that were put in the place of variables, as ACSL.
    pub fn equations(&mut self, summary: &Summary, head: &Head, names: &Names) -> Vec<String> {
        let started = names.named_value(head.counter).at_least(0);
        let mut equations = Vec::from_iter(names.print(started).filter(|_| !started.is(true)));
        for (id, _) in summary.variables.iter().filter(|(_, change)| change.step.is_some() && head.has_steps) {
            let (name, cell) = (&self.context.unit[*id].name, head.state.registers[id]);
            let value = match self.context.unit[*id].ty.pointee() {
                Some(_) => names.index(cell.pointer().dereferenced()).and_then(|(base, index)| {
                    let base = if base == name { format!("\\at({base}, Pre)") } else { base.to_owned() };
                    Some(format!("{base} + ({})", names.acsl(index)?))
                }),
                None => names.acsl(cell.value),
            };
            equations.extend(value.filter(|value| value != name).map(|value| format!("{name} == {value}")));
        }
        equations
    }
}
