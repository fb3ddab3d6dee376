//! A call through a pointer becomes a choice among the functions whose addresses are taken.

use tensorproof_c_ir::{Comparison, Expr, ExprKind, FunctionId, Type, Unit};

use super::{bound, either, named, temporary};

pub fn targets(unit: &Unit) -> Vec<FunctionId> {
    (0..unit.functions.len()).map(FunctionId).filter(|id| unit[*id].code.is_some()).collect()
}

/// What is left of the call is reached only by a pointer to none of the functions of its type.
pub fn resolve(expr: &mut Expr, unit: &mut Unit, targets: &[FunctionId]) {
    expr.children_mut().into_iter().for_each(|child| resolve(child, unit, targets));
    let ExprKind::CallThrough(..) = expr.kind else { return };
    let mut bindings = Vec::new();
    for operand in expr.children_mut() {
        let id = temporary(unit, &operand.ty, operand.loc);
        bindings.push((id, std::mem::replace(operand, named(id, unit))));
    }
    let (ExprKind::CallThrough(pointer, arguments), ty, loc) = (expr.kind.clone(), expr.ty.clone(), expr.loc) else {
        return;
    };
    let mut choice = expr.clone();
    for (id, function) in targets.iter().map(|id| (*id, &unit[*id])) {
        let fits = function.parameters.len() == arguments.len()
            && function
                .parameters
                .iter()
                .zip(&arguments)
                .all(|(parameter, given)| unit[*parameter].ty.is_like(&given.ty))
            && function.result.is_like(&ty);
        if let Some(code) = function.code.filter(|_| fits) {
            let address = Expr::new(ExprKind::Address(named(code, unit).into()), pointer.ty.clone(), loc);
            let test = Expr::new(ExprKind::Compare(Comparison::Equal, pointer.clone(), address.into()), Type::INT, loc);
            choice =
                either(test, Expr::new(ExprKind::Call(id, arguments.clone()), function.result.clone(), loc), choice);
        }
    }
    *expr = bindings.into_iter().rfold(choice, |body, (id, value)| bound(id, value, body));
}
