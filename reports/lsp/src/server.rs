//! The loop that talks to the editor and schedules checks.

use std::collections::HashMap;
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use crossbeam_channel::{Sender, select};
use lsp_server::{Connection, ErrorCode, Message, Notification, Request, RequestId, Response};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tensorproof_ir::InputError;
use tensorproof_ir::graph::Model;
use tensorproof_ir::report::Report;
use tensorproof_limits::Deadline;

use crate::check::{Checked, Documents, Stamp, target_of};
use crate::document::{Document, path_of};
use crate::{Analysis, actions, completion, diagnostics, names};

const TIME_LIMIT: Duration = Duration::from_secs(60);
/// Files are polled, because not every editor watches them for its servers.
const POLL: Duration = Duration::from_millis(400);
/// The parsers and the analysis recurse on nested input, up to limits that assume a main thread's stack and more.
const STACK_BYTES: usize = 256 << 20;

pub fn run(connection: Connection, analysis: Arc<Analysis>) -> io::Result<()> {
    let (id, client) = connection.initialize_start().map_err(io::Error::other)?;
    connection.initialize_finish(id, description()).map_err(io::Error::other)?;
    let (done, finished) = crossbeam_channel::unbounded();
    let mut server = Server {
        editor: connection.sender.clone(),
        workspace: client["capabilities"]["workspace"].clone(),
        analysis,
        done,
        open: Documents::new(),
        targets: HashMap::new(),
        requests_sent: 0,
    };
    let ticks = crossbeam_channel::tick(POLL);
    let mut is_shut_down = false;
    loop {
        select! {
            recv(connection.receiver) -> message => match message {
                Ok(Message::Request(request)) if request.method == "shutdown" => {
                    is_shut_down = true;
                    server.send(Response::new_ok(request.id, ()));
                }
                Ok(Message::Request(request)) => server.request(request),
                Ok(Message::Notification(notification)) if notification.method != "exit" => server.notice(notification),
                Ok(Message::Response(_)) => {}
                _ => break,
            },
            recv(finished) -> result => result.into_iter().for_each(|(key, checked)| server.finish(&key, checked)),
            recv(ticks) -> _ => server.poll_files(),
        }
    }
    // A check may own a solver's process, which must not outlive the server.
    let running: Vec<_> = server.targets.values().filter_map(|target| target.running.as_ref()).collect();
    running.iter().for_each(|deadline| deadline.cancel());
    running.iter().for_each(|_| drop(finished.recv_timeout(Duration::from_secs(2))));
    if is_shut_down { Ok(()) } else { Err(io::Error::other("the editor left without a shutdown request")) }
}

fn description() -> Value {
    json!({
        "serverInfo": {"name": "tensorproof", "version": env!("CARGO_PKG_VERSION")},
        "capabilities": {
            "positionEncoding": "utf-16",
            "textDocumentSync": {"openClose": true, "change": 1},
            "hoverProvider": true,
            "definitionProvider": true,
            "inlayHintProvider": true,
            "completionProvider": {"triggerCharacters": [".", "\"", "["]},
            "codeActionProvider": {"codeActionKinds": ["quickfix"]},
        },
    })
}

struct Server {
    editor: Sender<Message>,
    /// The editor's capabilities for the workspace.
    workspace: Value,
    analysis: Arc<Analysis>,
    done: Sender<(PathBuf, Checked)>,
    open: Documents,
    targets: HashMap<PathBuf, Target>,
    requests_sent: i32,
}

#[derive(Default)]
struct Target {
    running: Option<Deadline>,
    /// Whether something changed since the running check began.
    is_stale: bool,
    checked: Checked,
    /// The latest of each that there was, which serve hover and completion while a text is half typed.
    model: Option<Arc<Model>>,
    report: Option<Arc<Report>>,
    /// The requests that the running check will answer.
    waiting: Vec<Request>,
}

