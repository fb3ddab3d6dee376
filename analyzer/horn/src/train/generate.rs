//! Random safe programs to train on, as SMT-LIB text. Each assertion follows from how the program was put together.

use fastrand::Rng;

pub(super) fn program(rng: &mut Rng) -> String {
    match rng.u8(..20) {
        0..4 => scalar_loop(rng),
        4..12 => array_passes(rng),
        12..14 => lockstep(rng),
        14..16 => recursion(rng),
        16..18 => modes(rng),
        _ => lists(rng),
    }
}

fn pick<T: Clone>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())].clone()
}

/// One loop over a counter `i`, a limit `n`, a result `s`, a parameter `p` and a bystander `u`.
fn scalar_loop(rng: &mut Rng) -> String {
    let (c, d) = (rng.i32(1..6), rng.i32(2..30));
    // What holds at the start, the next `s`, and what holds at the end.
    let (start, next, end) = match rng.u8(..8) {
        0 => ("(= s 0)".to_owned(), format!("(+ s {c})"), format!("(=> (> n 0) (= s (* {c} n)))")),
        1 => (format!("(= s {d})"), format!("(ite (< i {d}) s (+ s 1))"), format!("(=> (>= n {d}) (= s n))")),
        2 => ("(>= n 0) (= s 0)".to_owned(), "(+ s p)".to_owned(), "(= s (* p n))".to_owned()),
        3 => ("(>= n 0) (= s 0)".to_owned(), format!("(+ s (* {} i))", 2 * c), format!("(= s (* {c} n (- n 1)))")),
        4 => (
            "true".to_owned(),
            "(ite (or (= i 0) (> any 0)) i s)".to_owned(),
            "(=> (> n 0) (and (<= 0 s) (< s n)))".to_owned(),
        ),
        5 => ("(= s 0)".to_owned(), format!("(ite (> p 0) (+ s {c}) (- s 1))"), "(=> (> p 0) (>= s i))".to_owned()),
        6 => (
            "(= s 0) (> p 0)".to_owned(),
            "(ite (= s p) 1 (+ s 1))".to_owned(),
            "(=> (> i 0) (and (<= s p) (> s 0)))".to_owned(),
        ),
        _ => ("(= s 0)".to_owned(), "(ite (= i p) 1 s)".to_owned(), "(=> (= s 1) (and (<= 0 p) (< p n)))".to_owned()),
    };
    let bystander = pick(rng, &["u", "(+ u 1)", "(ite (< u 9) (+ u i) any)"]);
    format!(
        "(declare-rel loop (Int Int Int Int Int))
        (declare-var i Int) (declare-var n Int) (declare-var s Int) (declare-var p Int) (declare-var u Int) (declare-var any Int)
        (rule (=> (and {start}) (loop 0 n s p u)))
        (rule (=> (and (loop i n s p u) (< i n) (< u (+ any 99))) (loop (+ i 1) n {next} p {bystander})))
        (query (and (loop i n s p u) (>= i n) (not {end})))"
    )
}

/// Two versions of one loop, run side by side on equal heaps. One counts an index up; the other moves a pointer and
/// counts down.
fn lockstep(rng: &mut Rng) -> String {
    let (stride, offset) = (pick(rng, &[1, 2, 8]), rng.i32(0..3));
    let written = pick(rng, &["7", "base", "(+ (select # @) 1)", "(select # (+ @ 1))", "(select # base)"]);
    let write = |heap: &str, at: &str| format!("(store {heap} {at} {})", written.replace('#', heap).replace('@', at));
    let (left, right) = (write("a", &format!("(+ base (* {stride} i))")), write("b", &format!("(- p {offset})")));
    format!(
        "(declare-rel both ((Array Int Int) Int Int Int (Array Int Int) Int Int))
        (declare-var a (Array Int Int)) (declare-var b (Array Int Int)) (declare-var base Int)
        (declare-var i Int) (declare-var n Int) (declare-var p Int) (declare-var m Int)
        (rule (both a base 0 n a (+ base {offset}) n))
        (rule (=> (and (both a base i n b p m) (< i n) (> m 0)) (both {left} base (+ i 1) n {right} (+ p {stride}) (- m 1))))
        (rule (=> (and (both a base i n b p m) (< i n) (<= m 0)) (both {left} base (+ i 1) n b p m)))
        (query (and (both a base i n b p m) (>= i n) (distinct a b)))"
    )
}

