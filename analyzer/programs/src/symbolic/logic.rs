//! Annotations: clauses, binders and logic functions.

use rustc_hash::FxHashMap;
use tensorproof_c_ir::{Assigns, Clause, DefinitionId, Expr, ExprKind, Loc, Region, Type, VariableId};

use super::access::Place;
use super::aliasing::Valid;
use super::labels::Labels;
use super::layers::{Kind, Load, Range, Version};
use super::state::State;
use super::value::{Cell, Pointer, Value};
use super::{Executor, Floats, Goal, Purpose};
use crate::logic::{Domain, Op, Sort, Symbol, Term};
use crate::site::{Role, Site};

#[derive(Default)]
pub struct Scope {
    /// Whether an annotation is being evaluated, which has no effects and no obligations.
    pub is_active: bool,
    pub bound: FxHashMap<VariableId, Place>,
    /// The state on entry to the function whose contract is being read, or else to the one being run.
    pub before: State,
    /// The state in which the function under check began, and what it was given.
    pub entry: State,
    pub arguments: Vec<Value>,
    /// What was said of memory while a precondition was read.
    pub mentions: Vec<Mention>,
    /// Whether the bounds of the precondition being read are about the machine's floats.
    pub is_exact: bool,
    /// The recursive functions being unfolded, with the symbols that stand for their calls.
    unfolding: Vec<(DefinitionId, Vec<Version>, Symbol)>,
    functions: FxHashMap<(DefinitionId, Vec<Version>), Symbol>,
    /// The definitions of recursive functions that are no folds, and of lengths, which hold on every path.
    pub axioms: Vec<Term>,
    pub labels: Labels,
    /// The lengths of the strings in each version of memory.
    pub lengths: FxHashMap<Version, Symbol>,
    pub remainder_by_zero: Option<Symbol>,
    /// Those that are made, while they are wanted.
    pub loads: Option<Vec<Load>>,
    /// The ranges in which the postcondition being read says that each cell whose value it bounds is written, and when.
    pub implies_writing: Option<(Vec<Range>, Term)>,
}

#[derive(Clone)]
pub enum Mention {
    Valid(Valid),
    Separated(Term, Range, Range),
    Initialized(Range),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Use {
    Assume,
    Prove,
}

impl Executor<'_> {
    pub fn in_logic<T>(&mut self, read: impl FnOnce(&mut Self) -> T) -> T {
        let was_active = std::mem::replace(&mut self.logic.is_active, true);
        let result = read(self);
        self.logic.is_active = was_active;
        if self.probes == 0 {
            self.logic.axioms.drain(..).for_each(|axiom| self.prover.assume(&[], axiom, None));
        }
        result
    }

