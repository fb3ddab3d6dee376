//! Branch and bound over boxes of inputs.

use rayon::prelude::*;

use super::attack::Guess;
use super::split::{Outcome, Part};
use super::waiting::{Rank, Waiting};
use super::{MOST_CHEAP_NEURONS, Search, Verdict};
use crate::lanes::LANES;
use crate::{BOX_STEPS, Ends};

/// A round examines as many boxes as hold this many weights together, within these ends.
const ROUND_WEIGHTS: u64 = 1 << 22;
const ROUND_BOXES: (usize, usize) = (2, 256);

/// The attacks take one step for so many of the bounds'.
const ATTACK_SHARE: u64 = 16;

/// The rounds that are spent on a counterexample once no proof is possible.
const ROUNDS_WHEN_STUCK: usize = 200;

/// The points that are tried for each box.
const POINTS: usize = 2;

impl Search<'_> {
    pub(super) fn split_boxes(&mut self) -> Verdict {
        let (network, query) = (self.network, self.query);
        let batch = ((ROUND_WEIGHTS / network.cost.max(1)) as usize).clamp(ROUND_BOXES.0, ROUND_BOXES.1);
        let mut waiting = Waiting::new(size_of::<Ends>() * (network.neurons() + query.region.len() + self.open.len()));
        waiting.push(Part::whole(&query, self.open.clone(), network.neurons() <= MOST_CHEAP_NEURONS), Rank::WHOLE);
        let (mut stuck_since, mut credit) = (None, self.attack.steps(self.descent));
        for round in 0.. {
            if waiting.is_empty() || stuck_since.is_some_and(|since| round > since + ROUNDS_WHEN_STUCK) {
                break;
            } else if self.limits.are_reached() {
                return Verdict::Unfinished(waiting.standing());
            }
            let (parts, limits): (Vec<_>, _) =
                (std::iter::from_fn(|| waiting.pop()).take(batch).collect(), &*self.limits);
            let examined: Vec<_> = parts.par_iter().map(|(part, _)| part.examine(network, &query, limits)).collect();
            let spent: u64 = examined.iter().map(|(_, steps)| steps + BOX_STEPS).sum();
            self.limits.spend(spent);
            let open = examined.into_iter().zip(parts).filter_map(|((outcome, _), (_, rank))| Some((outcome?, rank)));
            let open: Vec<_> = open.collect();
            let (attack, targets) = (&self.attack, &self.open);
            let points =
                |group: &[(Outcome, Rank)]| group.iter().flat_map(|(outcome, _)| outcome.points.clone()).collect();
            let tried =
                open.par_chunks(LANES / POINTS).flat_map_iter(|group| attack.try_points(points(group), targets));
            let mut guesses: Vec<Guess> = tried.collect();
            for ((outcome, rank), guesses) in open.into_iter().zip(guesses.as_chunks::<POINTS>().0) {
                let priority = guesses.iter().map(|guess| guess.margin).fold(f64::INFINITY, f64::min).max(0.0);
                let rank = Rank { priority, least: outcome.least.max(rank.least), depth: rank.depth + 1 };
                match outcome.halves {
                    Some(halves) => halves.into_iter().for_each(|half| waiting.push(half, rank)),
                    None => _ = stuck_since.get_or_insert(round),
                }
            }
            self.limits.progress.set_share(Some(1.0 - waiting.volume()));

            guesses.sort_by(|a, b| a.margin.total_cmp(&b.margin));
            credit += spent / ATTACK_SHARE;
            let has_hit = guesses.first().is_some_and(|best| best.margin <= 0.0);
            let count = (credit / self.attack.steps(self.descent)).max(has_hit.into());
            credit %= self.attack.steps(self.descent);
            let starts: Vec<_> = guesses.into_iter().take(LANES / 2).map(|guess| guess.point).collect();
            if !starts.is_empty() && self.finds_witness(count as usize, starts, self.descent) {
                return Verdict::Violated;
            }
        }
        if stuck_since.is_some() { Verdict::TooClose } else { Verdict::Proved }
    }
}
