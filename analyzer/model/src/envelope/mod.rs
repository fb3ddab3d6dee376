//! The safe envelope: the least that must be added to a contract for the model to be proved.
//!
//! First each open obligation gives what can be read off it, until nothing new appears. For the
//! rest, every input is narrowed as far as it goes, then widened again for as long as the proof holds.

mod advice;
mod safe_when;
mod widening;
mod wildcards;

use std::collections::{BTreeMap, BTreeSet};

use tensorproof_domains::size::{Cond, Size, Symbol};
use tensorproof_ir::contract::Contract;
use tensorproof_ir::report::{Envelope, Finding, Limit, Note, Report, Restriction, Site};
use tensorproof_ir::{Rule, Scalar, Status};

use crate::graph::{Analysis, contract_facts};
use crate::obligation::Obligation;
use crate::passes::{self, Effort};
use crate::restrictions::{combined, direct, draws, entries, from_cond, input_range, is_plausible, restricted};
use crate::{Options, witness};

/// The work that a search may take, in stages analysed: for `infer`, without a contract, and with one.
const BUDGETS: [usize; 3] = [600_000, 250_000, 60_000];
const MOST_PROBES: usize = 600;
/// Reading this many bytes of weights takes about as long as one stage.
const BYTES_PER_STAGE: usize = 150_000;
/// The facts of a dim, and the questions on it, take about as long as this many stages.
const STAGES_PER_DIM: usize = 8;
/// Of reading limits off, but for those rounds that bring more nodes within reach.
const MOST_ROUNDS: usize = 12;
/// A normal number is further out than this once in 10^23 draws.
const AMPLE_DEVIATIONS: u32 = 10;

/// An open obligation, by its rule and its node's label.
type Key = (Rule, String);

/// Also gives `safe_when` to the findings that only the search could close.
pub fn find(cases: &[Analysis], report: &mut Report) -> Option<Envelope> {
    let first = &cases[0];
    let is_proved = cases.iter().all(|case| case.unwaived().next().is_none());
    if is_proved || first.options.ranges_only || cases.iter().any(|case| case.timed_out) {
        return (first.options.infer && !report.timed_out).then(Envelope::default);
    }
    let has_contract = first.contract.path.is_some() || !entries(first.contract).is_empty();
    let budget = BUDGETS[if first.options.infer { 0 } else { 1 + usize::from(has_contract) }];
    let (options, cost) = (first.options.for_search(), cost_of(cases));
    // A contract that is saved must be proved anew.
    let settled = if first.options.infer { BTreeSet::new() } else { proved_finite(cases) };
    let mut search = Search { first, options, left: budget.min(MOST_PROBES * cost), cost, limits: Vec::new(), settled };
    search.read_off(cases);
    let read_off = search.limits.len();
    let is_ordinary_failure = |found: &&Finding| found.status == Status::Violated && !found.needs_huge_input;
    let violated = report.findings.iter().filter(is_ordinary_failure);
    let violated = violated.map(|found| (found.rule, found.site.node.clone().unwrap_or_default())).collect();
    let searched = widening::search(&mut search, &violated);
    let by_search = restrictions(&searched);
    searched.into_iter().for_each(|limit| search.add(limit));
    search.drop_implied();
    if first.options.infer {
        search.mark_exact();
    }
    let remaining = if read_off + by_search.len() == 0 { notes_of(cases) } else { search.remaining(cases)? };
    let limits = std::mem::take(&mut search.limits);
    safe_when::give(&mut search, cases, report, [&by_search, &restrictions(&limits)], &remaining);
    report.notes.extend(advice::free_mode(cases, &limits));
    Some(Envelope { limits: wildcards::merged(first, limits), obstacles: obstacles(remaining), text: None })
}

struct Search<'a> {
    first: &'a Analysis<'a>,
    options: Options,
    /// What is left of the budget, and what the first analysis would take of it.
    left: usize,
    cost: usize,
    limits: Vec<Limit>,
    /// What holds under any narrower contract, though a quick analysis may not show it.
    settled: BTreeSet<Key>,
}

/// The work of an analysis, in stages.
fn cost_of(cases: &[Analysis]) -> usize {
    let stages: usize = cases.iter().map(|case| case.plan.steps.len()).sum();
    stages + cases[0].weight_bytes() / BYTES_PER_STAGE + cases[0].dims.len() * STAGES_PER_DIM + 20
}

