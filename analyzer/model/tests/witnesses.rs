//! Each kind of witness, beside a twin that must have none.

use tensorproof_interpreter::{Settings, floats, run};
use tensorproof_ir::graph::Model;
use tensorproof_ir::report::{Finding, Witness};
use tensorproof_ir::{Rule, Source, Status};
use tensorproof_model::{Options, check};

fn findings(graph: &str, contract: &str) -> (Model, Vec<Finding>) {
    let source = |name: &str, text: &str| Source::new(name, text);
    let text = format!("<ir_version: 10, opset_import: [\"\" : 21]> main {graph}");
    let model = tensorproof_onnx::parse(&source("test.onnxtxt", &text)).unwrap();
    let contract = tensorproof_contract::parse(&source("test.toml", contract), &model).unwrap();
    let findings = check(&model, &contract, &Options::default()).unwrap().findings;
    (model, findings)
}

/// The witness of a finding, which must be the first thing to go wrong in a run of the whole model.
#[track_caller]
fn witness(graph: &str, contract: &str, rule: Rule, node: &str) -> Witness {
    let (model, findings) = findings(graph, contract);
    let finding = findings.iter().find(|finding| finding.rule == rule && finding.site.node.as_deref() == Some(node));
    let witness = finding.and_then(|finding| finding.witness.clone()).unwrap_or_else(|| panic!("{findings:#?}"));
    let run = run(&model, &witness.inputs, &Settings::default());
    let first = run.failures().next().map(|failure| (failure.rule, failure.node.as_str()));
    assert_eq!(first, (rule != Rule::Range).then_some((rule, node)));
    witness
}

#[track_caller]
fn assert_no_witness(graph: &str, contract: &str) {
    let findings = findings(graph, contract).1;
    assert!(findings.iter().all(|finding| finding.status != Status::Violated), "{findings:#?}");
}

fn values(witness: &Witness, input: &str) -> Vec<f64> {
    floats(&witness.inputs.iter().find(|(name, _)| name == input).unwrap().1)
}

const POSITIONS: &str =
    "(float[batch, n] x) => (float[batch, n] y) <float[5] table = {1, 2, 3, 4, 5}, int64[1] zero = {0}> {
    length = Shape<start = 1>(x)
    part = Slice(table, zero, length)
    y = Add(x, part)
}";

#[test]
fn sizes_are_the_smallest_that_fail_inside_the_contract() {
    let range = "[inputs.x]\nrange = [-1, 1]";
    assert_eq!(witness(POSITIONS, range, Rule::Shape, "y").description, "n = 6");
    let even = format!("require = [\"n % 4 == 0\", \"batch > n\"]\n{range}");
    assert_eq!(witness(POSITIONS, &even, Rule::Shape, "y").inputs[0].1.shape(), [9, 8]);
    assert_no_witness(POSITIONS, &format!("[dims]\nn = [1, 5]\n{range}"));
}

#[test]
fn an_index_is_the_first_past_the_table_and_breaks_nothing_else() {
    let graph = "(int64[n] ids, int64[n] kinds, float[m] x) => (float[n] y) <float[3] words = {1, 2, 3}, float[2] sorts = {1, 2}> {
        a = Gather(words, ids)
        b = Gather(sorts, kinds)
        c = Add(a, b)
        y = Mul(c, x)
    }";
    let contract = "[dims]\nn = [4, 9]\nm = [2, 9]";
    let found = witness(graph, contract, Rule::Index, "b");
    assert_eq!(found.description, "kinds holds 2");
    assert_eq!((values(&found, "kinds"), values(&found, "x").len()), (vec![2.0, 1.0, 1.0, 1.0], 4));
    let negative = format!("{contract}\n[inputs.ids]\nrange = [-100, 2]");
    assert_eq!(witness(graph, &negative, Rule::Index, "a").description, "ids holds -4");
}

