//! Decides properties, and the range promises that intervals left open, by linear relaxation.

use tensorproof_domains::Budget;
use tensorproof_interpreter::{Selection, Settings, floats, run_selection};
use tensorproof_ir::contract::{Inequality, Property, Region};
use tensorproof_ir::report::Witness;
use tensorproof_ir::stage::TensorId;
use tensorproof_ir::{Array, DType, Rule, Scalar};
use tensorproof_ledger::Evidence;
use tensorproof_networks::{self as relax, Declined, Extracted, Limits, Network, Query, Standing, Verdict};

use crate::graph::Analysis;
use crate::obligation::{Claim, Judgement, Obligation};
use crate::pass::Pass;
use crate::relaxed::Inputs;
use crate::witness::doubt_of_range;

/// The multiplications for one property and for one range promise, where no time limit is set.
const PROPERTY_STEPS: u64 = 400_000_000_000;
const RANGE_STEPS: u64 = 4_000_000_000;

/// A network is read only if each of its products gets this many steps, which one bound takes, and if they fit in memory.
const STEPS_PER_TERM: u64 = 128;
const MOST_TERMS: u64 = 1 << 28;

const PROMISED: Budget = Budget::new(1 << 10, "elements in a row of a tensor whose range is searched");

/// The runs that are tried on a model that cannot be relaxed.
const BLIND_RUNS: usize = 16;

/// The most elements that a message writes out.
const MOST_SHOWN: usize = 10;

/// A witness, and what its run gave.
type Refutation = (Witness, String);

pub const PASS: Pass = Pass {
    name: "properties",
    rules: &[Rule::Assert, Rule::Range],
    run: |analysis| analysis.judge_each(|open| judge(analysis, open)),
};

fn judge(analysis: &Analysis, open: &Obligation) -> Option<Judgement> {
    let claim = open.claim.as_ref().filter(|claim| matches!(claim, Claim::Range(..) | Claim::Property(_)))?;
    let outcome = attempt(analysis, claim);
    analysis.options.progress.set_share(None);
    Some(match (outcome, claim) {
        (Ok(None), _) => Judgement::Proved(Evidence::Decided("linear relaxation")),
        (Ok(refuted), Claim::Range(..)) => Judgement::Restated(Obligation { refuted, ..open.clone() }),
        (Err(_), Claim::Range(..)) => return None,
        (Ok(refuted), _) => {
            let message = "an input gives outputs that the property forbids".into();
            Judgement::Restated(Obligation { refuted, message, ..open.clone() })
        }
        (Err(why), _) => open.restated(format!("{}: {why}", open.message)),
    })
}

