//! A record of a run, over which gradients are taken.

use std::collections::BTreeMap;
use std::ops::Range;

use tensorproof_domains::size::{Cond, Size, Symbol};
use tensorproof_ir::stage::{Definition, Expr, Fold, FoldOp, Kind, Tensor, TensorId, axis_variable};
use tensorproof_ir::{Array, DType};

use crate::meter::Meter;
use crate::stage::{Adjoints, Backward, compute, variable_bound};
use crate::{Fault, Settings, floats};

/// Every tensor of a run, with the stage that made it.
#[derive(Clone, Default, Debug)]
pub struct Trace {
    /// A tensor's id is its position here.
    pub(crate) entries: Vec<Entry>,
    /// The model's inputs, and the tensors that the run kept.
    pub names: BTreeMap<String, TensorId>,
    /// Each time that a node ran or stopped, in the order in which they ended.
    pub visits: Vec<Visit>,
}

#[derive(Clone, Debug)]
pub(crate) struct Entry {
    pub array: Array,
    pub origin: Origin,
    /// Whether its elements depend on those of an input.
    pub varies: bool,
}

#[derive(Clone, Debug)]
pub(crate) enum Origin {
    Given,
    /// With the number that tells its draws apart.
    Stage(Definition, u64),
    /// The results of a loop's trips.
    Stack(Vec<TensorId>),
}

#[derive(Clone, Debug)]
pub struct Visit {
    pub top: usize,
    pub node: String,
    /// For each input of the node, its tensor if it is one.
    pub inputs: Vec<Option<TensorId>>,
    pub outputs: Vec<TensorId>,
    /// The tensors defined while it ran.
    pub defined: Range<usize>,
}

/// How one number moves with the inputs.
#[derive(Default, Debug)]
pub struct Gradient {
    /// For each input that has any effect, the derivative by each element.
    pub slopes: BTreeMap<String, Vec<f64>>,
    /// For each input that indexes a table, what each element would gain by each other index.
    pub swaps: BTreeMap<String, Swaps>,
    pub steps: u64,
}

/// First-order estimates, a row for each element of an input and a column for each row of the table.
#[derive(Debug)]
pub struct Swaps {
    pub choices: usize,
    pub scores: Vec<f64>,
    /// The stage that looks the rows up.
    pub stage: TensorId,
}

impl Trace {
    pub(crate) fn push(&mut self, array: Array, origin: Origin) {
        let varies = match &origin {
            Origin::Given => false,
            Origin::Stage(definition, _) => definition.operands().iter().any(|operand| self.varies(operand.id)),
            Origin::Stack(items) => items.iter().any(|item| self.varies(*item)),
        };
        self.entries.push(Entry { array, origin, varies });
    }

    pub fn array(&self, id: TensorId) -> &Array {
        &self.entries[id.0].array
    }

    /// Whether the tensor's elements depend on those of an input.
    pub fn varies(&self, id: TensorId) -> bool {
        self.entries.get(id.0).is_some_and(|entry| entry.varies)
    }

    pub fn definition(&self, id: TensorId) -> Option<&Definition> {
        if let Origin::Stage(definition, _) = &self.entries[id.0].origin { Some(definition) } else { None }
    }

    /// Adds a tensor of the same shape as a stage, which holds some part of that stage's expression.
    /// The part must use no variable but the stage's axes. Gives the steps that this took too.
    pub fn expose(&mut self, stage: TensorId, part: &Expr, settings: &Settings) -> Result<(TensorId, u64), Fault> {
        let (meter, definition) = (Meter::new(settings), Definition::Map(part.clone()));
        let done = compute(part.dtype, self.array(stage).shape(), &definition, &|id| self.array(id).clone(), &meter)?;
        self.push(done.array, Origin::Stage(definition, 0));
        Ok((TensorId(self.entries.len() - 1), meter.spent()))
    }