#[test]
fn a_divisor_is_steered_to_zero() {
    let graph = "(int32[1] x) => (int32[1] y) <int32 three = {3}, int32 offset = {1221}> {
        scaled = Mul(x, three)
        divisor = Sub(scaled, offset)
        y = Div(x, divisor)
    }";
    assert_eq!(values(&witness(graph, "[inputs.x]\nrange = [0, 9999]", Rule::DivZero, "y"), "x"), [407.0]);
    assert_no_witness(&graph.replace("1221", "1222"), "[inputs.x]\nrange = [0, 9999]");
}

#[test]
fn an_overflow_is_shrunk_to_its_edge() {
    let graph = "(int32[n] x) => (int32[n] y) <int32 thousand = {1000}> { y = Mul(x, thousand) }";
    assert_eq!(witness(graph, "", Rule::IntOverflow, "y").description, "x holds 2147484");
}

#[test]
fn repeated_scatter_indices_are_an_alias() {
    let graph =
        "(int64[n] at, float[n] new) => (float[3] y) <float[3] old = {0, 0, 0}> { y = ScatterElements(old, at, new) }";
    assert_eq!(witness(graph, "[inputs.at]\nrange = [0, 2]", Rule::Alias, "y").description, "n = 2");
    assert_no_witness(graph, "[dims]\nn = 1\n[inputs.at]\nrange = [0, 2]");
}

#[test]
fn a_branch_is_reached_through_the_value_that_chooses_it() {
    let graph = "(int64 rate, float[n] x) => (float[?] y) <int64 usual = {16000}, int64[1] four = {4}> {
        is_usual = Equal(rate, usual)
        y = If(is_usual) <
            then_branch = a () => (float[?] fixed) { fixed = Reshape(x, four) },
            else_branch = b () => (float[?] same) { same = Identity(x) }
        >
    }";
    assert_eq!(values(&witness(graph, "", Rule::Shape, "fixed"), "rate"), [16000.0]);
    assert_no_witness(graph, "[inputs.rate]\nrange = [0, 8000]");
}

#[test]
fn a_loop_makes_just_enough_trips() {
    let graph = "(int64 trips) => (float[?] y) <float[3] table = {1, 2, 3}, bool yes = {1}> {
        y = Loop(trips, yes) <body = body (int64 trip, bool going) => (bool on, float item) {
            on = Identity(going)
            item = Gather(table, trip)
        }>
    }";
    assert_eq!(witness(graph, "[inputs.trips]\nrange = [0, 100]", Rule::Index, "item").description, "trips = 4");
}

#[test]
fn an_empty_selection_is_described_in_words() {
    let graph = "(float[n] scores) => (int64[?, ?] y) <float bar = {0.05}, int64[1] rest = {-1}> {
        passes = Greater(scores, bar)
        hits = NonZero(passes)
        count = Shape<start = 1>(hits)
        target = Concat<axis = 0>(rest, count)
        y = Reshape(hits, target)
    }";
    let found = witness(graph, "[inputs.scores]\nrange = [0, 1]", Rule::Shape, "y");
    assert_eq!(found.description, "scores holds 0: nothing passes hits, so nothing is detected");
    assert_no_witness(graph, "[inputs.scores]\nrange = [0.1, 1]");
}

#[test]
fn a_row_of_padding_is_a_witness_only_if_the_contract_allows_one() {
    let graph = "(int64[batch, n] mask) => (float[batch, 1] y) <int64[1] last = {-1}> {
        real = Cast<to = 1>(mask)
        count = ReduceSum(real, last)
        y = Reciprocal(count)
    }";
    let contract = "[inputs.mask]\nrange = [0, 1]";
    assert_eq!(
        witness(graph, contract, Rule::NonFinite, "y").description,
        "mask has a row that is all padding (zeros)"
    );
    assert_no_witness(graph, &format!("{contract}\nnonzero_along = -1"));
}

