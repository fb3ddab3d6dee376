//! `infer`: the weakest contract found, as commented TOML.

mod c;

use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::Args;
use tensorproof_contract::Editor;
use tensorproof_ir::report::{Limit, Note, Report, Restriction};
use tensorproof_ir::{InputError, Status};
use tensorproof_model::Options;
use tensorproof_render::text::escaped;

use crate::check::c::{CArguments, is_c};
use crate::console::Console;
use crate::exit::Exit;
use crate::model::{ContractArguments, Precision, Subject, is_vnnlib, seconds};
use crate::{output, process, promises};

const EXAMPLES: &str = "\
Examples:
  tensorproof infer all-MiniLM-L6-v2
  tensorproof infer model.onnx --output model.contract.toml
  tensorproof infer model.onnx --range pixels=0..1
  tensorproof infer kernels.c --output kernels.contract.toml
  tensorproof infer model.onnx --contract model.contract.toml --output model.contract.toml";

const NODES_SHOWN: usize = 3;

/// Print the weakest contract found under which `check` proves a model or C
#[derive(Args)]
#[command(after_help = EXAMPLES, mut_arg("link", |link| link.hide(true)), mut_arg("ideal", |ideal| ideal.hide(true)), mut_arg("contract", |contract| contract.help("The contract to start from")))]
pub struct Arguments {
    /// The model (.onnx or .onnxtxt), a folder of models, or C (.c, compile_commands.json)
    model: PathBuf,
    /// Write the contract to this file, not to standard output; to a folder, write one for each model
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
    #[command(flatten)]
    c: CArguments,
}

pub fn execute(arguments: &Arguments, console: Console) -> Result<Exit, InputError> {
    let destination = arguments.output.as_deref();
    let (precision, deadline) = (arguments.precision.map(Precision::dtype), process::deadline(arguments.timeout));
    if is_c(&arguments.model) {
        if arguments.start.contract.is_some() || arguments.start.is_for_models() || precision.is_some() {
            return Err(InputError::new(
                &arguments.model,
                "`infer` on C starts from the contracts in the code, and takes no option for models",
            ));
        }
        return c::execute(&arguments.model, &arguments.c, destination, &deadline, console);
    }
    if let Some(start) = arguments.start.contract.as_ref().filter(|start| is_vnnlib(start)) {
        return Err(InputError::new(start, "`infer` cannot start from a VNN-LIB file, because it writes TOML")
            .with_help("decide the property with `check`, or state it with `assert` in a TOML contract"));
    }
    let models = arguments.start.models(&arguments.model)?;
    let load = |path: &PathBuf| arguments.start.load_with(&models, path, arguments.start.contract.as_deref());
    let subjects = models.files().iter().map(load).collect::<Result<Vec<_>, _>>()?;
    destination.filter(|file| !is_start(file, &subjects[0])).map(output::spare_inputs).transpose()?;
    let options = Options { infer: true, precision, deadline, ..Options::default() };
    let mut inferred = Vec::new();
    for subject in &subjects {
        let report =
            console.while_busy("inferring a contract for", &subject.model.path, || subject.analyse(&options))?;
        inferred.push(Inferred { subject, obstacles: obstacles(&report), report });
    }
    let files = layout(&inferred, arguments, &options)?;
    for (file, text) in &files {
        file.iter().try_for_each(|file| spare_other_contract(file, &subjects[0], text))?;
    }
    files.iter().try_for_each(|(file, text)| match file {
        Some(file) if is_start(file, &subjects[0]) => output::update(file, text.as_bytes()),
        file => output::deliver(file.as_deref(), text),
    })?;
    let unproved = inferred.iter().filter(|model| !model.obstacles.is_empty());
    let Some(worst) = unproved.map(|model| model.report.verdict()).max() else { return Ok(Exit::SUCCESS) };
    console.say("no contract was found that proves the model: the comments at its top say why");
    Ok(Exit::Verdict(worst.max(Status::Unknown)))
}

/// For a model that was checked without one, a contract that holds the limits.
pub fn first_contract(subject: &Subject, limits: &[Limit]) -> Option<String> {
    let mut editor = Editor::new(None, &subject.contract, &subject.model).ok()?;
    limits.iter().for_each(|limit| editor.restrict(&limit.restriction, ""));
    (subject.source.is_none() && subject.contract.stated.is_empty() && !limits.is_empty()).then(|| editor.to_string())
}

struct Inferred<'a> {
    subject: &'a Subject,
    report: Report,
    obstacles: Vec<Note>,
}

