//! Runs a model on symbolic sizes and value ranges, and gathers its stages and obligations.

mod ahead;
mod assumptions;
mod branch;
mod carried;
mod contents;
mod data;
mod element;
mod inputs;
mod machine;
mod nest;
mod relation;
mod repeat;
mod stages;
mod tables;
mod whole;

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use ahead::Ahead;
pub use ahead::Batch;
pub use contents::copied;
pub use data::DataSize;
pub use inputs::facts as contract_facts;
use machine::{Interruption, Symbolic};
pub use relation::{Headroom, Loops, Relation};
use rustc_hash::FxHashMap;
use tensorproof_domains::Budget;
use tensorproof_domains::size::{Cond, Facts, Symbol};
use tensorproof_ir::contract::Contract;
use tensorproof_ir::graph::Model;
use tensorproof_ir::report::{MemoryPlan, Site};
use tensorproof_ir::stage::{Definition, Plan, Step, TensorId};
use tensorproof_ir::{InputError, Rule};
use tensorproof_loops::LayerJob;
use tensorproof_loops::stages::Search;
use tensorproof_operators::{Remark, Value, Walk};
use tensorproof_ranges::{Rounding, Values};

use crate::Options;
use crate::obligation::{Ledger, Obligation};

/// No dim, element count or trip count exceeds this: every tensor fits in the address space.
pub const LARGEST_SIZE: i128 = 1 << 56;

/// The contract is split where a rank depends on a size.
const CASES: Budget = Budget::new(64, "cases of the contract");

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Report,
    /// One of a search's many analyses, which seldom need the loop nests proved.
    Search,
    /// The stages, to be written as code.
    OwnKernels,
}

/// What is known of the model in one case of its contract.
pub struct Analysis<'a> {
    pub model: &'a Model,
    pub contract: &'a Contract,
    pub options: &'a Options,
    pub purpose: Purpose,
    /// The conditions that tell this case from the others.
    pub case: Vec<Cond>,
    /// The dynamic dims of the inputs.
    pub dims: Vec<Symbol>,
    /// The contract and the case.
    pub entry: Facts,
    /// What holds in the runs that have passed every node so far.
    pub facts: Facts,
    pub plan: Plan,
    pub values: Values,
    /// The rounding error of each step. Empty unless it was asked for.
    pub errors: Vec<Rounding>,
    pub data_sizes: BTreeMap<Symbol, DataSize>,
    /// What the model calls each tensor, in subgraphs too.
    pub tensor_names: FxHashMap<TensorId, String>,
    pub ledger: Ledger,
    pub log: Log,
    /// The arena for all cases, once it is checked. Only the first case has it.
    pub memory: Option<MemoryPlan>,
    pub loops: Loops,
    pub timed_out: bool,
    /// What each stage of the finished plan depends on directly.
    sources: OnceLock<Vec<Vec<TensorId>>>,
}

/// What the nodes gave rise to besides obligations, each entry with its node's position in the plan.
#[derive(Default)]
pub struct Log {
    pub remarks: Vec<(usize, Remark, Facts)>,
    /// Conditions on dims under which a computed size would have been known exactly.
    pub inexact: Vec<(usize, Cond)>,
    /// The layers whose loop nests are still to be proved, and those that were handed on.
    pub layers: Vec<(usize, LayerJob)>,
    pub batches: Vec<Arc<Batch>>,
    /// Nodes that were not analysed, because one of their inputs was not.
    pub skipped: Vec<usize>,
    /// The invariants of each layer's loop nests.
    pub invariants: Vec<(usize, Arc<[String]>)>,
    pub exhausted: Vec<(Phase, Budget)>,
    pub searches: BTreeMap<TensorId, Search>,
    /// How many stages were analysed only to guess at a loop.
    pub rolled_back: usize,
}

/// Where in an analysis a budget ran out.
#[derive(Clone, Copy)]
pub enum Phase {
    Node(usize),
    /// A pass that helps to prove these rules.
    Pass(&'static [Rule]),
}

/// One analysis for each case. Most models have one case.
pub fn analyse<'a>(
    model: &'a Model,
    contract: &'a Contract,
    options: &'a Options,
    purpose: Purpose,
) -> Result<Vec<Analysis<'a>>, InputError> {
    analyse_loops(model, contract, options, purpose, None)
}

