//! The expansion of macros, in code and in annotations alike.

use std::rc::Rc;

use rustc_hash::FxHashMap;
use tensorproof_c_ir::Loc;
use tensorproof_ir::Source;
use typed_arena::Arena;

use crate::lexer::{Kind, Token, tokenize};
use crate::{Parsed, fail};

/// Limits on what all the macros of a unit may write, and on how deep their uses may nest.
const MOST_TOKENS: usize = 8_000_000;
const LONGEST_TOKEN: usize = 1 << 16;
const DEEPEST: usize = 200;

pub struct Macros<'a> {
    texts: &'a Arena<Source>,
    defined: FxHashMap<&'a str, Rc<Macro<'a>>>,
    /// The macros whose expansions are being read.
    active: Vec<&'a str>,
    written: usize,
    depth: usize,
    counter: usize,
    /// What `#pragma push_macro` has put aside.
    saved: Vec<(&'a str, Option<Rc<Macro<'a>>>)>,
}

struct Macro<'a> {
    parameters: Option<Vec<&'a str>>,
    is_variadic: bool,
    body: Vec<Token<'a>>,
}

/// What is left to read: expansions, innermost last, and then the text.
struct Input<'a, 't> {
    expansions: Vec<std::vec::IntoIter<Token<'a>>>,
    text: std::slice::Iter<'t, Token<'a>>,
}

impl<'a> Input<'a, '_> {
    fn peek(&self) -> Option<&Token<'a>> {
        let expanded = self.expansions.iter().rev().find_map(|expansion| expansion.as_slice().first());
        expanded.or(self.text.as_slice().first())
    }
}

impl<'a> Macros<'a> {
    pub fn new(texts: &'a Arena<Source>) -> Self {
        Self {
            texts,
            defined: FxHashMap::default(),
            active: Vec::new(),
            written: 0,
            depth: 0,
            counter: 0,
            saved: Vec::new(),
        }
    }

    pub fn save(&mut self, name: &'a str) {
        self.saved.push((name, self.defined.get(name).cloned()));
    }

    pub fn restore(&mut self, name: &str) {
        if let Some(at) = self.saved.iter().rposition(|(saved, _)| *saved == name) {
            let (name, definition) = self.saved.remove(at);
            self.undefine(name);
            self.defined.extend(definition.map(|definition| (name, definition)));
        }
    }

    pub fn is_defined(&self, name: &str) -> bool {
        self.defined.contains_key(name)
    }

    pub fn undefine(&mut self, name: &str) {
        self.defined.remove(name);
    }

