//! Prints a model as C99 with ACSL contracts and loop invariants.
//!
//! Each stage becomes a function, through the same lowering that the analysis proves. What cannot be
//! written is an error; nothing is left out.

mod driver;
mod entry;
mod helpers;
mod interface;
mod kernel;
mod logic;
mod schedule;
mod sizes;
mod syntax;
mod value;

use std::collections::BTreeSet;

use tensorproof_domains::size::Facts;
use tensorproof_ir::stage::{Plan, TensorId};

use self::interface::Interface;
use self::schedule::Schedule;
use self::sizes::Dims;

/// A model whose shapes and indices are proved.
pub struct Job<'a> {
    pub plan: &'a Plan,
    /// What the contract says of the dims.
    pub facts: &'a Facts,
    /// The tensors that are proved to hold no infinity.
    pub finite: BTreeSet<TensorId>,
    pub index_bits: u32,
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
    let dims = Dims::of(job)?;
    let schedule = Schedule::of(job, &dims)?;
    let interface = Interface::of(&schedule, &dims)?;
    let texts = [
        ("model.h", interface.header()),
        ("model.c", entry::source(job, &schedule, &dims, &interface)?),
        ("driver.c", driver::source(&interface)),
    ];
    let texts = texts.map(|(name, text)| File { name: name.to_owned(), bytes: text.into_bytes() });
    let weights =
        schedule.weights.into_values().map(|pool| File { name: format!("{}.bin", pool.name), bytes: pool.bytes });
    Ok(texts.into_iter().chain(weights).collect())
}

impl Refusal {
    fn new(cause: impl Into<String>) -> Self {
        Self { cause: cause.into(), help: None }
    }

    /// Names the node that defines the tensor.
    fn at(self, plan: &Plan, tensor: TensorId) -> Self {
        let Some(node) = plan[tensor].node.map(|node| &plan.nodes[node]) else { return self };
        Self { cause: format!("cannot write node {} ({}) as C: {}", node.label, node.op_type, self.cause), ..self }
    }
}
