//! What a walk leaves for those who write the model as code.

use tensorproof_loops::stages::{Measure, Search, Stages};

use super::{Analysis, DataSize};

impl Analysis<'_> {
    pub fn into_stages(self) -> Stages {
        let Self { plan, entry, facts, data_sizes, log, .. } = self;
        let counts = |size: &DataSize| {
            let mut steps = size.node.into_iter().flat_map(|node| &plan.steps[plan.nodes[node].steps.clone()]);
            steps.any(|step| {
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
