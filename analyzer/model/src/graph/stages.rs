//! What a walk leaves for those who write the model as code.

use tensorproof_ir::graph::{Attribute, Node};
use tensorproof_ir::stage::Definition;
use tensorproof_loops::stages::{Measure, Search, Stages};

use super::{Analysis, DataSize};

impl Analysis<'_> {
    /// Records how a TopK at that position of the plan finds its indices, which no stage shows.
    pub(super) fn note_best(&mut self, position: usize, node: &Node) -> Option<()> {
        let own = Some(&self.plan.nodes[position]).filter(|_| node.op_type == "TopK" && node.domain.is_empty())?;
        let int = |name: &str, default: i64| match node.attribute(name) {
            Some(Attribute::Int(value)) => Some(*value),
            other => other.is_none().then_some(default),
        };
        let mut steps = self.plan.steps[own.steps.clone()].iter();
        let indices = &steps.find(|step| matches!(step.definition, Definition::Between(..)))?.tensor;
        let axis = int("axis", -1)?.rem_euclid(indices.rank() as i64) as usize;
        let best = Search::Best { of: *own.inputs.first()?, axis, largest: int("largest", 1)? != 0 };
        self.log.searches.insert(indices.id, best);
        Some(())
    }

    pub fn into_stages(self) -> Stages {
        let Self { plan, entry, facts, data_sizes, log, .. } = self;
        let counts = |size: &DataSize| {
            let mut own = size.node.into_iter().flat_map(|node| &plan.steps[plan.nodes[node].steps.clone()]);
            own.any(|step| {
                step.node == size.node && matches!(log.searches.get(&step.tensor.id), Some(Search::NonZero { .. }))
            })
        };
        let measures = (data_sizes.into_iter())
            .filter(|(_, size)| !size.by_trip && (size.element.is_some() || counts(size)))
            .filter_map(|(symbol, size)| Some((symbol, Measure { of: *size.of.first()?, element: size.element })))
            .collect();
        Stages { plan, entry, passed: facts, measures, searches: log.searches }
    }
}
