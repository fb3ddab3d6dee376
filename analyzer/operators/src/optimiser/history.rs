//! What the analysis knows of the tensors before a node.

use tensorproof_domains::float::FloatRange;
use tensorproof_ir::graph::{Attribute, Node};
use tensorproof_ir::stage::TensorId;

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

/// What a fusion does that keeps only the value of a constant of one element.
pub const LOSES_AXES: &str =
    "fuse the nodes up to this one, and lose the axes that a constant of one element adds: make that constant a scalar";

/// The node that made a tensor.
pub struct Maker {
    pub operator: String,
    /// Without those that were left out.
    pub inputs: Vec<Tensor>,
    pub outputs: Vec<Tensor>,
    /// Among the plan's nodes.
    position: usize,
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
        let position = plan[tensor.id].node?;
        let (node, tensors) =
            (&plan.nodes[position], |ids: &[TensorId]| ids.iter().map(|id| plan[*id].tensor.clone()).collect());
        Some(Maker {
            operator: node.op_type.clone(),
            inputs: tensors(&node.inputs),
            outputs: tensors(&node.outputs),
            position,
        })
    }

    /// `None` for a node of another graph, which is not at hand.
    pub fn node_of(&self, maker: &Maker) -> Option<&Node> {
        let nodes = &self.history()?.plan().nodes;
        let (planned, current) = (&nodes[maker.position], nodes.last()?);
        let mut labelled = self.scope.labelled(&planned.label).into_iter();
        labelled.find(|node| node.op_type == planned.op_type).filter(|_| planned.holder == current.holder)
    }

    /// An attribute of an earlier node. The outer `None` is for a node of another graph.
    pub fn attribute_of(&self, maker: &Maker, name: &str) -> Option<Option<&Attribute>> {
        Some(self.scope.attribute(self.node_of(maker)?, name))
    }

    /// The operators of the nodes that read this node's outputs.
    pub fn readers(&self) -> impl Iterator<Item = &str> {
        self.readers_of(self.node).map(|node| node.op_type.as_str())
    }

    pub fn readers_of<'n>(&'n self, maker: &'n Node) -> impl Iterator<Item = &'n Node> {
        (maker.outputs.iter())
            .flat_map(|output| self.scope.readers(output).into_iter().filter(|node| node.inputs.contains(output)))
    }

    /// Whether this node's first output is one of its graph's.
    pub fn is_returned(&self) -> bool {
        self.node.outputs.first().is_some_and(|name| self.scope.returns(name))
    }

    /// Whether a node reads that output of this one, or its graph returns it.
    pub fn is_read(&self, output: usize) -> bool {
        let name = self.node.outputs.get(output);
        name.is_some_and(|name| self.scope.returns(name) || !self.scope.readers(name).is_empty())
    }

    /// The node that made the tensor's elements, past those that only move them or do nothing.
    pub fn source(&self, tensor: &Tensor) -> Option<Maker> {
        self.source_past(tensor, &[])
    }

    /// Also goes past those operators, where they have one operand that varies.
    pub fn source_past(&self, tensor: &Tensor, others: &[&str]) -> Option<Maker> {
        self.makers(tensor, others).find(|maker| self.passed_on(maker, others).is_none())
    }

    /// The nodes from the tensor's maker back to its source.
    pub fn makers(&self, tensor: &Tensor, others: &[&str]) -> impl Iterator<Item = Maker> {
        std::iter::successors(self.maker(tensor), |maker| self.maker(self.passed_on(maker, others)?))
    }

    fn passed_on<'m>(&self, maker: &'m Maker, others: &[&str]) -> Option<&'m Tensor> {
        let mut varying = maker.inputs.iter().filter(|input| !self.is_fixed(input));
        match maker.operator.as_str() {
            name if MOVERS.contains(&name) => maker.inputs.first(),
            name if others.contains(&name) => varying.next().filter(|_| varying.next().is_none()),
            name => self.operand_left_as_it_is(name, &maker.inputs),
        }
    }

    /// As [`Self::made_by`], past casts too.
    pub fn made_past_casts(&self, tensor: &Tensor, operator: &str) -> Option<Vec<Tensor>> {
        // A product with 1 may be part of a pattern all the same, so the nearest maker counts first.
        self.makers(tensor, &["Cast"]).find(|maker| maker.operator == operator).map(|maker| maker.inputs)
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

    /// A `runtime` obligation that stays open. The words go on from "ONNX Runtime's optimiser may".
    pub fn optimiser_may(&mut self, operand: &Tensor, harm: &str) {
        self.may_break(Rule::Runtime, operand, &|| format!("ONNX Runtime's optimiser may {harm}"));
    }

    /// [`Self::optimiser_may`] for a rewrite after which the run goes on with other values. Gives a result that holds them.
    pub fn mistaken(&mut self, result: &Tensor, harm: &str) -> Result<Option<Tensor>> {
        self.optimiser_may(result, harm);
        result.dtype.is_float().then(|| self.or_anything(result)).transpose()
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
