//! Completes a model's names where a contract or a model in text expects them. It reads lines, since the text that is
//! being typed seldom parses.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use tensorproof_ir::graph::Model;
use tensorproof_ir::{Rule, Span};

use crate::check::is_contract;
use crate::document::{Document, Position};
use crate::names::{dims_of, is_word};

/// How a name must be written to be read back.
#[derive(Clone, Copy)]
enum Spelling {
    /// A key of TOML or a name of ONNX's text: in double quotes unless it is a plain word.
    Key,
    /// Inside a string that is already open.
    Quoted,
    /// A dim inside a condition: in backticks unless it is a plain word.
    Dim,
}

pub fn at(model: &Model, document: &Document, position: Position) -> Vec<Value> {
    let (line, offset) = (document.line(position.line), document.offset(position));
    let before = &document.text()[line.start..offset];
    let (names, spelling) = if is_contract(document.path()) {
        let mut above =
            (0..position.line.min(document.lines().count())).rev().map(|line| document.slice(document.line(line)));
        expected(model, above.find_map(table_of).unwrap_or_default(), before)
    } else {
        let (quotes, names) = (before.matches('"').count(), tensors(model).into_iter().chain(dims(model)));
        (names.collect(), if quotes % 2 == 1 { Spelling::Quoted } else { Spelling::Key })
    };
    let typed = match spelling {
        Spelling::Quoted => before.rsplit(['"', '\'']).next().unwrap_or_default().len(),
        _ => before.len() - before.trim_end_matches(is_word).len(),
    };
    let range = document.range(Span { start: offset - typed, end: offset });
    let item = |(rank, name): (usize, &String)| {
        let edit = json!({"range": range, "newText": spelled(name, spelling)});
        json!({"label": name, "sortText": format!("{rank:06}"), "textEdit": edit})
    };
    let mut seen = BTreeSet::new();
    names.iter().filter(|name| !name.is_empty() && seen.insert(*name)).enumerate().map(item).collect()
}

/// The names that may follow `before` on a line of a contract's table.
fn expected(model: &Model, table: &str, before: &str) -> (Vec<String>, Spelling) {
    let words = |words: &[&str]| words.iter().map(|word| (*word).to_owned()).collect();
    let is_quoted = before.matches('"').count() % 2 == 1 || before.matches('\'').count() % 2 == 1;
    let key_spelling = if is_quoted { Spelling::Quoted } else { Spelling::Key };
    let before = before.trim_start();
    if let Some(header) = before.strip_prefix('[') {
        let names = match header.split_once('.').map(|(table, _)| table.trim()) {
            Some("inputs") => inputs(model),
            Some("outputs") => tensors(model),
            Some(_) => Vec::new(),
            None if header.starts_with('[') => words(&["waive"]),
            None => words(&["dims", "inputs", "outputs", "random", "target"]),
        };
        return (names, key_spelling);
    }
    let key = before.split_once('=').map(|(key, _)| key.trim());
    match (table, key) {
        _ if before.starts_with('#') => (Vec::new(), key_spelling),
        ("", _) | ("inputs", Some(_)) if is_quoted => (dims(model), Spelling::Dim),
        ("dims", None) => (dims(model), key_spelling),
        ("outputs", Some("independent_along" | "causal_along")) if is_quoted => (dims(model), Spelling::Quoted),
        ("outputs", Some("feeds" | "ignores")) if is_quoted => (inputs(model), Spelling::Quoted),
        ("waive", Some("rule")) if is_quoted => (Rule::ALL.iter().map(ToString::to_string).collect(), Spelling::Quoted),
        ("waive", Some("node")) if is_quoted => {
            (model.graph.nodes.iter().map(|node| node.label().to_owned()).collect(), Spelling::Quoted)
        }
        (_, None) => (words(tensorproof_contract::keys_of(table)), key_spelling),
        _ => (Vec::new(), key_spelling),
    }
}

/// The first word of a table's header.
fn table_of(line: &str) -> Option<&str> {
    let name = line.trim_start().strip_prefix('[')?.trim_start_matches(['[', ' ']);
    name.split(|c| !is_word(c)).next().filter(|word| word.starts_with(char::is_alphabetic))
}

fn spelled(name: &str, spelling: Spelling) -> String {
    let is_plain = name.chars().all(|c| c.is_ascii() && is_word(c)) && !name.starts_with(|c: char| c.is_ascii_digit());
    let string = Value::from(name).to_string();
    let inside = &string[1..string.len() - 1];
    match spelling {
        _ if is_plain => name.to_owned(),
        Spelling::Key => string,
        Spelling::Quoted => inside.to_owned(),
        Spelling::Dim => format!("`{inside}`"),
    }
}

fn dims(model: &Model) -> Vec<String> {
    model.graph.inputs.iter().flat_map(dims_of).collect()
}

fn inputs(model: &Model) -> Vec<String> {
    model.graph.required_inputs().map(|input| input.name.clone()).collect()
}

/// The model's outputs first.
fn tensors(model: &Model) -> Vec<String> {
    let outputs = model.graph.outputs.iter().map(|output| output.name.clone());
    outputs.chain(inputs(model)).chain(model.graph.nodes.iter().flat_map(|node| node.outputs.clone())).collect()
}

#[cfg(test)]
mod tests {
    use tensorproof_ir::Source;

    use super::*;

    fn model() -> Model {
        let text =
            r#"<opset_import: ["": 21]> g (float[batch, ?] "past.0") => (float[batch, ?] y) { y = Relu("past.0") }"#;
        tensorproof_onnx::parse(&Source::new("/m.onnxtxt", text)).unwrap()
    }

    fn completed(text: &str) -> Vec<String> {
        let document = Document::closed(Source::new("/m.contract.toml", text));
        let items = at(&model(), &document, document.position(text.len()));
        items.iter().map(|item| item["textEdit"]["newText"].as_str().unwrap().to_owned()).collect()
    }

    #[test]
    fn names_come_spelled_for_their_place() {
        assert_eq!(completed("[dims]\nba"), ["batch", "\"past.0[1]\""]);
        assert_eq!(completed("require = [\n  \"2 * "), ["batch", "`past.0[1]`"]);
        assert_eq!(completed("[inputs."), ["\"past.0\""]);
        assert_eq!(completed("[inputs.\"pa"), ["past.0"]);
        assert_eq!(completed("[[waive]]\nnode = \""), ["y"]);
        assert!(completed("[dims]\nbatch = [1, ").is_empty());
    }

    #[test]
    fn every_key_that_is_offered_is_one_that_contracts_have() {
        for table in ["", "inputs", "outputs", "random", "target", "waive"] {
            let keys = tensorproof_contract::keys_of(table);
            let header = match table {
                "" => String::new(),
                "inputs" | "outputs" => format!("[{table}.\"past.0\"]"),
                _ => format!("[{table}]"),
            };
            let is_refused = |key: &str| {
                let source = Source::new("/m.contract.toml", format!("{header}\n{key} = 1"));
                tensorproof_contract::parse(&source, &model()).is_err_and(|error| error.cause.contains("not a key"))
            };
            assert!(is_refused("other") && !keys.is_empty() && !keys.iter().any(|key| is_refused(key)), "{table}");
        }
    }
}
