//! Proves the loop nests of a model's layers, each distinct nest once.

use std::collections::BTreeSet;
use std::hash::Hash;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use tensorproof_domains::size::{Cond, Facts, Size, Symbol};
use tensorproof_domains::{Budget, Interval, Lattice, budget};
use tensorproof_ir::Rule;
use tensorproof_ir::program::LoopId;
use tensorproof_ir::stage::Step;
use tensorproof_limits::{Deadline, Memo};

use crate::fixpoint::solve;
use crate::nest::{Nest, Obligation, Op};

const MOST_PROOFS: usize = 1 << 13;

pub struct LayerJob {
    pub steps: Vec<Step>,
    /// What holds of the sizes in every run that gets past the layer's requirements.
    pub facts: Facts,
}

#[derive(Clone, Default, Debug)]
pub struct LayerProof {
    /// Each check that is not proved, then one for each rule whose checks all are.
    pub checks: Vec<Check>,
    pub invariants: Arc<[String]>,
    /// They are kept here, since any thread may find the proof, and any analysis may take it from the cache.
    pub exhausted: Vec<Budget>,
}

#[derive(Clone, PartialEq, Eq, Debug)]
pub struct Check {
    pub rule: Rule,
    pub proved: bool,
    /// What is left to show, for all values of its loop variables. Values that break it reach the fault.
    /// It is lost, so that neither it nor its negation has a model, if time ran out.
    pub cond: Cond,
    /// The claim, as a sentence. Empty when it is proved.
    pub what: String,
}

/// A nest, what is known of its parameters, and the width of indices.
type Problem = (Nest, Vec<Cond>, u32);

/// The proofs of nests. Clones share them.
#[derive(Clone, Debug)]
pub struct ProofCache(Arc<Memo<Problem, LayerProof>>);

impl Default for ProofCache {
    fn default() -> Self {
        Self(Arc::new(Memo::new(MOST_PROOFS)))
    }
}

impl ProofCache {
    fn prove(&self, nest: &Nest, known: Vec<Cond>, index_bits: u32, deadline: &Deadline) -> LayerProof {
        let key = (nest.clone(), known, index_bits);
        self.0.get(&key).unwrap_or_else(|| {
            if deadline.has_passed() {
                return too_late();
            }
            let proof = prove_nest(nest, &key.1.iter().collect(), index_bits);
            self.0.insert(key, proof.clone(), 1);
            proof
        })
    }
}

/// With 64 bits or more, a tensor's size that the facts do not bound is taken to fit in the address space.
pub fn prove_layers(layers: &[LayerJob], index_bits: u32, cache: &ProofCache, deadline: &Deadline) -> Vec<LayerProof> {
    let lower = |step: &Step| Some((step.tensor.id, Nest::lower(step)?));
    let lowered: Vec<Vec<_>> = layers.iter().map(|layer| layer.steps.iter().filter_map(lower).collect()).collect();
    let mut problems = Problems::default();
    let posed: Vec<Vec<usize>> = (layers.iter().zip(&lowered))
        .map(|(layer, nests)| nests.iter().map(|(_, (nest, _))| problems.pose(nest, &layer.facts)).collect())
        .collect();
    let facts: Vec<Facts> = problems.conditions.items.iter().map(|conds| conds.iter().collect()).collect();
    let prove = |&(nest, known): &(usize, usize)| {
        let (nest, conds) = (problems.nests.items[nest], &problems.conditions.items[known]);
        let under = |conds: Vec<Cond>| cache.prove(nest, conds, index_bits, deadline);
        // A proof for sizes of any magnitude still holds when the contract's limits change.
        let for_any_size = || under(conds.iter().filter(|cond| !is_upper_limit(cond)).cloned().collect());
        let general =
            (index_bits >= 64).then(for_any_size).filter(|proof| proof.checks.iter().all(|check| check.proved));
        let mut proof = general.unwrap_or_else(|| under(conds.clone()));
        proof.checks.extend(check_count(nest, &facts[known], index_bits));
        proof
    };
    let proofs: Vec<_> = problems.pairs.items.iter().map(prove).collect();
    let mut gathered = FxHashMap::default();
    (posed.iter().zip(&lowered))
        .map(|(posed, nests)| {
            let mut proof =
                gathered.entry(posed).or_insert_with(|| gather(posed.iter().map(|&id| &proofs[id]))).clone();
            if nests.iter().any(|(id, (_, sources))| sources.iter().any(|source| source >= id)) {
                proof.checks.retain(|check| !(check.proved && check.rule == Rule::Uninit));
                proof
                    .checks
                    .insert(0, open(Rule::Uninit, Cond::FALSE, "every operand is written before it is read".into()));
            }
            proof
        })
        .collect()
}

/// Pairs of a nest and the facts that concern its parameters.
#[derive(Default)]
struct Problems<'a> {
    nests: Distinct<&'a Nest>,
    parameters: Distinct<BTreeSet<Symbol>>,
    parameters_of_nest: Vec<usize>,
    conditions: Distinct<Vec<Cond>>,
    /// By the address of the facts' data, which most layers share, and the parameters.
    slices: FxHashMap<(*const Cond, usize), usize>,
    pairs: Distinct<(usize, usize)>,
}

