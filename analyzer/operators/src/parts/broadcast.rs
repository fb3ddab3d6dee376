//! Broadcasting, as NumPy does it.

use tensorproof_domains::Budget;

use crate::prelude::*;

/// Each further dim that may or may not be stretched doubles the cases of every later question.
const DIMS: Budget = Budget::new(8, "dims, any of which may be 1");

/// How to index a shape by a position in the larger shape that it is broadcast to.
pub struct Spread(Vec<Stretch>);

enum Stretch {
    Same,
    Repeated,
    /// The dim is 1 in some runs and the full size in others; this is its last index.
    Either(Size),
}

impl Spread {
    pub fn index(&self, position: &[Size]) -> Vec<Size> {
        let index = |(stretch, position): (&Stretch, &Size)| match stretch {
            Stretch::Same => position.clone(),
            Stretch::Repeated => Size::ZERO,
            Stretch::Either(last) => position.minimum(last),
        };
        self.0.iter().zip(&position[position.len() - self.0.len()..]).map(index).collect()
    }
}

/// A tensor read at the positions of a larger shape.
pub struct Stretched(Tensor, Spread);

impl Stretched {
    pub fn at(&self, position: &[Size]) -> Expr {
        self.0.at(&self.1.index(position))
    }
}

impl Cx<'_> {
    /// A function of the elements of tensors that are broadcast together.
    pub fn zip<const N: usize>(&mut self, operands: [&Tensor; N], f: impl FnOnce([Expr; N]) -> Expr) -> Result<Tensor> {
        let shape = self.broadcast(&operands.map(|operand| &*operand.shape))?;
        let spreads = operands.map(|operand| Stretched(operand.clone(), self.spread(&operand.shape, &shape)));
        self.map(&shape, |i| f(spreads.map(|operand| operand.at(i))))
    }

    /// Requires that the shapes broadcast, and gives the result.
    pub fn broadcast(&mut self, shapes: &[&[Size]]) -> Result<Vec<Size>> {
        let rank = shapes.iter().map(|shape| shape.len()).max().unwrap_or(0);
        let mut result = vec![Size::ONE; rank];
        for shape in shapes {
            for (axis, dim) in (rank - shape.len()..).zip(*shape) {
                let common = &result[axis];
                result[axis] = self.broadcast_dims(common, dim, || {
                    let shapes: Vec<_> = shapes.iter().map(|shape| format!("{shape:?}")).collect();
                    format!(
                        "shapes {} do not broadcast: axis {axis} has sizes {common} and {dim}",
                        shapes.join(" and ")
                    )
                })?;
            }
        }
        Ok(result)
    }

    fn broadcast_dims(&mut self, a: &Size, b: &Size, message: impl Fn() -> String) -> Result<Size> {
        if *a == Size::ONE {
            return Ok(b.clone());
        }
        if a == b || *b == Size::ONE {
            return Ok(a.clone());
        }
        let plainer = if b.parts() < a.parts() { b } else { a };
        match () {
            () if self.proves(&a.equals(b)) => return Ok(plainer.clone()),
            () if self.proves(&b.equals(1)) => return Ok(a.clone()),
            () if self.proves(&a.equals(1)) => return Ok(b.clone()),
            () => {}
        }
        self.remark(Remark::Broadcast(a.clone(), b.clone()));
        self.require(a.equals(b) | a.equals(1) | b.equals(1), message)?;
        Ok(match () {
            () if self.proves(&a.equals(b)) => plainer.clone(),
            () if self.proves(&(a.equals(b) | b.equals(1))) => a.clone(),
            () if self.proves(&(a.equals(b) | a.equals(1))) => b.clone(),
            () if !DIMS.covers(a.maximum(b).symbols().len()) => {
                return unsupported(format!("a size that is broadcast depends on more than {DIMS}"));
            }
            // 0 with 1 gives 0.
            () => a.maximum(b) * self.least(&a.minimum(b), 1),
        })
    }

    /// For a shape that is known to broadcast to `to`.
    pub fn spread(&self, shape: &[Size], to: &[Size]) -> Spread {
        let stretch = |(dim, full): (&Size, &Size)| match () {
            () if dim == full => Stretch::Same,
            () if *dim == Size::ONE => Stretch::Repeated,
            () if self.proves(&dim.equals(full)) => Stretch::Same,
            () if self.proves(&dim.equals(1)) => Stretch::Repeated,
            () => Stretch::Either(dim - 1),
        };
        Spread(shape.iter().zip(&to[to.len() - shape.len()..]).map(stretch).collect())
    }

    /// Requires that the tensor broadcasts to a shape without changing it.
    pub fn stretch(&mut self, tensor: &Tensor, to: &[Size], what: &str) -> Result<Stretched> {
        let message = || format!("{what} has shape {:?}, which does not broadcast to {to:?}", tensor.shape);
        ensure(tensor.rank() <= to.len(), message)?;
        let fits = tensor.shape.iter().rev().zip(to.iter().rev()).map(|(dim, full)| dim.equals(full) | dim.equals(1));
        self.require(Cond::all(fits), message)?;
        Ok(Stretched(tensor.clone(), self.spread(&tensor.shape, to)))
    }

    /// Adds axes of 1 at the end, so that the tensor's first axis lines up with `axis` of a tensor of that rank.
    pub fn align(&mut self, tensor: &Tensor, axis: usize, rank: usize) -> Result<Tensor> {
        let Some(missing) = rank.checked_sub(axis + tensor.rank()) else {
            return invalid(format!("shape {:?} does not fit from axis {axis} of rank {rank}", tensor.shape));
        };
        self.reshape(tensor, &joined(&[&tensor.shape, &vec![Size::ONE; missing]]))
    }
}
