//! How to change the model, for those who cannot narrow the contract.

use tensorproof_domains::float::Format;
use tensorproof_domains::size::{Atom, Symbol};
use tensorproof_ir::report::Restriction;
use tensorproof_ir::stage::{Kind, Unary};
use tensorproof_ir::{DType, Rule};

use crate::graph::{Analysis, LARGEST_SIZE};
use crate::obligation::{Claim, Obligation};
use crate::restrictions::{categories, direct, source_input};

pub fn suggest(analysis: &Analysis, obligation: &Obligation) -> Option<String> {
    let node = obligation.node.map(|node| &analysis.plan.nodes[node]);
    let operand = obligation.operand.filter(|operand| analysis.tensor_names.contains_key(operand));
    let operand = operand.or(node.and_then(|node| node.inputs.first().copied()));
    let name = operand.map_or("an operand", |operand| analysis.name_of(operand));
    let dtype = obligation.tensor.map(|tensor| analysis.plan[tensor].tensor.dtype);
    Some(match obligation.rule {
        Rule::Depends => return crate::relational::repair(analysis, obligation),
        Rule::Shape => return shape(analysis, obligation),
        Rule::Index if categories(analysis, obligation).is_some() => {
            "list the values that occur with `one_of`, or fit the \
            encoder with handle_unknown=\"ignore\""
                .to_owned()
        }
        Rule::NonFinite if matches!(obligation.claim, Some(Claim::NoNan(_))) => {
            "replace missing values before they are used, or give the output `may_be_nan = true`".to_owned()
        }
        rule if rule.is_of_accesses() && node.is_some() => {
            "this is a gap in the proof and no known fault: fix the dims that \
            the node's sizes name, with --dim, or waive it"
                .to_owned()
        }
        Rule::Index if obligation.exact => "limit the count to the axis's size with a Min".to_owned(),
        Rule::Index => match obligation.operand.and_then(|index| source_input(analysis, index)) {
            Some(input) => format!("check `{input}` before the model runs, or Clip it to the axis's size"),
            None if direct(analysis, obligation).is_some() => "keep the input's sizes within this limit".to_owned(),
            None => format!("Clip `{name}` to the axis's size"),
        },
        Rule::DivZero => "keep the divisor at 1 or more with a Max".to_owned(),
        Rule::IntOverflow if dtype.is_some_and(|dtype| dtype.bits() < 64) => {
            format!("compute this in int64, or Clip `{name}` first")
        }
        Rule::IntOverflow if dtype.is_some() => format!("Clip `{name}` first"),
        Rule::NonFinite => non_finite(analysis, obligation, name, dtype?),
        Rule::Range => {
            format!("Clip `{}` to the promised range, or promise less", analysis.name_of(obligation.tensor?))
        }
        Rule::Alias if dtype.is_some() => "give the node a reduction, or make its indices distinct".to_owned(),
        Rule::Runtime if let Some(dim) = too_large(analysis, obligation) => limit_dim(dim),
        Rule::Runtime => {
            "avoid this case in the model or the contract, or check with `--runtime standard` if you deploy elsewhere"
                .to_owned()
        }
        Rule::Unsupported if node.is_some() => {
            "export this part with operators that docs/operators.md lists".to_owned()
        }
        _ => return None,
    })
}

/// What to do where search found no failure, and at most that magnitude.
pub fn for_unknown(analysis: &Analysis, obligation: &Obligation, largest: Option<f64>) -> Option<String> {
    const GUARD: &str = "`tensorproof guard` looks for Clips and floors that ordinary inputs never reach, and writes a \
                         model that is proved";
    let format = analysis.plan[obligation.tensor?].tensor.dtype.format();
    let is_bounded = analysis.plan.inputs.iter().all(|(name, _)| analysis.contract.bounds(name));
    let is_far =
        |format: Format| largest.map_or(is_bounded && format.largest > 1e30, |largest| largest < format.largest.sqrt());
    let is_far = format.is_some_and(is_far);
    let missing = match obligation.claim {
        Some(Claim::Finite) => match guard(analysis, obligation) {
            Some(repair) => return Some(format!("{repair}; {GUARD}")),
            None if is_far => "the proved bounds grow with each layer, far faster than the values do",
            None => return None,
        },
        Some(Claim::Integers) if obligation.rule == Rule::IntOverflow && obligation.safe.sizes().is_empty() => {
            "no bound that fits the type is proved for the operand"
        }
        _ => return None,
    };
    Some(format!("{missing}; {GUARD}"))
}

