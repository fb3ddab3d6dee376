//! Ellipsoids: tighter ranges for deep networks without normalisation, at the cost of some matrix products.
//!
//! The stages are read as layers. A round carries guides back through them, and then ellipsoids forward, narrowing each
//! step's table on its way. What one round learns makes the guides of the next one better.

mod read;
mod round;
mod vectors;

use tensorproof_domains::budget::Budget;
use tensorproof_domains::size::Facts;
use tensorproof_ir::stage::{Plan, TensorId};
use tensorproof_limits::Deadline;

use self::read::{Layer, Operation, Reader};
use self::round::Network;
use crate::Values;
use crate::evaluate::Evaluator;

/// With fewer products in a row, an ellipsoid says little more than the tables.
const LEAST_DEPTH: usize = 3;

/// For one round, by a rough count.
const PRODUCTS: Budget = Budget::new(1 << 39, "multiplications for ellipsoids");

/// Another round is tried if the last one overflowed, but only in the last part of the layers, of so many.
const MOST_ROUNDS: usize = 4;
const PARTS: usize = 8;

impl Values {
    /// As [`Self::tighten`], by ellipsoids.
    pub fn enclose(&mut self, plan: &Plan, facts: &Facts, goals: Option<Vec<TensorId>>, deadline: &Deadline) -> bool {
        let chosen = self.bearing_on(plan, facts, goals);
        let mut reader = Reader::new(Evaluator::new(self, plan, facts));
        (0..chosen.len()).filter(|step| chosen[*step]).for_each(|step| reader.read_filters(TensorId(step)));
        let Reader { layers, tensors, .. } = reader;
        let used = worth_bounding(&layers);
        let cost = |layer: &Layer| layer.place.channel.1.pow(3);
        let products: usize = layers.iter().zip(&used).filter(|(_, is_used)| **is_used).map(|pair| cost(pair.0)).sum();
        if products == 0 || !PRODUCTS.covers(products) {
            return false;
        }
        let (mut network, mut changed) = (Network::new(plan, facts, layers, &used, tensors), false);
        for _ in 0..MOST_ROUNDS {
            let outcome = network.round(self, deadline);
            changed |= outcome.changed;
            if outcome.bounded == outcome.layers || PARTS * outcome.bounded < (PARTS - 1) * outcome.layers {
                break;
            }
        }
        changed
    }
}

/// For each layer, whether it is or leads to the end of a long enough row of products.
fn worth_bounding(layers: &[Layer]) -> Vec<bool> {
    let mut depths = Vec::<usize>::new();
    for layer in layers {
        let before = layer.inputs.iter().map(|input| depths[*input]).max().unwrap_or(0);
        depths.push(before + usize::from(matches!(layer.operation, Operation::Filter { .. })));
    }
    let mut used: Vec<_> = depths.iter().map(|depth| *depth >= LEAST_DEPTH).collect();
    for (at, layer) in layers.iter().enumerate().rev() {
        layer.inputs.iter().for_each(|input| used[*input] |= used[at]);
    }
    used
}
