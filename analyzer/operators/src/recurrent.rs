//! RNN, GRU and LSTM, as loops over time.

use crate::elementwise::activation::{self, Activation};
use crate::layout::slice::concat;
use crate::prelude::*;
use crate::{Iteration, Stop, Trips, Value};

pub const OPERATORS: &[Operator] = table![STANDARD;
    "RNN" 1 => |cx| recur(cx, &RNN),
    "GRU" 1 => |cx| recur(cx, &GRU),
    "LSTM" 1 => |cx| recur(cx, &LSTM),
];

struct Cell {
    gates: usize,
    activations: &'static [&'static str],
    /// For each state, the hidden one first, a bound of its magnitude from the initial magnitude and the number of
    /// steps. It holds with the default activations; a state that they bound by themselves has none.
    lemmas: &'static [Option<Lemma>],
    step: fn(&mut Cx, &Step, &[Tensor]) -> Result<Vec<Tensor>>,
}

const ACTIVATIONS: [&str; 11] = [
    "Relu",
    "Tanh",
    "Sigmoid",
    "Affine",
    "LeakyRelu",
    "ThresholdedRelu",
    "ScaledTanh",
    "HardSigmoid",
    "Elu",
    "Softsign",
    "Softplus",
];
/// ONNX Runtime takes 0 for a parameter of these that is left out.
const WITHOUT_DEFAULTS: [&str; 3] = ["Affine", "ThresholdedRelu", "ScaledTanh"];

/// The most steps for which the lemmas leave room for rounding.
const MOST_STEPS: i32 = 1 << 21;

type Lemma = fn(Expr, Expr) -> Expr;

const RNN: Cell = Cell { gates: 1, activations: &["Tanh"], lemmas: &[None], step: plain_step };
/// The state is a convex combination of itself and a `tanh`.
const GRU: Cell =
    Cell { gates: 3, activations: &["Sigmoid", "Tanh"], lemmas: &[Some(|start, _| start.max(1.0))], step: gated_step };
/// Each step keeps at most all of the cell, and adds at most 1.
const LSTM: Cell = Cell {
    gates: 4,
    activations: &["Sigmoid", "Tanh", "Tanh"],
    lemmas: &[None, Some(|start, steps| start + steps)],
    step: long_short_term_step,
};

/// The checked inputs, in widened floats and with time first.
struct Layer {
    x: Tensor,
    weights: Tensor,
    recurrence: Tensor,
    bias: Option<Tensor>,
    peepholes: Option<Tensor>,
    lengths: Option<Tensor>,
    initial: Vec<Tensor>,
    hidden: Size,
    clip: Option<f64>,
}

/// One step of one direction.
struct Step<'a> {
    layer: &'a Layer,
    direction: &'a Size,
    time: Size,
    /// What the input and its bias add to each gate, at every time.
    drive: &'a Tensor,
    activations: &'a [Activation],
}

