//! An ONNX model as the frontends leave it: nodes in an order in which they can run, every name
//! defined once and before its use, and no recursive function.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::path::PathBuf;
use std::sync::Arc;

use tensorproof_domains::size::Size;

use crate::source::Site;
use crate::{Array, DType, Source, Span};

#[derive(Clone, Default, Debug)]
pub struct Model {
    pub path: PathBuf,
    pub ir_version: i64,
    pub opsets: Opsets,
    pub graph: Graph,
    pub functions: Vec<Function>,
    /// The text, for a model in ONNX's text syntax.
    pub source: Option<Source>,
    pub external_files: Vec<PathBuf>,
    pub maps: Vec<Arc<dyn FileMap>>,
    /// What the frontend put right, such as the order of the nodes.
    pub notes: Vec<String>,
    /// Those of its repairs that a strict reader does not make.
    pub irregularities: Vec<String>,
}

/// A file that is mapped into memory, and holds weights.
pub trait FileMap: Send + Sync + Debug {
    /// Hands back the pages of these bytes, if they lie in this map. They are mapped again when they are next read.
    fn release(&self, bytes: &[u8]);
}

impl Model {
    pub fn site(&self, node: &Node) -> Site {
        let place = self.source.as_ref().zip(node.span).map(|(source, span)| source.place(span));
        Site { node: Some(node.label().to_owned()), place }
    }
}

/// The version of each domain. The default domain is the empty string.
pub type Opsets = BTreeMap<String, i64>;

#[derive(Clone, Default, Debug)]
pub struct Graph {
    pub name: String,
    /// As declared, so an initializer may stand here too.
    pub inputs: Vec<ValueInfo>,
    pub outputs: Vec<ValueInfo>,
    pub value_info: Vec<ValueInfo>,
    pub initializers: Vec<(String, Constant)>,
    pub nodes: Vec<Node>,
}

impl Graph {
    /// The inputs that a caller must give, because no initializer stands in for them.
    pub fn required_inputs(&self) -> impl Iterator<Item = &ValueInfo> {
        let defaults: std::collections::HashSet<_> = self.initializers.iter().map(|(name, _)| name).collect();
        self.inputs.iter().filter(move |input| !defaults.contains(&input.name))
    }
}

#[derive(Clone, Debug)]
pub enum Constant {
    Dense(Array),
    /// Zero but at `positions`, a vector of flat `int64` indices, each in range.
    Sparse {
        shape: Vec<usize>,
        values: Array,
        positions: Array,
    },
}

#[derive(Clone, Default, Debug)]
pub struct ValueInfo {
    pub name: String,
    pub declared: Option<Type>,
    pub span: Option<Span>,
}

impl ValueInfo {
    /// An input's shape, with each dynamic dim under the name by which contracts know it.
    pub fn input_shape(&self) -> Option<Vec<Size>> {
        let size = |(axis, dim): (usize, &Dim)| match dim {
            Dim::Fixed(size) => Size::from(*size),
            Dim::Named(name) => Size::named(name),
            Dim::Unnamed => Size::named(&format!("{}[{axis}]", self.name)),
        };
        Some(self.declared.as_ref()?.tensor()?.1?.iter().enumerate().map(size).collect())
    }

    pub fn dtype(&self) -> Option<DType> {
        self.declared.as_ref()?.tensor()?.0
    }
}

#[derive(Clone, PartialEq, Eq, Debug)]
pub enum Type {
    Tensor {
        dtype: Option<DType>,
        shape: Option<Vec<Dim>>,
    },
    Sequence(Box<Type>),
    Optional(Box<Type>),
    /// Maps and opaque types.
    Other,
}

impl Type {
    /// The element type and shape of a tensor, or of the tensors inside a container.
    pub fn tensor(&self) -> Option<(Option<DType>, Option<&[Dim]>)> {
        match self {
            Self::Tensor { dtype, shape } => Some((*dtype, shape.as_deref())),
            Self::Sequence(inner) | Self::Optional(inner) => inner.tensor(),
            Self::Other => None,
        }
    }
}

#[derive(Clone, PartialEq, Eq, Debug)]
pub enum Dim {
    Fixed(usize),
    Named(String),
    Unnamed,
}

#[derive(Clone, Default, Debug)]
pub struct Node {
    pub name: String,
    pub op_type: String,
    pub domain: String,
    pub overload: String,
    /// An empty name is an omitted input or output.
    pub inputs: Vec<String>,
    pub outputs: Vec<String>,
    pub attributes: Vec<(String, Attribute)>,
    pub span: Option<Span>,
    pub origin: Option<Arc<Origin>>,
}

/// Where in the program that was exported a node comes from, as far as the exporter recorded it.
#[derive(Clone, PartialEq, Eq, Debug)]
pub struct Origin {
    /// Such as `encoder.layers.0.attention (SelfAttention)`.
    pub module: Option<String>,
    /// Such as `model.py:41: scores = q @ k.T`.
    pub line: Option<String>,
}

impl Node {
    /// What reports call it: its name, or its first output's when it has none.
    pub fn label(&self) -> &str {
        if self.name.is_empty() { self.outputs.first().unwrap_or(&self.op_type) } else { &self.name }
    }

    pub fn attribute(&self, name: &str) -> Option<&Attribute> {
        self.attributes.iter().find(|(key, _)| key == name).map(|(_, value)| value)
    }

    pub fn subgraphs(&self) -> impl Iterator<Item = &Graph> {
        self.attributes.iter().flat_map(|(_, value)| value.graphs())
    }

    /// Every name that the node or its subgraphs read, their own local names among them.
    pub fn reads(&self) -> Vec<&str> {
        let mut names: Vec<&str> = self.inputs.iter().map(String::as_str).filter(|name| !name.is_empty()).collect();
        for graph in self.subgraphs() {
            names.extend(graph.nodes.iter().flat_map(Node::reads));
            names.extend(graph.outputs.iter().map(|output| output.name.as_str()));
        }
        names
    }
}

#[derive(Clone, Debug)]
pub enum Attribute {
    Int(i64),
    Ints(Vec<i64>),
    Float(f32),
    Floats(Vec<f32>),
    String(Vec<u8>),
    Strings(Vec<Vec<u8>>),
    Tensor(Constant),
    Tensors(Vec<Constant>),
    Graph(Box<Graph>),
    Graphs(Vec<Graph>),
    Type(Type),
    /// In a function's body: the caller's attribute of that name.
    Reference(String),
}

impl Attribute {
    pub fn graphs(&self) -> &[Graph] {
        match self {
            Self::Graph(graph) => std::slice::from_ref(graph),
            Self::Graphs(graphs) => graphs,
            _ => &[],
        }
    }
}

#[derive(Clone, Default, Debug)]
pub struct Function {
    pub name: String,
    pub domain: String,
    pub overload: String,
    pub opsets: Opsets,
    pub defaults: Vec<(String, Attribute)>,
    pub body: Graph,
}
