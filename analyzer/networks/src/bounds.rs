//! The ends of every neuron on one box of inputs, and the lines that follow from them.

use tensorproof_ir::contract::Inequality;

use crate::backward::{Backward, Links, Relaxed};
use crate::curve::Line;
use crate::ends::{Ends, UNBOUNDED, join, magnitude, meet, middle_and_radius};
use crate::form::Tally;
use crate::kernels::{self, LANES, Lanes, Neuron};
use crate::linear::Linear;
use crate::network::{Activation, Layer, Network, Weights};
use crate::{LARGEST, LOST, Limits};

/// Inequalities on neurons, each with a weight that is not negative.
pub type Objective<'a> = Vec<(f64, &'a Inequality)>;

const IDENTITY: Line = Line { slope: 1.0, offset: 0.0 };

/// A network between linear bounds, on one box. They hold for any errors up to the model's, none included.
pub struct Relaxation<'a> {
    pub backward: Backward<'a>,
    pub region: &'a [Ends],
    /// Of each neuron, up to the first layer that may overflow or be undefined.
    pub sums: Vec<Ends>,
    pub values: Vec<Ends>,
    /// How far each computed sum can lie from the exact sum of its computed terms.
    pub errors: Vec<f64>,
    pub shares: Shares,
}

/// For each neuron that is not linear on the box, the part of its spread that is due to each input.
pub struct Shares {
    starts: Vec<Option<usize>>,
    parts: Vec<f64>,
}

/// What lowers a bound.
pub struct Losses {
    /// The gaps between the neurons' lines, put down to each input.
    pub relaxation: Vec<f64>,
    pub rounding: f64,
}

impl<'a> Relaxation<'a> {
    /// `known` has sums' ends on a box around this one. A neuron that is linear on the box is bounded by more than
    /// intervals only if `thorough`, since its size matters to rounding alone. Past the limits, none is.
    pub fn new(network: &'a Network, region: &'a [Ends], known: &[Ends], thorough: bool, limits: &Limits) -> Self {
        let of_inputs = || {
            let mut ends = Vec::with_capacity(network.neurons());
            ends.extend_from_slice(region);
            ends
        };
        let mut this = Self {
            backward: Backward::new(network),
            region,
            sums: of_inputs(),
            values: of_inputs(),
            errors: vec![0.0; network.neurons()],
            shares: Shares { starts: vec![None; network.neurons()], parts: Vec::new() },
        };
        if region.iter().any(|ends| magnitude(*ends) > LARGEST) {
            return this;
        }
        for layer in &network.layers {
            let relaxed = match &layer.weights {
                Weights::Products(factors) => this.products(layer, factors),
                _ => this.weighted_sums(layer, known, thorough, limits),
            };
            let Some(relaxed) = relaxed else {
                this.values.truncate(layer.neurons.start);
                this.sums.truncate(layer.neurons.start);
                break;
            };
            this.backward.layers.push(relaxed);
        }
        this
    }

    /// Whether every neuron is finite on the whole box.
    pub fn is_complete(&self) -> bool {
        let network = self.backward.network;
        self.backward.layers.len() == network.layers.len() && self.region.iter().all(|ends| magnitude(*ends) <= LARGEST)
    }

    /// A lower bound of each objective's weighted sum. What lowers them is added to `losses`.
    pub fn bound(&mut self, objectives: &[Objective], mut losses: Option<&mut Losses>) -> Vec<Linear> {
        let mut bounds = Vec::with_capacity(objectives.len());
        for group in objectives.chunks(LANES) {
            self.backward.clear();
            group.iter().enumerate().for_each(|(lane, objective)| self.add_objective(lane, objective));
            match losses.as_deref_mut() {
                Some(losses) => self.backward.substitute(|neuron, slopes| {
                    let (weight, sum) = (slopes.iter().map(|slope| slope.abs()).sum::<f64>(), self.sums[neuron.number]);
                    losses.rounding += weight * self.errors[neuron.number];
                    self.shares.blame(neuron.number, weight * neuron.gap(sum), &mut losses.relaxation);
                }),
                None => self.backward.substitute(|_, _| {}),
            }
            bounds.extend((0..group.len()).map(|lane| self.linear(lane)));
        }
        bounds
    }

