use std::io::{Cursor, Write};

use tempfile::NamedTempFile;
use tensorproof_ir::graph::Type;
use tensorproof_ir::{Array, DType, InputError, Scalar};
use tensorproof_onnx::{read_npz, read_tensor, read_value, write_npz, write_sequence, write_tensor};

use crate::{assert_refused, numbers};

fn file(bytes: &[u8]) -> NamedTempFile {
    let mut file = NamedTempFile::new().unwrap();
    file.write_all(bytes).unwrap();
    file
}

#[test]
fn every_type_survives_both_formats() {
    let mut arrays = vec![("../é".to_owned(), Array::from_strings(vec![2], vec!["né".into(), Vec::new()]).unwrap())];
    for &dtype in DType::ALL {
        for shape in [vec![], vec![0, 2], vec![1, 5]] {
            let array = Array::from_fn(dtype, shape, |index| Scalar::Int(index as i128 - 1));
            assert_eq!(read_tensor(file(&write_tensor("x", &array)).path()).unwrap(), ("x".into(), array.clone()));
            arrays.push((format!("{dtype}{:?}", array.shape()), array));
        }
    }
    let dtype_of = |name: &str| arrays.iter().find(|(key, _)| key == name).map(|(_, array)| array.dtype());
    assert_eq!(read_npz(file(&write_npz(&arrays).unwrap()).path(), &dtype_of).unwrap(), arrays);
}

#[test]
fn a_sequence_survives() {
    let items = vec![Array::ints(&[1]), Array::ints(&[2, 3])];
    let declared = Type::Sequence(Box::new(Type::Other));
    assert_eq!(read_value(file(&write_sequence("s", &items)).path(), Some(&declared)).unwrap(), ("s".into(), items));
}

fn stored(descr: &str, order: &str, shape: &str, data: &[u8]) -> Result<Array, InputError> {
    let header = format!("{{'descr': '{descr}', 'fortran_order': {order}, 'shape': {shape}, }}\n");
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    let options = zip::write::SimpleFileOptions::default().compression_method(zip::CompressionMethod::Stored);
    archive.start_file("x.npy", options).unwrap();
    archive.write_all(&[b"\x93NUMPY\x01\0", &[header.len() as u8, 0][..], header.as_bytes(), data].concat()).unwrap();
    read_npz(file(&archive.finish().unwrap().into_inner()).path(), &|_| None).map(|mut arrays| arrays.remove(0).1)
}

#[test]
fn numpy_may_use_either_order_of_bytes_and_of_axes() {
    assert_eq!(numbers(&stored(">i2", "False", "(2,)", &[0, 1, 1, 0]).unwrap()), [1.0, 256.0]);
    assert_eq!(numbers(&stored("|u1", "True", "(2, 3)", &[1, 4, 2, 5, 3, 6]).unwrap()), [1.0, 2.0, 3.0, 4.0, 5.0, 6.0]);
}

#[test]
fn damaged_arrays_are_refused() {
    assert_refused(stored("<f4", "False", "(1000000000,)", &[0; 4]), "`x` is truncated");
    assert_refused(stored("<f4", "False", "(1000000000000,)", &[]), "larger than");
    assert_refused(stored("|u1", "False", "(1,)", &[0; 2]), "more data");
    assert_refused(stored("|O", "False", "(1,)", &[]), "element type `O`");
}

#[test]
fn other_kinds_of_file_are_named() {
    let (archive, pointer) = (write_npz(&[("x".into(), Array::ints(&[1]))]).unwrap(), b"version https://git-lfs");
    for (bytes, expected) in [
        (&b""[..], "empty"),
        (pointer, "Git LFS pointer"),
        (&archive[..archive.len() / 2], "truncated"),
        (b"\x93NUMPY\x01\0", "a .npy file"),
        (b"text", "not an .npz file"),
    ] {
        assert_refused(read_npz(file(bytes).path(), &|_| None), expected);
    }
    assert_refused(read_tensor(file(b"").path()), "empty");
    assert_refused(read_tensor(file(pointer).path()), "Git LFS pointer");
}
