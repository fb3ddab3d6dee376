//! Properties of two runs: the comparison of two models, and the promises on what an output depends on.
//!
//! The proofs are those of `tensorproof_relational`. Here they are asked for, and their witnesses sought.

mod agreement;
mod ascent;
mod compare;
mod depends;
mod difference;
mod interface;
mod leak;
mod ranking;
mod sampler;

use tensorproof_domains::size::Cond;
use tensorproof_ir::contract::{Contract, Runtime, Target};
use tensorproof_ir::stage::Definition;
use tensorproof_relational::Staged;

pub use self::compare::{compare, compare_briefly};
pub use self::depends::{PASS, dependences, repair};
pub use self::difference::Tolerance;
use crate::graph::{Analysis, Purpose};

fn for_the_standard(contract: &Contract) -> Contract {
    Contract { target: Target { runtime: Runtime::Standard, ..contract.target.clone() }, ..contract.clone() }
}

impl Analysis<'_> {
    fn staged(&self) -> Staged<'_> {
        Staged { model: self.model, plan: &self.plan, values: &self.values, dims: &self.dims }
    }

    /// Whether some stage may stand for what a runtime's kernel does in its own way, which hides the operator's formula.
    fn has_kernel_stages(&self) -> bool {
        let is_described = |definition| matches!(definition, &Definition::Between(..) | &Definition::Unknown);
        self.purpose != Purpose::OwnKernels && self.plan.steps.iter().any(|step| is_described(&step.definition))
    }

    /// Whether the sizes of the inputs decide the condition.
    fn is_decided_by_dims(&self, cond: &Cond) -> bool {
        cond.sizes().into_iter().all(|size| self.staged().is_over_dims(size))
    }
}
