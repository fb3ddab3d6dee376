//! C leaves open in which order operands, arguments and initializers are evaluated. Where that can matter, the
//! expression is rewritten into one that chooses among all the orders.
//!
//! The *events* of an expression are its loads, stores and calls. Each is moved into a variable of its own. Those that
//! act, by writing or by not returning, run in every order that their nesting allows. Each of the others runs as early
//! as it can, and may run again after each that writes, which covers every place that it can have.

use tensorproof_c_ir::{Expr, ExprKind, Statement, Storage, Type, Unit, Variable, VariableId};

use super::effects::{Effects, Table};
use super::{bound, either, named, temporary};

const MOST_ORDERS: usize = 6;

struct Event {
    holder: VariableId,
    expr: Expr,
    effects: Effects,
    is_call: bool,
    /// Whether it assigns to a register, and so cannot run twice.
    is_once: bool,
    /// Whether another event could fall between two parts of it.
    is_divisible: bool,
    /// The position of the first event inside it, or its own.
    first: usize,
}

struct Events<'a> {
    unit: &'a mut Unit,
    table: &'a Table,
    /// Whether arithmetic counts too, as it does beside a call that may not return.
    has_stops: bool,
    /// Each comes after those inside it.
    all: Vec<Event>,
}

pub fn spell_out(statement: &mut Statement, unit: &mut Unit, table: &Table) {
    if let Statement::Declare(id, Some(parts)) = statement
        && parts.len() > 1
        && parts.iter().any(|(_, part)| part.has(&|inner| acts(inner, table) || is_assignment(inner)))
    {
        // As the operands of one expression.
        let (ty, loc) = (unit[*id].ty.clone(), unit[*id].loc);
        let literal = unit
            .add_variable(Variable { address_taken: true, ..Variable::new("", ty.clone(), loc, Storage::Automatic) });
        *parts = vec![(0, Expr::new(ExprKind::Compound(literal, std::mem::take(parts).into()), ty, loc))];
    }
    for expr in statement.code_mut() {
        let has_inner_assignment = expr.without_casts().children().iter().any(|child| child.has(&is_assignment));
        rewrite(expr, unit, table);
        if has_inner_assignment {
            *expr = Expr::new(ExprKind::Unsequenced(expr.clone().into()), expr.ty.clone(), expr.loc);
        }
    }
}

fn is_assignment(expr: &Expr) -> bool {
    matches!(expr.kind, ExprKind::Assign { .. })
}

fn acts(expr: &Expr, table: &Table) -> bool {
    table.of_call(expr).is_some_and(Effects::acts)
}

fn rewrite(expr: &mut Expr, unit: &mut Unit, table: &Table) {
    if !expr.has(&|inner| table.of_call(inner).is_some_and(|effects| effects != Effects::default())) {
        return;
    } else if expr.orders_its_operands() {
        return expr.children_mut().into_iter().for_each(|child| rewrite(child, unit, table));
    }
    let has_stops = expr.has(&|inner| table.of_call(inner).is_some_and(|effects| effects.stops));
    let (mut rest, known) = (expr.clone(), unit.variables.len());
    let mut events = Events { unit, table, has_stops, all: Vec::new() };
    events.extract(&mut rest, true);
    let pairs =
        (0..events.all.len()).flat_map(|later| (0..events.all[later].first).map(move |earlier| [earlier, later]));
    let rivals: Vec<usize> = pairs.filter(|[a, b]| conflict(&events.all[*a], &events.all[*b])).flatten().collect();
    // A compound assignment reads its target only after the calls in it (C11 6.5.16.2).
    let reads_late = |(at, event): (usize, &Event)| {
        let has_writing_call = events.all[event.first..at].iter().any(|inner| inner.is_call && inner.effects.writes);
        has_writing_call && event.effects.reads && matches!(event.expr.kind, ExprKind::Assign { updates: true, .. })
    };
    if rivals.is_empty() && !events.all.iter().enumerate().any(reads_late) {
        unit.variables.truncate(known);
        return rewrite_inside(expr, unit, table);
    }
    let is_plain = rivals.iter().all(|at| !events.all[*at].is_divisible) && !shares_a_register(expr, events.unit);
    let mut orders = Vec::new();
    events.list_orders(&mut Vec::new(), &mut orders);
    if !is_plain || orders.len() > MOST_ORDERS {
        let what = "an expression whose parts can be interleaved in this many ways";
        let refusal = Expr::new(ExprKind::Unsupported(what.into()), Type::Void, expr.loc);
        expr.kind = ExprKind::Comma(refusal.into(), expr.clone().into());
        return;
    }
    for event in &mut events.all {
        rewrite_inside(&mut event.expr, events.unit, table);
    }
    let versions = orders.iter().map(|order| events.in_order(order, rest.clone()));
    if let Some(all) = versions.rev().reduce(|others, version| either(choice(&version), version, others)) {
        *expr = all;
    }
}

/// Rewrites the operands of `&&`, `?:` and their like, each of which is ordered on its own.
fn rewrite_inside(expr: &mut Expr, unit: &mut Unit, table: &Table) {
    let step = if expr.orders_its_operands() { rewrite } else { rewrite_inside };
    expr.children_mut().into_iter().for_each(|child| step(child, unit, table));
}

/// Without a call, a conflict is undefined and not just unordered, and so an obligation of its own.
fn conflict(a: &Event, b: &Event) -> bool {
    let disturbs = |a: &Event, b: &Event| a.effects.stops || (a.effects.writes && b.effects.reads);
    (a.is_call || b.is_call) && (disturbs(a, b) || disturbs(b, a))
}

