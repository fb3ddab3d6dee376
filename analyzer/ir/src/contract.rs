//! The inputs that a model is checked for, and what is promised of it. Every name here is one that
//! the model has: the frontend has expanded wildcards and rejected the rest.

use std::collections::BTreeMap;
use std::path::PathBuf;

use tensorproof_domains::Interval;
use tensorproof_domains::size::{Cond, Size};

pub use crate::dependence::Dependence;
use crate::restriction::Restriction;
use crate::{Array, Place, Rule, Scalar};

#[derive(Clone, Default, Debug)]
pub struct Contract {
    pub path: Option<PathBuf>,
    pub dims: BTreeMap<String, Entry<Interval>>,
    pub require: Vec<Entry<Cond>>,
    pub inputs: BTreeMap<String, Entry<InputSpec>>,
    pub outputs: BTreeMap<String, Entry<Promise>>,
    pub properties: Vec<Entry<Property>>,
    /// How many standard deviations a normal random number may lie from its mean.
    pub noise: Option<f64>,
    pub target: Target,
    pub waivers: Vec<Entry<Waiver>>,
    /// The entries above that nobody wrote, because the model's folder states them.
    pub stated: Vec<Stated>,
}

/// An entry of a contract that comes from a folder.
#[derive(Clone, Debug)]
pub struct Stated {
    pub restriction: Restriction,
    /// Such as "vocab_size = 30522 in config.json".
    pub source: String,
}

impl Contract {
    /// The entry that the restriction would change.
    pub fn place_of(&self, restriction: &Restriction) -> Option<&Place> {
        match restriction {
            Restriction::Dim { name, .. } => self.dims.get(name)?.place.as_ref(),
            Restriction::Input { name, .. } | Restriction::OneOf { name, .. } => self.inputs.get(name)?.place.as_ref(),
            Restriction::Require(cond) => {
                cond.symbols().iter().find_map(|dim| self.dims.get(dim.name()?)?.place.as_ref())
            }
            Restriction::Noise { .. } => None,
        }
    }

    /// Whether it limits the magnitude of the input's values.
    pub fn bounds(&self, input: &str) -> bool {
        self.inputs.get(input).is_some_and(|entry| entry.value.range.is_some() || entry.value.slices.is_some())
    }

    pub fn dim_range(&self, name: &str) -> Interval {
        self.dims.get(name).map_or(Interval::at_least(1), |entry| entry.value)
    }
}

/// An entry from the command line has no place.
#[derive(Clone, Debug)]
pub struct Entry<T> {
    pub value: T,
    pub place: Option<Place>,
}

impl<T> From<T> for Entry<T> {
    fn from(value: T) -> Self {
        Self { value, place: None }
    }
}

/// All of its parts hold together. Every number is a finite value of the input's type.
#[derive(Clone, Default, Debug)]
pub struct InputSpec {
    pub range: Option<(Scalar, Scalar)>,
    /// Ends of an integer input that name dims.
    pub at_least: Option<Size>,
    pub at_most: Option<Size>,
    pub slices: Option<Slices>,
    /// Along this axis, each row has an element that is not zero.
    pub nonzero_along: Option<usize>,
    /// A vector of the values that an element may take, sorted and each once. Where they are numbers, `range` is set too.
    pub one_of: Option<Array>,
    /// Whether an element may be NaN, whatever the other parts say.
    pub may_be_nan: bool,
    /// How each row along the last axis is sorted.
    pub ascending: Option<Ascending>,
}

impl InputSpec {
    /// Whether each element may take any number between its ends, whatever the others hold.
    pub fn is_box(&self) -> bool {
        self.nonzero_along.is_none() && self.one_of.is_none() && self.ascending.is_none()
    }

    /// Leaves the listed numbers that lie in the range, and narrows the range to them. False if no value is left.
    pub fn meet_list_and_range(&mut self) -> bool {
        if let Some(values) = self.one_of.as_ref().filter(|values| values.strings().is_none()) {
            let is_inside = |at: &usize| self.range.is_none_or(|(low, high)| (low..=high).contains(&values.get(*at)));
            let kept = values.pick(&Vec::from_iter((0..values.len()).filter(is_inside)));
            self.range = kept.iter().next().zip(kept.iter().last());
            self.one_of = Some(kept);
        }
        self.one_of.as_ref().is_none_or(|values| !values.is_empty())
    }

