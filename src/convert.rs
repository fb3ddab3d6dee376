//! `convert`: a mixed-precision model that comes with a proof.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use tensorproof_ir::{DType, InputError, Status};
use tensorproof_model::{Conversion, Options};
use tensorproof_render::terminal;
use tensorproof_render::text::escaped;

use crate::console::Console;
use crate::exit::Exit;
use crate::model::{ContractArguments, Precision, Subject, seconds};
use crate::{compare, output, process};

/// Longer names do not push the other reasons to the right.
const WIDEST_NAME: usize = 64;

const EXAMPLES: &str = "\
Examples:
  tensorproof convert model.onnx --precision f16 --output model-f16.onnx
  tensorproof convert model.onnx --precision bf16 --contract limits.toml --output model-bf16.onnx";

/// Write a model in 16-bit floats, keeping in float32 only what the proof needs
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    /// The model (.onnx or .onnxtxt), which `check` must prove under the contract
    model: PathBuf,
    /// The type to convert to
    #[arg(long)]
    precision: Precision,
    /// The .onnx file to write
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// Seconds after which the conversion gives up
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    timeout: Option<Duration>,
    #[command(flatten)]
    contract: ContractArguments,
}

pub fn execute(arguments: &Arguments, console: Console) -> Result<Exit, InputError> {
    let (path, to) = (&arguments.model, arguments.precision.dtype());
    if output::extension(&arguments.output) == "onnxtxt" {
        return Err(InputError::new(&arguments.output, "a converted model is binary, not text")
            .with_help("give it the extension .onnx"));
    }
    let subject = arguments.contract.load(path)?;
    output::spare_inputs(&arguments.output)?;
    let options = Options { deadline: process::deadline(arguments.timeout), ..Options::default() };
    let refuse = |subject: &Subject, why: &str| {
        let report = console.while_busy("checking", path, || subject.analyse(&options))?;
        output::print(&terminal::render(&report, terminal::Options { color: console.colors(None), verbose: false }))?;
        console.say(&format!("nothing was written: {why}"));
        Ok(Exit::Verdict(report.verdict().max(Status::Unknown)))
    };
    let convert = || tensorproof_model::convert(&subject.model, &subject.contract, &options, to);
    let Some(conversion) = console.while_busy("converting", path, convert)? else {
        return refuse(&subject, "no conversion was proved; the model itself must be proved under the contract first");
    };
    // The bytes themselves are checked, so that a fault in writing them cannot slip past the proof.
    let bytes = bytes::Bytes::from(tensorproof_onnx::write_model(&conversion.model)?);
    let contract = tensorproof_model::contract_in(&subject.contract, Some(to)).into_owned();
    let written = Subject { model: tensorproof_onnx::decode(&arguments.output, bytes.clone())?, contract, ..subject };
    if console.while_busy("checking", &arguments.output, || written.analyse(&options))?.verdict() != Status::Proved {
        return refuse(&written, "the converted model was not proved");
    }
    output::save(&arguments.output, &bytes)?;
    output::print(&account(&conversion, &arguments.output.to_string_lossy(), to))?;
    output::print(&compare::changes(compare::briefly(&subject.model, &written, &options, console).as_ref(), console))?;
    Ok(Exit::SUCCESS)
}

fn account(Conversion { choices, .. }: &Conversion, file: &str, to: DType) -> String {
    let kept: Vec<_> = choices.iter().filter_map(|choice| Some((choice, choice.kept.as_ref()?))).collect();
    let (total, converted) = (choices.len(), choices.len() - kept.len());
    let mut text = format!("proved: {}: {converted} of {total} float nodes compute in {to}\n", escaped(file));
    if kept.is_empty() {
        return text;
    }
    let mut counts = BTreeMap::<_, (usize, usize)>::new();
    for choice in choices {
        let (kept, all) = counts.entry(&choice.op_type).or_default();
        (*kept, *all) = (*kept + usize::from(choice.kept.is_some()), *all + 1);
    }
    let shares = counts.into_iter().filter(|(_, (kept, _))| *kept > 0);
    let shares: Vec<_> = shares.map(|(op_type, (kept, all))| format!("{kept} of {all} {}", escaped(op_type))).collect();
    text += &format!("\nKept in float32: {}\n", shares.join(", "));
    let width =
        kept.iter().map(|(choice, _)| escaped(&choice.node).chars().count()).max().unwrap_or(0).min(WIDEST_NAME);
    for (choice, reason) in &kept {
        text += &format!("  {:width$}  {}\n", escaped(&choice.node), escaped(reason));
    }
    let limit = to.format().map_or(0.0, |format| format.largest);
    text + &format!(
        "\nThe largest {to} is {limit:.4e}. \"May reach\" gives the proved bound, which no input need attain.\n"
    )
}
