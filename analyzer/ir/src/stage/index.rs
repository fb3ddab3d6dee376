//! Builds folds and lookups, and numbers their variables.

use std::cell::Cell;
use std::ops::Deref;

use tensorproof_domains::size::{Cond, Size, Symbol};

use super::{Expr, Fold, FoldOp, Kind, Lookup, LookupMode, axis_variable};

/// The position of the element being defined. It reads as a slice with one size for each axis.
pub struct Index {
    axes: Vec<Size>,
    variables: Cell<usize>,
}

impl Index {
    pub fn new(rank: usize) -> Self {
        Self { axes: (0..rank).map(|axis| axis_variable(axis).into()).collect(), variables: Cell::new(rank) }
    }

    /// The same position but for one axis.
    pub fn with(&self, axis: usize, position: &Size) -> Vec<Size> {
        self.iter().enumerate().map(|(at, size)| if at == axis { position } else { size }.clone()).collect()
    }

    pub fn sum(&self, extent: &Size, body: impl FnOnce(&Size) -> Expr) -> Expr {
        self.fold(FoldOp::Sum, std::slice::from_ref(extent), |r| body(&r[0]))
    }

    pub fn fold(&self, op: FoldOp, extents: &[Size], body: impl FnOnce(&[Size]) -> Expr) -> Expr {
        self.fold_where(op, extents, false, |r| (Cond::TRUE, body(r)))
    }

    /// `term` gives the guard and the body; see [`Fold::inhabited`].
    pub fn fold_where(
        &self,
        op: FoldOp,
        extents: &[Size],
        inhabited: bool,
        term: impl FnOnce(&[Size]) -> (Cond, Expr),
    ) -> Expr {
        let loops: Vec<_> = extents.iter().map(|extent| (self.variable(), extent.clone())).collect();
        let (guard, body) = term(&loops.iter().map(|(variable, _)| variable.clone().into()).collect::<Vec<_>>());
        let gives_position = matches!(op, FoldOp::ArgMax { .. } | FoldOp::ArgMin { .. });
        let dtype = if gives_position { crate::DType::I64 } else { body.dtype };
        Expr::new(dtype, Kind::Fold(Fold { op, loops, guard, body, inhabited }))
    }

    pub fn lookup(&self, index: Expr, extent: &Size, mode: LookupMode, body: impl FnOnce(&Size) -> Expr) -> Expr {
        let (lookup, position) = self.bind(index, extent, mode);
        lookup.around(body(&position))
    }

    /// A lookup and its variable, for a scatter or for [`Lookup::around`].
    pub fn bind(&self, index: Expr, extent: &Size, mode: LookupMode) -> (Lookup, Size) {
        let variable = self.variable();
        (Lookup { variable: variable.clone(), index, extent: extent.clone(), mode }, variable.into())
    }

    fn variable(&self) -> Symbol {
        axis_variable(self.variables.replace(self.variables.get() + 1))
    }
}

impl Lookup {
    pub fn around(self, body: Expr) -> Expr {
        Expr::new(body.dtype, Kind::Lookup(self, body))
    }
}

impl Deref for Index {
    type Target = [Size];
    fn deref(&self) -> &[Size] {
        &self.axes
    }
}
