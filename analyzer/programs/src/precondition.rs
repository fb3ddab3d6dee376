//! Infers a precondition under which open obligations hold. It is offered only if the function is then proved.
//!
//! Each open goal says what it needs at the ends of the loops around it. The function is proved again under that, until
//! nothing new is asked. Only then are stronger premises tried: that loops run, and that buffers do not overlap.

use std::collections::BTreeSet;

use tensorproof_c_ir::Function;

use crate::Context;
use crate::logic::{Op, Sort, Term, for_indices};
use crate::prove::{Attempt, Proof, prove};
use crate::prover::{Answer, Effort, Prover, Question};
use crate::site::Site;
use crate::symbolic::{Floats, Goal, Inputs, Names, Premise, Range};

/// For a hint in a finding, and for `infer`.
pub const FEW_ROUNDS: usize = 3;
const MANY_ROUNDS: usize = 7;

pub struct Inferred {
    pub clauses: Vec<String>,
    /// Whether it also needs what different pointers make valid not to overlap.
    pub is_apart: bool,
    /// The sites that stay open under it.
    pub open: BTreeSet<Site>,
}

/// `None` where all that it finds contradicts itself, or the time ran out.
pub fn of_function(context: &Context, function: &Function) -> Option<Inferred> {
    let (mut inputs, none) = (Inputs::default(), BTreeSet::new());
    // Without a precondition most goals are false, so no time is spent on any.
    let first = prove(context, Some(function), Attempt { patience: 1, ..attempt(&[], &none, true) }, &mut inputs);
    if first.open.is_empty() && !context.deadline().has_passed() {
        return Some(Inferred { clauses: Vec::new(), is_apart: false, open: none });
    }
    let (premises, latest) = gather(context, function, &first, &mut inputs, MANY_ROUNDS);
    if let Some(proof) = latest.filter(|proof| proof.obligations().any(|(_, is_proved)| !is_proved)) {
        return conclude(context, &premises, proof, &first.outcome.names);
    }
    // Wrapping that was meant is no longer asked about.
    let mut settle = |premises: &[Premise]| {
        let proof = prove(context, Some(function), attempt(premises, &none, false), &mut inputs);
        conclude(context, premises, proof, &first.outcome.names)
    };
    settle(&without_implied(context, &premises)).filter(|proof| proof.open.is_empty()).or_else(|| settle(&premises))
}

/// A precondition for what a proof left open, as one clause, and the sites that stay open under it.
pub fn hint(
    context: &Context,
    function: &Function,
    first: &Proof,
    inputs: &mut Inputs,
) -> Option<(String, BTreeSet<Site>)> {
    let (premises, proof) = gather(context, function, first, inputs, FEW_ROUNDS);
    let found = conclude(context, &premises, proof?, &first.outcome.names)?;
    let enclose = |text: &String| {
        if ["||", "==>"].iter().any(|operator| text.contains(operator)) { format!("({text})") } else { text.clone() }
    };
    Some((found.clauses.iter().map(enclose).collect::<Vec<_>>().join(" && "), found.open))
}

fn attempt<'a>(premises: &'a [Premise], broken: &'a BTreeSet<Site>, forbids_wrapping: bool) -> Attempt<'a> {
    Attempt { floats: Floats::Machine, premises, broken, patience: Attempt::HASTY, forbids_wrapping }
}

fn conclude(context: &Context, premises: &[Premise], mut proof: Proof, names: &Names) -> Option<Inferred> {
    if proof.is_vacuous() || context.deadline().has_passed() {
        return None;
    }
    let open = proof.obligations().filter(|(_, is_proved)| !is_proved).map(|(site, _)| site.clone()).collect();
    let mut said: Vec<&Premise> = premises.iter().filter(|premise| **premise != Premise::Apart).collect();
    said.sort_by_key(|premise| match premise {
        Premise::Holds(formula) => degree(*formula),
        _ => usize::MAX,
    });
    let clauses = said.into_iter().map(|premise| names.premise(premise)).collect::<Option<_>>()?;
    Some(Inferred { clauses, is_apart: premises.contains(&Premise::Apart), open })
}

/// Also gives the proof under the premises, if there are any.
fn gather(
    context: &Context,
    function: &Function,
    first: &Proof,
    inputs: &mut Inputs,
    rounds: usize,
) -> (Vec<Premise>, Option<Proof>) {
    let (names, is_thorough) = (&first.outcome.names, rounds > FEW_ROUNDS);
    let (mut premises, mut latest): (Vec<Premise>, Option<Proof>) = (Vec::new(), None);
    for _ in 0..rounds {
        let proof = latest.as_ref().unwrap_or(first);
        let goals: Vec<&Goal> = proof.open.keys().map(|tag| &proof.outcome.claims[*tag].goals[0]).collect();
        let before = premises.clone();
        let asked: Vec<Premise> = goals.iter().flat_map(|goal| premises_of(goal, names)).collect();
        let signs: Vec<Premise> =
            asked.iter().flat_map(factors).map(|factor| Premise::Holds(factor.at_least(0))).collect();
        let runs =
            goals.iter().flat_map(|goal| &goal.nest).filter_map(|(_, count)| Some(Premise::Holds((*count)?.above(0))));
        let has_buffers = before.iter().filter(|premise| matches!(premise, Premise::Valid { .. })).count() > 1;
        let apart = (is_thorough && has_buffers && !goals.is_empty()).then_some(Premise::Apart);
        for step in [[signs, asked].concat(), runs.collect(), Vec::from_iter(apart)] {
            if premises == before {
                let sayable =
                    step.into_iter().filter(|premise| *premise == Premise::Apart || names.premise(premise).is_some());
                sayable.for_each(|premise| add(premise, &mut premises));
            }
        }
        if premises == before || context.deadline().has_passed() {
            break;
        }
        latest = Some(prove(context, Some(function), attempt(&premises, &BTreeSet::new(), is_thorough), inputs));
    }
    (premises, latest)
}