/// A function `f` of `n` and an accumulator `a`, which calls itself once or twice.
fn recursion(rng: &mut Rng) -> String {
    let (c, d) = (rng.i32(1..5), rng.i32(0..4));
    // The calls, the result, and what then holds.
    let (calls, result, claim) = match rng.u8(..4) {
        0 => (
            "(f (- n 1) a r)".to_owned(),
            format!("(+ r {c})"),
            format!("(=> (>= n {d}) (= r (+ a (* {c} (- n {d})))))"),
        ),
        1 => (format!("(f (- n 1) (+ a {c}) r)"), "r".to_owned(), format!("(= (= r a) (<= n {d}))")),
        2 => (
            "(f (- n 1) a r) (f (- n 2) a s)".to_owned(),
            "(+ r s 1)".to_owned(),
            format!("(=> (>= a 0) (>= r (- n {d})))"),
        ),
        _ => (
            "(f (- n 1) a s) (f 0 s r)".to_owned(),
            "(+ r 1)".to_owned(),
            format!("(or (= r a) (= r (+ a (- n {d}))))"),
        ),
    };
    format!(
        "(declare-rel f (Int Int Int)) (declare-var n Int) (declare-var a Int) (declare-var r Int) (declare-var s Int)
        (rule (=> (<= n {d}) (f n a a)))
        (rule (=> (and (> n {d}) {calls}) (f n a {result})))
        (query (and (f n a r) (not {claim})))"
    )
}

/// A machine that takes `x` requests and gives `y` answers. Flags say whether one is open, and whether any was.
fn modes(rng: &mut Rng) -> String {
    let c = rng.i32(1..4);
    let claim = pick(rng, &["(or busy (= x y))", "(or used (= y 0))", "(=> busy (> x y))", "(=> (> x y) used)"]);
    format!(
        "(declare-rel state (Bool Bool Int Int)) (declare-var busy Bool) (declare-var used Bool) (declare-var x Int) (declare-var y Int)
        (rule (state false false 0 0))
        (rule (=> (state false used x y) (state true true (+ x {c}) y)))
        (rule (=> (and (state busy used x y) (or busy (> x y))) (state false used x (+ y {c}))))
        (query (and (state busy used x y) (not {claim})))"
    )
}

/// A function `f` from a number and a list to a list, and the lengths of both.
fn lists(rng: &mut Rng) -> String {
    // The result when the number is used up, the result otherwise, and what holds of the lengths.
    let (stopped, continued, claim) = pick(
        rng,
        &[
            ("nil", "(cons x b)", "(or (<= l n) (= l 0))"),
            ("nil", "(cons x b)", "(=> (<= k n) (= l k))"),
            ("(cons x a)", "b", "(=> (<= 0 n k) (= l (- k n)))"),
            ("(cons x a)", "(cons x (cons x b))", "(=> (>= n 0) (<= l (+ k n)))"),
        ],
    );
    format!(
        "(declare-datatype L ((nil) (cons (head Int) (tail L)))) (declare-rel f (Int L L)) (declare-rel length (L Int))
        (declare-var a L) (declare-var b L) (declare-var n Int) (declare-var x Int) (declare-var k Int) (declare-var l Int)
        (rule (length nil 0))
        (rule (=> (length a k) (length (cons x a) (+ k 1))))
        (rule (f n nil nil))
        (rule (=> (<= n 0) (f n (cons x a) {stopped})))
        (rule (=> (and (> n 0) (f (- n 1) a b)) (f n (cons x a) {continued})))
        (query (and (f n a b) (length a k) (length b l) (not {claim})))"
    )
}