impl Inferred<'_> {
    fn limits(&self) -> &[Limit] {
        self.report.model.as_ref().and_then(|model| model.envelope.as_ref()).map_or(&[], |envelope| &envelope.limits)
    }

    /// Whether one contract serves both, as it does a model and its quantised copy.
    fn is_like(&self, other: &Self) -> bool {
        let entries = |model: &Self| {
            let stated = model.subject.contract.stated.iter().map(|entry| entry.restriction.clone());
            Vec::from_iter(stated.chain(model.limits().iter().map(|limit| limit.restriction.clone())))
        };
        entries(self) == entries(other)
    }

    fn name(&self) -> String {
        let name = self.subject.model.path.file_name().unwrap_or_default().to_string_lossy();
        let precision = self.report.model.as_ref().and_then(|model| model.precision);
        precision.map_or_else(|| name.to_string(), |dtype| format!("{name} in {dtype}"))
    }
}

/// Each text, with its file. `None` stands for standard output.
fn layout(
    inferred: &[Inferred],
    arguments: &Arguments,
    options: &Options,
) -> Result<Vec<(Option<PathBuf>, String)>, InputError> {
    let (folder, each) = (&arguments.model, inferred.chunks(1));
    match arguments.output.as_deref() {
        Some(destination) if destination.is_dir() && folder.is_dir() => {
            let file = |group: &[Inferred]| {
                let beside = tensorproof_contract::default_path(&group[0].subject.model.path);
                destination.join(beside.strip_prefix(folder).unwrap_or(&beside))
            };
            each.map(|group| Ok((Some(file(group)), contract_text(group, options)?))).collect()
        }
        file if inferred.iter().all(|model| model.is_like(&inferred[0])) => {
            Ok(vec![(file.map(Path::to_owned), contract_text(inferred, options)?)])
        }
        Some(file) => Err(InputError::new(file, "the folder's models need different contracts")
            .with_help(format!("`--output {}` writes one beside each model", folder.display()))),
        None => {
            let titled = |group: &[Inferred]| {
                let path = group[0].subject.model.path.to_string_lossy();
                Ok((None, format!("# ---- {} ----\n{}\n", escaped(&path), contract_text(group, options)?)))
            };
            each.map(titled).collect()
        }
    }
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

/// The one contract of some models that are alike.
fn contract_text(models: &[Inferred], options: &Options) -> Result<String, InputError> {
    let subject = models[0].subject;
    let mut editor = Editor::new(subject.source.as_ref(), &subject.contract, &subject.model)?;
    models[0].limits().iter().for_each(|limit| editor.restrict(&limit.restriction, &reason(limit)));
    let (proved, unproved): (Vec<_>, Vec<_>) = models.iter().partition(|model| model.obstacles.is_empty());
    let mut lines = Vec::new();
    for model in unproved {
        lines.push(format!("This contract does not prove {}. What remains:", model.name()));
        lines.extend(model.obstacles.iter().map(|Note { site, message }| match &site.node {
            Some(node) => format!("- {node}: {message}"),
            None => format!("- {message}"),
        }));
    }
    if !proved.is_empty() && subject.source.is_none() {
        let names = Vec::from_iter(proved.iter().map(|model| model.name())).join(" and ");
        lines.push(format!("Under this contract, `tensorproof check` proves {names}."));
        lines.push("A dim left out is any size from 1 up. An input left out holds any finite value.".into());
    }
    if models.iter().any(|model| model.report.timed_out) {
        lines.push("The search was cut short by --timeout.".into());
    }
    editor.introduce(&Vec::from_iter(lines.iter().map(|line| escaped(line))).join("\n"));
    // A promise that one of them keeps, another may not.
    let text = editor.to_string();
    if models.len() == 1 { promises::appended(&text, &subject.model, options) } else { Ok(text) }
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

/// Whether it is the contract that we started from, which lives on in the new text unless a byte could not be decoded.
fn is_start(file: &Path, subject: &Subject) -> bool {
    let start = subject.source.as_ref().filter(|start| !start.text.contains(char::REPLACEMENT_CHARACTER));
    start.is_some_and(|start| output::is_same_file(&start.path, file))
}

/// Any other contract would be lost.
fn spare_other_contract(file: &Path, subject: &Subject, text: &str) -> Result<(), InputError> {
    let help = format!("delete it to start afresh, or add `--contract {}` to build on it", file.display());
    if is_start(file, subject) { Ok(()) } else { output::spare_other_text(file, text, &help) }
}
