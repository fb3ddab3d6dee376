//! The ends of every neuron on one box of inputs, and the lines that follow from them.

mod backward;
pub mod drift;
mod gaps;
mod intervals;
pub mod openings;
pub mod order;
mod shares;
pub mod tune;

use rayon::prelude::*;
use tensorproof_domains::linear::bound::Linear;
use tensorproof_domains::linear::curve::Line;
use tensorproof_domains::linear::ends::{Ends, UNBOUNDED, magnitude, meet};
use tensorproof_domains::linear::form::Tally;
use tensorproof_domains::linear::{LARGEST, LOST};
use tensorproof_ir::contract::Inequality;

use self::backward::{Lines, Links, Neuron};
use self::shares::Shares;
use crate::Limits;
use crate::lanes::{Bits, LANES, Lanes};
use crate::network::{Activation, Layer, Network, Rows, Weights, Workspace};

/// The neurons whose two ends fill the lanes.
pub const GROUP: usize = LANES / 2;

/// The groups that are bounded between two looks at the limits.
const GROUPS_PER_LOOK: usize = 64;

/// A network that costs more is worth several threads on one box.
const LEAST_SHARED_COST: u64 = 1 << 17;

/// Inequalities on neurons, each with a weight that is not negative.
pub type Objective<'a> = Vec<(f64, &'a Inequality)>;

/// A network between linear bounds, on one box. They hold for any errors up to the model's, none included.
pub struct Relaxation<'a> {
    pub lines: Lines<'a>,
    pub region: &'a [Ends],
    /// Of each neuron, up to the first layer that may overflow or be undefined.
    pub sums: Vec<Ends>,
    pub values: Vec<Ends>,
    /// What each neuron counts for in the rounding of a sum that reads it.
    tallies: Vec<Tally>,
    /// How far each twin's value is from its first's. Empty if there are none.
    gaps: Vec<f64>,
    /// The neurons whose ends a substitution could not improve.
    sharp: Bits,
    shares: Shares,
    care: Care,
    pub steps: u64,
}

#[derive(Clone, Copy)]
pub struct Care {
    /// Whether a neuron that is linear on the box is bounded by more than intervals. Its size matters to rounding alone.
    pub thorough: bool,
    /// Whether to note which inputs each bent neuron depends on.
    pub shares: bool,
}

/// What lowers a bound.
pub struct Losses {
    /// The gaps between the neurons' lines, put down to each input.
    pub relaxation: Vec<f64>,
    pub rounding: f64,
}

impl<'a> Relaxation<'a> {
    /// `known` has sums' ends on a box around this one. Past the limits, only intervals are used.
    pub fn new(network: &'a Network, region: &'a [Ends], known: &[Ends], care: Care, limits: &Limits) -> Self {
        Self::sharpened(network, region, known, care, limits, &mut |_, _| {})
    }

    /// `sharpen` may narrow the sums of each layer of rows, before its lines are drawn.
    pub fn sharpened(
        network: &'a Network,
        region: &'a [Ends],
        known: &[Ends],
        care: Care,
        limits: &Limits,
        sharpen: &mut dyn FnMut(&mut Self, &Layer),
    ) -> Self {
        let count = network.neurons();
        let neurons = vec![Neuron::default(); count];
        let mut this = Self {
            lines: Lines {
                network,
                neurons,
                passing: Bits::new(count),
                layers: Vec::with_capacity(network.layers.len()),
            },
            region,
            sums: Vec::with_capacity(count),
            values: Vec::with_capacity(count),
            tallies: Vec::with_capacity(count),
            gaps: Vec::new(),
            sharp: Bits::new(count),
            shares: Shares::with_capacity(if care.shares { count.min(64 * GROUP) } else { 0 }, region.len().min(LANES)),
            care,
            steps: 0,
        };
        this.sums.extend_from_slice(region);
        region.iter().for_each(|ends| this.push_value(*ends));
        this.sharp.insert_all(0..region.len());
        for layer in if is_bounded(region) { &network.layers[..] } else { &[] } {
            let links = match &layer.weights {
                Weights::Block(block) => Some(this.block(layer, block)),
                Weights::Products(factors) => this.products(layer, factors),
                Weights::Rows(rows) => this.sum_rows(layer, rows, known, limits).and_then(|()| {
                    sharpen(&mut this, layer);
                    this.activate_rows(layer, rows)
                }),
            };
            let Some(links) = links else {
                this.values.truncate(layer.neurons.start);
                this.sums.truncate(layer.neurons.start);
                break;
            };
            let twins = this.link_twins(layer);
            this.lines.layers.push(Links { twins, ..links });
        }
        this
    }

