//! Branch and bound over the signs of ReLUs, for boxes with too many inputs to halve.
//!
//! A tree shrinks greatly as the bounds of the inner neurons get sharper, but sharpening all of them costs more than most
//! proofs. So the search runs in epochs, each with more steps than the last: it sharpens the neurons that cost the bound
//! most, and grows a new tree.

use std::borrow::Cow;

use rayon::prelude::*;
use tensorproof_ir::contract::Inequality;

use super::sharpen::Sharpener;
use super::tree::{Examined, Part, Tree};
use super::waiting::{Rank, Waiting};
use super::{Search, Standing, Verdict, restated};
use crate::bound::openings::Openings;
use crate::bound::{Care, Relaxation};
use crate::lanes::LANES;
use crate::network::{Activation, Weights};
use crate::region::splittable;

/// The least steps of the first epoch, and by how much they grow.
const FIRST_EPOCH: u64 = 1_000_000_000;
const GROWTH: u64 = 3;

/// A round tunes as many groups of parts as hold this many weights together, within these ends.
const ROUND_WEIGHTS: u64 = 1 << 21;
const ROUND_GROUPS: (usize, usize) = (2, 32);

/// The attacks take one step for so many of the bounds'.
const ATTACK_SHARE: u64 = 8;

/// With curves or products and at most so many inputs, this share of the limits is left for halving the inputs.
const MOST_SMOOTH_INPUTS: usize = 64;
const LEFT_FOR_BOXES: f64 = 0.5;

impl Search<'_> {
    /// Leaves the conjunctions that it could not rule out. `TooClose` means that more steps would not help it.
    pub(super) fn split_signs(&mut self) -> Verdict {
        let is_smooth = |weights: &Weights| match weights {
            Weights::Rows(rows) => matches!(rows.activation, Activation::Curve(_)),
            weights => matches!(weights, Weights::Products(_)),
        };
        let may_halve = splittable(self.query.region).count() <= MOST_SMOOTH_INPUTS
            && self.network.layers.iter().any(|layer| is_smooth(&layer.weights));
        let kept = self.limits.set_aside(if may_halve { LEFT_FOR_BOXES } else { 0.0 });
        let verdict = self.run_epochs();
        self.limits.restore(kept);
        verdict
    }

    fn run_epochs(&mut self) -> Verdict {
        let (network, region, care) = (self.network, self.query.region, Care { thorough: false, shares: false });
        let mut relaxation = Relaxation::new(network, region, &[], care, self.limits);
        let (mut sharpener, mut allowance) = (Sharpener::new(&relaxation), relaxation.steps.max(FIRST_EPOCH));
        let mut standing = Standing { parts: 0, shortfall: f64::INFINITY };
        loop {
            self.limits.spend(relaxation.steps);
            if !relaxation.is_complete() {
                return if self.limits.are_reached() { Verdict::Unfinished(standing) } else { Verdict::TooClose };
            }
            let mut openings = Openings::default();
            openings.extend(&relaxation);
            let owned = |all: Vec<Cow<_>>| all.into_iter().map(Cow::into_owned).collect::<Vec<Inequality>>();
            let conjunctions: Vec<_> =
                self.query.forbidden.iter().map(|conjunction| restated(&relaxation, conjunction).map(owned)).collect();
            self.open.retain(|position| conjunctions[*position].is_some());
            let conjunctions = conjunctions.into_iter().map(Option::unwrap_or_default).collect();
            let tree = Tree { relaxation: &relaxation, openings: &openings, conjunctions };
            match self.grow(&tree, &mut sharpener, allowance, relaxation.steps) {
                Verdict::Unfinished(Standing { parts, shortfall }) => {
                    standing = Standing { parts: standing.parts + parts, shortfall: standing.shortfall.min(shortfall) };
                }
                Verdict::TooClose if sharpener.has_work() => {}
                verdict => return verdict,
            }
            if self.limits.are_reached() {
                return Verdict::Unfinished(standing);
            }
            allowance = allowance.saturating_mul(GROWTH);
            relaxation = sharpener.sharpen(&relaxation, care, allowance.min(self.limits.steps), self.limits);
        }
    }

    /// Grows one tree for each open conjunction, until the allowance is spent and there is more to sharpen.
    fn grow(&mut self, tree: &Tree, sharpener: &mut Sharpener, allowance: u64, mut credit: u64) -> Verdict {
        let groups = ((ROUND_WEIGHTS / self.network.cost.max(1)) as usize).clamp(ROUND_GROUPS.0, ROUND_GROUPS.1);
        let (mut waiting, roots) = (Waiting::new(tree.openings.list.len() + 512), self.open.len());
        let (mut stuck, mut spent) = (Vec::new(), 0);
        self.open.iter().for_each(|position| waiting.push(Part::whole(*position), Rank::WHOLE));
        loop {
            let next = std::iter::from_fn(|| waiting.pop()).filter(|(part, _)| !stuck.contains(&part.conjunction));
            let parts: Vec<_> = next.take(groups * LANES).collect();
            if parts.is_empty() {
                break;
            }
            let (is_root, deadline) = (parts[0].1.depth == 0, &self.limits.deadline);
            let examined: Vec<_> = parts.par_chunks(LANES).map(|group| tree.examine(group, deadline)).collect();
            let mut starts = Vec::new();
            for Examined { children, dead_ends, corners, costs, steps } in examined {
                children.into_iter().for_each(|(part, rank)| waiting.push(part, rank));
                stuck.extend(dead_ends);
                starts.extend(corners.into_iter().take(LANES - starts.len()));
                sharpener.note(costs);
                self.limits.spend(steps);
                (spent, credit) = (spent + steps, credit + steps);
            }
            self.limits.progress.set_share(Some(1.0 - waiting.volume() / roots as f64));
            if is_root {
                self.keep_open(&waiting, &stuck);
            }
            let each = ATTACK_SHARE * self.attack.steps(self.descent);
            let count = (credit / each).max(is_root.into()) as usize;
            credit %= each;
            if !starts.is_empty() && self.finds_witness(count, starts, self.descent) {
                return Verdict::Violated;
            }
            if self.limits.are_reached() || spent > allowance && sharpener.has_work() {
                break;
            }
        }
        self.keep_open(&waiting, &stuck);
        match () {
            () if self.open.is_empty() => Verdict::Proved,
            () if waiting.is_empty() && !self.limits.are_reached() => Verdict::TooClose,
            () if waiting.is_empty() => {
                Verdict::Unfinished(Standing { shortfall: f64::INFINITY, ..waiting.standing() })
            }
            () => Verdict::Unfinished(waiting.standing()),
        }
    }

    fn keep_open(&mut self, waiting: &Waiting<Part>, stuck: &[usize]) {
        self.open = waiting.parts().map(|(part, _)| part.conjunction).chain(stuck.iter().copied()).collect();
        self.open.sort_unstable();
        self.open.dedup();
    }
}
