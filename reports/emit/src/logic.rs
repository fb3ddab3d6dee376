//! What a kernel computes, in ACSL over the reals. It is read from the stage, not from the loops that it describes.
//!
//! Each loop of a fold becomes a recursive function of the number of trips made. These read memory as it was
//! on entry, so that no prover needs induction to see that a store to the result leaves them unchanged.

use std::collections::BTreeMap;

use tensorproof_domains::size::{Cond, Size, Symbol};
use tensorproof_ir::stage::{Binary, CastMode, Expr, Fold, FoldOp, Kind, Literal, TensorId, Unary, axis_variable};
use tensorproof_ir::{DType, Scalar};
use tensorproof_loops::nest::Nest;

use crate::helpers::flat;
use crate::sizes::Notation;
use crate::syntax::{c_type, greatest, grouped, is_half, literal, mentions};
use crate::value::{axes, infix, tensor_name};

pub struct Meaning {
    pub definitions: Vec<String>,
    /// For each loop of a fold, the value of the fold's accumulator at the top of that loop.
    pub totals: BTreeMap<Symbol, String>,
    element: Function,
    nest: Nest,
    notation: Notation,
}

impl Meaning {
    /// `None` if ACSL has no words for a part of the expression. `sources` are the tensors that it loads.
    pub fn of(kernel: &str, expr: &Expr, nest: &Nest, sources: &[TensorId], notation: &Notation) -> Option<Self> {
        let mut scope: Vec<_> = nest.parameters().into_iter().collect();
        scope.extend((0..nest.result.rank()).map(axis_variable));
        let mut writer =
            Writer { kernel, nest, sources, plain: notation, scope, definitions: Vec::new(), totals: BTreeMap::new() };
        let value = writer.term(expr, notation)?;
        let element = writer.define("element", expr.dtype, &[], &value, |_| value.clone())?;
        let Writer { definitions, totals, .. } = writer;
        Some(Self { definitions, totals, element, nest: nest.clone(), notation: notation.clone() })
    }

    /// That each element has its value: all of them, or those before the position in the first `loops` loops.
    pub fn written(&self, loops: Option<usize>) -> Option<String> {
        let (result, rank) = (&self.nest.result, self.nest.result.rank());
        let any =
            (0..rank).fold(self.notation.clone(), |all, axis| all.naming(&axis_variable(axis), &format!("j{axis}")));
        let position = |notation: &Notation, known: usize| {
            let at: Vec<_> =
                (0..rank).map(|axis| if axis < known { axis_variable(axis).into() } else { Size::ZERO }).collect();
            let dims = result.shape.iter().map(|dim| notation.size(dim).ok()).collect::<Option<Vec<_>>>()?;
            Some(flat(&at.iter().map(|size| notation.size(size).ok()).collect::<Option<Vec<_>>>()?, &dims))
        };
        let place = position(&any, rank)?;
        let mut claim = format!("y[{place}] == {}", self.element.call("{Pre}", &any, &[])?);
        if rank == 0 {
            return Some(claim);
        }
        let inside = result
            .shape
            .iter()
            .enumerate()
            .map(|(axis, dim)| Some(format!("0 <= j{axis} < {}", grouped(&any.size(dim).ok()?))));
        let mut inside = inside.collect::<Option<Vec<_>>>()?;
        if let Some(last) = loops.and_then(|loops| loops.checked_sub(1)) {
            let tie = |later: String, axis| format!("(j{axis} < i{axis} || (j{axis} == i{axis} && {later}))");
            inside.push((0..last).rev().fold(format!("j{last} < i{last}"), tie));
            // Carrying the order along spares provers from showing that flat positions differ.
            claim = format!("{place} < {} && {claim}", position(&self.notation, last + 1)?);
        }
        let variables: Vec<_> = (0..rank).map(|axis| format!("j{axis}")).collect();
        Some(format!("\\forall integer {}; {} ==> {claim}", variables.join(", "), inside.join(" && ")))
    }
}

/// A logic function. It takes the operands and symbols that its body uses, then arguments of its own.
struct Function {
    name: String,
    operands: Vec<String>,
    symbols: Vec<Symbol>,
}

impl Function {
    fn call(&self, label: &str, notation: &Notation, extra: &[&str]) -> Option<String> {
        let symbols = self.symbols.iter().map(|symbol| notation.size(&symbol.clone().into()).ok());
        let extra = extra.iter().map(|argument| Some((*argument).to_owned()));
        let arguments: Vec<_> =
            self.operands.iter().cloned().map(Some).chain(symbols).chain(extra).collect::<Option<_>>()?;
        let label = if self.operands.is_empty() { "" } else { label };
        Some(if arguments.is_empty() {
            self.name.clone()
        } else {
            format!("{}{label}({})", self.name, arguments.join(", "))
        })
    }
}