    pub fn define(&mut self, loc: Loc, tokens: &[Token<'a>]) -> Parsed<()> {
        let [name @ Token { kind: Kind::Word, .. }, rest @ ..] = tokens else {
            return fail(loc, "expected the name of a macro after `#define`");
        };
        let mut definition = Macro { parameters: None, is_variadic: false, body: rest.to_vec() };
        if let [Token { text: "(", follows_space: false, .. }, inside @ ..] = rest {
            let Some(close) = inside.iter().position(|token| token.text == ")") else {
                return fail(name.loc, "the parameters of this macro have no `)`");
            };
            let mut parameters = Vec::new();
            for parameter in inside[..close].split(|token| token.text == ",").filter(|_| close > 0) {
                parameters.push(match parameter {
                    [Token { text: "...", .. }] => "__VA_ARGS__",
                    [word] | [word, Token { text: "...", .. }] if word.kind == Kind::Word => word.text,
                    _ => return fail(name.loc, "the parameters of a macro must be names"),
                });
            }
            let is_variadic = close > 0 && inside[close - 1].text == "...";
            definition = Macro { parameters: Some(parameters), is_variadic, body: inside[close + 1..].to_vec() };
        }
        self.defined.insert(name.text, Rc::new(definition));
        Ok(())
    }

    pub fn expand(&mut self, tokens: &[Token<'a>], source: &Source, output: &mut Vec<Token<'a>>) -> Parsed<()> {
        let mut input = Input { expansions: Vec::new(), text: tokens.iter() };
        while let Some(token) = self.next(&mut input) {
            let is_name = token.kind == Kind::Word && !token.is_painted;
            if is_name && token.text == "__COUNTER__" {
                self.counter += 1;
                output.push(Token::new(Kind::Number, self.keep((self.counter - 1).to_string(), token.loc)?, token.loc));
                continue;
            } else if is_name && matches!(token.text, "__LINE__" | "__FILE__") {
                let place = source.place(token.loc.span());
                let (kind, text) = match token.text {
                    "__LINE__" => (Kind::Number, place.line.to_string()),
                    _ => (Kind::String, format!("\"{}\"", place.path.to_string_lossy().replace(['\\', '"'], "/"))),
                };
                output.push(Token::new(kind, self.keep(text, token.loc)?, token.loc));
                continue;
            }
            let is_used = |found: &Rc<Macro>| found.parameters.is_none() || input.peek().is_some_and(|t| t.text == "(");
            let Some(definition) = is_name.then(|| self.defined.get(token.text).cloned()).flatten().filter(is_used)
            else {
                output.push(token);
                continue;
            };
            let (arguments, loc) = self.arguments(&definition, &token, &mut input)?;
            if let ("_Pragma", Some(text)) = (token.text, arguments.iter().flatten().next()) {
                check_pragma(text.text.trim_start_matches(['"', ' ']), loc)?;
            }
            self.depth += 1;
            if self.depth + self.active.len() > DEEPEST {
                return fail(loc, "macros are nested too deeply here");
            }
            let mut expansion = self.substitute(&definition, &arguments, loc, source)?;
            self.depth -= 1;
            if let Some(first) = expansion.first_mut() {
                first.follows_space = token.follows_space;
            }
            self.active.push(token.text);
            input.expansions.push(expansion.into_iter());
        }
        Ok(())
    }

    fn next(&mut self, input: &mut Input<'a, '_>) -> Option<Token<'a>> {
        let mut token = loop {
            match input.expansions.last_mut().map(Iterator::next) {
                Some(Some(token)) => break token,
                Some(None) => drop((input.expansions.pop(), self.active.pop())),
                None => break *input.text.next()?,
            }
        };
        token.is_painted |= self.active.contains(&token.text);
        Some(token)
    }

    /// Reads the arguments of a use, and gives the place of the whole use.
    fn arguments(
        &mut self,
        definition: &Macro<'a>,
        name: &Token<'a>,
        input: &mut Input<'a, '_>,
    ) -> Parsed<(Vec<Vec<Token<'a>>>, Loc)> {
        let Some(parameters) = &definition.parameters else { return Ok((Vec::new(), name.loc)) };
        self.next(input);
        let (mut arguments, mut current, mut depth) = (Vec::new(), Vec::new(), 0);
        let loc = loop {
            let Some(token) = self.next(input) else {
                return fail(name.loc, format!("the arguments of the macro `{}` have no `)`", name.text));
            };
            self.spend(1, name.loc)?;
            let takes_rest = definition.is_variadic && arguments.len() + 1 == parameters.len();
            match token.text {
                ")" if depth == 0 => break name.loc.to(token.loc),
                "," if depth == 0 && !takes_rest => arguments.push(std::mem::take(&mut current)),
                text => {
                    depth += i32::from(text == "(") - i32::from(text == ")");
                    current.push(token);
                }
            }
        };
        if !(parameters.is_empty() && arguments.is_empty() && current.is_empty()) {
            arguments.push(current);
        }
        if definition.is_variadic && arguments.len() + 1 == parameters.len() {
            arguments.push(Vec::new());
        }
        if arguments.len() != parameters.len() {
            let (name, wanted, given) = (name.text, parameters.len(), arguments.len());
            return fail(loc, format!("the macro `{name}` takes {wanted} arguments, but is given {given}"));
        }
        Ok((arguments, loc))
    }

    fn substitute(
        &mut self,
        definition: &Macro<'a>,
        arguments: &[Vec<Token<'a>>],
        loc: Loc,
        source: &Source,
    ) -> Parsed<Vec<Token<'a>>> {
        let argument = |token: &Token| {
            let position = definition.parameters.as_ref()?.iter().position(|name| *name == token.text)?;
            Some(&arguments[position])
        };
        let mut output: Vec<Token<'a>> = Vec::new();
        let (mut pastes, mut last_was_empty) = (false, true);
        let mut body = definition.body.iter().peekable();
        while let Some(token) = body.next() {
            if token.text == "##" {
                pastes = true;
                continue;
            }
            let mut piece = Vec::new();
            if let Some(quoted) = body.peek().filter(|_| token.text == "#").and_then(|next| argument(next)) {
                body.next();
                piece.push(Token::new(Kind::String, self.keep(stringify(quoted), loc)?, loc));
            } else if let Some(argument) = argument(token) {
                if pastes || body.peek().is_some_and(|next| next.text == "##") {
                    piece.extend_from_slice(argument);
                } else {
                    self.expand(argument, source, &mut piece)?;
                }
            } else {
                piece.push(Token { loc, ..*token });
            }
            self.spend(piece.len() + 1, loc)?;
            let is_empty = piece.is_empty();
            match (output.last().copied().filter(|_| pastes && !last_was_empty), piece.first_mut()) {
                // As in GNU C, `, ## __VA_ARGS__` drops the comma when there are no arguments.
                (Some(Token { text: ",", .. }), None) => drop(output.pop()),
                (Some(left), Some(right)) if left.text != "," => {
                    output.pop();
                    *right = self.paste(&left, right, loc)?;
                }
                _ => {}
            }
            output.append(&mut piece);
            last_was_empty = is_empty && (last_was_empty || !pastes);
            pastes = false;
        }
        Ok(output)
    }

    fn paste(&mut self, left: &Token<'a>, right: &Token<'a>, loc: Loc) -> Parsed<Token<'a>> {
        let text = self.keep(format!("{}{}", left.text, right.text), loc)?;
        match tokenize(text, loc.source).ok().as_deref() {
            Some([token]) => Ok(Token::new(token.kind, token.text, loc)),
            _ => fail(loc, format!("`##` makes `{text}`, which is not one token")),
        }
    }

    fn keep(&mut self, text: String, loc: Loc) -> Parsed<&'a str> {
        self.spend(if text.len() > LONGEST_TOKEN { MOST_TOKENS } else { text.len() }, loc)?;
        Ok(&self.texts.alloc(Source::new("", text)).text)
    }

    fn spend(&mut self, tokens: usize, loc: Loc) -> Parsed<()> {
        self.written += tokens;
        if self.written > MOST_TOKENS { fail(loc, "the macros expand to too much text") } else { Ok(()) }
    }
}

/// Refuses the pragmas that change what the code means, where they are not followed.
fn check_pragma(text: &str, loc: Loc) -> Parsed<()> {
    let refused = ["pack", "pop_macro"].into_iter().find(|name| text.starts_with(name));
    refused.map_or(Ok(()), |name| fail(loc, format!("`{name}` is supported only after `#pragma`")))
}

fn stringify(tokens: &[Token]) -> String {
    let mut text = String::from('"');
    for (position, token) in tokens.iter().enumerate() {
        if token.follows_space && position > 0 {
            text.push(' ');
        }
        text += &token.text.replace('\\', "\\\\").replace('"', "\\\"");
    }
    text + "\""
}
