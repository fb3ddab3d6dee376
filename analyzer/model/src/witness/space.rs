//! The inputs that the contract allows. Every candidate is built here, and so lies inside it.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::sync::OnceLock;

use rustc_hash::FxHashMap;
use tensorproof_domains::size::{Size, Symbol};
use tensorproof_interpreter::scalar;
use tensorproof_ir::contract::{Ascending, Contract, InputSpec};
use tensorproof_ir::graph::{Type, ValueInfo};
use tensorproof_ir::stage::{Definition, Expr, Kind, LookupMode, Plan, TensorId};
use tensorproof_ir::{Array, DType, Scalar};

use crate::graph::Analysis;

/// The most elements of one input of a witness.
const MOST_ELEMENTS: usize = 1 << 25;

/// A value for each dim, and perhaps for sizes that depend on data.
pub type Dims = BTreeMap<Symbol, i128>;

#[derive(Clone, PartialEq)]
pub struct Candidate {
    pub dims: Dims,
    /// One for each input of the space.
    pub arrays: Vec<Array>,
}

pub struct Space<'a> {
    contract: &'a Contract,
    pub dims: &'a [Symbol],
    pub inputs: Vec<Input>,
}

pub struct Input {
    pub name: String,
    pub dtype: DType,
    pub shape: Vec<Size>,
    pub tensor: TensorId,
    spec: InputSpec,
    /// The rows of the smallest table that the input indexes.
    pub table: Option<i128>,
    /// The length of each of that table's rows, once a search has needed them.
    pub row_norms: OnceLock<Vec<f64>>,
}

/// The least and the greatest value of an element.
#[derive(Clone, Copy)]
pub struct Ends(pub Scalar, pub Scalar);

impl<'a> Space<'a> {
    /// `None` if a witness could not hold some input, such as a sequence.
    pub fn new(analysis: &'a Analysis) -> Option<Self> {
        let (plan, mut inputs) = (&analysis.plan, Vec::new());
        let (tables, ids) = (tables(plan), FxHashMap::from_iter(plan.inputs.iter().map(|(name, id)| (name, *id))));
        for info in analysis.model.graph.required_inputs() {
            let tensor = ids.get(&info.name).copied();
            let declared = match info.declared.as_ref()? {
                Type::Optional(_) if tensor.is_none() => continue,
                Type::Optional(inner) => inner,
                declared => declared,
            };
            let tensor = tensor.filter(|_| matches!(declared, Type::Tensor { .. }))?;
            inputs.push(Input::new(info, analysis.contract, tensor, tables.get(&tensor).copied())?);
        }
        Some(Self { contract: analysis.contract, dims: &analysis.dims, inputs })
    }

    pub fn allows(&self, dims: &Dims) -> bool {
        let in_range = |dim: &Symbol| {
            let size = dims.get(dim).copied().filter(|size| *size >= 0);
            dim.name().zip(size).is_some_and(|(name, size)| self.contract.dim_range(name).contains(size))
        };
        let value_of = |dim: &Symbol| dims.get(dim).copied();
        self.dims.iter().all(in_range)
            && self.contract.require.iter().all(|entry| entry.value.evaluate(&value_of) == Some(true))
    }

    /// `array` builds each input from its position.
    pub fn candidate(&self, dims: &Dims, mut array: impl FnMut(usize, &Input) -> Option<Array>) -> Option<Candidate> {
        if !self.allows(dims) {
            return None;
        }
        let arrays = self.inputs.iter().enumerate().map(|(position, input)| array(position, input));
        Some(Candidate { dims: dims.clone(), arrays: arrays.collect::<Option<_>>()? })
    }

    /// The candidate with other elements in one input, each brought into its range.
    pub fn changed(
        &self,
        old: &Candidate,
        input: usize,
        element: impl FnMut(usize, Ends) -> Scalar,
    ) -> Option<Candidate> {
        let mut new = old.clone();
        new.arrays[input] = self.inputs[input].build(&old.dims, element)?;
        Some(new)
    }

    /// The candidate at other sizes. Along each axis, `source` takes a position with the new and the old size, and
    /// gives the old position to copy.
    pub fn resized(
        &self,
        old: &Candidate,
        dims: &Dims,
        source: impl Fn(usize, usize, usize) -> usize,
    ) -> Option<Candidate> {
        self.candidate(dims, |position, input| {
            let (old, shape) = (&old.arrays[position], input.sizes(dims)?);
            input.build(dims, |mut offset, ends| {
                if old.is_empty() {
                    return ends.0;
                }
                let (mut from, mut stride) = (0, 1);
                for (&new, &old) in shape.iter().zip(old.shape()).rev() {
                    from += source(offset % new, new, old).min(old - 1) * stride;
                    (offset, stride) = (offset / new, stride * old);
                }
                old.get(from)
            })
        })
    }

