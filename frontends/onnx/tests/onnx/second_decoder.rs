//! Our messages against those that onnx-protobuf generates from ONNX's schema.

use std::path::Path;

use onnx_protobuf::{ModelProto, SparseTensorProto, TensorProto};
use protobuf::Message;
use tensorproof_ir::graph::{Constant, Model, Node};
use tensorproof_ir::{DType, InputError};
use tensorproof_onnx::{decode, load, write_model};

use crate::{assert_refused, everything, numbers, weight};

fn theirs(model: &Model) -> ModelProto {
    ModelProto::parse_from_bytes(&write_model(model).unwrap()).unwrap()
}

fn ours(message: &ModelProto) -> Result<Model, InputError> {
    decode(Path::new("m.onnx"), message.write_to_bytes().unwrap().into())
}

fn tensor(dtype: DType, dims: &[i64]) -> TensorProto {
    TensorProto { name: "w".into(), data_type: dtype.code() as i32, dims: dims.to_vec(), ..TensorProto::default() }
}

#[test]
fn it_reads_what_we_write() {
    let message = theirs(&everything());
    assert_eq!((message.ir_version, message.model_version, message.producer_name.as_str()), (10, 7, "by hand"));
    assert_eq!(message.metadata_props[0].key, "licence");
    assert_eq!(message.graph.input[0].type_.tensor_type().shape.dim[0].dim_param(), "batch");
    assert_eq!(message.graph.initializer[0].raw_data, [1f32.to_le_bytes(), (-0.25f32).to_le_bytes()].concat());
    assert_eq!(message.graph.node[4].attribute[1].g.node[0].attribute[0].ints, [0, 1, 2]);
    let reference = &message.functions[0].node[0].attribute[0];
    assert_eq!((reference.ref_attr_name.as_str(), reference.type_.value()), ("factor", 1));
    assert_eq!(message.functions[0].attribute, ["spare"]);
    assert!(message.graph.node.iter().all(|node| node.special_fields.unknown_fields().get(18999).is_none()));
}

#[test]
fn a_rewritten_model_keeps_what_the_ir_does_not_hold() {
    let mut original = theirs(&everything());
    let graph = original.graph.as_mut().unwrap();
    graph.doc_string = "graph".into();
    graph.input[0].doc_string = "input".into();
    graph.initializer[0].doc_string = "weight".into();
    graph.node[0].doc_string = "node".into();
    graph.node[0].attribute[0].doc_string = "attribute".into();
    graph.node[4].attribute[0].g.as_mut().unwrap().node[0].doc_string = "inner".into();
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, original.write_to_bytes().unwrap()).unwrap();
    let mut model = load(file.path()).unwrap();
    assert_eq!(theirs(&model), original);

    let (inputs, outputs) =
        (vec!["before".to_owned()], std::mem::replace(&mut model.graph.nodes[0].outputs, vec!["before".into()]));
    model.graph.nodes.insert(1, Node { op_type: "Identity".into(), inputs, outputs, ..Node::default() });
    let rewritten = theirs(&model);
    assert_eq!([0, 1].map(|node| rewritten.graph.node[node].doc_string.as_str()), ["node", ""]);
    assert_eq!(rewritten.graph.node[2..], original.graph.node[1..]);
}

#[test]
fn every_typed_field_is_read() {
    let read = |tensor: TensorProto| {
        let mut message = theirs(&everything());
        message.graph.as_mut().unwrap().initializer.push(tensor);
        ours(&message).map(|model| numbers(weight(&model, "w")))
    };
    for (dtype, entries, expected) in [
        (DType::I8, &[-128, 127][..], &[-128.0, 127.0][..]),
        (DType::I32, &[i32::MIN], &[-2147483648.0]),
        (DType::Bool, &[0, 256], &[0.0, 1.0]),
        (DType::BF16, &[0xbf80], &[-1.0]),
        (DType::F8E4M3FN, &[0x7e], &[448.0]),
        (DType::I4, &[0x8f, 0x03], &[-1.0, -8.0, 3.0]),
        (DType::U2, &[0b1110_0100, 2], &[0.0, 1.0, 2.0, 3.0, 2.0]),
        (DType::F6E2M3, &[0x08, 0x1f, 0x28, 0, 0x10], &[1.0, 7.5, -1.0, 0.0, 2.0]),
    ] {
        let typed = TensorProto { int32_data: entries.to_vec(), ..tensor(dtype, &[expected.len() as i64]) };
        assert_eq!(read(typed).unwrap(), expected, "{dtype}");
    }
    assert_eq!(read(TensorProto { double_data: vec![0.1], ..tensor(DType::F64, &[]) }).unwrap(), [0.1]);
    assert_eq!(read(TensorProto { uint64_data: vec![7], ..tensor(DType::U32, &[1]) }).unwrap(), [7.0]);
    assert_eq!(read(TensorProto { float_data: vec![1.0; 4], ..tensor(DType::C64, &[2]) }).unwrap().len(), 2);
    assert_refused(
        read(TensorProto { raw_data: vec![0; 7], ..tensor(DType::F32, &[2]) }),
        "needs 8 bytes, but it holds 7",
    );
    assert_refused(read(TensorProto { data_type: 99, ..tensor(DType::F32, &[]) }), "unknown element type 99");
}

#[test]
fn sparse_initializers_get_flat_positions() {
    let read = |indices: &[i64], dims: &[i64]| {
        let mut message = theirs(&everything());
        message.graph.as_mut().unwrap().sparse_initializer.push(SparseTensorProto {
            values: Some(TensorProto { float_data: vec![1.0, 2.0], ..tensor(DType::F32, &[2]) }).into(),
            indices: Some(TensorProto { int64_data: indices.to_vec(), ..tensor(DType::I64, dims) }).into(),
            dims: vec![1 << 40, 3],
            ..SparseTensorProto::default()
        });
        ours(&message).map(|mut model| match model.graph.initializers.pop() {
            Some((_, Constant::Sparse { positions, .. })) => numbers(&positions),
            other => panic!("{other:?}"),
        })
    };
    assert_eq!(read(&[2, 7], &[2]).unwrap(), [2.0, 7.0]);
    assert_eq!(read(&[0, 2, 2, 1], &[2, 2]).unwrap(), [2.0, 7.0]);
    assert_refused(read(&[0, 3, 2, 1], &[2, 2]), "sparse index 3, outside");
    assert_refused(read(&[7, 7], &[2]), "two values at");
    assert_refused(read(&[7], &[1]), "2 values but indices of shape [1]");
}

#[test]
fn ir_versions_outside_the_known_ones_are_named() {
    let with_version = |ir_version| ours(&ModelProto { ir_version, ..theirs(&everything()) });
    assert_refused(with_version(2), "IR version 2");
    assert!(with_version(14).unwrap().notes.is_empty());
    assert!(with_version(15).unwrap().notes[0].contains("newer"));
}
