//! From protobuf messages to a [`Model`] that keeps the promises of its module.

use std::ops::RangeInclusive;
use std::path::Path;

use rustc_hash::FxHashSet;
use tensorproof_ir::graph::{Attribute, Constant, Dim, Function, Graph, Model, Node, Opsets, Type, ValueInfo};
use tensorproof_ir::{DType, InputError, Source, Span};

use crate::external::ExternalData;
use crate::file::Access;
use crate::flaw::Flaw;
use crate::proto::*;
use crate::{functions, order, origin, tensor};

const IR_VERSIONS: RangeInclusive<i64> = 3..=14;

pub fn model(message: ModelProto, path: &Path, source: Option<&Source>, access: Access) -> Result<Model, InputError> {
    let mut importer = Importer {
        external: ExternalData::beside(path, access),
        has_text: source.is_some(),
        notes: Vec::new(),
        irregularities: Vec::new(),
    };
    match importer.model(message) {
        Ok(model) => {
            let Importer { external, notes, irregularities, .. } = importer;
            let ExternalData { files: external_files, maps, .. } = external;
            Ok(Model {
                path: path.to_owned(),
                source: source.cloned(),
                external_files,
                maps,
                notes,
                irregularities,
                ..model
            })
        }
        Err(Flaw { cause, span }) => Err(match source.zip(span) {
            Some((source, span)) => source.error(span, cause),
            None => InputError::new(path, cause),
        }),
    }
}

struct Importer<'a> {
    external: ExternalData<'a>,
    has_text: bool,
    notes: Vec<String>,
    irregularities: Vec<String>,
}

