//! Elements that were picked because they passed a test, as in `x[x > 0]`, pass it.

use tensorproof_domains::Lattice;
use tensorproof_domains::float::FloatRange;
use tensorproof_domains::size::Size;
use tensorproof_ir::stage::{Definition, Expr, Kind, Lookup, Tensor};

use super::pieces::OPENED;
use crate::evaluate::Evaluator;
use crate::syntax::is_pointwise;

impl Evaluator<'_> {
    /// For a load at a position where a mask is not zero, a range that holds every value at which the mask can be so.
    pub fn selected(&mut self, expr: &Expr) -> Option<FloatRange> {
        let (mut lookups, mut load) = (Vec::new(), expr);
        while let Kind::Lookup(lookup, body) = load.kind() {
            lookups.push(lookup);
            load = body;
        }
        let mask = self.mask_behind(&lookups)?;
        let element = self.inline(&self.origin(load), &|_| false, &mut OPENED.fuel());
        let Kind::Load(source, _) = element.kind() else { return None };
        // A runtime may test a narrow float before it rounds it.
        if source.dtype.is_float() && source.dtype.bits() < 32 {
            return None;
        }
        let is_on_the_way = |tensor: &Tensor| {
            tensor.id > source.id
                && !matches!(&self.plan[tensor.id].definition, Definition::Map(definition) if !is_pointwise(definition))
        };
        let test = self.inline(&mask, &is_on_the_way, &mut OPENED.fuel());
        let pieces = self.pieces(&test, &element, self.hull_of(source)).table;
        let outcomes = self.with_pin(&element, pieces.clone(), |this| this.table(&test));
        Some(
            pieces
                .zip(&outcomes, |piece, outcome| if outcome.leq(&FloatRange::ZERO) { FloatRange::EMPTY } else { piece })
                .hull(),
        )
    }

    /// The mask's element at the lookups' variables, if those take the coordinates of one element that is not zero.
    fn mask_behind(&self, lookups: &[&Lookup]) -> Option<Expr> {
        let indices: Vec<_> = lookups.iter().map(|lookup| self.origin(&lookup.index)).collect();
        let Kind::Load(found, first) = indices.first()?.kind() else { return None };
        let mask = &self.plan[self.values.entries[found.id.0].positions_in?].tensor;
        let is_coordinate = |axis: usize| match indices[axis].kind() {
            Kind::Load(loaded, at) => {
                loaded.id == found.id
                    && (mask.rank() == 1 || at[0] == Size::from(axis) && at[1] == first[1])
                    && self.equal_sizes(&lookups[axis].extent, &mask.shape[axis])
            }
            _ => false,
        };
        let position = Vec::from_iter(lookups.iter().map(|lookup| Size::from(lookup.variable.clone())));
        (lookups.len() == mask.rank() && (0..mask.rank()).all(is_coordinate)).then(|| mask.at(&position))
    }
}
