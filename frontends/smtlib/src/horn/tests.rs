use fastrand::Rng;
use tensorproof_horn_ir::{Application, Value};

use super::*;

const RULES: &str = "(set-info :original \"count.bc\")
(declare-rel verifier.error (Bool Bool Bool))
(declare-rel |main@loop head| (Int (Array Int Int)))
(declare-rel main@error ())
(declare-var main@%i_0 Int) (declare-var a (Array Int Int)) (declare-var taken Bool)
(define-fun next ((n Int)) Int (+ n 1))
(rule (|main@loop head| -1 ((as const (Array Int Int)) 0)) start)
(rule (let ((a!1 (and (|main@loop head| main@%i_0 a) true (=> taken (< main@%i_0 9)) taken)))
  (=> a!1 (|main@loop head| (next main@%i_0) (store a main@%i_0 2)))))
(rule (=> (and (|main@loop head| main@%i_0 a) (> (select a 3) 2)) main@error))
(query main@error :print-certificate true)";

fn clauses(text: &str) -> Vec<String> {
    let call = |call: &Application| format!("p{}{:?}", call.predicate.0, call.arguments);
    let show = |clause: &tensorproof_horn_ir::Clause| {
        let body: String = clause.body.iter().map(|premise| call(premise) + " ").collect();
        format!("{body}{} -> {}", clause.constraint, clause.head.as_ref().map_or("false".to_owned(), call))
    };
    read_horn(text).unwrap().clauses.iter().map(show).collect()
}

#[test]
fn reads_rules_and_makes_each_failing_rule_a_query() {
    let expected = [
        "true -> p1[(- 1), ((as const (Array Int Int)) 0)]",
        "p1[x0, x1] (and (or (not x2) (< x0 9)) x2) -> p1[(+ x0 1), (store x1 x0 2)]",
        "p1[x0, x1] (< 2 (select x1 3)) -> false",
    ];
    assert_eq!(clauses(RULES), expected);
}

#[test]
fn splits_assertions_into_clauses() {
    let text = "(declare-fun p (Int) Bool) (declare-fun q (Int) Bool)
        (assert (forall ((x Int)) (=> (or (p x) (= x 1)) (and (q x) (> x 0)))))
        (assert (not (exists ((y Int)) (and (q y) (p (- y))))))";
    let expected = [
        "p0[x0] true -> p1[x0]",
        "p0[x0] (<= x0 0) -> false",
        "(= x0 1) -> p1[x0]",
        "(and (= x0 1) (<= x0 0)) -> false",
        "p1[x0] p0[(- x0)] true -> false",
    ];
    assert_eq!(clauses(text), expected);
}

#[test]
fn a_shared_binder_opens_to_distinct_variables() {
    let text = "(declare-fun p (Int Int) Bool) (define-fun some ((n Int)) Bool (exists ((x Int)) (p x n)))
        (assert (=> (and (some 1) (some 2)) false))";
    assert_eq!(clauses(text), ["p0[x0, 1] p0[x1, 2] true -> false"]);
}

#[test]
fn operators_mean_what_the_standard_says() {
    let truths = [
        "(= (- 10 3 2) 5 (- (- 5)))",
        "(= (div (- 7) 2) (- 4))",
        "(= (mod (- 7) (- 2)) 1 (abs -1) (- (rem 7 (- 2))))",
        "(=> false true false)",
        "(xor true true true)",
        "(and (distinct 1 2 3) (not (distinct 1 2 1)) (not (< 1 2 2)) (>= 2 2 1))",
        "(= (/ 3 2) 1.50 (+ 1 0.5))",
        "(= (to_int -0.5) -1)",
        "(= (mod (- 1) 340282366920938463463374607431768211456) 340282366920938463463374607431768211455)",
        "(< (- 340282366920938463463374607431768211456) 0 (div 340282366920938463463374607431768211456 4))",
        "(= (bvsub #x01 #x02) #b11111111 (_ bv255 8) ((_ sign_extend 4) #xf) (bvudiv #x07 #x00) (bvashr #x80 #x09))",
        "(= (bvsdiv #xf9 #x02) (bvneg #x03) (bvsmod #x05 #xfc) (bvadd (bvsrem #xf9 #x02) #xfe))",
        "(= ((_ rotate_left 12) #x1e) (concat #xe ((_ extract 4 1) #x02)) ((_ int2bv 8) (- 31)))",
        "(and (bvslt #x80 #x00) (bvugt #x80 #x00) (= (bv2nat ((_ repeat 2) #b10)) 10))",
        "(let ((x 1)) (let ((x 2) (y x)) (= (! y :named one) 1)))",
    ];
    for text in truths {
        assert_eq!(
            Replies::default().term(&sexpr::read(text).unwrap()[0]).unwrap().evaluate(&[]),
            Some(Value::Bool(true)),
            "{text}"
        );
    }
}