fn recur(cx: &mut Cx, cell: &Cell) -> Result<Vec<Tensor>> {
    let backward: &[bool] =
        cx.choice("direction", &[("forward", &[false][..]), ("reverse", &[true]), ("bidirectional", &[false, true])])?;
    let batch_first = cx.flag("layout", false)?;
    let layer = Layer::read(cx, cell, backward.len(), batch_first)?;
    let (activations, are_default) = activations(cx, cell, backward.len())?;
    if cell.gates == 1 {
        let names: Vec<&str> = cx.attribute("activations")?.unwrap_or_default();
        let is_spelt = names.iter().take(backward.len()).all(|name| ACTIVATIONS.contains(name));
        cx.kernel_needs(is_spelt.into(), || "an activation's name with other capitals".into())?;
    }
    // ONNX Runtime aborts on these.
    let [steps, batch, features] = &dims(&layer.x, "the input")?;
    let needed = match cx.node.op_type.as_str() {
        "GRU" => batch.at_least(1) & steps.at_least(1) & features.at_least(1),
        "LSTM" => batch.at_least(1),
        _ => Cond::TRUE,
    };
    cx.kernel_needs(needed, || format!("{steps} steps of {features} features for a batch of {batch}"))?;
    cx.kernel_agrees_if(features.at_least(1), || {
        "without features, ONNX Runtime may leave the gates unwritten".into()
    })?;
    if cell.gates > 1 {
        cx.kernel_needs(layer.hidden.at_least(1) & (layer.clip != Some(0.0)).into(), || {
            "a `hidden_size` or `clip` of 0".into()
        })?;
        cx.kernel_needs((layer.x.dtype != DType::F64).into(), || "`float64` here".into())?;
    }
    if cell.gates == 4 && !cx.proves(&steps.at_least(1)) && cx.is_read(2) {
        cx.kernel_agrees_if(steps.at_least(1), || {
            "after no steps, ONNX Runtime may leave the last cell unwritten".into()
        })?;
    }
    if are_default && cell.lemmas.iter().any(Option::is_some) {
        cx.machine.presume(Rule::Runtime, steps.at_most(MOST_STEPS), &|| {
            format!("a gate may round to just above 1, so over {steps} steps the state may grow without bound")
        })?;
    }
    let mut passes = Vec::new();
    for (direction, activations) in activations.chunks(cell.activations.len()).take(backward.len()).enumerate() {
        passes.push(layer.pass(cx, cell, &direction.into(), backward[direction], activations, are_default)?);
    }
    let mut outputs = Vec::new();
    for output in 0..passes[0].len() {
        // The direction's axis comes before the batch's.
        let axis = passes[0][output].rank() - 2;
        let parts =
            passes.iter().map(|pass| cx.reshape(&pass[output], &inserted(&pass[output].shape, axis, &Size::ONE)));
        let parts = parts.collect::<Result<Vec<_>>>()?;
        let mut joined = concat(cx, &parts, axis)?;
        if batch_first {
            joined = cx.transpose(&joined, if output == 0 { &[2, 0, 1, 3] } else { &[1, 0, 2] })?;
        }
        cx.kernel_may_differ(
            |cx| Ok(cx.kernel_range(&joined).nan),
            "ONNX Runtime may clip a NaN in a gate to a number",
        )?;
        outputs.push(cx.cast(&joined, cx.input(0)?.dtype)?);
    }
    Ok(outputs)
}

/// Those of each direction in turn, and whether they are the default ones.
fn activations(cx: &Cx, cell: &Cell, directions: usize) -> Result<(Vec<Activation>, bool)> {
    let defaults = cell.activations.repeat(directions);
    let names: Vec<&str> = cx.attribute("activations")?.unwrap_or(defaults.clone());
    // An RNN's attribute has two by default, whatever the direction.
    ensure(names.len() == defaults.len() || cell.gates == 1 && names.len() == 2, || {
        format!("there must be {} activations, not {}", defaults.len(), names.len())
    })?;
    let mut alphas = cx.attribute_or::<&[f32]>("activation_alpha", &[])?.iter();
    let mut betas = cx.attribute_or::<&[f32]>("activation_beta", &[])?.iter();
    let function = |(position, name): (usize, &&str)| {
        let is_among = |names: &[&str]| names.iter().any(|other| other.eq_ignore_ascii_case(name));
        ensure(is_among(&ACTIVATIONS), || format!("the activation {name} is none of {}", ACTIVATIONS.join(", ")))?;
        let parameter = |parameter: &str, default| match if parameter == "alpha" { alphas.next() } else { betas.next() }
        {
            Some(value) => Ok(f64::from(*value)),
            None if is_among(&WITHOUT_DEFAULTS) => {
                unsupported(format!("runtimes disagree on the default `{parameter}` of {name}"))
            }
            None => Ok(default),
        };
        as_in_kernel(cx, cell, position % cell.activations.len(), name, parameter)
    };
    let functions = names.iter().enumerate().map(function).collect::<Result<_>>()?;
    Ok((functions, names.iter().zip(defaults).all(|(name, default)| name.eq_ignore_ascii_case(default))))
}

