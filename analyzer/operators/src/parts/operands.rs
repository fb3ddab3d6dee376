//! Reads and checks the inputs and attributes that steer an operator.

use tensorproof_domains::size::{Cond, Size};
use tensorproof_ir::stage::{Expr, Tensor};
use tensorproof_ir::{Array, DType, Scalar};

use crate::context::{Cx, axis_of};
use crate::machine::{Result, ensure, invalid, unsupported};

/// The most elements of a tensor that is read as a list of sizes.
const LONGEST_LIST: usize = 1 << 16;
/// The same for one that is not constant, each of whose sizes costs the prover time. Pads have two for each axis.
const LONGEST_VARYING_LIST: usize = 128;

impl Cx<'_> {
    /// An integer input, as a list.
    pub fn list(&mut self, position: usize) -> Result<Option<Vec<Size>>> {
        let Some(tensor) = self.optional(position)? else { return Ok(None) };
        ensure(tensor.dtype.is_integer(), || format!("input {position} must hold integers, not {}", tensor.dtype))?;
        // ONNX Runtime takes a scalar for a list of one in these operators alone.
        let is_list = tensor.rank() == 1 || tensor.rank() == 0 && matches!(&*self.node.op_type, "Unsqueeze" | "Expand");
        ensure(is_list, || format!("input {position} must be a vector, but has shape {:?}", tensor.shape))?;
        let length: usize = self.fixed(&tensor.count(), "the length of a list of sizes")?;
        let tensor = if tensor.fixed_shape().is_some() { tensor } else { self.reshape(&tensor, &[length.into()])? };
        if length > LONGEST_LIST || length > LONGEST_VARYING_LIST && self.known(&tensor).is_none() {
            return unsupported(format!(
                "input {position} lists {length} sizes, and the limit is {LONGEST_VARYING_LIST}, or {LONGEST_LIST} constant ones"
            ));
        }
        self.ints(&tensor).map(Some)
    }

    /// A list that was an attribute before it became an input in opset `moved`.
    pub fn moved_list(&mut self, name: &str, moved: i64, position: usize) -> Result<Option<Vec<Size>>> {
        if self.opset >= moved {
            return self.list(position);
        }
        self.attribute_sizes(name)
    }

    pub fn required_list(&mut self, name: &str, moved: i64, position: usize) -> Result<Vec<Size>> {
        self.moved_list(name, moved, position)?.map_or_else(|| invalid(format!("`{name}` is missing")), Ok)
    }

    pub fn attribute_sizes(&self, name: &str) -> Result<Option<Vec<Size>>> {
        Ok(self.attribute::<&[i64]>(name)?.map(|values| values.iter().map(|value| Size::from(*value)).collect()))
    }

    /// [`Self::moved_list`] for axes, which must be the same in every run.
    pub fn moved_axes(&mut self, moved: i64, position: usize) -> Result<Option<Vec<i64>>> {
        let axes = self.moved_list("axes", moved, position)?;
        axes.map(|axes| axes.iter().map(|axis| self.fixed(axis, "an axis")).collect()).transpose()
    }

    /// A number on which the form of the operator depends.
    pub fn fixed<T: TryFrom<i128>>(&self, size: &Size, what: &str) -> Result<T> {
        let value = size.as_constant().or_else(|| self.simplify(size).as_constant());
        let Some(value) = value else {
            return unsupported(format!("{what} is {size}, which is not the same in every run"));
        };
        T::try_from(value).or_else(|_| invalid(format!("{what} cannot be {value}")))
    }

    /// The `axis` attribute.
    pub fn axis(&self, default: i64, rank: usize) -> Result<usize> {
        axis_of(self.attribute_or("axis", default)?, rank)
    }

    /// An attribute that switches something on. Runtimes disagree on what other numbers than 0 and 1 mean.
    pub fn flag(&self, name: &str, default: bool) -> Result<bool> {
        match self.attribute_or(name, i64::from(default))? {
            value @ (0 | 1) => Ok(value == 1),
            value => unsupported(format!("`{name}` is {value}, but only 0 and 1 mean the same in every runtime")),
        }
    }

    /// An integer attribute that must be at least 1.
    pub fn positive(&self, name: &str, default: Option<i64>) -> Result<Size> {
        let value = default.map_or_else(|| self.required(name), |default| self.attribute_or(name, default))?;
        ensure(value > 0, || format!("`{name}` must be positive, but is {value}"))?;
        Ok(value.into())
    }

    /// A string attribute with a few possible values, the first of which is its default.
    pub fn choice<T: Copy>(&self, name: &str, options: &[(&str, T)]) -> Result<T> {
        let given = self.attribute::<&str>(name)?.unwrap_or(options[0].0);
        options.iter().find(|(option, _)| *option == given).map(|(_, value)| Ok(*value)).unwrap_or_else(|| {
            let names: Vec<_> = options.iter().map(|(option, _)| *option).collect();
            invalid(format!("`{name}` is \"{given}\", which is none of {}", names.join(", ")))
        })
    }

    /// An attribute that names an element type, or is 0 for none.
    pub fn type_attribute(&self, name: &str) -> Result<Option<DType>> {
        if self.attribute_or(name, 0i64)? == 0 { Ok(None) } else { self.attribute(name) }
    }

    /// A float attribute that is copied into the result. One that is not finite becomes a constant, which has a rule.
    pub fn fill_value(&mut self, name: &str, dtype: DType) -> Result<Expr> {
        let value: f64 = self.attribute_or(name, 0.0)?;
        if value.is_finite() || !dtype.is_float() {
            return Ok(Expr::number(dtype, value));
        }
        Ok(self.constant(Array::from_fn(dtype, Vec::new(), |_| Scalar::Float(value)))?.at(&[]))
    }

    /// The one element of a tensor.
    pub fn single(&mut self, tensor: &Tensor, what: &str) -> Result<Expr> {
        // ONNX Runtime takes a vector of one for a scalar, and in these operators any rank.
        let is_flat = tensor.rank() <= 1 || matches!(&*self.node.op_type, "Pad" | "NonMaxSuppression");
        ensure(is_flat, || format!("{what} must be a scalar, but has shape {:?}", tensor.shape))?;
        let is_single = Cond::all(tensor.shape.iter().map(|dim| dim.equals(1)));
        self.require(is_single, || format!("{what} must be one element, but has shape {:?}", tensor.shape))?;
        Ok(tensor.at(&vec![Size::ZERO; tensor.rank()]))
    }

    pub fn optional_single(&mut self, position: usize, what: &str) -> Result<Option<Expr>> {
        self.optional(position)?.map(|tensor| self.single(&tensor, what)).transpose()
    }

    /// An input of one element, as a size.
    pub fn optional_size(&mut self, position: usize, what: &str) -> Result<Option<Size>> {
        self.optional_single(position, what)?.map(|value| self.size_of(value)).transpose()
    }

    pub fn size_input(&mut self, position: usize, what: &str) -> Result<Size> {
        self.optional_size(position, what)?.map_or_else(|| invalid(format!("{what} is missing")), Ok)
    }

    /// The value of an expression that depends on no position. A float is truncated.
    pub fn size_of(&mut self, value: Expr) -> Result<Size> {
        let tensor = match value.kind() {
            // Data-dependent symbols belong to their tensor, so ask the input itself where that is possible.
            tensorproof_ir::stage::Kind::Load(tensor, _) if tensor.count() == Size::ONE && !tensor.dtype.is_float() => {
                tensor.clone()
            }
            _ => self.map(&[], |_| value.cast(DType::I64))?,
        };
        Ok(self.ints(&tensor)?.swap_remove(0))
    }

    /// A `shape` obligation on the values of tensors.
    pub fn require_true(&mut self, holds: Expr, message: impl Fn() -> String) -> Result<()> {
        let truth = self.size_of(holds)?;
        self.require(truth.at_least(1), message)
    }

    pub fn require_shape(&mut self, tensor: &Tensor, shape: &[Size], what: &str) -> Result<()> {
        let message = || format!("{what} has shape {:?}, but must have shape {shape:?}", tensor.shape);
        ensure(tensor.rank() == shape.len(), message)?;
        self.require(Cond::all(tensor.shape.iter().zip(shape).map(|(found, needed)| found.equals(needed))), message)
    }

    pub fn shaped(&mut self, position: usize, shape: &[Size], what: &str) -> Result<Tensor> {
        let tensor = self.input(position)?;
        self.require_shape(&tensor, shape, what).map(|()| tensor)
    }

    pub fn optional_shaped(&mut self, position: usize, shape: &[Size], what: &str) -> Result<Option<Tensor>> {
        self.optional(position)?.map(|_| self.shaped(position, shape, what)).transpose()
    }

    pub fn require_extents(&mut self, shape: &[Size]) -> Result<()> {
        let cond = Cond::all(shape.iter().map(|dim| dim.at_least(0)));
        self.require(cond, || format!("the result would have shape {shape:?}, and no size may be negative"))
    }

    /// A quotient that must be whole.
    pub fn divide(&mut self, size: &Size, parts: &Size, what: &str) -> Result<Size> {
        let message = || format!("{what} is {size}, which does not divide by {parts}");
        self.require(parts.at_least(1), message)?;
        self.require(size.is_multiple_of(parts), message)?;
        Ok(self.simplify(&size.div_floor(parts)))
    }
}

/// The shape of a tensor that must have rank `N`.
pub fn dims<const N: usize>(tensor: &Tensor, what: &str) -> Result<[Size; N]> {
    let shape = tensor.shape.to_vec().try_into();
    shape.or_else(|_| invalid(format!("{what} must have rank {N}, but has shape {:?}", tensor.shape)))
}

pub fn min_rank(tensor: &Tensor, rank: usize, what: &str) -> Result<()> {
    ensure(tensor.rank() >= rank, || format!("{what} must have rank {rank} or more, but has shape {:?}", tensor.shape))
}

pub fn floats_only(tensor: &Tensor) -> Result<()> {
    ensure(tensor.dtype.is_float(), || format!("the operator takes floats, not {}", tensor.dtype))
}

/// Axes that may count from the end, and must differ.
pub fn axes_of(axes: &[i64], rank: usize) -> Result<Vec<usize>> {
    let mut named = vec![false; rank];
    let position = |axis: &i64| {
        let position = axis_of(*axis, rank)?;
        ensure(!std::mem::replace(&mut named[position], true), || format!("axis {position} is named twice"))?;
        Ok(position)
    };
    axes.iter().map(position).collect()
}
