use fastrand::Rng;
use tensorproof_domains::div_floor;
use tensorproof_domains::size::{Cond, Symbol};

use crate::read;

fn condition(text: &str) -> Cond {
    read(&format!("require = '{text}'\ndims.past = [0, inf]")).unwrap().require.remove(0).value
}

fn holds(condition: &Cond, batch: i128) -> bool {
    condition.evaluate(&|symbol: &Symbol| Some(if symbol.name() == Some("batch") { batch } else { 5 })).unwrap()
}

#[test]
fn operators_bind_as_in_python() {
    for (text, true_for) in [
        ("2 <= batch < 4", &[2, 3][..]),
        ("-batch // 2 == -2", &[3, 4]),
        ("-batch % 3 == 1", &[2, 5]),
        ("10 - batch - 2 * 2 > 3", &[1, 2]),
        ("batch == 1 or batch > 2 and not batch > 3", &[1, 3]),
        ("(batch == 1 or batch > 2) and (batch + 1) != 5", &[1, 3, 5]),
        ("min(batch, 1_000, 3) == max(`pixels[2]` - 2, 0)", &[3, 4, 5]),
    ] {
        assert_eq!(Vec::from_iter((1..=5).filter(|batch| holds(&condition(text), *batch))), true_for, "{text}");
    }
}

/// An expression with its value where `batch` is 7 and `past` is 5.
fn random_size(rng: &mut Rng, depth: usize) -> (String, i128) {
    let constant = rng.i128(1..9);
    if depth == 0 {
        return rng.choice([("batch".into(), 7), ("past".into(), 5), (constant.to_string(), constant)]).unwrap();
    }
    let ((a, x), (b, y)) = (random_size(rng, depth - 1), random_size(rng, depth - 1));
    match rng.u8(0..6) {
        0 => (format!("({a} + {b})"), x + y),
        1 => (format!("({a} - {b})"), x - y),
        2 => (format!("({a} * {b})"), x * y),
        3 => (format!("({a} // {constant})"), div_floor(x, constant)),
        4 => (format!("({a} % {constant})"), x.rem_euclid(constant)),
        _ => (format!("min({a}, {b})"), x.min(y)),
    }
}

#[test]
fn a_condition_means_what_it_says_and_so_does_its_printed_form() {
    let mut rng = Rng::with_seed(5);
    for _ in 0..300 {
        let (size, value) = random_size(&mut rng, 2);
        let parsed = condition(&format!("{size} == {value}"));
        let reread = condition(&parsed.to_string());
        assert!(holds(&parsed, 7), "{size}");
        assert!((1..20).all(|batch| holds(&parsed, batch) == holds(&reread, batch)), "{size} printed as {parsed}");
    }
}
