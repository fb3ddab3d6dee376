//! The promises `independent_along`, `causal_along` and `ignores`.

use rustc_hash::FxHashMap;
use tensorproof_domains::Interval;
use tensorproof_domains::size::{Cond, Size, Symbol};
use tensorproof_ir::contract::{Contract, Dependence};
use tensorproof_ir::graph::{Dim, Model, Type};
use tensorproof_ir::stage::{CastMode, Definition, FoldOp, Kind, TensorId};
use tensorproof_ir::{InputError, Rule};
use tensorproof_ledger::Evidence;
use tensorproof_relational::dependence::{Positions, Reach, Variation};

use super::leak;
use crate::Options;
use crate::graph::{self, Analysis, Purpose};
use crate::obligation::{Claim, Judgement, Obligation};
use crate::pass::{Outcome, Pass};

pub const PASS: Pass = Pass { name: "dependence", rules: &[Rule::Depends], run };

/// Outputs that make the same promise share one pass over the stages.
fn run(analysis: &mut Analysis) -> Outcome {
    let promises = analysis.ledger.open().filter_map(|open| match &open.claim {
        Some(Claim::Depends(_, promise)) => Some(promise),
        _ => None,
    });
    let variations: FxHashMap<_, _> = promises.map(|promise| (promise, variation(analysis, promise))).collect();
    let reaches: FxHashMap<_, _> = variations
        .iter()
        .map(|(promise, variation)| (*promise, variation.as_ref().map(|varied| (varied, reach(analysis, varied)))))
        .collect();
    analysis.judge_each(|open| {
        let Some(Claim::Depends(name, promise)) = &open.claim else { return None };
        Some(match &reaches[promise] {
            Ok((variation, reach)) => judge(analysis, open, (name, promise), variation, reach.as_ref()),
            Err(why) => open.restated(format!("{}: {why}", broken(name, promise, "may depend"))),
        })
    })
}

/// `None` where the two runs may take branches that were analysed apart.
fn reach<'a>(analysis: &'a Analysis, variation: &'a Variation) -> Option<Reach<'a>> {
    let is_one_case = analysis.case.iter().all(|cond| analysis.is_decided_by_dims(cond));
    is_one_case
        .then(|| Reach::new(analysis.staged(), &analysis.facts, variation, analysis.contract.target.flush_subnormals))
}

fn judge(
    analysis: &Analysis,
    open: &Obligation,
    (name, promise): (&str, &Dependence),
    variation: &Variation,
    reach: Option<&Reach>,
) -> Judgement {
    let doubt = |why: &str| open.restated(format!("{}: {why}", broken(name, promise, "may depend")));
    let Some(tensor) = open.tensor else { return doubt("it could not be analysed") };
    let Some(axes) = axes_of(analysis, name, tensor, promise, variation) else {
        return doubt(&format!("its shape, {:?}, has no such axis", analysis.plan[tensor].tensor.shape));
    };
    let is_spared = reach.is_some_and(|reach| reach.spares(tensor, &axes));
    if is_spared || analysis.has_kernel_stages() && holds_by_the_standard(analysis, name, promise) {
        return Judgement::Proved(Evidence::Decided("the reach of each input position"));
    }
    let mixing = reach.map_or(tensor, |reach| reach.first_mixing(tensor));
    let is_reported = analysis.purpose == Purpose::Report && !analysis.options.ranges_only;
    let refuted = is_reported.then(|| leak::search(analysis, name, &axes, variation)).flatten();
    let safe = match variation.positions {
        Positions::Masked(_) => Cond::FALSE,
        _ => variation.extents[0].at_most(1),
    };
    let message = broken(name, promise, if refuted.is_some() { "depends" } else { "may depend" });
    let node = analysis.plan[mixing].node.or(open.node);
    Judgement::Restated(Obligation { node, operand: Some(mixing), message, safe, refuted, ..open.clone() })
}

fn broken(name: &str, promise: &Dependence, verb: &str) -> String {
    match promise {
        Dependence::IndependentAlong(dim) => format!("a row of `{name}` {verb} on other rows along `{dim}`"),
        Dependence::CausalAlong(dim) => format!("a position of `{name}` {verb} on later ones along `{dim}`"),
        Dependence::Ignores(mask) => format!("`{name}` {verb} on the inputs where `{mask}` is 0"),
    }
}

