//! Directives: includes, conditionals and the definitions of macros.

mod macros;

use std::path::{Path, PathBuf};

use rustc_hash::FxHashSet;
use tensorproof_c_ir::Loc;
use tensorproof_ir::Source;
use typed_arena::Arena;

use self::macros::{Macros, check_pragma};
use crate::lexer::{Kind, Token, tokenize};
use crate::{Failure, Options, Parsed, Reader, fail, headers, parser};

const DEEPEST_INCLUDE: usize = 64;
const MOST_INCLUDES: usize = 4096;

/// The texts that tokens point into.
pub struct Files<'a> {
    texts: &'a Arena<Source>,
    options: &'a Options,
    read: &'a Reader<'a>,
    pub sources: Vec<&'a Source>,
    /// For each source, whether it is a standard header.
    pub builtin: Vec<bool>,
}

impl<'a> Files<'a> {
    pub fn new(texts: &'a Arena<Source>, options: &'a Options, read: &'a Reader<'a>) -> Self {
        Self { texts, options, read, sources: Vec::new(), builtin: Vec::new() }
    }

    /// A file that is read twice keeps its number, so that its places are the same.
    fn add(&mut self, source: Source, builtin: bool) -> u32 {
        let known = self.sources.iter().position(|known| known.path == source.path);
        known.unwrap_or_else(|| {
            self.sources.push(self.texts.alloc(source));
            self.builtin.push(builtin);
            self.sources.len() - 1
        }) as u32
    }
}

/// The tokens of the file and all that it includes, with macros expanded.
pub fn run<'a>(source: &Source, files: &mut Files<'a>) -> Parsed<Vec<Token<'a>>> {
    let main = files.add(source.clone(), false);
    let define = |define: &String| {
        let (name, text) = define.split_once('=').unwrap_or((define, "1"));
        format!("#define {name} {text}\n").replacen(['\n', '\r'], " ", define.matches(['\n', '\r']).count())
    };
    let defines: String = files.options.defines.iter().map(define).collect();
    let predefined = files.add(Source::new("<predefined>", headers::PREDEFINED), true);
    let given = files.add(Source::new("<command line>", defines), true);
    let macros = Macros::new(files.texts);
    let mut preprocessor = Preprocessor { files, macros, output: Vec::new(), once: FxHashSet::default(), includes: 0 };
    for file in [predefined, given, main] {
        preprocessor.file(file, 0)?;
    }
    let end = source.text.trim_end().len() as u32;
    preprocessor.output.push(Token::new(Kind::End, "", Loc { source: main, start: end, end }));
    Ok(preprocessor.output)
}

struct Preprocessor<'a, 'f> {
    files: &'f mut Files<'a>,
    macros: Macros<'a>,
    output: Vec<Token<'a>>,
    once: FxHashSet<u32>,
    includes: usize,
}

struct Conditional {
    loc: Loc,
    is_active: bool,
    /// No later branch may be taken.
    is_settled: bool,
    has_else: bool,
}

