//! Folders as exporters write them: models, with configuration files that state the limits of their inputs.
//!
//! The keys are those of Hugging Face's libraries, timm and ONNX Runtime GenAI, and so are the names of the inputs.

mod configuration;
mod media;
mod text;

use std::path::{Path, PathBuf};

use tensorproof_domains::Interval;
use tensorproof_domains::size::{Cond, Size};
use tensorproof_ir::contract::{Contract, Entry, InputSpec, Stated};
use tensorproof_ir::graph::{Model, ValueInfo};
use tensorproof_ir::report::Restriction;
use tensorproof_ir::{InputError, Place, Scalar};
use walkdir::{DirEntry, WalkDir};

pub use self::configuration::Configuration;
use crate::inputs::ends_in;
use crate::names::Names;

/// Every model in the folder and below it, in order of their paths. Hidden folders are passed over.
pub fn models_in(folder: &Path) -> Result<Vec<PathBuf>, InputError> {
    let is_hidden = |entry: &DirEntry| entry.depth() > 0 && entry.file_name().as_encoded_bytes().starts_with(b".");
    let mut files = Vec::new();
    for entry in
        WalkDir::new(folder).follow_links(true).sort_by_file_name().into_iter().filter_entry(|entry| !is_hidden(entry))
    {
        match entry {
            Ok(entry) => files.extend((!entry.file_type().is_dir()).then(|| entry.into_path())),
            Err(error) if error.loop_ancestor().is_some() => {}
            // A broken link is a file that was meant, and reading it says what is wrong.
            Err(error) if error.depth() > 0 && error.path().is_some_and(|path| !path.exists()) => {
                files.extend(error.path().map(Path::to_owned));
            }
            Err(error) => {
                let path = error.path().unwrap_or(folder).to_owned();
                return Err(InputError::unreadable(&path, &error.into()));
            }
        }
    }
    let has_extension = |file: &PathBuf, among: &[&str]| {
        file.extension().is_some_and(|suffix| among.iter().any(|extension| suffix.eq_ignore_ascii_case(extension)))
    };
    let models: Vec<_> = files.iter().filter(|file| has_extension(file, &["onnx", "onnxtxt"])).cloned().collect();
    if !models.is_empty() {
        return Ok(models);
    }
    let has_weights = files.iter().any(|file| has_extension(file, &["safetensors", "bin", "pt", "pth"]));
    Err(InputError::new(folder, "this folder holds no ONNX model").with_help(match has_weights {
        true => "it has weights but no graph: export one, as with `optimum-cli export onnx --model FOLDER OUT`",
        false => "a folder is searched for .onnx and .onnxtxt files; name C files and Horn clauses one by one",
    }))
}

/// Why an entry holds, and where that is written.
#[derive(Clone)]
pub struct Reason {
    text: String,
    place: Option<Place>,
}

impl From<&str> for Reason {
    fn from(text: &str) -> Self {
        Self { text: text.to_owned(), place: None }
    }
}

/// Adds entries to a contract where it has none of its own, and records each with its reason.
pub struct Defaults<'a> {
    contract: &'a mut Contract,
    model: &'a Model,
    /// The dims of which the contract spoke before.
    given: Vec<Size>,
}

impl<'a> Defaults<'a> {
    pub fn new(contract: &'a mut Contract, model: &'a Model) -> Self {
        let related = contract.require.iter().flat_map(|entry| entry.value.symbols()).map(Size::from);
        Self { given: contract.dims.keys().map(|name| Size::named(name)).chain(related).collect(), contract, model }
    }

    pub(crate) fn read(&mut self, configuration: &Configuration) {
        text::state(self, configuration);
        media::state(self, configuration);
    }

    /// Gives a range to each input that matches the pattern and has no values yet. Returns their names.
    pub fn values(&mut self, pattern: &str, ends: (Scalar, Scalar), reason: &Reason) -> Vec<String> {
        let matching = self.inputs(pattern);
        let has_values = |spec: &InputSpec| spec.range.is_some() || spec.slices.is_some() || spec.one_of.is_some();
        let mut set = Vec::new();
        for input in &matching {
            let Some(range) = input.dtype().and_then(|dtype| ends_in(dtype, ends)) else { continue };
            let entry = self.contract.inputs.entry(input.name.clone()).or_insert_with(|| InputSpec::default().into());
            if !has_values(&entry.value) {
                (entry.value.range, entry.place) = (Some(range), entry.place.take().or(reason.place.clone()));
                set.push(input.name.clone());
            }
        }
        let is_whole = !set.is_empty() && set.len() == matching.len();
        for name in if is_whole { vec![pattern.to_owned()] } else { set.clone() } {
            self.record(Restriction::Input { name, low: ends.0, high: ends.1 }, reason);
        }
        set
    }

    /// Does nothing to a size that the model fixes.
    fn sizes(&mut self, dim: &Size, range: Interval, reason: &Reason) {
        let name = dim.as_symbol().and_then(|symbol| symbol.name());
        if let Some(name) = name.filter(|name| !self.contract.dims.contains_key(*name)) {
            self.contract.dims.insert(name.to_owned(), Entry { value: range, place: reason.place.clone() });
            self.record(Restriction::Dim { name: name.to_owned(), low: range.low(), high: range.high() }, reason);
        }
    }

    /// Leaves the matter to the contract if that speaks of every dim in the condition.
    fn relation(&mut self, cond: Cond, reason: &Reason) {
        let is_open = cond.symbols().into_iter().any(|dim| !self.given.contains(&dim.into()));
        if is_open && self.contract.require.iter().all(|entry| entry.value != cond) {
            self.contract.require.push(Entry { value: cond.clone(), place: reason.place.clone() });
            self.record(Restriction::Require(cond), reason);
        }
    }

    fn record(&mut self, restriction: Restriction, reason: &Reason) {
        self.contract.stated.push(Stated { restriction, source: reason.text.clone() });
    }

    fn inputs(&self, pattern: &str) -> Vec<&'a ValueInfo> {
        let names = Names::inputs(self.model);
        let matching = names.matching(pattern);
        self.model.graph.inputs.iter().filter(|input| matching.contains(&input.name.as_str())).collect()
    }

    /// The shape of the first input that matches and has that rank.
    fn shape<const RANK: usize>(&self, pattern: &str) -> Option<[Size; RANK]> {
        self.inputs(pattern).into_iter().find_map(|input| input.input_shape()?.try_into().ok())
    }
}
