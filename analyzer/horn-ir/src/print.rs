//! Terms as SMT-LIB text.

use std::borrow::Cow;
use std::fmt::{self, Display, Formatter};

use num_bigint::BigInt;

use super::{Constructor, Datatype, Kind, Op, Quantifier, Sort, Term};

/// A term together with the names of its parts.
pub struct Printed<'a> {
    term: &'a Term,
    name: &'a dyn Fn(&Term) -> Option<String>,
    names: Names,
}

/// How data types, their constructors and their fields are called.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Names {
    AsWritten,
    /// By their numbers, so that no text of the input is passed on.
    Numbered,
}

impl Names {
    pub fn sort(self, sort: &Sort) -> String {
        match sort {
            Sort::Bool => "Bool".to_owned(),
            Sort::Int => "Int".to_owned(),
            Sort::Real => "Real".to_owned(),
            Sort::Array(parts) => format!("(Array {} {})", self.sort(&parts.0), self.sort(&parts.1)),
            Sort::BitVector(width) => format!("(_ BitVec {width})"),
            Sort::Data(datatype) => self.datatype(datatype),
        }
    }

    pub fn datatype(self, datatype: &Datatype) -> String {
        if self == Self::Numbered { format!("d{}", datatype.number()) } else { symbol(datatype.name()) }
    }

    pub fn constructor(self, constructor: &Constructor) -> String {
        match self {
            Self::AsWritten => symbol(constructor.name()),
            Self::Numbered => format!("d{}c{}", constructor.datatype.number(), constructor.position),
        }
    }

    pub fn field(self, constructor: &Constructor, field: usize) -> String {
        match self {
            Self::AsWritten => symbol(constructor.field_name(field)),
            Self::Numbered => format!("{}f{field}", self.constructor(constructor)),
        }
    }
}

impl Printed<'_> {
    pub fn with(self, names: Names) -> Self {
        Self { names, ..self }
    }
}

impl Term {
    /// `name` may name any subterm; of a call it names the function. A variable `n` without a name is `xn`.
    pub fn printed<'a>(&'a self, name: &'a dyn Fn(&Term) -> Option<String>) -> Printed<'a> {
        Printed { term: self, name, names: Names::AsWritten }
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
            if operands.is_empty() {
                return head.fmt(f);
            }
            write!(f, "({head}")?;
            operands.iter().try_for_each(|operand| write!(f, " {}", Printed { term: operand, ..*self }))?;
            f.write_str(")")
        };
        match (self.term.kind(), (self.name)(self.term)) {
            (Kind::Apply(Op::Call(function), operands), name) => {
                list(f, &name.unwrap_or_else(|| symbol(&function.name)), operands)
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
                list(f, &format_args!("(as const {})", self.names.sort(self.term.sort())), element)
            }
            (Kind::Apply(op, operands), _) => list(f, &spelling(op, self.names), operands),
            (Kind::Quantified(quantifier, bound, body), _) => {
                let declare =
                    |variable: &Term| format!("({} {})", variable.printed(self.name), self.names.sort(variable.sort()));
                let word = if *quantifier == Quantifier::Forall { "forall" } else { "exists" };
                let bound: Vec<_> = bound.iter().map(declare).collect();
                write!(f, "({word} ({}) {})", bound.join(" "), Printed { term: body, ..*self })
            }
        }
    }
}

fn spelling(op: &Op, names: Names) -> Cow<'_, str> {
    Cow::Borrowed(match op {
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
        Op::Numeral(value) if **value < BigInt::ZERO => return format!("(- {})", value.magnitude()).into(),
        Op::Numeral(value) => return value.to_string().into(),
        Op::Bits(op) => return op.to_string().into(),
        Op::Construct(constructor) => return names.constructor(constructor).into(),
        Op::Is(constructor) => return format!("(_ is {})", names.constructor(constructor)).into(),
        Op::Field(constructor, field) => return names.field(constructor, *field).into(),
    })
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
        f.write_str(&Names::AsWritten.sort(self))
    }
}
