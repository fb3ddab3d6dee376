//! Strings, and the formats of `printf` and `scanf`.

use tensorproof_c_ir::{Arithmetic, Expr, ExprKind, FloatType, Loc, Storage, Type};

use super::typing::{after, integer};
use super::{Parser, unsupported};
use crate::{Parsed, fail};

/// The most characters that a number takes beside its precision: those of the largest double, with sign and point.
const LONGEST_FLOAT: i128 = 317;
const LONGEST_INTEGER: i128 = 24;
/// The letters that give the size of an item.
const SIZES: &[u8] = b"hlqjzt";

impl Parser<'_> {
    /// How many bytes come before the zero of a string.
    pub fn length(&mut self, text: Expr, ty: Type, loc: Loc) -> Parsed<Expr> {
        let text = self.convert(text, &Type::Int(self.unit.abi.char()).pointer_to())?;
        Ok(match self.literal_text(&text) {
            Some(bytes) => integer(bytes.len() as i128, ty, loc),
            None => Expr::new(ExprKind::Length(text.into()), ty, loc),
        })
    }

    fn literal_text(&self, pointer: &Expr) -> Option<Vec<u8>> {
        let ExprKind::Address(array) = &pointer.without_casts().kind else { return None };
        let ExprKind::Variable(id) = array.kind else { return None };
        let Storage::Static(Some(parts)) = &self.unit[id].storage else { return None };
        let is_in_order = parts.iter().zip(0..).all(|((offset, _), at)| *offset == at);
        let is_ended = self.unit.fixed_size(&array.ty) > Some(parts.len() as u64);
        (self.unit[id].is_const && array.ty.is_raw() && is_in_order && is_ended).then_some(())?;
        let bytes: Option<Vec<u8>> = parts.iter().map(|(_, part)| Some(part.constant()? as u8)).collect();
        Some(bytes?.into_iter().take_while(|byte| *byte != 0).collect())
    }

    /// `snprintf`, whose arguments are a buffer, its room, a format and that format's arguments.
    pub fn printed_into(&mut self, mut given: Vec<Expr>, loc: Loc) -> Parsed<Expr> {
        if given.len() < 3 {
            return fail(loc, "this call has too few arguments");
        }
        let (items, mut strings) = (given.split_off(2), Vec::new());
        let longest = self.formatted(items, &mut strings, loc)?;
        strings.retain(|string| self.literal_text(string).is_none());
        // These are evaluated once more for each check that a string is apart from the output.
        if !strings.is_empty() && given.iter().chain(&strings).any(has_effects) {
            return Ok(unsupported("a side effect in the buffer or a string of this call", loc));
        }
        let apart = |parser: &mut Self, length: Expr| {
            strings.iter().try_fold(length, |length, string| {
                parser.call_library("__apart_from_output", [&given[..], &[length, string.clone()]].concat(), loc)
            })
        };
        // A run cannot know the length, but it can see an overlap with the first byte.
        let at_start = apart(self, integer(0, Type::Integer, loc))?;
        let length = self.call_library("__up_to", vec![after(vec![at_start], longest)], loc)?;
        let length = apart(self, length)?;
        self.call_library("__store_text", [given, vec![length]].concat(), loc)
    }

    /// Evaluates the arguments of a format, and reads and lists its strings. The value is the most characters that it can give.
    pub fn formatted(&mut self, given: Vec<Expr>, strings: &mut Vec<Expr>, loc: Loc) -> Parsed<Expr> {
        let mut given =
            given.into_iter().map(|argument| self.by_default(argument)).collect::<Parsed<Vec<_>>>()?.into_iter();
        let Some(format) = given.next().and_then(|format| self.literal_text(&format)) else {
            return Ok(unsupported("a format that is not a literal", loc));
        };
        let number = |value: i128| integer(value, Type::Integer, loc);
        let used = |value: Expr, most: i128| after(vec![value], number(most));
        let (mut rest, mut fixed, mut lengths) = (&format[..], 0, Vec::new());
        while let Some(at) = rest.iter().position(|byte| *byte == b'%') {
            let (flags, tail) = split_among(&rest[at + 1..], b"-+ #'.*0123456789");
            let (size, tail) = split_among(tail, SIZES);
            let widths = String::from_utf8_lossy(flags);
            fixed += at as i128
                + widths
                    .split(|c: char| !c.is_ascii_digit())
                    .filter_map(|digits| digits.parse::<u32>().ok())
                    .map(i128::from)
                    .sum::<i128>();
            for width in given.by_ref().take(widths.matches('*').count()) {
                lengths.push(used(width, 1 << 31));
            }
            let bits = self.bits_of(size).max(32);
            let letter = tail.first().copied();
            let argument = (letter != Some(b'%')).then(|| given.next()).flatten();
            lengths.push(match (letter, argument.as_ref().map(|argument| argument.ty.clone()), argument) {
                (Some(b'%'), ..) => number(1),
                (Some(b'c'), Some(Type::Int(_)), Some(value)) if size.is_empty() => used(value, 1),
                (Some(b'd' | b'i' | b'u' | b'o' | b'x' | b'X'), Some(Type::Int(int)), Some(value))
                    if int.bits == bits =>
                {
                    used(value, if bits == 32 && letter != Some(b'o') { 11 } else { LONGEST_INTEGER })
                }
                (Some(b'f' | b'F'), Some(Type::Float(_)), Some(value)) => used(value, LONGEST_FLOAT),
                (Some(b'e' | b'E' | b'g' | b'G' | b'a' | b'A'), Some(Type::Float(_)), Some(value))
                | (Some(b'p'), Some(Type::Pointer(_)), Some(value)) => used(value, LONGEST_INTEGER),
                (Some(b's'), Some(Type::Pointer(_)), Some(text)) if size.is_empty() && !flags.contains(&b'.') => {
                    let loc = text.loc;
                    strings.push(text.clone());
                    self.length(text, Type::Integer, loc)?
                }
                _ => return Ok(unsupported("this format with these arguments", loc)),
            });
            rest = &tail[1..];
        }
        lengths.extend(given.map(|spare| used(spare, 0)));
        let most = lengths.into_iter().fold(number(fixed + rest.len() as i128), |sum, length| {
            Expr::new(ExprKind::Arithmetic(Arithmetic::Add, sum.into(), length.into()), Type::Integer, loc)
        });
        Ok(most)
    }

    /// Stores the items of a format that match. The value is how many do.
    pub fn scanned(&mut self, given: Vec<Expr>, loc: Loc) -> Parsed<Expr> {
        let mut given: Vec<Expr> = given.into_iter().map(|argument| self.value(argument)).collect();
        let Some(format) = given.first().and_then(|format| self.literal_text(format)) else {
            return Ok(unsupported("a format that is not a literal", loc));
        };
        let targets = given.split_off(1);
        let Some(stores) = self.stores_of(&format, &targets) else {
            return Ok(unsupported("this format with these arguments", loc));
        };
        let number = |value: i128| integer(value, Type::Integer, loc);
        let mut matches = self.call_library("__matches", vec![number(stores.len() as i128)], loc)?;
        for ((position, target), (store, size)) in (0..).zip(targets).zip(stores) {
            matches = self.call_library(store, vec![matches, number(position), target, number(size)], loc)?;
        }
        Ok(matches)
    }

    /// For each target, the function of `stdio.h` that stores its item, and the size or the greatest length.
    fn stores_of(&self, mut format: &[u8], targets: &[Expr]) -> Option<Vec<(&'static str, i128)>> {
        let mut stores = Vec::new();
        while let Some(at) = format.iter().position(|byte| *byte == b'%') {
            let (skips, tail) = split_among(&format[at + 1..], b"*");
            let (width, tail) = split_among(tail, b"0123456789");
            let (size, tail) = split_among(tail, SIZES);
            let (letter, tail) = tail.split_first()?;
            format = tail;
            if *letter == b'[' {
                // The first member of a set may be `]`.
                let members = tail.strip_prefix(b"^").unwrap_or(tail).get(1..)?;
                format = &members[members.iter().position(|byte| *byte == b']')? + 1..];
            }
            if *letter == b'%' || !skips.is_empty() {
                continue;
            }
            let width = String::from_utf8_lossy(width).parse::<u32>().ok().filter(|width| *width > 0).map(i128::from);
            let (is_text, pointee) = (size.is_empty(), targets.get(stores.len())?.ty.pointee()?);
            stores.push(match (letter, pointee, size) {
                (b'd' | b'i' | b'u' | b'o' | b'x' | b'X', Type::Int(int), _) if int.bits == self.bits_of(size) => {
                    ("__scan_value", i128::from(int.bits / 8))
                }
                (b'a' | b'e' | b'f' | b'g', Type::Float(FloatType::Single), b"") => ("__scan_value", 4),
                (b'a' | b'e' | b'f' | b'g', Type::Float(FloatType::Double), b"l") => ("__scan_value", 8),
                (b'c', ..) if is_text && pointee.is_raw() && width.is_none_or(|width| width == 1) => {
                    ("__scan_value", 1)
                }
                (b's' | b'[', ..) if is_text && pointee.is_raw() => {
                    ("__scan_text", width.unwrap_or(self.unit.abi.ptrdiff_t().greatest()))
                }
                _ => return None,
            });
        }
        (stores.len() == targets.len()).then_some(stores)
    }

    /// Those of the integer that the letters of a size stand for.
    fn bits_of(&self, size: &[u8]) -> u8 {
        match size {
            b"hh" => 8,
            b"h" => 16,
            b"" => 32,
            b"l" => self.unit.abi.long_bits,
            b"z" | b"t" => self.unit.abi.pointer_bits,
            _ => 64,
        }
    }
}

fn has_effects(expr: &Expr) -> bool {
    matches!(expr.kind, ExprKind::Assign { .. } | ExprKind::Call(..) | ExprKind::CallThrough(..))
        || expr.children().into_iter().any(has_effects)
}

/// The start of the text that is made of these bytes, and the rest.
fn split_among<'t>(text: &'t [u8], bytes: &[u8]) -> (&'t [u8], &'t [u8]) {
    text.split_at(text.iter().take_while(|byte| bytes.contains(byte)).count())
}
