//! Seeded random sizes and facts, checked at every point of a small box.

use fastrand::Rng;

use super::python;
use crate::size::{Bounds, Cond, Facts, Size, Symbol};
use crate::{Interval, div_floor};

const NAMES: [&str; 3] = ["x", "y", "z"];
type Point = [i128; 3];

pub fn at(point: Point) -> impl Fn(&Symbol) -> Option<i128> {
    move |symbol| Some(point[NAMES.iter().position(|name| symbol.name() == Some(name))?])
}

fn points() -> impl Iterator<Item = Point> {
    let axis = || -3..=6;
    axis().flat_map(move |x| axis().flat_map(move |y| axis().map(move |z| [x, y, z])))
}

/// A size, and its value at the point by plain integer arithmetic.
pub fn any_size(rng: &mut Rng, depth: u32, point: Point) -> (Size, Option<i128>) {
    if depth == 0 || rng.u8(..6) == 0 {
        let (index, constant) = (rng.usize(..4), rng.i128(-3..=5));
        return NAMES
            .get(index)
            .map_or((constant.into(), Some(constant)), |name| (Size::named(name), Some(point[index])));
    }
    let ((a, x), (b, y), by) = (any_size(rng, depth - 1, point), any_size(rng, depth - 1, point), rng.i128(2..=4));
    let both = x.zip(y);
    let divisible = both.filter(|(_, y)| *y != 0);
    match rng.u8(..14) {
        0..=2 => (a + b, both.map(|(x, y)| x + y)),
        3 | 4 => (a - b, both.map(|(x, y)| x - y)),
        5 | 6 => (a * b, both.map(|(x, y)| x * y)),
        7 => (a.minimum(b), both.map(|(x, y)| x.min(y))),
        8 => (a.maximum(b), both.map(|(x, y)| x.max(y))),
        9 => (a.div_floor(by), x.map(|x| div_floor(x, by))),
        10 => (a.rem_floor(by), x.map(|x| x.rem_euclid(by))),
        11 => (a.div_ceil(-by), x.map(|x| -div_floor(x, by))),
        12 => (a * by, x.map(|x| x * by)),
        // The divisor is never zero, as every builder of a floor must ensure.
        _ if rng.bool() => (a.div_floor(b.maximum(1)), both.map(|(x, y)| div_floor(x, y.max(1)))),
        _ => (a.div_floor(b * 2 + 1), divisible.or(both).map(|(x, y)| div_floor(x, 2 * y + 1))),
    }
}

fn any_cond(rng: &mut Rng, depth: u32, point: Point) -> (Cond, Option<bool>) {
    if rng.u8(..5) == 0 {
        let ((a, x), (b, y)) = (any_cond(rng, depth, point), any_cond(rng, depth, point));
        let both = x.zip(y);
        return if rng.u8(..3) > 0 {
            (a | b, both.map(|(x, y)| x || y))
        } else {
            (!(a | b), both.map(|(x, y)| !x && !y))
        };
    }
    let ((a, x), (b, y)) = (any_size(rng, depth, point), any_size(rng, depth.min(1), point));
    let both = x.zip(y);
    match rng.u8(..6) {
        0 => (a.equals(b), both.map(|(x, y)| x == y)),
        1 => (a.differs(b), both.map(|(x, y)| x != y)),
        2 | 3 => (a.below(b), both.map(|(x, y)| x < y)),
        _ => (a.at_least(b), both.map(|(x, y)| x >= y)),
    }
}

/// Facts, and the points of the box that satisfy them. Some ranges reach beyond the box.
pub fn any_facts(rng: &mut Rng) -> (Facts, Vec<Point>) {
    let mut conds = Vec::new();
    for name in NAMES {
        let (low, high) = (rng.i128(-3..=2), rng.i128(2..=6));
        conds.push(
            Size::named(name).within(Interval::between((rng.u8(..5) > 0).then_some(low), rng.bool().then_some(high))),
        );
    }
    conds.extend((0..rng.u8(..4)).map(|_| any_cond(rng, 2, [0; 3]).0));
    rng.shuffle(&mut conds);
    let inside = points().filter(|&point| conds.iter().all(|cond| cond.evaluate(&at(point)) == Some(true)));
    (conds.iter().collect(), inside.collect())
}

#[test]
fn normal_forms_and_their_text_keep_the_value() {
    let rng = &mut Rng::with_seed(1);
    for _ in 0..5000 {
        let point = [rng.i128(-9..=9), rng.i128(-9..=9), rng.i128(-9..=9)];
        let ((size, value), (cond, truth)) = (any_size(rng, 3, point), any_cond(rng, 2, point));
        assert_eq!(size.evaluate(&at(point)), value, "{size} at {point:?}");
        assert_eq!(python::size(&size.to_string()).evaluate(&at(point)), value, "text of {size} at {point:?}");
        assert_eq!(cond.evaluate(&at(point)), truth, "{cond} at {point:?}");
        assert_eq!(python::cond(&cond.to_string()).evaluate(&at(point)), truth, "text of {cond} at {point:?}");
        assert_eq!(cond.indicator().evaluate(&at(point)), truth.map(i128::from), "indicator of {cond} at {point:?}");
    }
}

