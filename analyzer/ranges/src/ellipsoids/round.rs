//! One round: guides backward through the layers, and then ellipsoids forward.

use fastrand::Rng;
use rustc_hash::FxHashMap;
use tensorproof_domains::ellipsoid::{Ellipsoid, Guide, Sector};
use tensorproof_domains::float::FloatRange;
use tensorproof_domains::grid::Table;
use tensorproof_domains::size::Facts;
use tensorproof_ir::stage::{Expr, Plan, TensorId};
use tensorproof_limits::Deadline;

use super::read::{Layer, Operation};
use super::vectors::{Vectors, halves};
use crate::Values;
use crate::evaluate::Evaluator;
use crate::kink::Kink;

/// The most numbers in the ellipsoids that are kept for the next round.
const MOST_KEPT: usize = 1 << 25;

pub struct Network<'a> {
    plan: &'a Plan,
    facts: &'a Facts,
    layers: Vec<Layer>,
    /// The layers that are bounded, in the order of their steps.
    order: Vec<usize>,
    /// For each step, its layers with the axes along which they read it.
    tensors: FxHashMap<TensorId, Vec<(u32, usize)>>,
    lessons: Vec<Lesson>,
}

/// What the last round showed of a layer.
#[derive(Clone, Default)]
struct Lesson {
    /// The factors of the parts of a sum.
    factors: Vec<f64>,
    sectors: Vec<Sector>,
    /// What the sectors were applied to.
    input: Option<Ellipsoid>,
}

pub struct Outcome {
    pub changed: bool,
    pub layers: usize,
    /// How many of them were shown to be finite.
    pub bounded: usize,
}

impl<'a> Network<'a> {
    pub fn new(
        plan: &'a Plan,
        facts: &'a Facts,
        layers: Vec<Layer>,
        used: &[bool],
        along: FxHashMap<(TensorId, usize), usize>,
    ) -> Self {
        let mut order: Vec<_> = (0..layers.len()).filter(|layer| used[*layer]).collect();
        order.sort_by_key(|layer| layers[*layer].place.step);
        let mut tensors = FxHashMap::<_, Vec<_>>::default();
        for ((id, axis), layer) in along {
            // A copy has its source's layer, and gets its range from that source's table.
            if layers[layer].place.step == id {
                tensors.entry(id).or_default().push((axis as u32, layer));
            }
        }
        tensors.values_mut().for_each(|readings| readings.sort_unstable());
        Self { plan, facts, lessons: vec![Lesson::default(); layers.len()], layers, order, tensors }
    }

    pub fn round(&mut self, values: &mut Values, deadline: &Deadline) -> Outcome {
        let mut outcome = Outcome { changed: false, layers: self.order.len(), bounded: 0 };
        // No work is spent on a network whose inputs have no ranges.
        let mut evaluator = Evaluator::new(values, self.plan, self.facts);
        let first = &self.layers[self.order[0]];
        if halves(&first.ranges(&mut evaluator, &first.expr)).is_none() {
            return outcome;
        }
        let Some(guides) = self.guides(&mut evaluator, deadline) else { return outcome };
        let mut readers = vec![0; self.layers.len()];
        self.order.iter().flat_map(|layer| &self.layers[*layer].inputs).for_each(|input| readers[*input] += 1);
        let mut sweep = Sweep { guides, readers, vectors: vec![None; self.layers.len()], kept: 0 };
        let (mut changed, mut next) = (vec![false; values.entries.len()], 0);
        for id in (0..changed.len()).map(TensorId).take_while(|_| !deadline.has_passed()) {
            values.refine(self.plan, self.facts, id, None, &mut changed);
            let due = self.order[next..].iter().take_while(|layer| self.layers[**layer].place.step == id);
            let due: Vec<_> = due.copied().collect();
            next += due.len();
            for layer in &due {
                sweep.vectors[*layer] =
                    self.bound(*layer, &mut sweep, &mut Evaluator::new(values, self.plan, self.facts));
                outcome.bounded += usize::from(sweep.vectors[*layer].is_some());
            }
            for &(axis, layer) in self.tensors.get(&id).into_iter().flatten() {
                let drifted = |vectors: Vectors| vectors.blurred(values.drift(self.plan, id, self.facts));
                sweep.vectors[layer] = sweep.vectors[layer].take().and_then(drifted);
                let Some(ranges) = sweep.vectors[layer].as_ref().map(Vectors::ranges) else { continue };
                let table = Table::new(vec![(axis, ranges.len())], ranges);
                values.refine(self.plan, self.facts, id, Some(table), &mut changed);
            }
            due.iter().filter(|layer| sweep.readers[**layer] == 0).for_each(|layer| sweep.vectors[*layer] = None);
        }
        Outcome { changed: changed.contains(&true), ..outcome }
    }

