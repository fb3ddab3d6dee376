//! A model with its contract, as every command on models takes them.

use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use tensorproof_contract::{Override, Overrides};
use tensorproof_ir::contract::{Contract, Runtime};
use tensorproof_ir::graph::Model;
use tensorproof_ir::report::Report;
use tensorproof_ir::{DType, InputError, Source};
use tensorproof_model::Options;

use crate::folder::Folder;
use crate::output;

#[derive(Args)]
#[command(next_help_heading = "Contract")]
pub struct ContractArguments {
    /// The contract, in TOML or VNN-LIB [default: NAME.contract.toml beside NAME.onnx, if it exists]
    #[arg(long, value_name = "FILE")]
    pub contract: Option<PathBuf>,
    /// The sizes of one dim, such as batch=1..8, batch=4 or length=2..
    #[arg(long, value_name = "NAME=LOW..HIGH")]
    pub dim: Vec<Override>,
    /// The values of one input, such as pixels=-1..1
    #[arg(long, value_name = "NAME=LOW..HIGH")]
    pub range: Vec<Override>,
    /// What executes the model [default: the contract's, or onnxruntime]
    #[arg(long, value_parser = runtimes())]
    pub runtime: Option<Runtime>,
    /// Take the entries that the contract lacks from this folder's configuration files
    #[arg(long, value_name = "DIR")]
    pub folder: Option<PathBuf>,
}

impl ContractArguments {
    pub fn is_for_models(&self) -> bool {
        self.has_overrides() || self.runtime.is_some() || self.folder.is_some()
    }

    fn has_overrides(&self) -> bool {
        !self.dim.is_empty() || !self.range.is_empty()
    }

    /// A model, or a folder that holds only one.
    pub fn load(&self, path: &Path) -> Result<Subject, InputError> {
        let models = self.models(path)?;
        match models.files() {
            [only] => self.load_one(&models, only),
            files => Err(InputError::new(path, format!("this folder holds {} models", files.len()))
                .with_help(format!("name one, as in `{} --folder {}`", files[0].display(), path.display()))),
        }
    }

    /// The models that a path on the command line stands for.
    pub fn models(&self, path: &Path) -> Result<Models, InputError> {
        Ok(match &self.folder {
            None if path.is_dir() => Models { named: None, folder: Some(Folder::open(path)?) },
            None => Models { named: Some(path.to_owned()), folder: None },
            Some(folder) if path.is_dir() => {
                Models { named: None, folder: Some(Folder::new(folder, Folder::open(path)?.files)) }
            }
            Some(folder) => {
                let others = tensorproof_contract::models_in(folder).unwrap_or_default();
                Models { named: Some(path.to_owned()), folder: Some(Folder::new(folder, others)) }
            }
        })
    }

    pub fn load_one(&self, models: &Models, path: &Path) -> Result<Subject, InputError> {
        // A broken link is a contract that was meant, so it must fail rather than count as absent.
        let beside = Some(tensorproof_contract::default_path(path)).filter(|beside| beside.symlink_metadata().is_ok());
        self.load_with(models, path, self.contract.as_deref().or(beside.as_deref()))
    }

    pub fn load_with(&self, models: &Models, path: &Path, contract: Option<&Path>) -> Result<Subject, InputError> {
        let model = tensorproof_onnx::load(path)?;
        let source = contract.map(tensorproof_files::read_text).transpose()?;
        let overrides = Overrides { dims: self.dim.clone(), ranges: self.range.clone() };
        let (mut contract, configuration) =
            match (source.as_ref().filter(|source| is_vnnlib(&source.path)), &models.folder) {
                (Some(source), _) if self.has_overrides() => {
                    return Err(InputError::new(&source.path, "--dim and --range cannot change a VNN-LIB file"));
                }
                (Some(source), _) => (tensorproof_smtlib::read_vnnlib(source, &model)?, Vec::new()),
                (None, Some(folder)) => folder.contract(&model, source.as_ref(), &overrides)?,
                (None, None) => (tensorproof_contract::resolve(source.as_ref(), &overrides, &model)?, Vec::new()),
            };
        contract.target.runtime = self.runtime.unwrap_or(contract.target.runtime);
        let folder = models.folder.as_ref().map(|folder| folder.path.clone());
        Ok(Subject { model, contract, source, folder, configuration })
    }

    /// The options for a command that repeats the check. They name a contract that was found beside the model too,
    /// since `infer` does not look there.
    pub fn words(&self, subject: &Subject) -> Vec<String> {
        let file = subject.contract.path.iter().map(|path| ("--contract", path.display().to_string()));
        let dims = self.dim.iter().map(|entry| ("--dim", entry.to_string()));
        let ranges = self.range.iter().map(|entry| ("--range", entry.to_string()));
        let folder = subject.folder.iter().map(|path| ("--folder", path.display().to_string()));
        let runtime = self.runtime.map(|runtime| ("--runtime", runtime.name().to_owned()));
        folder
            .chain(file)
            .chain(dims)
            .chain(ranges)
            .chain(runtime)
            .flat_map(|(option, value)| [option.to_owned(), value])
            .collect()
    }
}

/// One model that was named, or all of a folder.
pub struct Models {
    named: Option<PathBuf>,
    folder: Option<Folder>,
}

impl Models {
    /// At least one.
    pub fn files(&self) -> &[PathBuf] {
        match (&self.named, &self.folder) {
            (None, Some(folder)) => &folder.files,
            (named, _) => named.as_slice(),
        }
    }
}

pub fn is_vnnlib(contract: &Path) -> bool {
    output::extension(contract) == "vnnlib"
}

pub struct Subject {
    pub model: Model,
    pub contract: Contract,
    /// The contract's text.
    pub source: Option<Source>,
    /// The folder that completes the contract, and the files that were read there.
    pub folder: Option<PathBuf>,
    pub configuration: Vec<PathBuf>,
}

impl Subject {
    /// What was read besides the model's own file, each with its part in the check.
    pub fn files(&self) -> impl Iterator<Item = (&'static str, &PathBuf)> {
        let data = self.model.external_files.iter().map(|file| ("external data", file));
        let contract = self.contract.path.iter().map(|file| ("contract", file));
        data.chain(contract).chain(self.configuration.iter().map(|file| ("configuration", file)))
    }

    pub fn analyse(&self, options: &Options) -> Result<Report, InputError> {
        // From inside the pool, a parallel step starts without waking another thread first.
        rayon::scope(|_| tensorproof_model::check(&self.model, &self.contract, options))
    }
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Precision {
    #[value(alias = "fp16", alias = "float16")]
    F16,
    #[value(alias = "bfloat16")]
    Bf16,
}

impl Precision {
    pub fn dtype(self) -> DType {
        match self {
            Self::F16 => DType::F16,
            Self::Bf16 => DType::BF16,
        }
    }
}

/// The values of `--runtime`.
pub fn runtimes() -> impl TypedValueParser<Value = Runtime> {
    PossibleValuesParser::new(Runtime::ALL.map(Runtime::name)).map(|name| Runtime::from_name(&name).unwrap_or_default())
}

/// The value of `--timeout`.
pub fn seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.parse::<f64>().ok().filter(|seconds| *seconds >= 0.0).ok_or("expected a number of seconds")?;
    Ok(Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX))
}
