use crate::{assert_refused, parse};

#[test]
fn names_are_defined_once_and_without_cycles() {
    for (body, expected) in [
        ("g (x) => (y) { y = Add (x, z) }", "2:16: the node `y` reads `z`, which no input"),
        ("g (x) => (y) {}", "returns `y`, which no input"),
        ("g (x) => (y) { y = If (x) <b = b () => (t) { t = Neg (z) }> }", "the node `t` reads `z`"),
        ("g (x) => (t) { y = If (x) <b = b () => (t) { t = Neg (x) }> }", "returns `t`"),
        ("g (x) => (y) { y = Neg (x) y = Abs (x) }", "`y` is defined twice: by the Neg node `y` and by the Abs"),
        ("g (x) => (x) { x = Constant () }", "`x` is defined twice: as an input"),
        ("g (x, x) => (x) {}", "the input `x` is defined twice"),
        ("g () => (w) <float w = {1}, float w = {2}> {}", "the initializer `w` is defined twice"),
        ("g (x) => (a) { a = Neg (b) b = Add (a, x) }", "cycle, in which each node reads the next: `a` -> `b` -> `a`"),
        ("g (x) => (y) { y = If (x) <b = b () => (y) {}> }", "`y` -> `y`"),
    ] {
        assert_refused(parse(body), expected);
    }
}

#[test]
fn a_node_follows_what_its_subgraphs_read_but_not_what_they_shadow() {
    let order = |formal: &str| {
        let model =
            parse(&format!("g (x) => (y) {{ y = Loop (x) <body = b ({formal}) => (z) {{}}> z = Neg (x) }}")).unwrap();
        (model.graph.nodes[0].op_type.clone(), model.notes.len())
    };
    assert_eq!(order("i"), ("Neg".into(), 1));
    assert_eq!(order("z"), ("Loop".into(), 0));
}

#[test]
fn a_long_chain_in_reverse_is_sorted() {
    let nodes: String = (0..100_000).rev().map(|step| format!("t{} = Neg (t{step})\n", step + 1)).collect();
    let model = parse(&format!("g (t0) => (t100000) {{ {nodes} }}")).unwrap();
    assert!(model.graph.nodes.iter().enumerate().all(|(step, node)| node.inputs[0] == format!("t{step}")));
}

#[test]
fn dims_must_be_possible() {
    for (body, expected) in [
        ("g (float[-2] x) => (x) {}", "the input `x` has the negative dim -2"),
        ("g (float[4294967296, 4294967296] x) => (x) {}", "more elements than any machine"),
        ("g () => (w) <float[-1] w = {}> {}", "negative dim -1"),
        ("g () => (w) <float[0, 4294967296, 4294967296] w = {}> {}", "more elements than any machine"),
        ("g () => (w) <int8[1000000000000] w = {1}> {}", "needs 1000000000000 values, but it holds 1"),
    ] {
        assert_refused(parse(body), expected);
    }
    let dynamic = parse("g (float[-1, \"?\", \"?\"] x) => (x) {}").unwrap();
    assert_eq!(format!("{:?}", dynamic.graph.inputs[0].input_shape().unwrap()), "[`x[0]`, `x[1]`, `x[2]`]");
}

#[test]
fn functions_must_expand_to_a_bounded_graph() {
    let tower = |height: usize, calls: &str| {
        let level =
            |level: usize| format!("F{level} (x) => (y) {{ {} }}\n", calls.replace('#', &format!("F{}", level + 1)));
        parse(&format!("g (x) => (y) {{ y = F0 (x) }}\n{}", String::from_iter((0..height).map(level))))
    };
    assert_eq!(tower(10, "t = # (x) y = # (t)").unwrap().functions.len(), 10);
    assert_refused(tower(80, "t = # (x) y = # (t)"), "expand to more than");
    assert_refused(tower(5000, "y = # (x)"), "nested more than");
    assert_refused(
        tower(2, "y = If (x) <b = b () => (t) { t = F0 (x) }>"),
        "recursive, which ONNX forbids: `F0` -> `F0`",
    );
    assert_refused(parse("g () => () {} F () => () {} F () => () {}"), "the function `F` is defined twice");
}
