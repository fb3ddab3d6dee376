//! C's types, literals, names and layout.

use tensorproof_ir::{DType, Scalar, encoding};

use crate::{Refusal, Result};

pub const HEAD: &str = "/* Written by tensorproof emit. */\n";
const WIDTH: usize = 110;

pub fn c_type(dtype: DType) -> Result<String> {
    match dtype {
        DType::F32 => Ok("float".into()),
        DType::F64 => Ok("double".into()),
        DType::F16 | DType::BF16 => Ok("uint16_t".into()),
        DType::Bool => Ok("uint8_t".into()),
        _ if dtype.is_integer() && dtype.bits() >= 8 => Ok(format!("{dtype}_t")),
        _ => Err(Refusal::new(format!("C99 has no type for {dtype}"))),
    }
}

/// Whether it is a 16-bit float, which C99 lacks, and which is held as its bits.
pub fn is_half(dtype: DType) -> bool {
    matches!(dtype, DType::F16 | DType::BF16)
}

/// What ends the literals and libm's functions of a float type.
pub fn float_suffix(dtype: DType) -> &'static str {
    if dtype == DType::F32 { "f" } else { "" }
}

/// The last finite number of a float type.
pub fn greatest(dtype: DType) -> f64 {
    dtype.format().map_or(f64::MAX, |format| format.largest)
}

/// Floats are written with every digit, so that C and ACSL's reals read the same number.
pub fn literal(dtype: DType, value: Scalar, suffixed: bool) -> String {
    let suffix = float_suffix(dtype);
    let signed = |negative: bool, text: String| if negative { format!("(-{text})") } else { text };
    match value {
        _ if is_half(dtype) => format!("{:#06x}", encoding::encode(dtype, value)),
        Scalar::Int(value) if value == i64::MIN.into() => "INT64_MIN".into(),
        Scalar::Int(value) if value > i64::MAX.into() => format!("{value}u"),
        Scalar::Int(value) => signed(value < 0, value.abs().to_string()),
        Scalar::Float(value) => signed(
            value.is_sign_negative(),
            match value.abs() {
                magnitude if magnitude.is_nan() => "NAN".into(),
                f64::INFINITY => "INFINITY".into(),
                magnitude if magnitude == greatest(dtype) && suffixed => {
                    if dtype == DType::F32 { "FLT_MAX" } else { "DBL_MAX" }.into()
                }
                magnitude => {
                    let digits = format!("{magnitude:.1074}");
                    let digits = digits.trim_end_matches('0');
                    format!(
                        "{digits}{}{}",
                        if digits.ends_with('.') { "0" } else { "" },
                        if suffixed { suffix } else { "" }
                    )
                }
            },
        ),
    }
}

/// Hands out identifiers for names from the model. The prefix keeps them apart from C's and ACSL's own.
/// They differ in upper case too, since macros are named after them.
#[derive(Default)]
pub struct Identifiers(Vec<String>);

impl Identifiers {
    pub fn fresh(&mut self, prefix: &str, name: &str) -> String {
        let words: Vec<_> = name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
        let stem: String = format!("{prefix}_{}", words.join("_")).chars().take(48).collect();
        let (mut identifier, mut number) = (stem.clone(), 1);
        while self.0.iter().any(|taken| taken.eq_ignore_ascii_case(&identifier)) {
            number += 1;
            identifier = format!("{stem}_{number}");
        }
        self.0.push(identifier.clone());
        identifier
    }
}

/// A name from the model that can neither end a comment, start an annotation nor form a trigraph.
pub fn in_comment(name: &str) -> String {
    name.chars().take(100).map(|c| if c.is_ascii_alphanumeric() || " _./:-".contains(c) { c } else { '_' }).collect()
}

pub fn mentions(text: &str, identifier: &str) -> bool {
    text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').any(|word| word == identifier)
}

/// In parentheses, unless it is a name, a number, a call or already in them.
pub fn grouped(text: &str) -> String {
    let mut depth = 0;
    let is_bare = text.chars().any(|c| {
        depth += i32::from("([".contains(c)) - i32::from(")]".contains(c));
        depth == 0 && " -!~".contains(c)
    });
    if is_bare { format!("({text})") } else { text.to_owned() }
}

/// The elements of an array, as ACSL's `\valid` takes them.
pub fn cells(pointer: &str, count: &str) -> String {
    format!("{pointer} + ({})", positions(count))
}

