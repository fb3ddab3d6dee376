//! `.pb` files, each with one input or output of a model.

use std::path::Path;

use bytes::Bytes;
use prost::Message;
use tensorproof_ir::graph::Type;
use tensorproof_ir::{Array, InputError};

use crate::external::ExternalData;
use crate::file::{self, Access};
use crate::proto::{ContainerProto, TensorProto};
use crate::tensor;

/// Returns the tensor with its name, which may be empty.
pub fn read_tensor(path: &Path) -> Result<(String, Array), InputError> {
    let message: TensorProto = decode(path, "tensor")?;
    if message == TensorProto::default() {
        return Err(InputError::new(path, "the file is empty, or holds no ONNX tensor"));
    }
    Ok((message.name.clone(), array(path, message)?))
}

/// Returns the name and the tensors of a value. A file does not say whether it holds a container, so its type must.
pub fn read_value(path: &Path, declared: Option<&Type>) -> Result<(String, Vec<Array>), InputError> {
    let Some(Type::Sequence(_) | Type::Optional(_)) = declared else {
        return read_tensor(path).map(|(name, array)| (name, vec![array]));
    };
    let message: ContainerProto = decode(path, "sequence or optional")?;
    let tensors = message.sequence.map_or(message.tensors, |inner| inner.tensors);
    Ok((message.name, tensors.into_iter().map(|tensor| array(path, tensor)).collect::<Result<_, _>>()?))
}

pub fn write_tensor(name: &str, array: &Array) -> Vec<u8> {
    tensor::message(name, array).encode_to_vec()
}

pub fn write_sequence(name: &str, items: &[Array]) -> Vec<u8> {
    let tensors = items.iter().map(|item| tensor::message("", item)).collect();
    ContainerProto { name: name.to_owned(), holds_tensors: true, tensors, sequence: None }.encode_to_vec()
}

/// An empty optional.
pub fn write_absent(name: &str) -> Vec<u8> {
    ContainerProto { name: name.to_owned(), ..ContainerProto::default() }.encode_to_vec()
}

/// The bytes of a file of tensors.
pub(crate) fn contents(path: &Path) -> Result<Bytes, InputError> {
    match file::contents(path, Access::Copy, &mut Vec::new())? {
        bytes if tensorproof_files::is_lfs_pointer(&bytes) => Err(tensorproof_files::lfs_pointer(path)),
        bytes => Ok(bytes),
    }
}

fn decode<M: Message + Default>(path: &Path, what: &str) -> Result<M, InputError> {
    M::decode(contents(path)?)
        .map_err(|_| InputError::new(path, format!("this is not an ONNX {what}, or it is truncated")))
}

fn array(path: &Path, message: TensorProto) -> Result<Array, InputError> {
    tensor::dense(message, &mut ExternalData::beside(path, Access::Copy))
        .map_err(|cause| InputError::new(path, format!("the tensor {cause}")))
}
