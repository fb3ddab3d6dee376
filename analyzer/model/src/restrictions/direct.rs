//! The restrictions that can be read off one obligation, with no further analysis.

use tensorproof_domains::size::{Cond, Facts, Size};
use tensorproof_domains::{Interval, Lattice};
use tensorproof_ir::report::Restriction;
use tensorproof_ir::stage::{CastMode, Definition, Distribution, Expr, Kind, Lookup, LookupMode, Step, TensorId};
use tensorproof_ir::{Array, Rule, Scalar};
use tensorproof_operators::Remark;

use super::solve::solve;
use super::{input_range, tidy};
use crate::graph::Analysis;
use crate::obligation::Obligation;

pub fn direct(analysis: &Analysis, obligation: &Obligation) -> Option<Vec<Restriction>> {
    let ids = obligation
        .tensor
        .filter(|_| obligation.rule == Rule::Index)
        .and_then(|step| id_range(analysis, obligation, step));
    // A sum of one term cannot overflow, but its terms are the trouble, and not their number.
    let is_one_term = |limit: &Restriction| {
        obligation.rule == Rule::IntOverflow && matches!(limit, Restriction::Dim { high: Some(..=1), .. })
    };
    let on_sizes =
        || from_cond(analysis, &obligation.safe, &obligation.facts).filter(|limits| !limits.iter().any(is_one_term));
    // A failure in one case only is avoided by leaving that case.
    let other_case = || {
        let (last, earlier) = analysis.case.split_last().filter(|_| obligation.exact)?;
        let facts =
            crate::graph::contract_facts(analysis.model, analysis.contract).ok()?.1.with(&Cond::all(earlier.to_vec()));
        from_cond(analysis, &!last.clone(), &facts)
    };
    known_categories(analysis, obligation).or(ids).or_else(on_sizes).or_else(other_case)
}

pub fn from_cond(analysis: &Analysis, cond: &Cond, facts: &Facts) -> Option<Vec<Restriction>> {
    let restrictions = solve(cond, facts)?.into_iter().map(|cond| {
        let symbols = cond.symbols();
        let data = symbols.iter().find(|symbol| !analysis.dims.contains(symbol));
        let Some(data) = data else { return Some(on_dims(cond)) };
        let size = analysis.data_sizes.get(data).filter(|size| size.element.is_some())?;
        let (input, range) = (source_input(analysis, *size.of.first()?)?, as_range(&cond)?.1);
        on_input(analysis, input, range)
    });
    Some(tidy(restrictions.collect::<Option<Vec<_>>>()?)).filter(|restrictions| !restrictions.is_empty())
}

/// A condition on dims, as plainly as it can be put.
pub fn plain_text(cond: &Cond, facts: &Facts) -> String {
    let conds = solve(cond, facts).filter(|conds| !conds.is_empty()).unwrap_or_else(|| vec![cond.clone()]);
    tidy(conds.into_iter().map(on_dims).collect()).iter().map(Restriction::to_string).collect::<Vec<_>>().join(" and ")
}

fn on_dims(cond: Cond) -> Restriction {
    match as_range(&cond) {
        Some((name, range)) => Restriction::Dim { name, low: range.low(), high: range.high() },
        None => Restriction::Require(cond),
    }
}

/// A bound on one symbol.
fn as_range(cond: &Cond) -> Option<(String, Interval)> {
    let (Cond::NonNegative(size) | Cond::Zero(size)) = cond else { return None };
    let (constant, variable) = (size.constant_term(), size - size.constant_term());
    let name = |size: &Size| Some(size.as_symbol()?.name()?.to_owned());
    match (cond, name(&variable)) {
        (Cond::Zero(_), name) => Some((name?, Interval::point(-constant))),
        (_, Some(name)) => Some((name, Interval::at_least(-constant))),
        (_, None) => Some((name(&-variable)?, Interval::at_most(constant))),
    }
}

fn on_input(analysis: &Analysis, input: &str, range: Interval) -> Option<Restriction> {
    let (low, high) = input_range(analysis.model, analysis.contract, input)?;
    let range = range.meet(&Interval::new(low.to_i128(), high.to_i128()));
    let ends = range.low().zip(range.high()).filter(|_| !range.is_bottom())?;
    Some(Restriction::Input { name: input.to_owned(), low: Scalar::Int(ends.0), high: Scalar::Int(ends.1) })
}

