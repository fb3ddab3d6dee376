//! The constant factor of a term: a number, times an expression over constant tensors that is not evaluated yet.

use tensorproof_domains::size::{Cond, Size, Symbol};
use tensorproof_ir::DType;
use tensorproof_ir::stage::{Binary, Expr, Fold, FoldOp, Kind};

use super::variables::CONTRACTED;

/// A sum beyond this may hide one of its parts altogether, as a mask of -3.4e38 hides a bias.
pub const LARGEST_SUM: f64 = (1 << 20) as f64;

#[derive(Clone, PartialEq, Debug)]
pub struct Coefficient {
    pub scale: f64,
    /// In `float64`.
    pub table: Option<Expr>,
    /// The relative error of whoever folds the same constants in the model's own type.
    pub slack: f64,
}

impl Coefficient {
    pub const ONE: Self = Self::exact(1.0);

    pub const fn exact(scale: f64) -> Self {
        Self { scale, table: None, slack: 0.0 }
    }

    pub fn of_table(table: &Expr, slack: f64) -> Self {
        Self { scale: 1.0, table: Some(table.cast(DType::F64)), slack }
    }

    pub fn as_number(&self) -> Option<f64> {
        self.table.is_none().then_some(self.scale)
    }

    pub fn expr(&self) -> Expr {
        match &self.table {
            Some(table) if self.scale == 1.0 => table.clone(),
            Some(table) => table * self.scale,
            None => Expr::number(DType::F64, self.scale),
        }
    }

    /// A power of two, by which scaling is exact.
    fn is_shift(&self) -> bool {
        self.table.is_none() && self.scale.to_bits() << 12 == 0
    }

    /// `roundoff` is that of the operation which the model has for this.
    pub fn times(&self, other: &Self, roundoff: f64) -> Self {
        let slack = self.slack + other.slack + if self.is_shift() || other.is_shift() { 0.0 } else { roundoff };
        let scale = self.scale * other.scale;
        let is_lost = !scale.is_normal() && self.scale != 0.0 && other.scale != 0.0;
        match (&self.table, &other.table) {
            _ if is_lost => Self { scale: 1.0, table: Some(self.expr() * other.expr()), slack },
            (Some(a), Some(b)) => Self { scale, table: Some(a * b), slack },
            (a, b) => Self { scale, table: a.clone().or(b.clone()), slack },
        }
    }

    pub fn plus(&self, other: &Self, roundoff: f64) -> Self {
        let slack = self.slack.max(other.slack) + roundoff;
        match (self.as_number(), other.as_number()) {
            (Some(a), Some(b)) if a.abs().max(b.abs()) <= LARGEST_SUM => Self { scale: a + b, table: None, slack },
            _ => Self { scale: 1.0, table: Some(self.expr() + other.expr()), slack },
        }
    }

    pub fn reciprocal(&self, roundoff: f64) -> Self {
        let table = self.table.as_ref().map(|table| table.like(1.0) / table);
        Self { scale: 1.0 / self.scale, table, slack: self.slack + if self.is_shift() { 0.0 } else { roundoff } }
    }

    /// The sum over a loop of fixed length.
    pub fn summed(&self, variable: &Symbol, extent: &Size, roundoff: f64) -> Self {
        let mut inner = 0;
        self.table.iter().for_each(|table| table.visit(&mut |part| inner += u32::from(is_fold(part))));
        let contracted = Symbol::Loop(CONTRACTED + inner);
        let table = self.table.clone().unwrap_or_else(|| Expr::number(DType::F64, 1.0));
        let body = table.substitute(&|symbol| (symbol == variable).then(|| contracted.clone().into()));
        let fold = Fold {
            op: FoldOp::Sum,
            loops: vec![(contracted, extent.clone())],
            guard: Cond::TRUE,
            body,
            inhabited: false,
        };
        Self {
            scale: self.scale,
            table: Some(Expr::new(DType::F64, Kind::Fold(fold))),
            slack: self.slack + 4.0 * roundoff,
        }
    }

    pub fn map_sizes(&self, f: &dyn Fn(&Size) -> Size) -> Self {
        Self { table: self.table.as_ref().map(|table| map_sizes(table, &mut |size| f(size))), ..*self }
    }

    /// Whether its table is made of floats. No folding rounds integers.
    pub fn reads_floats(&self) -> bool {
        let mut found = false;
        self.table.iter().for_each(|table| {
            table.visit(&mut |part| found |= matches!(part.kind(), Kind::Load(of, _) if of.dtype.is_float()))
        });
        found
    }

    /// How many operations it takes to write.
    pub fn parts(&self) -> usize {
        let mut parts = 0;
        self.table.iter().for_each(|table| table.visit(&mut |_| parts += 1));
        parts
    }
}

fn is_fold(expr: &Expr) -> bool {
    matches!(expr.kind(), Kind::Fold(_))
}

pub fn map_sizes(expr: &Expr, f: &mut dyn FnMut(&Size) -> Size) -> Expr {
    let children: Vec<_> = expr.children().map(|child| map_sizes(child, f)).collect();
    let mut children = children.into_iter();
    expr.rebuild(&mut |child| children.next().unwrap_or_else(|| child.clone()), f)
}

/// What the rounding of a table is relative to, if that is more than its own size: the same sums, with nothing cancelled.
pub fn magnitude(table: &Expr) -> Option<Expr> {
    fn has_sums(expr: &Expr) -> bool {
        is_fold(expr) || matches!(expr.kind(), Kind::Binary(Binary::Add, ..)) || expr.children().any(has_sums)
    }
    fn absolute(expr: &Expr) -> Expr {
        match expr.kind() {
            Kind::Binary(Binary::Add | Binary::Mul, ..) | Kind::Fold(_) => {
                expr.rebuild(&mut absolute, &mut Size::clone)
            }
            _ => expr.abs(),
        }
    }
    has_sums(table).then(|| absolute(table))
}
