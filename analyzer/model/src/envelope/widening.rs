//! Narrows every dim and input as far as it goes, then widens each for as long as the proof holds.

use std::collections::BTreeSet;

use tensorproof_domains::size::{Cond, Size, Symbol};
use tensorproof_ir::contract::Contract;
use tensorproof_ir::graph::ValueInfo;
use tensorproof_ir::report::{Limit, Restriction};
use tensorproof_ir::{Rule, Scalar};

use super::{Key, Search};
use crate::graph::contract_facts;
use crate::restrictions::{AMPLE_DIM, AMPLE_VALUE, input_range, overlap};

/// The only dim that needs a bound may be the length of a recording, and goes further than the sides of an image.
const AMPLE_LENGTH: f64 = 16_777_216.0;
/// Enough for a sentence or an image.
const USUAL_DIM: f64 = 512.0;
/// More parameters of one kind than this, such as the layers of a cache, stay at one level.
const MOST_RELEASED_ALONE: usize = 6;

/// `violated` are the obligations that fail for ordinary inputs.
pub fn search(search: &mut Search, violated: &BTreeSet<Key>) -> Vec<Limit> {
    let Some((contract, open)) = search.contract(&[]).zip(search.open_with(&[])) else { return Vec::new() };
    let is_worth_narrowing =
        |key: &Key| key.0 != Rule::Unsupported && (violated.contains(key) || is_loose(search, &contract));
    let narrowest = open.iter().any(is_worth_narrowing).then(|| narrowest(search, &contract, &open)).flatten();
    let Some((parameters, hopeless)) = narrowest else { return Vec::new() };
    // First from the least sizes, then from usual ones, at which some of the proof may be out of reach.
    for from_usual in [false, true].into_iter().skip(usize::from(!hopeless.is_empty())) {
        let limits = widen_from(search, &contract, &open, (parameters.clone(), hopeless.clone()), from_usual);
        // Each dim may take an analysis and a search, and where there are many they are at one level.
        let (dims, others): (Vec<_>, Vec<_>) =
            limits.iter().partition(|limit| matches!(limit.restriction, Restriction::Dim { .. }));
        let mut examined = dims.into_iter().take(MOST_RELEASED_ALONE).chain(others);
        if examined.all(|limit| is_worth_offering(search, &contract, limit, violated)) {
            return limits;
        }
    }
    Vec::new()
}

/// Whether the contract leaves a dim or an input without a limit.
fn is_loose(search: &Search, contract: &Contract) -> bool {
    let has_limit = |dim: &Symbol| dim.name().is_some_and(|name| contract.dim_range(name).high().is_some());
    !search.first.dims.iter().all(has_limit) || !search.first.plan.inputs.iter().all(|(name, _)| contract.bounds(name))
}

/// A limit that only marks where the proof stops would pass for a property of the model. So it must leave room for any
/// real input, or keep out one that fails.
fn is_worth_offering(search: &mut Search, contract: &Contract, limit: &Limit, violated: &BTreeSet<Key>) -> bool {
    match &limit.restriction {
        Restriction::Dim { name, high: Some(high), .. } => {
            let beyond = Restriction::Dim { name: name.clone(), low: Some(high + 1), high: Some(2 * high) };
            contract.dim_range(name).high().is_none() && *high as f64 >= USUAL_DIM
                || violated.iter().any(|(rule, node)| *rule == Rule::Range && node.is_empty())
                || !violated.is_empty() && search.fails_with(&beyond, &limit.nodes)
        }
        Restriction::Input { name, high, .. } => !violated.is_empty() || !contract.bounds(name) && high.to_f64() >= 1.0,
        _ => true,
    }
}

