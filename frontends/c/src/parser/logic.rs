//! The terms that only ACSL has: binders, built-in predicates, and ranges of memory.

use tensorproof_c_ir::{
    Arithmetic, Comparison, DefinitionId, Expr, ExprKind, Extent, IntType, Label, Loc, Math, Region, Storage, Type,
    VariableId,
};

use super::typing::{integer, truth, understood};
use super::{Parser, unsupported};
use crate::lexer::Token;
use crate::{Parsed, fail};

/// How well an argument suits a parameter, best first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Fit {
    Exact,
    /// Another type of C holds it.
    Wider,
    /// As an `integer`, or a float as a `real`.
    Unbounded,
    AsReal,
    Lossy,
    Unrelated,
}

impl Fit {
    fn of(given: &Expr, wanted: &Type) -> Self {
        match (&given.ty, wanted) {
            (from, to) if from == to || from.pointee().is_some_and(|pointee| to.pointee() == Some(pointee)) => {
                Self::Exact
            }
            (_, Type::Pointer(_)) if matches!(given.kind, ExprKind::Null) => Self::Wider,
            (Type::Int(from), Type::Int(to)) if to.holds(from.least()) && to.holds(from.greatest()) => Self::Wider,
            (Type::Integer, Type::Int(to)) if given.constant().is_some_and(|value| to.holds(value)) => Self::Wider,
            (Type::Float(from), Type::Float(to)) if from < to => Self::Wider,
            (Type::Int(_), Type::Integer) | (Type::Float(_), Type::Real) => Self::Unbounded,
            (from, Type::Real) if from.is_integer() => Self::AsReal,
            (from, to) if from.is_number() && to.is_number() => Self::Lossy,
            _ => Self::Unrelated,
        }
    }
}

impl<'a> Parser<'a> {
    pub fn logic_primary(&mut self) -> Parsed<Expr> {
        let name = self.next();
        let loc = name.loc;
        let real = |value: f64| Ok(Expr::new(ExprKind::Float(value), Type::Real, loc));
        let expr = match &name.text[1..] {
            "true" => Ok(integer(1, Type::INT, loc)),
            "false" => Ok(integer(0, Type::INT, loc)),
            "null" => Ok(Expr::new(ExprKind::Null, Type::Void.pointer_to(), loc)),
            "pi" => real(std::f64::consts::PI),
            "e" => real(std::f64::consts::E),
            "result" => match &self.result {
                Some(Type::Void) | None => {
                    fail(loc, "`\\result` stands only in the postcondition of a function with a result")
                }
                Some(ty) => Ok(Expr::new(ExprKind::Result, ty.clone(), loc)),
            },
            quantifier @ ("forall" | "exists") => self.scoped(|parser| {
                let variables = parser.binders()?;
                let body = parser.condition()?.into();
                Ok(truth(ExprKind::Quantified { universal: quantifier == "forall", variables, body }, loc))
            }),
            "let" => self.scoped(Self::local_definition),
            "old" | "at" => self.at_label(name),
            "sum" => self.scoped(Self::sum),
            "length" if self.unit.origin(loc) == tensorproof_c_ir::Origin::Library => {
                let text = self.primary()?;
                self.length(text, Type::Integer, loc)
            }
            _ => self.builtin_application(name),
        }?;
        Ok(if matches!(expr.kind, ExprKind::Unsupported(_)) { expr } else { Expr { loc: self.since(loc), ..expr } })
    }

    pub fn condition(&mut self) -> Parsed<Expr> {
        let expr = self.conditional()?;
        self.test(expr)
    }

    fn binders(&mut self) -> Parsed<Vec<VariableId>> {
        let mut base = self.specifiers()?.base;
        self.list(";", |parser| {
            if parser.starts_type(parser.peek()) {
                base = parser.specifiers()?.base;
            }
            let declarator = parser.declarator(base.clone())?;
            let Some(name) = declarator.name else { return parser.unexpected("a name") };
            Ok(parser.bind(name, declarator.declared, Storage::Logic))
        })
    }

