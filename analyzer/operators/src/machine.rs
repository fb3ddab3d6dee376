//! What operators run on.

use tensorproof_domains::Interval;
use tensorproof_domains::float::FloatRange;
use tensorproof_domains::size::{Cond, Size};
use tensorproof_ir::contract::Target;
use tensorproof_ir::graph::{Dim, Graph, Node};
use tensorproof_ir::stage::{Definition, Plan, Tensor};
use tensorproof_ir::{Array, DType, Rule};

pub type Result<T> = std::result::Result<T, Stop>;

/// Why an operator gives no result.
#[derive(Clone, PartialEq, Eq, Debug)]
pub enum Stop {
    /// A rank, type or attribute is wrong, so `shape` fails in every run that gets here.
    Invalid(String),
    /// The node may be right, but it is not understood.
    Unsupported(String),
    /// The machine goes no further, and knows why.
    Halt,
}

pub fn invalid<T>(message: impl Into<String>) -> Result<T> {
    Err(Stop::Invalid(message.into()))
}

pub fn unsupported<T>(message: impl Into<String>) -> Result<T> {
    Err(Stop::Unsupported(message.into()))
}

/// A requirement on ranks, types or attributes, which are the same in every run.
pub fn ensure(holds: bool, message: impl FnOnce() -> String) -> Result<()> {
    if holds { Ok(()) } else { invalid(message()) }
}

#[derive(Clone, PartialEq, Debug)]
pub enum Value {
    Tensor(Tensor),
    Sequence(Sequence),
    /// An omitted input or an empty optional. An optional that holds a value is that value.
    Absent,
    /// A value with nothing to prove of it, such as a map.
    Opaque,
    /// The result of a node that could not be analysed. Operators never see one.
    Unknown,
}

#[derive(Clone, PartialEq, Debug)]
pub enum Sequence {
    List(DType, Vec<Tensor>),
    /// Items of one shape, whose number need not be a constant: axis 0 is the position in the sequence.
    Stack(Tensor),
}

impl Value {
    /// The tensors in which the value is held.
    pub fn tensors(&self) -> &[Tensor] {
        match self {
            Self::Tensor(tensor) | Self::Sequence(Sequence::Stack(tensor)) => std::slice::from_ref(tensor),
            Self::Sequence(Sequence::List(_, items)) => items,
            Self::Absent | Self::Opaque | Self::Unknown => &[],
        }
    }

    pub fn as_tensor(&self) -> Option<&Tensor> {
        if let Self::Tensor(tensor) = self { Some(tensor) } else { None }
    }
}

/// Something that runs, but that the model's author should hear of.
#[derive(Clone, Debug)]
pub enum Remark {
    Note(String),
    /// What the proof takes for granted.
    Assumed(&'static str),
    /// The two sizes were broadcast, though neither is known to be 1 and they are not known to be equal.
    Broadcast(Size, Size),
    /// The node's `index` obligation says that each element of the tensor is one of these.
    Categories {
        of: Tensor,
        categories: Array,
    },
    /// A size was cut short at a limit, which is a likely cause if a later requirement fails.
    Clamped {
        asked: Size,
        limit: Size,
    },
}

/// A name that a graph gives to a node's result, or that a subgraph gives to an argument.
pub struct Naming<'a> {
    pub graph: &'a Graph,
    pub name: &'a str,
    /// As declared.
    pub shape: Option<&'a [Dim]>,
    pub is_input: bool,
    pub is_output: bool,
}

/// A loop ends after `most` trips, or before the first trip for which `going` is false.
pub struct Trips {
    pub most: Option<Size>,
    pub going: Option<Tensor>,
    /// The type and shape of each trip's results, as far as they are known, for a loop that makes no trip.
    pub empty_results: Vec<(DType, Vec<Size>)>,
}

pub struct Iteration {
    /// Whether to make another trip. `None` leaves that to the count.
    pub going: Option<Tensor>,
    pub state: Vec<Value>,
    /// Each has the same shape on every trip.
    pub results: Vec<Tensor>,
}

pub type Arm<'a> = dyn FnMut(&mut dyn Machine, bool) -> Result<Vec<Value>> + 'a;
pub type Body<'a> = dyn FnMut(&mut dyn Machine, &Size, Vec<Value>) -> Result<Iteration> + 'a;

/// What an analysis has found of the tensors so far.
pub trait History {
    fn plan(&self) -> &Plan;

    /// Holds every element.
    fn range(&self, tensor: &Tensor) -> FloatRange;

    /// Whether every run gives it the same elements.
    fn is_fixed(&self, tensor: &Tensor) -> bool;
}

/// The analysis, in which sizes are symbolic, or an execution, in which every size is a constant and
/// every tensor is known.
pub trait Machine {
    /// Where the model is to run.
    fn target(&self) -> &Target;

