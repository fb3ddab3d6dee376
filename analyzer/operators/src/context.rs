//! What an operator sees: its attributes, its inputs, and the means to define its outputs.

use std::ops::{Deref, DerefMut};

use tensorproof_domains::size::{Cond, Size};
use tensorproof_ir::contract::Runtime;
use tensorproof_ir::graph::{Attribute, Graph, Node};
use tensorproof_ir::stage::{Definition, Expr, Index, Tensor};
use tensorproof_ir::{Array, DType, Rule};

use crate::machine::{invalid, unsupported};
use crate::{Body, Iteration, Machine, Result, Stop, Trips, Value, typing};

/// The most axes that a tensor may have.
const MOST_AXES: usize = 64;

/// It reads as the [`Machine`] too, for `proves`, `known`, `ints` and the rest.
pub struct Cx<'a> {
    pub machine: &'a mut dyn Machine,
    pub node: &'a Node,
    /// The version of the node's domain.
    pub opset: i64,
    pub values: &'a [Value],
    pub scope: &'a dyn Surroundings,
    /// Where ONNX Runtime's kernel does not check the requirements that are being stated.
    pub unchecked: Cond,
}

/// The graph or function in which a node stands.
pub trait Surroundings {
    /// The node's attribute, which may refer to one of the function's call.
    fn attribute<'s>(&'s self, node: &'s Node, name: &str) -> Option<&'s Attribute>;

    /// The nodes of its graph that read the name, themselves or in a subgraph.
    fn readers(&self, name: &str) -> Vec<&Node>;

    fn labelled(&self, label: &str) -> Vec<&Node>;

    /// Whether its graph returns the name.
    fn returns(&self, name: &str) -> bool;

    /// Runs a subgraph, which also sees the names around the node.
    fn call(&self, machine: &mut dyn Machine, graph: &Graph, arguments: Vec<Value>) -> Result<Vec<Value>>;
}

/// An axis that may count from the end.
pub fn axis_of(axis: i64, rank: usize) -> Result<usize> {
    let position = usize::try_from(if axis < 0 { axis + rank as i64 } else { axis }).ok().filter(|axis| *axis < rank);
    position.ok_or_else(|| Stop::Invalid(format!("there is no axis {axis} in a tensor of rank {rank}")))
}

impl<'a> Cx<'a> {
    pub fn input(&self, position: usize) -> Result<Tensor> {
        self.optional(position)?.ok_or_else(|| Stop::Invalid(format!("input {position} is missing")))
    }

    pub fn optional(&self, position: usize) -> Result<Option<Tensor>> {
        match self.values.get(position) {
            Some(Value::Tensor(tensor)) => Ok(Some(tensor.clone())),
            None | Some(Value::Absent) => Ok(None),
            Some(_) => invalid(format!("input {position} must be a tensor")),
        }
    }

    pub fn inputs(&self) -> Result<Vec<Tensor>> {
        (0..self.values.len()).map(|position| self.input(position)).collect()
    }

    /// Whether the node names that output.
    pub fn wants(&self, output: usize) -> bool {
        self.node.outputs.get(output).is_some_and(|name| !name.is_empty())
    }

