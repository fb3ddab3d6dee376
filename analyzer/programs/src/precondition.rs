//! Infers a precondition under which open obligations hold. It is offered only if the function is then proved.

use std::collections::BTreeSet;

use tensorproof_c_ir::Function;

use crate::Context;
use crate::logic::{Op, Term};
use crate::prove::{Attempt, Proof, prove};
use crate::site::Site;
use crate::symbolic::{Floats, Goal, Inputs, Premise, Range};

const MOST_ROUNDS: usize = 3;

/// The precondition in ACSL, and the sites that stay open under it.
pub fn infer(
    context: &Context,
    function: &Function,
    first: &Proof,
    inputs: &mut Inputs,
) -> Option<(String, BTreeSet<Site>)> {
    let (mut premises, mut latest): (Vec<Premise>, Option<Proof>) = (Vec::new(), None);
    for _ in 0..MOST_ROUNDS {
        let proof = latest.as_ref().unwrap_or(first);
        let count = premises.len();
        for goal in proof.open.keys().map(|tag| &proof.outcome.claims[*tag].goals[0]) {
            let is_sayable = |premise: &Premise| first.outcome.names.premise(premise).is_some();
            let found: Vec<Premise> = premises_of(goal).into_iter().filter(is_sayable).collect();
            let needs_sizes = latest.is_some() || found.iter().any(has_products);
            let sizes =
                goal.nest.iter().filter_map(|(_, count)| Some(Premise::Holds(count.filter(|_| needs_sizes)?.above(0))));
            sizes.filter(is_sayable).chain(found).for_each(|premise| add(premise, &mut premises));
        }
        if premises.len() == count {
            break;
        }
        let attempt = Attempt {
            floats: Floats::Machine,
            premises: &premises,
            broken: &BTreeSet::new(),
            patience: Attempt::HASTY,
        };
        latest = Some(prove(context, Some(function), attempt, inputs));
    }
    let mut proof = latest?;
    if proof.is_vacuous() || context.deadline().has_passed() {
        return None;
    }
    let open = proof.obligations().filter(|(_, is_proved)| !is_proved).map(|(site, _)| site.clone()).collect();
    let words: Option<Vec<String>> = premises.iter().map(|premise| first.outcome.names.premise(premise)).collect();
    let enclose = |text: String| if text.contains("||") { format!("({text})") } else { text };
    Some((words?.into_iter().map(enclose).collect::<Vec<_>>().join(" && "), open))
}

fn has_products(premise: &Premise) -> bool {
    let sides = match premise {
        Premise::Holds(formula) => formula.children(),
        Premise::Valid(range, _) => vec![range.bytes],
    };
    sides.iter().any(|side| side.polynomial().degree() > 1)
}

/// What the goal asks at the ends of the loops around it.
fn premises_of(goal: &Goal) -> Vec<Premise> {
    let indices: Vec<(Term, Term)> =
        goal.nest.iter().filter_map(|(counter, count)| Some((*counter, (*count)?))).collect();
    if let Some((range, writes)) = goal.access.filter(|(range, _)| range.start.block.as_int().is_none()) {
        return Vec::from_iter(range.swept(&indices).map(|range| Premise::Valid(range, writes)));
    }
    let worst = |part: Term| match part.operands_of(Op::NonNegative) {
        Some(side) => Some(
            indices
                .iter()
                .rev()
                .try_fold(side[0], |side, (index, count)| side.extreme(*index, *count, false))?
                .at_least(0),
        ),
        None => Some(part),
    };
    goal.formula.conjuncts().into_iter().filter_map(worst).filter(|part| !part.is(false)).map(Premise::Holds).collect()
}

/// Of two premises that differ by a constant, only the stronger is kept.
fn add(premise: Premise, premises: &mut Vec<Premise>) {
    let further = |a: Term, b: Term| (a - b).as_int().map(|gap| if gap > 0 { a } else { b });
    let merged = |known: &Premise| match (*known, premise) {
        (Premise::Valid(a, x), Premise::Valid(b, y)) if a.start.block == b.start.block => {
            let offset = -further(-a.start.offset, -b.start.offset)?;
            Some(Premise::Valid(
                Range { start: a.start.plus(offset - a.start.offset), bytes: further(a.end(), b.end())? - offset },
                x || y,
            ))
        }
        (Premise::Holds(a), Premise::Holds(b)) if a != b => Some(Premise::Holds(
            (-further(-a.operands_of(Op::NonNegative)?[0], -b.operands_of(Op::NonNegative)?[0])?).at_least(0),
        )),
        _ => (*known == premise).then_some(premise),
    };
    match premises.iter().enumerate().find_map(|(position, known)| Some((position, merged(known)?))) {
        Some((position, both)) => premises[position] = both,
        None => premises.extend((premise != Premise::Holds(Term::bool(true))).then_some(premise)),
    }
}
