//! Bounds each tensor's distance from the same stages computed in real numbers.
//!
//! A finite bound also says that the real value lies in the tensor's range, as the computed one does. So
//! slopes are taken over ranges, and no bound exceeds a range's width. An infinite bound says nothing,
//! and whatever reads such a tensor gets one too.

mod expression;
mod scalar;
mod sums;

use rustc_hash::{FxHashMap, FxHashSet};
use tensorproof_domains::float::FloatRange;
use tensorproof_domains::grid::{Grid, Table};
use tensorproof_domains::size::{Facts, Size, Symbol};
use tensorproof_ir::stage::{Binary, Definition, Expr, Index, Plan, Scatter, Step, Tensor, TensorId};
use tensorproof_limits::Deadline;

use self::scalar::Error;
use self::sums::Reach;
use crate::evaluate::{Evaluator, MOST_CELLS, Variable};
use crate::syntax::reshaped_index;
use crate::{Content, Values};

/// What rounding does to a tensor's worst element.
#[derive(Clone, Copy, Default, Debug)]
pub struct Rounding {
    pub total: f64,
    /// The bound if the operands of its top-level node were exact.
    pub local: f64,
    /// Whether its stage subtracts inexact numbers that are far larger than their difference.
    pub cancels: bool,
}

impl Values {
    /// One bound for each step. `proved` has bounds from elsewhere, which hold however few operations round.
    pub fn rounding(
        &self,
        plan: &Plan,
        facts: &Facts,
        proved: &FxHashMap<TensorId, f64>,
        deadline: &Deadline,
    ) -> Vec<Rounding> {
        let deciding = self.deciding(plan);
        let mut pass = Pass {
            ranges: Evaluator::new(self, plan, facts),
            errors: FxHashMap::default(),
            sums: FxHashMap::default(),
            top: None,
            cancels: false,
        };
        let (mut bounds, mut may_diverge) = (Vec::new(), false);
        for step in &plan.steps {
            let id = step.tensor.id;
            (pass.top, pass.cancels) = (top_of(plan, id), false);
            let is_given = matches!(step.definition, Definition::Constant(_) | Definition::Input(_));
            let mut errors = match () {
                () if is_given => Grid::uniform(Error::NONE),
                () if deadline.has_passed() => Grid::uniform(Error::UNKNOWN),
                () => pass.step(step),
            };
            // Exact contents are those of the computed run, so the real value may lie outside their table.
            if may_diverge && !is_given || step.contents.is_some() && worst(&errors).total > 0.0 {
                errors = errors.map(|error| Error { total: f64::INFINITY, ..error });
            }
            if let Some(&most) = proved.get(&id) {
                // Where no bound is known here, the real value may lie outside the range.
                let capped = |error: Error| error.with(error, |bound, _| bound.min(most));
                errors = errors.map(|error| if error.total.is_finite() { capped(error) } else { error });
            }
            let Error { total, local } = worst(&errors);
            if total > 0.0 {
                may_diverge |= deciding.contains(&id);
                let table = |part: fn(Error) -> f64| errors.map(|error| FloatRange::point(part(error))).compacted();
                pass.errors.insert(id, [table(|error| error.total), table(|error| error.local)]);
            }
            bounds.push(Rounding { total, local, cancels: pass.cancels });
        }
        bounds
    }

    /// The tensors whose values shape the plan itself. If one is inexact, the real run may take other stages.
    fn deciding(&self, plan: &Plan) -> FxHashSet<TensorId> {
        let folded = plan.nodes.iter().filter(|node| !node.steps.is_empty()).flat_map(|node| {
            node.inputs.iter().filter(|input| {
                let entry = &self.entries[input.0];
                entry.constant && !entry.readers.iter().any(|reader| node.steps.contains(&reader.0))
            })
        });
        plan.observed.iter().chain(folded).copied().collect()
    }
}

struct Pass<'a> {
    ranges: Evaluator<'a>,
    /// The total and the local errors of each inexact tensor, as tables, so that they load as ranges do.
    errors: FxHashMap<TensorId, [Table; 2]>,
    /// The tensors that are sums.
    sums: FxHashMap<TensorId, Reach>,
    /// The top-level node of the step at hand.
    top: Option<usize>,
    cancels: bool,
}

