//! Integers that sum up a list or a tree. Each is defined once, by its value at each constructor.

use std::sync::Arc;

use rustc_hash::FxHashSet;
use tensorproof_horn_ir::{Constructor, Datatype, Function, Kind, Op, Sort, Term};

/// A *node* is a constructor that holds values of its own recursion, its *children*. Its *elements* are its integers,
/// and the sizes of the other recursive data that it holds. Every fold is zero at a constructor that is no node.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Debug)]
pub(crate) enum Fold {
    /// The number of nodes.
    Size,
    Sum,
    /// The first element of the top node.
    First,
    /// With these two, a lemma can bound every element.
    Least,
    Greatest,
    Height,
}

pub(super) const FOLDS: [Fold; 6] = [Fold::Size, Fold::Sum, Fold::First, Fold::Least, Fold::Greatest, Fold::Height];

impl Fold {
    /// Whether it tells more about a recursive type than the folds before it.
    pub fn applies_to(self, datatype: &Datatype) -> bool {
        let recursive = datatype.family().filter(|member| member.holds(datatype) && datatype.holds(member));
        let constructors: Vec<_> = recursive.flat_map(|member| member.constructors().collect::<Vec<_>>()).collect();
        let mut nodes = constructors.iter().filter(|made| !children(made).is_empty());
        match self {
            Self::Size => true,
            Self::Height => nodes.any(|made| children(made).len() > 1),
            _ => nodes.any(|made| !elements(made).is_empty()),
        }
    }

    pub fn name(self, sort: &Sort) -> String {
        format!("{}!{}", format!("{self:?}").to_lowercase(), sort.as_datatype().map_or("", Datatype::name))
    }

    /// The fold of a value, as a call of a function that `definition` gives the meaning of.
    pub fn of(self, value: &Term) -> Term {
        let name = self.name(value.sort());
        Term::call(
            &Arc::new(Function { name, parameters: vec![value.sort().clone()], result: Sort::Int }),
            vec![value.clone()],
        )
    }

    /// Its value at a constructor. `field` gives a field that is an integer, and otherwise a fold of it.
    pub fn at(self, made: &Constructor, field: &dyn Fn(usize, Option<Fold>) -> Term) -> Term {
        let (zero, sorts, children) = (Term::int(0), made.fields(), children(made));
        let element = |position: usize| field(position, (sorts[position] != Sort::Int).then_some(Self::Size));
        let elements = elements(made).into_iter().map(element);
        let below = children.iter().map(|&child| field(child, Some(self)));
        match self {
            _ if children.is_empty() => zero,
            Self::Size => below.fold(Term::int(1), |sum, part| sum + part),
            Self::Sum => elements.chain(below).fold(zero, |sum, part| sum + part),
            Self::First => elements.into_iter().next().unwrap_or(zero),
            Self::Height => Term::int(1) + below.reduce(|a, b| a.below(&b).ite(&b, &a)).unwrap_or(zero),
            Self::Least | Self::Greatest => {
                let beats = |a: &Term, b: &Term| if self == Self::Least { a.below(b) } else { b.below(a) };
                let here = elements.reduce(|best, next| beats(&next, &best).ite(&next, &best)).unwrap_or(zero.clone());
                children.iter().zip(below).fold(here, |best, (&child, next)| {
                    Term::and([zero.below(&field(child, Some(Self::Size))), beats(&next, &best)]).ite(&next, &best)
                })
            }
        }
    }

    /// Its value in terms of the folds of the value's fields.
    pub fn definition(self, value: &Term) -> Option<Term> {
        let at = |made: &Constructor| {
            let parts = made.parts_of(value);
            self.at(made, &|position, fold| {
                fold.map_or_else(|| parts[position].clone(), |fold| fold.of(&parts[position]))
            })
        };
        let mut constructors: Vec<_> = value.sort().as_datatype()?.constructors().collect();
        let last = at(&constructors.pop()?);
        Some(constructors.iter().rfold(last, |rest, made| made.made(value).ite(&at(made), &rest)))
    }
}

pub(super) fn children(made: &Constructor) -> Vec<usize> {
    positions(made, |sort| sort.as_datatype().is_some_and(|inner| inner.holds(&made.datatype)))
}

fn elements(made: &Constructor) -> Vec<usize> {
    let is_other = |inner: &Datatype| inner.is_recursive() && !inner.holds(&made.datatype);
    positions(made, |sort| *sort == Sort::Int || sort.as_datatype().is_some_and(is_other))
}

fn positions(made: &Constructor, test: impl Fn(&Sort) -> bool) -> Vec<usize> {
    made.fields().iter().enumerate().filter(|(_, sort)| test(sort)).map(|(position, _)| position).collect()
}

/// Whether the type is the natural numbers by another name, so that a value's size tells which it is.
pub(super) fn is_counter(datatype: &Datatype) -> bool {
    let mut fields: Vec<_> = datatype.constructors().map(|made| made.fields()).collect();
    fields.sort();
    fields == [vec![], vec![Sort::Data(datatype.clone())]]
}

