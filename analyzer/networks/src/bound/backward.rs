//! Substitutes linear bounds backward through a network, for one objective in each lane.
//!
//! Each neuron lies between two lines in its sum, and its sum is the exact one plus an error of bounded size. Only the
//! neurons that an objective reaches are visited, so a bound on one pixel costs its patch and not the image.

use tensorproof_domains::linear::curve::{Fan, Line};
use tensorproof_domains::linear::ends::Ends;

use super::openings::{Dials, Shape};
use crate::lanes::{Bits, LANES, Lanes, Tap, kernels};
use crate::network::build::NEURON_COST;
use crate::network::{Layer, Lists, Network, Rows, Weights, Workspace};

/// The first layers of a network, as lines on one box.
pub struct Lines<'a> {
    pub network: &'a Network,
    /// For each neuron of the network. Those of blocks mean nothing.
    pub neurons: Vec<Neuron>,
    /// The neurons that hand slopes on to their sources: all but the dead ones and the linked twins.
    pub passing: Bits,
    pub layers: Vec<Links>,
}

/// A neuron as lines in its sum, and an error of that sum.
///
/// A product has a plane instead. Its bias multiplies that plane's constant, and its lines only tell how loose it is.
#[derive(Clone, Copy, Default)]
pub struct Neuron {
    pub below: Line,
    pub above: Line,
    pub bias: f64,
    pub error: f64,
}

/// The middle and the radius of each factor of a product.
pub type Halves = [(f64, f64); 2];

#[derive(Default)]
pub struct Links {
    /// Of a block, the taps whose neurons may be other than zero.
    pub taps: Option<Lists<Tap>>,
    /// Of products.
    pub planes: Vec<Halves>,
    /// Twins that stand for their first, to within a gap.
    pub twins: Vec<([usize; 2], f64)>,
}

impl Lines<'_> {
    /// Carries the workspace's slopes to the inputs, and gives the steps that this took.
    ///
    /// Before, each objective is its constant plus its slopes times the neurons' values. After, it is at least its
    /// constant plus the slopes of the inputs alone. The other neurons keep the slopes that they had on the way.
    pub fn substitute(&self, slopes: &mut Workspace, constants: &mut Lanes, dials: Option<&Dials>) -> u64 {
        let mut work = self.network.neurons() / 64;
        for (layer, links) in self.network.layers.iter().zip(&self.layers).rev() {
            let Layer { neurons, weights, .. } = layer;
            for &([twin, first], gap) in &links.twins {
                if slopes.touched.contains(twin) {
                    let of_twin = slopes.lanes[twin];
                    slopes.add_scaled(first, 1.0, &of_twin);
                    (0..LANES).for_each(|lane| constants[lane] -= of_twin[lane].abs() * gap);
                }
            }
            let mut members = std::mem::take(&mut slopes.members);
            slopes.touched.list(neurons.clone(), Some(&self.passing), &mut members);
            work += NEURON_COST * members.len() + 1;
            match weights {
                _ if members.is_empty() => {}
                Weights::Block(block) => {
                    work +=
                        block.pull_back(neurons.start, &members, links.taps.as_ref().unwrap_or(&block.taps), slopes);
                }
                Weights::Rows(rows) => {
                    pass_rows(rows, neurons.start, &members, &self.neurons, dials, slopes, constants);
                    work += 2 * members.len() * rows.terms.items().len() / neurons.len();
                }
                Weights::Products(factors) => {
                    pass_products(
                        (factors, &links.planes),
                        neurons.start,
                        &members,
                        &self.neurons,
                        dials,
                        slopes,
                        constants,
                    );
                }
            }
            slopes.members = members;
        }
        (work * LANES) as u64
    }
}

/// The least that each objective comes to on the box, after a substitution. A slope that overflowed makes it infinite
/// or NaN, and then it says nothing.
pub fn least(slopes: &mut Workspace, mut constants: Lanes, region: &[Ends]) -> Lanes {
    slopes.touched.list(0..region.len(), None, &mut slopes.members);
    add_least(&slopes.members, &slopes.lanes, region, &mut constants);
    Lanes(constants.0.map(|least| if least.is_finite() { least } else { f64::NEG_INFINITY }))
}

