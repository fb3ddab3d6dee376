//! Raises bounds by gradient steps on the free choices, with another objective or part of the box in each lane.
//!
//! A bound is reached by a run of the network's lines from one corner of the box. By Danskin's theorem, the sums of
//! that run give the bound's gradient.

use tensorproof_domains::linear::LOST;
use tensorproof_domains::linear::curve::Fan;
use tensorproof_ir::contract::Inequality;
use tensorproof_limits::Deadline;

use super::Relaxation;
use super::backward::{self, Halves, Neuron, plane};
use super::openings::{Dial, Dials, Shape};
use crate::lanes::{LANES, Lanes, kernels, multiply};
use crate::network::{Rows, Weights, Workspace};

/// What each step keeps of the running means of a gradient and of its square, as in Adam.
const MOMENTUM: f32 = 0.7;
const MEMORY: f32 = 0.99;

/// What the running mean of an opening's slope takes from each step.
const FORGETTING: f32 = 0.3;

/// How bounds are raised.
#[derive(Clone, Copy)]
pub struct Schedule {
    pub rounds: usize,
    /// The first and the last stride, as shares of a dial's scale.
    pub strides: (f32, f32),
}

/// A weighted sum of inequalities. If it is positive on a box, so is one of them at each point.
#[derive(Clone)]
pub struct Goal<'a> {
    pub inequalities: &'a [Inequality],
    /// None is negative.
    pub weights: Vec<f64>,
    /// A bound above this is good enough.
    pub enough: f64,
}

pub struct Tuner<'a> {
    relaxation: &'a Relaxation<'a>,
    /// One for each lane that is in use.
    pub goals: Vec<Goal<'a>>,
    pub dials: Dials<'a>,
    pub traces: Vec<Trace>,
    /// The run that reaches the last bound.
    pub run: &'a mut Workspace,
    slopes: &'a mut Workspace,
    pub steps: u64,
}

/// What the steps have seen of an opening.
#[derive(Clone, Copy, Default)]
#[repr(C, align(64))]
pub struct Trace {
    mean: [f32; LANES],
    square: [f32; LANES],
    best: [f32; LANES],
    /// A running mean of the slope on its value.
    pub slope: [f32; LANES],
}

/// What one step does to every dial.
struct Step {
    stride: f32,
    /// The weight of this step in the means of the slopes.
    weight: f32,
    /// Whether each lane's bound is its best so far.
    is_best: [bool; LANES],
}

impl Relaxation<'_> {
    pub fn with_tuner<T>(&self, goals: Vec<Goal>, dials: Dials, work: impl FnOnce(&mut Tuner) -> T) -> T {
        let (network, traces) = (self.lines.network, vec![Trace::default(); dials.all.len()]);
        network.with_workspace(|slopes| {
            network.with_workspace(|run| {
                work(&mut Tuner { relaxation: self, goals, dials, traces, run, slopes, steps: 0 })
            })
        })
    }
}

