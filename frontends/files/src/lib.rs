//! Every input file is opened here, so that whatever writes a file can tell whether it would replace an input.

mod text;

use std::collections::BTreeSet;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use tensorproof_ir::InputError;

pub use crate::text::{decode, read_text};

pub fn open(path: &Path) -> io::Result<File> {
    mark_as_input(path);
    File::open(path)
}

/// For a file that is yet to be opened.
pub fn mark_as_input(path: &Path) {
    inputs().extend(path.canonicalize());
}

/// Whether this process has taken the file as an input, under whatever name.
pub fn is_input(path: &Path) -> bool {
    path.canonicalize().is_ok_and(|path| inputs().contains(&path))
}

fn inputs() -> MutexGuard<'static, BTreeSet<PathBuf>> {
    static INPUTS: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());
    INPUTS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Whether the bytes stand in for a file that Git LFS has not fetched.
pub fn is_lfs_pointer(bytes: &[u8]) -> bool {
    bytes.starts_with(b"version https://git-lfs")
}

pub fn lfs_pointer(path: &Path) -> InputError {
    InputError::new(path, "this is a Git LFS pointer, not the file itself").with_help("run `git lfs pull`")
}