impl Server {
    /// If the editor is gone, the loop learns of it from the other channel.
    fn send(&self, message: impl Into<Message>) {
        _ = self.editor.send(message.into());
    }

    fn notice(&mut self, Notification { method, params }: Notification) {
        if method == "$/cancelRequest" {
            return self.cancel(field(&params, "id"));
        }
        let Some((uri, path, key)) = addressed(&params) else { return };
        let text = match method.as_str() {
            "textDocument/didOpen" => &params["textDocument"]["text"],
            "textDocument/didChange" => params["contentChanges"]
                .as_array()
                .and_then(|changes| changes.last())
                .map_or(&Value::Null, |last| &last["text"]),
            "textDocument/didClose" => {
                self.open.remove(&path);
                self.publish(uri, None, Vec::new());
                return self.changed(&key);
            }
            _ => return,
        };
        if let Some(text) = text.as_str() {
            let version = params["textDocument"]["version"].as_i64();
            self.open.insert(path.clone(), Arc::new(Document::open(path, uri.to_owned(), version, text.to_owned())));
            self.changed(&key);
        }
    }

    fn cancel(&mut self, id: Option<RequestId>) {
        let waiting = self.targets.values_mut().map(|target| &mut target.waiting);
        let cancelled =
            waiting.flat_map(|waiting| waiting.extract_if(.., |request| Some(&request.id) == id.as_ref())).collect();
        self.refuse(cancelled, ErrorCode::RequestCanceled, "cancelled");
    }

    fn refuse(&self, requests: Vec<Request>, code: ErrorCode, why: &str) {
        requests.into_iter().for_each(|request| self.send(Response::new_err(request.id, code as i32, why.to_owned())));
    }

    fn poll_files(&mut self) {
        let is_outdated =
            |target: &Target| target.running.is_none() && !target.checked.stamps.iter().all(Stamp::is_current);
        let mut outdated: Vec<_> =
            self.targets.iter().filter(|(_, target)| is_outdated(target)).map(|(key, _)| key.clone()).collect();
        // A contract changes its target when the C that it is for appears.
        outdated
            .extend(self.open.keys().filter_map(|path| target_of(path)).filter(|key| !self.targets.contains_key(key)));
        outdated.iter().for_each(|key| self.changed(key));
    }

    /// Checks the target again, as soon as its running check has given up.
    fn changed(&mut self, key: &Path) {
        let target = self.targets.entry(key.to_owned()).or_default();
        let waiting = std::mem::take(&mut target.waiting);
        match &target.running {
            Some(deadline) => {
                deadline.cancel();
                target.is_stale = true;
            }
            None => self.start(key),
        }
        self.refuse(waiting, ErrorCode::ContentModified, "the text has changed");
    }

    fn start(&mut self, key: &Path) {
        let mut open = self.open.clone();
        open.retain(|path, _| target_of(path).as_deref() == Some(key));
        let Some(target) = self.targets.get_mut(key).filter(|_| !open.is_empty()) else {
            return drop(self.targets.remove(key));
        };
        let deadline = target.running.insert(Deadline::after(TIME_LIMIT)).clone();
        let (loaded, analysis, done) = (target.checked.loaded.clone(), self.analysis.clone(), self.done.clone());
        let (path, documents) = (key.to_owned(), open.clone());
        let failure = |key: &Path, documents, cause: String| Checked {
            documents,
            error: Some(InputError::new(key, cause)),
            ..Checked::default()
        };
        let work = move || {
            let check = AssertUnwindSafe(|| Checked::run(&path, open.clone(), loaded, &*analysis, &deadline));
            let checked =
                catch_unwind(check).unwrap_or_else(|_| failure(&path, open, "the analysis crashed".to_owned()));
            _ = done.send((path, checked));
        };
        if let Err(error) = std::thread::Builder::new().stack_size(STACK_BYTES).spawn(work) {
            self.finish(key, failure(key, documents, format!("cannot start the analysis: {error}")));
        }
    }

