//! What one trip of a loop does to its integer scalars, for the search for invariants that the domains cannot hold.
//!
//! Contents are only followed where nothing overflows. So a walk that records relations supposes that each carried
//! integer stays well inside its type, and is worth nothing until that has been proved as well.

use std::collections::BTreeSet;

use tensorproof_domains::size::{Cond, Facts, Size};
use tensorproof_domains::{Interval, Lattice};
use tensorproof_ir::DType;
use tensorproof_ir::report::{Note, Site};
use tensorproof_ir::stage::Tensor;
use tensorproof_operators::{Result, Stop};

use super::carried::Carried;
use super::machine::Symbolic;

#[derive(Default)]
pub struct Loops {
    /// What is supposed of carried integers. Without it, no relation is recorded.
    pub headroom: Option<Headroom>,
    /// Whether some loop carries an integer that does not move by the same step on every trip.
    pub are_vague: bool,
    /// Whether a loop was given up after something had been supposed of it.
    pub was_abandoned: bool,
    /// Whether the search for invariants went without Z3, and left something open.
    pub lack_solver: bool,
    pub relations: Vec<Relation>,
}

/// What a type must have room for.
#[derive(Clone, Copy)]
pub enum Headroom {
    Sums,
    Products,
}

/// Each list of sizes has the number of trips so far, and then the carried scalars.
pub struct Relation {
    /// The first stage of the body.
    pub start: usize,
    /// Symbols that the trips read and do not change.
    pub parameters: Vec<Size>,
    /// Into the first trip, and from one trip into the next.
    pub steps: [Transition; 2],
    pub in_body: Instance,
    pub after_loop: Instance,
}

pub struct Transition {
    pub facts: Facts,
    pub state: Vec<Size>,
    /// Whether a trip follows.
    pub goes_on: Cond,
    /// What was supposed of the state.
    pub supposed: Cond,
}

/// The state as some part of the graph sees it.
pub struct Instance {
    /// A condition on a symbol of its own, which the facts imply only in that part.
    pub mark: Cond,
    pub state: Vec<Size>,
}

impl Loops {
    pub fn advice(&self) -> Option<Note> {
        let message =
            "Z3 may find the invariant that a loop lacks: put `z3` on PATH (`pip install z3-solver`) or pass --solver";
        self.lack_solver.then(|| Note { site: Site::default(), message: message.into() })
    }

    /// The values that a carried scalar is taken to have.
    pub fn limits(&self, dtype: DType) -> Interval {
        let bits = match self.headroom {
            Some(Headroom::Sums) if dtype.bits() >= 16 => dtype.bits() - 5,
            Some(Headroom::Products) if dtype.bits() >= 16 => dtype.bits() / 2 - 2,
            _ => return dtype.limits().unwrap_or(Interval::ALL),
        };
        dtype.limits().unwrap_or(Interval::ALL).meet(&Interval::new(-(1 << bits), 1 << bits))
    }
}

/// Marks the facts from here on as those under which the carried tensors are these.
pub(super) fn instance(
    machine: &mut Symbolic,
    guess: &[Carried],
    trips: &Size,
    tensors: &[Tensor],
) -> Result<Instance> {
    let state = state(machine, guess, trips, tensors)?;
    Ok(Instance { mark: machine.free_size("reached", Interval::at_least(1)).at_least(1), state })
}

pub(super) fn transition(
    machine: &mut Symbolic,
    guess: &[Carried],
    trips: &Size,
    tensors: &[Tensor],
    goes_on: Cond,
) -> Result<Transition> {
    let state = state(machine, guess, trips, tensors)?;
    let vague =
        guess.iter().filter(|carried| carried.is_scalar()).zip(&state[1..]).filter(|(scalar, _)| scalar.is_vague());
    let supposed =
        Cond::all(vague.map(|(scalar, size)| size.within(machine.analysis.loops.limits(scalar.initial.dtype))));
    Ok(Transition { facts: machine.analysis.facts.clone(), state, goes_on, supposed })
}

fn state(machine: &mut Symbolic, guess: &[Carried], trips: &Size, tensors: &[Tensor]) -> Result<Vec<Size>> {
    let scalars = guess.iter().zip(tensors).filter(|(carried, _)| carried.is_scalar());
    let value = |(_, tensor)| machine.symbolise(tensor)?.pop().ok_or(Stop::Halt);
    std::iter::once(Ok(trips.clone())).chain(scalars.map(value)).collect()
}

pub(super) fn record(
    machine: &mut Symbolic,
    start: usize,
    steps: [Transition; 2],
    in_body: Instance,
    after_loop: Instance,
) {
    let mut symbols = BTreeSet::new();
    for Transition { facts, state, goes_on, .. } in &steps {
        symbols.extend(state.iter().flat_map(Size::symbols).chain(goes_on.symbols()));
        // The facts of a trip also tie the dims to what it reads.
        symbols.extend(facts.conditions_on(&symbols).iter().flat_map(Cond::symbols).collect::<Vec<_>>());
    }
    symbols.retain(|symbol| !machine.varies_since(start, &BTreeSet::from([symbol.clone()])));
    let parameters = symbols.into_iter().map(Size::from).collect();
    machine.analysis.loops.relations.push(Relation { start, parameters, steps, in_body, after_loop });
}
