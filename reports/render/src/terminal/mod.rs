//! The report for a terminal: the verdict, the findings, and last what to do next.

mod comparison;
mod findings;
mod listing;
mod numerics;
mod page;
#[cfg(test)]
mod tests;

use std::path::Path;

use tensorproof_ir::report::{Envelope, ModelFacts, ProgramFacts, Report};
use tensorproof_ir::{InputError, Rule, Status};

pub use self::listing::listing;
use self::page::{BOLD, DIM, FRAME, GREEN, PLAIN, Page, RED, YELLOW, status_style};
use crate::TOOL;
use crate::overview::{baseline_tally, infer_command, limit_reason, tally};
use crate::text::{bytes, counted, grouped, located, some_of};

/// How many entries a list or table shows without `verbose`.
const SHORT_LIST: usize = 5;
const LONG_LIST: usize = 16;

#[derive(Clone, Copy, Default, Debug)]
pub struct Options {
    pub color: bool,
    /// Cuts no list short, and adds the assumptions.
    pub verbose: bool,
}

impl Options {
    fn rows(self, usual: usize) -> usize {
        if self.verbose { usize::MAX } else { usual }
    }
}

pub fn render(report: &Report, options: Options) -> String {
    let mut page = Page::new(options.color);
    verdict(&mut page, report);
    if !report.findings.is_empty() && report.findings.iter().all(|finding| finding.needs_huge_input) {
        page.line(&[(GREEN, "Nothing fails for inputs of ordinary size."), (PLAIN, " Only their limits are missing.")]);
    }
    stated(&mut page, report);
    findings::write(&mut page, report, options.verbose);
    remarks(&mut page, report, options);
    if let Some(program) = &report.program {
        functions(&mut page, program, options);
        invariants(&mut page, program, options);
    }
    if let Some(compared) = &report.comparison {
        comparison::write(&mut page, compared, options.rows(2 * SHORT_LIST));
    } else if let Some(model) = &report.model {
        numerics::rounding(&mut page, model, options.rows(2 * SHORT_LIST));
        numerics::float16_headroom(&mut page, model, options.rows(SHORT_LIST));
    }
    if options.verbose && !report.assumptions.is_empty() {
        page.heading("Assumptions", "");
        list(&mut page, report.assumptions.iter().cloned(), usize::MAX);
    }
    match report.model.as_ref().map(|model| (model, &model.envelope)) {
        _ if report.findings.is_empty() => scope(&mut page, report, options),
        Some((model, Some(envelope))) => safe_when(&mut page, report, model, envelope, options),
        _ => further_reading(&mut page, report, options),
    }
    page.finish()
}

/// What closes the report of a folder. A file without a verdict could not be checked.
pub fn verdicts(files: &[(&Path, Option<Status>)], options: Options) -> String {
    let mut page = Page::new(options.color);
    let proved = files.iter().filter(|(_, verdict)| *verdict == Some(Status::Proved)).count();
    page.line(&[]);
    page.line(&[(BOLD, &format!("Proved {} of {}", grouped(proved), counted(files.len(), "file")))]);
    for (path, verdict) in files {
        let (style, word) = verdict.map_or((RED, "error"), |verdict| (status_style(verdict), verdict.name()));
        page.line(&[(PLAIN, "  "), (style, &format!("{word:10}")), (PLAIN, &path.to_string_lossy())]);
    }
    page.finish()
}

/// What a comparison found, without its verdict and findings.
pub fn changes(report: &Report, color: bool) -> String {
    let mut page = Page::new(color);
    report.comparison.iter().for_each(|compared| comparison::write(&mut page, compared, SHORT_LIST));
    page.finish()
}

