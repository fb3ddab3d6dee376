//! Reads a softmax as `1 / Σ exp(x_j - x_i)`.
//!
//! As it is written, a softmax subtracts a maximum and divides two sums that move together, and lines lose both. In this
//! form the maximum is gone, and each difference gets a bound of its own.

use rustc_hash::FxHashMap;
use tensorproof_domains::float::{FloatRange, Function};
use tensorproof_domains::linear::curve::Curve;
use tensorproof_domains::linear::form::{Form, roundoff};
use tensorproof_domains::size::Size;
use tensorproof_ir::stage::{Binary, Definition, Expr, FoldOp, Kind, Tensor, Unary, axis_variable};

use super::element::storage;
use super::{Elements, Reader};
use crate::network::Activation;

/// The longest row. It takes a neuron for each pair of its elements.
const LONGEST_ROW: usize = 32;

/// The sum must be known to be at least this.
const LEAST_SUM: f64 = 0.5;

impl Reader<'_> {
    /// The elements of a stage `exp(x - m) / Σ exp(x - m)`, where `m` is one number for each sum.
    pub(super) fn softmax(&mut self, stage: &Tensor, expr: &Expr) -> Option<Vec<Form>> {
        let plan = self.source.plan;
        let defined = |tensor: &Tensor| {
            if let Definition::Map(expr) = &plan[tensor.id].definition { Some(expr.kind()) } else { None }
        };
        let Kind::Binary(Binary::Div, power, sum) = expr.kind() else { return None };
        let (powers, (sums, sum_index)) = (in_place(power, stage)?, load(sum)?);
        let (Kind::Unary(Unary::Exp, shifted), Kind::Fold(fold)) = (defined(powers)?, defined(sums)?) else {
            return None;
        };
        let (shifted, (summed, term_index)) = (in_place(shifted, stage)?, load(&fold.body)?);
        let Kind::Binary(Binary::Sub, x, shift) = defined(shifted)? else { return None };
        let (x, (shifts, shift_index)) = (in_place(x, stage)?, load(shift)?);
        let is_tame = (self.source.ranges)(shifted.id).1 <= 1.0
            && (self.source.ranges)(sums.id).0 >= LEAST_SUM
            && [shifted, powers, sums].iter().all(|tensor| (self.source.drift)(tensor.id) == 0.0);
        let arithmetic = storage(expr.dtype).filter(|_| expr.dtype.bits() >= 32)?;
        let Elements::Forms(logits) = self.tensors.get(&x.id)?.clone() else { return None };
        (is_tame && fold.op == FoldOp::Sum && summed.id == powers.id && logits.iter().all(Form::is_exact))
            .then_some(())?;

        let mut rows = Vec::with_capacity(logits.len());
        for element in 0..logits.len() {
            self.position.enter(stage, element)?;
            rows.push((self.position.offset(sums, sum_index)?, self.position.offset(shifts, shift_index)?));
        }
        let (mut forms, mut differences) = (Vec::with_capacity(logits.len()), FxHashMap::default());
        for (element, (row, _)) in rows.iter().enumerate() {
            self.position.enter(sums, *row)?;
            let length = self.position.terms(fold).filter(|length| *length <= LONGEST_ROW)?;
            let member =
                |term| self.position.enter_term(fold, term)?.then(|| self.position.offset(summed, term_index))?;
            let mut others = (0..length).map(member).collect::<Option<Vec<_>>>()?;
            others.swap_remove(others.iter().position(|other| *other == element)?);
            others.iter().all(|other| rows[*other] == rows[element]).then_some(())?;
            let mut total = Form::constant(1.0, 0.0);
            for other in others {
                // The two elements of a pair share one difference, so that it is bounded once.
                let difference = match differences.remove(&(other, element)) {
                    Some(opposite) => Form::variable(opposite).negated(),
                    None => {
                        let difference = logits[other].clone().plus(logits[element].clone().negated());
                        let neuron = self.builder.neuron(difference, Activation::Identity)?;
                        differences.insert((element, other), neuron);
                        Form::variable(neuron)
                    }
                };
                total = total.plus(self.curve(Curve::Function(Function::Exp), difference)?);
            }
            // Each power is off by a share and an amount. The share covers rounding its argument, as long as the power
            // is a normal number; beyond that, the amount does.
            let arguments = 2.0 - arithmetic.format.smallest_normal().ln();
            let each = arithmetic.function_error() + (arguments + 1.0) * roundoff(arithmetic);
            let lost = arithmetic.apply(Function::Tan, FloatRange::ZERO).magnitude()
                + 2.0 * arithmetic.format.smallest_normal();
            let share = 2.0 * each + (length + 2) as f64 * roundoff(arithmetic);
            let exact = self.curve(Curve::Power(-1), total)?;
            forms.push(exact.perturbed(share / (1.0 - share)).blurred(2.0 * (length + 2) as f64 * lost / LEAST_SUM));
        }
        Some(forms)
    }
}

fn load(expr: &Expr) -> Option<(&Tensor, &[Size])> {
    if let Kind::Load(tensor, index) = expr.kind() { Some((tensor, index)) } else { None }
}

/// The tensor, if the expression reads it at the stage's own position.
fn in_place<'e>(expr: &'e Expr, stage: &Tensor) -> Option<&'e Tensor> {
    let (tensor, index) = load(expr)?;
    let is_own = |axis: usize| index[axis].as_symbol() == Some(&axis_variable(axis)) || tensor.shape[axis] == Size::ONE;
    (tensor.shape == stage.shape && (0..index.len()).all(is_own)).then_some(tensor)
}