    /// The gradient of the sum of a tensor's elements, each with its weight.
    pub fn gradient(&self, of: TensorId, weights: Vec<f64>, settings: &Settings) -> Result<Gradient, Fault> {
        let (mut meter, mut gradient) = (Meter::new(settings), Gradient::default());
        let mut adjoints = Adjoints::from_iter([(of, weights)]);
        for id in (0..=of.0).rev().map(TensorId) {
            let Some(adjoint) = adjoints.remove(&id).filter(|_| self.varies(id)) else { continue };
            let entry = &self.entries[id.0];
            match &entry.origin {
                Origin::Given => gradient.slopes.extend(self.name_of(id).map(|name| (name.clone(), adjoint))),
                Origin::Stack(items) => {
                    for (item, part) in items.iter().zip(adjoint.chunks((adjoint.len() / items.len()).max(1))) {
                        let sums = adjoints.entry(*item).or_insert_with(|| vec![0.0; part.len()]);
                        sums.iter_mut().zip(part).for_each(|(sum, term)| *sum += term);
                    }
                }
                Origin::Stage(definition, draw) => {
                    meter.draw = *draw;
                    let (operands, wanted) = (|id| self.array(id).clone(), |id| self.varies(id));
                    let backward = Backward { operands: &operands, wanted: &wanted, meter: &meter };
                    backward.stage(entry.array.shape(), definition, &adjoint, &mut adjoints)?;
                    if let Some((name, swaps)) = self.swaps(id, &adjoint, &meter) {
                        gradient.swaps.entry(name.clone()).and_modify(|known| known.add(&swaps)).or_insert(swaps);
                    }
                }
            }
        }
        Ok(Gradient { steps: meter.spent(), ..gradient })
    }

    /// For a stage that looks an input's elements up: its adjoint times what each other index would give.
    fn swaps(&self, stage: TensorId, adjoint: &[f64], meter: &Meter) -> Option<(&String, Swaps)> {
        let (rows, shape) = (self.rows(stage)?, self.array(stage).shape());
        let name = self.name_of(self.source_of(rows.indices))?;
        let scale = adjoint.iter().fold(f64::MIN_POSITIVE, |most, weight| weight.abs().max(most));
        let weights = adjoint.iter().map(|weight| (weight / scale) as f32).collect();
        let weights = Array::from_vec(DType::F32, shape.to_vec(), weights)?;
        let handle = Tensor {
            id: TensorId(self.entries.len()),
            dtype: DType::F32,
            shape: shape.iter().map(|dim| Size::from(*dim)).collect(),
        };
        let definition = rows.sum(handle.at(&rows.position) * &rows.element);
        let operands = |id| if id == handle.id { &weights } else { self.array(id) }.clone();
        let mut scores = floats(&compute(DType::F32, &rows.shape, &definition, &operands, meter).ok()?.array);
        scores.iter_mut().for_each(|score| *score *= scale);
        let choices = *rows.shape.last()?;
        (scores.len() == self.array(rows.indices).len() * choices).then_some((name, Swaps { choices, scores, stage }))
    }

    /// The length of each row of the table in which a stage looks up, and the steps that this took.
    pub fn row_norms(&self, stage: TensorId, settings: &Settings) -> Option<(Vec<f64>, u64)> {
        let (mut rows, meter) = (self.rows(stage)?, Meter::new(settings));
        rows.shape.iter_mut().rev().skip(1).for_each(|extent| *extent = 1);
        let definition = rows.sum(&rows.element * &rows.element);
        let squares = compute(DType::F32, &rows.shape, &definition, &|id| self.array(id).clone(), &meter).ok()?;
        Some((floats(&squares.array).into_iter().map(f64::sqrt).collect(), meter.spent()))
    }

