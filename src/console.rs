//! Standard error, and whether a person is watching.

use std::env;
use std::io::{self, IsTerminal, Write};
use std::path::Path;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use clap::ColorChoice;
use indicatif::{ProgressBar, ProgressStyle};
use tensorproof_limits::Progress;
use tensorproof_render::terminal;
use tensorproof_render::text::escaped;

use crate::exit::{Exit, Failure};

const QUIET_START: Duration = Duration::from_millis(500);
const TICK: Duration = Duration::from_millis(100);

#[derive(Clone, Copy)]
pub struct Console {
    color: ColorChoice,
}

impl Console {
    pub fn new(color: ColorChoice) -> Self {
        Self { color }
    }

    /// Whether a report that goes to that file, or else to standard output, gets colour.
    pub fn colors(self, file: Option<&Path>) -> bool {
        self.colors_on(file.is_none() && io::stdout().is_terminal())
    }

    fn colors_on(self, is_terminal: bool) -> bool {
        match self.color {
            ColorChoice::Auto => is_terminal && !is_dumb() && env::var_os("NO_COLOR").is_none_or(|set| set.is_empty()),
            choice => choice == ColorChoice::Always,
        }
    }

    pub fn fail(self, failure: &Failure) -> Exit {
        write(&terminal::error(&failure.error, self.colors_on(io::stderr().is_terminal())));
        failure.exit
    }

    /// One line on standard error.
    pub fn say(self, line: &str) {
        write(&format!("{}\n", escaped(line)));
    }

    /// Shows a spinner on a terminal once the work has taken a while.
    pub fn while_busy<T>(self, doing: &str, path: &Path, work: impl FnOnce() -> T) -> T {
        self.while_searching(doing, path, &Progress::default(), work)
    }

    /// The same, with a bar for as long as a search tells its progress, and a line for each thing that it finds.
    pub fn while_searching<T>(self, doing: &str, path: &Path, progress: &Progress, work: impl FnOnce() -> T) -> T {
        if !io::stderr().is_terminal() || is_dumb() {
            return work();
        }
        let message = format!("{doing} {}", escaped(&path.to_string_lossy()));
        thread::scope(|scope| {
            let (_until_done, done) = mpsc::channel::<()>();
            scope.spawn(move || {
                let spinner = ProgressBar::new(100).with_message(message);
                let mut wait = QUIET_START;
                while done.recv_timeout(wait) == Err(RecvTimeoutError::Timeout) {
                    progress.take_news().iter().for_each(|line| spinner.println(escaped(line)));
                    let share = progress.share();
                    let template = match share {
                        Some(_) => "{spinner} {elapsed:>3} {bar:20} {percent:>3}% {wide_msg}",
                        None => "{spinner} {elapsed:>3} {wide_msg}",
                    };
                    spinner.set_style(
                        ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_spinner()),
                    );
                    spinner.update(|state| state.set_pos((100.0 * share.unwrap_or(0.0)) as u64));
                    wait = TICK;
                }
                spinner.finish_and_clear();
            });
            work()
        })
    }
}

fn is_dumb() -> bool {
    env::var_os("TERM").is_some_and(|term| term == "dumb")
}

/// When standard error fails there is nowhere left to say so.
fn write(text: &str) {
    io::stderr().write_all(text.as_bytes()).ok();
}