    /// The conjuncts of a clause, each with as much of it as this run may assume or must prove.
    pub fn conjuncts<'e>(&mut self, clause: &'e Clause, role: Role, usage: Use) -> Vec<(&'e Expr, Term)> {
        let classifies = self.context.reader.traits(&clause.condition).classifies;
        let is_exact = classifies || (role == Role::Requires && self.logic.is_exact);
        let read = |conjunct| (conjunct, self.in_logic(|this| this.part(conjunct, is_exact, usage)));
        clause.condition.conjuncts().into_iter().map(read).collect()
    }

    pub fn clause(&mut self, clause: &Clause, role: Role, usage: Use) -> Term {
        Term::all(self.conjuncts(clause, role, usage).into_iter().map(|(_, formula)| formula))
    }

    pub fn require_clause(&mut self, clause: &Clause, role: Role, call: Option<Loc>) {
        if !self.is_recording() {
            return;
        }
        for (conjunct, formula) in self.conjuncts(clause, role, Use::Prove) {
            let site = Site::of_clause(&self.context.reader, role, conjunct, call);
            let access = self.logic.mentions.iter().rev().find_map(|mention| match mention {
                Mention::Valid(valid) if valid.formula == formula => Some((valid.range, valid.is_writable)),
                _ => None,
            });
            let tag = self.claim(Purpose::Obligation(site), Goal { access, ..self.goal(formula) });
            // An assertion is also a hint, so it stays at hand even where it is proved.
            self.assume_tagged(formula, tag.filter(|_| role != Role::Assertion));
        }
    }

    fn part(&mut self, expr: &Expr, is_exact: bool, usage: Use) -> Term {
        let reader = &self.context.reader;
        match &expr.kind {
            ExprKind::And(a, b) => self.part(a, is_exact, usage) & self.part(b, is_exact, usage),
            ExprKind::Or(a, b) if reader.is_premise(a) => self.truth(a) | self.part(b, is_exact, usage),
            ExprKind::Quantified { universal: true, variables, body } => {
                self.for_all(variables, |this| this.part(body, is_exact, usage))
            }
            ExprKind::Let(variable, value, body) => {
                self.with_local(*variable, value, |this| this.part(body, is_exact, usage))
            }
            ExprKind::Apply(id, arguments, labels) if self.context.expands(expr) => {
                let definition = &self.context.unit[*id];
                let values: Vec<Value> = arguments.iter().map(|argument| self.evaluate(argument)).collect();
                let read =
                    |this: &mut Self| Term::all(definition.body.iter().map(|body| this.part(body, is_exact, usage)));
                self.at_labels(labels, expr, |this| this.with_bound(&definition.parameters, &values, read))
            }
            _ => {
                let is_on_machine = reader.is_on_machine(expr, is_exact);
                self.has_real_claims |= !is_on_machine && usage == Use::Prove;
                let is_wanted = match self.plan.floats {
                    Floats::Machine => is_on_machine,
                    Floats::Real => !is_on_machine || usage == Use::Assume,
                };
                self.bounded_cells_written(expr)
                    & match &expr.kind {
                        _ if !is_wanted => Term::bool(true),
                        ExprKind::Valid { region, writable } => {
                            self.valid_region(region, *writable, usage == Use::Prove)
                        }
                        _ => self.truth(expr),
                    }
            }
        }
    }

    pub fn with_bound<T>(
        &mut self,
        variables: &[VariableId],
        values: &[Value],
        read: impl FnOnce(&mut Self) -> T,
    ) -> T {
        let mut shadowed = Vec::new();
        for (id, value) in variables.iter().zip(values) {
            let place = self.fix(value, &self.context.unit[*id].ty);
            shadowed.push((*id, self.logic.bound.insert(*id, place)));
        }
        let result = read(self);
        for (id, old) in shadowed.into_iter().rev() {
            match old {
                Some(place) => self.logic.bound.insert(id, place),
                None => self.logic.bound.remove(&id),
            };
        }
        result
    }

    pub fn with_local<T>(&mut self, variable: VariableId, value: &Expr, read: impl FnOnce(&mut Self) -> T) -> T {
        let value = self.evaluate(value);
        self.with_bound(&[variable], &[value], read)
    }

    /// A value made of fresh symbols that range over whole sorts, which are added to the list.
    fn variable_value(&self, ty: &Type, name: &str, symbols: &mut Vec<Term>) -> Value {
        let mut fresh = |domain: Domain| {
            symbols.push(Term::fresh(name, domain));
            symbols[symbols.len() - 1]
        };
        let mut cell = |ty: &Type| match ty {
            Type::Pointer(_) => Cell::from(Pointer { block: fresh(Domain::INTEGER), offset: fresh(Domain::INTEGER) }),
            _ => fresh(self.domain(ty).sort().domain()).into(),
        };
        match self.context.unit.cells(ty).filter(|_| matches!(ty, Type::Struct(_))) {
            Some(layout) => Value::Struct(layout.iter().map(|(_, ty)| cell(ty)).collect()),
            None => cell(ty).into(),
        }
    }

    pub fn for_all(&mut self, variables: &[VariableId], body: impl FnOnce(&mut Self) -> Term) -> Term {
        let (mut symbols, mut values, mut typed) = (Vec::new(), Vec::new(), Term::bool(true));
        for variable in variables.iter().map(|id| &self.context.unit[*id]) {
            let value = self.variable_value(&variable.ty, &variable.name, &mut symbols);
            if let Domain::Int(range) = self.domain(&variable.ty)
                && let Some((low, high)) = range.low().zip(range.high())
            {
                typed = typed & value.cell().value.within(low, high);
            }
            values.push(value);
        }
        let known = self.logic.axioms.len();
        let holds = self.with_bound(variables, &values, body);
        // What the body's terms are defined by holds for all values of the variables.
        self.logic.axioms.iter_mut().skip(known).for_each(|axiom| *axiom = Term::forall(&symbols, *axiom));
        Term::forall(&symbols, typed.implies(holds))
    }

    pub fn sum(&mut self, variable: VariableId, [low, high, body]: &[Expr; 3]) -> Term {
        let (low, high) = (self.number(low), self.number(high));
        let symbols = [Term::fresh("done", Domain::INTEGER), Term::fresh("sum", self.domain(&body.ty))];
        let term = self.with_bound(&[variable], &[(low + symbols[0]).into()], |this| this.number(body));
        Term::fold(0.into(), high - low + 1, symbols, symbols[1] + term)
    }

    pub fn range(&mut self, region: &Region) -> Range {
        Range { start: self.pointer(&region.start), bytes: self.number(&region.count) * self.size_of(region.element()) }
    }

    pub fn ranges(&mut self, assigns: &Assigns) -> Vec<Range> {
        assigns.regions.iter().map(|region| self.in_logic(|this| this.range(region))).collect()
    }

    pub fn valid_region(&mut self, region: &Region, writes: bool, is_goal: bool) -> Term {
        let range = self.range(region);
        let (formula, declared) = (self.valid(range, writes, is_goal), region.start.declared_pointee().clone());
        self.lay_out(range.start, &declared);
        let (element, alignment) = (region.element().element().clone(), self.alignment_of(region.element()));
        self.logic.mentions.push(Mention::Valid(Valid { formula, range, is_writable: writes, element, declared }));
        let is_converted = region.start.has(&|part| matches!(&part.kind, ExprKind::Cast(inner) if inner.ty.pointee().is_some_and(|pointee| self.alignment_of(pointee) < alignment)));
        if is_converted { formula & (self.is_aligned(range.start, alignment) | range.is_empty()) } else { formula }
    }

    pub fn separated(&mut self, regions: &[Region]) -> Term {
        let ranges: Vec<Range> = regions.iter().map(|region| self.range(region)).collect();
        let mut pairs = Vec::new();
        for (position, a) in ranges.iter().enumerate() {
            for (other, b) in ranges[..position].iter().enumerate() {
                if !self.are_typed_apart(
                    (*a, regions[position].element().element()),
                    (*b, regions[other].element().element()),
                ) {
                    pairs.push(self.separation(*a, *b));
                }
            }
        }
        Term::all(pairs)
    }

    /// It is the same formula whichever range comes first.
    pub fn separation(&mut self, a: Range, b: Range) -> Term {
        let formula = if a.start.block <= b.start.block { a.separated(&b) } else { b.separated(&a) };
        self.logic.mentions.push(Mention::Separated(formula, a, b));
        formula
    }

    pub fn initialized(&mut self, region: &Region) -> Term {
        let range = self.range(region);
        self.logic.mentions.push(Mention::Initialized(range));
        self.is_initialized(range, region.element().element())
    }

    /// That each member of each element in the range is written.
    pub fn is_initialized(&mut self, Range { start, bytes }: Range, element: &Type) -> Term {
        let (index, stride) = (Term::fresh("index", Domain::INTEGER), self.size_of_element(element));
        let count = bytes.quotient(stride);
        if self.state.memory == Version::default()
            && super::aliasing::is_given(start.block)
            && self.inputs.outputs.is_empty()
        {
            return Term::bool(true);
        }
        let Some(layout) = self.context.unit.cells(element) else {
            return self.is_initialized(Range { start, bytes }, &Type::BYTE);
        };
        let cells = layout.into_iter().filter_map(|(offset, ty)| Some((offset, Kind::Cells(ty.scalar()?))));
        let written = cells.map(|(offset, kind)| {
            self.read(self.state.memory, kind, start.plus(index * stride + i128::from(offset))).written
        });
        let written = Term::all(written);
        Term::forall(&[index], index.indexes(count).implies(written))
    }

    pub fn apply(&mut self, id: DefinitionId, values: &[Value], expr: &Expr) -> Value {
        let definition = &self.context.unit[id];
        self.steps += 1;
        match &definition.body {
            _ if self.steps > super::MOST_STEPS => {
                return self.refuse(expr, "a definition that takes this long to expand");
            }
            Some(body) if !definition.is_recursive => {
                return self.with_bound(&definition.parameters, values, |this| this.evaluate(body));
            }
            _ if !definition.result.is_number() => {
                return self.refuse(expr, "such a logic function that gives no number");
            }
            _ => {}
        }
        let operands = self.operands(id, values);
        match self.logic.unfolding.iter().find(|(unfolded, ..)| *unfolded == id) {
            Some((_, versions, symbol)) if *versions == self.logic.labels.bound => return symbol.of(&operands).into(),
            Some(_) => return self.refuse(expr, "a definition that calls itself at other labels"),
            None => {}
        }
        self.as_fold(id, values).unwrap_or_else(|| self.uninterpreted(id).of(&operands)).into()
    }

    fn operands(&self, id: DefinitionId, values: &[Value]) -> Vec<Term> {
        let mut operands = Vec::new();
        for (parameter, value) in self.context.unit[id].parameters.iter().zip(values) {
            let has_blocks = !self.context.unit[*parameter].ty.is_number();
            operands.extend(
                value.cells().iter().flat_map(|cell| has_blocks.then_some(cell.block).into_iter().chain([cell.value])),
            );
        }
        operands
    }

    /// The body, with each recursive call as an application of the symbol.
    fn unfold(&mut self, id: DefinitionId, values: &[Value], symbol: Symbol) -> Option<Term> {
        let definition = &self.context.unit[id];
        let body = definition.body.as_ref()?;
        self.logic.unfolding.push((id, self.logic.labels.bound.clone(), symbol));
        let value = self.with_bound(&definition.parameters, values, |this| this.number(body));
        self.logic.unfolding.pop();
        Some(value)
    }

    /// A function that calls itself with one integer less, down to a fixed bound, is a fold over that integer.
    fn as_fold(&mut self, id: DefinitionId, values: &[Value]) -> Option<Term> {
        let definition = &self.context.unit[id];
        let domain = self.domain(&definition.result).sort().domain();
        for position in
            (0..values.len()).rev().filter(|at| self.context.unit[definition.parameters[*at]].ty.is_integer())
        {
            let (level, call) = (Term::fresh("level", Domain::INTEGER), Symbol::new("call", domain));
            let at = |level: Term| [&values[..position], &[level.into()], &values[position + 1..]].concat();
            let symbols = [Term::fresh("done", Domain::INTEGER), Term::fresh("so_far", domain)];
            let previous = call.of(&self.operands(id, &at(level - 1)));
            let body = self.unfold(id, &at(level), call)?.substitute(&[(previous, symbols[1])]);
            let (mut calls_otherwise, mut tests) = (false, Vec::new());
            body.walk(&mut |term| {
                calls_otherwise |= term.op() == Some(Op::Symbol(call));
                tests.extend(matches!(term.op(), Some(Op::NonNegative | Op::Zero)).then_some(term));
                true
            });
            for test in tests.into_iter().filter(|_| !calls_otherwise) {
                let side = test.children()[0];
                if side.sort() != Sort::Int || side.height() > 0 {
                    continue;
                }
                let is_equation = test.op() == Some(Op::Zero);
                // The highest level of the base case, and the test's truth there.
                let (last, truth) = match side.divide(level) {
                    (slope, rest) if slope.as_int() == Some(1) && is_equation => (-rest, true),
                    (slope, rest) if slope.as_int() == Some(1) => (-rest - 1, false),
                    (slope, rest) if slope.as_int() == Some(-1) && !is_equation => (rest, true),
                    _ => continue,
                };
                let (base, step) = (body.given(test, truth), body.given(test, !truth));
                if base.mentions(&symbols) || last.mentions(&[level, symbols[1]]) {
                    continue;
                }
                let wanted = values[position].cell().value;
                let step = step.substitute(&[(level, last + 1 + symbols[0])]);
                let fold = Term::fold(base.substitute(&[(level, last)]), wanted - last, symbols, step);
                let below = match is_equation {
                    true => self.uninterpreted(id).of(&self.operands(id, values)),
                    false if base.mentions(&[level]) => base.substitute(&[(level, wanted)]),
                    false => fold,
                };
                return Some(wanted.below(last).ite(below, fold));
            }
        }
        None
    }

    /// A symbol for the function in the current memory, with its definition as an axiom.
    fn uninterpreted(&mut self, id: DefinitionId) -> Symbol {
        let definition = &self.context.unit[id];
        let key = (id, if self.context.reads_memory(id) { self.logic.labels.bound.clone() } else { Vec::new() });
        if let Some(known) = self.logic.functions.get(&key) {
            return *known;
        }
        let symbol = Symbol::new(&definition.name, self.domain(&definition.result).sort().domain());
        self.logic.functions.insert(key, symbol);
        let mut symbols = Vec::new();
        let variable = |id: &VariableId| self.variable_value(&self.context.unit[*id].ty, "argument", &mut symbols);
        let values: Vec<Value> = definition.parameters.iter().map(variable).collect();
        if let Some(body) = self.unfold(id, &values, symbol) {
            let operands = self.operands(id, &values);
            self.logic
                .axioms
                .push(Term::forall(&symbols, symbol.of(&operands).equals(well_founded(body, symbol, &operands))));
        }
        symbol
    }
}

