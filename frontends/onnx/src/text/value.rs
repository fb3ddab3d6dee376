//! Types, declarations and tensors in ONNX's text syntax.

use tensorproof_ir::{Array, DType, Scalar, encoding};

use super::scanner::{Parsed, Scanner};
use crate::proto::*;
use crate::tensor::{entry_bits, packed};

/// A name, after its type if it has one.
pub fn declaration(scanner: &mut Scanner) -> Parsed<ValueInfoProto> {
    let start = scanner.position;
    let mut after_word = scanner.clone();
    let word = after_word.word();
    let is_typed = !word.is_empty() && (after_word.at_name() || after_word.at("[") || after_word.at("("));
    let declared = if is_typed { Some(any_type(scanner)?) } else { None };
    Ok(ValueInfoProto { name: scanner.name()?, declared, span: scanner.span_from(start), ..ValueInfoProto::default() })
}

/// The `= {…}` that may follow a declaration.
pub fn initializer(scanner: &mut Scanner, value: &ValueInfoProto) -> Parsed<Option<TensorProto>> {
    let start = value.span.map_or(scanner.position, |span| span.start as usize);
    scanner.eat("=").then(|| tensor(scanner, value.name.clone(), value.declared.as_ref(), start)).transpose()
}

pub fn at_type(scanner: &Scanner) -> bool {
    let word = scanner.peek_word();
    element_code(word).is_some() || matches!(word, "seq" | "map" | "optional" | "sparse_tensor" | "opaque")
}

pub fn any_type(scanner: &mut Scanner) -> Parsed<TypeProto> {
    if !at_type(scanner) || element_code(scanner.peek_word()).is_some() {
        return Ok(TypeKind::Tensor(tensor_type(scanner)?).into());
    }
    let inner = |scanner: &mut Scanner| (!scanner.at(")")).then(|| scanner.nested(any_type).map(Box::new)).transpose();
    let keyword = scanner.word();
    scanner.expect("(")?;
    let kind = match keyword {
        "seq" => TypeKind::Sequence(ContainerType { element: inner(scanner)? }),
        "optional" => TypeKind::Optional(ContainerType { element: inner(scanner)? }),
        "sparse_tensor" => TypeKind::Sparse(tensor_type(scanner)?),
        "map" => {
            let key_type = element_type(scanner)?;
            scanner.expect(",")?;
            TypeKind::Map(MapType { key_type, value_type: inner(scanner)? })
        }
        _ => {
            let mut opaque = OpaqueType::default();
            while scanner.at_name() {
                opaque.name = super::dotted_name(scanner)?.join(".");
                if scanner.eat(",") {
                    opaque.domain = std::mem::take(&mut opaque.name);
                }
            }
            TypeKind::Opaque(opaque)
        }
    };
    scanner.expect(")")?;
    Ok(kind.into())
}

/// `float` is a scalar, and `float[]` has any rank.
fn tensor_type(scanner: &mut Scanner) -> Parsed<TensorType> {
    let elem_type = element_type(scanner)?;
    if !scanner.at("[") {
        return Ok(TensorType { elem_type, shape: Some(ShapeProto::default()) });
    }
    let dim = scanner.list("[", "]", |scanner| {
        let value = if scanner.eat("?") {
            None
        } else if scanner.at_name() {
            Some(DimValue::Name(scanner.name()?))
        } else {
            Some(DimValue::Size(scanner.integer()?))
        };
        Ok(DimProto { value, ..DimProto::default() })
    })?;
    Ok(TensorType { elem_type, shape: (!dim.is_empty()).then_some(ShapeProto { dim }) })
}

fn element_type(scanner: &mut Scanner) -> Parsed<i32> {
    let code = element_code(scanner.peek_word());
    let code = code.ok_or_else(|| scanner.expected("a type such as `float`, `double` or `int64`"))?;
    scanner.word();
    Ok(code)
}

