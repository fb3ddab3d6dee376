//! An object that an expression changes may not be touched again before the next sequence point (C11 6.5).

use rustc_hash::FxHashMap;
use tensorproof_c_ir::{Expr, ExprKind, Type, VariableId};

use super::Executor;
use super::access::Place;
use super::layers::Range;
use super::value::Value;
use crate::logic::Term;
use crate::site::Check;

pub struct Access {
    object: *const Expr,
    place: Place,
    ty: Type,
    writes: bool,
    guard: Term,
}

impl Executor<'_> {
    pub fn note_access(&mut self, object: &Expr, place: Place, writes: bool) {
        if let Some(accesses) = self.accesses.as_mut().filter(|_| !self.logic.is_active) {
            let guard = Term::all(self.state.guard.iter().copied());
            accesses.push(Access { object, place, ty: object.ty.clone(), writes, guard });
        }
    }

    pub fn evaluate_unsequenced(&mut self, expr: &Expr) -> Value {
        let inner = self.is_recording().then(Vec::new);
        let outer = std::mem::replace(&mut self.accesses, inner);
        let value = self.evaluate(expr);
        let accesses = std::mem::replace(&mut self.accesses, outer).unwrap_or_default();

        let mut paths = FxHashMap::default();
        list_paths(expr, None, &mut Vec::new(), &mut paths);
        // A store is the work of its assignment.
        let path =
            |access: &Access| paths.get(&access.object).map(|path| &path[..path.len() - usize::from(access.writes)]);
        let mut parts = Vec::new();
        for (position, a) in accesses.iter().enumerate() {
            for b in accesses[..position].iter().filter(|b| (a.writes || b.writes) && a.object != b.object) {
                if path(a)
                    .zip(path(b))
                    .is_some_and(|(ours, theirs)| are_unsequenced([(ours, a.writes), (theirs, b.writes)]))
                {
                    let apart = self.are_apart(a, b);
                    parts.push(apart | !a.guard | !b.guard);
                }
            }
        }
        let holds = Term::all(parts);
        if !holds.is(true) {
            self.require(expr.loc, Check::Sequence, holds);
        }
        value
    }

    fn are_apart(&mut self, a: &Access, b: &Access) -> Term {
        match (a.place, b.place) {
            (Place::Register(a), Place::Register(b)) => Term::bool(a != b),
            (Place::Memory(ours), Place::Memory(theirs)) => {
                let [ours, theirs] = [(ours, a), (theirs, b)]
                    .map(|(start, access)| Range { start: start.dereferenced(), bytes: self.size_of(&access.ty) });
                let may_meet = self.memory.same_block(ours.start.block, theirs.start.block);
                ours.separated(&theirs) | !may_meet | Term::bool(self.are_typed_apart((ours, &a.ty), (theirs, &b.ty)))
            }
            _ => Term::bool(true),
        }
    }
}

/// A variable in which the front end holds an operand, and those that were bound before it.
struct Held<'e, 'h> {
    variable: VariableId,
    operand: &'e Expr,
    outer: Option<&'h Held<'e, 'h>>,
}

/// For each part of the expression, those that it lies in, outermost first, and itself. An operand that was moved
/// into a variable counts as standing where the source has it, which is where the variable is last used.
fn list_paths<'e>(
    expr: &'e Expr,
    held: Option<&Held<'e, '_>>,
    path: &mut Vec<&'e Expr>,
    paths: &mut FxHashMap<*const Expr, Vec<&'e Expr>>,
) {
    let is_named = |link: &&Held| matches!(expr.kind, ExprKind::Variable(id) if id == link.variable);
    if let Some(link) = std::iter::successors(held, |link| link.outer).find(is_named) {
        return list_paths(link.operand, link.outer, path, paths);
    }
    path.push(expr);
    if expr.is_lvalue() {
        paths.insert(expr, path.clone());
    }
    if let ExprKind::Let(variable, operand, body) = &expr.kind {
        list_paths(operand, held, path, paths);
        let inner = Held { variable: *variable, operand, outer: held };
        list_paths(body, Some(&inner), path, paths);
    } else {
        expr.children().into_iter().for_each(|child| list_paths(child, held, path, paths));
    }
    path.pop();
}

/// Each access is given by its path, and by whether it writes.
fn are_unsequenced(mut accesses: [(&[&Expr], bool); 2]) -> bool {
    accesses.sort_by_key(|(path, _)| path.len());
    let [(outer, _), (inner, inner_writes)] = accesses;
    let shared = outer.iter().zip(inner).take_while(|(a, b)| std::ptr::eq(**a, **b)).count();
    if shared < outer.len() {
        return !outer[shared - 1].orders_its_operands();
    }
    // An operation waits for the values of its operands, but for their stores only at a sequence point.
    let is_point = |pair: &[&Expr]| match pair[0].kind {
        ExprKind::Call(..) | ExprKind::CallThrough(..) => true,
        _ => pair[0].orders_its_operands() && std::ptr::eq(pair[0].children()[0], pair[1]),
    };
    // In `*p = *q = 0` both store the same.
    let is_chain = inner[shared - 1..].iter().all(|part| matches!(part.kind, ExprKind::Assign { updates: false, .. }));
    inner_writes && !is_chain && !inner[shared - 1..].windows(2).any(is_point)
}
