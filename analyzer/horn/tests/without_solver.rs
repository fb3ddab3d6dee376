//! What the domains prove and random runs refute. The tests that need Z3 are in `tests/python/test_horn.py`.

use fastrand::Rng;
use tensorproof_horn::{Options, SolverError, report};
use tensorproof_ir::report::Report;
use tensorproof_ir::{Source, Status};
use tensorproof_limits::Deadline;

/// Checks one loop over `x` and `y`, given as its start, guard, step and failure.
fn check([start, guard, step, failure]: [&str; 4], options: &Options) -> Report {
    let text = format!(
        "(declare-rel loop (Int Int)) (declare-var x Int) (declare-var y Int)
        (rule (loop {start}))
        (rule (=> (and (loop x y) {guard}) (loop {step})))
        (query (and (loop x y) {failure}))"
    );
    let system = tensorproof_smtlib::read_horn(&text).unwrap();
    report(&Source::new("loop.smt2", text), &system, Err(SolverError::NotInstalled), options)
}

#[test]
fn each_domain_proves_its_loop_and_a_run_refutes_the_twin() {
    let loops = [
        ("0 y", "(< x 10)", "(+ x 1) y", "(> x 10)", "(> x 9)"),
        ("0 1", "(< x y)", "(+ x 1) (ite (> x 3) y (+ y 2))", "(> x y)", "(>= x y)"),
        ("1 y", "true", "(+ x 4) y", "(= (mod x 2) 0)", "(= (mod x 3) 0)"),
        ("0 5", "true", "(+ x 2) (+ y 3)", "(distinct (* 3 x) (- (* 2 y) 10))", "(distinct x (- y 5))"),
    ];
    for (start, guard, step, unreachable, reachable) in loops {
        let verdict = |failure| check([start, guard, step, failure], &Options::default()).verdict();
        assert_eq!([verdict(unreachable), verdict(reachable)], [Status::Proved, Status::Violated], "{step}");
    }
}

#[test]
fn a_proof_gives_its_invariant_and_a_violation_its_trace() {
    let counting = |failure| check(["0 7", "(< x 2)", "(+ x 1) y", failure], &Options::default());
    let invariants = counting("(> x 2)").program.unwrap().invariants;
    assert_eq!(invariants[0].formula, "(define-fun loop ((x Int) (y Int)) Bool (and (<= x 2) (<= 0 x)))");
    let trace = counting("(= x 2)").findings.remove(0).witness.unwrap().trace;
    let expected =
        ["line 2: loop(0, 7)", "line 3: loop(1, 7)", "line 3: loop(2, 7)", "line 4: the query holds: x = 2, y = 7"];
    assert_eq!(trace, expected);
}

#[test]
fn what_needs_a_solver_is_unknown_and_says_how_to_get_one() {
    let report = check(["(- 5) y", "(< x 0)", "(+ x y) (+ y 1)", "(>= x 0) (<= y 0)"], &Options::default());
    assert_eq!(report.verdict(), Status::Unknown);
    assert!(report.findings[0].repair.as_ref().unwrap().contains("--solver"));
}

#[test]
fn a_deadline_that_has_passed_leaves_the_query_unknown() {
    let options = Options { deadline: Deadline::default(), ..Options::default() };
    options.deadline.cancel();
    let report = check(["0 y", "(< x 10)", "(+ x 1) y", "(> x 10)"], &options);
    assert_eq!((report.verdict(), report.timed_out), (Status::Unknown, true));
}

#[test]
fn verdicts_on_random_loops_agree_with_running_them() {
    let (rng, mut proved) = (&mut Rng::with_seed(1), 0);
    for _ in 0..60 {
        let [x0, y0, a, b, c, turn, bound] = [(); 7].map(|()| rng.i64(-4..=4));
        let states = std::iter::successors(Some((x0, y0)), |&(x, y)| {
            (x < 9).then_some((x + 1, if x < turn { y + a } else { b * x }))
        });
        let fails = states.into_iter().any(|(x, y)| y + c * x > 6 * bound);
        let (start, step) = (format!("{x0} {y0}"), format!("(+ x 1) (ite (< x {turn}) (+ y {a}) (* {b} x))"));
        let verdict =
            check([&start, "(< x 9)", &step, &format!("(> (+ y (* {c} x)) {})", 6 * bound)], &Options::default())
                .verdict();
        assert_eq!(verdict == Status::Violated, fails, "{start}, {step}, {c}, {bound}");
        proved += usize::from(verdict == Status::Proved);
    }
    assert!(proved >= 5, "{proved}");
}
