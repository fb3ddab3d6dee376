//! A model as its analysis left it, and the nodes that its stages do not spell out.

use std::collections::BTreeSet;
use std::ops::Range;

use tensorproof_domains::size::{Atom, Size, Symbol};
use tensorproof_ir::graph::Model;
use tensorproof_ir::stage::{Definition, Expr, Kind, Plan, PlanNode, Step, Tensor, TensorId};
use tensorproof_ranges::Values;

use crate::scope::identity_index;

#[derive(Clone, Copy)]
pub struct Staged<'a> {
    pub model: &'a Model,
    pub plan: &'a Plan,
    pub values: &'a Values,
    /// The dynamic dims of the inputs. Any other named symbol depends on data.
    pub dims: &'a [Symbol],
}

/// Consecutive steps of a plan, which are followed in one way.
pub(crate) enum Stretch<'a> {
    Spelt(&'a Step),
    /// A top-level node of which it is only known that its outputs follow from what it reads.
    Opaque(&'a PlanNode),
}

impl<'a> Staged<'a> {
    /// All steps, in order.
    pub(crate) fn stretches(&self) -> Vec<Stretch<'a>> {
        let spelt = |steps: Range<usize>| self.plan.steps[steps].iter().map(Stretch::Spelt);
        let (mut stretches, mut done) = (Vec::new(), 0);
        for node in self.plan.nodes.iter().filter(|node| node.holder.is_none()) {
            if !self.plan.steps[node.steps.clone()].iter().all(|step| self.is_spelt(step)) {
                stretches.extend(spelt(done..node.steps.start).chain([Stretch::Opaque(node)]));
                done = node.steps.end;
            }
        }
        stretches.extend(spelt(done..self.plan.steps.len()));
        stretches
    }

    /// Whether the step gives each element by a formula of earlier tensors and the dims alone.
    fn is_spelt(&self, step: &Step) -> bool {
        let mut spelt = step.tensor.shape.iter().all(|dim| self.is_over_dims(dim));
        match &step.definition {
            Definition::Constant(_) | Definition::Input(_) => {}
            Definition::Reshape(of) | Definition::Lemma { of, .. } => {
                spelt &= of.shape.iter().all(|dim| self.is_over_dims(dim));
            }
            _ if variant_of(step).is_some() => {}
            Definition::Map(_) => {}
            Definition::Scatter(scatter) => {
                let extents = scatter.extents.iter().chain(scatter.lookups.iter().map(|lookup| &lookup.extent));
                spelt &= extents.chain(&scatter.at).chain(scatter.guard.sizes()).all(|size| self.is_over_dims(size));
            }
            _ => spelt = false,
        }
        // A lemma's bounds decide nothing.
        for expr in
            step.definition.expressions().into_iter().filter(|_| !matches!(step.definition, Definition::Lemma { .. }))
        {
            expr.visit(&mut |part| spelt &= !matches!(part.kind(), Kind::Random(_)));
            each_size(expr, &mut |size| spelt &= self.is_over_dims(size));
        }
        spelt
    }

    /// Whether the size is free of what depends on data. Loop variables may stand in it.
    pub fn is_over_dims(&self, size: &Size) -> bool {
        let mut known = !size.is_lost();
        size.visit(&mut |atom| {
            if let Atom::Symbol(symbol @ Symbol::Named(_)) = atom {
                known &= self.dims.contains(symbol);
            }
        });
        known
    }

    /// Whether the node, or one that it holds, draws random numbers.
    pub(crate) fn is_random(&self, node: &PlanNode) -> bool {
        let mut random = false;
        for expr in self.plan.steps[node.steps.clone()].iter().flat_map(|step| step.definition.expressions()) {
            expr.visit(&mut |part| random |= matches!(part.kind(), Kind::Random(_)));
        }
        random
    }

    /// Whether each tensor is one of these or has a say in the elements of one.
    pub(crate) fn ancestors(&self, of: impl IntoIterator<Item = TensorId>) -> Vec<bool> {
        let mut reached = vec![false; self.plan.steps.len()];
        of.into_iter().for_each(|id| reached[id.0] = true);
        for stretch in self.stretches().into_iter().rev() {
            let sources: Vec<_> = match stretch {
                Stretch::Spelt(step) if reached[step.tensor.id.0] => {
                    step.definition.operands().into_iter().map(|operand| operand.id).collect()
                }
                Stretch::Opaque(node) if node.outputs.iter().any(|id| reached[id.0]) => {
                    self.reads(node).into_iter().collect()
                }
                _ => Vec::new(),
            };
            sources.into_iter().for_each(|id| reached[id.0] = true);
        }
        reached
    }

    /// The tensors from before a top-level node that it reads, or that its subgraphs do.
    pub(crate) fn reads(&self, node: &PlanNode) -> BTreeSet<TensorId> {
        let first = self.plan.nodes.partition_point(|other| other.top < node.top);
        let held = self.plan.nodes[first..].iter().take_while(|other| other.top == node.top);
        let named = self.model.graph.nodes[node.top].reads().into_iter().filter_map(|name| self.plan.names.get(name));
        let steps = self.plan.steps[node.steps.clone()].iter();
        let loaded = steps.flat_map(|step| step.definition.operands()).map(|tensor| &tensor.id);
        let passed = held.flat_map(|inner| inner.inputs.iter().chain(&inner.outputs));
        passed.chain(named).chain(loaded).copied().filter(|id| id.0 < node.steps.start).collect()
    }
}

/// The element of which the step is the runtime's own form, where both of its bounds start from that element. Such a
/// step follows from what its bounds read.
pub(crate) fn variant_of(step: &Step) -> Option<&Expr> {
    fn start(expr: &Expr) -> &Expr {
        if let Kind::Binary(_, first, _) = expr.kind() { start(first) } else { expr }
    }
    let Definition::Between(low, high) = &step.definition else { return None };
    let is_in_place =
        |of: &Tensor, index: &[Size]| of.shape == step.tensor.shape && index == identity_index(index.len());
    let written = start(low);
    (written == start(high) && matches!(written.kind(), Kind::Load(of, index) if is_in_place(of, index)))
        .then_some(written)
}

/// Visits every index, extent and size of a guard.
pub(crate) fn each_size(expr: &Expr, visitor: &mut dyn FnMut(&Size)) {
    expr.visit(&mut |part| match part.kind() {
        Kind::Size(size) => visitor(size),
        Kind::Load(_, index) => index.iter().for_each(&mut *visitor),
        Kind::Guard(cond, ..) => cond.sizes().into_iter().for_each(&mut *visitor),
        Kind::Fold(fold) => {
            fold.loops.iter().map(|(_, extent)| extent).chain(fold.guard.sizes()).for_each(&mut *visitor)
        }
        Kind::Lookup(lookup, _) => visitor(&lookup.extent),
        _ => {}
    });
}
