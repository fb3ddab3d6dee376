//! Limits on time and memory, and progress within them. Limits on work are budgets in steps, which `tensorproof_domains::budget` has.

mod deadline;
mod memo;
mod progress;

pub use deadline::Deadline;
pub use memo::Memo;
pub use progress::Progress;
