//! The function under check: its inputs, its precondition, and what it owes on return.

use tensorproof_c_ir::{Clause, Contract, Function, Scalar, Storage, Type, VariableId};
use tensorproof_domains::Interval;

use super::aliasing::Valid;
use super::layers::{Range, Source};
use super::logic::{Mention, Use};
use super::memory::{Window, global_block};
use super::premise::Premise;
use super::state::Jump;
use super::value::{Cell, Pointer, Value};
use super::{Executor, Names};
use crate::logic::{Address, Domain, Op, Sort, Symbol, Term, TermMap};
use crate::prover::{Answer, Effort, Question};
use crate::site::{Check, Role};

impl<'a> Executor<'a> {
    /// Gives the number of hypotheses that the precondition is, and names for the inputs.
    pub fn verify(&mut self, function: Option<&'a Function>) -> (usize, Names) {
        let unit = self.context.unit;
        unit.axioms.iter().for_each(|axiom| self.assume_statement(axiom));
        let Some(function) = function else {
            let axioms = self.prover.hypotheses().len();
            self.context.lemmas.iter().for_each(|lemma| self.require_lemma(lemma));
            return (axioms, Names::default());
        };
        self.context.lemmas.iter().for_each(|lemma| self.assume_statement(lemma));
        if function.name == "main" {
            self.initialize_globals();
        }
        self.calls.push(function);
        self.logic.before = self.state.clone();
        let arguments = self.assume_precondition(function);
        let precondition = self.prover.hypotheses().len();
        let contract = function.contract.as_ref();
        self.with_parameters(function, &arguments, |this| {
            for consequence in contract.iter().flat_map(|contract| &contract.consequences) {
                this.require_clause(consequence, Role::Assertion, None);
            }
            this.frame = contract.and_then(|contract| contract.assigns.as_ref()).map(|assigns| {
                let mut ranges = this.ranges(assigns);
                ranges.retain(|range| range.start.block.range().low().is_none_or(|low| low >= 0));
                (ranges, assigns.loc)
            });
        });
        self.logic.entry = self.state.clone();
        self.enter(function, &arguments);
        let mut names = self.names(None);
        self.logic.arguments = arguments.clone();
        self.run_body(function);
        self.logic.before = self.logic.entry.clone();
        for state in self.arrivals(0, Jump::Return) {
            self.state = state;
            self.logic.mentions.clear();
            let ensures = contract.iter().flat_map(|contract| &contract.ensures);
            self.with_parameters(function, &arguments, |this| {
                ensures.for_each(|clause| this.require_clause(clause, Role::Ensures, None))
            });
            self.note_outputs();
        }
        self.name_inputs(&mut names);
        (precondition, names)
    }

    /// An axiom or a lemma is used of memory as it is on entry.
    fn assume_statement(&mut self, statement: &Clause) {
        let versions = vec![self.state.memory; statement.labels.max(1)];
        let formula = self.with_versions(versions, |this| this.clause(statement, Role::Assertion, Use::Assume));
        self.assume(formula);
    }

    fn require_lemma(&mut self, lemma: &Clause) {
        let (entry, mut versions) = (self.state.memory, vec![self.state.memory]);
        for _ in 1..lemma.labels {
            self.forget_memory(false);
            versions.push(std::mem::replace(&mut self.state.memory, entry));
        }
        let role = if self.context.is_included(lemma) { Role::Lemma } else { Role::Assertion };
        self.with_versions(versions, |this| this.require_clause(lemma, role, None));
    }

    /// Leaves each path that returns among the waiting jumps.
    pub fn run_body(&mut self, function: &'a Function) {
        let mark = self.jumps.len();
        function.body.iter().for_each(|body| self.execute(body));
        if function.name == "main" {
            self.state.result = Some(Term::int(0).into());
        }
        self.jump(Jump::Return);
        for position in mark..self.jumps.len() {
            std::mem::swap(&mut self.state, &mut self.jumps[position].1);
            if self.state.result.is_none() && function.result != Type::Void {
                if !self.context.options.ideal && function.name != "main" {
                    self.require(function.loc, Check::NoResult, Term::bool(false));
                }
                self.state.result = Some(self.any_value("result", &function.result));
            }
            std::mem::swap(&mut self.state, &mut self.jumps[position].1);
        }
        let parameters = function.parameters.iter().filter_map(|id| self.objects.get(id)).map(|start| start.block);
        self.end_lives(mark, parameters.collect());
    }

