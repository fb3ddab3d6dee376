//! Reads through tensors to the expressions that define them.

use tensorproof_domains::size::{Size, Symbol};
use tensorproof_ir::stage::{CastMode, Definition, Expr, Kind, Lookup, Tensor, TensorId};

use crate::Content;
use crate::evaluate::Evaluator;

/// How many loads in a row are followed.
const LONGEST_COPY: usize = 32;

impl Evaluator<'_> {
    /// The expression that defines a loaded element, with fresh variables for its folds and lookups.
    pub fn open(&self, load: &Expr) -> Option<Expr> {
        let Kind::Load(tensor, index) = load.kind() else { return None };
        let entry = &self.values.entries[tensor.id.0];
        if entry.overridden || matches!(entry.content, Content::Stored(_)) {
            return None;
        }
        match &self.plan[tensor.id].definition {
            // Two copies of a random expression would look like one value.
            Definition::Map(expr) if !contains(expr, |part| matches!(part.kind(), Kind::Random(_))) => {
                Some(self.at(expr, index))
            }
            Definition::Reshape(of) => Some(of.at(&reshaped_index(&tensor.shape, &of.shape, index)?)),
            Definition::Lemma { of, .. } => Some(of.at(index)),
            _ => None,
        }
    }

    /// A stage's expression at a position.
    pub fn at(&self, expr: &Expr, index: &[Size]) -> Expr {
        self.instantiate(expr, &mut (0..).zip(index.iter().cloned()).collect())
    }

    /// The same value, without the copies and the widening casts that lead to it.
    pub fn origin(&self, expr: &Expr) -> Expr {
        let mut expr = expr.clone();
        for _ in 0..LONGEST_COPY {
            let next = match expr.kind() {
                Kind::Cast(..) => widened_operand(&expr).cloned(),
                Kind::Load(tensor, _) if self.is_copy(tensor.id) => self.open(&expr),
                _ => None,
            };
            let Some(next) = next else { break };
            expr = next;
        }
        expr
    }

    /// The operation that computes the value, as far as definitions show it.
    pub fn operation(&self, expr: &Expr) -> Expr {
        let origin = self.origin(expr);
        self.open(&origin).map_or(origin, |opened| self.origin(&opened))
    }

    /// Inlines the loads of the chosen tensors, and of those that they lead to, while `fuel` lasts.
    pub fn inline(&self, expr: &Expr, chosen: &dyn Fn(&Tensor) -> bool, fuel: &mut usize) -> Expr {
        match expr.kind() {
            Kind::Load(tensor, _) if *fuel > 0 && chosen(tensor) => {
                *fuel -= 1;
                self.open(expr).map_or_else(|| expr.clone(), |opened| self.inline(&opened, chosen, fuel))
            }
            // One spelling for each element, so that equal loads compare equal.
            Kind::Load(tensor, index) => {
                let plain = |(at, dim): (&Size, &Size)| if *dim == Size::ONE { Size::ZERO } else { at.clone() };
                tensor.at(&index.iter().zip(&*tensor.shape).map(plain).collect::<Vec<_>>())
            }
            _ => expr.rebuild(&mut |child| self.inline(child, chosen, fuel), &mut Size::clone),
        }
    }

    pub fn fresh_variable(&self) -> u32 {
        self.fresh.replace(self.fresh.get() + 1)
    }

    pub fn is_copy(&self, id: TensorId) -> bool {
        match &self.plan[id].definition {
            Definition::Reshape(_) | Definition::Lemma { .. } => true,
            Definition::Map(expr) => matches!(widened_operand(expr).unwrap_or(expr).kind(), Kind::Load(..)),
            _ => false,
        }
    }

    fn instantiate(&self, expr: &Expr, renamed: &mut Vec<(u32, Size)>) -> Expr {
        let mut rename = |variable: &Symbol| {
            let fresh = Symbol::Loop(self.fresh_variable());
            renamed.push((number(variable), fresh.clone().into()));
            fresh
        };
        let binder = match expr.kind() {
            Kind::Fold(fold) => {
                let mut fold = fold.clone();
                fold.loops.iter_mut().for_each(|(variable, _)| *variable = rename(variable));
                Expr::new(expr.dtype, Kind::Fold(fold))
            }
            Kind::Lookup(lookup, body) => {
                Lookup { variable: rename(&lookup.variable), ..lookup.clone() }.around(body.clone())
            }
            _ => expr.clone(),
        };
        let known = &*renamed;
        binder.rebuild(&mut |child| self.instantiate(child, &mut known.clone()), &mut |size| substitute(size, known))
    }
}

/// The operand of a cast between floats that changes no value.
fn widened_operand(expr: &Expr) -> Option<&Expr> {
    let Kind::Cast(CastMode::Plain, operand) = expr.kind() else { return None };
    (operand.dtype.is_float()
        && expr.dtype.is_float()
        && expr.dtype.bits() >= 32
        && expr.dtype.bits() > operand.dtype.bits())
    .then_some(operand)
}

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

pub fn contains(expr: &Expr, wanted: impl Fn(&Expr) -> bool + Copy) -> bool {
    wanted(expr) || expr.children().any(|child| contains(child, wanted))
}

/// Whether an index, extent or guard in the expression mentions the variable.
pub fn mentions(expr: &Expr, variable: &Symbol) -> bool {
    contains(expr, |part| own_sizes(part).iter().any(|size| size.mentions(variable)))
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
        let spans = |count: usize| (1..=count.min(from_end)).map(move |own| (own, count + 1 - own));
        let equal = |&(own, other): &(usize, usize)| {
            other <= to_end
                && Size::product(&from[from_end - own..from_end]) == Size::product(&to[to_end - other..to_end])
        };
        let (own, other) = match () {
            () if to[to_end - 1] == Size::ONE => (0, 1),
            () if from_end > 0 && from[from_end - 1] == Size::ONE => (1, 0),
            () => (1..from_end + to_end).flat_map(spans).find(equal).unwrap_or((from_end, to_end)),
        };
        let mut flat = (from_end - own..from_end).fold(Size::ZERO, |flat, axis| flat * &from[axis] + &index[axis]);
        for axis in (to_end - other..to_end).rev() {
            if axis == to_end - other {
                result[axis] = flat.clone();
            } else if to[axis] != Size::ONE {
                (result[axis], flat) = (flat.rem_floor(&to[axis]), flat.div_floor(&to[axis]));
            }
        }
        (from_end, to_end) = (from_end - own, to_end - other);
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
    !contains(expr, |part| matches!(part.kind(), Kind::Fold(_) | Kind::Lookup(..) | Kind::Random(_)))
}
