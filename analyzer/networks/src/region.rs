//! A box of inputs: its points, and its halves.

use fastrand::Rng;
use tensorproof_domains::linear::ends::{Ends, middle};

/// Endless points of the box, many of them on its faces.
pub fn samples(region: &[Ends], seed: u64) -> impl Iterator<Item = Vec<f64>> {
    let mut random = Rng::with_seed(seed);
    std::iter::repeat_with(move || {
        let overshoot = random.f64().powi(2);
        let coordinate = |&(low, high): &Ends| {
            let share = (random.f64() * (1.0 + 2.0 * overshoot) - overshoot).clamp(0.0, 1.0);
            (low * (1.0 - share) + high * share).max(low).min(high)
        };
        region.iter().map(coordinate).collect()
    })
}

pub fn centre(region: &[Ends]) -> Vec<f64> {
    region.iter().copied().map(middle).collect()
}

/// The input with the most blame. Its share of the whole region's width counts a little, so that none is forgotten.
pub fn blamed_axis(region: &[Ends], whole: &[Ends], blame: &[f64]) -> Option<usize> {
    let all = blame.iter().sum::<f64>() + f64::MIN_POSITIVE;
    let radius = |(low, high): Ends| high / 2.0 - low / 2.0;
    let score = |axis: &usize| (blame[*axis] / all).max(0.0) + 0.1 * radius(region[*axis]) / radius(whole[*axis]);
    splittable(region).max_by(|a, b| score(a).total_cmp(&score(b)))
}

/// The inputs that have a number between their ends.
pub fn splittable(region: &[Ends]) -> impl Iterator<Item = usize> {
    let has_middle = |ends: Ends| ends.0 < middle(ends) && middle(ends) < ends.1;
    (0..region.len()).filter(move |axis| has_middle(region[*axis]))
}

pub fn halves(region: &[Ends], axis: usize) -> [Vec<Ends>; 2] {
    let ends = region[axis];
    [(ends.0, middle(ends)), (middle(ends), ends.1)].map(|half| {
        let mut region = region.to_vec();
        region[axis] = half;
        region
    })
}
