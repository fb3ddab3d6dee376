//! How numbers, shapes and names are written for people.

use std::borrow::Cow;
use std::path::Path;

use tensorproof_ir::report::{Role, Site, TensorFacts};
use tensorproof_ir::{Place, Scalar};

/// How many characters of a source line are shown before a span, and from its start on.
const EXCERPT: (usize, usize) = (60, 100);

/// Such as `float32[batch, 384]`, with `?` for what is not known.
pub(crate) fn tensor_type(tensor: &TensorFacts) -> String {
    format!("{}{}", tensor.dtype.map_or("?", |dtype| dtype.name()), shape(tensor))
}

pub(crate) fn shape(tensor: &TensorFacts) -> String {
    match &tensor.shape {
        Some(dims) => format!("[{}]", dims.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ")),
        None => "[…]".to_owned(),
    }
}

pub(crate) fn role_name(role: Role) -> &'static str {
    match role {
        Role::Input => "input",
        Role::Weight => "weight",
        Role::Intermediate => "intermediate",
        Role::Output => "output",
    }
}

/// Such as `[-6.5, 7.213] or NaN`. Shortening rounds outward, so the text is still a proved bound.
pub(crate) fn tensor_range(tensor: &TensorFacts) -> Option<String> {
    let end = |end: Scalar, shorten: fn(f64) -> String| match end {
        Scalar::Int(value) => value.to_string(),
        Scalar::Float(value) => shorten(value),
    };
    let (low, high) = tensor.range?;
    let nan = if tensor.may_be_nan { " or NaN" } else { "" };
    Some(format!("[{}, {}]{nan}", end(low, lower_bound), end(high, upper_bound)))
}

/// The type, then the range where one is known.
pub fn tensor_summary(tensor: &TensorFacts) -> String {
    match tensor_range(tensor) {
        Some(range) => format!("{} in {range}", tensor_type(tensor)),
        None => tensor_type(tensor),
    }
}

/// A short number that is not below `value`.
pub(crate) fn upper_bound(value: f64) -> String {
    shortened(value, 1)
}

/// A short number that is not above `value`.
pub(crate) fn lower_bound(value: f64) -> String {
    shortened(value, -1)
}

/// Four significant digits, rounded toward the sign of `direction`.
fn shortened(value: f64, direction: i64) -> String {
    if !value.is_finite() || (value.fract() == 0.0 && value.abs() < 1e6) {
        return (value + 0.0).to_string();
    }
    let nearest = format!("{value:.3e}").replace('.', "");
    let (digits, exponent) = nearest.split_once('e').unwrap_or_default();
    let (digits, exponent) = (digits.parse::<i64>().unwrap_or(0), exponent.parse::<i32>().unwrap_or(0) - 3);
    let number = |digits: i64| format!("{digits}e{exponent}").parse().unwrap_or(value);
    let is_inside = if direction > 0 { number(digits) < value } else { number(digits) > value };
    let bound = number(if is_inside { digits + direction } else { digits });
    if (1e-3..1e6).contains(&bound.abs()) { bound.to_string() } else { format!("{bound:e}") }
}

/// With commas between thousands.
pub(crate) fn grouped(number: usize) -> String {
    if number < 1000 { number.to_string() } else { format!("{},{:03}", grouped(number / 1000), number % 1000) }
}

/// Such as "1 node" or "6,400 nodes".
pub(crate) fn counted(number: usize, noun: &str) -> String {
    format!("{} {noun}{}", grouped(number), if number == 1 { "" } else { "s" })
}

pub(crate) fn bytes(count: u64) -> String {
    let units = [("TiB", 40), ("GiB", 30), ("MiB", 20), ("KiB", 10)];
    match units.into_iter().find(|(_, shift)| count >> shift > 0) {
        Some((unit, shift)) => format!("{:.1} {unit}", count as f64 / (1u64 << shift) as f64),
        None => format!("{count} B"),
    }
}

/// The first few names, and how many more there are.
pub(crate) fn some_of(names: &[impl AsRef<str>], shown: usize) -> String {
    let first = names.iter().take(shown).map(AsRef::as_ref).collect::<Vec<_>>().join(", ");
    if names.len() > shown { format!("{first} and {} more", grouped(names.len() - shown)) } else { first }
}

/// Leaves out the middle of a long text, since names and sentences differ most at their ends.
pub(crate) fn clipped(text: &str, most: usize) -> String {
    let characters: Vec<char> = text.chars().collect();
    if characters.len() <= most {
        return text.to_owned();
    }
    let (head, tail) = (&characters[..most / 2], &characters[characters.len() - (most - 1) / 2..]);
    head.iter().chain(&['…']).chain(tail).collect()
}

