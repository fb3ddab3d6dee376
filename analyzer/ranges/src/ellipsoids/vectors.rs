//! The vectors that a layer may give in a run: an ellipsoid, and what the model's rounding adds to it.
//!
//! An optimiser may fold the gains and shifts after a sum of products into its weights, and start the sum from a bias
//! or a residual. So until an activation ends it, a sum stays open: whatever is added takes part in its rounding, and
//! each later step may round all its terms once more.

use tensorproof_domains::ellipsoid::{Ellipsoid, Filters, Guide, Sector};
use tensorproof_domains::float::{Arithmetic, FloatRange};
use tensorproof_domains::matrix::{Matrix, sum_error};

use crate::kink::Kink;

/// No larger number is bounded, so that no square overflows.
const LARGEST: f64 = 1e60;

/// A factor whose range is narrower than this share of it is taken as a number with an error.
const SHARP: f64 = 1e-3;

/// Each vector is finite, and within the slack of a member of the ellipsoid.
#[derive(Clone)]
pub struct Vectors {
    pub ellipsoid: Ellipsoid,
    slack: Vec<f64>,
    sum: OpenSum,
}

#[derive(Clone)]
struct OpenSum {
    /// For each channel, the magnitudes of the terms together.
    masses: Vec<f64>,
    /// The share of a term that the additions may lose.
    share: f64,
    /// The largest weight with the gains folded in, and the magnitudes of one sum's operands together.
    weight: f64,
    operands: f64,
    /// The gain that all channels have had, which an optimiser may move past the next product.
    gain: f64,
}

/// The middle of each range, and how far its ends are from that. `None` unless all are finite.
pub fn halves(ranges: &[FloatRange]) -> Option<(Vec<f64>, Vec<f64>)> {
    let half = |range: &FloatRange| {
        let middle = range.finite().map_or(0.0, |(low, high)| low / 2.0 + high / 2.0);
        (middle, (*range - FloatRange::point(middle)).magnitude())
    };
    ranges
        .iter()
        .all(|range| range.is_finite() && range.magnitude() <= LARGEST)
        .then(|| ranges.iter().map(half).unzip())
}

impl Vectors {
    pub fn of_box(centre: Vec<f64>, radii: Vec<f64>, guide: &Guide) -> Self {
        Self::closed(Ellipsoid::around(centre, &radii, guide), vec![0.0; radii.len()])
    }

    fn closed(ellipsoid: Ellipsoid, slack: Vec<f64>) -> Self {
        let sum = OpenSum { masses: Vec::new(), share: 0.0, weight: 0.0, operands: 0.0, gain: 1.0 };
        let mut this = Self { ellipsoid, slack, sum };
        this.sum.masses = this.magnitudes();
        this
    }

    pub fn ranges(&self) -> Vec<FloatRange> {
        let range = |(centre, reach): (&f64, f64)| FloatRange::point(*centre) + FloatRange::within(reach);
        self.ellipsoid.centre().iter().zip(self.reaches()).map(range).collect()
    }

    fn reaches(&self) -> Vec<f64> {
        self.ellipsoid.radii().iter().zip(&self.slack).map(|(radius, slack)| (radius + slack).next_up()).collect()
    }

    fn magnitudes(&self) -> Vec<f64> {
        self.ellipsoid
            .centre()
            .iter()
            .zip(self.reaches())
            .map(|(centre, reach)| (centre.abs() + reach).next_up())
            .collect()
    }

    /// One ellipsoid that holds the slack too.
    fn whole(self, guide: &Guide) -> Ellipsoid {
        if self.slack.iter().all(|slack| *slack == 0.0) {
            self.ellipsoid
        } else {
            self.ellipsoid.widened(&self.slack, guide)
        }
    }

    /// After one more rounding of every term, here and in the model. `None` if the model may overflow.
    pub fn rounded(mut self, arithmetic: Arithmetic) -> Option<Self> {
        let share = arithmetic.sum_error(0.0) + sum_error(0);
        let lost = arithmetic.underflow_error() * (1.0 + self.sum.operands);
        for (slack, mass) in self.slack.iter_mut().zip(&mut self.sum.masses) {
            let error = share * *mass + lost;
            (*slack, *mass) = ((*slack + error) * (1.0 + sum_error(0)), (*mass + error) * (1.0 + sum_error(0)));
        }
        // A sum that is carried in a wider type may pass the end of this one on its way.
        let fits = |sizes: &[f64], largest: f64| sizes.iter().all(|size| *size <= largest.min(LARGEST));
        let carried = arithmetic.format.largest.max(f32::MAX.into()) / (1.0 + self.sum.share);
        let is_safe = fits(&self.magnitudes(), arithmetic.format.largest) && fits(&self.sum.masses, carried);
        (is_safe && self.sum.weight <= arithmetic.format.largest).then_some(self)
    }

