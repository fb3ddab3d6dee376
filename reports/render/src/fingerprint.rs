//! An identity for each finding that survives what does not concern it: renamed nodes and tensors in a model, added
//! lines in a source file.

use std::collections::HashMap;

use tensorproof_ir::report::{Finding, ModelFacts, Report, Role};

/// One for each finding of the report, then one for each waived finding. No two are equal.
pub(crate) fn fingerprints(report: &Report) -> Vec<String> {
    let nodes = report.model.as_ref().map(node_hashes).unwrap_or_default();
    let mut seen = HashMap::new();
    let fingerprint = |finding: &Finding| {
        let site = &finding.site;
        let start = Hash::START.text(finding.rule.name());
        let hash = match (&site.node, &site.place) {
            (Some(node), _) => nodes.get(node.as_str()).map_or(start.text(node), |hash| start.and(*hash)),
            (None, Some(place)) => place.line_text.split_whitespace().fold(start, Hash::text),
            (None, None) => start,
        };
        format!("{:016x}", hash.numbered(&mut seen).0)
    };
    report.findings.iter().chain(report.waived.iter().map(|waived| &waived.finding)).map(fingerprint).collect()
}

/// Hashes each node by its operator and everything that leads to it, but by no name. Twins count in file order.
fn node_hashes(model: &ModelFacts) -> HashMap<&str, Hash> {
    let inputs = model.tensors.iter().filter(|tensor| tensor.role == Role::Input);
    let mut tensors: HashMap<&str, Hash> =
        inputs.enumerate().map(|(position, input)| (input.name.as_str(), Hash::START.number(position))).collect();
    let (mut nodes, mut seen) = (HashMap::new(), HashMap::new());
    for layer in &model.layers {
        // Exporters differ in whether a weight is an initializer or a Constant, and in where they put an Identity.
        let operands: Vec<_> = layer.inputs.iter().filter_map(|name| tensors.get(name.as_str()).copied()).collect();
        let hash = operands.iter().copied().fold(Hash::START.text(&layer.operator), Hash::and).numbered(&mut seen);
        nodes.entry(layer.node.as_str()).or_insert(hash);
        if let Some(first) = operands.first() {
            for (position, name) in layer.outputs.iter().enumerate() {
                tensors.insert(name, if layer.operator == "Identity" { *first } else { hash.number(position) });
            }
        }
    }
    nodes
}

/// FNV-1a. The standard library's hashers may change between releases, and stored fingerprints must not.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Hash(u64);

impl Hash {
    const START: Self = Self(0xcbf2_9ce4_8422_2325);

    fn bytes(self, bytes: &[u8]) -> Self {
        Self(bytes.iter().fold(self.0, |hash, byte| (hash ^ u64::from(*byte)).wrapping_mul(0x100_0000_01b3)))
    }

    fn text(self, text: &str) -> Self {
        self.bytes(text.as_bytes()).number(text.len())
    }

    fn number(self, number: usize) -> Self {
        self.and(Self(number as u64))
    }

    fn and(self, other: Self) -> Self {
        self.bytes(&other.0.to_le_bytes())
    }

    /// Tells equal hashes apart by how many came before.
    fn numbered(self, seen: &mut HashMap<Self, usize>) -> Self {
        let count = seen.entry(self).or_default();
        *count += 1;
        self.number(*count)
    }
}
