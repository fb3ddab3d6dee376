//! Prints a model as C99 with ACSL contracts and loop invariants.
//!
//! Each stage becomes a function, through the same lowering that the analysis proves. What cannot be
//! written is an error; nothing is left out.

mod conversion;
mod driver;
mod entry;
mod footprint;
mod fusion;
mod helpers;
mod interface;
mod kernel;
mod logic;
mod schedule;
mod search;
mod sizes;
mod syntax;
mod value;
mod weights;

use std::collections::BTreeSet;

use tensorproof_ir::stage::{Plan, TensorId};
use tensorproof_loops::stages::Stages;

use self::footprint::Footprint;
use self::interface::Interface;
use self::schedule::Schedule;

/// A model whose shapes and indices are proved.
pub struct Job<'a> {
    pub stages: &'a Stages,
    /// The tensors that are proved to hold no infinity.
    pub finite: BTreeSet<TensorId>,
    pub index_bits: u32,
    pub pointer_bits: u32,
    /// The bytes that the arenas may take.
    pub memory: Option<u64>,
    /// A run ends early where a size that depends on data is of greater magnitude.
    pub max_data_size: Option<u32>,
    /// Whether the weights and the arenas are static arrays, and not the caller's.
    pub is_static: bool,
    /// Whether contracts also say what each kernel computes.
    pub functional: bool,
}

pub struct File {
    pub name: String,
    pub bytes: Vec<u8>,
}

/// Why the model cannot be written as C.
#[derive(Clone, PartialEq, Eq, Debug)]
pub struct Refusal {
    pub cause: String,
    pub help: Option<String>,
}

type Result<T> = std::result::Result<T, Refusal>;

pub fn emit(job: &Job) -> Result<Vec<File>> {
    let plan = fusion::fused(job.stages);
    let schedule = Schedule::of(job, &plan)?;
    let footprint = Footprint::of(&schedule);
    footprint.check(job)?;
    let interface = Interface::of(job, &schedule)?;
    let texts = [
        ("model.h", interface.header(&footprint)),
        ("model.c", entry::source(job, &plan, &schedule, &interface)?),
        ("driver.c", driver::source(&interface, job.is_static)),
    ];
    let texts = texts.map(|(name, text)| File { name: name.to_owned(), bytes: text.into_bytes() });
    let weights = if job.is_static { vec![weights::source(&schedule)?] } else { weights::binary(schedule) };
    Ok(texts.into_iter().chain(weights).collect())
}

impl Refusal {
    fn new(cause: impl Into<String>) -> Self {
        Self { cause: cause.into(), help: None }
    }

    fn with_help(self, help: impl Into<String>) -> Self {
        Self { help: Some(help.into()), ..self }
    }

    fn about(self, subject: &str) -> Self {
        Self { cause: format!("cannot write {subject} as C: {}", self.cause), ..self }
    }

    /// Names the node that defines the tensor.
    fn at(self, plan: &Plan, tensor: TensorId) -> Self {
        match plan.steps.get(tensor.0).and_then(|step| step.node).map(|node| &plan.nodes[node]) {
            Some(node) => self.about(&format!("node {} ({})", node.label, node.op_type)),
            None => self,
        }
    }
}
