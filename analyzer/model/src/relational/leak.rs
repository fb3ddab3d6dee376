//! Finds two inputs that break a promise on what an output depends on.

use fastrand::Rng;
use tensorproof_domains::size::Cond;
use tensorproof_interpreter::Settings;
use tensorproof_ir::report::Witness;
use tensorproof_ir::{Array, Scalar};
use tensorproof_relational::dependence::{Positions, Variation};

use super::sampler::{Fill, Sampler, index_of, keeping};
use crate::graph::Analysis;
use crate::witness::space::number;
use crate::witness::space::{Candidate, Dims};

const STEPS: u64 = 8_000_000_000;
/// The sizes of the dims, and how the varied part of the second input is filled, in the order of trial.
const SCALES: [i128; 3] = [4, 9, 40];
const FILLS: [Fill; 4] = [Fill::Ordinary, Fill::Corners(1.0), Fill::Uniform(100.0), Fill::Constant(0.0)];
/// A change of fewer roundoffs than this may not show in another order of summation.
const LEAST_ROUNDOFFS: f64 = 16.0;

/// The two inputs, and what differs between their runs. `axes` says which axes of the output are positions.
pub fn search(
    analysis: &Analysis,
    output: &str,
    axes: &[Option<usize>],
    variation: &Variation,
) -> Option<(Witness, String)> {
    let sampler = Sampler::new(analysis, Settings::under(analysis.contract), STEPS)?;
    let (search, rng) = (Search { sampler, output, axes, variation }, &mut Rng::with_seed(0));
    let has_two = Cond::any(variation.extents.iter().map(|extent| extent.at_least(2)));
    let mut sizes: Vec<_> = SCALES.iter().filter_map(|least| search.sampler.sizes(&has_two, *least)).collect();
    sizes.dedup();
    let trials = sizes.iter().flat_map(|dims| (0..2 * FILLS.len()).map(move |round| (dims, round)));
    trials.take_while(|_| !search.sampler.is_spent()).find_map(|(dims, round)| search.attempt(dims, round, rng))
}

struct Search<'a> {
    sampler: Sampler<'a>,
    output: &'a str,
    axes: &'a [Option<usize>],
    variation: &'a Variation,
}

/// The positions that the two inputs of one attempt share.
enum Shared {
    Row(usize),
    UpTo(usize),
    /// Where this mask is not 0.
    Kept(Array),
}

impl Shared {
    /// An axis that an output lacks has no position, and stands for any.
    fn contains(&self, position: &[Option<usize>]) -> bool {
        match self {
            Self::Row(row) => position[0] == Some(*row),
            Self::UpTo(last) => position[0].is_some_and(|at| at <= *last),
            Self::Kept(mask) => {
                let mut offsets = vec![0];
                for (at, dim) in position.iter().zip(mask.shape()) {
                    let along = at.map_or(0..*dim, |at| at..at + 1);
                    offsets =
                        offsets.into_iter().flat_map(|offset| along.clone().map(move |at| offset * dim + at)).collect();
                }
                offsets.into_iter().any(|offset| mask.get(offset).to_f64() != 0.0)
            }
        }
    }
}

