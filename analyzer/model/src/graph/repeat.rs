//! Loops: short ones are unrolled, and the rest get an invariant over a symbolic trip.
//!
//! The invariant bounds each carried dim and integer scalar by its start plus the trip times a
//! constant drift, and each carried tensor's values by a widened range. It is guessed, then checked
//! by running the body on it; runs on a failed guess leave no obligations behind.

use tensorproof_domains::fixpoint::Ascent;
use tensorproof_domains::float::FloatRange;
use tensorproof_domains::size::{Cond, Size};
use tensorproof_domains::{Budget, Interval, Lattice};
use tensorproof_ir::Rule;
use tensorproof_ir::stage::{Definition, Expr, Index, Tensor};
use tensorproof_operators::{Body, Iteration, Machine, Result, Sequence, Stop, Trips, Value};

use super::carried::Carried;
use super::machine::Symbolic;
use super::relation::{self, Instance, Transition};
use super::{Analysis, LARGEST_SIZE};

const UNROLLED_TRIPS: Budget = Budget::new(32, "unrolled trips of a loop");
const EXTRA_STAGES: Budget = Budget::new(100_000, "stages for following a loop trip by trip");
const ROUNDS: Budget = Budget::new(64, "guesses at a loop's invariant");
const WIDENING_DELAY: usize = 2;
/// A widened range that reaches past this is worth replacing by counting trips.
const USELESS_BOUND: f64 = 6e4;

type Outcome = (Vec<Value>, Vec<Tensor>);

pub fn analyse(machine: &mut Symbolic, trips: &Trips, state: Vec<Value>, body: &mut Body) -> Result<Outcome> {
    let going = trips.going.as_ref().map_or(Ok(Cond::TRUE), |flag| machine.truth(flag))?;
    let most = trips.most.as_ref().map(|most| machine.simplify(most));
    let mut looped = Loop { trips, going, most, body, start: machine.analysis.plan.steps.len() };
    machine.nest.enter(machine.work);
    let outcome = looped.unroll(machine, state.clone()).transpose().unwrap_or_else(|| {
        looped.by_invariant(machine, state).inspect_err(|_| machine.analysis.loops.was_abandoned = true)
    });
    machine.nest.leave();
    outcome
}

struct Loop<'a, 'b> {
    trips: &'a Trips,
    /// Whether the first trip is wanted.
    going: Cond,
    most: Option<Size>,
    body: &'a mut Body<'b>,
    /// The first stage of the body.
    start: usize,
}

/// One run of the body on a guess.
struct Round {
    stable: bool,
    /// The ranges of the state after the trip.
    ranges: Vec<FloatRange>,
    /// Whether the trip asks for another, over the trip's symbol, where that can be said.
    again: Option<Cond>,
    iteration: Iteration,
    /// The scalars before the trip and what it makes of them, if relations are recorded.
    relation: Option<(Instance, Transition)>,
}

impl Loop<'_, '_> {
    /// Runs trip by trip, as long as it is certain whether another follows.
    fn unroll(&mut self, machine: &mut Symbolic, mut state: Vec<Value>) -> Result<Option<Outcome>> {
        let certain = |machine: &Symbolic, cond: &Cond| machine.proves(cond) || machine.proves(&!cond.clone());
        let limit = self.most.as_ref().and_then(Size::as_constant);
        if self.most.is_some() && limit.is_none()
            || self.trips.going.is_none() && limit > Some(UNROLLED_TRIPS.steps as i128)
        {
            return Ok(None);
        }
        let (checkpoint, work) = (machine.checkpoint(), machine.work);
        let outer = machine.enter(&Cond::TRUE);
        let (mut going, mut results) = (self.going.clone(), Vec::new());
        let finished = loop {
            if limit == Some(results.len() as i128) || machine.proves(&!going.clone()) {
                break Ok(true);
            }
            if !certain(machine, &going)
                || !UNROLLED_TRIPS.covers(results.len() + 1)
                || !EXTRA_STAGES.covers(machine.work - work)
                || machine.nest.is_spent(machine.work)
            {
                break Ok(false);
            }
            let trip = (self.body)(machine, &results.len().into(), state.clone()).and_then(|iteration| {
                going = iteration.going.as_ref().map_or(Ok(Cond::TRUE), |flag| machine.truth(flag))?;
                Ok(iteration)
            });
            match trip {
                Ok(iteration) => {
                    state = iteration.state;
                    results.push(iteration.results);
                }
                Err(stop) => break Err(stop),
            }
        };
        let passed = machine.leave(outer);
        if finished == Ok(false) {
            machine.roll_back(&checkpoint);
            return Ok(None);
        }
        if passed == Cond::FALSE {
            machine.dead = true
        } else {
            machine.assume(passed)
        }
        finished?;
        let Some(first) = results.first() else { return self.without_trips(machine, state).map(Some) };
        let stacked = (0..first.len())
            .map(|position| stack(machine, &results.iter().map(|trip| trip[position].clone()).collect::<Vec<_>>()));
        Ok(Some((state, stacked.collect::<Result<_>>()?)))
    }

