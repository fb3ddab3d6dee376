//! A small program that runs the model on files.

use crate::interface::{Array, Interface, Role};
use crate::syntax::Text;

const SUPPORT: &str = include_str!("driver_support.c");
const ALLOCATE: &str = r#"
void *allocate(size_t bytes) {
  void *memory = malloc(bytes > 0 ? bytes : 1);
  if (memory == NULL) {
    fail("malloc", "out of memory");
  }
  return memory;
}
"#;

pub fn source(interface: &Interface, is_static: bool) -> String {
    let mut out = Text::default();
    out.text += SUPPORT;
    out.text += if is_static { "" } else { ALLOCATE };
    out.blank();
    out.open("int main(int argc, char **argv)");
    let files = || interface.parameters().filter(|array| !matches!(array.role, Role::Arena | Role::Shape));
    let words: Vec<_> = interface
        .dims
        .iter()
        .map(|dim| dim.0.clone())
        .chain(files().map(|array| format!("{}.bin", array.name)))
        .collect();
    out.open(format!("if (argc != {})", words.len() + 1));
    out.line(format!("fail(\"usage\", \"driver {}\");", words.join(" ")));
    out.close();
    for (position, (name, low, high)) in interface.dims.iter().enumerate() {
        out.line(format!(
            "const {0} {name} = ({0})number(argv[{1}], {low}, {high});",
            interface.index_type,
            position + 1
        ));
    }
    out.text += if interface.dims.is_empty() && files().next().is_none() { "  (void)argv;\n" } else { "" };
    for relation in &interface.relations {
        out.open(format!("if (!({relation}))"));
        out.line("fail(\"the sizes\", \"they break the contract in model.h\");");
        out.close();
    }
    for array in interface.parameters() {
        let Array { name, element, count, .. } = array;
        if is_static {
            out.line(format!("static {element} {};", array.declarator()));
        } else {
            out.line(format!("{element} *{name} = allocate({});", bytes(array, count)));
        }
    }
    let transfer = |function: &str, is_output: bool, out: &mut Text| {
        let numbered = files().zip(interface.dims.len() + 1..);
        for (array, word) in numbered.filter(|(array, _)| (array.role == Role::Output) == is_output) {
            out.line(format!("{function}(argv[{word}], {}, {});", array.name, bytes(array, &array.filled)));
        }
    };
    transfer("load", false, &mut out);
    let run = format!("model_run({})", interface.names().collect::<Vec<_>>().join(", "));
    if interface.can_fail {
        out.open(format!("if ({run} != 0)"));
        out.line("fail(\"the inputs\", \"a size that depends on them is out of bounds\");");
        out.close();
    } else {
        out.line(format!("{run};"));
    }
    transfer("save", true, &mut out);
    for Array { name, count, .. } in interface.parameters().filter(|array| array.role == Role::Shape) {
        out.open(format!("for (int axis = 0; axis < {count}; axis++)"));
        out.line(format!("printf(\"{name}[%d] = %lld\\n\", axis, (long long){name}[axis]);"));
        out.close();
    }
    interface.parameters().filter(|_| !is_static).for_each(|array| out.line(format!("free({});", array.name)));
    out.line("return 0;");
    out.close();
    out.text
}

fn bytes(array: &Array, count: &str) -> String {
    format!("(size_t)({count}) * sizeof *{}", array.name)
}