fn shape(analysis: &Analysis, obligation: &Obligation) -> Option<String> {
    let (mut rounds, mut on_data) = (false, false);
    for size in obligation.safe.sizes() {
        size.visit(&mut |atom| match atom {
            Atom::Floor(..) => rounds = true,
            Atom::Symbol(symbol) => on_data |= analysis.data_sizes.contains_key(symbol),
            _ => {}
        });
    }
    Some(
        match () {
            () if obligation.safe.sizes().is_empty() => {
                "correct the node or the declaration, and export the model again"
            }
            () if obligation.is_declared => {
                "if other sizes are meant to work, give that dim a name in the output's declaration"
            }
            () if on_data => "handle this case in the graph, since it depends on the data and not on the input's size",
            () if rounds => "pad or resize the input to a size that fits before the model runs",
            () => "keep the input's sizes within this limit, or export the model so that the size follows the input",
        }
        .to_owned(),
    )
}

/// Where an overflow comes only of inputs or dims that have no limit, the contract is at fault and not the model.
pub fn bound_inputs(analysis: &Analysis, obligation: &Obligation, safe_when: &[Restriction]) -> Option<String> {
    let input = safe_when.iter().find_map(|restriction| match restriction {
        Restriction::Input { name, .. } if !analysis.contract.bounds(name) => {
            Some(format!("nothing limits `{name}`: give it its real range, in the contract or with --range"))
        }
        _ => None,
    });
    let dim = safe_when.iter().find_map(|restriction| match restriction {
        Restriction::Dim { name, high: Some(_), .. } if analysis.contract.dim_range(name).high().is_none() => {
            Some(limit_dim(name))
        }
        _ => None,
    });
    input.or(dim).filter(|_| obligation.claim == Some(Claim::Finite) && guard(analysis, obligation).is_none())
}

/// A dim without a limit, whose large sizes break the obligation.
fn too_large<'a>(analysis: &'a Analysis, obligation: &Obligation) -> Option<&'a str> {
    let symbols = obligation.safe.symbols();
    let breaks = |dim: &Symbol| {
        let [small, large] =
            [1, LARGEST_SIZE].map(|size| obligation.safe.evaluate(&|other| Some(if other == dim { size } else { 1 })));
        (small, large) == (Some(true), Some(false))
    };
    let mut names = analysis.dims.iter().filter(|dim| symbols.contains(*dim) && breaks(dim)).filter_map(Symbol::name);
    names.find(|name| analysis.contract.dim_range(name).high().is_none())
}

fn limit_dim(name: &str) -> String {
    format!("nothing limits `{name}`: give it its largest size, in the contract or with --dim")
}

fn non_finite(analysis: &Analysis, obligation: &Obligation, name: &str, dtype: DType) -> String {
    match guard(analysis, obligation) {
        Some(guard) => guard.to_owned(),
        None if dtype.bits() < 32 => {
            "compute this node in float32; `tensorproof convert` keeps such nodes there".to_owned()
        }
        None => format!("narrow the inputs in the contract, or Clip `{name}`"),
    }
}

/// The usual guard for the node, if it can fail on operands of modest size.
pub fn guard(analysis: &Analysis, obligation: &Obligation) -> Option<&'static str> {
    Some(match analysis.values.singular_operation(&analysis.plan, obligation.node?, &obligation.facts)? {
        Kind::Unary(Unary::Exp, _) => {
            "subtract the row's maximum before the exponential, and mask with a large finite number"
        }
        Kind::Unary(..) => "keep the operand above zero with a Max or a small added constant",
        _ => "keep the divisor away from zero with a Max, by a constant that its type can hold",
    })
}