    fn without_trips(&self, machine: &mut Symbolic, state: Vec<Value>) -> Result<Outcome> {
        let empty = self.trips.empty_results.iter().map(|(dtype, shape)| {
            machine.define(*dtype, [&[Size::ZERO], &shape[..]].concat(), Definition::Map(Expr::number(*dtype, 0.0)))
        });
        Ok((state, empty.collect::<Result<_>>()?))
    }

    fn by_invariant(&mut self, machine: &mut Symbolic, mut state: Vec<Value>) -> Result<Outcome> {
        let trip = machine.in_loop(self.start, |machine| machine.free_size("trip", Interval::new(0, LARGEST_SIZE)));
        self.stack_growing_lists(machine, &trip, &mut state)?;
        let carried = state.iter().flat_map(Value::tensors).map(|tensor| Carried::new(machine, tensor));
        let mut guess = carried.collect::<Result<Vec<_>>>()?;
        let initial: Vec<_> = guess.iter().map(|carried| carried.range).collect();
        let (checkpoint, mut again) = (machine.checkpoint(), None);
        let mut run = |this: &mut Self, machine: &mut Symbolic, guess: &mut Vec<Carried>| {
            machine.roll_back(&checkpoint);
            let round = this.try_guess(machine, &trip, &state, guess, again.as_ref())?;
            // What a trip says of the next holds only if the guess that it ran on does.
            let within =
                round.stable && guess.iter().zip(&round.ranges).all(|(carried, next)| next.leq(&carried.range));
            if within {
                again = round.again.clone();
            }
            Ok::<_, Stop>((round, within))
        };
        let ascend = |delay| initial.iter().map(|range| Ascent::new(*range, delay)).collect::<Vec<_>>();
        let grow = |guess: &mut [Carried], ascents: &mut [Ascent<FloatRange>], ranges: &[FloatRange]| {
            for ((carried, ascent), next) in guess.iter_mut().zip(ascents).zip(ranges) {
                ascent.include(next);
                carried.range = *ascent.value();
            }
        };
        let (is_spent, label) = (machine.nest.is_spent(machine.work), machine.label());
        let mut ascents = ascend(if is_spent { 0 } else { WIDENING_DELAY });
        if is_spent {
            grow(&mut guess, &mut ascents, machine.nest.last_invariant(label.clone()));
        }
        let mut rounds = 0;
        let mut round = loop {
            let (round, within) = run(self, machine, &mut guess)?;
            if within {
                break round;
            }
            rounds += 1;
            if !ROUNDS.covers(rounds + 1) {
                return Err(Stop::Unsupported("no invariant was found for the loop".into()));
            }
            grow(&mut guess, &mut ascents, &round.ranges);
        };
        *machine.nest.last_invariant(label) = guess.iter().map(|carried| carried.range).collect();
        if machine.nest.is_spent(machine.work) {
            return self.finish(machine, &trip, &state, &guess, round);
        }
        // The start joined with one trip from an invariant is an invariant too, and usually a tighter one.
        let widened = ascents.iter().any(Ascent::was_widened);
        if widened || round.again.as_ref().is_some_and(|again| *again != Cond::TRUE) {
            for ((carried, initial), next) in guess.iter_mut().zip(&initial).zip(&round.ranges) {
                carried.range = initial.join(next);
            }
            round = run(self, machine, &mut guess)?.0;
        }
        // Without widening, `n` rounds cover the states before the first `n` trips, which is all of a bounded loop.
        let cost = machine.analysis.plan.steps.len() - checkpoint.steps + 1;
        let most = self.most.as_ref().and_then(|most| usize::try_from(machine.bounds(most).high()?).ok());
        let Analysis { ledger, plan, values, .. } = &machine.analysis;
        let ends =
            round.iteration.state.iter().flat_map(Value::tensors).filter_map(|next| values.hull(plan, next.id).range);
        let is_too_wide = ledger.open_since(&checkpoint.fork).any(|open| open.rule != Rule::Shape)
            || ends.flat_map(|(low, high)| [low, high]).any(|end| end.to_f64().abs() > USELESS_BOUND);
        if let Some(most) = most.filter(|most| widened && is_too_wide && EXTRA_STAGES.covers(most.saturating_mul(cost)))
        {
            let mut ascents = ascend(usize::MAX);
            guess.iter_mut().zip(&initial).for_each(|(carried, initial)| carried.range = *initial);
            for _ in 0..most {
                let within;
                (round, within) = run(self, machine, &mut guess)?;
                if within {
                    break;
                }
                grow(&mut guess, &mut ascents, &round.ranges);
            }
        }
        if !round.stable {
            return Err(Stop::Unsupported("no invariant was found for the loop".into()));
        }
        self.finish(machine, &trip, &state, &guess, round)
    }

