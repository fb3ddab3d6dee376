//! `guard`: the model that has a proof.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::Args;
use tensorproof_ir::graph::Model;
use tensorproof_ir::report::{Guarding, Report};
use tensorproof_ir::{InputError, Status};
use tensorproof_model::{Guarded, Options};
use tensorproof_render::terminal;
use tensorproof_render::text::escaped;

use crate::check::{Format, digests};
use crate::console::Console;
use crate::exit::Exit;
use crate::model::{ContractArguments, Subject, seconds};
use crate::{compare, output, process};

const EXAMPLES: &str = "\
Examples:
  tensorproof guard model.onnx --contract model.contract.toml --output model-guarded.onnx
  tensorproof guard resnet-50 --output resnet-50-guarded.onnx --report guards.html";

/// Write a model that is proved, by adding Clips and floors that ordinary inputs never reach
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    /// The model (.onnx or .onnxtxt), or a folder that holds one
    model: PathBuf,
    /// The .onnx file to write
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// Also write an HTML report, of the guards and the proof or of why there is none
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,
    /// Seconds after which the search gives up
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    timeout: Option<Duration>,
    #[command(flatten)]
    contract: ContractArguments,
}

pub fn execute(arguments: &Arguments, console: Console) -> Result<Exit, InputError> {
    let destination = &arguments.output;
    if output::extension(destination) != "onnx" {
        return Err(InputError::new(destination, "a guarded model is a binary ONNX file")
            .with_help("give it the extension .onnx"));
    }
    if let Some(page) = arguments.report.as_deref().filter(|page| Format::of(Some(page)) != Format::Html) {
        return Err(InputError::new(page, "this report is a page of HTML").with_help("give it the extension .html"));
    }
    let subject = arguments.contract.load(&arguments.model)?;
    arguments.report.iter().chain([destination]).try_for_each(|file| output::spare_inputs(file))?;
    let (path, copies) = (subject.model.path.clone(), missing_data(&subject.model, destination)?);
    let options = Options { deadline: process::deadline(arguments.timeout), ..Options::default() };
    let refuse = |subject: &Subject, why: &str| {
        let report = console.while_busy("checking", &path, || subject.analyse(&options))?;
        output::print(&terminal::render(&report, terminal::Options { color: console.colors(None), verbose: false }))?;
        let exit = Exit::Verdict(report.verdict().max(Status::Unknown));
        let guarding = Guarding { original: path.clone(), refusal: Some(why.to_owned()), ..Guarding::default() };
        write_page(arguments, subject, report, guarding)?;
        console.say(&format!("{} was written: {why}", if arguments.report.is_some() { "no model" } else { "nothing" }));
        Ok(exit)
    };
    let search = || rayon::scope(|_| tensorproof_model::guard(&subject.model, &subject.contract, &options));
    let guarded = match console.while_busy("guarding", &path, search)? {
        Ok(guarded) => guarded,
        // A report without time would say nothing.
        Err(_) if options.deadline.has_passed() => {
            console.say("nothing was written: the time ran out; a longer --timeout may find the guards");
            return Ok(Exit::Verdict(Status::Unknown));
        }
        Err(why) => return refuse(&subject, &why),
    };
    // The bytes themselves are checked, so that a fault in writing them cannot slip past the proof.
    let bytes = bytes::Bytes::from(tensorproof_onnx::write_with_same_weights(&guarded.model)?);
    let written = Subject { model: tensorproof_onnx::decode(&path, bytes.clone())?, ..subject };
    let proof = console.while_busy("checking", destination, || written.analyse(&options))?;
    if proof.verdict() != Status::Proved {
        return refuse(&written, "the guarded model, which this report is of, was not proved");
    }
    let saved = copies
        .iter()
        .try_for_each(|(from, to)| output::copy(from, to))
        .and_then(|()| output::save(destination, &bytes));
    saved.inspect_err(|_| copies.iter().for_each(|(_, to)| drop(fs::remove_file(to))))?;
    output::print(&account(&guarded, destination, &copies))?;
    let compared = compare::briefly(&subject.model, &written, &options, console);
    output::print(&compare::changes(compared.as_ref(), console))?;
    let comparison = compared.and_then(|report| report.comparison);
    let guarding = Guarding { original: path, guards: guarded.changes, comparison, refusal: None };
    write_page(arguments, &written, Report { path: destination.clone(), ..proof }, guarding)?;
    Ok(Exit::SUCCESS)
}

/// The report of `check` on the subject, with what was done to it, if `--report` asks for that.
fn write_page(
    arguments: &Arguments,
    subject: &Subject,
    mut report: Report,
    guarding: Guarding,
) -> Result<(), InputError> {
    let Some(page) = &arguments.report else { return Ok(()) };
    let original = guarding.refusal.is_none().then_some(("original", &guarding.original));
    let files = [("model", &report.path)].into_iter().chain(original).chain(subject.files());
    report.audit.files = digests(files, Format::Html)?;
    report.audit.contract_options = arguments.contract.words(subject);
    report.audit.stated.clone_from(&subject.contract.stated);
    report.guarding = Some(guarding);
    output::save(page, tensorproof_render::html::render(&[report], &[]).as_bytes())
}

/// Each file of external data that is not yet beside the destination, with its place there.
fn missing_data(model: &Model, destination: &Path) -> Result<Vec<(PathBuf, PathBuf)>, InputError> {
    let mut copies = Vec::new();
    for file in &model.external_files {
        let location = model.path.parent().and_then(|folder| file.strip_prefix(folder).ok()).unwrap_or(file);
        let copy = destination.with_file_name(location);
        let digest = |path: &Path| fs::File::open(path).and_then(tensorproof_render::sha256).ok();
        if copy.symlink_metadata().is_err() {
            copies.push((file.clone(), copy));
        } else if !output::is_same_file(file, &copy) && digest(file) != digest(&copy) {
            return Err(InputError::new(&copy, "the model's weights would replace this file")
                .with_help("choose another folder"));
        }
    }
    Ok(copies)
}

fn account(Guarded { changes, .. }: &Guarded, destination: &Path, copies: &[(PathBuf, PathBuf)]) -> String {
    let summary = match changes.len() {
        0 => "the model needs no guard, and is written as it was".to_owned(),
        1 => "1 guard was added".to_owned(),
        count => format!("{count} guards were added"),
    };
    let mut text = format!("proved: {}: {summary}\n", escaped(&destination.to_string_lossy()));
    for change in changes {
        text += &format!("\n  {}\n    because {}\n", escaped(&change.what), escaped(&change.why));
    }
    for (_, copy) in copies {
        text += &format!("\nIts weights were copied to {}.\n", escaped(&copy.to_string_lossy()));
    }
    if !changes.is_empty() {
        text +=
            "\nA run in which no value gets to one of these limits gives the same results as before, bit for bit.\n";
    }
    text
}
