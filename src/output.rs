//! Writing results. A file appears whole or not at all, and never in the place of an input.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use tensorproof_ir::InputError;

use crate::process;

/// Writes to the file, or else to standard output, which is also where the result of interrupted work goes.
pub fn deliver(file: Option<&Path>, text: &str) -> Result<(), InputError> {
    file.filter(|_| !process::was_interrupted()).map_or_else(|| print(text), |file| save(file, text.as_bytes()))
}

/// A reader that has stopped reading, as `head` does, is no error: the exit status still gives the verdict.
pub fn print(text: &str) -> Result<(), InputError> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(InputError::new(Path::new(""), format!("cannot write to standard output: {error}")))
        }
        _ => Ok(()),
    }
}

/// Makes the file's folder if it is missing.
pub fn save(path: &Path, contents: &[u8]) -> Result<(), InputError> {
    spare_inputs(path)?;
    update(path, contents)
}

/// Saves contents that hold all that the file held, so that it may be one of the inputs.
pub fn update(path: &Path, contents: &[u8]) -> Result<(), InputError> {
    let written = match fs::metadata(path) {
        // Renaming would replace a device or a pipe itself.
        Ok(old) if !old.is_file() => fs::write(path, contents),
        Ok(old) if old.permissions().readonly() => Err(io::ErrorKind::PermissionDenied.into()),
        Ok(old) => path.canonicalize().and_then(|target| replace(&target, contents, Some(old.permissions()))),
        Err(_) => path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| replace(path, contents, None)),
    };
    written.map_err(|error| InputError::new(path, format!("cannot write the file: {error}")))
}

/// Copies a file to a path where there is none yet.
pub fn copy(from: &Path, to: &Path) -> Result<(), InputError> {
    let folder = to.parent().map_or(Ok(()), fs::create_dir_all);
    let written = folder.and_then(|()| File::open(from)).and_then(|source| replace(to, source, None));
    written.map_err(|error| InputError::new(to, format!("cannot write the file: {error}")))
}

fn replace(path: &Path, mut contents: impl io::Read, permissions: Option<fs::Permissions>) -> io::Result<()> {
    let _whole_or_nothing = process::defer_interrupt().ok_or(io::ErrorKind::Interrupted)?;
    let (draft, mut file) = draft_beside(path)?;
    let written =
        io::copy(&mut contents, &mut file).and_then(|_| permissions.map_or(Ok(()), |old| file.set_permissions(old)));
    drop(file);
    written.and_then(|()| fs::rename(&draft, path)).inspect_err(|_| drop(fs::remove_file(&draft)))
}

/// Containers repeat process ids, so a name may be taken, by another run or by what a killed one left.
fn draft_beside(path: &Path) -> io::Result<(PathBuf, File)> {
    let mut number = u64::from(std::process::id());
    loop {
        let draft = path.with_file_name(format!(".tensorproof-{number}.tmp"));
        match File::create_new(&draft) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => number += 1,
            file => return Ok((draft, file?)),
        }
    }
}

/// Refuses an output that is one of the inputs, under whatever name. Saving does so too, but only after the work.
pub fn spare_inputs(output: &Path) -> Result<(), InputError> {
    if output.is_file() && tensorproof_files::is_input(output) {
        return Err(InputError::new(output, "the output would replace this input").with_help("choose another name"));
    }
    Ok(())
}

/// Refuses to replace a file that a person may have edited, unless it is empty or already holds the text.
pub fn spare_other_text(file: &Path, text: &str, help: &str) -> Result<(), InputError> {
    if file.is_file() && fs::read(file).is_ok_and(|old| !old.is_empty() && old != text.as_bytes()) {
        return Err(InputError::new(file, "the output would replace this file").with_help(help));
    }
    Ok(())
}

pub fn is_same_file(a: &Path, b: &Path) -> bool {
    a.canonicalize().is_ok_and(|a| b.canonicalize().is_ok_and(|b| a == b))
}

/// In lower case, and empty if there is none.
pub fn extension(path: &Path) -> String {
    path.extension().unwrap_or_default().to_string_lossy().to_lowercase()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_draft_that_was_left_behind_is_no_obstacle() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("report.txt");
        draft_beside(&path).unwrap();
        save(&path, b"new").unwrap();
        assert_eq!(fs::read(&path).unwrap(), b"new");
    }
}
