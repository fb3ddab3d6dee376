//! NumPy's `.npz`: a zip archive with one `.npy` file for each array.

use std::io::{self, Cursor, Write};
use std::path::Path;

use tensorproof_ir::{Array, DType, InputError};
use zip::write::SimpleFileOptions;
use zip::{ZipArchive, ZipWriter};

use crate::{npy, value_file};

/// NumPy saves the types that it lacks, such as `bfloat16`, as bare bytes: `dtype_of` names them.
pub fn read_npz(path: &Path, dtype_of: &dyn Fn(&str) -> Option<DType>) -> Result<Vec<(String, Array)>, InputError> {
    let bytes = value_file::contents(path)?;
    let mut archive = ZipArchive::new(Cursor::new(&bytes[..])).map_err(|_| not_an_archive(path, &bytes))?;
    let damaged = |error| InputError::new(path, format!("this is not a readable .npz file: {error}"));
    let mut arrays = Vec::new();
    for position in 0..archive.len() {
        let mut entry = archive.by_index(position).map_err(damaged)?;
        let name = entry.name().strip_suffix(".npy").unwrap_or(entry.name()).to_owned();
        let array = npy::read(&mut entry, dtype_of(&name));
        let array = array.map_err(|cause| InputError::new(path, format!("the array `{name}` {cause}")))?;
        arrays.push((name, array));
    }
    Ok(arrays)
}

fn not_an_archive(path: &Path, bytes: &[u8]) -> InputError {
    let cause = match bytes {
        [] => "the file is empty",
        [b'P', b'K', ..] => "the .npz file is truncated or damaged",
        _ if bytes.starts_with(npy::MAGIC) => "this is a .npy file, which does not name its input",
        _ => "this is not an .npz file",
    };
    InputError::new(path, cause).with_help(r#"numpy.savez("inputs.npz", NAME=array) writes one"#)
}

/// The bytes of a compressed `.npz` file. Equal arrays give equal bytes.
pub fn write_npz(arrays: &[(String, Array)]) -> io::Result<Vec<u8>> {
    let mut archive = ZipWriter::new(Cursor::new(Vec::new()));
    for (name, array) in arrays {
        let contents = npy::write(array);
        let options = SimpleFileOptions::default().compression_level(Some(1)).large_file(contents.len() >= 1 << 31);
        archive.start_file(format!("{name}.npy"), options)?;
        archive.write_all(&contents)?;
    }
    Ok(archive.finish()?.into_inner())
}
