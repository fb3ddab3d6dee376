//! The server against an editor in memory and an analysis that knows one rule: `n` must not exceed 8.

use std::sync::Arc;
use std::time::Duration;

use lsp_server::{Connection, Message, Notification, Request};
use serde_json::{Value, json};
use tempfile::TempDir;
use tensorproof_ir::report::{Finding, ModelFacts, Report, Restriction, Role, TensorFacts};
use tensorproof_ir::{DType, InputError, Rule, Scalar, Status};
use tensorproof_limits::Deadline;

use crate::{Subject, server};

const CONTRACT: &str = "m.contract.toml";
const MODEL: &str = "<opset_import: [\"\": 21]>\ng (float[n] x) => (float[n] y) {\n  y = Relu(x)\n}\n";
/// A size at which the analysis runs until it is cancelled, and one at which it panics.
const ENDLESS: i128 = 1000;
const FATAL: i128 = 2000;

fn analysis(subject: Subject, deadline: &Deadline) -> Result<Report, InputError> {
    let Subject::Model(model, contract) = subject else { return Ok(Report::default()) };
    let largest = contract.dim_range("n").high();
    assert_ne!(largest, Some(FATAL));
    while largest == Some(ENDLESS) && !deadline.has_passed() {
        std::thread::sleep(Duration::from_millis(1));
    }
    let y = TensorFacts {
        name: "y".into(),
        role: Role::Output,
        dtype: Some(DType::F32),
        shape: model.graph.inputs[0].input_shape(),
        range: Some((Scalar::Float(0.0), Scalar::Float(1.0))),
        may_be_nan: false,
        error: None,
        depth: Some(1),
        span: None,
    };
    let mut report =
        Report { model: Some(ModelFacts { tensors: vec![y], ..ModelFacts::default() }), ..Report::default() };
    if largest.is_none_or(|largest| largest > 8) {
        let mut finding = Finding::new(Rule::Shape, Status::Violated, model.site(&model.graph.nodes[0]), "too long");
        finding.restrictions = vec![Restriction::Dim { name: "n".into(), low: None, high: Some(8) }];
        report.add(finding);
    }
    Ok(report)
}

struct Editor {
    connection: Connection,
    folder: TempDir,
    version: i32,
}

impl Editor {
    fn new() -> Self {
        let (connection, server) = Connection::memory();
        std::thread::spawn(|| server::run(server, Arc::new(analysis)));
        let editor = Self { connection, folder: TempDir::new().unwrap(), version: 0 };
        editor.save("m.onnxtxt", MODEL);
        editor.call(
            "initialize",
            json!({"capabilities": {"workspace": {"workspaceEdit": {"resourceOperations": ["create"]}}}}),
        );
        editor.notify("initialized", json!({}));
        editor
    }

    fn save(&self, name: &str, text: &str) {
        std::fs::write(self.folder.path().join(name), text).unwrap();
    }

    fn uri(&self, name: &str) -> String {
        tensorproof_render::text::uri(&self.folder.path().join(name))
    }

    fn notify(&self, method: &str, params: Value) {
        self.connection.sender.send(Notification::new(method.into(), params).into()).unwrap();
    }

    fn receive<T>(&self, wanted: impl Fn(Message) -> Option<T>) -> T {
        std::iter::repeat_with(|| self.connection.receiver.recv_timeout(Duration::from_secs(30)).unwrap())
            .find_map(wanted)
            .unwrap()
    }

    fn call(&self, method: &str, params: Value) -> Value {
        self.connection.sender.send(Request::new(1.into(), method.into(), params).into()).unwrap();
        self.receive(|message| {
            if let Message::Response(response) = message { Some(response.response_result.unwrap()) } else { None }
        })
    }

    fn ask(&self, question: &str, name: &str, line: usize, character: usize) -> Value {
        let position = json!({"line": line, "character": character});
        let range = json!({"start": position, "end": position});
        let params = json!({"textDocument": {"uri": self.uri(name)}, "position": position, "range": range});
        self.call(&format!("textDocument/{question}"), params)
    }

    fn type_in(&mut self, name: &str, text: &str) {
        self.version += 1;
        let method = if self.version == 1 { "textDocument/didOpen" } else { "textDocument/didChange" };
        let document = json!({"uri": self.uri(name), "version": self.version, "text": text});
        self.notify(method, json!({"textDocument": document, "contentChanges": [{"text": text}]}));
    }

    /// The next diagnostics, which must be those of the latest text.
    fn diagnostics(&self) -> Value {
        let params =
            self.receive(|message| if let Message::Notification(sent) = message { Some(sent.params) } else { None });
        assert_eq!(params["version"], self.version);
        params["diagnostics"].clone()
    }
}