#[test]
fn data_types_are_read_in_each_spelling() {
    let uses = "(declare-fun p (L) Bool) (assert (forall ((x L)) (=> (and (is-cons x) ((_ is nil) (tail x)))
        (p (match x (((cons h t) (cons (+ h 1) (as nil L))) (other other)))))))";
    let expected =
        "(and ((_ is cons) x0) ((_ is nil) (tail x0))) -> p0[(ite ((_ is cons) x0) (cons (+ (head x0) 1) nil) x0)]";
    for declaration in [
        "(declare-datatypes ((L 0)) (((nil) (cons (head Int) (tail L)))))",
        "(declare-datatypes () ((L nil (cons (head Int) (tail L)))))",
        "(define-sort E () Int) (declare-datatype L ((nil) (cons (head E) (tail L))))",
    ] {
        assert_eq!(clauses(&format!("{declaration} {uses}")), [expected]);
    }
}

#[test]
fn errors_name_their_place_and_cause() {
    let cases = [
        ("(assert (p y))", "y", "`y` is not declared", false),
        ("(assert (p 1 2))", "(p 1 2)", "`p` takes (Int), but is given (Int Int)", false),
        ("(assert (p (+ 1 true)))", "(+ 1 true)", "`+` takes numbers, but is given (Int Bool)", false),
        ("(assert 1)", "1", "expected Bool, found Int", false),
        ("(assert (or (p 1) (p 2)))", "(assert (or (p 1) (p 2)))", "not a Horn clause", false),
        ("(declare-rel p ())", "p", "declared twice", false),
        ("(asert (p 1))", "(asert (p 1))", "not a command", false),
        ("(check-sat)", "", "no `assert`", false),
        ("(declare-var v (_ BitVec 256))", "256", "up to 128 bits", true),
        ("(declare-var v (_ FloatingPoint 8 24))", "(_ FloatingPoint 8 24)", "floating point", true),
        ("(declare-var v String)", "String", "strings", true),
        ("(declare-var v Lst)", "Lst", "`Lst` is not a sort", false),
        ("(assert (= (bvadd #x1 #x01) #x1))", "(bvadd #x1 #x01)", "one width", false),
        ("(assert (= ((_ extract 4 0) #x1) #x1))", "((_ extract 4 0) #x1)", "does not fit", false),
        ("(declare-datatype S ((more (rest S))))", "S", "no finite value", false),
        ("(declare-datatype C ((a) (b))) (assert (match a ((a true))))", "((a true))", "leave out", false),
    ];
    for (command, place, cause, unsupported) in cases {
        let text = format!("(declare-fun p (Int) Bool) {command}");
        let error = read_horn(&text).unwrap_err();
        assert_eq!((&text[error.span.start..error.span.end], error.unsupported), (place, unsupported));
        assert!(error.cause.contains(cause), "{}", error.cause);
    }
}

#[test]
fn refuses_terms_that_explode_and_reads_the_deepest_allowed() {
    let doubling =
        format!("(declare-var x Int) (assert {}(= x 0){})", "(let ((x (+ x x))) ".repeat(90), ")".repeat(90));
    assert!(read_horn(&doubling).unwrap_err().cause.contains("too large"));
    let depth = sexpr::MAX_DEPTH - 2;
    let deep = format!("(declare-var x Int) (assert (= x {}x{}))", "(- 1 ".repeat(depth), ")".repeat(depth));
    assert_eq!(read_horn(&deep).unwrap().clauses.len(), 1);
}

#[test]
fn mutated_files_give_a_system_or_a_located_error() {
    let spaced = RULES.replace('(', " ( ").replace(')', " ) ");
    let extra = ["forall", "exists", "ite", "-", "distinct", "1.5", "\"", "|", "é", "not", "or", "=", "div", "()"];
    let words: Vec<_> = spaced.split(' ').filter(|word| !word.is_empty()).collect();
    let (rng, mut accepted) = (&mut Rng::with_seed(5), 0);
    for _ in 0..5000 {
        let mut mutant = words.clone();
        for _ in 0..rng.usize(1..3) {
            let (here, there) = (rng.usize(..mutant.len()), rng.usize(..mutant.len()));
            match rng.u8(..4) {
                0 => drop(mutant.remove(here)),
                1 => mutant.swap(here, there),
                2 => mutant[here] = words[there],
                _ => mutant[here] = extra[there % extra.len()],
            }
        }
        let text = mutant.join(" ");
        match read_horn(&text) {
            Ok(_) => accepted += 1,
            Err(error) => assert!(text.get(error.span.start..error.span.end).is_some(), "{text}"),
        }
    }
    assert!((100..4000).contains(&accepted), "{accepted}");
}
