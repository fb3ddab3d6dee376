//! A stage cut loose from its model: the sizes that it needs become parameters, with what it must know of them.

use std::collections::{BTreeMap, BTreeSet};

use tensorproof_domains::Interval;
use tensorproof_domains::size::{Atom, Cond, Facts, Size, Symbol};
use tensorproof_ir::Scalar;
use tensorproof_ir::program::LoopId;
use tensorproof_ir::stage::{Definition, Expr, Fold, FoldOp, Kind, Lookup, Scatter, Step, Tensor, TensorId};
use tensorproof_loops::fixpoint::solve;
use tensorproof_loops::nest::{Nest, Op};

use crate::schedule::is_inlined;
use crate::sizes::{Dims, Notation, UNMEASURED, is_range};
use crate::syntax::greatest;
use crate::{Job, Refusal, Result};

pub struct Closure {
    pub nest: Nest,
    /// The plan's tensor for each of the nest's operands.
    pub sources: Vec<TensorId>,
    /// What each element is, where the nest computes just that.
    pub expr: Option<Expr>,
    /// Each with its value in the model's dims.
    pub parameters: Vec<(Symbol, Size)>,
    /// Of the parameters and the dims.
    pub ranges: Vec<(Size, i128, i128)>,
    /// How the parameters are related, where their ranges do not make the nest safe.
    pub relations: Vec<Cond>,
    /// The most elements of each shape that varies in several dims.
    pub counts: Vec<(Vec<Size>, i128)>,
    pub invariants: BTreeMap<LoopId, Vec<Cond>>,
    pub notation: Notation,
}

impl Closure {
    pub fn of(job: &Job, dims: &Dims, step: &Step) -> Result<Self> {
        let mut cutter = Cutter { job, dims, derived: Vec::new(), lost: false };
        let step = cutter.step(step);
        let lowered = Nest::lower(&step).filter(|_| !cutter.lost);
        let (mut nest, sources) = lowered.ok_or_else(|| Refusal::new(UNMEASURED))?;
        let expr = match step.definition {
            Definition::Map(expr) => start_finite(&expr, &mut nest, &cutter).then_some(expr),
            _ => None,
        };
        let (invariants, notation) = (BTreeMap::new(), dims.notation.clone());
        let (parameters, ranges, relations, counts) = Default::default();
        let mut closure = Self { nest, sources, expr, parameters, ranges, relations, counts, invariants, notation };
        let symbols = closure.nest.parameters();
        if closure.prove(&cutter, symbols.iter().cloned()) {
            return Ok(closure);
        }
        let derived = cutter.derived.iter().filter(|(symbol, _)| symbols.contains(symbol));
        closure.relations = derived.map(|(symbol, value)| value.equals(symbol.clone())).collect();
        let related = |relations: &[Cond]| -> BTreeSet<_> {
            relations.iter().flat_map(Cond::symbols).chain(symbols.clone()).collect()
        };
        let given = dims.notation.facts.conditions_on(&related(&closure.relations));
        closure.relations.extend(given.into_iter().filter(|cond| !is_range(cond)));
        match closure.prove(&cutter, related(&closure.relations)) {
            true => Ok(closure),
            false => Err(Refusal::new("its loops are not proved safe from the contract alone")),
        }
    }

    /// Whether two stages can share one function.
    pub fn is_like(&self, other: &Self) -> bool {
        self.nest == other.nest
            && (&self.ranges, &self.relations, &self.counts) == (&other.ranges, &other.relations, &other.counts)
    }

    /// Takes the symbols as parameters, and infers the invariants under what the contract will require.
    fn prove(&mut self, cutter: &Cutter, symbols: impl IntoIterator<Item = Symbol>) -> bool {
        self.parameters = symbols.into_iter().map(|symbol| (symbol.clone(), cutter.in_dims(&symbol.into()))).collect();
        let bounds = |size: &Size| cutter.dims.notation.facts.bounds(&cutter.in_dims(size));
        let shapes = || self.nest.operands.iter().chain([&self.nest.result]).map(|tensor| &tensor.shape);
        let mut facts = Facts::default();
        (self.ranges, self.counts) = Default::default();
        let parameters = self.parameters.iter().map(|(symbol, _)| Size::from(symbol.clone()));
        for size in parameters.chain(shapes().flat_map(|shape| shape.iter().cloned())) {
            let range = bounds(&size);
            if let (Some(low), Some(high), false) = (range.low(), range.high(), facts.proves(&size.within(range))) {
                facts.assume(&size.within(range));
                self.ranges.push((size, low, high));
            }
        }
        for shape in shapes().filter(|shape| !Size::product(shape.iter()).is_linear()) {
            let count = bounds(&Size::product(shape.iter())).high().map(|most| (shape.to_vec(), most));
            self.counts.extend(count.filter(|count| !self.counts.contains(count)));
        }
        facts.assume(&Cond::all(self.relations.iter().cloned()));
        let mut solution = solve(&self.nest.skeleton(None).program, &facts);
        solution.invariants.values_mut().for_each(|conds| drop_implied(conds, &facts));
        self.nest.visit(&mut |op| {
            if let Op::Loop { variable, extent, .. } | Op::Bind(Lookup { variable, extent, .. }, _) = op {
                facts.restrict(
                    variable,
                    Interval::between(Some(0), facts.bounds(extent).high().map(|most| most.max(1))),
                );
            }
        });
        (self.invariants, self.notation) = (solution.invariants, self.notation.under(facts));
        solution.open.is_empty()
    }
}