    fn rows(&self, stage: TensorId) -> Option<Rows> {
        let Definition::Map(expr) = self.definition(stage)? else { return None };
        let Kind::Lookup(lookup, body) = expr.kind() else { return None };
        let Kind::Load(indices, at) = without_casts(&lookup.index).kind() else { return None };
        let shape = self.array(stage).shape();
        let axis_of = |symbol: &Symbol| (0..shape.len()).find(|axis| axis_variable(*axis) == *symbol);
        let kept: Vec<usize> = at.iter().map(|at| axis_of(at.as_symbol()?)).collect::<Option<_>>()?;
        let spare = variable_bound(expr).max(shape.len()) + 1;
        let renumbered =
            |axis: usize| axis_variable(kept.iter().position(|other| *other == axis).unwrap_or(spare + axis));
        let element = body.cast(DType::F32).substitute(&|symbol| match axis_of(symbol) {
            Some(axis) => Some(renumbered(axis).into()),
            None => (*symbol == lookup.variable).then(|| axis_variable(kept.len()).into()),
        });
        let along = (0..shape.len()).filter(|axis| !kept.contains(axis));
        Some(Rows {
            indices: indices.id,
            shape: kept.iter().map(|axis| shape[*axis]).chain([lookup.extent.as_usize()?]).collect(),
            loops: along.map(|axis| (renumbered(axis), shape[axis].into())).collect(),
            position: (0..shape.len()).map(|axis| renumbered(axis).into()).collect(),
            element,
        })
    }

    /// The earliest tensor of which this one is a copy, but for its shape and type.
    fn source_of(&self, mut id: TensorId) -> TensorId {
        let in_order =
            |at: &[Size]| at.iter().filter(|at| **at != Size::ZERO).is_sorted_by(|a, b| a.as_symbol() < b.as_symbol());
        loop {
            id = match self.definition(id) {
                Some(Definition::Reshape(of)) => of.id,
                Some(Definition::Map(expr)) => match without_casts(expr).kind() {
                    Kind::Load(of, at) if in_order(at) && self.array(of.id).len() == self.array(id).len() => of.id,
                    _ => return id,
                },
                _ => return id,
            };
        }
    }

    fn name_of(&self, input: TensorId) -> Option<&String> {
        let is_input = matches!(self.entries[input.0], Entry { origin: Origin::Given, varies: true, .. });
        self.names.iter().find(|(_, id)| is_input && **id == input).map(|(name, _)| name)
    }
}

/// A lookup, restated over the axes of its indices and then the choice of a row.
struct Rows {
    indices: TensorId,
    shape: Vec<usize>,
    /// The axes along a row.
    loops: Vec<(Symbol, Size)>,
    /// An element of a row, and its position in the lookup's result.
    element: Expr,
    position: Vec<Size>,
}

impl Rows {
    fn sum(&self, body: Expr) -> Definition {
        let sum = Fold { op: FoldOp::Sum, loops: self.loops.clone(), guard: Cond::TRUE, body, inhabited: false };
        Definition::Map(Expr::new(DType::F32, Kind::Fold(sum)))
    }
}

impl Swaps {
    /// Adds the effect through another table, unless that has another number of rows.
    fn add(&mut self, other: &Self) {
        if self.choices == other.choices {
            self.scores.iter_mut().zip(&other.scores).for_each(|(sum, term)| *sum += term);
        }
    }
}

