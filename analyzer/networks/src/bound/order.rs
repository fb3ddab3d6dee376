//! Takes a comparison of two neurons back through the steps that keep their order, such as a final softmax.

use std::iter;

use tensorproof_domains::linear::curve::Curve;
use tensorproof_ir::contract::Inequality;

use super::Relaxation;
use crate::network::{Activation, Network, Weights};

/// Covers the few operations on a margin.
const UPWARD: f64 = 1.0 + 1e-9;

/// What one layer does to both neurons of a pair.
#[derive(Clone, Copy)]
enum Alike {
    /// It multiplies them by this neuron.
    Scaled(usize),
    Shifted,
    Curved(Curve),
}

impl Network {
    /// The comparison of earlier neurons that is the same in real numbers, if scales are positive. It guides searches,
    /// which a saturated curve leaves without a gradient.
    pub(crate) fn before_curves(&self, inequality: &Inequality) -> Option<Inequality> {
        let curves = self.steps_back(compared(inequality)?).filter(|(.., alike)| matches!(alike, Alike::Curved(_)));
        curves.last().map(|(_, earlier, _)| not_above(earlier, 0.0))
    }

    /// Each pair on the way back, the pair before it, and what lies between them.
    fn steps_back(&self, pair: [usize; 2]) -> impl Iterator<Item = ([usize; 2], [usize; 2], Alike)> {
        let step = |pair: [usize; 2]| {
            let layer = self.layer_of(pair[0]).filter(|layer| layer.neurons.contains(&pair[1]))?;
            let [a, b] = pair.map(|neuron| neuron - layer.neurons.start);
            let (earlier, alike) = match &layer.weights {
                Weights::Products(factors) if factors[a][1] == factors[b][1] => {
                    ([factors[a][0], factors[b][0]], Alike::Scaled(factors[a][1]))
                }
                Weights::Rows(rows) => match rows.activation {
                    Activation::Identity if rows.bias[a] == rows.bias[b] => {
                        ([rows.copied(a)?, rows.copied(b)?], Alike::Shifted)
                    }
                    Activation::Curve(curve) if curve.rises() => {
                        ([rows.copied(a)?, rows.copied(b)?], Alike::Curved(curve))
                    }
                    _ => return None,
                },
                _ => return None,
            };
            // The sums of a block have no bounds of their own.
            let is_exact =
                |neuron: &usize| self.layer_of(*neuron).is_some_and(|layer| matches!(layer.weights, Weights::Block(_)));
            (!earlier.iter().any(is_exact)).then_some((pair, earlier, alike))
        };
        iter::successors(step(pair), move |(_, earlier, _)| step(*earlier))
    }
}

impl Relaxation<'_> {
    /// An inequality on earlier neurons that holds wherever this one does, if a curve lies between them.
    pub fn behind_curves(&self, inequality: &Inequality) -> Option<Inequality> {
        let (mut found, mut margin) = (None, 0.0);
        for (pair, earlier, alike) in self.lines.network.steps_back(compared(inequality)?) {
            let Some(wider) = self.margin_before(pair, alike, margin) else { break };
            margin = wider * UPWARD;
            if matches!(alike, Alike::Curved(_)) {
                found = Some(not_above(earlier, margin));
            }
        }
        found.filter(|found| found.constant.is_finite())
    }

    /// If the first neuron exceeds the second by at most the margin, the same holds of those before them for the result.
    fn margin_before(&self, pair: [usize; 2], alike: Alike, margin: f64) -> Option<f64> {
        match alike {
            Alike::Scaled(scale) => Some(self.values[scale].0).filter(|least| *least > 0.0).map(|least| margin / least),
            Alike::Shifted => Some(margin + self.lines.neurons[pair[0]].error + self.lines.neurons[pair[1]].error),
            Alike::Curved(curve) => {
                // A first argument that is greater by up to 1 gains at least the least slope near it.
                let ((low, high), other) = (self.sums[pair[0]], self.sums[pair[1]]);
                let least = curve.slopes(((low - 1.0).next_down().max(other.0.min(low)), high)).0;
                Some(margin / least).filter(|wider| least > 0.0 && *wider < 0.5)
            }
        }
    }
}

/// The neuron that is said to be no greater, and the other.
fn compared(inequality: &Inequality) -> Option<[usize; 2]> {
    match inequality.terms[..] {
        [(less, 1.0), (more, -1.0)] | [(more, -1.0), (less, 1.0)] if inequality.constant == 0.0 => Some([less, more]),
        _ => None,
    }
}

fn not_above([less, more]: [usize; 2], margin: f64) -> Inequality {
    Inequality { terms: vec![(less, 1.0), (more, -1.0)], constant: -margin, strict: false }
}
