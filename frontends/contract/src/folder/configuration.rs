//! The JSON files that describe a model and what prepares its inputs.

use std::path::{Path, PathBuf};

use serde_json::Value;
use tensorproof_ir::{InputError, Source, Span};

use super::Reason;

pub const MODEL: &str = "config.json";
pub const TOKENIZER: &str = "tokenizer_config.json";
pub const SENTENCES: &str = "sentence_bert_config.json";
pub const GENAI: &str = "genai_config.json";
pub const PREPROCESSOR: &str = "preprocessor_config.json";
pub const PROCESSOR: &str = "processor_config.json";

/// Tokenizers without a limit on the length write 10^30.
const LARGEST_COUNT: f64 = 1e12;

pub struct Configuration {
    files: Vec<File>,
}

struct File {
    name: &'static str,
    source: Source,
    root: Value,
}

/// A file's name, and the keys that lead to a value in it, joined by dots.
pub type Key<'a> = (&'static str, &'a str);

/// A value that is not null.
pub struct Setting<'a> {
    pub value: &'a Value,
    file: &'a File,
    path: String,
}

impl Configuration {
    /// Takes each file from the nearest folder that has it, from the model's own up to `folder`.
    pub fn read(folder: &Path, model: &Path) -> Result<Self, InputError> {
        if !folder.is_dir() {
            return Err(InputError::new(folder, "there is no such folder"));
        }
        let inside = model.ancestors().skip(1).take_while(|ancestor| ancestor.starts_with(folder));
        let folders: Vec<_> = inside.chain([folder]).collect();
        let mut files = Vec::new();
        for name in [MODEL, TOKENIZER, SENTENCES, GENAI, PREPROCESSOR, PROCESSOR] {
            // A broken link must fail rather than count as absent.
            if let Some(path) =
                folders.iter().map(|place| place.join(name)).find(|path| path.symlink_metadata().is_ok())
            {
                let source = tensorproof_files::read_text(&path)?;
                files.push(File { name, root: parse(&source)?, source });
            }
        }
        Ok(Self { files })
    }

    pub fn paths(&self) -> impl Iterator<Item = &PathBuf> {
        self.files.iter().map(|file| &file.source.path)
    }

    /// The first of these that is set.
    pub(super) fn get(&self, keys: &[Key]) -> Option<Setting<'_>> {
        keys.iter().find_map(|(name, path)| {
            let file = self.files.iter().find(|file| file.name == *name)?;
            let value = path.split('.').try_fold(&file.root, |value, key| value.get(key))?;
            (!value.is_null()).then(|| Setting { value, file, path: (*path).to_owned() })
        })
    }

    /// The first of these that is a count from 1 up.
    pub(super) fn count(&self, keys: &[Key]) -> Option<(i128, Reason)> {
        keys.iter()
            .find_map(|key| self.get(&[*key]).and_then(|setting| Some((count(setting.value)?, setting.reason()))))
    }
}

pub fn count(value: &Value) -> Option<i128> {
    let number = value.as_f64().or_else(|| value.as_str()?.trim().parse().ok());
    number.filter(|count| (1.0..LARGEST_COUNT).contains(count) && count.fract() == 0.0).map(|count| count as i128)
}

impl Setting<'_> {
    pub fn reason(&self) -> Reason {
        self.reason_that(&format!("{} = {}", self.path, self.value))
    }

    /// A reason in other words, which points at this setting.
    pub fn reason_that(&self, what: &str) -> Reason {
        let text = &self.file.source.text;
        let key_at = |outer: Span, key: &str| {
            let quoted = format!("\"{key}\"");
            // Of several keys with one name, that of this table is indented least.
            let starts = text[outer.end..].match_indices(&quoted).map(|(offset, _)| outer.end + offset);
            let start = starts
                .min_by_key(|start| text[..*start].bytes().rev().take_while(|byte| b" \t".contains(byte)).count())?;
            Some(Span { start, end: start + quoted.len() })
        };
        let place = self.path.split('.').try_fold(Span::default(), key_at).map(|span| self.file.source.place(span));
        Reason { text: format!("{what} in {}", self.file.name), place }
    }
}

fn parse(source: &Source) -> Result<Value, InputError> {
    // Python writes these words, which JSON lacks. No limit is infinite, and no string that is read holds them.
    let text = source.text.replace("-Infinity", "null     ").replace("Infinity", "null    ").replace("NaN", " []");
    match serde_json::from_str(&text) {
        Ok(root @ Value::Object(_)) => Ok(root),
        Ok(_) => Err(InputError::new(&source.path, "a configuration file must hold a JSON object")),
        Err(error) => {
            let before: usize = text.split_inclusive('\n').take(error.line().saturating_sub(1)).map(str::len).sum();
            let start = (before + error.column().saturating_sub(1)).min(text.len());
            let message = error.to_string();
            let cause = message.rsplit_once(" at line ").map_or(message.as_str(), |(cause, _)| cause);
            let error = source.error(Span { start, end: start }, format!("this is not valid JSON: {cause}"));
            Err(error.with_help("repair the file, or name the model itself to check it without its folder"))
        }
    }
}
