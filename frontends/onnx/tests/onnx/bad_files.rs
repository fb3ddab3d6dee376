use std::fs;
use std::path::Path;

use tensorproof_ir::InputError;
use tensorproof_ir::graph::Model;
use tensorproof_onnx::{decode, load, load_copy, write_model};

use crate::{HEADER, assert_refused, everything, numbers, weight};

#[test]
fn other_kinds_of_file_are_named() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("model.onnx");
    assert_refused(load(&path), "no such file");
    assert_refused(load(folder.path()), "a folder");
    for (bytes, expected) in [
        (&b""[..], "an empty file"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n", "Git LFS pointer"),
        (b"\n<!DOCTYPE html><html></html>", "HTML"),
        (b"\x02\0\0\0\0\0\0\0{}", "safetensors"),
        (b"PK\x03\x04\0\0archive/data.pkl", "PyTorch"),
        (b"\x80\x02\x8a\x0a", "pickle"),
        (b"\x14\0\0\0ORTM", ".ort format"),
        (HEADER.as_bytes(), "the extension .onnxtxt"),
        (b"hello", "not an ONNX model"),
    ] {
        fs::write(&path, bytes).unwrap();
        assert_refused(load(&path), expected);
    }
}

#[test]
fn a_model_cut_off_anywhere_is_truncated() {
    let model = crate::parse("g (float[2] x) => (float[2] y) <float[2] w = {1, 2}> { y = Add (x, w) }").unwrap();
    let bytes = write_model(&model).unwrap();
    for length in 1..bytes.len() {
        assert_refused(decode(Path::new("m.onnx"), bytes[..length].to_vec().into()), "truncated");
    }
}

#[test]
fn a_copy_outlives_its_file() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("mödel one.ONNX");
    fs::write(&path, write_model(&everything()).unwrap()).unwrap();
    let model = load_copy(&path).unwrap();
    fs::write(&path, "").unwrap();
    assert_eq!(numbers(weight(&model, "bias")), [1.0, -0.25]);
}

/// A model in `root/model` with two external bytes.
fn with_external(root: &Path, entries: &str) -> Result<Model, InputError> {
    let path = root.join("model/m.ONNXTXT");
    fs::write(&path, format!("{HEADER} g () => (w) <uint8[2] w = [{entries}]> {{}}")).unwrap();
    load(&path)
}

fn folders() -> tempfile::TempDir {
    let root = tempfile::tempdir().unwrap();
    fs::create_dir_all(root.path().join("model/data")).unwrap();
    fs::write(root.path().join("model/data/w.bin"), [1, 2, 3]).unwrap();
    fs::write(root.path().join("outside.bin"), [4, 5]).unwrap();
    root
}

#[test]
fn external_data_is_read_only_from_the_models_folder() {
    let root = folders();
    let model = with_external(root.path(), r#""location": "./data/w.bin", "offset": "1", "length": "2""#).unwrap();
    assert_eq!(numbers(weight(&model, "w")), [2.0, 3.0]);
    assert_eq!(model.external_files, [root.path().join("model/data/w.bin")]);
    fs::write(root.path().join("model/lfs.bin"), "version https://git-lfs.github.com/spec/v1").unwrap();
    let absolute = format!(r#""location": {:?}"#, root.path().join("outside.bin"));
    for (entries, expected) in [
        (r#""location": "../outside.bin""#, "outside the model's folder"),
        (&absolute, "outside the model's folder"),
        (r#""location": "gone.bin""#, "`gone.bin`, which is missing"),
        (r#""location": "data""#, "a folder"),
        (r#""location": "lfs.bin""#, "Git LFS"),
        (r#""location": "data/w.bin", "offset": "2""#, "truncated at 3 bytes"),
        (r#""location": "data/w.bin", "offset": "18446744073709551615""#, "truncated"),
        (r#""location": "data/w.bin", "offset": "-1""#, "offset `-1`"),
        (r#""location": "data/w.bin", "length": "3""#, "needs 2 bytes"),
        (r#""offset": "0""#, "names no file"),
    ] {
        assert_refused(with_external(root.path(), entries), expected);
    }
}

#[cfg(unix)]
#[test]
fn links_may_not_leave_the_folder_unless_the_model_goes_with_them() {
    use std::os::unix::fs::symlink;
    let root = folders();
    let at = |name: &str| root.path().join(name);
    symlink(at("outside.bin"), at("model/file")).unwrap();
    symlink(root.path(), at("model/up")).unwrap();
    symlink(at("model/data/w.bin"), at("model/near")).unwrap();
    assert_refused(with_external(root.path(), r#""location": "file""#), "a link to a file which is outside");
    assert_refused(with_external(root.path(), r#""location": "up/outside.bin""#), "outside");
    with_external(root.path(), r#""location": "near""#).unwrap();
    fs::create_dir(at("snapshot")).unwrap();
    symlink(at("model/m.ONNXTXT"), at("snapshot/m.onnxtxt")).unwrap();
    symlink(at("model/data/w.bin"), at("snapshot/near")).unwrap();
    assert_eq!(numbers(weight(&load(&at("snapshot/m.onnxtxt")).unwrap(), "w")), [1.0, 2.0]);
}
