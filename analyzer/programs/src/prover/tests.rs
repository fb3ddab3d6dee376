use tensorproof_c_ir::{Arithmetic, Comparison, FloatType, Math};
use tensorproof_domains::Interval;

use super::reasons::Reason;
use super::resolution::{Outcome, Side};
use super::*;
use crate::logic::Polynomial;
use crate::logic::float::{self, FloatOp};

fn proves(hypotheses: &[Term], goal: Term) -> bool {
    proves_with(Effort::Full, hypotheses, goal)
}

fn proves_with(effort: Effort, hypotheses: &[Term], goal: Term) -> bool {
    let mut prover = Prover::new(&Deadline::default());
    hypotheses.iter().for_each(|hypothesis| prover.assume(&[], *hypothesis, None));
    let known = prover.hypotheses().len();
    let question = Question { known, is_enabled: &|_| true, guard: &[], goal, effort };
    matches!(prover.prove(&question), Answer::Proved(_))
}

fn integers<const N: usize>() -> [Term; N] {
    std::array::from_fn(|_| Term::fresh("x", Domain::INTEGER))
}

#[test]
fn a_flat_index_is_in_range_only_with_the_right_stride() {
    let [rows, columns, i, j] = integers();
    let inside = [i.indexes(rows), j.indexes(columns)];
    assert!(proves(&inside, (i * columns + j).indexes(rows * columns)));
    assert!(!proves(&inside, (i * rows + j).indexes(rows * columns)));
}

#[test]
fn quantifiers_hold_of_their_range_alone() {
    let [n, k, bound] = integers();
    let cell = Symbol::new("cell", Domain::INTEGER);
    let positive = Term::forall(&[bound], bound.indexes(n).implies(cell.of(&[bound]).above(0)));
    assert!(proves(&[positive, k.within(1, n)], cell.of(&[k - 1]).above(0)));
    assert!(!proves(&[positive, k.within(1, n)], cell.of(&[k]).above(0)));
}

fn random_number(rng: &mut fastrand::Rng, variables: &[Term], depth: u32) -> Term {
    if depth == 0 {
        return if rng.u8(..3) == 0 { Term::int(rng.i128(-3..5)) } else { variables[rng.usize(..variables.len())] };
    }
    let [a, b] = [(); 2].map(|()| {
        let depth = rng.u32(..depth);
        random_number(rng, variables, depth)
    });
    match rng.u8(..9) {
        0 | 1 => a + b,
        2 => a - b,
        3 => a * b,
        4 => b.equals(0).ite(a, a.quotient(b)),
        5 => a.bitwise([Arithmetic::BitAnd, Arithmetic::BitOr, Arithmetic::BitXor][rng.usize(..3)], b),
        6 => random_formula(rng, variables, depth - 1).ite(a, b),
        _ => {
            let symbols = integers();
            let element = random_number(rng, &[variables[0], symbols[0]], depth - 1);
            let steps = [symbols[1] + element, symbols[1].maximum(element), symbols[1].minimum(element)];
            Term::fold(a, variables[1], symbols, steps[rng.usize(..3)])
        }
    }
}

fn random_formula(rng: &mut fastrand::Rng, variables: &[Term], depth: u32) -> Term {
    let comparison = [Comparison::Less, Comparison::AtMost, Comparison::Equal, Comparison::Unequal][rng.usize(..4)];
    random_number(rng, variables, depth).compare(comparison, random_number(rng, variables, depth.saturating_sub(1)))
}

/// Writes out the folds of a term without symbols.
fn evaluate(term: Term) -> Term {
    term.rewrite(&mut |part| {
        let (Op::Fold(height), &[initial, count, step]) = (part.op()?, &part.children()[..]) else { return None };
        let next = |value, done: i128| evaluate(step.instantiate(height, &[done.into(), value]));
        Some((0..evaluate(count).as_int()?).fold(evaluate(initial), next))
    })
}

#[test]
fn what_is_proved_of_integers_holds_at_every_point() {
    let (mut rng, mut proved) = (fastrand::Rng::with_seed(5), 0);
    for round in 0..120 {
        let variables = [(); 3].map(|()| Term::fresh("x", Domain::Int(Interval::new(-2, 3))));
        let [first, second, goal] = [1, 2, 2].map(|depth| random_formula(&mut rng, &variables, depth));
        if proves_with(if round % 16 == 0 { Effort::Full } else { Effort::Quick }, &[first, second], goal) {
            proved += 1;
            let claim = (first & second).implies(goal);
            for point in 0..216 {
                let values: Vec<_> =
                    variables.iter().zip([1, 6, 36]).map(|(x, by)| (*x, Term::int(point / by % 6 - 2))).collect();
                assert!(evaluate(claim.substitute(&values)).is(true), "{claim:?} at {values:?}");
            }
        }
    }
    assert!(proved > 15, "{proved}");
}

#[test]
fn no_shift_or_nested_fold_that_happens_is_ruled_out() {
    let mut rng = fastrand::Rng::with_seed(3);
    let ([x, n], outer, inner) =
        ([(); 2].map(|()| Term::fresh("x", Domain::Int(Interval::new(-9, 9)))), integers(), integers());
    let element = (outer[0] - inner[0]).above(0).ite(x, inner[0].equals(1).ite(2.into(), (-1).into()));
    let nested = |step: Term| Term::fold(x, n, outer, Term::fold(outer[1], n, inner, step));
    let shifts = [Arithmetic::ShiftLeft, Arithmetic::ShiftRight].map(|shift| x.bitwise(shift, n));
    for term in [inner[1].maximum(element), inner[1] + element].map(nested).into_iter().chain(shifts) {
        for _ in 0..3 {
            let point = [(x, Term::int(rng.i128(-9..10))), (n, Term::int(rng.i128(0..4)))];
            let given = point.map(|(variable, value)| variable.equals(value));
            let value = evaluate(term.substitute(&point));
            assert!(!proves_with(Effort::Quick, &given, !term.equals(value)), "{term:?} at {point:?}");
        }
    }
}

