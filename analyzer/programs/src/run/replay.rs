//! A failing run as a C program, which builds the same inputs and makes the same call.

use std::collections::BTreeSet;
use std::fmt::Write;

use tensorproof_c_ir::{Function, Origin as Provenance, Storage, Type, Unit};

use super::Machine;
use super::block::{Datum, Origin};
use super::scalar::Pointer;

/// It comes after the library's own declarations of what it replaces, and before the code.
const FAILING_ALLOCATIONS: &str = "
static int replay_fails(void) {
  static const int failing[] = {FAILING};
  static int count;
  count++;
  for (unsigned k = 0; k < sizeof failing / sizeof *failing; k++)
    if (failing[k] == count) return 1;
  return 0;
}
#define malloc(size) (replay_fails() ? NULL : malloc(size))
#define calloc(count, size) (replay_fails() ? NULL : calloc(count, size))
#define realloc(old, size) (replay_fails() ? NULL : realloc(old, size))
#define fopen(path, mode) (replay_fails() ? NULL : fopen(path, mode))
";

impl Machine<'_> {
    /// The state must be that on entry. `None` where an input has no spelling in C.
    pub fn replay(&mut self, function: &Function) -> Option<String> {
        let unit = self.context.unit;
        let (mut declarations, mut objects, mut arguments) = (String::new(), Vec::new(), Vec::new());
        for (position, (id, start)) in function.parameters.iter().zip(self.arguments.clone()).enumerate() {
            let name = format!("replay_argument{position}");
            let _ = writeln!(declarations, "  static {} {name};", spelling(unit, &unit[*id].ty)?);
            objects.push((start.block, format!("(char *)&{name}")));
            arguments.push(name);
        }
        let mut globals: Vec<_> = self.globals.iter().map(|(id, block)| (*block, &unit[*id])).collect();
        globals.sort_by_key(|(block, _)| *block);
        // A function's own static variables have no name outside it.
        let is_outer = |variable: &tensorproof_c_ir::Variable| {
            unit.functions.iter().all(|function| !function.extent.holds(variable.loc))
        };
        let named = globals.into_iter().filter(|(_, variable)| {
            !variable.is_const && matches!(variable.storage, Storage::Static(_)) && is_outer(variable)
        });
        objects.extend(named.map(|(block, variable)| (block, format!("(char *)&{}", variable.name))));
        for (number, block) in self.state.blocks.iter().enumerate().filter(|(_, block)| block.origin == Origin::Input) {
            let (name, extent) = (format!("replay_block{number}"), &block.extent);
            let _ = writeln!(
                declarations,
                "  char *{name} = replay_buffer({}) + {};",
                extent.end - extent.start,
                -extent.start
            );
            objects.push((number, name));
        }

        let mut stores = String::new();
        for (number, base) in &objects {
            let start = Pointer { block: *number, ..Pointer::default() };
            let Some((source, _)) = self.key_at(start) else { continue };
            let drawn =
                self.inputs.values.keys().filter(|key| key.0 == source && self.block(start).extent.contains(&key.1));
            for key in drawn.collect::<BTreeSet<_>>() {
                let (datum, ty) = &self.inputs.values[key];
                let _ = writeln!(
                    stores,
                    "  *({} *)({base} + {}) = {};",
                    spelling(unit, ty)?,
                    key.1,
                    literal(datum, &objects)?
                );
            }
        }

        let file = &unit.sources[function.loc.source as usize].path;
        let file = std::path::absolute(file).ok()?.to_str().filter(|text| !text.contains(['"', '\n']))?.to_owned();
        let others = unit.origins.iter().filter(|origin| **origin == Provenance::Given).count() > 1;
        let mut text = format!(
            "/* Build this{} with -fsanitize=address,undefined, or clang's -fsanitize=memory for what is never written.\n   \
             No sanitizer looks at annotations, and input from outside the program is not replayed. */\n",
            if others { " and the other files" } else { "" }
        );
        text +=
            "#include <assert.h>\n#include <math.h>\n#include <stdint.h>\n#include <stdio.h>\n#include <stdlib.h>\n\n";
        text += "/* A buffer of no bytes is one that was freed. */\nstatic char *replay_buffer(size_t size) {\n";
        text +=
            "  char *volatile start = calloc(size ? size : 64, 1);\n  if (!size) free(start);\n  return start;\n}\n";
        if !self.inputs.failed.is_empty() {
            let failing: Vec<String> = self.inputs.failed.iter().map(usize::to_string).collect();
            text += &FAILING_ALLOCATIONS.replace("FAILING", &failing.join(", "));
        }
        let name = if function.name == "main" { "replay_main" } else { &function.name };
        let _ = write!(
            text,
            "\n#define main replay_main\n#include \"{file}\"\n#undef main\n\nint main(void) {{\n{declarations}{stores}  {name}({});\n  _Exit(0);\n}}\n",
            arguments.join(", ")
        );
        Some(text)
    }
}

fn spelling(unit: &Unit, ty: &Type) -> Option<String> {
    match ty {
        Type::Pointer(_) => Some("void *".into()),
        Type::Struct(id) => unit[*id].spelling.clone(),
        _ => ty.scalar().map(|_| unit.type_name(ty)),
    }
}

fn literal(datum: &Datum, objects: &[(usize, String)]) -> Option<String> {
    Some(match datum {
        // The least integer is no literal of its type.
        Datum::Int(value @ ..0) => format!("{} - 1", value + 1),
        Datum::Int(value) => format!("{value}{}", if *value > i64::MAX.into() { "u" } else { "" }),
        Datum::Float(value) if value.machine.is_nan() => "NAN".into(),
        Datum::Float(value) => format!("{:?}", value.machine).replace("inf", "INFINITY"),
        Datum::Pointer(Pointer { block: 0, .. }) => "NULL".into(),
        Datum::Pointer(pointer) => {
            format!("{} + {}", objects.iter().find(|(block, _)| *block == pointer.block)?.1, pointer.offset)
        }
        Datum::Struct(_) => return None,
    })
}
