//! Structs, unions and enums, and the attributes that change a layout.

use tensorproof_c_ir::{Abi, Extent, Field, IntType, Loc, Struct, StructId, Type};

use super::qualified::{Attributes, DEEPEST_TYPE, Qualified};
use super::{Meaning, Parser};
use crate::lexer::Kind;
use crate::{Parsed, fail};

pub const ATTRIBUTES: [&str; 3] = ["__attribute__", "_Alignas", "__declspec"];
pub const CONSTRUCTOR: &str = "the attribute `constructor`";

struct Member<'a> {
    name: &'a str,
    declared: Qualified,
    width: Option<u64>,
}

impl<'a> Parser<'a> {
    /// Those that only help a compiler are passed over.
    pub fn attributes(&mut self) -> Parsed<Attributes> {
        let mut found = Attributes::default();
        while ATTRIBUTES.contains(&self.peek().text) || (self.sees("[") && self.ahead(1).text == "[") {
            let start = self.at;
            self.at += usize::from(!self.sees("["));
            self.skip_group()?;
            let end = std::mem::replace(&mut self.at, start);
            while self.at < end {
                let word = self.next();
                let mut read = Attributes::default();
                match word.text.trim_matches('_') {
                    "Alignas" | "aligned" | "align" => read.alignment = Some(self.alignment_argument()?),
                    "packed" => read.packing = Some(1),
                    "pack" => read.packing = Some(self.alignment_argument()?),
                    "vector_size" | "ext_vector_type" | "mode" => read.opaque = Some("a vector or machine type"),
                    "cleanup" => read.has_cleanup = true,
                    "constructor" => self.unit.unsupported.push((word.loc, CONSTRUCTOR.into())),
                    "attribute" | "declspec" => {}
                    _ if word.kind == Kind::Word && self.sees("(") => self.skip_group()?,
                    _ => {}
                }
                found = found.and(read);
            }
            self.at = end;
        }
        Ok(found)
    }

    fn alignment_argument(&mut self) -> Parsed<u64> {
        let start = self.peek().loc;
        if !self.eat("(") {
            return Ok(self.unit.abi.heap_alignment());
        }
        let value = match self.starts_type(self.peek()) {
            true => self.type_name().map(|ty| self.unit.alignment(&ty).into())?,
            false => self.constant()?.max(1),
        };
        self.expect(")")?;
        let alignment = u64::try_from(value).ok().filter(|value| value.is_power_of_two() && *value <= 1 << 28);
        alignment.map_or_else(|| fail(self.since(start), "an alignment must be a power of two"), Ok)
    }

    pub fn tagged(&mut self) -> Parsed<Type> {
        let keyword = self.next().text;
        let attributes = self.attributes()?;
        let tag = (self.peek().kind == Kind::Word).then(|| self.next().text);
        if tag.is_none() && !self.sees("{") {
            return self.unexpected("a name or `{`");
        } else if keyword == "enum" {
            return self.enumeration(tag, attributes);
        }
        let start = self.peek().loc;
        let visible = if self.sees("{") { 1 } else { self.scopes.len() };
        let known = tag.and_then(|tag| self.scopes.iter().rev().take(visible).find_map(|scope| scope.tags.get(tag)));
        let blank =
            Struct { name: tag.unwrap_or("(unnamed)").to_owned(), is_union: keyword == "union", ..Struct::default() };
        let mut id =
            if let Some(Type::Struct(id)) = known { *id } else { self.new_struct(blank.clone(), tag.ok_or(start)) };
        self.scope().tags.extend(tag.map(|tag| (tag, Type::Struct(id))));
        if self.eat("{") {
            let members = self.members()?;
            let attributes = attributes.and(self.attributes()?);
            let spelling = tag.map(|tag| format!("{keyword} {tag}")).or(self.unit[id].spelling.clone());
            let record = self.lay_out(Struct { spelling, ..blank }, members, attributes, start)?;
            if tag.is_some() && self.file.structs.contains(&id) {
                return fail(start, format!("`{keyword} {}` is defined twice", record.name));
            } else if self.unit[id].is_complete && self.unit[id] != record {
                id = StructId(self.unit.structs.len());
                self.unit.structs.push(Struct::default());
                self.scope().tags.extend(tag.map(|tag| (tag, Type::Struct(id))));
            }
            self.file.structs.insert(id);
            self.unit[id] = record;
        }
        Ok(Type::Struct(id))
    }