impl Importer<'_> {
    fn model(&mut self, message: ModelProto) -> Result<Model, Flaw> {
        let ir_version = message.ir_version;
        if ir_version < *IR_VERSIONS.start() {
            return Err(Flaw::new(
                None,
                format!("the model has IR version {ir_version}, and 3 is the oldest that is read"),
            ));
        }
        if ir_version > *IR_VERSIONS.end() {
            self.notes
                .push(format!("IR version {ir_version} is newer than {}, and is read as that", IR_VERSIONS.end()));
        }
        if message.opset_import.is_empty() {
            return Err(Flaw::new(None, "the model imports no operator set, so it is incomplete or truncated"));
        }
        let opsets = self.opsets(message.opset_import)?;
        let graph = message.graph.unwrap_or_default();
        graph.input.iter().try_for_each(|input| self.check_input(input))?;
        let mut graph = self.graph(graph)?;
        let mut functions = self.each(message.functions, Self::function)?;
        let mut moved = Vec::new();
        let top_moved = order::sort(&mut graph, &mut moved)?;
        for function in &mut functions {
            if order::sort(&mut function.body, &mut moved)? {
                moved.push(function.name.clone());
            }
            for (_, default) in &mut function.defaults {
                order::sort_attribute(default, &mut moved)?;
            }
        }
        self.irregularities
            .extend(moved.first().map(|name| format!("in `{name}`, a node comes before one that it reads")));
        if top_moved || !moved.is_empty() {
            self.notes.push("some nodes came before the nodes that they read, and were sorted".into());
        }
        functions::check(&graph, &functions)?;
        Ok(Model { ir_version, opsets, graph, functions, ..Model::default() })
    }

    fn opsets(&mut self, imports: Vec<OpsetProto>) -> Result<Opsets, Flaw> {
        let mut opsets = Opsets::new();
        for OpsetProto { domain: name, version } in imports {
            if version < 1 {
                return Err(Flaw::new(None, format!("the operator set `{name}` has the version {version}")));
            }
            if opsets.insert(domain(name.clone()), version).is_some_and(|earlier| earlier != version) {
                self.notes
                    .push(format!("the operator set `{name}` is imported twice; the last version, {version}, counts"));
            }
        }
        Ok(opsets)
    }

    /// Other declarations are claims that the analysis checks, but it starts from those of the inputs.
    fn check_input(&self, input: &ValueInfoProto) -> Result<(), Flaw> {
        let Some(TypeProto { kind: Some(TypeKind::Tensor(declared)), .. }) = &input.declared else { return Ok(()) };
        let size = |dim: &DimProto| match dim.value {
            Some(DimValue::Size(size)) if size != -1 => size,
            _ => 1,
        };
        let dims: Vec<_> = declared.shape.iter().flat_map(|shape| &shape.dim).map(size).collect();
        let flaw = |cause| Flaw::new(self.span(input.span), format!("the input `{}` {cause}", input.name));
        tensor::shape(&dims).map(drop).map_err(flaw)
    }

    fn graph(&mut self, message: GraphProto) -> Result<Graph, Flaw> {
        let mut initializers =
            self.each(message.initializer, |this, dense| Ok((dense.name.clone(), this.dense(dense)?)))?;
        for sparse in message.sparse_initializer {
            initializers.push((sparse_name(&sparse).to_owned(), self.sparse(sparse)?));
        }
        Ok(Graph {
            name: message.name,
            inputs: self.values(message.input),
            outputs: self.values(message.output),
            value_info: self.values(message.value_info),
            initializers,
            nodes: self.each(message.node, Self::node)?,
        })
    }

    fn function(&mut self, message: FunctionProto) -> Result<Function, Flaw> {
        let untyped =
            |names: Vec<String>| names.into_iter().map(|name| ValueInfo { name, ..ValueInfo::default() }).collect();
        Ok(Function {
            domain: domain(message.domain),
            overload: message.overload,
            opsets: self.opsets(message.opset_import)?,
            defaults: self.attributes(message.attribute_proto, &message.name, None)?,
            body: Graph {
                name: message.name.clone(),
                inputs: untyped(message.input),
                outputs: untyped(message.output),
                value_info: self.values(message.value_info),
                initializers: Vec::new(),
                nodes: self.each(message.node, Self::node)?,
            },
            name: message.name,
        })
    }

    fn node(&mut self, message: NodeProto) -> Result<Node, Flaw> {
        let mut node = Node {
            name: message.name,
            op_type: message.op_type,
            domain: domain(message.domain),
            overload: message.overload,
            inputs: message.input,
            outputs: message.output,
            attributes: Vec::new(),
            span: self.span(message.span),
            origin: origin::read(&message.metadata_props),
        };
        if node.op_type.is_empty() {
            return Err(Flaw::new(node.span, format!("the node `{}` names no operator", node.label())));
        }
        node.attributes = self.attributes(message.attribute, node.label(), node.span)?;
        Ok(node)
    }

    fn attributes(
        &mut self,
        messages: Vec<AttributeProto>,
        owner: &str,
        span: Option<Span>,
    ) -> Result<Vec<(String, Attribute)>, Flaw> {
        let mut names = FxHashSet::default();
        if let Some(repeated) = messages.iter().find(|message| !names.insert(&message.name)) {
            return Err(Flaw::new(span, format!("`{owner}` has the attribute `{}` twice", repeated.name)));
        }
        let mut attributes = Vec::with_capacity(messages.len());
        for mut message in messages {
            let name = std::mem::take(&mut message.name);
            if message.kind() == AttributeKind::Undefined && message.ref_attr_name.is_empty() {
                self.irregularities.push(format!("the attribute `{name}` of `{owner}` does not state its type"));
            }
            let within =
                |flaw: Flaw| Flaw::new(flaw.span.or(span), format!("in `{name}` of `{owner}`, {}", flaw.cause));
            if let Some(value) = self.attribute(message).map_err(within)? {
                attributes.push((name, value));
            }
        }
        Ok(attributes)
    }

    /// `None` for a list of types, which no operator takes.
    fn attribute(&mut self, message: AttributeProto) -> Result<Option<Attribute>, Flaw> {
        if !message.ref_attr_name.is_empty() {
            return Ok(Some(Attribute::Reference(message.ref_attr_name)));
        }
        let missing = || Flaw::new(None, "the value is missing");
        Ok(Some(match kind_of(&message) {
            AttributeKind::Undefined => return Err(missing()),
            AttributeKind::Types => return Ok(None),
            AttributeKind::Float => Attribute::Float(message.f.unwrap_or_default()),
            AttributeKind::Int => Attribute::Int(message.i.unwrap_or_default()),
            AttributeKind::String => Attribute::String(message.s.unwrap_or_default()),
            AttributeKind::Floats => Attribute::Floats(message.floats),
            AttributeKind::Ints => Attribute::Ints(message.ints),
            AttributeKind::Strings => Attribute::Strings(message.strings),
            AttributeKind::Tensor => Attribute::Tensor(self.dense(*message.t.ok_or_else(missing)?)?),
            AttributeKind::Tensors => Attribute::Tensors(self.each(message.tensors, Self::dense)?),
            AttributeKind::SparseTensor => Attribute::Tensor(self.sparse(*message.sparse_tensor.ok_or_else(missing)?)?),
            AttributeKind::SparseTensors => Attribute::Tensors(self.each(message.sparse_tensors, Self::sparse)?),
            AttributeKind::Graph => Attribute::Graph(Box::new(self.graph(*message.g.ok_or_else(missing)?)?)),
            AttributeKind::Graphs => Attribute::Graphs(self.each(message.graphs, Self::graph)?),
            AttributeKind::Type => Attribute::Type(message.tp.as_deref().and_then(declared_type).ok_or_else(missing)?),
        }))
    }

    fn dense(&mut self, mut message: TensorProto) -> Result<Constant, Flaw> {
        let (name, span) = (std::mem::take(&mut message.name), self.span(message.span));
        tensor::dense(message, &mut self.external).map(Constant::Dense).map_err(|cause| bad_tensor(&name, span, &cause))
    }

    fn sparse(&mut self, message: SparseTensorProto) -> Result<Constant, Flaw> {
        let name = sparse_name(&message).to_owned();
        tensor::sparse(message, &mut self.external).map_err(|cause| bad_tensor(&name, None, &cause))
    }

    fn values(&self, messages: Vec<ValueInfoProto>) -> Vec<ValueInfo> {
        let value = |message: ValueInfoProto| ValueInfo {
            declared: message.declared.as_ref().and_then(declared_type),
            span: self.span(message.span),
            name: message.name,
        };
        messages.into_iter().map(value).collect()
    }

    fn span(&self, span: Option<TextSpan>) -> Option<Span> {
        span.filter(|_| self.has_text).map(|span| Span { start: span.start as usize, end: span.end as usize })
    }

    fn each<M, T>(&mut self, messages: Vec<M>, import: fn(&mut Self, M) -> Result<T, Flaw>) -> Result<Vec<T>, Flaw> {
        messages.into_iter().map(|message| import(self, message)).collect()
    }
}

