//! Finds the form of an expression, on demand, from the forms of what it reads.

use std::collections::BTreeMap;

use tensorproof_domains::Budget;
use tensorproof_domains::balls::Form;
use tensorproof_domains::float::FloatRange;
use tensorproof_domains::grid::{Axis, Table, volume};
use tensorproof_domains::matrix::{Matrix, norm};
use tensorproof_domains::size::{Size, Symbol};
use tensorproof_ir::stage::{Binary, CastMode, Definition, Expr, Index, Kind, Tensor, TensorId, Unary};
use tensorproof_limits::Deadline;

use crate::evaluate::Evaluator;
use crate::kink::Kink;
use crate::rewrites::Running;
use crate::syntax::{is_pointwise, mentions, number, variables_in};

/// The most channels of a row.
pub const MOST_CHANNELS: usize = 1 << 14;
const DEPTH: Budget = Budget::new(32, "tensors followed back for a norm ball");
/// A running mean that errs by less than this share of the deviation only makes a row's ball larger.
const SLIGHT: f64 = 0.1;
/// A block of a running mean's steps is this many times shorter than the row before it.
const BLOCKS_PER_FOLD: usize = 32;

pub struct Reader<'a> {
    pub evaluator: Evaluator<'a>,
    /// The axes of a tensor's form are numbers of the tensor's own axes.
    pub forms: &'a mut BTreeMap<TensorId, Option<Form>>,
    pub deadline: &'a Deadline,
    depth: usize,
}

impl<'a> Reader<'a> {
    pub fn new(
        evaluator: Evaluator<'a>,
        forms: &'a mut BTreeMap<TensorId, Option<Form>>,
        deadline: &'a Deadline,
    ) -> Self {
        Self { evaluator, forms, deadline, depth: 0 }
    }

    /// Runs inside loops, none of them tracked.
    pub fn within<T>(&mut self, loops: &[(Symbol, Size)], run: impl FnOnce(&mut Self) -> T) -> T {
        let inner = self.evaluator.within_tracking(loops, &[], |evaluator| evaluator.scope.clone());
        let outer = std::mem::replace(&mut self.evaluator.scope, inner);
        let result = run(self);
        self.evaluator.scope = outer;
        result
    }

    /// Its axes are sorted.
    pub fn form(&mut self, expr: &Expr) -> Option<Form> {
        let storage = expr.dtype.is_float().then(|| self.evaluator.storage(expr.dtype))?;
        let exact = match expr.kind() {
            Kind::Load(tensor, index) => return self.load(tensor, index),
            Kind::Fold(fold) => self.fold_form(fold)?,
            Kind::Unary(Unary::Neg, a) => self.form(a)?.scaled(|_| -1.0),
            Kind::Cast(CastMode::Plain, a) => self.form(a)?,
            Kind::Binary(op @ (Binary::Add | Binary::Sub), a, b) => self.sum(*op, a, b)?,
            Kind::Binary(Binary::Mul | Binary::Div, a, b) => {
                self.normalised(expr).or_else(|| self.product(expr, a, b))?
            }
            _ => return None,
        };
        // What reads a form may take long, so none is given once time is up.
        exact.rounded(storage).filter(|_| !self.deadline.has_passed())
    }

    /// The variables with their extents, if those are fixed and there are not too many points.
    pub fn axes(&self, mut variables: Vec<u32>) -> Option<Vec<Axis>> {
        variables.sort_unstable();
        variables.dedup();
        let axis = |number| Some((number, self.evaluator.fixed(&self.evaluator.variable(number)?.extent)?));
        let mut axes: Vec<Axis> = variables.into_iter().map(axis).collect::<Option<_>>()?;
        axes.retain(|(_, extent)| *extent != 1);
        (1..=MOST_CHANNELS).contains(&volume(&axes)).then_some(axes)
    }

    fn load(&mut self, tensor: &Tensor, index: &[Size]) -> Option<Form> {
        let form = self.tensor(tensor)?;
        let is_channel = |axis: usize| form.axes.iter().any(|channel| channel.0 as usize == axis);
        let variables = |channel: bool| {
            let axes =
                (0..index.len()).filter(move |axis| is_channel(*axis) == channel && tensor.shape[*axis] != Size::ONE);
            axes.flat_map(|axis| variables_in(&index[axis]))
        };
        let axes = self.axes(variables(true).collect())?;
        // The channels of one row must all come from one row.
        if variables(false).any(|variable| axes.iter().any(|axis| axis.0 == variable)) {
            return None;
        }
        let mut picked = vec![0; volume(&axes)];
        for &(axis, extent) in &form.axes {
            let positions = self.tracking(&axes, |evaluator| evaluator.position(&index[axis as usize])).spread(&axes);
            for (channel, position) in picked.iter_mut().zip(positions) {
                *channel = *channel * extent + usize::try_from(position.as_point()?).ok().filter(|at| *at < extent)?;
            }
        }
        Some(form.picked(axes, &picked))
    }

