//! Inputs inside the contract such as a person might give.

use tensorproof_domains::size::{Cond, Size};
use tensorproof_ir::Array;

use super::pattern::Pattern;
use super::space::{Input, Space};
use crate::graph::Analysis;

/// Each dim is at least this where it can be, so that elements act on each other.
const LENGTHS: [i128; 2] = [4, 1];
/// A float input without a range is drawn up to 2 to this power.
const UNBOUNDED_POWER: i16 = 2;

/// A few, at small sizes, the most varied first.
pub fn ordinary_inputs(analysis: &Analysis) -> Vec<Vec<(String, Array)>> {
    let Some(space) = Space::new(analysis) else { return Vec::new() };
    let over_dims = |cond: &&Cond| cond.symbols().iter().all(|symbol| analysis.dims.contains(symbol));
    let passes = Cond::all(analysis.facts.conditions().iter().filter(over_dims).cloned());
    let sizes = |length: i128| {
        let long = analysis.dims.iter().cloned().map(Size::from).map(|dim| {
            let most = analysis.facts.bounds(&dim).high();
            dim.at_least(most.map_or(length, |most| most.min(length)))
        });
        analysis.entry.smallest_model(&(passes.clone() & Cond::all(long)), &analysis.dims)
    };
    let noise = |seed: u8, input: &Input| match input.table {
        None if !input.dtype.is_float() => Pattern::Plain,
        None if !input.is_bounded() => Pattern::Uniform(UNBOUNDED_POWER, seed),
        _ => Pattern::Uniform(Pattern::ANYWHERE, seed),
    };
    let recipes: [&dyn Fn(&Input) -> Pattern; 3] =
        [&|input| noise(1, input), &|_| Pattern::Plain, &|input| noise(2, input)];
    let Some(dims) = LENGTHS.into_iter().find_map(sizes) else { return Vec::new() };
    let candidates =
        recipes.iter().filter_map(|recipe| space.candidate(&dims, |_, input| recipe(input).fill(input, &dims)));
    candidates.filter(|candidate| space.contains(candidate)).map(|candidate| space.named(&candidate)).collect()
}
