//! Chooses the sizes at which to look for a witness.

use tensorproof_domains::size::{Cond, Facts, Size, Symbol};

use super::falsifier::Falsifier;
use super::space::Dims;

/// The most preferences that are tried for one choice of sizes.
const MOST_PREFERENCES: usize = 24;
/// The largest size that a dim is given when nothing says how large it must be.
const LARGEST_GUESS: i128 = 4096;

/// How large to make the dims that the obligation leaves free.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Scale<'a> {
    /// Every dim is at least this.
    All(i128),
    /// Every dim but the batch is at least this.
    Inner(i128),
    /// One dim is as large as it can be.
    Largest(&'a Symbol),
}

impl Falsifier<'_> {
    /// The smallest sizes at that scale that get to the node and are not known to be safe there.
    pub fn sizes(&self, scale: Scale) -> Option<Dims> {
        let facts = &self.obligation.facts;
        let at_least = |dim: &Symbol, least: i128| {
            let dim = Size::from(dim.clone());
            dim.at_least(facts.bounds(&dim).high().map_or(least, |most| most.min(least)))
        };
        let dims = self.space.dims.iter();
        let mut preferences: Vec<_> = match scale {
            Scale::All(least) => dims.map(|dim| at_least(dim, least)).collect(),
            Scale::Inner(least) => dims.filter(|dim| !self.is_batch(dim)).map(|dim| at_least(dim, least)).collect(),
            Scale::Largest(dim) => vec![at_least(dim, LARGEST_GUESS)],
        };
        preferences.extend(self.usual_preferences());
        self.solve(Cond::TRUE, &preferences)
    }

    /// The smallest sizes at which one dim has a given size, no other has grown, and nothing more is broken.
    pub fn sizes_with(&self, old: &Dims, dim: &Symbol, size: i128) -> Option<Dims> {
        let each = |(symbol, old): (&Symbol, &i128)| {
            let own_size = Size::from(symbol.clone());
            if symbol == dim { own_size.equals(size) } else { own_size.at_most(*old) }
        };
        let granted = Cond::all(
            self.usual_preferences()
                .filter(|preference| preference.evaluate(&|dim| old.get(dim).copied()) == Some(true)),
        );
        let old = || old.iter().filter(|(symbol, _)| self.space.dims.contains(symbol));
        let kept =
            old().filter(|(symbol, _)| *symbol != dim).map(|(symbol, size)| Size::from(symbol.clone()).equals(*size));
        self.solve(Cond::all(old().map(each)) & granted, &kept.collect::<Vec<_>>())
    }

    /// A witness should break nothing else, and runtimes differ on empty tensors.
    fn usual_preferences(&self) -> impl Iterator<Item = Cond> {
        let elsewhere = self.analysis.facts.conditions().iter().filter(|cond| self.is_over_dims(cond)).cloned();
        elsewhere.chain(self.space.dims.iter().map(|dim| Size::from(dim.clone()).at_least(1)))
    }

    /// Grants each preference that is possible with those before it.
    fn solve(&self, needed: Cond, preferences: &[Cond]) -> Option<Dims> {
        let goal = needed.clone() & self.failing().unwrap_or_else(|| !self.obligation.safe.clone());
        // Showing that there are no such sizes takes the solver's whole budget, and every scale would ask again.
        let start = || self.first_solution(&goal);
        let (mut dims, facts) = if needed == Cond::TRUE { self.smallest.get_or_init(start).clone() } else { start() }?;
        let (mut granted, mut tries) = (vec![&goal], 0);
        for preference in preferences {
            if preference.evaluate(&|dim| dims.get(dim).copied()) == Some(true) {
                granted.push(preference);
            } else if tries < MOST_PREFERENCES {
                tries += 1;
                let preferred = Cond::all(granted.iter().copied().chain([preference]).cloned());
                if let Some(better) = self.solution(&facts, &preferred) {
                    dims = better;
                    granted.push(preference);
                }
            }
        }
        Some(dims)
    }

    /// The smallest sizes that meet the goal, and the facts under which they were found.
    fn first_solution(&self, goal: &Cond) -> Option<(Dims, Facts)> {
        let known = &self.obligation.facts;
        // Facts about data can be too tangled to solve, and the run will show whether they hold.
        let has_data = !known.conditions().iter().all(|cond| self.is_over_dims(cond));
        let without_data = std::iter::once_with(|| {
            let mut facts = self.analysis.entry.clone();
            known.conditions().iter().filter(|cond| self.is_over_dims(cond)).for_each(|cond| facts.assume(cond));
            facts
        });
        let mut attempts = [known.clone()].into_iter().chain(without_data.take(has_data.into()));
        attempts.find_map(|facts| Some((self.solution(&facts, goal)?, facts)))
    }

    fn solution(&self, facts: &Facts, goal: &Cond) -> Option<Dims> {
        facts.smallest_model(goal, self.space.dims).filter(|dims| self.space.allows(dims))
    }

    pub fn is_over_dims(&self, cond: &Cond) -> bool {
        cond.symbols().iter().all(|symbol| self.space.dims.contains(symbol))
    }

    /// Whether the dim only ever leads a shape, and some shape goes on after it.
    fn is_batch(&self, dim: &Symbol) -> bool {
        let shapes = || self.space.inputs.iter().map(|input| &input.shape);
        shapes().any(|shape| shape.len() > 1 && shape[0].mentions(dim))
            && !shapes().any(|shape| shape.iter().skip(1).any(|size| size.mentions(dim)))
    }
}