impl Search<'_> {
    /// How many more analyses the budget allows.
    fn probes(&self) -> usize {
        self.left / self.cost
    }

    fn contract(&self, more: &[Restriction]) -> Option<Contract> {
        restricted(
            self.first.model,
            self.first.contract,
            self.limits.iter().map(|limit| &limit.restriction).chain(more),
        )
    }

    /// Analyses the model under the limits so far and some more. `None` if nothing satisfies them, or time is up.
    fn with<T>(&mut self, more: &[Restriction], effort: Effort, read: impl FnOnce(&[Analysis]) -> T) -> Option<T> {
        self.left = self.left.saturating_sub(self.cost);
        let contract = self.contract(more)?;
        let cases = passes::analyse(self.first.model, &contract, &self.options, effort).ok()?;
        // A limit on a dim may have a loop followed trip by trip, which the first analysis did not do.
        let rolled_back: usize = cases.iter().map(|case| case.log.rolled_back).sum();
        self.left = self.left.saturating_sub(rolled_back + cost_of(&cases).saturating_sub(self.cost));
        cases.iter().all(|case| !case.timed_out).then(|| read(&cases))
    }

    fn open_with(&mut self, more: &[Restriction]) -> Option<Vec<Key>> {
        let open = self.with(more, Effort::Quick, notes_of)?.into_iter().map(|(key, _)| key);
        Some(open.filter(|key| !self.settled.contains(key)).collect())
    }

    /// What stays open under the limits.
    fn remaining(&mut self, cases: &[Analysis]) -> Option<Vec<(Key, Note)>> {
        // Only the last effort looks at the loop nests.
        if cases.iter().flat_map(Analysis::unwaived).any(|open| open.rule.is_of_accesses()) {
            return self.with(&[], Effort::Final, notes_of);
        }
        if !self.settled.is_empty() && self.open_with(&[])?.is_empty() {
            return Some(Vec::new());
        }
        self.with(&[], Effort::Full, notes_of)
    }

    fn read_off(&mut self, cases: &[Analysis]) {
        let read = |cases: &[Analysis]| (direct_limits(cases), cases.iter().map(|case| case.log.skipped.len()).sum());
        let ((mut limits, mut skipped), mut rounds): ((Vec<_>, usize), _) = (read(cases), 0);
        while rounds < MOST_ROUNDS {
            let before = restrictions(&self.limits);
            let all_agree = limits.len() > 1 && self.is_satisfiable(&restrictions(&limits));
            for limit in limits {
                if all_agree || self.is_satisfiable(std::slice::from_ref(&limit.restriction)) {
                    self.add(limit);
                }
            }
            if self.probes() == 0 || restrictions(&self.limits) == before {
                break;
            }
            let (next, still_skipped) = self.with(&[], Effort::Quick, read).unwrap_or_default();
            rounds += usize::from(still_skipped >= skipped);
            (limits, skipped) = (next, still_skipped);
        }
    }

    fn is_satisfiable(&self, more: &[Restriction]) -> bool {
        let facts = self.contract(more).and_then(|contract| contract_facts(self.first.model, &contract).ok());
        facts.is_some_and(|(dims, facts)| {
            facts.smallest_model(&Cond::TRUE, &dims).is_some_and(|model| is_plausible(model.values()))
        })
    }

    fn add(&mut self, limit: Limit) {
        match self.limits.iter_mut().find_map(|known| Some((combined(&known.restriction, &limit.restriction)?, known)))
        {
            Some((both, known)) if both == known.restriction => {}
            Some((both, known)) if both == limit.restriction => *known = limit,
            Some((both, known)) => {
                known.restriction = both;
                known
                    .nodes
                    .extend(limit.nodes.into_iter().filter(|node| !known.nodes.contains(node)).collect::<Vec<_>>());
            }
            None => self.limits.push(limit),
        }
    }

    /// Drops each limit on dims that the others imply.
    fn drop_implied(&mut self) {
        let conds = self.limits.iter().filter_map(|limit| as_cond(&limit.restriction));
        let required = self.first.contract.require.iter().map(|entry| entry.value.clone());
        let mut mentions = BTreeMap::<Symbol, usize>::new();
        conds.chain(required).flat_map(|cond| cond.symbols()).for_each(|dim| *mentions.entry(dim).or_default() += 1);
        for position in (0..self.limits.len()).rev() {
            // An equation that is the only word on a dim is seldom implied, and asking rebuilds all the facts.
            let is_alone =
                |dim: &Symbol| mentions[dim] == 1 && self.first.entry.bounds(&dim.clone().into()).as_point().is_none();
            if as_cond(&self.limits[position].restriction)
                .is_none_or(|cond| matches!(cond, Cond::Zero(_)) && cond.symbols().iter().any(is_alone))
            {
                continue;
            }
            let limit = self.limits.remove(position);
            let facts = self.contract(&[]).and_then(|contract| contract_facts(self.first.model, &contract).ok());
            if !facts.zip(as_cond(&limit.restriction)).is_some_and(|((_, facts), cond)| facts.proves(&cond)) {
                self.limits.insert(position, limit);
            }
        }
    }

    /// A limit is exact if a run one step past each of its own ends was found to fail.
    fn mark_exact(&mut self) {
        for position in 0..self.limits.len() {
            let limit = self.limits.remove(position);
            let steps = self.steps_past(&limit.restriction);
            let exact = !steps.is_empty() && steps.iter().all(|step| self.fails_with(step, &limit.nodes));
            self.limits.insert(position, Limit { exact, ..limit });
        }
    }

    /// Whether one of the nodes has a witness under the limits so far and this one.
    fn fails_with(&mut self, step: &Restriction, nodes: &[String]) -> bool {
        let fails = |case: &Analysis| {
            let mut forced = case.unwaived().filter(|open| nodes.contains(&key(case, open).1)).take(2);
            forced.any(|open| matches!(witness::Searcher::new(case).search(open), witness::Outcome::Found { .. }))
        };
        self.with(std::slice::from_ref(step), Effort::Quick, |cases| cases.iter().any(fails)) == Some(true)
    }

    fn steps_past(&self, restriction: &Restriction) -> Vec<Restriction> {
        let steps = match restriction {
            Restriction::Require(Cond::NonNegative(size)) if size.is_linear() => {
                vec![Restriction::Require(size.equals(-1))]
            }
            Restriction::Require(cond) => vec![Restriction::Require(!cond.clone())],
            Restriction::Dim { name, low, high } => {
                let sizes = low.map(|low| low - 1).into_iter().chain(high.map(|high| high + 1));
                sizes.map(|size| Restriction::Dim { name: name.clone(), low: Some(size), high: Some(size) }).collect()
            }
            Restriction::Input { name, high: Scalar::Int(high), .. } => {
                let next = Scalar::Int(high + 1);
                let allowed =
                    input_range(self.first.model, self.first.contract, name).is_some_and(|(_, most)| next <= most);
                allowed.then(|| Restriction::Input { name: name.clone(), low: next, high: next }).into_iter().collect()
            }
            Restriction::Input { .. } | Restriction::OneOf { .. } | Restriction::Noise { .. } => Vec::new(),
        };
        steps.into_iter().filter(|step| self.is_satisfiable(std::slice::from_ref(step))).collect()
    }
}

