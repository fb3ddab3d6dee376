//! Trains the ranking model again, and replaces its weights in the source tree. Z3 must be on `PATH`.

use std::error::Error;

use tensorproof_horn::{Solver, train};
use tensorproof_limits::Deadline;

const PROGRAMS: usize = 180;

fn main() -> Result<(), Box<dyn Error>> {
    let mut solver = Solver::start(None, &Deadline::default()).map_err(|error| error.to_string())?;
    Ok(std::fs::write(concat!(env!("CARGO_MANIFEST_DIR"), "/src/learn/weights.txt"), train(&mut solver, PROGRAMS))?)
}
