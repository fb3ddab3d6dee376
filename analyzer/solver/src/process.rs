//! A child process that is spoken to with a time limit, and that never outlives this one.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread;
use std::time::{Duration, Instant};

use tensorproof_limits::Deadline;

const END_OF_REPLY: &str = "end-of-reply";
const MAX_REPLY_BYTES: u64 = 1 << 26;
/// Two may run at once.
const MAX_MEGABYTES: usize = 1536;
/// How often a wait looks whether it has been cancelled.
const POLL: Duration = Duration::from_millis(50);

/// Reading and writing have a thread each, because either can block for ever on a child that hangs.
pub(super) struct Process {
    child: Child,
    requests: Sender<String>,
    replies: Receiver<String>,
    /// Commands that go ahead of the next request.
    deferred: String,
}

impl Process {
    pub fn spawn(program: &Path) -> io::Result<Self> {
        let mut command = Command::new(program);
        command.args(["-in", "-smt2", &format!("-memory:{MAX_MEGABYTES}")]);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        die_with_parent(&mut command);
        let (started, child) = mpsc::channel();
        let (answered, replies) = mpsc::channel();
        // The child is tied to the thread that spawns it, and the reader lives exactly as long as it is needed.
        thread::Builder::new().spawn(move || {
            let mut child = command.spawn();
            let output = child.as_mut().ok().and_then(|child| child.stdout.take());
            if let (Ok(()), Some(output)) = (started.send(child), output) {
                forward_replies(output, &answered);
            }
        })?;
        let (requests, pending) = mpsc::channel::<String>();
        let deferred = "(set-option :produce-unsat-cores true)".to_owned();
        let mut process = Self { child: child.recv().map_err(io::Error::other)??, requests, replies, deferred };
        let mut input = process.child.stdin.take().ok_or(io::ErrorKind::BrokenPipe)?;
        thread::Builder::new().spawn(move || pending.iter().try_for_each(|text| input.write_all(text.as_bytes())))?;
        Ok(process)
    }

    pub fn defer(&mut self, command: &str) {
        self.deferred += command;
    }

    /// `None` when the child died or did not answer in time. It must not be asked again then.
    pub fn exchange(&mut self, request: String, patience: Duration, deadline: &Deadline) -> Option<String> {
        let deferred = std::mem::take(&mut self.deferred);
        self.requests.send(format!("{deferred}{request}\n(echo \"{END_OF_REPLY}\")\n")).ok()?;
        let start = Instant::now();
        loop {
            match self.replies.recv_timeout(POLL) {
                Err(RecvTimeoutError::Timeout) if start.elapsed() < patience && !deadline.has_passed() => {}
                reply => return reply.ok(),
            }
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

fn forward_replies(output: ChildStdout, replies: &Sender<String>) {
    let mut output = BufReader::new(output);
    loop {
        let mut reply = String::new();
        let mut lines = output.by_ref().take(MAX_REPLY_BYTES).lines();
        loop {
            match lines.next() {
                Some(Ok(line)) if line == END_OF_REPLY => break,
                Some(Ok(line)) => reply.extend([&line, "\n"]),
                _ => return,
            }
        }
        if replies.send(reply).is_err() {
            return;
        }
    }
}

#[cfg(target_os = "linux")]
fn die_with_parent(command: &mut Command) {
    use std::os::unix::process::CommandExt;
    // SAFETY: the closure runs between fork and exec, and makes one system call that neither allocates nor locks.
    unsafe {
        command.pre_exec(|| {
            libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
            Ok(())
        });
    }
}

/// Elsewhere the child ends when its question times out and it finds its input closed.
#[cfg(not(target_os = "linux"))]
fn die_with_parent(_command: &mut Command) {}
