//! Whether RE2, with which ONNX Runtime matches strings, surely compiles a pattern.

use regex_syntax::ast::parse::Parser;
use regex_syntax::ast::{
    AssertionKind, Ast, ClassSet, ClassSetItem, ClassUnicode, ClassUnicodeKind, Flag, Flags, FlagsItemKind, GroupKind,
    HexLiteralKind, Literal, LiteralKind, RepetitionKind, RepetitionRange,
};

/// RE2's limit on the product of nested counts.
const MOST_REPEATS: u32 = 1000;
/// Well below the size of program that RE2 allows by default, in its instructions.
const MOST_SIZE: u64 = 100_000;
/// What the largest class of Unicode takes, and what any other range of characters may take.
const UNICODE_CLASS_SIZE: u64 = 2000;
const RANGE_SIZE: u64 = 20;

const CLASSES: &str = "C Cc Cf Co L Ll Lm Lo Lt Lu M Mc Me Mn N Nd Nl No P Pc Pd Pe Pf Pi Po Ps S Sc Sk Sm So Z Zl Zp Zs \
                       Any Arabic Cyrillic Devanagari Greek Han Hangul Hebrew Hiragana Katakana Latin Thai";

/// It accepts the syntax that RE2 shares with the `regex` crate, which descends from it.
pub fn surely_compiles(pattern: &str) -> bool {
    Parser::new().parse(pattern).ok().and_then(|ast| size(&ast, 1)).is_some_and(|size| size <= MOST_SIZE)
}

/// `None` for what RE2 may refuse. The expression stands inside counts whose product is `repeats`.
fn size(ast: &Ast, repeats: u32) -> Option<u64> {
    let once = match ast {
        Ast::Alternation(all) => return all.asts.iter().map(|ast| size(ast, repeats)).sum(),
        Ast::Concat(all) => return all.asts.iter().map(|ast| size(ast, repeats)).sum(),
        Ast::Group(group) => {
            let is_shared = match &group.kind {
                GroupKind::CaptureIndex(_) => true,
                GroupKind::CaptureName { name, .. } => name.name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_'),
                GroupKind::NonCapturing(flags) => are_shared(flags),
            };
            return size(&group.ast, repeats).filter(|_| is_shared);
        }
        Ast::Repetition(repetition) => {
            use RepetitionRange::{AtLeast, Bounded, Exactly};
            let count = match repetition.op.kind {
                RepetitionKind::Range(Exactly(count) | AtLeast(count) | Bounded(_, count)) => count.max(1),
                _ => 1,
            };
            let is_doubled = matches!(*repetition.ast, Ast::Repetition(_));
            return size(
                &repetition.ast,
                repeats.checked_mul(count).filter(|all| *all <= MOST_REPEATS && !is_doubled)?,
            );
        }
        Ast::Empty(_) => 1,
        Ast::Dot(_) | Ast::ClassPerl(_) => RANGE_SIZE,
        Ast::Flags(set) => are_shared(&set.flags).then_some(1)?,
        Ast::Literal(character) => literal(character)?,
        Ast::Assertion(assertion) => {
            use AssertionKind::{EndLine, EndText, NotWordBoundary, StartLine, StartText, WordBoundary};
            matches!(assertion.kind, StartLine | EndLine | StartText | EndText | WordBoundary | NotWordBoundary)
                .then_some(1)?
        }
        Ast::ClassUnicode(class) => unicode(class)?,
        Ast::ClassBracketed(class) => match &class.kind {
            ClassSet::Item(member) => item(member)? + RANGE_SIZE,
            ClassSet::BinaryOp(_) => return None,
        },
    };
    Some(once * u64::from(repeats))
}

fn are_shared(flags: &Flags) -> bool {
    use Flag::{CaseInsensitive, DotMatchesNewLine, MultiLine, SwapGreed};
    flags.items.iter().all(|item| {
        matches!(
            item.kind,
            FlagsItemKind::Negation | FlagsItemKind::Flag(CaseInsensitive | MultiLine | DotMatchesNewLine | SwapGreed)
        )
    })
}

fn literal(character: &Literal) -> Option<u64> {
    use LiteralKind::{HexBrace, HexFixed, Meta, Special, Superfluous, Verbatim};
    let is_shared = matches!(
        character.kind,
        Verbatim | Meta | Superfluous | Special(_) | HexFixed(HexLiteralKind::X) | HexBrace(HexLiteralKind::X)
    );
    is_shared.then_some(character.c.len_utf8() as u64)
}

fn unicode(class: &ClassUnicode) -> Option<u64> {
    let name = match &class.kind {
        ClassUnicodeKind::OneLetter(letter) => letter.to_string(),
        ClassUnicodeKind::Named(name) => name.clone(),
        ClassUnicodeKind::NamedValue { .. } => return None,
    };
    CLASSES.split_whitespace().any(|known| known == name).then_some(UNICODE_CLASS_SIZE)
}

fn item(member: &ClassSetItem) -> Option<u64> {
    match member {
        ClassSetItem::Empty(_) | ClassSetItem::Ascii(_) | ClassSetItem::Perl(_) => Some(RANGE_SIZE),
        ClassSetItem::Literal(character) => literal(character),
        ClassSetItem::Range(range) => literal(&range.start).and(literal(&range.end)).map(|_| RANGE_SIZE),
        ClassSetItem::Unicode(class) => unicode(class),
        ClassSetItem::Bracketed(_) => None,
        ClassSetItem::Union(all) => all.items.iter().map(item).sum(),
    }
}

#[cfg(test)]
mod tests {
    use super::surely_compiles;

    #[test]
    fn it_accepts_everyday_patterns_and_none_that_onnxruntime_refuses() {
        for pattern in [r"www\.[\w.-]+\.\bcom\b", r"(?i)(?<n>a|b){2,5}?", r"\p{Greek}+[^\pL\d]$", ""] {
            assert!(surely_compiles(pattern), "{pattern}");
        }
        let refused =
            r"( a** (?=a) \1 a{1001} a{2,1} [a *a \e \p{Foo} \Z a++ \u0041 (a{100}){100} [b-a] \pL{1000} (?x)a";
        for pattern in refused.split(' ') {
            assert!(!surely_compiles(pattern), "{pattern}");
        }
    }
}
