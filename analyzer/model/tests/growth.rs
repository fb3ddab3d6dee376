//! Graphs whose analysis would grow much faster than they do, were it not for a budget or a normal form.

use tensorproof_ir::report::Report;
use tensorproof_ir::{Rule, Source, Status};
use tensorproof_model::{Options, check};

fn report(graph: &str, contract: &str) -> Report {
    checked(graph, contract, &Options { ranges_only: true, ..Options::default() })
}

fn checked(graph: &str, contract: &str, options: &Options) -> Report {
    let text = format!("<ir_version: 10, opset_import: [\"\" : 21]> main {graph}");
    let model = tensorproof_onnx::parse(&Source::new("test.onnxtxt", text.as_str())).unwrap();
    let contract = tensorproof_contract::parse(&Source::new("test.toml", contract), &model).unwrap();
    check(&model, &contract, options).unwrap()
}

/// Loops of three trips around one node, which makes `y{depth}` of `x{depth}`.
fn nested_loops(depth: usize, node: &str) -> String {
    let nest = (1..=depth).rev().fold(node.to_owned(), |body, level| {
        let outer = level - 1;
        format!(
            "y{outer} = Loop(three, , x{outer}) <body = body{level} (int64 i{level}, bool c{level}, float[2] x{level})
                => (bool d{level}, float[2] y{level}) {{ d{level} = Identity(c{level}) {body} }}>"
        )
    });
    format!("(float[2] x0) => (float[2] y0) <int64 three = {{3}}, float one = {{1}}> {{ {nest} }}")
}

#[test]
fn the_loops_of_a_deep_nest_share_one_budget() {
    let contract = "inputs.x0.range = [-1, 1]\noutputs.y0.range = [-2, 1e6]";
    assert_eq!(report(&nested_loops(16, "y16 = Tanh(x16)"), contract).verdict(), Status::Proved);
    // The result is 3^13 more than the input.
    let counting = report(&nested_loops(13, "y13 = Add(x13, one)"), contract);
    assert!(counting.findings.iter().any(|finding| finding.rule == Rule::Range));
    assert!(counting.findings.iter().all(|finding| finding.rule != Rule::Unsupported));
}

#[test]
fn a_size_that_is_sliced_again_and_again_is_followed() {
    let slices: String = (0..40).map(|k| format!("x{} = Slice(x{k}, one, end)\n", k + 1)).collect();
    let graph = format!(
        "(float[n] x0) => (float y) <int64[1] one = {{1}}, int64[1] end = {{9223372036854775807}}, int64 first = {{0}}> {{
            {slices} y = Gather(x40, first)
        }}"
    );
    assert_eq!(report(&graph, "dims.n = [41, 99]").verdict(), Status::Proved);
    let short = report(&graph, "dims.n = [1, 99]");
    assert!(short.findings.iter().map(|finding| finding.safe_when.as_deref()).eq([Some("n >= 41")]));
}

#[test]
fn a_broadcast_among_too_many_free_dims_is_given_up() {
    let inputs: Vec<_> = (0..12).map(|k| format!("float[d{k}] x{k}")).collect();
    let sums: String = (1..12).map(|k| format!("s{k} = Add(s{}, x{k})\n", k - 1)).collect();
    let graph = format!("({}) => (float[?] s11) {{ s0 = Identity(x0) {sums} }}", inputs.join(", "));
    let ranges = "inputs.\"*\".range = [0, 1]";
    assert!(report(&graph, ranges).findings.iter().any(|finding| finding.rule == Rule::Unsupported));
    let equal: Vec<_> = (1..12).map(|k| format!("\"d{k} == d0\"")).collect();
    assert_eq!(report(&graph, &format!("require = [{}]\n{ranges}", equal.join(", "))).verdict(), Status::Proved);
}

#[test]
fn inputs_with_dims_of_their_own_are_safe_when_all_are_equal() {
    let graph = "(float[a] w, float[b] x, float[c] y, float[d] z) => (float[?] sum) {
        two = Add(w, x) three = Add(two, y) sum = Add(three, z)
    }";
    let report = checked(graph, "inputs.\"*\".range = [0, 1]", &Options::default());
    let limits = report.model.unwrap().envelope.unwrap().limits;
    let limits = Vec::from_iter(limits.iter().map(|limit| limit.restriction.to_string()));
    assert_eq!(limits, ["a == b", "a == c", "a == d"]);
}

