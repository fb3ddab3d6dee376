//! Reads a network off a plan, by evaluating each element of each stage as an affine form.

use std::collections::BTreeMap;

use tensorproof_domains::size::{Size, Symbol};
use tensorproof_ir::stage::{Binary, Definition, Expr, Fold, FoldOp, Kind, Plan, Step, Tensor, TensorId, Unary};
use tensorproof_ir::{Array, DType, Deadline};

use crate::form::Form;
use crate::network::{Layer, Network};

/// The most terms in all stages together, weights in all layers together, and neurons in one layer.
const MOST_TERMS: usize = 1 << 22;
const MOST_WEIGHTS: usize = 1 << 24;
const MOST_NEURONS: usize = 1 << 14;

/// Why a plan is no network that can be relaxed.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Declined {
    /// This stage is not affine in the layer before it, nor a ReLU, or is not in `float32` or `float64`.
    Stage(TensorId),
    TooLarge,
    OutOfTime,
}

/// The network from the plan's inputs to these tensors, each side flattened and joined in order.
pub fn extract(
    plan: &Plan,
    outputs: &[TensorId],
    dims: &dyn Fn(&Symbol) -> Option<i128>,
    deadline: &Deadline,
) -> Result<Network, Declined> {
    let mut reader = Reader { dims, loops: Vec::new(), tensors: BTreeMap::new(), layers: Vec::new(), width: 0 };
    let steps = reader.survey(plan, outputs)?;
    for (_, id) in &plan.inputs {
        let (first, count) = (reader.width, reader.count(plan[*id].tensor.shape.iter()).ok_or(Declined::Stage(*id))?);
        reader.width =
            Some(first.saturating_add(count)).filter(|all| *all <= MOST_NEURONS).ok_or(Declined::TooLarge)?;
        reader.tensors.insert(*id, Elements::Forms((first..reader.width).map(Form::variable).collect()));
    }
    for step in steps {
        if deadline.has_passed() {
            return Err(Declined::OutOfTime);
        }
        reader.define(step)?;
    }
    let mut forms = Vec::new();
    for id in outputs {
        forms.extend(reader.forms(*id).ok_or(Declined::Stage(*id))?);
    }
    reader.push_layer(&forms, false)?;
    Ok(Network { layers: reader.layers })
}

#[derive(Clone)]
enum Elements {
    Constant(Array),
    Forms(Vec<Form>),
}

struct Reader<'a> {
    dims: &'a dyn Fn(&Symbol) -> Option<i128>,
    /// The value of each loop variable, by its number.
    loops: Vec<i128>,
    /// Constants, and the tensors that are affine in the last layer so far.
    tensors: BTreeMap<TensorId, Elements>,
    layers: Vec<Layer>,
    /// The neurons of the last layer so far, or the inputs.
    width: usize,
}