    fn add_objective(&mut self, lane: usize, objective: &Objective) {
        let slack = self.slack(objective.iter().map(|(_, inequality)| *inequality));
        for (weight, inequality) in objective {
            inequality
                .terms
                .iter()
                .for_each(|&(neuron, factor)| self.backward.add_value(lane, neuron, weight * factor));
            self.backward.constants[lane] += weight * (inequality.constant - slack * self.size(inequality));
        }
    }

    /// The share of their sizes that covers the arithmetic on a weighted sum of these inequalities.
    pub fn slack<'i>(&self, inequalities: impl Iterator<Item = &'i Inequality>) -> f64 {
        self.backward.network.slack + inequalities.map(|own| own.terms.len() + 1).sum::<usize>() as f64 * f64::EPSILON
    }

    pub fn size(&self, inequality: &Inequality) -> f64 {
        let terms = inequality.terms.iter().map(|&(neuron, factor)| factor.abs() * magnitude(self.values[neuron]));
        inequality.constant.abs() + terms.sum::<f64>()
    }

    /// How much the neurons that are not linear depend on each input.
    pub fn blame(&self) -> Vec<f64> {
        let mut blame = vec![0.0; self.region.len()];
        (0..self.shares.starts.len()).for_each(|neuron| self.shares.blame(neuron, 1.0, &mut blame));
        blame
    }

    /// The bound that the last substitution left in a lane.
    fn linear(&self, lane: usize) -> Linear {
        let slopes = self.backward.inputs().iter().map(|slope| slope[lane]).collect();
        Linear { slopes, constant: self.backward.constants[lane] }
    }

    fn weighted_sums(&mut self, layer: &Layer, known: &[Ends], thorough: bool, limits: &Limits) -> Option<Relaxed> {
        let (first, slack) = (layer.neurons.start, self.backward.network.slack);
        let (terms, tallies, live) = self.intervals(layer);
        let error = |own: usize, ends: Ends| {
            let rounding = &layer.rounding[own];
            rounding.error(tallies[own], magnitude(ends)) + slack * rounding.mass(tallies[own])
        };
        let mut wanted = Vec::new();
        for (own, (low, high)) in terms.into_iter().enumerate() {
            let known = known.get(first + own).copied().unwrap_or(UNBOUNDED);
            let exact = (low + layer.bias[own], high + layer.bias[own]);
            let error = error(own, meet(exact, known));
            if layer.rounding[own].may_overflow(tallies[own], error) {
                return None;
            }
            let mut ends = meet((exact.0 - error, exact.1 + error), known);
            if let Some(source) = layer.copied(own).filter(|_| matches!(layer.activation, Activation::Curve(_))) {
                // The edge of a domain, such as zero, must not be lost to the slack.
                ends = meet(ends, self.values[source]);
            }
            if !layer.is_dead(ends) && (thorough || layer.is_factor || layer.bends(ends)) {
                wanted.push(own);
            }
            self.errors[first + own] = error;
            self.sums.push(ends);
        }
        for group in wanted.chunks(LANES / 2) {
            if !self.backward.is_within(limits) {
                break;
            }
            let least = self.bound_sums(layer, group);
            for (pair, &own) in group.iter().enumerate() {
                let ends = meet(self.sums[first + own], (least[2 * pair], -least[2 * pair + 1]));
                (self.sums[first + own], self.errors[first + own]) = (ends, error(own, ends));
                if layer.is_factor || layer.bends(ends) {
                    self.shares.push(first + own, self.backward.inputs(), 2 * pair, self.region);
                }
            }
        }
        let mut neurons = Vec::with_capacity(layer.neurons.len());
        for (number, bias) in layer.neurons.clone().zip(&layer.bias) {
            let (values, [below, above]) = activated(layer.activation, self.sums[number], slack)?;
            self.values.push(meet(values, self.backward.network.priors[number]));
            if !layer.is_dead(self.sums[number]) {
                neurons.push(Neuron { number, below, above, bias: *bias, error: self.errors[number] });
            }
        }
        let links = match &layer.weights {
            Weights::Dense(dense) => Links::tiles(dense, first, &neurons, live),
            _ => Links::Rows,
        };
        Some(Relaxed { neurons, links })
    }

    /// Lower bounds of each neuron's sum and of its negation, in neighbouring lanes.
    fn bound_sums(&mut self, layer: &Layer, group: &[usize]) -> Lanes {
        self.backward.clear();
        for (pair, &own) in group.iter().enumerate() {
            let (bias, error) = (layer.bias[own], self.errors[layer.neurons.start + own]);
            self.backward.add_terms(2 * pair, own, [1.0, -1.0]);
            self.backward.constants[2 * pair] += bias - error;
            self.backward.constants[2 * pair + 1] -= bias + error;
        }
        self.backward.substitute(|_, _| {});
        let mut least = self.backward.constants;
        kernels::add_least(&mut least, self.backward.inputs(), self.region);
        least
    }

    /// By interval arithmetic, the ends of each neuron's terms together and their tally. Also a matrix's live sources.
    fn intervals(&mut self, layer: &Layer) -> (Vec<Ends>, Vec<Tally>, Vec<usize>) {
        let (width, mut live) = (layer.neurons.len(), Vec::new());
        let mut sums = vec![0.0; 5 * width];
        let (lows, rest) = sums.split_at_mut(width);
        let (highs, rest) = rest.split_at_mut(width);
        let (positive, rest) = rest.split_at_mut(width);
        let (negative, counts) = rest.split_at_mut(width);
        let mut add = |first: usize, weights: &[f64], ends: Ends| {
            let [lows, highs, positive, negative, counts] =
                [&mut *lows, &mut *highs, &mut *positive, &mut *negative, &mut *counts].map(|sums| &mut sums[first..]);
            kernels::add_ends(weights, ends, lows, highs, positive, negative, counts);
        };
        let is_live = |source: &usize| self.values[*source] != (0.0, 0.0);
        match &layer.weights {
            Weights::Dense(dense) => {
                live.extend(dense.span.clone().filter(is_live));
                live.iter().for_each(|source| add(0, dense.column(*source), self.values[*source]));
                self.backward.steps += (LANES * (live.len() + 32) * width) as u64;
            }
            Weights::Sparse(rows) => {
                for (own, row) in rows.iter().enumerate() {
                    let terms = row.iter().filter(|(source, _)| is_live(source));
                    terms.for_each(|&(source, weight)| add(own, &[weight], self.values[source]));
                    self.backward.steps += (4 * LANES * (row.len() + 8)) as u64;
                }
            }
            Weights::Products(_) => {}
        }
        let tally = |own: usize| Tally { count: counts[own], positive: positive[own], negative: negative[own] };
        ((0..width).map(|own| (lows[own], highs[own])).collect(), (0..width).map(tally).collect(), live)
    }

    /// A product is its tangent plane at the middle of its factors' ends, to within the product of their radii.
    fn products(&mut self, layer: &Layer, factors: &[[usize; 2]]) -> Option<Relaxed> {
        let (mut neurons, mut planes) = (Vec::new(), Vec::new());
        for (number, factors) in layer.neurons.clone().zip(factors) {
            let [a, b] = factors.map(|factor| self.values[factor]);
            let size = Some(magnitude(a) * magnitude(b)).filter(|size| *size <= LARGEST)?;
            let error = 4.0 * self.backward.network.slack * size + LOST;
            let corners = [a.0 * b.0, a.0 * b.1, a.1 * b.0, a.1 * b.1].into_iter();
            let ends = corners.map(|corner| (corner - error, corner + error)).fold((LARGEST, -LARGEST), join);
            self.sums.push(ends);
            self.values.push(meet(ends, self.backward.network.priors[number]));
            self.errors[number] = error;
            let [(x, x_radius), (y, y_radius)] = [a, b].map(middle_and_radius);
            let [below, above] = [-1.0, 1.0].map(|side| Line { slope: 1.0, offset: side * x_radius * y_radius });
            neurons.push(Neuron { number, below, above, bias: -x * y, error });
            planes.push([(factors[0], y), (factors[1], x)]);
            self.shares.push_mean(number, *factors, self.region.len());
        }
        self.backward.steps += (32 * LANES * neurons.len()) as u64;
        Some(Relaxed { neurons, links: Links::Planes(planes) })
    }
}

