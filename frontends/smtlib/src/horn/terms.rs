//! From S-expressions to terms: names, binders and sorts.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use tensorproof_horn_ir::{Constructor, Function, Op, Quantifier, Sort, Term, Variable};

use super::{bits, operators};
use crate::ReadError;
use crate::sexpr::{MAX_DEPTH, Sexpr, Shape};

/// `let` and `define-fun` can make a term exponentially larger than its text.
const MAX_SIZE: usize = 500_000;
const MAX_DIGITS: usize = 1000;

/// What the names in scope stand for.
#[derive(Default)]
pub(super) struct Scope<'a> {
    /// Every variable ever bound. Each binder has a number of its own.
    pub variables: Vec<Variable>,
    pub sorts: FxHashMap<String, Sort>,
    pub constructors: FxHashMap<String, Constructor>,
    pub globals: FxHashMap<String, Macro>,
    locals: FxHashMap<&'a str, Vec<Term>>,
}

/// A name for a term over some variables. A predicate is a macro for its own call.
#[derive(Clone)]
pub(super) struct Macro {
    pub parameters: Vec<Term>,
    pub body: Term,
}

impl<'a> Scope<'a> {
    pub fn fresh(&mut self, name: &str, sort: Sort) -> Term {
        self.variables.push(Variable { name: name.to_owned(), sort: sort.clone() });
        Term::variable(self.variables.len() - 1, sort)
    }

    pub fn define(&mut self, name: &Sexpr<'a>, meaning: Macro) -> Result<(), ReadError> {
        let text = name.expect_symbol()?;
        if matches!(text, "true" | "false") || operators::apply(text, &[]).is_some() && !meaning.parameters.is_empty() {
            return Err(name.error(format!("`{text}` is built in, and cannot be declared")));
        }
        match self.globals.insert(text.to_owned(), meaning) {
            Some(_) => Err(name.error(format!("`{text}` is declared twice"))),
            None => Ok(()),
        }
    }

    pub fn declare(&mut self, name: &Sexpr<'a>, function: Function) -> Result<(), ReadError> {
        let parameters: Vec<_> = function.parameters.iter().map(|sort| self.fresh("x", sort.clone())).collect();
        self.define(name, Macro { body: Term::call(&Arc::new(function), parameters.clone()), parameters })
    }

    pub fn global(&self, name: &str) -> Option<&Macro> {
        self.globals.get(name)
    }

    /// Reads `body` with the sorted variables of `binders` in scope.
    pub fn abstraction(&mut self, binders: &Sexpr<'a>, body: &Sexpr<'a>) -> Result<Macro, ReadError> {
        let mut bindings = Vec::new();
        for binder in binders.expect_list()? {
            let Some((name, [sort])) = binder.form() else { return Err(binder.error("expected `(name sort)`")) };
            bindings.push((name, self.fresh(name, self.sort(sort)?)));
        }
        let body = self.term_with(&bindings, body)?;
        Ok(Macro { parameters: bindings.into_iter().map(|binding| binding.1).collect(), body })
    }

    pub fn formula(&mut self, expression: &Sexpr<'a>) -> Result<Term, ReadError> {
        expect_sort(expression, &self.term(expression)?, &Sort::Bool)
    }

    pub fn term(&mut self, expression: &Sexpr<'a>) -> Result<Term, ReadError> {
        let term = match &expression.shape {
            Shape::Word(word) if is_number(word) => read_number(expression, word),
            Shape::Word(_) | Shape::Quoted(_) => self.call(expression, expression, &[]),
            Shape::Text(_) => Err(expression.lacking("strings")),
            Shape::List(items) => self.compound(expression, items),
        }?;
        if term.size() > MAX_SIZE || term.depth() > 2 * MAX_DEPTH {
            return Err(ReadError::unsupported(expression.span, "this term is too large once its names are expanded"));
        }
        Ok(term)
    }