struct Writer<'a> {
    kernel: &'a str,
    nest: &'a Nest,
    sources: &'a [TensorId],
    /// Writes each variable as itself.
    plain: &'a Notation,
    scope: Vec<Symbol>,
    definitions: Vec<String>,
    totals: BTreeMap<Symbol, String>,
}

impl Writer<'_> {
    fn term(&mut self, expr: &Expr, notation: &Notation) -> Option<String> {
        let mut part = |expr: &Expr| Some(grouped(&self.term(expr, notation)?));
        let real = expr.dtype.is_float();
        Some(match expr.kind() {
            _ if is_half(expr.dtype) => return None,
            Kind::Literal(Literal(value)) if value.to_f64().is_finite() => literal(expr.dtype, *value, false),
            Kind::Size(size) => notation.size(size).ok()?,
            Kind::Load(tensor, at) => {
                let operand = &self.nest.operands[self.sources.iter().position(|source| *source == tensor.id)?];
                let (positions, dims) = axes(notation, operand, at).ok()?;
                format!("{}[{}]", tensor_name(self.nest, operand), flat(&positions, &dims))
            }
            Kind::Unary(Unary::Neg, a) if real => format!("-{}", part(a)?),
            Kind::Unary(Unary::Not, a) if a.dtype == DType::Bool => format!("{} == 0 ? 1 : 0", part(a)?),
            Kind::Unary(Unary::Sigmoid, a) if real => format!("1.0 / (1.0 + \\exp(-{}))", part(a)?),
            Kind::Unary(op, a) if real => format!("\\{}({})", builtin(*op)?, self.term(a, notation)?),
            Kind::Binary(Binary::Min, a, b) => {
                format!("\\min({}, {})", self.term(a, notation)?, self.term(b, notation)?)
            }
            Kind::Binary(Binary::Max, a, b) => {
                format!("\\max({}, {})", self.term(a, notation)?, self.term(b, notation)?)
            }
            Kind::Binary(Binary::Pow, a, b) if real => format!("\\pow({}, {})", part(a)?, part(b)?),
            Kind::Binary(op @ (Binary::Equal | Binary::Less | Binary::LessEqual), a, b) => {
                format!("{} {} {} ? 1 : 0", part(a)?, infix(*op)?, part(b)?)
            }
            Kind::Binary(op, a, b) if real => format!("{} {} {}", part(a)?, infix(*op)?, part(b)?),
            Kind::Cast(CastMode::Plain, a) if real => format!("1.0 * {}", part(a)?),
            Kind::Select(cond, a, b) => format!("{} != 0 ? {} : {}", part(cond)?, part(a)?, part(b)?),
            Kind::Guard(cond, a, b) => format!("{} ? {} : {}", notation.cond(cond).ok()?, part(a)?, part(b)?),
            Kind::Fold(fold) if real => self.fold(fold, notation)?,
            _ => return None,
        })
    }

    fn fold(&mut self, fold: &Fold, notation: &Notation) -> Option<String> {
        let dtype = fold.body.dtype;
        let start = match fold.op {
            FoldOp::Sum => None,
            FoldOp::Mean if fold.guard == Cond::TRUE => None,
            FoldOp::Product => Some("1.0".to_owned()),
            FoldOp::Max | FoldOp::Min => {
                let most = greatest(dtype);
                Some(literal(dtype, Scalar::Float(if fold.op == FoldOp::Max { -most } else { most }), false))
            }
            _ => return None,
        };
        let functions = self.levels(fold, 0, start.is_some())?;
        // A sum adds what each loop has done so far. Any other fold passes it on, as the next loop's start.
        let mut total: Option<String> = start.clone();
        for ((variable, _), function) in fold.loops.iter().zip(&functions) {
            let (trips, so_far) = (variable.to_string(), total.as_deref());
            let value = match (&start, so_far) {
                (Some(_), Some(so_far)) => function.call("{Pre}", self.plain, &[so_far, &trips])?,
                (_, Some(so_far)) => format!("{so_far} + {}", function.call("{Pre}", self.plain, &[&trips])?),
                (_, None) => function.call("{Pre}", self.plain, &[&trips])?,
            };
            self.totals.insert(variable.clone(), total.insert(value).clone());
        }
        let whole = self.inner(fold, &functions, 0, start.as_deref(), notation)?;
        let count = notation.size(&Size::product(fold.loops.iter().map(|(_, extent)| extent))).ok()?;
        Some(if fold.op == FoldOp::Mean { format!("{} / {}", grouped(&whole), grouped(&count)) } else { whole })
    }

    /// The functions for the loops from `level` inward.
    fn levels(&mut self, fold: &Fold, level: usize, accumulates: bool) -> Option<Vec<Function>> {
        let Some((variable, _)) = fold.loops.get(level) else { return Some(Vec::new()) };
        self.scope.push(variable.clone());
        let mut functions = self.levels(fold, level + 1, accumulates)?;
        let last_trip = self.plain.naming(variable, "n - 1");
        let trip = self.inner(fold, &functions, level + 1, accumulates.then_some(BEFORE), &last_trip)?;
        self.scope.pop();
        let name = format!("{}_{variable}", if accumulates { "fold" } else { "sum" });
        let extra = if accumulates { &["real start", "integer n"][..] } else { &["integer n"] };
        let plain = self.plain;
        let function = self.define(&name, fold.body.dtype, extra, &trip, |function| {
            let before = |extra: &[&str]| function.call("", plain, extra).unwrap_or_default();
            match accumulates {
                true => format!("n <= 0 ? start : {}", grouped(&trip.replace(BEFORE, &before(&["start", "n - 1"])))),
                false => format!("n <= 0 ? 0.0 : {} + {}", before(&["n - 1"]), grouped(&trip)),
            }
        })?;
        functions.insert(0, function);
        Some(functions)
    }

    /// All trips of the loops from `level` inward, whose functions are given, or else the one term.
    fn inner(
        &mut self,
        fold: &Fold,
        functions: &[Function],
        level: usize,
        start: Option<&str>,
        notation: &Notation,
    ) -> Option<String> {
        if let (Some(function), Some((_, extent))) = (functions.first(), fold.loops.get(level)) {
            let trips = notation.size(extent).ok()?;
            return function.call("", notation, &start.into_iter().chain([trips.as_str()]).collect::<Vec<_>>());
        }
        let term = self.term(&fold.body, notation)?;
        let step = match (fold.op, start) {
            (FoldOp::Max, Some(start)) => format!("\\max({start}, {term})"),
            (FoldOp::Min, Some(start)) => format!("\\min({start}, {term})"),
            (_, Some(start)) => format!("{start} * {}", grouped(&term)),
            (_, None) => term,
        };
        if fold.guard == Cond::TRUE {
            return Some(step);
        }
        Some(format!("{} ? {step} : {}", notation.cond(&fold.guard).ok()?, start.unwrap_or("0.0")))
    }

    /// A function of what `uses` mentions. Its body may call it.
    fn define(
        &mut self,
        name: &str,
        dtype: DType,
        extra: &[&str],
        uses: &str,
        body: impl Fn(&Function) -> String,
    ) -> Option<Function> {
        let named = self.nest.operands.iter().map(|operand| (tensor_name(self.nest, operand), operand.dtype));
        let operands: Vec<_> = named.filter(|(name, _)| mentions(uses, name)).collect();
        let symbols: Vec<_> = self.scope.iter().filter(|symbol| mentions(uses, &symbol.to_string())).cloned().collect();
        let pointers = operands.iter().map(|(name, dtype)| Some(format!("{} *{name}", c_type(*dtype).ok()?)));
        let others =
            symbols.iter().map(|symbol| format!("integer {symbol}")).chain(extra.iter().map(|&extra| extra.to_owned()));
        let parameters: Vec<_> = pointers.chain(others.map(Some)).collect::<Option<_>>()?;
        let function = Function {
            name: format!("{}_{name}", self.kernel),
            operands: operands.into_iter().map(|o| o.0).collect(),
            symbols,
        };
        let label = if function.operands.is_empty() { "" } else { "{L}" };
        let parameters = if parameters.is_empty() { String::new() } else { format!("({})", parameters.join(", ")) };
        let returns = if dtype.is_float() { "real" } else { "integer" };
        let definition = format!("logic {returns} {}{label}{parameters} = {}", function.name, body(&function));
        if !self.definitions.contains(&definition) {
            self.definitions.push(definition);
        }
        Some(function)
    }
}

/// Stands for the recursive call until the function's parameters are known.
const BEFORE: &str = "@";

fn builtin(op: Unary) -> Option<String> {
    use Unary::*;
    matches!(op, Abs | Floor | Ceil | Sqrt | Exp | Log | Sin | Cos | Tan | Asin | Acos | Atan | Sinh | Cosh | Tanh)
        .then(|| format!("{op:?}").to_lowercase())
}