/// Input that could not be read, for standard error.
pub fn error(error: &InputError, color: bool) -> String {
    let mut page = Page::new(color);
    page.diagnostic(RED, "error", &error.cause, &[error.place.as_deref()]);
    match &error.place {
        Some(place) => page.snippet("-->", place, RED, ""),
        None if error.path.as_os_str().is_empty() => {}
        None => page.pointer("-->", &error.path.display().to_string()),
    }
    page.remark("help", error.help.as_slice());
    page.finish()
}

fn verdict(page: &mut Page, report: &Report) {
    let verdict = report.verdict();
    let precision = report.model.as_ref().and_then(|model| model.precision);
    let file =
        format!(": {}{}", report.path.display(), precision.map(|dtype| format!(" in {dtype}")).unwrap_or_default());
    let file = file + &crate::comparison::against(report);
    page.line(&[(status_style(verdict), verdict.name()), (BOLD, &file), (PLAIN, &format!(": {}", tally(report)))]);
    if report.timed_out {
        page.line(&[
            (YELLOW, "timeout"),
            (PLAIN, ": what was still open is unknown; a longer --timeout may decide it"),
        ]);
    }
    if let Some(comparison) = baseline_tally(report) {
        page.line(&[(status_style(report.outcome()), "baseline"), (PLAIN, ": "), (PLAIN, &comparison)]);
    }
}

/// The entries of the contract that nobody wrote are never cut short.
fn stated(page: &mut Page, report: &Report) {
    if !report.audit.stated.is_empty() {
        page.heading("From the folder", "");
        let rows = report.audit.stated.iter().map(|entry| [entry.restriction.to_string(), entry.source.clone()]);
        page.table([PLAIN, DIM], &rows.collect::<Vec<_>>());
    }
}

fn remarks(page: &mut Page, report: &Report, options: Options) {
    report.warnings.iter().for_each(|warning| page.note(YELLOW, "warning", warning));
    let shown = options.rows(SHORT_LIST);
    report.notes.iter().take(shown).for_each(|note| page.note(FRAME, "note", note));
    if report.notes.len() > shown {
        page.gap();
        page.line(&[(DIM, &format!("--verbose shows {}.", counted(report.notes.len() - shown, "more note")))]);
    }
    if !report.harmless.is_empty() {
        page.heading("Harmless", ", because no output depends on it");
        let entries = report.harmless.iter().map(|entry| located(&entry.site, &entry.message));
        list(page, entries, options.rows(3));
    }
    if !report.waived.is_empty() {
        page.heading("Waived", "");
        let entries = report.waived.iter().map(|waived| {
            let finding = &waived.finding;
            format!("{}[{}] {}", finding.status, finding.rule, located(&finding.site, &waived.reason))
        });
        list(page, entries, shown);
    }
}

/// The worst come first.
fn functions(page: &mut Page, program: &ProgramFacts, options: Options) {
    if program.functions.len() > 1 {
        let mut functions: Vec<_> = program.functions.iter().collect();
        functions.sort_by_key(|function| std::cmp::Reverse(function.verdict));
        page.heading("Functions", "");
        list(
            page,
            functions.iter().map(|function| format!("{}: {}", function.name, function.verdict)),
            options.rows(LONG_LIST),
        );
    }
}

fn invariants(page: &mut Page, program: &ProgramFacts, options: Options) {
    if program.invariants.is_empty() {
        return;
    }
    page.heading("Inferred invariants", "");
    let entries = program.invariants.iter().map(|invariant| {
        let formula = invariant.formula.split_whitespace().collect::<Vec<_>>().join(" ");
        match (&invariant.predicate, &invariant.place) {
            (None, Some(place)) => format!("line {}: {formula}", place.line),
            _ => formula,
        }
    });
    list(page, entries, options.rows(LONG_LIST));
}