/// The activation at that position of a cell's list, spelt so that its rounding covers that of ONNX Runtime's own.
fn as_in_kernel(
    cx: &Cx,
    cell: &Cell,
    position: usize,
    name: &str,
    mut parameter: impl FnMut(&str, f64) -> Result<f64>,
) -> Result<Activation> {
    // This errs by roundoffs of 1, however small the result is.
    let tanh = |x: Expr| (x * 2.0).sigmoid() * 2.0 - 1.0;
    let (is_analysed, are_plain_gates) = (cx.analysed_for_onnxruntime().is_some(), cell.gates == 4 && position == 0);
    Ok(match name.to_ascii_lowercase().as_str() {
        "softplus" if cx.on_onnxruntime() => Box::new(activation::plain_softplus),
        "tanh" if is_analysed && cell.gates == 1 => Box::new(tanh),
        "scaledtanh" if is_analysed => {
            let (alpha, beta) = (parameter("alpha", 1.0)?, parameter("beta", 1.0)?);
            Box::new(move |x| tanh(x * beta) * alpha)
        }
        // Where the kernel merges a sigmoid with a product, it may fall just below 0.
        "sigmoid" if is_analysed && cell.gates > 1 && !are_plain_gates => {
            Box::new(|x| (x.sigmoid() - (-x).sigmoid()) * 0.5 + 0.5)
        }
        _ => activation::named(name, parameter)?,
    })
}

impl Layer {
    fn read(cx: &mut Cx, cell: &Cell, directions: usize, batch_first: bool) -> Result<Self> {
        let (x, order) = (cx.input(0)?, if batch_first { [1, 0, 2] } else { [0, 1, 2] });
        floats_only(&x)?;
        dims::<3>(&x, "the input")?;
        let x = cx.transpose(&x, &order)?;
        let (batch, features) = (&x.shape[1], &x.shape[2]);
        let [_, _, width] = dims(&cx.input(2)?, "R")?;
        let hidden = cx.attribute::<i64>("hidden_size")?;
        cx.kernel_needs((hidden.is_some() && !batch_first).into(), || {
            "`layout`, and leaving out `hidden_size`".into()
        })?;
        let hidden = hidden.map_or(width, Size::from);
        let clip: Option<f64> = cx.attribute("clip")?;
        if clip.is_some_and(|clip| clip < 0.0 || clip.is_nan()) {
            return unsupported("runtimes disagree on a `clip` that is negative or NaN");
        }
        let units = &hidden * cell.gates;
        let real = |cx: &mut Cx, position: usize, shape: &[Size], what: &str| {
            let tensor = cx.shaped(position, shape, what)?;
            ensure(tensor.dtype == x.dtype, || format!("{what} must be {}, as the input is", x.dtype))?;
            cx.widen(&tensor)
        };
        let optional = |cx: &mut Cx, position: usize, shape: &[Size], what: &str| {
            cx.optional(position)?.map(|_| real(cx, position, shape, what)).transpose()
        };
        let (weights, recurrence) = (
            real(cx, 1, &sizes![directions, &units, features], "W")?,
            real(cx, 2, &sizes![directions, &units, &hidden], "R")?,
        );
        let state = sizes![directions, batch, &hidden];
        let mut initial = Vec::new();
        for position in 5..5 + cell.lemmas.len() {
            initial.push(match optional(cx, position, &order.map(|axis| state[axis].clone()), "an initial state")? {
                Some(given) => cx.transpose(&given, &order)?,
                None => cx.fill(&state, weights.dtype, 0.0)?,
            });
        }
        Ok(Self {
            bias: optional(cx, 3, &sizes![directions, units * 2], "B")?,
            peepholes: optional(cx, 7, &sizes![directions, &hidden * 3], "P")?,
            lengths: cx.optional_shaped(4, &sizes![batch], "`sequence_lens`")?,
            x: cx.widen(&x)?,
            clip,
            weights,
            recurrence,
            initial,
            hidden,
        })
    }

