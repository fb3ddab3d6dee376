//! Atoms that the program does not spell out: signs, orders, residues, and what the samples suggest.

use std::collections::BTreeSet;

use tensorproof_horn_ir::{Op, PredicateId, Sort, Term};

use super::candidate::{Candidate, Origin};
use super::cell::{self, cell};
use super::{Language, Problem, equations};
use crate::polynomial::Polynomial;
use crate::rules::Program;
use crate::sample::{State, constants};

/// The templates use this many integer parameters, those nearest to a query.
const MAX_SCALARS: usize = 9;
const MAX_STRIDE: i128 = 8;

pub(super) fn suggest(
    problem: &Problem,
    predicate: PredicateId,
    known: &[Candidate],
    language: &Language,
) -> Vec<(Term, Origin)> {
    let (program, flow, samples) = (problem.program, problem.flow, &problem.samples[predicate.0]);
    let mut parameters: Vec<_> =
        program.parameters[predicate.0].iter().zip(flow.parameters(predicate)).filter(|p| p.1.matters).collect();
    parameters.sort_by_key(|(_, role)| role.distance.unwrap_or(usize::MAX));
    let parameters: Vec<_> = parameters.into_iter().map(|(parameter, _)| parameter.clone()).collect();
    let of_sort = |sort: Sort, terms: &[Term]| {
        terms.iter().filter(|term| *term.sort() == sort).take(MAX_SCALARS).cloned().collect::<Vec<_>>()
    };
    let scalars = of_sort(Sort::Int, &parameters);
    let arrays = parameters.iter().filter(|parameter| parameter.sort().is_array());
    let elements: Vec<_> = arrays.filter_map(cell::element).collect();
    let cells: Vec<_> = (0..language.cells).map(cell).filter(|_| !elements.is_empty()).collect();
    let everything = [&scalars[..], &cells[..cells.len().min(1)], &of_sort(Sort::Int, &elements)].concat();

    let mut found = Vec::new();
    let mut add =
        |origin: Origin, terms: &mut dyn Iterator<Item = Term>| found.extend(terms.map(|term| (term, origin)));
    add(Origin::Sign, &mut parameters.iter().chain(&elements).filter(|term| *term.sort() == Sort::Bool).cloned());
    add(Origin::Sign, &mut everything.iter().map(|term| term.equals(&Term::int(0))));
    add(Origin::Order, &mut pairs(&everything).chain(pairs(&cells)).map(|(a, b)| a.equals(b)));
    let reals = [of_sort(Sort::Real, &parameters), of_sort(Sort::Real, &elements), vec![Term::real(0, 1)]].concat();
    add(Origin::Order, &mut pairs(&reals).flat_map(|(a, b)| [a.at_most(b), b.at_most(a)]));
    if let [first, second] = &cells[..] {
        let swapped = |element: &Term| (element.clone(), cell::at(element, &[second.clone(), first.clone()]));
        add(Origin::Order, &mut of_sort(Sort::Int, &elements).iter().map(swapped).map(|(a, b)| a.equals(&b)));
    }
    for stride in strides(program) {
        let residues = |term: &Term| {
            (0..stride)
                .map(|residue| term.rem_euclid(&Term::int(stride)).equals(&Term::int(residue)))
                .collect::<Vec<_>>()
        };
        add(
            Origin::Residue,
            &mut everything.iter().filter(|term| stride == 2 || cell::is_cell(term)).flat_map(residues),
        );
    }
    // The larger numbers of a scale model are not the program's.
    let is_real = |term: &Term| {
        !problem.shrink.changes_anything() || !term.any(|part| part.as_int().is_some_and(|n| n.abs() > MAX_STRIDE))
    };
    let degree = usize::from(language.wide) + if language.cells == 0 { 2 } else { 1 };
    add(Origin::Equation, &mut equations::fit(&scalars, samples, degree).into_iter().filter(is_real));
    let sums = pairs(&scalars).flat_map(|(a, b)| [a.clone() + b.clone(), a.clone() - b.clone()]);
    add(
        Origin::Extreme,
        &mut scalars.iter().cloned().chain(sums).flat_map(|term| extremes(&term, samples)).filter(is_real),
    );
    if language.wide {
        add(Origin::Equation, &mut conditional_equations(&scalars, samples, known).into_iter().filter(is_real));
        let mut constants = constants(program);
        constants.sort_by_key(|constant| constant.unsigned_abs());
        constants.truncate(8);
        add(
            Origin::Remote,
            &mut everything.iter().flat_map(|term| constants.iter().map(|&value| term.equals(&Term::int(value)))),
        );
        let few = &everything[..everything.len().min(6)];
        add(Origin::Remote, &mut pairs(few).map(|(a, b)| (a.clone() + b.clone()).equals(&Term::int(0))));
        let triples = pairs(few).flat_map(|(a, b)| {
            few.iter().filter(move |c| *c != a && *c != b).map(move |c| (a.clone() + b.clone()).equals(c))
        });
        add(Origin::Remote, &mut triples.into_iter());
    }
    found
}

