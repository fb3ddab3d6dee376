//! A small program that runs the model on files.

use crate::interface::{Interface, Role};
use crate::syntax::Text;

const SUPPORT: &str = include_str!("driver_support.c");

pub fn source(interface: &Interface) -> String {
    let mut out = Text::default();
    out.text += SUPPORT;
    out.blank();
    out.open("int main(int argc, char **argv)");
    let files = interface.arrays.iter().filter(|array| array.role != Role::Arena);
    let words: Vec<_> = interface
        .dims
        .iter()
        .map(|dim| dim.0.clone())
        .chain(files.map(|array| format!("{}.bin", array.name)))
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
    for relation in &interface.relations {
        out.open(format!("if (!({relation}))"));
        out.line("fail(\"the sizes\", \"they break the contract in model.h\");");
        out.close();
    }
    // Arenas come last, so each other array's place on the command line follows from its own.
    let arrays = || interface.arrays.iter().zip(interface.dims.len() + 1..);
    let bytes = |count: &str, name: &str| format!("(size_t)({count}) * sizeof *{name}");
    for (array, word) in arrays() {
        let (name, bytes) = (&array.name, bytes(&array.count, &array.name));
        let is_read = matches!(array.role, Role::Weights | Role::Input);
        let value = if is_read { format!("load(argv[{word}], {bytes})") } else { format!("allocate({bytes})") };
        out.line(format!("{} *{name} = {value};", array.element));
    }
    out.line(format!("model_run({});", interface.names().collect::<Vec<_>>().join(", ")));
    for (array, word) in arrays().filter(|(array, _)| array.role == Role::Output) {
        out.line(format!("save(argv[{word}], {}, {});", array.name, bytes(&array.count, &array.name)));
    }
    interface.arrays.iter().for_each(|array| out.line(format!("free({});", array.name)));
    out.line("return 0;");
    out.close();
    out.text
}
