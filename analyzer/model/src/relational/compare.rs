//! Whether one model computes what another does, for every input in the contract.

use rustc_hash::FxHashSet;
use tensorproof_domains::size::{Cond, Facts};
use tensorproof_ir::contract::{Contract, Runtime, Target};
use tensorproof_ir::graph::Model;
use tensorproof_ir::report::{ComparedOutput, Comparison, Finding, ModelFacts, Note, Report, Site};
use tensorproof_ir::stage::TensorId;
use tensorproof_ir::{InputError, Rule, Status};
use tensorproof_ledger::{Evidence, Ledger};
use tensorproof_relational::equivalence::{Effort, Numbering, Rounded};

use super::difference::{Difference, Found, Leads, Search};
use super::{interface, ranking};
use crate::graph::{self, Analysis, Purpose};
use crate::obligation::{Judgement, Obligation};
use crate::{Options, layers, restrictions, tensors, waive};

/// The most pairs of cases whose differences are searched for a witness.
const MOST_SEARCHES: usize = 4;

/// Elements `a` of the original and `b` of the other differ if `|a - b| > absolute + relative * |a|`.
#[derive(Clone, Copy, Debug)]
pub struct Tolerance {
    pub relative: f64,
    pub absolute: f64,
}

impl Default for Tolerance {
    fn default() -> Self {
        Self { relative: 1e-3, absolute: 1e-4 }
    }
}

/// What is not proved of one case of each model.
pub struct Doubts<'a> {
    pub cases: [&'a Analysis<'a>; 2],
    /// The outputs that may differ.
    pub outputs: Vec<&'a str>,
    /// Why the other model may stop in a run that the original completes, with the sizes at which it does not.
    pub stops: Vec<(Note, Cond)>,
    /// The first tensor of each model from which on nothing matches.
    pub apart: [Option<TensorId>; 2],
    pub leads: Leads,
}

/// The report is about `other`, under the rule `differs`: one obligation for each output, and one that it does not stop.
pub fn compare(
    original: &Model,
    other: &Model,
    contract: &Contract,
    tolerance: Tolerance,
    options: &Options,
) -> Result<Report, InputError> {
    judge([original, other], contract, tolerance, options, |search| search.find())
}

/// As [`compare`], but the only witness that is tried is one ordinary input. For a command that says what it changed.
pub fn compare_briefly(
    original: &Model,
    other: &Model,
    contract: &Contract,
    options: &Options,
) -> Result<Report, InputError> {
    judge([original, other], contract, Tolerance::default(), options, |search| {
        search.confirm(&search.ordinary(&Cond::TRUE)?, "")
    })
}

