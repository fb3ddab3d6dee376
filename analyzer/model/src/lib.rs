//! The analysis of a model under a contract. It neither prints nor opens files.
//!
//! The graph runs on a symbolic machine, which leaves stages, ranges and open obligations. Later
//! passes try to close those, prove the loop nests and the arena, and search for witnesses.

mod envelope;
mod findings;
mod graph;
mod guard;
mod invariants;
mod layers;
mod memory;
mod obligation;
mod pass;
mod passes;
mod precision;
mod promises;
mod properties;
mod relational;
mod relaxed;
mod restrictions;
mod rounding;
mod tensors;
mod waive;
mod witness;

use std::path::PathBuf;

use tensorproof_ir::contract::Contract;
use tensorproof_ir::graph::Model;
use tensorproof_ir::report::{ModelFacts, Report};
use tensorproof_ir::{DType, InputError};
use tensorproof_limits::{Deadline, Progress};
use tensorproof_loops::ProofCache;
use tensorproof_loops::stages::Stages;
use tensorproof_ranges::TableCache;

pub use crate::guard::{Guarded, guard};
use crate::passes::Effort;
pub use crate::precision::{Conversion, contract_in, convert};
pub use crate::relational::{Tolerance, compare, compare_briefly, dependences};

#[derive(Clone, Default, Debug)]
pub struct Options {
    /// Tighten ranges even where no obligation needs it.
    pub tight: bool,
    pub rounding: bool,
    /// Z3's program, for loop invariants that the domains cannot find. By default it is looked for on `PATH`.
    pub solver: Option<PathBuf>,
    /// Check the model as if wholly converted to this type.
    pub precision: Option<DType>,
    /// Spend more on the safe envelope, and find out which of its limits are exact.
    pub infer: bool,
    /// Also check the restrictions of the safety-related profile.
    pub sonnx: bool,
    /// Seek neither witnesses nor limits, so that what is not proved stays unknown.
    pub ranges_only: bool,
    pub deadline: Deadline,
    /// Where searches tell how far they are, and what they have found.
    pub progress: Progress,
    pub cache: Cache,
}

/// What one check can reuse of another's work. It never changes a result. Clones share what they hold.
#[derive(Clone, Default, Debug)]
pub struct Cache {
    proofs: ProofCache,
    tables: TableCache,
}

impl Cache {
    /// For many checks of another model. It keeps that model's weights in memory, and lets go of any others.
    pub fn for_model(&self) -> Self {
        Self { proofs: self.proofs.clone(), tables: TableCache::enabled() }
    }
}

impl Options {
    /// For a search that analyses the model again and again.
    fn for_search(&self) -> Self {
        let cache = Cache { tables: self.cache.tables.or_enabled(), ..self.cache.clone() };
        Self { tight: false, rounding: false, cache, ..self.clone() }
    }
}

pub fn check(model: &Model, contract: &Contract, options: &Options) -> Result<Report, InputError> {
    let contract = &*precision::contract_in(contract, options.precision);
    let narrowed = options.precision.map(|to| precision::wholly(model, contract, options, to)).transpose()?;
    let (checked, notes) = narrowed.as_ref().map_or((model, &[][..]), |(narrow, notes)| (narrow, notes));
    let mut cases = passes::analyse(checked, contract, options, Effort::Final)?;
    let tensors = tensors::describe(&cases);
    let memory = cases[0].memory.take();
    // Last, because it may take all the time that is left.
    cases.iter_mut().for_each(|case| _ = case.run(&properties::PASS));
    let mut report = findings::report(&cases);
    findings::set_huge_inputs_apart(&cases, &mut report);
    report.notes.extend_from_slice(notes);
    let envelope = envelope::find(&cases, &mut report);
    report.model = Some(ModelFacts {
        tensors,
        layers: layers::describe(&cases, &report),
        memory,
        contract: restrictions::entries(contract),
        envelope,
        precision: options.precision,
    });
    rounding::describe(&cases, &mut report);
    findings::fold_consequences(&cases, &mut report);
    if options.sonnx {
        tensorproof_operators::sonnx(checked, contract, &mut report);
    }
    waive::apply(&mut report, &contract.waivers);
    // Freeing takes a while, and nobody need wait for it.
    let spent: Vec<_> =
        cases.into_iter().map(|case| (case.plan, case.values, case.ledger, case.log, case.tensor_names)).collect();
    rayon::spawn(|| drop(spent));
    Ok(report)
}

/// The model's stages, or `None` where a rank depends on a size.
pub fn stages(model: &Model, contract: &Contract, options: &Options) -> Result<Option<Stages>, InputError> {
    let mut cases = graph::analyse(model, contract, options, graph::Purpose::OwnKernels)?;
    Ok(cases.pop().filter(|_| cases.is_empty()).map(graph::Analysis::into_stages))
}