/// `None` if the claim is proved. The error says why it is undecided.
fn attempt(analysis: &Analysis, claim: &Claim) -> Result<Option<Refutation>, String> {
    let inputs = Inputs::of(analysis).ok_or("the inputs must be small tensors of floats")?;
    let promised;
    let (property, steps, share) = match claim {
        Claim::Property(position) => (&analysis.contract.properties[*position].value, PROPERTY_STEPS, 0.98),
        Claim::Range(name, range) => {
            promised = range_property(analysis, name, *range).ok_or("the tensor is not small")?;
            (&promised, RANGE_STEPS, 0.5)
        }
        _ => return Err("linear relaxation does not decide it".into()),
    };
    let tensors = property.tensors.iter().map(|name| analysis.plan.names.get(name).copied());
    let tensors = tensors.collect::<Option<Vec<_>>>().ok_or("an output could not be analysed")?;
    let mut extents = tensors.iter().flat_map(|id| &*analysis.plan[*id].tensor.shape);
    if matches!(claim, Claim::Property(_)) && extents.any(|size| analysis.extent(size).is_none()) {
        return Err("an output has no fixed size".into());
    }
    let count = tensors.iter().map(|id| row_length(analysis, *id)).fold(0, usize::saturating_add);
    let inequalities = property.regions.iter().flat_map(|region| &region.forbidden).flatten();
    if let Some((element, _)) =
        inequalities.flat_map(|inequality| &inequality.terms).find(|(element, _)| *element >= count)
    {
        return Err(format!("it names element {element}, but there are only {count}"));
    }
    let deadline = analysis.options.deadline.share(share);
    let steps = if deadline.remaining().is_some() { u64::MAX } else { steps };
    let most_terms = MOST_TERMS.min(steps / STEPS_PER_TERM) as usize;
    let network = whole_network(analysis, inputs.extract(analysis, &tensors, (most_terms, false), &deadline));
    if let (Err(why), Claim::Range(..)) = (&network, claim) {
        return Err(why.clone());
    }
    let mut limits = Limits { steps, deadline, progress: analysis.options.progress.clone() };
    let mut undecided = None;
    for Region { inputs: written, forbidden } in &property.regions {
        let written = written.as_ref().unwrap_or(&inputs.ends);
        if written.len() != inputs.ends.len() {
            return Err("an input could not be analysed".into());
        }
        let region = inputs.rounded(written);
        let mut refutation = None;
        let mut confirm = |point: &[f64]| {
            let arrays = inputs.arrays(analysis, point, written);
            refutation = arrays.and_then(|arrays| refute(analysis, claim, &property.tensors, forbidden, arrays));
            refutation.is_some()
        };
        let why = match &network {
            Ok(network) => {
                match relax::decide(network, &Query { region: &region, forbidden }, &mut limits, &mut confirm) {
                    Verdict::Proved => continue,
                    Verdict::Violated => return Ok(refutation),
                    Verdict::TooClose => {
                        "the outputs may overflow, or come within rounding error of breaking it".to_owned()
                    }
                    Verdict::Unfinished(standing) => unfinished(standing),
                }
            }
            Err(why) => {
                let points = relax::samples(&region, 0).take(BLIND_RUNS);
                if points.take_while(|_| !limits.deadline.has_passed()).any(|point| confirm(&point)) {
                    return Ok(refutation);
                }
                why.clone()
            }
        };
        undecided.get_or_insert(why);
    }
    undecided.map_or(Ok(None), Err)
}

fn unfinished(Standing { parts, shortfall }: Standing) -> String {
    let best = match shortfall {
        f64::INFINITY => String::new(),
        _ => format!(", and the best bound falls short by {shortfall:.3e}"),
    };
    format!("{parts} cases did not decide it{best}; a longer --timeout may")
}

/// Forbids each element to pass each end that intervals do not already keep it from.
fn range_property(analysis: &Analysis, name: &str, (low, high): (Scalar, Scalar)) -> Option<Property> {
    let id = *analysis.plan.names.get(name)?;
    let count = Some(row_length(analysis, id)).filter(|count| PROMISED.covers(*count))?;
    let (least, most) = analysis.values.hull(&analysis.plan, id).range?;
    let sides = [(1.0, low, low.at_most(least)), (-1.0, high, most.at_most(high))];
    let mut forbidden = Vec::new();
    for (sign, end, _) in sides.into_iter().filter(|(_, _, is_kept)| !is_kept) {
        let nearest = Scalar::Float(end.to_f64());
        let constant = (end.at_most(nearest) && nearest.at_most(end)).then(|| -sign * end.to_f64())?;
        forbidden.extend(
            (0..count).map(|element| vec![Inequality { terms: vec![(element, sign)], constant, strict: true }]),
        );
    }
    Some(Property { tensors: vec![name.to_owned()], regions: vec![Region { inputs: None, forbidden }] })
}

/// The elements along the axes of fixed size.
fn row_length(analysis: &Analysis, id: TensorId) -> usize {
    analysis.plan[id].tensor.shape.iter().filter_map(|size| analysis.extent(size)).fold(1, usize::saturating_mul)
}

