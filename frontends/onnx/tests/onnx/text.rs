use tensorproof_ir::graph::{Attribute, Dim, Type};
use tensorproof_ir::{DType, Scalar};

use crate::{assert_refused, everything, numbers, parse, weight};

#[test]
fn declarations_and_constants_are_read() {
    let model = everything();
    assert_eq!(Vec::from_iter(model.opsets.clone()), [(String::new(), 21), ("local".into(), 1)]);
    let shape = Some(vec![Dim::Named("batch".into()), Dim::Fixed(3), Dim::Unnamed]);
    let types = Vec::from_iter(model.graph.inputs.iter().map(|input| input.declared.clone().unwrap()));
    assert_eq!(types[0], Type::Tensor { dtype: Some(DType::F32), shape });
    assert_eq!(types[1], Type::Tensor { dtype: Some(DType::Bool), shape: Some(Vec::new()) });
    assert_eq!(types[2], Type::Sequence(Box::new(Type::Tensor { dtype: Some(DType::I64), shape: None })));
    assert_eq!(types[3], Type::Other);
    assert_eq!(numbers(weight(&model, "bias")), [1.0, -0.25]);
    assert_eq!(numbers(weight(&model, "half")), [1.0, 0.5]);
    assert_eq!(numbers(weight(&model, "nibbles")), [-8.0, 7.0, 1.0]);
    assert_eq!(numbers(weight(&model, "big")), [4294967295.0]);
    assert_eq!(weight(&model, "ends").get(1), Scalar::Int(i64::MAX.into()));
    assert_eq!(weight(&model, "words").strings().unwrap(), ["é".as_bytes(), b""]);
}

#[test]
fn nodes_keep_names_attributes_and_places() {
    let model = everything();
    let labels = Vec::from_iter(model.graph.nodes.iter().map(|node| node.label()));
    assert_eq!(labels, ["/block/Scale", "top", "clipped", "maybe", "y", "unused"]);
    assert!(model.notes[0].contains("sorted"));
    let [scale, _, clip, .., other] = &model.graph.nodes[..] else { unreachable!() };
    let place = model.site(scale).place.unwrap();
    assert_eq!((place.line, place.column), (9, 5));
    assert!(model.source.as_ref().unwrap().text[place.span.start..place.span.end].ends_with("(bias)"));
    assert_eq!((clip.domain.as_str(), clip.inputs.join(",")), ("", "x,,top".into()));
    assert_eq!((other.domain.as_str(), other.op_type.as_str(), other.overload.as_str()), ("local", "Other", "second"));
    assert!(matches!(other.attribute("gains"), Some(Attribute::Floats(gains)) if gains == &[1.0, 0.5]));
    assert!(matches!(other.attribute("none"), Some(Attribute::Ints(none)) if none.is_empty()));
    let function = &model.functions[0];
    assert!(matches!(function.defaults[..], [(_, Attribute::Float(1.0))]));
    assert!(
        matches!(function.body.nodes[0].attribute("value_float"), Some(Attribute::Reference(name)) if name == "factor")
    );
}

#[test]
fn mistakes_are_located() {
    for (body, expected) in [
        ("g (float x) => (y) {\n y = Relu (x\n}", "m.onnxtxt:4:1: expected `)`, found `}`"),
        ("g (flaot x) => (x) {}", "2:4: expected a type"),
        ("g (float x) => (y) { y = Relu (x)", "the file ends here"),
        ("g (float \"x) => (x) {}", "2:10: this string is never closed"),
        (
            "g () => (w) <float[3] w = {1, 2}> {}",
            "2:14: the tensor `w` is float32[3], which needs 3 values, but it holds 2",
        ),
        ("g () => (w) <uint8 w = {256}> {}", "256 does not fit in uint8"),
        ("g () => (w) <float w = {1e39}> {}", "too large"),
        ("g () => (w) <float[n] w = {1}> {}", "dims that are numbers"),
        ("g () => (y) { y = F <a = []> () }", "an empty list needs a type"),
        ("g () => (y) { y = F <a = [1, 2.0]> () }", "must have one type"),
        ("g () => (y) { y = F <a: int = 1.5> () }", "not of the type declared"),
        ("g () => (y) { y = F <a = 1, a = 2> () }", "the attribute `a` twice"),
    ] {
        assert_refused(parse(body), expected);
    }
}

#[test]
fn nesting_is_limited() {
    assert_refused(parse(&format!("g ({}", "seq(".repeat(100_000))), "nested more than");
    assert_refused(parse(&"g () => () { y = If <b = ".repeat(100_000)), "nested more than");
}