    /// Whether every neuron is finite on the whole box.
    pub fn is_complete(&self) -> bool {
        self.lines.layers.len() == self.lines.network.layers.len() && is_bounded(self.region)
    }

    /// A lower bound of each objective's weighted sum. What lowers them is added to `losses`.
    pub fn bound(&mut self, objectives: &[Objective], mut losses: Option<&mut Losses>) -> Vec<Linear> {
        let (mut bounds, network) = (Vec::with_capacity(objectives.len()), self.lines.network);
        for group in objectives.chunks(LANES) {
            self.steps += network.with_workspace(|slopes| {
                let mut constants = Lanes::splat(-LOST);
                slopes.clear();
                for (lane, objective) in group.iter().enumerate() {
                    self.add_objective(slopes, &mut constants, lane, objective.iter().copied());
                }
                let steps = self.lines.substitute(slopes, &mut constants, None);
                let inputs = &slopes.lanes[..network.inputs];
                bounds.extend(
                    (0..group.len()).map(|lane| Linear::new(inputs.iter().map(|input| input[lane]), constants[lane])),
                );
                losses.iter_mut().for_each(|losses| self.add_losses(slopes, losses));
                steps
            });
        }
        bounds
    }

    /// How much the neurons that are not linear depend on each input.
    pub fn blame(&self) -> Vec<f64> {
        let mut blame = vec![0.0; self.region.len()];
        self.shares.blame(&mut blame, |_| 1.0);
        blame
    }

    /// About how far apart a neuron's lines are.
    pub fn looseness(&self, neuron: usize) -> f64 {
        let (Neuron { below, above, .. }, (low, high)) = (self.lines.neurons[neuron], self.sums[neuron]);
        let at = |sum: f64| above.at(sum) - below.at(sum);
        if below.offset == 0.0 { above.offset } else { at(low).max(at(high)) }
    }

    /// The sum of a neuron of the layer that is being bounded, times a sign and less its error.
    pub fn signed_sum(&self, layer: &Layer, rows: &Rows, neuron: usize, sign: f64) -> Inequality {
        let row = neuron - layer.neurons.start;
        let terms = rows.terms.get(row).iter().map(|&(source, weight)| (source, sign * weight)).collect();
        Inequality { terms, constant: sign * rows.bias[row] - self.lines.neurons[neuron].error, strict: false }
    }

    /// Takes in the lower bounds of the neurons' sums and of their negations, which are in neighbouring lanes.
    pub fn narrow(&mut self, group: &[usize], least: &Lanes) {
        for (neuron, least) in group.iter().zip(least.0.as_chunks::<2>().0) {
            self.sums[*neuron] = meet(self.sums[*neuron], (least[0], -least[1]));
        }
    }

    fn add_objective<'i>(
        &self,
        slopes: &mut Workspace,
        constants: &mut Lanes,
        lane: usize,
        objective: impl Iterator<Item = (f64, &'i Inequality)> + Clone,
    ) {
        let terms: usize = objective.clone().map(|(_, inequality)| inequality.terms.len() + 1).sum();
        let slack = self.lines.network.slack + terms as f64 * f64::EPSILON;
        for (weight, Inequality { terms, constant, .. }) in objective {
            terms.iter().for_each(|&(neuron, factor)| slopes.add(neuron, lane, weight * factor));
            let size: f64 = terms.iter().map(|&(neuron, factor)| factor.abs() * magnitude(self.values[neuron])).sum();
            constants[lane] += weight * (constant - slack * (constant.abs() + size));
        }
    }

