//! An activation as one kink and a bounded rest, which is how the domains of norms take it.

use tensorproof_domains::Lattice;
use tensorproof_domains::float::FloatRange;
use tensorproof_domains::grid::Table;
use tensorproof_ir::stage::{Binary, Expr, Kind};

use crate::evaluate::Evaluator;

/// Into how many pieces an activation's argument is cut.
const PIECES: usize = 1 << 14;

/// The function `linear · x + bent · |x| + rest`.
#[derive(Clone, Copy)]
pub struct Kink {
    pub linear: f64,
    pub bent: f64,
    pub rest: FloatRange,
}

impl Kink {
    pub const RECTIFIER: Self = Self { linear: 0.5, bent: 0.5, rest: FloatRange::ZERO };
}

impl Evaluator<'_> {
    /// The chain as a function of its pivot, on the pivot's range. Any slopes are sound, since the rest is bounded
    /// piece by piece; those of the asymptotes keep the rest small.
    pub fn kink(&mut self, chain: &Expr, pivot: &Expr) -> Option<Kink> {
        let range = self.range_of(pivot);
        let (low, high) = range.finite().filter(|_| !range.may_be_infinite())?;
        if let Kind::Binary(Binary::Max, a, b) = chain.kind()
            && (a == pivot && !range.nan && self.range_of(b) == FloatRange::ZERO)
        {
            return Some(Kink { rest: FloatRange::within(self.flush_error(chain.dtype)), ..Kink::RECTIFIER });
        }
        let variable = self.fresh_variable();
        let mut at = |arguments: &[FloatRange]| {
            let arguments = Table::new(vec![(variable, arguments.len())], arguments);
            self.with_pin(pivot, arguments.clone(), |evaluator| evaluator.table(chain)).spread(arguments.axes())
        };
        let far = range.magnitude().max(1.0);
        let ends = at(&[far, far / 2.0, -far / 2.0, -far, f64::NAN].map(FloatRange::point));
        let slope = |a: FloatRange, b: FloatRange| (a.low() + a.high() - b.low() - b.high()) / far;
        let (right, left) = (slope(ends[0], ends[1]), slope(ends[2], ends[3]));
        let (linear, bent) = ((right + left) / 2.0, (right - left) / 2.0);
        // A number made from NaN would not be covered.
        if !(linear + bent).is_finite() || range.nan && ends[4] != FloatRange::NAN {
            return None;
        }
        let cut = |at: usize| if at == PIECES { high } else { low + (high - low) * (at as f64 / PIECES as f64) };
        let pieces: Vec<_> = (0..PIECES).map(|at| FloatRange::new(cut(at), cut(at + 1))).collect();
        let rest = at(&pieces).into_iter().zip(&pieces).fold(FloatRange::ZERO, |rest, (result, x)| {
            rest.join(&(result - *x * FloatRange::point(linear) - x.abs() * FloatRange::point(bent)))
        });
        Some(Kink { linear, bent, rest })
    }
}