    fn define(&mut self, dtype: DType, shape: Vec<Size>, definition: Definition) -> Result<Tensor>;

    /// An obligation of the current node. Only the runs that meet it go on. But where `runtime` fails in every run, all
    /// go on with the standard's meaning, so that the rest of the model is still checked.
    fn require(&mut self, rule: Rule, cond: Cond, message: &dyn Fn() -> String) -> Result<()>;

    /// An obligation of the current node that the operand breaks, or may break for all that is known of it. Runs go on.
    fn may_break(&mut self, rule: Rule, operand: &Tensor, message: &dyn Fn() -> String);

    /// As [`Self::require`], for a condition that suffices but may not be needed. Where it is not proved the verdict is
    /// unknown, and an execution in which it is false is no witness.
    fn presume(&mut self, rule: Rule, cond: Cond, message: &dyn Fn() -> String) -> Result<()>;

    /// An obligation on what the model declares. Runs go on whether it holds or not.
    fn check_declaration(&mut self, cond: Cond, message: &dyn Fn() -> String);

    /// The tensor's elements, if they are the same in every run.
    fn known(&mut self, tensor: &Tensor) -> Option<Array>;

    /// The elements of an integer or `bool` tensor of fixed shape. Those that depend on data get symbols.
    fn ints(&mut self, tensor: &Tensor) -> Result<Vec<Size>>;

    /// Runs one node, and gives a value for each of its outputs. The analysis turns a stop into
    /// findings and unknown values, and does not call `run` if an input is unknown.
    fn node(
        &mut self,
        node: &Node,
        inputs: &[Value],
        run: &mut dyn FnMut(&mut dyn Machine) -> Result<Vec<Value>>,
    ) -> Result<Vec<Value>>;

    /// Runs the arm that a `bool` of one element chooses.
    fn branch(&mut self, cond: &Tensor, arm: &mut Arm) -> Result<Vec<Value>>;

    /// Runs the body with each trip's number, and gives the last state and each result stacked along a new axis 0.
    fn repeat(&mut self, trips: Trips, state: Vec<Value>, body: &mut Body) -> Result<(Vec<Value>, Vec<Tensor>)>;

    // An execution keeps the defaults below.

    /// Whether the machine answers for all runs.
    fn is_analysis(&self) -> bool {
        self.history().is_some()
    }

    /// Gives the value that the name stands for from here on.
    fn named(&mut self, _naming: &Naming, value: Value) -> Result<Value> {
        Ok(value)
    }

    /// Whether each element is known as a size.
    fn holds_sizes(&self, _tensor: &Tensor) -> bool {
        false
    }

    /// `false` means unknown.
    fn proves(&self, cond: &Cond) -> bool {
        *cond == Cond::TRUE
    }

    /// The truth of a condition on which a rank depends. The analysis starts again for each answer, so ask rarely.
    fn decide(&mut self, cond: &Cond) -> Result<bool> {
        Ok(self.proves(cond))
    }

    fn simplify(&self, size: &Size) -> Size {
        size.clone()
    }

    fn bounds(&self, size: &Size) -> Interval {
        size.enclose(&|_| Interval::ALL)
    }

    /// The elements of a float tensor of fixed shape as exact fractions with positive denominators, where they are.
    fn fractions(&mut self, _tensor: &Tensor) -> Option<Vec<(Size, Size)>> {
        None
    }

    /// `None` where the kernels are tensorproof's own.
    fn history(&self) -> Option<&dyn History> {
        None
    }

    /// A vector that holds each value that an element may take, where the contract lets those be listed.
    fn members(&self, _tensor: &Tensor) -> Option<Array> {
        None
    }

    /// A symbol for a size that depends on the tensors' values. The same `what` of the same tensors
    /// gives the same symbol, so `what` must tell apart whatever else the size depends on.
    fn data_size(&mut self, _what: &str, _of: &[&Tensor], _low: Size, _high: Option<Size>) -> Size {
        Size::LOST
    }

    /// The node's results depend on these tensors in a way that no stage shows.
    fn observe(&mut self, _tensors: &[&Tensor]) {}

    /// A lemma on a described tensor of indices: no two of its entries along an axis are equal. An entry
    /// is one element or, with `across`, the tuple along that other axis.
    fn distinct(&mut self, _indices: &Tensor, _along: usize, _across: Option<usize>) {}

    /// A lemma on a described tensor of indices: along the axis, they are those of the largest or smallest elements, best first.
    fn ranks(&mut self, _indices: &Tensor, _of: &Tensor, _axis: usize, _largest: bool) {}

    /// A lemma on a described matrix: each column holds the coordinates of an element of the mask that is not zero.
    fn positions_in(&mut self, _indices: &Tensor, _mask: &Tensor) {}

    fn remark(&mut self, _remark: Remark) {}
}