impl Tuner<'_> {
    /// The bound of each goal under the dials as they are.
    pub fn bound(&mut self) -> Lanes {
        let mut constants = Lanes::splat(-LOST);
        self.slopes.clear();
        for (lane, Goal { inequalities, weights, .. }) in self.goals.iter().enumerate() {
            let weighted = weights.iter().copied().zip(*inequalities);
            self.relaxation.add_objective(self.slopes, &mut constants, lane, weighted);
        }
        self.steps += self.relaxation.lines.substitute(self.slopes, &mut constants, Some(&self.dials));
        backward::least(self.slopes, constants, self.relaxation.region)
    }

    /// Gives the best bounds that it reached, and leaves the dials and weights that reach them.
    pub fn raise(&mut self, Schedule { rounds, strides }: Schedule, deadline: &Deadline) -> Lanes {
        let (mut best, mut kept) = (Lanes::splat(f64::NEG_INFINITY), self.goals.clone());
        let mut moments: Vec<_> = self.goals.iter().map(|goal| vec![(0.0, 0.0); goal.weights.len()]).collect();
        self.traces.iter_mut().zip(&self.dials.all).for_each(|(trace, dial)| trace.best = dial.value);
        for round in 0..rounds {
            let before = self.steps;
            let least = self.bound();
            let is_best = std::array::from_fn(|lane| least[lane] > best[lane]);
            for lane in (0..self.goals.len()).filter(|lane| is_best[*lane]) {
                (best[lane], kept[lane].weights) = (least[lane], self.goals[lane].weights.clone());
            }
            if self.goals.iter().zip(best.0).all(|(goal, best)| best > goal.enough) {
                break;
            }
            let progress = round as f32 / rounds as f32;
            let count = round as i32 + 1;
            let unbiased = (1.0 - MEMORY.powi(count)).sqrt() / (1.0 - MOMENTUM.powi(count));
            let stride = strides.0 * (strides.1 / strides.0).powf(progress) * unbiased;
            self.step(&Step { stride, weight: FORGETTING.max(1.0 / count as f32), is_best });
            for (lane, (goal, moments)) in self.goals.iter_mut().zip(&mut moments).enumerate() {
                goal.reweigh(|neuron| self.run.lanes[neuron][lane], moments, stride);
            }
            self.steps += self.steps - before;
            if deadline.has_passed() {
                break;
            }
        }
        self.dials.all.iter_mut().zip(&self.traces).for_each(|(dial, trace)| dial.value = trace.best);
        self.goals = kept;
        best
    }

    /// Runs the lines of the last bound from its corner, and turns each dial on the way.
    fn step(&mut self, step: &Step) {
        let Self { relaxation: Relaxation { lines, region, .. }, run, slopes, dials, traces, .. } = self;
        run.clear();
        run.touched.clone_from(&slopes.touched);
        let mut members = std::mem::take(&mut run.members);
        run.touched.list(0..region.len(), None, &mut members);
        for input in members.iter().map(|input| *input as usize) {
            let (low, high) = region[input];
            run.lanes[input] = Lanes(slopes.lanes[input].0.map(|slope| if slope > 0.0 { low } else { high }));
        }
        for (layer, links) in lines.network.layers.iter().zip(&lines.layers) {
            let first = layer.neurons.start;
            run.touched.list(layer.neurons.clone(), Some(&lines.passing), &mut members);
            let pass = Pass { first, members: &members, slopes: &slopes.lanes, step };
            match &layer.weights {
                Weights::Block(block) => block.positions(first, &members, &mut run.taps, |position, filters| {
                    let taps = links.taps.as_ref().unwrap_or(&block.taps).get(position);
                    multiply(&block.by_filter, block.terms, filters, taps, &mut run.lanes);
                }),
                Weights::Rows(rows) => step_rows(&pass, rows, &lines.neurons, dials, traces, &mut run.lanes),
                Weights::Products(factors) => {
                    step_products(&pass, factors, &links.planes, dials, traces, &mut run.lanes)
                }
            }
            for ([twin, first], _) in links.twins.iter().filter(|([twin, _], _)| run.touched.contains(*twin)) {
                run.lanes[*twin] = run.lanes[*first];
            }
        }
        run.members = members;
    }
}

impl<'a> Goal<'a> {
    pub fn new(inequalities: &'a [Inequality], enough: f64) -> Self {
        Self { inequalities, weights: vec![1.0 / inequalities.len() as f64; inequalities.len()], enough }
    }

    /// Moves weight to the inequalities that the run is furthest from.
    fn reweigh(&mut self, value: impl Fn(usize) -> f64, moments: &mut [(f32, f32)], stride: f32) {
        if self.weights.len() < 2 {
            return;
        }
        let excesses: Vec<_> = self.inequalities.iter().map(|inequality| super::excess(inequality, &value)).collect();
        let mean: f64 = excesses.iter().zip(&self.weights).map(|(excess, weight)| excess * weight).sum();
        for ((weight, (first, second)), excess) in self.weights.iter_mut().zip(moments).zip(&excesses) {
            let change = stride * adam(first, second, (excess - mean) as f32);
            *weight = (*weight + f64::from(change) / excesses.len() as f64).max(0.0);
        }
        let all = self.weights.iter().sum::<f64>() + f64::MIN_POSITIVE;
        self.weights.iter_mut().for_each(|weight| *weight /= all);
    }
}

/// Updates the two running means, and gives the direction of the step.
#[inline(always)]
fn adam(mean: &mut f32, square: &mut f32, gradient: f32) -> f32 {
    *mean = MOMENTUM * *mean + (1.0 - MOMENTUM) * gradient;
    *square = MEMORY * *square + (1.0 - MEMORY) * gradient * gradient;
    *mean / (square.sqrt() + 1e-18)
}