    /// The sizes for which an input of that shape exists: its ends are in order, and leave room for a row of integers
    /// that ascend strictly.
    pub fn has_room(&self, shape: &[Size]) -> Cond {
        let ends = |named: &Option<Size>, number: Option<Scalar>| {
            let number = number.filter(|end| matches!(end, Scalar::Int(_))).map(|end| Size::constant(end.to_i128()));
            Vec::from_iter(named.clone().into_iter().chain(number))
        };
        let (low, high) = self.range.unzip();
        let (lows, highs) = (ends(&self.at_least, low), ends(&self.at_most, high));
        let distinct =
            shape.last().filter(|_| self.ascending == Some(Ascending::Strictly)).unwrap_or(&Size::ONE).clone();
        let distinct = &distinct;
        let between = lows.iter().flat_map(|low| highs.iter().map(move |high| (low + distinct - 1).at_most(high)));
        let listed = self.one_of.iter().map(|values| distinct.at_most(values.len()));
        Cond::all(between.chain(listed))
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Ascending {
    /// Neighbours may be equal.
    Weakly,
    Strictly,
}

/// A range for each position along one axis of fixed size, or for each element in row-major order.
#[derive(Clone, Debug)]
pub struct Slices {
    pub axis: Option<usize>,
    pub ranges: Vec<(Scalar, Scalar)>,
}

#[derive(Clone, Default, Debug)]
pub struct Promise {
    pub range: Option<(Scalar, Scalar)>,
    pub max_error: Option<f64>,
    pub depends: Vec<Entry<Dependence>>,
    /// The input that takes this tensor on the next step, and whose range it must therefore keep.
    pub feeds: Option<String>,
    /// Excuses the tensor from holding no NaN, which is promised of every output once an input may hold one.
    pub may_be_nan: bool,
}

/// A claim that some outputs never arise.
#[derive(Clone, Debug)]
pub struct Property {
    /// The tensors whose elements the inequalities number, one after another and in row-major order.
    pub tensors: Vec<String>,
    pub regions: Vec<Region>,
}

/// Some of the contract's inputs, and the outputs that they must not give.
#[derive(Clone, Debug)]
pub struct Region {
    /// The ends, as written, of each element of the required inputs. `None` stands for the whole contract.
    pub inputs: Option<Vec<(f64, f64)>>,
    /// A run breaks the property if it meets every inequality of one of these.
    pub forbidden: Vec<Vec<Inequality>>,
}

/// The constant plus the weighted elements is at most zero, or below it if `strict`.
#[derive(Clone, PartialEq, Debug)]
pub struct Inequality {
    pub terms: Vec<(usize, f64)>,
    pub constant: f64,
    pub strict: bool,
}

#[derive(Clone, Debug)]
pub struct Target {
    pub runtime: Runtime,
    pub int8: Int8,
    pub index_bits: u32,
    /// The bytes that the activations' arena may take.
    pub memory: Option<Entry<u64>>,
    /// Whether sums of 16-bit floats stay in 16 bits.
    pub native_accumulation: bool,
    pub flush_subnormals: bool,
}

impl Default for Target {
    fn default() -> Self {
        Self {
            runtime: Runtime::default(),
            int8: Int8::default(),
            index_bits: 64,
            memory: None,
            native_accumulation: false,
            flush_subnormals: false,
        }
    }
}

/// What executes the model, and so what a verdict covers.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Default, Debug)]
pub enum Runtime {
    /// ONNX Runtime's CPU kernels, on x86 and Arm, at every level of graph optimisation.
    #[default]
    OnnxRuntime,
    /// Any implementation of the graph as written, such as the emitted C.
    Standard,
}

impl Runtime {
    pub const ALL: [Self; 2] = [Self::OnnxRuntime, Self::Standard];

    pub fn name(self) -> &'static str {
        match self {
            Self::OnnxRuntime => "onnxruntime",
            Self::Standard => "standard",
        }
    }

    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|runtime| runtime.name() == name)
    }
}

/// What is known of the kernels for products of `uint8` and `int8`. Those for x86 without VNNI add pairs of products
/// in 16 saturating bits.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Default, Debug)]
pub enum Int8 {
    /// Ranges allow for saturation, and the report lists the nodes where it can happen.
    #[default]
    Either,
    /// Each such node is an `int-overflow` obligation too.
    Saturating,
    /// No such node is an obligation.
    Exact,
}

#[derive(Clone, Debug)]
pub struct Waiver {
    pub rule: Rule,
    /// `None` waives the rule at every node.
    pub node: Option<String>,
    pub reason: String,
}