/// With `headroom`, the walk records each loop's relation, and supposes what [`Loops`] says.
pub fn analyse_loops<'a>(
    model: &'a Model,
    contract: &'a Contract,
    options: &'a Options,
    purpose: Purpose,
    headroom: Option<Headroom>,
) -> Result<Vec<Analysis<'a>>, InputError> {
    let (dims, facts) = inputs::facts(model, contract)?;
    let (mut waiting, mut done) = (vec![Vec::new()], Vec::new());
    while let Some(case) = waiting.pop() {
        let mut entry = facts.clone();
        case.iter().for_each(|cond| entry.assume(cond));
        if !case.is_empty() && entry.is_contradictory() {
            continue;
        }
        let analysis = Analysis {
            model,
            contract,
            options,
            purpose,
            case,
            dims: dims.clone(),
            facts: entry.clone(),
            entry,
            plan: Plan::default(),
            values: Values::new(contract, &options.cache.tables),
            errors: Vec::new(),
            data_sizes: BTreeMap::new(),
            tensor_names: FxHashMap::default(),
            ledger: Ledger::default(),
            log: Log::default(),
            memory: None,
            loops: Loops { headroom, ..Loops::default() },
            timed_out: false,
            sources: OnceLock::new(),
        };
        let mut machine = Symbolic::new(analysis, waiting.len() + done.len() + 1);
        if walk(&mut machine).is_err() {
            machine.interruption.get_or_insert(Interruption::GiveUp("the analysis stopped".into()));
        }
        match machine.interruption {
            Some(Interruption::Split(cond)) => {
                waiting.extend([!cond.clone(), cond].map(|side| [&machine.analysis.case[..], &[side]].concat()));
            }
            Some(Interruption::GiveUp(why)) => {
                let mut analysis = Analysis { timed_out: true, ..machine.analysis };
                let message = format!("{why} before the last node");
                analysis.ledger.enter(Obligation::new(Rule::Unsupported, None, message, &analysis.facts));
                done.push(analysis);
            }
            None => done.push(machine.analysis),
        }
    }
    if let Some(first) = done.first_mut().filter(|first| !first.timed_out) {
        whole::enter_arena(first);
    }
    Ok(done)
}

fn walk(machine: &mut Symbolic) -> tensorproof_operators::Result<()> {
    let model = machine.analysis.model;
    let graph = &model.graph;
    let _span = tracing::debug_span!("walk").entered();
    assumptions::enter(&mut machine.analysis);
    let mut walk = Walk::new(machine, model)?;
    for (name, _) in &graph.initializers {
        machine.name(name, walk.value(name));
    }
    for input in graph.required_inputs() {
        let value = inputs::define(machine, input)?;
        machine.name(&input.name, Some(&value));
        walk.bind(&input.name, value);
    }
    let mut ahead = Ahead::new(&machine.analysis);
    for (position, node) in graph.nodes.iter().enumerate() {
        machine.top = position;
        walk.run(machine, node)?;
        node.outputs.iter().for_each(|name| machine.name(name, walk.value(name)));
        ahead.after(position, &mut machine.analysis);
    }
    for output in &graph.outputs {
        let tensors = walk.value(&output.name).map(Value::tensors).unwrap_or_default();
        machine.analysis.plan.outputs.extend(tensors.iter().map(|tensor| (output.name.clone(), tensor.id)));
    }
    whole::enter(&mut machine.analysis);
    tracing::debug!(stages = machine.analysis.plan.steps.len(), open = machine.analysis.ledger.open().count());
    Ok(())
}

impl Analysis<'_> {
    /// Whether the options or a promise ask for rounding errors.
    pub fn wants_rounding(&self) -> bool {
        self.options.rounding || self.contract.outputs.values().any(|entry| entry.value.max_error.is_some())
    }

    pub fn weight_bytes(&self) -> usize {
        let bytes =
            |step: &Step| if let Definition::Constant(array) = &step.definition { array.bytes().len() } else { 0 };
        self.plan.steps.iter().map(bytes).sum()
    }

    pub fn site(&self, node: Option<usize>) -> Site {
        let Some(node) = node.map(|node| &self.plan.nodes[node]) else { return Site::default() };
        let place = self.model.source.as_ref().zip(node.span).map(|(source, span)| source.place(span));
        Site { node: Some(node.label.clone()), place }
    }

    /// Whether each tensor has a say in an obligation.
    pub fn cone(&self, obligation: &Obligation) -> Vec<bool> {
        let read = obligation.node.iter().flat_map(|node| &self.plan.nodes[*node].inputs).copied();
        self.ancestors(read.chain(obligation.tensor))
    }

    pub fn name_of(&self, tensor: TensorId) -> &str {
        self.tensor_names.get(&tensor).map_or("an operand", String::as_str)
    }

    /// Whether each tensor is one of these or has a say in one.
    pub fn ancestors(&self, of: impl IntoIterator<Item = TensorId>) -> Vec<bool> {
        let mut reached = vec![false; self.plan.steps.len()];
        let mut waiting: Vec<_> = of.into_iter().collect();
        let sources = |step: &Step| {
            let read = step.node.iter().flat_map(|node| &self.plan.nodes[*node].inputs).copied();
            step.definition.operands().iter().map(|operand| operand.id).chain(read).collect()
        };
        let sources = self.sources.get_or_init(|| self.plan.steps.iter().map(sources).collect());
        while let Some(id) = waiting.pop() {
            if !std::mem::replace(&mut reached[id.0], true) {
                waiting.extend(&sources[id.0]);
            }
        }
        reached
    }
}
