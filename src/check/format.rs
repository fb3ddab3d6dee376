//! The formats of `check`'s report.

use std::path::Path;

use clap::ValueEnum;
use tensorproof_ir::report::Report;
use tensorproof_reports::{json, terminal};

use crate::output;

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Format {
    Text,
    #[value(alias = "jsonl")]
    Json,
}

impl Format {
    /// The format that a file's extension names, or else text.
    pub fn of(file: Option<&Path>) -> Self {
        file.and_then(|file| Self::from_str(&output::extension(file), true).ok()).unwrap_or(Self::Text)
    }

    /// Whether each file's report can be printed as soon as it is ready.
    pub fn streams(self) -> bool {
        matches!(self, Self::Text | Self::Json)
    }

    pub fn render(self, reports: &[Report], style: terminal::Options) -> String {
        match self {
            Self::Text => reports.iter().map(|report| terminal::render(report, style)).collect(),
            Self::Json => reports.iter().map(json::render).collect(),
        }
    }
}