fn without_casts(expr: &Expr) -> &Expr {
    if let Kind::Cast(_, inner) = expr.kind() { without_casts(inner) } else { expr }
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;
    use tensorproof_ir::Scalar;
    use tensorproof_ir::stage::{Index, LookupMode, Unary};

    use super::*;
    use crate::evaluate;

    impl Trace {
        fn handle(&self) -> Tensor {
            let (id, array) = (TensorId(self.entries.len() - 1), &self.entries[self.entries.len() - 1].array);
            Tensor { id, dtype: array.dtype(), shape: array.shape().iter().map(|dim| Size::from(*dim)).collect() }
        }

        fn given(&mut self, input: Option<&str>, dtype: DType, shape: &[usize], values: &[f64]) -> Tensor {
            let array = Array::from_fn(dtype, shape.to_vec(), |offset| Scalar::Float(values[offset]));
            self.entries.push(Entry { array, origin: Origin::Given, varies: input.is_some() });
            self.names.extend(input.map(|name| (name.to_owned(), TensorId(self.entries.len() - 1))));
            self.handle()
        }

        fn map(&mut self, shape: &[usize], element: impl FnOnce(&Index) -> Expr) -> Tensor {
            let expr = element(&Index::new(shape.len()));
            let (dtype, definition) = (expr.dtype, Definition::Map(expr));
            let done = evaluate(dtype, shape, &definition, &|id| self.array(id).clone(), &Settings::default()).unwrap();
            self.push(done.array, Origin::Stage(definition, 0));
            self.handle()
        }
    }

    /// Attention over a padded convolution, which takes every path of the backward pass.
    fn network(values: &[f64], weights: &[f64]) -> (Trace, TensorId) {
        let mut trace = Trace::default();
        let (x, w) =
            (trace.given(Some("x"), DType::F64, &[9, 8], values), trace.given(None, DType::F64, &[8, 8, 3], weights));
        let (eight, nine) = (&Size::from(8), &Size::from(9));
        let h = trace.map(&[9, 8], |i| {
            let term = |r: &[Size]| {
                let row = &i[0] + &r[1] - 1;
                (row.indexes(9), x.at(&[row, r[0].clone()]) * w.at(&[i[1].clone(), r[0].clone(), r[1].clone()]))
            };
            i.fold_where(FoldOp::Sum, &[8.into(), 3.into()], false, term).tanh()
        });
        let scores =
            trace.map(&[9, 9], |i| i.sum(eight, |k| h.at(&i.with(1, k)) * x.at(&[i[1].clone(), k.clone()])) + 1.0);
        let peak = |i: &Index| i.fold(FoldOp::Max, &[9.into()], |k| scores.at(&i.with(1, &k[0])));
        let powers = trace.map(&[9, 9], |i| Expr::guard(i[1].at_most(&i[0]), (scores.at(i) - peak(i)).exp(), 0.5));
        let shares = trace.map(&[9, 9], |i| powers.at(i) / i.sum(nine, |k| powers.at(&i.with(1, k))));
        let bent = |at: &[Size]| {
            shares.at(at).less(0.1).select(shares.at(at).pow(3.0), shares.at(at).sqrt().unary(Unary::Erf))
        };
        let result = trace.map(&[], |i| i.fold(FoldOp::Mean, &[9.into(), 9.into()], bent));
        (trace, result.id)
    }

    #[test]
    fn slopes_agree_with_finite_differences() {
        let mut rng = Rng::with_seed(2);
        let [values, weights] = [72, 192].map(|count| (0..count).map(|_| rng.f64() - 0.5).collect::<Vec<_>>());
        let (trace, result) = network(&values, &weights);
        let gradient = trace.gradient(result, vec![1.0], &Settings::default()).unwrap();
        for (offset, slope) in gradient.slopes["x"].iter().enumerate() {
            let mut moved = values.clone();
            moved[offset] += 1e-7;
            let change = floats(network(&moved, &weights).0.array(result))[0] - floats(trace.array(result))[0];
            assert!((change / 1e-7 - slope).abs() < 1e-6, "{offset}: {slope} for {}", change / 1e-7);
        }
    }

    #[test]
    fn swaps_are_exact_where_the_model_is_linear() {
        let mut trace = Trace::default();
        let ids = trace.given(Some("ids"), DType::I32, &[2], &[0.0, 2.0]);
        let table = trace.given(None, DType::F32, &[3, 2], &[1.0, 2.0, 3.0, 4.0, 5.0, 6.0]);
        let wide = trace.map(&[2], |i| ids.at(i).cast(DType::I64));
        let row = |i: &Index, id: &Size| table.at(&[id.clone(), i[1].clone()]);
        let rows = trace.map(&[2, 2], |i| i.lookup(wide.at(&i[..1]), &3.into(), LookupMode::FromEnd, |id| row(i, id)));
        let gradient = trace.gradient(rows.id, vec![1.0, 0.0, 1.0, -2.0], &Settings::default()).unwrap();
        assert_eq!(gradient.swaps["ids"].scores, [1.0, 3.0, 5.0, -3.0, -5.0, -7.0]);
        let (norms, _) = trace.row_norms(rows.id, &Settings::default()).unwrap();
        assert_eq!(norms, [5.0, 25.0, 61.0].map(f64::sqrt));
    }
}