    fn local_definition(&mut self) -> Parsed<Expr> {
        let name = self.word("a name")?;
        self.expect("=")?;
        let value = self.conditional().map(|value| self.value(value))?;
        self.expect(";")?;
        let id = self.bind(name, value.ty.clone().into(), Storage::Logic);
        let body = self.conditional().map(|body| self.value(body))?;
        understood!(value, body);
        let ty = body.ty.clone();
        Ok(Expr::new(ExprKind::Let(id, value.into(), body.into()), ty, name.loc))
    }

    fn at_label(&mut self, name: Token) -> Parsed<Expr> {
        self.expect("(")?;

        let inner = self.conditional().map(|inner| self.value(inner))?;
        let label =
            if name.text == "\\at" { self.expect(",").and_then(|()| self.word("a label"))?.text } else { "Old" };
        self.expect(")")?;
        understood!(inner);
        let Some(label) = self.label(label) else {
            return Ok(unsupported(format!("the label `{label}`"), self.since(name.loc)));
        };
        let ty = inner.ty.clone();
        Ok(Expr::new(ExprKind::At(label, inner.into()), ty, name.loc))
    }

    fn sum(&mut self) -> Parsed<Expr> {
        self.expect("(")?;
        let mut bound = || {
            let bound = self.conditional()?;
            self.expect(",")?;
            self.convert(bound, &Type::Integer)
        };
        let (low, high) = (bound()?, bound()?);
        self.expect("\\lambda")?;
        let variables = self.binders()?;
        let body = self.conditional().and_then(|body| self.promoted(body))?;
        self.expect(")")?;
        understood!(body);
        let (ty, loc) = (body.ty.clone(), body.loc);
        match variables[..] {
            [id] if self.unit[id].ty == Type::Integer => {
                Ok(Expr::new(ExprKind::Sum(id, [low, high, body].into()), ty, loc))
            }
            _ => fail(loc, "the function that `\\sum` adds up takes one `integer`"),
        }
    }

    fn builtin_application(&mut self, name: Token) -> Parsed<Expr> {
        let word = &name.text[1..];
        let math = match word {
            "abs" => Some(Math::Abs),
            "max" => Some(Math::Max),
            "min" => Some(Math::Min),
            "is_finite" => Some(Math::IsFinite),
            "is_NaN" => Some(Math::IsNan),
            "is_infinite" => Some(Math::IsInfinite),
            _ => Math::ALL.iter().copied().find(|math| math.name() == word),
        };
        let has_label = self.sees("{");
        if has_label {
            self.skip_group()?;
        }
        let is_known = math.is_some() || matches!(word, "valid" | "valid_read" | "initialized" | "separated");
        if !is_known || has_label {
            if self.sees("(") {
                self.skip_group()?;
            }
            return Ok(unsupported(format!("`{}`", name.text), self.since(name.loc)));
        }
        self.expect("(")?;
        let arguments = self.list(")", Self::conditional)?;
        let loc = self.since(name.loc);
        if let Some(math) = math {
            return self.math(math, arguments, loc);
        }
        let mut regions = Vec::new();
        for argument in arguments {
            match self.region(argument)? {
                Ok(region) => regions.push(region),
                Err(refusal) => return Ok(refusal),
            }
        }
        let kind = match (word, regions.len()) {
            ("separated", 2..) => ExprKind::Separated(regions),
            ("initialized", 1) => ExprKind::Initialized(regions.remove(0).into()),
            ("valid" | "valid_read", 1) => {
                ExprKind::Valid { region: regions.remove(0).into(), writable: word == "valid" }
            }
            _ => return fail(loc, format!("`{}` is given the wrong number of arguments", name.text)),
        };
        Ok(truth(kind, loc))
    }

