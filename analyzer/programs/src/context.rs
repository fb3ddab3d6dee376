//! What is worked out once for a unit, and shared by the checks of all its functions.

use rustc_hash::{FxHashMap, FxHashSet};
use tensorproof_c_ir::{
    Builtin, Clause, DefinitionId, Expr, ExprKind, Function, FunctionId, Label, Loc, Loop, Origin, Statement, Storage,
    Type, Unit, VariableId,
};
use tensorproof_ir::{Place, Source, Span};
use tensorproof_limits::Deadline;

use crate::Options;
use crate::callers::Callers;
use crate::reading::Reader;

pub struct Context<'a> {
    pub unit: &'a Unit,
    pub options: &'a Options,
    pub reader: Reader<'a>,
    pub callers: Callers,
    /// Those that are to be proved, and that the checks of functions rely on.
    pub lemmas: Vec<&'a Clause>,
    pub has_floats: bool,
    /// The sizes of the numbers that the code and the annotations spell out.
    pub constants: Vec<f64>,
    /// Whether any annotation looks back with `\old` or `\at`.
    pub has_labels: bool,
    /// Whether one does so to a loop or a statement.
    pub has_inner_labels: bool,
    owners: FxHashMap<VariableId, FunctionId>,
    lent: FxHashSet<VariableId>,
    exact: FxHashSet<Loc>,
    line_starts: Vec<Vec<usize>>,
}

impl<'a> Context<'a> {
    pub fn new(unit: &'a Unit, options: &'a Options) -> Self {
        let reader = Reader::new(unit);
        let exact =
            unit.functions.iter().filter(|function| function.contract.is_some() && reader.needs_exact_inputs(function));
        let starts = |text: &str| text.match_indices('\n').map(|(at, _)| at).collect();
        let mut context = Self {
            unit,
            options,
            exact: exact.map(|function| function.loc).collect(),
            reader,
            callers: Callers::new(unit),
            lemmas: unit.lemmas.iter().filter(|lemma| unit.origin(lemma.loc) == Origin::Given).collect(),
            has_floats: false,
            constants: Vec::new(),
            has_labels: false,
            has_inner_labels: false,
            owners: FxHashMap::default(),
            lent: crate::references::lent_variables(unit),

            line_starts: unit.sources.iter().map(|source| starts(&source.text)).collect(),
        };
        for (id, function) in (0..).map(FunctionId).zip(&unit.functions) {
            let lengths = function.lengths.iter().map(|(length, _)| length);
            context.owners.extend(function.parameters.iter().chain(lengths).map(|variable| (*variable, id)));
            if context.callers.is_live(id) && unit.origin(function.loc) != Origin::Library {
                function.clauses().for_each(|clause| clause.condition.visit(&mut |expr| context.note(expr)));
                function.body.iter().for_each(|body| body.visit_exprs(&mut |expr| context.note(expr)));
            }
            let Some(body) = &function.body else { continue };
            body.visit(&mut |statement| {
                context.owners.extend(if let Statement::Declare(variable, _) = statement {
                    Some((*variable, id))
                } else {
                    None
                });
            });
        }
        let spelled = unit.definitions.iter().filter(|definition| unit.origin(definition.loc) != Origin::Library);
        for body in spelled.flat_map(|definition| &definition.body) {
            body.visit(&mut |expr| context.note(expr));
        }
        context.constants.sort_by(f64::total_cmp);
        context.constants.dedup();
        context
    }

    fn note(&mut self, expr: &Expr) {
        self.has_floats |= expr.ty.is_fractional();
        let labels = match &expr.kind {
            ExprKind::Int(value) => return self.constants.push(value.unsigned_abs() as f64),
            ExprKind::Float(value) if value.is_finite() => return self.constants.push(value.abs()),
            ExprKind::At(label, _) => std::slice::from_ref(label),
            ExprKind::Apply(_, _, labels) => labels,
            _ => return,
        };
        self.has_labels |= labels.contains(&Label::Pre);
        self.has_inner_labels |=
            labels.iter().any(|label| matches!(label, Label::LoopEntry | Label::LoopCurrent | Label::Statement(_)));
    }

    pub fn is_included(&self, lemma: &Clause) -> bool {
        self.unit.origin(lemma.loc) != Origin::Given
    }

    pub fn deadline(&self) -> &Deadline {
        &self.options.search.deadline
    }

    /// Whether the variable is kept apart from memory, although a helper may be given its address.
    pub fn is_lent(&self, id: VariableId) -> bool {
        self.lent.contains(&id)
    }

    pub fn is_register(&self, id: VariableId) -> bool {
        self.unit[id].is_register() || self.is_lent(id)
    }