    /// A list that a trip makes longer is carried as a stack, whose length is a dim like any other.
    fn stack_growing_lists(&mut self, machine: &mut Symbolic, trip: &Size, state: &mut [Value]) -> Result<()> {
        if !state.iter().any(|value| matches!(value, Value::Sequence(Sequence::List(..)))) {
            return Ok(());
        }
        let (checkpoint, outer) = (machine.checkpoint(), machine.enter(&self.admits(trip)));
        let next = machine.in_loop(self.start, |machine| (self.body)(machine, trip, state.to_vec()));
        machine.leave(outer);
        let next = next?.state;
        let items = next.iter().flat_map(Value::tensors).flat_map(|item| item.shape.iter());
        if machine.varies_since(self.start, &items.flat_map(Size::symbols).collect()) {
            return Err(Stop::Unsupported("the loop builds a sequence whose items differ in shape".into()));
        }
        machine.roll_back(&checkpoint);
        for (value, next) in state.iter_mut().zip(next) {
            let (Value::Sequence(Sequence::List(_, items)), Some(item)) = (&*value, next.tensors().last()) else {
                continue;
            };
            if items.is_empty() && matches!(next, Value::Sequence(Sequence::List(..))) {
                let shape = [&[Size::ZERO], &item.shape[..]].concat();
                *value = Value::Sequence(Sequence::Stack(machine.define(
                    item.dtype,
                    shape,
                    Definition::Drawn(Vec::new()),
                )?));
            } else if items.len() != next.tensors().len() && items.iter().all(|other| other.shape == item.shape) {
                *value = Value::Sequence(Sequence::Stack(stack(machine, items)?));
            }
        }
        Ok(())
    }

    fn admits(&self, trip: &Size) -> Cond {
        self.going.clone() & self.most.as_ref().map_or(Cond::TRUE, |most| trip.below(most))
    }

