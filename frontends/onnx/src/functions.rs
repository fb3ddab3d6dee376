//! Checks that expanding a model's functions ends, and ends soon enough.

use rustc_hash::FxHashMap;
use tensorproof_ir::graph::{Attribute, Function, Graph};

use crate::flaw::Flaw;
use crate::order::{dependencies_first, describe_cycle};

const MAX_DEPTH: usize = 100;
const MAX_EXPANDED_NODES: usize = 2_000_000;

pub fn check(graph: &Graph, functions: &[Function]) -> Result<(), Flaw> {
    if functions.is_empty() {
        return Ok(());
    }
    let mut positions = Positions::default();
    for (position, function) in functions.iter().enumerate() {
        if positions.insert([&function.domain, &function.name, &function.overload], position).is_some() {
            return Err(Flaw::new(None, format!("the function `{}` is defined twice", function.name)));
        }
    }
    let body_of = |function: &Function| {
        let mut body = Body::of(&function.body, &positions);
        function.defaults.iter().for_each(|(_, default)| body.add_attribute(default, 1, &positions));
        body
    };
    let bodies: Vec<_> = functions.iter().map(body_of).collect();
    let callees: Vec<_> = bodies.iter().map(|body| body.callees.clone()).collect();
    let order = dependencies_first(&callees).map_err(|cycle| {
        let members = describe_cycle(&cycle, |position| &functions[position].name);
        Flaw::new(None, format!("a function is recursive, which ONNX forbids: {members}"))
    })?;
    let mut expansions = vec![Expansion::default(); functions.len()];
    for position in order {
        expansions[position] = bodies[position].expand(&expansions);
    }
    let main = Body::of(graph, &positions);
    match main.expand(&expansions) {
        Expansion { depth, .. } if depth > MAX_DEPTH => {
            Err(Flaw::new(None, format!("functions and subgraphs are nested more than {MAX_DEPTH} deep")))
        }
        Expansion { nodes, .. } if nodes - main.direct.nodes > MAX_EXPANDED_NODES => {
            Err(Flaw::new(None, format!("the functions expand to more than {MAX_EXPANDED_NODES} nodes")))
        }
        _ => Ok(()),
    }
}

type Positions<'a> = FxHashMap<[&'a str; 3], usize>;

#[derive(Clone, Copy, Default)]
struct Expansion {
    nodes: usize,
    depth: usize,
}

/// A graph's own size, and one callee for each call.
#[derive(Default)]
struct Body {
    direct: Expansion,
    callees: Vec<usize>,
}

impl Body {
    fn of(graph: &Graph, positions: &Positions) -> Self {
        let mut body = Self::default();
        body.add(graph, 1, positions);
        body
    }

    fn add(&mut self, graph: &Graph, depth: usize, positions: &Positions) {
        self.direct = Expansion { nodes: self.direct.nodes + graph.nodes.len(), depth: self.direct.depth.max(depth) };
        for node in &graph.nodes {
            self.callees.extend(positions.get(&[node.domain.as_str(), &node.op_type, &node.overload]));
            node.attributes.iter().for_each(|(_, value)| self.add_attribute(value, depth, positions));
        }
    }

    fn add_attribute(&mut self, attribute: &Attribute, depth: usize, positions: &Positions) {
        attribute.graphs().iter().for_each(|graph| self.add(graph, depth + 1, positions));
    }

    fn expand(&self, expansions: &[Expansion]) -> Expansion {
        self.callees.iter().map(|callee| expansions[*callee]).fold(self.direct, |total, callee| Expansion {
            nodes: total.nodes.saturating_add(callee.nodes),
            depth: total.depth.max(self.direct.depth + callee.depth),
        })
    }
}