fn widen_from(
    search: &mut Search,
    contract: &Contract,
    open: &[Key],
    (mut parameters, mut hopeless): (Vec<Parameter>, BTreeSet<Key>),
    from_usual: bool,
) -> Vec<Limit> {
    if from_usual {
        for parameter in &mut parameters {
            parameter.level = parameter.level.max(if parameter.kind == Kind::Dim { USUAL_DIM } else { 1.0 });
        }
        let Some(left) = search.open_with(&restrictions(&parameters)) else { return Vec::new() };
        hopeless.extend(left);
    }
    // Where a rule stays open anyway, a range that the user chose is not worth narrowing for it.
    let all_bounded =
        parameters.iter().all(|parameter| parameter.kind == Kind::Dim || contract.bounds(&parameter.name));
    let rules: BTreeSet<_> = hopeless.iter().map(|(rule, _)| *rule).collect();
    let tolerated =
        open.iter().filter(|(rule, _)| all_bounded && rules.contains(rule)).cloned().chain(hopeless).collect();
    let mut widener = Widener { search, parameters, tolerated };
    if open.iter().any(|key| !widener.tolerated.contains(key)) {
        widener.widen();
        let is_unbounded = |parameter: &Parameter| match parameter.kind {
            Kind::Dim => contract.dim_range(&parameter.name).high().is_none(),
            _ => !contract.bounds(&parameter.name),
        };
        let useful = widener.parameters.iter().filter(|parameter| rules.is_empty() || is_unbounded(parameter));
        return useful.filter_map(Parameter::limit).collect();
    }
    Vec::new()
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Dim,
    Integer,
    Float,
}

/// Where the lower end of a narrowed float input lies.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Sign {
    Either,
    NotNegative,
    Positive,
}

/// A dim or an input whose limit the search moves.
#[derive(Clone)]
struct Parameter {
    kind: Kind,
    name: String,
    allowed: (Scalar, Scalar),
    sign: Sign,
    /// The largest size or magnitude; infinite when the parameter restricts nothing.
    level: f64,
    /// The node that failed at the next level.
    forced_by: Option<String>,
}

impl Parameter {
    fn restriction(&self) -> Option<Restriction> {
        let name = self.name.clone();
        if self.kind == Kind::Dim {
            let binds = self.level < self.allowed.1.to_f64();
            return binds.then(|| Restriction::Dim {
                name,
                low: None,
                high: Some(Scalar::Float(self.level).to_i128()),
            });
        }
        let low = match self.sign {
            Sign::Either => -self.level,
            Sign::NotNegative => 0.0,
            Sign::Positive => 0.5 / self.level,
        };
        let end = |end: f64| {
            if self.kind == Kind::Float { Scalar::Float(end) } else { Scalar::Int(Scalar::Float(end).to_i128()) }
        };
        // A range that lies wholly outside the level shrinks to its nearer end.
        let nearest = if self.allowed.0.to_f64() > 0.0 { self.allowed.0 } else { self.allowed.1 };
        let (low, high) = overlap(self.allowed, (end(low), end(self.level))).unwrap_or((nearest, nearest));
        (self.level.is_finite() && (low, high) != self.allowed).then_some(Restriction::Input { name, low, high })
    }

    fn limit(&self) -> Option<Limit> {
        Some(Limit { restriction: self.restriction()?, nodes: self.forced_by.iter().cloned().collect(), exact: false })
    }

    /// `ample` is as far as a dim without a bound is taken.
    fn largest(&self, ample: f64) -> f64 {
        let largest = self.allowed.0.to_f64().abs().max(self.allowed.1.to_f64().abs());
        if self.kind == Kind::Dim && largest > 100.0 * ample { ample } else { largest }
    }
}

fn restrictions(parameters: &[Parameter]) -> Vec<Restriction> {
    parameters.iter().filter_map(Parameter::restriction).collect()
}

