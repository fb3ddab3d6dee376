//! From a [`Model`] back to protobuf messages. What the IR does not hold comes from the original's
//! messages, which are found by name.

use rustc_hash::FxHashMap;
use tensorproof_ir::graph::{Attribute, Constant, Dim, Function, Graph, Model, Node, Opsets, Type, ValueInfo};

use crate::import::{declared_type, domain};
use crate::proto::*;
use crate::tensor;

pub fn model(model: &Model, original: ModelProto) -> ModelProto {
    let old: FxHashMap<_, _> =
        original.functions.iter().map(|old| ((domain(old.domain.clone()), &old.name, &old.overload), old)).collect();
    let none = FunctionProto::default();
    let functions = model
        .functions
        .iter()
        .map(|new| function(new, old.get(&(new.domain.clone(), &new.name, &new.overload)).copied().unwrap_or(&none)));
    ModelProto {
        ir_version: model.ir_version,
        opset_import: opsets(&model.opsets),
        graph: Some(graph(&model.graph, original.graph.as_ref())),
        functions: functions.collect(),
        ..original
    }
}

fn opsets(opsets: &Opsets) -> Vec<OpsetProto> {
    opsets.iter().map(|(domain, version)| OpsetProto { domain: domain.clone(), version: *version }).collect()
}

fn function(new: &Function, old: &FunctionProto) -> FunctionProto {
    let names = |values: &[ValueInfo]| values.iter().map(|value| value.name.clone()).collect();
    FunctionProto {
        name: new.name.clone(),
        domain: new.domain.clone(),
        overload: new.overload.clone(),
        opset_import: opsets(&new.opsets),
        input: names(&new.body.inputs),
        output: names(&new.body.outputs),
        value_info: values(&new.body.value_info, &old.value_info),
        attribute_proto: attributes(&new.defaults, &old.attribute_proto),
        node: nodes(&new.body.nodes, &old.node),
        attribute: old.attribute.clone(),
        doc_string: old.doc_string.clone(),
        metadata_props: old.metadata_props.clone(),
    }
}

fn graph(new: &Graph, old: Option<&GraphProto>) -> GraphProto {
    let none = GraphProto::default();
    let old = old.unwrap_or(&none);
    let mut message = GraphProto {
        name: new.name.clone(),
        node: nodes(&new.nodes, &old.node),
        input: values(&new.inputs, &old.input),
        output: values(&new.outputs, &old.output),
        value_info: values(&new.value_info, &old.value_info),
        doc_string: old.doc_string.clone(),
        quantization_annotation: old.quantization_annotation.clone(),
        metadata_props: old.metadata_props.clone(),
        ..GraphProto::default()
    };
    let old: FxHashMap<_, _> = old.initializer.iter().map(|old| (&old.name, old)).collect();
    for (name, value) in &new.initializers {
        constant(name, value, old.get(name).copied(), &mut message.initializer, &mut message.sparse_initializer);
    }
    message
}

fn constant(
    name: &str,
    value: &Constant,
    old: Option<&TensorProto>,
    dense: &mut Vec<TensorProto>,
    sparse: &mut Vec<SparseTensorProto>,
) {
    match value {
        Constant::Dense(array) => {
            let (doc_string, metadata_props) =
                old.map(|old| (old.doc_string.clone(), old.metadata_props.clone())).unwrap_or_default();
            dense.push(TensorProto { doc_string, metadata_props, ..tensor::message(name, array) });
        }
        Constant::Sparse { shape, values, positions } => sparse.push(SparseTensorProto {
            values: Some(tensor::message(name, values)),
            indices: Some(tensor::message("", positions)),
            dims: shape.iter().map(|dim| *dim as i64).collect(),
        }),
    }
}

/// A node is the same if it has the same operator, and either its name or its first output.
fn nodes(new: &[Node], old: &[NodeProto]) -> Vec<NodeProto> {
    let by_name: FxHashMap<_, _> = old.iter().filter(|old| !old.name.is_empty()).map(|old| (&old.name, old)).collect();
    let by_output: FxHashMap<_, _> = old.iter().filter_map(|old| Some((old.output.first()?, old))).collect();
    let none = NodeProto::default();
    let node = |new: &Node| {
        let candidates = [new.outputs.first().and_then(|output| by_output.get(output)), by_name.get(&new.name)];
        let old = candidates.into_iter().flatten().copied().find(|old| old.op_type == new.op_type).unwrap_or(&none);
        NodeProto {
            name: new.name.clone(),
            op_type: new.op_type.clone(),
            domain: new.domain.clone(),
            overload: new.overload.clone(),
            input: new.inputs.clone(),
            output: new.outputs.clone(),
            attribute: attributes(&new.attributes, &old.attribute),
            doc_string: old.doc_string.clone(),
            metadata_props: old.metadata_props.clone(),
            device_configurations: old.device_configurations.clone(),
            span: None,
        }
    };
    new.iter().map(node).collect()
}