    /// Files that are linked share a struct that has the same tag, or no tag and the same place, until it differs.
    fn new_struct(&mut self, blank: Struct, key: Result<&'a str, Loc>) -> StructId {
        let fresh = StructId(self.unit.structs.len());
        let id = if self.scopes.len() == 1 { *self.shared_structs.entry(key).or_insert(fresh) } else { fresh };
        self.unit.structs.extend((id == fresh).then_some(blank));
        id
    }

    fn enumeration(&mut self, tag: Option<&'a str>, attributes: Attributes) -> Parsed<Type> {
        if !self.eat("{") {
            let known = tag.and_then(|tag| self.scopes.iter().rev().find_map(|scope| scope.tags.get(tag)));
            return Ok(known.cloned().unwrap_or(Type::INT));
        }
        let mut next = 0;
        let values = self.list("}", |parser| {
            let name = parser.word("the name of a constant")?;
            parser.attributes()?;
            let value = if parser.eat("=") { parser.constant()? } else { next };
            parser.scope().names.insert(name.text, Meaning::Constant(value));
            next = value + 1;
            Ok(value)
        })?;
        let is_packed = attributes.and(self.attributes()?).packing.is_some();
        let ty = Type::Int(enum_type(&values, if is_packed { 8 } else { 32 }));
        self.scope().tags.extend(tag.map(|tag| (tag, ty.clone())));
        Ok(ty)
    }