#[test]
fn every_part_of_an_input_s_contract_binds_the_witness() {
    let graph =
        "(float[3] x, int64[1] used, float[n] data) => (float[3] y, float[1] z) { y = Log(x) z = Gather(data, used) }";
    let contract = "[dims]\nn = [7, 9]\n[inputs.x]\nranges = [[5, 6], [-1, 1], [2, 3]]\naxis = 0\n[inputs.used]\nrange = [0, \"n\"]";
    let x = values(&witness(graph, contract, Rule::NonFinite, "y"), "x");
    assert!((5.0..=6.0).contains(&x[0]) && (-1.0..=0.0).contains(&x[1]) && (2.0..=3.0).contains(&x[2]), "{x:?}");
    assert_eq!(values(&witness(graph, contract, Rule::Index, "z"), "used"), [7.0]);
}

/// A weighted sum of 64 inputs, which only about one corner in a billion takes past 60.
fn head() -> String {
    let mut rng = fastrand::Rng::with_seed(4);
    let weights: Vec<_> = (0..64).map(|_| if rng.bool() { "1" } else { "-1" }).collect();
    format!("(float[1, 64] x) => (float[1, 1] y) <float[64, 1] w = {{{}}}> {{ y = MatMul(x, w) }}", weights.join(", "))
}

#[test]
fn gradients_find_the_corner_that_breaks_a_promise() {
    let contract = |most: f64| format!("[inputs.x]\nrange = [-1, 1]\n[outputs.y]\nrange = [-100, {most}]");
    assert!(
        values(&witness(&head(), &contract(60.0), Rule::Range, "y"), "x").iter().map(|x| x.abs()).sum::<f64>() > 60.0
    );
    // Rounding keeps this end from being proved, but no run gets past it.
    assert_no_witness(&head(), &contract(64.0001));
}

#[test]
fn a_state_that_leaves_its_input_s_range_has_a_witness() {
    let graph = "(float[2] state) => (float[2] next) <float gain = {1.5}> { next = Mul(state, gain) }";
    let contract = "[inputs.state]\nrange = [-2, 2]\n[outputs.next]\nfeeds = \"state\"";
    assert!(values(&witness(graph, contract, Rule::Range, "next"), "state").iter().any(|x| x.abs() * 1.5 > 2.0));
    assert_no_witness(&graph.replace("1.5", "0.5"), contract);
}

#[test]
fn ranked_swaps_find_the_tokens_that_overflow_float16() {
    // Only two tokens of the 3000 are large, and their sum is what overflows.
    let entry = |token: usize| if token == 1234 { "130.5" } else { ["0.5", "-0.5", "1.5"][token % 3] };
    let graph = format!(
        "(int64[1, 2] ids) => (float16[1, 1] y) <float[3000] table = {{{}}}> {{
            rows = Gather(table, ids)
            total = ReduceSum(rows)
            half = Cast<to = 10>(total)
            y = Mul(half, half)
        }}",
        (0..3000).map(entry).collect::<Vec<_>>().join(", ")
    );
    let found = witness(&graph, "[inputs.ids]\nrange = [0, 2999]", Rule::NonFinite, "y");
    assert_eq!(values(&found, "ids"), [1234.0, 1234.0]);
    assert!(found.description.contains("true float16"), "{}", found.description);
    assert_no_witness(&graph, "[inputs.ids]\nrange = [0, 1233]");
}

#[test]
fn a_failure_that_depends_on_the_draw_has_no_witness() {
    let graph =
        "(float[1] x) => (float[1] y) { noise = RandomUniformLike(x) shifted = Sub(noise, x) y = Sqrt(shifted) }";
    assert_no_witness(graph, "[inputs.x]\nrange = [0, 0.9]");
    assert!(values(&witness(graph, "[inputs.x]\nrange = [0, 2]", Rule::NonFinite, "y"), "x")[0] >= 1.0);
}

#[test]
fn sizes_that_outgrow_the_target_s_memory_are_a_witness() {
    let graph = "(float[n] x) => (float[n] y) { a = Neg(x) b = Abs(x) y = Max(a, b) }";
    let findings = findings(graph, "[dims]\nn = [1, 4096]\n[target]\nmemory = \"1 KiB\"").1;
    assert!(findings[0].witness.as_ref().unwrap().inputs[0].1.len() > 64, "{findings:#?}");
}