    pub fn attribute<T: FromAttribute<'a>>(&self, name: &str) -> Result<Option<T>> {
        let read =
            |value| T::read(value).ok_or_else(|| Stop::Invalid(format!("attribute `{name}` has the wrong type")));
        self.scope.attribute(self.node, name).map(read).transpose()
    }

    pub fn attribute_or<T: FromAttribute<'a>>(&self, name: &str, default: T) -> Result<T> {
        Ok(self.attribute(name)?.unwrap_or_else(|| default.stored()))
    }

    pub fn required<T: FromAttribute<'a>>(&self, name: &str) -> Result<T> {
        self.attribute(name)?.ok_or_else(|| Stop::Invalid(format!("attribute `{name}` is missing")))
    }

    /// A `shape` obligation. The message says, in the user's terms, what goes wrong when it fails.
    pub fn require(&mut self, cond: Cond, message: impl Fn() -> String) -> Result<()> {
        self.standard_needs(Rule::Shape, cond, Cond::FALSE, message)
    }

    pub fn on_onnxruntime(&self) -> bool {
        self.target().runtime == Runtime::OnnxRuntime
    }

    /// A requirement of the standard. Where it fails and `tolerated` holds, ONNX Runtime may run on, so no run shows that.
    pub fn standard_needs(
        &mut self,
        rule: Rule,
        cond: Cond,
        tolerated: Cond,
        message: impl Fn() -> String,
    ) -> Result<()> {
        let tolerated = if rule == Rule::Shape { tolerated | self.unchecked.clone() } else { tolerated };
        if tolerated == Cond::FALSE || !self.on_onnxruntime() || self.proves(&cond) {
            return self.machine.require(rule, cond, &message);
        }
        self.machine.require(rule, cond.clone() | tolerated, &message)?;
        self.machine.presume(rule, cond, &|| format!("{}; ONNX Runtime may run on, against the standard", message()))
    }

    /// The tensor whose element at each position is the expression.
    pub fn map(&mut self, shape: &[Size], element: impl FnOnce(&Index) -> Expr) -> Result<Tensor> {
        let expr = element(&Index::new(shape.len()));
        self.define(expr.dtype, shape, Definition::Map(expr))
    }

    /// The caller must have required that the counts agree.
    pub fn reshape(&mut self, tensor: &Tensor, shape: &[Size]) -> Result<Tensor> {
        self.define(tensor.dtype, shape, Definition::Reshape(tensor.clone()))
    }

    pub fn constant(&mut self, array: Array) -> Result<Tensor> {
        let shape: Vec<_> = array.shape().iter().map(|dim| Size::from(*dim)).collect();
        self.define(array.dtype(), &shape, Definition::Constant(array))
    }

    /// The caller must have required that no dim is negative.
    pub fn define(&mut self, dtype: DType, shape: &[Size], definition: Definition) -> Result<Tensor> {
        if shape.len() > MOST_AXES {
            return unsupported(format!("a tensor has {} axes, and the limit is {MOST_AXES}", shape.len()));
        }
        typing::check(dtype, shape, &definition)?;
        self.machine.define(dtype, shape.to_vec(), definition)
    }

    /// [`Machine::repeat`], with a context for the body.
    pub fn repeat(
        &mut self,
        trips: Trips,
        state: Vec<Value>,
        mut body: impl FnMut(&mut Cx, &Size, Vec<Value>) -> Result<Iteration>,
    ) -> Result<(Vec<Value>, Vec<Tensor>)> {
        let Self { node, opset, values, scope, .. } = *self;
        let body: &mut Body = &mut |machine, trip, state| {
            body(&mut Cx { machine, node, opset, values, scope, unchecked: Cond::FALSE }, trip, state)
        };
        self.machine.repeat(trips, state, body)
    }

    pub fn call(&mut self, graph: &Graph, arguments: Vec<Value>) -> Result<Vec<Value>> {
        self.scope.call(self.machine, graph, arguments)
    }
}

impl<'a> Deref for Cx<'a> {
    type Target = dyn Machine + 'a;
    fn deref(&self) -> &Self::Target {
        self.machine
    }
}

impl DerefMut for Cx<'_> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        self.machine
    }
}

pub trait FromAttribute<'a>: Sized {
    fn read(attribute: &'a Attribute) -> Option<Self>;

    /// A default as the attribute would hold it.
    fn stored(self) -> Self {
        self
    }
}

impl FromAttribute<'_> for f64 {
    fn read(attribute: &Attribute) -> Option<Self> {
        if let Attribute::Float(value) = attribute { Some((*value).into()) } else { None }
    }

    fn stored(self) -> Self {
        (self as f32).into()
    }
}

macro_rules! from_attribute {
    ($($type:ty: $pattern:pat => $value:expr,)*) => {$(
        impl<'a> FromAttribute<'a> for $type {
            fn read(attribute: &'a Attribute) -> Option<Self> {
                if let $pattern = attribute { $value } else { None }
            }
        }
    )*};
}

from_attribute! {
    i64: Attribute::Int(value) => Some(*value),
    bool: Attribute::Int(value) => Some(*value != 0),
    DType: Attribute::Int(code) => DType::from_code(*code),
    &'a [i64]: Attribute::Ints(values) => Some(values),
    &'a [f32]: Attribute::Floats(values) => Some(values),
    &'a str: Attribute::String(text) => str::from_utf8(text).ok(),
    Vec<&'a str>: Attribute::Strings(texts) => texts.iter().map(|text| str::from_utf8(text).ok()).collect(),
    &'a Graph: Attribute::Graph(graph) => Some(graph),
}

impl<'a> FromAttribute<'a> for &'a Attribute {
    fn read(attribute: &'a Attribute) -> Option<Self> {
        Some(attribute)
    }
}
