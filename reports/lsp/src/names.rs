//! Hover, inlay hints and definitions. Names are found by scanning a line, so a text need not parse.

use serde_json::{Value, json};
use tensorproof_ir::graph::{Model, ValueInfo};
use tensorproof_ir::report::{Report, TensorFacts};
use tensorproof_ir::{Rule, Span};
use tensorproof_render::rules;
use tensorproof_render::text::{escaped, tensor_summary};

use crate::check::{Checked, is_contract};
use crate::document::{Document, Position, Range};
use crate::inferred;

/// `report` may be older than the text, which matters little to a search by name.
pub fn hover(model: Option<&Model>, report: &Report, document: &Document, position: Position) -> Option<Value> {
    let describe = |name: &str| {
        if let Some(program) = &report.program {
            return inferred::describe(program, name);
        }
        let (model, facts) = (model?, report.model.as_ref()?);
        let tensor = tensor(report, name).map(|tensor| format!("{name}: {}", tensor_summary(tensor)));
        let dim = || {
            let users: Vec<_> = inputs_with(model, name).map(|input| input.name.as_str()).collect();
            (!users.is_empty()).then(|| format!("{name}: a dim of {}", users.join(", ")))
        };
        let node = || {
            let layer = facts.layers.iter().find(|layer| layer.node == name)?;
            let obligations = layer.obligations.iter().map(|(rule, status)| format!("{rule} {status}"));
            Some(format!("{name}: {}; {}", layer.operator, obligations.collect::<Vec<_>>().join(", ")))
        };
        let rule = || Rule::from_name(name).filter(|_| document.slice(document.line(position.line)).contains("rule"));
        tensor.or_else(dim).or_else(node).or_else(|| rule().map(|rule| rules::summary(rule).to_owned()))
    };
    let (span, text) = names_at(document, position).find_map(|span| Some((span, describe(document.slice(span))?)))?;
    Some(json!({"contents": {"kind": "plaintext", "value": escaped(&text)}, "range": document.range(span)}))
}

/// A dim is defined by its entry in the contract, and that entry by the input that declares the dim.
pub fn definition(checked: &Checked, document: &Document, position: Position) -> Option<Value> {
    let location = |document: &Document, span: Span| json!({"uri": document.uri, "range": document.range(span)});
    let mut names = names_at(document, position).map(|span| document.slice(span));
    let Some(model) = &checked.model else {
        let (functions, predicates) =
            (&checked.report.as_ref()?.program.as_ref()?.functions, inferred::declarations(document));
        let function = |name| {
            let place = &functions.iter().find(|function| function.name == name)?.place;
            Some(location(checked.documents.get(&place.path)?, place.span))
        };
        return names.find_map(|name| function(name).or_else(|| Some(location(document, *predicates.get(name)?))));
    };
    let graph = &model.graph;
    let in_contract = |name: &str| {
        let (contract, entry) =
            (checked.contract_document()?, checked.contract.as_ref()?.dims.get(name)?.place.as_ref()?);
        let is_here = contract.path() == document.path() && contract.position(entry.span.start).line == position.line;
        (!is_here).then(|| location(contract, entry.span))
    };
    let in_model = |name: &str| {
        let node =
            graph.nodes.iter().find(|node| node.name == name || node.outputs.iter().any(|output| output == name));
        let input = || graph.inputs.iter().find(|input| input.name == name).or_else(|| inputs_with(model, name).next());
        let weight = || graph.value_info.iter().find(|value| value.name == name)?.span;
        let span = node.and_then(|node| node.span).or_else(|| input()?.span).or_else(weight)?;
        Some(location(checked.documents.get(&model.path)?, span))
    };
    names.find_map(|name| in_contract(name).or_else(|| in_model(name)))
}

/// A tensor's type and range behind its node or its table, and what was inferred behind a function, loop or predicate.
pub fn inlay_hints(checked: &Checked, document: &Document, range: Range) -> Vec<Value> {
    let Some(report) = &checked.report else { return Vec::new() };
    let summary = |name: &str| tensor(report, name).map(tensor_summary);
    let labels: Vec<(usize, String)> = match &checked.model {
        Some(_) if is_contract(document.path()) => {
            document.lines().filter_map(|line| Some((line.end, summary(table_name(document.slice(line))?)?))).collect()
        }
        Some(model) => (model.graph.nodes.iter())
            .filter_map(|node| {
                let results: Vec<_> = node.outputs.iter().filter_map(|name| summary(name)).collect();
                Some((node.span?.end, results.join(", ")))
            })
            .collect(),
        None => {
            let all = inferred::in_document(report, document).into_iter();
            all.map(|inferred| (document.line(inferred.line).end, inferred.hint)).collect()
        }
    };
    let hints = labels.into_iter().map(|(offset, label)| (document.position(offset), label));
    hints
        .filter(|(position, label)| {
            !label.is_empty() && range.shares_a_line_with(Range { start: *position, end: *position })
        })
        // An editor may cut a long label short.
        .map(|(position, label)| json!({"position": position, "label": escaped(&label), "tooltip": escaped(&label), "paddingLeft": true}))
        .collect()
}

/// The `NAME` of `[inputs.NAME]` or `[outputs.NAME]`.
fn table_name(line: &str) -> Option<&str> {
    let (table, name) = line.trim_start().strip_prefix('[')?.rsplit_once(']')?.0.split_once('.')?;
    matches!(table.trim(), "inputs" | "outputs").then(|| name.trim().trim_matches(['"', '\'']))
}

fn tensor<'a>(report: &'a Report, name: &str) -> Option<&'a TensorFacts> {
    report.model.as_ref()?.tensors.iter().find(|tensor| tensor.name == name)
}

/// The names of an input's dynamic dims.
pub fn dims_of(input: &ValueInfo) -> Vec<String> {
    let shape = input.input_shape().unwrap_or_default();
    shape.iter().filter_map(|size| Some(size.as_symbol()?.name()?.to_owned())).collect()
}

fn inputs_with<'a>(model: &'a Model, dim: &str) -> impl Iterator<Item = &'a ValueInfo> {
    model.graph.inputs.iter().filter(move |input| dims_of(input).iter().any(|name| name == dim))
}

/// What the cursor may be on: the text in backticks, quotes or bars around it, then the word, then SMT-LIB's symbol.
fn names_at(document: &Document, position: Position) -> impl Iterator<Item = Span> {
    let (line, offset) = (document.line(position.line), document.offset(position));
    let (before, after) = (&document.text()[line.start..offset], &document.text()[offset..line.end]);
    let quoted = move |quote: char| {
        let start = before.rfind(quote).filter(|_| before.matches(quote).count() % 2 == 1)?;
        Some(Span { start: line.start + start + 1, end: offset + after.find(quote)? })
    };
    let run = |belongs: fn(char) -> bool| Span {
        start: line.start + before.trim_end_matches(belongs).len(),
        end: line.end - after.trim_start_matches(belongs).len(),
    };
    let symbol = run(|c| !c.is_whitespace() && !"()".contains(c));
    ['`', '"', '\'', '|'].into_iter().filter_map(quoted).chain([run(is_word), symbol])
}

pub fn is_word(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}