    /// Checks a finished candidate against every part of the contract, apart from how it was built.
    pub fn contains(&self, candidate: &Candidate) -> bool {
        let dims = &candidate.dims;
        self.allows(dims) && self.inputs.iter().zip(&candidate.arrays).all(|(input, array)| input.contains(dims, array))
    }

    pub fn named(&self, candidate: &Candidate) -> Vec<(String, Array)> {
        self.inputs.iter().map(|input| input.name.clone()).zip(candidate.arrays.iter().cloned()).collect()
    }

    /// Whether the contract gives every float input a range.
    pub fn has_bounded_floats(&self) -> bool {
        self.inputs.iter().all(|input| !input.dtype.is_float() || input.is_bounded())
    }

    /// How many elements a candidate has, if it can be built. Inputs that are alike mostly share theirs.
    pub fn elements(&self, dims: &Dims) -> Option<usize> {
        let is_first =
            |(position, input): &(usize, &Input)| !self.inputs[..*position].iter().any(|other| other.is_like(input));
        self.inputs.iter().enumerate().filter(is_first).map(|(_, input)| Array::count(&input.sizes(dims)?)).sum()
    }
}

impl Input {
    fn new(info: &ValueInfo, contract: &Contract, tensor: TensorId, table: Option<i128>) -> Option<Self> {
        let spec = contract.inputs.get(&info.name).map(|entry| entry.value.clone()).unwrap_or_default();
        let (name, dtype, shape) = (info.name.clone(), info.dtype()?, info.input_shape()?);
        Some(Self { name, dtype, shape, tensor, spec, table, row_norms: OnceLock::new() })
    }

    /// Whether it is a single integer or `bool`, as one that chooses a branch is.
    pub fn is_switch(&self) -> bool {
        !self.dtype.is_float() && self.shape.iter().all(|dim| *dim == Size::ONE)
    }

    pub fn is_bounded(&self) -> bool {
        self.spec.range.is_some() || self.spec.slices.is_some()
    }

    pub fn may_be_nan(&self) -> bool {
        self.spec.may_be_nan
    }

    /// The values that the contract lists, as elements are chosen: a string goes by its position in the list.
    pub fn listed(&self) -> Vec<Scalar> {
        match &self.spec.one_of {
            Some(list) if self.dtype == DType::String => (0..list.len()).map(|at| Scalar::Int(at as i128)).collect(),
            list => list.iter().flat_map(Array::iter).collect(),
        }
    }

    /// Whether the two have the same type, shape and plain range.
    pub fn is_like(&self, other: &Self) -> bool {
        let is_plain = |spec: &InputSpec| {
            spec.is_box()
                && !spec.may_be_nan
                && spec.at_least.is_none()
                && spec.at_most.is_none()
                && spec.slices.is_none()
        };
        (self.dtype, &self.shape, self.table, self.spec.range)
            == (other.dtype, &other.shape, other.table, other.spec.range)
            && is_plain(&self.spec)
            && is_plain(&other.spec)
    }

    pub fn sizes(&self, dims: &Dims) -> Option<Vec<usize>> {
        let size = |dim: &Size| usize::try_from(dim.evaluate(&|symbol| dims.get(symbol).copied())?).ok();
        let shape: Vec<_> = self.shape.iter().map(size).collect::<Option<_>>()?;
        (Array::count(&shape)? <= MOST_ELEMENTS).then_some(shape)
    }

    /// The range of every element, without the ends that name dims.
    pub fn ends(&self) -> Ends {
        let of_type = match (self.dtype.format(), self.dtype.limits()) {
            (Some(format), _) => Ends(Scalar::Float(-format.largest), Scalar::Float(format.largest)),
            (_, None) => Ends(Scalar::Int(0), self.listed().pop().unwrap_or(Scalar::Int(0))),
            (_, limits) => {
                let (low, high) = limits.and_then(|limits| limits.low().zip(limits.high())).unwrap_or_default();
                Ends(Scalar::Int(low), Scalar::Int(high))
            }
        };
        self.spec.range.map_or(of_type, |range| of_type.meet(range))
    }

    /// Narrows a range to that of one element, in a tensor of that shape.
    pub fn ends_at(&self, ends: Ends, shape: &[usize], offset: usize) -> Ends {
        let Some(slices) = &self.spec.slices else { return ends };
        let slice = match slices.axis {
            Some(axis) if axis < shape.len() => offset / shape[axis + 1..].iter().product::<usize>() % shape[axis],
            Some(_) => return ends,
            None => offset,
        };
        slices.ranges.get(slice).map_or(ends, |range| ends.meet(*range))
    }

