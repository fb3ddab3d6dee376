//! ONNX's text syntax, as `onnx.parser` reads it and `onnx.printer` writes it.

mod attribute;
mod scanner;
mod value;

use bytes::Bytes;
use prost::Message;
use tensorproof_ir::{InputError, Source};

use self::scanner::{Parsed, Scanner};
use crate::proto::{FunctionProto, GraphProto, ModelProto, NodeProto, OpsetProto, ValueInfoProto};

/// What a header that names no IR version means.
const DEFAULT_IR_VERSION: i64 = 10;

pub fn parse(source: &Source) -> Result<ModelProto, InputError> {
    let scanner = &mut Scanner::new(source);
    if scanner.at_end() {
        return Err(InputError::new(&source.path, "the file holds no model"));
    }
    let mut model = header(scanner)?;
    if model.opset_import.is_empty() {
        let error = scanner.error("the model imports no operator set");
        return Err(
            error.with_help(r#"start the file with a header such as <ir_version: 10, opset_import: ["" : 21]>"#)
        );
    }
    model.graph = Some(graph(scanner)?);
    while !scanner.at_end() {
        model.functions.push(function(scanner)?);
    }
    Ok(model)
}

fn header(scanner: &mut Scanner) -> Parsed<ModelProto> {
    let mut model = ModelProto { ir_version: DEFAULT_IR_VERSION, ..ModelProto::default() };
    properties(scanner, |scanner, key| {
        match key {
            "ir_version" => model.ir_version = scanner.integer()?,
            "opset_import" => model.opset_import = opsets(scanner)?,
            "producer_name" => model.producer_name = scanner.string()?.into(),
            "producer_version" => model.producer_version = scanner.string()?.into(),
            "domain" => model.domain = scanner.string()?.into(),
            "model_version" => model.model_version = scanner.integer()?,
            "doc_string" => model.doc_string = scanner.string()?.into(),
            "metadata_props" => {
                let entries = value::key_values(scanner)?;
                model.metadata_props = entries.iter().map(|entry| Bytes::from(entry.encode_to_vec())).collect();
            }
            _ => return Ok(false),
        }
        Ok(true)
    })?;
    Ok(model)
}

/// `<key: value, …>`, where `read` takes the value and says whether it knows the key.
fn properties(scanner: &mut Scanner, mut read: impl FnMut(&mut Scanner, &str) -> Parsed<bool>) -> Parsed<()> {
    let property = |scanner: &mut Scanner| {
        let at_key = scanner.clone();
        let key = scanner.word();
        let known = scanner.eat(":") && read(scanner, key)?;
        if known { Ok(()) } else { Err(at_key.expected("a property such as `opset_import:`")) }
    };
    scanner.optional_list(property).map(drop)
}

fn opsets(scanner: &mut Scanner) -> Parsed<Vec<OpsetProto>> {
    scanner.list("[", "]", |scanner| {
        let domain = scanner.string()?;
        scanner.expect(":")?;
        Ok(OpsetProto { domain, version: scanner.integer()? })
    })
}

fn graph(scanner: &mut Scanner) -> Parsed<GraphProto> {
    let mut graph = GraphProto { name: scanner.name()?, ..GraphProto::default() };
    if scanner.at("(") {
        graph.input = scanner.list("(", ")", |scanner| {
            let input = value::declaration(scanner)?;
            graph.initializer.extend(value::initializer(scanner, &input)?);
            Ok(input)
        })?;
    }
    scanner.expect("=>")?;
    graph.output = scanner.list("(", ")", value::declaration)?;
    scanner.optional_list(|scanner| {
        let declared = value::declaration(scanner)?;
        match value::initializer(scanner, &declared)? {
            Some(initializer) => graph.initializer.push(initializer),
            None => graph.value_info.push(declared),
        }
        Ok(())
    })?;
    graph.node = nodes(scanner)?;
    Ok(graph)
}

fn function(scanner: &mut Scanner) -> Parsed<FunctionProto> {
    let mut function = FunctionProto::default();
    properties(scanner, |scanner, key| {
        match key {
            "opset_import" => function.opset_import = opsets(scanner)?,
            "domain" => function.domain = scanner.string()?,
            "overload" => function.overload = scanner.string()?,
            "doc_string" => function.doc_string = scanner.string()?.into(),
            _ => return Ok(false),
        }
        Ok(true)
    })?;
    if !scanner.at_name() {
        return Err(scanner.expected("a function or the end of the file"));
    }
    function.name = scanner.name()?;
    scanner.optional_list(|scanner| {
        let name = scanner.name()?;
        if scanner.at(":") || scanner.at("=") {
            function.attribute_proto.push(attribute::named(scanner, name)?);
        } else {
            function.attribute.push(name);
        }
        Ok(())
    })?;
    let inputs = scanner.list("(", ")", value::declaration)?;
    scanner.expect("=>")?;
    let outputs = scanner.list("(", ")", value::declaration)?;
    let locals = scanner.optional_list(value::declaration)?;
    let names = |values: &[ValueInfoProto]| values.iter().map(|value| value.name.clone()).collect();
    (function.input, function.output) = (names(&inputs), names(&outputs));
    function.value_info =
        [inputs, outputs, locals].into_iter().flatten().filter(|value| value.declared.is_some()).collect();
    function.node = nodes(scanner)?;
    Ok(function)
}

fn nodes(scanner: &mut Scanner) -> Parsed<Vec<NodeProto>> {
    scanner.expect("{")?;
    let mut nodes = Vec::new();
    while !scanner.eat("}") {
        if !scanner.at_name() && !["[", ",", "="].iter().any(|token| scanner.at(token)) {
            return Err(scanner.expected("a node or `}`"));
        }
        nodes.push(node(scanner)?);
    }
    Ok(nodes)
}

fn node(scanner: &mut Scanner) -> Parsed<NodeProto> {
    let start = scanner.position;
    let mut node = NodeProto::default();
    if scanner.eat("[") {
        node.name = if scanner.at_name() { scanner.name()? } else { String::new() };
        scanner.expect("]")?;
    }
    node.output = operands(scanner)?;
    scanner.expect("=")?;
    let mut parts = dotted_name(scanner)?;
    node.op_type = parts.pop().unwrap_or_default();
    node.domain = parts.join(".");
    if scanner.eat(":") {
        node.overload = scanner.name()?;
    }
    node.attribute = attribute::list(scanner)?;
    scanner.expect("(")?;
    node.input = operands(scanner)?;
    scanner.expect(")")?;
    if node.attribute.is_empty() {
        node.attribute = attribute::list(scanner)?;
    }
    node.span = scanner.span_from(start);
    Ok(node)
}

fn dotted_name(scanner: &mut Scanner) -> Parsed<Vec<String>> {
    let mut parts = vec![scanner.name()?];
    while scanner.eat(".") {
        parts.push(scanner.name()?);
    }
    Ok(parts)
}

/// Nothing before a comma is an omitted operand, and nothing after the last comma is no operand.
fn operands(scanner: &mut Scanner) -> Parsed<Vec<String>> {
    let mut names = Vec::new();
    while scanner.at_name() || scanner.at(",") {
        names.push(if scanner.at(",") { String::new() } else { scanner.name()? });
        if !scanner.eat(",") {
            break;
        }
    }
    Ok(names)
}
