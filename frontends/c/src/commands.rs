//! Clang's compilation database, `compile_commands.json`: the C files of a project, each with its flags.

use std::path::{Path, PathBuf};

use serde::Deserialize;
use tensorproof_ir::{InputError, Source, Span};

use crate::Options;

pub struct Command {
    pub file: PathBuf,
    pub options: Options,
    /// What `-fsigned-char` or `-funsigned-char` says.
    pub is_char_signed: Option<bool>,
}

#[derive(Deserialize)]
struct Entry {
    directory: PathBuf,
    file: PathBuf,
    command: Option<String>,
    arguments: Option<Vec<String>>,
}

/// Files in other languages are left out. One that is compiled twice has the flags of its first entry.
pub fn read_commands(source: &Source) -> Result<Vec<Command>, InputError> {
    let entries: Vec<Entry> = serde_json::from_str(&source.text).map_err(|error| {
        let line: usize = source.text.split_inclusive('\n').take(error.line().saturating_sub(1)).map(str::len).sum();
        let start = source.text.floor_char_boundary(line + error.column().saturating_sub(1));
        source.error(Span { start, end: start }, format!("this is not a compilation database: {error}"))
    })?;
    let mut commands: Vec<Command> = Vec::new();
    for entry in entries.into_iter().filter(|entry| entry.file.extension().is_some_and(|suffix| suffix == "c")) {
        let folder = source.path.parent().unwrap_or(Path::new("")).join(entry.directory);
        let Some(words) = entry.arguments.or_else(|| shlex::split(&entry.command?)) else {
            return Err(InputError::new(
                &source.path,
                format!("the entry of `{}` has no whole command", entry.file.display()),
            ));
        };
        let command = command(&folder, &entry.file, &words);
        if commands.iter().all(|known| known.file != command.file) {
            commands.push(command);
        }
    }
    if commands.is_empty() { Err(InputError::new(&source.path, "it lists no C file")) } else { Ok(commands) }
}

fn command(folder: &Path, file: &Path, words: &[String]) -> Command {
    let path = |name: &Path| folder.join(name).components().collect::<PathBuf>();
    let (mut options, mut is_char_signed, mut words) = (Options::default(), None, words.iter().map(String::as_str));
    while let Some(word) = words.next() {
        let flags = ["-I", "-isystem", "-iquote", "-idirafter", "-include", "-D", "-U"];
        let flag = flags.into_iter().find(|flag| word.starts_with(flag)).unwrap_or(word);
        let mut value = || Some(&word[flag.len()..]).filter(|joined| !joined.is_empty()).or_else(|| words.next());
        match flag {
            "-I" | "-isystem" | "-iquote" | "-idirafter" => {
                options.include_dirs.extend(value().map(|folder| path(folder.as_ref())))
            }
            "-include" => options.preludes.extend(value().map(|header| path(header.as_ref()))),
            "-D" => options.defines.extend(value().map(str::to_owned)),
            "-U" => {
                let name = value();
                options.defines.retain(|define| define.split(['=', '(']).next() != name);
            }
            _ if flag.split('=').next() == Some("-fopenmp") => options.defines.push("_OPENMP=201511".into()),
            "-fsigned-char" | "-fno-unsigned-char" => is_char_signed = Some(true),
            "-funsigned-char" | "-fno-signed-char" => is_char_signed = Some(false),
            _ => {}
        }
    }
    Command { file: path(file), options, is_char_signed }
}
