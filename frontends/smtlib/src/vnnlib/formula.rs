//! Formulas of VNN-LIB, brought into disjunctive normal form.

use std::collections::{BTreeMap, BTreeSet};

use tensorproof_ir::contract::Inequality;

use crate::ReadError;
use crate::sexpr::Sexpr;

/// The most cases, and atoms in all of them together.
const MOST_CASES: usize = 1 << 16;
const MOST_ATOMS: usize = 1 << 24;

/// A disjunction of conjunctions of positions in [`Formulas::atoms`].
type Cases = Vec<Vec<usize>>;

pub enum Atom {
    /// The input element lies between these ends.
    Input(usize, (f64, f64)),
    Outputs(Inequality),
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Variable {
    Input(usize),
    Output(usize),
}

/// The factor of each variable, and under `None` the constant.
type Sum = BTreeMap<Option<Variable>, f64>;

pub struct Formulas {
    inputs: usize,
    outputs: Option<usize>,
    declared: BTreeSet<Variable>,
    pub atoms: Vec<Atom>,
}

impl Formulas {
    pub fn new(inputs: usize, outputs: Option<usize>) -> Self {
        Self { inputs, outputs, declared: BTreeSet::new(), atoms: Vec::new() }
    }

    pub fn declare(&mut self, name: &Sexpr, sort: &Sexpr) -> Result<(), ReadError> {
        let named = variable(name.expect_symbol()?).ok_or_else(|| name.error("expected a name like `X_0` or `Y_0`"))?;
        match (named, self.outputs) {
            _ if sort.symbol() != Some("Real") => Err(sort.error("expected `Real`")),
            (Variable::Input(element), _) if element >= self.inputs => {
                Err(name.error(format!("the model takes only {} numbers", self.inputs)))
            }
            (Variable::Output(element), Some(count)) if element >= count => {
                Err(name.error(format!("the model gives only {count} numbers")))
            }
            _ if !self.declared.insert(named) => Err(name.error("this name is already declared")),
            _ => Ok(()),
        }
    }

    pub fn undeclared_input(&self) -> Option<usize> {
        (0..self.inputs).find(|element| !self.declared.contains(&Variable::Input(*element)))
    }

    /// The cases in which the formula has this truth value.
    pub fn cases(&mut self, formula: &Sexpr, truth: bool) -> Result<Cases, ReadError> {
        match formula.form() {
            Some(("not", [inner])) => self.cases(inner, !truth),
            Some((word @ ("and" | "or"), parts)) if (word == "and") == truth => {
                parts.iter().try_fold(vec![Vec::new()], |all, part| both(all, &self.cases(part, truth)?, formula))
            }
            Some(("and" | "or", parts)) => parts.iter().try_fold(Vec::new(), |mut any, part| {
                any.extend(self.cases(part, truth)?);
                check_size(any.len(), atoms(&any), formula).map(|()| any)
            }),
            Some((word @ ("<=" | "<" | ">=" | ">"), [a, b])) => {
                let (a, b) = if word.starts_with('<') == truth { (a, b) } else { (b, a) };
                self.compare(a, b, word.ends_with('=') != truth, formula)
            }
            Some(("=", [a, b])) => {
                let (below, above) = (self.compare(a, b, !truth, formula)?, self.compare(b, a, !truth, formula)?);
                if truth { both(below, &above, formula) } else { Ok([below, above].concat()) }
            }
            _ => Err(formula.error("expected `and`, `or`, `not`, or a comparison of two terms")),
        }
    }

