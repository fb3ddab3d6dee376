//! Attributes in ONNX's text syntax.

use super::scanner::{Parsed, Scanner};
use super::value;
use crate::proto::{AttributeKind as Kind, AttributeProto};

/// Each type's keyword, with the kind of one value and of a list. A list's keyword adds an `s`.
const KINDS: [(&str, Kind, Kind); 7] = [
    ("float", Kind::Float, Kind::Floats),
    ("int", Kind::Int, Kind::Ints),
    ("string", Kind::String, Kind::Strings),
    ("tensor", Kind::Tensor, Kind::Tensors),
    ("graph", Kind::Graph, Kind::Graphs),
    ("sparse_tensor", Kind::SparseTensor, Kind::SparseTensors),
    ("type_proto", Kind::Type, Kind::Types),
];

pub fn list(scanner: &mut Scanner) -> Parsed<Vec<AttributeProto>> {
    scanner.optional_list(|scanner| {
        let name = scanner.name()?;
        named(scanner, name)
    })
}

/// What follows an attribute's name.
pub fn named(scanner: &mut Scanner, name: String) -> Parsed<AttributeProto> {
    let declared = if scanner.eat(":") { Some(annotation(scanner)?) } else { None };
    scanner.expect("=")?;
    let start = scanner.position;
    let attribute = if scanner.eat("@") {
        AttributeProto {
            ref_attr_name: scanner.name()?,
            kind: declared.unwrap_or(Kind::Undefined).into(),
            ..<_>::default()
        }
    } else if scanner.at("[") {
        several(scanner, declared)?
    } else {
        single(scanner, declared)?
    };
    if declared.is_some_and(|declared| declared != attribute.kind()) {
        return Err(scanner.error_from(start, format!("this value is not of the type declared for `{name}`")));
    }
    Ok(AttributeProto { name, ..attribute })
}

fn annotation(scanner: &mut Scanner) -> Parsed<Kind> {
    let word = scanner.peek_word();
    let kind = KINDS.iter().find_map(|&(keyword, one, many)| match word.strip_prefix(keyword)? {
        "" => Some(one),
        "s" => Some(many),
        _ => None,
    });
    let kind = kind.ok_or_else(|| scanner.expected("an attribute type such as `int` or `floats`"))?;
    scanner.word();
    Ok(kind)
}

fn several(scanner: &mut Scanner, declared: Option<Kind>) -> Parsed<AttributeProto> {
    let start = scanner.position;
    let mut list = AttributeProto::default();
    let mut element = KINDS.iter().find(|(_, _, many)| Some(*many) == declared).map(|(_, one, _)| *one);
    scanner.list("[", "]", |scanner| {
        let start = scanner.position;
        let item = single(scanner, element)?;
        if *element.get_or_insert(item.kind()) != item.kind() {
            let error = scanner.error_from(start, "the values of a list must have one type");
            return Err(error.with_help("write each float with a decimal point"));
        }
        list.floats.extend(item.f);
        list.ints.extend(item.i);
        list.strings.extend(item.s);
        list.tensors.extend(item.t.map(|tensor| *tensor));
        list.graphs.extend(item.g.map(|graph| *graph));
        list.type_protos.extend(item.tp.map(|declared| *declared));
        Ok(())
    })?;
    let kind = KINDS.iter().find(|(_, one, _)| Some(*one) == element).map(|(_, _, many)| *many);
    list.set_kind(
        kind.ok_or_else(|| scanner.error_from(start, "an empty list needs a type, as in `axes: ints = []`"))?,
    );
    Ok(list)
}

fn single(scanner: &mut Scanner, expected: Option<Kind>) -> Parsed<AttributeProto> {
    let mut attribute = AttributeProto::default();
    let is_graph = expected == Some(Kind::Graph);
    let kind = if scanner.at_integer() && expected != Some(Kind::Float) {
        attribute.i = Some(scanner.integer()?);
        Kind::Int
    } else if scanner.at_number() && !is_graph {
        attribute.f = Some(scanner.float()?);
        Kind::Float
    } else if scanner.at("\"") && !is_graph {
        attribute.s = Some(scanner.string()?.into());
        Kind::String
    } else if value::at_type(scanner) && !is_graph {
        let start = scanner.position;
        let declared = value::any_type(scanner)?;
        if scanner.at_name() || ["{", "=", "["].iter().any(|token| scanner.at(token)) {
            let name = if scanner.at_name() { scanner.name()? } else { String::new() };
            scanner.eat("=");
            attribute.t = Some(Box::new(value::tensor(scanner, name, Some(&declared), start)?));
            Kind::Tensor
        } else {
            attribute.tp = Some(Box::new(declared));
            Kind::Type
        }
    } else if scanner.at_name() {
        attribute.g = Some(Box::new(scanner.nested(super::graph)?));
        Kind::Graph
    } else {
        return Err(scanner.expected("a value"));
    };
    attribute.set_kind(kind);
    Ok(attribute)
}
