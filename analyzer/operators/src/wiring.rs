//! Finds the nodes of a graph without a pass over all of them.

use rustc_hash::FxHashMap;
use tensorproof_ir::graph::Graph;

/// Positions among the graph's nodes, in ascending order.
#[derive(Default)]
pub struct Wiring {
    readers: FxHashMap<String, Vec<usize>>,
    labelled: FxHashMap<String, Vec<usize>>,
}

impl Wiring {
    pub fn of(graph: &Graph) -> Self {
        let mut wiring = Self::default();
        for (position, node) in graph.nodes.iter().enumerate() {
            wiring.labelled.entry(node.label().to_owned()).or_default().push(position);
            for name in node.reads() {
                let readers = wiring.readers.entry(name.to_owned()).or_default();
                if readers.last() != Some(&position) {
                    readers.push(position);
                }
            }
        }
        wiring
    }

    /// The nodes that read the name, themselves or in a subgraph.
    pub fn readers(&self, name: &str) -> &[usize] {
        self.readers.get(name).map_or(&[], Vec::as_slice)
    }

    pub fn labelled(&self, label: &str) -> &[usize] {
        self.labelled.get(label).map_or(&[], Vec::as_slice)
    }
}
