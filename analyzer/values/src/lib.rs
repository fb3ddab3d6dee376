//! A placeholder that knows no range, so that the analyzer builds until the range analysis replaces it.

use tensorproof_domains::{Interval, size::*};
use tensorproof_ir::{contract::*, stage::*, *};
pub struct Values;
pub type Summary = Interval;
pub struct Check {
    pub rule: Rule,
    pub safe: Cond,
    pub message: String,
    pub operand: Option<TensorId>,
}
pub struct Hull {
    pub range: Option<(Scalar, Scalar)>,
    pub may_be_nan: bool,
}
impl Values {
    pub fn new(_: &Contract) -> Self {
        Values
    }
    pub fn derive(&mut self, _: &Plan, _: TensorId, _: &Facts) -> Vec<Check> {
        vec![]
    }
    pub fn non_finite(&self, _: &Plan, _: usize, _: &Facts) -> Option<Check> {
        None
    }
    pub fn hull(&self, _: &Plan, _: TensorId) -> Hull {
        Hull { range: None, may_be_nan: true }
    }
    pub fn size_bounds(&self, _: &Plan, _: TensorId) -> (Size, Size) {
        (i64::MIN.into(), i64::MAX.into())
    }
    pub fn summary(&self, _: &Plan, _: TensorId) -> Summary {
        Interval::ALL
    }
    pub fn set(&mut self, _: TensorId, _: Summary) {}
    pub fn truncate(&mut self, _: usize) {}
    pub fn harmless(&self, _: &Plan, _: TensorId, _: Rule, _: &Facts) -> Option<String> {
        None
    }
}
