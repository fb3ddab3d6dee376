//! Bounds how far each twin lies from its first, and lets the first stand for it where that is near.

use tensorproof_domains::linear::ends::{join, magnitude};

use super::Relaxation;
use crate::network::{Activation, Layer, Weights};

/// A twin is linked if its gap is less than this share of its width.
const NEAR: f64 = 0.01;

impl Relaxation<'_> {
    /// The two differ only by their own errors, and by how far their sources are from the firsts that they share.
    pub(super) fn link_twins(&mut self, layer: &Layer) -> Vec<([usize; 2], f64)> {
        let (mut links, slack) = (Vec::new(), self.lines.network.slack);
        for &[twin, first] in &layer.twins {
            self.gaps.resize(self.lines.network.neurons(), 0.0);
            let steepness = match layer.rows().map(|rows| rows.activation) {
                Some(Activation::Curve(curve)) => curve.steepness(join(self.sums[twin], self.sums[first])),
                _ => 1.0,
            };
            let gap = (self.distance(twin) + self.distance(first)) * steepness * (1.0 + slack);
            let (low, high) = join(self.values[twin], self.values[first]);
            self.gaps[twin] = gap.min((high - low) * (1.0 + slack));
            // The rounding of a block's ends and slopes is charged to its readers, so only they are linked.
            if matches!(layer.weights, Weights::Block(_)) {
                self.gaps[twin] = gap;
            } else if gap < NEAR * (self.values[twin].1 - self.values[twin].0) {
                self.lines.passing.remove(twin);
                links.push(([twin, first], gap + slack * magnitude((low, high))));
            }
        }
        links
    }

    /// How far a neuron's sum is from the exact one of its sources' firsts.
    fn distance(&self, neuron: usize) -> f64 {
        let Some(layer) = self.lines.network.layer_of(neuron) else { return 0.0 };
        let (row, gaps) = (neuron - layer.neurons.start, &self.gaps);
        let carried: f64 = match &layer.weights {
            Weights::Rows(rows) => {
                rows.terms.get(row).iter().map(|(source, weight)| weight.abs() * gaps[*source]).sum()
            }
            Weights::Block(block) => {
                let weights = &block.by_filter[row % block.filters * block.terms..];
                let taps = block.taps.get(row / block.filters).iter();
                taps.map(|tap| weights[tap.index as usize].abs() * gaps[tap.neuron as usize]).sum()
            }
            Weights::Products(factors) => {
                let [a, b] = factors[row];
                gaps[a] * (magnitude(self.values[b]) + gaps[b]) + gaps[b] * magnitude(self.values[a])
            }
        };
        carried + self.lines.neurons[neuron].error
    }
}
