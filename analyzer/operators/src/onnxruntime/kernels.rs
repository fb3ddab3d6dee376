//! Which operators, opsets and element types ONNX Runtime can run on a CPU.

use std::ops::RangeInclusive;
use std::sync::LazyLock;

use rustc_hash::FxHashMap;
use tensorproof_ir::DType;
use tensorproof_ir::graph::Node;

use crate::Value;

/// Its header describes it.
const TABLE: &str = include_str!("kernels.txt");

/// A kernel, or a function's body all of whose nodes have kernels.
struct Kernel {
    /// Those in which the operator has one schema.
    opsets: RangeInclusive<i64>,
    inputs: &'static str,
    outputs: &'static str,
}

fn kernels(node: &Node) -> &[Kernel] {
    static BY_NAME: LazyLock<FxHashMap<(&str, &str), Vec<Kernel>>> = LazyLock::new(|| {
        let mut by_name = FxHashMap::<_, Vec<_>>::default();
        for (name, kernel) in TABLE.lines().filter_map(Kernel::parse) {
            by_name.entry(name.rsplit_once('.').unwrap_or(("", name))).or_default().push(kernel);
        }
        by_name
    });
    BY_NAME.get(&(node.domain.as_str(), node.op_type.as_str())).map_or(&[], Vec::as_slice)
}

/// The greatest IR version, or opset of a domain, that loads.
fn newest(what: &str) -> Option<i64> {
    let mut limits = TABLE.lines().find_map(|line| line.strip_prefix("newest "))?.split(' ');
    limits.find_map(|limit| limit.strip_prefix(what)?.strip_prefix('=')?.parse().ok())
}

pub fn newest_ir_version() -> i64 {
    newest("ir").expect("the table states it")
}

/// `None` for a domain that ONNX Runtime does not know, of which any opset loads.
pub fn newest_opset(domain: &str) -> Option<i64> {
    newest(if domain.is_empty() { "ai.onnx" } else { domain })
}

/// Whether both opsets give the node the same schema and kernels.
pub fn is_unchanged(node: &Node, opsets: [i64; 2]) -> bool {
    kernels(node).iter().any(|kernel| opsets.iter().all(|opset| kernel.opsets.contains(opset)))
}

/// Why ONNX Runtime has nothing to run the node with.
pub fn lack(node: &Node, opset: i64, inputs: &[Value], outputs: &[Value]) -> Option<String> {
    let of_opset = || kernels(node).iter().filter(|kernel| kernel.opsets.contains(&opset));
    let named = || outputs.iter().zip(&node.outputs).map(|(value, name)| dtype(value).filter(|_| !name.is_empty()));
    let exists = |read: fn(DType) -> DType| {
        of_opset().any(|kernel| {
            allows(kernel.inputs, inputs.iter().map(|value| dtype(value).map(read)))
                && allows(kernel.outputs, named().map(|dtype| dtype.map(read)))
        })
    };
    // A node with a `float16` input and no kernel for it is wrapped in casts, and runs in `float32`.
    let is_wrapped = || inputs.iter().any(|value| dtype(value) == Some(DType::F16));
    if exists(|dtype| dtype) || is_wrapped() && exists(|dtype| if dtype == DType::F16 { DType::F32 } else { dtype }) {
        return None;
    }
    let operator = format!("{} of opset {opset}", node.op_type);
    match of_opset().next() {
        None if newest_opset(&node.domain).is_some_and(|newest| opset > newest) => None,
        None => Some(format!("ONNX Runtime has no CPU kernel for {operator}")),
        Some(_) => {
            let (from, to) = (listed(inputs.iter().map(dtype)), listed(named()));
            Some(format!("ONNX Runtime has no CPU kernel for {operator} from ({from}) to ({to})"))
        }
    }
}

/// A `float16` Gelu of `com.microsoft` runs as its function, whose nodes take the model's standard opset.
pub fn lack_in_function(node: &Node, standard_opset: i64, inputs: &[Value]) -> Option<String> {
    let is_inlined =
        node.domain == "com.microsoft" && node.op_type == "Gelu" && dtype(inputs.first()?) == Some(DType::F16);
    (is_inlined && standard_opset < 9)
        .then(|| format!("ONNX Runtime runs this Gelu by Erf, which opset {standard_opset} lacks"))
}

/// Whether ONNX Runtime may still run the node as its function. The table lists that only for the standard's
/// operators, and by the type of their needed inputs.
pub fn may_be_inlined(node: &Node, inputs: &[Value]) -> bool {
    let dtype_at = |position: usize| inputs.get(position).and_then(dtype);
    match (node.domain.as_str(), node.op_type.as_str()) {
        ("", "Attention") => dtype_at(3).is_some_and(|mask| mask != DType::Bool && Some(mask) != dtype_at(0)),
        ("com.microsoft", "FastGelu" | "QuickGelu") => dtype_at(0) == Some(DType::F64),
        _ => false,
    }
}

fn dtype(value: &Value) -> Option<DType> {
    value.as_tensor().map(|tensor| tensor.dtype)
}

fn listed(types: impl Iterator<Item = Option<DType>>) -> String {
    let mut names: Vec<_> = types.flatten().map(DType::name).collect();
    names.dedup();
    names.join(", ")
}

/// The last set of types stands for all further positions too.
fn allows(sets: &str, types: impl Iterator<Item = Option<DType>>) -> bool {
    let sets = sets.split(' ').chain(sets.rsplit(' ').take(1).cycle());
    types.zip(sets).all(|(dtype, set)| match (dtype, u64::from_str_radix(set, 16)) {
        (Some(dtype), Ok(bits)) => bits >> dtype.code() & 1 == 1,
        _ => true,
    })
}

impl Kernel {
    fn parse(line: &'static str) -> Option<(&'static str, Self)> {
        let mut fields = line.split('|');
        let mut words = fields.next()?.split(' ');
        let (name, opsets) = (words.next()?, words.next()?.parse().ok()?..=words.next()?.parse().ok()?);
        Some((name, Self { opsets, inputs: fields.next()?, outputs: fields.next()? }))
    }
}
