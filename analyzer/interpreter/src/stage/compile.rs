//! Turns expressions into instructions, with every name resolved to a slot.

use tensorproof_domains::size::{Cond, Size};
use tensorproof_ir::stage::{
    Binary, CastMode, Distribution, Expr, Fold, FoldOp, Kind, Literal, Lookup, LookupMode, TensorId, Unary,
};
use tensorproof_ir::{Array, DType, Rule, Scalar};

use super::Operands;
use super::points::{Formula, Loop, Test, number_of};
use crate::{Fault, Settings};

/// Acts on a whole row of points at once.
pub struct Instruction {
    /// The type that its result is rounded to, which inside a sum may be wider than the expression's.
    pub dtype: DType,
    pub op: Op,
}

pub enum Op {
    Literal(Scalar),
    Position(Formula),
    Load(usize, Vec<Formula>),
    Unary(Unary, Box<Instruction>),
    Binary(Binary, Box<[Instruction; 2]>),
    Cast(CastMode, Box<Instruction>),
    Select(Box<[Instruction; 3]>),
    Guard(Test, Box<[Instruction; 2]>),
    Fold(Box<Reduction>),
    Lookup(Box<Binding>, Box<Instruction>),
    /// A function of the seed and of the variables in scope, so that it can be computed again.
    Random(Distribution, Vec<usize>),
}

pub struct Reduction {
    pub op: FoldOp,
    pub loops: Vec<(usize, Formula)>,
    pub guard: Test,
    pub body: Instruction,
    pub inhabited: bool,
    /// The type that terms are combined in.
    pub carried: DType,
    /// The variables from outside on which it depends.
    pub free: Vec<usize>,
    /// A variable of its own, which holds the outer lane that each term belongs to.
    pub owner: usize,
}

pub struct Binding {
    pub variable: usize,
    pub index: Instruction,
    pub extent: Formula,
    pub mode: LookupMode,
}

pub struct Compiler<'a> {
    operands: &'a Operands<'a>,
    settings: &'a Settings,
    pub tensors: Vec<TensorId>,
    pub arrays: Vec<Array>,
    /// One more than the highest variable's number.
    pub variables: usize,
    scope: Vec<usize>,
    /// Every use of a variable so far.
    uses: Vec<usize>,
    /// Whether narrow floats are carried in `float32` here.
    pub carrying: bool,
}

impl<'a> Compiler<'a> {
    /// `bound` is above the number of every variable in the expressions to come.
    pub fn new(loops: &[Loop], bound: usize, operands: &'a Operands<'a>, settings: &'a Settings) -> Self {
        let scope: Vec<_> = loops.iter().map(|(variable, _)| *variable).collect();
        let variables = scope.iter().map(|variable| variable + 1).fold(bound, usize::max);
        let (tensors, arrays, uses) = Default::default();
        Self { operands, settings, tensors, arrays, variables, scope, uses, carrying: false }
    }

    pub fn instruction(&mut self, expr: &Expr) -> Result<Instruction, Fault> {
        let op = match expr.kind() {
            Kind::Literal(Literal(value)) => Op::Literal(*value),
            Kind::Size(size) => match size.as_constant() {
                // The cast reports a size that does not fit.
                Some(value) => {
                    let literal = Instruction { dtype: DType::I64, op: Op::Literal(Scalar::Int(value)) };
                    Op::Cast(CastMode::Plain, Box::new(literal))
                }
                None => Op::Position(self.formula(size)?),
            },
            Kind::Load(tensor, index) => {
                let slot = self.slot(tensor.id);
                let array = &self.arrays[slot];
                if array.dtype() != tensor.dtype || array.shape().len() != index.len() {
                    let message = format!("an operand is not a {} tensor of rank {}", tensor.dtype, index.len());
                    return Err(Fault { rule: Rule::Shape, message });
                }
                let op = Op::Load(slot, index.iter().map(|size| self.formula(size)).collect::<Result<_, _>>()?);
                return Ok(Instruction { dtype: expr.dtype, op });
            }
            Kind::Unary(op, a) => Op::Unary(*op, Box::new(self.instruction(a)?)),
            Kind::Binary(op, a, b) => Op::Binary(*op, Box::new([self.instruction(a)?, self.instruction(b)?])),
            Kind::Cast(mode, a) => {
                let carrying = self.carrying;
                self.carrying &= *mode != CastMode::Bits;
                let op = Op::Cast(*mode, Box::new(self.instruction(a)?));
                self.carrying = carrying;
                return Ok(Instruction { dtype: expr.dtype, op });
            }
            Kind::Select(cond, a, b) => {
                Op::Select(Box::new([self.instruction(cond)?, self.instruction(a)?, self.instruction(b)?]))
            }
            Kind::Guard(cond, a, b) => {
                Op::Guard(self.test(cond)?, Box::new([self.instruction(a)?, self.instruction(b)?]))
            }
            Kind::Fold(fold) => Op::Fold(Box::new(self.reduction(fold)?)),
            Kind::Lookup(lookup, body) => {
                let op = Op::Lookup(Box::new(self.bind(lookup)?), Box::new(self.instruction(body)?));
                self.scope.pop();
                op
            }
            Kind::Random(distribution) => {
                self.uses.extend(&self.scope);
                Op::Random(*distribution, self.scope.clone())
            }
        };
        Ok(Instruction { dtype: if self.carrying { expr.dtype.widened() } else { expr.dtype }, op })
    }