/// The narrow contract that leaves the fewest obligations open, and those obligations.
fn narrowest(search: &mut Search, contract: &Contract, open: &[Key]) -> Option<(Vec<Parameter>, BTreeSet<Key>)> {
    let model = search.first.model;
    let (dims, facts) = contract_facts(model, contract).ok()?;
    let smallest = facts.smallest_model(&Cond::TRUE, &dims)?;
    let parameter = |kind, name: &str, allowed, level| Parameter {
        kind,
        name: name.to_owned(),
        allowed,
        sign: Sign::NotNegative,
        level,
        forced_by: None,
    };
    let dims = dims.iter().filter_map(|dim| {
        let range = facts.bounds(&Size::from(dim.clone()));
        let allowed = (Scalar::Int(range.low()?), Scalar::Int(range.high()?));
        Some(parameter(Kind::Dim, dim.name()?, allowed, Scalar::Int(*smallest.get(dim)?).to_f64().max(1.0)))
    });
    let inputs = model.graph.required_inputs().filter_map(|input: &ValueInfo| {
        let kind = if input.dtype()?.is_float() { Kind::Float } else { Kind::Integer };
        let has_structure = contract.inputs.get(&input.name).is_some_and(|entry| {
            entry.value.slices.is_some() || entry.value.one_of.is_some() || entry.value.ascending.is_some()
        });
        (!has_structure).then_some(parameter(kind, &input.name, input_range(model, contract, &input.name)?, 1.0))
    });
    let mut parameters: Vec<_> = dims.chain(inputs).collect();
    // A range that the user chose is narrowed only if nothing else will do.
    let others: Vec<_> = parameters
        .iter()
        .filter(|parameter| parameter.kind == Kind::Dim || !contract.bounds(&parameter.name))
        .cloned()
        .collect();
    let is_enough = |search: &mut Search| search.open_with(&restrictions(&others)).is_some_and(|left| left.is_empty());
    if others.len() < parameters.len()
        && others.iter().all(|parameter| parameter.kind != Kind::Float)
        && is_enough(search)
    {
        return Some((others, BTreeSet::new()));
    }
    let has_floats = parameters.iter().any(|parameter| parameter.kind == Kind::Float);
    let mut best: Option<(Vec<Parameter>, BTreeSet<Key>)> = None;
    let starts = [(Sign::Either, 1.0), (Sign::NotNegative, 1.0), (Sign::Positive, 1.0), (Sign::Either, 1e-3)];
    for (sign, level) in starts.into_iter().take(if has_floats { starts.len() } else { 1 }) {
        parameters
            .iter_mut()
            .filter(|parameter| parameter.kind == Kind::Float)
            .for_each(|parameter| (parameter.sign, parameter.level) = (sign, level));
        let Some(left) = search.open_with(&restrictions(&parameters)).map(BTreeSet::from_iter) else { continue };
        // An odder start must earn its place by closing a whole rule.
        let rules = |keys: &BTreeSet<Key>| keys.iter().map(|(rule, _)| *rule).collect::<BTreeSet<_>>().len();
        if best.as_ref().is_none_or(|(_, known)| rules(&left) < rules(known)) {
            best = Some((parameters.clone(), left));
        }
        if search.probes() == 0 || best.as_ref().is_some_and(|(_, left)| left.is_empty()) {
            break;
        }
    }
    best.filter(|(_, left)| open.iter().any(|key| !left.contains(key)))
}

struct Widener<'a, 'b> {
    search: &'a mut Search<'b>,
    parameters: Vec<Parameter>,
    /// What may stay open.
    tolerated: BTreeSet<Key>,
}

impl Widener<'_, '_> {
    /// Sizes and magnitudes compete for the same headroom, so each gets an ample share before any takes the rest.
    fn widen(&mut self) {
        for parameter in self.parameters.iter_mut().filter(|parameter| parameter.restriction().is_none()) {
            parameter.level = f64::INFINITY;
        }
        self.release_signs();
        let integers = self.binding(Kind::Integer);
        if !self.try_level(&integers, f64::INFINITY) {
            self.release_each(Kind::Integer);
            self.binding(Kind::Integer).into_iter().for_each(|parameter| self.bisect(&[parameter], Kind::Integer));
        }
        let (dims, floats) = (self.binding(Kind::Dim), self.binding(Kind::Float));
        if !self.try_level(&dims, f64::INFINITY) {
            let dims_first = self.parameters.clone();
            if self.try_level(&floats, AMPLE_VALUE) && !self.try_level(&dims, 1024.0) {
                self.parameters = dims_first;
            }
            self.bisect(&dims, Kind::Dim);
            self.release_each(Kind::Dim);
            if let ([only], 2..) = (&self.binding(Kind::Dim)[..], dims.len()) {
                self.bisect(&[*only], Kind::Dim);
            }
        }
        if !self.try_level(&floats, f64::INFINITY) {
            self.bisect(&floats, Kind::Float);
            self.release_each(Kind::Float);
        }
    }

