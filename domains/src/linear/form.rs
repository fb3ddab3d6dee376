//! An element as an affine function of neurons, with an account of the roundings on the way.

use crate::float::Arithmetic;
use crate::matrix::sum_error;

use super::LOST;

/// Its own operations are exact. What the model does to their results is charged apart.
#[derive(Clone, Default)]
pub struct Form {
    /// Terms of one neuron are kept apart, since each adds to the sizes that are rounded.
    pub terms: Vec<(usize, f64)>,
    pub bias: f64,
    pub rounding: Rounding,
    /// The further terms inside those that are sums of a block.
    hidden: usize,
}

/// How far a computed value lies from its form, in shares of the sizes that were rounded.
#[derive(Clone, Copy)]
pub struct Rounding {
    /// The share of each term.
    each: f64,
    /// The share of the largest partial sum, for each addend that is not zero.
    addition: f64,
    /// The share of the form's value.
    last: f64,
    fixed: f64,
    /// The sum of the magnitudes of the constants. If it is zero, the result is zero wherever all terms are.
    constants: f64,
    /// The addends of sums that may not be zero although their terms are.
    spare: f64,
    /// Nothing overflows while the partial sums stay below this.
    ceiling: f64,
}

/// What the terms of a form come to on a box, at most.
#[derive(Clone, Copy, Default)]
pub struct Tally {
    /// The terms that may not be zero.
    pub count: f64,
    /// The positive terms together, and the magnitudes of the negative ones.
    pub positive: f64,
    pub negative: f64,
}

impl Default for Rounding {
    fn default() -> Self {
        Self { each: 0.0, addition: 0.0, last: 0.0, fixed: 0.0, constants: 0.0, spare: 0.0, ceiling: f64::INFINITY }
    }
}

impl Rounding {
    /// The error in any order of summation, where the form's value is no larger than `size`.
    #[inline]
    pub fn error(&self, tally: Tally, size: f64) -> f64 {
        let additions = self.addition * (tally.count + self.spare) * self.partial(tally);
        self.each * (tally.positive + tally.negative) + additions + self.last * size + self.fixed
    }

    /// The sum of the magnitudes of all terms and constants.
    #[inline]
    pub fn mass(&self, tally: Tally) -> f64 {
        tally.positive + tally.negative + self.constants
    }

    #[inline]
    pub fn may_overflow(&self, tally: Tally, error: f64) -> bool {
        let fits = self.partial(tally) + error <= self.ceiling && self.mass(tally) + error <= super::LARGEST;
        !fits
    }

    /// No partial sum is larger than the positive terms together, or the negative ones.
    #[inline]
    fn partial(&self, tally: Tally) -> f64 {
        tally.positive.max(tally.negative) + self.constants
    }
}

impl Form {
    /// A number that runs may get wrong by as much as the error.
    pub fn constant(value: f64, error: f64) -> Self {
        Self { bias: value, rounding: Rounding { constants: value.abs(), ..Rounding::default() }, ..Self::default() }
            .blurred(error)
    }

    pub fn variable(neuron: usize) -> Self {
        Self { terms: vec![(neuron, 1.0)], ..Self::default() }
    }

    /// The model's sum of that many products with weights, in any order. The neuron is their exact sum.
    pub fn of_block(neuron: usize, count: usize, arithmetic: Arithmetic) -> Self {
        let form = Self { hidden: count - 1, ..Self::variable(neuron) };
        Self::sum(vec![form.times(1.0, 0.0, arithmetic)], arithmetic)
    }

    fn count(&self) -> usize {
        self.terms.len() + self.hidden
    }

    /// The value and its error, if it has no terms and cannot overflow.
    pub fn as_constant(&self) -> Option<(f64, f64)> {
        if self.is_exact() {
            return self.terms.is_empty().then_some((self.bias, 0.0));
        }
        let rounding = self.terms.is_empty().then(|| self.whole_rounding())??;
        let error = rounding.error(Tally::default(), self.bias.abs());
        (!rounding.may_overflow(Tally::default(), error)).then_some((self.bias, error))
    }

    /// The value, if every run gives just that.
    pub fn as_number(&self) -> Option<f64> {
        self.as_constant().and_then(|(value, error)| (error == 0.0).then_some(value))
    }

    pub fn as_variable(&self) -> Option<usize> {
        match self.terms[..] {
            [(neuron, 1.0)] if self.rounding.constants == 0.0 && self.is_exact() => Some(neuron),
            _ => None,
        }
    }

    pub fn is_exact(&self) -> bool {
        let Rounding { each, addition, last, fixed, .. } = self.rounding;
        each + addition + last + fixed == 0.0
    }

    pub fn is_zero(&self) -> bool {
        self.terms.is_empty() && self.rounding.constants == 0.0
    }

