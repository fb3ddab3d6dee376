//! Which functions are part of the program, and at which of them checks start.

use std::collections::BTreeSet;

use tensorproof_c_ir::{Expr, ExprKind, FunctionId, Origin, Unit};

pub struct Callers {
    /// For each function, those that its body calls.
    callees: Vec<Vec<FunctionId>>,
    live: BTreeSet<FunctionId>,
    /// Those with a body that have a contract or no caller, and one of each cycle that these do not reach. Where a
    /// contract file names functions, only those, and the callees with contracts that they rely on.
    pub roots: Vec<FunctionId>,
}

impl Callers {
    pub fn new(unit: &Unit) -> Self {
        let ids = || (0..unit.functions.len()).map(FunctionId);
        let callees = |id: FunctionId| {
            let mut found = BTreeSet::new();
            let mut note =
                |expr: &Expr| found.extend(if let ExprKind::Call(callee, _) = expr.kind { Some(callee) } else { None });
            unit[id].body.iter().for_each(|body| body.visit_exprs(&mut note));
            found.into_iter().collect()
        };
        let mut callers = Self { callees: ids().map(callees).collect(), live: BTreeSet::new(), roots: Vec::new() };
        let is_own = |id: &FunctionId| unit[*id].body.is_some() && unit.origin(unit[*id].loc) != Origin::Library;
        // Other files can call a function by its name or through its address.

        let is_entry =
            |id: &FunctionId| !unit[*id].is_static || unit[*id].contract.is_some() || unit[*id].code.is_some();
        let entries = if unit.selected.is_empty() {
            ids().filter(is_own).filter(is_entry).collect()
        } else {
            unit.selected.clone()
        };
        callers.live = callers.reach(entries);

        let called: BTreeSet<FunctionId> = callers
            .live
            .iter()
            .flat_map(|id| callers.callees[id.0].iter().copied().filter(move |callee| callee != id))
            .collect();
        let (mut roots, rest): (Vec<_>, Vec<_>) = callers
            .live
            .iter()
            .copied()
            .filter(is_own)
            .partition(|id| unit[*id].contract.is_some() || !called.contains(id));
        let mut reached = callers.reach(roots.clone());
        for id in rest {
            if !reached.contains(&id) {
                reached.extend(callers.reach(vec![id]));
                roots.push(id);
            }
        }
        roots.sort();
        Self { roots, ..callers }
    }

    pub fn is_root(&self, id: FunctionId) -> bool {
        self.roots.binary_search(&id).is_ok()
    }

    pub fn is_live(&self, id: FunctionId) -> bool {
        self.live.contains(&id)
    }

    /// These functions, and all that they may come to call.
    pub fn reach(&self, mut pending: Vec<FunctionId>) -> BTreeSet<FunctionId> {
        let mut reached = BTreeSet::new();
        while let Some(id) = pending.pop() {
            if reached.insert(id) {
                pending.extend(&self.callees[id.0]);
            }
        }
        reached
    }
}
