//! ONNX Runtime's Tokenizer, with which scikit-learn's pipelines cut text into words.

use regex_lite::Regex;

use crate::prelude::*;
use crate::text::{constant, require_utf8, strings, text};

pub const OPERATORS: &[Operator] = table![MICROSOFT; "Tokenizer" 1 => tokenize];

const LONGEST_STRING: i64 = 1 << 32;
const MARKS: [&str; 2] = ["\u{2}", "\u{3}"];

enum Cut {
    Characters,
    AtSeparators(Vec<Regex>),
    Matches(Regex),
}

fn tokenize(cx: &mut Cx) -> Result<Tensor> {
    let (x, padding) = (strings(cx, 0)?, cx.required::<&str>("pad_value")?);
    let (marks, shortest) = (cx.required::<i64>("mark")? != 0, cx.positive("mincharnum", None)?);
    ensure((1..=2).contains(&x.rank()), || format!("the input must have rank 1 or 2, but has shape {:?}", x.shape))?;
    let cut = Cut::read(cx)?;
    ensure(!matches!(cut, Cut::Characters) || shortest == Size::ONE, || {
        "`mincharnum` must be 1 for characters".into()
    })?;
    if cx.holds(x.count().equals(0))? {
        return unsupported("the rank of the tokens of no text is not defined");
    }
    require_utf8(cx, &x)?;
    let Some(array) = cx.known(&x) else {
        let what = format!("tokens of {:?}", cx.node.outputs);
        let widest = cx.data_size(&what, &[&x], Size::ZERO, Some((LONGEST_STRING + 2).into()));
        return cx.unknown(DType::String, &inserted(&x.shape, x.rank(), &widest), &[&x]);
    };
    let shortest = cx.fixed(&shortest, "`mincharnum`")?;
    let mut rows = (0..array.len()).map(|k| cut.tokens(&text(&array, k), shortest)).collect::<Result<Vec<_>>>()?;
    if marks && rows.iter().any(|row| !row.is_empty()) {
        for row in &mut rows {
            row.insert(0, MARKS[0].to_owned());
            row.push(MARKS[1].to_owned());
        }
    }
    let widest = rows.iter().map(Vec::len).max().unwrap_or(0);
    rows.iter_mut().for_each(|row| row.resize(widest, padding.to_owned()));
    constant(cx, [array.shape(), &[widest]].concat(), rows.into_iter().flatten())
}

impl Cut {
    fn read(cx: &Cx) -> Result<Self> {
        let regex = |pattern: &str| {
            Regex::new(pattern)
                .or_else(|error| unsupported(format!("the pattern {pattern:?} is not understood: {error}")))
        };
        match (cx.attribute::<Vec<&str>>("separators")?.as_deref(), cx.attribute::<&str>("tokenexp")?) {
            (Some([""]), _) | (None, Some(".")) => Ok(Self::Characters),
            (Some([]), _) | (None, None | Some("")) => invalid("there must be `separators` or a `tokenexp`"),
            (Some(separators), _) => {
                separators.iter().copied().map(regex).collect::<Result<_>>().map(Self::AtSeparators)
            }
            (None, Some(pattern)) => regex(pattern).map(Self::Matches),
        }
    }

    fn tokens(&self, text: &str, shortest: usize) -> Result<Vec<String>> {
        let is_long = |token: &&str| token.chars().count() >= shortest;
        let mut tokens = vec![text];
        match self {
            Self::Characters => return Ok(text.chars().map(String::from).collect()),
            Self::Matches(pattern) => {
                tokens = longest_first(pattern)?.find_iter(text).map(|found| found.as_str()).filter(is_long).collect();
            }
            Self::AtSeparators(separators) => {
                for separator in separators {
                    let separator = longest_first(separator)?;
                    tokens = tokens.into_iter().flat_map(|token| separator.split(token)).filter(is_long).collect();
                }
            }
        }
        Ok(tokens.into_iter().map(str::to_owned).collect())
    }
}

/// The runtime takes the longest match at each place, and our engine the first. With nothing to choose, they agree.
fn longest_first(pattern: &Regex) -> Result<&Regex> {
    let mut characters = pattern.as_str().chars();
    while let Some(character) = characters.next() {
        match character {
            '\\' => _ = characters.next(),
            '|' | '?' | '(' | '{' => {
                return unsupported(format!("text is not cut by the pattern {:?} here", pattern.as_str()));
            }
            _ => {}
        }
    }
    if pattern.is_match("") {
        unsupported("text is not cut by a pattern that matches nothing here")
    } else {
        Ok(pattern)
    }
}
