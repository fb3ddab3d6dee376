//! Reads a network off a plan. A sum of products with weights becomes one block; every other part of a stage is
//! evaluated for each element, as an affine form of neurons.
//!
//! A tensor that is read once stays a form, so that a sum and what is added to it are rounded as one, as fused
//! kernels do. Any other gets neurons.

mod block;
mod element;
mod position;
mod softmax;

use std::collections::BTreeMap;
use std::ops::Range;

use tensorproof_domains::linear::form::Form;
use tensorproof_domains::size::Symbol;
use tensorproof_ir::contract::Target;
use tensorproof_ir::stage::{Definition, Expr, Kind, Plan, Step, Tensor, TensorId};
use tensorproof_ir::{Array, DType, Scalar};
use tensorproof_limits::Deadline;

pub(crate) use self::element::curve_of;
use self::position::Position;
use crate::Ends;
use crate::network::build::Builder;
use crate::network::{Activation, Network};

/// What an element, and a term that is read on its own, count for beside a product in a block.
const ELEMENT_COST: usize = 32;
const TERM_COST: usize = 16;

/// A plan, and what is known of its runs.
pub struct Source<'a> {
    pub plan: &'a Plan,
    /// The network's inputs, each flattened and joined in order.
    pub inputs: &'a [TensorId],
    /// The sizes of the fixed dims. Another dim must only count independent rows, and the network is that of one row.
    pub dims: &'a dyn Fn(&Symbol) -> Option<i128>,
    /// Ends that hold each element of a tensor, where it is not NaN.
    pub ranges: &'a dyn Fn(TensorId) -> Ends,
    /// How far the runtime's own form of a stage may be from the one that is written.
    pub drift: &'a dyn Fn(TensorId) -> f64,
    pub target: &'a Target,
    /// Whether the bounds must also hold for the run in real numbers.
    pub with_reals: bool,
    /// The most products in all blocks together. It also limits the elements and the other terms, which cost more.
    pub most_terms: usize,
}

pub struct Extracted {
    pub network: Network,
    /// The wanted tensors that could be read, with the positions of their elements among the network's outputs.
    pub tensors: Vec<(TensorId, Range<usize>)>,
    /// The first stage that stood in the way of another.
    pub obstacle: Option<TensorId>,
}

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Declined {
    FlushesSubnormals,
    TooLarge,
    OutOfTime,
}

/// The network from the source's inputs to the wanted tensors.
pub fn extract(source: &Source, wanted: &[TensorId], deadline: &Deadline) -> Result<Extracted, Declined> {
    if source.target.flush_subnormals {
        return Err(Declined::FlushesSubnormals);
    }
    let position = Position::new(source.dims);
    let (steps, reads) = survey(source, &position, wanted)?;
    let (mut tensors, mut inputs) = (BTreeMap::new(), 0);
    for id in source.inputs {
        let count = position
            .count(&source.plan[*id].tensor)
            .filter(|count| *count <= source.most_terms / ELEMENT_COST - inputs);
        let first = inputs;
        inputs += count.ok_or(Declined::TooLarge)?;
        tensors.insert(*id, Elements::Forms((first..inputs).map(Form::variable).collect()));
    }
    let builder = Builder::new(inputs);
    let mut reader = Reader {
        source,
        deadline,
        position,
        tensors,
        builder,
        element: 0,
        sums: Vec::new(),
        pins: Vec::new(),
        terms: 0,
        has_rounded_literal: false,
    };
    let mut obstacle = None;
    for step in steps {
        reader.builder.start_stage();
        match reader.define(step, reads[step.tensor.id.0] > 1, wanted.contains(&step.tensor.id)) {
            Some(elements) => _ = reader.tensors.insert(step.tensor.id, elements),
            None if deadline.has_passed() => return Err(Declined::OutOfTime),
            None if reader.spend(0).is_none() => return Err(Declined::TooLarge),
            None => {
                reader.builder.undo_stage();
                obstacle = obstacle.or(step.tensor.dtype.is_float().then_some(step.tensor.id));
            }
        }
    }
    let (mut outputs, mut tensors) = (Vec::new(), Vec::new());
    for id in wanted {
        reader.builder.start_stage();
        match reader.neurons(*id) {
            Some(neurons) => {
                tensors.push((*id, outputs.len()..outputs.len() + neurons.len()));
                outputs.extend(neurons);
            }
            None => obstacle = obstacle.or(Some(*id)),
        }
    }
    let obstacle = obstacle.filter(|_| tensors.len() < wanted.len());
    Ok(Extracted { network: reader.builder.finish(&outputs), tensors, obstacle })
}

/// The steps on which the wanted tensors depend, and how often an element of each may be read.
/// Most other models are declined here, before any real work.
fn survey<'p>(
    source: &Source<'p>,
    position: &Position,
    wanted: &[TensorId],
) -> Result<(Vec<&'p Step>, Vec<usize>), Declined> {
    let count = source.plan.steps.len();
    let (mut needed, mut reads, mut steps) = (vec![false; count], vec![0usize; count], Vec::new());
    wanted.iter().for_each(|id| needed[id.0] = true);
    let (mut terms, mut elements) = (0usize, 0usize);
    for step in source.plan.steps.iter().rev() {
        if !needed[step.tensor.id.0] || source.inputs.contains(&step.tensor.id) {
            continue;
        }
        steps.push(step);
        let count = position.count(&step.tensor).unwrap_or(0);
        let mut read = |id: TensorId, repeats: Option<usize>| {
            let is_once = repeats.is_none() && position.count(&source.plan[id].tensor) >= Some(count);
            needed[id.0] = true;
            reads[id.0] += if is_once { 1 } else { 2 };
            if !matches!(source.plan[id].definition, Definition::Constant(_)) {
                terms = terms.saturating_add(count.saturating_mul(repeats.unwrap_or(1)));
            }
        };
        match &step.definition {
            Definition::Map(expr) => visit_loads(position, expr, None, &mut read),
            Definition::Reshape(of) | Definition::Lemma { of, .. } => read(of.id, None),
            _ => continue,
        }
        elements = elements.saturating_add(count);
    }
    steps.reverse();
    if terms > source.most_terms || elements > source.most_terms / ELEMENT_COST {
        Err(Declined::TooLarge)
    } else {
        Ok((steps, reads))
    }
}

