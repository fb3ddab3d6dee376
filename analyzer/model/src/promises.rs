//! The contract's promises on the values of tensors.

use tensorproof_domains::size::Cond;
use tensorproof_ir::contract::InputSpec;
use tensorproof_ir::stage::TensorId;
use tensorproof_ir::{Rule, Scalar};
use tensorproof_ledger::Evidence;

use crate::graph::Analysis;
use crate::obligation::{Claim, Judgement, Obligation};
use crate::pass::Pass;

pub const PASS: Pass =
    Pass { name: "promises", rules: &[Rule::Range], run: |analysis| analysis.judge_each(|open| judge(analysis, open)) };

fn judge(analysis: &Analysis, open: &Obligation) -> Option<Judgement> {
    let doubt = match open.claim.as_ref()? {
        Claim::Range(name, range) => leaves(analysis, open.tensor, *range)
            .map(|how| format!("`{name}` is promised to stay in [{}, {}], but {how}", range.0, range.1)),
        Claim::Feeds { output, input } => fed_back(analysis, output, open.tensor, input),
        Claim::NoNan(_) if analysis.values.range(open.tensor?).nan => return None,
        Claim::NoNan(_) => None,
        _ => return None,
    };
    Some(match doubt {
        Some(message) => open.restated(message),
        None => Judgement::Proved(Evidence::Ranges { tensor: open.tensor?, facts: analysis.facts.clone() }),
    })
}

/// Why the tensor may not be a valid value of the input that takes it on the next step.
fn fed_back(analysis: &Analysis, name: &str, tensor: Option<TensorId>, input: &str) -> Option<String> {
    let spec = analysis.contract.inputs.get(input).map(|entry| entry.value.clone()).unwrap_or_default();
    let is_box = spec.is_box();
    let InputSpec { range, at_least, at_most, slices, .. } = spec;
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
    let unfollowed = (related || !is_box).then(|| "has conditions that it is not known to keep".to_owned());
    how.or(unfollowed).map(|how| format!("`{name}` feeds `{input}`, which {how}"))
}

/// How the tensor may leave the range.
fn leaves(analysis: &Analysis, tensor: Option<TensorId>, (low, high): (Scalar, Scalar)) -> Option<String> {
    let Some(tensor) = tensor else { return Some("it could not be analysed".into()) };
    let hull = analysis.values.hull(&analysis.plan, tensor);
    match hull.range {
        Some((least, most)) if !low.at_most(least) || !most.at_most(high) => {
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

/// A number with few enough digits for a message.
fn brief(value: Scalar) -> Scalar {
    match value {
        Scalar::Float(value) => Scalar::Float(format!("{value:.6e}").parse().unwrap_or(value)),
        Scalar::Int(_) => value,
    }
}