    fn term_with(&mut self, bindings: &[(&'a str, Term)], body: &Sexpr<'a>) -> Result<Term, ReadError> {
        bindings.iter().for_each(|(name, term)| self.locals.entry(name).or_default().push(term.clone()));
        let body = self.term(body);
        bindings.iter().for_each(|(name, _)| drop(self.locals.entry(name).or_default().pop()));
        body
    }

    fn compound(&mut self, whole: &Sexpr<'a>, items: &[Sexpr<'a>]) -> Result<Term, ReadError> {
        let (head, rest) = items.split_first().ok_or_else(|| whole.error("expected a term, not `()`"))?;
        match (&head.shape, rest) {
            (Shape::Word("let"), [bindings, body]) => {
                let mut values = Vec::new();
                for binding in bindings.expect_list()? {
                    let Some((name, [value])) = binding.form() else {
                        return Err(binding.error("expected `(name term)`"));
                    };
                    values.push((name, self.term(value)?));
                }
                self.term_with(&values, body)
            }
            (Shape::Word(word @ ("forall" | "exists")), [binders, body]) => {
                let quantifier = if *word == "forall" { Quantifier::Forall } else { Quantifier::Exists };
                let inner = self.abstraction(binders, body)?;
                Ok(Term::quantified(quantifier, inner.parameters, expect_sort(body, &inner.body, &Sort::Bool)?))
            }
            (Shape::Word(word @ ("let" | "forall" | "exists")), _) => {
                Err(whole.error(format!("`{word}` takes a list of bindings and one term")))
            }
            (Shape::Word("!"), [term, ..]) => self.term(term),
            (Shape::Word("_"), _) => bits::constant(whole, rest),
            (Shape::Word("as"), [name, sort]) => expect_sort(name, &self.term(name)?, &self.sort(sort)?),
            (Shape::Word("match"), [value, cases]) => {
                let value = self.term(value)?;
                self.matched(&value, cases)
            }
            (Shape::Word("lambda"), _) => Err(ReadError::unsupported(whole.span, "`lambda` terms are not supported")),
            (Shape::List(_), _) => {
                let operands = rest.iter().map(|operand| self.term(operand)).collect::<Result<Vec<_>, _>>()?;
                self.qualified(whole, head, &operands)
            }
            _ => {
                let operands = rest.iter().map(|operand| self.term(operand)).collect::<Result<Vec<_>, _>>()?;
                self.call(whole, head, &operands)
            }
        }
    }

    /// Applies a function whose name is a list.
    fn qualified(&self, whole: &Sexpr, head: &Sexpr, operands: &[Term]) -> Result<Term, ReadError> {
        match (head.form(), operands) {
            (Some(("as", [word, sort])), [element]) if word.symbol() == Some("const") => {
                let array = self.sort(sort)?;
                let (index, wanted) = array.parts().ok_or_else(|| sort.error("expected an array sort"))?;
                Ok(Term::apply(Op::Filled(index.clone()), vec![expect_sort(whole, element, wanted)?]))
            }
            (Some(("as", [name, sort])), _) => {
                expect_sort(whole, &self.call(whole, name, operands)?, &self.sort(sort)?)
            }
            (Some(("_", [word, name])), [value]) if word.symbol() == Some("is") => {
                // Z3 writes the constructor with its signature.
                let constructor = self.constructor(name.list().and_then(<[_]>::first).unwrap_or(name))?;
                Ok(constructor.made(&expect_sort(whole, value, &Sort::Data(constructor.datatype.clone()))?))
            }
            (Some(("_", [name, indices @ ..])), _) => bits::indexed(whole, name, indices, operands),
            _ => Err(head.error("expected the name of a function")),
        }
    }

    fn constructor(&self, name: &Sexpr) -> Result<&Constructor, ReadError> {
        let text = name.expect_symbol()?;
        self.constructors.get(text).ok_or_else(|| name.error(format!("`{text}` is not a constructor")))
    }

    fn matched(&mut self, value: &Term, cases: &Sexpr<'a>) -> Result<Term, ReadError> {
        let datatype = value.sort().as_datatype().ok_or_else(|| cases.error("only a data type can be matched"))?;
        let (mut arms, mut missing) = (Vec::<(Term, Term)>::new(), Vec::from_iter(datatype.constructors()));
        for case in cases.expect_list()? {
            let [pattern, body] = case.expect_list()? else { return Err(case.error("expected `(pattern term)`")) };
            let (name, fields) = pattern.list().and_then(<[_]>::split_first).unwrap_or((pattern, &[]));
            let (test, bindings) = match self.constructor(name).ok().filter(|made| made.datatype == *datatype) {
                Some(made) if made.fields().len() == fields.len() => {
                    missing.retain(|other| other != made);
                    let names = fields.iter().map(Sexpr::expect_symbol).collect::<Result<Vec<_>, _>>()?;
                    (made.made(value), names.into_iter().zip(made.parts_of(value)).collect())
                }
                None if pattern.list().is_none() => {
                    missing.clear();
                    (Term::bool(true), vec![(name.expect_symbol()?, value.clone())])
                }
                _ => return Err(pattern.error(format!("this is no pattern of {}", value.sort()))),
            };
            let result = self.term_with(&bindings, body)?;
            arms.push((test, expect_sort(body, &result, arms.first().map_or(&result, |first| &first.1).sort())?));
        }
        match (arms.pop(), missing.first()) {
            (Some((_, last)), None) => Ok(arms.iter().rfold(last, |rest, (test, result)| test.ite(result, &rest))),
            _ => Err(cases.error("these cases leave out a constructor")),
        }
    }

    fn call(&self, whole: &Sexpr, head: &Sexpr, operands: &[Term]) -> Result<Term, ReadError> {
        let name = head.expect_symbol()?;
        if let (Some(term), []) = (self.locals.get(name).and_then(|terms| terms.last()), operands) {
            return Ok(term.clone());
        }
        let builtin = || operators::apply(name, operands);
        match (name, self.globals.get(name)) {
            ("true" | "false", _) if operands.is_empty() => Ok(Term::bool(name == "true")),
            (_, Some(meaning)) if operands.is_empty() || builtin().is_none() => {
                meaning.expand(operands).ok_or_else(|| {
                    let [wanted, given] = [&meaning.parameters, operands].map(operators::sorts_of);
                    whole.error(format!("`{name}` takes {wanted}, but is given {given}"))
                })
            }
            _ => match builtin() {
                Some(result) => result.map_err(|why| whole.error(why)),
                None => bits::apply(whole, name, operands).unwrap_or_else(|| Err(undeclared(head, name))),
            },
        }
    }
}

impl Macro {
    /// `None` when the arguments do not fit the parameters.
    pub fn expand(&self, arguments: &[Term]) -> Option<Term> {
        let bind = |(parameter, argument): (&Term, _)| {
            Some((parameter.as_variable()?, operators::coerce(argument, parameter.sort())?))
        };
        let bound: FxHashMap<_, _> = self.parameters.iter().zip(arguments).map(bind).collect::<Option<_>>()?;
        (arguments.len() == self.parameters.len()).then(|| self.body.substitute(&|id| bound.get(&id).cloned()))
    }
}

fn undeclared(head: &Sexpr, name: &str) -> ReadError {
    let theory = match name.split_once('.') {
        Some(("str" | "re", _)) => "strings",
        Some(("seq", _)) => "sequences",
        Some(("fp", _)) => "floating point",
        _ => return head.error(format!("`{name}` is not declared")),
    };
    head.lacking(theory)
}

pub(super) fn expect_sort(expression: &Sexpr, term: &Term, sort: &Sort) -> Result<Term, ReadError> {
    operators::coerce(term, sort).ok_or_else(|| expression.error(format!("expected {sort}, found {}", term.sort())))
}

/// Z3 reads `-1` as a number, and files rely on that.
fn is_number(word: &str) -> bool {
    word.strip_prefix('-').unwrap_or(word).starts_with(|c: char| c.is_ascii_digit() || c == '#')
}

fn read_number(expression: &Sexpr, word: &str) -> Result<Term, ReadError> {
    if word.starts_with('#') {
        return bits::literal(expression, word);
    }
    let (whole, fraction) = word.split_once('.').unwrap_or((word, ""));
    if !whole.strip_prefix('-').unwrap_or(whole).bytes().chain(fraction.bytes()).all(|byte| byte.is_ascii_digit()) {
        return Err(expression.error(format!("`{word}` is not a number")));
    }
    if !word.contains('.') {
        let numeral = (word.len() <= MAX_DIGITS).then(|| Term::numeral(word)).flatten();
        let cause = || format!("integers of more than {MAX_DIGITS} digits are not supported");
        return numeral.ok_or_else(|| ReadError::unsupported(expression.span, cause()));
    }
    let fraction = fraction.trim_end_matches('0');
    let scale = u32::try_from(fraction.len()).ok().and_then(|digits| 10i128.checked_pow(digits));
    match (format!("{whole}{fraction}").parse(), scale) {
        (Ok(digits), Some(scale)) => Ok(Term::real(digits, scale)),
        _ => Err(ReadError::unsupported(expression.span, "decimals beyond 128 bits are not supported")),
    }
}