    /// Makes the parameters variables of the body.
    pub fn enter(&mut self, function: &Function, arguments: &[Value]) {
        for (id, value) in function.parameters.iter().zip(arguments) {
            let variable = &self.context.unit[*id];
            if self.context.is_register(*id) {
                self.state.registers.insert(*id, value.cell());
            } else {
                self.declare(*id, None);
                self.put(self.objects[id], &variable.ty, value, variable.loc);
            }
        }
        for (id, length) in &function.lengths {
            let cell = self.in_logic(|this| this.evaluate(length)).cell();
            self.state.registers.insert(*id, cell);
        }
        self.logic.before = self.state.clone();
    }

    /// Reads annotations in which each parameter stands for its argument.
    pub fn with_parameters<T>(
        &mut self,
        function: &Function,
        arguments: &[Value],
        read: impl FnOnce(&mut Self) -> T,
    ) -> T {
        let outer = std::mem::take(&mut self.logic.bound);
        let was_exact = std::mem::replace(&mut self.logic.is_exact, self.context.needs_exact_inputs(function));
        let result = self.with_bound(&function.parameters, arguments, |this| {
            for (id, length) in &function.lengths {
                let cell = this.in_logic(|this| this.evaluate(length)).cell();
                this.logic.bound.insert(*id, super::access::Place::Fixed(cell));
            }
            read(this)
        });
        (self.logic.bound, self.logic.is_exact) = (outer, was_exact);
        result
    }

    fn initialize_globals(&mut self) {
        for (position, variable) in self.context.unit.variables.iter().enumerate() {
            let id = VariableId(position);
            let (Storage::Static(Some(parts)), false) = (&variable.storage, self.context.is_constant(id)) else {
                continue;
            };
            let range = Range {
                start: Pointer { block: global_block(id), offset: Term::int(0) },
                bytes: self.size_of(&variable.ty),
            };
            self.lay_out(range.start, &variable.ty);
            self.write_bytes(range, &variable.ty, Source::Repeated(Term::int(0)));
            for (offset, part) in parts {
                let value = self.in_logic(|this| this.evaluate(part));
                self.put(range.start.plus(i128::from(*offset)), &part.ty, &value, part.loc);
            }
        }
    }

    fn input(&mut self, id: VariableId) -> Value {
        let (unit, variable) = (self.context.unit, &self.context.unit[id]);
        let mut cells = Vec::new();
        for (offset, ty) in unit.cells(&variable.ty).unwrap_or_default() {
            let name = variable.name.clone() + &unit.path(&variable.ty, offset);
            let domain = ty.scalar().map_or(Domain::INTEGER, |scalar| self.input_domain(scalar));
            let cell = *self.inputs.parameters.entry((id, offset)).or_insert_with(|| match ty.scalar() {
                Some(Scalar::Pointer) => {
                    let block =
                        Symbol::with_role(&name, Domain::Int(Interval::at_least(0)), Some(Address::Other)).of(&[]);
                    Pointer { block, offset: Symbol::with_role(&name, domain, Some(Address::Start)).of(&[]) }.into()
                }
                _ => Term::fresh(&name, domain).into(),
            });
            let cell: Cell = cell.map(|term| self.aliases.get(&term).copied().unwrap_or(term));
            if let Some(pointee) = ty.pointee() {
                self.lay_out(cell.pointer(), pointee);
                self.name_base(cell.pointer(), &name, &ty);
            }
            cells.push(cell);
        }
        if matches!(variable.ty, Type::Struct(_)) { Value::Struct(cells) } else { Value::Struct(cells).cell().into() }
    }