    fn finish(&mut self, key: &Path, checked: Checked) {
        let Some(target) = self.targets.get_mut(key) else { return };
        target.running = None;
        target.model = checked.model.clone().or(target.model.take());
        target.checked = checked;
        if std::mem::take(&mut target.is_stale) {
            return self.start(key);
        }
        target.report = target.checked.report.clone().or(target.report.take());
        let waiting = std::mem::take(&mut target.waiting);

        let checked = &self.targets[key].checked;
        let is_shown = |path: &Path| self.open.contains_key(path) && target_of(path).as_deref() == Some(key);
        for document in checked.documents.values().filter(|document| is_shown(document.path())) {
            self.publish(&document.uri, document.version, diagnostics::of_document(checked, document));
        }
        waiting.into_iter().for_each(|request| self.request(request));
        if self.workspace["inlayHint"]["refreshSupport"] == true {
            self.requests_sent += 1;
            self.send(Request::new(self.requests_sent.into(), "workspace/inlayHint/refresh".to_owned(), ()));
        }
    }

    fn publish(&self, uri: &str, version: Option<i64>, diagnostics: Vec<Value>) {
        let mut params = json!({"uri": uri, "diagnostics": diagnostics});
        version.inspect(|version| params["version"] = json!(version));
        self.send(Notification::new("textDocument/publishDiagnostics".to_owned(), params));
    }

    fn request(&mut self, request: Request) {
        let Some(question) = Question::from_method(&request.method) else {
            return self.refuse(vec![request], ErrorCode::MethodNotFound, "tensorproof does not answer this request");
        };
        let addressed = addressed(&request.params);
        let found = addressed.and_then(|(_, path, key)| Some((self.open.get(&path)?, self.targets.get_mut(&key)?)));
        let Some((document, target)) = found else { return self.send(Response::new_ok(request.id, ())) };
        let can_answer_early = match question {
            Question::Completion => target.model.is_some(),
            Question::Hover => target.report.is_some(),
            _ => false,
        };
        if target.running.is_some() && !can_answer_early {
            return target.waiting.push(request);
        }
        let operations = self.workspace["workspaceEdit"]["resourceOperations"].as_array();
        let can_create = operations.is_some_and(|operations| operations.contains(&json!("create")));
        let answer = question.answer(target, document, &request.params, can_create);
        self.send(Response::new_ok(request.id, answer));
    }
}

#[derive(Clone, Copy)]
enum Question {
    Hover,
    Definition,
    InlayHints,
    Completion,
    QuickFixes,
}

impl Question {
    fn from_method(method: &str) -> Option<Self> {
        Some(match method.strip_prefix("textDocument/")? {
            "hover" => Self::Hover,
            "definition" => Self::Definition,
            "inlayHint" => Self::InlayHints,
            "completion" => Self::Completion,
            "codeAction" => Self::QuickFixes,
            _ => return None,
        })
    }

    fn answer(self, target: &Target, document: &Document, params: &Value, can_create: bool) -> Option<Value> {
        let (position, range, checked) = (field(params, "position"), field(params, "range"), &target.checked);
        match self {
            Self::Hover => names::hover(target.model.as_deref(), target.report.as_ref()?, document, position?),
            Self::Definition => names::definition(checked, document, position?),
            Self::InlayHints => Some(names::inlay_hints(checked, document, range?).into()),
            Self::Completion => Some(completion::at(target.model.as_ref()?, document, position?).into()),
            Self::QuickFixes => Some(actions::at(checked, document, range?, can_create).into()),
        }
    }
}

/// The URI, path and target of the document that a message is about, if it is of a kind that is checked.
fn addressed(params: &Value) -> Option<(&str, PathBuf, PathBuf)> {
    let uri = params["textDocument"]["uri"].as_str()?;
    let path = path_of(uri)?;
    let key = target_of(&path)?;
    Some((uri, path, key))
}

fn field<T: DeserializeOwned>(params: &Value, name: &str) -> Option<T> {
    T::deserialize(&params[name]).ok()
}
