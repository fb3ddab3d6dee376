//! The binary as users and scripts meet it: exit statuses, streams and files.

use std::fs;
use std::process::{Command, Stdio};

use serde_json::Value;
use tempfile::TempDir;
use tensorproof_ir::Array;

const LOOKUP: &str = r#"<ir_version: 10, opset_import: ["" : 21]>
lookup (int64[batch] ids) => (float[batch] rows) <float[4] table = {1, 2, 3, 4}> {
    ["../embed/Gather"] rows = Gather (table, ids)
}"#;

struct Folder(TempDir);

struct Ended {
    status: i32,
    stdout: String,
    stderr: String,
}

impl Folder {
    fn new() -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        folder.write("m.onnxtxt", LOOKUP);
        folder
    }

    fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::write(self.0.path().join(name), contents).unwrap();
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.0.path().join(name)).unwrap()
    }

    /// An underscore in a word stands for a space.
    fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_tensorproof"));
        command.args(line.split(' ').map(|word| word.replace('_', " "))).current_dir(self.0.path());
        command
    }

    #[track_caller]
    fn expect(&self, line: &str, status: i32) -> Ended {
        let ended = finish(&mut self.command(line));
        assert_eq!(ended.status, status, "{line}\n{}{}", ended.stdout, ended.stderr);
        ended
    }
}

fn finish(command: &mut Command) -> Ended {
    let output = command.output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Ended { status: output.status.code().unwrap(), stdout: text(output.stdout), stderr: text(output.stderr) }
}

#[test]
fn the_exit_status_is_the_worst_of_all_files() {
    let folder = Folder::new();
    folder.write("new.onnxtxt", LOOKUP.replace("= Gather", "= vendor.Novel"));
    folder.write("empty.onnx", "");
    let proved = folder.expect("check m.onnxtxt --range ids=0..3", 0);
    assert!(proved.stdout.starts_with("proved") && proved.stderr.is_empty());
    folder.expect("check new.onnxtxt", 3);
    folder.expect("check new.onnxtxt m.onnxtxt", 1);
    let mixed = folder.expect("check m.onnxtxt empty.onnx new.onnxtxt --format json", 2);
    assert_eq!(mixed.stdout.lines().count(), 2);
    assert!(mixed.stderr.contains("empty file") && mixed.stderr.contains("empty.onnx"));
    for usage in ["check", "check m.onnxtxt --dim batch", "check m.onnxtxt --jobs 0", "check m.onnxtxt --timeout soon"]
    {
        assert_eq!(folder.expect(usage, 2).stdout, "");
    }
}

#[test]
fn files_as_people_save_them_give_the_same_report() {
    let folder = Folder::new();
    let utf16 = |text: &str| {
        Vec::from_iter(format!("\u{feff}{}", text.replace('\n', "\r\n")).encode_utf16().flat_map(u16::to_le_bytes))
    };
    folder.write("mön modèle.ONNXTXT", utf16(LOOKUP));
    folder.write("mön modèle.contract.toml", utf16("[inputs.ids]\n\trange = [0.0, 3.0]\n"));
    let tensors = |line| serde_json::from_str::<Value>(&folder.expect(line, 0).stdout).unwrap()["tensors"].clone();
    assert_eq!(
        tensors("check mön_modèle.ONNXTXT --format json"),
        tensors("check m.onnxtxt --range ids=0..3 --format json")
    );
}

#[test]
fn a_witness_is_saved_and_fails_again_under_run() {
    let folder = Folder::new();
    assert_eq!(folder.expect("check m.onnxtxt m.onnxtxt --witness-dir out/w --output out/report.JSON", 1).stdout, "");
    let witness = |line| serde_json::from_str::<Value>(line).unwrap()["findings"][0]["witness"].clone();
    let report = folder.read("out/report.JSON");
    assert_eq!(Vec::from_iter(report.lines().map(witness)), ["out/w/m-1-index.npz", "out/w/m-2-index.npz"]);
    assert!(
        folder
            .expect("run m.onnxtxt --inputs out/w/m-1-index.npz", 1)
            .stderr
            .contains("error[index] at ../embed/Gather")
    );
}

