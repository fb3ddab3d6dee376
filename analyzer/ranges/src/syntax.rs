//! Questions about the syntax of expressions and their indices.

use tensorproof_domains::size::{Size, Symbol};
use tensorproof_ir::stage::{Expr, Kind, Lookup, TensorId};

pub fn substitute(size: &Size, values: &[(u32, Size)]) -> Size {
    let value_of = |symbol: &Symbol| {
        values.iter().rfind(|(variable, _)| *symbol == Symbol::Loop(*variable)).map(|(_, value)| value.clone())
    };
    match size.as_symbol() {
        Some(symbol) => value_of(symbol).unwrap_or_else(|| size.clone()),
        None if size.terms().is_empty() => size.clone(),
        None => size.substitute(&value_of),
    }
}

/// Whether an index, extent or guard in the expression mentions the variable.
pub fn mentions(expr: &Expr, variable: &Symbol) -> bool {
    expr.contains(|part| own_sizes(part).iter().any(|size| size.mentions(variable)))
}

fn own_sizes(expr: &Expr) -> Vec<&Size> {
    match expr.kind() {
        Kind::Size(size) | Kind::Lookup(Lookup { extent: size, .. }, _) => vec![size],
        Kind::Load(_, index) => index.iter().collect(),
        Kind::Guard(cond, ..) => cond.sizes(),
        Kind::Fold(fold) => fold.loops.iter().map(|(_, extent)| extent).chain(fold.guard.sizes()).collect(),
        _ => Vec::new(),
    }
}

/// The number of a loop variable. Stages bind no other symbols.
pub fn number(variable: &Symbol) -> u32 {
    if let Symbol::Loop(number) = variable { *number } else { u32::MAX }
}

/// The loop variables that a size mentions, with repeats.
pub fn variables_in(size: &Size) -> Vec<u32> {
    let mut variables = Vec::new();
    size.visit(&mut |atom| {
        if let tensorproof_domains::size::Atom::Symbol(Symbol::Loop(number)) = atom {
            variables.push(*number);
        }
    });
    variables
}

/// The index, in the shape `to`, of the element that has `index` in the shape `from`.
pub fn reshaped_index(from: &[Size], to: &[Size], index: &[Size]) -> Option<Vec<Size>> {
    let mut result = vec![Size::ZERO; to.len()];
    let (mut from_end, mut to_end) = (from.len(), to.len());
    while to_end > 0 {
        // The shortest runs of trailing axes that hold as many elements on both sides.
        let spans = |count: usize| (1..=count.min(from_end)).map(move |width| (width, count + 1 - width));
        let equal = |&(width, other): &(usize, usize)| {
            other <= to_end
                && Size::product(&from[from_end - width..from_end]) == Size::product(&to[to_end - other..to_end])
        };
        let (width, other) = match () {
            () if to[to_end - 1] == Size::ONE => (0, 1),
            () if from_end > 0 && from[from_end - 1] == Size::ONE => (1, 0),
            () => (1..from_end + to_end).flat_map(spans).find(equal).unwrap_or((from_end, to_end)),
        };
        let mut flat = (from_end - width..from_end).fold(Size::ZERO, |flat, axis| flat * &from[axis] + &index[axis]);
        for axis in (to_end - other..to_end).rev() {
            if axis == to_end - other {
                result[axis] = flat.clone();
            } else if to[axis] != Size::ONE {
                (result[axis], flat) = (flat.rem_floor(&to[axis]), flat.div_floor(&to[axis]));
            }
        }
        (from_end, to_end) = (from_end - width, to_end - other);
    }
    result.iter().all(|size| !size.is_lost()).then_some(result)
}

/// The first part, outer ones first, for which `find` gives something.
pub fn find_part<'e, T>(expr: &'e Expr, find: &mut dyn FnMut(&'e Expr) -> Option<T>) -> Option<T> {
    find(expr).or_else(|| expr.children().find_map(|child| find_part(child, find)))
}

pub fn load_of(expr: &Expr, id: TensorId) -> Option<&Expr> {
    find_part(expr, &mut |part| matches!(part.kind(), Kind::Load(tensor, _) if tensor.id == id).then_some(part))
}

/// Whether each element depends on a fixed number of others, chosen by position alone.
pub fn is_pointwise(expr: &Expr) -> bool {
    !expr.contains(|part| matches!(part.kind(), Kind::Fold(_) | Kind::Lookup(..) | Kind::Random(_)))
}