#[test]
fn the_search_for_witnesses_has_a_budget_for_each_rule() {
    // Each Log fails, and the many other nodes make each search dear.
    let logs: String = (0..40).map(|k| format!("log{k} = Log(x{k})\n")).collect();
    let idle: String = (0..10_000).map(|k| format!("copy{k} = Identity(at)\n")).collect();
    let inputs: String = (0..40).map(|k| format!("float[1] x{k}, ")).collect();
    let outputs: String = (0..40).map(|k| format!("float[1] log{k}, ")).collect();
    let graph = format!("({inputs} int64 at) => ({outputs} float y) {{ {logs} y = Gather(x0, at) {idle} }}");
    let report = checked(&graph, "inputs.\"x*\".range = [-1, 1]", &Options::default());
    let count =
        |rule, status| report.findings.iter().filter(|found| (found.rule, found.status) == (rule, status)).count();
    assert!(count(Rule::NonFinite, Status::Violated) > 0 && count(Rule::NonFinite, Status::Unknown) > 0);
    assert_eq!(count(Rule::Index, Status::Violated), 1);
}

#[test]
fn the_greatest_of_many_unknown_elements_is_a_size_with_their_range() {
    let graph = "(int64[60] lengths) => (int64[?] y) <int64 zero = {0}, int64 one = {1}> {
        longest = ReduceMax<keepdims = 0>(lengths) y = Range(zero, longest, one)
    }";
    assert_eq!(report(graph, "inputs.lengths.range = [1, 50]").verdict(), Status::Proved);
}

#[test]
fn a_limit_is_found_though_the_search_pays_for_each_trip_that_it_follows() {
    // Under each limit on `n` that is tried, the loop is followed for that many trips.
    let graph = "(float[n] x) => (float total) <float zero = {0}> {
        trips = Size(x)
        total = Loop(trips, , zero) <body = add (int64 i, bool go, float sum) => (bool again, float next) {
            again = Identity(go) term = Gather(x, i) next = Add(sum, term)
        }>
    }";
    let report = checked(graph, "inputs.x.range = [0, 1e34]", &Options::default());
    let limits = report.model.unwrap().envelope.unwrap().limits;
    assert!(limits.iter().any(|limit| limit.restriction.to_string().starts_with("n <= ")), "{limits:?}");
}

#[test]
fn an_arena_is_planned_though_its_buffers_pass_64_bits_together() {
    let copies: String = (0..100).map(|k| format!("x{} = Transpose(x{k})\n", k + 1)).collect();
    let graph = format!("(float[n, 2] x0) => (float[n, 2] x100) {{ {copies} }}");
    assert_eq!(report(&graph, "dims.n = [1, 30000000000000000]").verdict(), Status::Proved);
    // The sizes in that plan are nominal, so it proves no limit on memory.
    assert_ne!(report(&graph, "dims.n = [1, 30000000000000000]\ntarget.memory = 4096").verdict(), Status::Proved);
}

#[test]
fn limits_take_over_only_the_proofs_that_the_first_analysis_has() {
    let graph = "(float[n, 2] x) => (float[n, 4] y) <int64[2] repeats = {1, 2}> {
        tiled = Tile(x, repeats) bent = Tanh(tiled) y = Log(bent)
    }";
    let obstacles = |range: &str| {
        let report = checked(graph, &format!("inputs.x.range = {range}"), &Options::default());
        let envelope = report.model.unwrap().envelope.unwrap();
        assert_eq!(
            Vec::from_iter(envelope.limits.iter().map(|limit| limit.restriction.to_string())),
            ["n <= 268435456"]
        );
        Vec::from_iter(envelope.obstacles.into_iter().filter_map(|note| note.site.node))
    };
    assert!(obstacles("[1, 2]").is_empty());
    assert_eq!(obstacles("[-2, -1]"), ["y"]);
}