    /// The hidden state at every time, then each last state.
    fn pass(
        &self,
        cx: &mut Cx,
        cell: &Cell,
        direction: &Size,
        backward: bool,
        activations: &[Activation],
        has_lemmas: bool,
    ) -> Result<Vec<Tensor>> {
        let [steps, batch, features] = &dims(&self.x, "the input")?;
        let drive = cx.map(&sizes![steps, batch, &self.weights.shape[1]], |i| {
            let sum = i
                .sum(features, |k| self.x.at(&sizes![&i[0], &i[1], k]) * self.weights.at(&sizes![direction, &i[2], k]));
            self.bias.iter().fold(sum, |sum, bias| sum + bias.at(&sizes![direction, &i[2]]))
        })?;
        let initial = self.initial.iter().map(|state| crate::control::flow::slice_at(cx, state, 0, direction));
        let initial = initial.collect::<Result<Vec<_>>>()?;
        let with_lemmas = |cx: &mut Cx, states: Vec<Tensor>| -> Result<Vec<Tensor>> {
            let bound = |((state, start), lemma): ((Tensor, &Tensor), &Option<Lemma>)| match lemma {
                Some(lemma) if has_lemmas => cx.bounded(&state, |i| {
                    // Gates and roundings may each overshoot by an ulp at every step.
                    let steps = number(steps, state.dtype);
                    let most =
                        lemma(start.at(i).abs(), steps.clone()) * ((steps / f64::from(MOST_STEPS)).min(1.0) + 1.0001);
                    (-most.clone(), most)
                }),
                _ => Ok(state),
            };
            states.into_iter().zip(&initial).zip(cell.lemmas).map(bound).collect()
        };
        let time = |trip: &Size| if backward { steps - 1 - trip } else { trip.clone() };

        let empty_results = vec![(self.x.dtype, initial[0].shape.to_vec())];
        let trips = Trips { most: Some(steps.clone()), going: None, empty_results };
        let (last, history) =
            cx.repeat(trips, initial.iter().cloned().map(Value::Tensor).collect(), |cx, trip, state| {
                let (old, step) = (
                    with_lemmas(cx, tensors(state)?)?,
                    Step { layer: self, direction, time: time(trip), drive: &drive, activations },
                );
                let new = (cell.step)(cx, &step, &old)?;
                let mut new = with_lemmas(cx, new)?;
                let results = vec![self.while_running(cx, &step.time, &new[0], None)?];
                for (new, old) in new.iter_mut().zip(&old) {
                    *new = self.while_running(cx, &step.time, new, Some(old))?;
                }
                Ok(Iteration { going: None, state: new.into_iter().map(Value::Tensor).collect(), results })
            })?;
        let mut outputs =
            vec![cx.map(&inserted(&initial[0].shape, 0, steps), |i| history[0].at(&i.with(0, &time(&i[0]))))?];
        for state in with_lemmas(cx, tensors(last)?)? {
            // A sequence of no steps leaves zeros, not the initial state.
            let state = match cx.settle(steps.at_least(1)) {
                ran if ran == Cond::TRUE => state,
                ran => cx.apply(&state, |state| Expr::guard(ran, state, 0.0))?,
            };
            outputs.push(self.while_running(cx, &Size::ZERO, &state, None)?);
        }
        Ok(outputs)
    }

    /// `new` for the sequences that have not ended by that time, and `old` or 0 for the others.
    fn while_running(&self, cx: &mut Cx, time: &Size, new: &Tensor, old: Option<&Tensor>) -> Result<Tensor> {
        let Some(lengths) = &self.lengths else { return Ok(new.clone()) };
        cx.map(&new.shape, |i| {
            let old = old.map_or(Expr::number(new.dtype, 0.0), |old| old.at(i));
            i.lookup(lengths.at(&i[..1]), &(&self.x.shape[0] + 1), LookupMode::Strict, |length| {
                Expr::guard(time.below(length), new.at(i), old)
            })
        })
    }
}