impl Reader<'_> {
    /// The steps on which the outputs depend. Most other models are declined here, before any real work.
    fn survey<'p>(&self, plan: &'p Plan, outputs: &[TensorId]) -> Result<Vec<&'p Step>, Declined> {
        let (mut needed, mut steps, mut terms) = (vec![false; plan.steps.len()], Vec::new(), 0usize);
        outputs.iter().for_each(|id| needed[id.0] = true);
        for step in plan.steps.iter().rev() {
            if !needed[step.tensor.id.0] {
                continue;
            }
            let each = match &step.definition {
                Definition::Map(expr) => {
                    step.definition.operands().iter().for_each(|operand| needed[operand.id.0] = true);
                    self.cost(under_relu(expr).unwrap_or(expr))
                }
                Definition::Reshape(of) | Definition::Lemma { of, .. } => {
                    needed[of.id.0] = true;
                    Some(1)
                }
                Definition::Constant(_) | Definition::Input(_) => Some(0),
                _ => None,
            };
            let each = each.filter(|_| matches!(step.tensor.dtype, DType::F32 | DType::F64));
            let (each, count) =
                each.zip(self.count(step.tensor.shape.iter())).ok_or(Declined::Stage(step.tensor.id))?;
            terms = terms.saturating_add(each.saturating_mul(count));
            steps.push(step);
        }
        steps.reverse();
        if terms > MOST_TERMS { Err(Declined::TooLarge) } else { Ok(steps) }
    }

    /// The terms in one element, if the expression may be affine.
    fn cost(&self, expr: &Expr) -> Option<usize> {
        let repeats = match expr.kind() {
            _ if !matches!(expr.dtype, DType::F32 | DType::F64) => return None,
            Kind::Literal(_) | Kind::Load(..) | Kind::Guard(..) | Kind::Unary(Unary::Neg, _) => 1,
            Kind::Binary(Binary::Add | Binary::Sub | Binary::Mul | Binary::Div, ..) => 1,
            Kind::Fold(Fold { op: FoldOp::Sum, loops, .. }) => self.count(loops.iter().map(|(_, extent)| extent))?,
            _ => return None,
        };
        let inner = expr.children().try_fold(1, |most, child| Some(self.cost(child)?.max(most)))?;
        Some(inner.saturating_mul(repeats))
    }

    fn define(&mut self, step: &Step) -> Result<(), Declined> {
        let declined = Declined::Stage(step.tensor.id);
        let elements = match &step.definition {
            Definition::Constant(array) => Elements::Constant(array.clone()),
            Definition::Reshape(of) | Definition::Lemma { of, .. } => self.tensors.get(&of.id).ok_or(declined)?.clone(),
            Definition::Map(expr) => {
                let affine = under_relu(expr).unwrap_or(expr);
                let mut forms = self.elements(&step.tensor, affine);
                if forms.is_none() {
                    // Two products in a row need a layer between them.
                    let operands = step.definition.operands();
                    let operand = operands.iter().find(|operand| self.tensors.get(&operand.id).is_some_and(varies));
                    let id = operand.ok_or(declined)?.id;
                    let variables = self.push_layer(&self.forms(id).ok_or(declined)?, false)?;
                    self.tensors.insert(id, variables);
                    forms = self.elements(&step.tensor, affine);
                }
                let forms = forms.ok_or(declined)?;
                if under_relu(expr).is_some() { self.push_layer(&forms, true)? } else { Elements::Forms(forms) }
            }
            _ => return Ok(()),
        };
        self.tensors.insert(step.tensor.id, elements);
        Ok(())
    }

    /// Gives the new layer's neurons, and forgets what depends on earlier ones.
    fn push_layer(&mut self, forms: &[Form], rectified: bool) -> Result<Elements, Declined> {
        let earlier: usize = self.layers.iter().map(|layer| layer.inputs * layer.width()).sum();
        if forms.len() > MOST_NEURONS || earlier + forms.len() * self.width > MOST_WEIGHTS {
            return Err(Declined::TooLarge);
        }
        self.layers.push(Layer::new(self.width, forms, rectified));
        self.width = forms.len();
        self.tensors.retain(|_, elements| !varies(elements));
        Ok(Elements::Forms((0..self.width).map(Form::variable).collect()))
    }

    fn forms(&self, id: TensorId) -> Option<Vec<Form>> {
        match self.tensors.get(&id)? {
            Elements::Constant(array) => array.iter().map(|value| finite(value.to_f64())).collect(),
            Elements::Forms(forms) => Some(forms.clone()),
        }
    }

    fn elements(&mut self, tensor: &Tensor, expr: &Expr) -> Option<Vec<Form>> {
        let axes: Vec<_> = tensor.shape.iter().map(|extent| self.size(extent)).enumerate().collect();
        let element = |offset| {
            self.place(&axes, offset)?;
            let mut form = self.form(expr)?;
            (form.is_plain() && form.peak.is_finite()).then_some(form)
        };
        let count = axes.iter().map(|(_, extent)| *extent).product::<Option<usize>>()?;
        (0..count).map(element).collect()
    }

    /// Sets these variables, each with its extent, to a row-major offset.
    fn place(&mut self, loops: &[(usize, Option<usize>)], mut offset: usize) -> Option<()> {
        for &(variable, extent) in loops.iter().rev() {
            self.loops.resize(self.loops.len().max(variable + 1), 0);
            self.loops[variable] = (offset % extent?) as i128;
            offset /= extent?;
        }
        Some(())
    }

    fn form(&mut self, expr: &Expr) -> Option<Form> {
        match expr.kind() {
            Kind::Literal(value) => finite(value.0.to_f64()),
            Kind::Load(tensor, index) => {
                let offset = index.iter().zip(tensor.shape.iter()).try_fold(0, |offset, (position, extent)| {
                    let (position, extent) = (self.size(position)?, self.size(extent)?);
                    (position < extent).then_some(offset * extent + position)
                })?;
                match self.tensors.get(&tensor.id)? {
                    Elements::Constant(array) => finite((offset < array.len()).then(|| array.get(offset))?.to_f64()),
                    Elements::Forms(forms) => forms.get(offset).cloned(),
                }
            }
            Kind::Unary(Unary::Neg, a) => Some(self.form(a)?.negated()),
            Kind::Binary(op, a, b) => {
                let (a, b) = (self.form(a)?, self.form(b)?);
                match (op, b.as_constant()) {
                    (Binary::Add, _) => Some(a.plus(b)),
                    (Binary::Sub, _) => Some(a.plus(b.negated())),
                    (Binary::Mul, Some(factor)) => Some(a.times(factor)),
                    (Binary::Mul, None) => Some(b.times(a.as_constant()?)),
                    (Binary::Div, Some(divisor)) => a.over(divisor),
                    _ => None,
                }
            }
            Kind::Guard(cond, a, b) => self.form(if cond.evaluate(&|symbol| self.value(symbol))? { a } else { b }),
            Kind::Fold(fold @ Fold { op: FoldOp::Sum, .. }) => self.sum(fold),
            _ => None,
        }
    }

    fn sum(&mut self, fold: &Fold) -> Option<Form> {
        let numbered = |(variable, extent): &(Symbol, Size)| match variable {
            Symbol::Loop(number) => Some((*number as usize, self.size(extent))),
            Symbol::Named(_) => None,
        };
        let loops = fold.loops.iter().map(numbered).collect::<Option<Vec<_>>>()?;
        let mut sum = Form::constant(0.0);
        for offset in 0..self.count(fold.loops.iter().map(|(_, extent)| extent))? {
            self.place(&loops, offset)?;
            if fold.guard.evaluate(&|symbol| self.value(symbol))? {
                sum = sum.plus(self.form(&fold.body)?);
            }
            if sum.terms.len() > self.width {
                return None;
            }
        }
        Some(sum)
    }

    fn value(&self, symbol: &Symbol) -> Option<i128> {
        match symbol {
            Symbol::Loop(number) => self.loops.get(*number as usize).copied(),
            Symbol::Named(_) => (self.dims)(symbol),
        }
    }

    fn size(&self, size: &Size) -> Option<usize> {
        size.as_usize().or_else(|| size.evaluate(&|symbol| self.value(symbol))?.try_into().ok())
    }

    fn count<'s>(&self, extents: impl IntoIterator<Item = &'s Size>) -> Option<usize> {
        extents.into_iter().try_fold(1usize, |count, extent| count.checked_mul(self.size(extent)?))
    }
}

fn finite(value: f64) -> Option<Form> {
    value.is_finite().then(|| Form::constant(value))
}

fn varies(elements: &Elements) -> bool {
    matches!(elements, Elements::Forms(forms) if forms.iter().any(|form| !form.terms.is_empty()))
}

fn under_relu(expr: &Expr) -> Option<&Expr> {
    match expr.kind() {
        Kind::Binary(Binary::Max, a, b) if b.as_literal().is_some_and(|floor| floor.to_f64() == 0.0) => Some(a),
        _ => None,
    }
}