/// The plane on one side of a product, which the turn from -1 to 1 moves from one of McCormick's to the other: its
/// slope in each factor, and its constant.
#[inline(always)]
pub fn plane([(x, x_radius), (y, y_radius)]: Halves, side: f64, turn: f64) -> [f64; 3] {
    let (along_x, along_y) = (turn * y_radius, side * turn * x_radius);
    [y + along_x, x + along_y, -x * y - along_x * x - along_y * y - side * x_radius * y_radius]
}

kernels! {
    fn pass_rows(
        rows: &Rows,
        first: usize,
        members: &[u32],
        neurons: &[Neuron],
        dials: Option<&Dials>,
        slopes: &mut Workspace,
        constants: &mut Lanes,
    ) {
        let mut sums = *constants;
        for number in members.iter().map(|neuron| *neuron as usize) {
            let (neuron, slope) = (&neurons[number], &slopes.lanes[number]);
            let mut through = Lanes::ZERO;
            match dials.and_then(|dials| dials.of(number)) {
                Some((Shape::Relu, dial)) => {
                    for lane in 0..LANES {
                        let line = dial.relu_line(lane, slope[lane], neuron.above);
                        through[lane] = slope[lane] * line.slope - f64::from(dial.sign[lane] * dial.value[lane]);
                        sums[lane] += slope[lane] * line.offset;
                    }
                }
                Some((Shape::Curve(fans), dial)) => {
                    let [slopes, offsets] = dial.curve_lines(fans, slope, Fan::at);
                    for lane in 0..LANES {
                        through[lane] = slope[lane] * slopes[lane];
                        sums[lane] += slope[lane] * offsets[lane];
                    }
                }
                _ => {
                    for lane in 0..LANES {
                        let negative = if slope[lane] < 0.0 { slope[lane] } else { 0.0 };
                        let positive = slope[lane] - negative;
                        through[lane] = positive * neuron.below.slope + negative * neuron.above.slope;
                        sums[lane] += positive * neuron.below.offset + negative * neuron.above.offset;
                    }
                }
            }
            for lane in 0..LANES {
                sums[lane] += through[lane] * neuron.bias - through[lane].abs() * neuron.error;
            }
            for &(source, weight) in rows.terms.get(number - first) {
                slopes.add_scaled(source, weight, &through);
            }
        }
        *constants = sums;
    }

    fn pass_products(
        layer: (&[[usize; 2]], &[Halves]),
        first: usize,
        members: &[u32],
        neurons: &[Neuron],
        dials: Option<&Dials>,
        slopes: &mut Workspace,
        constants: &mut Lanes,
    ) {
        let mut sums = *constants;
        for number in members.iter().map(|neuron| *neuron as usize) {
            let (factors, halves, slope) = (layer.0[number - first], layer.1[number - first], slopes.lanes[number]);
            let turns = dials.and_then(|dials| dials.of(number)).map_or([0.0; LANES], |(_, dial)| dial.value);
            let (mut of_x, mut of_y, Neuron { bias, error, .. }) = (Lanes::ZERO, Lanes::ZERO, neurons[number]);
            for lane in 0..LANES {
                let [x, y, constant] = plane(halves, 1f64.copysign(slope[lane]), turns[lane].into());
                (of_x[lane], of_y[lane]) = (slope[lane] * x, slope[lane] * y);
                sums[lane] += slope[lane] * constant * bias - slope[lane].abs() * error;
            }
            slopes.add_scaled(factors[0], 1.0, &of_x);
            slopes.add_scaled(factors[1], 1.0, &of_y);
        }
        *constants = sums;
    }

    fn add_least(inputs: &[u32], slopes: &[Lanes], region: &[Ends], least: &mut Lanes) {
        let mut sums = *least;
        for input in inputs.iter().map(|input| *input as usize) {
            let (slope, (low, high)) = (slopes[input], region[input]);
            for lane in 0..LANES {
                sums[lane] += slope[lane] * if slope[lane] > 0.0 { low } else { high };
            }
        }
        *least = sums;
    }
}
