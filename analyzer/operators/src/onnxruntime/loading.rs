//! What ONNX Runtime refuses in a model's structure, whatever its nodes compute.

use rustc_hash::FxHashSet;
use tensorproof_ir::graph::{Constant, Dim, Function, Graph, Model, Node, Opsets, Type};

use super::kernels;

/// Why a model may not load.
pub struct Refusal {
    /// The position of the top-level node that it is about. What is about the whole model goes to the first.
    pub top: usize,
    pub is_certain: bool,
    pub message: String,
}

/// The first reason, as ONNX Runtime gives only one.
pub fn refusal(model: &Model) -> Option<Refusal> {
    let of_model = versions(model).or_else(|| model.irregularities.first().cloned()).or_else(|| defaults(&model.graph));
    let found = match of_model {
        Some(cause) => Err(Flaw::certain(cause)),
        None => graph(model, &model.graph, &mut Vec::new()).and_then(|()| {
            model.functions.iter().try_for_each(|defined| function(model, defined).map_err(Flaw::of_model))
        }),
    };
    let Flaw { top, is_certain, cause } = found.err()?;
    let message = format!("ONNX Runtime {} load the model: {cause}", if is_certain { "does not" } else { "may not" });
    Some(Refusal { top, is_certain, message })
}

struct Flaw {
    top: usize,
    is_certain: bool,
    cause: String,
}

impl Flaw {
    fn certain(cause: String) -> Self {
        Self { top: 0, is_certain: true, cause }
    }

    fn possible(cause: String) -> Self {
        Self { top: 0, is_certain: false, cause }
    }

    /// A function that nothing calls is not inlined, and then most flaws in it pass.
    fn of_model(self) -> Self {
        Self::possible(self.cause)
    }
}

fn versions(model: &Model) -> Option<String> {
    let newest = kernels::newest_ir_version();
    if model.ir_version > newest {
        return Some(format!("it has IR version {}, and {newest} is the newest that loads", model.ir_version));
    }
    opsets(&model.opsets)
}

fn opsets(imports: &Opsets) -> Option<String> {
    imports.iter().find_map(|(domain, opset)| {
        let newest = kernels::newest_opset(domain).filter(|newest| opset > newest)?;
        let domain = if domain.is_empty() { "ai.onnx" } else { domain };
        Some(format!("it imports opset {opset} of {domain}, and {newest} is the newest that loads"))
    })
}

/// An initializer must be a value of the input that it stands in for.
fn defaults(graph: &Graph) -> Option<String> {
    let inputs: rustc_hash::FxHashMap<_, _> = graph.inputs.iter().map(|input| (&input.name, input)).collect();
    graph.initializers.iter().find_map(|(name, constant)| {
        let (dtype, dims) = inputs.get(name)?.declared.as_ref()?.tensor()?;
        let Constant::Dense(array) = constant else { return None };
        let differs = |(dim, size): (&Dim, &usize)| matches!(dim, Dim::Fixed(fixed) if fixed != size);
        let is_misshapen =
            |dims: &[Dim]| dims.len() != array.shape().len() || dims.iter().zip(array.shape()).any(differs);
        (dtype.is_some_and(|dtype| dtype != array.dtype()) || dims.is_some_and(is_misshapen)).then(|| {
            format!(
                "the initializer `{name}` is {}{:?}, but that input is declared otherwise",
                array.dtype(),
                array.shape()
            )
        })
    })
}

/// The names that one of the graphs around a subgraph has defined so far.
#[derive(Default)]
struct Names<'a> {
    graph: Option<&'a Graph>,
    given: FxHashSet<&'a str>,
    computed: FxHashSet<&'a str>,
}

