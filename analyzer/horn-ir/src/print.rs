//! Terms as SMT-LIB text.

use std::fmt::{self, Display, Formatter};

use super::{Kind, Op, Quantifier, Sort, Term};

/// A term together with the names of its parts.
pub struct Printed<'a> {
    term: &'a Term,
    name: &'a dyn Fn(&Term) -> Option<String>,
}

impl Term {
    /// `name` may name any subterm; of a call it names the function. A variable `n` without a name is `xn`.
    pub fn printed<'a>(&'a self, name: &'a dyn Fn(&Term) -> Option<String>) -> Printed<'a> {
        Printed { term: self, name }
    }
}

/// The name, between bars if it needs them. The two characters that bars cannot hold become `_`.
pub fn symbol(name: &str) -> String {
    const RESERVED: [&str; 8] = ["_", "!", "as", "let", "exists", "forall", "match", "par"];
    let plain = |c: char| c.is_ascii_alphanumeric() || "~!@$%^&*_-+=<>.?/".contains(c);
    let starts_well = name.trim_start_matches('-').starts_with(|c: char| !c.is_ascii_digit());
    if starts_well && name.chars().all(plain) && !RESERVED.contains(&name) {
        name.to_owned()
    } else {
        format!("|{}|", name.replace(['|', '\\'], "_"))
    }
}

impl Display for Printed<'_> {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let list = |f: &mut Formatter, head: &dyn Display, operands: &[Term]| {
            write!(f, "({head}")?;
            operands.iter().try_for_each(|operand| write!(f, " {}", operand.printed(self.name)))?;
            f.write_str(")")
        };
        match (self.term.kind(), (self.name)(self.term)) {
            (Kind::Apply(Op::Call(function), operands), name) => {
                let name = name.unwrap_or_else(|| symbol(&function.name));
                if operands.is_empty() { f.write_str(&name) } else { list(f, &name, operands) }
            }
            (_, Some(name)) => f.write_str(&name),
            (Kind::Bool(value), _) => write!(f, "{value}"),
            (Kind::Int(value @ ..0), _) => write!(f, "(- {})", value.unsigned_abs()),
            (Kind::Int(value), _) => write!(f, "{value}"),
            (Kind::Variable(id), _) => write!(f, "x{id}"),
            (Kind::Apply(Op::Mul, operands), _) if operands.len() == 2 && operands[0].as_int() == Some(-1) => {
                list(f, &"-", &operands[1..])
            }
            (Kind::Apply(Op::Filled(_), element), _) => {
                list(f, &format_args!("(as const {})", self.term.sort()), element)
            }
            (Kind::Apply(op, operands), _) => list(f, &spelling(op), operands),
            (Kind::Quantified(quantifier, bound, body), _) => {
                let declare = |variable: &Term| format!("({} {})", variable.printed(self.name), variable.sort());
                let word = if *quantifier == Quantifier::Forall { "forall" } else { "exists" };
                let bound: Vec<_> = bound.iter().map(declare).collect();
                write!(f, "({word} ({}) {})", bound.join(" "), body.printed(self.name))
            }
        }
    }
}

fn spelling(op: &Op) -> &str {
    match op {
        Op::Not => "not",
        Op::And => "and",
        Op::Or => "or",
        Op::Ite => "ite",
        Op::Eq => "=",
        Op::Le => "<=",
        Op::Lt => "<",
        Op::Add => "+",
        Op::Mul => "*",
        Op::Div => "div",
        Op::Mod => "mod",
        Op::RealDiv => "/",
        Op::ToReal => "to_real",
        Op::ToInt => "to_int",
        Op::Select => "select",
        Op::Store => "store",
        Op::Filled(_) => "const",
        Op::Call(function) => &function.name,
    }
}

impl Display for Term {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        self.printed(&|_| None).fmt(f)
    }
}

impl fmt::Debug for Term {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        Display::fmt(self, f)
    }
}

impl Display for Sort {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        match self {
            Self::Bool => f.write_str("Bool"),
            Self::Int => f.write_str("Int"),
            Self::Real => f.write_str("Real"),
            Self::Array(parts) => write!(f, "(Array {} {})", parts.0, parts.1),
        }
    }
}