fn judge(
    [original, other]: [&Model; 2],
    contract: &Contract,
    tolerance: Tolerance,
    options: &Options,
    find: fn(&Search) -> Option<Found>,
) -> Result<Report, InputError> {
    let (aligned, admits) = interface::aligned(original, other)?;
    // The function over the reals is the standard's, and the contract's promises are for `check`.
    let target = Target { runtime: Runtime::Standard, memory: None, ..contract.target.clone() };
    let inputs = Contract {
        outputs: Default::default(),
        properties: Vec::new(),
        waivers: Vec::new(),
        target,
        ..contract.clone()
    };
    let analyse = |model| graph::analyse(model, &inputs, options, Purpose::OwnKernels);
    let (first, second) = rayon::join(|| analyse(original), || analyse(&aligned));
    let (first, second) = (first?, second?);

    let (mut doubts, mut rounded) = (Vec::new(), Rounded::default());
    for cases in first.iter().flat_map(|a| second.iter().map(move |b| [a, b])) {
        let mut facts = cases[0].facts.clone();
        cases[1].case.iter().filter(|cond| cases[1].is_decided_by_dims(cond)).for_each(|cond| facts.assume(cond));
        if cases[1].case.is_empty() || !facts.is_contradictory() {
            doubts.extend(prove(cases, &facts, &admits, &mut rounded));
        }
    }

    let searches = doubts.iter().take(MOST_SEARCHES).filter(|_| !options.ranges_only);
    let searches: Vec<_> = searches.filter_map(|doubts| Search::new(doubts, other, contract, tolerance)).collect();
    let found = searches.iter().enumerate().find_map(|(position, search)| Some((position, find(search)?)));
    let mut report = Report { path: other.path.clone(), ..Report::default() };
    let mut comparison = Comparison {
        original: original.path.clone(),
        tolerance: (tolerance.relative, tolerance.absolute),
        rounded_constants: rounded.matches,
        rounding: rounded.distance,
        added_errors: searches.first().map(ranking::added_errors).unwrap_or_default(),
        outputs: Vec::new(),
    };
    let mut ledger = Ledger::<Obligation>::default();
    ASSUMPTIONS.iter().for_each(|assumption| ledger.assume(*assumption));
    let outputs = original.graph.outputs.iter().map(|output| Some(output.name.as_str()));
    for output in [None].into_iter().chain(outputs) {
        let id = ledger.enter(Obligation::new(Rule::Differs, None, String::new(), &first[0].entry));
        let concerns =
            |doubts: &&Doubts| output.map_or(!doubts.stops.is_empty(), |name| doubts.outputs.contains(&name));
        let shown = found.as_ref().and_then(|(position, found)| Some((&doubts[*position], found.of(output)?)));
        let finding = match (shown, doubts.iter().find(concerns)) {
            (Some((doubts, difference)), _) => Some(violated(doubts, output, difference)),
            (None, Some(doubts)) => Some(unknown(doubts, output, &searches)),
            (None, None) => None,
        };
        if let Some(name) = output {
            let status = finding.as_ref().map_or(Status::Proved, |finding| finding.status);
            let seen = searches.iter().filter_map(|search| search.largest_seen(name)).reduce(f64::max);
            let bound = (status != Status::Proved).then(|| bound(name, [&first, &second])).flatten();
            comparison.outputs.push(ComparedOutput { name: name.to_owned(), status, largest_seen: seen, bound });
        }
        match finding {
            Some(finding) => report.add(finding),
            None => ledger.record(id, Judgement::Proved(Evidence::Decided("value numbering"))),
        }
    }
    ledger.credit(&mut report);
    report.timed_out = !report.findings.is_empty() && options.deadline.has_passed();
    report.comparison = Some(comparison);
    let (tensors, layers) = (tensors::describe(&second), layers::describe(&second, &report));
    let layers =
        layers.into_iter().map(|layer| tensorproof_ir::report::Layer { obligations: Vec::new(), ..layer }).collect();
    report.model =
        Some(ModelFacts { tensors, layers, contract: restrictions::entries(contract), ..ModelFacts::default() });
    let waivers: Vec<_> =
        contract.waivers.iter().filter(|waiver| waiver.value.rule == Rule::Differs).cloned().collect();
    waive::apply(&mut report, &waivers);
    Ok(report)
}

const ASSUMPTIONS: [&str; 3] = [
    "Floats are compared as real numbers, so the results of two runs still differ by their rounding, and one model may \
     overflow where the other does not. `check` decides that, and whether a runtime has kernels for a model.",
    "Runs in which the original stops do not count.",
    "Inputs that have an initializer keep that value.",
];