/// The same, as `assigns` takes them.
pub fn elements(pointer: &str, count: &str) -> String {
    format!("{pointer}[{}]", positions(count))
}

fn positions(count: &str) -> String {
    count.parse::<i64>().map_or_else(
        |_| format!("0 .. {} - 1", if count.contains('?') { grouped(count) } else { count.into() }),
        |count| format!("0 .. {}", count - 1),
    )
}

/// Source text, indented and broken into lines.
#[derive(Default)]
pub struct Text {
    pub text: String,
    depth: usize,
}

impl Text {
    pub fn line(&mut self, line: impl AsRef<str>) {
        self.wrapped(line.as_ref(), 4);
    }

    pub fn open(&mut self, head: impl AsRef<str>) {
        self.line(format!("{} {{", head.as_ref()).trim_start());
        self.depth += 1;
    }

    pub fn otherwise(&mut self) {
        self.depth -= 1;
        self.open("} else");
    }

    pub fn close(&mut self) {
        self.depth -= 1;
        self.line("}");
    }

    pub fn blank(&mut self) {
        self.text.push('\n');
    }

    /// Tells the compiler which of the variables the code from `start` on does not use. An annotation may.
    pub fn mark_unused(&mut self, start: usize, variables: impl IntoIterator<Item = String>) {
        let statements = self.text.split_off(start);
        let code: String = statements.split("/*").map(|part| part.rsplit("*/").next().unwrap_or(part)).collect();
        for unused in variables.into_iter().filter(|variable| !mentions(&code, variable)) {
            self.line(format!("(void){unused};"));
        }
        self.text += &statements;
    }

    pub fn annotation(&mut self, clauses: &[String]) {
        for (position, clause) in clauses.iter().enumerate() {
            let (start, end) =
                (if position == 0 { "/*@" } else { "   " }, if position + 1 == clauses.len() { " */" } else { "" });
            self.wrapped(&format!("{start} {clause};{end}"), 6);
        }
    }

    /// Breaks at the space that lies in the fewest brackets, after a comma or an operator.
    fn wrapped(&mut self, mut rest: &str, hanging: usize) {
        let mut indent = 2 * self.depth;
        while indent + rest.len() > WIDTH {
            let mut depth = 0;
            let breaks = rest.char_indices().take(WIDTH.saturating_sub(indent)).filter_map(|(at, c)| {
                depth += i32::from("([".contains(c)) - i32::from(")]".contains(c));
                let endings = [" =", "==>", ";", "&&", "||", "==", "?", ":", ",", "+", "*"];
                let looseness = endings.iter().position(|ending| rest[..at].ends_with(ending))?;
                (c == ' ' && at > WIDTH / 3).then_some((depth, looseness, std::cmp::Reverse(at)))
            });
            let Some((_, _, std::cmp::Reverse(at))) = breaks.min() else { break };
            self.text += &format!("{:indent$}{}\n", "", &rest[..at]);
            (rest, indent) = (&rest[at + 1..], 2 * self.depth + hanging);
        }
        self.text += &format!("{:indent$}{rest}\n", "");
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_float_literal_is_the_exact_number() {
        let written = |value: f32| literal(DType::F32, Scalar::Float(value.into()), true);
        assert_eq!([0.1, -2.0, f32::MIN].map(written), ["0.100000001490116119384765625f", "(-2.0f)", "(-FLT_MAX)"]);
        assert_eq!([0.0, -0.0].map(written), ["0.0f", "(-0.0f)"]);
    }

    #[test]
    fn names_that_differ_get_identifiers_that_differ() {
        let mut identifiers = Identifiers::default();
        assert_eq!(["a.b", "A/b", "é"].map(|name| identifiers.fresh("in", name)), ["in_a_b", "in_A_b_2", "in_"]);
    }

    #[test]
    fn only_whole_groups_go_without_parentheses() {
        assert_eq!(
            ["f(a + b)", "(a) + (b)", "(a + b)", "-a"].map(grouped),
            ["f(a + b)", "((a) + (b))", "(a + b)", "(-a)"]
        );
    }

    #[test]
    fn a_variable_in_a_comment_is_unused() {
        let mut out = Text::default();
        out.line("/*@ assert a > 0; */ f(b, a1); /* c */");
        out.mark_unused(0, ["a", "b", "c"].map(String::from));
        assert!(out.text.starts_with("(void)a;\n(void)c;\n/*@"), "{}", out.text);
    }
}