    fn tensor(&mut self, tensor: &Tensor) -> Option<Form> {
        let (values, step) = (self.evaluator.values, &self.evaluator.plan[tensor.id]);
        if let Some(known) = self.forms.get(&tensor.id) {
            return known.clone();
        }
        let entry = &values.entries[tensor.id.0];
        if entry.constant || entry.overridden || !DEPTH.covers(self.depth + 1) {
            return None;
        }
        let scope = std::mem::take(&mut self.evaluator.scope);
        self.depth += 1;
        let form = self.within(&step.loops(), |reader| match &step.definition {
            Definition::Map(expr) if is_pointwise(expr) => match values.shared_source(expr) {
                Some(source) => reader.activation(expr, source),
                None => reader.form(expr).or_else(|| reader.activation(expr, entry.links.parent?)),
            },
            Definition::Map(expr) => reader.form(expr),
            _ => reader.form(&reader.evaluator.open(&tensor.at(&Index::new(tensor.rank())))?),
        });
        self.depth -= 1;
        self.evaluator.scope = scope;
        self.forms.insert(tensor.id, form.clone());
        form
    }

    fn normalised(&mut self, expr: &Expr) -> Option<Form> {
        let share = self.evaluator.share(expr).filter(|share| share.is_norm)?;
        let moving = share.position.iter().filter(|at| **at != Size::ZERO);
        let variables =
            moving.map(|at| at.as_symbol().filter(|variable| !mentions(&share.divisor, variable)).map(number));
        let variables: Vec<_> = variables.collect::<Option<_>>()?;
        let (is_in_order, axes) = (variables.is_sorted(), self.axes(variables)?);
        match self.evaluator.running(expr).filter(|running| is_in_order && running.error > SLIGHT) {
            Some(running) => self.with_running_mean(axes, share.largest.max(running.norm), &running),
            // A ball of the 1-norm lies inside that of the 2-norm.
            None => Some(Form::ball(axes, self.evaluator.norm_in_either_form(expr, share.largest))),
        }
    }

    /// Each element is one of a ball, less the later steps of the mean, which are of a ball too. The steps are taken in
    /// blocks, to keep that ball's dimension low; what a block does to its own elements goes into the first ball.
    fn with_running_mean(&mut self, axes: Vec<Axis>, radius: f64, running: &Running) -> Option<Form> {
        let count = volume(&axes);
        let after = |first: &usize| Some(first + (first / BLOCKS_PER_FOLD).max(1)).filter(|next| *next <= count);
        let firsts: Vec<_> = std::iter::successors((count > 1).then_some(2), after).chain([count + 1]).collect();
        let (mut steps, mut within) = (Matrix::zeros(count, firsts.len().max(2) - 1), 0f64);
        for (block, ends) in firsts.windows(2).enumerate() {
            let (length, sizes) = (ends[1] - ends[0], (ends[0]..ends[1]).map(Running::step).collect::<Vec<_>>());
            within = within.max(sizes[0] * ((length * (length - 1) / 2) as f64).sqrt());
            let reach = radius * norm(&sizes);
            (0..ends[0] - 1).for_each(|earlier| steps.row_mut(earlier)[block] = reach);
        }
        let first = self.tracking(&axes, |evaluator| evaluator.table(running.element())).spread(&axes)[0];
        let mut form = Form::ball(axes.clone(), radius * (1.0 + within)).plus(Form::generated(axes, steps));
        form.slack[0] += running.jump(first);
        form.slack[0].is_finite().then_some(form)
    }

    fn sum(&mut self, op: Binary, a: &Expr, b: &Expr) -> Option<Form> {
        let (x, y) = (self.form(a), self.form(b));
        let axes = x.as_ref().or(y.as_ref())?.axes.clone();
        let mut side = |form: Option<Form>, operand: &Expr, other: &Expr| {
            let form = form.filter(|form| form.axes == axes).or_else(|| self.boxed(operand, &axes))?;
            let growth = self.evaluator.as_first_term(Table::uniform(FloatRange::point(1.0)), other).hull();
            Some(form.widened(growth.high() - 1.0, 0.0))
        };
        let (x, y) = (side(x, a, b)?, side(y, b, a)?);
        Some(x.plus(if op == Binary::Sub { y.scaled(|_| -1.0) } else { y }))
    }

    fn product(&mut self, expr: &Expr, a: &Expr, b: &Expr) -> Option<Form> {
        let (form, factor) = match expr.kind() {
            Kind::Binary(Binary::Div, ..) => (self.form(a)?, b.like(1.0) / b),
            _ => self.form(b).map(|form| (form, a.clone())).or_else(|| Some((self.form(a)?, b.clone())))?,
        };
        let factors = self.boxed(&factor, &form.axes)?;
        Some(form.times(&factors))
    }

    fn activation(&mut self, expr: &Expr, source: TensorId) -> Option<Form> {
        let (chain, pivot) = self.evaluator.chain(expr, source).filter(|_| expr.dtype.is_float())?;
        let form = self.form(&pivot)?;
        let Kink { linear, bent, rest } = self.evaluator.kink(&chain, &pivot)?;
        let rest = Form::of_ranges(form.axes.clone(), &vec![rest; form.centre.len()])?;
        Some(form.abs().scaled(|_| bent).plus(form.scaled(|_| linear)).plus(rest))
    }

    pub fn boxed(&mut self, expr: &Expr, axes: &[Axis]) -> Option<Form> {
        Form::of_ranges(axes.to_vec(), &self.tracking(axes, |evaluator| evaluator.table(expr)).spread(axes))
    }

    fn tracking<T>(&mut self, axes: &[Axis], run: impl FnOnce(&mut Evaluator) -> T) -> T {
        let loops: Vec<_> = axes.iter().map(|&(variable, extent)| (Symbol::Loop(variable), extent.into())).collect();
        self.evaluator.within_tracking(&loops, axes, run)
    }
}