    fn math(&mut self, math: Math, arguments: Vec<Expr>, loc: Loc) -> Parsed<Expr> {
        if arguments.len() != math.arity() {
            return Ok(unsupported("this form of a built-in function", loc));
        }
        let keeps_integers = matches!(math, Math::Abs | Math::Max | Math::Min);
        let is_integer = keeps_integers && arguments.iter().all(|argument| argument.ty.is_integer());
        let ty = if is_integer { Type::Integer } else { Type::Real };
        let arguments = arguments.into_iter().map(|argument| self.convert(argument, &ty)).collect::<Parsed<_>>()?;
        let call = Expr::new(ExprKind::Math(math, arguments), if math.classifies() { Type::INT } else { ty }, loc);
        if matches!(math, Math::Floor | Math::Ceil) { self.convert(call, &Type::Integer) } else { Ok(call) }
    }

    fn label(&self, name: &str) -> Option<Label> {
        let bound = self.own_labels.iter().position(|label| *label == name).map(Label::Bound);
        bound.or_else(|| match name {
            // A definition has no state but those that it is applied in.
            _ if self.body_of.is_some() => (name == "Here").then_some(Label::Bound(0)),
            "Pre" | "Old" => Some(Label::Pre),
            "Here" if self.in_assumption => Some(Label::Pre),
            "Here" | "Post" => Some(Label::Here),
            "LoopEntry" => Some(Label::LoopEntry),
            "LoopCurrent" => Some(Label::LoopCurrent),
            _ => self.body.labels.iter().find(|label| label.text == name).map(|label| Label::Statement(label.loc)),
        })
    }

    pub fn application(&mut self, name: Token<'a>) -> Parsed<Expr> {
        let labels = if self.eat("{") { self.list("}", |parser| parser.word("a label"))? } else { Vec::new() };
        let given = if self.eat("(") { self.list(")", Self::conditional)? } else { Vec::new() };
        let given: Vec<Expr> = given.into_iter().map(|argument| self.value(argument)).collect();
        let loc = self.since(name.loc);
        let fits = |id: &DefinitionId| {
            self.unit[*id].parameters.len() == given.len() && self.unit[*id].labels.max(1) == labels.len().max(1)
        };
        let overloads: Vec<DefinitionId> = self.definitions[name.text].iter().copied().filter(fits).collect();
        if overloads.is_empty() {
            let labels = if labels.is_empty() { String::new() } else { format!(" and {} labels", labels.len()) };
            return fail(loc, format!("no definition of `{}` takes {} arguments{labels}", name.text, given.len()));
        }
        let Some(id) = self.closest(&overloads, &given) else {
            return Ok(unsupported(format!("a use of `{}` that fits several of its definitions", name.text), loc));
        };
        let Some(labels) = labels.iter().map(|label| self.label(label.text)).collect() else {
            return Ok(unsupported("a logic function at this label", loc));
        };
        // A definition that is still being read can only be named from its own body.
        let is_own = self.body_of == Some(id);
        self.unit[id].is_recursive |= is_own;
        let mut arguments = Vec::new();
        for (argument, parameter) in given.into_iter().zip(self.unit[id].parameters.clone()) {
            arguments.push(self.convert(argument, &self.unit[parameter].ty.clone())?);
        }
        Ok(Expr::new(ExprKind::Apply(id, arguments, labels), self.unit[id].result.clone(), loc))
    }

    /// The definition that suits each argument at least as well as all others do. Those that lose a value come last.
    fn closest(&self, overloads: &[DefinitionId], given: &[Expr]) -> Option<DefinitionId> {
        let fits = |id: &DefinitionId| {
            self.unit[*id]
                .parameters
                .iter()
                .zip(given)
                .map(|(parameter, given)| Fit::of(given, &self.unit[*parameter].ty))
                .collect()
        };
        let mut ranked: Vec<(DefinitionId, Vec<Fit>)> = overloads.iter().map(|id| (*id, fits(id))).collect();
        let worst = |fits: &[Fit]| fits.iter().copied().fold(Fit::AsReal, Fit::max);
        let best = ranked.iter().map(|(_, fits)| worst(fits)).min()?;
        ranked.retain(|(_, fits)| worst(fits) == best);
        let types = |id: DefinitionId| self.unit[id].parameters.iter().map(|parameter| &self.unit[*parameter].ty);
        // Of two with the same types, as linked files may have, the later one is in scope.
        let beats = |(id, ours): &(DefinitionId, Vec<Fit>), (other, theirs): &(DefinitionId, Vec<Fit>)| {
            if ours == theirs {
                id >= other && types(*id).eq(types(*other))
            } else {
                ours.iter().zip(theirs).all(|(a, b)| a <= b)
            }
        };
        ranked.iter().find(|entry| ranked.iter().all(|other| beats(entry, other))).map(|(id, _)| *id)
    }

