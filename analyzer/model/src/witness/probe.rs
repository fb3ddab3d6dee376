//! Tries patterns of values, at several sizes.

use fastrand::Rng;
use rustc_hash::FxHashMap;
use tensorproof_domains::size::Symbol;
use tensorproof_interpreter::{Failure, Run, Selection, Settings};
use tensorproof_ir::stage::{Definition, Kind, Literal, TensorId};
use tensorproof_ir::{Array, Rule, Scalar};

use super::falsifier::{Confirmed, Falsifier};
use super::pattern::{Key, Pattern};
use super::sizes::Scale;
use super::space::{Candidate, Dims, Input, source_of};
use crate::graph::Analysis;
use crate::obligation::Claim;

/// The most inputs that are varied one at a time, and the most constants of the model that are tried as values.
const MOST_SINGLES: usize = 6;
const MOST_CONSTANTS: usize = 8;
/// The most values of one input's `one_of` that are tried one by one.
const MOST_LISTED: usize = 64;
/// How many random combinations of patterns are tried.
const MIXTURES: usize = 24;
/// How many times as long as the plain run a probe may take, since values can decide sizes.
const LONGEST_RUN: u64 = 8;
const SHORT_RUN_STEPS: u64 = 4_000_000;
/// How many failing candidates may turn out not to be robust before the patterns are given up.
const MOST_REFUSALS: usize = 12;

/// A pattern for each input.
type Recipe = Vec<Pattern>;

/// Runs the smallest sizes that break an exact condition, with the values that they call for.
pub fn replay(falsifier: &mut Falsifier) -> Option<Confirmed> {
    let dims = falsifier.failing().and_then(|_| falsifier.sizes(Scale::All(0)))?;
    let fills: &[_] =
        if falsifier.is_decided_by_sizes() { &[Pattern::Plain, Pattern::ZERO] } else { &[Pattern::Plain] };
    if !falsifier.is_decided_by_sizes() {
        falsifier.steps = falsifier.steps.min(super::PROBE_STEPS / 3);
    }
    fills.iter().find_map(|fill| {
        let recipe =
            recipe(
                falsifier,
                |input| if falsifier.space.inputs[input].dtype.is_float() { Pattern::Plain } else { *fill },
            );
        let candidate = build(falsifier, &dims, &recipe)?;
        falsifier.confirm(&candidate)
    })
}

/// For a node in a subgraph that plain inputs do not lead to, finds a value of an integer input that does, such as a
/// sampling rate. Those that led to other nodes are tried first.
pub fn find_key(falsifier: &mut Falsifier, earlier: &[Key]) -> Option<Key> {
    let plan = &falsifier.analysis.plan;
    let outermost = std::iter::successors(falsifier.node, |node| Some(&plan.nodes[node.holder?])).skip(1).last()?;
    let switches: Vec<_> = falsifier
        .relevant
        .iter()
        .copied()
        .filter(|input| falsifier.space.inputs[*input].is_switch())
        .take(MOST_SINGLES)
        .collect();
    let dims = (!switches.is_empty()).then(|| falsifier.sizes(Scale::All(0)))??;
    let values = [&[Pattern::ZERO][..], &scalars_behind(falsifier, outermost.inputs.iter().copied())].concat();
    let mut leads_there = |key: Option<Key>| {
        let recipe = recipe(falsifier, |input| key.filter(|key| key.0 == input).map_or(Pattern::Plain, |key| key.1));
        let run = build(falsifier, &dims, &recipe)
            .and_then(|candidate| falsifier.run(&candidate, &falsifier.selection(true), &falsifier.settings()));
        run.and_then(|run| run.trace).is_some_and(|trace| falsifier.visit_in(&trace).is_some())
    };
    if leads_there(None) {
        return None;
    }
    let new = values.iter().flat_map(|value| switches.iter().map(|input| (*input, *value)));
    earlier.iter().copied().chain(new).find(|key| leads_there(Some(*key)))
}

