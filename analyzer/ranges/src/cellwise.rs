//! The functions of cells that most time goes to, as data, so that their results can be kept.

use tensorproof_domains::Lattice;
use tensorproof_domains::float::{Arithmetic, FloatRange};
use tensorproof_domains::grid::Table;
use tensorproof_ir::DType;
use tensorproof_ir::stage::{Binary, Unary};

use crate::primitive::{anything, float_binary, float_unary, stored};

#[derive(Clone, Copy, PartialEq)]
pub enum Cellwise {
    Unary {
        op: Unary,
        dtype: DType,
        arithmetic: Arithmetic,
    },
    /// `whole` says that the second operand is an integer.
    Binary {
        op: Binary,
        arithmetic: Arithmetic,
        whole: bool,
    },
    /// A number of the type that may have moved by this share of itself.
    Perturbed {
        dtype: DType,
        error: f64,
    },
}

impl Cellwise {
    /// Only a binary function reads the second table.
    pub fn apply(self, a: &Table, b: &Table) -> Table {
        match self {
            Self::Unary { op, dtype, arithmetic } => a.par_map(|a| stored(dtype, float_unary(op, arithmetic, a))),
            Self::Binary { op, arithmetic, whole } => {
                // Naming the common operators gives each a loop of its own. Only a power is worth waking a thread for.
                match op {
                    Binary::Add => a.zip(b, |a, b| float_binary(Binary::Add, arithmetic, a, b, whole)),
                    Binary::Mul => a.zip(b, |a, b| float_binary(Binary::Mul, arithmetic, a, b, whole)),
                    Binary::Pow => a.par_zip(b, |a, b| float_binary(Binary::Pow, arithmetic, a, b, whole)),
                    _ => a.zip(b, |a, b| float_binary(op, arithmetic, a, b, whole)),
                }
            }
            Self::Perturbed { dtype, error } => {
                // Near the largest number, additions that are too small to overflow one by one leave it as it is.
                let (share, representable) = (FloatRange::new(1.0 - error, 1.0 + error), anything(dtype).finite_part());
                a.map(|a| a.join(&(a.finite_part() * share).meet(&representable)))
            }
        }
    }
}