/// Gives each tensor that is loaded, and inside folds the number of their terms.
fn visit_loads(
    position: &Position,
    expr: &Expr,
    repeats: Option<usize>,
    read: &mut dyn FnMut(TensorId, Option<usize>),
) {
    let repeats = match expr.kind() {
        Kind::Load(tensor, _) => return read(tensor.id, repeats),
        Kind::Fold(fold) => Some(position.terms(fold).unwrap_or(0).saturating_mul(repeats.unwrap_or(1))),
        // A curve needs a neuron for its argument, which may as well have the ends that are known of the tensor.
        Kind::Unary(op, _) if curve_of(*op).is_some() => repeats.or(Some(1)),
        _ => repeats,
    };
    expr.children().for_each(|child| visit_loads(position, child, repeats, read));
}

#[derive(Clone)]
enum Elements {
    Constant(Array),
    Forms(Vec<Form>),
}

struct Reader<'a> {
    source: &'a Source<'a>,
    deadline: &'a Deadline,
    position: Position<'a>,
    tensors: BTreeMap<TensorId, Elements>,
    builder: Builder,
    /// The offset of the element at hand, and the folds of its stage that were read as wholes.
    element: usize,
    sums: Vec<(Expr, Vec<Form>)>,
    /// The terms that were read one by one.
    terms: usize,
    /// Expressions that stand for other forms, inside one side of a choice.
    pins: Vec<(Expr, Form)>,
    /// Whether an operator's own constant was rounded, so that real values may lie outside the source's ranges.
    has_rounded_literal: bool,
}

impl Reader<'_> {
    fn define(&mut self, step: &Step, is_shared: bool, is_wanted: bool) -> Option<Elements> {
        let forms = match &step.definition {
            Definition::Constant(array) => return Some(Elements::Constant(array.clone())),
            Definition::Reshape(of) | Definition::Lemma { of, .. } => {
                self.position.has_same_rows(&step.tensor, of).then_some(())?;
                match self.tensors.get(&of.id)?.clone() {
                    Elements::Forms(forms) => forms,
                    constant => return Some(constant),
                }
            }
            Definition::Map(expr) if expr.dtype.is_float() => {
                // Comparisons of a softmax that is an output are better taken back to its logits.
                let softmax = (is_shared && !is_wanted).then(|| self.softmax(&step.tensor, expr)).flatten();
                softmax.or_else(|| self.map(&step.tensor, expr))?
            }
            _ => return None,
        };
        let drift = Some((self.source.drift)(step.tensor.id)).filter(|drift| drift.is_finite())?;
        if let Some(values) = forms.iter().map(Form::as_number).collect::<Option<Vec<_>>>().filter(|_| drift == 0.0) {
            let array = Array::from_fn(DType::F64, vec![values.len()], |at| Scalar::Float(values[at]));
            return Some(Elements::Constant(array));
        }
        let mut elements = Vec::with_capacity(forms.len());
        let prior = (self.source.ranges)(step.tensor.id);
        for form in forms {
            let form = if drift > 0.0 { form.blurred(drift) } else { form };
            let form = if is_shared { self.shared(form)? } else { form };
            if let Some(neuron) = form.as_variable().filter(|_| !self.has_rounded_literal) {
                self.builder.limit(neuron, prior);
            }
            elements.push(form);
        }
        Some(Elements::Forms(elements))
    }

    fn map(&mut self, stage: &Tensor, expr: &Expr) -> Option<Vec<Form>> {
        let count = self.position.count(stage)?;
        self.sums = self.whole_sums(stage, expr);
        let element = |offset| {
            self.element = offset;
            self.position.enter(stage, offset).filter(|()| !self.deadline.has_passed())?;
            self.form(expr)
        };
        (0..count).map(element).collect()
    }

    /// Counts terms that are read one by one. `None` once they are too many.
    fn spend(&mut self, terms: usize) -> Option<()> {
        self.terms = self.terms.saturating_add(terms);
        (self.terms <= self.source.most_terms / TERM_COST).then_some(())
    }

    /// The form as one that is cheap to read many times, and has one error in all of them.
    fn shared(&mut self, form: Form) -> Option<Form> {
        match form.as_constant() {
            Some((value, error)) => Some(Form::constant(value, error)),
            None => self.builder.neuron(form, Activation::Identity).map(Form::variable),
        }
    }

    /// A neuron for each element.
    fn neurons(&mut self, id: TensorId) -> Option<Vec<usize>> {
        let forms = match self.tensors.get(&id).filter(|_| self.source.plan[id].tensor.dtype.is_float())? {
            Elements::Constant(array) => array.iter().map(|value| Form::constant(value.to_f64(), 0.0)).collect(),
            Elements::Forms(forms) => forms.clone(),
        };
        let prior = Some((self.source.ranges)(id)).filter(|_| !self.has_rounded_literal);
        let neuron = |form| {
            let neuron = self.builder.neuron(form, Activation::Identity)?;
            prior.into_iter().for_each(|prior| self.builder.limit(neuron, prior));
            Some(neuron)
        };
        forms.into_iter().map(neuron).collect()
    }
}
