//! Reads stages as layers that act on vectors of channels.
//!
//! An expression is read *along* one of its variables. Its vectors are those that arise as that variable takes all its
//! values, for each value of the others. What fits no layer is a box, and its table bounds it.

use rustc_hash::FxHashMap;
use tensorproof_domains::Budget;
use tensorproof_domains::ellipsoid::Filters;
use tensorproof_domains::grid::{Axis, volume};
use tensorproof_domains::matrix::Matrix;
use tensorproof_domains::size::{Cond, Size, Symbol};
use tensorproof_ir::stage::{Binary, CastMode, Definition, Expr, Fold, FoldOp, Index, Kind, Tensor, TensorId, Unary};

use crate::evaluate::{Evaluator, binds};
use crate::syntax::{is_pointwise, number, variables_in};

const CHANNELS: Budget = Budget::new(1 << 12, "channels of an ellipsoid");
const TAPS: Budget = Budget::new(1 << 8, "taps of a filter under an ellipsoid");
const DEPTH: Budget = Budget::new(64, "tensors followed back for an ellipsoid");

pub struct Layer {
    pub place: Place,
    pub expr: Expr,
    pub operation: Operation,
    /// The positions of the earlier layers that it reads.
    pub inputs: Vec<usize>,
}

/// Where an expression stands, and along what it is read.
#[derive(Clone)]
pub struct Place {
    pub step: TensorId,
    pub loops: Vec<(Symbol, Size)>,
    pub channel: Axis,
}

pub enum Operation {
    Box,
    /// A sum of products with weights. `member` is the loop over the channels that one filter reads.
    Filter {
        member: u32,
        starts: Vec<usize>,
    },
    Sum,
    /// A sum with this constant.
    Shift(Expr),
    /// A product with what this expression's table holds.
    Scale(Expr),
    Activation {
        chain: Expr,
        pivot: Expr,
    },
    /// The greatest or the least of at most so many vectors.
    Extreme(usize),
    /// The mean of at most so many vectors.
    Mean(f64),
    /// Each channel is one of the input's, or zero.
    Pick(Vec<Option<usize>>),
    /// The input, or a vector of zeros.
    Pad,
}

pub struct Reader<'a> {
    evaluator: Evaluator<'a>,
    pub layers: Vec<Layer>,
    /// The layer of a tensor along an axis.
    pub tensors: FxHashMap<(TensorId, usize), usize>,
    depth: usize,
}

impl<'a> Reader<'a> {
    pub fn new(evaluator: Evaluator<'a>) -> Self {
        Self { evaluator, layers: Vec::new(), tensors: FxHashMap::default(), depth: 0 }
    }

    /// Reads the step along its filters, if it has a sum of products with weights.
    pub fn read_filters(&mut self, id: TensorId) {
        let step = &self.evaluator.plan[id];
        let Definition::Map(expr) = &step.definition else { return };
        let mut axis = None;
        expr.visit(&mut |part| {
            let Kind::Fold(fold) = part.kind() else { return };
            let source = self.evaluator.within_tracking(&step.loops(), &[], |evaluator| evaluator.split_weights(fold));
            axis =
                axis.or(source.and_then(|(_, source)| source.axes.into_iter().find(|filter| !binds(fold, filter.0))));
        });
        if let Some((axis, _)) = axis.filter(|(axis, _)| (*axis as usize) < step.tensor.rank()) {
            self.tensor(&step.tensor, axis as usize);
        }
    }