#[test]
fn run_reads_and_writes_tensor_files() {
    let folder = Folder::new();
    assert!(folder.expect("run m.onnxtxt --inputs .", 2).stderr.contains("the input `ids` is missing"));
    folder.write("input_0.pb", tensorproof_onnx::write_tensor("", &Array::ints(&[3, 0])));
    assert_eq!(folder.expect("run m.onnxtxt --inputs .", 0).stdout, "rows: float32[2] {4.0, 1.0}\n");
    folder.expect("run m.onnxtxt --inputs . --outputs results", 0);
    let written = tensorproof_onnx::read_tensor(&folder.0.path().join("results/output_0.pb")).unwrap();
    assert_eq!(written, ("rows".into(), Array::floats(&[4.0, 1.0])));
}

#[test]
fn check_proves_what_infer_saves() {
    let folder = Folder::new();
    folder.expect("infer m.onnxtxt --dim batch=1..8 --output m.contract.toml", 0);
    let contract = folder.read("m.contract.toml");
    assert!(contract.contains("batch = [1, 8]") && contract.contains("# Needed by ../embed/Gather"), "{contract}");
    folder.expect("check m.onnxtxt", 0);
    let wider = folder.expect("check m.onnxtxt --range ids=0..4", 1).stdout;
    assert!(wider.contains("infer m.onnxtxt --contract m.contract.toml --range ids=0..4 --output"), "{wider}");
    folder.expect("infer m.onnxtxt --contract m.contract.toml --output m.contract.toml", 0);
    assert!(folder.expect("infer m.onnxtxt --output m.contract.toml", 2).stderr.contains("would replace"));
    assert_eq!(folder.read("m.contract.toml"), contract);
}

#[test]
fn infer_says_why_no_contract_helps() {
    let folder = Folder::new();
    folder.write("new.onnxtxt", LOOKUP.replace("= Gather", "= vendor.Novel"));
    assert!(folder.expect("infer new.onnxtxt", 3).stdout.starts_with("# This contract does not prove new.onnxtxt"));
}

#[test]
fn no_output_replaces_an_input() {
    let folder = Folder::new();
    folder.write("other.onnxtxt", LOOKUP);
    for line in ["check m.onnxtxt -o ./m.onnxtxt", "check -o m.onnxtxt other.onnxtxt", "infer m.onnxtxt -o m.onnxtxt"] {
        assert!(folder.expect(line, 2).stderr.contains("would replace"));
        assert_eq!(folder.read("m.onnxtxt"), LOOKUP);
    }
    folder.write("report.txt", "old");
    folder.expect("check gone.onnx -o report.txt", 2);
    assert_eq!(folder.read("report.txt"), "old");
    assert_eq!(fs::read_dir(folder.0.path()).unwrap().count(), 3);
}

#[test]
fn a_closed_pipe_leaves_the_verdict() {
    let (folder, (reader, writer)) = (Folder::new(), std::io::pipe().unwrap());
    drop(reader);
    let ended = finish(folder.command("check m.onnxtxt").stdout(writer));
    assert_eq!((ended.status, ended.stderr.as_str()), (1, ""));
}

#[cfg(target_os = "linux")]
#[test]
fn a_full_disk_is_an_error() {
    let folder = Folder::new();
    let ended =
        finish(folder.command("check m.onnxtxt").stdout(fs::File::options().write(true).open("/dev/full").unwrap()));
    assert!(ended.status == 2 && ended.stderr.contains("No space left"), "{}", ended.stderr);
}

#[cfg(unix)]
#[test]
fn an_interrupt_leaves_no_report() {
    use std::io::Write;
    let folder = Folder::new();
    let mut command = folder.command("check m.onnxtxt --contract /dev/stdin --output report.json");
    let mut child = command.stdin(Stdio::piped()).spawn().unwrap();
    // More than a pipe holds, so the check is under way when this returns, and then waits for the rest.
    let mut contract = child.stdin.take().unwrap();
    contract.write_all(&vec![b'\n'; 1 << 21]).unwrap();
    assert!(Command::new("sh").args(["-c", &format!("kill -TERM {}", child.id())]).status().unwrap().success());
    assert_ne!(child.wait().unwrap().code(), Some(0));
    assert_eq!(fs::read_dir(folder.0.path()).unwrap().count(), 1);
}

#[test]
fn help_has_examples_and_completions_know_the_options() {
    let folder = Folder::new();
    for line in ["--help", "check --help", "infer --help", "run --help"] {
        assert!(folder.expect(line, 0).stdout.contains("Examples:"));
    }
    assert!(folder.expect("completions bash", 0).stdout.contains("--witness-dir"));
    assert!(folder.expect("check m.onnxtxt --color always", 1).stdout.contains('\u{1b}'));
}
