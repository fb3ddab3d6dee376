//! Small reports for the tests of every format.

use tensorproof_domains::size::Size;
use tensorproof_ir::report::*;
use tensorproof_ir::{Array, DType, Place, Rule, Scalar, Source, Span, Status};

/// An embedding whose table of positions is too short.
pub fn model() -> Report {
    let limit = Restriction::Dim { name: "length".into(), low: None, high: Some(512) };
    let mut finding = Finding::new(Rule::Shape, Status::Violated, node("/embed/Add"), "513 and 512 do not broadcast");
    finding.causes = vec![Note { site: node("/embed/Slice"), message: "stops at the table's 512 rows".into() }];
    finding.safe_when = Some(limit.to_string());
    finding.restrictions = vec![limit.clone()];
    finding.repair = Some("truncate the input".into());
    finding.contract_place = Some(place("m.contract.toml", "[dims]\nlength = [1, 600]\n", "[1, 600]"));
    let inputs = vec![("ids".to_owned(), Array::ints(&[0; 513]))];
    finding.witness = Some(Witness { description: "length = 513".into(), inputs, ..Witness::default() });

    let length = Size::named("length");
    let floats = |low, high| (Scalar::Float(low), Scalar::Float(high));
    let facts = ModelFacts {
        tensors: vec![
            tensor("ids", Role::Input, vec![length.clone()], (Scalar::Int(0), Scalar::Int(i64::MAX.into()))),
            tensor("rows", Role::Intermediate, vec![length.clone(), Size::constant(4)], floats(-1.0, 1.0)),
            tensor("sum", Role::Output, vec![length, Size::LOST, Size::constant(4)], floats(-6.5, f64::INFINITY)),
        ],
        layers: vec![layer("/embed/Gather", "Gather", "ids", "rows"), layer("/embed/Add", "Add", "rows", "sum")],
        memory: Some(MemoryPlan {
            arena_bytes: 9600,
            buffers: vec![Buffer { tensor: "rows".into(), offset: 0, bytes: 9600, born: 0, dies: 1 }],
        }),
        envelope: Some(Envelope {
            limits: vec![Limit { restriction: limit, nodes: vec!["/embed/Add".into()], exact: true }],
            ..Envelope::default()
        }),
        ..ModelFacts::default()
    };
    let mut report = Report { path: "m.onnx".into(), model: Some(facts), ..Report::default() };
    report.count(Rule::Shape, Status::Proved, 2);
    report.add(finding);
    report
}

/// A C loop that runs one step too far.
pub fn program() -> Report {
    let text = "for (int i = 0; i <= n; i++)\n\ty[i] = 0;\n";
    let site = Site { node: None, place: Some(place("fill.c", text, "y[i]")) };
    let mut finding = Finding::new(Rule::Bounds, Status::Violated, site, "this store is past the end of `y`");
    finding.witness = Some(Witness { description: "n = 0".into(), trace: vec!["i = 0".into()], ..Witness::default() });
    let invariant =
        Invariant { place: Some(place("fill.c", text, "for")), predicate: None, formula: "0 <= i <= n + 1".into() };
    let program = ProgramFacts {
        sources: vec![Source::new("fill.c", text)],
        invariants: vec![invariant],
        ..ProgramFacts::default()
    };
    let mut report = Report { path: "fill.c".into(), program: Some(program), ..Report::default() };
    report.add(finding);
    report
}

pub fn node(name: &str) -> Site {
    Site { node: Some(name.into()), place: None }
}

pub fn place(path: &str, text: &str, marked: &str) -> Place {
    let start = text.find(marked).unwrap();
    Source::new(path, text).place(Span { start, end: start + marked.len() })
}

pub fn layer(node: &str, operator: &str, input: &str, output: &str) -> Layer {
    let (inputs, outputs) = (vec![input.into()], vec![output.into()]);
    Layer { node: node.into(), operator: operator.into(), inputs, outputs, ..Layer::default() }
}

fn tensor(name: &str, role: Role, shape: Vec<Size>, range: (Scalar, Scalar)) -> TensorFacts {
    TensorFacts {
        name: name.into(),
        role,
        dtype: Some(if matches!(range.0, Scalar::Int(_)) { DType::I64 } else { DType::F32 }),
        shape: Some(shape),
        range: Some(range),
        may_be_nan: false,
        error: None,
        depth: Some(1),
        span: None,
    }
}
