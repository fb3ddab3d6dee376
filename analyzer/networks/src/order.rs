//! Takes a comparison of two neurons back through the steps that keep their order, such as a final softmax.

use tensorproof_ir::contract::Inequality;

use crate::bounds::Relaxation;
use crate::network::{Activation, Weights};

/// Covers the few operations on a margin.
const UPWARD: f64 = 1.0 + 1e-9;

impl Relaxation<'_> {
    /// An inequality on earlier neurons that holds wherever this one does, if a curve lies between them.
    pub fn behind_curves(&self, inequality: &Inequality) -> Option<Inequality> {
        let mut pair = match inequality.terms[..] {
            [(less, 1.0), (more, -1.0)] | [(more, -1.0), (less, 1.0)] if inequality.constant == 0.0 => [less, more],
            _ => return None,
        };
        let (mut found, mut margin) = (None, 0.0);
        while let Some((earlier, wider, is_curve)) = self.step_back(pair, margin) {
            (pair, margin) = (earlier, wider * UPWARD);
            if is_curve {
                found =
                    Some(Inequality { terms: vec![(pair[0], 1.0), (pair[1], -1.0)], constant: -margin, strict: false });
            }
        }
        found.filter(|found| found.constant.is_finite())
    }

    /// If the first neuron exceeds the second by at most the margin, the same holds for the result.
    fn step_back(&self, pair: [usize; 2], margin: f64) -> Option<([usize; 2], f64, bool)> {
        let network = self.backward.network;
        let layer = &network.layers[network.layer_of(pair[0])?];
        let [a, b] = layer.neurons.contains(&pair[1]).then(|| pair.map(|neuron| neuron - layer.neurons.start))?;
        if let Weights::Products(factors) = &layer.weights {
            let ([first, scale], [second, other]) = (factors[a], factors[b]);
            let least = self.values[scale].0;
            return (scale == other && least > 0.0).then(|| ([first, second], margin / least, false));
        }
        let sources = [layer.copied(a)?, layer.copied(b)?];
        match layer.activation {
            Activation::Identity if layer.bias[a] == layer.bias[b] => {
                Some((sources, margin + self.errors[pair[0]] + self.errors[pair[1]], false))
            }
            Activation::Curve(curve) => {
                // A first argument that is greater by up to 1 gains at least the least slope near it.
                let ((low, high), other) = (self.sums[pair[0]], self.sums[pair[1]]);
                let near = ((low - 1.0).next_down().max(other.0.min(low)), high);
                let least = curve.slopes(near).0;
                let wider = margin / least;
                (curve.rises() && least > 0.0 && wider < 0.5).then_some((sources, wider, true))
            }
            _ => None,
        }
    }
}