#[test]
fn resolution_agrees_with_trying_every_point() {
    let (mut rng, mut decided) = (fastrand::Rng::with_seed(11), [0, 0]);
    let atoms: [Term; 3] = integers();
    let points: Vec<[i128; 3]> = (0..343).map(|point| [1, 7, 49].map(|by| point / by % 7 - 3)).collect();
    let value = |side: &Polynomial, point: &[i128; 3]| -> i128 {
        let at = |atom: &Term| point[atoms.iter().position(|known| known == atom).unwrap()];
        side.parts()
            .iter()
            .map(|(factors, times)| times.as_int().unwrap() * factors.iter().map(at).product::<i128>())
            .sum()
    };
    for _ in 0..400 {
        let mut monomial =
            || (0..rng.u8(..4)).fold(Term::int(rng.i128(-4..5)), |product, _| product * atoms[rng.usize(..3)]);
        let random: Vec<Term> = (0..4).map(|_| monomial() + monomial() + monomial()).collect();
        let all = atoms.iter().flat_map(|atom| [*atom + 3, -*atom + 3]).chain(random);
        let sides: Vec<Polynomial> = all.map(Term::polynomial).filter(|side| side.degree() > 0).collect();
        let tagged = sides.iter().enumerate().map(|(tag, side)| Side {
            polynomial: side.clone().into(),
            reasons: [Reason::Tag(tag)].into_iter().collect(),
        });
        match resolution::solve(tagged.collect(), TermMap::default()).0 {
            Outcome::Contradiction(reasons) => {
                let used = || sides.iter().enumerate().filter(|(tag, _)| reasons.contains(Reason::Tag(*tag)));
                assert!(!points.iter().any(|point| used().all(|(_, side)| value(side, point) >= 0)));
                decided[0] += 1;
            }
            Outcome::Solution(values) => {
                let point = atoms.map(|atom| values[&atom].as_int().unwrap());
                assert!(sides.iter().all(|side| value(side, &point) >= 0));
                decided[1] += 1;
            }
            Outcome::Undecided => {}
        }
    }
    assert!(decided[0] > 20 && decided[1] > 150, "{decided:?}");
}

#[test]
fn a_product_in_a_sum_may_be_rounded_or_not() {
    let special = [0.0, 0.1, -1.0, 10.0, 1e-30, 3e38, -3e38, 1.5, f32::NEG_INFINITY];
    let ([a, b, c], ty) = ([(); 3].map(|()| Term::fresh("x", Domain::Float(FloatType::Single))), FloatType::Single);
    let product = float::apply(FloatOp::Arithmetic(Arithmetic::Multiply), ty, vec![a, b]);
    let sum = float::apply(FloatOp::Arithmetic(Arithmetic::Add), ty, vec![float::fusable(product, &[0.into()]), c]);
    let is = |term: Term, value: f32| term.equals(float::constant(value.into()));
    for case in 0..729 {
        let [x, y, z] = [1, 9, 81].map(|by| special[case / by % 9]);
        if x <= y && (x * y + z).to_bits() != x.mul_add(y, z).to_bits() {
            for result in [x * y + z, x.mul_add(y, z)] {
                assert!(!proves(&[is(a, x), is(b, y), is(c, z)], !is(sum, result)), "{x} {y} {z}");
            }
        }
    }
}

#[test]
fn no_float_result_that_happens_is_ruled_out() {
    let special = [0.0, -0.0, 1.0, -1.0, 0.1, 2.5, -88.0, 1e-45, 3e38, -3e38, f32::INFINITY, -f32::INFINITY, f32::NAN];
    let arithmetic = |operation| FloatOp::Arithmetic(operation);
    type Case = (FloatOp, usize, fn(f32, f32) -> f32);
    let cases: [Case; 9] = [
        (arithmetic(Arithmetic::Add), 2, |a, b| a + b),
        (arithmetic(Arithmetic::Subtract), 2, |a, b| a - b),
        (arithmetic(Arithmetic::Multiply), 2, |a, b| a * b),
        (arithmetic(Arithmetic::Divide), 2, |a, b| a / b),
        (FloatOp::Math(Math::Pow), 2, f32::powf),
        (FloatOp::Math(Math::Exp), 1, |a, _| a.exp()),
        (FloatOp::Math(Math::Log2), 1, |a, _| a.log2()),
        (FloatOp::Math(Math::Sqrt), 1, |a, _| a.sqrt()),
        (FloatOp::Math(Math::Round), 1, |a, _| a.round()),
    ];
    let variables = [(); 2].map(|()| Term::fresh("x", Domain::Float(FloatType::Single)));
    let is = |term: Term, value: f32| term.equals(float::constant(value.into()));
    for (operation, arity, compute) in cases {
        let result = float::apply(operation, FloatType::Single, variables[..arity].to_vec());
        for (a, b) in special.iter().flat_map(|a| special[..if arity == 1 { 1 } else { 13 }].iter().map(|b| (*a, *b))) {
            assert!(
                !proves(&[is(variables[0], a), is(variables[1], b)], !is(result, compute(a, b))),
                "{operation:?} {a} {b}"
            );
        }
    }
    let product = float::apply(arithmetic(Arithmetic::Multiply), FloatType::Single, variables.to_vec());
    assert!(proves(&variables.map(|x| x.within(-100, 100)), float::is_finite(product)));
    assert!(!proves(&variables.map(float::is_finite), float::is_finite(product)));
}
