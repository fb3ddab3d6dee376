//! Guesses at inputs that give a forbidden output, by projected gradient descent from a start in each lane.

use std::array;

use fastrand::Rng;
use tensorproof_ir::contract::Inequality;
use tensorproof_limits::Deadline;

use crate::bound::excess;
use crate::lanes::{LANES, Lanes};
use crate::network::Network;
use crate::network::run::Runs;
use crate::region::samples;
use crate::{Ends, Query};

/// The first strides that the lanes take, and the last of all, as shares of the box's width.
const FIRST_STRIDES: [f64; 4] = [0.125, 0.5, 0.25, 0.03];
const LAST_STRIDE: f64 = 0.003;

/// The widths as which the lanes take a jump.
const SOFTNESS: [f64; 5] = [0.01, 0.03, 0.1, 0.3, 1.0];

/// What a step keeps of the direction before it.
const MOMENTUM: f64 = 0.6;

/// The steps in a random direction of the outputs with which some lanes begin (Tashiro, Song and Ermon, 2020).
const WANDERING_STEPS: usize = 3;

/// A point, and how far its outputs are from forbidden ones. The margin is not positive where they are.
#[derive(Clone)]
pub struct Guess {
    pub margin: f64,
    pub point: Vec<f64>,
}

pub struct Attack<'a> {
    network: &'a Network,
    region: &'a [Ends],
    /// The forbidden conjunctions, stated before any final curve.
    forbidden: Vec<Vec<Inequality>>,
}

/// One descent of all lanes.
pub struct Attempt<'a> {
    pub seed: u64,
    /// For some lanes. The others start at random.
    pub starts: Vec<Vec<f64>>,
    /// The positions of the conjunctions to aim at. There must be one.
    pub targets: &'a [usize],
    pub rounds: usize,
}

impl<'a> Attack<'a> {
    pub fn new(network: &'a Network, query: &Query<'a>) -> Self {
        let restated =
            |inequality: &Inequality| network.before_curves(inequality).unwrap_or_else(|| inequality.clone());
        let forbidden = query.forbidden.iter().map(|all| all.iter().map(restated).collect()).collect();
        Self { network, region: query.region, forbidden }
    }

    pub fn steps(&self, rounds: usize) -> u64 {
        2 * rounds as u64 * self.network.pass_steps()
    }

    /// Runs up to [`LANES`] points.
    pub fn try_points(&self, points: Vec<Vec<f64>>, targets: &[usize]) -> Vec<Guess> {
        let runs = Runs::at(self.network, &points);
        let guess = |(lane, point)| Guess { margin: self.nearest(&runs, lane, targets).0, point };
        points.into_iter().enumerate().map(guess).collect()
    }

    /// The best point on the way. A descent goes on past a witness, since one that lies deep depends less on rounding.
    pub fn descend(&self, Attempt { seed, mut starts, targets, rounds }: Attempt, deadline: &Deadline) -> Guess {
        let (given, rng) = (starts.len(), &mut Rng::with_seed(seed));
        starts.extend(samples(self.region, seed).take(LANES - given));
        let mut runs = Runs::at(self.network, &starts);
        // Half of the random starts go for the nearest conjunction, and the others take turns.
        let aims: [_; LANES] = array::from_fn(|lane| match lane < given || lane % 2 == 0 {
            true => self.nearest(&runs, lane, targets).1,
            false => targets[((seed % (1 << 32)) as usize * LANES + lane) / 2 % targets.len()],
        });
        let wanders: [_; LANES] = array::from_fn(|lane| lane >= given && rounds > 8 * WANDERING_STEPS && rng.bool());
        let random: Vec<_> = self.network.outputs.iter().map(|_| Lanes(array::from_fn(|_| rng.f64() - 0.5))).collect();
        let first = Lanes(array::from_fn(|lane| FIRST_STRIDES[(lane + lane / 4) % FIRST_STRIDES.len()]));
        let softness = Lanes(array::from_fn(|_| SOFTNESS[rng.usize(..SOFTNESS.len())]));
        let mut best = Guess { margin: f64::INFINITY, point: starts.swap_remove(0) };
        let mut directions = vec![Lanes::ZERO; self.network.inputs];
        self.network.with_workspace(|slopes| {
            for round in 0.. {
                let margins: [_; LANES] = array::from_fn(|lane| self.margin(&runs, lane, aims[lane]));
                if let Some(lane) = (0..LANES)
                    .filter(|lane| margins[*lane] < best.margin)
                    .min_by(|a, b| margins[*a].total_cmp(&margins[*b]))
                {
                    best = Guess { margin: margins[lane], point: runs.point(lane) };
                }
                if round == rounds || deadline.has_passed() {
                    break;
                }
                slopes.clear();
                for lane in 0..LANES {
                    if wanders[lane] && round < WANDERING_STEPS {
                        self.network
                            .outputs
                            .iter()
                            .zip(&random)
                            .for_each(|(output, weight)| slopes.add(*output, lane, weight[lane]));
                        continue;
                    }
                    // The inequalities that are furthest from being met.
                    let is_far = |inequality: &&Inequality| {
                        excess(inequality, |at| runs.values[at][lane]) >= margins[lane].min(margins[lane] / 2.0)
                    };
                    let terms =
                        self.forbidden[aims[lane]].iter().filter(is_far).flat_map(|inequality| &inequality.terms);
                    terms.for_each(|&(neuron, factor)| slopes.add(neuron, lane, factor));
                }
                runs.pull_back(slopes, &softness);
                let strides =
                    Lanes(first.0.map(|first| first * (LAST_STRIDE / first).powf(round as f64 / rounds as f64)));
                self.step(&slopes.lanes, &strides, &mut directions, &mut runs.values);
                runs.update();
            }
        });
        best
    }

    /// Moves each input against the sign of its slope's running mean.
    fn step(&self, slopes: &[Lanes], strides: &Lanes, directions: &mut [Lanes], inputs: &mut [Lanes]) {
        let mut sizes = Lanes::splat(f64::MIN_POSITIVE);
        slopes[..directions.len()].iter().for_each(|slope| sizes.add_scaled(1.0, &Lanes(slope.0.map(f64::abs))));
        let scales = Lanes(sizes.0.map(f64::recip));
        for (((direction, slope), input), &(low, high)) in
            directions.iter_mut().zip(slopes).zip(inputs).zip(self.region)
        {
            for lane in 0..LANES {
                direction[lane] = MOMENTUM * direction[lane] + slope[lane] * scales[lane];
                let stride = (strides[lane] * high - strides[lane] * low).copysign(direction[lane]);
                input[lane] = (input[lane] - if direction[lane] == 0.0 { 0.0 } else { stride }).max(low).min(high);
            }
        }
    }

    /// The least margin of some conjunctions, and which has it.
    fn nearest(&self, runs: &Runs, lane: usize, targets: &[usize]) -> (f64, usize) {
        let margins = targets.iter().map(|target| (self.margin(runs, lane, *target), *target));
        margins.min_by(|a, b| a.0.total_cmp(&b.0)).unwrap_or((f64::INFINITY, 0))
    }

    fn margin(&self, runs: &Runs, lane: usize, conjunction: usize) -> f64 {
        let excess = |inequality: &Inequality| match excess(inequality, |neuron| runs.values[neuron][lane]) {
            0.0 if inequality.strict => f64::MIN_POSITIVE,
            excess if excess.is_nan() => f64::INFINITY,
            excess => excess,
        };
        self.forbidden[conjunction].iter().map(excess).fold(f64::NEG_INFINITY, f64::max)
    }
}