/// The body of a recursive function, in which a call has an arbitrary value unless it makes a measure smaller that is
/// still above a fixed bound. Whatever the measure, some function satisfies that, so it proves nothing false.
fn well_founded(body: Term, function: Symbol, operands: &[Term]) -> Term {
    const LEAST_MEASURE: i128 = -(1 << 80);
    let mut calls = Vec::new();
    body.walk(&mut |term| {
        calls.extend(term.operands_of(Op::Symbol(function)));
        true
    });
    let changes = |at: &usize| operands[*at].sort() == Sort::Int && calls.iter().any(|call| call[*at] != operands[*at]);
    let changing: Vec<usize> = (0..operands.len()).filter(changes).collect();
    let moves = |at: usize, sign: i128| calls.iter().all(|call| ((operands[at] - call[at]) * sign).as_int() > Some(0));
    let steady = changing.iter().flat_map(|at| [(*at, 1), (*at, -1)]).find(|(at, sign)| moves(*at, *sign));
    let weights = match (steady, &changing[..]) {
        (Some(weight), _) => vec![weight],
        (None, [low, .., high]) => vec![(*high, 1), (*low, -1)],
        (None, rest) => rest.iter().map(|at| (*at, 1)).collect(),
    };
    let measure = |values: &[Term]| weights.iter().fold(Term::int(0), |sum, (at, sign)| sum + values[*at] * *sign);
    let (arbitrary, outer) = (Symbol::new("beyond", function.domain()), measure(operands));
    let is_smaller = |call: &[Term]| measure(call).below(outer) & outer.at_least(LEAST_MEASURE);
    guard_calls(body, function, &|call| is_smaller(call).ite(function.of(call), arbitrary.of(call)))
}

fn guard_calls(term: Term, function: Symbol, guarded: &dyn Fn(&[Term]) -> Term) -> Term {
    term.rewrite(&mut |part| {
        let call = part.operands_of(Op::Symbol(function))?;
        Some(guarded(&call.into_iter().map(|operand| guard_calls(operand, function, guarded)).collect::<Vec<_>>()))
    })
}
