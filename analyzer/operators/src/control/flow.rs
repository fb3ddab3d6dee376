//! If, Loop and Scan.

use tensorproof_domains::size::{Cond, Size};
use tensorproof_ir::DType;
use tensorproof_ir::graph::{Dim, Graph, ValueInfo};
use tensorproof_ir::stage::{Expr, Tensor};

use crate::context::axis_of;
use crate::declaration::{agrees, listed};
use crate::machine::{ensure, invalid, unsupported};
use crate::operator::table;
use crate::{Cx, Iteration, Operator, Result, Trips, Value};

pub const OPERATORS: &[Operator] = table![STANDARD; "If" 1 => branch, "Loop" 1 => repeat, "Scan" 8 => scan];

fn branch(cx: &mut Cx) -> Result<Vec<Value>> {
    let cond = cx.input(0)?;
    let cond = scalar(cx, &cond, DType::Bool, "the condition")?;
    let (then, otherwise, scope): (&Graph, &Graph, _) =
        (cx.required("then_branch")?, cx.required("else_branch")?, cx.scope);
    let counts = [then.outputs.len(), otherwise.outputs.len(), cx.node.outputs.len()];
    ensure(counts == [counts[0]; 3], || format!("the two branches and the node have {counts:?} outputs"))?;
    for (a, b) in then.outputs.iter().zip(&otherwise.outputs).filter_map(|(a, b)| a.dtype().zip(b.dtype())) {
        ensure(a == b, || format!("one branch gives {a} and the other {b}"))?;
    }
    cx.branch(&cond, &mut |machine, taken| scope.call(machine, if taken { then } else { otherwise }, Vec::new()))
}

fn repeat(cx: &mut Cx) -> Result<Vec<Value>> {
    let body: &Graph = cx.required("body")?;
    let state = cx.values.get(2..).unwrap_or_default().to_vec();
    let carried = state.len();
    ensure(body.outputs.len() > carried, || format!("the body must give a condition and {carried} carried values"))?;
    let has_shapes = body.inputs.iter().take(2).all(|input| input.input_shape().is_some());
    cx.kernel_needs(has_shapes.into(), || {
        "a body that declares no shape for the trip's number or the condition".into()
    })?;
    let declared = body.inputs.get(1).and_then(ValueInfo::input_shape).map(|shape| shape.len());
    let ranks = cx.optional(1)?.map(|going| going.rank()).zip(declared);
    cx.loader_needs(ranks.is_none_or(|(given, declared)| given == declared), || {
        "a condition of another rank than the body declares".into()
    })?;
    let most = cx.optional(0)?.map(|most| scalar(cx, &most, DType::I64, "the trip count")).transpose()?;
    let most = most.map(|most| Ok(cx.ints(&most)?[0].maximum(0))).transpose()?;
    let going = cx.optional(1)?.map(|going| scalar(cx, &going, DType::Bool, "the condition")).transpose()?;
    let trips = Trips { most, going, empty_results: declared_results(&body.outputs[carried + 1..]) };
    let (state, results) = cx.repeat(trips, state, |cx, trip, state| {
        // The two leading arguments have the rank that the body declares for them.
        let mut leading = |position: usize, value: Expr| {
            let rank =
                body.required_inputs().nth(position).and_then(ValueInfo::input_shape).map_or(0, |shape| shape.len());
            cx.map(&vec![Size::ONE; rank], |_| value).map(Value::Tensor)
        };
        let arguments = [leading(0, Expr::size(trip))?, leading(1, Expr::number(DType::Bool, 1.0))?];
        let mut outputs = cx.call(body, arguments.into_iter().chain(state).collect())?;
        let results = tensors(outputs.split_off(carried + 1))?;
        let state = outputs.split_off(1);
        let going = scalar(cx, &tensors(outputs)?[0], DType::Bool, "the body's condition")?;
        Ok(Iteration { going: Some(going), state, results })
    })?;
    let results =
        results.iter().zip(&body.outputs[carried + 1..]).map(|(result, output)| if_no_trips(cx, result, output));
    state.into_iter().map(Ok).chain(results.map(|result| result.map(Value::Tensor))).collect()
}