impl<'a> Problems<'a> {
    fn pose(&mut self, nest: &'a Nest, facts: &'a Facts) -> usize {
        let number = self.nests.number(nest);
        if number == self.parameters_of_nest.len() {
            self.parameters_of_nest.push(self.parameters.number(nest.parameters()));
        }
        let parameters = self.parameters_of_nest[number];
        let slice = || self.conditions.number(facts.conditions_on(&self.parameters.items[parameters]));
        let known = *self.slices.entry((facts.conditions().as_ptr(), parameters)).or_insert_with(slice);
        self.pairs.number((number, known))
    }
}

/// Numbers values in the order in which they are first met.
struct Distinct<T> {
    numbers: FxHashMap<T, usize>,
    items: Vec<T>,
}

impl<T> Default for Distinct<T> {
    fn default() -> Self {
        Self { numbers: FxHashMap::default(), items: Vec::new() }
    }
}

impl<T: Clone + Eq + Hash> Distinct<T> {
    fn number(&mut self, item: T) -> usize {
        *self.numbers.entry(item).or_insert_with_key(|item| {
            self.items.push(item.clone());
            self.items.len() - 1
        })
    }
}

/// Such as `n <= 512` or `n * m <= 2^56`.
fn is_upper_limit(cond: &Cond) -> bool {
    matches!(cond, Cond::NonNegative(size) if size.terms().iter().all(|term| term.coefficient < 0))
}

fn index_range(index_bits: u32) -> Interval {
    let most = (1 << (index_bits.clamp(2, 64) - 1)) - 1;
    Interval::new(-most - 1, most)
}

/// With wide indices only the result's count is checked, and only where the facts decide it.
fn check_count(nest: &Nest, facts: &Facts, index_bits: u32) -> Option<Check> {
    let (count, most) = (nest.result.count(), index_range(index_bits).high().filter(|_| index_bits >= 64)?);
    let range = facts.bounds(&count);
    if range.low() > Some(most) {
        let obligation = Obligation::Count(nest.result.clone());
        return Some(open(obligation.rule(), count.at_most(most), obligation.describe(index_bits)));
    }
    range.leq(&index_range(index_bits)).then(|| proved(Rule::IntOverflow))
}

fn too_late() -> LayerProof {
    let late = |rule| open(rule, Size::LOST.at_least(0), "time ran out before its loop nest was proved".into());
    LayerProof { checks: [Rule::Bounds, Rule::Uninit, Rule::IntOverflow].map(late).into(), ..LayerProof::default() }
}

fn prove_nest(nest: &Nest, facts: &Facts, index_bits: u32) -> LayerProof {
    let skeleton = nest.skeleton((index_bits < 64).then(|| index_range(index_bits)));
    let (solution, exhausted) = budget::watch(|| solve(&skeleton.program, facts));
    let failed = |obligation: &Obligation, cond| open(obligation.rule(), cond, obligation.describe(index_bits));
    let mut checks: Vec<_> =
        solution.open.into_iter().map(|(id, cond)| failed(&skeleton.obligations[id.0], cond)).collect();
    let rules: BTreeSet<_> = skeleton.obligations.iter().map(Obligation::rule).collect();
    checks.extend(rules.into_iter().map(proved));
    let (mut invariants, mut loops) = (Vec::new(), 0);
    nest.visit(&mut |op| {
        let Op::Loop { variable, .. } = op else { return };
        let conds = solution.invariants.get(&LoopId(loops)).filter(|conds| !conds.is_empty());
        invariants.extend(conds.map(|conds| format!("loop {variable}: {}", Cond::all(conds.iter().cloned()))));
        loops += 1;
    });
    LayerProof { checks, invariants: invariants.into(), exhausted }
}

fn gather<'a>(proofs: impl Iterator<Item = &'a LayerProof> + Clone) -> LayerProof {
    let (mut checks, mut invariants) = (Vec::<Check>::new(), Vec::new());
    for proved in [false, true] {
        for check in proofs.clone().flat_map(|proof| &proof.checks).filter(|check| check.proved == proved) {
            if !checks.iter().any(|known| known == check || proved && known.rule == check.rule) {
                checks.push(check.clone());
            }
        }
    }
    let exhausted = proofs.clone().flat_map(|proof| &proof.exhausted).copied().collect();
    // Most layers have one nest, whose text they can share.
    let mut with_loops = proofs.clone().filter(|proof| !proof.invariants.is_empty());
    if let (Some(only), None) = (with_loops.next(), with_loops.next()) {
        return LayerProof { checks, invariants: only.invariants.clone(), exhausted };
    }
    for invariant in proofs.flat_map(|proof| proof.invariants.iter()) {
        if !invariants.contains(invariant) {
            invariants.push(invariant.clone());
        }
    }
    LayerProof { checks, invariants: invariants.into(), exhausted }
}

fn proved(rule: Rule) -> Check {
    Check { rule, proved: true, cond: Cond::TRUE, what: String::new() }
}

fn open(rule: Rule, cond: Cond, what: String) -> Check {
    Check { rule, proved: false, cond, what }
}

#[cfg(test)]
mod tests;
