//! From a stage to its loop nest.

use tensorproof_domains::size::{Cond, Size, Symbol};
use tensorproof_ir::stage::{Binary, Definition, Expr, Fold, FoldOp, Kind, Lookup, Scatter, Step, Tensor, TensorId};
use tensorproof_ir::{DType, Scalar};

use super::{Nest, Op};

impl Nest {
    /// The nest of a step that computes its tensor, and the plan's tensor for each of the nest's operands.
    pub fn lower(step: &Step) -> Option<(Self, Vec<TensorId>)> {
        let result = Tensor { id: TensorId(0), ..step.tensor.clone() };
        let mut lowering = Lowering { operands: Vec::new(), sources: Vec::new(), tensors: 1 };
        let body = match &step.definition {
            Definition::Map(expr) => {
                let (loops, mut body) = (step.loops(), Vec::new());
                let value = lowering.value(expr, &mut body);
                body.push(Op::Store(result.clone(), positions(&loops), value));
                within(&loops, body)
            }
            Definition::Reshape(of) => vec![Op::Copy(lowering.operand(of))],
            Definition::Scatter(scatter) => {
                let copy = Op::Copy(lowering.operand(&scatter.base));
                [vec![copy], within(&step.loops(), lowering.scatter(scatter, &scatter.lookups, &result))].concat()
            }
            _ => return None,
        };
        Some((Self { result, operands: lowering.operands, body }, lowering.sources))
    }
}

struct Lowering {
    operands: Vec<Tensor>,
    sources: Vec<TensorId>,
    tensors: usize,
}

impl Lowering {
    /// Adds to the block what must run before the expression that it gives.
    fn value(&mut self, expr: &Expr, block: &mut Vec<Op>) -> Expr {
        match expr.kind() {
            Kind::Load(tensor, at) => Expr::new(expr.dtype, Kind::Load(self.operand(tensor), at.clone())),
            Kind::Guard(cond, then, otherwise) => {
                // Padding reads best as a default that the other side overwrites.
                let default = otherwise.as_literal().map(|_| otherwise.clone());
                let local = self.local(default.clone().unwrap_or_else(|| expr.like(0.0)), block);
                let then = self.stored(&local, then);
                let otherwise = if default.is_some() { Vec::new() } else { self.stored(&local, otherwise) };
                block.push(Op::If(cond.clone(), then, otherwise));
                local.at(&[])
            }
            Kind::Lookup(lookup, body) => {
                let (lookup, local) = (self.lookup(lookup, block), self.local(expr.like(0.0), block));
                block.push(Op::Bind(lookup, self.stored(&local, body)));
                local.at(&[])
            }
            Kind::Fold(fold) => self.fold(fold, block),
            _ => expr.rebuild(&mut |child| self.value(child, block), &mut Size::clone),
        }
    }

    fn fold(&mut self, fold: &Fold, block: &mut Vec<Op>) -> Expr {
        let dtype = fold.body.dtype;
        let (start, op) = match fold.op {
            FoldOp::Sum | FoldOp::Mean => (Expr::number(dtype.widened(), 0.0), Binary::Add),
            FoldOp::Product => (Expr::number(dtype.widened(), 1.0), Binary::Mul),
            FoldOp::Max | FoldOp::ArgMax { .. } => (extreme(dtype, false), Binary::Max),
            FoldOp::Min | FoldOp::ArgMin { .. } => (extreme(dtype, true), Binary::Min),
        };
        let (total, mut body) = (self.local(start, block), Vec::new());
        let (so_far, mut term) = (total.at(&[]), self.value(&fold.body, &mut body).cast(total.dtype));
        let whole = match fold.op {
            FoldOp::ArgMax { last } | FoldOp::ArgMin { last } => {
                term = self.local(term, &mut body).at(&[]);
                let place = self.local(Expr::number(DType::I64, -1.0), block);
                let (lesser, greater) = if op == Binary::Max { (&so_far, &term) } else { (&term, &so_far) };
                let wins = if last { lesser.less_equal(greater) } else { lesser.less(greater) };
                let here =
                    fold.loops.iter().fold(Size::ZERO, |flat, (counter, extent)| flat * extent + counter.clone());
                let taken = wins.or(place.at(&[]).less(0.0)).select(Expr::size(here), place.at(&[]));
                body.push(Op::Store(place.clone(), Vec::new(), taken));
                place.at(&[])
            }
            FoldOp::Mean if fold.guard == Cond::TRUE => {
                let count = Size::product(fold.loops.iter().map(|(_, extent)| extent));
                (&so_far / Expr::size(count).cast(total.dtype)).cast(dtype)
            }
            FoldOp::Mean => {
                let count = self.local(so_far.like(0.0), block);
                body.push(Op::Store(count.clone(), Vec::new(), count.at(&[]) + 1.0));
                (&so_far / count.at(&[])).cast(dtype)
            }
            _ => so_far.cast(dtype),
        };
        body.push(Op::Store(total, Vec::new(), so_far.binary(op, term)));
        block.extend(guarded_within(&fold.loops, &fold.guard, body));
        whole
    }

