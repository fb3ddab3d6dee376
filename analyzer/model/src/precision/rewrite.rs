//! Rewrites a model so that some nodes compute in a narrow float, with one Cast wherever a tensor is
//! needed in the type that it was not made in. Inputs and outputs keep their names and types.

use rustc_hash::{FxHashMap, FxHashSet};
use tensorproof_ir::DType;
use tensorproof_ir::graph::{Attribute, Constant, Graph, Model, Node};
use tensorproof_ir::report::{Note, Site};
use tensorproof_limits::Deadline;
use tensorproof_operators::{Role, is_statistic};

use super::constants;
use super::support::{self, Types};

/// The element type of each tensor of the top-level graph.
pub struct Rewritten {
    pub model: Model,
    /// For each new top-level node, the old one that it is or serves.
    pub origins: Vec<usize>,
    pub notes: Vec<Note>,
}

/// `wide` says for each top-level node whether it stays in float32.
pub fn rewrite(model: &Model, types: &Types, wide: &[bool], to: DType, deadline: &Deadline) -> Rewritten {
    let graph = &model.graph;
    let mut rewriter = Rewriter {
        model,
        types,
        to,
        deadline,
        wanted: FxHashSet::default(),
        versions: FxHashMap::default(),
        taken: graph.nodes.iter().flat_map(names_in).chain(types.keys().cloned()).collect(),
        outputs: graph.outputs.iter().map(|output| output.name.as_str()).collect(),
        graph: Graph { initializers: Vec::new(), nodes: Vec::new(), ..graph.clone() },
        origins: Vec::new(),
        notes: Vec::new(),
    };
    for (node, wide) in graph.nodes.iter().zip(wide) {
        let needs = rewriter.needs(node, *wide);
        rewriter.wanted.extend(needs.into_iter().filter_map(|(name, dtype)| Some((name, dtype?))));
    }
    rewriter.wanted.extend(graph.outputs.iter().map(|output| (output.name.as_str(), DType::F32)));
    rewriter.start();
    for (top, (node, wide)) in graph.nodes.iter().zip(wide).enumerate() {
        rewriter.add(node, *wide);
        rewriter.origins.resize(rewriter.graph.nodes.len(), top);
    }
    let Rewriter { mut graph, origins, notes, versions, .. } = rewriter;
    let present: FxHashSet<_> = versions.values().collect();
    graph.value_info.retain(|info| !is_float(types, &info.name) || present.contains(&info.name));
    let narrowed = |name: &str| versions.get(&(name, to)).is_some_and(|version| version == name);
    for info in graph.value_info.iter_mut().chain(&mut graph.inputs).filter(|info| narrowed(&info.name)) {
        constants::narrow_declaration(info, to);
    }
    Rewritten { model: Model { graph, ..model.clone() }, origins, notes }
}

