//! Sequences and optionals.

use tensorproof_ir::graph::Graph;

use super::flow::slice_at;
use crate::layout::slice::{concat, cut};
use crate::prelude::*;
use crate::recurrent::tensors;
use crate::{Iteration, Sequence, Trips, Value};

pub const OPERATORS: &[Operator] = table![STANDARD;
    "Optional" 15 => optional,
    "OptionalHasElement" 15 => |cx| cx.fill(&[], DType::Bool, f64::from(held(cx).is_some())),
    "OptionalGetElement" 15 => |cx| held(cx).map_or_else(|| invalid("the optional is empty"), Ok),
    "SequenceEmpty" 11 => |cx| list(cx.attribute_or("dtype", DType::F32)?, Vec::new()),
    "SequenceConstruct" 11 => |cx| list(cx.input(0)?.dtype, cx.inputs()?),
    "SequenceLength" 11 => |cx| sequence(cx).and_then(|items| cx.map(&[], |_| Expr::size(length(&items)))),
    "SequenceAt" 11 => sequence_at,
    "SequenceInsert" 11 => insert,
    "SequenceErase" 11 => erase,
    "SplitToSequence" 11 => split,
    "ConcatFromSequence" 11 => join,
    "SequenceMap" 17 => map,
];

/// The most items that are followed one by one, where they could be stacked.
const LONGEST_LIST: usize = 1024;

fn held(cx: &Cx) -> Option<Value> {
    cx.values.first().filter(|value| **value != Value::Absent).cloned()
}

fn optional(cx: &mut Cx) -> Result<Value> {
    ensure(!cx.values.is_empty() || cx.node.attribute("type").is_some(), || {
        "there must be an input or a `type`".into()
    })?;
    Ok(held(cx).unwrap_or(Value::Absent))
}

fn sequence(cx: &Cx) -> Result<Sequence> {
    if let Some(Value::Sequence(items)) = held(cx) { Ok(items) } else { invalid("input 0 must be a sequence") }
}

fn list(dtype: DType, items: Vec<Tensor>) -> Result<Value> {
    ensure(items.iter().all(|item| item.dtype == dtype), || format!("every item of the sequence must be {dtype}"))?;
    Ok(Value::Sequence(Sequence::List(dtype, items)))
}

fn length(items: &Sequence) -> Size {
    match items {
        Sequence::List(_, items) => items.len().into(),
        Sequence::Stack(stack) => stack.shape[0].clone(),
    }
}

fn have_one_shape(cx: &Cx, a: &[Size], b: &[Size]) -> bool {
    a.len() == b.len() && cx.proves(&Cond::all(a.iter().zip(b).map(|(a, b)| a.equals(b))))
}

/// Joins at least one tensor along a new axis.
fn stack(cx: &mut Cx, items: &[Tensor], axis: usize) -> Result<Tensor> {
    let lifted = |item: &Tensor| {
        min_rank(item, axis, "an item").and_then(|()| cx.reshape(item, &inserted(&item.shape, axis, &Size::ONE)))
    };
    let items = items.iter().map(lifted).collect::<Result<Vec<_>>>()?;
    concat(cx, &items, axis)
}

fn as_stack(cx: &mut Cx, items: Sequence) -> Result<Tensor> {
    match items {
        Sequence::Stack(stack) => Ok(stack),
        Sequence::List(_, items)
            if !items.is_empty() && items.iter().all(|item| have_one_shape(cx, &item.shape, &items[0].shape)) =>
        {
            stack(cx, &items, 0)
        }
        Sequence::List(..) => unsupported("a position that varies, in a sequence whose items differ in shape"),
    }
}

/// A stack of a fixed length becomes a list, which can take items of any shape.
fn listed(cx: &mut Cx, items: Sequence) -> Result<Sequence> {
    let (Sequence::Stack(stack), Some(count @ ..=LONGEST_LIST)) = (&items, length(&items).as_usize()) else {
        return Ok(items);
    };
    Ok(Sequence::List(stack.dtype, (0..count).map(|k| slice_at(cx, stack, 0, &k.into())).collect::<Result<_>>()?))
}

