//! The contract's promises on the values of tensors.

use tensorproof_domains::size::Cond;
use tensorproof_ir::contract::InputSpec;
use tensorproof_ir::stage::TensorId;
use tensorproof_ir::{Rule, Scalar};

use crate::graph::Analysis;
use crate::obligation::{Claim, Obligation};

pub fn check(analysis: &mut Analysis) {
    for (name, entry) in &analysis.contract.outputs {
        let tensor = analysis.plan.names.get(name).copied();
        let node = analysis.producer(name);
        let fed = entry.value.feeds.iter().map(|input| (fed_back(analysis, name, tensor, input), None));
        let kept = entry.value.range.iter().map(|range| {
            let broken = leaves(analysis, tensor, *range)
                .map(|how| format!("`{name}` is promised to stay in [{}, {}], but {how}", range.0, range.1));
            (broken, Some(Claim::Range(name.clone(), *range)))
        });
        for (broken, claim) in kept.chain(fed).collect::<Vec<_>>() {
            match broken {
                None => analysis.log.proved.push((node, Rule::Range)),
                Some(message) => {
                    let obligation = Obligation::new(Rule::Range, node, message, &analysis.facts);
                    analysis.log.open.push(Obligation { tensor, promise: entry.place.clone(), claim, ..obligation });
                }
            }
        }
    }
    for (position, entry) in analysis.contract.properties.iter().enumerate() {
        let node = entry.value.tensors.first().and_then(|name| analysis.producer(name));
        let obligation = Obligation::new(Rule::Assert, node, "the property may not hold".into(), &analysis.facts);
        let claim = Some(Claim::Property(position));
        analysis.log.open.push(Obligation { promise: entry.place.clone(), claim, ..obligation });
    }
}

/// Why the tensor may not be a valid value of the input that takes it on the next step.
fn fed_back(analysis: &Analysis, name: &str, tensor: Option<TensorId>, input: &str) -> Option<String> {
    let spec = analysis.contract.inputs.get(input).map(|entry| entry.value.clone()).unwrap_or_default();
    let InputSpec { range, at_least, at_most, slices, nonzero_along } = spec;
    let finite = (Scalar::Float(-f64::MAX), Scalar::Float(f64::MAX));
    let mut ranges = range.into_iter().chain(slices.into_iter().flat_map(|slices| slices.ranges)).chain([finite]);
    let how = ranges.find_map(|range| {
        let what = if range == finite { "finite".to_owned() } else { format!("in [{}, {}]", range.0, range.1) };
        leaves(analysis, tensor, range).map(|how| format!("must be {what}, but {how}"))
    });
    let related = tensor.filter(|_| at_least.is_some() || at_most.is_some()).is_some_and(|tensor| {
        let (low, high) = analysis.values.size_bounds(&analysis.plan, tensor);
        let ends = at_least.map(|end| low.at_least(end)).into_iter().chain(at_most.map(|end| high.at_most(end)));
        !analysis.facts.proves(&Cond::all(ends))
    });
    let unfollowed =
        (related || nonzero_along.is_some()).then(|| "has conditions that it is not known to keep".to_owned());
    how.or(unfollowed).map(|how| format!("`{name}` feeds `{input}`, which {how}"))
}

/// How the tensor may leave the range.
fn leaves(analysis: &Analysis, tensor: Option<TensorId>, (low, high): (Scalar, Scalar)) -> Option<String> {
    let Some(tensor) = tensor else { return Some("it could not be analysed".into()) };
    let hull = analysis.values.hull(&analysis.plan, tensor);
    match hull.range {
        Some((least, most)) if !at_most(low, least) || !at_most(most, high) => {
            Some(format!("it is only known to lie in [{}, {}]", brief(least), brief(most)))
        }
        _ if hull.may_be_nan => Some("it may be NaN".into()),
        None if !analysis.plan[tensor].tensor.dtype.is_float()
            && analysis.plan[tensor].tensor.dtype.limits().is_none() =>
        {
            Some("it holds no numbers".into())
        }
        _ => None,
    }
}

/// Exact for any mix of integers and floats.
pub fn at_most(a: Scalar, b: Scalar) -> bool {
    match (a, b) {
        (Scalar::Float(a), Scalar::Float(b)) => a <= b,
        (Scalar::Float(a), Scalar::Int(b)) => Scalar::Float(a.ceil()).to_i128() <= b,
        (Scalar::Int(a), Scalar::Float(b)) => a <= Scalar::Float(b.floor()).to_i128(),
        (Scalar::Int(a), Scalar::Int(b)) => a <= b,
    }
}

/// A number with few enough digits for a message.
fn brief(value: Scalar) -> Scalar {
    match value {
        Scalar::Float(value) => Scalar::Float(format!("{value:.6e}").parse().unwrap_or(value)),
        Scalar::Int(_) => value,
    }
}

impl Analysis<'_> {
    /// The position in the plan of the top-level node that has this output.
    pub fn producer(&self, name: &str) -> Option<usize> {
        let top = self.model.graph.nodes.iter().position(|node| node.outputs.iter().any(|output| output == name))?;
        self.top_node(top)
    }

    pub fn top_node(&self, top: usize) -> Option<usize> {
        Some(self.plan.nodes.partition_point(|node| node.top < top))
            .filter(|position| *position < self.plan.nodes.len())
    }
}
