//! Derives one step's entry from those before it.

use std::sync::OnceLock;

use tensorproof_domains::float::FloatRange;
use tensorproof_domains::grid::{Axis, Table, volume};
use tensorproof_domains::size::{Facts, Size};
use tensorproof_domains::{Interval, Lattice};
use tensorproof_ir::stage::{Binary, Definition, Expr, Index, Kind, Plan, Scatter, Step, Tensor, TensorId};
use tensorproof_ir::{Array, DType, Scalar};

use crate::evaluate::{Evaluator, MOST_CELLS, MOST_CHANNELS, product, sum};
use crate::primitive::{anything, of_scalar, stored, wrap};
use crate::rewrites::Affine;
use crate::syntax::reshaped_index;
use crate::{Check, Content, Entry, Values, integers, relations};

/// How many rearrangements of weights may be stacked before one gets a table of its own.
const DEEPEST_VIEW: usize = 8;

impl Values {
    /// Derives the next step, and gives the obligations of its lookups and its integer arithmetic.
    pub fn derive(&mut self, plan: &Plan, id: TensorId, facts: &Facts) -> Vec<Check> {
        self.truncate(id.0);
        let (entry, checks) = self.entry(plan, id, facts);
        self.push(id, entry);
        checks
    }

    /// Derives the last step again, knowing the elements of an operand. Those may hold only where this step runs, so
    /// the operand's own entry stays as it is.
    pub fn derive_given(
        &mut self,
        plan: &Plan,
        id: TensorId,
        facts: &Facts,
        (operand, elements): (TensorId, Array),
    ) -> Vec<Check> {
        self.truncate(id.0);
        let (content, hull) = (Content::Stored(elements), OnceLock::new());
        let given = Entry { content, hull, bounds: None, ..self.entries[operand.0].clone() };
        let derived = std::mem::replace(&mut self.entries[operand.0], given);
        let (entry, checks) = self.entry(plan, id, facts);
        self.entries[operand.0] = derived;
        self.push(id, entry);
        checks
    }

    fn push(&mut self, id: TensorId, entry: Entry) {
        entry.operands.iter().for_each(|operand| self.entries[operand.0].readers.push(id));
        self.entries.push(entry);
    }

    pub(crate) fn entry(&self, plan: &Plan, id: TensorId, facts: &Facts) -> (Entry, Vec<Check>) {
        let step = &plan[id];
        let mut evaluator = Evaluator::new(self, plan, facts);
        let content = self.weights(step).unwrap_or_else(|| Content::Table(evaluator.step(step)));
        let mut entry = Entry::new(content);
        let operands = step.definition.operands();
        entry.operands = operands.iter().map(|operand| operand.id).collect();
        entry.constant = self.is_constant(step, &entry.operands);
        entry.affine = Affine::of(self, step);
        entry.links = relations::Links::of(self, step, operands);
        let Content::Table(table) = &mut entry.content else { return (entry, Vec::new()) };
        if let Some(exact) = step.contents.as_deref().and_then(|contents| contents_table(step, contents, facts)) {
            *table = exact;
        }
        let (bounds, checks) = integers::examine(&mut evaluator, step, table.hull());
        if let Some(bounds) = &bounds {
            let numeric = FloatRange::from(bounds.interval(facts));
            if !table.hull().leq(&numeric) {
                *table = table.map(|cell| cell.meet(&numeric));
            }
        }
        (Entry { bounds, ..entry }, checks)
    }

    /// The content of a step that only holds or rearranges weights.
    fn weights(&self, step: &Step) -> Option<Content> {
        let source = match &step.definition {
            Definition::Constant(array) => return Some(Content::Stored(array.clone())),
            Definition::Reshape(of) => of,
            Definition::Map(expr) => match expr.kind() {
                Kind::Load(of, _) => of,
                _ => return None,
            },
            _ => return None,
        };
        let reshaped = |array: &Array| array.reshaped(step.tensor.fixed_shape()?);
        match (&self.entries[source.id.0].content, &step.definition) {
            (Content::Stored(array), Definition::Reshape(_)) if step.tensor.fixed_shape().is_some() => {
                reshaped(array).map(Content::Stored)
            }
            // A slice of integers may be positions, whose bounds depend on which are taken.
            _ if !source.dtype.is_float() && source.dtype.bits() > 16 => None,
            (Content::Stored(array), _) if array.len() > MOST_CELLS => Some(Content::View { of: source.id, depth: 1 }),
            (&Content::View { of, depth }, _) if depth < DEEPEST_VIEW => Some(Content::View { of, depth: depth + 1 }),
            _ => None,
        }
    }

