//! Leaves only jumps to a later label of an enclosing block, after Erosa and Hendren, "Taming control flow" (1994).
//!
//! A jump back becomes a loop. A jump into a statement notes its label in a variable and goes to that statement, whose
//! tests then lead to the label.

use tensorproof_c_ir::{Comparison, Expr, ExprKind, Loc, Loop, Statement, Storage, Type, Unit, Variable, VariableId};

use super::either;

struct Rewriter<'a> {
    unit: &'a mut Unit,
    /// Holds the number of the label that a jump is on its way to, or 0.
    heading: Option<VariableId>,
    labels: i128,
}

pub fn structure(body: &mut Statement, unit: &mut Unit) {
    let mut rewriter = Rewriter { unit, heading: None, labels: 0 };
    body.visit_mut(&mut |statement| {
        if let Statement::Block(items) = statement {
            while rewriter.lead_inward(items) || rewriter.close_loop(items) {}
        }
    });
    if let (Some(heading), Statement::Block(items)) = (rewriter.heading, body) {
        let zero = Expr::new(ExprKind::Int(0), Type::INT, unit[heading].loc);
        items.insert(0, Statement::Declare(heading, Some(vec![(0, zero)])));
    }
}

/// Turns the `break`s or `continue`s that would leave the statement into jumps. Gives whether there were any.
pub fn redirect(statement: &mut Statement, jump: &Statement, label: &str) -> bool {
    match (&*statement, jump) {
        (Statement::Break, Statement::Break) | (Statement::Continue, Statement::Continue) => {
            *statement = Statement::Goto(label.to_owned());
            true
        }
        (Statement::Loop(_), _) | (Statement::Switch { .. }, Statement::Break) => false,
        _ => statement.children_mut().into_iter().fold(false, |found, inner| redirect(inner, jump, label) | found),
    }
}

fn labels_in(statement: &Statement) -> Vec<(String, Loc)> {
    let mut found = Vec::new();
    statement.visit(&mut |inner| {
        if let Statement::Label(name, loc) = inner {
            found.push((name.clone(), *loc));
        }
    });
    found
}

fn jumps_to(statement: &Statement, label: &str) -> bool {
    let mut found = false;
    statement.visit(&mut |inner| found |= matches!(inner, Statement::Goto(target) if target == label));
    found
}

fn replace_jumps(statement: &mut Statement, label: &str, by: &dyn Fn() -> Statement) {
    match statement {
        Statement::Goto(target) if target == label => *statement = by(),
        _ => statement.children_mut().into_iter().for_each(|inner| replace_jumps(inner, label, by)),
    }
}

/// The last position with a jump back to the label at this one.
fn last_jump_back(items: &[Statement], at: usize) -> Option<usize> {
    let Statement::Label(label, _) = &items[at] else { return None };
    (at..items.len()).rfind(|later| jumps_to(&items[*later], label))
}

impl Rewriter<'_> {
    /// A name that no label of the source has.
    fn new_label(&mut self) -> String {
        self.labels += 1;
        self.labels.to_string()
    }

    /// Takes one label that is inside an item and is jumped to from another, and moves those jumps one level nearer.
    fn lead_inward(&mut self, items: &mut Vec<Statement>) -> bool {
        let nested = items.iter().enumerate().filter(|(_, item)| !matches!(item, Statement::Label(..)));
        let mut labels = nested.flat_map(|(at, item)| labels_in(item).into_iter().map(move |label| (at, label)));
        let is_entered =
            |at: usize, label: &str| (0..items.len()).any(|other| other != at && jumps_to(&items[other], label));
        let Some((at, (label, loc))) = labels.find(|(at, (label, _))| is_entered(*at, label)) else { return false };

        let declare = || self.unit.add_variable(Variable::new("", Type::INT, loc, Storage::Automatic));
        let heading = Expr::new(ExprKind::Variable(*self.heading.get_or_insert_with(declare)), Type::INT, loc);
        let (door, number) = (self.new_label(), self.labels);
        let int = |kind| Expr::new(kind, Type::INT, loc);
        let set = |value: i128| {
            let (target, value) = (heading.clone().into(), int(ExprKind::Int(value)).into());
            Statement::Expr(int(ExprKind::Assign { target, value, updates: false, yields_old: false }))
        };
        for (_, item) in items.iter_mut().enumerate().filter(|(other, _)| *other != at) {
            replace_jumps(item, &label, &|| Statement::Block(vec![set(number), Statement::Goto(door.clone())]));
        }
        let is_heading =
            int(ExprKind::Compare(Comparison::Equal, heading.clone().into(), int(ExprKind::Int(number)).into()));
        open(&mut items[at], &label, &is_heading, Statement::Block(vec![set(0), Statement::Goto(label.clone())]));
        items.insert(at, Statement::Label(door, loc));
        true
    }

    /// Makes a loop of the first stretch that a jump goes back over.
    fn close_loop(&mut self, items: &mut Vec<Statement>) -> bool {
        let Some((start, mut end)) = (0..items.len()).find_map(|at| Some((at, last_jump_back(items, at)?))) else {
            return false;
        };
        let Statement::Label(label, loc) = &items[start] else { return false };
        let (label, loc) = (label.clone(), *loc);
        // The stretch takes in the loops that start in it, and the scope of each variable declared in it.
        for at in start..items.len() {
            if at <= end {
                let is_declaration = matches!(items[at], Statement::Declare(..));
                end = if is_declaration { items.len() - 1 } else { end.max(last_jump_back(items, at).unwrap_or(0)) };
            }
        }
        let mut stretch = Statement::Block(items.drain(start + 1..=end).collect());
        let (again, after) = (self.new_label(), self.new_label());
        replace_jumps(&mut stretch, &label, &|| Statement::Goto(again.clone()));
        let mut exits = vec![Statement::Goto(after.clone())];
        for jump in [Statement::Break, Statement::Continue] {
            let exit = self.new_label();
            if redirect(&mut stretch, &jump, &exit) {
                exits.extend([Statement::Label(exit, loc), jump]);
            }
        }
        let body = Statement::Block(vec![stretch, Statement::Break, Statement::Label(again, loc)]);
        let made = [Statement::Loop(Loop::new(loc, None, body, Statement::EMPTY).into())];
        items.splice(start + 1..start + 1, made.into_iter().chain(exits).chain([Statement::Label(after, loc)]));
        true
    }
}

/// Where the test holds, the statement goes straight to the first block on the way to the label, and jumps there.
fn open(statement: &mut Statement, label: &str, is_heading: &Expr, jump: Statement) {
    let forced = |test: &Expr, truth: bool| {
        let [truth, written] = [ExprKind::Int(truth.into()), ExprKind::Not(negated(test).into())];
        either(is_heading.clone(), Expr::new(truth, Type::INT, test.loc), Expr::new(written, Type::INT, test.loc))
    };
    match statement {
        Statement::If(test, then, otherwise) => {
            let is_in_then = labels_in(then).iter().any(|(name, _)| name == label);
            *test = forced(test, is_in_then);
            open(if is_in_then { then } else { otherwise }, label, is_heading, jump);
        }
        Statement::Loop(inner) => {
            inner.test = inner.test.as_ref().map(|test| forced(test, true));
            open(&mut inner.body, label, is_heading, jump);
        }
        Statement::Block(items) => {
            items.insert(0, Statement::If(is_heading.clone(), jump.into(), Statement::EMPTY.into()))
        }
        // The parser leaves no label in a `switch`.
        _ => {}
    }
}

fn negated(test: &Expr) -> Expr {
    Expr::new(ExprKind::Not(test.clone().into()), Type::INT, test.loc)
}
