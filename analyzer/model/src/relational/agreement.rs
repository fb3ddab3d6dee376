//! Proves that two models agree, and says what is left in doubt.

use rustc_hash::FxHashSet;
use tensorproof_domains::budget::{self, Budget};
use tensorproof_domains::size::{Cond, Facts};
use tensorproof_ir::contract::{Contract, Runtime};
use tensorproof_ir::graph::Model;
use tensorproof_ir::report::Site;
use tensorproof_ir::stage::TensorId;
use tensorproof_ir::{InputError, Rule};
use tensorproof_relational::equivalence::{Effort, Numbering, Rounded};

use crate::Options;
use crate::graph::{self, Analysis, Purpose};
use crate::obligation::Obligation;

/// What is not proved of one case of each model.
pub struct Doubts<'a> {
    pub cases: [&'a Analysis<'a>; 2],
    /// The outputs that may differ.
    pub outputs: Vec<&'a str>,
    pub stops: Vec<Stop>,
    /// The first tensor of each model from which on nothing matches.
    pub apart: [Option<TensorId>; 2],
    pub leads: Leads,
    pub exhausted: Vec<Budget>,
}

/// Why the other model may stop in a run that the original completes.
#[derive(Clone)]
pub struct Stop {
    pub rule: Rule,
    pub site: Site,
    pub message: String,
    /// The sizes at which it does not.
    pub safe: Cond,
}

/// What the failed proof suggests to a search.
#[derive(Default)]
pub struct Leads {
    /// Sizes at which the other model stops, or a shape differs.
    pub sizes: Vec<Cond>,
    /// Where constants differ: a row of a table, say, or a position in a sequence.
    pub positions: Vec<Vec<i128>>,
}

impl Doubts<'_> {
    /// Keeps what the standard's stages leave in doubt too, and what the runtime alone refuses. Tells whether any is left.
    pub fn keep_only(&mut self, standard: &[Doubts]) -> bool {
        self.outputs.retain(|name| standard.iter().any(|doubts| doubts.outputs.contains(name)));
        let may_stop = standard.iter().any(|doubts| !doubts.stops.is_empty());
        self.stops.retain(|stop| may_stop || stop.rule == Rule::Runtime);
        !self.outputs.is_empty() || !self.stops.is_empty()
    }
}

/// The cases of each model.
pub fn analyse<'a>(
    models: [&'a Model; 2],
    contract: &'a Contract,
    options: &'a Options,
) -> Result<[Vec<Analysis<'a>>; 2], InputError> {
    let purpose = if contract.target.runtime == Runtime::Standard { Purpose::OwnKernels } else { Purpose::Search };
    let analyse = |model| graph::analyse(model, contract, options, purpose);
    let (first, second) = rayon::join(|| analyse(models[0]), || analyse(models[1]));
    Ok([first?, second?])
}

/// `admits` says under which condition the other model takes each input.
pub fn prove<'a>([first, second]: &'a [Vec<Analysis<'a>>; 2], admits: &[(String, Cond)]) -> (Vec<Doubts<'a>>, Rounded) {
    let (mut doubts, mut rounded) = (Vec::new(), Rounded::default());
    for cases in first.iter().flat_map(|a| second.iter().map(move |b| [a, b])) {
        let mut facts = cases[0].facts.clone();
        cases[1].case.iter().filter(|cond| cases[1].is_decided_by_dims(cond)).for_each(|cond| facts.assume(cond));
        // An original that never gets to its end would make any model equal to it.
        if !facts.is_contradictory() || first.iter().all(|case| case.facts.is_contradictory()) {
            let (open, exhausted) = budget::watch(|| prove_cases(cases, &facts, admits, &mut rounded));
            doubts.extend(open.map(|open| Doubts { exhausted, ..open }));
        }
    }
    (doubts, rounded)
}

/// `None` if the two cases agree.
fn prove_cases<'a>(
    cases: [&'a Analysis<'a>; 2],
    facts: &Facts,
    admits: &[(String, Cond)],
    rounded: &mut Rounded,
) -> Option<Doubts<'a>> {
    let (staged, deadline) = (cases.map(Analysis::staged), &cases[0].options.deadline);
    let outputs = cases[0].model.graph.outputs.iter().map(|output| output.name.as_str()).collect();
    let refusals = admits.iter().filter(|(_, cond)| !facts.proves(cond)).map(|(name, cond)| {
        let message = format!("its input `{name}` is declared so that it needs {cond}");
        Stop { rule: Rule::Shape, site: Site::default(), message, safe: cond.clone() }
    });
    let mut doubts = Doubts {
        cases,
        outputs,
        stops: refusals.collect(),
        apart: [None; 2],
        leads: Leads::default(),
        exhausted: Vec::new(),
    };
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
        Stop {
            rule: open.rule,
            site: cases[1].site(open.node),
            message: open.message.clone(),
            safe: safe.unwrap_or(Cond::FALSE),
        }
    }));
    doubts.leads.sizes = size_leads(&doubts);
    (!doubts.outputs.is_empty() || !doubts.stops.is_empty()).then_some(doubts)
}

/// The tensors of an output, which are several for a sequence.
pub fn output(case: &Analysis, name: &str) -> Vec<TensorId> {
    case.plan.outputs.iter().filter(|(output, _)| output == name).map(|(_, id)| *id).collect()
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
    let leads = doubts.stops.iter().map(|stop| !stop.safe.clone()).chain(differ);
    leads.filter(|lead| !matches!(lead, Cond::Constant(_)) && first.is_decided_by_dims(lead)).collect()
}
