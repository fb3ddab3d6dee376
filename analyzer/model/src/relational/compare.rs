//! Whether one model computes what another does, for every input in the contract.

use tensorproof_domains::Lattice;
use tensorproof_domains::size::Cond;
use tensorproof_ir::contract::{Contract, Runtime, Target};
use tensorproof_ir::graph::Model;
use tensorproof_ir::report::{ComparedOutput, Comparison, Finding, Layer, ModelFacts, Report};
use tensorproof_ir::stage::TensorId;
use tensorproof_ir::{InputError, Rule, Status};
use tensorproof_ledger::{Evidence, Ledger};

use super::agreement::{self, Doubts, Stop};
use super::difference::{Difference, Found, Search, Tolerance};
use super::{ascent, interface, ranking};
use crate::graph::Analysis;
use crate::obligation::{Judgement, Obligation};
use crate::{Options, layers, restrictions, tensors, waive};

/// The most pairs of cases whose differences are searched for a witness.
const MOST_SEARCHES: usize = 4;

/// The report is about `other`, under the rule `differs`: one obligation for each output, and one that it does not stop.
pub fn compare(
    original: &Model,
    other: &Model,
    contract: &Contract,
    tolerance: Tolerance,
    options: &Options,
) -> Result<Report, InputError> {
    judge([original, other], contract, tolerance, options, |search| search.find(ascent::search))
}

/// As [`compare`], but the only witness that is tried is one ordinary input. For a command that says what it changed.
pub fn compare_briefly(
    original: &Model,
    other: &Model,
    contract: &Contract,
    options: &Options,
) -> Result<Report, InputError> {
    judge([original, other], contract, Tolerance::default(), options, |search| search.try_ordinary())
}

fn judge(
    [original, other]: [&Model; 2],
    contract: &Contract,
    tolerance: Tolerance,
    options: &Options,
    find: fn(&Search) -> Option<Found>,
) -> Result<Report, InputError> {
    let (aligned, admits) = interface::aligned(original, other)?;
    // The contract's promises are for `check`.
    let target = Target { memory: None, ..contract.target.clone() };
    let inputs = Contract {
        outputs: Default::default(),
        properties: Vec::new(),
        waivers: Vec::new(),
        target,
        ..contract.clone()
    };
    let standard = super::for_the_standard(&inputs);
    let mut analyses = agreement::analyse([original, &aligned], &inputs, options)?;
    // An original that the runtime never runs can still be compared as it is written.
    if analyses[0]
        .iter()
        .flat_map(|case| case.ledger.open())
        .any(|open| open.rule == Rule::Runtime && open.safe == Cond::FALSE)
    {
        analyses = agreement::analyse([original, &aligned], &standard, options)?;
    }
    let [first, second] = &analyses;
    let (mut doubts, mut rounded) = agreement::prove(&analyses, &admits);
    // What a runtime's kernels do in their own ways may hide the function over the reals.
    if !doubts.is_empty() && first[0].contract.target.runtime != Runtime::Standard {
        let plain = agreement::analyse([original, &aligned], &standard, options)?;
        let remaining;
        (remaining, rounded) = agreement::prove(&plain, &admits);
        doubts.retain_mut(|doubts| doubts.keep_only(&remaining));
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
            let bound = (status != Status::Proved).then(|| bound(name, [first, second])).flatten();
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
    let (tensors, layers) = (tensors::describe(second), layers::describe(second, &report));
    let layers = layers.into_iter().map(|layer| Layer { obligations: Vec::new(), ..layer }).collect();
    report.model =
        Some(ModelFacts { tensors, layers, contract: restrictions::entries(contract), ..ModelFacts::default() });
    let waivers: Vec<_> =
        contract.waivers.iter().filter(|waiver| waiver.value.rule == Rule::Differs).cloned().collect();
    waive::apply(&mut report, &waivers);
    Ok(report)
}

const ASSUMPTIONS: [&str; 3] = [
    "Floats are compared as real numbers, so the results of two runs still differ by their rounding, and one model may \
     overflow where the other does not. `check` decides that.",
    "Runs in which the original stops do not count.",
    "Inputs that have an initializer keep that value.",
];

fn violated(doubts: &Doubts, output: Option<&str>, difference: Difference) -> Finding {
    let mut finding = located(doubts, output, Status::Violated, difference.message);
    finding.site = difference.node.map_or(finding.site, |top| doubts.cases[1].site(doubts.cases[1].top_node(top)));
    Finding { witness: Some(difference.witness), ..finding }
}

fn unknown(doubts: &Doubts, output: Option<&str>, searches: &[Search]) -> Finding {
    let Some(name) = output else {
        let Stop { site, message, .. } = doubts.stops[0].clone();
        return Finding::new(
            Rule::Differs,
            Status::Unknown,
            site,
            format!("it may stop where the original does not: {message}"),
        );
    };
    let mut finding = located(doubts, output, Status::Unknown, format!("`{name}` may differ from the original's"));
    for (case, whose) in doubts.cases.into_iter().zip(["the original", "this model"]) {
        if agreement::output(case, name).is_empty() {
            let why = case
                .ledger
                .open()
                .find(|open| open.rule == Rule::Unsupported || open.exact && open.safe == Cond::FALSE);
            let why = why.map_or("it is no tensor", |open| &open.message);
            finding.details.push(format!("In {whose}, it could not be analysed: {why}."));
        }
    }
    finding
        .details
        .extend(doubts.exhausted.last().map(|budget| format!("The analysis used up its budget of {budget}.")));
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
        ranges.reduce(|a, b| Some(a?.join(&b?))).flatten()
    });
    Some(a? - b?).filter(|gap| gap.is_finite()).map(|gap| gap.magnitude())
}
