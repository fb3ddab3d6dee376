//! The files of `tests/stored` are as each release read and wrote them. They must never be edited or written again.

use std::fs;
use std::path::Path;

use serde_json::Value;

use super::Folder;

fn files_of(release: &str) -> Folder {
    let (folder, stored) = (Folder::new(), Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/stored").join(release));
    for file in fs::read_dir(stored).unwrap().map(Result::unwrap) {
        fs::copy(file.path(), folder.0.path().join(file.file_name())).unwrap();
    }
    folder
}

fn json(line: &str) -> Value {
    serde_json::from_str(line).unwrap()
}

fn assert_findings_are_in_baseline(folder: &Folder, files: &str) {
    let now = folder.expect(&format!("check {files} --baseline baseline.json --format json"), 0).stdout;
    let fingerprints =
        |text: &str| Vec::from_iter(text.lines().map(|line| json(line)["findings"][0]["fingerprint"].clone()));
    assert_eq!(fingerprints(&now), fingerprints(&folder.read("baseline.json")));
}

#[test]
fn the_files_of_the_first_release_still_open() {
    let folder = files_of("0.1");
    let report = json(&folder.expect("check step.onnxtxt --contract every-key.toml --format json", 0).stdout);
    assert_eq!(report["tensors"]["ids"]["range"], json("[0, 4]"));
    assert_eq!(report["tensors"]["gains"]["range"], json("[0.0, 2.0]"));
    assert_eq!(report["waived"][0]["reason"], "the tokenizer never gives 4");

    assert_findings_are_in_baseline(&folder, "lookup.onnxtxt ratio.c");

    let stop = folder.expect("run lookup.onnxtxt --inputs lookup-1-index.npz", 1).stderr;
    assert!(stop.starts_with("error[index] at /embed/Gather: index 4 "), "{stop}");
}

#[test]
fn the_files_of_the_second_release_still_open() {
    let folder = files_of("0.2");
    let report = json(&folder.expect("check rows.onnxtxt --contract new-keys.toml --format json", 0).stdout);
    assert_eq!(report["tensors"]["rate"]["range"], json("[8000, 16000]"));
    assert_eq!(report["tensors"]["older"]["may_be_nan"], true);
    assert_eq!(report["summary"]["depends"]["proved"], 3);
    assert_eq!(json(&folder.expect("check copy.c --format json", 0).stdout)["functions"][0]["verdict"], "proved");

    assert_findings_are_in_baseline(&folder, "centre.onnxtxt");

    for witness in ["centre-1-depends.npz", "centre-1-depends-other.npz"] {
        folder.expect(&format!("run centre.onnxtxt --inputs {witness}"), 0);
    }
}