    fn is_constant(&self, step: &Step, operands: &[TensorId]) -> bool {
        let from_constants = || operands.iter().all(|operand| self.entries[operand.0].constant);
        let varies = |part: &Expr| matches!(part.kind(), Kind::Random(_) | Kind::Size(_));
        match &step.definition {
            Definition::Constant(_) => true,
            Definition::Map(expr) => from_constants() && !expr.contains(varies),
            Definition::Reshape(_) | Definition::Lemma { .. } => from_constants(),
            _ => false,
        }
    }
}

impl Evaluator<'_> {
    /// The table of a step, from the tables of its operands.
    pub fn step(&mut self, step: &Step) -> Table {
        let Step { tensor, definition, .. } = step;
        let (here, loops) = (Index::new(tensor.rank()), step.loops());
        let table = match definition {
            Definition::Constant(array) => Table::uniform(self.values.cache.hull(array)),
            Definition::Map(expr) if self.widens_quantised_weights(step, expr) => {
                self.within_tracking(&loops, &[], |this| this.stage(step, expr))
            }
            Definition::Map(expr) => self.within(&loops, &[expr], MOST_CELLS, |this| {
                let written = this.stage(step, expr);
                this.in_either_form(step, expr, written)
            }),
            Definition::Reshape(of) => match reshaped_index(&tensor.shape, &of.shape, &here) {
                Some(index) => {
                    let load = of.at(&index);
                    self.within(&loops, &[&load], MOST_CELLS, |this| this.table(&load))
                }
                None => Table::uniform(self.hull_of(of)),
            },
            Definition::Lemma { of, low, high } => {
                let load = of.at(&here);
                self.within(&loops, &[&load, low, high], MOST_CELLS, |this| {
                    this.table(&load)
                        .zip(&this.between(low, high), |value, ends| value.restricted(ends.low(), ends.high()))
                })
            }
            Definition::Between(low, high) => self.within(&loops, &[low, high], MOST_CELLS, |this| {
                // Ends that cross would leave no value, and whatever reads the tensor would be proved of nothing.
                let has_values =
                    tensor.dtype.is_float() && [low, high].iter().all(|end| !this.range_of(end).is_bottom());
                let any = anything(tensor.dtype);
                this.between(low, high).map(|cell| if has_values && cell.is_bottom() { any } else { cell.meet(&any) })
            }),
            Definition::Scatter(scatter) => self.scatter(step, scatter),
            Definition::Drawn(sources) => {
                Table::uniform(sources.iter().fold(FloatRange::EMPTY, |hull, source| hull.join(&self.hull_of(source))))
            }
            Definition::Input(name) => match self.values.contract.inputs.get(name) {
                Some(entry) if entry.value.may_be_nan => {
                    self.input(tensor, name).map(|cell| cell.join(&FloatRange::NAN))
                }
                _ => self.input(tensor, name),
            },
            Definition::Unknown => Table::uniform(anything(tensor.dtype)),
        };
        table.compacted()
    }

    /// Such integers go into a product, which reads the bytes themselves, so a range for each channel would serve nothing.
    fn widens_quantised_weights(&self, step: &Step, expr: &Expr) -> bool {
        let is_stored = |of: &Tensor| matches!(self.values.entries[of.id.0].content, Content::Stored(_));
        let is_other = |part: &Expr| match part.kind() {
            Kind::Load(of, _) => of.dtype.bits() != 8 || !is_stored(of),
            kind => !matches!(kind, Kind::Cast(..) | Kind::Binary(Binary::Sub, ..)),
        };
        step.tensor.dtype == DType::I32 && !expr.contains(is_other) && step.tensor.count().as_usize() > Some(MOST_CELLS)
    }

    /// An end that may be NaN bounds nothing.
    fn between(&mut self, low: &Expr, high: &Expr) -> Table {
        self.table(low).zip(&self.table(high), |low, high| {
            let end = |end: FloatRange, value: f64| if end.nan { f64::NAN } else { value };
            let mut range = FloatRange::new(end(low, low.low()), end(high, high.high()));
            range.nan = low.nan || high.nan;
            range
        })
    }

    fn scatter(&mut self, step: &Step, scatter: &Scatter) -> Table {
        let Scatter { base, extents, lookups, value, combine, .. } = scatter;
        let (written, count) = self.within(&step.loops(), &step.definition.expressions(), MOST_CELLS, |this| {
            let depth = this.scope.len();
            lookups.iter().for_each(|lookup| this.bind(lookup));
            let written = this.table(value).hull();
            this.scope.truncate(depth);
            (written, this.count(extents.iter()).hull().join(&Interval::point(0)))
        });
        let (dtype, load) = (base.dtype, base.at(&Index::new(base.rank())));
        let axes: Vec<_> = (0..).map(tensorproof_ir::stage::axis_variable).zip(base.shape.iter().cloned()).collect();
        let kept = self.within(&axes, &[&load], MOST_CELLS, |this| this.table(&load));
        let exact = kept.map(|old| {
            let groups = [(old, Interval::point(1)), (written, count)];
            match combine {
                None | Some(Binary::Min | Binary::Max) => old.join(&written),
                // Each write is stored, so nothing is carried in a wider type.
                Some(Binary::Add) => stored(dtype, sum(dtype, self.storage(dtype), &groups)),
                Some(Binary::Mul) => stored(dtype, product(dtype, self.storage(dtype), &groups)),
                Some(_) => anything(dtype),
            }
        });
        self.combined = exact.hull();
        dtype.limits().map_or(exact.clone(), |limits| exact.map(|cell| wrap(limits, cell)))
    }

    fn input(&self, tensor: &Tensor, name: &str) -> Table {
        let mut hull = anything(tensor.dtype);
        if tensor.dtype.is_float() {
            hull = hull.finite_part();
        }
        let Some(spec) = self.values.contract.inputs.get(name).map(|entry| &entry.value) else {
            return Table::uniform(hull);
        };
        let span = |(low, high): &(Scalar, Scalar)| of_scalar(tensor.dtype, *low).join(&of_scalar(tensor.dtype, *high));
        if let Some(range) = &spec.range {
            hull = hull.meet(&span(range));
        }
        let Some(slices) = spec.slices.as_ref().filter(|slices| !slices.ranges.is_empty()) else {
            return Table::uniform(hull);
        };
        let cells: Vec<_> = slices.ranges.iter().map(|range| span(range).meet(&hull)).collect();
        let covered = |(axis, _): &(u32, &Size)| slices.axis.is_none_or(|sliced| sliced == *axis as usize);
        let axes = (0..).zip(&*tensor.shape).filter(covered);
        let axes = axes.map(|(axis, dim)| Some((axis, self.fixed(dim)?))).collect::<Option<Vec<Axis>>>();
        match axes.filter(|axes| volume(axes) == cells.len() && cells.len() <= MOST_CHANNELS) {
            Some(axes) => Table::new(axes, cells),
            None => Table::uniform(tensorproof_domains::grid::join_all(&cells)),
        }
    }
}

fn contents_table(step: &Step, contents: &[Size], facts: &Facts) -> Option<Table> {
    let (shape, limits) = (step.tensor.fixed_shape()?, step.tensor.dtype.limits()?);
    let cells: Vec<FloatRange> = contents.iter().map(|size| facts.bounds(size).meet(&limits).into()).collect();
    (!cells.is_empty()).then(|| Table::new((0..).zip(shape).collect(), cells))
}
