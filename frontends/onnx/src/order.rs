//! Checks that each name is defined once, and puts nodes in an order in which they can run.

use rustc_hash::{FxHashMap, FxHashSet};
use tensorproof_ir::Span;
use tensorproof_ir::graph::{Attribute, Graph, Node};

use crate::flaw::Flaw;

/// Sorts a graph that has no enclosing scope. Returns whether any of its own nodes moved, and adds the names of the
/// subgraphs in which one did.
pub fn sort(graph: &mut Graph, moved: &mut Vec<String>) -> Result<bool, Flaw> {
    let (captures, own_moved) = sort_scope(graph, moved)?;
    match captures.first() {
        Some(Capture { name, reader, span }) => {
            Err(Flaw::new(*span, format!("{reader} `{name}`, which no input, initializer or node defines")))
        }
        None => Ok(own_moved),
    }
}

/// Sorts the graphs in a function's default attribute, whose enclosing scope depends on where it is used.
pub fn sort_attribute(attribute: &mut Attribute, moved: &mut Vec<String>) -> Result<(), Flaw> {
    graphs_mut(attribute).iter_mut().try_for_each(|graph| sort_subgraph(graph, moved).map(drop))
}

fn sort_subgraph(graph: &mut Graph, moved: &mut Vec<String>) -> Result<Vec<Capture>, Flaw> {
    let (captures, own_moved) = sort_scope(graph, moved)?;
    moved.extend(own_moved.then(|| graph.name.clone()));
    Ok(captures)
}

/// A name that a graph reads from the scopes around it, with its first use.
#[derive(Clone)]
struct Capture {
    name: String,
    reader: String,
    span: Option<Span>,
}

fn sort_scope(graph: &mut Graph, moved: &mut Vec<String>) -> Result<(Vec<Capture>, bool), Flaw> {
    let mut inner = Vec::with_capacity(graph.nodes.len());
    for node in &mut graph.nodes {
        let mut captures = Vec::new();
        for subgraph in node.attributes.iter_mut().flat_map(|(_, value)| graphs_mut(value)) {
            captures.extend(sort_subgraph(subgraph, moved)?);
        }
        inner.push(captures);
    }
    let producers = producers(graph)?;
    let (mut captures, mut captured) = (Vec::new(), FxHashSet::default());
    let mut producer_of = |name: &str, capture: &dyn Fn() -> Capture| {
        let producer = producers.get(name).copied();
        if producer.is_none() && captured.insert(name.to_owned()) {
            captures.push(capture());
        }
        producer.flatten()
    };
    let mut needs = Vec::with_capacity(graph.nodes.len());
    for (node, inner) in graph.nodes.iter().zip(&inner) {
        let mut needed = Vec::new();
        for name in node.inputs.iter().filter(|name| !name.is_empty()) {
            let reader = || format!("the node `{}` reads", node.label());
            needed.extend(producer_of(name, &|| Capture { name: name.clone(), reader: reader(), span: node.span }));
        }
        needed.extend(inner.iter().filter_map(|capture| producer_of(&capture.name, &|| capture.clone())));
        needs.push(needed);
    }
    for output in &graph.outputs {
        let reader = || format!("the graph `{}` returns", graph.name);
        producer_of(&output.name, &|| Capture { name: output.name.clone(), reader: reader(), span: output.span });
    }
    let is_unsorted =
        needs.iter().enumerate().any(|(position, needed)| needed.iter().any(|needed| *needed >= position));
    if is_unsorted {
        let order = dependencies_first(&needs).map_err(|cycle| cycle_flaw(&graph.nodes, &cycle))?;
        graph.nodes = order.into_iter().map(|position| std::mem::take(&mut graph.nodes[position])).collect();
    }
    Ok((captures, is_unsorted))
}

/// For each name of the graph, the node that makes it, or `None` for an input or initializer.
fn producers(graph: &Graph) -> Result<FxHashMap<&str, Option<usize>>, Flaw> {
    let mut producers =
        FxHashMap::with_capacity_and_hasher(graph.nodes.len() + graph.initializers.len(), <_>::default());
    for (name, _) in &graph.initializers {
        if producers.insert(name.as_str(), None).is_some() {
            return Err(Flaw::new(None, format!("the initializer `{name}` is defined twice")));
        }
    }
    let mut inputs = FxHashSet::default();
    for input in &graph.inputs {
        if input.name.is_empty() {
            return Err(Flaw::new(input.span, format!("an input of the graph `{}` has no name", graph.name)));
        }
        if !inputs.insert(&input.name) {
            return Err(Flaw::new(input.span, format!("the input `{}` is defined twice", input.name)));
        }
        producers.insert(&input.name, None);
    }
    for (position, node) in graph.nodes.iter().enumerate() {
        for name in node.outputs.iter().filter(|name| !name.is_empty()) {
            let Some(earlier) = producers.insert(name, Some(position)) else { continue };
            let describe = |node: &Node| format!("by the {} node `{}`", node.op_type, node.label());
            let earlier = earlier.map_or("as an input or initializer".into(), |other| describe(&graph.nodes[other]));
            return Err(Flaw::new(node.span, format!("`{name}` is defined twice: {earlier} and {}", describe(node))));
        }
    }
    Ok(producers)
}

/// An order in which each item follows those that it needs and is otherwise in place, or a cycle.
pub fn dependencies_first(needs: &[Vec<usize>]) -> Result<Vec<usize>, Vec<usize>> {
    #[derive(Clone, Copy, PartialEq)]
    enum Visit {
        New,
        Open,
        Done,
    }
    let mut visits = vec![Visit::New; needs.len()];
    let (mut order, mut path) = (Vec::with_capacity(needs.len()), Vec::new());
    for root in 0..needs.len() {
        if visits[root] == Visit::New {
            path.push((root, needs[root].iter()));
        }
        while let Some((item, rest)) = path.last_mut() {
            visits[*item] = Visit::Open;
            match rest.find(|next| visits[**next] != Visit::Done) {
                Some(&next) if visits[next] == Visit::Open => {
                    return Err(path.iter().map(|(item, _)| *item).skip_while(|item| *item != next).collect());
                }
                Some(&next) => path.push((next, needs[next].iter())),
                None => {
                    visits[*item] = Visit::Done;
                    order.push(*item);
                    path.pop();
                }
            }
        }
    }
    Ok(order)
}

/// The members of a cycle, back to the first, with the middle of a long one left out.
pub fn describe_cycle<'a>(cycle: &[usize], name: impl Fn(usize) -> &'a str) -> String {
    const SHOWN: usize = 6;
    let mut names: Vec<_> = cycle.iter().take(SHOWN).map(|item| format!("`{}`", name(*item))).collect();
    if cycle.len() > SHOWN {
        names.push(format!("{} more", cycle.len() - SHOWN));
    }
    format!("{} -> {}", names.join(" -> "), names[0])
}

fn cycle_flaw(nodes: &[Node], cycle: &[usize]) -> Flaw {
    let members = describe_cycle(cycle, |position| nodes[position].label());
    Flaw::new(nodes[cycle[0]].span, format!("the graph has a cycle, in which each node reads the next: {members}"))
}

fn graphs_mut(attribute: &mut Attribute) -> &mut [Graph] {
    match attribute {
        Attribute::Graph(graph) => std::slice::from_mut(&mut **graph),
        Attribute::Graphs(graphs) => graphs,
        _ => &mut [],
    }
}