    fn tensor(&mut self, tensor: &Tensor, axis: usize) -> Option<usize> {
        if let Some(layer) = self.tensors.get(&(tensor.id, axis)) {
            return Some(*layer);
        }
        let (values, step) = (self.evaluator.values, &self.evaluator.plan[tensor.id]);
        let channels =
            self.evaluator.fixed(&tensor.shape[axis]).filter(|count| *count > 0 && CHANNELS.covers(*count))?;
        let place = Place { step: tensor.id, loops: step.loops(), channel: (axis as u32, channels) };
        let (entry, element) = (&values.entries[tensor.id.0], tensor.at(&Index::new(tensor.rank())));
        self.depth += 1;
        let layer = match &step.definition {
            Definition::Scatter(_) => None,
            _ if entry.constant || entry.overridden || !DEPTH.covers(self.depth) => None,
            Definition::Map(expr) if is_pointwise(expr) => match values.shared_source(expr) {
                Some(source) => self.activation(&place, expr, source),
                None => self.layer(&place, expr).or_else(|| self.activation(&place, expr, entry.links.parent?)),
            },
            Definition::Map(expr) => self.layer(&place, expr),
            _ => self.evaluator.open(&element).and_then(|opened| self.layer(&place, &opened)),
        };
        self.depth -= 1;
        let loops = (0..).map(Symbol::Loop).zip(tensor.shape.iter().cloned()).collect();
        let layer = layer.unwrap_or_else(|| self.push(&Place { loops, ..place }, &element, Operation::Box, Vec::new()));
        self.tensors.insert((tensor.id, axis), layer);
        Some(layer)
    }

    fn layer_or_box(&mut self, place: &Place, expr: &Expr) -> usize {
        self.layer(place, expr).unwrap_or_else(|| self.push(place, expr, Operation::Box, Vec::new()))
    }

    fn layer(&mut self, place: &Place, expr: &Expr) -> Option<usize> {
        let (operation, inputs) = match expr.kind() {
            _ if !expr.dtype.is_float() => return None,
            Kind::Load(tensor, index) => return self.load(place, expr, tensor, index),
            Kind::Fold(fold) if fold.op == FoldOp::Sum => self.filter(place, fold)?,
            Kind::Fold(fold) => self.pool(place, fold)?,
            Kind::Cast(CastMode::Plain, a) => (Operation::Scale(expr.like(1.0)), vec![self.layer(place, a)?]),
            Kind::Unary(Unary::Neg, a) => (Operation::Scale(expr.like(-1.0)), vec![self.layer(place, a)?]),
            Kind::Binary(Binary::Add, a, b) => self.sum(place, a, b)?,
            Kind::Binary(Binary::Sub, a, b) => self.sum(place, a, &-b.clone())?,
            Kind::Binary(Binary::Div, a, b) => (Operation::Scale(b.like(1.0) / b), vec![self.layer(place, a)?]),
            Kind::Binary(Binary::Mul, a, b) => {
                // The lesser side is a gain or a gate, whose box says all.
                let is_lesser = self.evaluator.within_tracking(&place.loops, &[], |evaluator| {
                    evaluator.range_of(a).magnitude() < evaluator.range_of(b).magnitude()
                });
                let (x, factor) = if self.varies(b) && (is_lesser || !self.varies(a)) { (b, a) } else { (a, b) };
                (Operation::Scale(factor.clone()), vec![self.layer(place, x)?])
            }
            Kind::Guard(cond, a, b) => self.guard(place, cond, a, b)?,
            _ => return None,
        };
        Some(self.push(place, expr, operation, inputs))
    }

    fn push(&mut self, place: &Place, expr: &Expr, operation: Operation, inputs: Vec<usize>) -> usize {
        self.layers.push(Layer { place: place.clone(), expr: expr.clone(), operation, inputs });
        self.layers.len() - 1
    }

    fn varies(&self, expr: &Expr) -> bool {
        let values = self.evaluator.values;
        expr.contains(|part| matches!(part.kind(), Kind::Load(of, _) if !values.entries[of.id.0].constant))
    }

    fn sum(&mut self, place: &Place, a: &Expr, b: &Expr) -> Option<(Operation, Vec<usize>)> {
        Some(match (self.varies(a), self.varies(b)) {
            (true, true) => (Operation::Sum, [a, b].map(|side| self.layer_or_box(place, side)).into()),
            (true, false) => (Operation::Shift(b.clone()), vec![self.layer(place, a)?]),
            (false, _) => (Operation::Shift(a.clone()), vec![self.layer(place, b)?]),
        })
    }

