//! What is worked out once for a unit, and shared by the checks of all its functions.

use std::collections::BTreeSet;

use rustc_hash::{FxHashMap, FxHashSet};
use tensorproof_c_ir::{
    Builtin, DefinitionId, Expr, ExprKind, Function, FunctionId, Loc, Loop, Scalar, Statement, Storage, Type, Unit,
    VariableId,
};
use tensorproof_ir::Deadline;

use crate::Options;
use crate::reading::Reader;

pub struct Context<'a> {
    pub unit: &'a Unit,
    pub options: &'a Options,
    pub reader: Reader<'a>,
    /// The kinds of cell that the unit uses.
    pub scalars: Vec<Scalar>,
    /// The sizes of the numbers that the code and the annotations spell out.
    pub constants: Vec<f64>,
    /// Whether any annotation looks back with `\old` or `\at`.
    pub has_labels: bool,
    /// The kinds of cell whose pointers are converted to or from pointers to something else.
    pub viewed: Vec<Scalar>,
    owners: FxHashMap<VariableId, FunctionId>,
    called: FxHashSet<FunctionId>,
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
            scalars: Vec::new(),
            constants: Vec::new(),
            has_labels: false,
            viewed: viewed_kinds(unit),
            owners: FxHashMap::default(),
            called: FxHashSet::default(),
            line_starts: unit.sources.iter().map(|source| starts(&source.text)).collect(),
        };
        for (id, function) in (0..).map(FunctionId).zip(&unit.functions) {
            let lengths = function.lengths.iter().map(|(length, _)| length);
            context.owners.extend(function.parameters.iter().chain(lengths).map(|variable| (*variable, id)));
            function.clauses().for_each(|clause| clause.condition.visit(&mut |expr| context.note(expr, id)));
            let Some(body) = &function.body else { continue };
            body.visit_exprs(&mut |expr| context.note(expr, id));
            body.visit(&mut |statement| {
                context.owners.extend(if let Statement::Declare(variable, _) = statement {
                    Some((*variable, id))
                } else {
                    None
                });
            });
        }
        for body in unit.definitions.iter().flat_map(|definition| &definition.body) {
            body.visit(&mut |expr| context.note(expr, FunctionId(usize::MAX)));
        }
        context.constants.sort_by(f64::total_cmp);
        context.constants.dedup();
        context
    }

    fn note(&mut self, expr: &Expr, caller: FunctionId) {
        let unseen = self.unit.scalars(&expr.ty).into_iter().filter(|scalar| !self.scalars.contains(scalar));
        self.scalars.extend(unseen.collect::<Vec<_>>());
        match expr.kind {
            ExprKind::Int(value) => self.constants.push(value.unsigned_abs() as f64),
            ExprKind::Float(value) if value.is_finite() => self.constants.push(value.abs()),
            ExprKind::At(..) => self.has_labels = true,
            ExprKind::Call(callee, _) if callee != caller => drop(self.called.insert(callee)),
            _ => {}
        }
    }

    /// The functions with a body that have a contract or no caller, and one of each cycle that these do not reach.
    pub fn roots(&self) -> Vec<&'a Function> {
        let defined = (0..).map(FunctionId).zip(&self.unit.functions).filter(|(_, function)| function.body.is_some());
        let (mut first, rest): (Vec<_>, Vec<_>) =
            defined.partition(|(id, own)| own.contract.is_some() || !self.called.contains(id));
        let mut reached = FxHashSet::default();
        first.iter().for_each(|(id, _)| self.reach(*id, &mut reached));
        for (id, function) in rest {
            if !reached.contains(&id) {
                self.reach(id, &mut reached);
                first.push((id, function));
            }
        }
        first.into_iter().map(|(_, function)| function).collect()
    }

    fn reach(&self, start: FunctionId, reached: &mut FxHashSet<FunctionId>) {
        let mut pending = vec![start];
        while let Some(id) = pending.pop() {
            if let Some(body) = self.unit[id].body.as_ref().filter(|_| reached.insert(id)) {
                body.visit_exprs(&mut |expr| {
                    pending.extend(if let ExprKind::Call(callee, _) = expr.kind { Some(callee) } else { None })
                });
            }
        }
    }

    pub fn deadline(&self) -> &Deadline {
        &self.options.search.deadline
    }

    pub fn is_called(&self, id: FunctionId) -> bool {
        self.called.contains(&id)
    }

    pub fn owner(&self, variable: VariableId) -> Option<&'a Function> {
        self.owners.get(&variable).map(|id| &self.unit[*id])
    }

    pub fn line(&self, loc: Loc) -> usize {
        self.line_starts[loc.source as usize].partition_point(|start| *start < loc.start as usize) + 1
    }

    pub fn needs_exact_inputs(&self, function: &Function) -> bool {
        function.contract.is_some() && self.exact.contains(&function.loc)
    }

    pub fn is_constant(&self, id: VariableId) -> bool {
        self.unit[id].is_const && matches!(self.unit[id].storage, Storage::Static(Some(_)))
    }

    /// Whether a call was typed by the function's real declaration.
    pub fn matches_declaration(&self, function: &Function, arguments: &[Expr], call: &Expr) -> bool {
        let agrees = |(id, argument): (&VariableId, &Expr)| self.unit[*id].ty.scalar() == argument.ty.scalar();
        arguments.len() >= function.parameters.len()
            && function.parameters.iter().zip(arguments).all(agrees)
            && call.ty == function.result
    }

    /// Whether a `\let` or an application is read as its body.
    pub fn expands(&self, expr: &Expr) -> bool {
        !matches!(expr.kind, ExprKind::Apply(id, _) if self.unit[id].is_recursive || self.unit[id].body.is_none())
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
                ExprKind::Apply(other, _) => other != id && self.reads_memory(other),
                ExprKind::Deref(_) | ExprKind::Valid { .. } | ExprKind::Initialized(_) => true,
                _ => false,
            };
        });
        reads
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
                ExprKind::Unsupported(_) => false,
                _ => true,
            };
        });
        is_pure
    }

    pub fn may_free(&self, inner: &Loop) -> bool {
        let frees = |id: &FunctionId| self.unit[*id].builtin == Some(Builtin::Free);
        let mut reached = FxHashSet::default();
        let mut note = |expr: &Expr| {
            if let ExprKind::Call(id, _) = expr.kind {
                self.reach(id, &mut reached);
                reached.insert(id);
            }
        };
        inner.visit_exprs(&mut note);
        let mut found = reached.iter().any(frees);
        for body in reached.iter().flat_map(|id| &self.unit[*id].body) {
            body.visit_exprs(&mut |expr| found |= matches!(&expr.kind, ExprKind::Call(id, _) if frees(id)));
        }
        found
    }
}