/// What the patterns did to the model. One run answers for every open obligation that it passes.
pub struct Survey {
    /// The top-level nodes with open obligations, in order.
    open: Vec<usize>,
    promised: Vec<String>,
    runs: FxHashMap<(Dims, Recipe), Trial>,
}

struct Trial {
    run: Run,
    /// The last top-level node that it was to reach.
    reach: usize,
    /// The steps that it was given.
    allowed: u64,
}

impl Trial {
    /// Whether it met a limit, such as that on its steps, on the way to the falsifier's node.
    fn fell_short(&self, falsifier: &Falsifier) -> bool {
        let is_on_the_way = |stop: &Failure| falsifier.ancestors.binary_search(&stop.top).is_ok();
        self.run.failures().any(|stop| stop.rule == Rule::Unsupported && is_on_the_way(stop))
    }
}

impl Survey {
    pub fn new(analysis: &Analysis) -> Self {
        let mut open: Vec<_> =
            analysis.ledger.open().filter_map(|open| Some(analysis.plan.nodes[open.node?].top)).collect();
        open.sort_unstable();
        open.dedup();
        let without_nan = analysis.ledger.open().filter_map(|open| match &open.claim {
            Some(Claim::NoNan(name)) => Some(name),
            _ => None,
        });
        Self {
            open,
            promised: analysis.contract.outputs.keys().chain(without_nan).cloned().collect(),
            runs: FxHashMap::default(),
        }
    }

    /// Tries only the ends of the ranges and zero, at the smallest sizes.
    pub fn glance(&mut self, falsifier: &mut Falsifier) -> Option<Confirmed> {
        let few = recipes(falsifier).1;
        self.try_each(falsifier, [(Scale::All(0), &few[..])].into_iter())
    }

    pub fn probe(&mut self, falsifier: &mut Falsifier) -> Option<Confirmed> {
        let (all, few) = recipes(falsifier);
        let small = [Scale::All(0), Scale::All(2), Scale::Inner(12)].map(|scale| (scale, &all[..]));
        let large =
            falsifier.space.dims.iter().map(Scale::Largest).chain([Scale::All(64)]).map(|scale| (scale, &few[..]));
        self.try_each(falsifier, small.into_iter().chain(large))
    }

    fn try_each<'r>(
        &mut self,
        falsifier: &mut Falsifier,
        rounds: impl Iterator<Item = (Scale<'r>, &'r [Recipe])>,
    ) -> Option<Confirmed> {
        let (mut seen, mut refusals) = (Vec::new(), 0);
        for (scale, recipes) in rounds {
            let Some(dims) = falsifier.sizes(scale).filter(|dims| !seen.contains(dims)) else { continue };
            let mut longest = falsifier.steps / if seen.is_empty() { 1 } else { 8 };
            for (position, recipe) in recipes.iter().enumerate() {
                let Some(trial @ Trial { run, .. }) = self.run(falsifier, &dims, recipe, longest) else { continue };
                if position == 0 {
                    longest = longest.min(run.steps * LONGEST_RUN + SHORT_RUN_STEPS);
                }
                if falsifier.shown_by(run).is_some() {
                    refusals += 1;
                    match build(falsifier, &dims, recipe).and_then(|candidate| falsifier.confirm(&candidate)) {
                        None if refusals < MOST_REFUSALS => {}
                        found => return found,
                    }
                } else if position == 0 && trial.fell_short(falsifier) {
                    break;
                }
            }
            if !falsifier.can_try(&dims) {
                break;
            }
            seen.push(dims);
        }
        None
    }

    fn run(&mut self, falsifier: &mut Falsifier, dims: &Dims, recipe: &Recipe, longest: u64) -> Option<&Trial> {
        let (key, tops) = ((relevant_sizes(falsifier, dims), with_key(falsifier, recipe)), falsifier.tops());
        let needed = tops.iter().copied().max().unwrap_or(0);
        let (known, allowed) = (self.runs.get(&key), longest.min(falsifier.steps));
        if known.is_none_or(|known| known.reach < needed && !(known.allowed >= allowed && known.fell_short(falsifier)))
        {
            // A recipe that has been asked for twice will be again, so the second run goes twice as far.
            let reach = if known.is_some() { needed * 2 + 16 } else { needed };
            let nodes = self.open.iter().copied().take_while(|top| *top <= reach).chain(tops).collect();
            let selection =
                Selection { nodes: Some(nodes), keep: self.promised.clone(), past_stops: true, record: false };
            let candidate = build(falsifier, dims, recipe)?;
            let run = falsifier.run(&candidate, &selection, &Settings { steps: allowed, ..falsifier.settings() })?;
            self.runs.insert(key.clone(), Trial { run, reach, allowed });
        }
        self.runs.get(&key)
    }
}

