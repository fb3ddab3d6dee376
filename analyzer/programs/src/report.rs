//! Joins the checks of a unit's functions into one report.

use std::collections::{BTreeMap, BTreeSet};

use tensorproof_c_ir::{Abi, ExprKind, Function, FunctionId, Loc, Origin, Type};
use tensorproof_ir::report::{self, Finding, FunctionVerdict, Invariant, Note, ProgramFacts, Report};
use tensorproof_ir::{Rule, Status};

use crate::Context;
use crate::function::Checked;
use crate::site::{Check, Site};

pub fn assemble(context: &Context, checks: Vec<(Option<&Function>, Checked)>) -> Report {
    let unit = context.unit;
    let at = |loc: Loc| report::Site { node: None, place: Some(context.place(loc)) };
    let mut report = Report { path: unit.sources[0].path.clone(), ..Report::default() };
    let unsupported =
        unit.unsupported.iter().map(|(loc, what)| (Site::new(*loc, Check::Unsupported(what.clone())), false));
    let mut sites: BTreeMap<Site, bool> = unsupported.collect();
    let (mut failures, mut conditions, mut program) = (BTreeMap::new(), BTreeMap::new(), ProgramFacts::default());
    let mut loops: BTreeMap<Loc, Vec<String>> = BTreeMap::new();
    let mut bytes = BTreeMap::new();
    program.functions = verdicts(context, &checks);
    let files = unit.sources.iter().zip(&unit.origins).filter(|(_, origin)| **origin != Origin::Library);
    let mut paths = BTreeSet::new();
    program.sources =
        files.filter(|(source, _)| paths.insert(&source.path)).map(|(source, _)| source.clone()).collect();
    for (function, checked) in checks {
        if let Some(hint) = function.and_then(|function| overlapping_bytes(context, function)) {
            bytes.extend(
                checked
                    .sites
                    .iter()
                    .filter(|(_, is_proved)| !**is_proved)
                    .map(|(site, _)| (site.clone(), hint.clone())),
            );
        }
        checked.sites.into_iter().for_each(|(site, is_proved)| *sites.entry(site).or_insert(true) &= is_proved);
        for (site, failure) in checked.failures {
            sites.insert(site.clone(), false);
            failures.entry(site).or_insert(failure);
        }
        conditions.extend(checked.safe_when.into_iter().map(|(site, condition)| (site, (condition, function))));
        for (loc, formulas) in checked.invariants {
            loops.entry(loc).and_modify(|known| known.retain(|formula| formulas.contains(formula))).or_insert(formulas);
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
        finding.contract_place = site.clause().map(|loc| context.place(loc));
        finding.repair = site.repair().map(str::to_owned);
        if let Some(failure) = failure {
            finding.details.extend(failure.detail.map(|detail| sentence(&detail)));
            finding.witness = Some(failure.witness);
        } else if site.rule() != Rule::Unsupported {
            finding.details.push("No proof was found, and no run that was tried breaks it.".into());
        }
        finding.details.extend(bytes.get(&site).filter(|_| status == Status::Unknown && site.is_runnable()).cloned());
        if let Some((condition, Some(function))) = conditions.remove(&site) {
            finding.repair = Some(format!("give `{}` the clause `requires {condition};`", function.name));
            finding.safe_when = Some(condition);
            finding.safe_when_of = Some(context.place(function.loc));
        }
        report.add(finding);
    }
    for (loc, formulas) in loops.into_iter().filter(|(loc, _)| unit.origin(*loc) != Origin::Library) {
        let place = context.place(loc);
        let fresh = formulas.iter().enumerate().filter(|(position, formula)| !formulas[..*position].contains(formula));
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
    let unused: Vec<_> = unit
        .lemmas
        .iter()
        .filter(|lemma| !context.lemmas.iter().any(|trusted| std::ptr::eq(*trusted, *lemma)))
        .collect();
    report.notes.extend(unused.first().map(|first| Note {
        site: at(first.loc),
        message: format!(
            "{} of the lemmas in included files are neither proved nor relied on, of which this is the first",
            unused.len()
        ),
    }));
    report.timed_out =
        context.deadline().has_passed() && report.findings.iter().any(|finding| finding.status == Status::Unknown);
    Report { assumptions: assumptions(context), program: Some(program), ..report }
}

/// A function without a contract is as safe as it is in the calls that were followed into it.
fn verdicts(context: &Context, checks: &[(Option<&Function>, Checked)]) -> Vec<FunctionVerdict> {
    let unit = context.unit;
    let mut open: BTreeMap<Loc, Status> = BTreeMap::new();
    for (_, checked) in checks {
        open.extend(
            checked.sites.iter().filter(|(_, is_proved)| !**is_proved).map(|(site, _)| (site.loc, Status::Unknown)),
        );
    }
    open.extend(
        checks.iter().flat_map(|(_, checked)| checked.failures.keys()).map(|site| (site.loc, Status::Violated)),
    );
    let mut found: BTreeMap<FunctionId, Status> = BTreeMap::new();
    for (root, (_, checked)) in context.callers.roots.iter().zip(checks) {
        // A check that was cut short may not have got to the callees.
        let is_whole = !checked.is_vacuous
            && checked.sites.iter().all(|(site, is_proved)| *is_proved || site.loc != unit[*root].loc);
        for id in context.callers.reach(vec![*root]).into_iter().filter(|id| !context.callers.is_root(*id)) {
            let extent = unit[id].extent;
            let inside = open
                .range(Loc { end: 0, ..extent }..)
                .take_while(|(loc, _)| extent.holds(**loc))
                .map(|(_, status)| *status);
            let verdict = inside.fold(if is_whole { Status::Proved } else { Status::Unknown }, Status::max);
            found.entry(id).and_modify(|known| *known = verdict.max(*known)).or_insert(verdict);
        }
        found.insert(*root, checked.verdict());
    }
    for (id, verdict) in &mut found {
        if unit.unsupported.iter().any(|(loc, _)| unit[*id].extent.holds(*loc)) {
            *verdict = Status::Unknown.max(*verdict);
        }
    }
    let listed = found.into_iter().map(|(id, verdict)| (&unit[id], verdict));
    let mut listed: Vec<_> = listed
        .filter(|(function, _)| function.body.is_some() && unit.origin(function.loc) != Origin::Library)
        .collect();
    listed.sort_by_key(|(function, _)| function.loc);
    listed
        .into_iter()
        .map(|(function, verdict)| FunctionVerdict {
            name: function.name.clone(),
            place: context.place(function.loc),
            verdict,
        })
        .collect()
}

/// A likely reason for an open obligation, which few readers expect.
fn overlapping_bytes(context: &Context, function: &Function) -> Option<String> {
    let pointers: Vec<_> = function
        .parameters
        .iter()
        .map(|id| &context.unit[*id])
        .filter(|parameter| parameter.ty.pointee().is_some())
        .collect();
    let bytes = pointers.iter().find(|parameter| {
        parameter.ty.pointee().is_some_and(Type::is_raw) && !parameter.points_to_const && !parameter.is_restrict
    })?;
    let separates =
        function.clauses().any(|clause| clause.condition.has(&|part| matches!(part.kind, ExprKind::Separated(_))));
    (pointers.len() > 1 && !separates).then(|| {
        format!(
            "`{}` points to bytes, which may lie in any other argument unless `\\separated` says otherwise.",
            bytes.name
        )
    })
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
            false => target(unit.abi),
        },
        "Where a precondition calls memory valid, it means objects of that type that hold values.".into(),
        "Termination is checked only where a loop has a variant.".into(),
    ];
    if context.has_floats {
        all.push("Each float operation rounds to nearest in its own type, but a product may be fused with the sum that uses it. Contracts read floats as reals, but for `\\is_finite` and the bounds stated with it.".into());
    }
    for (id, function) in (0..).map(FunctionId).zip(&unit.functions) {
        let has_arrays = function.parameters.iter().any(|parameter| unit[*parameter].declared_array.is_some());
        let name = &function.name;
        all.extend(match (context.callers.is_root(id), &function.contract, &function.body) {
            (_, Some(_), None) if context.callers.is_live(id) => {
                let fills = if context.fills_its_outputs(function) {
                    ", and what it assigns may be passed to other such functions"
                } else {
                    ""
                };
                Some(format!("`{name}`, whose body is not given, keeps its contract{fills}."))
            }
            (true, None, Some(_)) if has_arrays => {
                Some(format!("The arrays passed to `{name}` have their declared lengths."))
            }
            _ => None,
        });
    }
    all.extend(unit.axioms.iter().map(|axiom| format!("The axiom `{}` holds.", unit.excerpt(axiom.loc))));
    all
}

fn target(abi: Abi) -> String {
    let Abi { long_bits, pointer_bits, is_char_signed } = abi;
    let sign = if is_char_signed { "signed" } else { "unsigned" };
    format!(
        "The target is little-endian, with {long_bits} bits in a `long` and {pointer_bits} in a pointer, and `char` is {sign}."
    )
}