/// Whether each array's cell is below, at or above zero.
pub(super) fn cell_signs(parameters: &[Term]) -> Vec<Term> {
    let elements = parameters.iter().filter(|parameter| parameter.sort().is_array()).filter_map(cell::element);
    elements.filter(|element| *element.sort() == Sort::Int).map(|element| element.equals(&Term::int(0))).collect()
}

fn pairs(terms: &[Term]) -> impl Iterator<Item = (&Term, &Term)> {
    terms.iter().enumerate().flat_map(|(position, second)| terms[..position].iter().map(move |first| (first, second)))
}

/// The small numbers by which the program steps, multiplies or divides.
fn strides(program: &Program) -> BTreeSet<i128> {
    let mut found = BTreeSet::new();
    for rule in &program.rules {
        let steps = rule
            .head_arguments()
            .iter()
            .filter(|argument| argument.operands_of(&Op::Add).is_some() && *argument.sort() == Sort::Int);
        found.extend(steps.map(|argument| Polynomial::of(argument).constant_term().abs()));
        rule.terms().for_each(|term| {
            term.walk(&mut |part| {
                let operands =
                    [Op::Mul, Op::Mod, Op::Div].iter().find_map(|op| part.operands_of(op)).unwrap_or_default();
                found.extend(operands.iter().filter_map(Term::as_int));
                true
            });
        });
    }
    found.into_iter().filter(|stride| (2..=MAX_STRIDE).contains(stride)).take(3).collect()
}

/// The least and greatest value of the term, where the later runs, which draw larger numbers, do not move it.
fn extremes(term: &Term, samples: &[State]) -> Vec<Term> {
    let values: Vec<_> = samples.iter().filter_map(|state| term.evaluate(state)?.as_int()).collect();
    let early = &values[..values.len() / 2];
    let low = values.iter().min().filter(|low| early.contains(low)).map(|&low| Term::int(low).at_most(term));
    let high = values.iter().max().filter(|high| early.contains(high)).map(|&high| term.at_most(&Term::int(high)));
    low.into_iter().chain(high).collect()
}

/// The linear equations that hold on one side of a guard.
fn conditional_equations(scalars: &[Term], samples: &[State], known: &[Candidate]) -> Vec<Term> {
    let is_guard = |candidate: &&Candidate| candidate.steps == 0 && candidate.comes_from(Origin::Guard);
    let guards = known
        .iter()
        .filter(is_guard)
        .map(|candidate| candidate.atom.term())
        .filter(|guard| cell::cells_of(guard).is_empty());
    let sides = guards.take(16).flat_map(|guard| [true, false].map(|truth| (guard.clone(), truth)));
    let fit = |(guard, truth): (Term, bool)| {
        let side: Vec<_> = samples.iter().filter(|state| guard.holds(state) == Some(truth)).cloned().collect();
        equations::fit(scalars, &side, 1)
    };
    sides.flat_map(fit).collect()
}