/// What comes straight from `malloc`, or goes straight to the library, is not seen through another type.
fn viewed_kinds(unit: &Unit) -> Vec<Scalar> {
    let builtin = |expr: &Expr| if let ExprKind::Call(id, _) = expr.kind { unit[id].builtin } else { None };
    let (mut viewed, mut for_library) = (BTreeSet::new(), FxHashSet::default());
    let mut note = |expr: &Expr| match &expr.kind {
        ExprKind::Call(_, arguments) if builtin(expr).is_some() => {
            for_library.extend(arguments.iter().map(std::ptr::from_ref))
        }
        ExprKind::Cast(inner) if !for_library.contains(&std::ptr::from_ref(expr)) => {
            if let [Some(from), Some(to)] = [&inner.ty, &expr.ty].map(|ty| ty.pointee().map(Type::element))
                && from != to
                && !matches!(builtin(inner), Some(Builtin::Malloc | Builtin::Calloc))
            {
                viewed.extend([from, to].into_iter().filter_map(Type::scalar));
            }
        }
        _ => {}
    };
    for function in &unit.functions {
        function.clauses().for_each(|clause| clause.condition.visit(&mut note));
        function.body.iter().for_each(|body| body.visit_exprs(&mut note));
    }
    unit.definitions.iter().flat_map(|definition| &definition.body).for_each(|body| body.visit(&mut note));
    for variable in &unit.variables {
        if let Storage::Static(Some(parts)) = &variable.storage {
            parts.iter().for_each(|(_, part)| part.visit(&mut note));
        }
    }
    viewed.into_iter().collect()
}
