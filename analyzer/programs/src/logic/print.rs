//! Terms in ACSL's syntax.

use std::fmt;

use tensorproof_c_ir::Math;

use super::{Node, Number, Op, Polynomial, Term};

/// Writes a subterm in its own way, given the printer for its parts. `Some(None)` means that it has no ACSL form.
pub type Namer<'a> = dyn Fn(Term, &dyn Fn(Term) -> Option<String>) -> Option<Option<String>> + 'a;

const LONGEST: usize = 600;

/// `None` where a part has no form in ACSL, or the text would be too long to read.
pub fn acsl(term: Term, namer: &Namer) -> Option<String> {
    Printer { namer, longest: LONGEST }.print(term)
}

struct Printer<'a> {
    namer: &'a Namer<'a>,
    longest: usize,
}

impl Printer<'_> {
    fn print(&self, term: Term) -> Option<String> {
        let text = match (self.namer)(term, &|part| self.print(part)) {
            Some(named) => named?,
            None => match &*term.node() {
                Node::Sum(polynomial) => self.sum(polynomial.parts())?,
                Node::Apply(op, operands) => self.application(*op, operands)?,
            },
        };
        (text.len() <= self.longest).then_some(text)
    }

    fn operand(&self, term: Term) -> Option<String> {
        let is_loose = match term.op() {
            None => term.as_number().is_none(),
            Some(op) => matches!(op, Op::And | Op::Or | Op::Forall(_)),
        };
        self.print(term).map(|text| if is_loose { format!("({text})") } else { text })
    }

    fn sum(&self, parts: &[(Vec<Term>, Number)]) -> Option<String> {
        let mut ordered: Vec<_> = parts.iter().collect();
        ordered.sort_by_key(|(atoms, coefficient)| (coefficient.is_negative(), std::cmp::Reverse(atoms.len())));
        let mut text = String::new();
        for (atoms, coefficient) in ordered {
            text += match (text.is_empty(), coefficient.is_negative()) {
                (true, negative) => ["", "-"][usize::from(negative)],
                (false, negative) => [" + ", " - "][usize::from(negative)],
            };
            let is_finite = coefficient.abs().float_above().is_finite() || self.longest > LONGEST;
            let size = (coefficient.abs() != Number::ONE || atoms.is_empty())
                .then(|| is_finite.then(|| coefficient.abs().to_string()));
            let factors = size.into_iter().chain(atoms.iter().rev().map(|atom| self.print(*atom)));
            text += &factors.collect::<Option<Vec<_>>>()?.join(" * ");
        }
        Some(if text.is_empty() { "0".into() } else { text })
    }

    fn relation(&self, side: Term, mut sign: &str) -> Option<String> {
        let mut side = side.polynomial();
        if sign == "<=" && side.constant() == (-1).into() && side.atoms().all(|atom| atom.sort() == super::Sort::Int) {
            (side, sign) = (Polynomial::new(side.varying().to_vec()), "<");
        }
        let is_one_sided = side.varying().iter().all(|(_, coefficient)| !coefficient.is_negative());
        let (left, right): (Vec<_>, Vec<_>) = side
            .parts()
            .iter()
            .cloned()
            .partition(|(atoms, coefficient)| coefficient.is_negative() || (atoms.is_empty() && is_one_sided));
        let (left, right) = (self.sum(Polynomial::new(left).scaled(&(-1).into()).parts())?, self.sum(&right)?);
        Some(if sign.starts_with('<') { format!("{left} {sign} {right}") } else { format!("{right} {sign} {left}") })
    }

    fn application(&self, op: Op, operands: &[Term]) -> Option<String> {
        let list = |terms: &[Term], between: &str| {
            Some(terms.iter().map(|term| self.operand(*term)).collect::<Option<Vec<_>>>()?.join(between))
        };
        Some(match (op, operands) {
            (Op::Symbol(symbol), []) => symbol.name().to_string(),
            (Op::Symbol(symbol), _) => format!("{}({})", symbol.name(), list(operands, ", ")?),
            (Op::Bound(height, position, _), _) => variable_name(height, position),
            (Op::Ite, [test, a, b]) => {
                format!("({} ? {} : {})", self.operand(*test)?, self.print(*a)?, self.print(*b)?)
            }
            (Op::Quotient, _) => format!("({})", list(operands, " / ")?),
            (Op::Ratio, [a]) => format!("(1.0 / {})", self.operand(*a)?),
            (Op::Floor, [a]) => format!("\\floor({})", self.print(*a)?),
            (Op::Math(math), _) if math != Math::Fma => format!("\\{}({})", math.name(), list(operands, ", ")?),
            (Op::Fold(height), [initial, count, step]) if initial.as_int() == Some(0) => {
                let accumulator = Term::raw(Op::Bound(height, 1, step.sort()), Vec::new());
                let increment = Some(*step - accumulator).filter(|increment| !increment.mentions(&[accumulator]))?;
                let (last, name) = (self.print(*count - 1)?, variable_name(height, 0));
                format!("\\sum(0, {last}, \\lambda integer {name}; {})", self.print(increment)?)
            }
            (Op::Forall(_), [body, variables @ ..]) => {
                let mut cases = body.operands_of(Op::Or).unwrap_or_else(|| vec![*body]);
                let conclusion = self.print(cases.pop()?)?;
                let premise = if cases.is_empty() { String::new() } else { self.print(!Term::any(cases))? + " ==> " };
                format!("\\forall integer {}; {premise}{conclusion}", list(variables, ", ")?)
            }
            (Op::And, []) => "\\true".into(),
            (Op::Or, []) => "\\false".into(),
            (Op::And, _) => list(operands, " && ")?,
            (Op::Or, _) => list(operands, " || ")?,
            (Op::NonNegative, [side]) => self.relation(*side, "<=")?,
            (Op::Zero, [side]) => self.relation(*side, "==")?,
            (Op::Not, [inner]) => match inner.op() {
                Some(Op::NonNegative) => self.relation(-inner.children()[0], "<")?,
                Some(Op::Zero) => self.relation(inner.children()[0], "!=")?,
                _ => format!("!({})", self.print(*inner)?),
            },
            _ => return None,
        })
    }
}

/// C programs do not end their own names in this way.
fn variable_name(height: u32, position: u32) -> String {
    format!("{}{height}_", char::from(b'p' + (position % 10) as u8))
}

impl fmt::Debug for Term {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let namer: &Namer = &|term, _| match &*term.node() {
            Node::Apply(Op::Symbol(symbol), operands) if operands.is_empty() => {
                Some(Some(format!("{}#{}", symbol.name(), term.number())))
            }
            Node::Apply(op @ (Op::Float(..) | Op::Fold(_) | Op::Bitwise(_)), operands) => {
                Some(Some(format!("{op:?}{operands:?}")))
            }
            _ => None,
        };
        f.write_str(Printer { namer, longest: 8 * LONGEST }.print(*self).as_deref().unwrap_or("..."))
    }
}