    fn scatter(&mut self, scatter: &Scatter, lookups: &[Lookup], result: &Tensor) -> Vec<Op> {
        let mut block = Vec::new();
        if let Some((lookup, inner)) = lookups.split_first() {
            let lookup = self.lookup(lookup, &mut block);
            block.push(Op::Bind(lookup, self.scatter(scatter, inner, result)));
            return block;
        }
        let value = self.value(&scatter.value, &mut block);
        let value = scatter.combine.map_or(value.clone(), |op| result.at(&scatter.at).binary(op, value));
        block.push(Op::Store(result.clone(), scatter.at.clone(), value));
        guarded_within(&[], &scatter.guard, block)
    }

    fn lookup(&mut self, lookup: &Lookup, block: &mut Vec<Op>) -> Lookup {
        Lookup { index: self.value(&lookup.index, block), ..lookup.clone() }
    }

    fn stored(&mut self, local: &Tensor, expr: &Expr) -> Vec<Op> {
        let mut block = Vec::new();
        let value = self.value(expr, &mut block);
        block.push(Op::Store(local.clone(), Vec::new(), value));
        block
    }

    fn local(&mut self, value: Expr, block: &mut Vec<Op>) -> Tensor {
        let local = Tensor { id: self.next_id(), dtype: value.dtype, shape: [].into() };
        block.push(Op::Local(local.clone(), value));
        local
    }

    fn operand(&mut self, tensor: &Tensor) -> Tensor {
        if let Some(position) = self.sources.iter().position(|source| *source == tensor.id) {
            return self.operands[position].clone();
        }
        let operand = Tensor { id: self.next_id(), ..tensor.clone() };
        self.sources.push(tensor.id);
        self.operands.push(operand.clone());
        operand
    }

    fn next_id(&mut self) -> TensorId {
        self.tensors += 1;
        TensorId(self.tensors - 1)
    }
}

fn extreme(dtype: DType, greatest: bool) -> Expr {
    match dtype.limits().and_then(|limits| if greatest { limits.high() } else { limits.low() }) {
        Some(end) => Expr::literal(dtype, Scalar::Int(end)),
        None => Expr::number(dtype, if greatest { f64::INFINITY } else { f64::NEG_INFINITY }),
    }
}

fn positions(loops: &[(Symbol, Size)]) -> Vec<Size> {
    loops.iter().map(|(variable, _)| variable.clone().into()).collect()
}

fn within(loops: &[(Symbol, Size)], body: Vec<Op>) -> Vec<Op> {
    guarded_within(loops, &Cond::TRUE, body)
}

fn guarded_within(loops: &[(Symbol, Size)], guard: &Cond, body: Vec<Op>) -> Vec<Op> {
    let body = if *guard == Cond::TRUE { body } else { vec![Op::If(guard.clone(), body, Vec::new())] };
    loops.iter().rev().fold(body, |body, (variable, extent)| {
        vec![Op::Loop { variable: variable.clone(), extent: extent.clone(), body }]
    })
}