pub fn tensors(state: Vec<Value>) -> Result<Vec<Tensor>> {
    state.iter().map(|value| value.as_tensor().cloned().ok_or(Stop::Halt)).collect()
}

impl Step<'_> {
    /// What a state and its bias add to some consecutive gates.
    fn feedback(&self, cx: &mut Cx, state: &Tensor, gates: std::ops::Range<usize>) -> Result<Tensor> {
        let Layer { recurrence, bias, hidden, .. } = self.layer;
        cx.map(&sizes![&state.shape[0], hidden * gates.len()], |i| {
            let unit = hidden * gates.start + &i[1];
            let sum = i.sum(hidden, |k| state.at(&sizes![&i[0], k]) * recurrence.at(&sizes![self.direction, &unit, k]));
            bias.iter().fold(sum, |sum, bias| sum + bias.at(&sizes![self.direction, &recurrence.shape[1] + &unit]))
        })
    }

    fn unit(&self, gate: usize, i: &Index) -> [Size; 2] {
        sizes![&i[0], &self.layer.hidden * gate + &i[1]]
    }

    /// A gate's value, from what is added to the input's part.
    fn gate(&self, gate: usize, activation: usize, i: &Index, feedback: Expr) -> Expr {
        let sum = self.drive.at(&inserted(&self.unit(gate, i), 0, &self.time)) + feedback;
        self.activations[activation](self.layer.clip.map_or(sum.clone(), |limit| sum.max(-limit).min(limit)))
    }
}

fn plain_step(cx: &mut Cx, step: &Step, state: &[Tensor]) -> Result<Vec<Tensor>> {
    let feedback = step.feedback(cx, &state[0], 0..1)?;
    Ok(vec![cx.map(&state[0].shape, |i| step.gate(0, 0, i, feedback.at(i)))?])
}

fn gated_step(cx: &mut Cx, step: &Step, state: &[Tensor]) -> Result<Vec<Tensor>> {
    let (hidden, resets_last) = (&state[0], cx.flag("linear_before_reset", false)?);
    let feedback = step.feedback(cx, hidden, 0..2)?;
    let gate = |gate: usize, i: &Index| step.gate(gate, 0, i, feedback.at(&step.unit(gate, i)));
    let source = if resets_last { hidden.clone() } else { cx.map(&hidden.shape, |i| gate(1, i) * hidden.at(i))? };
    let recalled = step.feedback(cx, &source, 2..3)?;
    let new = cx.map(&hidden.shape, |i| {
        let candidate = step.gate(2, 1, i, if resets_last { gate(1, i) * recalled.at(i) } else { recalled.at(i) });
        let update = gate(0, i);
        (update.like(1.0) - &update) * candidate + update * hidden.at(i)
    })?;
    Ok(vec![new])
}

fn long_short_term_step(cx: &mut Cx, step: &Step, state: &[Tensor]) -> Result<Vec<Tensor>> {
    let (hidden, cell, coupled) = (&state[0], &state[1], cx.flag("input_forget", false)?);
    let feedback = step.feedback(cx, hidden, 0..4)?;
    // The gates are in the order input, output, forget, and so are their peepholes.
    let gate = |gate: usize, cell: &Tensor, i: &Index| {
        let unit = step.unit(gate, i);
        let peek = |sum, peepholes: &Tensor| sum + peepholes.at(&sizes![step.direction, &unit[1]]) * cell.at(i);
        step.gate(gate, 0, i, step.layer.peepholes.iter().fold(feedback.at(&unit), peek))
    };
    let cell = cx.map(&cell.shape, |i| {
        let input = gate(0, cell, i);
        let forget = if coupled { input.like(1.0) - &input } else { gate(2, cell, i) };
        forget * cell.at(i) + input * step.gate(3, 1, i, feedback.at(&step.unit(3, i)))
    })?;
    Ok(vec![cx.map(&hidden.shape, |i| gate(1, &cell, i) * step.activations[2](cell.at(i)))?, cell])
}
