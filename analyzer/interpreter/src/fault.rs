//! What goes wrong in a stage, and in a run.

use tensorproof_ir::Rule;

/// Why a stage has no value. The rule is `unsupported` where the cause is a limit of ours.
#[derive(Clone, PartialEq, Eq, Debug)]
pub struct Fault {
    pub rule: Rule,
    pub message: String,
}

impl Fault {
    pub(crate) fn limit(message: impl Into<String>) -> Self {
        Self { rule: Rule::Unsupported, message: message.into() }
    }
}

/// A rule that a run broke, and where.
#[derive(Clone, PartialEq, Eq, Debug)]
pub struct Failure {
    pub rule: Rule,
    /// The node's label, or the name of an input that is not as declared.
    pub node: String,
    pub message: String,
    /// The position of the top-level node that is, or holds, the node.
    pub top: usize,
    /// The labels of the nodes that hold it, outermost first.
    pub holders: Vec<String>,
}