fn graph<'a>(model: &Model, current: &'a Graph, outer: &mut Vec<Names<'a>>) -> Result<(), Flaw> {
    let mut names = Names { graph: Some(current), ..Names::default() };
    // Only subgraphs can return or redefine a name of another graph.
    let is_nested = !outer.is_empty() || current.nodes.iter().any(|node| node.subgraphs().next().is_some());
    if is_nested {
        names.given.extend(current.inputs.iter().map(|input| input.name.as_str()));
        names.given.extend(current.initializers.iter().map(|(name, _)| name.as_str()));
    }
    let mut labels = FxHashSet::default();
    for (top, node) in current.nodes.iter().enumerate() {
        let here = |flaw: Flaw| Flaw { top, ..flaw };
        // A Constant becomes an initializer before names are compared.
        if !node.name.is_empty() && node.op_type != "Constant" && !labels.insert(&node.name) {
            return Err(here(Flaw::certain(format!("two nodes are named `{}`", node.name))));
        }
        if is_call(model, node) && !model.opsets.contains_key(&node.domain) {
            return Err(here(Flaw::certain(format!("it imports no opset of domain {}", node.domain))));
        }
        redefinition(node, outer).map_err(here)?;
        outer.push(names);
        if let Some(plain) = wanted_as_optional(model, node).filter(|name| is_plain(model, name, outer)) {
            return Err(here(Flaw::possible(format!("before opset 18, `{plain}` must be an optional"))));
        }
        node.subgraphs().try_for_each(|subgraph| graph(model, subgraph, outer)).map_err(here)?;
        names = outer.pop().unwrap_or_default();
        if is_nested {
            names.computed.extend(node.outputs.iter().map(String::as_str).filter(|name| !name.is_empty()));
        }
    }
    let is_own = |name: &str| outer.is_empty() || names.given.contains(name) || names.computed.contains(name);
    match current.outputs.iter().find(|output| !is_own(&output.name)) {
        Some(output) => {
            Err(Flaw::certain(format!("a subgraph returns the outer `{}` without an Identity", output.name)))
        }
        None => Ok(()),
    }
}

fn wanted_as_optional<'a>(model: &Model, node: &'a Node) -> Option<&'a str> {
    let is_strict = model.opsets.get("").is_some_and(|opset| *opset < 18);
    let unwraps = matches!(&node.op_type[..], "OptionalHasElement" | "OptionalGetElement");
    node.inputs.first().filter(|_| unwraps && is_strict).map(String::as_str)
}

/// Whether the value is no optional. To the analysis, an optional that holds a value is that value.
fn is_plain<'a>(model: &Model, mut name: &'a str, scopes: &[Names<'a>]) -> bool {
    let is_optional = |declared: &Option<Type>| matches!(declared, None | Some(Type::Optional(_)));
    for graph in scopes.iter().rev().filter_map(|names| names.graph) {
        for node in graph.nodes.iter().rev() {
            match (&node.op_type[..], node.inputs.first()) {
                _ if node.outputs.iter().all(|output| output != name) => {}
                ("Identity", Some(source)) => name = source,
                ("Optional" | "If" | "Loop", _) => return false,
                _ => return !is_call(model, node),
            }
        }
        if let Some(input) = graph.inputs.iter().find(|input| input.name == name) {
            return !is_optional(&input.declared);
        }
    }
    true
}

fn redefinition(node: &Node, outer: &[Names]) -> Result<(), Flaw> {
    for name in &node.outputs {
        let cause = || format!("a subgraph defines `{name}`, which the graph around it has already");
        // Whether a computed name counts depends on the order in which ONNX Runtime sorts the nodes.
        if outer.iter().any(|names| names.computed.contains(name.as_str())) {
            return Err(Flaw::possible(cause()));
        }
        if outer.iter().any(|names| names.given.contains(name.as_str())) {
            return Err(Flaw { is_certain: node.op_type != "Constant", ..Flaw::possible(cause()) });
        }
    }
    Ok(())
}

fn is_call(model: &Model, node: &Node) -> bool {
    model.functions.iter().any(|function| function.name == node.op_type && function.domain == node.domain)
}

fn function(model: &Model, defined: &Function) -> Result<(), Flaw> {
    let (body, name) = (&defined.body, &defined.name);
    if let Some(cause) = opsets(&defined.opsets) {
        return Err(Flaw::certain(cause));
    }
    if let Some(output) = body.outputs.iter().find(|output| body.inputs.iter().any(|input| input.name == output.name)) {
        return Err(Flaw::certain(format!(
            "the function `{name}` returns its input `{}` without an Identity",
            output.name
        )));
    }
    // A body is inlined, and its nodes are then read at the model's opsets.
    let mut waiting: Vec<_> = body.nodes.iter().collect();
    while let Some(node) = waiting.pop() {
        waiting.extend(node.subgraphs().flat_map(|subgraph| &subgraph.nodes));
        if let [Some(&inner), Some(&outer)] = [&defined.opsets, &model.opsets].map(|opsets| opsets.get(&node.domain))
            && inner != outer
            && !is_call(model, node)
            && !kernels::is_unchanged(node, [inner, outer])
        {
            let operator = &node.op_type;
            return Err(Flaw::possible(format!(
                "`{name}` has {operator} of opset {inner}, which is read at opset {outer}"
            )));
        }
    }
    graph(model, body, &mut Vec::new())
}