impl Search<'_> {
    fn attempt(&self, dims: &Dims, round: usize, rng: &mut Rng) -> Option<(Witness, String)> {
        let space = &self.sampler.space;
        let is_first_half = round < FILLS.len();
        let one = self.sampler.draw(dims, |_| if is_first_half { Fill::Ordinary } else { Fill::Uniform(1.0) }, rng)?;
        let (one, shared) = self.split(one, round, rng)?;
        let mut other = one.clone();
        for (id, axes) in &self.variation.inputs {
            let input = space.inputs.iter().position(|input| input.tensor == *id)?;
            let old = &one.arrays[input];
            let is_shared = |offset: usize| {
                let index = index_of(offset, old.shape());
                shared.contains(&axes.iter().map(|axis| Some(index[*axis])).collect::<Vec<_>>())
            };
            let fill = FILLS[round % FILLS.len()];
            other = space.changed(&other, input, |offset, ends| {
                if is_shared(offset) { old.get(offset) } else { fill.element(&space.inputs[input], ends, rng) }
            })?;
            // Keeping an input inside the contract may have moved more than was meant.
            (0..old.len())
                .all(|offset| !is_shared(offset) || is_same(old.get(offset), other.arrays[input].get(offset)))
                .then_some(())?;
        }
        let change = self.largest_change([&one, &other], &shared)?;
        let mut parts = self.sampler.describe_sizes(&one);
        parts.push(match shared {
            Shared::Row(row) => format!("two inputs that agree in row {row}"),
            Shared::UpTo(last) => format!("two inputs that agree up to position {last}"),
            Shared::Kept(_) => "two inputs that differ only where the mask is 0".to_owned(),
        });
        let (inputs, other_inputs) = (space.named(&one), space.named(&other));
        Some((Witness { description: parts.join(", "), inputs, other_inputs, ..Witness::default() }, change))
    }

    /// Chooses what the inputs will share, and gives the first one a mask to match.
    fn split(&self, one: Candidate, round: usize, rng: &mut Rng) -> Option<(Candidate, Shared)> {
        let extent = self.variation.extents.last()?.evaluate(&|dim| one.dims.get(dim).copied())?;
        let last = usize::try_from(extent - 1).ok()?;
        let shared = match self.variation.positions {
            Positions::Others => Shared::Row([0, last, last / 2][round % 3]),
            Positions::Later => Shared::UpTo([last / 2, 0, last.saturating_sub(1)][round % 3]),
            Positions::Masked(mask) => {
                let input = self.sampler.space.inputs.iter().position(|input| input.tensor == mask)?;
                let mut is_kept = |at: usize| match round % 3 {
                    0 => at <= last / 2,
                    1 => at > last / 2,
                    _ => rng.bool(),
                };
                let masked = self
                    .sampler
                    .space
                    .changed(&one, input, |offset, _| Scalar::Int(is_kept(offset % (last + 1)).into()))?;
                let mask = masked.arrays[input].clone();
                return Some((masked, Shared::Kept(mask)));
            }
        };
        Some((one, shared))
    }

    /// In words, if some shared element of the output differs clearly.
    fn largest_change(&self, inputs: [&Candidate; 2], shared: &Shared) -> Option<String> {
        (inputs[0] != inputs[1]).then_some(())?;
        let [one, other] = inputs.map(|candidate| {
            let run = self.sampler.run(self.sampler.analysis.model, candidate, &keeping([self.output]), false)?;
            run.tensor(self.output).filter(|_| run.stopped.is_none()).cloned()
        });
        let (one, other) = one.zip(other).filter(|(one, other)| one.shape() == other.shape())?;
        let noise = one.dtype().format().map_or(0.0, |format| LEAST_ROUNDOFFS * format.unit_roundoff());
        let gap = |offset: usize| {
            let (a, b) = (one.get(offset), other.get(offset));
            let gap = (a.to_f64() - b.to_f64()).abs();
            (!is_same(a, b) && (!gap.is_finite() || gap >= noise * a.to_f64().abs())).then_some((offset, gap))
        };
        let is_shared = |(offset, _): &(usize, f64)| {
            let index = index_of(*offset, one.shape());
            let at = |watched| self.axes.iter().position(|axis| *axis == Some(watched)).map(|axis| index[axis]);
            shared.contains(&(0..self.variation.extents.len()).map(at).collect::<Vec<_>>())
        };
        let (offset, _) = (0..one.len()).filter_map(gap).filter(is_shared).max_by(|a, b| a.1.total_cmp(&b.1))?;
        let [a, b] = [&one, &other].map(|array| number(array.dtype(), array.get(offset)));
        Some(format!(
            "`{}`{:?} is {a} with one input and {b} with the other",
            self.output,
            index_of(offset, one.shape())
        ))
    }
}

fn is_same(a: Scalar, b: Scalar) -> bool {
    a == b || a.to_f64().is_nan() && b.to_f64().is_nan()
}