/// One to three passes, each of which writes `b` or `c` from what is known. `a` is never written.
fn array_passes(rng: &mut Rng) -> String {
    const STATE: &str = "a b c i n m";
    let mut text = "(declare-var i Int) (declare-var n Int) (declare-var m Int) (declare-var k Int)".to_owned();
    text.extend(["a", "b", "c"].map(|array| format!("(declare-var {array} (Array Int Int))")));
    // Each array that is known, with its element at index `@`.
    let mut known = vec![("a", "(select a @)".to_owned())];
    let (mut reached, mut claim) = ("true".to_owned(), String::new());
    let passes = rng.usize(1..=3);
    for pass in 0..=passes {
        let (first, guard, step) = pick(rng, &[("0", "(< i n)", 1), ("0", "(< i n)", 1), ("(- n 1)", "(>= i 0)", -1)]);
        let header = format!(
            "(declare-rel pass{pass} ((Array Int Int) (Array Int Int) (Array Int Int) Int Int Int))
            (rule (=> {reached} (pass{pass} a b c {first} n m)))"
        );
        let (inside, mut next) = (format!("(and (pass{pass} {STATE}) {guard})"), ["b", "c", "m"].map(str::to_owned));
        if pass == passes {
            if rng.u8(..3) > 0 {
                return format!("{text} (query (and {reached} (<= 0 k) (< k n) (not {})))", claim.replace('@', "k"));
            }
            text += &format!("{header} (query (and {inside} (not {})))", claim.replace('@', "i"));
        } else if pass + 1 == passes && rng.u8(..5) == 0 {
            let (source, order) = (pick(rng, &known).0, pick(rng, &["<=", ">="]));
            next[2] = format!("(ite ({order} (select {source} i) m) m (select {source} i))");
            claim = format!("({order} (select {source} @) m)");
            text += &header;
        } else {
            let target = rng.usize(..2);
            let name = ["b", "c"][target];
            let (written, element) = element(rng, name, &known);
            next[target] = format!("(store {name} i {})", written.replace('@', "i"));
            claim = format!("({} (select {name} @) {element})", pick(rng, &["=", "=", "<=", ">="]));
            known.retain(|(array, _)| *array != name);
            known.push((name, element));
            text += &header;
        }
        let [b, c, m] = next;
        text += &format!("(rule (=> {inside} (pass{pass} a {b} {c} (+ i {step}) n {m})))");
        reached = format!("(and (pass{pass} {STATE}) (not {guard}))");
    }
    text
}

/// What a pass writes at index `@`, and the same without the arrays that passes write.
fn element(rng: &mut Rng, target: &str, known: &[(&str, String)]) -> (String, String) {
    let (source, element) = if rng.bool() { known[known.len() - 1].clone() } else { pick(rng, known) };
    let (read, constant) = (format!("(select {source} @)"), rng.i32(1..9));
    let both = |form: &str| (form.replace('$', &read), form.replace('$', &element));
    match rng.u8(..8) {
        0 => both(&constant.to_string()),
        1 => both(&format!("(+ (* {} @) {constant})", rng.i32(1..4))),
        2 => both(&format!("(+ $ {constant})")),
        3 => both(pick(rng, &["(- $ @)", "(+ $ m)", "(* 2 $)", "(+ $ (select a @))"])),
        4 => both(&format!("(ite (< @ {constant}) $ 0)")),
        5 if source != target => (read.replace('@', "(- n @ 1)"), element.replace('@', "(- n @ 1)")),
        _ => both("$"),
    }
}

#[cfg(test)]
mod tests {
    use tensorproof_limits::Deadline;

    use super::*;
    use crate::rules::Program;
    use crate::sample::Sampler;

    #[test]
    fn no_run_of_a_generated_program_fails() {
        let rng = &mut Rng::with_seed(2);
        for _ in 0..60 {
            let text = program(rng);
            let program = Program::new(&tensorproof_smtlib::read_horn(&text).unwrap(), &Deadline::default());
            let mut sampler = Sampler::new(&program, 1);
            sampler.explore(30, 600, 100, &Deadline::default());
            assert!(sampler.violations.is_empty() && sampler.states.iter().all(|states| !states.is_empty()), "{text}");
        }
    }
}
