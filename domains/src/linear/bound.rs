//! Linear lower bounds over a box of inputs.

use super::LARGEST;
use super::ends::Ends;

/// Its constant is low enough to cover the rounding of evaluating it on its box.
#[derive(Clone)]
pub struct Linear {
    pub slopes: Vec<f64>,
    pub constant: f64,
}

impl Linear {
    /// If a slope has overflowed, the bound says nothing.
    pub fn new(slopes: impl Iterator<Item = f64>, constant: f64) -> Self {
        let slopes: Vec<_> = slopes.collect();
        let size = constant.abs() + LARGEST * slopes.iter().map(|slope| slope.abs()).sum::<f64>();
        match size.is_finite() {
            true => Self { slopes, constant },
            false => Self { slopes: vec![0.0; slopes.len()], constant: f64::NEG_INFINITY },
        }
    }

    pub fn least(&self, region: &[Ends]) -> f64 {
        self.constant + self.slopes.iter().zip(region).map(|(slope, ends)| slope * lowest(*slope, *ends)).sum::<f64>()
    }

    /// The corner at which it is least.
    pub fn corner(&self, region: &[Ends]) -> Vec<f64> {
        self.slopes.iter().zip(region).map(|(slope, ends)| lowest(*slope, *ends)).collect()
    }

    /// Shrinks the box around the points at which it is not positive, and tells whether there may be any.
    pub fn clip(&self, region: &mut [Ends]) -> bool {
        let room = -self.least(region);
        for (slope, (low, high)) in self.slopes.iter().zip(region).filter(|_| room >= 0.0) {
            let reach = room / slope.abs() * (1.0 + 4.0 * f64::EPSILON);
            if *slope > 0.0 {
                *high = high.min((*low + reach).next_up());
            } else if *slope < 0.0 {
                *low = low.max((*high - reach).next_down());
            }
        }
        room >= 0.0 || room.is_nan()
    }

    /// The share of the other bound at which a mixture of the two has the greatest least value.
    fn best_share(&self, other: &Self, region: &[Ends]) -> f64 {
        let rises = |share: f64| {
            let change = |((slope, other), ends): ((&f64, &f64), &Ends)| {
                (other - slope) * lowest(slope + share * (other - slope), *ends)
            };
            other.constant - self.constant + self.slopes.iter().zip(&other.slopes).zip(region).map(change).sum::<f64>()
                > 0.0
        };
        if !rises(0.0) {
            return 0.0;
        }
        (1..12)
            .map(|halvings| 1.0 / f64::from(1 << halvings))
            .fold(0.0, |share, step| if rises(share + step) { share + step } else { share })
    }
}

/// Weights under which the sum of the bounds is high on the whole box. Where a sum is positive, one part is.
pub fn mixture(bounds: &[Linear], region: &[Ends]) -> Vec<f64> {
    let mut weights = vec![0.0; bounds.len()];
    let least = |position: &usize| bounds[*position].least(region);
    let Some(best) = (0..bounds.len()).max_by(|a, b| least(a).total_cmp(&least(b))) else { return weights };
    let mut mixed = bounds[best].clone();
    weights[best] = 1.0;
    for (position, other) in bounds.iter().enumerate().cycle().take(2 * bounds.len()) {
        let share = mixed.best_share(other, region);
        mixed.slopes.iter_mut().zip(&other.slopes).for_each(|(slope, other)| *slope += share * (other - *slope));
        mixed.constant += share * (other.constant - mixed.constant);
        weights.iter_mut().for_each(|weight| *weight *= 1.0 - share);
        weights[position] += share;
    }
    weights
}

fn lowest(slope: f64, (low, high): Ends) -> f64 {
    if slope > 0.0 { low } else { high }
}
