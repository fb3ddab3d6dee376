//! If: prunes the dead arm, or analyses each under its condition and joins them.

use tensorproof_domains::Lattice;
use tensorproof_domains::size::{Cond, Size};
use tensorproof_ir::stage::{Definition, Expr, Index, Tensor};
use tensorproof_operators::{Arm, Machine, Result, Sequence, Stop, Value};

use super::machine::Symbolic;

pub fn analyse(machine: &mut Symbolic, flag: &Tensor, arm: &mut Arm) -> Result<Vec<Value>> {
    let cond = machine.truth(flag)?;
    for (taken, side) in [(true, cond.clone()), (false, !cond.clone())] {
        if machine.analysis.case.contains(&side) || machine.proves(&side) {
            return arm(machine, taken);
        }
    }
    let mut run = |machine: &mut Symbolic, taken: bool, side: Cond| {
        let outer = machine.enter(&side);
        let outputs = arm(machine, taken);
        let passed = machine.leave(outer);
        outputs.map(|outputs| (outputs, passed))
    };
    let (then, then_passed) = run(machine, true, cond.clone())?;
    let (otherwise, otherwise_passed) = run(machine, false, !cond.clone())?;
    let (then_dead, otherwise_dead) = (then_passed == Cond::FALSE, otherwise_passed == Cond::FALSE);
    if then_dead && otherwise_dead {
        machine.dead = true;
        return Err(Stop::Halt);
    }
    machine.assume(cond.clone().implies(then_passed) & (cond.clone() | otherwise_passed));
    if then_dead || otherwise_dead {
        return Ok(if then_dead { otherwise } else { then });
    }
    then.iter().zip(&otherwise).map(|(a, b)| join(machine, &cond, a, b)).collect()
}

fn join(machine: &mut Symbolic, cond: &Cond, a: &Value, b: &Value) -> Result<Value> {
    let alike = |x: &[Tensor], y: &[Tensor]| x.len() == y.len() && x.iter().zip(y).all(|(x, y)| x.rank() == y.rank());
    Ok(match (a, b) {
        _ if a == b => a.clone(),
        (Value::Unknown, _) | (_, Value::Unknown) => Value::Unknown,
        (Value::Tensor(x), Value::Tensor(y)) if x.rank() == y.rank() => {
            Value::Tensor(join_tensors(machine, cond, x, y)?)
        }
        (Value::Sequence(Sequence::List(dtype, x)), Value::Sequence(Sequence::List(_, y))) if alike(x, y) => {
            let items = x.iter().zip(y).map(|(x, y)| join_tensors(machine, cond, x, y));
            Value::Sequence(Sequence::List(*dtype, items.collect::<Result<_>>()?))
        }
        _ => if machine.decide(cond)? { a } else { b }.clone(),
    })
}

fn join_tensors(machine: &mut Symbolic, cond: &Cond, a: &Tensor, b: &Tensor) -> Result<Tensor> {
    if a.dtype != b.dtype {
        return Err(Stop::Invalid(format!("one branch gives {} and the other {}", a.dtype, b.dtype)));
    }
    let dim = |(x, y): (&Size, &Size)| match () {
        () if machine.proves(&cond.clone().implies(x.equals(y))) => y.clone(),
        () if machine.proves(&(cond.clone() | x.equals(y))) => x.clone(),
        () => cond.select(x, y),
    };
    let shape: Vec<_> = a.shape.iter().zip(&*b.shape).map(dim).collect();
    if a.shape == b.shape && machine.contents.of(a.id).is_some() && machine.contents.of(b.id).is_some() {
        let at = Index::new(a.rank());
        return machine.define(a.dtype, shape, Definition::Map(Expr::guard(cond.clone(), a.at(&at), b.at(&at))));
    }
    // The bounds of each arm hold in the runs that take it, so their join holds in all.
    if a.dtype.is_integer() {
        return machine.define(a.dtype, shape, Definition::Drawn(vec![a.clone(), b.clone()]));
    }
    machine.draw(shape, &[a, b])
}

impl Symbolic<'_> {
    /// The condition that a `bool` of one element stands for.
    pub fn truth(&mut self, flag: &Tensor) -> Result<Cond> {
        let size = self.ints(flag)?.pop().ok_or_else(|| Stop::Invalid("the condition is empty".into()))?;
        Ok(match self.contents.of(flag.id).and_then(|elements| elements.first()) {
            Some(super::element::Element::Bool(cond)) => cond.clone(),
            _ => size.at_least(1),
        })
    }

    /// A tensor with elements of the sources. It keeps their numeric ranges only, since their symbolic
    /// bounds may speak of one branch or one trip.
    pub fn draw(&mut self, shape: Vec<Size>, sources: &[&Tensor]) -> Result<Tensor> {
        let tensor =
            self.define(sources[0].dtype, shape, Definition::Drawn(sources.iter().copied().cloned().collect()))?;
        let analysis = &mut self.analysis;
        let ranges = sources.iter().map(|source| analysis.values.range(source.id));
        if let Some(range) = ranges.reduce(|a, b| a.join(&b)) {
            analysis.values.set(tensor.id, range);
        }
        Ok(tensor)
    }
}
