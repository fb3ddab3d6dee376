//! Joins the checks of a unit's functions into one report.

use std::collections::BTreeMap;

use tensorproof_c_ir::{Builtin, Function, FunctionId, Loc};
use tensorproof_ir::report::{self, Finding, Invariant, Note, ProgramFacts, Report};
use tensorproof_ir::{Rule, Status};

use crate::Context;
use crate::function::Checked;
use crate::site::{Check, Site};

pub fn assemble(context: &Context, checks: Vec<(Option<&Function>, Checked)>) -> Report {
    let unit = context.unit;
    let at = |loc: Loc| report::Site { node: None, place: Some(unit.place(loc)) };
    let mut report = Report { path: unit.sources[0].path.clone(), ..Report::default() };
    let unsupported =
        unit.unsupported.iter().map(|(loc, what)| (Site::new(*loc, Check::Unsupported(what.clone())), false));
    let mut sites: BTreeMap<Site, bool> = unsupported.collect();
    let (mut failures, mut conditions, mut program) = (BTreeMap::new(), BTreeMap::new(), ProgramFacts::default());
    let mut loops: BTreeMap<Loc, Vec<String>> = BTreeMap::new();
    for (function, checked) in checks {
        checked.sites.into_iter().for_each(|(site, is_proved)| *sites.entry(site).or_insert(true) &= is_proved);
        for (site, failure) in checked.failures {
            sites.insert(site.clone(), false);
            failures.entry(site).or_insert(failure);
        }
        conditions.extend(checked.safe_when.into_iter().map(|(site, condition)| (site, (condition, function))));
        for (loc, formulas) in checked.invariants {
            loops.entry(loc).and_modify(|known| known.retain(|own| formulas.contains(own))).or_insert(formulas);
        }
        program.solver_calls += checked.solver_calls;
        if checked.is_vacuous {
            let (loc, message) = match function {
                Some(function) => (function.loc, format!("no input satisfies the precondition of `{}`", function.name)),
                None => (
                    unit.axioms.first().map(|axiom| axiom.loc).unwrap_or_default(),
                    "the axioms contradict each other".into(),
                ),
            };
            let mut finding = Finding::new(Rule::Assert, Status::Unknown, at(loc), message);
            finding.details.push("Anything could be proved from it, so the proofs show nothing.".into());
            report.add(finding);
        }
    }
    let mut ordered: Vec<(Site, bool)> = sites.into_iter().collect();
    ordered.sort_by_key(|(site, _)| !failures.contains_key(site));
    for (site, is_proved) in ordered {
        if is_proved {
            report.count(site.rule(), Status::Proved, 1);
            continue;
        }
        let failure = failures.remove(&site);
        let status = if failure.is_some() { Status::Violated } else { Status::Unknown };
        let mut finding = Finding::new(site.rule(), status, at(site.loc), site.message(unit, failure.is_some()));
        finding.contract_place = site.clause().map(|loc| unit.place(loc));
        finding.repair = site.repair().map(str::to_owned);
        if let Some(failure) = failure {
            finding.details.extend(failure.detail.map(|detail| sentence(&detail)));
            finding.witness = Some(failure.witness);
        } else if site.rule() != Rule::Unsupported {
            finding.details.push("No proof was found, and no run that was tried breaks it.".into());
        }
        if let Some((condition, Some(function))) = conditions.remove(&site) {
            finding.repair = Some(format!("give `{}` the clause `requires {condition};`", function.name));
            finding.safe_when = Some(condition);
        }
        report.add(finding);
    }
    for (loc, formulas) in loops {
        let place = unit.place(loc);
        let fresh = formulas.iter().enumerate().filter(|(position, own)| !formulas[..*position].contains(own));
        let invariant = |(_, formula): (usize, &String)| Invariant {
            place: Some(place.clone()),
            predicate: None,
            formula: formula.clone(),
        };
        program.invariants.extend(fresh.map(invariant));
    }
    let unchecked = |loc: &Loc| Note {
        site: at(*loc),
        message: format!("`{}` is neither checked nor relied on", unit.excerpt(*loc)),
    };
    report.notes = unit.unchecked.iter().map(unchecked).collect();
    report.timed_out =
        context.deadline().has_passed() && report.findings.iter().any(|own| own.status == Status::Unknown);
    Report { assumptions: assumptions(context), program: Some(program), ..report }
}

fn sentence(words: &str) -> String {
    let mut letters = words.chars();
    letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).chain(['.']).collect()
}

fn assumptions(context: &Context) -> Vec<String> {
    let unit = context.unit;
    let mut all = vec![
        match context.options.ideal {
            true => "Integers are unbounded, and an unset local holds any value.".to_owned(),
            false => "Types have their sizes on 64-bit Linux, where `char` is signed.".to_owned(),
        },
        "Objects of different types do not overlap, and operands are evaluated from left to right.".into(),
        "Memory that a function's precondition calls valid, or that a callee assigns, counts as written.".into(),
        "Termination is checked only where a loop has a variant, and the stack is large enough.".into(),
    ];
    if context.scalars.iter().any(|scalar| matches!(scalar, tensorproof_c_ir::Scalar::Float(_))) {
        all.push("Each float operation rounds to nearest in its own type, but a product may be fused with the sum that uses it. Contracts read floats as reals, but for `\\is_finite` and the bounds stated with it.".into());
    }
    for (id, function) in (0..).map(FunctionId).zip(&unit.functions) {
        let has_arrays = function.parameters.iter().any(|own| unit[*own].declared_array.is_some());
        let uses_files =
            matches!(function.builtin, Some(Builtin::Stream | Builtin::Print | Builtin::Fread | Builtin::Fwrite));
        let name = &function.name;
        all.extend(match (context.is_called(id), &function.contract, &function.body) {
            (true, Some(_), None) => Some(format!("`{name}` keeps its contract; its body is not in this file.")),
            (true, None, None) if uses_files => Some(format!("The strings and files given to `{name}` are valid.")),
            (false, None, Some(_)) if has_arrays => {
                Some(format!("The arrays passed to `{name}` have their declared lengths."))
            }
            _ => None,
        });
    }
    let recursive = unit.definitions.iter().filter(|definition| definition.is_recursive);
    all.extend(recursive.map(|definition| format!("The recursion of `{}` ends.", definition.name)));
    all.extend(unit.axioms.iter().map(|axiom| format!("The axiom `{}` holds.", unit.excerpt(axiom.loc))));
    all
}
