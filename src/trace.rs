//! The trace of an analysis, for those who work on tensorproof.

use tracing_subscriber::filter::LevelFilter;
use tracing_subscriber::fmt::{self, time};

/// With `TENSORPROOF_TRACE=debug`, each pass is shown on standard error. `trace` adds the evidence that it found.
pub fn start() {
    if let Some(level) = std::env::var("TENSORPROOF_TRACE").ok().and_then(|level| level.parse::<LevelFilter>().ok()) {
        fmt::fmt()
            .with_max_level(level)
            .with_timer(time::uptime())
            .with_target(false)
            .with_writer(std::io::stderr)
            .init();
    }
}
