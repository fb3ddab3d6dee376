//! Between the terms of obligations and those of Horn clauses. What the latter lack becomes a variable.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use tensorproof_horn_ir::{self as horn, Function, Kind, Variable};

use crate::logic::{Node, Op, Sort, Symbol, Term, TermMap};
use crate::symbolic::{Goal, Outcome};

pub struct Translator {
    /// Whether functions, quantifiers and reals are kept.
    is_rich: bool,
    pub variables: Vec<Variable>,
    /// That the integers met so far lie in their types.
    pub ranges: Vec<horn::Term>,
    functions: FxHashMap<Symbol, Arc<Function>>,
    done: TermMap<Option<horn::Term>>,
}

impl Translator {
    pub fn new(is_rich: bool) -> Self {
        Self {
            is_rich,
            variables: Vec::new(),
            ranges: Vec::new(),
            functions: FxHashMap::default(),
            done: TermMap::default(),
        }
    }

    /// As much as can be said of what is known at the goal.
    pub fn context(&mut self, outcome: &Outcome, goal: &Goal, is_given: &dyn Fn(usize) -> bool) -> Vec<horn::Term> {
        let given =
            outcome.prover.hypotheses()[..goal.known].iter().filter(|hypothesis| hypothesis.tag.is_none_or(is_given));
        let known = given.map(|hypothesis| {
            Term::all(hypothesis.guard.iter().copied().filter(|part| !goal.guard.contains(part)))
                .implies(hypothesis.formula)
        });
        goal.guard.iter().copied().chain(known).filter_map(|formula| self.term(formula)).collect()
    }

    pub fn term(&mut self, term: Term) -> Option<horn::Term> {
        if let Some(known) = self.done.get(&term) {
            return known.clone();
        }
        let is_wanted = self.is_rich || term.sort() != Sort::Real;
        let translated = is_wanted
            .then(|| self.exactly(term).or_else(|| (!is_open(term)).then(|| self.variable(term.sort()))))
            .flatten();
        if let (Some(value), Some(Op::Symbol(_)), false) = (&translated, term.op(), is_open(term)) {
            self.ranges.extend(term.range().low().map(|low| horn::Term::int(low).at_most(value)));
            self.ranges.extend(term.range().high().map(|high| value.at_most(&horn::Term::int(high))));
        }
        self.done.insert(term, translated.clone());
        translated
    }

    fn variable(&mut self, of: Sort) -> horn::Term {
        self.variables.push(Variable { name: format!("x{}", self.variables.len()), sort: sort(of) });
        horn::Term::variable(self.variables.len() - 1, sort(of))
    }

    fn as_sort(&mut self, term: Term, wanted: Sort) -> Option<horn::Term> {
        self.term(term).map(|value| if term.sort() == wanted { value } else { value.to_real() })
    }

