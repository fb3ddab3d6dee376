//! Getting a file's bytes, and saying what a file is when it is no model.

use std::fs;
use std::io::{self, Read};
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use memmap2::Mmap;
use tensorproof_ir::InputError;
use tensorproof_ir::graph::FileMap;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    Map,
    Copy,
}

pub type Maps = Vec<Arc<dyn FileMap>>;

#[derive(Clone, Debug)]
struct Map(Arc<Mmap>);

impl AsRef<[u8]> for Map {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl FileMap for Map {
    fn release(&self, bytes: &[u8]) {
        let offset = bytes.as_ptr().addr().wrapping_sub(self.0.as_ptr().addr());
        if offset < self.0.len() && bytes.len() <= self.0.len() - offset {
            // SAFETY: the range lies in a shared, read-only map of a file, so the same bytes come back.
            #[cfg(unix)]
            unsafe { self.0.unchecked_advise_range(memmap2::UncheckedAdvice::DontNeed, offset, bytes.len()) }.ok();
        }
    }
}

/// A map that is made for the file is added to `maps`.
pub fn contents(path: &Path, access: Access, maps: &mut Maps) -> Result<Bytes, InputError> {
    read(path, access, maps).map_err(|error| InputError::unreadable(path, &error))
}

fn read(path: &Path, access: Access, maps: &mut Maps) -> io::Result<Bytes> {
    // Opening a pipe could wait for ever, and a device might never end.
    match fs::metadata(path)? {
        metadata if metadata.is_dir() => return Err(io::ErrorKind::IsADirectory.into()),
        metadata if !metadata.is_file() => return Err(io::Error::other("it is not a regular file")),
        _ => {}
    }
    let mut file = tensorproof_files::open(path)?;
    if access == Access::Map {
        // SAFETY: the map is read-only, and its bytes are only ever read as plain numbers or copied out. That
        // no other process rewrites the file meanwhile is the documented condition of `load`.
        if let Ok(map) = unsafe { Mmap::map(&file) } {
            let map = Map(map.into());
            maps.push(Arc::new(map.clone()));
            return Ok(Bytes::from_owner(map));
        }
    }
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes)?;
    Ok(bytes.into())
}

pub fn not_a_model(path: &Path, bytes: &[u8], error: Option<prost::DecodeError>) -> InputError {
    if tensorproof_files::is_lfs_pointer(bytes) {
        return tensorproof_files::lfs_pointer(path);
    }
    if let Some((what, help)) = recognise(bytes) {
        return InputError::new(path, format!("this is {what}, not an ONNX model")).with_help(help);
    }
    let starts_as_a_model = matches!(bytes, [0x08] | [0x08, 1..=64, ..]);
    match error.map(|error| error.to_string()) {
        Some(error) if error.contains("recursion limit") => {
            InputError::new(path, "subgraphs or types are nested more than about 30 deep")
        }
        Some(error) if error.contains("UTF-8") && starts_as_a_model => {
            InputError::new(path, "a name in the model is not UTF-8")
        }
        _ if starts_as_a_model => InputError::new(path, "the model is truncated or damaged")
            .with_help(format!("the file has {} bytes: compare that with the original", bytes.len())),
        _ => InputError::new(path, "this is not an ONNX model"),
    }
}

/// What a file is by its first bytes, and what to do about it.
fn recognise(bytes: &[u8]) -> Option<(&'static str, &'static str)> {
    const EXPORT: &str = "export the model to ONNX first";
    let head = String::from_utf8_lossy(&bytes[..bytes.len().min(512)]).to_lowercase();
    let head = head.trim_start_matches('\u{feff}').trim_start();
    Some(match bytes {
        [] => ("an empty file", "export or download it again"),
        [_, _, _, _, b'O', b'R', b'T', b'M', ..] => {
            ("in ONNX Runtime's .ort format", "check the .onnx file that it was converted from")
        }
        [_, _, _, _, b'T', b'F', b'L', b'3', ..] => ("a TensorFlow Lite model", EXPORT),
        [_, _, _, _, 0, 0, 0, 0, b'{', ..] => ("a safetensors file, which holds weights but no graph", EXPORT),
        [b'P', b'K', 3, 4, ..] if head.contains(".pkl") || head.contains("/data/") => {
            ("a PyTorch checkpoint", "export it with torch.onnx.export")
        }
        [b'P', b'K', 3, 4, ..] => ("a zip archive", "unpack it, or export the model in it to ONNX"),
        [0x80, 2..=5, ..] => ("a Python pickle, such as a PyTorch checkpoint", EXPORT),
        [b'G', b'G', b'U', b'F', ..] => ("a GGUF file", EXPORT),
        [0x89, b'H', b'D', b'F', ..] => ("an HDF5 file, such as a Keras model", EXPORT),
        [0x93, b'N', b'U', b'M', b'P', b'Y', ..] => ("a NumPy array", "name the model instead"),
        [0x1f, 0x8b, ..] => ("a gzip archive", "unpack it first"),
        _ if head.starts_with("<!doctype") || head.starts_with("<html") || head.starts_with("<?xml") => {
            ("an HTML or XML page", "the download probably saved a web page in place of the file")
        }
        _ if head.starts_with('<') && head.contains("opset_import") => {
            ("ONNX's text syntax", "give the file the extension .onnxtxt")
        }
        _ if head.starts_with(['{', '[']) => ("JSON", "save the model in binary form with onnx.save"),
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn released_bytes_read_the_same_and_other_memory_is_left_alone() {
        let folder = tempfile::tempdir().unwrap();
        let (path, written) = (folder.path().join("weights"), vec![7; 1 << 16]);
        fs::write(&path, &written).unwrap();
        let mut maps = Maps::new();
        let mapped = contents(&path, Access::Map, &mut maps).unwrap();
        maps[0].release(&mapped[5..40_000]);
        maps[0].release(&written);
        assert!(mapped.iter().chain(&written).all(|byte| *byte == 7));
    }
}
