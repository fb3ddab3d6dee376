//! What the analysis knows of the tensors before a node.

use tensorproof_domains::float::FloatRange;
use tensorproof_ir::graph::Node;

use crate::History;
use crate::prelude::*;

/// The operators that the optimiser removes where they do nothing, or moves a quantiser or a transpose across.
const MOVERS: &[&str] = &[
    "Dropout",
    "Expand",
    "Flatten",
    "Gather",
    "MaxPool",
    "Reshape",
    "Resize",
    "Slice",
    "Split",
    "Squeeze",
    "Transpose",
    "Unsqueeze",
];

/// The node that made a tensor.
pub struct Maker {
    pub operator: String,
    /// Without those that were left out.
    pub inputs: Vec<Tensor>,
}

impl Cx<'_> {
    /// What is known so far, in an analysis whose claims must hold in ONNX Runtime.
    pub fn analysed_for_onnxruntime(&self) -> Option<&dyn History> {
        self.history().filter(|_| self.on_onnxruntime())
    }

    pub fn range_of(&self, tensor: &Tensor) -> FloatRange {
        self.history().map_or(FloatRange::ALL, |history| history.range(tensor))
    }

    pub fn is_fixed(&self, tensor: &Tensor) -> bool {
        self.history().is_some_and(|history| history.is_fixed(tensor))
    }

    /// The value of a constant of one element.
    pub fn scalar(&self, tensor: &Tensor) -> Option<f64> {
        (self.is_fixed(tensor) && tensor.count() == Size::ONE).then(|| self.range_of(tensor).as_point())?
    }

    pub fn maker(&self, tensor: &Tensor) -> Option<Maker> {
        let plan = self.history()?.plan();
        let node = &plan.nodes[plan[tensor.id].node?];
        let inputs = node.inputs.iter().map(|id| plan[*id].tensor.clone()).collect();
        Some(Maker { operator: node.op_type.clone(), inputs })
    }

    /// The operators of the nodes that read this node's first output.
    pub fn readers(&self) -> impl Iterator<Item = &str> {
        let reads = |node: &&Node| self.node.outputs.first().is_some_and(|output| node.inputs.contains(output));
        self.scope.nodes().iter().filter(reads).map(|node| node.op_type.as_str())
    }

    /// The node that made the tensor's elements, past those that only move them or do nothing.
    pub fn source(&self, tensor: &Tensor) -> Option<Maker> {
        self.source_past(tensor, &[])
    }

    /// Also goes past those operators, where they have one operand that varies.
    pub fn source_past(&self, tensor: &Tensor, others: &[&str]) -> Option<Maker> {
        let mut maker = self.maker(tensor)?;
        loop {
            let mut varying = maker.inputs.iter().filter(|input| !self.is_fixed(input));
            let passed = match maker.operator.as_str() {
                name if MOVERS.contains(&name) => maker.inputs.first(),
                name if others.contains(&name) => varying.next().filter(|_| varying.next().is_none()),
                name => self.operand_left_as_it_is(name, &maker.inputs),
            };
            let Some(passed) = passed else { return Some(maker) };
            maker = self.maker(passed)?;
        }
    }

    /// The inputs of the tensor's source, if that is the operator.
    pub fn made_by(&self, tensor: &Tensor, operator: &str) -> Option<Vec<Tensor>> {
        self.source(tensor).filter(|maker| maker.operator == operator).map(|maker| maker.inputs)
    }

    /// The operand to which the operator adds 0, or that it multiplies by 1, as far as a `float32` tells.
    pub fn operand_left_as_it_is<'t>(&self, operator: &str, inputs: &'t [Tensor]) -> Option<&'t Tensor> {
        let (neutral, commutes) = match operator {
            "Add" => (0.0, true),
            "Sub" => (0.0, false),
            "Mul" => (1.0, true),
            "Div" => (1.0, false),
            _ => return None,
        };
        let is_neutral = |tensor: &Tensor| self.scalar(tensor).is_some_and(|value| value as f32 == neutral);
        match inputs {
            [a, b] if is_neutral(b) => Some(a),
            [a, b] if commutes && is_neutral(a) => Some(b),
            _ => None,
        }
    }

    /// The tensor, where each element may be off by the expression at its position.
    pub fn give_or_take(&mut self, x: &Tensor, error: impl FnOnce(&Index) -> Expr) -> Result<Tensor> {
        self.between(&x.shape, |i| {
            let error = error(i);
            (x.at(i) - &error, x.at(i) + error)
        })
    }

    /// The tensor, where each element may be any finite number instead.
    pub fn or_anything(&mut self, x: &Tensor) -> Result<Tensor> {
        let largest = x.dtype.format().map_or(f64::MAX, |format| format.largest);
        self.between(&x.shape, |i| (x.at(i).min(-largest), x.at(i).max(largest)))
    }
}