    fn load(&mut self, place: &Place, expr: &Expr, tensor: &Tensor, index: &[Size]) -> Option<usize> {
        let (channel, count) = place.channel;
        let mut moving = (0..index.len()).filter(|axis| variables_in(&index[*axis]).contains(&channel));
        let axis = moving.next().filter(|_| moving.next().is_none() && self.varies(expr))?;
        let positions = (0..count).map(|at| index[axis].evaluate(&|symbol| self.value(symbol, &[(channel, at)])));
        let positions = positions.collect::<Option<Vec<_>>>()?;
        let input = self.tensor(tensor, axis)?;
        // A position outside the tensor lies under a guard, which drops it.
        let extent = self.layers[input].place.channel.1;
        let picks: Vec<_> = positions.iter().map(|at| usize::try_from(*at).ok().filter(|at| *at < extent)).collect();
        let is_whole = picks.iter().copied().eq((0..extent).map(Some));
        Some(if is_whole { input } else { self.push(place, expr, Operation::Pick(picks), vec![input]) })
    }

    /// A choice by channel joins two vectors. A choice by position between a vector and zero pads it.
    fn guard(&mut self, place: &Place, cond: &Cond, a: &Expr, b: &Expr) -> Option<(Operation, Vec<usize>)> {
        let (channel, count) = place.channel;
        if !mentions(cond, channel) {
            let is_zero = b.as_literal().is_some_and(|value| value.to_f64() == 0.0);
            return Some((Operation::Pad, vec![is_zero.then(|| self.layer(place, a))??]));
        }
        let truths = (0..count).map(|at| cond.evaluate(&|symbol| self.value(symbol, &[(channel, at)])));
        let truths = truths.collect::<Option<Vec<_>>>()?;
        let sides = [(a, true), (b, false)].map(|(side, truth)| {
            let picks = truths.iter().enumerate().map(|(at, chosen)| (*chosen == truth).then_some(at)).collect();
            let input = self.layer_or_box(place, side);
            self.push(place, side, Operation::Pick(picks), vec![input])
        });
        Some((Operation::Sum, sides.into()))
    }

    fn activation(&mut self, place: &Place, expr: &Expr, source: TensorId) -> Option<usize> {
        let (chain, pivot) = self.evaluator.chain(expr, source).filter(|_| expr.dtype.is_float())?;
        let input = self.layer(place, &pivot)?;
        Some(self.push(place, expr, Operation::Activation { chain, pivot }, vec![input]))
    }

    /// All channels must have the same terms, and at least one.
    fn pool(&mut self, place: &Place, fold: &Fold) -> Option<(Operation, Vec<usize>)> {
        let channel = Symbol::Loop(place.channel.0);
        let points = self.evaluator.within_tracking(&place.loops, &[], |evaluator| evaluator.points(fold));
        let is_filled = fold.inhabited || fold.guard == Cond::TRUE && !points.contains(0);
        let is_alike =
            !mentions(&fold.guard, place.channel.0) && fold.loops.iter().all(|inner| !inner.1.mentions(&channel));
        let most = usize::try_from(points.high().filter(|_| is_filled && is_alike)?).ok()?;
        let operation = match fold.op {
            FoldOp::Mean => Operation::Mean(most as f64),
            FoldOp::Max | FoldOp::Min if most < place.channel.1 => Operation::Extreme(most),
            _ => return None,
        };
        let inner = Place { loops: [&place.loops[..], &fold.loops].concat(), ..place.clone() };
        Some((operation, vec![self.layer(&inner, &fold.body)?]))
    }

