//! `assert` in `[outputs.NAME]`: comparisons of a tensor's elements, joined by `or`.

use tensorproof_ir::contract::{Inequality, Property, Region};

use crate::field::{Field, Resolved};

/// `key` is what the text calls the tensor.
pub fn property(field: &Field, key: &str, tensor: &str) -> Resolved<Property> {
    let (mut negations, mut start) = (Vec::new(), 0);
    for part in field.text()?.split(OR) {
        let error = || {
            let help = format!("write it like `{key}[0] < {key}[1] or {key}[2] >= 0.5`, and a list for `and`");
            field
                .within(start..start + part.len())
                .error("expected a comparison of elements or numbers")
                .with_help(help)
        };
        negations.push(negation(part, key).ok_or_else(error)?);
        start += part.len() + OR.len();
    }
    Ok(Property {
        tensors: vec![tensor.to_owned()],
        regions: vec![Region { inputs: None, forbidden: vec![negations] }],
    })
}

const OR: &str = " or ";

fn negation(text: &str, key: &str) -> Option<Inequality> {
    let split = |operator: &'static str| Some((operator, text.split_once(operator)?));
    let (operator, (left, right)) = ["<=", ">=", "<", ">"].into_iter().find_map(split)?;
    let (less, more) = if operator.starts_with('<') { (right, left) } else { (left, right) };
    let mut inequality = Inequality { terms: Vec::new(), constant: 0.0, strict: operator.ends_with('=') };
    for (side, sign) in [(less.trim(), 1.0), (more.trim(), -1.0)] {
        match side.strip_prefix(key).and_then(|rest| rest.strip_prefix('[')?.strip_suffix(']')) {
            Some(element) => inequality.terms.push((element.trim().parse().ok()?, sign)),
            None => inequality.constant += sign * side.parse::<f64>().ok().filter(|number| number.is_finite())?,
        }
    }
    (!inequality.terms.is_empty()).then_some(inequality)
}
