//! What a call may do that the other operands of its expression can notice.

use std::ops::BitOr;

use tensorproof_c_ir::{Builtin, Expr, ExprKind, Function, FunctionId, Statement, Storage, Unit};

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Effects {
    pub reads: bool,
    pub writes: bool,
    /// Whether it may not return, so that what comes after it is safe for fewer inputs than what comes before.
    pub stops: bool,
}

impl Effects {
    pub const READS: Self = Self { reads: true, writes: false, stops: false };
    pub const WRITES: Self = Self { reads: true, writes: true, stops: false };
    const STOPS: Self = Self { reads: false, writes: false, stops: true };

    pub fn acts(self) -> bool {
        self.writes || self.stops
    }
}

impl BitOr for Effects {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self { reads: self.reads || other.reads, writes: self.writes || other.writes, stops: self.stops || other.stops }
    }
}

pub struct Table {
    functions: Vec<Effects>,
    through_pointers: Effects,
}

impl Table {
    /// Those of the call itself, without its operands. `None` for what is no call.
    pub fn of_call(&self, expr: &Expr) -> Option<Effects> {
        match expr.kind {
            ExprKind::Call(id, _) => Some(self.functions[id.0]),
            ExprKind::CallThrough(..) => Some(self.through_pointers),
            ExprKind::Length(_) => Some(Effects::READS),
            _ => None,
        }
    }
}

/// A call through a pointer to an unknown function is reported anyway, so only the targets count.
pub fn of_functions(unit: &Unit, targets: &[FunctionId]) -> Table {
    let mut table =
        Table { functions: vec![Effects::default(); unit.functions.len()], through_pointers: Effects::default() };
    loop {
        let before = table.functions.clone();
        for (position, function) in unit.functions.iter().enumerate() {
            table.functions[position] = of_function(unit, function, &table);
        }
        table.through_pointers = targets.iter().fold(Effects::default(), |all, id| all | table.functions[id.0]);
        if table.functions == before {
            return table;
        }
    }
}

fn of_function(unit: &Unit, function: &Function, table: &Table) -> Effects {
    let Some(body) = &function.body else {
        let assigns = function.contract.as_ref().and_then(|contract| contract.assigns.as_ref());
        // Where its postcondition cannot hold, it does not return.
        let stops = function.contract.as_ref().is_some_and(|contract| !contract.ensures.is_empty());
        return match function.builtin {
            Some(Builtin::Exit | Builtin::Assume) => Effects::STOPS,
            Some(Builtin::Send) => Effects::READS,
            Some(builtin) if builtin.writes() => Effects::WRITES,
            Some(_) => Effects::default(),
            None if assigns.is_some_and(|assigns| assigns.regions.is_empty()) => Effects { stops, ..Effects::READS },
            None => Effects { stops, ..Effects::WRITES },
        };
    };
    let is_own =
        |object: &Expr| object.root_variable().is_some_and(|id| !matches!(unit[id].storage, Storage::Static(_)));
    let is_to_own =
        |pointer: &Expr| matches!(&pointer.without_casts().kind, ExprKind::Address(object) if is_own(object));
    let mut effects = Effects::default();
    body.visit_exprs(&mut |expr| {
        effects = effects
            | match &expr.kind {
                ExprKind::Assign { target, .. } if !is_own(target) => Effects::WRITES,
                ExprKind::Variable(_) | ExprKind::Deref(_) if !is_own(expr) => Effects::READS,
                ExprKind::Call(id, arguments)
                    if unit[*id].builtin == Some(Builtin::Memcpy) && is_to_own(&arguments[0]) =>
                {
                    Effects::READS
                }
                _ => table.of_call(expr).unwrap_or_default(),
            };
    });
    body.visit(&mut |statement| {
        // Nothing ends a loop without an assignment, and C lets one with a constant test run for ever (C11 6.8.5).
        if let Statement::Loop(inner) = statement {
            let mut progresses = false;
            inner.visit_exprs(&mut |expr| progresses |= matches!(expr.kind, ExprKind::Assign { .. }));
            effects.stops |=
                !progresses || inner.test.as_ref().is_none_or(|test| test.constant().is_some_and(|truth| truth != 0));
        }
    });
    effects
}
