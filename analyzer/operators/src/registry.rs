//! Finds an operator's definition by its domain and name.

use std::sync::LazyLock;

use rustc_hash::FxHashMap;
use tensorproof_ir::graph::Node;

use crate::Operator;

/// The table of each file, with the name of its family.
const FAMILIES: &[(&str, &[Operator])] = &[
    ("attention", crate::attention::decoder::OPERATORS),
    ("attention", crate::attention::grouped::OPERATORS),
    ("attention", crate::attention::multi_head::OPERATORS),
    ("attention", crate::attention::rotary::OPERATORS),
    ("attention", crate::attention::scaled::OPERATORS),
    ("classical", crate::classical::features::OPERATORS),
    ("classical", crate::classical::linear::OPERATORS),
    ("classical", crate::classical::trees::OPERATORS),
    ("control", crate::control::container::OPERATORS),
    ("control", crate::control::flow::OPERATORS),
    ("elementwise", crate::elementwise::activation::OPERATORS),
    ("elementwise", crate::elementwise::arithmetic::OPERATORS),
    ("elementwise", crate::elementwise::cast::OPERATORS),
    ("fused", crate::fused::OPERATORS),
    ("generate", crate::generate::OPERATORS),
    ("indexing", crate::indexing::gather::OPERATORS),
    ("indexing", crate::indexing::search::OPERATORS),
    ("indexing", crate::indexing::select::OPERATORS),
    ("layout", crate::layout::reorder::OPERATORS),
    ("layout", crate::layout::reshape::OPERATORS),
    ("layout", crate::layout::slice::OPERATORS),
    ("normalisation", crate::normalisation::fused::OPERATORS),
    ("normalisation", crate::normalisation::normalise::OPERATORS),
    ("products", crate::products::einsum::OPERATORS),
    ("products", crate::products::matrix::OPERATORS),
    ("quantisation", crate::quantisation::blocks::OPERATORS),
    ("quantisation", crate::quantisation::fused::OPERATORS),
    ("quantisation", crate::quantisation::linear::OPERATORS),
    ("quantisation", crate::quantisation::pack::OPERATORS),
    ("recurrent", crate::recurrent::OPERATORS),
    ("reduction", crate::reduction::loss::OPERATORS),
    ("reduction", crate::reduction::reduce::OPERATORS),
    ("sampling", crate::sampling::coordinates::OPERATORS),
    ("sampling", crate::sampling::resize::OPERATORS),
    ("signal", crate::signal::OPERATORS),
    ("text", crate::text::OPERATORS),
    ("text", crate::tokenizer::OPERATORS),
    ("windows", crate::windows::convolution::OPERATORS),
    ("windows", crate::windows::pool::OPERATORS),
];

/// Every operator, with the name of its family.
pub fn operators() -> impl Iterator<Item = (&'static str, &'static Operator)> {
    FAMILIES.iter().flat_map(|(family, operators)| operators.iter().map(move |operator| (*family, operator)))
}

pub fn find(domain: &str, name: &str) -> Option<&'static Operator> {
    static BY_NAME: LazyLock<FxHashMap<&str, Vec<&Operator>>> = LazyLock::new(|| {
        let mut by_name = FxHashMap::<_, Vec<_>>::default();
        operators().for_each(|(_, operator)| by_name.entry(operator.name).or_default().push(operator));
        by_name
    });
    BY_NAME.get(name)?.iter().copied().find(|operator| operator.domain.name == domain)
}

/// The folder, or file, in which the node's operator is defined.
pub fn family(node: &Node) -> Option<&'static str> {
    let is_own = |operator: &Operator| operator.name == node.op_type && operator.domain.name == node.domain;
    operators().find(|(_, operator)| is_own(operator)).map(|(family, _)| family)
}
