use tensorproof_ir::contract::Inequality;

use super::regions;

const NAMES: &str = "(declare-const X_0 Real) (declare-const Y_0 Real) (declare-fun Y_1 () Real)";

#[test]
fn cases_are_grouped_by_their_box() {
    let text = format!(
        "{NAMES} (assert (<= X_0 4)) (assert (or (and (>= X_0 (- 1)) (>= 0 X_0)) (<= 3.5 X_0) (>= X_0 5)))
         (assert (or (<= Y_0 Y_1) (not (<= (* 2 Y_1) 1e-1))))"
    );
    let (regions, _) = regions(&text, 1, Some(2)).unwrap();
    let boxes: Vec<_> = regions.iter().map(|region| region.inputs.as_ref().unwrap()[0]).collect();
    assert_eq!(boxes, [(-1.0, 0.0), (3.5, 4.0)]);
    let first = Inequality { terms: vec![(0, 1.0), (1, -1.0)], constant: 0.0, strict: false };
    let second = Inequality { terms: vec![(1, -2.0)], constant: 0.1, strict: true };
    assert_eq!(regions[1].forbidden, [[first], [second]]);
}

#[test]
fn mistakes_are_located() {
    let explosion = "(assert (or (<= Y_0 1) (<= Y_1 1)))".repeat(40);
    for (rest, culprit, cause) in [
        ("(declare-const X_1 Real)", "X_1", "takes only 1"),
        ("(declare-const Y_2 Real)", "Y_2", "gives only 2"),
        ("(declare-const Y_0 Real)", "Y_0", "already declared"),
        ("(assert (<= Y_7 1))", "Y_7", "declared name"),
        ("(assert (<= Y_0 nan))", "nan", "a number"),
        ("(assert (<= Y_0 X_0))", "(<= Y_0 X_0)", "compared with a number"),
        ("(assert (<= (* Y_0 Y_1) 1))", "(* Y_0 Y_1)", "one factor"),
        ("(assert (<= X_0 1))", "", "names an output"),
        ("(assert (and (<= X_0 1) (>= X_0 2) (<= Y_0 0)))", "", "no input satisfies"),
        (&explosion, "(assert (or (<= Y_0 1) (<= Y_1 1)))", "too many cases"),
    ] {
        let text = format!("{NAMES} {rest}");
        let error = regions(&text, 1, Some(2)).unwrap_err();
        assert_eq!(&text[error.span.start..error.span.end], culprit);
        assert!(error.cause.contains(cause), "{}", error.cause);
    }
}
