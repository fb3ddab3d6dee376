//! A nest without its values: the loop program of its indices, with an assertion for each obligation.
//!
//! Indices are checked axis by axis. That bounds the flat index by the number of elements, whatever the rank.

use tensorproof_domains::Interval;
use tensorproof_domains::size::{Atom, Cond, Size, Symbol};
use tensorproof_ir::Rule;
use tensorproof_ir::program::{CheckId, LoopId, Program, Statement};
use tensorproof_ir::stage::{Expr, Kind, LookupMode, Tensor};

use super::{Nest, Op};

pub struct Skeleton {
    /// Its loops are numbered in the order in which [`Nest::visit`] meets them.
    pub program: Program,
    /// By [`CheckId`].
    pub obligations: Vec<Obligation>,
}

#[derive(Clone, Debug)]
pub enum Obligation {
    /// A position along an axis of a tensor lies below the dim.
    Access {
        tensor: Tensor,
        axis: usize,
        position: Size,
    },
    Rank(Tensor),
    /// A copy has as many elements as the result.
    Copy(Tensor),
    /// There is an element to clamp an index to.
    Clamp(Size),
    /// The loops and the store reach every element of the result.
    Coverage,
    /// The index type can count the tensor's elements.
    Count(Tensor),
    Arithmetic(Size),
}

impl Obligation {
    pub fn rule(&self) -> Rule {
        match self {
            Self::Access { .. } | Self::Rank(_) | Self::Copy(_) | Self::Clamp(_) => Rule::Bounds,
            Self::Coverage => Rule::Uninit,
            Self::Count(_) | Self::Arithmetic(_) => Rule::IntOverflow,
        }
    }

    pub fn describe(&self, index_bits: u32) -> String {
        let typed = |tensor: &Tensor| format!("{}{:?}", tensor.dtype, tensor.shape);
        match self {
            Self::Access { tensor, axis, position } => {
                format!("index {position} is inside axis {axis} of {}", typed(tensor))
            }
            Self::Rank(tensor) => format!("{} has one index for each axis", typed(tensor)),
            Self::Copy(tensor) => format!("{} has as many elements as the result", typed(tensor)),
            Self::Clamp(extent) => format!("an index is clamped to an axis of size {extent}, which is not empty"),
            Self::Coverage => "every element of the result is written".to_owned(),
            Self::Count(tensor) => format!("a {index_bits}-bit index reaches every element of {}", typed(tensor)),
            Self::Arithmetic(size) => format!("the index arithmetic {size} fits in {index_bits} bits"),
        }
    }
}

impl Nest {
    /// With `index_range`, the sizes of tensors and the arithmetic on positions must lie in it too.
    pub fn skeleton(&self, index_range: Option<Interval>) -> Skeleton {
        let mut builder =
            Builder { nest: self, index_range, obligations: Vec::new(), loops: 0, open: Vec::new(), covered: false };
        let tensors = || self.operands.iter().chain([&self.result]);
        // No tensor with a negative dim is ever made.
        let dims = tensors().flat_map(|tensor| tensor.shape.iter()).map(|dim| dim.at_least(0));
        let mut body = vec![Statement::Assume(Cond::all(dims))];
        for (tensor, range) in tensors().filter_map(|tensor| Some((tensor, index_range?))) {
            builder.assert(Obligation::Count(tensor.clone()), tensor.count().within(range), &mut body);
        }
        body.extend(builder.block(&self.body, true));
        builder.assert(Obligation::Coverage, builder.covered.into(), &mut body);
        Skeleton { program: Program { body }, obligations: builder.obligations }
    }
}

struct Builder<'a> {
    nest: &'a Nest,
    index_range: Option<Interval>,
    obligations: Vec<Obligation>,
    loops: usize,
    /// The loops around the present operation.
    open: Vec<(Symbol, Size)>,
    covered: bool,
}

