use fastrand::Rng;
use tensorproof_domains::size::Size;

use super::*;
use Statement::{Assert, Assign, Assume, Break, Continue, Havoc, If};

fn counted(id: usize, variable: &str, extent: &Size, body: Vec<Statement>) -> [Statement; 2] {
    let (symbol, size) = (Symbol::named(variable), Size::named(variable));
    let step = vec![Assign(symbol.clone(), &size + 1)];
    [Assign(symbol, Size::ZERO), Statement::Loop { id: LoopId(id), cond: size.below(extent), body, step }]
}

#[test]
fn proves_a_flat_index_and_not_the_one_after_it() {
    let [i, j, h, w] = ["i", "j", "h", "w"].map(Size::named);
    let checks = (0..2).map(|past| Assert(CheckId(past), (&i * &w + &j + past).indexes(&h * &w))).collect();
    let mut body = counted(0, "i", &h, counted(1, "j", &w, checks).into()).to_vec();
    body.push(Assert(CheckId(2), i.equals(&h)));
    let solution = solve(&Program { body }, &Facts::default().with(&(h.above(0) & w.above(0))));
    assert_eq!(solution.open.keys().collect::<Vec<_>>(), [&CheckId(1)]);
    assert_eq!(solution.invariants[&LoopId(0)], [i.at_least(0), i.at_most(&h)]);
    assert_eq!(solution.invariants[&LoopId(1)], [j.at_least(0), j.at_most(&w)]);
}

#[test]
fn relates_a_counter_to_the_loop_that_feeds_it() {
    let [kept, n, data] = ["kept", "n", "data"].map(Size::named);
    let keep = vec![Assert(CheckId(0), kept.indexes(&n)), Assign(Symbol::named("kept"), &kept + 1)];
    let filter = vec![Havoc(Symbol::named("data")), If(data.above(0), keep, vec![Continue])];
    let mut body = vec![Assign(Symbol::named("kept"), Size::ZERO)];
    body.extend(counted(0, "i", &n, filter));
    body.push(Assert(CheckId(1), kept.below(&n)));
    let solution = solve(&Program { body }, &Facts::default().with(&n.at_least(0)));
    assert_eq!(solution.open.keys().collect::<Vec<_>>(), [&CheckId(1)]);
}

const VARIABLES: [&str; 3] = ["x", "y", "z"];

fn any_size(rng: &mut Rng) -> Size {
    let [a, b] = [(); 2].map(|()| Size::named(["x", "y", "z", "n"][rng.usize(..4)]));
    let constant = rng.i32(-2..=2);
    match rng.u8(..8) {
        0 | 1 => constant.into(),
        2 => a - b + constant,
        3 => a * b,
        4 => a.div_floor(2),
        _ => a + constant,
    }
}

fn any_cond(rng: &mut Rng) -> Cond {
    [Size::below, Size::at_most, Size::at_most, Size::differs][rng.usize(..4)](&any_size(rng), any_size(rng))
}

fn any_block(rng: &mut Rng, depth: u32, ids: &mut usize) -> Vec<Statement> {
    let mut block = Vec::new();
    for _ in 0..rng.u8(1..5) {
        let variable = VARIABLES[rng.usize(..3)];
        *ids += 1;
        let id = *ids;
        match rng.u8(..if depth == 0 { 8 } else { 13 }) {
            0..=2 => block.push(Assign(Symbol::named(variable), any_size(rng))),
            3..=5 => block.push(Assert(CheckId(id), any_cond(rng))),
            6 => block.push(if rng.bool() { Havoc(Symbol::named(variable)) } else { Assume(any_cond(rng)) }),
            7 => block.push(If(any_cond(rng), vec![if rng.bool() { Break } else { Continue }], Vec::new())),
            8 | 9 => block.push(If(any_cond(rng), any_block(rng, depth - 1, ids), any_block(rng, depth - 1, ids))),
            _ => block.extend(counted(id, variable, &any_size(rng), any_block(rng, depth - 1, ids))),
        }
    }
    block
}

/// One concrete run, which checks the solution's claims as it goes.
struct Run<'a> {
    values: BTreeMap<Symbol, i128>,
    solution: &'a Solution,
    rng: &'a mut Rng,
    fuel: u32,
    confirmed: usize,
}

impl Run<'_> {
    fn holds(&self, cond: &Cond) -> Option<bool> {
        cond.evaluate(&|symbol| self.values.get(symbol).copied())
    }

    /// `None` when the run ends, else the jump that leaves the block, if any.
    fn block<'s>(&mut self, block: &'s [Statement]) -> Option<Option<&'s Statement>> {
        for statement in block {
            self.fuel = self.fuel.checked_sub(1)?;
            match statement {
                Assign(variable, size) => {
                    let value =
                        size.evaluate(&|symbol| self.values.get(symbol).copied()).filter(|v| v.abs() < 1 << 40)?;
                    self.values.insert(variable.clone(), value);
                }
                Havoc(variable) => drop(self.values.insert(variable.clone(), self.rng.i128(-4..=4))),
                Assume(cond) => self.holds(cond)?.then_some(())?,
                Assert(id, cond) if self.solution.open.contains_key(id) => self.holds(cond)?.then_some(())?,
                Assert(id, cond) => {
                    assert!(self.holds(cond)?, "{id:?} fails at {:?}", self.values);
                    self.confirmed += 1;
                }
                If(cond, then, otherwise) => {
                    if let Some(jump) = self.block(if self.holds(cond)? { then } else { otherwise })? {
                        return Some(Some(jump));
                    }
                }
                Statement::Loop { id, cond, body, step } => loop {
                    assert!(
                        self.holds(&Cond::all(self.solution.invariants[id].clone()))?,
                        "{id:?} at {:?}",
                        self.values
                    );
                    if !self.holds(cond)? || self.block(body)? == Some(&Break) {
                        break;
                    }
                    self.block(step)?;
                },
                Break | Continue => return Some(Some(statement)),
            }
        }
        Some(None)
    }
}

#[test]
fn no_run_breaks_a_proved_assertion_or_an_invariant() {
    let (rng, mut confirmed) = (&mut Rng::with_seed(1), 0);
    let facts = Facts::default().with(&Size::named("n").at_least(0));
    for _ in 0..600 {
        let program = Program { body: any_block(rng, 3, &mut 0) };
        let solution = &solve(&program, &facts);
        for n in (0..20).map(|run| run % 5) {
            let mut values: BTreeMap<_, _> = VARIABLES.map(|name| (Symbol::named(name), rng.i128(-3..=3))).into();
            values.insert(Symbol::named("n"), n);
            let mut run = Run { values, solution, rng, fuel: 300, confirmed: 0 };
            run.block(&program.body);
            confirmed += run.confirmed;
        }
    }
    assert!(confirmed > 1000, "only {confirmed} proved assertions were reached");
}
