//! Model-based projection, after Komuravelli, Gurfinkel and Chaki, "SMT-based model checking for recursive programs".
//!
//! The result holds in the model, and each of its solutions extends to one of the formula. Where no rule applies,
//! a variable is replaced by its value, which keeps both promises.

use tensorproof_domains::gcd;
use tensorproof_horn_ir::{Kind, Op, Sort, Term, Value};

use super::literal::{Literal, cube};
use crate::implicant::Implicant;
use crate::polynomial::Polynomial;
use crate::sample::State;

/// A cube over the variables `kept`, which become the variables from zero on.
pub(super) fn project(formula: &Term, model: State, kept: &[Term]) -> Option<Vec<Literal>> {
    let literals = Implicant::of(formula, &model)?;
    let mut pending = Term::and(literals.iter().cloned()).free_variables();
    pending.retain(|variable| !kept.contains(variable));
    let mut projection = Projection { literals: literals.iter().map(Literal::of).collect(), model, pending };
    projection.run()?;
    let position = |id| kept.iter().position(|variable| variable.as_variable() == Some(id));
    let renamed = |id| position(id).map(|new| Term::variable(new, kept[new].sort().clone()));
    Some(cube(projection.literals.iter().map(|literal| Literal::of(&literal.term().substitute(&renamed))).collect()))
}

struct Projection {
    literals: Vec<Literal>,
    model: State,
    /// The variables that must still go.
    pending: Vec<Term>,
}

impl Projection {
    fn run(&mut self) -> Option<()> {
        while !self.pending.is_empty() {
            // What an equation defines goes first, because that loses nothing. Arrays leave integers behind.
            let defined = (0..self.pending.len()).find_map(|n| Some((n, self.definition(&self.pending[n])?)));
            let next = defined
                .as_ref()
                .map(|entry| entry.0)
                .or(self.pending.iter().position(|entry| *entry.sort() != Sort::Int));
            let variable = self.pending.remove(next.unwrap_or(self.pending.len() - 1));
            match (defined, variable.sort()) {
                (Some((_, value)), _) => self.replace(&variable, &value)?,
                (None, Sort::Int) => self.integer(&variable)?,
                (None, Sort::Array(_)) => self.array(&variable)?,
                (None, _) => self.fix(&variable)?,
            }
        }
        Some(())
    }

    fn definition(&self, variable: &Term) -> Option<Term> {
        self.literals.iter().find_map(|literal| match literal {
            Literal::Zero(sum) if matches!(sum.coefficient(variable), Some(1 | -1)) => sum.solve(variable),
            Literal::Other(term) => {
                let [a, b] = term.operands_of(&Op::Eq)? else { return None };
                let defines = |(side, value): &(&Term, &Term)| *side == variable && !value.any(|part| part == variable);
                [(a, b), (b, a)].into_iter().find(defines).map(|(_, value)| value.clone())
            }
            _ => None,
        })
    }

    fn take(&mut self, variable: &Term) -> Vec<Literal> {
        self.literals.extract_if(.., |literal| literal.mentions(variable)).collect()
    }

    fn add(&mut self, formula: &Term) -> Option<()> {
        let literals = Implicant::of(formula, &self.model)?;
        self.literals.extend(literals.iter().map(Literal::of).filter(|literal| !literal.is_true()));
        Some(())
    }

    /// Puts a term of the same value in the place of `old`, in the literals that mention `variable`.
    fn rewrite(&mut self, variable: &Term, old: &Term, new: &Term) -> Option<()> {
        let rewritten = |literal: &Literal| literal.term().rewrite(&mut |part| (part == old).then(|| new.clone()));
        self.take(variable).iter().try_for_each(|literal| self.add(&rewritten(literal)))
    }

    fn replace(&mut self, variable: &Term, value: &Term) -> Option<()> {
        self.rewrite(variable, variable, value)
    }

    fn fix(&mut self, variable: &Term) -> Option<()> {
        self.replace(variable, &self.value(variable)?.term(variable.sort()))
    }

    fn value(&self, term: &Term) -> Option<Value> {
        term.evaluate(&self.model)
    }

    /// A new variable, which must go too, with the value of the term.
    fn name(&mut self, term: &Term) -> Option<Term> {
        let variable = Term::variable(self.model.len(), term.sort().clone());
        self.model.push(Some(self.value(term)?));
        self.pending.push(variable.clone());
        Some(variable)
    }

    fn find(&self, variable: &Term, test: impl Fn(&Term) -> bool) -> Option<Term> {
        let mut found = None;
        for literal in self.literals.iter().filter(|literal| literal.mentions(variable)) {
            literal.term().walk(&mut |part| {
                found = found.take().or_else(|| test(part).then(|| part.clone()));
                found.is_none()
            });
        }
        found
    }

