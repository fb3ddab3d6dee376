//! One check of one target, on the texts that the editor holds and on the files that it does not.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use tensorproof_ir::InputError;
use tensorproof_ir::contract::Contract;
use tensorproof_ir::graph::Model;
use tensorproof_ir::report::Report;
use tensorproof_limits::Deadline;

use crate::document::Document;
use crate::{Analysis, Subject};

const CONTRACT_SUFFIX: &str = ".contract.toml";
/// The extensions of models.
const BINARY: [&str; 2] = ["onnx", "ONNX"];
const TEXT: [&str; 2] = ["onnxtxt", "ONNXTXT"];

pub type Documents = HashMap<PathBuf, Arc<Document>>;

/// What a document is checked as part of: a program, by its own path, or a model, by its contract's.
pub fn target_of(path: &Path) -> Option<PathBuf> {
    match path.extension()?.to_str()?.to_lowercase().as_str() {
        "c" | "smt2" | "vnnlib" => Some(path.to_owned()),
        "onnxtxt" => Some(tensorproof_contract::default_path(path)),
        _ if !is_contract(path) => None,
        _ if [BINARY, TEXT].as_flattened().iter().any(|suffix| beside(path, suffix).exists()) => Some(path.to_owned()),
        _ => ["c", "C"]
            .map(|suffix| beside(path, suffix))
            .into_iter()
            .find(|code| code.exists())
            .or(Some(path.to_owned())),
    }
}

/// The file with this extension that a contract belongs to.
fn beside(contract: &Path, extension: &str) -> PathBuf {
    contract.with_extension("").with_extension(extension)
}

pub fn is_contract(path: &Path) -> bool {
    path.as_os_str().as_encoded_bytes().ends_with(CONTRACT_SUFFIX.as_bytes())
}

/// How a file looked when it was read. A missing file has a stamp too, so that its arrival is noticed.
#[derive(Clone, PartialEq, Eq, Debug)]
pub struct Stamp {
    path: PathBuf,
    state: Option<(SystemTime, u64)>,
}

impl Stamp {
    fn of(path: &Path) -> Self {
        let state = path.metadata().ok().and_then(|file| Some((file.modified().ok()?, file.len())));
        Self { path: path.to_owned(), state }
    }

    pub fn is_current(&self) -> bool {
        *self == Self::of(&self.path)
    }
}

/// A binary model, kept between checks while its files stay as they are.
#[derive(Clone)]
pub struct Loaded {
    model: Arc<Model>,
    stamps: Vec<Stamp>,
}

/// As much as a check got to.
#[derive(Default)]
pub struct Checked {
    /// The texts that were checked, to which every span refers.
    pub documents: Documents,
    /// The files that were read from disk or looked for.
    pub stamps: Vec<Stamp>,
    pub loaded: Option<Loaded>,
    pub model: Option<Arc<Model>>,
    pub contract: Option<Contract>,
    pub report: Option<Arc<Report>>,
    pub error: Option<InputError>,
}

impl Checked {
    pub fn run(
        target: &Path,
        open: Documents,
        loaded: Option<Loaded>,
        analysis: &Analysis,
        deadline: &Deadline,
    ) -> Self {
        let mut checked = Self { documents: open, loaded, ..Self::default() };
        let result = if is_contract(target) {
            checked.check_model(target, analysis, deadline)
        } else {
            checked.check_program(target, analysis, deadline)
        };
        match result {
            Ok(report) => checked.report = Some(Arc::new(report)),
            Err(error) => checked.error = Some(error),
        }
        checked
    }

    fn check_program(&mut self, target: &Path, analysis: &Analysis, deadline: &Deadline) -> Result<Report, InputError> {
        self.exists(target);
        let (program, path) = (self.read(target)?, tensorproof_contract::default_path(target));
        let has_contract = self.exists(&path) && target_of(&path).as_deref() == Some(target);
        let contract = has_contract.then(|| self.read(&path)).transpose()?;
        let result = analysis(Subject::Program(&program.source, contract.as_ref().map(|file| &file.source)), deadline);
        // Headers are watched too, and findings may point into them.
        match &result {
            Ok(report) => {
                for source in report.program.iter().flat_map(|program| &program.sources) {
                    self.exists(&source.path);
                    let closed = || Arc::new(Document::closed(source.clone()));
                    self.documents.entry(source.path.clone()).or_insert_with(closed);
                }
            }
            Err(error) => _ = self.exists(&error.path),
        }
        result
    }

    fn check_model(&mut self, target: &Path, analysis: &Analysis, deadline: &Deadline) -> Result<Report, InputError> {
        let source = self.exists(target).then(|| self.read(target)).transpose()?;
        let model = self.load_model(target)?;
        self.model = Some(model.clone());
        let contract = source.map(|document| tensorproof_contract::parse(&document.source, &model)).transpose()?;
        analysis(Subject::Model(&model, self.contract.insert(contract.unwrap_or_default())), deadline)
    }

    /// A text that is open comes first, then the binary file, then a text on disk.
    fn load_model(&mut self, contract: &Path) -> Result<Arc<Model>, InputError> {
        let beside = |extension: &str| beside(contract, extension);
        let mut text = self.documents.keys().find(|path| !is_contract(path)).cloned();
        if text.is_none() {
            if let Some(binary) = BINARY.map(beside).into_iter().find(|path| self.exists(path)) {
                return self.load_binary(&binary);
            }
            text = TEXT.map(beside).into_iter().find(|path| self.exists(path));
        }
        let text = text.ok_or_else(|| {
            let name = beside("onnx").file_stem().unwrap_or_default().display().to_string();
            InputError::new(
                contract,
                format!("there is no `{name}.onnx`, `{name}.onnxtxt` or `{name}.c` beside this contract"),
            )
        })?;
        Ok(Arc::new(tensorproof_onnx::parse(&self.read(&text)?.source)?))
    }

    fn load_binary(&mut self, path: &Path) -> Result<Arc<Model>, InputError> {
        let is_current = |loaded: &Loaded| loaded.model.path == path && loaded.stamps.iter().all(Stamp::is_current);
        let loaded = match self.loaded.take().filter(is_current) {
            Some(loaded) => loaded,
            None => {
                let mut stamps = vec![Stamp::of(path)];
                // A copy, because an exporter may overwrite the file while it is in use here.
                let model = Arc::new(tensorproof_onnx::load_copy(path)?);
                stamps.extend(model.external_files.iter().map(|file| Stamp::of(file)));
                Loaded { model, stamps }
            }
        };
        self.stamps.extend_from_slice(&loaded.stamps);
        Ok(self.loaded.insert(loaded).model.clone())
    }

    /// A file that is not open is watched from here on.
    fn exists(&mut self, path: &Path) -> bool {
        self.documents.contains_key(path) || self.stamps.push_mut(Stamp::of(path)).state.is_some()
    }

    fn read(&mut self, path: &Path) -> Result<Arc<Document>, InputError> {
        if !self.documents.contains_key(path) {
            self.documents.insert(path.to_owned(), Arc::new(Document::closed(tensorproof_files::read_text(path)?)));
        }
        Ok(self.documents[path].clone())
    }

    pub fn contract_document(&self) -> Option<&Document> {
        self.documents.values().find(|document| is_contract(document.path())).map(Arc::as_ref)
    }
}
