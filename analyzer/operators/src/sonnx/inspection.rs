//! The questions that the profile asks of a node. What cannot be decided is unknown.

use std::collections::HashMap;

use tensorproof_domains::Interval;
use tensorproof_domains::size::{Cond, Size, Symbol};
use tensorproof_ir::contract::Contract;
use tensorproof_ir::graph::{Attribute, Constant, Model, Node};
use tensorproof_ir::report::{Report, TensorFacts};
use tensorproof_ir::{Array, DType, Status};

/// A restriction that is broken, or not known to hold.
pub type Breach = (Status, String);

/// What the model and its analysis say about every tensor.
pub struct Knowledge<'a> {
    opset: i64,
    tensors: HashMap<&'a str, &'a TensorFacts>,
    constants: HashMap<&'a str, &'a Array>,
    dims: HashMap<Symbol, Interval>,
    /// Sizes inside the contract at which the model is proved to run, so that a condition false there is violated.
    examples: Vec<HashMap<Symbol, i128>>,
}

impl<'a> Knowledge<'a> {
    pub fn new(model: &'a Model, contract: &Contract, report: &'a Report) -> Self {
        let graph = &model.graph;
        let initializers = graph.initializers.iter().map(|(name, value)| (name, value));
        let literals = graph.nodes.iter().filter_map(|node| match node.attribute("value") {
            Some(Attribute::Tensor(value)) if node.op_type == "Constant" => Some((node.outputs.first()?, value)),
            _ => None,
        });
        let dense = initializers.chain(literals).filter_map(|(name, value)| match value {
            Constant::Dense(array) => Some((name.as_str(), array)),
            Constant::Sparse { .. } => None,
        });

        let sizes = graph.required_inputs().flat_map(|input| input.input_shape().unwrap_or_default());
        let dims: HashMap<Symbol, Interval> = sizes
            .filter_map(|size| Some((size.as_symbol()?.clone(), contract.dim_range(size.as_symbol()?.name()?))))
            .collect();
        let example =
            |pick: fn(Interval) -> i128| dims.iter().map(|(dim, range)| (dim.clone(), pick(*range))).collect();
        let mut examples: Vec<HashMap<_, _>> = vec![
            example(|range| range.low().unwrap_or(0)),
            example(|range| range.high().unwrap_or(range.low().unwrap_or(0) + 1)),
        ];
        let always_runs = !report.findings.iter().any(|finding| finding.rule.stops_a_run());
        examples
            .retain(|sizes| always_runs && contract.require.iter().all(|entry| at(&entry.value, sizes) == Some(true)));

        let tensors = report.model.iter().flat_map(|facts| &facts.tensors);
        Self {
            opset: model.opsets.get("").copied().unwrap_or(0),
            tensors: tensors.map(|tensor| (tensor.name.as_str(), tensor)).collect(),
            constants: dense.collect(),
            dims,
            examples,
        }
    }

    fn decide(&self, condition: &Cond) -> Option<bool> {
        let fixed = condition.substitute(&|dim| self.dims.get(dim)?.as_point().map(Size::constant));
        let is_refuted = || self.examples.iter().any(|sizes| at(condition, sizes) == Some(false));
        fixed.evaluate(&|_| None).or_else(|| is_refuted().then_some(false))
    }
}

fn at(condition: &Cond, sizes: &HashMap<Symbol, i128>) -> Option<bool> {
    condition.evaluate(&|dim| sizes.get(dim).copied())
}

/// The values that an operand may take.
#[derive(Clone, Copy)]
pub enum Sign {
    NonZero,
    NonNegative,
    Positive,
}

impl Sign {
    fn covers(self, low: f64, high: f64) -> bool {
        match self {
            Self::NonZero => low > 0.0 || high < 0.0,
            Self::NonNegative => low >= 0.0,
            Self::Positive => low > 0.0,
        }
    }
}

pub struct Inspection<'a> {
    pub node: &'a Node,
    knowledge: &'a Knowledge<'a>,
    breaches: Vec<Breach>,
}

impl<'a> Inspection<'a> {
    pub fn new(node: &'a Node, knowledge: &'a Knowledge<'a>) -> Self {
        Self { node, knowledge, breaches: Vec::new() }
    }

    pub fn finish(self) -> Vec<Breach> {
        self.breaches
    }