/// Whether an inner assignment is to a register that is also named outside it.
fn shares_a_register(expr: &Expr, unit: &Unit) -> bool {
    let mentions = |within: &Expr, id: VariableId| {
        let mut count = 0;
        within.visit(&mut |inner| count += usize::from(matches!(inner.kind, ExprKind::Variable(named) if named == id)));
        count
    };
    expr.has(&|inner| match &inner.kind {
        ExprKind::Assign { target, .. } => {
            target.root_variable().is_some_and(|id| unit[id].is_register() && mentions(expr, id) > mentions(inner, id))
        }
        _ => false,
    })
}

fn choice(at: &Expr) -> Expr {
    Expr::new(ExprKind::Order, Type::INT, at.loc)
}

impl Events<'_> {
    /// Leaves the expression with a variable in the place of each event.
    fn extract(&mut self, expr: &mut Expr, is_read: bool) {
        let (first, is_whole) = (self.all.len(), expr.orders_its_operands());
        let has_object = matches!(
            expr.kind,
            ExprKind::Address(_) | ExprKind::Member(..) | ExprKind::Volatile(_) | ExprKind::Assign { .. }
        );
        let mut effects = if is_read || !expr.is_lvalue() { self.effects(expr) } else { Effects::default() };
        let (mut is_call, mut is_once) = (self.table.of_call(expr).is_some(), is_assignment(expr));
        if is_whole {
            expr.visit(&mut |inner| effects = effects | self.effects(inner));
            (is_call, is_once) = (expr.has(&|inner| self.table.of_call(inner).is_some()), expr.has(&is_assignment));
        } else {
            for (position, child) in expr.children_mut().into_iter().enumerate() {
                self.extract(child, position > 0 || !has_object);
            }
        }
        let may_fail = is_whole
            || (is_read && expr.is_lvalue())
            || matches!(expr.kind, ExprKind::Arithmetic(..) | ExprKind::Cast(_) | ExprKind::Call(..));
        let is_early = self.has_stops && may_fail && !expr.has(&|inner| matches!(inner.kind, ExprKind::Current));
        if effects != Effects::default() || is_once || is_early {
            // What cannot run twice takes its turn with those that act, if its place can matter.
            effects.writes |= is_once && (effects.reads || first < self.all.len());
            let (holder, is_divisible) =
                (temporary(self.unit, &expr.ty, expr.loc), is_whole && self.longest_path(expr) > 1);
            let expr = std::mem::replace(expr, self.value_of(holder));
            self.all.push(Event { holder, expr, effects, is_call, is_once, is_divisible, first });
        }
    }

    /// Those of the operation itself.
    fn effects(&self, expr: &Expr) -> Effects {
        let is_shared = |object: &Expr| {
            let variable = object.root_variable().map(|id| &self.unit[id]);
            !variable.is_some_and(|known| known.is_const || known.is_private(self.unit))
        };
        match &expr.kind {
            ExprKind::Assign { target, .. } if is_shared(target) => Effects::WRITES,
            _ if expr.is_lvalue() && is_shared(expr) => Effects::READS,
            _ => self.table.of_call(expr).unwrap_or_default(),
        }
    }

    /// The most events that one evaluation has.
    fn longest_path(&self, expr: &Expr) -> usize {
        match &expr.kind {
            ExprKind::Conditional(test, a, b) => {
                self.longest_path(test) + self.longest_path(a).max(self.longest_path(b))
            }
            ExprKind::Member(whole, _) | ExprKind::Volatile(whole) => self.longest_path(whole),
            _ => {
                let inside: usize = expr.children().into_iter().map(|child| self.longest_path(child)).sum();
                inside + usize::from(self.effects(expr) != Effects::default())
            }
        }
    }

    fn value_of(&self, holder: VariableId) -> Expr {
        let value = named(holder, self.unit);
        if value.ty == Type::Void { Expr { kind: ExprKind::Int(0), ..value } } else { value }
    }

    /// Whether all that acts inside the event has run.
    fn is_ready(&self, at: usize, done: &[usize]) -> bool {
        (self.all[at].first..at).all(|inner| !self.all[inner].effects.acts() || done.contains(&inner))
    }

    /// The orders of the events that act, the source's first. It stops once there are too many.
    fn list_orders(&self, done: &mut Vec<usize>, orders: &mut Vec<Vec<usize>>) {
        let left: Vec<usize> =
            (0..self.all.len()).filter(|at| self.all[*at].effects.acts() && !done.contains(at)).collect();
        orders.extend(left.is_empty().then(|| done.clone()));
        for at in left {
            if self.is_ready(at, done) && orders.len() <= MOST_ORDERS {
                done.push(at);
                self.list_orders(done, orders);
                done.pop();
            }
        }
    }

    fn in_order(&self, order: &[usize], rest: Expr) -> Expr {
        let (mut steps, mut has_run) = (Vec::new(), vec![false; self.all.len()]);
        for turn in 0..=order.len() {
            let done = &order[..turn];
            let is_used = |at: usize| done.iter().any(|outer| (self.all[*outer].first..*outer).contains(&at));
            for (at, event) in self.all.iter().enumerate() {
                if event.effects.acts() || !self.is_ready(at, done) || is_used(at) {
                    continue;
                } else if !std::mem::replace(&mut has_run[at], true) {
                    steps.push((event.holder, event.expr.clone()));
                } else if !event.is_once && done.last().is_some_and(|last| self.all[*last].effects.writes) {
                    steps.push((event.holder, either(choice(&rest), event.expr.clone(), self.value_of(event.holder))));
                }
            }
            steps.extend(order.get(turn).map(|at| (self.all[*at].holder, self.all[*at].expr.clone())));
        }
        steps.into_iter().rfold(rest, |body, (holder, value)| bound(holder, value, body))
    }
}
