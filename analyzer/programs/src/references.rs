//! Variables whose address is only lent to helpers that load and store through it, as in `read_and_advance(&pointer)`.
//!
//! Nothing else can reach such a variable, so it is kept like one whose address is never taken, and loops find its step.

use rustc_hash::{FxHashMap, FxHashSet};
use tensorproof_c_ir::{Expr, ExprKind, Function, Statement, Storage, Unit, VariableId};

pub fn lent_variables(unit: &Unit) -> FxHashSet<VariableId> {
    let mut lent = FxHashSet::default();
    for body in unit.functions.iter().flat_map(|function| &function.body) {
        // For each variable, how many of the uses of its address are not known to be loans, and whether there are any.
        let (mut escapes, mut has_frames): (FxHashMap<VariableId, isize>, _) = (FxHashMap::default(), false);
        body.visit(&mut |statement| {
            has_frames |= matches!(statement, Statement::Loop(inner) if inner.assigns.is_some())
        });
        body.visit_exprs(&mut |expr| {
            if let Some(id) = addressed(expr) {
                *escapes.entry(id).or_default() += 1;
            } else if let ExprKind::Call(callee, arguments) = &expr.kind {
                for (parameter, argument) in unit[*callee].parameters.iter().zip(arguments) {
                    let is_loan = |id: &VariableId| {
                        unit[*parameter].ty.pointee().is_some_and(|pointee| pointee.is_like(&unit[*id].ty))
                            && only_dereferences(unit, &unit[*callee], *parameter)
                    };
                    addressed(argument).filter(is_loan).into_iter().for_each(|id| *escapes.entry(id).or_default() -= 1);
                }
            }
        });
        let is_plain = |id: &VariableId| {
            matches!(unit[*id].storage, Storage::Automatic)
                && unit[*id].ty.scalar().is_some()
                && !unit[*id].is_const
                && !unit[*id].is_volatile
        };
        lent.extend(
            escapes.into_iter().filter(|(_, count)| *count == 0 && !has_frames).map(|(id, _)| id).filter(is_plain),
        );
    }
    lent
}

fn addressed(expr: &Expr) -> Option<VariableId> {
    let ExprKind::Address(object) = &expr.kind else { return None };
    if let ExprKind::Variable(id) = object.kind { Some(id) } else { None }
}

/// Whether the function is always followed into its body, which names the parameter only as `*parameter`.
fn only_dereferences(unit: &Unit, function: &Function, parameter: VariableId) -> bool {
    let Some(body) = function.body.as_ref().filter(|_| function.contract.is_none() && !unit[parameter].is_restrict)
    else {
        return false;
    };
    let is_named = |expr: &Expr| matches!(expr.kind, ExprKind::Variable(id) if id == parameter);
    let is_loaded = |expr: &Expr| matches!(&expr.kind, ExprKind::Deref(pointer) if is_named(pointer));
    let (mut other_uses, mut is_plain) = (0, true);
    body.visit_exprs(&mut |expr| {
        other_uses += isize::from(is_named(expr)) - isize::from(is_loaded(expr));
        is_plain &= !matches!(expr.kind, ExprKind::Volatile(_))
            && !matches!(&expr.kind, ExprKind::Address(object) if is_loaded(object));
    });
    body.visit(&mut |statement| is_plain &= !matches!(statement, Statement::Loop(_)));
    is_plain && other_uses == 0
}