    fn binding(&self, kind: Kind) -> Vec<usize> {
        let binds = |parameter: &Parameter| parameter.kind == kind && parameter.level.is_finite();
        (0..self.parameters.len()).filter(|parameter| binds(&self.parameters[*parameter])).collect()
    }

    /// One input may have to be positive, such as a speed, while the others need not.
    fn release_signs(&mut self) {
        let floats = self.binding(Kind::Float);
        for &parameter in floats.iter().filter(|_| (2..=MOST_RELEASED_ALONE).contains(&floats.len())) {
            if self.parameters[parameter].sign != Sign::Either {
                self.try_change(&[parameter], |parameter| parameter.sign = Sign::Either);
            }
        }
    }

    fn release_each(&mut self, kind: Kind) {
        let group = self.binding(kind);
        if (2..=MOST_RELEASED_ALONE).contains(&group.len()) {
            for parameter in group {
                self.try_level(&[parameter], f64::INFINITY);
            }
        }
    }

    /// Raises the parameters together through round numbers, then to the last integer that works.
    fn bisect(&mut self, group: &[usize], kind: Kind) {
        let ample = if group.len() == 1 { AMPLE_LENGTH } else { AMPLE_DIM };
        let levels = group
            .iter()
            .map(|parameter| (self.parameters[*parameter].level, self.parameters[*parameter].largest(ample)));
        let (start, largest) = levels
            .fold((f64::INFINITY, 0.0f64), |(start, most), (level, largest)| (start.min(level), most.max(largest)));
        let round: Vec<f64> = match kind {
            Kind::Float => (-3..=308)
                .flat_map(|power| [1, 2, 5].map(|digit| format!("{digit}e{power}").parse().unwrap_or(0.0)))
                .collect(),
            _ => (0..64).map(|power| 2f64.powi(power)).collect(),
        };
        let round: Vec<_> = round.into_iter().filter(|level| *level > start && *level <= largest).collect();
        // Masks and flags fail at once, and ample dims seldom do, so those ends are tried first.
        let (mut good, mut bad) = (0, round.len() + 1);
        let mut guess = if kind == Kind::Dim {
            vec![round.len()]
        } else if kind == Kind::Integer {
            vec![2, 1]
        } else {
            Vec::new()
        };
        while bad - good > 1 {
            let middle = guess.pop().filter(|guess| good < *guess && *guess < bad).unwrap_or((good + bad) / 2);
            if self.try_level(group, round[middle - 1]) { good = middle } else { bad = middle }
        }
        let (mut good, mut bad) =
            (if good == 0 { start } else { round[good - 1] }, round.get(bad - 1).copied().unwrap_or(largest));
        let is_exact =
            kind == Kind::Integer && bad < 2f64.powi(53) || kind == Kind::Dim && (group.len() == 1 || bad <= 1024.0);
        while is_exact && bad - good > 1.0 && self.search.probes() > 40 {
            let middle = ((good + bad) / 2.0).floor();
            if self.try_level(group, middle) { good = middle } else { bad = middle }
        }
    }

    fn try_level(&mut self, group: &[usize], level: f64) -> bool {
        self.try_change(group, |parameter| parameter.level = level.max(parameter.level))
    }

    /// Keeps the change if the proof holds with it. Without budget, nothing more is tried.
    fn try_change(&mut self, group: &[usize], change: impl Fn(&mut Parameter)) -> bool {
        if group.is_empty() || self.search.probes() == 0 {
            return group.is_empty();
        }
        let mut parameters = self.parameters.clone();
        group.iter().for_each(|parameter| change(&mut parameters[*parameter]));
        let Some(open) = self.search.open_with(&restrictions(&parameters)) else { return false };
        match open.into_iter().find(|key| !self.tolerated.contains(key)) {
            None => self.parameters = parameters,
            Some((_, node)) => {
                group.iter().for_each(|parameter| self.parameters[*parameter].forced_by = Some(node.clone()));
                return false;
            }
        }
        true
    }
}
