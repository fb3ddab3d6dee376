//! The last resort for arrays: Z3's own Horn engine. Its invariants are checked like any others.

use std::time::Duration;

use tensorproof_horn_ir::{Application, Kind, Op, Term};
use tensorproof_smtlib::{read_definitions, sexpr};

use crate::Solver;
use crate::rules::{Program, Rule};
use crate::solver::script::{CHECK, sorts};

/// Terms are written out as trees here.
const MAX_SIZE: usize = 100_000;

/// Lets Spacer generalise its lemmas to quantified ones.
const SETTINGS: &str = "(set-option :fp.spacer.q3.use_qgen true)(set-option :fp.spacer.ground_pobs false)\
    (set-option :fp.spacer.mbqi false)(set-option :fp.xform.inline_linear false)(set-option :fp.xform.inline_eager false)\
    (set-option :fp.xform.slice false)(set-logic HORN)";

/// An invariant for each predicate under which none of the `goals`, which are query rules, fires.
pub(crate) fn invariants(
    program: &Program,
    goals: &[usize],
    solver: &mut Solver,
    effort: Duration,
) -> Option<Vec<Term>> {
    let is_uninterpreted = |part: &Term| matches!(part.kind(), Kind::Apply(Op::Call(_), _));
    if program.rules.iter().flat_map(Rule::terms).any(|term| term.size() > MAX_SIZE || term.any(is_uninterpreted)) {
        return None;
    }
    let mut script = format!("(reset){SETTINGS}");
    for (number, parameters) in program.parameters.iter().enumerate() {
        let parameters: Vec<_> = parameters.iter().map(|parameter| parameter.sort().clone()).collect();
        script += &format!("(declare-fun p{number} ({}) Bool)\n", sorts(&parameters));
    }
    let rules = program.rules.iter().enumerate().filter(|(number, rule)| rule.head.is_some() || goals.contains(number));
    script.extend(rules.map(|(_, rule)| assertion(rule)));
    let reply = solver.run(&format!("{script}{CHECK}(get-model)(reset)"), effort)?;
    let model = sexpr::read(reply.strip_prefix("sat\n")?).ok()?;
    let definitions = read_definitions(model.first()?.list()?).ok()?;
    let definition = |number: usize| definitions.iter().find(|(name, _)| *name == format!("p{number}"));
    Some(
        (0..program.parameters.len())
            .map(|number| definition(number).map_or(Term::bool(false), |found| found.1.clone()))
            .collect(),
    )
}

fn assertion(rule: &Rule) -> String {
    let call = |call: &Application| match &call.arguments[..] {
        [] => format!("p{}", call.predicate.0),
        arguments => format!(
            "(p{}{})",
            call.predicate.0,
            arguments.iter().map(|argument| format!(" {argument}")).collect::<String>()
        ),
    };
    let body: Vec<_> = rule.body.iter().map(call).collect();
    let head = rule.head.as_ref().map_or("false".to_owned(), call);
    let binders: String = rule.variables.iter().map(|variable| format!("({variable} {})", variable.sort())).collect();
    format!("(assert (forall ((unused Int){binders}) (=> (and {} {}) {head})))\n", body.join(" "), rule.constraint)
}