    pub fn range(&mut self, low: Expr, high: Expr) -> Parsed<Expr> {
        let loc = low.loc.to(high.loc);
        let (low, high) = (self.convert(low, &Type::Integer)?, self.convert(high, &Type::Integer)?);
        Ok(Expr::new(ExprKind::Range(low.into(), high.into()), Type::Integer, loc))
    }

    /// The memory that a set of pointers points to, or else an expression that says why it is not supported.
    pub fn region(&mut self, pointers: Expr) -> Parsed<Result<Region, Expr>> {
        let pointers = self.value(pointers);
        let loc = pointers.loc;
        match pointers.ty.pointee() {
            None if matches!(pointers.ty, Type::Opaque(_, _)) => return Ok(Err(pointers)),
            None => return fail(loc, "expected a pointer"),
            Some(pointee) if self.unit.size_factors(pointee).is_none() => {
                return Ok(Err(unsupported(format!("a range of `{}`", self.unit.type_name(pointee)), loc)));
            }
            Some(_) => {}
        }
        let region = self.contiguous(pointers)?;
        let mut has_range = false;
        for part in [&region.start, &region.count] {
            part.visit(&mut |expr| has_range |= matches!(expr.kind, ExprKind::Range(..)));
        }
        Ok(if has_range { Err(unsupported("a set of addresses with gaps", loc)) } else { Ok(region) })
    }

    /// Leaves in the result each range that it cannot take out.
    fn contiguous(&mut self, pointers: Expr) -> Parsed<Region> {
        let Expr { kind, ty, loc } = pointers;
        let one = integer(1, Type::Integer, loc);
        let ExprKind::Offset(base, index) = kind else {
            return Ok(Region { start: Expr::new(kind, ty, loc), count: one });
        };
        let (mut base, mut count) = (*base, one.clone());
        let first = match index.kind {
            ExprKind::Range(low, high) => {
                let span = self.arithmetic(Arithmetic::Subtract, *high, (*low).clone(), loc)?;
                count = self.arithmetic(Arithmetic::Add, span, one, loc)?;
                *low
            }
            _ => *index,
        };
        // Whole rows of a range of rows are contiguous.
        if let ExprKind::Address(row) = &base.kind
            && let (ExprKind::Deref(rows), Type::Array(_, Extent::Fixed(length))) = (&row.kind, &row.ty)
            && (first.constant(), count.constant()) == (Some(0), Some((*length).into()))
        {
            let rows = self.contiguous((**rows).clone())?;
            count = self.arithmetic(Arithmetic::Multiply, rows.count, count, loc)?;
            base = self.convert(rows.start, &ty)?;
        }
        Ok(Region { start: Expr::new(ExprKind::Offset(base.into(), first.into()), ty, loc), count })
    }

    /// The region, made empty where the condition does not hold.
    pub fn only_when(&mut self, condition: &Expr, region: Region) -> Parsed<Region> {
        let loc = region.count.loc;
        let count = self.choice(condition.clone(), region.count, integer(0, Type::Integer, loc), loc)?;
        Ok(Region { count, ..region })
    }

    /// That at most, or at least, one of the conditions holds.
    pub fn count_is(&mut self, comparison: Comparison, conditions: Vec<Expr>, loc: Loc) -> Parsed<Expr> {
        let mut total = integer(0, Type::Integer, loc);
        for condition in conditions {
            let holds = self.convert(condition, &Type::Int(IntType::BOOL))?;
            total = self.arithmetic(Arithmetic::Add, total, holds, loc)?;
        }
        self.compare(comparison, total, integer(1, Type::Integer, loc), loc)
    }
}
