//! Promises on what a tensor depends on. Each is about two runs of the same sizes.

use tensorproof_domains::size::Size;

use crate::graph::{Graph, ValueInfo};

#[derive(Clone, PartialEq, Eq, Hash, Debug)]
pub enum Dependence {
    /// Each row along this dim depends on that row of the inputs alone.
    IndependentAlong(String),
    /// Each position along this dim depends on the positions up to it alone.
    CausalAlong(String),
    /// Where this input is 0, the other inputs change nothing elsewhere.
    Ignores(String),
}

impl Dependence {
    /// The sizes of the axes along which it tells positions apart: the dim, or those of the mask.
    pub fn extents(&self, graph: &Graph) -> Vec<Size> {
        match self {
            Self::IndependentAlong(dim) | Self::CausalAlong(dim) => vec![Size::named(dim)],
            Self::Ignores(mask) => {
                let mask = graph.required_inputs().find(|input| input.name == *mask);
                mask.and_then(ValueInfo::input_shape).unwrap_or_default()
            }
        }
    }

    /// The inputs that are declared with all those axes, and where each has them. They may differ between the two runs.
    pub fn varied_inputs<'g>(&self, graph: &'g Graph) -> Vec<(&'g str, Vec<usize>)> {
        let extents = self.extents(graph);
        let axes = |input: &ValueInfo| {
            let (shape, mut axes) = (input.input_shape()?, Vec::new());
            for extent in &extents {
                axes.push((0..shape.len()).find(|axis| shape[*axis] == *extent && !axes.contains(axis))?);
            }
            (!axes.is_empty()).then_some(axes)
        };
        let others =
            graph.required_inputs().filter(|input| !matches!(self, Self::Ignores(mask) if *mask == input.name));
        others.filter_map(|input| Some((input.name.as_str(), axes(input)?))).collect()
    }

    /// Its key in a contract, and that key's value.
    pub fn entry(&self) -> (&'static str, &str) {
        match self {
            Self::IndependentAlong(dim) => ("independent_along", dim),
            Self::CausalAlong(dim) => ("causal_along", dim),
            Self::Ignores(mask) => ("ignores", mask),
        }
    }
}
