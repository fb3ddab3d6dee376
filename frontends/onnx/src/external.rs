//! Weights in files beside the model. No path or link may lead out of the model's folder.

use std::path::{Component, Path, PathBuf};

use bytes::Bytes;
use rustc_hash::FxHashMap;

use crate::file::{self, Access, Maps};
use crate::proto::KeyValue;

pub struct ExternalData<'a> {
    model: &'a Path,
    access: Access,
    by_location: FxHashMap<String, Bytes>,
    /// Each file that was read, as named from the model's path.
    pub files: Vec<PathBuf>,
    pub maps: Maps,
}

impl<'a> ExternalData<'a> {
    pub fn beside(model: &'a Path, access: Access) -> Self {
        Self { model, access, by_location: FxHashMap::default(), files: Vec::new(), maps: Maps::new() }
    }

    /// The bytes of a tensor that needs `needed` of them. An error continues the sentence "the tensor …".
    pub fn bytes(&mut self, entries: &[KeyValue], needed: usize) -> Result<Bytes, String> {
        let entry = |key: &str| entries.iter().rfind(|entry| entry.key == key).map(|entry| entry.value.as_str());
        let number = |key: &str| {
            let parse = |text: &str| text.parse::<usize>().map_err(|_| format!("has the external {key} `{text}`"));
            entry(key).map(parse).transpose()
        };
        let location = entry("location").ok_or("is external but names no file")?;
        let offset = number("offset")?.unwrap_or(0);
        if let Some(length) = number("length")?.filter(|length| ![0, needed].contains(length)) {
            return Err(format!("needs {needed} bytes, but its external data has the length {length}"));
        }
        if !self.by_location.contains_key(location) {
            let contents = self.open(location).map_err(|cause| format!("has its data in `{location}`, {cause}"))?;
            self.by_location.insert(location.to_owned(), contents);
        }
        let contents = &self.by_location[location];
        match offset.checked_add(needed).filter(|end| *end <= contents.len()) {
            Some(end) => Ok(contents.slice(offset..end)),
            None => Err(format!(
                "needs {needed} bytes at offset {offset} of `{location}`, which is truncated at {} bytes",
                contents.len()
            )),
        }
    }

    fn open(&mut self, location: &str) -> Result<Bytes, String> {
        const OUTSIDE: &str = "which is outside the model's folder";
        let relative = Path::new(location);
        if !relative.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir)) {
            return Err(OUTSIDE.into());
        }
        let folder = self.model.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
        let path = folder.join(relative);
        let target = path.canonicalize().map_err(|_| "which is missing: copy it next to the model")?;
        // Download caches link the model and its data into one store, so the folder of the model's own target counts.
        let store = self.model.canonicalize().ok().and_then(|model| Some(model.parent()?.to_owned()));
        if ![folder.canonicalize().ok(), store].iter().flatten().any(|folder| target.starts_with(folder)) {
            return Err(format!("a link to a file {OUTSIDE}"));
        }
        let contents =
            file::contents(&target, self.access, &mut self.maps).map_err(|error| format!("but {}", error.cause))?;
        if tensorproof_files::is_lfs_pointer(&contents) {
            return Err("which is a Git LFS pointer: run `git lfs pull`".into());
        }
        self.files.push(path);
        Ok(contents)
    }
}