    fn filter(&mut self, place: &Place, fold: &Fold) -> Option<(Operation, Vec<usize>)> {
        let (factor, source) =
            self.evaluator.within_tracking(&place.loops, &[], |evaluator| evaluator.split_weights(fold))?;
        let (filter, count) = place.channel;
        let Kind::Load(tensor, index) = factor.kind() else { return None };
        source.axes.iter().all(|axis| axis.0 == filter || binds(fold, axis.0)).then_some(())?;
        let along = |axis: usize, (member, members): Axis| {
            // The other indices and the guard are the same for all filters and members, so a tap reads one vector.
            let moves = |size: &Size| variables_in(size).iter().any(|variable| [filter, member].contains(variable));
            let others = index.iter().enumerate().filter(|(at, _)| *at != axis).map(|(_, size)| size);
            (!others.chain(fold.guard.sizes()).any(moves)).then_some(())?;
            let start = &index[axis] - Size::from(Symbol::Loop(member));
            let last = self.evaluator.fixed(&tensor.shape[axis])?.checked_sub(members)?;
            let start = |at| usize::try_from(start.evaluate(&|symbol| self.value(symbol, &[(filter, at)]))?).ok();
            let starts = (0..count).map(|at| start(at).filter(|start| *start <= last));
            Some((axis, member, members, starts.collect::<Option<Vec<_>>>()?))
        };
        let loops = fold.loops.iter().map(|(variable, extent)| Some((number(variable), self.evaluator.fixed(extent)?)));
        let loops = loops.collect::<Option<Vec<_>>>()?;
        let mut choices = loops.iter().flat_map(|inner| (0..index.len()).map(move |axis| (axis, *inner)));
        let (axis, member, members, starts) = choices.find_map(|(axis, inner)| along(axis, inner))?;
        (volume(&loops) > 0 && members > 0 && TAPS.covers(volume(&loops).div_ceil(members))).then_some(())?;
        let mut input = self.tensor(tensor, axis)?;
        if fold.guard != Cond::TRUE {
            let Layer { place: source, expr, .. } = &self.layers[input];
            input =
                self.push(&Place { step: place.step, ..source.clone() }, &expr.clone(), Operation::Pad, vec![input]);
        }
        Some((Operation::Filter { member, starts }, vec![input]))
    }

    /// The value of one of the given variables, or of a dim that is fixed.
    fn value(&self, symbol: &Symbol, given: &[(u32, usize)]) -> Option<i128> {
        match symbol {
            Symbol::Loop(number) => given.iter().find(|binding| binding.0 == *number).map(|binding| binding.1 as i128),
            Symbol::Named(_) => self.evaluator.facts.bounds(&symbol.clone().into()).as_point(),
        }
    }
}

impl Layer {
    /// The weights of a filter whose input has that many channels, and how far a run's may be from them: a share of
    /// each, and an amount. They are read anew each time, since in `f64` all of them would fill the memory.
    pub fn filters(&self, evaluator: &mut Evaluator, channels: usize) -> Option<(Filters, (f64, f64))> {
        let (Operation::Filter { member, starts }, Kind::Fold(fold)) = (&self.operation, self.expr.kind()) else {
            return None;
        };
        let (_, mut source) = evaluator.within_tracking(&self.place.loops, &[], |this| this.split_weights(fold))?;
        let (members, taps): (Vec<Axis>, Vec<Axis>) =
            source.axes.iter().filter(|axis| binds(fold, axis.0)).partition(|axis| axis.0 == *member);
        let weights = source.all();
        let places = |wanted: &[Axis]| -> Vec<usize> {
            let stride = |axis: &Axis| {
                let after = source.axes.iter().position(|known| known == axis).map(|at| &source.axes[at + 1..]);
                after.map_or(0, volume)
            };
            wanted.iter().fold(vec![0], |places, axis| {
                let stride = stride(axis);
                places.iter().flat_map(|place| (0..axis.1).map(move |step| place + step * stride)).collect()
            })
        };
        let (rows, columns) = (places(&[self.place.channel]), places(&members));
        let tap = |first: usize| {
            Matrix::from_fn(rows.len(), columns.len(), |row, column| weights[first + rows[row] + columns[column]])
        };
        let taps = places(&taps).into_iter().map(tap).collect();
        Some((Filters { taps, starts: starts.clone(), channels }, source.error))
    }
}

fn mentions(cond: &Cond, variable: u32) -> bool {
    cond.sizes().iter().any(|size| size.mentions(&Symbol::Loop(variable)))
}
