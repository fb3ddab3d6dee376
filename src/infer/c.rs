//! `infer` on C: a precondition for each function, as a contract file.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::path::Path;

use tensorproof_ir::{InputError, Source, Status};
use tensorproof_limits::Deadline;
use tensorproof_programs::{Options, Precondition};
use tensorproof_render::text::escaped;

use crate::check::c::{CArguments, Project};
use crate::console::Console;
use crate::exit::Exit;
use crate::output;

/// The rest of the time is for checking what was found.
const SEARCH_SHARE: f64 = 0.6;

pub fn execute(
    path: &Path,
    arguments: &CArguments,
    destination: Option<&Path>,
    deadline: &Deadline,
    console: Console,
) -> Result<Exit, InputError> {
    let mut project = arguments.project(vec![tensorproof_files::read_text(path)?], None)?;
    let unit = project.parse()?;
    destination.map(output::spare_inputs).transpose()?;
    let options = |deadline: &Deadline| arguments.options(&Default::default(), deadline);
    let found = console.while_busy("inferring contracts for", path, || {
        let found = tensorproof_programs::infer(&unit, &options(&deadline.share(SEARCH_SHARE)))?;
        confirmed(found, &mut project, arguments, &options(deadline))
    })?;
    let text = contract(&found, arguments).0;
    destination.iter().try_for_each(|file| output::spare_other_text(file, &text, "delete it to start afresh"))?;
    output::deliver(destination, &text)?;
    let missing = found.iter().filter(|function| function.obstacle.is_some()).count();
    if missing > 0 {
        console.say(&format!(
            "no precondition was found for {missing} of {} functions: the comments say why",
            found.len()
        ));
    }
    Ok(if missing == 0 { Exit::SUCCESS } else { Exit::Verdict(Status::Unknown) })
}

/// Checks the file as it will be printed, and takes out the entries that keep it from being proved.
fn confirmed(
    mut found: Vec<Precondition>,
    project: &mut Project,
    arguments: &CArguments,
    options: &Options,
) -> Result<Vec<Precondition>, InputError> {
    while found.iter().any(|function| function.obstacle.is_none()) {
        let (text, starts) = contract(&found, arguments);
        project.contracts = Some(tensorproof_contract::read_functions(Source::new("<inferred>", text))?);
        let report = tensorproof_programs::check(&project.parse()?, options)?;
        let clauses = report
            .findings
            .iter()
            .filter_map(|finding| finding.contract_place.as_ref())
            .filter(|place| place.path == Path::new("<inferred>"));
        // A callee without an entry is followed into its body, and so is still checked with its callers.
        let too_strong: BTreeSet<usize> =
            clauses.map(|place| starts.partition_point(|start| *start <= place.span.start) - 1).collect();
        let functions = report.program.iter().flat_map(|program| &program.functions);
        let open: BTreeSet<&str> = functions
            .filter(|function| function.verdict != Status::Proved)
            .map(|function| &function.name[..])
            .collect();
        let mut is_settled = true;
        for (position, function) in found.iter_mut().enumerate().filter(|(_, function)| function.obstacle.is_none()) {
            if too_strong.contains(&position) {
                function.obstacle =
                    Some("what was found asks more than a caller gives, so it is checked with its callers".into());
            } else if too_strong.is_empty() && open.contains(&function.name[..]) {
                function.obstacle = Some("`check` does not prove it under what was found".into());
            }
            is_settled &= function.obstacle.is_none();
        }
        if is_settled {
            break;
        }
    }
    Ok(found)
}

/// Also gives the offset at which each entry starts.
fn contract(found: &[Precondition], arguments: &CArguments) -> (String, Vec<usize>) {
    let mut text = "# Written by `tensorproof infer`. `check` proves each function that has a table here.\n".to_owned();
    if let Some(abi) = &arguments.abi {
        let _ = writeln!(text, "\n[target]\nabi = \"{abi}\"");
    }
    let mut starts = Vec::new();
    for Precondition { name, clauses, is_apart, obstacle } in found {
        starts.push(text.len());
        if let Some(obstacle) = obstacle {
            let _ = writeln!(text, "\n# `{name}` has no entry: {}", escaped(obstacle));
            continue;
        }
        // Names and clauses are made of C's words and signs, which have no quotes.
        let is_bare = name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        let key = if is_bare { name.clone() } else { format!("'{name}'") };
        let lines: String = clauses.iter().map(|clause| format!("\n  '{clause}',")).collect();
        let _ = writeln!(text, "\n[functions.{key}]\nrequires = [{lines}{}]", if lines.is_empty() { "" } else { "\n" });
        text += if *is_apart { "apart = true\n" } else { "" };
    }
    (text, starts)
}
