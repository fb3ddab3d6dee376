//! Initializers, with designators and with braces left out.

use std::ops::Range;
use std::sync::Arc;

use tensorproof_c_ir::{Expr, ExprKind, Extent, Initializer, IntType, Loc, Scalar, Storage, Type, VariableId};

use super::Parser;
use crate::lexer::Kind;
use crate::{Parsed, fail};

/// A place inside an aggregate that is being filled.
struct Cursor {
    ty: Type,
    offset: u64,
    position: u64,
}

impl Parser<'_> {
    /// Also gives an array without a length the one that its initializer implies.
    pub fn initializer_of(&mut self, id: VariableId) -> Parsed<Initializer> {
        let ty = self.unit[id].ty.clone();
        let mut parts = Vec::new();
        if (matches!(ty.element(), Type::Opaque(..)) || self.lacks_layout(&ty)) && self.sees("{") {
            let part = (0, super::unsupported("a value of this type", self.peek().loc));
            return self.skip_group().map(|()| vec![part]);
        }
        let count = if self.sees("{") {
            self.braced(&ty, 0, &mut parts)?
        } else if self.sees_text_for(&ty) {
            self.text(&ty, 0, &mut parts)
        } else {
            let value = self.assignment()?;
            parts.push((0, self.convert(value, &ty)?));
            1
        };
        // An object that lasts for the whole run starts as zeros, whichever member of a union it is given.
        if matches!(self.unit[id].storage, Storage::Static(_)) || self.scopes.len() == 1 {
            parts.retain(|(_, part)| !matches!((&part.kind, &part.ty), (ExprKind::Unspecified, Type::Array(..))));
        }
        self.doubt_overridden(&mut parts);
        if let Type::Array(element, Extent::Unknown) = ty {
            self.unit[id].ty = Type::Array(element, Extent::Fixed(count));
        }
        Ok(parts)
    }

    /// Gives how many members the braces reach over.
    fn braced(&mut self, ty: &Type, offset: u64, parts: &mut Initializer) -> Parsed<u64> {
        self.expect("{")?;
        if self.sees_text_for(ty) && self.ahead(1).text == "}" {
            let count = self.text(ty, offset, parts);
            return self.expect("}").map(|()| count);
        }
        let (mut path, mut count) = (vec![Cursor { ty: ty.clone(), offset, position: 0 }], 0);
        let mut chosen = Vec::new();
        self.nested(|parser| {
            parser.list("}", |parser| {
                parser.designators(&mut path)?;
                let (is_whole, mut latest) = (parser.sees("{") || parser.peek().kind == Kind::String, Vec::new());
                parser.member_value(&mut path, &mut latest)?;
                let (ty, start) = parser.current(&path)?;
                if is_whole && path[0].position < count && ty.scalar().is_none() {
                    let bytes = parser.bytes_of(&ty, start);
                    chosen.retain(|union: &Cursor| !bytes.contains(&union.offset));
                    parser.erase(parts, bytes);
                }
                parser.choose_members(&path, &mut chosen, parts);
                parts.append(&mut latest);
                count = count.max(path[0].position + 1);
                while let Some(last) = path.last_mut() {
                    // A union takes one value.
                    let is_union = matches!(last.ty, Type::Struct(id) if parser.unit[id].is_union);
                    last.position = if is_union { u32::MAX.into() } else { last.position + 1 };
                    if path.len() == 1 || parser.member(&path[path.len() - 1]).is_some() {
                        break;
                    }
                    path.pop();
                }
                Ok(())
            })
        })?;
        Ok(count)
    }

    fn bytes_of(&self, ty: &Type, offset: u64) -> Range<u64> {
        offset..offset + self.unit.fixed_size(ty).unwrap_or(0)
    }

    /// Takes out the values inside these bytes. Compilers differ on what is left of a struct's value that reaches beyond.
    fn erase(&self, parts: &mut Initializer, bytes: Range<u64>) {
        parts.retain_mut(|(offset, part)| {
            let held = self.bytes_of(&part.ty, *offset);
            let overlaps = part.ty.scalar().is_none() && held.start < bytes.end && bytes.start < held.end;
            let is_cut = overlaps && (held.start < bytes.start || bytes.end < held.end);
            match (is_cut || bytes.contains(offset), acts(part)) {
                (false, _) => {}
                (true, true) => *part = replaced(part.loc),
                (true, false) if is_cut => *part = Expr::new(ExprKind::Unspecified, part.ty.clone(), part.loc),
                (true, false) => return false,
            }
            true
        });
    }

    /// A value for another member of a union replaces what that union had, and leaves its other bytes unspecified.
    /// `chosen` has the member that each union was last given.
    fn choose_members(&self, path: &[Cursor], chosen: &mut Vec<Cursor>, parts: &mut Initializer) {
        for cursor in path.iter().filter(|cursor| matches!(cursor.ty, Type::Struct(id) if self.unit[id].is_union)) {
            let bytes = self.bytes_of(&cursor.ty, cursor.offset);
            match chosen.iter_mut().rfind(|known| known.offset == cursor.offset && known.ty == cursor.ty) {
                Some(known) if known.position == cursor.position => continue,
                Some(known) => {
                    known.position = cursor.position;
                    self.erase(parts, bytes.clone());
                }
                None => {
                    // Inner braces may have given it another member.
                    if parts.iter().any(|(at, part)| bytes.contains(at) && !matches!(part.kind, ExprKind::Unspecified))
                    {
                        parts.push((bytes.start, Expr::new(ExprKind::Unspecified, cursor.ty.clone(), self.peek().loc)));
                    }
                    chosen.push(Cursor { ty: cursor.ty.clone(), ..*cursor });
                }
            }
            let is_dense = |ty: &Type| !self.unit.has_padding(ty) && !ty.scalar().is_some_and(Scalar::is_bit_field);
            let member = self.member(cursor).filter(|(ty, _)| is_dense(ty));
            let rest = member.map_or(bytes.start, |(ty, offset)| self.bytes_of(&ty, offset).end);
            if rest < bytes.end {
                let ty = text_type(Extent::Fixed(bytes.end - rest), IntType::BYTE);
                parts.push((rest, Expr::new(ExprKind::Unspecified, ty, self.peek().loc)));
            }
        }
    }

    /// Compilers differ on what is left of a struct's value once a member is given again, and on whether a value that is
    /// replaced is evaluated.
    fn doubt_overridden(&self, parts: &mut Initializer) {
        let bits = |(offset, part): &(u64, Expr)| {
            let span = part.ty.scalar().map(|scalar| self.unit.abi.bits(scalar));
            let span = span.unwrap_or_else(|| 0..8 * self.unit.fixed_size(&part.ty).unwrap_or(0));
            8 * offset + span.start..8 * offset + span.end
        };
        let mut later = u64::MAX;
        for at in (0..parts.len()).rev() {
            let (span, part) = (bits(&parts[at]), &parts[at].1);
            let overlaps = |other: Range<u64>| other.start < span.end && span.start < other.end;
            let is_doubtful = later < span.end && (acts(part) || matches!(part.ty, Type::Struct(_)));
            if is_doubtful && parts[at + 1..].iter().map(bits).any(overlaps) {
                parts[at].1 = if acts(part) {
                    replaced(part.loc)
                } else {
                    Expr::new(ExprKind::Unspecified, part.ty.clone(), part.loc)
                };
            }
            later = later.min(span.start);
        }
    }

    fn designators(&mut self, path: &mut Vec<Cursor>) -> Parsed<()> {
        let mut is_first = true;
        while self.sees(".") || self.sees("[") {
            if std::mem::take(&mut is_first) {
                path.truncate(1);
            } else {
                self.enter(path)?;
            }
            let (start, whole) = (self.next(), path[path.len() - 1].ty.clone());
            let route = match (start.text, &whole) {
                (".", _) => {
                    let name = self.word("the name of a field")?.text;
                    self.route_to(&whole, name).map(|route| route.into_iter().map(|at| at as u64).collect())
                }
                ("[", Type::Array(..)) => {
                    let index = self.constant()?;
                    self.expect("]")?;
                    u64::try_from(index).ok().filter(|index| *index < 1 << 40).map(|index| vec![index])
                }
                _ => None,
            };
            let Some(route) = route else { return fail(self.since(start.loc), "there is no such member") };
            for (depth, position) in route.into_iter().enumerate() {
                if depth > 0 {
                    self.enter(path)?;
                }
                let last = path.len() - 1;
                path[last].position = position;
            }
        }
        if is_first { Ok(()) } else { self.expect("=") }
    }

    fn member_value(&mut self, path: &mut Vec<Cursor>, parts: &mut Initializer) -> Parsed<()> {
        let mut value: Option<Expr> = None;
        loop {
            let (ty, offset) = self.current(path)?;
            if value.is_none() && self.sees("{") {
                return self.braced(&ty, offset, parts).map(drop);
            }
            if value.is_none() && self.sees_text_for(&ty) {
                self.text(&ty, offset, parts);
                return Ok(());
            }
            let is_aggregate = matches!(ty, Type::Array(..) | Type::Struct(_));
            if !(is_aggregate && value.is_none() && self.peek().kind == Kind::String) {
                let found = value.take().map_or_else(|| self.assignment(), Ok)?;
                if !is_aggregate || (found.ty == ty && matches!(ty, Type::Struct(_))) {
                    parts.push((offset, self.convert(found, &ty)?));
                    return Ok(());
                }
                value = Some(found);
            }
            self.enter(path)?;
        }
    }

    fn enter(&self, path: &mut Vec<Cursor>) -> Parsed<()> {
        let (ty, offset) = self.current(path)?;
        path.push(Cursor { ty, offset, position: 0 });
        Ok(())
    }

    fn current(&self, path: &[Cursor]) -> Parsed<(Type, u64)> {
        let member = path.last().and_then(|cursor| self.member(cursor));
        member.map_or_else(|| fail(self.peek().loc, "this initializer has more values than there is room for"), Ok)
    }

    fn member(&self, Cursor { ty, offset, position }: &Cursor) -> Option<(Type, u64)> {
        match ty {
            Type::Array(_, Extent::Fixed(count)) if position >= count => None,
            Type::Array(element, Extent::Fixed(_) | Extent::Unknown) => {
                let start = position.checked_mul(self.unit.fixed_size(element)?).filter(|start| *start < 1 << 60)?;
                Some((Type::clone(element), offset.checked_add(start)?))
            }
            Type::Array(..) => None,
            Type::Struct(id) => {
                let field = self.unit[*id].fields.get(usize::try_from(*position).ok()?)?;
                Some((field.ty.clone(), offset + field.offset))
            }
            _ => (*position == 0).then(|| (ty.clone(), *offset)),
        }
    }

    fn sees_text_for(&self, ty: &Type) -> bool {
        let is_bytes = matches!(ty, Type::Array(element, _) if matches!(**element, Type::Int(IntType { bits: 8, .. })));
        is_bytes && self.peek().kind == Kind::String
    }

    /// Fills an array of bytes from adjacent strings, and gives their length with the final zero.
    pub fn text(&mut self, ty: &Type, offset: u64, parts: &mut Initializer) -> u64 {
        let (loc, mut bytes) = (self.peek().loc, Vec::new());
        if self.eat("__func__") {
            bytes.extend(self.body.function.bytes());
        }
        while self.peek().kind == Kind::String {
            bytes.extend(crate::literal::unescape(self.next().text));
        }
        let room = if let Type::Array(_, Extent::Fixed(count)) = ty { *count } else { u64::MAX };
        let int = if let Type::Int(int) = ty.element() { *int } else { self.unit.abi.char() };
        for (at, byte) in (0..room).zip(&bytes) {
            parts.push((offset + at, Expr::new(ExprKind::Int(int.wrap((*byte).into())), Type::Int(int), loc)));
        }
        bytes.len() as u64 + 1
    }
}

fn acts(part: &Expr) -> bool {
    part.has(&|inner| {
        matches!(
            inner.kind,
            ExprKind::Assign { .. } | ExprKind::Call(..) | ExprKind::CallThrough(..) | ExprKind::Unsupported(_)
        )
    })
}

fn replaced(loc: Loc) -> Expr {
    super::unsupported("replacing an initial value that has side effects", loc)
}

pub fn text_type(extent: Extent, char: IntType) -> Type {
    Type::Array(Arc::new(Type::Int(char)), extent)
}