    fn array(&mut self, array: &Term) -> Option<()> {
        let inside = |term: &Term| term.any(|part| part == array);
        let mut apart = Vec::new();
        for literal in self.take(array) {
            match literal.term().kind() {
                Kind::Apply(Op::Eq, sides)
                    if sides[0].sort() == array.sort() && inside(&sides[0]) != inside(&sides[1]) =>
                {
                    let stored = usize::from(inside(&sides[1]));
                    self.unstore(&sides[stored], &sides[1 - stored])?;
                }
                Kind::Apply(Op::Not, inner)
                    if inner[0].operands_of(&Op::Eq).is_some_and(|sides| sides.contains(array)) =>
                {
                    apart.push(literal)
                }
                _ => self.literals.push(literal),
            }
        }
        let is_other_use = |part: &Term| {
            part.children()
                .iter()
                .skip(usize::from(part.operands_of(&Op::Select).is_some()))
                .any(|child| child == array)
        };
        if self.find(array, is_other_use).is_some() {
            self.literals.extend(apart);
            return if let Some(value) = self.definition(array) {
                self.replace(array, &value)
            } else {
                self.fix(array)
            };
        }
        // It is only read, so it can be kept apart from other arrays at an index that nothing reads.
        let is_read =
            |part: &Term| matches!(part.operands_of(&Op::Select), Some([read, at]) if read == array && !inside(at));
        let mut cells: Vec<(Term, Term)> = Vec::new();
        while let Some(read) = self.find(array, is_read) {
            let index = &read.children()[1];
            let same = cells.iter().find(|(other, _)| self.value(other) == self.value(index)).cloned();
            let cell = if let Some((other, cell)) = same {
                self.add(&index.equals(&other)).map(|()| cell)?
            } else {
                cells.iter().try_for_each(|(other, _)| self.add(&!index.equals(other)))?;
                cells.push((index.clone(), self.name(&read)?));
                cells[cells.len() - 1].1.clone()
            };
            self.rewrite(array, &read, &cell)?;
        }
        Some(())
    }

    /// Adds that the arrays are equal, as an equation for the one under the stores of the first.
    fn unstore(&mut self, stored: &Term, other: &Term) -> Option<()> {
        let Some([older, index, value]) = stored.operands_of(&Op::Store) else {
            return self.add(&stored.equals(other));
        };
        self.add(&other.select(index).equals(value))?;
        let overwritten = self.name(&older.select(index))?;
        self.unstore(older, &other.store(index, &overwritten))
    }

    fn integer(&mut self, x: &Term) -> Option<()> {
        let coefficient = |literal: &Literal| literal.sum()?.coefficient(x);
        let is_hidden = |literal: &Literal| literal.mentions(x) && coefficient(literal).is_none();
        let divides_x = |part: &Term| match part.kind() {
            Kind::Apply(Op::Div | Op::Mod, operands) => {
                operands[1].as_int() > Some(0) && operands[0].any(|inner| inner == x)
            }
            _ => false,
        };
        let unknowns = |literal: &Literal| {
            literal
                .sum()
                .into_iter()
                .flat_map(|sum| sum.monomials())
                .flat_map(|factor| factor.0)
                .find(|factor| divides_x(factor))
                .cloned()
        };
        while let Some(division) = self.literals.iter().find_map(unknowns) {
            let (dividend, divisor) = (&division.children()[0], &division.children()[1]);
            let quotient = self.name(&dividend.div_euclid(divisor))?;
            let rest = dividend.clone() - divisor.clone() * quotient.clone();
            self.rewrite(x, &division, if division.operands_of(&Op::Div).is_some() { &quotient } else { &rest })?;
            self.add(&Term::and([Term::int(0).at_most(&rest), rest.below(divisor)]))?;
        }
        if self.literals.iter().any(is_hidden) {
            let is_tight = |sum: &&Polynomial| {
                matches!(sum.coefficient(x), Some(1 | -1)) && self.value(&sum.to_term()) == Some(Value::Int(0))
            };
            let bound = self.literals.iter().filter_map(Literal::sum).find(is_tight).and_then(|sum| sum.solve(x));
            return if let Some(bound) = bound { self.replace(x, &bound) } else { self.fix(x) };
        }
        let about = self.take(x);
        if let Some(others) = self.eliminate(x, &about) {
            self.literals.extend(others.into_iter().map(Literal::reduced).filter(|literal| !literal.is_true()));
            return Some(());
        }
        self.literals.extend(about);
        self.fix(x)
    }