    fn guides(&mut self, evaluator: &mut Evaluator, deadline: &Deadline) -> Option<Vec<Guide>> {
        let rng = &mut Rng::with_seed(0);
        let channels = |layer: usize| self.layers[layer].place.channel.1;
        let mut guides: Vec<_> = self.layers.iter().map(|_| Guide::zero(0)).collect();
        let mut is_read = vec![false; guides.len()];
        self.order.iter().for_each(|layer| guides[*layer] = Guide::zero(channels(*layer)));
        for &at in self.order.iter().rev() {
            let (layer, Lesson { factors, sectors, input }) = (&self.layers[at], std::mem::take(&mut self.lessons[at]));
            (!deadline.has_passed()).then_some(())?;
            if !is_read[at] {
                guides[at] = Guide::of_weights(&vec![1.0; channels(at)], rng);
            }
            let guide = &guides[at];
            let alike = |middle, spread| vec![Sector { middle, spread }; channels(at)];
            let sloped = |guessed: Vec<Sector>, rng: &mut Rng| {
                guide.before_slopes(if sectors.is_empty() { &guessed } else { &sectors }, input.as_ref(), rng)
            };
            let before = match &layer.operation {
                Operation::Box => continue,
                Operation::Sum | Operation::Shift(_) | Operation::Mean(_) | Operation::Pad => guide.clone(),
                Operation::Filter { .. } => {
                    guide.before_filters(&layer.filters(evaluator, channels(layer.inputs[0]))?.0, &factors, rng)
                }
                Operation::Pick(picks) => guide.before_picks(picks, channels(layer.inputs[0])),
                Operation::Activation { .. } => sloped(alike(Kink::RECTIFIER.linear, Kink::RECTIFIER.bent), rng),
                Operation::Extreme(count) => sloped(alike(0.0, (*count as f64).sqrt()), rng),
                Operation::Scale(factor) => {
                    let known = halves(&layer.ranges(evaluator, factor));
                    sloped(
                        known.map_or_else(|| alike(0.5, 0.5), |(middles, radii)| Vectors::gains(&middles, &radii)),
                        rng,
                    )
                }
            };
            for (part, input) in layer.inputs.iter().enumerate() {
                let learnt = factors.get(part).filter(|_| layer.inputs.len() > 1);
                guides[*input].add(learnt.copied().unwrap_or(layer.inputs.len() as f64), &before, rng);
                is_read[*input] = true;
            }
        }
        Some(guides)
    }

    /// `None` if the layer may not be finite.
    fn bound(&mut self, at: usize, sweep: &mut Sweep, evaluator: &mut Evaluator) -> Option<Vectors> {
        let (layer, lesson) = (&self.layers[at], &mut self.lessons[at]);
        let inputs: Vec<_> = layer.inputs.iter().map(|input| sweep.read(*input)).collect();
        let mut inputs = inputs.into_iter().collect::<Option<Vec<_>>>()?;
        let (guide, dtype) = (&sweep.guides[at], layer.expr.dtype);
        let Some(input) = inputs.pop() else {
            let (centre, radii) = halves(&layer.ranges(evaluator, &layer.expr))?;
            return Some(Vectors::of_box(centre, radii, guide));
        };
        let guides = [&sweep.guides[layer.inputs[0]], guide];
        let exact = match &layer.operation {
            Operation::Box => unreachable!("a box reads no layer"),
            Operation::Pick(picks) => input.picked(picks),
            Operation::Pad => input.padded(),
            Operation::Mean(count) => input.mean_of(*count, evaluator.accumulator(dtype))?,
            Operation::Extreme(count) => input.extreme_of(*count, guides)?,
            Operation::Filter { .. } => {
                let filters = layer.filters(evaluator, input.ellipsoid.centre().len())?;
                let image;
                (image, lesson.factors) = input.filtered(&filters, evaluator.accumulator(dtype), guides)?;
                image
            }
            Operation::Sum => {
                let sum;
                (sum, lesson.factors) = inputs.pop()?.plus(&input, guide);
                sum
            }
            Operation::Shift(addend) => {
                let (centre, radii) = halves(&layer.ranges(evaluator, addend))?;
                input.shifted(&centre, &radii)
            }
            Operation::Scale(factor) => {
                let (middles, radii) = halves(&layer.ranges(evaluator, factor))?;
                lesson.sectors = Vectors::gains(&middles, &radii);
                input.times(&middles, &radii, guide)?
            }
            Operation::Activation { chain, pivot } => {
                let kink =
                    evaluator.within_tracking(&layer.place.loops, &[], |evaluator| evaluator.kink(chain, pivot))?;
                lesson.sectors = input.slopes(kink);
                sweep.kept += layer.place.channel.1.pow(2);
                lesson.input = (sweep.kept <= MOST_KEPT).then(|| input.ellipsoid.clone());
                input.activated(kink, guides)?
            }
        };
        // Early in a network, and after a bounded activation, the box may be the smaller.
        let is_bent = matches!(layer.operation, Operation::Activation { .. } | Operation::Extreme(_));
        let boxed = is_bent.then(|| halves(&layer.ranges(evaluator, &layer.expr))).flatten();
        match boxed.filter(|(centre, radii)| guide.reach_of_box(centre, radii) < guide.reach(&exact.ellipsoid)) {
            Some((centre, radii)) => Some(Vectors::of_box(centre, radii, guide)),
            None => exact.rounded(evaluator.storage(dtype)),
        }
    }
}

/// The state of a pass forward.
struct Sweep {
    guides: Vec<Guide>,
    /// How many layers are yet to read each.
    readers: Vec<usize>,
    vectors: Vec<Option<Vectors>>,
    /// The numbers in the ellipsoids that were kept.
    kept: usize,
}

impl Sweep {
    fn read(&mut self, layer: usize) -> Option<Vectors> {
        self.readers[layer] -= 1;
        if self.readers[layer] == 0 { self.vectors[layer].take() } else { self.vectors[layer].clone() }
    }
}

impl Layer {
    /// The range of each channel of an expression that stands in the layer's place.
    fn ranges(&self, evaluator: &mut Evaluator, expr: &Expr) -> Vec<FloatRange> {
        let axes = [self.place.channel];
        let table = evaluator.within_tracking(&self.place.loops, &axes, |this| this.speculate(|this| this.table(expr)));
        table.spread(&axes)
    }
}
