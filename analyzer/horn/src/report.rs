//! A solution in the words of a report.

use rustc_hash::FxHashSet;
use tensorproof_horn_ir::{Application, Clause, HornSystem, Predicate, Sort, Term, symbol};
use tensorproof_ir::report::{Finding, Invariant, Note, ProgramFacts, Report, Site, Witness};
use tensorproof_ir::{Rule, Source, Status};

use crate::data::fold::{Fold, folds_in};
use crate::search::solve_thoroughly;
use crate::{Finder, Options, Outcome, Solver, SolverError, Step, Trace};

/// A longer trace is shown without its middle.
const MAX_SHOWN_STEPS: usize = 200;

/// Checks the clauses that were read from `source`, with the solver if there is one.
pub fn report(
    source: &Source,
    system: &HornSystem,
    mut solver: Result<Solver, SolverError>,
    options: &Options,
) -> Report {
    let solution = solve_thoroughly(system, solver.as_mut().ok(), options);
    let mut report = Report { path: source.path.clone(), ..Report::default() };
    for (query, outcome) in &solution.queries {
        let site = || Site { node: None, place: Some(source.place(system.clauses[*query].span)) };
        match outcome {
            Outcome::Proved => report.count(Rule::Assert, Status::Proved, 1),
            Outcome::Violated(trace) => {
                let message = format!("this query is reached {}", length(trace));
                let witness = Some(witness(source, system, trace));
                report.add(Finding { witness, ..Finding::new(Rule::Assert, Status::Violated, site(), message) });
            }
            Outcome::Unknown => {
                report.timed_out = solution.timed_out;
                let message = "found no invariant that rules this query out, and no run that reaches it";
                let repair = Some(match &solver {
                    Err(missing) => format!(
                        "{missing}. Without it, only abstract interpretation proves and only random runs refute"
                    ),
                    Ok(_) if report.timed_out => "allow more time with --timeout".to_owned(),
                    Ok(_) => {
                        "add a query that states a fact on which this one rests: its comparisons become candidates"
                            .to_owned()
                    }
                });
                report.add(Finding { repair, ..Finding::new(Rule::Assert, Status::Unknown, site(), message) });
            }
        }
    }
    let finders: Vec<_> = solution.finders.iter().map(|finder| name(*finder)).collect();
    let credit =
        (!finders.is_empty()).then(|| format!("found by {}, and checked against the clauses", finders.join(" and ")));
    let complaint =
        solver.as_ref().ok().and_then(Solver::complaint).map(|text| format!("the solver rejected a question: {text}"));
    report.notes.extend(credit.into_iter().chain(complaint).map(|message| Note { site: Site::default(), message }));
    report.assumptions.push("integers are unbounded, and arrays have a value at every index".to_owned());
    report.assumptions.extend(solver.is_ok().then(|| "Z3 is right when it finds a formula unsatisfiable".to_owned()));
    let proves_something =
        solution.queries.is_empty() || solution.queries.iter().any(|query| matches!(query.1, Outcome::Proved));
    let taken = declared_names(system);
    let invariants = solution.order.iter().map(|&number| Invariant {
        place: None,
        predicate: Some(system.predicates[number].name.clone()),
        formula: definition(
            &system.predicates[number],
            &parameter_names(system, number, &taken),
            &solution.invariants[number],
        ),
    });
    let folds = fold_definitions(&folds_in(&solution.invariants)).map(|formula| Invariant {
        place: None,
        predicate: None,
        formula,
    });
    report.program = Some(ProgramFacts {
        sources: vec![source.clone()],
        invariants: folds.into_iter().chain(invariants).filter(|_| proves_something).collect(),
        solver_calls: solver.map_or(0, |solver| solver.calls()) + solution.spacer_calls,
        ..ProgramFacts::default()
    });
    report
}

fn name(finder: Finder) -> &'static str {
    match finder {
        Finder::Simplification => "simplification",
        Finder::Domains => "abstract interpretation",
        Finder::Runs => "random runs",
        Finder::Learner => "the learner",
        Finder::Conjectures => "conjectures",
        Finder::Unrolling => "unrolling",
        Finder::Frames => "property-directed search",
        Finder::Spacer => "Z3's Spacer",
    }
}