impl Pass<'_> {
    fn step(&mut self, step: &Step) -> Grid<Error> {
        let (tensor, here) = (&step.tensor, Index::new(step.tensor.rank()));
        if !matches!(self.ranges.values.entries[tensor.id.0].content, Content::Table(_)) {
            return Grid::uniform(Error::NONE);
        }
        match &step.definition {
            Definition::Map(expr) => self.map(step, expr),
            Definition::Lemma { of, .. } => self.map(step, &of.at(&here)),
            Definition::Reshape(of) => match reshaped_index(&tensor.shape, &of.shape, &here) {
                Some(index) => self.map(step, &of.at(&index)),
                None => Grid::uniform(self.worst_of(of)),
            },
            Definition::Scatter(scatter) => Grid::uniform(self.scatter(step, scatter)),
            Definition::Drawn(sources) => Grid::uniform(
                sources.iter().map(|source| self.worst_of(source)).reduce(Error::max).unwrap_or(Error::UNKNOWN),
            ),
            _ => Grid::uniform(Error::UNKNOWN),
        }
    }

    fn map(&mut self, step: &Step, expr: &Expr) -> Grid<Error> {
        let element = step.tensor.at(&Index::new(step.tensor.rank()));
        self.within(&step.loops(), &[expr, &element], MOST_CELLS, |this| {
            // The stored table is the sharpest, but that of integers may be narrowed to their contents.
            let result = this.ranges.table(if expr.dtype.is_float() { &element } else { expr });
            let (errors, reach) = this.bounded(expr, Some(result.clone()));
            this.sums.extend(reach.map(|reach| (step.tensor.id, reach)));
            let Some(drift) = this.ranges.drift(step, expr, &result) else { return errors };
            errors.zip(&drift.zip(&result, |drift, result| (drift.distance, result)), |error, (drift, result)| {
                error.through(scalar::width(result), |error| error + drift)
            })
        })
    }

    fn scatter(&mut self, step: &Step, scatter: &Scatter) -> Error {
        let (misplaced, written) = self.within(&step.loops(), &step.definition.expressions(), MOST_CELLS, |this| {
            let mut misplaced = Error::NONE;
            for lookup in &scatter.lookups {
                misplaced = misplaced.max(worst(&this.error(&lookup.index)));
                this.ranges.bind(lookup);
            }
            (misplaced, worst(&this.error(&scatter.value)))
        });
        let dtype = step.tensor.dtype;
        let rounds = dtype.is_float() && !matches!(scatter.combine, None | Some(Binary::Min | Binary::Max));
        let operands = written.max(self.worst_of(&scatter.base)).max(misplaced.unknown_unless_exact());
        let width = scalar::width(self.ranges.hull_of(&step.tensor));
        operands.through(width, |error| match scatter.combine {
            _ if rounds => f64::INFINITY,
            Some(_) if !dtype.is_float() => scalar::jump(error),
            _ => error,
        })
    }

    fn load(&mut self, tensor: &Tensor, load: &Expr) -> Grid<Error> {
        let Some([total, local]) = self.errors.get(&tensor.id).cloned() else { return Grid::uniform(Error::NONE) };
        let local =
            if self.is_local(tensor) { self.read(tensor, load, local) } else { Table::uniform(FloatRange::ZERO) };
        self.read(tensor, load, total)
            .zip(&local, |total, local| Error { total: total.magnitude(), local: local.magnitude() })
    }

    /// What the load gives if the tensor has this table.
    fn read(&mut self, tensor: &Tensor, load: &Expr, table: Table) -> Table {
        self.ranges.assumed.tables.insert(tensor.id, table);
        let read = self.ranges.load(load);
        self.ranges.assumed.tables.clear();
        read
    }

    fn worst_of(&self, tensor: &Tensor) -> Error {
        self.errors.get(&tensor.id).map_or(Error::NONE, |[total, local]| Error {
            total: total.hull().magnitude(),
            local: if self.is_local(tensor) { local.hull().magnitude() } else { 0.0 },
        })
    }

    fn is_local(&self, tensor: &Tensor) -> bool {
        top_of(self.ranges.plan, tensor.id) == self.top
    }

    /// Runs inside the loops, with the variables that the ranges would track.
    fn within<T>(
        &mut self,
        loops: &[(Symbol, Size)],
        exprs: &[&Expr],
        budget: usize,
        run: impl FnOnce(&mut Self) -> T,
    ) -> T {
        let inner = self.ranges.within(loops, exprs, budget, |ranges| ranges.scope.clone());
        self.in_scope(inner, run)
    }

    fn in_scope<T>(&mut self, scope: Vec<Variable>, run: impl FnOnce(&mut Self) -> T) -> T {
        let outer = std::mem::replace(&mut self.ranges.scope, scope);
        let result = run(self);
        self.ranges.scope = outer;
        result
    }
}

fn top_of(plan: &Plan, id: TensorId) -> Option<usize> {
    plan[id].node.map(|node| plan.nodes[node].top)
}

fn worst(errors: &Grid<Error>) -> Error {
    errors.cells().iter().copied().fold(Error::NONE, Error::max)
}