/// After no trips, what the body does not declare of a result's shape is whatever the runtime could infer, or 0.
fn if_no_trips(cx: &mut Cx, result: &Tensor, output: &ValueInfo) -> Result<Tensor> {
    let declared = output.declared.as_ref().and_then(|declared| declared.tensor()?.1);
    let is_fixed = |axis: usize| matches!(declared.and_then(|dims| dims.get(axis - 1)), Some(Dim::Fixed(_)));
    let ran = cx.settle(result.shape[0].at_least(1));
    if ran == Cond::TRUE || declared.is_some() && (1..result.rank()).all(is_fixed) {
        return Ok(result.clone());
    }
    if ran == Cond::FALSE {
        return unsupported(format!(
            "the loop makes no trip, and its body declares no fixed shape for `{}`",
            output.name
        ));
    }
    let mut shape = result.shape.to_vec();
    for axis in (1..result.rank()).filter(|axis| !is_fixed(*axis)) {
        let most = cx.bounds(&shape[axis]).high().map(Size::from);
        shape[axis] = ran.select(&shape[axis], &cx.data_size(&format!("inferred {axis}"), &[result], Size::ZERO, most));
    }
    cx.reshape(result, &shape)
}

fn scan(cx: &mut Cx) -> Result<Vec<Value>> {
    if cx.opset >= 9 {
        let inputs = cx.inputs()?;
        return Ok(scan_tensors(cx, inputs, "scan_input_directions")?.into_iter().map(Value::Tensor).collect());
    }
    // The first form has a batch axis in front of everything.
    if cx.optional(0)?.is_some() {
        return unsupported("Scan of opset 8 with sequence lengths");
    }
    let inputs = (1..cx.values.len()).map(|position| cx.input(position)).collect::<Result<Vec<_>>>()?;
    let batch = common_length(cx, inputs.iter().map(|input| (input, 0)))?;
    let trips = Trips { most: Some(batch), going: None, empty_results: Vec::new() };
    let (_, results) = cx.repeat(trips, Vec::new(), |cx, item, state| {
        let inputs = inputs.iter().map(|input| slice_at(cx, input, 0, item)).collect::<Result<_>>()?;
        Ok(Iteration { going: None, state, results: scan_tensors(cx, inputs, "directions")? })
    })?;
    Ok(results.into_iter().map(Value::Tensor).collect())
}

fn scan_tensors(cx: &mut Cx, mut inputs: Vec<Tensor>, directions: &str) -> Result<Vec<Tensor>> {
    let body: &Graph = cx.required("body")?;
    let scanned = usize::try_from(cx.required::<i64>("num_scan_inputs")?).unwrap_or(0);
    ensure((1..=inputs.len()).contains(&scanned), || format!("there are not {scanned} inputs to scan"))?;
    let carried = inputs.len() - scanned;
    ensure(body.outputs.len() >= carried, || format!("the body must give {carried} carried values"))?;
    let stacks = body.outputs.len() - carried;
    let (input_axes, output_axes) =
        (settings(cx, "scan_input_axes", scanned)?, settings(cx, "scan_output_axes", stacks)?);
    let (reads_backward, writes_backward) =
        (are_backward(cx, directions, scanned)?, are_backward(cx, "scan_output_directions", stacks)?);
    let mut sources = Vec::new();
    for (position, input) in inputs.split_off(carried).into_iter().enumerate() {
        let axis = axis_of(input_axes[position], input.rank())?;
        require_transposable(cx, &input, axis)?;
        sources.push((input, axis, reads_backward[position]));
    }
    let length = common_length(cx, sources.iter().map(|(input, axis, _)| (input, *axis)))?;
    let along = |position: &Size, backward: bool| if backward { &length - 1 - position } else { position.clone() };
    let trips = Trips { most: Some(length.clone()), going: None, empty_results: Vec::new() };
    let (state, results) =
        cx.repeat(trips, inputs.into_iter().map(Value::Tensor).collect(), |cx, trip, mut state| {
            for (input, axis, backward) in &sources {
                state.push(Value::Tensor(slice_at(cx, input, *axis, &along(trip, *backward))?));
            }
            require_as_declared(cx, body, &state)?;
            let before = tensors(state[..carried].to_vec())?;
            let mut state = cx.call(body, state)?;
            for (after, before) in tensors(state[..carried].to_vec())?.iter().zip(before) {
                cx.require_shape(after, &before.shape, "the state that the body gives")?;
            }
            Ok(Iteration { going: None, results: tensors(state.split_off(carried))?, state })
        })?;
    let mut outputs = tensors(state)?;
    for (position, stacked) in results.iter().enumerate() {
        let axis = axis_of(output_axes[position], stacked.rank())?;
        require_transposable(cx, stacked, axis)?;
        let backward = writes_backward[position];
        let mut shape = stacked.shape.to_vec();
        shape[..=axis].rotate_left(1);
        outputs.push(cx.map(&shape, |i| {
            let mut at = i.with(axis, &along(&i[axis], backward));
            at[..=axis].rotate_right(1);
            stacked.at(&at)
        })?);
    }
    Ok(outputs)
}

