//! Reads and writes ONNX models and tensors.
//!
//! Binary files and text both become the messages of `proto`, from which one routine builds and
//! checks the [`Model`].

mod export;
mod external;
mod file;
mod flaw;
mod functions;
mod import;
mod npy;
mod npz;
mod order;
mod origin;
mod proto;
mod tensor;
mod text;
mod value_file;

use std::path::Path;

use bytes::Bytes;
use prost::Message;
use tensorproof_ir::graph::Model;
use tensorproof_ir::{InputError, Source};

use crate::file::{Access, Maps};
pub use crate::npz::{read_npz, write_npz};
use crate::proto::ModelProto;
pub use crate::value_file::{read_tensor, read_value, write_absent, write_sequence, write_tensor};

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

/// The bytes of an `.onnx` file for a model that was read from `model.path` and then rewritten. Metadata and
/// doc strings come from that file, or from the model's text. External data is moved into the result.
pub fn write_model(model: &Model) -> Result<Vec<u8>, InputError> {
    encode(model, &export::model(model, original(model)?))
}

/// As [`write_model`], for a model whose initializers are as they were. Each is written as it was, so external data stays
/// in its files, which must lie beside the result too.
pub fn write_with_same_weights(model: &Model) -> Result<Vec<u8>, InputError> {
    let original = original(model)?;
    // The text parser's tensors hold places in the text, which no file may have.
    let weights = original.graph.as_ref().filter(|_| model.source.is_none()).map(|graph| graph.initializer.clone());
    let mut message = export::model(model, original);
    if let Some((graph, weights)) = message.graph.as_mut().zip(weights) {
        graph.initializer = weights;
    }
    encode(model, &message)
}

fn original(model: &Model) -> Result<ModelProto, InputError> {
    match &model.source {
        Some(source) => text::parse(source),
        None => Ok(read_message(&model.path, Access::Map, &mut Maps::new())?.0),
    }
}

fn encode(model: &Model, message: &ModelProto) -> Result<Vec<u8>, InputError> {
    if i32::try_from(message.encoded_len()).is_err() {
        return Err(InputError::new(&model.path, "the model would be larger than 2 GiB, the limit of one .onnx file"));
    }
    Ok(message.encode_to_vec())
}

fn open(path: &Path, access: Access) -> Result<Model, InputError> {
    let mut maps = Maps::new();
    let (message, source) = read_message(path, access, &mut maps)?;
    let mut model = import::model(message, path, source.as_ref(), access)?;
    model.maps.extend(maps);
    Ok(model)
}

fn read_message(path: &Path, access: Access, maps: &mut Maps) -> Result<(ModelProto, Option<Source>), InputError> {
    if path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("onnxtxt")) {
        let source = tensorproof_files::read_text(path)?;
        Ok((text::parse(&source)?, Some(source)))
    } else {
        Ok((decode_message(path, file::contents(path, access, maps)?)?, None))
    }
}

fn decode_message(path: &Path, bytes: Bytes) -> Result<ModelProto, InputError> {
    match ModelProto::decode(bytes.clone()) {
        Ok(message) if message.graph.is_some() => Ok(message),
        other => Err(file::not_a_model(path, &bytes, other.err())),
    }
}
