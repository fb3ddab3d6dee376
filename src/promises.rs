//! The promises on dependence that `infer` could prove, as a comment for the end of its contract.

use std::collections::BTreeMap;

use tensorproof_ir::graph::Model;
use tensorproof_ir::{InputError, Source};
use tensorproof_model::Options;
use tensorproof_render::text::escaped;

const HEADING: &str = "# These promises are proved too. Without the `#`, `check` holds the model to them.\n";
/// With more outputs, what holds of them all is written once.
const FEW_OUTPUTS: usize = 3;

/// The contract with that comment, in place of an earlier one.
pub fn appended(contract: &str, model: &Model, options: &Options) -> Result<String, InputError> {
    let is_ours = |line: &&str| line.starts_with("# [outputs.") || line.starts_with("#   ");
    let text = match contract.split_once(HEADING) {
        Some((before, after)) => {
            before.trim_end().to_owned() + "\n" + &String::from_iter(after.split_inclusive('\n').skip_while(is_ours))
        }
        None => contract.to_owned(),
    };
    let parsed = tensorproof_contract::parse(&Source::new(&model.path, text.clone()), model)?;
    let (held, outputs) = (tensorproof_model::dependences(model, &parsed, options)?, model.graph.outputs.len());
    let mut tables = BTreeMap::<&str, BTreeMap<&str, Vec<String>>>::new();
    for (output, promise) in &held {
        let is_of_all = outputs > FEW_OUTPUTS && held.iter().filter(|(_, other)| other == promise).count() == outputs;
        let (key, name) = promise.entry();
        let names = tables.entry(if is_of_all { "*" } else { output }).or_default().entry(key).or_default();
        names.extend(Some(quoted(name)).filter(|name| !names.contains(name)));
    }
    let mut comment = String::new();
    for (output, keys) in tables {
        comment += &format!("# [outputs.{}]\n", quoted(output));
        for (key, names) in keys {
            let value = if let [name] = &names[..] { name.clone() } else { format!("[{}]", names.join(", ")) };
            comment += &format!("#   {key} = {value}\n");
        }
    }
    Ok(if comment.is_empty() { text } else { format!("{text}\n{HEADING}{comment}") })
}

fn quoted(name: &str) -> String {
    format!("\"{}\"", escaped(&name.replace('\\', "\\\\").replace('"', "\\\"")))
}
