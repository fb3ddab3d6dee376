//! What is worked out once for a unit, and shared by the checks of all its functions.

use rustc_hash::{FxHashMap, FxHashSet};
use tensorproof_c_ir::{
    Builtin, Clause, DefinitionId, Expr, ExprKind, Function, FunctionId, Loc, Loop, Scalar, Statement, Storage, Type,
    Unit, VariableId,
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
    /// Whether a pointer to a wider object is made a pointer to bytes, which may then be a part of any cell.
    pub views_bytes: bool,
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
            views_bytes: false,
            owners: FxHashMap::default(),
            called: FxHashSet::default(),
            line_starts: unit.sources.iter().map(|source| starts(&source.text)).collect(),
        };
        for (id, function) in (0..).map(FunctionId).zip(&unit.functions) {
            let lengths = function.lengths.iter().map(|(length, _)| length);
            context.owners.extend(function.parameters.iter().chain(lengths).map(|variable| (*variable, id)));
            clauses(function).for_each(|clause| clause.condition.visit(&mut |expr| context.note(expr, id)));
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
            ExprKind::Cast(_) if expr.ty.pointee().is_some_and(|to| to.is_raw() && *to != Type::Void) => {
                self.views_bytes |= !expr.original_pointee().is_raw();
            }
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
        inner.test.iter().for_each(|test| test.visit(&mut note));
        [&inner.body, &inner.step].iter().for_each(|part| part.visit_exprs(&mut note));
        let mut found = reached.iter().any(frees);
        for body in reached.iter().flat_map(|id| &self.unit[*id].body) {
            body.visit_exprs(&mut |expr| found |= matches!(&expr.kind, ExprKind::Call(id, _) if frees(id)));
        }
        found
    }
}

fn clauses(function: &Function) -> impl Iterator<Item = &Clause> {
    function.contract.iter().flat_map(|contract| contract.requires.iter().chain(&contract.ensures))
}
