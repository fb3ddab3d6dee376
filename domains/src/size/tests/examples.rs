//! What must be proved, each beside a near miss that must not be.

use super::python::{cond, size};
use crate::Interval;
use crate::size::{Cond, Facts, Size, Symbol};

fn facts(text: &str) -> Facts {
    Facts::default().with(&cond(text))
}

#[track_caller]
fn check(given: &str, holds: &str, fails: &str) {
    assert!(facts(given).proves(&cond(holds)), "missed {holds}");
    assert!(!facts(given).proves(&cond(fails)), "proved {fails}");
}

#[test]
fn shapes() {
    check("(h - 4) // 2 >= 1", "h >= 6", "h >= 7");
    check("p >= 0 and s >= 1 and t == p + s and t <= 1024", "p + s <= 1024 and p < t", "s < 1024");
    check("h >= 1 and h % 32 == 0", "2 * ((h + 31) // 32) == (h + 15) // 16", "h % 64 == 0");
    check("h >= 1", "1 <= max(((h + 1) // 2 - 1) * 2 + 3 - h, 0) <= 2", "max(((h + 1) // 2 - 1) * 2 + 3 - h, 0) == 1");
    check("h >= 1", "h // 2 + (h + 1) // 2 == h", "2 * (h // 2) == h");
    check("h >= 1", "h // 3 + (h + 1) // 3 + (h + 2) // 3 == h", "h // 3 + (h + 1) // 3 + (h + 1) // 3 == h");
    check("n >= 1 and min(n, 512) == n", "n <= 512", "n <= 511");
    check("n >= 1 and (min(n, 512) == n or n == 1 or min(n, 512) == 1)", "n <= 512", "n == 1");
    check("a >= 1 and b >= 1 and (a == b or a == 1 or b == 1)", "max(a, b) == a or a == 1", "max(a, b) == a");
    check("a >= 1 and b >= 2 and (a == b or a == 1)", "a <= b", "a == b");
    check("b >= 1 and s >= 1", "(b * s * 384) // (s * 12) == 32 * b", "(b * s * 384) // (s * 12) == 32");
    check("a * b == c * d and e >= 1", "a * b * e == c * d * e", "a * e == c * e");
    check("h // 2 == 2 * (h // 4)", "h % 4 <= 1", "h % 4 == 0");
    check("0 <= x <= 9", "x * x != 50", "x * x != 49");
}

#[test]
fn flat_indices() {
    let nest = "N >= 1 and C >= 1 and H >= 1 and W >= 1 and 0 <= n < N and 0 <= c < C and 0 <= h < H and 0 <= w < W";
    let index = "((n * C + c) * H + h) * W + w";
    check(nest, &format!("0 <= {index} < N * C * H * W"), &format!("{index} + 1 < N * C * H * W"));
    check(&format!("N * C * H * W <= 2147483647 and {nest}"), "n * C + c < 2147483647", "n * C + c + W < 2147483647");
    check("H >= 1 and W >= 1 and 0 <= i < H * W", "0 <= i // W < H and 0 <= i % W < W", "i // W < H - 1");
    check("W >= 1 and i >= 0 and 0 <= j < W", "(i * W + j) // W == i", "(i * W + j + 1) // W == i");
    let window = "S >= 1 and 1 <= K <= H and W >= 1 and 0 <= o < (H - K) // S + 1 and 0 <= k < K and 0 <= w < W";
    check(window, "(o * S + k) * W + w < H * W", "(o * S + k + 1) * W + w < H * W");
    check(
        "G >= 1 and C >= 1 and C % G == 0 and 0 <= g < G and 0 <= c < C // G",
        "g * (C // G) + c < C",
        "g * C + c < C",
    );
    check(
        "W >= 1 and 0 <= a < b and 0 <= i < W and 0 <= j < W",
        "a * W + i != b * W + j",
        "a * W + i + 1 != b * W + j",
    );
    check("0 <= i < (h + 1) // 2 and 0 <= j < w", "i * w + j < (h + 1) // 2 * w", "i * w + j < h // 2 * w");
}