    fn members(&mut self) -> Parsed<Vec<Member<'a>>> {
        let mut members = Vec::new();
        while !self.eat("}") {
            if self.sees("_Static_assert") {
                self.static_assertion()?;
            } else if !self.eat(";") {
                let base = self.specifiers()?.base;
                let named = self.list(";", |parser| parser.member_declarator(base.clone()))?;
                let is_anonymous =
                    named.is_empty() && matches!(base.ty, Type::Struct(id) if self.unit[id].name == "(unnamed)");
                members.extend(named.into_iter().chain(is_anonymous.then_some(Member {
                    name: "",
                    declared: base,
                    width: None,
                })));
            }
        }
        Ok(members)
    }

    fn member_declarator(&mut self, base: Qualified) -> Parsed<Member<'a>> {
        let declarator = self.declarator(base)?;
        let (mut declared, start) = (declarator.declared, self.peek().loc);
        let width = match (self.eat(":").then(|| self.constant()).transpose()?, &declared.ty) {
            (None, _) => None,
            (Some(width), Type::Int(int)) if (0..=int.bits.into()).contains(&width) => u64::try_from(width).ok(),
            _ => return fail(self.since(start), "a bit-field must be an integer that is no wider than its type"),
        };
        declared.attributes = declared.attributes.and(self.attributes()?);
        Ok(Member { name: declarator.name.map_or("", |name| name.text), declared, width })
    }

    /// As the System V ABI has it.
    fn lay_out(&mut self, blank: Struct, members: Vec<Member>, attributes: Attributes, loc: Loc) -> Parsed<Struct> {
        let mut record = Struct { is_complete: true, alignment: attributes.alignment.unwrap_or(1), ..blank };
        let mut bits: u64 = 0;
        for Member { name, declared, width } in members {
            let mut ty = declared.ty;
            let is_flexible = matches!(ty, Type::Array(_, Extent::Unknown));
            let Some(bytes) = self.unit.fixed_size(&ty).or(is_flexible.then_some(0)) else {
                return self.without_layout(record, &ty, name, loc);
            };
            if bits / 8 + bytes >= 1 << 59 || self.type_depth(&ty) > DEEPEST_TYPE {
                return fail(loc, "this struct is too large");
            }
            let natural = self.unit.alignment(&ty).max(declared.alignment);
            let packing = attributes.and(declared.attributes).packing;
            let alignment = natural.min(packing.unwrap_or(natural)).max(declared.attributes.alignment.unwrap_or(1));
            let mut start = if record.is_union { 0 } else { bits };
            match (width, &mut ty) {
                (Some(_), _) if self.unit.abi == Abi::LLP64 => {
                    return self.without_layout(record, &Type::Opaque("a bit-field on Windows", None), name, loc);
                }
                // gcc computes in the field's own width, and clang in that of its type.
                (Some(33..64), _) if !name.is_empty() => {
                    return self.without_layout(record, &Type::Opaque("a bit-field of 33 to 63 bits", None), name, loc);
                }
                (Some(0), _) => start = start.next_multiple_of(8 * natural),
                (Some(width), Type::Int(int)) => {
                    if packing.is_none() && start % (8 * bytes) + width > 8 * bytes {
                        start = start.next_multiple_of(8 * bytes);
                    }
                    *int = IntType { bits: width as u8, shift: Some((start % 8) as u8), ..*int };
                }
                _ => {
                    start = start.next_multiple_of(8 * alignment);
                    if alignment < self.unit.alignment(&ty) {
                        ty = Type::Opaque("a member of a packed struct", Some(bytes));
                    }
                }
            }
            bits = bits.max(start + width.unwrap_or(8 * bytes));
            if width.is_none() || !name.is_empty() {
                record.alignment = record.alignment.max(alignment);
                record.fields.push(Field {
                    name: name.to_owned(),
                    ty,
                    offset: start / 8,
                    is_volatile: declared.is_volatile,
                });
            }
        }
        Ok(Struct { size: bits.div_ceil(8).next_multiple_of(record.alignment), ..record })
    }

    /// The struct stays incomplete, so that only its uses are unsupported.
    fn without_layout(&mut self, record: Struct, member: &Type, name: &str, loc: Loc) -> Parsed<Struct> {
        if self.lacks_layout(member) {
            Ok(Struct { is_complete: false, alignment: 1, fields: Vec::new(), ..record })
        } else {
            fail(loc, format!("the size of the member `{name}` is not known"))
        }
    }

    /// Whether the type is complete in C, but of a size that is not known here.
    pub fn lacks_layout(&self, ty: &Type) -> bool {
        match ty.element() {
            Type::Struct(id) => !self.unit[*id].is_complete && self.file.structs.contains(id),
            element => matches!(element, Type::Opaque(_, None)),
        }
    }

    /// How many types are nested in a value of this one, or more than [`DEEPEST_TYPE`] when too many.
    fn type_depth(&self, ty: &Type) -> usize {
        let (mut level, mut depth) = (vec![ty], 0);
        while !level.is_empty() && depth <= DEEPEST_TYPE {
            let inner = |ty: &'_ Type| if let Type::Struct(id) = ty.element() { Some(*id) } else { None };
            let structs: Vec<StructId> = level.iter().filter_map(|ty| inner(ty)).collect();
            level = structs.iter().flat_map(|id| &self.unit[*id].fields).map(|field| &field.ty).collect();
            depth += 1 + level.len() / 1000;
        }
        depth
    }

    /// The positions of the fields that lead to a name, through members that have none.
    pub fn route_to(&self, whole: &Type, name: &str) -> Option<Vec<usize>> {
        let Type::Struct(id) = whole else { return None };
        self.unit[*id].fields.iter().enumerate().find_map(|(at, field)| match &field.name[..] {
            "" => Some([vec![at], self.route_to(&field.ty, name)?].concat()),
            called => (called == name).then(|| vec![at]),
        })
    }
}

/// As GCC and Clang choose.
pub fn enum_type(values: &[i128], least_bits: u8) -> IntType {
    let signed = values.iter().any(|value| *value < 0);
    let mut types = [8, 16, 32].into_iter().filter(|bits| *bits >= least_bits).map(|bits| IntType::new(bits, signed));
    types.find(|int| values.iter().all(|value| int.holds(*value))).unwrap_or(IntType::new(64, signed))
}