/// One step on one dial. A bound holds only for values between the limits, which also keep NaN out.
#[inline(always)]
fn turn(dial: &mut Dial, trace: &mut Trace, step: &Step, [slope, gradient]: [&Lanes; 2], least: f32) {
    let (mut turned, mut seen) = (*dial, *trace);
    for lane in 0..LANES {
        seen.best[lane] = if step.is_best[lane] { turned.value[lane] } else { seen.best[lane] };
        seen.slope[lane] += step.weight * (slope[lane] as f32 - seen.slope[lane]);
        let direction = adam(&mut seen.mean[lane], &mut seen.square[lane], gradient[lane] as f32);
        let (value, most) = (
            turned.value[lane] + step.stride * turned.scale[lane] * direction,
            if turned.sign[lane] == 0.0 { 1.0 } else { f32::MAX },
        );
        let value = if value > least { value } else { least };
        turned.value[lane] = if value < most { value } else { most };
    }
    (*dial, *trace) = (turned, seen);
}

/// The neurons of one layer that a bound has reached.
struct Pass<'a> {
    first: usize,
    members: &'a [u32],
    slopes: &'a [Lanes],
    step: &'a Step,
}

kernels! {
    fn step_rows(pass: &Pass, rows: &Rows, neurons: &[Neuron], dials: &mut Dials, traces: &mut [Trace], values: &mut [Lanes]) {
        for number in pass.members.iter().map(|neuron| *neuron as usize) {
            let (neuron, slope, mut sum) = (&neurons[number], &pass.slopes[number], Lanes::splat(rows.bias[number - pass.first]));
            for &(source, weight) in rows.terms.get(number - pass.first) {
                sum.add_scaled(weight, &values[source]);
            }
            let (mut value, mut gradient) = (Lanes::ZERO, Lanes::ZERO);
            let Some(place) = dials.openings.place(number) else {
                for lane in 0..LANES {
                    value[lane] = neuron.below.slope * sum[lane] + neuron.below.offset;
                }
                values[number] = value;
                continue;
            };
            let (dial, trace) = (&mut dials.all[place], &mut traces[place]);
            if let Shape::Curve(fans) = &dials.openings.list[place].shape {
                let (lines, changes) = (dial.curve_lines(fans, slope, Fan::at), dial.curve_lines(fans, slope, Fan::change));
                for lane in 0..LANES {
                    value[lane] = lines[0][lane] * sum[lane] + lines[1][lane];
                    gradient[lane] = slope[lane] * (changes[0][lane] * sum[lane] + changes[1][lane]);
                }
                turn(dial, trace, pass.step, [slope, &gradient], -1.0);
            } else {
                for lane in 0..LANES {
                    value[lane] = dial.relu_line(lane, slope[lane], neuron.above).at(sum[lane]);
                    let free = if slope[lane] > 0.0 { slope[lane] } else { 0.0 };
                    gradient[lane] = sum[lane] * if dial.sign[lane] == 0.0 { free } else { -f64::from(dial.sign[lane]) };
                }
                turn(dial, trace, pass.step, [slope, &gradient], 0.0);
            }
            values[number] = value;
        }
    }

    fn step_products(
        pass: &Pass,
        factors: &[[usize; 2]],
        planes: &[Halves],
        dials: &mut Dials,
        traces: &mut [Trace],
        values: &mut [Lanes],
    ) {
        for number in pass.members.iter().map(|neuron| *neuron as usize) {
            let ([a, b], halves, slope) = (factors[number - pass.first], planes[number - pass.first], pass.slopes[number]);
            let (x, y, place) = (values[a], values[b], dials.openings.place(number));
            let turns = place.map_or([0.0; LANES], |place| dials.all[place].value);
            let (mut value, mut gradient) = (Lanes::ZERO, Lanes::ZERO);
            for lane in 0..LANES {
                let side = 1f64.copysign(slope[lane]);
                let [of_x, of_y, constant] = plane(halves, side, turns[lane].into());
                value[lane] = of_x * x[lane] + of_y * y[lane] + constant;
                let change = halves[1].1 * (x[lane] - halves[0].0) + side * halves[0].1 * (y[lane] - halves[1].0);
                gradient[lane] = slope[lane] * change;
            }
            values[number] = value;
            if let Some(place) = place {
                turn(&mut dials.all[place], &mut traces[place], pass.step, [&slope, &gradient], -1.0);
            }
        }
    }
}
