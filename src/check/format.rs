//! The formats of `check`'s report.

use std::path::Path;

use clap::ValueEnum;
use tensorproof_ir::InputError;
use tensorproof_ir::report::Report;
use tensorproof_render::{chc, html, json, sarif, terminal, vnncomp};

use crate::output;

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Format {
    Text,
    #[value(alias = "jsonl")]
    Json,
    #[value(alias = "htm")]
    Html,
    Sarif,
    Chc,
    Vnncomp,
}

impl Format {
    /// The format that a file's extension names, or else text.
    pub fn of(file: Option<&Path>) -> Self {
        file.and_then(|file| Self::from_str(&output::extension(file), true).ok()).unwrap_or(Self::Text)
    }

    /// Whether each file's report can be printed as soon as it is ready.
    pub fn streams(self) -> bool {
        matches!(self, Self::Text | Self::Json | Self::Chc | Self::Vnncomp)
    }

    /// Hashing a large model takes as long as checking it, so only the formats for audits do.
    pub fn prints_digests(self) -> bool {
        matches!(self, Self::Json | Self::Html)
    }

    /// `errors` are of the files that gave no report. A document of many files must not hide that some are missing.
    pub fn render(self, reports: &[Report], errors: &[InputError], style: terminal::Options) -> String {
        match self {
            Self::Text => reports.iter().map(|report| terminal::render(report, style)).collect(),
            Self::Json => reports.iter().map(json::render).collect(),
            Self::Chc => reports.iter().map(|report| chc::render(report, style.verbose)).collect(),
            Self::Html => html::render(reports, errors),
            Self::Vnncomp => reports.iter().map(vnncomp::render).collect(),
            Self::Sarif => sarif::render(reports, errors),
        }
    }
}
