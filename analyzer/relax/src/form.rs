//! An element as an affine function of the layer before it, with an account of the roundings on the way.

/// The unit roundoff of `float32`, and 1% more. Half of that covers the errors of errors in up to
/// [`MOST_ROUNDINGS`] operations. The other half covers this crate's own `float64` arithmetic, whose every
/// error is a multiple of 2^-53, no larger than the number of neurons, of a magnitude that is charged here.
const ROUNDOFF: f64 = 1.01 / (1 << 24) as f64;
const MOST_ROUNDINGS: f64 = 50_000.0;

/// More than a product loses by underflow.
const UNDERFLOW: f64 = 1.5e-45;

#[derive(Clone, Default)]
pub struct Form {
    pub terms: Vec<(usize, f64)>,
    pub bias: f64,
    pub rounding: Rounding,
    /// The sum of the magnitudes of the weights and constants.
    mass: f64,
    /// The greatest mass of any partial result.
    pub peak: f64,
}

#[derive(Clone, Copy, Default)]
pub struct Rounding {
    /// The sum of the magnitudes of the constants that make the bias.
    constants: f64,
    /// The roundings besides one product and one addition for each term.
    extra: f64,
    underflow: f64,
}

impl Rounding {
    /// How far the computed value can lie from the exact one, in any order of summation.
    ///
    /// At most `count` terms are not zero. The positive ones sum to at most `positive` and the negative ones to
    /// at least `-negative`, so no partial sum is larger than the greater of the two.
    #[inline(always)]
    pub fn error(&self, count: f64, positive: f64, negative: f64) -> f64 {
        let partial = positive.max(negative) + self.constants;
        ROUNDOFF * (positive + negative + self.constants + (count + self.extra) * partial) + self.underflow
    }
}

impl Form {
    pub fn constant(value: f64) -> Self {
        let rounding = Rounding { constants: value.abs(), ..Rounding::default() };
        Self { terms: Vec::new(), bias: value, rounding, mass: value.abs(), peak: value.abs() }
    }

    pub fn variable(position: usize) -> Self {
        Self { terms: vec![(position, 1.0)], mass: 1.0, peak: 1.0, ..Self::default() }
    }

    /// The value, if every run computes exactly it.
    pub fn as_constant(&self) -> Option<f64> {
        (self.terms.is_empty() && self.is_exact()).then_some(self.bias)
    }

    fn is_exact(&self) -> bool {
        self.rounding.extra == 0.0 && self.rounding.underflow == 0.0
    }

    pub fn negated(mut self) -> Self {
        self.terms.iter_mut().for_each(|(_, weight)| *weight = -*weight);
        Self { bias: -self.bias, ..self }
    }

    pub fn times(mut self, factor: f64) -> Self {
        let is_first_product = self.terms.len() == 1 && self.is_exact();
        self.terms.iter_mut().for_each(|(_, weight)| *weight *= factor);
        let Rounding { constants, extra, underflow } = self.rounding;
        let rounding = Rounding {
            constants: constants * factor.abs(),
            extra: if is_first_product { 0.0 } else { extra + 1.0 },
            underflow: underflow * factor.abs() + UNDERFLOW,
        };
        let mass = self.mass * factor.abs();
        Self { terms: self.terms, bias: self.bias * factor, rounding, mass, peak: self.peak.max(mass) }
    }

    /// A runtime may multiply by the rounded reciprocal, so that must be a normal number.
    pub fn over(self, divisor: f64) -> Option<Self> {
        let mut quotient = self.times(divisor.recip());
        quotient.rounding.extra += 1.0;
        (1e-37..1e37).contains(&divisor.abs()).then_some(quotient)
    }

    pub fn plus(mut self, other: Self) -> Self {
        let is_zero = |form: &Self| form.as_constant() == Some(0.0);
        if is_zero(&self) || is_zero(&other) {
            return if is_zero(&self) { other } else { self };
        }
        // A side that has a constant in it may not be zero even where all of its terms are.
        let has_constant = |form: &Self| form.rounding.constants != 0.0 || form.terms.is_empty();
        let adds_constant = self.terms.is_empty() || has_constant(&other);
        self.rounding.extra += other.rounding.extra + f64::from(u8::from(adds_constant));
        self.rounding.constants += other.rounding.constants;
        self.rounding.underflow += other.rounding.underflow;
        self.terms.extend(other.terms);
        let mass = self.mass + other.mass;
        Self { bias: self.bias + other.bias, mass, peak: self.peak.max(other.peak).max(mass), ..self }
    }

    /// Whether [`Rounding::error`] holds for it: no two terms that could cancel share a variable.
    pub fn is_plain(&mut self) -> bool {
        self.terms.sort_unstable_by_key(|(variable, _)| *variable);
        self.terms.windows(2).all(|pair| pair[0].0 != pair[1].0)
            && self.terms.len() as f64 + self.rounding.extra <= MOST_ROUNDINGS
    }
}