    fn add_losses(&self, slopes: &mut Workspace, losses: &mut Losses) {
        slopes.touched.list(0..self.values.len(), None, &mut slopes.members);
        let erring = slopes.members.iter().map(|neuron| (*neuron as usize, self.lines.neurons[*neuron as usize].error));
        let erring = erring.filter(|(neuron, error)| *error > 0.0 && self.lines.passing.contains(*neuron));
        losses.rounding += erring.map(|(neuron, error)| slopes.lanes[neuron].size() * error).sum::<f64>();
        self.shares.blame(&mut losses.relaxation, |neuron| slopes.lanes[neuron].size() * self.looseness(neuron));
    }

    /// Bounds the sums and their errors. `None` if one may overflow.
    fn sum_rows(&mut self, layer: &Layer, rows: &Rows, known: &[Ends], limits: &Limits) -> Option<()> {
        let (first, slack) = (layer.neurons.start, self.lines.network.slack);
        let mut wanted = Vec::with_capacity(layer.neurons.len());
        let error = |row: usize, tally: Tally, ends: Ends| {
            rows.rounding[row].error(tally, magnitude(ends)) + slack * rows.rounding[row].mass(tally)
        };
        for (row, (terms, bias)) in rows.terms.iter().zip(&rows.bias).enumerate() {
            let known = known.get(first + row).copied().unwrap_or(UNBOUNDED);
            // It was finite on the larger box, and only the gap to a twin would need its error.
            if rows.is_dead(known) && !self.lines.network.has_twins {
                self.sums.push(known);
                continue;
            }
            let ((low, high), tally) = self.interval(terms);
            let exact = (low + bias, high + bias);
            let error = error(row, tally, meet(exact, known));
            if rows.rounding[row].may_overflow(tally, error) {
                return None;
            }
            let mut ends = meet((exact.0 - error, exact.1 + error), known);
            if let Some(source) = rows.copied(row).filter(|_| matches!(rows.activation, Activation::Curve(_))) {
                // The edge of a domain, such as zero, must not be lost to the slack.
                ends = meet(ends, self.values[source]);
            }
            let matters = !rows.is_dead(ends) && (self.care.thorough || layer.is_factor || rows.bends(ends));
            // Intervals lose nothing on one term, but only a substitution shows what a neuron depends on.
            let is_sharp =
                terms.is_empty() || !self.care.shares && matches!(terms, [(source, _)] if self.sharp.contains(*source));
            if matters && !is_sharp {
                wanted.push(first + row);
            }
            if matters || is_sharp {
                self.sharp.insert(first + row);
            }
            self.lines.neurons[first + row] = Neuron { bias: *bias, error, ..Neuron::default() };
            self.sums.push(ends);
        }
        self.steps += (4 * LANES * (rows.terms.items().len() + 4 * rows.bias.len())) as u64;
        self.sort_by_patch(layer, &mut wanted);
        for batch in wanted.chunks(GROUP * GROUPS_PER_LOOK).take_while(|_| !limits.deadline.has_passed()) {
            if self.steps >= limits.steps {
                break;
            }
            let bounded = self.each_group(batch, GROUP, |group| self.bound_sums(layer, rows, group));
            for (group, (least, shares, steps)) in batch.chunks(GROUP).zip(bounded) {
                self.narrow(group, &least);
                self.shares.append(shares);
                self.steps += steps;
            }
            for &neuron in batch {
                let tally = self.interval(rows.terms.get(neuron - first)).1;
                self.lines.neurons[neuron].error = error(neuron - first, tally, self.sums[neuron]);
            }
        }
        Some(())
    }

    /// Neurons that read one position of a block depend on one patch, so they should share a substitution.
    pub fn sort_by_patch(&self, layer: &Layer, neurons: &mut [usize]) {
        if let Some(rows) = layer.rows().filter(|_| neurons.len() > 8 * GROUP) {
            let last = |neuron: &usize| rows.terms.get(neuron - layer.neurons.start).iter().map(|term| term.0).max();
            neurons.sort_by_key(last);
        }
    }