    fn compare(&mut self, less: &Sexpr, more: &Sexpr, strict: bool, at: &Sexpr) -> Result<Cases, ReadError> {
        let mut sum = add(self.sum(less)?, self.sum(more)?, -1.0);
        if sum.values().any(|factor| !factor.is_finite()) {
            return Err(at.error("a number here is too large"));
        }
        let constant = sum.remove(&None).unwrap_or(0.0);
        let terms: Vec<_> = sum.into_iter().filter_map(|(unknown, factor)| Some((unknown?, factor))).collect();
        let atom = match terms[..] {
            [(Variable::Input(element), factor)] if factor.abs() == 1.0 => {
                let end = 0.0 - constant * factor;
                let (below, above) = if strict { (end.next_down(), end.next_up()) } else { (end, end) };
                Atom::Input(element, if factor > 0.0 { (f64::MIN, below) } else { (above, f64::MAX) })
            }
            _ => {
                let output = |&(unknown, factor): &(Variable, f64)| match unknown {
                    Variable::Output(element) => Ok((element, factor)),
                    Variable::Input(_) => {
                        Err(ReadError::unsupported(at.span, "an input can only be compared with a number"))
                    }
                };
                Atom::Outputs(Inequality {
                    terms: terms.iter().map(output).collect::<Result<_, _>>()?,
                    constant,
                    strict,
                })
            }
        };
        self.atoms.push(atom);
        Ok(vec![vec![self.atoms.len() - 1]])
    }

    fn sum(&self, term: &Sexpr) -> Result<Sum, ReadError> {
        if let Some(word) = term.symbol() {
            let number = word.parse::<f64>().ok().filter(|number| number.is_finite()).map(|number| (None, number));
            let known = variable(word).filter(|named| self.declared.contains(named)).map(|named| (Some(named), 1.0));
            let entry = number.or(known).ok_or_else(|| term.error("expected a number or a declared name"))?;
            return Ok(Sum::from([entry]));
        }
        match term.form() {
            Some(("-", [only])) => Ok(add(Sum::new(), self.sum(only)?, -1.0)),
            Some((word @ ("+" | "-"), [first, rest @ ..])) => {
                let sign = if word == "+" { 1.0 } else { -1.0 };
                rest.iter().try_fold(self.sum(first)?, |sum, part| Ok(add(sum, self.sum(part)?, sign)))
            }
            Some(("*", [a, b])) => {
                let (a, b) = (self.sum(a)?, self.sum(b)?);
                let number = |sum: &Sum| sum.get(&None).copied().filter(|_| sum.len() == 1);
                match (number(&a), number(&b)) {
                    (Some(factor), _) => Ok(add(Sum::new(), b, factor)),
                    (_, Some(factor)) => Ok(add(Sum::new(), a, factor)),
                    _ => Err(ReadError::unsupported(term.span, "one factor must be a number")),
                }
            }
            _ => Err(term.error("expected a number, a name, `+`, `-` or `*`")),
        }
    }
}

/// The cases of a conjunction.
pub fn both(mut left: Cases, right: &Cases, at: &Sexpr) -> Result<Cases, ReadError> {
    let size = (atoms(&left).saturating_mul(right.len())).saturating_add(atoms(right).saturating_mul(left.len()));
    check_size(left.len().saturating_mul(right.len()), size, at)?;
    if let [only] = &right[..] {
        left.iter_mut().for_each(|case| case.extend(only));
        return Ok(left);
    }
    Ok(left.iter().flat_map(|a| right.iter().map(move |b| [&a[..], b].concat())).collect())
}

fn atoms(cases: &Cases) -> usize {
    cases.iter().map(Vec::len).sum()
}

fn check_size(cases: usize, atoms: usize, at: &Sexpr) -> Result<(), ReadError> {
    if cases > MOST_CASES || atoms > MOST_ATOMS {
        return Err(ReadError::unsupported(at.span, "the disjunctions multiply to too many cases"));
    }
    Ok(())
}

fn add(mut sum: Sum, other: Sum, factor: f64) -> Sum {
    other.into_iter().for_each(|(key, value)| *sum.entry(key).or_default() += factor * value);
    sum
}

fn variable(name: &str) -> Option<Variable> {
    let (side, digits) = name.split_once('_')?;
    let element = digits.parse().ok().filter(|element: &usize| element.to_string() == digits)?;
    match side {
        "X" => Some(Variable::Input(element)),
        "Y" => Some(Variable::Output(element)),
        _ => None,
    }
}
