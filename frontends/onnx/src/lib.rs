//! Reads and writes ONNX models and tensors.
//!
//! Binary files and text both become the messages of `proto`, from which one routine builds and
//! checks the [`Model`].

mod external;
mod file;
mod functions;
mod import;
mod npy;
mod npz;
mod order;
mod proto;
mod tensor;
mod text;

use std::path::Path;

use bytes::Bytes;
use prost::Message;
use tensorproof_ir::graph::Model;
use tensorproof_ir::{Array, InputError, Source};

use crate::external::ExternalData;
use crate::file::Access;
pub use crate::npz::{read_npz, write_npz};
use crate::proto::{ModelProto, TensorProto};

/// Reads a binary or `.onnxtxt` model. Its weights stay in memory maps of its files.
pub fn load(path: &Path) -> Result<Model, InputError> {
    open(path, Access::Map)
}

/// Like [`load`], for a long-lived process: the model is a copy, so its files may change meanwhile.
pub fn load_copy(path: &Path) -> Result<Model, InputError> {
    open(path, Access::Copy)
}

/// Reads a model in ONNX's text syntax.
pub fn parse(source: &Source) -> Result<Model, InputError> {
    import::model(text::parse(source)?, &source.path, Some(source), Access::Copy)
}

/// Reads a binary model from memory. External data is looked for beside `path`.
pub fn decode(path: &Path, bytes: Bytes) -> Result<Model, InputError> {
    import::model(decode_message(path, bytes)?, path, None, Access::Copy)
}

/// Reads a `TensorProto` file, and returns the tensor with its name, which may be empty.
pub fn read_tensor(path: &Path) -> Result<(String, Array), InputError> {
    let mut message = TensorProto::decode(file::contents(path, Access::Copy)?)
        .map_err(|_| InputError::new(path, "this is not an ONNX tensor, or it is cut short"))?;
    let name = std::mem::take(&mut message.name);
    let array = tensor::dense(message, &mut ExternalData::beside(path, Access::Copy));
    Ok((name, array.map_err(|cause| InputError::new(path, format!("the tensor {cause}")))?))
}

/// The bytes of a `TensorProto` file.
pub fn write_tensor(name: &str, array: &Array) -> Vec<u8> {
    tensor::message(name, array).encode_to_vec()
}

fn open(path: &Path, access: Access) -> Result<Model, InputError> {
    let (message, source) = read_message(path, access)?;
    import::model(message, path, source.as_ref(), access)
}

fn read_message(path: &Path, access: Access) -> Result<(ModelProto, Option<Source>), InputError> {
    if path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("onnxtxt")) {
        let source = Source::read(path)?;
        Ok((text::parse(&source)?, Some(source)))
    } else {
        Ok((decode_message(path, file::contents(path, access)?)?, None))
    }
}

fn decode_message(path: &Path, bytes: Bytes) -> Result<ModelProto, InputError> {
    match ModelProto::decode(bytes.clone()) {
        Ok(message) if message.graph.is_some() => Ok(message),
        other => Err(file::not_a_model(path, &bytes, other.err())),
    }
}
