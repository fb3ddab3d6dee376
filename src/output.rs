//! Writing results. A file appears whole or not at all, and never in the place of an input.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;
use tensorproof_ir::InputError;
use tensorproof_limits::Deadline;

use crate::process;

/// The bytes that are written between two looks at the deadline.
const CHUNK: usize = 1 << 20;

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
    // Renaming would replace a device or a pipe itself.
    if fs::metadata(path).is_ok_and(|old| !old.is_file()) {
        return fs::write(path, contents).map_err(cannot_write(path));
    }
    replace(path, |file| file.write_all(contents)).map_err(cannot_write(path))
}

/// Copies a file to a path where there is none yet.
pub fn copy(from: &Path, to: &Path) -> Result<(), InputError> {
    replace(to, |file| io::copy(&mut File::open(from)?, file).map(drop)).map_err(cannot_write(to))
}

/// For files that only make sense together: none replaces an old one unless all are written in time.
pub fn save_all(files: &[(PathBuf, &[u8])], deadline: &Deadline) -> Result<(), InputError> {
    let (_whole_or_nothing, mut drafts) = (process::defer_interrupt(), Vec::new());
    for (path, contents) in files {
        spare_inputs(path)?;
        let fill = |file: &mut File| {
            contents.chunks(CHUNK).try_for_each(|chunk| match deadline.has_passed() {
                true => Err(io::ErrorKind::TimedOut.into()),
                false => file.write_all(chunk),
            })
        };
        drafts.push(Draft::of(path, fill).map_err(cannot_write(path))?);
    }
    drafts.into_iter().zip(files).try_for_each(|(draft, (path, _))| draft.keep().map_err(cannot_write(path)))
}

fn replace(path: &Path, fill: impl FnOnce(&mut File) -> io::Result<()>) -> io::Result<()> {
    let _whole_or_nothing = process::defer_interrupt().ok_or(io::ErrorKind::Interrupted)?;
    Draft::of(path, fill)?.keep()
}

fn cannot_write(path: &Path) -> impl Fn(io::Error) -> InputError {
    move |error| InputError::new(path, format!("cannot write the file: {error}"))
}

/// A file beside the one that it is to replace. It is deleted unless it is kept.
struct Draft {
    file: NamedTempFile,
    target: PathBuf,
}

impl Draft {
    fn of(path: &Path, fill: impl FnOnce(&mut File) -> io::Result<()>) -> io::Result<Self> {
        let old = fs::metadata(path).ok();
        let target = match &old {
            Some(old) if !old.is_file() => return Err(io::Error::other("something else has its name")),
            Some(old) if old.permissions().readonly() => return Err(io::ErrorKind::PermissionDenied.into()),
            Some(_) => path.canonicalize()?,
            None => std::path::absolute(path)?,
        };
        let folder = target.parent().unwrap_or(&target);
        fs::create_dir_all(folder)?;
        // Created this way, it has the permissions of any new file, and not those of a secret.
        let mut file =
            tempfile::Builder::new().prefix(".tensorproof-").make_in(folder, |name| File::create_new(name))?;
        fill(file.as_file_mut())?;
        old.map_or(Ok(()), |old| file.as_file().set_permissions(old.permissions()))?;
        Ok(Self { file, target })
    }

    fn keep(self) -> io::Result<()> {
        Ok(self.file.persist(self.target).map(drop)?)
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
    fn files_that_belong_together_are_replaced_together_or_not_at_all() {
        let folder = tempfile::tempdir().unwrap();
        let [first, second] = ["first", "second"].map(|name| folder.path().join(name));
        let files = [(first.clone(), &b"new"[..]), (second.clone(), b"new")];
        save(&first, b"old").unwrap();
        fs::create_dir(&second).unwrap();
        assert!(save_all(&files, &Deadline::default()).is_err());
        assert_eq!((fs::read(&first).unwrap(), fs::read_dir(&folder).unwrap().count()), (b"old".to_vec(), 2));
        fs::remove_dir(&second).unwrap();
        save_all(&files, &Deadline::default()).unwrap();
        assert_eq!([first, second].map(|path| fs::read(path).unwrap()), [b"new"; 2]);
    }
}