/// The position at that input, which may count from the end, and is `last` at most and by default.
fn position(cx: &mut Cx, input: usize, count: &Size, last: Size) -> Result<Size> {
    // ONNX Runtime reads the first element, however many there are.
    let is_filled = cx.optional(input)?.map_or(Cond::FALSE, |given| filled(&given.shape));
    let position = cx.unchecked_if(is_filled, |cx| cx.optional_size(input, "the position"))?.unwrap_or(last.clone());
    cx.machine.require(Rule::Index, position.at_least(-count) & position.at_most(last), &|| {
        format!("position {position} is outside a sequence of {count} items")
    })?;
    Ok(cx.simplify(&cx.wrapped(&position, count)))
}

fn sequence_at(cx: &mut Cx) -> Result<Tensor> {
    let items = sequence(cx)?;
    let position = position(cx, 1, &length(&items), length(&items) - 1)?;
    match (items, position.as_usize()) {
        (Sequence::Stack(stack), _) => slice_at(cx, &stack, 0, &position),
        (Sequence::List(_, items), Some(k)) if k < items.len() => Ok(items[k].clone()),
        (Sequence::List(dtype, items), _) => {
            let Some(rank) =
                items.first().map(Tensor::rank).filter(|rank| items.iter().all(|item| item.rank() == *rank))
            else {
                return unsupported("a position that varies, in a sequence whose items differ in rank");
            };
            let dim = |axis: usize| {
                let choose =
                    |other: Size, (k, item): (usize, &Tensor)| position.equals(k).select(&item.shape[axis], &other);
                items.iter().enumerate().skip(1).fold(items[0].shape[axis].clone(), choose)
            };
            cx.define(dtype, &(0..rank).map(dim).collect::<Vec<_>>(), Definition::Drawn(items))
        }
    }
}

fn insert(cx: &mut Cx) -> Result<Value> {
    let (items, item) = (listed(cx, sequence(cx)?)?, cx.input(1)?);
    let count = length(&items);
    let position = position(cx, 2, &count, count.clone())?;
    if let (Sequence::List(dtype, items), Some(k)) =
        (&items, position.as_usize().or((count == Size::ZERO).then_some(0)))
    {
        return list(*dtype, [&items[..k], &[item], &items[k..]].concat());
    }
    let stack = as_stack(cx, items)?;
    if !have_one_shape(cx, &stack.shape[1..], &item.shape) {
        return unsupported("a sequence of varying length whose items differ in shape");
    }
    let longer = cx.map(&replaced(&stack.shape, 0, &(count + 1)), |i| {
        let rest = Expr::guard(i[0].at_most(&position), item.at(&i[1..]), stack.at(&i.with(0, &(&i[0] - 1))));
        Expr::guard(i[0].below(&position), stack.at(i), rest)
    })?;
    Ok(Value::Sequence(Sequence::Stack(longer)))
}

fn erase(cx: &mut Cx) -> Result<Value> {
    let items = sequence(cx)?;
    let count = length(&items);
    let position = position(cx, 1, &count, &count - 1)?;
    if let (Sequence::List(dtype, items), Some(k)) = (&items, position.as_usize()) {
        return list(*dtype, [&items[..k], &items[k + 1..]].concat());
    }
    let stack = as_stack(cx, items)?;
    let shorter = cx.map(&replaced(&stack.shape, 0, &(count - 1)), |i| {
        Expr::guard(i[0].below(&position), stack.at(i), stack.at(&i.with(0, &(&i[0] + 1))))
    })?;
    Ok(Value::Sequence(Sequence::Stack(shorter)))
}