/// Shape inference passes a Scan's shapes to its body, though not a Loop's, and holds the declarations against them.
fn require_as_declared(cx: &mut Cx, body: &Graph, arguments: &[Value]) -> Result<()> {
    for (input, argument) in body.required_inputs().zip(arguments) {
        let declared = input.declared.as_ref().and_then(|declared| declared.tensor()?.1);
        let Some((dims, tensor)) = declared.zip(argument.as_tensor()) else { continue };
        cx.loader_needs(!cx.proves(&!agrees(dims, tensor)), || {
            format!("a body that declares `{}` as {}, not {:?}", input.name, listed(dims), tensor.shape)
        })?;
    }
    Ok(())
}

/// The kernel moves the scanned axis by a routine that divides by the sizes around it.
fn require_transposable(cx: &mut Cx, tensor: &Tensor, axis: usize) -> Result<()> {
    let filled = tensor.shape.iter().map(|dim| dim.at_least(1));
    cx.kernel_agrees_if(Cond::from(axis == 0) | Cond::all(filled), || {
        format!("ONNX Runtime may crash on a Scan along axis {axis} of an empty tensor")
    })
}

/// A list with one number for each scanned input, or for each stacked output. They are 0 by default.
fn settings(cx: &Cx, name: &str, count: usize) -> Result<Vec<i64>> {
    let values = cx.attribute::<&[i64]>(name)?.map_or(vec![0; count], <[_]>::to_vec);
    ensure(values.len() == count, || format!("`{name}` must have {count} numbers, but is {values:?}")).map(|()| values)
}

fn are_backward(cx: &Cx, name: &str, count: usize) -> Result<Vec<bool>> {
    let directions = settings(cx, name, count)?;
    ensure(directions.iter().all(|direction| matches!(direction, 0 | 1)), || {
        format!("`{name}` must hold only 0 and 1, but is {directions:?}")
    })?;
    Ok(directions.into_iter().map(|direction| direction == 1).collect())
}

fn common_length<'t>(cx: &mut Cx, axes: impl Iterator<Item = (&'t Tensor, usize)>) -> Result<Size> {
    let lengths: Option<Vec<_>> = axes.map(|(tensor, axis)| tensor.shape.get(axis).cloned()).collect();
    let Some([first, rest @ ..]) = lengths.as_deref() else { return invalid("there is no axis to scan") };
    cx.require(first.at_least(1), || format!("the scanned inputs have length {first}, and must not be empty"))?;
    for length in rest {
        cx.require(length.equals(first), || format!("the scanned inputs have lengths {first} and {length}"))?;
    }
    Ok(first.clone())
}

/// The tensor at one position of an axis, without that axis.
pub fn slice_at(cx: &mut Cx, tensor: &Tensor, axis: usize, position: &Size) -> Result<Tensor> {
    let shape = [&tensor.shape[..axis], &tensor.shape[axis + 1..]].concat();
    cx.map(&shape, |i| tensor.at(&[&i[..axis], std::slice::from_ref(position), &i[axis..]].concat()))
}

fn scalar(cx: &mut Cx, tensor: &Tensor, dtype: DType, what: &str) -> Result<Tensor> {
    ensure(tensor.dtype == dtype, || format!("{what} must be {dtype}, not {}", tensor.dtype))?;
    cx.require(tensor.count().equals(1), || format!("{what} must be one element, but has shape {:?}", tensor.shape))?;
    cx.reshape(tensor, &[])
}

fn tensors(values: Vec<Value>) -> Result<Vec<Tensor>> {
    let tensor = |value| match value {
        Value::Tensor(tensor) => Ok(tensor),
        Value::Unknown => Err(crate::Stop::Halt),
        _ => invalid("the body must give a tensor here"),
    };
    values.into_iter().map(tensor).collect()
}

/// What a loop without trips gives: the declared shape, with 0 for each dynamic dim.
fn declared_results(outputs: &[ValueInfo]) -> Vec<(DType, Vec<Size>)> {
    let result = |output: &ValueInfo| {
        let dims = output.declared.as_ref().and_then(|declared| declared.tensor()?.1).unwrap_or_default();
        let size = |dim: &Dim| if let Dim::Fixed(size) = dim { Size::from(*size) } else { Size::ZERO };
        (output.dtype().unwrap_or(DType::F32), dims.iter().map(size).collect())
    };
    outputs.iter().map(result).collect()
}