fn element_code(word: &str) -> Option<i32> {
    let dtype = match word {
        "undefined" => return Some(0),
        "float" => DType::F32,
        "double" => DType::F64,
        "float4e2m1" => DType::F4E2M1,
        "float6e2m3" => DType::F6E2M3,
        "float6e3m2" => DType::F6E3M2,
        "float8e8m0" => DType::F8E8M0,
        _ => *DType::ALL.iter().find(|dtype| dtype.name().bytes().filter(|byte| *byte != b'_').eq(word.bytes()))?,
    };
    Some(dtype.code() as i32)
}

/// The elements in braces, or the place of external data in square brackets.
pub fn tensor(scanner: &mut Scanner, name: String, declared: Option<&TypeProto>, start: usize) -> Parsed<TensorProto> {
    let Some((dtype, dims)) = declared.and_then(fixed_type) else {
        return Err(scanner.error_from(start, "a constant needs an element type and dims that are numbers"));
    };
    let mut tensor = TensorProto { name, dims, data_type: dtype.code() as i32, ..TensorProto::default() };
    match dtype {
        _ if scanner.at("[") => (tensor.is_external, tensor.external_data) = (true, key_values(scanner)?),
        DType::F32 | DType::C64 => tensor.float_data = scanner.list("{", "}", Scanner::float)?,
        DType::F64 | DType::C128 => tensor.double_data = scanner.list("{", "}", Scanner::float)?,
        DType::I64 => tensor.int64_data = scanner.list("{", "}", Scanner::integer)?,
        DType::U64 => tensor.uint64_data = scanner.list("{", "}", Scanner::integer)?,
        DType::U32 => tensor.uint64_data = scanner.list("{", "}", |scanner| scanner.integer::<u32>().map(u64::from))?,
        DType::String => tensor.string_data = scanner.list("{", "}", |scanner| Ok(scanner.string()?.into()))?,
        _ => {
            let entries = scanner.list("{", "}", |scanner| narrow_entry(scanner, dtype))?;
            // ONNX lists 2- and 4-bit elements as packed bytes. One entry for each element cannot mean that.
            let count = crate::tensor::shape(&tensor.dims).ok().and_then(|shape| Array::count(&shape));
            if entry_bits(dtype) > dtype.bits() && count == Some(entries.len()) {
                tensor.raw_data = Some(packed(dtype, entries.iter().map(|entry| *entry as u64)));
            } else {
                tensor.int32_data = entries;
            }
        }
    }
    Ok(TensorProto { span: scanner.span_from(start), ..tensor })
}

/// For a narrow float, ONNX takes an integer as its bits. A number with a decimal point is its value.
fn narrow_entry(scanner: &mut Scanner, dtype: DType) -> Parsed<i32> {
    if dtype.is_float() && !scanner.at_integer() {
        return Ok(encoding::encode(dtype, Scalar::Float(scanner.float()?)) as i32);
    }
    let start = scanner.position;
    let entry: i32 = scanner.integer()?;
    let width = entry_bits(dtype);
    let fits = match dtype.limits() {
        Some(limits) if width == dtype.bits() => limits.contains(entry.into()),
        _ => (-(1 << (width - 1))..1 << width).contains(&entry),
    };
    if fits { Ok(entry) } else { Err(scanner.error_from(start, format!("{entry} does not fit in {dtype}"))) }
}

fn fixed_type(declared: &TypeProto) -> Option<(DType, Vec<i64>)> {
    let Some(TypeKind::Tensor(tensor)) = &declared.kind else { return None };
    let size = |dim: &DimProto| if let Some(DimValue::Size(size)) = dim.value { Some(size) } else { None };
    Some((
        DType::from_code(tensor.elem_type.into())?,
        tensor.shape.as_ref()?.dim.iter().map(size).collect::<Option<_>>()?,
    ))
}

pub fn key_values(scanner: &mut Scanner) -> Parsed<Vec<KeyValue>> {
    scanner.list("[", "]", |scanner| {
        let key = scanner.string()?;
        scanner.expect(":")?;
        Ok(KeyValue { key, value: scanner.string()? })
    })
}
