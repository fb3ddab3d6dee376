//! `emit`: a proved model as C.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use clap::Args;
use clap::builder::PossibleValuesParser;
use tensorproof_c_ir::Abi;
use tensorproof_emit::{File, Job, Refusal};
use tensorproof_ir::contract::Runtime;
use tensorproof_ir::report::{Finding, Report, TensorFacts};
use tensorproof_ir::stage::{Plan, TensorId};
use tensorproof_ir::{InputError, Rule, Status};
use tensorproof_limits::Deadline;
use tensorproof_model::Options;

use crate::console::Console;
use crate::exit::{Exit, Failure};
use crate::model::{ContractArguments, seconds};
use crate::{output, process};

const EXAMPLES: &str = "\
Examples:
  tensorproof emit model.onnx --dim batch=1..8 --out c --safety-only
  cc -std=c99 -O2 c/model.c c/driver.c -lm -o driver
  tensorproof check c/model.c

  tensorproof emit model-int8.onnx --dim batch=1 --out firmware --static --abi ilp32
  tensorproof check firmware/model.c --abi ilp32";

/// How long after the deadline the work has to stop by itself, and to end its solver.
const GRACE: Duration = Duration::from_millis(300);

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
    /// Make the weights constant arrays and the arenas static ones, so that nothing needs a heap
    #[arg(long = "static")]
    is_static: bool,
    /// The target, which the model must fit. With ilp32, indices have 32 bits [default: lp64]
    #[arg(long, value_parser = PossibleValuesParser::new(Abi::NAMED.map(|(name, _)| name)))]
    abi: Option<String>,
    /// A bound on each size that depends on data, such as the count of NonZero. Beyond it, model_run gives 1
    #[arg(long, value_name = "N")]
    max_data_size: Option<u32>,
    /// Seconds after which it gives up, and writes nothing
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    timeout: Option<Duration>,
    #[command(flatten)]
    contract: ContractArguments,
}

struct Translation {
    files: Vec<File>,
    /// Whether the values are proved too.
    is_proved: bool,
}

pub fn execute(arguments: &Arguments, console: Console) -> Result<Exit, InputError> {
    let (path, deadline) = (&arguments.model, process::deadline(arguments.timeout));
    let translated =
        kept_to(&deadline, console, path, || console.while_busy("checking", path, || translate(arguments, &deadline)));
    let written = translated.and_then(|done| save(arguments, &done.files, &deadline).map(|()| done.is_proved));
    match written {
        Ok(true) => {}
        Ok(false) => {
            console.say("warning: the model's values are not all proved finite and in range; `check` says where")
        }
        Err(_) if process::was_interrupted() => return Ok(Exit::Interrupted),
        Err(failure) => return Ok(console.fail(&failure)),
    }
    Ok(Exit::SUCCESS)
}

fn translate(arguments: &Arguments, deadline: &Deadline) -> Result<Translation, Failure> {
    let path = &arguments.model;
    let mut subject = arguments.contract.load(path)?;
    // The C has its own kernels and its own arenas, whatever else the contract is used for.
    subject.contract.target.runtime = Runtime::Standard;
    let memory = subject.contract.target.memory.take().map(|limit| limit.value);
    let options = Options { deadline: deadline.clone(), ..Options::default() };
    // Only a refusal is worth the search for a witness.
    let mut report = subject.analyse(&Options { ranges_only: true, ..options.clone() })?;
    if obstacle(&report).is_some() && !deadline.has_passed() {
        report = subject.analyse(&options)?;
    }
    if let Some(finding) = obstacle(&report).filter(|found| found.status == Status::Violated || !deadline.has_passed())
    {
        let place = finding.site.node.as_ref().map(|node| format!(" at {node}")).unwrap_or_default();
        let cause = format!("`{}` is {}{place}: {}", finding.rule, finding.status, finding.message);
        let error =
            InputError::new(path, cause).with_help("only a proved model is written; `check` says what to repair");
        return Err(Failure { error, exit: Exit::Verdict(finding.status) });
    }
    let stages = tensorproof_model::stages(&subject.model, &subject.contract, &options)?;
    if deadline.has_passed() {
        return Err(out_of_time(path));
    }
    let stages = stages.ok_or_else(|| {
        InputError::new(path, "the rank of a tensor depends on a size").with_help("fix that size with --dim")
    })?;
    let job = Job {
        stages: &stages,
        finite: finite_tensors(&stages.plan, &report),
        index_bits: subject.contract.target.index_bits,
        pointer_bits: arguments.abi.as_deref().and_then(Abi::named).unwrap_or_default().pointer_bits.into(),
        memory,
        max_data_size: arguments.max_data_size,
        is_static: arguments.is_static,
        functional: !arguments.safety_only,
    };
    let refused = |Refusal { cause, help }| InputError { help, ..InputError::new(path, cause) };
    Ok(Translation { files: tensorproof_emit::emit(&job).map_err(refused)?, is_proved: report.findings.is_empty() })
}

/// The C computes the same NaNs and infinities as the model. Any other fault would make it compute something else.
fn obstacle(report: &Report) -> Option<&Finding> {
    let mut findings = report.findings.iter().chain(report.waived.iter().map(|waived| &waived.finding));
    findings.find(|finding| ![Rule::NonFinite, Rule::Range, Rule::Rounding].contains(&finding.rule))
}

fn finite_tensors(plan: &Plan, report: &Report) -> BTreeSet<TensorId> {
    let is_finite = |tensor: &&TensorFacts| {
        tensor.range.is_some_and(|(low, high)| low.to_f64().is_finite() && high.to_f64().is_finite())
    };
    let tensors = report.model.iter().flat_map(|model| &model.tensors);
    tensors.filter(is_finite).filter_map(|tensor| plan.names.get(&tensor.name).copied()).collect()
}

fn out_of_time(model: &Path) -> Failure {
    let error =
        InputError::new(model, "the time ran out, and nothing was written").with_help("give a longer --timeout");
    Failure { error, exit: Exit::Verdict(Status::Unknown) }
}

/// Ends the process if work that writes nothing outlasts the deadline, in whatever phase it is.
fn kept_to<T>(deadline: &Deadline, console: Console, model: &Path, work: impl FnOnce() -> T) -> T {
    let Some(remaining) = deadline.remaining() else { return work() };
    thread::scope(|scope| {
        let (_until_done, done) = mpsc::channel::<()>();
        scope.spawn(move || {
            if done.recv_timeout(remaining.saturating_add(GRACE)) == Err(RecvTimeoutError::Timeout) {
                std::process::exit(console.fail(&out_of_time(model)).code());
            }
        });
        work()
    })
}

fn save(arguments: &Arguments, files: &[File], deadline: &Deadline) -> Result<(), Failure> {
    let (folder, is_new) = (&arguments.out, !arguments.out.exists());
    let files: Vec<_> = files.iter().map(|file| (folder.join(&file.name), &file.bytes[..])).collect();
    output::save_all(&files, deadline).map_err(|error| {
        if is_new {
            fs::remove_dir(folder).ok();
        }
        if deadline.has_passed() { out_of_time(&arguments.model) } else { error.into() }
    })
}
