//! Holds the memory that the model needs against what the target has.

use crate::schedule::{Port, Schedule};
use crate::{Job, Refusal, Result};

/// No object on a 32-bit target is larger, and linkers for 64-bit ones allow no more static data.
const MOST_BYTES: u128 = i32::MAX as u128;
const HELP: &str = "lower the largest sizes in the contract, or with --dim or --max-data-size";

/// In bytes, at the largest sizes.
pub struct Footprint {
    pub weights: u128,
    pub arenas: u128,
    /// The inputs and the outputs.
    pub ports: u128,
}

impl Footprint {
    pub fn of(schedule: &Schedule) -> Self {
        let bytes = |elements: u64, bits: usize| u128::from(elements) * bits as u128 / 8;
        let port = |port: &Port| bytes(port.most, port.dtype.bits());
        Self {
            weights: schedule.weights.values().map(|pool| pool.bytes.len() as u128).sum(),
            arenas: schedule.arenas.iter().map(|(dtype, arena)| bytes(arena.elements, dtype.bits())).sum(),
            ports: schedule.inputs.iter().chain(&schedule.outputs).map(port).sum(),
        }
    }

    pub fn check(&self, job: &Job) -> Result<()> {
        let Self { weights, arenas, ports } = *self;
        if let Some(memory) = job.memory.filter(|memory| arenas > u128::from(*memory)) {
            let cause = format!("the arenas take {arenas} bytes, but `[target] memory` is {memory}");
            return Err(Refusal::new(cause).with_help(HELP));
        }
        let place = match (job.pointer_bits, job.is_static) {
            _ if weights + arenas + ports <= MOST_BYTES => return Ok(()),
            (..=32, _) => "a 32-bit target",
            (_, true) => "static memory",
            (_, false) => return Ok(()),
        };
        let cause = format!(
            "the model does not fit in the 2 GiB of {place}: its weights take {weights} bytes, its arenas {arenas}, \
             and its inputs and outputs {ports}"
        );
        Err(Refusal { help: (weights <= MOST_BYTES).then(|| HELP.to_owned()), ..Refusal::new(cause) })
    }
}