/// The node's name, or else the file and line.
pub(crate) fn site_name(site: &Site) -> Option<String> {
    let line = || site.place.as_ref().map(|place| format!("{}:{}:{}", place.path.display(), place.line, place.column));
    site.node.clone().or_else(line)
}

/// A message after the name of its site, where it has one.
pub(crate) fn located(site: &Site, message: &str) -> String {
    site_name(site).map_or_else(|| message.to_owned(), |name| format!("{name}: {message}"))
}

/// The line before, inside and after the span, escaped, and cut short where it is very long.
pub(crate) fn excerpt(place: &Place) -> [String; 3] {
    let line = &place.line_text;
    let offset = |text: &str, characters: usize| text.char_indices().nth(characters).map_or(text.len(), |(at, _)| at);
    let column = place.column.saturating_sub(1);
    let (before, rest) = line.split_at(offset(line, column));
    let (hidden, before) = before.split_at(offset(before, column.saturating_sub(EXCERPT.0)));
    let (rest, cut) = rest.split_at(offset(rest, EXCERPT.1));
    let (marked, after) = rest.split_at(rest.floor_char_boundary(place.span.end.saturating_sub(place.span.start)));
    let ellipsis = |left_out: &str| if left_out.is_empty() { "" } else { "…" };
    [format!("{}{before}", ellipsis(hidden)), marked.to_owned(), format!("{after}{}", ellipsis(cut))]
        .map(|part| escaped(&part.replace('\t', "    ")).into_owned())
}

/// Spells out the characters with which a name could move the cursor, change colours or reorder a line.
pub fn escaped(text: &str) -> Cow<'_, str> {
    if !text.contains(is_unprintable) {
        return text.into();
    }
    text.chars().map(|c| if is_unprintable(c) { c.escape_default().to_string() } else { c.to_string() }).collect()
}

fn is_unprintable(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// The words as one line for a POSIX shell.
pub(crate) fn shell_line(words: &[String]) -> String {
    let is_plain =
        |word: &str| !word.is_empty() && word.chars().all(|c| c.is_alphanumeric() || "_-./=:,+@%".contains(c));
    let quoted =
        |word: &String| if is_plain(word) { word.clone() } else { format!("'{}'", word.replace('\'', r"'\''")) };
    words.iter().map(quoted).collect::<Vec<_>>().join(" ")
}

/// A file's URI. A relative path stays relative, which code-scanning services resolve against the repository's root.
pub fn uri(path: &Path) -> String {
    let text = path.strip_prefix(".").unwrap_or(path).to_string_lossy().replace(std::path::MAIN_SEPARATOR, "/");
    let encode = |byte: u8| match byte {
        _ if byte.is_ascii_alphanumeric() || b"-._~/".contains(&byte) => char::from(byte).to_string(),
        _ => format!("%{byte:02X}"),
    };
    let encoded: String = text.bytes().map(encode).collect();
    if path.is_absolute() { format!("file:///{}", encoded.trim_start_matches('/')) } else { encoded }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shortened_bounds_still_enclose_the_value() {
        let mut rng = fastrand::Rng::with_seed(7);
        for _ in 0..20_000 {
            let value = f64::from_bits(rng.u64(..));
            if !value.is_nan() {
                let (low, high) = (lower_bound(value), upper_bound(value));
                assert!(low.parse::<f64>().unwrap() <= value && value <= high.parse().unwrap(), "{low} {value} {high}");
            }
        }
    }

    #[test]
    fn bounds_are_short() {
        assert_eq!([lower_bound(6.54321), upper_bound(6.54321)], ["6.543", "6.544"]);
        assert_eq!([upper_bound(65504.0), upper_bound(-0.0), upper_bound(0.5)], ["65504", "0", "0.5"]);
        assert_eq!([lower_bound(f32::MIN.into()), upper_bound(f64::INFINITY)], ["-3.403e38", "inf"]);
    }

    #[test]
    fn control_characters_are_spelled_out() {
        assert_eq!(escaped("a\x1b[2J\n\u{202e}é"), r"a\u{1b}[2J\n\u{202e}é");
    }

    #[test]
    fn shell_words_are_quoted_only_where_needed() {
        let words = ["check", "my model's.onnx", "x[0]=1..4"].map(String::from);
        assert_eq!(shell_line(&words), r"check 'my model'\''s.onnx' 'x[0]=1..4'");
    }
}