/// One command that defines them all, because they may call each other.
fn fold_definitions(folds: &[(Fold, Sort)]) -> Option<String> {
    let (mut heads, mut bodies) = (Vec::new(), Vec::new());
    let name = |term: &Term| term.as_variable().map(|_| "x!0".to_owned());
    for (fold, sort) in folds {
        let value = Term::variable(0, sort.clone());
        heads.push(format!("({} ((x!0 {sort})) Int)", symbol(&fold.name(sort))));
        bodies.push(fold.definition(&value)?.printed(&name).to_string());
    }
    (!folds.is_empty()).then(|| format!("(define-funs-rec ({}) ({}))", heads.join(" "), bodies.join(" ")))
}

fn length(trace: &Trace) -> String {
    match trace.steps.len() - 1 {
        0 => "without any other clause".to_owned(),
        1 => "after 1 step".to_owned(),
        steps => format!("after {steps} steps"),
    }
}

fn witness(source: &Source, system: &HornSystem, trace: &Trace) -> Witness {
    let bindings = |step: &Step| {
        let variables = system.clauses[step.clause].variables.iter().zip(&step.values);
        variables.map(|(variable, value)| format!("{} = {value}", variable.name)).collect::<Vec<_>>().join(", ")
    };
    let describe = |step: &Step| {
        let Clause { head, span, .. } = &system.clauses[step.clause];
        let values: Vec<_> = step.values.iter().cloned().map(Some).collect();
        let fact = |head: &Application| {
            let arguments = head.arguments.iter().filter_map(|argument| Some(argument.evaluate(&values)?.to_string()));
            format!("{}({})", system.predicates[head.predicate.0].name, arguments.collect::<Vec<_>>().join(", "))
        };
        let outcome = head.as_ref().map_or_else(|| format!("the query holds: {}", bindings(step)), fact);
        format!("line {}: {}", source.place(*span).line, outcome.trim_end_matches(": "))
    };
    let hidden = trace.steps.len().saturating_sub(MAX_SHOWN_STEPS);
    let (start, rest) = trace.steps.split_at(trace.steps.len().min(MAX_SHOWN_STEPS / 2));
    let gap = (hidden > 0).then(|| format!("… {hidden} more steps, all replayed …"));
    let lines = start.iter().map(describe).chain(gap).chain(rest[hidden..].iter().map(describe));
    Witness {
        description: trace.steps.last().map(bindings).unwrap_or_default(),
        trace: lines.collect(),
        ..Witness::default()
    }
}

fn declared_names(system: &HornSystem) -> FxHashSet<String> {
    let mut names: FxHashSet<_> = system.predicates.iter().map(|predicate| predicate.name.clone()).collect();
    for made in system.datatypes().iter().flat_map(|datatype| datatype.constructors()) {
        names.extend(
            (0..made.fields().len()).map(|field| made.field_name(field)).chain([made.name()]).map(str::to_owned),
        );
    }
    names
}

/// The names that some clause gives the predicate's arguments, if they are distinct and can hide nothing.
fn parameter_names(system: &HornSystem, predicate: usize, taken: &FxHashSet<String>) -> Vec<String> {
    const OPERATORS: [&str; 14] = [
        "and", "or", "not", "ite", "div", "mod", "select", "store", "true", "false", "const", "to_real", "to_int",
        "Int",
    ];
    let is_safe = |name: &String| {
        !taken.contains(&name[..])
            && name.chars().any(char::is_alphabetic)
            && !OPERATORS.contains(&&name[..])
            && !name.contains(['!', '|', '\\'])
    };
    let names = |(clause, call): (&Clause, &Application)| {
        let names: Vec<_> = call
            .arguments
            .iter()
            .map(|a| Some(clause.variables[a.as_variable()?].name.clone()).filter(is_safe))
            .collect::<Option<_>>()?;
        (0..names.len()).all(|position| !names[..position].contains(&names[position])).then_some(names)
    };
    let calls = system.clauses.iter().flat_map(|clause| clause.body.iter().map(move |call| (clause, call)));
    let named = calls.filter(|(_, call)| call.predicate.0 == predicate).find_map(names);
    named.unwrap_or_else(|| {
        (0..system.predicates[predicate].parameters.len())
            .map(|position| format!("x{}{position}", if taken.contains(&format!("x{position}")) { "!" } else { "" }))
            .collect()
    })
}

fn definition(predicate: &Predicate, names: &[String], invariant: &Term) -> String {
    let name =
        |term: &Term| term.as_variable().map(|id| names.get(id).map_or_else(|| format!("k!{id}"), |name| symbol(name)));
    let parameters: Vec<_> =
        names.iter().zip(&predicate.parameters).map(|(name, sort)| format!("({} {sort})", symbol(name))).collect();
    format!("(define-fun {} ({}) Bool {})", symbol(&predicate.name), parameters.join(" "), invariant.printed(&name))
}