    fn ends_under(&self, dims: &Dims) -> Option<Ends> {
        let ends = self.ends();
        let end = |size: &Option<Size>, otherwise| match size {
            Some(size) => size.evaluate(&|symbol| dims.get(symbol).copied()).map(Scalar::Int),
            None => Some(otherwise),
        };
        Some(ends.meet((end(&self.spec.at_least, ends.0)?, end(&self.spec.at_most, ends.1)?)))
    }

    /// Brings each element to the nearest value that is allowed, and then each row into the form that it must have.
    pub fn build(&self, dims: &Dims, mut element: impl FnMut(usize, Ends) -> Scalar) -> Option<Array> {
        let (shape, all, listed) = (self.sizes(dims)?, self.ends_under(dims)?, self.listed());
        let ends = |offset| self.ends_at(all, &shape, offset);
        let nearest = |offset: usize, value: Scalar| match ends(offset).clamp(value) {
            _ if self.spec.may_be_nan && value.to_f64().is_nan() => value,
            value if !listed.is_empty() => ends(offset).nearest_of(&listed, value),
            Scalar::Float(value) => Scalar::Float(scalar::round(self.dtype, value)),
            value => value,
        };
        let mut values: Vec<_> = (0..Array::count(&shape)?).map(|at| nearest(at, element(at, ends(at)))).collect();
        for mut row in self.rows(&shape) {
            if row.clone().all(|at| values[at].to_f64() == 0.0) {
                let choices =
                    |at| [Scalar::Int(1), Scalar::Int(-1), ends(at).1, ends(at).0].map(|one| nearest(at, one));
                let (at, value) =
                    row.find_map(|at| Some((at, choices(at).into_iter().find(|one| one.to_f64() != 0.0)?)))?;
                values[at] = value;
            }
        }
        if let Some((order, length)) = self.spec.ascending.zip(shape.last().copied().filter(|length| *length > 0)) {
            values.chunks_mut(length).for_each(|row| self.sort(row, order, all, &listed));
        }
        match (self.dtype, &self.spec.one_of) {
            (DType::String, Some(list)) => {
                list.pick(&Vec::from_iter(values.iter().map(|at| at.to_i128() as usize))).reshaped(shape)
            }
            (DType::F32, _) => {
                Array::from_vec(DType::F32, shape, values.iter().map(|value| value.to_f64() as f32).collect())
            }
            (dtype, _) => Some(Array::from_fn(dtype, shape, |offset| values[offset])),
        }
    }

    /// For a strict order, moves equal neighbours apart: upward, and back down from the high end.
    fn sort(&self, row: &mut [Scalar], order: Ascending, ends: Ends, listed: &[Scalar]) {
        row.sort_by(|a, b| a.partial_cmp(b).unwrap_or(Ordering::Equal));
        let next = |value: Scalar, step: i8| {
            let beside =
                listed.iter().position(|member| *member == value).and_then(|at| at.checked_add_signed(step.into()));
            ends.clamp(match (value, self.dtype.format()) {
                _ if !listed.is_empty() => beside.and_then(|at| listed.get(at).copied()).unwrap_or(value),
                (Scalar::Float(value), Some(format)) => {
                    Scalar::Float(format.round(value + f64::from(step) * format.spacing_at(value)))
                }
                _ => Scalar::Int(value.to_i128() + i128::from(step)),
            })
        };
        let pairs = if order == Ascending::Strictly { 1..row.len() } else { 0..0 };
        for at in pairs.clone() {
            if row[at] <= row[at - 1] {
                row[at] = next(row[at - 1], 1);
            }
        }
        for at in pairs.rev() {
            if row[at] <= row[at - 1] {
                row[at - 1] = next(row[at], -1);
            }
        }
    }

    fn contains(&self, dims: &Dims, array: &Array) -> bool {
        let (Some(shape), Some(all)) = (self.sizes(dims), self.ends_under(dims)) else { return false };
        let listed = self.listed();
        let is_allowed = |(offset, value): (usize, Scalar)| match (array.strings(), &self.spec.one_of) {
            (Some(strings), list) => {
                list.as_ref().and_then(Array::strings).is_none_or(|list| list.contains(&strings[offset]))
            }
            _ if value.to_f64().is_nan() => self.spec.may_be_nan,
            (None, list) => {
                self.ends_at(all, &shape, offset).contains(value) && (list.is_none() || listed.contains(&value))
            }
        };
        let is_in_order =
            |offset: usize| match self.spec.ascending.filter(|_| !offset.is_multiple_of(shape[shape.len() - 1])) {
                Some(Ascending::Strictly) => array.get(offset - 1) < array.get(offset),
                Some(Ascending::Weakly) => array.get(offset - 1) <= array.get(offset),
                None => true,
            };
        (array.dtype(), array.shape()) == (self.dtype, &shape)
            && array.iter().enumerate().all(is_allowed)
            && self.rows(&shape).all(|mut row| row.any(|offset| array.get(offset).to_f64() != 0.0))
            && (self.spec.ascending.is_none() || (0..array.len()).all(is_in_order))
    }

