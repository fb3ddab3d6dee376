//! Holds a node against its operator's signature at its opset: how many inputs and outputs, of which types, and
//! which attributes. Runtimes refuse to load a model that breaks it, so operators need not say it again.

use std::sync::LazyLock;

use rustc_hash::FxHashMap;
use tensorproof_ir::DType;
use tensorproof_ir::graph::{Attribute, Node};

use crate::machine::{ensure, invalid};
use crate::{Result, Value};

pub fn check(node: &Node, opset: i64, values: &[Value]) -> Result<()> {
    let Some(signature) = Signature::of(node, opset) else { return Ok(()) };
    let operator = || format!("{} of opset {opset}", node.op_type);
    signature.check_attributes(node, operator)?;
    signature.check_outputs(node, operator)?;
    signature.check_inputs(node, values, operator)
}

/// Whether the standard lets an input of the node have that type. `None` if the operator has no signature.
pub fn accepts(node: &Node, opset: i64, position: usize, dtype: DType) -> Option<bool> {
    let signature = Signature::of(node, opset)?;
    let formal = signature.inputs.split_whitespace().take(position + 1).last()?;
    Some(signature.lists(formal.trim_end_matches(['?', '*', '!']).parse().ok()?, dtype))
}

/// The fields of a line of the table, which its header describes.
struct Signature {
    since: i64,
    inputs: &'static str,
    types: &'static str,
    outputs: &'static str,
    attributes: &'static str,
}

impl Signature {
    fn of(node: &Node, opset: i64) -> Option<&Self> {
        static BY_NAME: LazyLock<FxHashMap<(&str, &str), Vec<Signature>>> = LazyLock::new(|| {
            let mut by_name = FxHashMap::<_, Vec<_>>::default();
            for (name, signature) in include_str!("signatures.txt").lines().filter_map(Signature::parse) {
                by_name.entry(name.rsplit_once('.').unwrap_or(("", name))).or_default().push(signature);
            }
            by_name
        });
        BY_NAME.get(&(node.domain.as_str(), node.op_type.as_str()))?.iter().rfind(|version| version.since <= opset)
    }

    fn parse(line: &'static str) -> Option<(&'static str, Self)> {
        let mut fields = line.split('|');
        let (name, since) = fields.next()?.split_once(' ')?;
        let since = since.parse().ok()?;
        let (inputs, types) = (fields.next()?, fields.next()?);
        Some((name, Self { since, inputs, types, outputs: fields.next()?, attributes: fields.next()? }))
    }

    fn check_attributes(&self, node: &Node, operator: impl Fn() -> String) -> Result<()> {
        let formals = || self.attributes.split(' ').filter_map(|formal| formal.split_once(':'));
        for (name, value) in &node.attributes {
            match formals().find(|(formal, _)| formal == name) {
                Some((_, code)) => ensure(has_type(value, code.trim_end_matches('!')), || {
                    format!("attribute `{name}` has the wrong type")
                })?,
                None => ensure(name.starts_with("__") || self.attributes.ends_with('*'), || {
                    format!("{} has no attribute `{name}`", operator())
                })?,
            }
        }
        let missing = formals().find(|(name, code)| code.ends_with('!') && node.attribute(name).is_none());
        missing.map_or(Ok(()), |(name, _)| invalid(format!("attribute `{name}` is missing")))
    }

    fn check_outputs(&self, node: &Node, operator: impl Fn() -> String) -> Result<()> {
        let (most, given) = (self.outputs.len(), node.outputs.len());
        ensure(given <= most || self.outputs.ends_with('*'), || {
            format!("{} has {most} outputs, not {given}", operator())
        })?;
        let is_named = |position: usize| node.outputs.get(position).is_some_and(|name| !name.is_empty());
        let missing = self.outputs.match_indices('.').find(|(position, _)| !is_named(*position));
        missing.map_or(Ok(()), |(position, _)| invalid(format!("{} needs a name for output {position}", operator())))
    }

    fn check_inputs(&self, node: &Node, values: &[Value], operator: impl Fn() -> String) -> Result<()> {
        let formals: Vec<_> = self.inputs.split_whitespace().collect();
        let repeated = formals.last().filter(|last| last.ends_with(['*', '!']));
        for (position, _) in formals.iter().enumerate().filter(|(_, formal)| !formal.ends_with(['?', '*', '!'])) {
            let is_given = node.inputs.get(position).is_some_and(|name| !name.is_empty());
            ensure(is_given, || format!("{} needs input {position}", operator()))?;
        }
        let mut bound = FxHashMap::default();
        for (position, value) in values.iter().enumerate() {
            let Some(formal) = formals.get(position).or(repeated) else {
                return invalid(format!("{} takes at most {} inputs, not {}", operator(), formals.len(), values.len()));
            };
            let (Value::Tensor(tensor), Ok(variable)) = (value, formal.trim_end_matches(['?', '*']).parse()) else {
                continue;
            };
            let (dtype, name) = (tensor.dtype, &node.inputs[position]);
            ensure(self.allows(variable, dtype), || {
                let allowed = DType::ALL.iter().filter(|dtype| self.allows(variable, **dtype));
                let allowed: Vec<_> = allowed.map(|dtype| dtype.name()).collect();
                let allowed = if allowed.is_empty() { "no tensor".to_owned() } else { allowed.join(", ") };
                format!("`{name}` is {dtype}, but there {} takes {allowed}", operator())
            })?;
            let (first, first_type) = *bound.entry(variable).or_insert((name, dtype));
            ensure(dtype == first_type, || {
                format!("`{first}` and `{name}` must have one type, but they are {first_type} and {dtype}")
            })?;
        }
        Ok(())
    }

    /// `bfloat16` goes wherever `float16` does, so that a model of any opset can be checked at that precision.
    fn allows(&self, variable: usize, dtype: DType) -> bool {
        self.lists(variable, dtype) || dtype == DType::BF16 && self.lists(variable, DType::F16)
    }

    fn lists(&self, variable: usize, dtype: DType) -> bool {
        let bits = self.types.split(' ').nth(variable).and_then(|bits| u64::from_str_radix(bits, 16).ok()).unwrap_or(0);
        bits >> dtype.code() & 1 == 1
    }
}

/// The code is a number of `AttributeProto.AttributeType`.
fn has_type(attribute: &Attribute, code: &str) -> bool {
    let codes: &[&str] = match attribute {
        Attribute::Float(_) => &["1"],
        Attribute::Int(_) => &["2"],
        Attribute::String(_) => &["3"],
        Attribute::Tensor(_) => &["4", "11"],
        Attribute::Graph(_) => &["5"],
        Attribute::Floats(_) => &["6"],
        Attribute::Ints(_) => &["7"],
        Attribute::Strings(_) => &["8"],
        Attribute::Tensors(_) => &["9", "12"],
        Attribute::Graphs(_) => &["10"],
        Attribute::Type(_) => &["13"],
        // The operator checks it when it reads the caller's value.
        Attribute::Reference(_) => return true,
    };
    codes.contains(&code)
}
