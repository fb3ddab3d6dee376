//! The exact elements of small tensors, through which computed shapes resolve.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use tensorproof_domains::Budget;
use tensorproof_domains::size::{Cond, Size};
use tensorproof_ir::stage::{Binary, Definition, Expr, FoldOp, Kind, Scatter, Tensor, Unary, axis_variable};
use tensorproof_ir::{Array, Rule};
use tensorproof_operators::{Machine, Result, Stop};

use super::element::{Element, Evaluator};
use super::machine::Symbolic;

/// The most elements that are followed through every node, and that an operator may ask for.
const MOST_FOLLOWED: usize = 64;
const MOST_ASKED: usize = 65_536;
const FOLDED: Budget = Budget::new(1 << 22, "elements of a constant that is computed");
const DEPTH: Budget = Budget::new(64, "stages followed back for a size or a constant");

impl Symbolic<'_> {
    /// Follows a new tensor if it is small, and says whether its elements are known.
    pub fn derive_contents(&mut self, tensor: &Tensor) -> bool {
        self.contents.elements.resize(tensor.id.0 + 1, None);
        let elements = small_count(tensor, MOST_FOLLOWED).and_then(|count| self.evaluate(tensor, count));
        elements.map(|elements| self.set_contents(tensor, elements)).is_some()
    }

    pub fn set_contents(&mut self, tensor: &Tensor, elements: Arc<[Element]>) {
        self.analysis.plan.steps[tensor.id.0].contents = elements.iter().map(Element::size).collect();
        self.contents.elements[tensor.id.0] = Some(elements);
    }

    pub fn forget_late_contents(&mut self, keep: usize) {
        for id in self.contents.late.split_off(keep.min(self.contents.late.len())) {
            self.contents.elements[id.0] = None;
            self.analysis.plan.steps[id.0].contents = None;
        }
        self.contents.folded.clear();
    }

    /// The elements of an integer tensor, with symbols as far back as the data is, so that relations survive.
    pub fn symbolise(&mut self, tensor: &Tensor) -> Result<Vec<Size>> {
        if tensor.dtype.limits().is_none() {
            return Err(Stop::Invalid(format!("an operand must hold integers, not {}", tensor.dtype)));
        }
        let shape: Vec<_> = tensor.shape.iter().map(|dim| self.simplify(dim)).collect();
        let tensor = &Tensor { shape: shape.into(), ..tensor.clone() };
        let elements = self.elements_or_symbols(tensor, MOST_ASKED, DEPTH.steps).ok_or_else(|| {
            Stop::Unsupported(format!(
                "sizes are taken from a tensor of shape {:?}, which is not small and fixed",
                tensor.shape
            ))
        })?;
        Ok(elements.iter().filter_map(Element::size).map(|size| self.simplify(&size)).collect())
    }

    fn elements_or_symbols(&mut self, tensor: &Tensor, most: usize, depth: usize) -> Option<Arc<[Element]>> {
        if let Some(elements) = self.contents.of(tensor.id) {
            return Some(elements.clone());
        }
        let count = small_count(tensor, most).filter(|_| tensor.dtype.limits().is_some())?;
        let operands: Vec<_> = self.analysis.plan[tensor.id].definition.operands().into_iter().cloned().collect();
        let is_derived = |operand: &Tensor| small_count(operand, MOST_FOLLOWED).is_some() && !operand.dtype.is_float();
        if depth > 0 && operands.iter().all(is_derived) {
            operands.iter().for_each(|operand| drop(self.elements_or_symbols(operand, MOST_FOLLOWED, depth - 1)));
        }
        let elements = self.evaluate(tensor, count).unwrap_or_else(|| match self.fold_constant(tensor) {
            Some(array) => array.iter().filter_map(|value| Element::of(tensor.dtype, value)).collect(),
            None => (0..count)
                .map(|position| Element::from_size(tensor.dtype, self.size_of_element(tensor, position)))
                .collect(),
        });
        self.contents.late.push(tensor.id);
        self.set_contents(tensor, elements.clone());
        Some(elements)
    }

    fn evaluate(&mut self, tensor: &Tensor, count: usize) -> Option<Arc<[Element]>> {
        let (elements, exact_if) = self.try_evaluate(tensor, count);
        let Some((exact_if, node)) = exact_if.zip(self.analysis.plan[tensor.id].node) else { return elements };
        // A run with a zero divisor ends here, so the rest go on with a known quotient.
        let is_new = tensor.id.0 + 1 == self.analysis.plan.steps.len() && self.node == Some(node);
        if is_new
            && count == 1
            && matches!(exact_if, Cond::NonZero(_))
            && divides_integers(&self.analysis.plan[tensor.id].definition)
        {
            let message = || format!("the divisor, {}, can be 0", exact_if.sizes()[0]);
            if !self.proves(&!exact_if.clone()) && self.require(Rule::DivZero, exact_if.clone(), &message).is_ok() {
                return self.try_evaluate(tensor, count).0;
            }
        }
        self.analysis.log.inexact.push((node, exact_if));
        None
    }

    fn try_evaluate(&self, tensor: &Tensor, count: usize) -> (Option<Arc<[Element]>>, Option<Cond>) {
        let plan = &self.analysis.plan;
        let element_of =
            |tensor: &Tensor, position: usize| match (self.contents.of(tensor.id), &plan[tensor.id].definition) {
                (Some(elements), _) => elements.get(position).cloned(),
                (None, Definition::Constant(array)) if position < array.len() => {
                    Element::of(array.dtype(), array.get(position))
                }
                _ => None,
            };
        let mut evaluator = Evaluator {
            facts: &self.analysis.facts,
            counts: &self.counts,
            element_of: &element_of,
            bound: Vec::new(),
            exact_if: None,
        };
        let whole = |of: &Tensor| (0..count).map(|position| element_of(of, position)).collect::<Option<Vec<_>>>();
        let elements = match &plan[tensor.id].definition {
            Definition::Constant(_) => whole(tensor),
            Definition::Reshape(of) | Definition::Lemma { of, .. } => whole(of),
            Definition::Map(expr) => {
                let extents = tensor.fixed_shape().unwrap_or_default();
                let element = |position| {
                    evaluator.bound.clear();
                    evaluator.bind_point(
                        extents.iter().enumerate().map(|(axis, extent)| (axis_variable(axis), *extent)),
                        position,
                    );
                    evaluator.element(expr)
                };
                (0..count).map(element).collect()
            }
            Definition::Scatter(scatter) => {
                whole(&scatter.base).and_then(|base| scattered(&mut evaluator, scatter, base))
            }
            _ => None,
        };
        (elements.map(Arc::from), evaluator.exact_if)
    }

    /// The tensor's elements, if every runtime computes the same ones in every run.
    pub fn fold_constant(&mut self, tensor: &Tensor) -> Option<Array> {
        self.fold_at_depth(tensor, 1)
    }

    fn fold_at_depth(&mut self, tensor: &Tensor, depth: usize) -> Option<Array> {
        let definition = self.analysis.plan[tensor.id].definition.clone();
        if let Definition::Constant(array) = definition {
            return Some(array);
        }
        let (count, shape) = small_count(tensor, usize::MAX).zip(tensor.fixed_shape())?;
        let constant = |element: &Element| {
            element.size().map_or(element.clone(), |size| Element::Int(self.simplify(&size))).constant()
        };
        if let Some(values) =
            self.contents.of(tensor.id).and_then(|all| all.iter().map(constant).collect::<Option<Vec<_>>>())
        {
            return (values.len() == count).then(|| Array::from_fn(tensor.dtype, shape, |position| values[position]));
        }
        if let Some(folded) = self.contents.folded.get(&tensor.id) {
            return folded.clone();
        }
        let computed = matches!(definition, Definition::Map(_) | Definition::Reshape(_) | Definition::Scatter(_));
        // No budget is to blame for a tensor that varies.
        let is_fixed = self.analysis.values.is_fixed(tensor.id);
        let fits = |budget: Budget, steps| if is_fixed { budget.covers(steps) } else { steps <= budget.steps };
        let is_affordable = fits(FOLDED, count) && fits(DEPTH, depth);
        let folded = (computed && is_affordable && is_reproducible(&definition)).then_some(()).and_then(|()| {
            let operands = definition
                .operands()
                .into_iter()
                .map(|operand| Some((operand.id, self.fold_at_depth(operand, depth + 1)?)));
            let operands: FxHashMap<_, _> = operands.collect::<Option<_>>()?;
            let settings = tensorproof_interpreter::Settings::default();
            let result = tensorproof_interpreter::evaluate(
                tensor.dtype,
                &shape,
                &definition,
                &|id| operands[&id].clone(),
                &settings,
            )
            .ok()?;
            (result.overflowed.is_none() && result.repeated.is_none()).then_some(result.array)
        });
        self.contents.folded.insert(tensor.id, folded.clone());
        folded
    }
}