/// The folds that the terms call, and those that their definitions call, each with its sort.
pub(crate) fn folds_in<'a>(terms: impl IntoIterator<Item = &'a Term>) -> Vec<(Fold, Sort)> {
    let (mut found, mut pending) = (Vec::new(), terms.into_iter().cloned().collect::<Vec<_>>());
    while let Some(term) = pending.pop() {
        term.walk(&mut |part| {
            if let Kind::Apply(Op::Call(_), operands) = part.kind()
                && let [value] = &operands[..]
                && value.sort().as_datatype().is_some()
                && let Some(fold) = FOLDS.into_iter().find(|fold| fold.of(value) == *part)
                && !found.contains(&(fold, value.sort().clone()))
            {
                found.push((fold, value.sort().clone()));
                pending.extend(fold.definition(&Term::variable(0, value.sort().clone())));
            }
            true
        });
    }
    found
}

/// What is true of the `folds` at each datum in the formula: their definitions, and two facts that follow from those
/// by induction. A size is never negative, and a counter is a function of its size.
pub(crate) fn axioms(folds: &[(Fold, Sort)], formula: &Term) -> Vec<Term> {
    let (mut axioms, mut seen) = (Vec::new(), FxHashSet::default());
    formula.walk(&mut |value| {
        for (fold, sort) in
            folds.iter().filter(|(fold, sort)| sort == value.sort() && seen.insert((*fold as u8, value.clone())))
        {
            let Some(datatype) = sort.as_datatype() else { continue };
            axioms.extend(fold.definition(value).map(|meaning| fold.of(value).equals(&meaning)));
            if *fold == Fold::Size {
                let below = datatype
                    .constructors()
                    .flat_map(|made| children(&made).into_iter().map(move |n| made.parts_of(value).swap_remove(n)));
                axioms.extend(below.map(|child| Term::int(0).at_most(&fold.of(&child))));
                let inverse =
                    Function { name: format!("counter!{sort}"), parameters: vec![Sort::Int], result: sort.clone() };
                axioms.extend(
                    is_counter(datatype).then(|| Term::call(&Arc::new(inverse), vec![fold.of(value)]).equals(value)),
                );
            }
        }
        !matches!(value.kind(), Kind::Quantified(..))
    });
    axioms
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;
    use tensorproof_horn_ir::Value;

    use super::*;

    /// The term with each fold computed by its definition.
    fn unfolded(term: &Term) -> Term {
        term.rewrite(&mut |part| match part.kind() {
            Kind::Apply(Op::Call(_), operands) => {
                let fold = FOLDS.into_iter().find(|fold| fold.of(&operands[0]) == *part)?;
                // A field that is not there is some value of its type.
                let is_there = operands[0].evaluate(&[]).is_some();
                fold.definition(&if is_there { operands[0].clone() } else { Term::zero(operands[0].sort()) })
                    .map(|part| unfolded(&part))
            }
            _ => None,
        })
    }

    /// A tree, its keys from the top down, and its height.
    fn tree(rng: &mut Rng, datatype: &Datatype, depth: u32) -> (Term, Vec<i128>, i128) {
        let Some(node) = datatype.constructors().nth(1).filter(|_| depth > 0 && rng.u8(..4) > 0) else {
            return (datatype.base().apply(Vec::new()), Vec::new(), 0);
        };
        let (key, [left, right]) = (rng.i128(-9..9), [(); 2].map(|()| tree(rng, datatype, depth - 1)));
        (
            node.apply(vec![left.0, Term::int(key), right.0]),
            [vec![key], left.1, right.1].concat(),
            1 + left.2.max(right.2),
        )
    }

    #[test]
    fn folds_are_what_their_names_say_and_the_axioms_hold_of_them() {
        let text =
            "(declare-datatype T ((leaf) (node (left T) (key Int) (right T)))) (declare-rel p (T)) (rule (p leaf))";
        let datatype = tensorproof_smtlib::read_horn(text).unwrap().datatypes().remove(0);
        let (rng, folds) = (&mut Rng::with_seed(1), FOLDS.map(|fold| (fold, Sort::Data(datatype.clone()))));
        for _ in 0..30 {
            let (value, keys, height) = tree(rng, &datatype, 3);
            let [first, least, greatest] =
                [keys.first(), keys.iter().min(), keys.iter().max()].map(|key| *key.unwrap_or(&0));
            let expected = [keys.len() as i128, keys.iter().sum(), first, least, greatest, height];
            assert_eq!(
                FOLDS.map(|fold| unfolded(&fold.of(&value)).evaluate(&[])),
                expected.map(|n| Some(Value::Int(n)))
            );
            assert_eq!(unfolded(&Term::and(axioms(&folds, &value))).holds(&[]), Some(true), "{value}");
        }
    }
}
