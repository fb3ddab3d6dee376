//! The ways in which an operator says that ONNX Runtime's kernel differs from the standard.
//!
//! A proof for that target holds for both, and a witness fails in the kernel. So the analysis allows for both, and an
//! execution follows the kernel, or stops where it cannot. Under any other target each method leaves the standard's meaning.

use tensorproof_domains::Lattice;
use tensorproof_domains::float::FloatRange;
use tensorproof_domains::size::{Cond, Size};
use tensorproof_ir::stage::{Definition, Expr, FoldOp, Index, Tensor};
use tensorproof_ir::{DType, Rule};

use crate::{Cx, Result, Stop};

impl Cx<'_> {
    /// The kernel fails exactly where the condition does, though the standard allows that.
    pub fn kernel_needs(&mut self, cond: Cond, refused: impl Fn() -> String) -> Result<()> {
        if !self.on_onnxruntime() || cond == Cond::TRUE {
            return Ok(());
        }
        let message = || format!("the standard allows {}, but ONNX Runtime refuses that", refused());
        self.machine.require(Rule::Runtime, cond, &message)
    }

    /// The kernel fails where one of the sizes is 0.
    pub fn kernel_needs_filled(&mut self, sizes: &[Size], refused: &str) -> Result<()> {
        self.kernel_needs(filled(sizes), || refused.into())
    }

    /// The kernel does what the definition says where the condition holds. Elsewhere it may fail, or give other results.
    pub fn kernel_agrees_if(&mut self, cond: Cond, otherwise: impl Fn() -> String) -> Result<()> {
        if !self.on_onnxruntime() || cond == Cond::TRUE {
            return Ok(());
        }
        self.machine.presume(Rule::Runtime, cond, &otherwise)
    }

    /// The kernel may give other results on values that the analysis allows for already, so only an execution is tested.
    pub fn kernel_may_differ(&mut self, is_disputed: impl FnOnce(&mut Self) -> Result<bool>, why: &str) -> Result<()> {
        let is_disputed = self.on_onnxruntime() && !self.is_analysis() && is_disputed(self)?;
        self.kernel_agrees_if((!is_disputed).into(), || why.into())
    }

    /// The kernel holds the number in an `int`, and refuses or wraps a larger one.
    pub fn kernel_counts_in_int32(&mut self, count: &Size, what: &str) -> Result<()> {
        self.kernel_agrees_if(count.at_most(i32::MAX), || {
            format!("ONNX Runtime counts {what} in int32, but there are {count}")
        })
    }

    /// ONNX Runtime's shape inference refuses the model where it sees that this is false. It sees fewer ranks and
    /// constants than the analysis does, so no execution shows that.
    pub fn loader_needs(&mut self, holds: bool, refused: impl Fn() -> String) -> Result<()> {
        let holds = holds || !self.is_analysis();
        self.kernel_agrees_if(holds.into(), || format!("ONNX Runtime may not load a model with {}", refused()))
    }

    /// The kernel takes a vector of one at those inputs, but shape inference does not.
    pub fn loader_needs_scalars(&mut self, positions: impl IntoIterator<Item = usize>) -> Result<()> {
        for position in positions {
            let Some(input) = self.optional(position)? else { continue };
            self.loader_needs(input.rank() == 0, || {
                format!("shape {:?} at input {position}: make it a scalar", input.shape)
            })?;
        }
        Ok(())
    }

    /// [`Self::loader_needs_scalars`] where the inference looks only at constants.
    pub fn loader_needs_scalar_constants(&mut self, positions: &[usize]) -> Result<()> {
        let is_constant = |position: &usize| matches!(self.optional(*position), Ok(Some(x)) if self.is_fixed(&x));
        self.loader_needs_scalars(Vec::from_iter(positions.iter().copied().filter(is_constant)))
    }

    /// States requirements of the standard that the kernel does not check where the condition holds.
    pub fn unchecked_if<T>(&mut self, cond: Cond, state: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let tolerated = self.unchecked.clone() | cond;
        let outer = std::mem::replace(&mut self.unchecked, tolerated.clone());
        let result = state(self);
        self.unchecked = outer;
        match result {
            Err(Stop::Invalid(message)) if self.on_onnxruntime() => {
                self.standard_needs(Rule::Shape, Cond::FALSE, tolerated, || message.clone()).and(Err(Stop::Halt))
            }
            result => result,
        }
    }

    /// The standard's result or the kernel's. It hides the relations between tensors, so use it where they may differ.
    pub fn or_kernel(&mut self, standard: &Tensor, kernel: impl FnOnce(&Index) -> Expr) -> Result<Tensor> {
        if !self.on_onnxruntime() {
            return Ok(standard.clone());
        }
        if !self.is_analysis() {
            return self.map(&standard.shape, kernel);
        }
        let follows_kernel = self.define(DType::Bool, &[], Definition::Unknown)?;
        self.map(&standard.shape, |i| follows_kernel.at(&[]).select(kernel(i), standard.at(i)))
    }

    /// [`Self::or_kernel`] for what only some of the kernel's code paths give. An execution cannot tell which it
    /// would take.
    pub fn or_some_kernels(
        &mut self,
        standard: &Tensor,
        case: &str,
        kernel: impl FnOnce(&Index) -> Expr,
    ) -> Result<Tensor> {
        if !self.is_analysis() {
            self.kernel_agrees_if(Cond::FALSE, || format!("ONNX Runtime's kernels disagree on {case}"))?;
            return Ok(standard.clone());
        }
        self.or_kernel(standard, kernel)
    }

    /// The result of a kernel that may multiply any element of the operand by a zero that the standard does not have, so
    /// that an infinity gives NaN. An execution keeps the standard's.
    pub fn or_nan_after_infinity(&mut self, result: Tensor, operand: &Tensor) -> Result<Tensor> {
        if !self.is_analysis() || !operand.dtype.is_float() || !self.kernel_range(operand).may_be_infinite() {
            return Ok(result);
        }
        // The intervals of a deep network overflow, and a later pass needs its plain sums to show that it does not.
        if self.kernel_range(&result).nan {
            return Ok(result);
        }
        let zero = self.map(&[], |i| i.fold(FoldOp::Sum, &operand.shape, |at| operand.at(at) * 0.0))?;
        self.or_kernel(&result, |i| result.at(i) + zero.at(&[]).cast(result.dtype))
    }

    /// A tensor whose elements the kernel may miss by up to the radius. An execution keeps them.
    pub fn blurred(&mut self, x: &Tensor, radius: f64) -> Result<Tensor> {
        if !self.on_onnxruntime() || !self.is_analysis() {
            return Ok(x.clone());
        }
        let noise = match x.dtype.format().filter(|format| radius < format.largest) {
            Some(_) => self.between(&x.shape, |_| [-radius, radius].map(|end| Expr::number(x.dtype, end)).into())?,
            None => self.define(x.dtype, &x.shape, Definition::Unknown)?,
        };
        self.map(&x.shape, |i| x.at(i) + noise.at(i))
    }

    /// Holds every element, where ONNX Runtime is the target. Elsewhere it is empty, so that no difference seems possible.
    pub fn kernel_range(&mut self, x: &Tensor) -> FloatRange {
        if !self.on_onnxruntime() {
            return FloatRange::EMPTY;
        }
        if let Some(history) = self.history() {
            return history.range(x);
        }
        let Some(array) = self.known(x) else { return FloatRange::EMPTY };
        array.iter().fold(FloatRange::EMPTY, |hull, value| hull.join(&FloatRange::point(value.to_f64())))
    }

    /// The condition that no element passes the test.
    pub fn nowhere(&mut self, x: &Tensor, test: impl FnOnce(Expr) -> Expr) -> Result<Cond> {
        let all = self.reshape(x, &[x.count()])?;
        let found = self.map(&[], |i| i.fold(FoldOp::Max, &all.shape, |k| test(all.at(k)).cast(DType::U8)))?;
        Ok(self.size_of(found.at(&[]))?.at_most(0))
    }
}

/// No size is 0.
pub fn filled(sizes: &[Size]) -> Cond {
    Cond::all(sizes.iter().map(|size| size.at_least(1)))
}

/// The tensor has no elements.
pub fn is_empty(tensor: &Tensor) -> Cond {
    !filled(&tensor.shape)
}

/// `float64` holds every integer up to this.
pub const WHOLE_IN_FLOAT64: f64 = (1u64 << f64::MANTISSA_DIGITS) as f64;
