//! Evaluates quantifiers whose variables lie between known bounds, by trying each value.

use tensorproof_horn_ir::{Kind, Op, Quantifier, Sort, Term, Value};

use crate::polynomial::Polynomial;

const MAX_INSTANCES: i128 = 256;

/// Like `Term::holds`, but bounded quantifiers have a value too.
pub(crate) fn holds(formula: &Term, values: &[Option<Value>]) -> Option<bool> {
    let is_quantified = |part: &Term| matches!(part.kind(), Kind::Quantified(..));
    formula.holds(values).or_else(|| {
        let decide = |part: &Term| {
            let unfolded = unfold(part, values).and_then(|unfolded| holds(&unfolded, values));
            unfolded.map_or_else(|| part.clone(), Term::bool)
        };
        formula
            .any(is_quantified)
            .then(|| formula.rewrite(&mut |part| is_quantified(part).then(|| decide(part))))?
            .holds(values)
    })
}

/// An equivalent of a quantified formula, under these values, with one bound variable fewer.
pub(crate) fn unfold(formula: &Term, values: &[Option<Value>]) -> Option<Term> {
    let Kind::Quantified(quantifier, bound, body) = formula.kind() else { return None };
    // Outside the range one guard fails, so those values decide nothing.
    let (guards, connective) = match quantifier {
        Quantifier::Forall => {
            let cases = body.operands_of(&Op::Or).unwrap_or(std::slice::from_ref(body));
            (Term::and(cases.iter().map(|case| !case.clone())), Op::And)
        }
        Quantifier::Exists => (body.clone(), Op::Or),
    };
    let range = |variable: &Term| {
        let limits: Vec<_> =
            guards.conjuncts().iter().filter_map(|guard| limit(guard, variable, bound, values)).collect();
        let side = |is_upper: bool| limits.iter().filter(move |limit| limit.0 == is_upper).map(|limit| limit.1);
        let (low, high) = (side(false).max()?, side(true).min()?);
        (high.checked_sub(low)? < MAX_INSTANCES).then_some(low..=high)
    };
    let (variable, range) = bound.iter().find_map(|variable| Some((variable, range(variable)?)))?;
    let inner =
        Term::quantified(*quantifier, bound.iter().filter(|other| *other != variable).cloned().collect(), body.clone());
    let instance = |value| inner.substitute(&|id| (Some(id) == variable.as_variable()).then(|| Term::int(value)));
    Some(Term::apply(connective, range.map(instance).collect()))
}

/// Whether the guard bounds the variable from above, and the last value at which it holds.
fn limit(guard: &Term, variable: &Term, bound: &[Term], values: &[Option<Value>]) -> Option<(bool, i128)> {
    let (slack, edge) = edge(guard, variable)?;
    let is_free = edge.free_variables().iter().all(|other| !bound.contains(other));
    Some((slack.coefficient(variable)? > 0, edge.evaluate(values).filter(|_| is_free)?.as_int()?))
}

/// An inequality as a polynomial that is at most zero, and the value of the variable at which it just holds.
pub(crate) fn edge(inequality: &Term, variable: &Term) -> Option<(Polynomial, Term)> {
    let Kind::Apply(op @ (Op::Le | Op::Lt), sides) = inequality.kind() else { return None };
    let left = (*sides[0].sort() == Sort::Int).then(|| sides[0].clone() + Term::int((*op == Op::Lt).into()))?;
    let slack = Polynomial::difference(&left, &sides[1]);
    let edge = slack.solve(variable).filter(|_| matches!(slack.coefficient(variable), Some(1 | -1)))?;
    Some((slack, edge))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tries_exactly_the_values_between_the_bounds() {
        let [n, k] = [0, 1].map(|id| Term::variable(id, Sort::Int));
        let (inside, small) = (Term::and([Term::int(-1).below(&k), k.at_most(&n)]), k.below(&Term::int(3)));
        let all = Term::forall(vec![k.clone()], inside.implies(&small));
        let some = Term::exists(vec![k.clone()], Term::and([inside, !small.clone()]));
        for limit in -2..6 {
            let values = [Some(Value::Int(limit))];
            assert_eq!((holds(&all, &values), holds(&some, &values)), (Some(limit < 3), Some(limit >= 3)));
        }
        let unbounded =
            Term::forall(vec![k.clone()], k.at_most(&n).implies(&(k.clone() * k.clone()).below(&Term::int(3))));
        assert_eq!(holds(&unbounded, &[Some(Value::Int(0))]), None);
    }
}