pub fn domain(name: String) -> String {
    if name == "ai.onnx" { String::new() } else { name }
}

fn sparse_name(message: &SparseTensorProto) -> &str {
    message.values.as_ref().map_or("", |values| &values.name)
}

fn bad_tensor(name: &str, span: Option<Span>, cause: &str) -> Flaw {
    Flaw::new(
        span,
        if name.is_empty() { format!("the tensor {cause}") } else { format!("the tensor `{name}` {cause}") },
    )
}

/// Early exporters leave an attribute's type out, and it shows only in which field is set.
fn kind_of(message: &AttributeProto) -> AttributeKind {
    let candidates = [
        (message.kind(), message.kind() != AttributeKind::Undefined),
        (AttributeKind::Float, message.f.is_some()),
        (AttributeKind::Int, message.i.is_some()),
        (AttributeKind::String, message.s.is_some()),
        (AttributeKind::Tensor, message.t.is_some()),
        (AttributeKind::Graph, message.g.is_some()),
        (AttributeKind::Floats, !message.floats.is_empty()),
        (AttributeKind::Ints, !message.ints.is_empty()),
        (AttributeKind::Strings, !message.strings.is_empty()),
    ];
    candidates.into_iter().find(|(_, present)| *present).map_or(AttributeKind::Undefined, |(kind, _)| kind)
}

pub fn declared_type(message: &TypeProto) -> Option<Type> {
    let element = |container: &ContainerType| {
        let element = container.element.as_deref().and_then(declared_type);
        Box::new(element.unwrap_or(Type::Tensor { dtype: None, shape: None }))
    };
    Some(match message.kind.as_ref()? {
        TypeKind::Tensor(tensor) | TypeKind::Sparse(tensor) => Type::Tensor {
            dtype: DType::from_code(tensor.elem_type.into()),
            shape: tensor.shape.as_ref().map(|shape| shape.dim.iter().map(dim).collect()),
        },
        TypeKind::Sequence(container) => Type::Sequence(element(container)),
        TypeKind::Optional(container) => Type::Optional(element(container)),
        TypeKind::Map(_) | TypeKind::Opaque(_) => Type::Other,
    })
}

/// Exporters write -1, `?` or `None` for any dynamic dim, without meaning that two such dims are equal.
fn dim(message: &DimProto) -> Dim {
    match &message.value {
        Some(DimValue::Size(size)) => usize::try_from(*size).map_or(Dim::Unnamed, Dim::Fixed),
        Some(DimValue::Name(name)) if !matches!(name.as_str(), "" | "?" | "None" | "-1") => Dim::Named(name.clone()),
        _ => Dim::Unnamed,
    }
}