#[test]
fn a_stack_of_padded_convolutions_stays_one_floor() {
    let mut side = size("h");
    for stride in [2, 4, 8, 16, 32] {
        let pad: Size = (side.div_ceil(2) - 1) * 2 + 3 - &side;
        assert_eq!(Facts::default().bounds(&pad), Interval::new(1, 2));
        side = (&side + pad - 3).div_floor(2) + 1;
        assert_eq!(side, size("h").div_ceil(stride));
    }
}

#[test]
fn contradictions() {
    for text in ["x < y and y < z and z < x", "x % 4 == 1 and x % 2 == 0", "1 <= x <= 31 and x % 32 == 0"] {
        assert!(facts(text).is_contradictory(), "{text}");
    }
    assert!(!facts("x <= y and y <= z and z <= x").is_contradictory());
}

#[test]
fn nothing_is_proved_of_a_lost_size() {
    let lost = Size::LOST.at_least(0);
    assert!(!Facts::default().with(&lost).proves(&lost));
    assert!(!Facts::default().proves(&(Size::LOST.equals(Size::LOST) | Size::LOST.differs(Size::LOST))));
}

#[test]
fn simplifies_in_the_given_names() {
    let given = facts("h >= 1 and h % 32 == 0 and 1 <= s <= 512 and p >= 0 and t == p + s and (a == 1 or b == 1)");
    let cases = [
        ("2 * ((h + 1) // 2)", "h"),
        ("(h + 3) // 4", "h // 4"),
        ("max(((h + 1) // 2 - 1) * 2 + 3 - h, 0)", "1"),
        ("min(s, 512) + min(p, t)", "p + s"),
        ("t", "t"),
        ("t - p", "s"),
    ];
    for (text, plain) in cases {
        assert_eq!(given.simplify(&size(text)), size(plain), "{text}");
    }
    assert_eq!(given.simplify(&cond("a == 1 or b == 1").select(&size("s"), &size("p"))), size("s"));
    assert_eq!(given.simplify(&cond("s == -1").indicator()), Size::ZERO);
    assert_eq!(given.simplify_cond(&cond("t > p and (s > 512 or p > 3)")), cond("p > 3"));
}

#[test]
fn bounds_use_relations() {
    let given = facts("1 <= b <= 8 and p >= 0 and s >= 1 and p + s <= 1024");
    assert_eq!(given.bounds(&size("64 * b * (p + s)")), Interval::new(64, 64 * 8 * 1024));
    assert_eq!(given.bounds(&size("s % 7")), Interval::new(0, 6));
    assert_eq!(given.bounds(&size("s - min(s, 512)")), Interval::new(0, 512));
}

#[test]
fn smallest_models() {
    let model = |given: &str, goal: Cond, names: &[&str]| {
        let symbols: Vec<_> = names.iter().map(|name| Symbol::named(name)).collect();
        facts(given).smallest_model(&goal, &symbols).map(|model| symbols.iter().map(|s| model[s]).collect::<Vec<_>>())
    };
    assert_eq!(model("n >= 1", cond("min(n, 512) != n"), &["n"]), Some(vec![513]));
    assert_eq!(model("h >= 32", cond("2 * (h // 2) != h"), &["h"]), Some(vec![33]));
    assert_eq!(model("p >= 0 and s >= 1 and t >= 1", cond("t != p + s"), &["p", "s", "t"]), Some(vec![0, 1, 2]));
    assert_eq!(model("h >= 1 and h % 32 == 0", cond("h % 64 != 0 and h > 40"), &["h"]), Some(vec![96]));
    assert_eq!(
        model("1 <= h <= 50000 and 1 <= w <= 50000", cond("h * w > 2147483647"), &["h", "w"]),
        Some(vec![42950, 50000])
    );
    assert_eq!(model("n >= 1", cond("n + k == 0"), &["n", "k"]), Some(vec![1, -1]));
    assert_eq!(model("1 <= n <= 512", cond("min(n, 512) != n"), &["n"]), None);
}

#[test]
fn a_size_that_loses_one_again_and_again_stays_short() {
    let n = Size::named("n");
    let facts = Facts::default().with(&n.at_least(0));
    let left = (0..50).fold(n.clone(), |size, _| facts.simplify(&(&size - size.minimum(1))));
    assert_eq!(left, (&n - 50).maximum(0));
    assert_eq!(facts.simplify(&(left + n.minimum(50))), n);
}
