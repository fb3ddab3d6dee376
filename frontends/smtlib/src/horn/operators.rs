//! The built-in operators of SMT-LIB: their operands' sorts, and their meaning in the few operators of `Term`.

use tensorproof_horn_ir::{Op, Sort, Term};

/// `distinct` expands to one comparison for each pair.
const MAX_DISTINCT: usize = 200;

/// `None` when no operator has the name; otherwise the term, or what is wrong with the operands.
pub(super) fn apply(name: &str, operands: &[Term]) -> Option<Result<Term, String>> {
    let all = |sort: Sort| operands.iter().all(|operand| *operand.sort() == sort).then(|| operands.to_vec());
    let numbers = || unified(operands).filter(|terms| matches!(terms[0].sort(), Sort::Int | Sort::Real));
    let many = |terms: Option<Vec<Term>>| terms.filter(|terms| terms.len() > 1);
    let one = |terms: Option<Vec<Term>>| terms.filter(|terms| terms.len() == 1)?.pop();
    let fold = |terms: Option<Vec<Term>>, f: fn(&Term, &Term) -> Term| {
        // A chain this long would be refused for its depth, but only after it was built.
        many(terms).filter(|terms| terms.len() <= MAX_DISTINCT)?.into_iter().reduce(|a, b| f(&a, &b))
    };
    let chain = |terms, f: fn(&Term, &Term) -> Term| Some(Term::and(many(terms)?.windows(2).map(|w| f(&w[0], &w[1]))));
    let (term, expected) = match name {
        "not" => (one(all(Sort::Bool)).map(|term| !term), "one Bool"),
        "and" => (all(Sort::Bool).map(Term::and), "Bool operands"),
        "or" => (all(Sort::Bool).map(Term::or), "Bool operands"),
        "=>" | "implies" => (many(all(Sort::Bool)).map(implication), "two or more Bool operands"),
        "xor" => (fold(all(Sort::Bool), |a, b| !a.equals(b)), "two or more Bool operands"),
        "=" | "iff" => (chain(unified(operands), Term::equals), "two or more operands of one sort"),
        "distinct" => (many(unified(operands)).and_then(distinct), "2 to 200 operands of one sort"),
        "<=" => (chain(numbers(), Term::at_most), "two or more numbers"),
        "<" => (chain(numbers(), Term::below), "two or more numbers"),
        ">=" => (chain(numbers(), |a, b| b.at_most(a)), "two or more numbers"),
        ">" => (chain(numbers(), |a, b| b.below(a)), "two or more numbers"),
        "+" => (numbers().map(|terms| Term::apply(Op::Add, terms)), "numbers"),
        "*" => (numbers().map(|terms| Term::apply(Op::Mul, terms)), "numbers"),
        "-" => (numbers().map(difference), "numbers"),
        "/" => {
            (fold(numbers(), |a, b| Term::apply(Op::RealDiv, vec![a.to_real(), b.to_real()])), "two or more numbers")
        }
        "div" => (fold(all(Sort::Int), Term::div_euclid), "two or more Int operands"),
        "mod" => (fold(all(Sort::Int), Term::rem_euclid), "two Int operands"),
        "rem" => (fold(all(Sort::Int), |a, b| negated_if_negative(b, &a.rem_euclid(b))), "two Int operands"),
        "abs" => (one(numbers()).map(|term| negated_if_negative(&term, &term)), "one number"),
        "to_real" => (one(numbers()).map(|term| term.to_real()), "one number"),
        "to_int" => (one(numbers()).map(|term| floor(&term)), "one number"),
        "is_int" => (one(numbers()).map(|term| floor(&term).to_real().equals(&term.to_real())), "one number"),
        "ite" => (choice(operands), "a Bool and two operands of one sort"),
        "select" => (access(operands, 2).map(|parts| Term::apply(Op::Select, parts)), "an array and an index"),
        "store" => {
            (access(operands, 3).map(|parts| Term::apply(Op::Store, parts)), "an array, an index and an element")
        }
        _ => return None,
    };
    Some(term.ok_or_else(|| format!("`{name}` takes {expected}, but is given {}", sorts_of(operands))))
}

/// The term as one of the sort. An Int may stand for a Real.
pub(super) fn coerce(term: &Term, sort: &Sort) -> Option<Term> {
    match (term.sort(), sort) {
        (Sort::Int, Sort::Real) => Some(term.to_real()),
        (actual, _) => (actual == sort).then(|| term.clone()),
    }
}

pub(super) fn sorts_of(terms: &[Term]) -> String {
    format!("({})", terms.iter().map(|term| term.sort().to_string()).collect::<Vec<_>>().join(" "))
}

/// One or more terms, brought to one sort.
fn unified(terms: &[Term]) -> Option<Vec<Term>> {
    let sort = terms.iter().map(Term::sort).find(|sort| **sort == Sort::Real).or(terms.first().map(Term::sort))?;
    terms.iter().map(|term| coerce(term, sort)).collect()
}

fn implication(terms: Vec<Term>) -> Term {
    let last = terms.len() - 1;
    Term::or(terms.into_iter().enumerate().map(|(position, term)| if position < last { !term } else { term }))
}

fn distinct(terms: Vec<Term>) -> Option<Term> {
    let pairs = terms.iter().enumerate().flat_map(|(position, a)| terms[..position].iter().map(|b| !b.equals(a)));
    (terms.len() <= MAX_DISTINCT).then(|| Term::and(pairs))
}

fn difference(terms: Vec<Term>) -> Term {
    let kept = usize::from(terms.len() > 1);
    let signed = terms.into_iter().enumerate().map(|(position, term)| if position < kept { term } else { -term });
    Term::apply(Op::Add, signed.collect())
}

fn negated_if_negative(sign: &Term, term: &Term) -> Term {
    sign.below(&Term::zero(sign.sort())).ite(&-term.clone(), term)
}

fn floor(term: &Term) -> Term {
    Term::apply(Op::ToInt, vec![term.to_real()])
}

fn choice(operands: &[Term]) -> Option<Term> {
    let (condition, branches) = operands.split_first().filter(|(first, _)| *first.sort() == Sort::Bool)?;
    let [then, otherwise] = &unified(branches)?[..] else { return None };
    Some(condition.ite(then, otherwise))
}

fn access(operands: &[Term], count: usize) -> Option<Vec<Term>> {
    let array = operands.first().filter(|_| operands.len() == count)?.sort();
    let (index, element) = array.parts()?;
    operands.iter().zip([array, index, element]).map(|(operand, sort)| coerce(operand, sort)).collect()
}
