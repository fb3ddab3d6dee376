//! Numbers the nodes that stages do not spell out. Two that are written alike give equal results on equal operands.

use tensorproof_ir::graph::{Attribute, Constant, Graph, Model, Node, ValueInfo};
use tensorproof_ir::stage::{PlanNode, TensorId};

use crate::Staged;

#[derive(Default)]
pub struct Operations<'a> {
    /// Each with which of the names that its subgraphs read are tensors from outside.
    known: Vec<(&'a Model, &'a Node, Vec<bool>)>,
}

impl<'a> Operations<'a> {
    /// The number of a top-level node's operation, and its operands. `None` if more than those decides its results.
    pub fn number(&mut self, staged: Staged<'a>, node: &PlanNode) -> Option<(usize, Vec<TensorId>)> {
        let (model, names) = (staged.model, &staged.plan.names);
        let written = &model.graph.nodes[node.top];
        let given = || written.inputs.iter().filter(|name| !name.is_empty());
        let inner = written.reads().split_off(given().count());
        let outer = |name: &&str| names.get(*name).copied().filter(|id| id.0 < node.steps.start);
        let operands: Vec<_> = node.inputs.iter().copied().chain(inner.iter().filter_map(outer)).collect();
        // The items of two sequences would run together.
        let sequences = given().filter(|name| !names.contains_key(*name)).count();
        if staged.is_random(node) || sequences > 1 || staged.reads(node).iter().any(|id| !operands.contains(id)) {
            return None;
        }
        let captures: Vec<_> = inner.iter().map(|name| outer(name).is_some()).collect();
        let is_same = |(other, known, captured): &(&Model, &Node, Vec<bool>)| {
            let omitted = |names: &[String]| names.iter().map(String::is_empty).collect::<Vec<_>>();
            (omitted(&written.inputs), omitted(&written.outputs), &captures)
                == (omitted(&known.inputs), omitted(&known.outputs), captured)
                && Pair(model, other).operations(written, known)
        };
        let number = self.known.iter().position(is_same).unwrap_or(self.known.len());
        if number == self.known.len() {
            self.known.push((model, written, captures));
        }
        Some((number, operands))
    }
}

/// Tells whether parts of two models are written alike.
struct Pair<'a>(&'a Model, &'a Model);

impl Pair<'_> {
    /// All but the names of the operands and results.
    fn operations(&self, a: &Node, b: &Node) -> bool {
        let is_same =
            |(name, value): &(String, Attribute)| b.attribute(name).is_some_and(|other| self.attributes(value, other));
        let [called, other] = [self.0, self.1].map(|model| {
            model.functions.iter().find(|f| (&f.name, &f.domain, &f.overload) == (&a.op_type, &a.domain, &a.overload))
        });
        (&a.op_type, &a.domain, &a.overload, a.attributes.len())
            == (&b.op_type, &b.domain, &b.overload, b.attributes.len())
            && self.0.opsets.get(&a.domain) == self.1.opsets.get(&a.domain)
            && a.attributes.iter().all(is_same)
            && match (called, other) {
                (None, None) => true,
                (Some(f), Some(g)) => {
                    f.opsets == g.opsets
                        && pairwise(&f.defaults, &g.defaults, |a, b| a.0 == b.0 && self.attributes(&a.1, &b.1))
                        && self.graphs(&f.body, &g.body)
                }
                _ => false,
            }
    }

    fn attributes(&self, a: &Attribute, b: &Attribute) -> bool {
        use Attribute::*;
        match (a, b) {
            (Int(a), Int(b)) => a == b,
            (Ints(a), Ints(b)) => a == b,
            (Float(a), Float(b)) => a == b,
            (Floats(a), Floats(b)) => a == b,
            (String(a), String(b)) => a == b,
            (Strings(a), Strings(b)) => a == b,
            (Type(a), Type(b)) => a == b,
            (Reference(a), Reference(b)) => a == b,
            (Tensor(a), Tensor(b)) => constants(a, b),
            (Tensors(a), Tensors(b)) => pairwise(a, b, constants),
            (Graph(_), Graph(_)) | (Graphs(_), Graphs(_)) => pairwise(a.graphs(), b.graphs(), |a, b| self.graphs(a, b)),
            _ => false,
        }
    }

    fn graphs(&self, a: &Graph, b: &Graph) -> bool {
        let names = |a: &[ValueInfo], b: &[ValueInfo]| pairwise(a, b, |a, b| a.name == b.name);
        let nodes = |a: &Node, b: &Node| (&a.inputs, &a.outputs) == (&b.inputs, &b.outputs) && self.operations(a, b);
        names(&a.inputs, &b.inputs)
            && names(&a.outputs, &b.outputs)
            && pairwise(&a.initializers, &b.initializers, |a, b| a.0 == b.0 && constants(&a.1, &b.1))
            && pairwise(&a.nodes, &b.nodes, nodes)
    }
}

fn constants(a: &Constant, b: &Constant) -> bool {
    matches!((a, b), (Constant::Dense(a), Constant::Dense(b)) if a == b)
}

fn pairwise<T>(a: &[T], b: &[T], same: impl Fn(&T, &T) -> bool) -> bool {
    a.len() == b.len() && a.iter().zip(b).all(|(a, b)| same(a, b))
}