    /// The account with the errors of errors. Each grows by at most the shares of the roundings that follow it.
    pub fn whole_rounding(&self) -> Option<Rounding> {
        let Rounding { each, addition, last, fixed, spare, .. } = self.rounding;
        let shares = each + last + addition * (self.count() as f64 + spare);
        // The numerator covers the arithmetic of the account itself, for more terms than any memory holds.
        let growth = (1.0 + sum_error(u32::MAX as usize)) / (1.0 - shares);
        let [each, addition, last, fixed] = [each, addition, last, fixed].map(|part| part * growth);
        (shares < 0.5).then_some(Rounding { each, addition, last, fixed, ..self.rounding })
    }

    pub fn negated(mut self) -> Self {
        self.terms.iter_mut().for_each(|(_, weight)| *weight = -*weight);
        Self { bias: -self.bias, ..self }
    }

    pub fn plus(self, other: Self) -> Self {
        let (mut sum, mut part) =
            if other.terms.is_empty() || !self.terms.is_empty() { (self, other) } else { (other, self) };
        if let Some((value, error)) = part.as_constant() {
            part = Self::constant(value, error);
            sum.rounding.fixed += sum.rounding.last * value.abs();
        } else {
            sum.spread_own();
            part.spread_own();
        }
        let (account, other) = (&mut sum.rounding, part.rounding);
        let folding =
            if sum.bias == 0.0 || part.bias == 0.0 { 0.0 } else { f64::EPSILON * (sum.bias + part.bias).abs() };
        (account.each, account.addition) = (account.each.max(other.each), account.addition.max(other.addition));
        account.fixed += other.fixed + folding;
        account.constants += other.constants;
        account.spare += other.spare;
        account.ceiling = account.ceiling.min(other.ceiling);
        sum.terms.extend(part.terms);
        sum.hidden += part.hidden;
        sum.bias += part.bias;
        sum
    }

    /// The model's product with a number that it knows to within `doubt`. A kernel may apply it to each term.
    pub fn times(mut self, factor: f64, doubt: f64, arithmetic: Arithmetic) -> Self {
        self.terms.iter_mut().for_each(|(_, weight)| *weight *= factor);
        self.bias *= factor;
        let count = self.count().max(1) as f64;
        let Rounding { fixed, constants, ceiling, .. } = &mut self.rounding;
        *fixed = *fixed * factor.abs() + count * underflow(arithmetic);
        // A constant must not vanish from the account by underflow.
        *constants = if *constants == 0.0 || factor == 0.0 { 0.0 } else { (*constants * factor.abs()).max(LOST) };
        *ceiling =
            if *ceiling == f64::INFINITY { *ceiling } else { *ceiling * factor.abs() }.min(arithmetic.format.largest);
        self.perturbed(roundoff(arithmetic) + if doubt == 0.0 { 0.0 } else { doubt / factor.abs() })
    }

    /// The model's sum of the addends, in any order.
    pub fn sum(addends: Vec<Self>, arithmetic: Arithmetic) -> Self {
        // Adding forms merges their constants, but a run rounds each of them on its own.
        let accounts = || addends.iter().map(|addend| addend.rounding);
        let spare: f64 = accounts().map(|account| account.spare + f64::from(account.constants != 0.0)).sum();
        let constants: f64 = accounts().map(|account| account.constants).sum();
        let mut sum = addends.into_iter().fold(Self::default(), Self::plus);
        (sum.rounding.spare, sum.rounding.constants) = (spare, constants.max(sum.rounding.constants));
        sum.rounding.addition += roundoff(arithmetic);
        sum.rounding.ceiling = sum.rounding.ceiling.min(arithmetic.format.largest);
        sum
    }

    pub fn rounded(mut self, arithmetic: Arithmetic) -> Self {
        if !self.is_zero() {
            self.rounding.last += roundoff(arithmetic);
            self.rounding.fixed += underflow(arithmetic);
            self.rounding.ceiling = self.rounding.ceiling.min(arithmetic.format.largest);
        }
        self
    }

    /// Each term and constant may be off by this share of itself.
    pub fn perturbed(mut self, share: f64) -> Self {
        self.rounding.each += share;
        self.rounding.fixed += share * self.rounding.constants;
        self
    }

    /// The value may be off by this much, even where it is zero.
    pub fn blurred(mut self, error: f64) -> Self {
        self.rounding.fixed += error;
        self.rounding.constants += error;
        self
    }

    /// Restates the share of the value as one of each part, which still holds once other terms are added.
    fn spread_own(&mut self) {
        let last = std::mem::take(&mut self.rounding.last);
        self.rounding.each += last;
        self.rounding.fixed += last * self.bias.abs();
    }
}

/// The share that one operation loses, with room for rounding twice and for doing it here in `float64`.
pub fn roundoff(arithmetic: Arithmetic) -> f64 {
    arithmetic.sum_error(0.0) / 2.0 + f64::EPSILON
}

fn underflow(arithmetic: Arithmetic) -> f64 {
    arithmetic.underflow_error().max(LOST)
}
