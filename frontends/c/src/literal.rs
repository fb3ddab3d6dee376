//! The values of numbers, characters and strings.

use tensorproof_c_ir::{Abi, ExprKind, FloatType, IntType, Type};

use crate::lexer::line_splice;

/// `None` for text that is no number. In an annotation a number is an `integer` or a `real`.
pub fn number(text: &str, in_annotation: bool, abi: Abi) -> Option<(ExprKind, Type)> {
    let text = text.to_ascii_lowercase();
    let hex = text.strip_prefix("0x");
    if !text.contains(if hex.is_some() { ['p', 'p'] } else { ['.', 'e'] }) {
        let (value, ty) = integer(&text, abi)?;
        return Some((ExprKind::Int(value), if in_annotation { Type::Integer } else { Type::Int(ty?) }));
    }
    let (digits, ty) = match hex.unwrap_or(&text) {
        digits if digits.ends_with("f16") => (&digits[..digits.len() - 3], Type::Float(FloatType::Half)),
        digits if digits.ends_with('f') => (&digits[..digits.len() - 1], Type::Float(FloatType::Single)),
        digits if digits.ends_with('l') => (&digits[..digits.len() - 1], Type::Opaque("`long double`", None)),
        digits => (digits, if in_annotation { Type::Real } else { Type::Float(FloatType::Double) }),
    };
    let mut value = if hex.is_some() { hexadecimal_float(digits)? } else { digits.parse().ok()? };
    if hex.is_none() && ty == Type::Float(FloatType::Single) {
        // Rounding twice can differ from rounding once.
        let direct = f64::from(digits.parse::<f32>().ok()?);
        if FloatType::Single.round(value) != direct || direct.is_infinite() {
            value = direct;
        }
    }
    Some((ExprKind::Float(value), ty))
}

/// The value, and the first type of C's list that holds it.
fn integer(text: &str, abi: Abi) -> Option<(i128, Option<IntType>)> {
    let digits = text.trim_end_matches(['u', 'l']);
    let suffix = &text[digits.len()..];
    let (digits, radix) = match digits.split_at_checked(2) {
        Some(("0x", rest)) => (rest, 16),
        Some(("0b", rest)) => (rest, 2),
        _ => (digits, if digits.starts_with('0') { 8 } else { 10 }),
    };
    let value = i128::from_str_radix(digits, radix).ok().filter(|value| *value < 1 << 100)?;
    let least_bits = [32, abi.long_bits, 64].get(suffix.matches('l').count()).copied()?;
    let allowed = |int: &IntType| {
        int.bits >= least_bits
            && if suffix.contains('u') { !int.signed } else { int.signed || radix != 10 || int.bits == 64 }
    };
    let types = [IntType::INT, IntType::new(32, false), IntType::WIDEST, IntType::new(64, false)];
    Some((value, types.into_iter().filter(allowed).find(|int| int.holds(value))))
}

fn hexadecimal_float(text: &str) -> Option<f64> {
    let (digits, exponent) = text.split_once('p')?;
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    let fraction = fraction.trim_end_matches('0');
    let significand = u128::from_str_radix(&format!("0{whole}{fraction}"), 16).ok()?;
    let exponent = exponent.parse::<i32>().ok()?.clamp(-1800, 1800) - 4 * i32::try_from(fraction.len()).ok()?;
    // In two steps, since the power alone may lie outside the range of doubles.
    Some(significand as f64 * 2f64.powi(exponent / 2) * 2f64.powi(exponent - exponent / 2))
}

/// The bytes between the quotes of a string or a character.
pub fn unescape(quoted: &str) -> Vec<u8> {
    let (mut rest, mut bytes) = (&quoted[1..quoted.len() - 1], Vec::new());
    while let Some(at) = rest.find('\\') {
        bytes.extend(rest[..at].bytes());
        let length = line_splice(&rest[at..]).unwrap_or_else(|| 1 + escape(&rest[at + 1..], &mut bytes));
        rest = &rest[at + length..];
    }
    bytes.extend(rest.bytes());
    bytes
}

/// Adds what the text after a backslash stands for, and gives how much of it that took.
fn escape(text: &str, bytes: &mut Vec<u8>) -> usize {
    let Some(first) = text.chars().next() else { return 0 };
    let (start, radix, most) = match first {
        '0'..='7' => (0, 8, 3),
        'x' => (1, 16, usize::MAX),
        'u' => (1, 16, 4),
        'U' => (1, 16, 8),
        _ => {
            match ("abtnvfr".find(first), first) {
                (Some(position), _) => bytes.push(7 + position as u8),
                (None, 'e') => bytes.push(0x1b),
                (None, _) => bytes.extend(first.to_string().bytes()),
            }
            return first.len_utf8();
        }
    };
    let digits: Vec<u32> = text[start..].chars().take(most).map_while(|digit| digit.to_digit(radix)).collect();
    let value = digits.iter().fold(0u32, |value, digit| value.wrapping_mul(radix).wrapping_add(*digit));
    match char::from_u32(value).filter(|_| matches!(first, 'u' | 'U')) {
        Some(character) => bytes.extend(character.to_string().bytes()),
        None => bytes.push(value as u8),
    }
    start + digits.len()
}