/// Where the obligation is that a tensor holds only some categories: that tensor, and those.
pub fn categories<'a>(analysis: &'a Analysis, obligation: &Obligation) -> Option<(TensorId, &'a Array)> {
    analysis.log.remarks.iter().find_map(|(node, remark, _)| match remark {
        Remark::Categories { of, categories } if Some(*node) == obligation.node && obligation.rule == Rule::Index => {
            Some((of.id, categories))
        }
        _ => None,
    })
}

/// Only for an input that is one column, since a list speaks of every element.
fn known_categories(analysis: &Analysis, obligation: &Obligation) -> Option<Vec<Restriction>> {
    let (tensor, categories) = categories(analysis, obligation)?;
    let name = source_input(analysis, tensor)?;
    let input = &analysis.plan[*analysis.plan.names.get(name)?].tensor;
    let mut order = Vec::from_iter(0..categories.len());
    order.sort_by_key(|at| (categories.get(*at).to_i128(), categories.strings().map(|strings| &strings[*at])));
    let sorted = categories.pick(&order);
    let is_same = input.dtype == sorted.dtype();
    let values =
        if is_same { sorted.clone() } else { Array::from_fn(input.dtype, vec![order.len()], |at| sorted.get(at)) };
    (input.count() == analysis.plan[tensor].tensor.count() && values.iter().eq(sorted.iter()))
        .then(|| vec![Restriction::OneOf { name: name.to_owned(), values }])
}

/// Ids go from 0, since negative ones run but are hardly meant.
fn id_range(analysis: &Analysis, obligation: &Obligation, step: TensorId) -> Option<Vec<Restriction>> {
    let input = source_input(analysis, obligation.operand?)?;
    let lookups = input_lookups(analysis, &analysis.plan[step]);
    let extents = lookups
        .iter()
        .filter(|(_, source)| *source == input)
        .map(|(lookup, _)| obligation.facts.bounds(&lookup.extent).low());
    Some(vec![on_input(analysis, input, Interval::new(0, extents.min()?? - 1))?])
}

/// The checked lookups of a stage whose index is an input's value, each with that input.
pub fn input_lookups<'a>(analysis: &'a Analysis, step: &'a Step) -> Vec<(&'a Lookup, &'a str)> {
    let with_input = |lookup: &'a Lookup| Some((lookup, source_input(analysis, moved(&lookup.index)?)?));
    lookups(step).into_iter().filter_map(with_input).collect()
}

/// The lookups of a stage that have an obligation.
pub fn lookups(step: &Step) -> Vec<&Lookup> {
    let mut lookups: Vec<&Lookup> = match &step.definition {
        Definition::Scatter(scatter) => scatter.lookups.iter().collect(),
        _ => Vec::new(),
    };
    for expr in step.definition.expressions() {
        expr.visit(&mut |part| {
            lookups.extend(if let Kind::Lookup(lookup, _) = part.kind() { Some(lookup) } else { None })
        });
    }
    lookups.retain(|lookup| lookup.mode != LookupMode::Clamp);
    lookups
}

/// The stages that draw normal random numbers.
pub fn draws<'a>(analysis: &'a Analysis) -> impl Iterator<Item = &'a Step> {
    analysis.plan.steps.iter().filter(|step| {
        let mut found = false;
        for expr in step.definition.expressions() {
            expr.visit(&mut |part| found |= matches!(part.kind(), Kind::Random(Distribution::Normal)));
        }
        found
    })
}

/// The input of which every element of the tensor is an element.
pub fn source_input<'a>(analysis: &'a Analysis, mut tensor: TensorId) -> Option<&'a str> {
    loop {
        tensor = match &analysis.plan[tensor].definition {
            Definition::Input(name) => return Some(name),
            Definition::Reshape(of) | Definition::Lemma { of, .. } => of.id,
            Definition::Map(expr) => moved(expr)?,
            _ => return None,
        };
    }
}

/// The tensor whose integers the expression passes on unchanged, as long as they fit.
fn moved(expr: &Expr) -> Option<TensorId> {
    match expr.kind() {
        Kind::Load(tensor, _) => Some(tensor.id),
        Kind::Cast(CastMode::Plain, inner) if inner.dtype.is_integer() && expr.dtype.is_integer() => moved(inner),
        Kind::Lookup(_, inner) => moved(inner),
        _ => None,
    }
}