    /// Runs the body on the guess, and loosens each drift that the trip does not keep.
    fn try_guess(
        &mut self,
        machine: &mut Symbolic,
        trip: &Size,
        state: &[Value],
        guess: &mut [Carried],
        again: Option<&Cond>,
    ) -> Result<Round> {
        let asked = again.map_or(Cond::TRUE, |again| at_trip(again, trip, &(trip - 1)));
        let asked = if machine.proves(&at_trip(&asked, trip, &Size::ZERO)) { asked } else { trip.equals(0) | asked };
        let outer = machine.enter(&(self.admits(trip) & asked));
        let round = machine.in_loop(self.start, |machine| {
            let before = guess.iter().map(|carried| carried.before(machine, trip, None)).collect::<Result<Vec<_>>>()?;
            let in_body = machine
                .analysis
                .loops
                .headroom
                .map(|_| relation::instance(machine, guess, trip, &before))
                .transpose()?;
            let mut iteration = (self.body)(machine, trip, with_tensors(state, &before))?;
            for (old, new) in state.iter().zip(&mut iteration.state) {
                if let (Value::Sequence(Sequence::Stack(_)), Value::Sequence(Sequence::List(_, items))) = (old, &*new)
                    && !items.is_empty()
                {
                    *new = Value::Sequence(Sequence::Stack(stack(machine, items)?));
                }
            }
            let after = matching_tensors(state, &iteration.state)?;
            machine.analysis.plan.observed.extend(after.iter().map(|tensor| tensor.id));
            let mut stable = true;
            for ((carried, before), after) in guess.iter_mut().zip(&before).zip(&after) {
                stable &= carried.keeps(machine, self.start, trip, before, after)?;
            }
            let again = iteration.going.as_ref().map_or(Ok(Cond::TRUE), |flag| machine.truth(flag))?;
            let goes_on = again.clone() & self.admits(&(trip + 1));
            let step = in_body
                .as_ref()
                .map(|_| relation::transition(machine, guess, &(trip + 1), &after, goes_on))
                .transpose()?;
            let again =
                if machine.proves(&again) && !again.symbols().iter().any(|symbol| Some(symbol) == trip.as_symbol()) {
                    Cond::TRUE
                } else {
                    again
                };
            let mut others = again.symbols();
            others.retain(|symbol| Some(symbol) != trip.as_symbol());
            for result in &mut iteration.results {
                result.shape = result.shape.iter().map(|dim| machine.simplify(dim)).collect();
            }
            let ranges = after.iter().map(|after| machine.analysis.values.range(after.id)).collect();
            Ok(Round {
                stable,
                ranges,
                again: (!machine.varies_since(self.start, &others)).then_some(again),
                iteration,
                relation: in_body.zip(step),
            })
        });
        machine.leave(outer);
        round
    }

    fn finish(
        &self,
        machine: &mut Symbolic,
        trip: &Size,
        state: &[Value],
        guess: &[Carried],
        round: Round,
    ) -> Result<Outcome> {
        machine.analysis.loops.are_vague |= guess.iter().any(Carried::is_vague);
        let initial: Vec<_> = guess.iter().map(|carried| carried.initial.clone()).collect();
        let entry = |_| relation::transition(machine, guess, &Size::ZERO, &initial, self.admits(&Size::ZERO));
        let entry = round.relation.as_ref().map(entry).transpose()?;
        let count = self.trip_count(machine, trip, round.again.as_ref());
        let after = matching_tensors(state, &round.iteration.state)?;
        let last = guess.iter().zip(&after).map(|(carried, after)| carried.before(machine, &count, Some(after)));
        let last = last.collect::<Result<Vec<_>>>()?;
        if let Some(((in_body, step), entry)) = round.relation.zip(entry) {
            let after_loop = relation::instance(machine, guess, &count, &last)?;
            relation::record(machine, self.start, [entry, step], in_body, after_loop);
        }
        let mut results = Vec::new();
        for (position, result) in round.iteration.results.iter().enumerate() {
            let empty = self.trips.empty_results.get(position).map_or(&result.shape[..], |(_, shape)| shape);
            if empty.len() != result.rank() && !machine.decide(&count.above(0))? {
                return self.without_trips(machine, state.to_vec());
            }
            let mut shape = vec![count.clone()];
            for (axis, mut dim) in result.shape.iter().cloned().enumerate() {
                if machine.varies_since(self.start, &dim.symbols()) {
                    let message = format!("a result's size, {dim}, must be the same on every trip");
                    let obligation = machine.obligation(Rule::Shape, message);
                    machine.analysis.ledger.enter(obligation);
                    dim = machine.free_size("item_size", Interval::new(0, LARGEST_SIZE));
                }
                shape.push(empty.get(axis).map_or(dim.clone(), |empty| count.above(0).select(&dim, empty)));
            }
            results.push(machine.draw(shape, &[result])?);
        }
        Ok((with_tensors(state, &last), results))
    }

