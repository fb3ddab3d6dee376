//! What the operators of domain com.microsoft share.

use crate::prelude::*;

/// Gives up on a node that uses any of these inputs or sets any of these integer attributes.
pub fn without(cx: &Cx, inputs: impl IntoIterator<Item = usize>, attributes: &[&str]) -> Result<()> {
    for position in inputs {
        if cx.optional(position)?.is_some() {
            return unsupported(format!("{} with input {position}", cx.node.op_type));
        }
    }
    for name in attributes {
        if cx.attribute_or(name, 0i64)? != 0 {
            return unsupported(format!("{} with `{name}`", cx.node.op_type));
        }
    }
    Ok(())
}

/// Adds the vector at that input, if there is one, along the last axis.
pub fn plus_bias(cx: &mut Cx, x: &Tensor, position: usize) -> Result<Tensor> {
    let last = x.rank().saturating_sub(1);
    let Some(bias) = cx.optional_shaped(position, &x.shape[last..], "the bias")? else { return Ok(x.clone()) };
    cx.map(&x.shape, |i| x.at(i) + bias.at(&i[last..]).cast(x.dtype))
}

/// Runs `f`, which takes channels on axis 1, on a tensor that has them last if `moved`.
pub fn channels_first(
    cx: &mut Cx,
    x: &Tensor,
    moved: bool,
    f: impl FnOnce(&mut Cx, &Tensor) -> Result<Tensor>,
) -> Result<Tensor> {
    min_rank(x, 3, "the input")?;
    let (mut there, mut back): (Vec<_>, Vec<_>) = ((0..x.rank()).collect(), (0..x.rank()).collect());
    there[1..].rotate_right(moved.into());
    back[1..].rotate_left(moved.into());
    let x = cx.transpose(x, &there)?;
    let result = f(cx, &x)?;
    cx.transpose(&result, &back)
}