fn split(cx: &mut Cx) -> Result<Value> {
    let (x, given) = (cx.input(0)?, cx.optional(1)?);
    let axis = cx.axis(0, x.rank())?;
    cx.kernel_counts_in_int32(&x.count(), "the input's elements")?;
    if given.as_ref().is_some_and(|lengths| lengths.rank() > 0) {
        let lengths = cx.required_list("split", 0, 1)?;
        cx.loader_needs(!lengths.is_empty(), || "an empty `split`".into())?;
        return list(x.dtype, cut(cx, &x, axis, &lengths)?);
    }
    let (dim, each) = (&x.shape[axis], cx.optional_size(1, "`split`")?.unwrap_or(Size::ONE));
    cx.require(each.at_least(1), || format!("the length of a part is {each}, and must be positive"))?;
    // The standard ignores `keepdims` beside `split`, but exporters rely on ONNX Runtime, which does not.
    let drops_axis = !cx.flag("keepdims", true)?;
    cx.require(each.equals(1) | (!drops_axis).into(), || format!("parts of length {each} need `keepdims`"))?;
    let (count, rest) = (cx.simplify(&dim.div_floor(&each)), cx.simplify(&dim.rem_floor(&each)));
    if !cx.proves(&rest.equals(0)) {
        let count @ ..=LONGEST_LIST = cx.fixed(&count, "the number of unequal parts")? else {
            return unsupported(format!("more than {LONGEST_LIST} unequal parts"));
        };
        let lengths: Vec<_> = vec![each; count].into_iter().chain(cx.holds(rest.above(0))?.then_some(rest)).collect();
        return list(x.dtype, cut(cx, &x, axis, &lengths)?);
    }
    let shape = inserted(&replaced(&x.shape, axis, &each), 0, &count);
    let mut parts = cx.map(&shape, |i| x.at(&replaced(&i[1..], axis, &(&i[0] * each + &i[axis + 1]))))?;
    if drops_axis {
        parts = cx.reshape(&parts, &removed(&shape, axis + 1))?;
    }
    Ok(Value::Sequence(Sequence::Stack(parts)))
}

fn join(cx: &mut Cx) -> Result<Tensor> {
    let (items, is_new) = (sequence(cx)?, cx.flag("new_axis", false)?);
    cx.require(length(&items).at_least(1), || {
        format!("the sequence has {} items, and must not be empty", length(&items))
    })?;
    let axis = |rank: usize| axis_of(cx.required("axis")?, rank + usize::from(is_new));
    match items {
        Sequence::List(_, items) => {
            let axis = axis(items[0].rank())?;
            if is_new { stack(cx, &items, axis) } else { concat(cx, &items, axis) }
        }
        Sequence::Stack(stack) => {
            let (axis, mut order) = (axis(stack.rank() - 1)?, (0..stack.rank()).collect::<Vec<_>>());
            order[..=axis].rotate_left(1);
            let moved = cx.transpose(&stack, &order)?;
            if is_new {
                return Ok(moved);
            }
            cx.reshape(&moved, &replaced(&stack.shape[1..], axis, &(&stack.shape[0] * &stack.shape[axis + 1])))
        }
    }
}

fn map(cx: &mut Cx) -> Result<Vec<Value>> {
    let (body, count, values): (&Graph, _, _) = (cx.required("body")?, length(&sequence(cx)?), cx.values);
    for value in values {
        if let Value::Sequence(other) = value {
            cx.require(length(other).equals(&count), || {
                format!("the sequences have {count} and {} items", length(other))
            })?;
        }
    }
    let call = |cx: &mut Cx, position: &Size| {
        let argument = |value: &Value| match (value, position.as_usize()) {
            (Value::Sequence(Sequence::List(_, items)), Some(k)) => Ok(Value::Tensor(items[k].clone())),
            (Value::Sequence(items), _) => {
                as_stack(cx, items.clone()).and_then(|stack| slice_at(cx, &stack, 0, position)).map(Value::Tensor)
            }
            (other, _) => Ok(other.clone()),
        };
        let arguments = values.iter().map(argument).collect::<Result<_>>()?;
        tensors(cx.call(body, arguments)?)
    };
    let is_listed = |value: &Value| matches!(value, Value::Sequence(Sequence::List(..)));
    if let Some(count) = count.as_usize().filter(|count| *count <= LONGEST_LIST || values.iter().any(is_listed)) {
        let results = (0..count).map(|k| call(cx, &k.into())).collect::<Result<Vec<_>>>()?;
        let output = |k: usize| {
            let dtype = results.first().map(|first| first[k].dtype).or(body.outputs[k].dtype()).unwrap_or(DType::F32);
            list(dtype, results.iter().map(|result| result[k].clone()).collect())
        };
        return (0..body.outputs.len()).map(output).collect();
    }
    let trips = Trips { most: Some(count), going: None, empty_results: Vec::new() };
    let (_, stacks) =
        cx.repeat(trips, Vec::new(), |cx, trip, state| Ok(Iteration { going: None, state, results: call(cx, trip)? }))?;
    Ok(stacks.into_iter().map(|stack| Value::Sequence(Sequence::Stack(stack))).collect())
}
