//! Makes a witness as small and as plain as it can be while it still fails.

use tensorproof_domains::size::Symbol;
use tensorproof_ir::{Array, Scalar};

use super::falsifier::{Confirmed, Falsifier};
use super::pattern::Pattern;
use super::space::{Candidate, Dims};

pub fn shrink(falsifier: &mut Falsifier, found: Confirmed) -> Confirmed {
    if found.by_sizes {
        return found;
    }
    let mut shrinker = Shrinker { falsifier, best: found };
    let space = shrinker.falsifier.space;
    (0..space.inputs.len()).for_each(|input| shrinker.reset(input));
    space.dims.iter().for_each(|dim| shrinker.shorten(dim));
    // Floats stay where they are: the edge of a failure is where runtimes disagree.
    for input in (0..space.inputs.len()).filter(|input| space.inputs[*input].dtype.is_integer()) {
        shrinker.isolate(input);
        shrinker.lessen(input);
    }
    shrinker.best
}

struct Shrinker<'t, 'a> {
    falsifier: &'t mut Falsifier<'a>,
    best: Confirmed,
}

impl Shrinker<'_, '_> {
    /// Keeps the candidate if it is a witness too.
    fn attempt(&mut self, candidate: Option<Candidate>) -> bool {
        let new =
            candidate.filter(|candidate| *candidate != self.best.candidate && self.falsifier.can_try(&candidate.dims));
        new.and_then(|candidate| self.falsifier.confirm(&candidate)).map(|confirmed| self.best = confirmed).is_some()
    }

    fn plain(&self, input: usize) -> Option<Array> {
        Pattern::Plain.fill(&self.falsifier.space.inputs[input], &self.best.candidate.dims)
    }

    fn reset(&mut self, input: usize) {
        let Some(plain) = self.plain(input).filter(|plain| *plain != self.best.candidate.arrays[input]) else { return };
        let mut candidate = self.best.candidate.clone();
        candidate.arrays[input] = plain;
        if self.falsifier.relevant.contains(&input) {
            self.attempt(Some(candidate));
        } else if self.falsifier.space.contains(&candidate) {
            // The node does not read it.
            self.best.candidate = candidate;
        }
    }

    /// Bisects for the least size that fails, keeping the start or the end of each input.
    fn shorten(&mut self, dim: &Symbol) {
        let size_now = |shrinker: &Self| shrinker.best.candidate.dims[dim];
        let least = self.falsifier.obligation.facts.bounds(&dim.clone().into()).low().unwrap_or(1).max(1);
        let (mut passes, mut size) = (least - 1, least);
        while size < size_now(self) && self.falsifier.can_try(&self.best.candidate.dims) {
            let dims = self.falsifier.sizes_with(&self.best.candidate.dims, dim, size);
            if !dims.is_some_and(|dims| [false, true].into_iter().any(|end| self.attempt(self.cropped(&dims, end)))) {
                passes = size;
            }
            size = passes + (size_now(self) - passes + 1) / 2;
        }
    }

    fn cropped(&self, dims: &Dims, keep_end: bool) -> Option<Candidate> {
        let (space, old) = (self.falsifier.space, &self.best.candidate);
        let source = |at: usize, new: usize, old: usize| if keep_end { at + old.saturating_sub(new) } else { at };
        let cropped = space.resized(old, dims, source)?;
        space.candidate(dims, |position, input| match self.plain(position) {
            Some(plain) if plain == old.arrays[position] => Pattern::Plain.fill(input, dims),
            _ => Some(cropped.arrays[position].clone()),
        })
    }

    /// Halves the run of elements that are not plain, for as long as one half is enough.
    fn isolate(&mut self, input: usize) {
        let Some(plain) = self.plain(input).filter(|plain| *plain != self.best.candidate.arrays[input]) else { return };
        let mut kept = 0..plain.len();
        while kept.len() > 1 {
            let (middle, old) = (kept.start + kept.len() / 2, self.best.candidate.clone());
            let suffices = |half: &std::ops::Range<usize>| {
                let element = |offset, _| if half.contains(&offset) { &old.arrays[input] } else { &plain }.get(offset);
                let candidate = self.falsifier.space.changed(&old, input, element);
                candidate.as_ref() == Some(&old) || self.attempt(candidate)
            };
            let Some(half) = [kept.start..middle, middle..kept.end].into_iter().find(suffices) else { return };
            kept = half;
        }
    }

    /// If the elements that are not plain have one value, finds the one nearest to plain that fails.
    fn lessen(&mut self, input: usize) {
        let (Some(plain), old) = (self.plain(input), self.best.candidate.clone()) else { return };
        let mut odd = old.arrays[input].iter().zip(plain.iter()).filter(|(value, plain)| value != plain);
        let Some((value, start)) = odd.next().filter(|(first, _)| odd.all(|(value, _)| value == *first)) else {
            return;
        };
        let (mut passes, mut fails) = (start.to_i128(), value.to_i128());
        while (fails - passes).abs() > 1 && self.falsifier.can_try(&old.dims) {
            // Limits are usually small, so this halves the number of digits first.
            let (near, far) = ((passes - start.to_i128()).abs().max(1), (fails - start.to_i128()).abs());
            let next = if far / near > 4 {
                start.to_i128() + (near.isqrt() * far.isqrt()).max(near + 1) * (fails - passes).signum()
            } else {
                passes + (fails - passes) / 2
            };
            let element = |offset, _| match old.arrays[input].get(offset) {
                held if held == plain.get(offset) => held,
                _ => Scalar::Int(next),
            };
            if self.attempt(self.falsifier.space.changed(&old, input, element)) { fails = next } else { passes = next }
        }
    }
}
