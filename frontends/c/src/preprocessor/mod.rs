//! Directives: includes, conditionals and the definitions of macros.

mod macros;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use rustc_hash::FxHashSet;
use tensorproof_c_ir::{Loc, Origin, Phrase, Specification};
use tensorproof_ir::Source;
use typed_arena::Arena;

use self::macros::Macros;
use crate::lexer::{Kind, Token, tokenize, tokenize_acsl};
use crate::{Failure, Options, Parsed, Program, Reader, fail, headers, parser};

const DEEPEST_INCLUDE: usize = 64;
const MOST_INCLUDES: usize = 4096;

/// The texts that tokens point into.
pub struct Files<'a> {
    texts: &'a Arena<Source>,
    program: &'a Program<'a>,
    read: &'a Reader<'a>,
    pub sources: Vec<&'a Source>,
    pub origins: Vec<Origin>,
    /// The pragmas of OpenMP, with whether the compiler heeds them.
    pub parallel: BTreeMap<Loc, bool>,
}

impl<'a> Files<'a> {
    pub fn new(texts: &'a Arena<Source>, program: &'a Program, read: &'a Reader<'a>) -> Self {
        let mut files =
            Self { texts, program, read, sources: Vec::new(), origins: Vec::new(), parallel: BTreeMap::new() };
        program.files.iter().for_each(|(source, _)| _ = files.add(source.clone(), Origin::Given));
        files
    }

    /// A file that is read twice keeps its number, so that its places are the same.
    pub fn add(&mut self, source: Source, origin: Origin) -> u32 {
        let known = self.sources.iter().position(|known| known.path == source.path && known.text == source.text);
        known.unwrap_or_else(|| {
            self.sources.push(self.texts.alloc(source));
            self.origins.push(origin);
            self.sources.len() - 1
        }) as u32
    }

    fn read(&self, path: &Path) -> Parsed<Option<Source>> {
        (self.read)(path).map_err(|error| Failure::Input(error.into()))
    }
}

/// The state of one file that is compiled.
pub struct Preprocessor<'a, 'f> {
    pub files: &'f mut Files<'a>,
    options: &'a Options,
    macros: Macros<'a>,
    output: Vec<Token<'a>>,
    once: FxHashSet<u32>,
    includes: usize,
    /// The stack of `#pragma pack`.
    packings: Vec<Option<Token<'a>>>,
}

struct Conditional {
    loc: Loc,
    is_active: bool,
    /// No later branch may be taken.
    is_settled: bool,
    has_else: bool,
}

impl<'a, 'f> Preprocessor<'a, 'f> {
    pub fn new(files: &'f mut Files<'a>, options: &'a Options) -> Self {
        let macros = Macros::new(files.texts);
        Self {
            files,
            options,
            macros,
            output: Vec::new(),
            once: FxHashSet::default(),
            includes: 0,
            packings: vec![None],
        }
    }

