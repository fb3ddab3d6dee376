//! Whole runs of small models.

use tensorproof_interpreter::{Run, Selection, Settings, floats, run, run_selection};
use tensorproof_ir::graph::Model;
use tensorproof_ir::{Array, Rule, Source};

fn model(graph: &str) -> Model {
    let text = format!("<ir_version: 10, opset_import: [\"\" : 21]> main {graph}");
    tensorproof_onnx::parse(&Source::new("test.onnxtxt", text)).unwrap()
}

fn run_on(graph: &str, x: Array) -> Run {
    run(&model(graph), &[("x".into(), x)], &Settings::default())
}

fn failures(run: &Run) -> Vec<(Rule, &str)> {
    run.failures().map(|failure| (failure.rule, failure.node.as_str())).collect()
}

#[test]
fn only_the_node_that_makes_an_infinity_or_a_nan_is_reported() {
    let graph = "(float[n] x) => (float[n] z) { l = Log(x) m = Neg(l) d = Add(l, m) z = Sqrt(d) }";
    let run = run_on(graph, Array::floats(&[0.0, 1.0]));
    assert_eq!(failures(&run), [(Rule::NonFinite, "l"), (Rule::NonFinite, "d")]);
    assert!(run.stopped.is_none() && floats(run.tensor("z").unwrap())[0].is_nan());
    assert_eq!(failures(&run_on(graph, Array::floats(&[2.0]))), []);
}

#[test]
fn a_false_declaration_and_an_overflow_do_not_stop_a_run() {
    let run = run_on("(int64[n] x) => (int64[3] y) { y = Mul(x, x) }", Array::ints(&[1 << 32, 3]));
    assert_eq!(failures(&run), [(Rule::IntOverflow, "y"), (Rule::Shape, "y")]);
    assert_eq!(floats(run.tensor("y").unwrap()), [0.0, 9.0]);
}

#[test]
fn an_input_must_be_given_as_it_is_declared() {
    let graph = "(float[2] x) => (float[2] y) { y = Neg(x) }";
    let message = |run: Run| run.stopped.unwrap().message;
    assert_eq!(message(run_on(graph, Array::ints(&[1, 2]))), "input `x` is declared as float32, but is int64");
    assert_eq!(
        message(run_on(graph, Array::floats(&[1.0]))),
        "input `x` is declared with shape [2], but has shape [1]"
    );
    assert_eq!(message(run(&model(graph), &[], &Settings::default())), "input `x` is missing");
}

#[test]
fn a_selection_runs_only_ancestors_and_may_go_past_stops() {
    let model = model(
        "(int64[1] x) => (int64[1] a, int64[1] b) <int64[2] table = {5, 6}, int64[1] two = {2}> {
            picked = Gather(table, x)
            a = Neg(picked)
            rest = Sub(x, two)
            b = Div(x, rest)
        }",
    );
    let run = |nodes, past_stops| {
        let selection = Selection { nodes, keep: vec!["rest".into(), "a".into()], past_stops, record: false };
        run_selection(&model, &[("x".into(), Array::ints(&[2]))], &Settings::default(), &selection)
    };
    assert_eq!(failures(&run(None, false)), [(Rule::Index, "picked")]);
    assert_eq!(failures(&run(Some(vec![3]), false)), [(Rule::DivZero, "b")]);
    let all = run(None, true);
    assert_eq!(failures(&all), [(Rule::Index, "picked"), (Rule::DivZero, "b")]);
    assert_eq!((all.tensor("rest"), all.tensor("a")), (Some(&Array::ints(&[0])), None));
}

const DOUBLING: &str = "(int64[1] x) => (float[1] last, float[?, 1] each) <float[1] one = {1}, bool yes = {1}> {
    last, each = Loop(x, yes, one) <body = body (int64 trip, bool going, float[1] old) => (bool on, float[1] new, float[1] seen) {
        on = Identity(going)
        new = Add(old, old)
        seen = Identity(old)
    }>
}";

#[test]
fn a_loop_stacks_its_results_and_reports_the_node_inside_once() {
    assert_eq!(floats(run_on(DOUBLING, Array::ints(&[3])).tensor("each").unwrap()), [1.0, 2.0, 4.0]);
    assert_eq!(run_on(DOUBLING, Array::ints(&[0])).tensor("each").unwrap().shape(), [0, 1]);
    let long = run_on(DOUBLING, Array::ints(&[200]));
    assert_eq!(failures(&long), [(Rule::NonFinite, "new")]);
    assert_eq!(long.warnings[0].holders, ["last"]);
}

#[test]
fn an_endless_loop_meets_the_step_limit() {
    let settings = Settings { steps: 1_000_000, ..Settings::default() };
    let run = run(&model(DOUBLING), &[("x".into(), Array::ints(&[i64::MAX]))], &settings);
    assert_eq!(run.stopped.unwrap().message, "the run takes more than 1000000 steps");
}

#[test]
fn dead_tensors_do_not_count_against_the_memory_limit() {
    let chain: String = (0..20).map(|link| format!("t{} = Neg(t{link}) ", link + 1)).collect();
    let model = model(&format!("(int64[1] x) => (float[?] t20) {{ t0 = ConstantOfShape(x) {chain} }}"));
    let stop = |elements: i64| {
        let settings = Settings { memory: 1 << 20, ..Settings::default() };
        run(&model, &[("x".into(), Array::ints(&[elements]))], &settings).stopped.map(|stop| (stop.rule, stop.node))
    };
    assert_eq!(stop(100_000), None);
    assert_eq!(stop(200_000), Some((Rule::Unsupported, "t1".into())));
    assert_eq!(stop(1 << 50), Some((Rule::Unsupported, "t0".into())));
}