fn attributes(new: &[(String, Attribute)], old: &[AttributeProto]) -> Vec<AttributeProto> {
    let none = AttributeProto::default();
    let named = |name: &str| old.iter().find(|old| old.name == name).unwrap_or(&none);
    let type_lists = old.iter().filter(|old| old.kind() == AttributeKind::Types && old.ref_attr_name.is_empty());
    new.iter().map(|(name, value)| attribute(name, value, named(name))).chain(type_lists.cloned()).collect()
}

fn attribute(name: &str, value: &Attribute, old: &AttributeProto) -> AttributeProto {
    use AttributeKind as Kind;
    let mut new = AttributeProto { name: name.to_owned(), doc_string: old.doc_string.clone(), ..<_>::default() };
    let kind;
    match value {
        Attribute::Int(value) => (kind, new.i) = (Kind::Int, Some(*value)),
        Attribute::Ints(values) => (kind, new.ints) = (Kind::Ints, values.clone()),
        Attribute::Float(value) => (kind, new.f) = (Kind::Float, Some(*value)),
        Attribute::Floats(values) => (kind, new.floats) = (Kind::Floats, values.clone()),
        Attribute::String(value) => (kind, new.s) = (Kind::String, Some(value.clone())),
        Attribute::Strings(values) => (kind, new.strings) = (Kind::Strings, values.clone()),
        Attribute::Reference(target) => (kind, new.ref_attr_name) = (old.kind(), target.clone()),
        Attribute::Type(value) => (kind, new.tp) = (Kind::Type, Some(Box::new(any_type(value, old.tp.as_deref())))),
        Attribute::Graph(value) => (kind, new.g) = (Kind::Graph, Some(Box::new(graph(value, old.g.as_deref())))),
        Attribute::Graphs(values) => {
            let graphs = values.iter().enumerate().map(|(position, value)| graph(value, old.graphs.get(position)));
            (kind, new.graphs) = (Kind::Graphs, graphs.collect());
        }
        Attribute::Tensor(value) => {
            let old = old.t.as_deref();
            constant(old.map_or("", |old| &old.name), value, old, &mut new.tensors, &mut new.sparse_tensors);
            (new.t, new.sparse_tensor) = (new.tensors.pop().map(Box::new), new.sparse_tensors.pop().map(Box::new));
            kind = if new.t.is_some() { Kind::Tensor } else { Kind::SparseTensor };
        }
        Attribute::Tensors(values) => {
            for (position, value) in values.iter().enumerate() {
                let old = old.tensors.get(position);
                constant(old.map_or("", |old| &old.name), value, old, &mut new.tensors, &mut new.sparse_tensors);
            }
            kind = if new.sparse_tensors.is_empty() { Kind::Tensors } else { Kind::SparseTensors };
        }
    }
    new.set_kind(kind);
    new
}

fn values(new: &[ValueInfo], old: &[ValueInfoProto]) -> Vec<ValueInfoProto> {
    let old: FxHashMap<_, _> = old.iter().map(|old| (&old.name, old)).collect();
    let value = |new: &ValueInfo| {
        let old = old.get(&new.name).map(|old| (*old).clone()).unwrap_or_default();
        let declared = new.declared.as_ref().map(|declared| any_type(declared, old.declared.as_ref()));
        ValueInfoProto { name: new.name.clone(), declared, span: None, ..old }
    };
    new.iter().map(value).collect()
}

fn any_type(new: &Type, old: Option<&TypeProto>) -> TypeProto {
    if let Some(old) = old.filter(|old| declared_type(old).as_ref() == Some(new)) {
        return old.clone();
    }
    let container = |element: &Type| ContainerType { element: Some(Box::new(any_type(element, None))) };
    let kind = match new {
        Type::Tensor { dtype, shape } => TypeKind::Tensor(TensorType {
            elem_type: dtype.map_or(0, |dtype| dtype.code() as i32),
            shape: shape.as_ref().map(|shape| ShapeProto { dim: shape.iter().map(dim).collect() }),
        }),
        Type::Sequence(element) => TypeKind::Sequence(container(element)),
        Type::Optional(element) => TypeKind::Optional(container(element)),
        Type::Other => TypeKind::Opaque(OpaqueType::default()),
    };
    TypeProto { kind: Some(kind), denotation: old.map(|old| old.denotation.clone()).unwrap_or_default() }
}

fn dim(dim: &Dim) -> DimProto {
    let value = match dim {
        Dim::Fixed(size) => Some(DimValue::Size(*size as i64)),
        Dim::Named(name) => Some(DimValue::Name(name.clone())),
        Dim::Unnamed => None,
    };
    DimProto { value, ..DimProto::default() }
}