    fn trip_count(&self, machine: &mut Symbolic, trip: &Size, again: Option<&Cond>) -> Size {
        if let (Some(most), Some(&Cond::TRUE)) = (&self.most, again) {
            return machine.simplify(&self.going.select(most, &Size::ZERO));
        }
        let count = machine.free_size("trip_count", Interval::new(0, LARGEST_SIZE));
        let exhausted = self.most.as_ref().map_or(Cond::FALSE, |most| count.equals(most));
        machine.assume(self.most.as_ref().map_or(Cond::TRUE, |most| count.at_most(most)));
        machine.assume(self.admits(&Size::ZERO).implies(count.above(0)));
        machine.assume(self.going.clone() | count.equals(0));
        if let Some(again) = again {
            machine.assume(count.at_most(1) | at_trip(again, trip, &(&count - 2)));
            machine.assume(count.equals(0) | exhausted | !at_trip(again, trip, &(&count - 1)));
        }
        machine.simplify(&count)
    }
}

impl Symbolic<'_> {
    fn label(&self) -> String {
        self.node.map(|node| self.analysis.plan.nodes[node].label.clone()).unwrap_or_default()
    }

    fn in_loop<T>(&mut self, start: usize, work: impl FnOnce(&mut Self) -> T) -> T {
        if self.symbolic_trips == 0 {
            self.symbols.loop_start = start;
        }
        self.symbolic_trips += 1;
        let result = work(self);
        self.symbolic_trips -= 1;
        result
    }
}

fn at_trip(cond: &Cond, trip: &Size, value: &Size) -> Cond {
    cond.substitute(&|symbol| (Some(symbol) == trip.as_symbol()).then(|| value.clone()))
}

/// The items along a new first axis.
fn stack(machine: &mut Symbolic, items: &[Tensor]) -> Result<Tensor> {
    let first = items.first().ok_or_else(changes_type)?;
    for item in items {
        let same = Cond::all(item.shape.iter().zip(&*first.shape).map(|(a, b)| a.equals(b)));
        let message = || format!("one trip gives shape {:?} and another {:?}", first.shape, item.shape);
        machine.require(
            Rule::Shape,
            same & (item.rank() == first.rank() && item.dtype == first.dtype).into(),
            &message,
        )?;
    }
    let at = Index::new(first.rank() + 1);
    let loads = items.iter().map(|item| item.at(&at[1..])).enumerate();
    let chosen = loads
        .rev()
        .reduce(|(_, later), (position, load)| (position, Expr::guard(at[0].at_most(position), load, later)));
    let definition = chosen.map_or(Definition::Unknown, |(_, expr)| Definition::Map(expr));
    machine.define(first.dtype, [&[items.len().into()], &first.shape[..]].concat(), definition)
}

/// The values with their tensors replaced, in order.
fn with_tensors(values: &[Value], tensors: &[Tensor]) -> Vec<Value> {
    let mut tensors = tensors.iter().cloned();
    let mut next = |old: &Tensor| tensors.next().unwrap_or_else(|| old.clone());
    let replace = |value: &Value| match value {
        Value::Tensor(tensor) => Value::Tensor(next(tensor)),
        Value::Sequence(Sequence::Stack(tensor)) => Value::Sequence(Sequence::Stack(next(tensor))),
        Value::Sequence(Sequence::List(dtype, items)) => {
            Value::Sequence(Sequence::List(*dtype, items.iter().map(&mut next).collect()))
        }
        other => other.clone(),
    };
    values.iter().map(replace).collect()
}

/// The tensors of the next state, which must be of the same kinds, types and ranks as the first.
fn matching_tensors(state: &[Value], next: &[Value]) -> Result<Vec<Tensor>> {
    if next.contains(&Value::Unknown) {
        return Err(Stop::Halt);
    }
    let tensors: Vec<_> = next.iter().flat_map(Value::tensors).cloned().collect();
    let kinds =
        |values: &[Value]| -> Vec<_> { values.iter().flat_map(Value::tensors).map(|t| (t.dtype, t.rank())).collect() };
    if kinds(state) == kinds(next) && with_tensors(state, &tensors) == next { Ok(tensors) } else { Err(changes_type()) }
}

fn changes_type() -> Stop {
    Stop::Unsupported("a carried value changes its type or rank from one trip to the next".into())
}