    fn exactly(&mut self, term: Term) -> Option<horn::Term> {
        let (op, operands) = match &*term.node() {
            Node::Apply(op, operands) => (*op, operands.clone()),
            Node::Sum(polynomial) => {
                return polynomial.parts().iter().try_fold(
                    horn::Term::zero(&sort(term.sort())),
                    |sum, (atoms, coefficient)| {
                        let (above, below) =
                            coefficient.as_fraction().filter(|(above, below)| above.abs().max(*below) < 1 << 100)?;
                        let start = if term.sort() == Sort::Int {
                            horn::Term::int(above)
                        } else {
                            horn::Term::real(above, below)
                        };
                        Some(
                            sum + atoms
                                .iter()
                                .try_fold(start, |product, atom| Some(product * self.as_sort(*atom, term.sort())?))?,
                        )
                    },
                );
            }
        };
        let mut all = || operands.iter().map(|operand| self.term(*operand)).collect::<Option<Vec<_>>>();
        Some(match (op, &operands[..]) {
            (Op::And, _) => horn::Term::and(all()?),
            (Op::Or, _) => horn::Term::or(all()?),
            (Op::Not, _) => !all()?.pop()?,
            (Op::NonNegative, [side]) => horn::Term::zero(&sort(side.sort())).at_most(&self.term(*side)?),
            (Op::Zero, [side]) => horn::Term::zero(&sort(side.sort())).equals(&self.term(*side)?),
            (Op::Ite, &[test, a, b]) => {
                self.term(test)?.ite(&self.as_sort(a, term.sort())?, &self.as_sort(b, term.sort())?)
            }
            (Op::Quotient, &[a, b]) => {
                let (natural, opposite, divisor) = (self.term(a.at_least(0))?, self.term(-a)?, self.term(b)?);
                natural.ite(&self.term(a)?.div_euclid(&divisor), &(horn::Term::int(-1) * opposite.div_euclid(&divisor)))
            }
            (Op::Bound(_, _, bound_sort), _) => self.variable(bound_sort),
            (Op::Forall(_), [body, variables @ ..]) if self.is_rich => {
                let variables = variables.iter().map(|variable| self.term(*variable)).collect::<Option<_>>()?;
                horn::Term::forall(variables, self.term(*body)?)
            }
            (Op::Symbol(symbol), [_, ..])
                if self.is_rich && operands.iter().all(|argument| argument.sort() == Sort::Int) =>
            {
                let arguments = operands.iter().map(|operand| self.term(*operand)).collect::<Option<Vec<_>>>()?;
                let (name, parameters) = (format!("f{}", self.functions.len()), vec![horn::Sort::Int; operands.len()]);
                let function = self
                    .functions
                    .entry(symbol)
                    .or_insert(Function { name, parameters, result: sort(term.sort()) }.into());
                horn::Term::call(function, arguments)
            }
            _ => return None,
        })
    }
}

/// Whether it mentions a variable that is bound outside it.
fn is_open(term: Term) -> bool {
    fn escapes(term: Term, bound: &[u32]) -> bool {
        let inner = match term.op() {
            _ if term.height() == 0 => return false,
            Some(Op::Bound(height, ..)) => return !bound.contains(&height),
            Some(Op::Fold(height) | Op::Forall(height)) => [bound, &[height]].concat(),
            _ => bound.to_vec(),
        };
        term.children().into_iter().any(|child| escapes(child, &inner))
    }
    escapes(term, &[])
}

fn sort(of: Sort) -> horn::Sort {
    match of {
        Sort::Bool => horn::Sort::Bool,
        Sort::Int => horn::Sort::Int,
        Sort::Real => horn::Sort::Real,
    }
}

/// A formula over integers, with these values for its variables.
pub fn restore(term: &horn::Term, values: &[Term]) -> Option<Term> {
    let (op, operands) = match term.kind() {
        Kind::Bool(value) => return Some(Term::bool(*value)),
        Kind::Int(value) => return Some(Term::int(*value)),
        Kind::Variable(position) => return values.get(*position).copied(),
        Kind::Apply(op, operands) => {
            (op, operands.iter().map(|operand| restore(operand, values)).collect::<Option<Vec<_>>>()?)
        }
        Kind::Quantified(..) => return None,
    };
    Some(match (op, &operands[..]) {
        (horn::Op::Not, &[a]) => !a,
        (horn::Op::And, _) => Term::all(operands),
        (horn::Op::Or, _) => Term::any(operands),
        (horn::Op::Ite, &[test, a, b]) => test.ite(a, b),
        (horn::Op::Eq, &[a, b]) => a.equals(b),
        (horn::Op::Le, &[a, b]) => a.at_most(b),
        (horn::Op::Lt, &[a, b]) => a.below(b),
        (horn::Op::Add, _) => operands.into_iter().reduce(|a, b| a + b)?,
        (horn::Op::Mul, _) => operands.into_iter().reduce(|a, b| a * b)?,
        (horn::Op::Div, &[a, b]) if b.as_int() > Some(0) => a.quotient_down(b),
        (horn::Op::Mod, &[a, b]) if b.as_int() > Some(0) => a - a.quotient_down(b) * b,
        _ => return None,
    })
}