fn scattered(evaluator: &mut Evaluator, scatter: &Scatter, mut elements: Vec<Element>) -> Option<Vec<Element>> {
    let extents: Vec<_> = scatter.extents.iter().map(Size::as_usize).collect::<Option<_>>()?;
    let mut written = vec![false; elements.len()];
    for position in 0..Array::count(&extents).filter(|count| *count <= MOST_FOLLOWED && scatter.combine.is_none())? {
        evaluator.bound.clear();
        evaluator.bind_point(extents.iter().enumerate().map(|(axis, extent)| (axis_variable(axis), *extent)), position);
        scatter.lookups.iter().try_for_each(|lookup| evaluator.bind(lookup))?;
        let Cond::Constant(writes) = evaluator.cond(&scatter.guard) else { return None };
        if writes {
            let target = evaluator.flat(&scatter.base.shape, &scatter.at)?;
            if std::mem::replace(written.get_mut(target)?, true) && scatter.unordered {
                return None;
            }
            elements[target] = evaluator.element(&scatter.value)?;
        }
    }
    Some(elements)
}

fn small_count(tensor: &Tensor, most: usize) -> Option<usize> {
    tensor.shape.iter().try_fold(1usize, |count, dim| count.checked_mul(dim.as_usize()?)).filter(|count| *count <= most)
}

