//! A folder of models, which share its configuration files and feed one another.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, OnceLock};

use tensorproof_contract::{Configuration, Defaults, Overrides, Surroundings};
use tensorproof_ir::contract::{Contract, Promise};
use tensorproof_ir::graph::Model;
use tensorproof_ir::report::Role;
use tensorproof_ir::{InputError, Scalar, Source};
use tensorproof_model::Options;

/// Inputs that take what a model of the folder gave: the start of their names, and that of the outputs' names.
/// A model that gives one may take those before it.
const FED: [(&str, &str); 2] = [("encoder_hidden_states", "last_hidden_state"), ("past_key_values.", "present.")];

pub struct Folder {
    pub path: PathBuf,
    pub files: Vec<PathBuf>,
    /// Those that can be read, once something has asked.
    models: OnceLock<Vec<Model>>,
    /// For an entry of [`FED`], the largest magnitude that the models give without taking it.
    given: Mutex<BTreeMap<usize, Option<f64>>>,
}

impl Folder {
    pub fn new(path: &Path, files: Vec<PathBuf>) -> Self {
        Self { path: path.to_owned(), files, models: OnceLock::new(), given: Mutex::default() }
    }

    pub fn open(path: &Path) -> Result<Self, InputError> {
        Ok(Self::new(path, tensorproof_contract::models_in(path)?))
    }

    /// The model's contract, and the configuration files that were read for it.
    pub fn contract(
        &self,
        model: &Model,
        source: Option<&Source>,
        overrides: &Overrides,
    ) -> Result<(Contract, Vec<PathBuf>), InputError> {
        let configuration = Configuration::read(&self.path, &model.path)?;
        let resolve = |models| {
            let surroundings = Surroundings { configuration: Some(&configuration), models };
            tensorproof_contract::resolve_in(surroundings, source, overrides, model)
        };
        // The other models are read only if a name may be theirs.
        let mut contract = resolve(&[]).or_else(|_| resolve(self.models()))?;
        (0..FED.len()).for_each(|link| self.feed(model, &mut contract, link));
        Ok((contract, configuration.paths().cloned().collect()))
    }

    fn models(&self) -> &[Model] {
        self.models.get_or_init(|| self.files.iter().filter_map(|file| tensorproof_onnx::load(file).ok()).collect())
    }

    /// Gives the fed inputs the range of what feeds them. Where that is the model itself, it is promised to keep it.
    fn feed(&self, model: &Model, contract: &mut Contract, link: usize) {
        let (taken, given) = FED[link];
        let is_free = |name: &&String| name.starts_with(taken) && !contract.inputs.contains_key(*name);
        let inputs: Vec<_> = model.graph.required_inputs().map(|input| &input.name).filter(is_free).collect();
        let own_feeder = |input: &str| {
            let name = input.replacen(taken, given, 1);
            let is_cache = taken.ends_with('.');
            (is_cache && model.graph.outputs.iter().any(|output| output.name == name)).then_some(name)
        };
        let mut magnitudes = Vec::new();
        if inputs.iter().any(|input| own_feeder(input).is_some()) {
            magnitudes.push(largest_output(model, contract, link));
        }
        if inputs.iter().any(|input| own_feeder(input).is_none()) {
            magnitudes.push(self.largest_from_others(link));
        }
        let largest = magnitudes.into_iter().reduce(|a, b| Some(a?.max(b?))).flatten();
        let Some(limit) = largest.map(rounded_up) else { return };
        let [taken, given] = [taken, given].map(|name| name.replace('.', ".*"));
        let reason = format!("it takes {given}, whose proved range is within this");
        let ends = (Scalar::Float(-limit), Scalar::Float(limit));
        for input in Defaults::new(contract, model).values(&taken, ends, &reason.as_str().into()) {
            if let Some(output) = own_feeder(&input) {
                let promise = contract.outputs.entry(output).or_insert_with(|| Promise::default().into());
                promise.value.feeds.get_or_insert(input);
            }
        }
    }

    fn largest_from_others(&self, link: usize) -> Option<f64> {
        if let Some(known) = self.given.lock().ok()?.get(&link) {
            return *known;
        }
        let (taken, given) = FED[link];
        let is_source = |model: &&Model| {
            model.graph.outputs.iter().any(|output| output.name.starts_with(given))
                && !model.graph.inputs.iter().any(|input| input.name.starts_with(taken))
        };
        let magnitude = |model: &Model| {
            let configuration = Configuration::read(&self.path, &model.path).ok()?;
            let surroundings = Surroundings { configuration: Some(&configuration), models: &[] };
            let mut contract =
                tensorproof_contract::resolve_in(surroundings, None, &Overrides::default(), model).ok()?;
            (0..link).for_each(|earlier| self.feed(model, &mut contract, earlier));
            largest_output(model, &contract, link)
        };
        let largest = self.models().iter().filter(is_source).filter_map(magnitude).reduce(f64::max);
        self.given.lock().ok()?.insert(link, largest);
        largest
    }
}

/// The largest magnitude in the feeding outputs while the fed inputs hold zeros, if that is finite.
fn largest_output(model: &Model, contract: &Contract, link: usize) -> Option<f64> {
    let ((taken, given), mut contract) = (FED[link], contract.clone());
    let zero = (Scalar::Float(0.0), Scalar::Float(0.0));
    Defaults::new(&mut contract, model).values(&format!("{taken}*"), zero, &"".into());
    let options = Options { ranges_only: true, ..Options::default() };
    let tensors = tensorproof_model::check(model, &contract, &options).ok()?.model?.tensors;
    let outputs = tensors.iter().filter(|tensor| tensor.role == Role::Output && tensor.name.starts_with(given));
    let ends = outputs.flat_map(|tensor| tensor.range).flat_map(|(low, high)| [low, high]);
    ends.map(|end| end.to_f64().abs()).reduce(f64::max).filter(|largest| *largest < f32::MAX.into())
}

/// A number of two digits that is a little larger.
fn rounded_up(magnitude: f64) -> f64 {
    format!("{:.1e}", magnitude.max(1.0) * 1.1).parse().unwrap_or(magnitude)
}