/// Leaves `i <= n` without the `i <= 64` that follows from it.
fn drop_implied(conds: &mut Vec<Cond>, facts: &Facts) {
    for cond in conds.clone() {
        if facts.with(&Cond::all(conds.iter().filter(|other| **other != cond).cloned())).proves(&cond) {
            conds.retain(|other| *other != cond);
        }
    }
}

/// ACSL's reals have no infinity for a maximum to start from. Over finite terms, of which there is at least
/// one, the last finite number does as well. Says whether the nest now has no such start.
fn start_finite(expr: &Expr, nest: &mut Nest, cutter: &Cutter) -> bool {
    let Cutter { job, dims, .. } = cutter;
    let (mut extremes, mut possible) = (false, true);
    expr.visit(&mut |part| match part.kind() {
        Kind::Fold(fold) if matches!(fold.op, FoldOp::Max | FoldOp::Min) && part.dtype.is_float() => {
            let runs = |(_, extent): &(Symbol, Size)| dims.notation.facts.proves(&cutter.in_dims(extent).above(0));
            extremes = true;
            possible &= fold.inhabited || fold.guard == Cond::TRUE && fold.loops.iter().all(runs);
            possible &= matches!(fold.body.kind(), Kind::Load(tensor, _) if job.finite.contains(&tensor.id));
        }
        Kind::Fold(Fold { op: FoldOp::ArgMax { .. } | FoldOp::ArgMin { .. }, .. }) => possible = false,
        _ => possible &= part.as_literal().is_none_or(|value| value.to_f64().is_finite()),
    });
    if extremes && possible {
        limit_starts(&mut nest.body);
    }
    possible || !extremes
}

fn limit_starts(ops: &mut [Op]) {
    for op in ops {
        match op {
            Op::Loop { body, .. } | Op::Bind(_, body) => limit_starts(body),
            Op::If(_, then, otherwise) => [then, otherwise].into_iter().for_each(|block| limit_starts(block)),
            Op::Local(_, start) => {
                if let Some(infinity) = start.as_literal().map(Scalar::to_f64).filter(|value| value.is_infinite()) {
                    *start = start.like(greatest(start.dtype).copysign(infinity));
                }
            }
            Op::Store(..) | Op::Copy(_) => {}
        }
    }
}

/// Rewrites a stage over parameters, and with its one-element constants as literals.
struct Cutter<'a> {
    job: &'a Job<'a>,
    dims: &'a Dims,
    /// A parameter for each floor, minimum and maximum of the model's dims.
    derived: Vec<(Symbol, Size)>,
    lost: bool,
}

impl Cutter<'_> {
    fn in_dims(&self, size: &Size) -> Size {
        size.substitute(&|symbol| {
            self.derived.iter().find(|(derived, _)| derived == symbol).map(|(_, value)| value.clone())
        })
    }

    fn step(&mut self, step: &Step) -> Step {
        let tensor = self.tensor(&step.tensor);
        let definition = match &step.definition {
            Definition::Map(expr) => Definition::Map(self.expr(expr)),
            Definition::Scatter(scatter) => Definition::Scatter(Box::new(Scatter {
                base: self.tensor(&scatter.base),
                extents: scatter.extents.iter().map(|extent| self.size(extent)).collect(),
                lookups: scatter.lookups.iter().map(|lookup| self.lookup(lookup)).collect(),
                guard: scatter.guard.map_sizes(&mut |size| self.size(size)),
                at: scatter.at.iter().map(|position| self.size(position)).collect(),
                value: self.expr(&scatter.value),
                ..**scatter
            })),
            other => other.clone(),
        };
        Step { tensor, definition, node: step.node, contents: None }
    }

    fn lookup(&mut self, lookup: &Lookup) -> Lookup {
        Lookup { index: self.expr(&lookup.index), extent: self.size(&lookup.extent), ..lookup.clone() }
    }

    fn expr(&mut self, expr: &Expr) -> Expr {
        let with_sizes = expr.rebuild(&mut Expr::clone, &mut |size| self.size(size));
        match (expr.kind(), with_sizes.kind()) {
            (Kind::Load(tensor, _), Kind::Load(_, at)) => match &self.job.stages.plan[tensor.id] {
                step @ Step { definition: Definition::Constant(array), .. } if is_inlined(step) => {
                    Expr::literal(expr.dtype, array.get(0))
                }
                _ => self.tensor(tensor).at(at),
            },
            // The guard may have been decided, which leaves one side, whose sizes are still the model's.
            (Kind::Guard(cond, then, otherwise), _) => {
                Expr::guard(cond.map_sizes(&mut |size| self.size(size)), self.expr(then), self.expr(otherwise))
            }
            _ => with_sizes.rebuild(&mut |child| self.expr(child), &mut Size::clone),
        }
    }

    fn tensor(&mut self, tensor: &Tensor) -> Tensor {
        Tensor { shape: tensor.shape.iter().map(|dim| self.size(dim)).collect(), ..tensor.clone() }
    }

    fn size(&mut self, size: &Size) -> Size {
        let size = self.dims.translate(size);
        self.lost |= size.is_lost();
        size.rewrite(&mut |atom| {
            let value = Size::from(atom.clone());
            if matches!(atom, Atom::Symbol(_)) || value.symbols().iter().any(|symbol| symbol.name().is_none()) {
                return None;
            }
            let known = self.derived.iter().position(|(_, meaning)| *meaning == value).unwrap_or_else(|| {
                self.derived.push((Symbol::named(&format!("n{}", self.derived.len())), value));
                self.derived.len() - 1
            });
            Some(self.derived[known].0.clone().into())
        })
    }
}
