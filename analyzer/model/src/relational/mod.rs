//! Properties of two runs: the comparison of two models, and the promises on what an output depends on.
//!
//! The proofs are those of `tensorproof_relational`. Here they are asked for, and their witnesses sought.

mod ascent;
mod compare;
mod depends;
mod difference;
mod interface;
mod leak;
mod ranking;
mod sampler;

use tensorproof_domains::size::Cond;
use tensorproof_relational::Staged;

pub use self::compare::{Tolerance, compare, compare_briefly};
pub use self::depends::{PASS, dependences, repair};
use crate::graph::Analysis;

impl Analysis<'_> {
    fn staged(&self) -> Staged<'_> {
        Staged { model: self.model, plan: &self.plan, values: &self.values, dims: &self.dims }
    }

    /// Whether the sizes of the inputs decide the condition.
    fn is_decided_by_dims(&self, cond: &Cond) -> bool {
        cond.sizes().into_iter().all(|size| self.staged().is_over_dims(size))
    }
}