/// Whether the network is certain to be finite at the point. If not, no split can show it for a box around it.
pub fn is_finite_at(network: &Network, point: &[f64]) -> bool {
    let region: Vec<_> = point.iter().map(|value| (*value, *value)).collect();
    Relaxation::new(network, &region, &[], false, &Limits { steps: 0, deadline: Default::default() }).is_complete()
}

/// The ends of a neuron's value, and the lines below and above it. `None` if it may not be finite.
fn activated(activation: Activation, (low, high): Ends, slack: f64) -> Option<(Ends, [Line; 2])> {
    Some(match activation {
        Activation::Relu if low < 0.0 && high > 0.0 => {
            let slope = high / (high - low) * (1.0 + slack);
            let below = Line { slope: if high > -low { 1.0 } else { 0.0 }, offset: 0.0 };
            ((0.0, high), [below, Line { slope, offset: -low * slope * (1.0 + slack) }])
        }
        Activation::Relu if high <= 0.0 => ((0.0, 0.0), [Line::default(); 2]),
        Activation::Identity | Activation::Relu => ((low, high), [IDENTITY; 2]),
        Activation::Curve(curve) => {
            let image = curve.image((low, high))?;
            let [mut below, mut above] = curve.lines((low, high), image);
            below.offset -= slack * below.offset.abs();
            above.offset += slack * above.offset.abs();
            (image, [below, above])
        }
    })
}