/// The sizes that bear on how a candidate is built.
fn relevant_sizes(falsifier: &Falsifier, dims: &Dims) -> Dims {
    let bears = |symbol| falsifier.space.dims.contains(symbol) || element_of(falsifier, symbol).is_some();
    dims.iter().filter(|(symbol, _)| bears(symbol)).map(|(symbol, size)| (symbol.clone(), *size)).collect()
}

/// The input that a size is an element of, and where in it, if that is known.
fn element_of(falsifier: &Falsifier, symbol: &Symbol) -> Option<(usize, Option<usize>)> {
    let (plan, size) = (&falsifier.analysis.plan, falsifier.analysis.data_sizes.get(symbol)?);
    let (position, of) = (size.element?, *size.of.first()?);
    let source = source_of(plan, of);
    let input = falsifier.space.inputs.iter().position(|input| input.tensor == source)?;
    Some((input, (plan[of].tensor.count() == plan[source].tensor.count() && !size.by_trip).then_some(position)))
}

/// The plain inputs among them take the values that were chosen with the sizes.
pub fn build(falsifier: &Falsifier, dims: &Dims, recipe: &[Pattern]) -> Option<Candidate> {
    if !falsifier.can_try(dims) {
        return None;
    }
    let recipe = with_key(falsifier, recipe);
    // A decoder has many large caches that are alike, and those share their elements.
    let (inputs, mut filled) = (&falsifier.space.inputs, Vec::<Array>::new());
    let mut candidate = falsifier.space.candidate(dims, |position, input| {
        let twin = (0..position).find(|other| recipe[*other] == recipe[position] && inputs[*other].is_like(input));
        filled.push(twin.map(|twin| filled[twin].clone()).or_else(|| recipe[position].fill(input, dims))?);
        filled.last().cloned()
    })?;
    for (symbol, value) in dims {
        if let Some((input, place)) =
            element_of(falsifier, symbol).filter(|(input, _)| recipe[*input] == Pattern::Plain)
        {
            let old = &candidate.arrays[input];
            let element = |offset, _| {
                if place.is_none_or(|place| place == offset) { Scalar::Int(*value) } else { old.get(offset) }
            };
            candidate = falsifier.space.changed(&candidate, input, element)?;
        }
    }
    Some(candidate)
}

/// The key stands in for the plain pattern of its input.
fn with_key(falsifier: &Falsifier, patterns: &[Pattern]) -> Recipe {
    recipe(falsifier, |input| match falsifier.key {
        Some((chosen, pattern)) if chosen == input && patterns[input] == Pattern::Plain => pattern,
        _ => patterns[input],
    })
}

fn recipe(falsifier: &Falsifier, pattern: impl FnMut(usize) -> Pattern) -> Recipe {
    (0..falsifier.space.inputs.len()).map(pattern).collect()
}

