//! Sharpens the ends of inner neurons, by tuning all the lines before each one for it alone.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::Limits;
use crate::bound::openings::{Dials, Openings};
use crate::bound::tune::{Goal, Schedule};
use crate::bound::{Care, GROUP, Relaxation};
use crate::network::{Activation, Layer, Weights};

const SCHEDULE: Schedule = Schedule { rounds: 12, strides: (0.4, 0.1) };

pub struct Sharpener {
    /// What the looseness of each neuron that is not sharpened yet costs the bounds of the whole box.
    costs: FxHashMap<usize, f64>,
    done: FxHashSet<usize>,
    /// The first neuron that has a free choice before it.
    first: usize,
    /// About what one neuron takes.
    steps_each: u64,
}

impl Sharpener {
    pub fn new(relaxation: &Relaxation) -> Self {
        let (network, mut openings) = (relaxation.lines.network, Openings::default());
        openings.extend(relaxation);
        let first = openings.list.first().and_then(|first| network.layer_of(first.neuron));
        let plain = relaxation.steps / openings.list.len().max(1) as u64;
        Self {
            costs: FxHashMap::default(),
            done: FxHashSet::default(),
            first: first.map_or(usize::MAX, |layer| layer.neurons.end),
            steps_each: SCHEDULE.rounds as u64 * plain + 1,
        }
    }

    pub fn note(&mut self, costs: Vec<(usize, f64)>) {
        for (neuron, cost) in costs {
            if neuron >= self.first && cost > 0.0 && !self.done.contains(&neuron) {
                *self.costs.entry(neuron).or_default() += cost;
            }
        }
    }

    pub fn has_work(&self) -> bool {
        !self.costs.is_empty()
    }

    /// A relaxation in which the costliest neurons are sharpened, as many as the allowance pays for.
    pub fn sharpen<'a>(&mut self, old: &Relaxation<'a>, care: Care, allowance: u64, limits: &Limits) -> Relaxation<'a> {
        let mut ranked: Vec<_> = self.costs.drain().collect();
        ranked.sort_by(|a, b| b.1.total_cmp(&a.1).then(a.0.cmp(&b.0)));
        let count = usize::try_from(allowance / self.steps_each).unwrap_or(usize::MAX).max(GROUP);
        let mut chosen: Vec<_> = ranked.into_iter().take(count).map(|(neuron, _)| neuron).collect();
        chosen.sort_unstable();
        self.done.extend(&chosen);
        let (mut openings, mut spent) = (Openings::default(), 0);
        let relaxation =
            Relaxation::sharpened(old.lines.network, old.region, &old.sums, care, limits, &mut |relaxation, layer| {
                let [start, end] =
                    [layer.neurons.start, layer.neurons.end].map(|end| chosen.partition_point(|neuron| *neuron < end));
                openings.extend(relaxation);
                spent += sharpen_layer(relaxation, layer, &openings, chosen[start..end].to_vec(), limits);
            });
        self.steps_each = spent / chosen.len().max(1) as u64 + 1;
        relaxation
    }
}

/// Gives the steps that it took.
fn sharpen_layer(
    relaxation: &mut Relaxation,
    layer: &Layer,
    openings: &Openings,
    mut neurons: Vec<usize>,
    limits: &Limits,
) -> u64 {
    let Weights::Rows(rows) = &layer.weights else { return 0 };
    neurons.retain(|neuron| layer.is_factor || rows.bends(relaxation.sums[*neuron]));
    relaxation.sort_by_patch(layer, &mut neurons);
    // A ReLU whose sign is settled needs no more.
    let enough = if rows.activation == Activation::Relu && !layer.is_factor { 0.0 } else { f64::INFINITY };
    let tuned = relaxation.each_group(&neurons, GROUP, |group| {
        let sums =
            group.iter().flat_map(|neuron| [1.0, -1.0].map(|sign| [relaxation.signed_sum(layer, rows, *neuron, sign)]));
        let sums: Vec<_> = sums.collect();
        let goals = sums.iter().map(|sum| Goal::new(sum, enough)).collect();
        let is_late = limits.deadline.has_passed();
        (!is_late).then(|| {
            relaxation
                .with_tuner(goals, Dials::new(openings), |tuner| (tuner.raise(SCHEDULE, &limits.deadline), tuner.steps))
        })
    });
    let before = relaxation.steps;
    for (group, (least, steps)) in neurons.chunks(GROUP).zip(tuned).filter_map(|(group, tuned)| Some((group, tuned?))) {
        relaxation.narrow(group, &least);
        relaxation.steps += steps;
    }
    relaxation.steps - before
}

#[cfg(test)]
mod tests {
    use tensorproof_ir::DType;
    use tensorproof_ir::stage::TensorId;

    use super::*;
    use crate::samples;
    use crate::tests::model::Model;

    #[test]
    fn sharpened_ends_hold_every_run() {
        let (rng, mut narrower) = (&mut fastrand::Rng::with_seed(1), 0);
        let (care, limits) = (Care { thorough: true, shares: false }, Limits { steps: u64::MAX, ..Limits::default() });
        for seed in 0..150 {
            let model = Model::random_on(rng, DType::F32, seed % 3 == 0, 2);
            let extracted = model.extract(&(0..model.plan.steps.len()).map(TensorId).collect::<Vec<_>>());
            let (network, region) = (&extracted.network, [(-1.0, 0.5), (-0.25, 1.0)]);
            let plain = Relaxation::new(network, &region, &[], care, &limits);
            let mut sharpener = Sharpener::new(&plain);
            sharpener.note((0..network.neurons()).map(|neuron| (neuron, 1.0)).collect());
            let sharp = sharpener.sharpen(&plain, care, u64::MAX, &limits);
            narrower +=
                plain.sums.iter().zip(&sharp.sums).filter(|(old, new)| new.1 - new.0 < 0.9 * (old.1 - old.0)).count();
            for run in samples(&region, seed).take(30).map(|point| model.run(&point, Some(rng))) {
                for (id, outputs) in &extracted.tensors {
                    let ends = outputs.clone().map(|output| sharp.values.get(network.outputs[output]));
                    let holds = |(ends, value): (Option<&(f64, f64)>, &f64)| {
                        ends.is_none_or(|known| (known.0..=known.1).contains(value))
                    };
                    assert!(ends.zip(&run[id.0]).all(holds), "{seed}: {id:?}");
                }
            }
        }
        assert!(narrower > 100, "{narrower}");
    }
}
