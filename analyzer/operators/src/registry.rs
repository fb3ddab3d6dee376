//! Finds an operator's definition by its domain and name.

use std::sync::LazyLock;

use rustc_hash::FxHashMap;

use crate::{Operator, control, extended, standard};

/// Every operator, with the name of its family.
pub fn operators() -> impl Iterator<Item = (&'static str, &'static Operator)> {
    let families = standard::FAMILIES.iter().chain(&[("control", control::OPERATORS)]).chain(extended::FAMILIES);
    families.flat_map(|(family, operators)| operators.iter().map(move |operator| (*family, operator)))
}

pub fn find(domain: &str, name: &str) -> Option<&'static Operator> {
    static BY_NAME: LazyLock<FxHashMap<&str, Vec<&Operator>>> = LazyLock::new(|| {
        let mut by_name = FxHashMap::<_, Vec<_>>::default();
        operators().for_each(|(_, operator)| by_name.entry(operator.name).or_default().push(operator));
        by_name
    });
    BY_NAME.get(name)?.iter().copied().find(|operator| operator.domain.name == domain)
}
