//! `[outputs.NAME]`: what is promised of a tensor.

use tensorproof_ir::contract::{Contract, Entry, Promise};
use tensorproof_ir::graph::Model;

use crate::field::{Field, Resolved};
use crate::names::{self, Names};
use crate::{comparison, dependence, keys};

pub fn read(table: Option<Field>, model: &Model, others: &[Model], contract: &mut Contract) -> Resolved<()> {
    let Contract { outputs: promises, properties, .. } = contract;
    if table.is_none() {
        return Ok(());
    }
    let (tensors, inputs) = (Names::among(Names::tensors, model, others), Names::inputs(model));
    let outputs = Names::new("output", model.graph.outputs.iter().map(|output| output.name.as_str()));
    for field in tensors.in_order(table)? {
        let names = match outputs.matching(field.key) {
            names if names.is_empty() || tensors.contains(field.key) => tensors.find(field.key, &field.at_key())?,
            names => names,
        };
        let [range, max_error, feeds, asserted, independent, causal, ignores, may_be_nan] = field.keys(keys::OUTPUT)?;
        let depends = dependence::read([independent, causal, ignores], model)?;
        let place = range.or(max_error).or(feeds).unwrap_or(field).place();
        let range = range.map(|range| range.numbers()).transpose()?;
        let max_error = max_error.map(|bound| error_bound(&bound)).transpose()?;
        for name in names {
            for text in asserted.iter().flat_map(Field::items) {
                properties.push(text.entry(comparison::property(&text, field.key, name)?));
            }
            let earlier = promises.remove(name).map(|entry| entry.value).unwrap_or_default();
            let feeds = feeds.map(|feeds| fed_input(&feeds, field.key, name, &inputs)).transpose()?;
            let kept = earlier.depends.into_iter().filter(|old| depends.iter().all(|new| new.value != old.value));
            let value = Promise {
                depends: kept.chain(depends.iter().cloned()).collect(),
                range: range.or(earlier.range),
                max_error: max_error.or(earlier.max_error),
                feeds: feeds.or(earlier.feeds),
                may_be_nan: may_be_nan.map_or(Ok(earlier.may_be_nan), |flag| flag.flag())?,
            };
            promises.insert(name.to_owned(), Entry { value, place: place.clone() });
        }
    }
    Ok(())
}

fn error_bound(field: &Field) -> Resolved<f64> {
    Some(field.number()?.to_f64())
        .filter(|bound| *bound >= 0.0)
        .ok_or_else(|| field.error("an error bound cannot be negative"))
}

/// Each `*` of `feeds` stands for what the same `*` matched in the output's name.
fn fed_input(feeds: &Field, pattern: &str, output: &str, inputs: &Names) -> Resolved<String> {
    let captures = names::captures(pattern, output).filter(|_| pattern != output).unwrap_or_default();
    let parts = feeds.text()?.splitn(captures.len() + 1, '*');
    let name: String =
        parts.zip([""].into_iter().chain(captures)).flat_map(|(part, capture)| [capture, part]).collect();
    if inputs.contains(&name) { Ok(name) } else { Err(inputs.unknown(&name, feeds)) }
}