fn divides_integers(definition: &Definition) -> bool {
    let Definition::Map(expr) = definition else { return false };
    let is_load = |operand: &Expr| matches!(operand.kind(), Kind::Load(..));
    expr.dtype.is_integer()
        && matches!(expr.kind(), Kind::Binary(Binary::Div | Binary::Rem | Binary::Mod, a, b) if is_load(a) && is_load(b))
}

/// Whether a stage is free of what a runtime may compute in its own way, and of symbols.
fn is_reproducible(definition: &Definition) -> bool {
    let mut reproducible = !matches!(definition, Definition::Scatter(scatter) if scatter.combine.is_some());
    for expr in definition.expressions() {
        expr.visit(&mut |part| {
            reproducible &= match part.kind() {
                Kind::Random(_) => false,
                _ if !part.dtype.is_float() => true,
                Kind::Unary(op, _) => {
                    matches!(op, Unary::Neg | Unary::Abs | Unary::Sign | Unary::Floor | Unary::Ceil | Unary::Round)
                }
                Kind::Binary(op, ..) => matches!(op, Binary::Min | Binary::Max),
                Kind::Fold(fold) => matches!(fold.op, FoldOp::Min | FoldOp::Max),
                _ => true,
            };
        });
    }
    reproducible
}

/// The tensor of which an expression is a plain copy.
pub fn copied<'a>(expr: &'a Expr, shape: &[Size]) -> Option<&'a Tensor> {
    let Kind::Load(of, index) = expr.kind() else { return None };
    let in_place =
        |(axis, at): (usize, &Size)| shape[axis] == Size::ONE || at.as_symbol() == Some(&axis_variable(axis));
    (*of.shape == *shape && index.iter().enumerate().all(in_place)).then_some(of)
}