/// Where the promise lets the inputs of two runs differ. The error says why that is not known.
fn variation(analysis: &Analysis, promise: &Dependence) -> Result<Variation, String> {
    let id_of = |name: &str| {
        let is_tensor = analysis.plan.names.contains_key(name);
        let id = analysis.plan.inputs.iter().find(|(input, _)| input == name).map(|(_, id)| *id);
        id.filter(|_| is_tensor).ok_or_else(|| format!("the input `{name}` is no plain tensor"))
    };
    let graph = &analysis.model.graph;
    let inputs = promise.varied_inputs(graph).into_iter().map(|(name, axes)| Ok((id_of(name)?, axes)));
    let positions = match promise {
        Dependence::IndependentAlong(_) => Positions::Others,
        Dependence::CausalAlong(_) => Positions::Later,
        Dependence::Ignores(mask) => Positions::Masked(id_of(mask)?),
    };
    Ok(Variation { positions, extents: promise.extents(graph), inputs: inputs.collect::<Result<_, String>>()? })
}

/// For each axis of the tensor, the axis of positions that it is. An output that pools over a mask need not have them all.
fn axes_of(
    analysis: &Analysis,
    name: &str,
    id: TensorId,
    promise: &Dependence,
    variation: &Variation,
) -> Option<Vec<Option<usize>>> {
    let shape = &analysis.plan[id].tensor.shape;
    let declared = analysis
        .model
        .graph
        .outputs
        .iter()
        .find(|output| output.name == name)
        .and_then(|output| output.declared.as_ref());
    let declared = declared.and_then(Type::tensor).and_then(|(_, dims)| dims).unwrap_or_default();
    let mut axes = vec![None; shape.len()];
    for (watched, extent) in variation.extents.iter().enumerate() {
        let is_named =
            |axis: &usize| matches!(declared.get(*axis), Some(Dim::Named(label)) if Size::named(label) == *extent);
        let fits = |axis: &usize| axes[*axis].is_none() && analysis.facts.proves(&shape[*axis].equals(extent));
        // A size that the contract fixes could be that of any axis, so the declaration and then the inputs say which.
        let as_in_inputs = variation.inputs.iter().map(|(_, axes)| axes[watched]).filter(|axis| *axis < shape.len());
        let is_fixed = analysis.facts.bounds(extent).as_point().is_some();
        let others = (0..shape.len()).filter(|_| !is_fixed || !matches!(promise, Dependence::Ignores(_)));
        match (0..shape.len()).filter(is_named).chain(as_in_inputs).chain(others).find(fits) {
            Some(axis) => axes[axis] = Some(watched),
            None => matches!(promise, Dependence::Ignores(_)).then_some(())?,
        }
    }
    Some(axes)
}

/// The promises that are proved of each output, but that the contract does not make.
pub fn dependences(
    model: &Model,
    contract: &Contract,
    options: &Options,
) -> Result<Vec<(String, Dependence)>, InputError> {
    let standard = super::for_the_standard(contract);
    let cases = graph::analyse(model, &standard, options, Purpose::OwnKernels)?;
    let mut held = Vec::new();
    for promise in candidates(&cases[0]).into_iter().take_while(|_| !options.deadline.has_passed()) {
        let is_made = |name: &str| {
            contract
                .outputs
                .get(name)
                .is_some_and(|entry| entry.value.depends.iter().any(|stated| stated.value == promise))
        };
        let outputs = model.graph.outputs.iter().map(|output| output.name.as_str()).filter(|name| !is_made(name));
        held.extend(
            keeping(&promise, outputs.collect(), &cases).into_iter().map(|name| (name.to_owned(), promise.clone())),
        );
    }
    // What is independent along a dim is causal along it too.
    let all = held.clone();
    held.retain(|(name, promise)| {
        !matches!(promise, Dependence::CausalAlong(dim) if all.contains(&(name.clone(), Dependence::IndependentAlong(dim.clone()))))
    });
    Ok(held)
}