    /// Cooper's method, in the one case that the model picks. `x` is linear in each literal.
    fn eliminate(&self, x: &Term, about: &[Literal]) -> Option<Vec<Literal>> {
        let factor = |sum: &Polynomial| sum.coefficient(x).unwrap_or(0);
        let number = |sum: &Polynomial| self.value(&sum.to_term())?.as_int();
        let (mut period, mut equation, mut lower, mut upper) = (1i128, None, Vec::new(), Vec::new());
        for literal in about {
            match literal {
                Literal::Multiple(_, modulus) => period = period.checked_mul(modulus / gcd(period, *modulus))?,
                Literal::Zero(sum) => equation = Some(sum.clone()),
                Literal::AtMostZero(sum) => if factor(sum) < 0 { &mut lower } else { &mut upper }.push(sum),
                Literal::Other(_) => return None,
            }
        }
        let equation = match equation {
            Some(equation) => equation,
            None if period == 1 && (lower.is_empty() || upper.is_empty()) => return Some(Vec::new()),
            None if lower.is_empty() && upper.is_empty() => {
                Polynomial::unknown(x.clone()).with_constant(-self.value(x)?.as_int()?.rem_euclid(period))
            }
            // `x` moves by whole periods toward its nearest bound on one side, until it can go no further.
            None => {
                let side =
                    if lower.is_empty() || !upper.is_empty() && upper.len() < lower.len() { upper } else { lower };
                let room = |sum: &'_ Polynomial| Some(number(sum)?.checked_neg()? / factor(sum).abs());
                let (_, nearest) =
                    side.iter().map(|sum| Some((room(sum)?, sum))).collect::<Option<Vec<_>>>()?.into_iter().min()?;
                let slack = -number(nearest)? % factor(nearest).abs().checked_mul(period)?;
                (*nearest).clone().with_constant(nearest.constant_term().checked_add(slack)?)
            }
        };
        let (scale, sign) = (factor(&equation).abs(), factor(&equation).signum());
        let without = |sum: &Polynomial| Polynomial::combination(&[(scale, sum), (-sign * factor(sum), &equation)]);
        let substituted = about.iter().map(|literal| match literal {
            Literal::Multiple(sum, modulus) => Some(Literal::Multiple(without(sum)?, modulus.checked_mul(scale)?)),
            Literal::Zero(sum) => without(sum).map(Literal::Zero),
            _ => without(literal.sum()?).map(Literal::AtMostZero),
        });
        substituted.chain([Some(Literal::Multiple(equation.clone(), scale))]).collect()
    }
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use super::*;
    use crate::pdr::literal::conjunction;

    #[test]
    fn a_projection_holds_in_the_model_and_each_solution_extends() {
        let [x, y, z] = [0, 1, 2].map(|id| Term::variable(id, Sort::Int));
        let (rng, mut projected) = (&mut Rng::with_seed(1), 0);
        let point = |values: &[i128]| values.iter().map(|&value| Some(Value::Int(value))).collect::<State>();
        for _ in 0..1500 {
            let mut atom = |_| {
                let sum = [&x, &y, &z]
                    .iter()
                    .fold(Term::int(rng.i128(-3..=3)), |sum, v| sum + Term::int(rng.i128(-2..=2)) * (*v).clone());
                match rng.u8(..8) {
                    0 => sum.equals(&Term::int(0)),
                    1 => !sum.equals(&Term::int(0)),
                    2 => sum.rem_euclid(&Term::int(3)).equals(&Term::int(1)),
                    3 => sum.div_euclid(&Term::int(2)).below(&y),
                    4 => x.below(&z).ite(&sum, &z).at_most(&y),
                    _ => sum.at_most(&Term::int(0)),
                }
            };
            let formula = Term::and((0..3).map(&mut atom).collect::<Vec<_>>());
            let model = point(&[(); 3].map(|()| rng.i128(-3..=3)));
            if formula.holds(&model) != Some(true) {
                continue;
            }
            let cube = conjunction(&project(&formula, model.clone(), &[x.clone(), y.clone()]).unwrap());
            assert_eq!(cube.holds(&model[..2]), Some(true), "{formula} gave {cube}");
            for (a, b) in (-3..=3).flat_map(|a| (-3..=3).map(move |b| (a, b))) {
                let extends = || (-40..=40).any(|c| formula.holds(&point(&[a, b, c])) == Some(true));
                assert!(cube.holds(&point(&[a, b])) == Some(false) || extends(), "{formula} gave {cube}");
            }
            projected += 1;
        }
        assert!(projected > 100, "{projected}");
    }

    #[test]
    fn an_array_that_is_an_index_is_replaced_by_its_value() {
        let array = Sort::array(Sort::Int, Sort::Int);
        let (map, key) = (Term::variable(0, Sort::array(array.clone(), Sort::Int)), Term::variable(1, array));
        let model = vec![Some(Value::filled(Value::Int(0))); 2];
        let cube = project(&map.select(&key).at_most(&Term::int(1)), model, std::slice::from_ref(&map)).unwrap();
        assert_eq!(conjunction(&cube).free_variables(), [map]);
    }

    #[test]
    fn an_array_under_a_store_leaves_what_was_stored() {
        let array = Sort::array(Sort::Int, Sort::Int);
        let (a, i, old) = (Term::variable(0, array.clone()), Term::variable(1, Sort::Int), Term::variable(2, array));
        let formula = Term::and([old.store(&i, &Term::int(0)).equals(&a), i.below(&old.select(&i))]);
        let zeros = Value::filled(Value::Int(0));
        let before = a.store(&Term::int(3), &Term::int(9)).evaluate(&[Some(zeros.clone())]);
        let cube = project(&formula, vec![Some(zeros), Some(Value::Int(3)), before], &[a, i]).unwrap();
        assert_eq!(conjunction(&cube).to_string(), "(and (<= 0 (select x0 x1)) (<= (select x0 x1) 0))");
    }
}
