//! How much of each bent neuron's spread is due to each input. It guides the choice of the input to halve.

use rustc_hash::FxHashMap;
use tensorproof_domains::linear::ends::Ends;

use crate::lanes::Lanes;

/// The neurons of a large network go without shares once there are this many.
const MOST_PARTS: usize = 1 << 22;

pub struct Shares {
    /// Each neuron that has shares.
    neurons: Vec<usize>,
    parts: Vec<f64>,
    /// The positions of the first of those. Only products look them up.
    places: FxHashMap<usize, usize>,
}

impl Shares {
    pub fn with_capacity(neurons: usize, inputs: usize) -> Self {
        Self {
            neurons: Vec::with_capacity(neurons),
            parts: Vec::with_capacity(neurons * inputs),
            places: FxHashMap::default(),
        }
    }

    pub fn has_room(&self) -> bool {
        self.parts.len() < MOST_PARTS
    }

    /// From the inputs' slopes in the lower and the upper bound of its sum, which are in neighbouring lanes.
    pub fn push(&mut self, neuron: usize, slopes: &[Lanes], lane: usize, region: &[Ends]) {
        let spread = |(slope, (low, high)): (&Lanes, &Ends)| (slope[lane].abs() + slope[lane + 1].abs()) * (high - low);
        let start = self.parts.len();
        self.parts.extend(slopes.iter().zip(region).map(spread));
        let scale = (self.parts[start..].iter().sum::<f64>() + f64::MIN_POSITIVE).recip();
        self.parts[start..].iter_mut().for_each(|share| *share *= scale);
        self.neurons.push(neuron);
    }

    /// A product has the mean of its factors' shares.
    pub fn push_mean(&mut self, neuron: usize, factors: [usize; 2], inputs: usize) {
        let mut parts = vec![0.0; inputs];
        self.places.extend((self.places.len()..self.neurons.len()).map(|at| (self.neurons[at], at)));
        for factor in factors {
            let known = self.places.get(&factor).map_or(&[][..], |at| &self.parts[at * inputs..]);
            parts.iter_mut().zip(known).for_each(|(part, share)| *part += 0.5 * share);
            parts.get_mut(factor).into_iter().for_each(|part| *part += 0.5);
        }
        self.neurons.push(neuron);
        self.parts.extend(parts);
    }

    pub fn append(&mut self, later: Self) {
        self.neurons.extend(later.neurons);
        self.parts.extend(later.parts);
    }

    /// Puts an amount for each neuron down to the inputs.
    pub fn blame(&self, inputs: &mut [f64], amount: impl Fn(usize) -> f64) {
        for (neuron, shares) in self.neurons.iter().zip(self.parts.chunks_exact(inputs.len().max(1))) {
            let amount = amount(*neuron);
            inputs.iter_mut().zip(shares).for_each(|(input, share)| *input += amount * share);
        }
    }
}