#[test]
fn floors_of_one_symbol_keep_their_value_and_have_exact_bounds() {
    let (rng, x) = (&mut Rng::with_seed(6), Size::named("x"));
    for _ in 0..1000 {
        let layers = [(); 3].map(|()| (rng.i128(-2..=2), rng.i128(-2..=2), rng.i128(-3..=3), rng.i128(2..=4)));
        let size = layers.iter().fold(x.clone(), |inner, &(a, b, c, by)| (inner * a + &x * b + c).div_floor(by))
            - x.div_floor(2);
        let value =
            |x| layers.iter().fold(x, |inner, &(a, b, c, by)| div_floor(inner * a + x * b + c, by)) - div_floor(x, 2);
        let (low, high) = (rng.i128(-40..0), rng.i128(0..40));
        let facts = Facts::default().with(&x.within(Interval::between(Some(low), rng.bool().then_some(high))));
        let (plain, bounds) = (facts.simplify(&size), facts.bounds(&size));
        for x in low..=high {
            assert!(plain.evaluate(&|_| Some(x)) == Some(value(x)) && bounds.contains(value(x)), "{layers:?} at {x}");
        }
        assert!(bounds.low().is_none_or(|least| (low..low + 300).any(|x| value(x) == least)), "{layers:?}: {bounds}");
    }
}

#[test]
fn answers_hold_at_every_point() {
    let (rng, mut proved) = (&mut Rng::with_seed(2), 0);
    for _ in 0..300 {
        let (facts, inside) = any_facts(rng);
        assert!(inside.is_empty() || !facts.is_contradictory(), "{facts:?}");
        let (size, cond) = (any_size(rng, 3, [0; 3]).0, any_cond(rng, 2, [0; 3]).0);
        let (bounds, plain, plain_cond) = (facts.bounds(&size), facts.simplify(&size), facts.simplify_cond(&cond));
        let values: Vec<_> = inside.iter().filter_map(|&point| size.evaluate(&at(point))).collect();
        for (&point, &value) in inside.iter().zip(&values) {
            assert!(bounds.contains(value), "{size} in {bounds} at {point:?} under {facts:?}");
            assert_eq!(plain.evaluate(&at(point)), Some(value), "{size} as {plain} at {point:?} under {facts:?}");
            assert_eq!(
                plain_cond.evaluate(&at(point)),
                cond.evaluate(&at(point)),
                "{cond} at {point:?} under {facts:?}"
            );
        }
        // Claims that fail only at the extreme points are the ones that samples miss.
        if let (Some(&least), Some(&most)) = (values.iter().min(), values.iter().max()) {
            for claim in [size.above(least), size.below(most), size.differs(values[rng.usize(..values.len())])] {
                assert!(!facts.proves(&claim), "{claim} under {facts:?}");
            }
            proved += usize::from(facts.proves(&size.at_least(least)));
        }
    }
    assert!(proved > 90, "only {proved} least values were proved");
}

#[test]
fn models_satisfy_the_facts_and_are_found() {
    let (rng, mut missed) = (&mut Rng::with_seed(3), 0);
    for _ in 0..60 {
        let ((facts, inside), goal) = (any_facts(rng), any_cond(rng, 2, [0; 3]).0);
        match facts.smallest_model(&goal, &NAMES.map(Symbol::named)) {
            Some(model) => {
                let holds = |cond: &Cond| cond.evaluate(&|symbol| model.get(symbol).copied()) == Some(true);
                assert!(holds(&goal) && facts.conditions().iter().all(holds), "{model:?} for {goal} under {facts:?}");
            }
            None => missed += usize::from(inside.iter().any(|&point| goal.evaluate(&at(point)) == Some(true))),
        }
    }
    assert!(missed <= 2, "{missed} models were missed");
}

#[test]
fn symbolic_bounds_lose_no_value() {
    let rng = &mut Rng::with_seed(4);
    for _ in 0..150 {
        let (facts, inside) = any_facts(rng);
        let mut end = || if rng.u8(..8) == 0 { Size::LOST } else { any_size(rng, 1, [0; 3]).0 };
        let (a, b) = (Bounds::new(end(), end()), Bounds::new(end(), end()));
        let (join, meet, is_inside) = (a.join(&b, &facts), a.meet(&b, &facts), a.inside(&b, &facts));
        let (tightened, interval) = (a.clone().tightened(Bounds::new(-2, 3), &facts), a.interval(&facts));
        let results = [a.plus(&b), a.times(&b, &facts), a.min(&b, &facts), a.max(&b, &facts), a.negated()];
        for &point in inside.iter().step_by(7) {
            let holds = |bounds: &Bounds, value: i128| {
                let [low, high] = [&bounds.low, &bounds.high].map(|end| end.evaluate(&at(point)));
                low.is_none_or(|low| low <= value) && high.is_none_or(|high| value <= high)
            };
            let (x, y) = (rng.i128(-6..=6), rng.i128(-6..=6));
            let case = || format!("{x} in {a} and {y} in {b} at {point:?} under {facts:?}");
            assert!(!(holds(&a, x) || holds(&b, x)) || holds(&join, x), "join: {}", case());
            assert!(!(holds(&a, x) && holds(&b, x)) || holds(&meet, x), "meet: {}", case());
            if holds(&a, x) {
                assert!(interval.contains(x) && (holds(&tightened, x) || !(-2..=3).contains(&x)), "{}", case());
                assert!(holds(&b, x) || is_inside.evaluate(&at(point)) != Some(true), "order: {}", case());
                let mut values = results.iter().zip([x + y, x * y, x.min(y), x.max(y), -x]);
                assert!(!holds(&b, y) || values.all(|(bounds, value)| holds(bounds, value)), "{}", case());
            }
        }
    }
}
