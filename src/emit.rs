//! `emit`: a proved model as C.

use std::collections::BTreeSet;
use std::path::PathBuf;

use clap::Args;
use tensorproof_emit::{Job, Refusal};
use tensorproof_ir::contract::Runtime;
use tensorproof_ir::report::{Report, TensorFacts};
use tensorproof_ir::stage::{Plan, TensorId};
use tensorproof_ir::{InputError, Rule};
use tensorproof_model::Options;

use crate::console::Console;
use crate::exit::{Exit, Failure};
use crate::model::ContractArguments;
use crate::{output, process};

const EXAMPLES: &str = "\
Examples:
  tensorproof emit model.onnx --dim batch=1..8 --out c --safety-only
  cc -std=c99 -O2 c/model.c c/driver.c -lm -o driver
  tensorproof check c/model.c";

/// Write a model as C with ACSL contracts and loop invariants
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    /// The model (.onnx or .onnxtxt)
    model: PathBuf,
    /// The folder for model.h, model.c, driver.c and the weights
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// Leave out the clauses that say what each kernel computes
    #[arg(long)]
    safety_only: bool,
    #[command(flatten)]
    contract: ContractArguments,
}

pub fn execute(arguments: &Arguments, console: Console) -> Result<Exit, InputError> {
    let path = &arguments.model;
    let mut subject = arguments.contract.load(path)?;
    // The C has its own kernels, whatever else the contract is used for.
    subject.contract.target.runtime = Runtime::Standard;
    let options = Options { deadline: process::deadline(None), ..Options::default() };
    let report = console.while_busy("checking", path, || subject.analyse(&options))?;
    let refused = |Refusal { cause, help }| InputError { help, ..InputError::new(path, cause) };
    // The C computes the same NaNs and infinities as the model. Any other fault would make it compute something else.
    let numeric = [Rule::NonFinite, Rule::Range, Rule::Rounding];
    let mut findings = report.findings.iter().chain(report.waived.iter().map(|waived| &waived.finding));
    if let Some(finding) = findings.find(|finding| !numeric.contains(&finding.rule)) {
        let place = finding.site.node.as_ref().map(|node| format!(" at {node}")).unwrap_or_default();
        let cause = format!("`{}` is {}{place}: {}", finding.rule, finding.status, finding.message);
        let error =
            InputError::new(path, cause).with_help("only a proved model is written; `check` says what to repair");
        return Ok(console.fail(&Failure { error, exit: Exit::Verdict(finding.status) }));
    }
    let stages = tensorproof_model::stages(&subject.model, &subject.contract, &options)?.ok_or_else(|| {
        InputError::new(path, "the rank of a tensor depends on a size").with_help("fix that size with --dim")
    })?;
    let (plan, facts) = (stages.plan, stages.entry);
    let (finite, index_bits) = (finite_tensors(&plan, &report), subject.contract.target.index_bits);
    let job = Job { plan: &plan, facts: &facts, finite, index_bits, functional: !arguments.safety_only };
    let files = tensorproof_emit::emit(&job).map_err(refused)?;
    files.iter().try_for_each(|file| output::spare_inputs(&arguments.out.join(&file.name)))?;
    files.iter().try_for_each(|file| output::save(&arguments.out.join(&file.name), &file.bytes))?;
    if !report.findings.is_empty() {
        console.say("warning: the model's values are not all proved finite and in range; `check` says where");
    }
    Ok(Exit::SUCCESS)
}

fn finite_tensors(plan: &Plan, report: &Report) -> BTreeSet<TensorId> {
    let is_finite = |tensor: &&TensorFacts| {
        tensor.range.is_some_and(|(low, high)| low.to_f64().is_finite() && high.to_f64().is_finite())
    };
    let tensors = report.model.iter().flat_map(|model| &model.tensors);
    tensors.filter(is_finite).filter_map(|tensor| plan.names.get(&tensor.name).copied()).collect()
}