/// The error says why there is none.
fn whole_network(analysis: &Analysis, extracted: Result<Extracted, Declined>) -> Result<Network, String> {
    let culprit = |id: TensorId| match analysis.plan[id].node.map(|node| &analysis.plan.nodes[node]) {
        Some(node) => format!("`{}` ({})", node.label, node.op_type),
        None => format!("`{}`", analysis.name_of(id)),
    };
    match extracted {
        Ok(Extracted { network, obstacle: None, .. }) => Ok(network),
        Ok(Extracted { obstacle: Some(id), .. }) => Err(format!("linear relaxation does not cover {}", culprit(id))),
        Err(Declined::FlushesSubnormals) => Err("linear relaxation does not cover `flush_subnormals`".into()),
        Err(Declined::TooLarge) => Err("the network is too large for linear relaxation".into()),
        Err(Declined::OutOfTime) => Err("the time limit has passed".into()),
    }
}

/// Runs the model with narrow and with wide sums, so that a witness does not hang on one order of summation.
fn refute(
    analysis: &Analysis,
    claim: &Claim,
    tensors: &[String],
    forbidden: &[Vec<Inequality>],
    inputs: Vec<(String, Array)>,
) -> Option<Refutation> {
    let selection = Selection { keep: tensors.to_vec(), ..Selection::default() };
    let outcome = |rounds_otherwise| {
        let deadline = analysis.options.deadline.clone();
        let settings = Settings { rounds_otherwise, deadline, ..Settings::under(analysis.contract) };
        let run = run_selection(analysis.model, &inputs, &settings, &selection);
        let arrays = tensors.iter().map(|name| Some((name.clone(), run.tensor(name)?.clone())));
        let arrays = arrays.collect::<Option<Vec<_>>>().filter(|_| run.first_draw.is_none())?;
        let values: Vec<_> = arrays.iter().flat_map(|(_, array)| floats(array).to_vec()).collect();
        // Where the results are exact, the general search finds a nearer miss.
        let slack = if matches!(claim, Claim::Range(..)) { doubt_of_range(&arrays.first()?.1) } else { 0.0 };
        forbidden.iter().any(|all| all.iter().all(|inequality| is_met(inequality, &values, slack))).then_some(arrays)
    };
    let outputs = outcome(true).and_then(|_| outcome(false))?;
    let (description, result) = (listing(&inputs), listing(&outputs));
    Some((Witness { description, inputs, outputs, ..Witness::default() }, result))
}

/// The sign of a sum of two exact numbers is exact. Any other sum must be clear of its own rounding.
fn is_met(inequality: &Inequality, values: &[f64], slack: f64) -> bool {
    let terms = inequality.terms.iter().map(|(element, factor)| factor * values.get(*element).unwrap_or(&f64::NAN));
    let parts: Vec<_> = terms.chain([inequality.constant]).filter(|part| *part != 0.0).collect();
    let is_exact = parts.len() <= 2 && inequality.terms.iter().all(|(_, factor)| factor.abs() == 1.0);
    let doubt = if is_exact {
        0.0
    } else {
        parts.len() as f64 * f64::EPSILON * parts.iter().map(|part| part.abs()).sum::<f64>()
    };
    let most = parts.iter().sum::<f64>() + doubt + slack;
    most < 0.0 || most == 0.0 && !inequality.strict
}

fn listing(arrays: &[(String, Array)]) -> String {
    let entry = |(name, array): &(String, Array)| {
        let text =
            |value: f64| if array.dtype() == DType::F32 { format!("{:?}", value as f32) } else { format!("{value:?}") };
        let values = floats(array);
        if values.len() <= MOST_SHOWN {
            return format!("{name} = [{}]", values.iter().copied().map(text).collect::<Vec<_>>().join(", "));
        }
        let (least, most) = values.iter().fold((f64::INFINITY, f64::NEG_INFINITY), |(a, b), x| (a.min(*x), b.max(*x)));
        format!("{name} holds values from {} to {}", text(least), text(most))
    };
    arrays.iter().map(entry).collect::<Vec<_>>().join(", ")
}