impl Layer {
    fn is_dead(&self, (_, high): Ends) -> bool {
        self.activation == Activation::Relu && high <= 0.0
    }

    /// Whether its activation is not linear on a sum with these ends.
    pub fn bends(&self, (low, high): Ends) -> bool {
        match self.activation {
            Activation::Identity => false,
            Activation::Relu => low < 0.0 && high > 0.0,
            Activation::Curve(_) => true,
        }
    }

    /// The source of a neuron whose terms are that one alone. A curve's sum is nothing else.
    pub fn copied(&self, own: usize) -> Option<usize> {
        match &self.weights {
            Weights::Sparse(rows) if rows[own].len() == 1 && rows[own][0].1 == 1.0 => Some(rows[own][0].0),
            _ => None,
        }
    }
}

impl Neuron {
    /// About how far apart its lines are, for a sum with these ends.
    pub fn gap(&self, (low, high): Ends) -> f64 {
        let at = |sum: f64| (self.above.slope - self.below.slope) * sum + self.above.offset - self.below.offset;
        if self.below.offset == 0.0 { self.above.offset } else { at(low).max(at(high)) }
    }
}

impl Shares {
    /// Puts an amount down to the inputs, by a neuron's shares.
    pub fn blame(&self, neuron: usize, amount: f64, inputs: &mut [f64]) {
        if let Some(start) = self.starts[neuron] {
            inputs.iter_mut().zip(&self.parts[start..]).for_each(|(input, share)| *input += amount * share);
        }
    }

    /// From the slopes of the lower and the upper bound of its sum, in neighbouring lanes.
    fn push(&mut self, neuron: usize, slopes: &[Lanes], lane: usize, region: &[Ends]) {
        let spread = |(slope, (low, high)): (&Lanes, &Ends)| (slope[lane].abs() + slope[lane + 1].abs()) * (high - low);
        if let Some(start) = self.start(neuron) {
            self.parts.extend(slopes.iter().zip(region).map(spread));
            let scale = (self.parts[start..].iter().sum::<f64>() + f64::MIN_POSITIVE).recip();
            self.parts[start..].iter_mut().for_each(|share| *share *= scale);
        }
    }

    fn push_mean(&mut self, neuron: usize, factors: [usize; 2], inputs: usize) {
        let mut parts = vec![0.0; inputs];
        for factor in factors {
            self.blame(factor, 0.5, &mut parts);
            parts.get_mut(factor).into_iter().for_each(|part| *part += 0.5);
        }
        if self.start(neuron).is_some() {
            self.parts.extend(parts);
        }
    }

    /// Shares only guide the search, so the neurons of a large network go without once memory would suffer.
    fn start(&mut self, neuron: usize) -> Option<usize> {
        self.starts[neuron] = Some(self.parts.len()).filter(|start| *start < 1 << 22);
        self.starts[neuron]
    }
}