/// What a proof covers.
fn scope(page: &mut Page, report: &Report, options: Options) {
    let rules = report.summary.iter().filter(|(rule, _)| **rule != Rule::Unsupported);
    let counts = rules.map(|(rule, counts)| format!("{rule} {}", grouped(counts.proved)));
    let mut rows = vec![["rules".to_owned(), counts.collect::<Vec<_>>().join(", ")]];
    if let Some(model) = &report.model {
        let contract: Vec<_> = model.contract.iter().map(ToString::to_string).collect();
        let inputs = match contract.is_empty() {
            true => "any sizes and finite values that the assumptions allow".to_owned(),
            false if report.audit.contract_options.len() == 2 && !report.audit.stated.is_empty() => {
                "those that the folder states; any other dim or input is free".to_owned()
            }
            false => some_of(&contract, options.rows(8)),
        };
        rows.push(["inputs".to_owned(), inputs]);
        rows.extend(model.memory.iter().map(|plan| ["arena".to_owned(), bytes(plan.arena_bytes)]));
    }
    if !report.assumptions.is_empty() && !options.verbose {
        rows.push([
            "given".to_owned(),
            format!("{}, which --verbose lists", counted(report.assumptions.len(), "assumption")),
        ]);
    }
    if !report.summary.is_empty() {
        page.heading("Proved", if report.waived.is_empty() { "" } else { ", but for what is waived" });
        page.table([DIM, PLAIN], &rows);
    }
}

fn safe_when(page: &mut Page, report: &Report, model: &ModelFacts, envelope: &Envelope, options: Options) {
    let Envelope { limits, obstacles, .. } = envelope;
    if !limits.is_empty() {
        let title = if obstacles.is_empty() { "Safe when" } else { "Safe, but for what is listed below, when" };
        page.heading(title, if model.contract.is_empty() { "" } else { ", on top of the contract," });
        let shown = options.rows(LONG_LIST);
        let rows = limits.iter().take(shown).map(|limit| [limit.restriction.to_string(), limit_reason(limit)]);
        page.table([GREEN, DIM], &rows.collect::<Vec<_>>());
        left_out(page, limits.len().saturating_sub(shown));
    }
    if !obstacles.is_empty() {
        page.heading("Not proved under any contract that was tried", "");
        let entries = obstacles.iter().map(|obstacle| located(&obstacle.site, &obstacle.message));
        list(page, entries, options.rows(3));
    }
    if limits.is_empty() {
        return further_reading(page, report, options);
    }
    if !options.verbose {
        findings::of_huge_inputs(page, report);
    }
    if let Some(text) = envelope.text.as_ref().filter(|text| text.lines().count() <= options.rows(3 * LONG_LIST)) {
        page.heading("A contract to start from", ": narrow it to the inputs that you send");
        text.lines().for_each(|line| page.line(&[(PLAIN, "  "), (PLAIN, line)]));
    }
    page.gap();
    page.line(&[(PLAIN, "Save these limits as the model's contract:")]);
    page.line(&[(PLAIN, "  "), (BOLD, &infer_command(report))]);
}

fn further_reading(page: &mut Page, report: &Report, options: Options) {
    if !options.verbose {
        findings::of_huge_inputs(page, report);
    }
    let outcome = report.outcome();
    let worst = report.findings.iter().find(|finding| !finding.is_known() && finding.status == outcome);
    if let Some(finding) = worst {
        let unknown = if outcome == Status::Unknown { "Unknown means neither proved nor seen to fail. " } else { "" };
        page.gap();
        page.line(&[(DIM, &format!("{unknown}`{TOOL} explain {}` lists the usual repairs.", finding.rule))]);
    }
}

fn list(page: &mut Page, entries: impl ExactSizeIterator<Item = String>, shown: usize) {
    let more = entries.len().saturating_sub(shown);
    entries.take(shown).for_each(|entry| page.line(&[(PLAIN, "  "), (PLAIN, &entry)]));
    left_out(page, more);
}

fn left_out(page: &mut Page, count: usize) {
    if count > 0 {
        page.line(&[(DIM, &format!("  and {} more, which --verbose shows", grouped(count)))]);
    }
}