    pub fn owner(&self, variable: VariableId) -> Option<&'a Function> {
        self.owners.get(&variable).map(|id| &self.unit[*id])
    }

    pub fn line(&self, loc: Loc) -> usize {
        self.line_starts[loc.source as usize].partition_point(|start| *start < loc.start as usize) + 1
    }

    /// As [`Unit::place`], without counting the lines before it.
    pub fn place(&self, loc: Loc) -> Place {
        let (source, line) = (&self.unit.sources[loc.source as usize], self.line(loc));
        let ends = &self.line_starts[loc.source as usize];
        let start = line.checked_sub(2).map_or(0, |before| ends[before] + 1);
        let text = &source.text[start..ends.get(line - 1).map_or(source.text.len(), |end| end + 1)];
        let at = loc.span().start - start;
        Place { line, span: loc.span(), ..Source::new(&source.path, text).place(Span { start: at, end: at }) }
    }

    pub fn needs_exact_inputs(&self, function: &Function) -> bool {
        function.contract.is_some() && self.exact.contains(&function.loc)
    }

    pub fn is_constant(&self, id: VariableId) -> bool {
        self.unit[id].is_const
            && !self.unit[id].is_volatile
            && matches!(self.unit[id].storage, Storage::Static(Some(_)))
    }

    /// Whether a call was typed by the function's real declaration.
    pub fn matches_declaration(&self, function: &Function, arguments: &[Expr], call: &Expr) -> bool {
        let agrees = |(id, argument): (&VariableId, &Expr)| self.unit[*id].ty.scalar() == argument.ty.scalar();
        arguments.len() >= function.parameters.len()
            && function.parameters.iter().zip(arguments).all(agrees)
            && call.ty.is_like(&function.result)
    }

    /// Whether a `\let` or an application is read as its body.
    pub fn expands(&self, expr: &Expr) -> bool {
        !matches!(expr.kind, ExprKind::Apply(id, ..) if self.unit[id].is_recursive || self.unit[id].body.is_none())
    }

    pub fn reads_memory(&self, id: DefinitionId) -> bool {
        let definition = &self.unit[id];
        let Some(body) = &definition.body else {
            return definition.parameters.iter().any(|id| !self.unit[*id].ty.is_number()) || definition.reads_memory;
        };
        let mut reads = false;
        body.visit(&mut |expr| {
            reads |= match expr.kind {
                ExprKind::Variable(id) => matches!(self.unit[id].storage, Storage::Static(_)),
                ExprKind::Apply(other, ..) => other != id && self.reads_memory(other),
                ExprKind::Deref(_) | ExprKind::Valid { .. } | ExprKind::Initialized(_) | ExprKind::Length(_) => true,
                _ => false,
            };
        });
        reads
    }

    /// Whether it is presumed to write all of each buffer that it assigns and of whose values it says nothing.
    pub fn fills_its_outputs(&self, function: &Function) -> bool {
        let assigns = function.contract.as_ref().and_then(|contract| contract.assigns.as_ref());
        function.body.is_none()
            && function.result == Type::Void
            && assigns.is_some_and(|frame| !frame.regions.is_empty())
            && !function.clauses().any(|clause| self.reader.traits(&clause.condition).initializes)
    }

    /// Whether the body plainly writes no memory but its own variables.
    pub fn writes_nothing(&self, function: &Function) -> bool {
        let Some(body) = &function.body else { return false };
        let mut is_pure = true;
        body.visit_exprs(&mut |expr| {
            is_pure &= match &expr.kind {
                ExprKind::Assign { target, .. } => {
                    matches!(target.kind, ExprKind::Variable(id) if matches!(self.unit[id].storage, Storage::Automatic))
                }
                ExprKind::Call(id, _) => matches!(self.unit[*id].builtin, Some(Builtin::Math(_) | Builtin::Assert)),
                ExprKind::Unsupported(_) | ExprKind::CallThrough(..) => false,
                _ => true,
            };
        });
        is_pure
    }

    /// Whether the loop may get to such a function of the library.
    pub fn may_call(&self, inner: &Loop, is_wanted: impl Fn(Builtin) -> bool) -> bool {
        let mut called = Vec::new();
        inner.visit_exprs(&mut |expr| {
            called.extend(if let ExprKind::Call(id, _) = expr.kind { Some(id) } else { None })
        });
        self.callers.reach(called).into_iter().any(|id| self.unit[id].builtin.is_some_and(&is_wanted))
    }

    /// Whether a call may copy cells that it never wrote to where its caller reads them.
    pub fn may_hand_out_unset(&self, id: FunctionId) -> bool {
        let (mut has_unset, mut copies) = (false, false);
        for function in self.callers.reach(vec![id]).into_iter().map(|id| &self.unit[id]) {
            has_unset |= matches!(function.builtin, Some(Builtin::Malloc | Builtin::Realloc));
            copies |= matches!(function.builtin, Some(Builtin::Memcpy | Builtin::Memmove | Builtin::Shuffle))
                || matches!(function.result, Type::Struct(_));
            let Some(body) = &function.body else { continue };
            body.visit(&mut |statement| {
                has_unset |= matches!(statement, Statement::Declare(id, None) if !self.unit[*id].is_register())
            });
            body.visit_exprs(&mut |part| {
                copies |= matches!((&part.kind, &part.ty), (ExprKind::Assign { .. }, Type::Struct(_)))
            });
        }
        has_unset && copies
    }
}
