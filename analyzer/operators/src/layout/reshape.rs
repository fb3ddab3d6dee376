//! Operators that keep the elements and their order.

use crate::Value;
use crate::prelude::*;

pub const OPERATORS: &[Operator] = table![STANDARD;
    "Identity" 1 => |cx| Ok(cx.values.first().cloned().unwrap_or(Value::Absent)),
    "Reshape" 1 => reshape,
    "Flatten" 1 => flatten,
    "Squeeze" 1 => squeeze,
    "Unsqueeze" 1 => unsqueeze,
];

/// Each size that may or may not be -1 multiplies the terms of the element count.
const MOST_UNDECIDED: usize = 4;

fn reshape(cx: &mut Cx) -> Result<Tensor> {
    let (x, target) = (cx.input(0)?, cx.required_list("shape", 5, 1)?);
    let zero_copies = !cx.flag("allowzero", false)?;
    let message = || format!("shape {:?} cannot be reshaped to {target:?}", x.shape);

    // `given` has 1 in place of a -1, and `inferred` tells where that is.
    let (mut given, mut inferred) = (Vec::new(), Vec::new());
    for (axis, size) in target.iter().enumerate() {
        cx.require(size.at_least(-1), || format!("{}: {size} is negative", message()))?;
        let is_inferred = cx.settle(size.below(0)).indicator();
        let copied = match x.shape.get(axis) {
            _ if !zero_copies => Size::ZERO,
            Some(dim) if cx.proves(&(size.differs(0) | dim.equals(0))) => Size::ZERO,
            Some(dim) => dim * cx.settle(size.equals(0)).indicator(),
            None => {
                cx.require(size.differs(0), || format!("{}: a 0 copies axis {axis}, which it lacks", message()))?;
                Size::ZERO
            }
        };
        given.push(size + copied + &is_inferred * 2);
        inferred.push(is_inferred);
        if inferred.iter().filter(|one| one.as_constant().is_none()).count() > MOST_UNDECIDED {
            return unsupported(format!("more than {MOST_UNDECIDED} sizes of the target may be -1; give them a range"));
        }
    }
    let unknowns = inferred.iter().fold(Size::ZERO, |sum, one| sum + one);
    cx.require(unknowns.at_most(1), || format!("{}: only one size may be -1", message()))?;

    let mut leading = target.iter().map_while(Size::as_constant);
    let is_counted = leading.try_fold(1i64, |count, size| count.checked_mul(size.try_into().ok()?)).is_some();
    cx.loader_needs(is_counted, || {
        format!("the target {target:?}, whose first sizes multiply to more than int64 holds")
    })?;

    let (count, rest) = (x.count(), Size::product(&given));
    let mut shape = given;
    if unknowns != Size::ZERO {
        let cause = || format!("{}: the other sizes multiply to 0, so the -1 could be anything", message());
        cx.standard_needs(Rule::Shape, unknowns.equals(0) | rest.at_least(1), (!zero_copies).into(), cause)?;
        let quotient = cx.simplify(&count).div_floor(cx.simplify(&cx.greatest(&rest, 1)));
        shape = shape.iter().zip(&inferred).map(|(size, one)| cx.simplify(&(size + one * (&quotient - 1)))).collect();
    }
    cx.require(count.equals(Size::product(&shape)), || match unknowns.as_constant() {
        Some(0) => format!("{}: it has {count} elements, not {rest}", message()),
        _ => format!("{}: its {count} elements do not divide by {rest}", message()),
    })?;
    cx.reshape(&x, &shape)
}

fn flatten(cx: &mut Cx) -> Result<Tensor> {
    let x = cx.input(0)?;
    let axis = cx.attribute_or("axis", 1i64)?;
    ensure(axis >= 0 || cx.opset >= 11, || format!("`axis` is {axis}, and must not be negative before opset 11"))?;
    let axis = if axis == x.rank() as i64 { x.rank() } else { axis_of(axis, x.rank())? };
    cx.reshape(&x, &[Size::product(&x.shape[..axis]), Size::product(&x.shape[axis..])])
}

fn squeeze(cx: &mut Cx) -> Result<Tensor> {
    let x = cx.input(0)?;
    let axes = cx.moved_axes(13, 1)?;
    if axes.as_ref().is_some_and(Vec::is_empty) {
        cx.kernel_agrees_if(Cond::all(x.shape.iter().map(|dim| dim.differs(1))), || {
            "for an empty list of axes, ONNX Runtime's kernel drops each size of 1, but its optimiser drops none".into()
        })?;
    }
    let axes = axes.filter(|axes| !axes.is_empty());
    let axes =
        axes.map(|axes| axes.iter().map(|axis| axis_of(*axis, x.rank())).collect::<Result<Vec<_>>>()).transpose()?;
    let mut shape = Vec::new();
    for (axis, dim) in x.shape.iter().enumerate() {
        match &axes {
            Some(axes) if axes.contains(&axis) => cx.require(dim.equals(1), || {
                format!("axis {axis} of shape {:?} has size {dim}, and only a size of 1 can be squeezed", x.shape)
            })?,
            None if cx.holds(dim.equals(1))? => {}
            _ => shape.push(dim.clone()),
        }
    }
    cx.reshape(&x, &shape)
}

fn unsqueeze(cx: &mut Cx) -> Result<Tensor> {
    let x = cx.input(0)?;
    let Some(axes) = cx.moved_axes(13, 1)? else { return invalid("`axes` is missing") };
    let mut axes = axes_of(&axes, x.rank() + axes.len())?;
    axes.sort_unstable();
    let mut shape = x.shape.to_vec();
    axes.into_iter().for_each(|axis| shape.insert(axis, Size::ONE));
    cx.reshape(&x, &shape)
}
