//! Rewrites what is awkward to execute into what is plain, so that the prover and the interpreter share one reading.

mod dispatch;
mod effects;
mod jumps;
mod order;

use tensorproof_c_ir::{Expr, ExprKind, FunctionId, Loc, Statement, Storage, Type, Unit, Variable, VariableId};

pub use self::jumps::redirect;

pub fn run(mut unit: Unit) -> Unit {
    let targets = dispatch::targets(&unit);
    rewrite_bodies(&mut unit, |unit, body| jumps::structure(body, unit));
    let effects = effects::of_functions(&unit, &targets);
    rewrite_bodies(&mut unit, |unit, body| {
        body.visit_mut(&mut |statement| {
            order::spell_out(statement, unit, &effects);
            statement.code_mut().into_iter().for_each(|expr| dispatch::resolve(expr, unit, &targets));
        });
    });
    unit
}

fn rewrite_bodies(unit: &mut Unit, rewrite: impl Fn(&mut Unit, &mut Statement)) {
    for id in (0..unit.functions.len()).map(FunctionId) {
        if let Some(mut body) = unit[id].body.take() {
            rewrite(unit, &mut body);
            unit[id].body = Some(body);
        }
    }
}

/// A variable for a `Let`.
fn temporary(unit: &mut Unit, ty: &Type, loc: Loc) -> VariableId {
    unit.add_variable(Variable::new("", ty.clone(), loc, Storage::Logic))
}

fn named(id: VariableId, unit: &Unit) -> Expr {
    Expr::new(ExprKind::Variable(id), unit[id].ty.clone(), unit[id].loc)
}

fn bound(id: VariableId, value: Expr, body: Expr) -> Expr {
    let (ty, loc) = (body.ty.clone(), body.loc);
    Expr::new(ExprKind::Let(id, value.into(), body.into()), ty, loc)
}

fn either(test: Expr, then: Expr, otherwise: Expr) -> Expr {
    let (ty, loc) = (then.ty.clone(), then.loc);
    Expr::new(ExprKind::Conditional(test.into(), then.into(), otherwise.into()), ty, loc)
}