    /// The offsets of each row that must have an element that is not zero.
    fn rows(&self, shape: &[usize]) -> impl Iterator<Item = impl Iterator<Item = usize> + Clone> {
        let (outer, length, inner) = match self.spec.nonzero_along.filter(|axis| *axis < shape.len()) {
            Some(axis) => (shape[..axis].iter().product(), shape[axis], shape[axis + 1..].iter().product()),
            None => (0, 0, 0),
        };
        (0..outer * inner).map(move |row| (0..length).map(move |at| (row / inner * length + at) * inner + row % inner))
    }
}

impl Ends {
    /// The number as a scalar of the same kind as the ends, which is what makes the two comparable.
    fn like(self, value: Scalar) -> Scalar {
        match (self.0, value) {
            (Scalar::Int(_), Scalar::Float(value)) => Scalar::Int(value.round() as i128),
            (Scalar::Float(_), value) => Scalar::Float(value.to_f64()),
            _ => value,
        }
    }

    /// NaN becomes the low end.
    pub fn clamp(self, value: Scalar) -> Scalar {
        match self.like(value) {
            value if self.contains(value) => value,
            value if value > self.1 => self.1,
            _ => self.0,
        }
    }

    pub fn contains(self, value: Scalar) -> bool {
        self.0 <= value && value <= self.1
    }

    pub fn meet(self, (low, high): (Scalar, Scalar)) -> Self {
        let (low, high) = (self.like(low), self.like(high));
        Self(if low > self.0 { low } else { self.0 }, if high < self.1 { high } else { self.1 })
    }

    /// The one of some sorted values that lies in the range and is nearest to this one.
    fn nearest_of(self, sorted: &[Scalar], value: Scalar) -> Scalar {
        let above = sorted.partition_point(|member| *member < value);
        let around = sorted[above.saturating_sub(1)..sorted.len().min(above + 1)].iter().copied();
        let distance = |member: &Scalar| if *member == value { -1.0 } else { (member.to_f64() - value.to_f64()).abs() };
        around
            .filter(|member| self.contains(*member))
            .min_by(|a, b| distance(a).total_cmp(&distance(b)))
            .unwrap_or(value)
    }

    /// The part inside the range, or the nearest value if there is none.
    pub fn toward(self, low: f64, high: f64) -> Self {
        Self(self.clamp(Scalar::Float(low)), self.clamp(Scalar::Float(high)))
    }

    /// The point at a share of the way from the low end to the high one.
    pub fn at(self, share: f64) -> Scalar {
        self.clamp(Scalar::Float(self.0.to_f64() * (1.0 - share) + self.1.to_f64() * share))
    }
}

/// For each tensor whose elements index tables, the fewest rows of one.
fn tables(plan: &Plan) -> BTreeMap<TensorId, i128> {
    let mut tables = BTreeMap::new();
    for expr in plan.steps.iter().flat_map(|step| step.definition.expressions()) {
        expr.visit(&mut |part| {
            if let Kind::Lookup(lookup, _) = part.kind()
                && let (Some(rows), Some(indices)) = (lookup.extent.as_constant(), loaded(&lookup.index))
                && lookup.mode != LookupMode::Clamp
            {
                tables.entry(source_of(plan, indices)).and_modify(|least| *least = rows.min(*least)).or_insert(rows);
            }
        });
    }
    tables
}

/// The earliest tensor that all of this one's elements are taken from.
pub fn source_of(plan: &Plan, mut id: TensorId) -> TensorId {
    loop {
        let source = match &plan[id].definition {
            Definition::Reshape(of) | Definition::Lemma { of, .. } => Some(of.id),
            Definition::Map(expr) => loaded(expr),
            _ => None,
        };
        let Some(source) = source else { return id };
        id = source;
    }
}

fn loaded(expr: &Expr) -> Option<TensorId> {
    match expr.kind() {
        Kind::Load(tensor, _) => Some(tensor.id),
        Kind::Cast(_, inner) | Kind::Lookup(_, inner) => loaded(inner),
        _ => None,
    }
}

/// With no more digits than the type has.
pub fn number(dtype: DType, value: Scalar) -> String {
    match value {
        Scalar::Int(value) if dtype == DType::Bool => (value != 0).to_string(),
        Scalar::Float(value) if dtype.bits() <= 32 && dtype.is_float() => format!("{:?}", value as f32),
        _ => value.to_string(),
    }
    .trim_end_matches(".0")
    .to_owned()
}
