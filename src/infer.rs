//! `infer`: the weakest contract found, as commented TOML.

use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::Args;
use tensorproof_contract::Editor;
use tensorproof_ir::report::{Limit, Note, Report, Restriction};
use tensorproof_ir::{InputError, Status};
use tensorproof_model::Options;
use tensorproof_render::text::escaped;

use crate::console::Console;
use crate::exit::Exit;
use crate::model::{ContractArguments, Precision, Subject, is_vnnlib, seconds};
use crate::{output, process, promises};

const EXAMPLES: &str = "\
Examples:
  tensorproof infer model.onnx --output model.contract.toml
  tensorproof infer model.onnx --range pixels=0..1
  tensorproof infer model.onnx --contract model.contract.toml --output model.contract.toml";

const NODES_SHOWN: usize = 3;

/// Print the weakest contract found under which `check` proves a model
#[derive(Args)]
#[command(after_help = EXAMPLES, mut_arg("contract", |contract| contract.help("The contract to start from")))]
pub struct Arguments {
    /// The model (.onnx or .onnxtxt)
    model: PathBuf,
    /// Write the contract to this file, not to standard output
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Find the contract for the model as if wholly converted to this type
    #[arg(long)]
    precision: Option<Precision>,
    /// Seconds after which the search stops
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    timeout: Option<Duration>,
    #[command(flatten)]
    start: ContractArguments,
}

pub fn execute(arguments: &Arguments, console: Console) -> Result<Exit, InputError> {
    let (path, destination) = (&arguments.model, arguments.output.as_deref());
    let (precision, deadline) = (arguments.precision.map(Precision::dtype), process::deadline(arguments.timeout));
    if let Some(start) = arguments.start.contract.as_ref().filter(|start| is_vnnlib(start)) {
        return Err(InputError::new(start, "`infer` cannot start from a VNN-LIB file, because it writes TOML")
            .with_help("decide the property with `check`, or state it with `assert` in a TOML contract"));
    }
    let subject = arguments.start.load_with(path, arguments.start.contract.as_deref())?;
    destination.iter().try_for_each(|file| output::spare_inputs(file, subject.model_files()))?;
    let options = Options { infer: true, precision, deadline, ..Options::default() };
    let report = console.while_busy("inferring a contract for", path, || subject.analyse(&options))?;
    let obstacles = obstacles(&report);
    let text = promises::appended(&contract_text(&subject, &report, &obstacles)?, &subject.model, &options)?;
    destination.iter().try_for_each(|file| spare_other_contract(file, &subject, &text))?;
    output::deliver(destination, &text)?;
    if obstacles.is_empty() {
        return Ok(Exit::SUCCESS);
    }
    console.say("no contract was found that proves the model: the comments at its top say why");
    Ok(Exit::Verdict(report.verdict().max(Status::Unknown)))
}

/// Why the contract falls short of a proof.
fn obstacles(report: &Report) -> Vec<Note> {
    match report.model.as_ref().and_then(|model| model.envelope.as_ref()) {
        Some(envelope) => envelope.obstacles.clone(),
        None => report
            .findings
            .iter()
            .map(|found| Note { site: found.site.clone(), message: found.message.clone() })
            .collect(),
    }
}

fn contract_text(subject: &Subject, report: &Report, obstacles: &[Note]) -> Result<String, InputError> {
    let mut editor = Editor::new(subject.source.as_ref(), &subject.contract, &subject.model)?;
    for limit in report.model.iter().flat_map(|model| &model.envelope).flat_map(|envelope| &envelope.limits) {
        editor.restrict(&limit.restriction, &reason(limit));
    }
    let name = subject.model.path.file_name().unwrap_or_default().to_string_lossy();
    let precision = report.model.as_ref().and_then(|model| model.precision);
    let name = precision.map_or_else(|| name.to_string(), |dtype| format!("{name} in {dtype}"));
    let mut lines = Vec::new();
    if !obstacles.is_empty() {
        lines.push(format!("This contract does not prove {name}. What remains:"));
        lines.extend(obstacles.iter().map(|Note { site, message }| match &site.node {
            Some(node) => format!("- {node}: {message}"),
            None => format!("- {message}"),
        }));
    } else if subject.source.is_none() {
        lines.push(format!("Under this contract, `tensorproof check` proves {name}."));
        lines.push("A dim left out is any size from 1 up. An input left out holds any finite value.".into());
    }
    if report.timed_out {
        lines.push("The search was cut short by --timeout.".into());
    }
    editor.introduce(&Vec::from_iter(lines.iter().map(|line| escaped(line))).join("\n"));
    Ok(editor.to_string())
}

fn reason(limit: &Limit) -> String {
    let mut nodes = limit.nodes[..limit.nodes.len().min(NODES_SHOWN)].join(", ");
    if limit.nodes.len() > NODES_SHOWN {
        nodes += &format!(" and {} more", limit.nodes.len() - NODES_SHOWN);
    }
    let forced =
        if nodes.is_empty() { "Needed for the proof".into() } else { format!("Needed by {}", escaped(&nodes)) };
    // Below an id's range a model often runs on, counting from the end.
    let step =
        if matches!(limit.restriction, Restriction::Input { .. }) { "One step higher" } else { "One step further" };
    format!("{forced}. {step} {}.", if limit.exact { "fails" } else { "is not known to fail" })
}

/// The contract that we started from lives on in the new text. Any other would be lost.
fn spare_other_contract(file: &Path, subject: &Subject, text: &str) -> Result<(), InputError> {
    let is_start = subject.contract.path.as_ref().is_some_and(|start| output::is_same_file(start, file));
    if !is_start && file.is_file() && std::fs::read(file).is_ok_and(|old| !old.is_empty() && old != text.as_bytes()) {
        let help = format!("delete it to start afresh, or add `--contract {}` to build on it", file.display());
        return Err(InputError::new(file, "the output would replace this file").with_help(help));
    }
    Ok(())
}