/// Those of the tensors that are proved to keep the promise in every case.
fn keeping<'n>(promise: &Dependence, mut names: Vec<&'n str>, cases: &[Analysis]) -> Vec<&'n str> {
    for analysis in cases {
        let variation = variation(analysis, promise).ok().filter(|_| !names.is_empty());
        let reach = variation.as_ref().and_then(|variation| Some((variation, reach(analysis, variation)?)));
        names.retain(|name| {
            let Some(((variation, reach), id)) = reach.as_ref().zip(analysis.plan.names.get(*name)) else {
                return false;
            };
            axes_of(analysis, name, *id, promise, variation).is_some_and(|axes| reach.spares(*id, &axes))
        });
    }
    names
}

/// A runtime's kernel may round in its own way, but it reads what the standard's formula reads.
fn holds_by_the_standard(analysis: &Analysis, name: &str, promise: &Dependence) -> bool {
    let standard = super::for_the_standard(analysis.contract);
    let cases = graph::analyse(analysis.model, &standard, analysis.options, Purpose::OwnKernels);
    cases.is_ok_and(|cases| !keeping(promise, vec![name], &cases).is_empty())
}

/// The promises that would say something: along a dim that can exceed 1, and on an input that can hold 0 and 1 alone.
fn candidates(analysis: &Analysis) -> Vec<Dependence> {
    let varies = |dim: &&Symbol| !analysis.entry.proves(&Size::from((*dim).clone()).at_most(1));
    let dims = analysis.dims.iter().filter(varies).filter_map(|dim| dim.name());
    let along = dims.flat_map(|dim| [Dependence::IndependentAlong(dim.into()), Dependence::CausalAlong(dim.into())]);
    let is_mask = |id: TensorId| {
        analysis.plan[id].tensor.dtype.limits().is_some() && analysis.values.range(id).integers() == Interval::new(0, 1)
    };
    let masks =
        analysis.plan.inputs.iter().filter(|(_, id)| is_mask(*id)).map(|(name, _)| Dependence::Ignores(name.clone()));
    along.chain(masks).filter(|promise| !promise.varied_inputs(&analysis.model.graph).is_empty()).collect()
}

/// What to change at the stage where positions mix.
pub fn repair(analysis: &Analysis, obligation: &Obligation) -> Option<String> {
    let Some(Claim::Depends(_, promise)) = &obligation.claim else { return None };
    let mixing = &analysis.plan[obligation.operand?];
    let has = |definition: &Definition, test: &dyn Fn(&Kind) -> bool| {
        let mut found = false;
        definition.expressions().into_iter().for_each(|expr| expr.visit(&mut |part| found |= test(part.kind())));
        found
    };
    let steps = &analysis.plan.steps[analysis.plan.nodes[mixing.node?].steps.clone()];
    let is_extreme = has(
        &mixing.definition,
        &|kind| matches!(kind, Kind::Fold(fold) if matches!(fold.op, FoldOp::Min | FoldOp::Max)),
    );
    let quantises =
        steps.iter().any(|step| has(&step.definition, &|kind| matches!(kind, Kind::Cast(CastMode::Saturate, _))));
    Some(match promise {
        _ if is_extreme && quantises && mixing.tensor.count() == Size::ONE => {
            "the model is dynamically quantised: this node takes one scale from the whole tensor, other rows and padding \
             included. Quantise statically, with calibrated scales, or quantise only the weights; or run one input at a \
             time, without padding"
        }
        _ if !has(&mixing.definition, &|kind| matches!(kind, Kind::Fold(_))) => {
            "elements move to other positions here or just before: look at the axes and the sizes"
        }
        Dependence::IndependentAlong(_) => {
            "this node combines elements of different rows: give it other axes, or statistics that are fixed in advance"
        }
        Dependence::CausalAlong(_) => {
            "this node combines later positions too: mask them, or pad on the left only. A row whose keys are all masked \
             attends to every position, so the contract must rule out padding at the start"
        }
        Dependence::Ignores(_) => {
            "this node combines masked positions too: give them a weight of exactly 0 first. An added mask must be far \
             below every score, as the least float is, and the contract must limit the mask to 0 and 1"
        }
    }.to_owned())
}
