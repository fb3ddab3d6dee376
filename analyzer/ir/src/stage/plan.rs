//! A model as a list of stages, each of which reads only earlier ones.

use std::collections::BTreeMap;
use std::ops::{Index, Range};

use tensorproof_domains::size::{Size, Symbol};

use super::{Definition, Tensor, TensorId};
use crate::Span;

#[derive(Clone, Default, Debug)]
pub struct Plan {
    /// A tensor's id is its position here.
    pub steps: Vec<Step>,
    /// In the order in which they start, with the nodes of subgraphs and functions after their holder.
    pub nodes: Vec<PlanNode>,
    /// The tensors of the top-level graph. Two names may stand for one tensor.
    pub names: BTreeMap<String, TensorId>,
    pub inputs: Vec<(String, TensorId)>,
    pub outputs: Vec<(String, TensorId)>,
    /// Tensors whose values decide a size, a branch or a loop, which no stage shows.
    pub observed: Vec<TensorId>,
}

#[derive(Clone, Debug)]
pub struct Step {
    pub tensor: Tensor,
    pub definition: Definition,
    /// The position in [`Plan::nodes`] of the node that defines it. Inputs and weights have none.
    pub node: Option<usize>,
    /// The exact elements of a small integer tensor, over dims and data-dependent sizes.
    pub contents: Option<Vec<Size>>,
}

#[derive(Clone, Debug)]
pub struct PlanNode {
    pub label: String,
    pub op_type: String,
    pub span: Option<Span>,
    /// The position of the top-level node that is, or holds, this one.
    pub top: usize,
    /// The position in [`Plan::nodes`] of the node whose subgraph or function this one is in.
    pub holder: Option<usize>,
    pub inputs: Vec<TensorId>,
    pub outputs: Vec<TensorId>,
    /// The steps defined while it ran, those of the nodes that it holds among them.
    pub steps: Range<usize>,
}

impl Plan {
    /// Adds a step, and gives its tensor.
    pub fn push(
        &mut self,
        dtype: crate::DType,
        shape: Vec<Size>,
        definition: Definition,
        node: Option<usize>,
    ) -> Tensor {
        let tensor = Tensor { id: TensorId(self.steps.len()), dtype, shape: shape.into() };
        self.steps.push(Step { tensor: tensor.clone(), definition, node, contents: None });
        tensor
    }
}

impl Index<TensorId> for Plan {
    type Output = Step;
    fn index(&self, id: TensorId) -> &Step {
        &self.steps[id.0]
    }
}

impl Step {
    /// The variables and extents of the loops around its expressions.
    pub fn loops(&self) -> Vec<(Symbol, Size)> {
        let extents = match &self.definition {
            Definition::Scatter(scatter) => &scatter.extents[..],
            _ => &self.tensor.shape,
        };
        extents.iter().enumerate().map(|(axis, extent)| (super::axis_variable(axis), extent.clone())).collect()
    }
}
