//! What the tools that rewrite or lay out a graph need to know of a node, beyond what its stages say.

use tensorproof_ir::DType;
use tensorproof_ir::graph::{Attribute, Node};

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Role {
    /// Its result is an attribute.
    Literal,
    /// It repeats an attribute over a shape.
    Fill,
    /// It changes the element type.
    Conversion,
    /// It reads nothing of its operand but the shape.
    Measure,
    /// Runtimes hand on the operand's own bytes, when the elements are unchanged.
    View,
    /// Its operand is an angle.
    Periodic,
    Other,
}

impl Role {
    pub fn of(node: &Node) -> Self {
        match node.op_type.as_str() {
            "Constant" => Self::Literal,
            "ConstantOfShape" => Self::Fill,
            "Cast" => Self::Conversion,
            "Shape" | "Size" => Self::Measure,
            "Dropout" | "Flatten" | "Identity" | "Reshape" | "Squeeze" | "Unsqueeze" => Self::View,
            "Cos" | "Sin" => Self::Periodic,
            _ => Self::Other,
        }
    }

    /// The first opset in which an operator that chooses its result's type can make `bfloat16`.
    pub fn makes_bfloat16_since(self) -> i64 {
        match self {
            Self::Literal | Self::Conversion => 13,
            Self::Fill => 20,
            _ => 1,
        }
    }
}

/// The statistics of a normalisation are `float32` whatever type the node computes in.
pub fn is_statistic(node: &Node, output: usize) -> bool {
    match node.op_type.as_str() {
        "LayerNormalization" | "SimplifiedLayerNormalization" => output > 0,
        "SkipLayerNormalization" | "SkipSimplifiedLayerNormalization" => matches!(output, 1 | 2),
        _ => false,
    }
}

/// A node that changes a tensor's element type.
pub fn conversion(name: String, input: String, output: String, to: DType) -> Node {
    Node {
        name,
        op_type: "Cast".into(),
        inputs: vec![input],
        outputs: vec![output],
        attributes: vec![("to".into(), Attribute::Int(to.code()))],
        ..Node::default()
    }
}