/// `None` if the two cases agree.
fn prove<'a>(
    cases: [&'a Analysis<'a>; 2],
    facts: &Facts,
    admits: &[(String, Cond)],
    rounded: &mut Rounded,
) -> Option<Doubts<'a>> {
    let (staged, deadline) = (cases.map(Analysis::staged), &cases[0].options.deadline);
    let outputs = cases[0].model.graph.outputs.iter().map(|output| output.name.as_str()).collect();
    let refusals = admits.iter().filter(|(_, cond)| !facts.proves(cond)).map(|(name, cond)| {
        (
            Note { site: Site::default(), message: format!("its input `{name}` is declared so that it needs {cond}") },
            cond.clone(),
        )
    });
    let mut doubts = Doubts { cases, outputs, stops: refusals.collect(), apart: [None; 2], leads: Leads::default() };
    let mut stoppers: Vec<_> = cases[1].ledger.open().filter(|open| may_stop(cases[1], open, facts)).collect();
    for effort in [Effort::Plain, Effort::Thorough] {
        let Some(mut numbering) = Numbering::new(staged, facts, effort, deadline).filter(|_| !facts.is_contradictory())
        else {
            break;
        };
        let before = doubts.outputs.len();
        doubts.outputs.retain(|name| !are_equal(cases, name, &mut numbering));
        if doubts.outputs.len() < before {
            rounded.matches = rounded.matches.max(numbering.rounded().matches);
            rounded.distance = rounded.distance.max(numbering.rounded().distance);
        }
        drop_mirrored(&mut stoppers, cases, &mut numbering);
        if doubts.outputs.is_empty() {
            break;
        }
        if effort == Effort::Plain || doubts.outputs.len() < before {
            let goals = cases.map(|case| doubts.outputs.iter().flat_map(|name| output(case, name)).collect::<Vec<_>>());
            doubts.leads.positions = numbering.near_misses().to_vec();
            doubts.apart = numbering.first_apart([&goals[0], &goals[1]]);
        }
    }
    doubts.stops.extend(stoppers.into_iter().map(|open| {
        let safe = Some(open.safe.clone()).filter(|safe| cases[1].is_decided_by_dims(safe));
        (Note { site: cases[1].site(open.node), message: open.message.clone() }, safe.unwrap_or(Cond::FALSE))
    }));
    doubts.leads.sizes = size_leads(&doubts);
    (!doubts.outputs.is_empty() || !doubts.stops.is_empty()).then_some(doubts)
}

/// The tensors of an output, which are several for a sequence.
fn output(case: &Analysis, name: &str) -> Vec<TensorId> {
    case.plan.outputs.iter().filter(|(own, _)| own == name).map(|(_, id)| *id).collect()
}

fn are_equal(cases: [&Analysis; 2], name: &str, numbering: &mut Numbering) -> bool {
    let [a, b] = cases.map(|case| output(case, name));
    // A sequence may be held as a list of tensors or as one stack, and the two must not be taken for each other.
    let [is_tensor, is_other_tensor] = cases.map(|case| case.plan.names.contains_key(name));
    let is_told = is_tensor && is_other_tensor || a.len() > 1;
    is_told && a.len() == b.len() && a.iter().zip(&b).all(|(a, b)| numbering.proves_equal(*a, *b))
}

/// Whether an open obligation of the other model may end a run with these facts, or hides whether one does.
fn may_stop(case: &Analysis, open: &Obligation, facts: &Facts) -> bool {
    let node = open.node.map(|node| &case.plan.nodes[node]);
    // A run goes on past a wrong declaration, and so the analysis does not assume it.
    let is_declaration = open.rule == Rule::Shape
        && open.tensor.is_none()
        && node.is_some_and(|node| node.holder.is_none() && !node.outputs.is_empty())
        && !case.facts.proves(&open.safe);
    let is_met = case.is_decided_by_dims(&open.safe) && facts.proves(&open.safe);
    open.rule == Rule::Unsupported || open.rule.stops_a_run() && !is_declaration && !is_met
}

/// Drops the obligations that the original has too, for the same values. Where one fails, both models stop.
fn drop_mirrored(stoppers: &mut Vec<&Obligation>, cases: [&Analysis; 2], numbering: &mut Numbering) {
    if stoppers.is_empty() {
        return;
    }
    let mut key = |side: usize, open: &Obligation| {
        let number = numbering.number_of_work(side, cases[side].plan.nodes[open.node?].top, open.tensor)?;
        let safe = Some(open.safe.clone()).filter(|safe| cases[side].is_decided_by_dims(safe));
        open.rule.stops_a_run().then_some((open.rule, number, safe))
    };
    let theirs: FxHashSet<_> =
        cases[0].ledger.open().filter(|open| open.rule.stops_a_run()).filter_map(|open| key(0, open)).collect();
    stoppers.retain(|open| key(1, open).is_none_or(|key| !theirs.contains(&key)));
}