    /// Gives the arguments. Inputs that the precondition equates get one name, so that their terms are the same.
    fn assume_precondition(&mut self, function: &Function) -> Vec<Value> {
        let mut equations = Vec::new();
        let mut rounds = 0..3;
        let (arguments, formula) = loop {
            let arguments: Vec<Value> = function.parameters.iter().map(|id| self.input(*id)).collect();
            self.logic.mentions.clear();
            let formula = self.with_parameters(function, &arguments, |this| this.precondition(function, &arguments));
            let (mut aliases, count) = (self.aliases.clone(), equations.len());
            equations.extend(
                formula.conjuncts().into_iter().filter(|part| rounds.start < 3 && add_alias(*part, &mut aliases)),
            );
            if equations.len() == count || rounds.next().is_none() {
                break (arguments, formula);
            }
            self.set_aliases(aliases);
        };
        self.assume(Term::all(equations) & formula);
        self.open_windows(&formula.conjuncts());
        // The windows say which blocks are only read, and so given written.
        self.memory.forget_reads();
        arguments
    }

    fn precondition(&mut self, function: &Function, arguments: &[Value]) -> Term {
        let requires = function.contract.iter().flat_map(|contract: &Contract| &contract.requires);
        let mut parts: Vec<Term> = requires.map(|clause| self.clause(clause, Role::Requires, Use::Assume)).collect();
        let mut premises = self.plan.premises.to_vec();
        if function.contract.is_none() {
            let declared = self.declared_extents(function, arguments).into_iter().zip(&function.parameters);
            premises.extend(declared.filter_map(|(range, id)| {
                Some(Premise::Valid {
                    range: range?,
                    writes: !self.context.unit[*id].points_to_const,
                    when: Term::bool(true),
                })
            }));
        }
        premises.sort_by_key(|premise| *premise == Premise::Apart);
        for premise in premises {
            parts.push(match premise {
                Premise::Holds(formula) => formula,
                Premise::Valid { range, writes, when } => when.implies(self.mention_valid(range, writes)),
                Premise::Text { start, when } => {
                    let bytes = self.in_logic(|executor| executor.length_in_logic(start)) + 1;
                    when.implies(self.mention_valid(Range { start, bytes }, false))
                }
                Premise::Apart => {
                    let ranges = self.logic.mentions.iter().filter_map(|mention| {
                        if let Mention::Valid(valid) = mention { Some(valid.range) } else { None }
                    });
                    let ranges: Vec<Range> = ranges.collect();
                    let pairs = ranges
                        .iter()
                        .flat_map(|a| ranges.iter().map(move |b| (*a, *b)))
                        .filter(|(a, b)| a.start.block < b.start.block);
                    Term::all(pairs.map(|(a, b)| self.separation(a, b)))
                }
            });
        }
        Term::all(parts) & self.restrictions(function, arguments)
    }

    fn mention_valid(&mut self, range: Range, is_writable: bool) -> Term {
        let (formula, element, declared) = (self.valid(range, is_writable, false), Type::BYTE, Type::BYTE);
        self.logic.mentions.push(Mention::Valid(Valid { formula, range, is_writable, element, declared }));
        formula
    }

    fn declared_extents(&mut self, function: &Function, arguments: &[Value]) -> Vec<Option<Range>> {
        let extent = |(id, argument): (&VariableId, &Value)| {
            let ty = self.context.unit[*id].declared_array.as_ref()?;
            Some(Range { start: argument.cell().pointer(), bytes: self.size_of(ty) })
        };
        function.parameters.iter().zip(arguments).map(extent).collect()
    }