struct Rewriter<'a> {
    model: &'a Model,
    types: &'a Types,
    to: DType,
    deadline: &'a Deadline,
    /// The types in which some node needs each float32 tensor.
    wanted: FxHashSet<(&'a str, DType)>,
    /// The new name of each float32 tensor in each type that exists so far.
    versions: FxHashMap<(&'a str, DType), String>,
    taken: FxHashSet<String>,
    outputs: FxHashSet<&'a str>,
    graph: Graph,
    origins: Vec<usize>,
    notes: Vec<Note>,
}

impl<'a> Rewriter<'a> {
    /// The float32 tensors that the node reads, each with the type that it needs, if it minds.
    fn needs(&self, node: &'a Node, wide: bool) -> Vec<(&'a str, Option<DType>)> {
        let computed_in = if wide { DType::F32 } else { self.to };
        let operands = node.inputs.iter().enumerate().map(|(position, name)| {
            let dtype =
                if support::input_stays_wide(self.model, node, position, self.to) { DType::F32 } else { computed_in };
            (name.as_str(), (!takes_any_type(node)).then_some(dtype))
        });
        let given = node.inputs.iter().filter(|name| !name.is_empty()).count();
        let captured = node.reads().into_iter().skip(given).map(|name| (name, Some(computed_in)));
        operands.chain(captured).filter(|(name, _)| is_float(self.types, name)).collect()
    }

    fn start(&mut self) {
        let graph = &self.model.graph;
        // From IR 4 on, an initializer that is listed as an input may be given by the caller.
        let inputs: FxHashSet<_> = graph.inputs.iter().map(|input| input.name.as_str()).collect();
        for input in graph.required_inputs() {
            self.versions.insert((&input.name, DType::F32), input.name.clone());
        }
        for (name, constant) in &graph.initializers {
            if !is_float(self.types, name)
                || inputs.contains(name.as_str())
                    && (self.model.ir_version >= 4 || self.wanted.contains(&(name, DType::F32)))
            {
                self.versions.insert((name, DType::F32), name.clone());
                self.graph.initializers.push((name.clone(), constant.clone()));
                continue;
            }
            for (version, dtype) in self.constant_versions(name, constant, Site::default()) {
                self.graph.initializers.push((version, constants::narrow(constant, dtype, self.deadline)));
            }
        }
    }

    /// Names a constant in each type in which it is wanted.
    fn constant_versions(&mut self, name: &'a str, constant: &Constant, site: Site) -> Vec<(String, DType)> {
        let is_narrow = self.wanted.contains(&(name, self.to));
        let mut versions = Vec::new();
        if !is_narrow || self.wanted.contains(&(name, DType::F32)) {
            versions.push((name.to_owned(), DType::F32));
        }
        if is_narrow {
            versions.push((if versions.is_empty() { name.to_owned() } else { self.fresh(name, self.to) }, self.to));
            let message = constants::remark(constant, self.to)
                .filter(|message| self.notes.iter().all(|note| note.message != *message));
            self.notes.extend(message.map(|message| Note { site, message }));
        }
        self.versions.extend(versions.iter().map(|(version, dtype)| ((name, *dtype), version.clone())));
        versions
    }

    fn add(&mut self, old: &'a Node, wide: bool) {
        let mut node = Node { name: old.label().to_owned(), ..old.clone() };
        let result = old.outputs.first().map(String::as_str).filter(|name| is_float(self.types, name));
        if let Some((name, constant)) = result.filter(|_| is_constant(old)).zip(constants::value_of(old)) {
            for (version, dtype) in self.constant_versions(name, &constant, self.model.site(old)) {
                let label = if version == name { node.name.clone() } else { self.fresh(old.label(), dtype) };
                let mut copy = Node { name: label, outputs: vec![version], ..old.clone() };
                constants::narrow_node(&mut copy, dtype, self.deadline);
                self.graph.nodes.push(copy);
            }
            return;
        }
        let mut needs = self.needs(old, wide).into_iter();
        for (input, (name, dtype)) in
            node.inputs.iter_mut().filter(|name| is_float(self.types, name)).zip(needs.by_ref())
        {
            *input = self.version(name, dtype);
        }
        let captured: FxHashMap<_, _> = needs.map(|(name, dtype)| (name, self.version(name, dtype))).collect();
        rename_captured(&mut node, &captured);
        // A Cast makes the type that its readers want, and goes if its operand has that type already.
        let is_cast = Role::of(old) == Role::Conversion;
        let only_wide = |name| self.wanted.contains(&(name, DType::F32)) || !self.wanted.contains(&(name, self.to));
        let computed_in = if wide || is_cast && result.is_some_and(only_wide) { DType::F32 } else { self.to };
        if let Some((name, operand)) = result
            .filter(|name| is_cast && computed_in == self.to && !self.outputs.contains(name))
            .zip(old.inputs.first())
        {
            let same = self
                .versions
                .get(&(operand.as_str(), computed_in))
                .or((self.types.get(operand) == Some(&computed_in)).then_some(operand));
            if let Some(same) = same.cloned() {
                self.versions.insert((name, computed_in), same);
                return;
            }
        }
        constants::narrow_node(&mut node, computed_in, self.deadline);
        for (position, name) in old.outputs.iter().enumerate().filter(|(_, name)| is_float(self.types, name)) {
            let dtype = if is_statistic(old, position) { DType::F32 } else { computed_in };
            if dtype != DType::F32 && self.outputs.contains(name.as_str()) {
                node.outputs[position] = self.fresh(name, dtype);
            }
            self.versions.insert((name, dtype), node.outputs[position].clone());
        }
        self.graph.nodes.push(node);
        for name in old.outputs.iter().filter(|name| is_float(self.types, name)) {
            if self.outputs.contains(name.as_str()) {
                self.version(name, Some(DType::F32));
            }
        }
    }

    /// The tensor's name in that type, after a Cast if it takes one.
    fn version(&mut self, name: &'a str, dtype: Option<DType>) -> String {
        let known = |dtype| self.versions.get(&(name, dtype)).cloned();
        let made = [DType::F32, self.to]
            .into_iter()
            .filter_map(known)
            .min_by_key(|version| version != name)
            .unwrap_or_else(|| name.to_owned());
        let Some(dtype) = dtype else { return made };
        if let Some(version) = known(dtype) {
            return version;
        }
        let version =
            if dtype == DType::F32 && self.outputs.contains(name) { name.to_owned() } else { self.fresh(name, dtype) };
        let cast =
            tensorproof_operators::conversion(self.fresh(&format!("{name}/Cast"), dtype), made, version.clone(), dtype);
        self.graph.nodes.push(cast);
        self.versions.insert((name, dtype), version.clone());
        version
    }

    fn fresh(&mut self, stem: &str, dtype: DType) -> String {
        let mut name = format!("{stem}_{dtype}");
        while !self.taken.insert(name.clone()) {
            name.push('_');
        }
        name
    }
}

fn is_float(types: &Types, name: &str) -> bool {
    types.get(name) == Some(&DType::F32)
}

pub fn is_constant(node: &Node) -> bool {
    Role::of(node) == Role::Literal
}

pub fn takes_any_type(node: &Node) -> bool {
    matches!(Role::of(node), Role::Conversion | Role::Measure)
}

/// Whether there is a choice of type to make for the node.
pub fn computes_floats(node: &Node, types: &Types) -> bool {
    let operands = node.reads().into_iter().filter(|_| !takes_any_type(node));
    !is_constant(node) && operands.chain(node.outputs.iter().map(String::as_str)).any(|name| is_float(types, name))
}

fn names_in(node: &Node) -> Vec<String> {
    let inner = node.subgraphs().flat_map(|graph| &graph.nodes).flat_map(names_in);
    node.reads()
        .into_iter()
        .chain([node.label()])
        .map(str::to_owned)
        .chain(node.outputs.iter().cloned())
        .chain(inner)
        .collect()
}

fn rename_captured(node: &mut Node, names: &FxHashMap<&str, String>) {
    for (_, attribute) in &mut node.attributes {
        let Attribute::Graph(graph) = attribute else { continue };
        let locals =
            graph.inputs.iter().map(|input| &input.name).chain(graph.initializers.iter().map(|(name, _)| name));
        let mut names = names.clone();
        locals
            .chain(graph.nodes.iter().flat_map(|node| &node.outputs))
            .for_each(|local| drop(names.remove(local.as_str())));
        graph.nodes.iter_mut().for_each(|inner| rename_captured(inner, &names));
        let outputs = graph.outputs.iter_mut().map(|output| &mut output.name);
        for name in graph.nodes.iter_mut().flat_map(|inner| &mut inner.inputs).chain(outputs) {
            if let Some(new) = names.get(name.as_str()) {
                name.clone_from(new);
            }
        }
    }
}