    /// In parallel, if the network is large.
    pub fn each_group<T: Send>(
        &self,
        neurons: &[usize],
        size: usize,
        work: impl Fn(&[usize]) -> T + Sync + Send,
    ) -> Vec<T> {
        match self.lines.network.cost < LEAST_SHARED_COST {
            true => neurons.chunks(size).map(work).collect(),
            false => neurons.par_chunks(size).map(work).collect(),
        }
    }

    /// Lower bounds of each neuron's sum and of its negation in neighbouring lanes, its shares, and the steps.
    fn bound_sums(&self, layer: &Layer, rows: &Rows, group: &[usize]) -> (Lanes, Shares, u64) {
        self.lines.network.with_workspace(|slopes| {
            let mut constants = Lanes::splat(-LOST);
            let mut shares = Shares::with_capacity(if self.care.shares { group.len() } else { 0 }, self.region.len());
            slopes.clear();
            for (pair, neuron) in group.iter().enumerate() {
                let row = neuron - layer.neurons.start;
                for (lane, sign) in [(2 * pair, 1.0), (2 * pair + 1, -1.0)] {
                    rows.terms.get(row).iter().for_each(|&(source, weight)| slopes.add(source, lane, sign * weight));
                    constants[lane] += sign * rows.bias[row] - self.lines.neurons[*neuron].error;
                }
            }
            let steps = self.lines.substitute(slopes, &mut constants, None);
            let least = backward::least(slopes, constants, self.region);
            for (pair, neuron) in group.iter().enumerate().filter(|_| self.care.shares && self.shares.has_room()) {
                if layer.is_factor || rows.bends(meet(self.sums[*neuron], (least[2 * pair], -least[2 * pair + 1]))) {
                    shares.push(*neuron, &slopes.lanes, 2 * pair, self.region);
                }
            }
            (least, shares, steps)
        })
    }

    /// `None` if a value may not be finite.
    fn activate_rows(&mut self, layer: &Layer, rows: &Rows) -> Option<Links> {
        let network = self.lines.network;
        for number in layer.neurons.clone() {
            let (values, [below, above]) = activated(rows.activation, self.sums[number], network.slack)?;
            self.push_value(meet(values, network.priors[number]));
            if let (Activation::Curve(_), Some(source)) = (rows.activation, rows.copied(number - layer.neurons.start)) {
                self.values[source] = meet(self.values[source], self.sums[number]);
                self.sharp.insert(source);
            }
            self.lines.neurons[number] = Neuron { below, above, ..self.lines.neurons[number] };
            if !rows.is_dead(self.sums[number]) {
                self.lines.passing.insert(number);
            }
        }
        Some(Links::default())
    }
}

/// Whether the network is certain to be finite at the point. If not, no split can show it for a box around it.
pub fn is_finite_at(network: &Network, point: &[f64]) -> bool {
    let region: Vec<_> = point.iter().map(|value| (*value, *value)).collect();
    let (care, limits) = (Care { thorough: false, shares: false }, Limits { steps: 0, ..Limits::default() });
    Relaxation::new(network, &region, &[], care, &limits).is_complete()
}

/// By how much some values fail an inequality.
pub fn excess(inequality: &Inequality, value: impl Fn(usize) -> f64) -> f64 {
    inequality.terms.iter().map(|&(neuron, factor)| factor * value(neuron)).sum::<f64>() + inequality.constant
}

fn is_bounded(region: &[Ends]) -> bool {
    region.iter().all(|ends| magnitude(*ends) <= LARGEST)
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
        Activation::Identity | Activation::Relu => ((low, high), [Line { slope: 1.0, offset: 0.0 }; 2]),
        Activation::Curve(curve) => {
            let image = curve.image((low, high))?;
            let [mut below, mut above] = curve.lines((low, high), image);
            below.offset -= slack * below.offset.abs();
            above.offset += slack * above.offset.abs();
            (image, [below, above])
        }
    })
}

impl Rows {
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
}
