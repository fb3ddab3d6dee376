//! The names that a model has, and how a contract's names and wildcards find them.

use std::collections::BTreeSet;

use tensorproof_ir::graph::{Dim, Model};

use crate::field::{Field, Resolved};
use crate::suggestion::suggestion;

/// One kind of name.
pub struct Names {
    kind: &'static str,
    names: BTreeSet<String>,
    /// Inputs that have an initializer. They are analysed at that value alone, so an entry would be ignored.
    defaulted: BTreeSet<String>,
    /// The names of this kind in the other models that share the contract.
    elsewhere: BTreeSet<String>,
}

impl Names {
    pub fn new<'a>(kind: &'static str, names: impl IntoIterator<Item = &'a str>) -> Self {
        let names = names.into_iter().filter(|name| !name.is_empty()).map(str::to_owned).collect();
        Self { kind, names, defaulted: BTreeSet::new(), elsewhere: BTreeSet::new() }
    }

    pub fn among(names_of: fn(&Model) -> Self, model: &Model, others: &[Model]) -> Self {
        Self { elsewhere: others.iter().flat_map(|other| names_of(other).names).collect(), ..names_of(model) }
    }

    pub fn with_those_elsewhere(&self) -> Self {
        Self::new(self.kind, self.names.iter().chain(&self.elsewhere).map(String::as_str))
    }

    pub fn dims(model: &Model) -> Self {
        let sizes: Vec<_> = model.graph.required_inputs().filter_map(|input| input.input_shape()).flatten().collect();
        Self::new("dynamic input dim", sizes.iter().filter_map(|size| size.as_symbol()?.name()))
    }

    pub fn inputs(model: &Model) -> Self {
        let free = Self::new("input", model.graph.required_inputs().map(|input| input.name.as_str()));
        let all = model.graph.inputs.iter().map(|input| input.name.clone());
        Self { defaulted: all.filter(|name| !free.contains(name)).collect(), ..free }
    }

    pub fn tensors(Model { graph, .. }: &Model) -> Self {
        let results = graph.nodes.iter().flat_map(|node| &node.outputs);
        let given = graph.inputs.iter().map(|input| &input.name).chain(graph.initializers.iter().map(|(name, _)| name));
        Self::new("tensor", results.chain(given).map(String::as_str))
    }

    /// A finding may also stand at an input or output of the model.
    pub fn nodes(model: &Model) -> Self {
        let mut labels = Vec::from_iter(model.graph.inputs.iter().chain(&model.graph.outputs).map(|end| &*end.name));
        let mut graphs = Vec::from_iter(model.functions.iter().map(|function| &function.body).chain([&model.graph]));
        while let Some(graph) = graphs.pop() {
            labels.extend(graph.nodes.iter().map(|node| node.label()));
            graphs.extend(graph.nodes.iter().flat_map(|node| node.subgraphs()));
        }
        Self::new("node", labels)
    }

    pub fn contains(&self, name: &str) -> bool {
        self.names.contains(name)
    }

    /// The name itself if the model has it, or else every name that its wildcards match.
    pub fn matching(&self, pattern: &str) -> Vec<&str> {
        match self.names.get(pattern) {
            Some(name) => vec![name],
            None => self.names.iter().map(String::as_str).filter(|name| captures(pattern, name).is_some()).collect(),
        }
    }

    pub fn find(&self, pattern: &str, at: &Field) -> Resolved<Vec<&str>> {
        let is_elsewhere = || self.elsewhere.iter().any(|name| name == pattern || captures(pattern, name).is_some());
        let names = Some(self.matching(pattern)).filter(|names| !names.is_empty() || is_elsewhere());
        names.ok_or_else(|| self.unknown(pattern, at))
    }

    pub fn unknown(&self, name: &str, at: &Field) -> tensorproof_ir::InputError {
        if self.defaulted.contains(name) {
            let error = at.error(format!("the input `{name}` has an initializer, and is checked with that value"));
            return error.with_help("to check other values, remove the initializer from the model");
        }
        let error = at.error(format!("the model has no {} `{name}`", self.kind));
        let dotted = format!("{name}.");
        error.with_help(match self.names.iter().find(|longer| longer.starts_with(&dotted)) {
            Some(longer) => format!("a name with dots goes in quotes, as in \"{longer}\""),
            None if self.names.is_empty() => format!("it has no {}s at all", self.kind),
            None => suggestion(name, self.names.iter().map(String::as_str)),
        })
    }

    /// The fields of a table of such names: wildcards first, so that an exact name has the last word.
    pub fn in_order<'a>(&self, table: Option<Field<'a>>) -> Resolved<Vec<Field<'a>>> {
        let mut fields = table.map_or(Ok(Vec::new()), |table| table.fields())?;
        fields.sort_by_key(|field| self.contains(field.key));
        Ok(fields)
    }
}

/// Why a name that looks like a dim cannot be constrained, where the model shows the reason.
pub fn why_not_a_dim(model: &Model, name: &str) -> Option<String> {
    for input in &model.graph.inputs {
        let axis = name.strip_prefix(&input.name).and_then(|rest| rest.strip_prefix('[')?.strip_suffix(']'));
        let dim = axis.and_then(|axis| input.declared.as_ref()?.tensor()?.1?.get(axis.parse::<usize>().ok()?));
        match dim {
            Some(Dim::Fixed(size)) => return Some(format!("the model fixes that dim at {size}")),
            Some(Dim::Named(called)) => return Some(format!("the model calls that dim `{called}`")),
            _ => {}
        }
    }
    let declared = model.graph.outputs.iter().chain(&model.graph.value_info);
    let mut dims = declared.filter_map(|value| value.declared.as_ref()?.tensor()?.1).flatten();
    dims.any(|dim| matches!(dim, Dim::Named(called) if called == name))
        .then(|| "that name labels a computed size: constrain the input dims that it comes from".to_owned())
}

/// What each `*` of the pattern stands for in the name, if they match.
pub fn captures<'a>(pattern: &str, name: &'a str) -> Option<Vec<&'a str>> {
    let (first, after) = pattern.split_once('*')?;
    let mut parts = after.split('*');
    let mut rest = name.strip_prefix(first)?.strip_suffix(parts.next_back()?)?;
    let mut captures = Vec::new();
    for part in parts {
        let (capture, after) = rest.split_once(part)?;
        captures.push(capture);
        rest = after;
    }
    captures.push(rest);
    Some(captures)
}
