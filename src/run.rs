//! `run`: executes a model with every safety check on.

use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::Args;
use tensorproof_interpreter::{Failure, Output, Settings};
use tensorproof_ir::contract::{Runtime, Target};
use tensorproof_ir::graph::{Graph, Type, ValueInfo};
use tensorproof_ir::{Array, InputError, Rule, Status};

use crate::console::Console;
use crate::exit::Exit;
use crate::model::{runtimes, seconds};
use crate::{output, process};

const EXAMPLES: &str = "\
Examples:
  tensorproof run model.onnx --inputs failing/model-1-index.npz
  tensorproof run model.onnx --inputs test_data_set_0 --outputs results

NaN, infinity, integer overflow and what only ONNX Runtime refuses are warnings.
A failed shape, index or division exits with 1.";

/// Execute a model with every safety check on
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    /// The model (.onnx or .onnxtxt)
    model: PathBuf,
    /// An .npz file, such as a witness, or a folder of input_N.pb
    #[arg(long, value_name = "PATH")]
    inputs: Option<PathBuf>,
    /// Write output_N.pb to this folder, and do not list the outputs
    #[arg(long, value_name = "DIR")]
    outputs: Option<PathBuf>,
    /// Whose kernels to follow where they differ from the standard [default: onnxruntime]
    #[arg(long, value_parser = runtimes())]
    runtime: Option<Runtime>,
    /// Seconds after which the run stops
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    timeout: Option<Duration>,
}

type Inputs = Vec<(String, Array)>;

pub fn execute(arguments: &Arguments, console: Console) -> Result<Exit, InputError> {
    let target = Target { runtime: arguments.runtime.unwrap_or_default(), ..Target::default() };
    let settings = Settings { target, deadline: process::deadline(arguments.timeout), ..Settings::default() };
    let model = tensorproof_onnx::load(&arguments.model)?;
    let inputs = match &arguments.inputs {
        Some(folder) if folder.is_dir() => read_folder(folder, &model.graph)?,
        Some(file) => tensorproof_onnx::read_npz(file, &|name| {
            model.graph.inputs.iter().find(|input| input.name == name)?.dtype()
        })?,
        None => Vec::new(),
    };
    check_names(&inputs, &model.graph, arguments.inputs.as_ref().unwrap_or(&model.path))?;
    let run = console.while_busy("running", &model.path, || {
        rayon::scope(|_| tensorproof_interpreter::run(&model, &inputs, &settings))
    });
    let tell = |level: &str, Failure { rule, node, message, .. }: &Failure| {
        console.say(&format!("{level}[{rule}] at {node}: {message}"))
    };
    run.warnings.iter().for_each(|warning| tell("warning", warning));
    if let Some(stop) = &run.stopped {
        tell("error", stop);
        return Ok(Exit::Verdict(if stop.rule == Rule::Unsupported { Status::Unknown } else { Status::Violated }));
    }
    for (position, (name, value)) in run.outputs.iter().enumerate() {
        let Some(folder) = &arguments.outputs else {
            output::print(&format!("{}: {}\n", tensorproof_render::text::escaped(name), describe(value)))?;
            continue;
        };
        let path = folder.join(format!("output_{position}.pb"));
        output::save(&path, &encode(name, value))?;
    }
    Ok(Exit::SUCCESS)
}

/// A file gives the input that it names, or else the required input at its position.
fn read_folder(folder: &Path, graph: &Graph) -> Result<Inputs, InputError> {
    let (required, mut inputs) = (Vec::from_iter(graph.required_inputs()), Vec::new());
    let paths = (0..).map(|position| folder.join(format!("input_{position}.pb")));
    for (position, path) in paths.take_while(|path| path.exists()).enumerate() {
        let by_position = required.get(position).copied();
        let (name, arrays) =
            tensorproof_onnx::read_value(&path, by_position.and_then(|input| input.declared.as_ref()))?;
        let input = graph.inputs.iter().find(|input| input.name == name).or(by_position);
        let input = input.ok_or_else(|| InputError::new(&path, "the model has no input for this file"))?;
        inputs.extend(arrays.into_iter().map(|array| (input.name.clone(), array)));
    }
    Ok(inputs)
}

fn check_names(inputs: &Inputs, graph: &Graph, origin: &Path) -> Result<(), InputError> {
    let is_tensor = |input: &&ValueInfo| matches!(input.declared, None | Some(Type::Tensor { .. }));
    let unknown = inputs.iter().find(|(name, _)| !graph.inputs.iter().any(|input| input.name == *name));
    let missing =
        graph.required_inputs().filter(is_tensor).find(|input| !inputs.iter().any(|(name, _)| *name == input.name));
    let cause = match (unknown, missing) {
        (Some((name, _)), _) => format!("the model has no input `{name}`"),
        (None, Some(input)) => format!("the input `{}` is missing", input.name),
        (None, None) => return Ok(()),
    };
    let names = Vec::from_iter(graph.required_inputs().map(|input| format!("`{}`", input.name)));
    Err(InputError::new(origin, cause).with_help(format!("--inputs must give exactly these: {}", names.join(", "))))
}

fn describe(value: &Output) -> String {
    match value {
        Output::Tensor(array) if array.strings().is_some() => format!("string{:?}", array.shape()),
        Output::Tensor(array) => format!("{array:?}"),
        Output::Sequence(dtype, items) => format!("a sequence of {} {dtype} tensors", items.len()),
        Output::Absent => "no tensor".into(),
    }
}

fn encode(name: &str, value: &Output) -> Vec<u8> {
    match value {
        Output::Tensor(array) => tensorproof_onnx::write_tensor(name, array),
        Output::Sequence(_, items) => tensorproof_onnx::write_sequence(name, items),
        Output::Absent => tensorproof_onnx::write_absent(name),
    }
}