    fn reduction(&mut self, fold: &Fold) -> Result<Reduction, Fault> {
        let (depth, first_use, carrying) = (self.scope.len(), self.uses.len(), self.carrying);
        let mut loops = Vec::new();
        for (variable, extent) in &fold.loops {
            loops.push((number_of(variable)?, self.formula(extent)?));
        }
        self.scope.extend(loops.iter().map(|(variable, _)| variable));
        let accumulates = matches!(fold.op, FoldOp::Sum | FoldOp::Mean | FoldOp::Product);
        self.carrying |= accumulates && !self.settings.target.native_accumulation;
        // As in a fused multiply-add, a product is then neither rounded nor too large.
        let body = match fold.body.kind() {
            Kind::Binary(Binary::Mul, a, b)
                if a.dtype.is_float() && self.carrying && self.settings.rounds_otherwise =>
            {
                a.cast(DType::F64) * b.cast(DType::F64)
            }
            _ => fold.body.clone(),
        };
        let (guard, body) = (self.test(&fold.guard)?, self.instruction(&body)?);
        let carried = match body.dtype {
            dtype if dtype.is_float() && self.carrying && self.settings.rounds_otherwise => DType::F64,
            dtype if self.carrying => dtype.widened(),
            dtype => dtype,
        };
        self.carrying = carrying;
        self.scope.truncate(depth);
        let free = self.scope.iter().copied().filter(|variable| self.uses[first_use..].contains(variable)).collect();
        self.variables += 1;
        Ok(Reduction {
            op: fold.op,
            loops,
            guard,
            body,
            inhabited: fold.inhabited,
            carried,
            free,
            owner: self.variables - 1,
        })
    }

    /// Brings the lookup's variable into scope.
    pub fn bind(&mut self, lookup: &Lookup) -> Result<Binding, Fault> {
        let (index, extent) = (self.instruction(&lookup.index)?, self.formula(&lookup.extent)?);
        let variable = number_of(&lookup.variable)?;
        self.scope.push(variable);
        Ok(Binding { variable, index, extent, mode: lookup.mode })
    }

    pub fn formula(&mut self, size: &Size) -> Result<Formula, Fault> {
        self.note_uses(size)?;
        Formula::new(size)
    }

    pub fn test(&mut self, cond: &Cond) -> Result<Test, Fault> {
        cond.sizes().into_iter().try_for_each(|size| self.note_uses(size))?;
        Test::new(cond)
    }

    pub fn slot(&mut self, id: TensorId) -> usize {
        self.tensors.iter().position(|known| *known == id).unwrap_or_else(|| {
            self.tensors.push(id);
            self.arrays.push((self.operands)(id));
            self.tensors.len() - 1
        })
    }

    fn note_uses(&mut self, size: &Size) -> Result<(), Fault> {
        for symbol in size.symbols() {
            let variable = number_of(&symbol)?;
            if !self.scope.contains(&variable) {
                return Err(Fault::limit(format!("the variable {symbol} is used outside its loop")));
            }
            self.uses.push(variable);
        }
        Ok(())
    }
}

/// One more than the highest number of a variable that the expression binds.
pub fn variable_bound(expr: &Expr) -> usize {
    let mut bound = 0;
    let mut note = |symbol| bound = bound.max(number_of(symbol).map_or(0, |number| number + 1));
    expr.visit(&mut |part| match part.kind() {
        Kind::Fold(fold) => fold.loops.iter().for_each(|(variable, _)| note(variable)),
        Kind::Lookup(lookup, _) => note(&lookup.variable),
        _ => {}
    });
    bound
}
