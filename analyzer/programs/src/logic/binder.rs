//! Substitution, quantifiers and folds.
//!
//! A binder is higher than every binder inside it when it is made, and its variables carry that height.
//! So terms that differ only in the names of bound variables are equal, and nothing is ever captured.

use super::{Node, Op, Sort, Term, TermMap};

/// Ranges of up to this many constants are written out.
const MOST_UNROLLED: i128 = 12;

impl Term {
    /// Replaces the outermost subterms for which `replace` has an answer.
    pub fn rewrite(self, replace: &mut dyn FnMut(Term) -> Option<Term>) -> Term {
        self.rewritten(replace, &mut TermMap::default())
    }

    fn rewritten(self, replace: &mut dyn FnMut(Term) -> Option<Term>, done: &mut TermMap<Term>) -> Term {
        if let Some(known) = done.get(&self) {
            return *known;
        }
        let result = replace(self).unwrap_or_else(|| {
            let old = self.children();
            let new: Vec<Term> = old.iter().map(|child| child.rewritten(replace, done)).collect();
            match &*self.node() {
                _ if new == old => self,
                Node::Apply(op, _) => Term::apply(*op, new),
                Node::Sum(polynomial) => {
                    let mut atoms = new.into_iter();
                    polynomial.parts().iter().fold(Term::int(0), |sum, (factors, coefficient)| {
                        sum + atoms.by_ref().take(factors.len()).fold(Term::constant(coefficient.clone()), |a, b| a * b)
                    })
                }
            }
        });
        done.insert(self, result);
        result
    }

    /// The term where the condition has this truth.
    pub fn given(self, condition: Term, truth: bool) -> Term {
        self.rewrite(&mut |term| {
            (term == condition || term == !condition).then(|| Term::bool((term == condition) == truth))
        })
    }

    /// Replaces atoms, all at once.
    pub fn substitute(self, values: &[(Term, Term)]) -> Term {
        let Some(oldest) = values.iter().map(|(atom, _)| *atom).min() else { return self };
        self.rewrite(&mut |term| match values.iter().find(|(atom, _)| *atom == term) {
            Some((_, value)) => Some(*value),
            None => (term < oldest).then_some(term),
        })
    }

    /// Gives values to the variables of the binder of this height, whose body this is.
    pub fn instantiate(self, height: u32, values: &[Term]) -> Term {
        self.rewrite(&mut |term| match term.op() {
            _ if term.height() < height => Some(term),
            Some(Op::Bound(level, position, _)) if level == height => Some(values[position as usize]),
            Some(Op::Fold(level) | Op::Forall(level)) if level == height => Some(term),
            _ => None,
        })
    }

    /// The body with the symbols bound, the height of their binder, and the variables.
    fn bind(self, symbols: &[Term], least_height: u32) -> (Term, u32, Vec<Term>) {
        let height = self.height().max(least_height) + 1;
        let bound =
            |(position, symbol): (u32, &Term)| Term::raw(Op::Bound(height, position, symbol.sort()), Vec::new());
        let variables: Vec<Term> = (0..).zip(symbols).map(bound).collect();
        let pairs: Vec<_> = symbols.iter().copied().zip(variables.iter().copied()).collect();
        (self.substitute(&pairs), height, variables)
    }

    /// The symbols must have the whole of their sorts as their domains.
    pub fn forall(symbols: &[Term], body: Term) -> Term {
        let symbols: Vec<Term> = symbols.iter().copied().filter(|symbol| body.mentions(&[*symbol])).collect();
        if symbols.is_empty() {
            return body;
        }
        if let [symbol] = symbols[..]
            && let Some(values) = few_values(symbol, body)
        {
            return Term::all(values.map(|value| body.substitute(&[(symbol, value.into())])));
        }
        let (body, height, variables) = body.bind(&symbols, 0);
        Term::raw(Op::Forall(height), [vec![body], variables].concat())
    }

    /// Fresh symbols for the variables of a universal quantifier, and its body in them.
    pub fn opened(self) -> Option<(Vec<Term>, Term)> {
        let (Op::Forall(height), operands) = (self.op()?, self.children()) else { return None };
        let symbols: Vec<Term> =
            operands[1..].iter().map(|operand| Term::fresh("any", operand.sort().domain())).collect();
        let body = operands[0].instantiate(height, &symbols);
        Some((symbols, body))
    }

    /// The accumulator after `count` steps, where `step` is written in the symbols `[steps so far, accumulator]`.
    pub fn fold(initial: Term, count: Term, symbols: [Term; 2], step: Term) -> Term {
        let increment = step - symbols[1];
        if !increment.mentions(&symbols) {
            return initial + increment * count.maximum(0);
        }
        let is_sum = !increment.mentions(&symbols[1..]);
        let start = if is_sum { Term::int(0) } else { initial };
        let (step, height, _) = step.bind(&symbols, 0);
        initial - start + Term::fold_at(height, start, count, step)
    }

    /// Bounds that types give a term of a sum, whatever the steps so far. The term may have sums of its own.
    pub fn plain_bounds(self, done: Term) -> Option<[Term; 2]> {
        let as_fold = |atom: Term| match (atom.op()?, &atom.children()[..]) {
            (Op::Fold(height), &[initial, count, step]) if !count.mentions(&[done]) => {
                Some((atom, height, [initial, count, step]))
            }
            _ => None,
        };
        let Some((inner, height, [initial, count, step])) = self.polynomial().atoms().find_map(as_fold) else {
            let is_small = |end: &i128| end.abs() < 1 << 20;
            return Some([self.range().low().filter(is_small)?.into(), self.range().high().filter(is_small)?.into()]);
        };
        let [position, accumulator] = [Sort::Int, inner.sort()].map(|sort| Term::fresh("any", sort.domain()));
        let added = Some(step.instantiate(height, &[position, accumulator]) - accumulator)
            .filter(|added| !added.mentions(&[accumulator]))?;
        let rest = Some(self - inner).filter(|rest| !rest.mentions(&[inner]))? + initial;
        let (each, rest) = (added.plain_bounds(position)?, rest.plain_bounds(done)?);
        let bounds = [0, 1].map(|end| rest[end] + each[end] * count.maximum(0));
        bounds.iter().all(|bound| !bound.mentions(&[done])).then_some(bounds)
    }

    pub(super) fn fold_at(height: u32, initial: Term, count: Term, step: Term) -> Term {
        match count.as_int().filter(|count| *count <= 1 || (*count <= MOST_UNROLLED && is_product(step, height))) {
            Some(count) => (0..count).fold(initial, |value, done| step.instantiate(height, &[done.into(), value])),
            None => Term::raw(Op::Fold(height), vec![initial, count, step]),
        }
    }
}

/// Sizes are such products, and proofs need them as polynomials. Other folds are compared as they stand.
fn is_product(step: Term, height: u32) -> bool {
    let accumulator = Term::raw(Op::Bound(height, 1, Sort::Int), Vec::new());
    step.polynomial().parts().iter().all(|(atoms, _)| atoms.contains(&accumulator))
}

/// The values of the symbol outside which the body plainly holds, if they are few.
fn few_values(symbol: Term, body: Term) -> Option<std::ops::RangeInclusive<i128>> {
    let sides: Vec<Term> =
        (!body).conjuncts().iter().filter_map(|part| part.operands_of(Op::NonNegative)).flatten().collect();
    let low = sides.iter().find_map(|side| (symbol - *side).as_int())?;
    let high = sides.iter().find_map(|side| (symbol + *side).as_int())?;
    (symbol.sort() == Sort::Int && high.checked_sub(low)? < MOST_UNROLLED).then_some(low..=high)
}
