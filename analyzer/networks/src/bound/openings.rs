//! The neurons whose lines are free to choose, and the choice that each lane has made.
//!
//! Any slope from 0 to 1 gives a line under a ReLU. Where its sum is given a sign, any multiple of that sum which is not
//! positive may be added to the objective. These are the α and β of α,β-CROWN (Xu et al. and Wang et al., 2021). A
//! curve's line and a product's plane may be any mixture of sound ones.

use tensorproof_domains::linear::curve::{Fan, Line};

use super::Relaxation;
use crate::lanes::{LANES, Lanes};
use crate::network::{Activation, Weights};

/// The open neurons of a relaxation's first layers, in order.
#[derive(Default)]
pub struct Openings {
    /// For each neuron of those layers, its position in the list.
    places: Vec<Option<u32>>,
    pub list: Vec<Opening>,
    layers: usize,
}

pub struct Opening {
    pub neuron: usize,
    pub shape: Shape,
    /// The choice that the relaxation made.
    pub start: f32,
}

pub enum Shape {
    Relu,
    /// The lines below and above it.
    Curve(Box<[Fan; 2]>),
    Product,
}

/// One for each opening.
pub struct Dials<'a> {
    pub openings: &'a Openings,
    pub all: Vec<Dial>,
}

#[derive(Clone, Copy, Default)]
#[repr(C, align(64))]
pub struct Dial {
    /// For a ReLU, the lower line's slope, or if it has a sign, the multiple of its sum. Otherwise a turn from -1 to 1.
    pub value: [f32; LANES],
    /// The sign that a ReLU's sum is given, or 0.
    pub sign: [f32; LANES],
    /// About how far the value may have to go.
    pub scale: [f32; LANES],
}

impl Openings {
    /// Takes in the layers that the relaxation has finished since the last time.
    pub fn extend(&mut self, relaxation: &Relaxation) {
        let lines = &relaxation.lines;
        for (layer, links) in lines.network.layers.iter().zip(&lines.layers).skip(self.layers) {
            self.places.resize(layer.neurons.end, None);
            for neuron in layer.neurons.clone().filter(|neuron| lines.passing.contains(*neuron)) {
                let sums = relaxation.sums[neuron];
                let (shape, start) = match &layer.weights {
                    Weights::Rows(rows) if rows.bends(sums) => match rows.activation {
                        Activation::Curve(curve) if sums.0 < sums.1 => {
                            (Shape::Curve(curve.fans(sums, lines.network.slack).into()), 0.0)
                        }
                        Activation::Relu => (Shape::Relu, lines.neurons[neuron].below.slope as f32),
                        _ => continue,
                    },
                    Weights::Products(_)
                        if links.planes[neuron - layer.neurons.start].iter().all(|plane| plane.1 > 0.0) =>
                    {
                        (Shape::Product, 0.0)
                    }
                    _ => continue,
                };
                self.places[neuron] = Some(self.list.len() as u32);
                self.list.push(Opening { neuron, shape, start });
            }
        }
        self.layers = lines.layers.len();
    }

    #[inline(always)]
    pub fn place(&self, neuron: usize) -> Option<usize> {
        self.places[neuron].map(|place| place as usize)
    }
}

impl<'a> Dials<'a> {
    /// With the relaxation's own choices in every lane.
    pub fn new(openings: &'a Openings) -> Self {
        let dial = |opening: &Opening| Dial { value: [opening.start; LANES], sign: [0.0; LANES], scale: [1.0; LANES] };
        Self { openings, all: openings.list.iter().map(dial).collect() }
    }

    #[inline(always)]
    pub fn of(&self, neuron: usize) -> Option<(&Shape, &Dial)> {
        self.openings.place(neuron).map(|place| (&self.openings.list[place].shape, &self.all[place]))
    }
}

impl Dial {
    /// The slopes and the offsets of what each lane takes from the fan on its side.
    /// It is kept apart, since its choices by lane would stop the compiler from using vectors for its callers.
    #[inline(never)]
    pub fn curve_lines(&self, fans: &[Fan; 2], slopes: &Lanes, take: impl Fn(&Fan, f64) -> Line) -> [Lanes; 2] {
        let lines: [_; LANES] =
            std::array::from_fn(|lane| take(&fans[usize::from(slopes[lane] < 0.0)], self.value[lane].into()));
        [Lanes(lines.map(|line| line.slope)), Lanes(lines.map(|line| line.offset))]
    }

    /// The line that bounds a ReLU on the side that the slope on its value asks for.
    #[inline(always)]
    pub fn relu_line(&self, lane: usize, slope: f64, above: Line) -> Line {
        let (sign, value) = (f64::from(self.sign[lane]), f64::from(self.value[lane]));
        let free = if slope < 0.0 { above.slope } else { value };
        let given = if sign > 0.0 { 1.0 } else { 0.0 };
        Line {
            slope: if sign == 0.0 { free } else { given },
            offset: if (sign == 0.0) & (slope < 0.0) { above.offset } else { 0.0 },
        }
    }
}