impl<'a> Preprocessor<'a, '_> {
    fn file(&mut self, file: u32, depth: usize) -> Parsed<()> {
        let source = self.files.sources[file as usize];
        let tokens = tokenize(&source.text, file)?;
        let is_directive = |token: &Token| token.starts_line && token.text == "#";
        let mut open: Vec<Conditional> = Vec::new();
        let mut rest = &tokens[..];
        while let [first, tail @ ..] = rest {
            let is_active = open.last().is_none_or(|conditional| conditional.is_active);
            let ends = |token: &Token| if is_directive(first) { token.starts_line } else { is_directive(token) };
            let (part, after) = rest.split_at(1 + tail.iter().position(ends).unwrap_or(tail.len()));
            rest = after;
            match part {
                _ if !is_directive(first) && is_active => self.macros.expand(part, source, &mut self.output)?,
                [_, name, arguments @ ..] if is_directive(first) => {
                    let is_conditional = self.conditional(name, arguments, is_active, &mut open)?;
                    if is_active && !is_conditional {
                        self.directive(name, arguments, depth)?;
                    }
                }
                _ => {}
            }
        }
        open.last().map_or(Ok(()), |conditional| fail(conditional.loc, "this conditional has no `#endif`"))
    }

    /// Whether the directive is part of a conditional.
    fn conditional(
        &mut self,
        name: &Token<'a>,
        arguments: &[Token<'a>],
        is_active: bool,
        open: &mut Vec<Conditional>,
    ) -> Parsed<bool> {
        match name.text {
            "if" | "ifdef" | "ifndef" => {
                let holds = is_active && self.test(name, arguments)?;
                let is_settled = holds || !is_active;
                open.push(Conditional { loc: name.loc, is_active: holds, is_settled, has_else: false });
            }
            "elif" | "else" => {
                let Some(last) = open.last_mut().filter(|last| !last.has_else) else {
                    return fail(name.loc, format!("this `#{}` belongs to no `#if`", name.text));
                };
                last.has_else = name.text == "else";
                last.is_active = !last.is_settled && (last.has_else || self.test(name, arguments)?);
                last.is_settled |= last.is_active;
            }
            "endif" if open.pop().is_none() => return fail(name.loc, "this `#endif` belongs to no `#if`"),
            "endif" => {}
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn test(&mut self, name: &Token<'a>, arguments: &[Token<'a>]) -> Parsed<bool> {
        if name.text.ends_with("def") {
            let Some(word) = arguments.first() else { return fail(name.loc, "expected the name of a macro") };
            return Ok(self.macros.is_defined(word.text) == (name.text == "ifdef"));
        }
        let number = |holds: bool, loc: Loc| Token::new(Kind::Number, if holds { "1" } else { "0" }, loc);
        let (mut rest, mut resolved) = (arguments, Vec::new());
        while let [first, tail @ ..] = rest {
            rest = match (first.text, tail) {
                (
                    "defined",
                    [Token { text: "(", .. }, word, Token { text: ")", .. }, tail @ ..] | [word, tail @ ..],
                ) => {
                    resolved.push(number(self.macros.is_defined(word.text), first.loc));
                    tail
                }
                _ => {
                    resolved.push(*first);
                    tail
                }
            };
        }
        let mut expanded = self.expanded(name, &resolved)?;
        for token in expanded.iter_mut().filter(|token| token.kind == Kind::Word) {
            *token = number(false, token.loc);
        }
        expanded.push(Token::new(Kind::End, "", arguments.last().unwrap_or(name).loc));
        parser::condition(&expanded)
    }

    fn expanded(&mut self, name: &Token<'a>, tokens: &[Token<'a>]) -> Parsed<Vec<Token<'a>>> {
        let mut expanded = Vec::new();
        self.macros.expand(tokens, self.files.sources[name.loc.source as usize], &mut expanded)?;
        Ok(expanded)
    }

    fn directive(&mut self, name: &Token<'a>, arguments: &[Token<'a>], depth: usize) -> Parsed<()> {
        let first = arguments.first().map_or("", |token| token.text);
        match name.text {
            "define" => self.macros.define(name.loc, arguments)?,
            "undef" => self.macros.undefine(first),
            "include" => self.include(name, arguments, depth)?,
            "pragma" if first == "once" => drop(self.once.insert(name.loc.source)),
            "pragma" => check_pragma(first, name.loc)?,
            "line" | "warning" | "ident" => {}
            "error" => {
                let words: Vec<&str> = arguments.iter().map(|token| token.text).collect();
                return fail(name.loc, format!("#error {}", words.join(" ")));
            }
            _ if name.kind == Kind::Number => {}
            other => return fail(name.loc, format!("`#{other}` is no directive")),
        }
        Ok(())
    }

    fn include(&mut self, name: &Token<'a>, arguments: &[Token<'a>], depth: usize) -> Parsed<()> {
        self.includes += 1;
        if depth >= DEEPEST_INCLUDE || self.includes > MOST_INCLUDES {
            return fail(name.loc, "too many nested includes: does a header without a guard include itself?");
        }
        let is_computed = arguments.first().is_some_and(|token| token.kind == Kind::Word);
        let arguments = if is_computed { self.expanded(name, arguments)? } else { arguments.to_vec() };
        let (header, is_quoted, loc) = match &arguments[..] {
            [Token { kind: Kind::String, text, loc, .. }, ..] => {
                (text[1..text.len() - 1].replace('\\', "/"), true, *loc)
            }
            [Token { text: "<", loc, .. }, inside @ .., last @ Token { text: ">", .. }] => {
                let words = inside.iter().flat_map(|token| [if token.follows_space { " " } else { "" }, token.text]);
                (words.collect::<String>().trim().to_owned(), false, loc.to(last.loc))
            }
            _ => return fail(name.loc, "expected \"file\" or <file> after `#include`"),
        };
        let file = self.find(&header, is_quoted, loc)?;
        if self.once.contains(&file) {
            return Ok(());
        }
        if self.files.builtin[file as usize] {
            self.once.insert(file);
        }
        self.file(file, depth + 1)
    }

    fn find(&mut self, header: &str, is_quoted: bool, loc: Loc) -> Parsed<u32> {
        let standard = headers::standard(header);
        let beside = self.files.sources[loc.source as usize].path.parent().filter(|_| is_quoted);
        // The system's own headers are full of extensions, so the built-in ones come before `-I`.
        let given = self.files.options.include_dirs.iter().map(PathBuf::as_path).filter(|_| standard.is_none());
        for folder in beside.into_iter().chain(given).collect::<Vec<&Path>>() {
            let found = (self.files.read)(&folder.join(header)).map_err(|error| Failure::Input(error.into()))?;
            if let Some(source) = found {
                return Ok(self.files.add(source, false));
            }
        }
        match standard {
            Some(text) => Ok(self.files.add(Source::new(format!("<{header}>"), text), true)),
            None => fail(loc, format!("cannot find `{header}`; name its folder with -I")),
        }
    }
}