impl Builder<'_> {
    /// `always` says that no branch lies between the block and the top of the nest.
    fn block(&mut self, ops: &[Op], always: bool) -> Vec<Statement> {
        let mut block = Vec::new();
        for op in ops {
            self.operands(op, &mut block);
            match op {
                Op::Loop { variable, extent, body } => {
                    let (id, counter) = (LoopId(self.loops), Size::from(variable.clone()));
                    self.loops += 1;
                    self.open.push((variable.clone(), extent.clone()));
                    let (body, step) =
                        (self.block(body, always), vec![Statement::Assign(variable.clone(), &counter + 1)]);
                    self.open.pop();
                    block.push(Statement::Assign(variable.clone(), Size::ZERO));
                    block.push(Statement::Loop { id, cond: counter.below(extent), body, step });
                    block.push(Statement::Havoc(variable.clone()));
                }
                Op::If(cond, then, otherwise) => {
                    block.push(Statement::If(cond.clone(), self.block(then, false), self.block(otherwise, false)));
                }
                Op::Bind(lookup, body) => {
                    if lookup.mode == LookupMode::Clamp {
                        self.assert(Obligation::Clamp(lookup.extent.clone()), lookup.extent.above(0), &mut block);
                    }
                    // That the data lies in range is the `index` obligation, and a run that breaks it ends.
                    let inside = Size::from(lookup.variable.clone()).indexes(&lookup.extent);
                    let havoc = Statement::Havoc(lookup.variable.clone());
                    block.extend([havoc.clone(), Statement::If(inside, self.block(body, false), Vec::new()), havoc]);
                }
                Op::Store(tensor, at, _) => {
                    self.access(tensor, at, &mut block);
                    self.covered |= always && *tensor == self.nest.result && self.sweeps(at);
                }
                Op::Copy(source) => {
                    self.assert(
                        Obligation::Copy(source.clone()),
                        source.count().equals(self.nest.result.count()),
                        &mut block,
                    );
                    self.covered |= always && self.open.is_empty();
                }
                Op::Local(..) => {}
            }
        }
        block
    }

    /// Whether each axis of the result is indexed by the variable of its own loop, whose extent is the dim.
    fn sweeps(&self, at: &[Size]) -> bool {
        let shape = &self.nest.result.shape;
        let mut axes = self.open.iter().zip(at).zip(shape.iter());
        (self.open.len(), at.len()) == (shape.len(), shape.len())
            && axes.all(|(((variable, extent), position), dim)| position.as_symbol() == Some(variable) && extent == dim)
    }

    fn operands(&mut self, op: &Op, block: &mut Vec<Statement>) {
        if let Some(value) = op.value() {
            value.visit(&mut |part| {
                if let Kind::Load(tensor, at) = part.kind() {
                    self.access(tensor, at, block);
                }
            });
        }
        let Some(range) = self.index_range else { return };
        let mut values = Vec::new();
        for size in op.sizes() {
            size.visit(&mut |atom| {
                if let Atom::Floor(dividend, _) = atom {
                    values.push(dividend);
                }
            });
            values.push(size);
        }
        // What does not depend on a position is worked out once, with the shapes, and not by the kernel.
        values.retain(|value| {
            value.as_symbol().is_none() && self.open.iter().any(|(counter, _)| value.mentions(counter))
        });
        let data = |value: &Size| op.value().is_some_and(|expr| holds_as_data(expr, value));
        for value in values.into_iter().filter(|value| !data(value)) {
            self.assert(Obligation::Arithmetic(value.clone()), value.within(range), block);
        }
    }

    fn access(&mut self, tensor: &Tensor, at: &[Size], block: &mut Vec<Statement>) {
        if at.len() != tensor.rank() {
            self.assert(Obligation::Rank(tensor.clone()), Cond::FALSE, block);
        }
        for (axis, (position, dim)) in at.iter().zip(tensor.shape.iter()).enumerate() {
            let obligation = Obligation::Access { tensor: tensor.clone(), axis, position: position.clone() };
            self.assert(obligation, position.indexes(dim), block);
        }
    }

    fn assert(&mut self, obligation: Obligation, cond: Cond, block: &mut Vec<Statement>) {
        block.push(Statement::Assert(CheckId(self.obligations.len()), cond));
        self.obligations.push(obligation);
    }
}

/// Whether the size is used as an `int64` value, whose arithmetic is not that of indices.
fn holds_as_data(expr: &Expr, size: &Size) -> bool {
    let mut found = false;
    expr.visit(&mut |part| found |= matches!(part.kind(), Kind::Size(other) if other == size));
    found
}