/// The recipes for small sizes, likeliest first, and the few for large ones. Both start with the plain one.
fn recipes(falsifier: &Falsifier) -> (Vec<Recipe>, Vec<Recipe>) {
    use Pattern::{Corners, Counting, Least, Most, NearlyConstant, Plain, Uniform};
    let inputs = &falsifier.space.inputs;
    let anywhere = |seed| Uniform(Pattern::ANYWHERE, seed);
    let common = [Most, Pattern::ZERO, Least, anywhere(1), Corners(1)];
    let of_floats = [Uniform(0, 2), Uniform(7, 3), Uniform(66, 4), Uniform(-80, 5), Uniform(-14, 6), Uniform(122, 7)];
    let of_floats = [&of_floats[..], &[1, 2, 3].map(NearlyConstant), &[1.0, -1.0, 3e38].map(Pattern::number)].concat();
    let of_integers = [Counting, Uniform(3, 2), Pattern::number(2.0), Pattern::number(-1.0)];
    let mut all = vec![recipe(falsifier, |_| Plain)];
    let mut add = |pattern: Pattern, kind: Option<bool>| {
        let fits = |input: usize| kind.is_none_or(|float| inputs[input].dtype.is_float() == float);
        let mut groups: Vec<Vec<_>> = falsifier.relevant.iter().take(MOST_SINGLES).map(|input| vec![*input]).collect();
        groups.extend(
            [true, false].map(|float| (0..inputs.len()).filter(|at| inputs[*at].dtype.is_float() == float).collect()),
        );
        groups.push((0..inputs.len()).collect());
        for group in
            groups.iter().filter(|group| group.iter().any(|input| fits(*input) && falsifier.relevant.contains(input)))
        {
            let new = recipe(falsifier, |input| if group.contains(&input) && fits(input) { pattern } else { Plain });
            if !all.contains(&new) {
                all.push(new);
            }
        }
        all.len()
    };
    if inputs.iter().any(Input::may_be_nan) {
        add(Pattern::Missing, Some(true));
    }
    let few = common.iter().map(|pattern| add(*pattern, None)).collect::<Vec<_>>()[2];
    let relevant = || falsifier.relevant.iter().map(|input| &inputs[*input]);
    let listed = relevant().flat_map(|input| input.listed().into_iter().take(MOST_LISTED));
    listed.for_each(|value| _ = add(Pattern::Constant(Literal(value)), None));
    of_integers.iter().for_each(|pattern| _ = add(*pattern, Some(false)));
    of_floats.iter().for_each(|pattern| _ = add(*pattern, Some(true)));
    let constants = constants(falsifier);
    constants.iter().for_each(|pattern| _ = add(*pattern, None));
    let (mut rng, choices) =
        (Rng::with_seed(1), [&common[..], &[Plain, Pattern::ZERO, Most, Least, anywhere(2)]].concat());
    for _ in 0..if falsifier.relevant.len() > 1 { MIXTURES } else { 0 } {
        all.push(recipe(falsifier, |_| choices[rng.usize(..choices.len())]));
    }
    let large = all[..few].to_vec();
    (all, large)
}

/// The scalars nearest to the node, at which comparisons flip and differences vanish.
fn constants(falsifier: &Falsifier) -> Vec<Pattern> {
    let plan = &falsifier.analysis.plan;
    let holders = std::iter::successors(falsifier.node, |node| Some(&plan.nodes[node.holder?]));
    scalars_behind(falsifier, holders.flat_map(|node| node.inputs.iter().copied()).chain(falsifier.obligation.tensor))
}

fn scalars_behind(falsifier: &Falsifier, tensors: impl Iterator<Item = TensorId>) -> Vec<Pattern> {
    let (plan, reached) = (&falsifier.analysis.plan, falsifier.analysis.ancestors(tensors));
    let mut found = Vec::new();
    for step in plan.steps.iter().rev().filter(|step| reached[step.tensor.id.0]) {
        let value = match &step.definition {
            Definition::Constant(array) if array.len() == 1 => array.get(0),
            Definition::Map(expr) if matches!(expr.kind(), Kind::Literal(_)) => {
                expr.as_literal().unwrap_or(Scalar::Int(0))
            }
            _ => continue,
        };
        let negated = if let Scalar::Int(value) = value { Scalar::Int(-value) } else { Scalar::Float(-value.to_f64()) };
        for pattern in [value, negated].map(|value| Pattern::Constant(Literal(value))) {
            if value.to_f64().is_finite() && value.to_f64() != 0.0 && !found.contains(&pattern) {
                found.push(pattern);
            }
        }
    }
    found.truncate(MOST_CONSTANTS);
    found
}
