//! Whether an annotation speaks of floats as the machine computes them, or as real numbers.
//!
//! A clause with `\is_finite` or its like is about the machine's floats, but for its equations. So are the bounds in
//! the precondition of a function whose own safety or finiteness can depend on them. All else reads floats as reals.

use tensorproof_c_ir::{Builtin, Comparison, Expr, ExprKind, Function, Statement, Type, Unit};

pub struct Reader<'a> {
    unit: &'a Unit,
    definitions: Vec<Traits>,
}

#[derive(Clone, Copy, Default)]
pub struct Traits {
    pub has_floats: bool,
    pub classifies: bool,
    /// Whether it says which cells are written.
    pub initializes: bool,
    computes: bool,
    /// Whether it equates what is computed from floats.
    equates: bool,
}

impl<'a> Reader<'a> {
    pub fn new(unit: &'a Unit) -> Self {
        let mut reader = Self { unit, definitions: Vec::new() };
        for definition in &unit.definitions {
            let traits = definition.body.as_ref().map(|body| reader.traits(body)).unwrap_or_default();
            reader.definitions.push(traits);
        }
        reader
    }

    pub fn traits(&self, expr: &Expr) -> Traits {
        let itself = match expr.kind {
            ExprKind::Apply(id, ..) => self.definitions.get(id.0).copied().unwrap_or_default(),
            _ => Traits::default(),
        };
        let mut traits = expr.children().into_iter().map(|child| self.traits(child)).fold(itself, |a, b| Traits {
            has_floats: a.has_floats || b.has_floats,
            classifies: a.classifies || b.classifies,
            initializes: a.initializes || b.initializes,
            computes: a.computes || b.computes,
            equates: a.equates || b.equates,
        });
        traits.has_floats |= expr.ty.is_fractional();
        match &expr.kind {
            ExprKind::Math(math, _) if math.classifies() => traits.classifies = true,
            ExprKind::Initialized(_) => traits.initializes = true,
            ExprKind::Arithmetic(..) | ExprKind::Math(..) | ExprKind::Apply(..) | ExprKind::Sum(..) => {
                traits.computes |= expr.ty.is_fractional();
            }
            ExprKind::Compare(Comparison::Equal, a, _) => traits.equates |= traits.computes && a.ty.is_fractional(),
            _ => {}
        }
        traits
    }

    /// Whether a part of a clause is decided on the machine's floats. `is_exact` is said of the whole clause.
    pub fn is_on_machine(&self, part: &Expr, is_exact: bool) -> bool {
        let traits = self.traits(part);
        !traits.has_floats || traits.classifies || (is_exact && !traits.equates)
    }

    /// Whether the left of a disjunction only says when the right applies, so that the right is read on its own.
    pub fn is_premise(&self, left: &Expr) -> bool {
        !self.traits(left).has_floats
    }

    /// Whether the bounds in the function's precondition are about the machine's floats.
    pub fn needs_exact_inputs(&self, function: &Function) -> bool {
        let mut needs = function.clauses().any(|clause| self.traits(&clause.condition).classifies);
        let (mut pending, mut seen) = (vec![function], Vec::new());
        while let Some(function) = pending.pop() {
            let Some(body) = &function.body else { continue };
            body.visit(&mut |statement| {
                needs |= match statement {
                    Statement::Loop(inner) => inner.test.as_ref().is_some_and(|test| self.traits(test).has_floats),
                    Statement::If(test, then, _) => self.traits(test).has_floats && leaves(then),
                    _ => false,
                };
            });
            body.visit_exprs(&mut |expr| match &expr.kind {
                ExprKind::Cast(inner) => needs |= inner.ty.is_fractional() && matches!(expr.ty, Type::Int(_)),
                ExprKind::Math(math, _) => needs |= math.classifies(),
                ExprKind::Call(id, _) if self.unit[*id].builtin == Some(Builtin::Assert) => {
                    needs |= self.traits(expr).has_floats;
                }
                ExprKind::Call(id, _) if !seen.contains(id) => {
                    seen.push(*id);
                    pending.push(&self.unit[*id]);
                    let requires = self.unit[*id].contract.iter().flat_map(|contract| &contract.requires);
                    needs |= requires.into_iter().any(|clause| self.traits(&clause.condition).classifies);
                }
                _ => {}
            });
        }
        needs
    }
}

fn leaves(statement: &Statement) -> bool {
    let mut found = false;
    statement
        .visit(&mut |inner| found |= matches!(inner, Statement::Break | Statement::Return(_) | Statement::Goto(_)));
    found
}