    /// `None` stands for a restriction that is not known to hold or to fail.
    pub fn require(&mut self, holds: impl Into<Option<bool>>, restriction: &str) {
        match holds.into() {
            Some(true) => {}
            Some(false) => self.breaches.push((Status::Violated, restriction.to_owned())),
            None => self.breaches.push((Status::Unknown, restriction.to_owned())),
        }
    }

    pub fn opset(&self) -> i64 {
        self.knowledge.opset
    }

    pub fn has_input(&self, position: usize) -> bool {
        self.node.inputs.get(position).is_some_and(|name| !name.is_empty())
    }

    pub fn int(&self, name: &str) -> Option<i64> {
        self.ints(name).first().copied()
    }

    /// Empty where the attribute is not set.
    pub fn ints(&self, name: &str) -> &'a [i64] {
        match self.node.attribute(name) {
            Some(Attribute::Ints(values)) => values,
            Some(Attribute::Int(value)) => std::slice::from_ref(value),
            _ => &[],
        }
    }

    pub fn float(&self, name: &str) -> Option<f32> {
        if let Some(Attribute::Float(value)) = self.node.attribute(name) { Some(*value) } else { None }
    }

    fn facts(&self, position: usize) -> Option<&'a TensorFacts> {
        self.knowledge.tensors.get(self.node.inputs.get(position)?.as_str()).copied()
    }

    pub fn dtype(&self, position: usize) -> Option<DType> {
        self.facts(position)?.dtype
    }

    pub fn shape(&self, position: usize) -> Option<&'a [Size]> {
        self.facts(position)?.shape.as_deref()
    }

    pub fn output_shape(&self) -> Option<&'a [Size]> {
        self.knowledge.tensors.get(self.node.outputs.first()?.as_str())?.shape.as_deref()
    }

    /// The size of an input's axis, which may count from the end.
    pub fn size(&self, position: usize, axis: i128) -> Option<&'a Size> {
        let shape = self.shape(position)?;
        shape.get(usize::try_from(if axis < 0 { axis + shape.len() as i128 } else { axis }).ok()?)
    }

    pub fn has_rank(&self, position: usize, rank: usize) -> Option<bool> {
        Some(self.shape(position)?.len() == rank)
    }

    pub fn constant(&self, position: usize) -> Option<&'a Array> {
        self.knowledge.constants.get(self.node.inputs.get(position)?.as_str()).copied()
    }

    pub fn is_fixed(&self, position: usize) -> Option<bool> {
        Some(self.facts(position)?.depth.is_none())
    }

    pub fn holds(&self, condition: &Cond) -> Option<bool> {
        self.knowledge.decide(condition)
    }

    /// Whether something is at least 1 wherever the dims lie in their ranges.
    pub fn is_positive(&self, size: &Size) -> Option<bool> {
        let range = size.enclose(&|dim| self.knowledge.dims.get(dim).copied().unwrap_or(Interval::at_least(0)));
        if range.low() > Some(0) { Some(true) } else { self.holds(&size.above(0)) }
    }

    pub fn same_shape(&self, a: Option<&[Size]>, b: Option<&[Size]>) -> Option<bool> {
        let (a, b) = (a?, b?);
        let equal = |(a, b): (&Size, &Size)| if a.is_lost() || b.is_lost() { None } else { self.holds(&a.equals(b)) };
        all(a.iter().zip(b).map(equal).chain([Some(a.len() == b.len())]))
    }

    /// A constant is decided element by element. A range can only prove, since it may be wider than the values.
    pub fn has_sign(&self, position: usize, sign: Sign) -> Option<bool> {
        if let Some(array) = self.constant(position) {
            return Some(array.iter().all(|element| sign.covers(element.to_f64(), element.to_f64())));
        }
        let facts = self.facts(position)?;
        let (low, high) = facts.range?;
        (sign.covers(low.to_f64(), high.to_f64()) && !facts.may_be_nan).then_some(true)
    }
}

/// A conjunction of three-valued answers: one false part outweighs unknown ones.
pub fn all(parts: impl IntoIterator<Item = Option<bool>>) -> Option<bool> {
    let parts: Vec<_> = parts.into_iter().collect();
    if parts.contains(&Some(false)) { Some(false) } else { (!parts.contains(&None)).then_some(true) }
}