    /// Where the runtime's own form of the stage may be this far from the one that is written.
    pub fn blurred(mut self, distance: f64) -> Option<Self> {
        if distance > 0.0 {
            self.slack
                .iter_mut()
                .chain(&mut self.sum.masses)
                .for_each(|radius| *radius = (*radius + distance).next_up());
        }
        (distance <= LARGEST).then_some(self)
    }

    /// `before` guides the input. The weights may be off by a share and an amount. Also gives the taps' factors.
    pub fn filtered(
        self,
        (filters, doubt): &(Filters, (f64, f64)),
        arithmetic: Arithmetic,
        [before, after]: [&Guide; 2],
    ) -> Option<(Self, Vec<f64>)> {
        let (magnitudes, gain, terms) = (self.magnitudes(), self.sum.gain, filters.terms() as f64);
        let (ellipsoid, factors) = self.whole(before).filtered(filters, after);
        let share = arithmetic.sum_error(terms);
        let operands = filters.taps.len() as f64 * magnitudes.iter().sum::<f64>();
        let largest = |tap: &Matrix| tap.cells().iter().fold(0.0, |most, weight| weight.abs().max(most));
        let weight = filters.taps.iter().map(largest).fold(0.0, f64::max) * gain.max(1.0);
        let lost = 2.0 * (terms * arithmetic.underflow_error() * (1.0 + weight) + doubt.1 * operands) * (1.0 + share);
        let masses: Vec<_> = filters.masses(&magnitudes).iter().map(|mass| mass * (1.0 + doubt.0) + lost).collect();
        let slack = masses.iter().map(|mass| (share + doubt.0 + sum_error(filters.terms())) * mass + lost).collect();
        let fits = masses.iter().all(|mass| mass * (1.0 + share) <= arithmetic.format.largest * gain.min(1.0));
        let sum = OpenSum { masses, share, weight, operands: operands / gain.min(1.0), gain: 1.0 };
        fits.then_some((Self { ellipsoid, slack, sum }, factors))
    }

    /// Also gives the factor of each shape.
    pub fn plus(self, other: &Self, guide: &Guide) -> (Self, Vec<f64>) {
        let (ellipsoid, factors) = self.ellipsoid.plus(&other.ellipsoid, guide);
        (Self::added(ellipsoid, (&self.slack, &self.sum), (&other.slack, &other.sum)), factors)
    }

    /// Adds a box, such as a bias, whose radii are small.
    pub fn shifted(self, centre: &[f64], radii: &[f64]) -> Self {
        let masses = centre.iter().zip(radii).map(|(centre, radius)| centre.abs() + radius).collect();
        let other = OpenSum { masses, share: 0.0, weight: 0.0, operands: 0.0, gain: 1.0 };
        let centre = self.ellipsoid.centre().iter().zip(centre).map(|(middle, other)| middle + other).collect();
        Self::added(self.ellipsoid.moved_to(centre), (&self.slack, &self.sum), (radii, &other))
    }

    fn added(ellipsoid: Ellipsoid, (a_slack, a): (&[f64], &OpenSum), (b_slack, b): (&[f64], &OpenSum)) -> Self {
        let slack = |at: usize| a_slack[at] + b_slack[at] + a.share * b.masses[at] + b.share * a.masses[at];
        let sum = OpenSum {
            masses: a.masses.iter().zip(&b.masses).map(|(a, b)| a + b).collect(),
            share: a.share + b.share,
            weight: a.weight.max(b.weight),
            operands: a.operands + b.operands,
            gain: 1.0,
        };
        Self { ellipsoid, slack: (0..a_slack.len()).map(slack).collect(), sum }
    }

