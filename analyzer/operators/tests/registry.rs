//! The registry is sound, and docs/operators.md lists it. `UPDATE=1` rewrites the list.

use std::collections::{BTreeMap, BTreeSet};

use tensorproof_operators::{Domain, operators};

const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/operators.md");
const MARK: &str =
    "<!-- Generated from the registry: UPDATE=1 cargo test -p tensorproof-operators --test registry -->\n";

fn listing() -> String {
    let mut text = String::new();
    for domain in [Domain::STANDARD, Domain::ML, Domain::MICROSOFT] {
        let mut families = BTreeMap::<_, BTreeSet<_>>::new();
        for (family, operator) in operators().filter(|(_, operator)| operator.domain == domain) {
            let since = if operator.since > 1 { format!(" ({})", operator.since) } else { String::new() };
            families.entry(family).or_default().insert(format!("{}{since}", operator.name));
        }
        let name = if domain.name.is_empty() { "ai.onnx" } else { domain.name };
        let count: usize = families.values().map(BTreeSet::len).sum();
        text += &format!("\n## {name}\n\n{count} operators, up to opset {}.\n\n", domain.newest);
        text += "| family | operators (first opset) |\n| --- | --- |\n";
        for (family, names) in families {
            text += &format!("| {family} | {} |\n", Vec::from_iter(names).join(", "));
        }
    }
    text
}

#[test]
fn the_page_lists_every_operator() {
    let page = std::fs::read_to_string(PAGE).unwrap();
    let (introduction, listed) = page.split_once(MARK).unwrap();
    if std::env::var_os("UPDATE").is_some() {
        std::fs::write(PAGE, [introduction, MARK, &listing()].concat()).unwrap();
    } else {
        assert_eq!(listed, listing());
    }
}

#[test]
fn no_operator_is_defined_twice() {
    let mut seen = BTreeSet::new();
    for (_, operator) in operators() {
        assert!(seen.insert((operator.domain.name, operator.name)), "{} is defined twice", operator.name);
    }
}

#[test]
fn every_operator_of_the_standard_is_defined() {
    let lines = include_str!("../src/signatures.txt").lines().filter(|line| !line.starts_with('#'));
    let mut missing: BTreeSet<_> = lines
        .filter(|line| !line.starts_with(Domain::MICROSOFT.name))
        .filter_map(|line| line.split(' ').next()?.rsplit('.').next())
        .collect();
    for (_, operator) in operators().filter(|(_, operator)| operator.domain != Domain::MICROSOFT) {
        missing.remove(operator.name);
    }
    // These two read maps, whose contents no machine holds.
    assert_eq!(Vec::from_iter(missing), ["CastMap", "DictVectorizer"]);
}
