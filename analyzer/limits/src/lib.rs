//! Limits on time and memory. Limits on work are budgets in steps, which `tensorproof_domains::budget` has.

mod deadline;
mod memo;

pub use deadline::Deadline;
pub use memo::Memo;