    /// The slopes of a product with factors in these ranges.
    pub fn gains(middles: &[f64], radii: &[f64]) -> Vec<Sector> {
        let sector = |(middle, radius): (&f64, &f64)| Sector {
            middle: *middle,
            spread: if *radius <= SHARP * middle.abs() { 0.0 } else { *radius },
        };
        middles.iter().zip(radii).map(sector).collect()
    }

    pub fn times(mut self, middles: &[f64], radii: &[f64], guide: &Guide) -> Option<Self> {
        let (sectors, magnitudes, mut largest) = (Self::gains(middles, radii), self.magnitudes(), 0.0f64);
        let mut centre = self.ellipsoid.centre().to_vec();
        for (at, sector) in sectors.iter().enumerate() {
            let most = middles[at].abs() + radii[at];
            // A sector covers the factor's doubt about the distance from the centre.
            let doubted = if sector.spread == 0.0 { magnitudes[at] } else { centre[at].abs() };
            self.slack[at] = self.slack[at] * most + radii[at] * doubted;
            self.sum.masses[at] *= most;
            centre[at] *= sector.middle;
            largest = largest.max(most);
        }
        let is_common = middles.iter().all(|middle| *middle == middles[0]) && sectors[0].spread == 0.0;
        self.sum.gain *= if is_common && middles[0] != 0.0 { middles[0].abs() } else { 1.0 };
        self.sum.weight *= largest;
        Some(Self { ellipsoid: self.ellipsoid.sloped(&sectors, guide)?.moved_to(centre), ..self })
    }

    /// The slopes of a kink between the centre and any vector.
    pub fn slopes(&self, Kink { linear, bent, .. }: Kink) -> Vec<Sector> {
        let sector = |(centre, reach): (&f64, f64)| match centre.abs() >= reach {
            true => Sector { middle: linear + bent * centre.signum(), spread: 0.0 },
            false => Sector { middle: linear, spread: bent.abs() },
        };
        self.ellipsoid.centre().iter().zip(self.reaches()).map(sector).collect()
    }

    pub fn activated(self, kink: Kink, [before, after]: [&Guide; 2]) -> Option<Self> {
        let (sectors, magnitudes) = (self.slopes(kink), self.magnitudes());
        let (rest, doubt) = halves(&[kink.rest]).map(|(middles, radii)| (middles[0], radii[0]))?;
        let centre = self
            .ellipsoid
            .centre()
            .iter()
            .map(|middle| kink.linear * middle + kink.bent * middle.abs() + rest)
            .collect();
        let size = |magnitude: &f64| (kink.linear.abs() + kink.bent.abs()) * magnitude + kink.rest.magnitude();
        let slack = magnitudes.iter().map(|magnitude| doubt + sum_error(0) * size(magnitude)).collect();
        Some(Self::closed(self.whole(before).sloped(&sectors, after)?.moved_to(centre), slack))
    }

    pub fn extreme_of(self, count: usize, [before, after]: [&Guide; 2]) -> Option<Self> {
        let slack = vec![0.0; self.slack.len()];
        Some(Self::closed(self.whole(before).extreme_of(count, after)?, slack))
    }

    /// The set is convex, so it holds the exact mean.
    pub fn mean_of(self, count: f64, arithmetic: Arithmetic) -> Option<Self> {
        let (magnitudes, share) = (self.magnitudes(), arithmetic.sum_error(count));
        let lost = 2.0 * count * arithmetic.underflow_error();
        let slack = self.slack.iter().zip(&magnitudes).map(|(slack, size)| slack + share * size + lost).collect();
        let fits = magnitudes.iter().all(|size| size * count * (1.0 + share) <= arithmetic.format.largest);
        fits.then(|| Self::closed(self.ellipsoid, slack))
    }

    pub fn picked(&self, picks: &[Option<usize>]) -> Self {
        let picked = |all: &[f64]| picks.iter().map(|pick| pick.map_or(0.0, |at| all[at])).collect();
        let sum = OpenSum { masses: picked(&self.sum.masses), ..self.sum };
        Self { ellipsoid: self.ellipsoid.picked(picks), slack: picked(&self.slack), sum }
    }

    pub fn padded(self) -> Self {
        let Self { ellipsoid, slack, sum } = Self::closed(self.ellipsoid.with_origin(), self.slack);
        let masses = sum.masses.iter().zip(&self.sum.masses).map(|(new, old)| new.max(*old)).collect();
        Self { ellipsoid, slack, sum: OpenSum { masses, ..self.sum } }
    }
}
