//! Sizes and conditions in Python's syntax, which contracts read back.

use std::fmt::{self, Display, Formatter};

use super::{Atom, Cond, Size, Term};

impl Display for Size {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        if self.is_lost() {
            return f.write_str("?");
        }
        if let Some(text) = factored(self) {
            return f.write_str(&text);
        }
        let (added, subtracted): (Vec<_>, Vec<_>) = self.terms().iter().partition(|term| term.coefficient > 0);
        let mut summands: Vec<_> = added.iter().chain(&subtracted).map(|t| (t.coefficient < 0, magnitude(t))).collect();
        match self.constant_term() {
            0 if !summands.is_empty() => {}
            constant if constant >= 0 && added.is_empty() => summands.insert(0, (false, constant.to_string())),
            constant => summands.push((constant < 0, constant.abs().to_string())),
        }
        for (position, (negative, text)) in summands.iter().enumerate() {
            match (position, negative) {
                (0, false) => write!(f, "{text}"),
                (0, true) if text.contains("//") => write!(f, "-({text})"),
                (0, true) => write!(f, "-{text}"),
                (_, false) => write!(f, " + {text}"),
                (_, true) => write!(f, " - {text}"),
            }?;
        }
        Ok(())
    }
}

/// Such as `120 * (h - 6) * (w - 6)`, for a product of sums that was multiplied out.
fn factored(size: &Size) -> Option<String> {
    let longest = size.terms().iter().max_by_key(|term| term.factors.len())?;
    if size.terms().len() < 3 || longest.factors.len() < 2 {
        return None;
    }
    // In such a product, the term that lacks only one factor shows the constant beside that factor.
    let sums: Vec<Size> = (0..longest.factors.len())
        .map(|at| {
            let rest = || longest.factors[..at].iter().chain(&longest.factors[at + 1..]);
            let lacking = size.terms().iter().find(|term| term.factors.iter().eq(rest()));
            Size::from(longest.factors[at].clone()) + lacking.map_or(0, |term| term.coefficient / longest.coefficient)
        })
        .collect();
    let scale = (longest.coefficient != 1).then(|| longest.coefficient.to_string());
    (longest.coefficient > 0 && Size::product(&sums) * longest.coefficient == *size)
        .then(|| scale.into_iter().chain(sums.iter().map(operand)).collect::<Vec<_>>().join(" * "))
}

fn magnitude(term: &Term) -> String {
    let scale = (term.coefficient.abs() != 1).then(|| term.coefficient.abs().to_string());
    let alone = scale.is_none() && term.factors.len() == 1;
    let factors = term.factors.iter().map(|atom| match atom {
        Atom::Symbol(symbol) => symbol.to_string(),
        Atom::Floor(a, b) if alone => format!("{} // {}", operand(a), operand(b)),
        Atom::Floor(a, b) => format!("({} // {})", operand(a), operand(b)),
        Atom::Min(a, b) => format!("min({a}, {b})"),
        Atom::Max(a, b) => format!("max({a}, {b})"),
    });
    scale.into_iter().chain(factors).collect::<Vec<_>>().join(" * ")
}

fn operand(size: &Size) -> String {
    let simple = size.as_constant() >= Some(0) || size.as_atom().is_some_and(|atom| !matches!(atom, Atom::Floor(..)));
    if simple { size.to_string() } else { format!("({size})") }
}

impl Display for Cond {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let joined = |parts: &[Cond], word: &str| {
            let nested = |part: &Cond| matches!(part, Cond::All(_) | Cond::Any(_));
            let texts = parts.iter().map(|part| if nested(part) { format!("({part})") } else { part.to_string() });
            texts.collect::<Vec<_>>().join(word)
        };
        match self {
            Self::Constant(value) => f.write_str(if *value { "0 == 0" } else { "0 == 1" }),
            Self::NonNegative(size) => comparison(f, size, ">=", "<="),
            Self::Zero(size) => equation(f, size, "=="),
            Self::NonZero(size) => equation(f, size, "!="),
            Self::All(parts) => f.write_str(&joined(parts, " and ")),
            Self::Any(parts) => f.write_str(&joined(parts, " or ")),
        }
    }
}

fn equation(f: &mut Formatter, size: &Size, sign: &str) -> fmt::Result {
    let remainder = size.terms().iter().flat_map(|term| &term.factors).find_map(|atom| {
        let Atom::Floor(a, b) = atom else { return None };
        let remainder = a - b * Size::from(atom.clone());
        let value = (&remainder - size).as_constant().or((&remainder + size).as_constant())?;
        // (x + 1) % 2 == 0 reads better as x % 2 == 1.
        Some(match b.as_constant() {
            Some(by) if (0..by).contains(&value) => {
                (a - a.constant_term(), b, (value - a.constant_term()).rem_euclid(by))
            }
            _ => (a.clone(), b, value),
        })
    });
    match remainder {
        Some((a, b, value)) => write!(f, "{} % {} {sign} {value}", operand(&a), operand(b)),
        None => comparison(f, size, sign, sign),
    }
}

/// Writes `size sign 0` with the subtracted terms and the constant on the other side.
fn comparison(f: &mut Formatter, size: &Size, sign: &str, mirrored: &str) -> fmt::Result {
    let added = Size::from_terms(size.terms().iter().filter(|term| term.coefficient > 0).cloned().collect(), 0);
    if added == Size::ZERO && !size.is_lost() {
        write!(f, "{} {mirrored} {}", -size + size.constant_term(), size.constant_term())
    } else {
        write!(f, "{added} {sign} {}", &added - size)
    }
}

impl fmt::Debug for Size {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        Display::fmt(self, f)
    }
}

impl fmt::Debug for Cond {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        Display::fmt(self, f)
    }
}