fn degree(formula: Term) -> usize {
    formula
        .children()
        .iter()
        .filter(|side| side.sort() != Sort::Bool)
        .map(|side| side.polynomial().degree())
        .max()
        .unwrap_or(usize::MAX - 1)
}

/// The integers that it multiplies with each other. The ends of the loops were chosen as if none were negative.
fn factors(premise: &Premise) -> Vec<Term> {
    let sides = match premise {
        Premise::Holds(formula) => formula.operands_of(Op::NonNegative).unwrap_or_default(),
        Premise::Valid { range, .. } => vec![range.bytes],
        Premise::Text { .. } | Premise::Apart => Vec::new(),
    };
    let products =
        sides.into_iter().flat_map(|side| side.polynomial().parts().to_vec()).filter(|(atoms, _)| atoms.len() > 1);
    products.flat_map(|(atoms, _)| atoms).filter(|atom| atom.sort() == Sort::Int).collect()
}

/// What the goal asks at the ends of the loops around it, or else of each of their iterations.
fn premises_of(goal: &Goal, names: &Names) -> Vec<Premise> {
    let indices: Vec<(Term, Term)> =
        goal.nest.iter().filter_map(|(counter, count)| Some((*counter, (*count)?))).collect();
    let is_sayable = |formula: &Term| names.acsl(*formula).is_some();
    // In a loop, most of the guard only says that the loop runs.
    let when = Term::all(goal.guard.iter().copied().filter(|part| goal.nest.is_empty() && is_sayable(part)));
    if let Some(start) = goal.text.filter(|start| start.block.as_int().is_none()) {
        return vec![Premise::Text { start, when }];
    }
    if let Some((range, writes)) = goal.access.filter(|(range, _)| range.start.block.as_int().is_none()) {
        return Vec::from_iter(range.swept(&indices).map(|range| Premise::Valid { range, writes, when }));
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
    let everywhere = |part: Term| {
        let fresh: Vec<(Term, Term)> =
            indices.iter().map(|(counter, _)| (*counter, Term::fresh("index", Sort::Int.domain()))).collect();
        let bounds: Vec<(Term, Term)> =
            fresh.iter().zip(&indices).map(|((_, index), (_, count))| (*index, count.substitute(&fresh))).collect();
        let used = bounds.into_iter().filter(|(index, _)| part.substitute(&fresh).mentions(&[*index]));
        for_indices(&used.collect::<Vec<_>>(), part.substitute(&fresh))
    };
    let parts = goal
        .formula
        .conjuncts()
        .into_iter()
        .map(|part| worst(part).filter(is_sayable).unwrap_or_else(|| everywhere(part)));
    parts.map(|part| when.implies(part)).filter(|part| !part.is(false)).map(Premise::Holds).collect()
}

/// Of two premises that differ by a constant, only the stronger is kept.
fn add(premise: Premise, premises: &mut Vec<Premise>) {
    let further = |a: Term, b: Term| (a - b).as_int().map(|gap| if gap > 0 { a } else { b });
    let merged = |known: &Premise| match (*known, premise) {
        (Premise::Valid { range: a, writes: x, when }, Premise::Valid { range: b, writes: y, when: theirs })
            if a.start.block == b.start.block && when == theirs =>
        {
            let offset = -further(-a.start.offset, -b.start.offset)?;
            let range =
                Range { start: a.start.plus(offset - a.start.offset), bytes: further(a.end(), b.end())? - offset };
            Some(Premise::Valid { range, writes: x || y, when })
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

/// Leaves out each formula that follows from those that stay.
fn without_implied(context: &Context, premises: &[Premise]) -> Vec<Premise> {
    let mut kept = premises.to_vec();
    for premise in premises.iter().rev() {
        let Premise::Holds(goal) = *premise else { continue };
        let mut prover = Prover::new(context.deadline());
        for other in kept.iter().filter(|other| *other != premise) {
            if let Premise::Holds(formula) = other {
                prover.assume(&[], *formula, None);
            }
        }
        let question = Question {
            known: prover.hypotheses().len(),
            is_enabled: &|_| true,
            guard: &[],
            goal,
            effort: Effort::Quick,
        };
        if matches!(prover.prove(&question), Answer::Proved(_)) {
            kept.retain(|other| other != premise);
        }
    }
    kept
}