fn as_cond(restriction: &Restriction) -> Option<Cond> {
    match restriction {
        Restriction::Require(cond) => Some(cond.clone()),
        Restriction::Dim { name, low, high } => {
            Some(Size::named(name).within(tensorproof_domains::Interval::between(*low, *high)))
        }
        Restriction::Input { .. } | Restriction::OneOf { .. } | Restriction::Noise { .. } => None,
    }
}

fn key(case: &Analysis, open: &Obligation) -> Key {
    (open.rule, open.node.map_or_else(String::new, |node| case.plan.nodes[node].label.clone()))
}

/// The `non-finite` obligations that are proved in every case, if every node was analysed.
fn proved_finite(cases: &[Analysis]) -> BTreeSet<Key> {
    let mut keys = BTreeSet::new();
    for Analysis { ledger, plan, log, .. } in cases {
        if !log.skipped.is_empty() || ledger.open().any(|open| open.rule == Rule::Unsupported) {
            return BTreeSet::new();
        }
        let nodes = ledger.proofs().filter(|proof| proof.rule == Rule::NonFinite).filter_map(|proof| proof.site);
        keys.extend(nodes.map(|node| (Rule::NonFinite, plan.nodes[node].label.clone())));
    }
    cases.iter().for_each(|case| case.ledger.open().for_each(|open| _ = keys.remove(&key(case, open))));
    keys
}

