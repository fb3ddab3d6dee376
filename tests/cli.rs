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
        let path = self.0.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, contents).unwrap();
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
    folder.write("M.ONNXTXT", LOOKUP);
    assert!(folder.expect("check M.ONNXTXT", 1).stdout.contains("onnx.parser.parse_model"));
}

#[test]
fn nodes_out_of_order_are_sorted_with_a_note() {
    let folder = Folder::new();
    folder.write("m.onnxtxt", r#"<opset_import: ["" : 21]> g (float x) => (float y) { y = Neg (t) t = Abs (x) }"#);
    for line in ["check m.onnxtxt", "show m.onnxtxt"] {
        assert!(folder.expect(line, 0).stdout.contains("were sorted"), "{line}");
    }
}

#[test]
fn options_that_would_mislead_are_refused() {
    let folder = Folder::new();
    folder.write("k.c", "int same(int x) { return x; }");
    assert!(folder.expect("check k.c --range x=0..3", 2).stderr.contains("only to models"));
    assert!(folder.expect("check k.c --precision f16", 2).stderr.contains("only to models"));
    folder.expect("check k.c m.onnxtxt --range ids=0..3", 0);
    let convert = folder.expect("convert m.onnxtxt --range ids=0..3 --precision f16 -o half.onnxtxt", 2);
    assert!(convert.stderr.contains("binary, not text"));
}

#[test]
fn no_output_replaces_a_file_that_was_read() {
    let folder = Folder::new();
    folder.write("u.c", "#include \"inc.inc\"\n");
    folder.write("inc.inc", "int same(int x) { return x; }\n");
    folder.write("broken.c", "#include \"inc.inc\"\n(");
    folder.write("limits.txt", "[inputs.ids]\nrange = [0, 3]\n");
    folder.expect("check m.onnxtxt --output old.json", 1);
    for (command, file) in [
        ("check u.c", "inc.inc"),
        ("check broken.c m.onnxtxt", "inc.inc"),
        ("check m.onnxtxt --contract limits.txt", "limits.txt"),
        ("check m.onnxtxt --baseline old.json", "old.json"),
        ("compare m.onnxtxt m.onnxtxt --baseline old.json", "old.json"),
    ] {
        let before = folder.read(file);
        let refusal = folder.expect(&format!("{command} --output ./{file}"), 2).stderr;
        assert!(refusal.contains("would replace this input") && folder.read(file) == before, "{command}: {refusal}");
    }
}

#[test]
fn a_model_is_converted_to_bfloat16_though_onnx_runtime_lacks_the_kernels() {
    let folder = Folder::new();
    folder.write("t.onnxtxt", "<opset_import: [\"\": 18]> g (float[4] x) => (float[4] y) { y = Tanh(x) }");
    folder.expect("convert t.onnxtxt --range x=0..1 --precision bf16 --output b.onnx", 0);
    folder.expect("check b.onnx --range x=0..1 --runtime standard", 0);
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

#[cfg(unix)]
#[test]
fn an_interrupt_prints_what_is_known() {
    use std::io::Write;
    let folder = Folder::new();
    let mut command = folder.command("check m.onnxtxt --contract /dev/stdin --output report.json");
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut contract = child.stdin.take().unwrap();
    contract.write_all(&vec![b'\n'; 1 << 17]).unwrap();
    assert!(
        Command::new("sh").args(["-c", &format!("kill -INT {}; sleep 0.2", child.id())]).status().unwrap().success()
    );
    drop(contract);
    let ended = child.wait_with_output().unwrap();
    let report: serde_json::Value = serde_json::from_slice(&ended.stdout).unwrap();
    assert_eq!((ended.status.code(), &report["verdict"]), (Some(130), &"unknown".into()));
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

#[test]
fn no_time_at_all_proves_nothing() {
    let folder = Folder::new();
    for precision in ["", " --precision f16"] {
        let ended = folder.expect(&format!("check m.onnxtxt --range ids=0..3 --timeout 0 --format json{precision}"), 3);
        let report: Value = serde_json::from_str(&ended.stdout).unwrap();
        assert_eq!(report["tensors"]["table"]["range"], Value::Null);
    }
}

#[test]
fn a_report_on_several_models_spares_the_weights_of_each() {
    let folder = Folder::new();
    folder.write("weights.bin", [0; 16]);
    folder.write("big.onnxtxt", LOOKUP.replace("{1, 2, 3, 4}", r#"["location": "weights.bin"]"#));
    folder.expect("check big.onnxtxt --range ids=0..3", 0);
    folder.expect("check m.onnxtxt big.onnxtxt --range ids=0..3 -o weights.bin", 2);
    assert_eq!(folder.read("weights.bin"), "\0".repeat(16));
}

#[path = "cli/folders.rs"]
mod folders;
#[path = "cli/guard.rs"]
mod guard;
#[path = "cli/stored.rs"]
mod stored;

#[test]
fn each_of_many_dims_that_broadcast_gets_its_limit() {
    let (folder, count) = (Folder::new(), 112);
    let inputs: String = (1..=count).map(|k| format!(", float[d{k}] x{k}")).collect();
    let nodes: String = (1..=count).map(|k| format!("t{k} = Add (t{}, x{k})\n", k - 1)).collect();
    let graph = format!("g (float[n] t0{inputs}) => (float[?] t{count}) {{ {nodes} }}");
    folder.write("g.onnxtxt", format!(r#"<ir_version: 10, opset_import: ["" : 21]> {graph}"#));
    let contract = folder.expect("infer g.onnxtxt --range *=-1..1", 0).stdout;
    assert!(contract.contains("d112 == n"), "{contract}");
}