    /// That `restrict` parameters overlap no others, as far as the precondition just read, or their types, extend.
    pub fn restrictions(&mut self, function: &Function, arguments: &[Value]) -> Term {
        let mut pointers = Vec::new();
        for ((id, argument), declared) in
            function.parameters.iter().zip(arguments).zip(self.declared_extents(function, arguments))
        {
            let start = argument.cell().pointer();
            let mentioned = self.logic.mentions.iter().filter_map(|mention| match mention {
                Mention::Valid(Valid { range, .. }) if range.start == start => Some(*range),
                _ => None,
            });
            let ranges: Vec<Range> = mentioned.chain(declared).collect();
            pointers.extend(self.context.unit[*id].ty.pointee().map(|_| (&self.context.unit[*id], start, ranges)));
        }
        let mut parts = Vec::new();
        for (position, (a, start, ours)) in pointers.iter().enumerate() {
            for (b, other, theirs) in &pointers[..position] {
                if !(a.is_restrict || b.is_restrict) || (a.points_to_const && b.points_to_const) {
                    continue;
                } else if ours.is_empty() || theirs.is_empty() {
                    parts.push(
                        !self.memory.same_block(start.dereferenced().block, other.dereferenced().block)
                            | start.block.equals(0)
                            | other.block.equals(0),
                    );
                }
                ours.iter().for_each(|ours| parts.extend(theirs.iter().map(|theirs| self.separation(*ours, *theirs))));
            }
        }
        Term::all(parts)
    }

    /// Whether the precondition plainly implies it.
    fn follows(&mut self, goal: Term) -> bool {
        let known = self.prover.hypotheses().len();
        let question = Question { known, is_enabled: &|_| false, guard: &[], goal, effort: Effort::Quick };
        // A failure here says nothing of how hard the obligations are.
        let wasted = self.prover.wasted;
        let answer = self.prover.prove(&question);
        self.prover.wasted = wasted;
        matches!(answer, Answer::Proved(_))
    }

    /// Where all that is valid of one block is separated from all that is valid of another, a write to the one
    /// cannot be seen through the other.
    fn open_windows(&mut self, assumed: &[Term]) {
        let is_assumed = |formula: &Term| formula.conjuncts().iter().all(|part| assumed.contains(part));
        let mentions = std::mem::take(&mut self.logic.mentions);
        for mention in &mentions {
            let Mention::Valid(Valid { formula, range, .. }) = mention else { continue };
            let others = mentions.iter().filter_map(|other| match other {
                Mention::Valid(Valid { formula, range: valid, is_writable: writes, .. })
                    if valid.start.block == range.start.block =>
                {
                    Some((formula, valid, *writes))
                }
                _ => None,
            });
            let is_input = matches!(range.start.block.op(), Some(Op::Symbol(_)));
            if is_input
                && is_assumed(formula)
                && others.clone().all(|(formula, valid, _)| valid == range && is_assumed(formula))
            {
                let is_writable = others.into_iter().any(|(_, _, writes)| writes);
                self.memory.windows.insert(range.start.block, Window { range: *range, is_writable });
                if self.follows(!range.is_empty()) {
                    self.memory.not_null.insert(range.start.block);
                }
            }
        }
        for mention in &mentions {
            let Mention::Separated(formula, a, b) = mention else { continue };
            let mut covers = |range: &Range| {
                self.memory
                    .windows
                    .get(&range.start.block)
                    .copied()
                    .is_some_and(|window| self.follows(range.covers(&window.range)))
            };
            let blocks = (a.start.block.min(b.start.block), a.start.block.max(b.start.block));
            if blocks.0 != blocks.1 && is_assumed(formula) && covers(a) && covers(b) {
                self.memory.apart.insert(blocks);
            }
        }
    }
}

/// Whether the formula equates an input with a constant or an older input, and neither has an alias yet.
fn add_alias(formula: Term, aliases: &mut TermMap<Term>) -> bool {
    let Some(side) = formula.operands_of(Op::Zero).map(|side| side[0]) else { return false };
    let Some(newest) = side.polynomial().atoms().max() else { return false };
    let value = newest - side;
    let is_input = |term: Term| matches!(term.op(), Some(Op::Symbol(_))) && term.sort() == Sort::Int;
    let is_free = !aliases.contains_key(&newest)
        && !aliases.contains_key(&value)
        && !aliases.values().any(|alias| *alias == newest);
    let applies = is_input(newest) && (value.as_int().is_some() || is_input(value)) && is_free;
    aliases.extend(applies.then_some((newest, value)));
    applies
}