fn notes_of(cases: &[Analysis]) -> Vec<(Key, Note)> {
    let note = |case: &Analysis, open: &Obligation| Note { site: case.site(open.node), message: open.message.clone() };
    cases.iter().flat_map(|case| case.unwaived().map(move |open| (key(case, open), note(case, open)))).collect()
}

/// The cases of a contract exclude one another, and so may their limits. The most promising case goes first.
fn direct_limits(cases: &[Analysis]) -> Vec<Limit> {
    let doomed = |case: &Analysis| {
        case.unwaived()
            .find(|open| open.exact && open.facts.proves(&!open.safe.clone()))
            .map(|open| case.site(open.node))
    };
    let mut ranked: Vec<_> = cases.iter().map(|case| (doomed(case), case)).collect();
    ranked.sort_by_key(|(doom, case)| (doom.is_some(), case.unwaived().count()));
    if let [(None, best), .., (Some(site), _)] = &ranked[..]
        && let Ok((_, facts)) = contract_facts(best.model, best.contract)
        && let Some(stay) = from_cond(best, &Cond::all(best.case.clone()), &facts)
    {
        return limits_at(stay, site.clone()).chain(limits_of(best)).collect();
    }
    ranked.iter().map(|(_, case)| limits_of(case)).find(|limits| !limits.is_empty()).unwrap_or_default()
}

fn limits_of(case: &Analysis) -> Vec<Limit> {
    let (mut limits, mut seen) = (Vec::new(), BTreeSet::new());
    let in_time = case.unwaived().take_while(|_| !case.options.deadline.has_passed());
    for open in in_time.filter(|open| open.safe == Cond::FALSE || seen.insert(open.safe.clone())) {
        let restrictions = given(&limits, open).map_or_else(|| direct(case, open), |open| direct(case, &open));
        limits.extend(limits_at(restrictions.unwrap_or_default(), case.site(open.node)));
    }
    for (node, exact_if) in case.inexact_behind(case.unwaived()).filter(|(_, exact_if)| seen.insert(exact_if.clone())) {
        limits.extend(limits_at(from_cond(case, exact_if, &case.facts).unwrap_or_default(), case.site(Some(*node))));
    }
    limits.extend(noise_limit(case));
    limits
}

/// The obligation in the runs whose dims are equal as earlier limits ask. Once `a == b`, the size that the two broadcast
/// to is `a`, and a third dim need only equal that.
fn given(limits: &[Limit], open: &Obligation) -> Option<Obligation> {
    let symbols = open.safe.symbols();
    let equations = limits.iter().filter_map(|limit| match &limit.restriction {
        Restriction::Require(cond @ Cond::Zero(_)) if !cond.symbols().is_disjoint(&symbols) => Some(cond.clone()),
        _ => None,
    });
    let equations = Some(Cond::all(equations)).filter(|equations| *equations != Cond::TRUE)?;
    Some(Obligation { facts: open.facts.with(&equations), ..open.clone() })
}

/// A normal random number may be any finite float, which makes nearly everything after it overflow.
fn noise_limit(case: &Analysis) -> Option<Limit> {
    if case.contract.noise.is_some() || draws(case).next().is_none() {
        return None;
    }
    let of_magnitude = case.unwaived().filter(|open| open.rule.is_of_magnitude());
    let cone = case.ancestors(of_magnitude.filter_map(|open| open.tensor));
    let step = draws(case).find(|step| cone[step.tensor.id.0])?;
    limits_at(vec![Restriction::Noise { deviations: AMPLE_DEVIATIONS }], case.site(step.node)).next()
}

fn limits_at(restrictions: Vec<Restriction>, site: Site) -> impl Iterator<Item = Limit> {
    restrictions.into_iter().map(move |restriction| Limit {
        restriction,
        nodes: site.node.iter().cloned().collect(),
        exact: false,
    })
}

fn restrictions(limits: &[Limit]) -> Vec<Restriction> {
    limits.iter().map(|limit| limit.restriction.clone()).collect()
}

/// The first obligation of each rule that no contract closed.
fn obstacles(remaining: Vec<(Key, Note)>) -> Vec<Note> {
    let mut rules = BTreeSet::new();
    let firsts = remaining.into_iter().filter(|((rule, _), _)| rules.insert(*rule));
    firsts.map(|((rule, _), note)| Note { message: format!("{rule}: {}", note.message), ..note }).collect()
}