#[test]
fn a_finding_stands_on_the_dim_at_fault_and_offers_fixes() {
    let mut editor = Editor::new();
    editor.type_in(CONTRACT, "# 😀\r\n[dims]\r\nn = [1, 9] # long\r\n");
    assert_eq!(editor.diagnostics()[0]["range"]["start"], json!({"line": 2, "character": 4}));
    let actions = editor.ask("codeAction", CONTRACT, 2, 0);
    let new_text =
        |action: usize| actions[action]["edit"]["changes"][editor.uri(CONTRACT)][0]["newText"].as_str().unwrap();
    assert_eq!(new_text(0), "n = [1, 8] # long\r\n");
    assert!(new_text(1).contains("[[waive]]\r\nrule = \"shape\"\r\nnode = \"y\""));
    assert_eq!(editor.ask("codeAction", CONTRACT, 0, 0), json!([]));
}

#[test]
fn a_model_in_text_gets_hints_and_a_fix_that_creates_its_contract() {
    let mut editor = Editor::new();
    editor.type_in("m.onnxtxt", MODEL);
    assert_eq!(editor.diagnostics()[0]["range"]["start"]["line"], 2);
    assert_eq!(editor.ask("inlayHint", "m.onnxtxt", 2, 0)[0]["label"], "float32[n] in [0, 1]");
    assert_eq!(editor.ask("definition", "m.onnxtxt", 2, 11)["range"]["start"]["line"], 1);
    let changes = &editor.ask("codeAction", "m.onnxtxt", 2, 0)[0]["edit"]["documentChanges"];
    assert_eq!(changes[0], json!({"kind": "create", "uri": editor.uri(CONTRACT)}));
    editor.save(CONTRACT, changes[1]["edits"][0]["newText"].as_str().unwrap());
    assert_eq!(editor.diagnostics(), json!([]));
}

#[test]
fn an_extension_may_be_in_upper_case() {
    let mut editor = Editor::new();
    editor.type_in("open.ONNXTXT", MODEL);
    assert_eq!(editor.diagnostics()[0]["code"], "shape");
    editor.save("saved.ONNXTXT", MODEL);
    editor.type_in("saved.contract.toml", "dims.n = 9");
    assert_eq!(editor.diagnostics()[0]["code"], "shape");
}

#[test]
fn a_change_of_the_model_on_disk_is_noticed() {
    let mut editor = Editor::new();
    editor.type_in(CONTRACT, "dims.n = 4");
    assert_eq!(editor.diagnostics(), json!([]));
    editor.save("m.onnxtxt", &MODEL.replace("[n]", "[length]"));
    assert!(editor.diagnostics()[0]["message"].as_str().unwrap().contains("`length`"));
}

#[test]
fn stale_work_is_cancelled_and_never_published() {
    let mut editor = Editor::new();
    editor.type_in(CONTRACT, &format!("dims.n = {ENDLESS}"));
    editor.type_in(CONTRACT, "dims.n = 4");
    assert_eq!(editor.diagnostics(), json!([]));
}

#[test]
fn a_crash_of_the_analysis_does_not_end_the_server() {
    let mut editor = Editor::new();
    editor.type_in(CONTRACT, &format!("dims.n = {FATAL}"));
    assert_eq!(editor.diagnostics()[0]["message"], "the analysis crashed");
    editor.type_in(CONTRACT, "dims.n = 4");
    assert_eq!(editor.diagnostics(), json!([]));
}

#[test]
fn every_question_is_answered_at_every_keystroke() {
    let text = "require = [\"n % 2 == 0\"] # é😀\n[dims]\nn = [2, 8]\n[outputs.\"y\"]\nrange = [0, 1]\n";
    let mut editor = Editor::new();
    for (end, _) in text.char_indices().chain([(text.len(), ' ')]) {
        editor.type_in(CONTRACT, &text[..end]);
        editor.diagnostics();
        for question in ["hover", "definition", "inlayHint", "completion", "codeAction"] {
            editor.ask(question, CONTRACT, text[..end].matches('\n').count(), 99);
        }
    }
    assert_eq!(editor.ask("definition", CONTRACT, 0, 12)["range"]["start"]["line"], 2);
    assert_eq!(editor.ask("definition", CONTRACT, 2, 0)["uri"], editor.uri("m.onnxtxt"));
    editor.type_in(CONTRACT, "[outputs.y");
    assert_eq!(editor.ask("hover", CONTRACT, 0, 10)["contents"]["value"], "y: float32[n] in [0, 1]");
}