    /// The tokens of the file and all that it includes, with macros expanded.
    pub fn run(&mut self, source: &Source) -> Parsed<Vec<Token<'a>>> {
        let define = |define: &String| {
            let (name, text) = define.split_once('=').unwrap_or((define, "1"));
            format!("#define {name} {text}").replace(['\n', '\r'], " ") + "\n"
        };
        let preludes = self.options.preludes.iter().map(|path| format!("#include \"{}\"\n", path.display()));
        let given: String = self.options.defines.iter().map(define).chain(preludes).collect();
        let predefined =
            self.files.add(Source::new("<predefined>", headers::predefined(self.files.program.abi)), Origin::Library);
        let given = self.files.add(Source::new("<command line>", given), Origin::Library);
        let main = self.files.add(source.clone(), Origin::Given);
        [predefined, given, main].into_iter().try_for_each(|file| self.file(file, 0))?;
        let end = source.text.trim_end().len() as u32;
        self.output.push(Token::new(Kind::End, "", Loc { source: main, start: end, end }));
        Ok(std::mem::take(&mut self.output))
    }

    /// The annotation that says what an entry of the contract file does, under the macros at the end of the code.
    pub fn annotation(&mut self, specification: &'a Specification, file: u32) -> Parsed<Vec<Token<'a>>> {
        let place =
            |phrase: &Phrase| Loc { source: file, start: phrase.span.start as u32, end: phrase.span.end as u32 };
        let (source, name) = (self.files.sources[file as usize], place(&specification.name));
        let nothing = specification.assigns.as_ref().filter(|assigns| assigns.is_empty());
        let mut tokens = vec![Token::new(Kind::AnnotationStart, "/*@", name)];
        tokens.extend(
            nothing.iter().flat_map(|_| ["assigns", "\\nothing", ";"]).map(|text| Token::new(Kind::Word, text, name)),
        );
        let assigns = specification.assigns.as_deref().unwrap_or_default();
        for (keyword, phrases) in
            [("requires", &specification.requires[..]), ("assigns", assigns), ("ensures", &specification.ensures)]
        {
            for phrase in phrases {
                let whole = place(phrase);
                let moved = |token: Token<'a>| match phrase.span.end - phrase.span.start == phrase.text.len() {
                    true => Token {
                        loc: Loc { start: whole.start + token.loc.start, end: whole.start + token.loc.end, ..whole },
                        ..token
                    },
                    false => Token { loc: whole, ..token },
                };
                let written: Vec<Token> = tokenize_acsl(&phrase.text, file)?.into_iter().map(moved).collect();
                tokens.push(Token::new(Kind::Word, keyword, whole));
                self.macros.expand(&written, source, &mut tokens)?;
                tokens.push(Token::new(Kind::Punctuation, ";", Loc { start: whole.end, ..whole }));
            }
        }
        tokens.extend([Token::new(Kind::AnnotationEnd, "*/", name), Token::new(Kind::End, "", name)]);
        Ok(tokens)
    }

    /// Under `#pragma pack`, each struct gets an attribute that says so.
    fn text(&mut self, tokens: &[Token<'a>], source: &Source) -> Parsed<()> {
        let start = self.output.len();
        self.macros.expand(tokens, source, &mut self.output)?;
        if let Some(Some(packing)) = self.packings.last() {
            for token in self.output.split_off(start) {
                self.output.push(token);
                if matches!(token.text, "struct" | "union") {
                    let word = |text| Token::new(Kind::Word, text, token.loc);
                    self.output.extend([
                        word("__declspec"),
                        word("("),
                        word("pack"),
                        word("("),
                        *packing,
                        word(")"),
                        word(")"),
                    ]);
                }
            }
        }
        Ok(())
    }

    /// All others only help a compiler.
    fn pragma(&mut self, name: &Token<'a>, arguments: &[Token<'a>]) -> Parsed<()> {
        let quoted = arguments.get(2).map_or("", |token| token.text.trim_matches('"'));
        match arguments.first().map_or("", |token| token.text) {
            "once" => _ = self.once.insert(name.loc.source),
            "omp" => {
                let loc = arguments.iter().fold(name.loc, |loc, token| loc.to(token.loc));
                *self.files.parallel.entry(loc).or_default() |= self.macros.is_defined("_OPENMP");
            }
            "push_macro" => self.macros.save(quoted),
            "pop_macro" => self.macros.restore(quoted),
            "pack" => {
                let arguments = self.expanded(name, arguments)?;
                let has = |word: &str| arguments.iter().any(|token| token.text == word);
                let (given, current) =
                    (arguments.iter().find(|token| token.kind == Kind::Number), self.packings.pop().flatten());
                match (has("push"), has("pop")) {
                    (true, _) => self.packings.extend([current, given.copied().or(current)]),
                    (_, true) => {}
                    _ => self.packings.push(given.copied()),
                }
            }
            _ => {}
        }
        Ok(())
    }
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
                _ if !is_directive(first) && is_active => self.text(part, source)?,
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
                ("__has_include", [Token { text: "(", .. }, inside @ ..]) => {
                    let close = inside.iter().position(|token| token.text == ")").unwrap_or(inside.len());
                    let (header, is_quoted, loc) = self.header_name(name, &inside[..close])?;
                    resolved.push(number(self.find(&header, is_quoted, loc)?.is_some(), first.loc));
                    inside.get(close + 1..).unwrap_or_default()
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
            "pragma" => self.pragma(name, arguments)?,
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
        let (header, is_quoted, loc) = self.header_name(name, arguments)?;
        let Some(file) = self.find(&header, is_quoted, loc)? else {
            return fail(loc, format!("cannot find `{header}`; name its folder with -I"));
        };
        if self.once.contains(&file) {
            return Ok(());
        } else if self.files.origins[file as usize] == Origin::Library {
            self.once.insert(file);
        }
        self.file(file, depth + 1)
    }

    /// Also gives whether it is in quotes, and where it stands.
    fn header_name(&mut self, name: &Token<'a>, arguments: &[Token<'a>]) -> Parsed<(String, bool, Loc)> {
        let is_computed = arguments.first().is_some_and(|token| token.kind == Kind::Word);
        let arguments = if is_computed { self.expanded(name, arguments)? } else { arguments.to_vec() };
        Ok(match &arguments[..] {
            [Token { kind: Kind::String, text, loc, .. }, ..] => {
                (text[1..text.len() - 1].replace('\\', "/"), true, *loc)
            }
            [Token { text: "<", loc, .. }, inside @ .., last @ Token { text: ">", .. }] => {
                let words = inside.iter().flat_map(|token| [if token.follows_space { " " } else { "" }, token.text]);
                (words.collect::<String>().trim().to_owned(), false, loc.to(last.loc))
            }
            _ => return fail(name.loc, "expected \"file\" or <file> after `#include`"),
        })
    }

    fn find(&mut self, header: &str, is_quoted: bool, loc: Loc) -> Parsed<Option<u32>> {
        let standard = headers::standard(header, self.files.program.abi);
        let beside = self.files.sources[loc.source as usize].path.parent().filter(|_| is_quoted);
        let is_own = self.files.origins[loc.source as usize] == Origin::Library && !is_quoted;
        let given = self.options.include_dirs.iter().map(PathBuf::as_path).filter(|_| !is_own);
        for folder in beside.into_iter().chain(given) {
            // A C library's own headers are full of extensions, so the built-in ones stand in for them.
            if let Some(source) = self.files.read(&folder.join(header))?
                && (standard.is_none() || self.files.read(&folder.join("stdlib.h"))?.is_none())
            {
                return Ok(Some(self.files.add(source, Origin::Included)));
            }
        }
        Ok(standard.map(|text| self.files.add(Source::new(format!("<{header}>"), text), Origin::Library)))
    }
}
