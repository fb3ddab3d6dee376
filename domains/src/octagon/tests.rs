use fastrand::Rng;

use super::*;

const VARIABLES: usize = 3;

fn constraint(rng: &mut Rng) -> Constraint {
    let second = rng.bool().then(|| Signed(rng.usize(..2 * VARIABLES)));
    Constraint { first: Signed(rng.usize(..2 * VARIABLES)), second, bound: rng.i128(-3..=6) }
}

fn any(rng: &mut Rng) -> Octagon {
    let mut octagon = Octagon::top(VARIABLES);
    (0..rng.usize(..7)).for_each(|_| octagon.constrain(constraint(rng)));
    octagon
}

fn point(rng: &mut Rng) -> Vec<i128> {
    (0..VARIABLES).map(|_| rng.i128(-5..=5)).collect()
}

fn value(terms: &Terms, point: &[i128]) -> i128 {
    terms.iter().map(|&(variable, factor)| factor * point[variable]).sum()
}

#[test]
fn keeps_the_lattice_laws() {
    crate::lattice::laws::check(any, point, |octagon, point| octagon.contains(point));
}

#[test]
fn bounds_are_those_of_the_integer_points() {
    let rng = &mut Rng::with_seed(3);
    for _ in 0..300 {
        let mut octagon = Octagon::top(VARIABLES);
        (0..VARIABLES).for_each(|variable| octagon.assume(&[(variable, 1)], Interval::new(-3, 3)));
        let mut points: Vec<_> = (0..343).map(|code| [code % 7 - 3, code / 7 % 7 - 3, code / 49 - 3]).collect();
        for _ in 0..6 {
            let added = constraint(rng);
            octagon.constrain(added);
            points.retain(|point| value(&added.terms(), point) <= added.bound);
            let asked = constraint(rng).terms();
            let hull = points.iter().fold(Interval::EMPTY, |hull, p| hull.join(&Interval::point(value(&asked, p))));
            assert_eq!(octagon.range(&asked), hull, "{asked:?} in {octagon:?}");
        }
    }
}

#[test]
fn transfer_functions_hold_every_concrete_result_and_stay_closed() {
    let rng = &mut Rng::with_seed(4);
    for _ in 0..20_000 {
        let (mut octagon, mut point) = (any(rng), point(rng));
        if !octagon.contains(&point) {
            continue;
        }
        let terms: Vec<_> = (0..rng.usize(..4)).map(|_| (rng.usize(..VARIABLES), rng.i128(-2..=2))).collect();
        let (sum, variable, offset) = (value(&terms, &point), rng.usize(..VARIABLES), rng.i128(-2..=2));
        assert!(octagon.range(&terms).contains(sum));
        match rng.u8(..4) {
            0 => octagon.assume(&terms, Interval::new(sum - rng.i128(0..3), sum + rng.i128(0..3))),
            1 => {
                octagon.assign(variable, &terms, Interval::new(offset, offset + rng.i128(0..2)));
                point[variable] = sum + offset;
            }
            2 => {
                octagon.forget(variable);
                point[variable] = 99;
            }
            _ => {
                octagon = octagon.select(&[Some(variable), None, Some(0)]);
                point = vec![point[variable], 99, point[0]];
            }
        }
        assert!(octagon.contains(&point), "{point:?} not in {octagon:?}");
        assert!(octagon.leq(&octagon.meet(&octagon)), "not closed: {octagon:?}");
    }
}

#[test]
fn a_counting_loop_keeps_its_relation_to_the_limit() {
    let (i, n) = (0, 1);
    let mut head = Octagon::top(2);
    head.assume(&[(n, 1)], Interval::at_least(0));
    head.assign(i, &[], Interval::point(0));
    for _ in 0..3 {
        let mut body = head.clone();
        body.assume(&[(i, 1), (n, -1)], Interval::at_most(-1));
        body.assign(i, &[(i, 1)], Interval::point(1));
        head = head.widen(&body);
    }
    assert_eq!(head.range(&[(i, 1), (n, -1)]), Interval::at_most(0));
    assert_eq!(head.interval(i), Interval::at_least(0));
}

#[test]
fn huge_bounds_are_weakened_and_never_wrap() {
    let mut octagon = Octagon::top(2);
    octagon.assume(&[(0, 1)], Interval::point(i128::MAX - 1));
    octagon.assign(1, &[(0, i128::MIN)], Interval::point(0));
    assert!(!octagon.is_bottom());
    assert_eq!(octagon.interval(0).high(), None);
    assert_eq!(octagon.interval(1).low(), None);
}
