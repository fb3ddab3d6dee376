//! A failing run in words.

use rustc_hash::FxHashMap;
use tensorproof_c_ir::{Expr, ExprKind, FloatType, Function, Type};
use tensorproof_ir::report::Witness;

use super::block::{Datum, Origin};
use super::memory::Span;
use super::scalar::Pointer;
use super::{Machine, Slot};

const MOST_ELEMENTS: i128 = 12;
const DEEPEST: usize = 3;

impl Machine<'_> {
    /// The arguments as they were on entry. This ends the run.
    pub fn witness(&mut self, function: &Function) -> Witness {
        let (entry, mut named) = (self.entry.clone(), FxHashMap::default());
        self.state.blocks[..entry.blocks.len()].clone_from_slice(&entry.blocks);
        for (block, first) in self.inputs.first_versions.iter().filter(|(block, _)| **block >= entry.blocks.len()) {
            self.state.blocks[*block] = first.clone();
        }
        let mut parts = Vec::new();
        for (id, start) in function.parameters.iter().zip(self.arguments.clone()) {
            let variable = &self.context.unit[*id];
            parts.push(format!(
                "{} = {}",
                variable.name,
                self.object(start, &variable.ty, &variable.name, &mut named, 0)
            ));
        }
        let mut globals: Vec<_> = self.globals.iter().map(|(id, block)| (*id, *block)).collect();
        globals.sort();
        for (id, block) in globals {
            let (variable, start) = (&self.context.unit[id], Pointer { block, ..Pointer::default() });
            if self.key_at(start).is_some_and(|key| self.inputs.values.keys().any(|drawn| drawn.0 == key.0)) {
                parts.push(format!(
                    "{} = {}",
                    variable.name,
                    self.object(start, &variable.ty, &variable.name, &mut named, 0)
                ));
            }
        }
        let description = format!("{}({})", function.name, parts.join(", "));
        Witness {
            description,
            program: self.replay(function),
            trace: std::mem::take(&mut self.trace),
            ..Witness::default()
        }
    }

    /// `named` has the first path to each block, by which pointers into the same block are written.
    fn object(
        &mut self,
        start: Pointer,
        ty: &Type,
        path: &str,
        named: &mut FxHashMap<usize, (String, i128)>,
        depth: usize,
    ) -> String {
        let unit = self.context.unit;
        match (ty, ty.scalar().and_then(|_| self.read(start, ty).ok().flatten())) {
            (Type::Struct(id), _) => {
                let shown = if unit[*id].is_union { 1 } else { usize::MAX };
                let fields = unit[*id].fields.iter().take(shown).map(|field| {
                    let at = Pointer { offset: start.offset + i128::from(field.offset), ..start };
                    format!(
                        ".{} = {}",
                        field.name,
                        self.object(at, &field.ty, &format!("{path}.{}", field.name), named, depth)
                    )
                });
                format!("{{{}}}", fields.collect::<Vec<_>>().join(", "))
            }
            (Type::Array(..), _) => {
                let bytes = unit.fixed_size(ty).unwrap_or(0).into();
                self.elements(Span { start, bytes }, ty.element(), path, named, depth)
            }
            (Type::Pointer(pointee), Some(Datum::Pointer(target))) if target.block != 0 => {
                let size = unit.fixed_size(pointee.element()).map_or(1, i128::from).max(1);
                if let Some((name, offset)) = named.get(&target.block) {
                    return if *offset == target.offset {
                        name.clone()
                    } else {
                        format!("{name} + {}", (target.offset - offset) / size)
                    };
                }
                named.insert(target.block, (path.to_owned(), target.offset));
                let bytes = self.block(target).extent.end - target.offset;
                self.elements(
                    Span { start: target, bytes: if depth < DEEPEST { bytes } else { 0 } },
                    pointee.element(),
                    path,
                    named,
                    depth + 1,
                )
            }
            (Type::Float(FloatType::Single), Some(Datum::Float(value))) => format!("{:?}", value.machine as f32),
            (_, value) => value.map_or("?".into(), |value| self.show(&value)),
        }
    }

    fn elements(
        &mut self,
        span: Span,
        element: &Type,
        path: &str,
        named: &mut FxHashMap<usize, (String, i128)>,
        depth: usize,
    ) -> String {
        let size = self.context.unit.fixed_size(element).map_or(1, i128::from).max(1);
        let count = (span.bytes / size).max(0);
        let shown = (0..count.min(MOST_ELEMENTS)).map(|index| {
            let at = Pointer { offset: span.start.offset + index * size, ..span.start };
            self.object(at, element, &format!("{path}[{index}]"), named, depth)
        });
        let rest = (count > MOST_ELEMENTS).then(|| format!("... {count} in all"));
        format!("{{{}}}", shown.chain(rest).collect::<Vec<_>>().join(", "))
    }

    pub fn show(&self, datum: &Datum) -> String {
        match datum {
            Datum::Int(value) => value.to_string(),
            Datum::Float(value) => format!("{:?}", value.machine),
            Datum::Pointer(pointer) => if pointer.block == 0 { "NULL" } else { "a pointer" }.into(),
            Datum::Struct(_) => "a struct".into(),
        }
    }

    pub fn describe_access(&self, span: Span, expr: &Expr) -> String {
        let block = self.block(span.start);
        let (first, length) = (span.start.offset - block.extent.start, block.extent.end - block.extent.start);
        let what = match block.origin {
            _ if span.start.block == 0 => "the pointer is null".into(),
            Origin::Heap if block.is_dead => "the block was freed before".into(),
            _ if block.is_dead => "the variable's scope has ended".into(),
            Origin::Input if length == 0 => "nothing says that the pointer is valid".into(),
            _ if self.is_valid(span, false) => "the buffer is read-only".into(),
            _ if expr.is_lvalue() && first % span.bytes == 0 => {
                format!("this is element {} of a buffer of {}", first / span.bytes, length / span.bytes)
            }
            _ => format!("these are {} bytes from byte {first} of a buffer of {length}", span.bytes),
        };
        self.describe_variables(expr).map_or(what.clone(), |values| format!("{what}; {values}"))
    }

    /// The values of the numeric variables that an expression names.
    pub fn describe_variables(&self, expr: &Expr) -> Option<String> {
        let mut values: Vec<String> = Vec::new();
        expr.visit(&mut |part| {
            if let ExprKind::Variable(id) = part.kind
                && let (Some(Slot::Value(Some(value), _)), true) = (self.state.variables.get(&id), part.ty.is_number())
            {
                let text = format!("{} = {}", self.context.unit[id].name, self.show(value));
                values.extend((!values.contains(&text)).then_some(text));
            }
        });
        (!values.is_empty()).then(|| format!("here {}", values.join(", ")))
    }
}