#[test]
fn a_second_overflow_is_reported_only_if_it_has_a_cause_of_its_own() {
    let graph =
        "(float16[1] x, float16[1] z) => (float16[1] y) { e = Exp(x) d = Sub(e, e) s = Add(d, z) y = Mul(s, s) }";
    let findings = findings(graph, "[inputs.x]\nrange = [0, 20]\n[inputs.z]\nrange = [0, 300]").1;
    let violated = findings.iter().filter(|finding| finding.status == Status::Violated);
    assert_eq!(violated.filter_map(|finding| finding.site.node.as_deref()).collect::<Vec<_>>(), ["e", "y"]);
}

#[test]
fn a_concat_of_an_empty_operand_has_no_witness_since_runtimes_skip_it() {
    let graph = "(float[2, 3] a, float[n, m] b) => (float[?, 3] y) { y = Concat<axis = 0>(a, b) }";
    witness(graph, "[dims]\nn = 1\nm = [3, 4]", Rule::Shape, "y");
    let findings = findings(graph, "[dims]\nn = 0\nm = [3, 4]").1;
    assert_eq!(findings.iter().map(|finding| finding.status).collect::<Vec<_>>(), [Status::Unknown]);
}

/// Each token's row is normalised, and the first channel summed. Token 77 is short but points along that channel, so
/// every long row promises a larger first-order gain. Only a long input made of it gets past the limit.
#[test]
fn tokens_are_ranked_by_direction_and_the_input_grows_when_it_is_near() {
    let mut rng = fastrand::Rng::with_seed(5);
    let mut row =
        |token| if token == 77 { "0.01, 0".to_owned() } else { format!("{}, {}", 1.0 + rng.f32(), 0.5 + rng.f32()) };
    let graph = format!(
        "(int64[1, n] ids) => (float16[1, 1, 1] y) <float[2000, 2] table = {{{}}}, float[2, 1] first = {{1, 0}}, \
         float gain = {{0.25}}, float base = {{249.2}}> {{
            rows = Gather(table, ids)
            unit = LpNormalization(rows)
            along = MatMul(unit, first)
            total = ReduceSum(along)
            scaled = Mul(total, gain)
            shifted = Add(scaled, base)
            half = Cast<to = 10>(shifted)
            y = Mul(half, half)
        }}",
        (0..2000).map(&mut row).collect::<Vec<_>>().join(", ")
    );
    let found = witness(&graph, "[dims]\nn = [1, 32]\n[inputs.ids]\nrange = [0, 1999]", Rule::NonFinite, "y");
    assert!(values(&found, "ids").len() > 24 && values(&found, "ids").contains(&77.0));
}

#[test]
fn what_a_subgraph_makes_of_an_overflow_does_not_spoil_its_witness() {
    let graph = "(bool on, float[1] x) => (float[1] y) {
        y = If(on) <
            then_branch = a () => (float[1] nothing) { large = Exp(x) nothing = Sub(large, large) },
            else_branch = b () => (float[1] same) { same = Identity(x) }
        >
    }";
    witness(graph, "[inputs.x]\nrange = [0, 100]", Rule::NonFinite, "large");
}

#[test]
fn the_value_that_chooses_a_branch_is_kept_while_the_others_are_searched() {
    let graph = "(int64 rate, float[2] x) => (float[2] y) <int64 usual = {16000}> {
        is_usual = Equal(rate, usual)
        y = If(is_usual) <
            then_branch = a () => (float[2] large) { large = Exp(x) },
            else_branch = b () => (float[2] same) { same = Identity(x) }
        >
    }";
    assert_eq!(values(&witness(graph, "[inputs.x]\nrange = [0, 100]", Rule::NonFinite, "large"), "rate"), [16000.0]);
}