/// Conditions on dims under which the other model stops, or a shape differs.
fn size_leads(doubts: &Doubts) -> Vec<Cond> {
    let [first, second] = doubts.cases;
    let outputs = doubts.outputs.iter().flat_map(|name| output(first, name).into_iter().zip(output(second, name)));
    let differ = outputs.chain(doubts.apart[0].zip(doubts.apart[1])).map(|(a, b)| {
        let (a, b) = (&first.plan[a].tensor.shape, &second.plan[b].tensor.shape);
        Cond::any(a.iter().zip(&**b).map(|(a, b)| a.differs(b)))
    });
    let leads = doubts.stops.iter().map(|(_, safe)| !safe.clone()).chain(differ);
    leads.filter(|lead| !matches!(lead, Cond::Constant(_)) && first.is_decided_by_dims(lead)).collect()
}

fn violated(doubts: &Doubts, output: Option<&str>, difference: Difference) -> Finding {
    let mut finding = located(doubts, output, Status::Violated, difference.message);
    finding.site = difference.node.map_or(finding.site, |top| doubts.cases[1].site(doubts.cases[1].top_node(top)));
    Finding { witness: Some(difference.witness), ..finding }
}

fn unknown(doubts: &Doubts, output: Option<&str>, searches: &[Search]) -> Finding {
    let Some(name) = output else {
        let Note { site, message } = doubts.stops[0].0.clone();
        return Finding::new(
            Rule::Differs,
            Status::Unknown,
            site,
            format!("it may stop where the original does not: {message}"),
        );
    };
    let mut finding = located(doubts, output, Status::Unknown, format!("`{name}` may differ from the original's"));
    for (case, whose) in doubts.cases.into_iter().zip(["the original", "this model"]) {
        if self::output(case, name).is_empty() {
            let why = case
                .ledger
                .open()
                .find(|open| open.rule == Rule::Unsupported || open.exact && open.safe == Cond::FALSE);
            let why = why.map_or("it is no tensor", |open| &open.message);
            finding.details.push(format!("In {whose}, it could not be analysed: {why}."));
        }
    }
    let seen = searches.iter().filter_map(|search| search.largest_seen(name)).reduce(f64::max);
    finding.details.extend(seen.map(|seen| format!("The largest difference that search found is {seen:.3e}.")));
    finding
}

/// A finding at the node of the other model where the two part.
fn located(doubts: &Doubts, output: Option<&str>, status: Status, message: String) -> Finding {
    let [first, second] = doubts.cases;
    let node = doubts.apart[1].and_then(|id| second.plan[id].node).or_else(|| second.producer(output?));
    let mut finding = Finding::new(Rule::Differs, status, second.site(node), message);
    let described = |case: &Analysis, id: TensorId| {
        let node = case.plan[id].node.map(|node| &case.plan.nodes[node]);
        let by = node.map(|node| format!(", from {} `{}`", node.op_type, node.label)).unwrap_or_default();
        format!("`{}` {:?}{by}", case.name_of(id), case.plan[id].tensor.shape)
    };
    for ((case, id), whose) in [first, second].into_iter().zip(doubts.apart).zip(["the original", "this model"]) {
        finding
            .details
            .extend(id.map(|id| format!("The first tensor of {whose} without an equal is {}.", described(case, id))));
    }
    let one_place = doubts.leads.positions.iter().find(|at| at.iter().any(|at| *at > 0));
    finding.details.extend(one_place.map(|at| format!("Their constants differ, for one at position {at:?}.")));
    finding
}

/// The most by which the ranges of the two outputs let them differ.
fn bound(name: &str, models: [&[Analysis]; 2]) -> Option<f64> {
    let [a, b] = models.map(|cases| {
        let ranges = cases.iter().map(|case| Some(case.values.range(*case.plan.names.get(name)?)));
        ranges.reduce(|a, b| Some(tensorproof_domains::Lattice::join(&a?, &b?))).flatten()
    });
    Some(a? - b?).filter(|gap| gap.is_finite()).map(|gap| gap.magnitude())
}
