//! Faults that change no output.
//!
//! A faulty element is followed through the elementwise steps that read it. On each piece of their
//! common source on which the fault may happen, a step is clean if a choice drops the element, or a
//! saturating function gives what it would have given anyway.

use std::collections::BTreeSet;

use tensorproof_domains::float::FloatRange;
use tensorproof_domains::grid::{Grid, Table};
use tensorproof_domains::size::Facts;
use tensorproof_domains::{Budget, Lattice};
use tensorproof_ir::stage::{Binary, Definition, Expr, FoldOp, Index, Kind, Plan, PlanNode, Tensor, TensorId, Unary};
use tensorproof_ir::{DType, Rule};

use super::pieces::OPENED;
use crate::Values;
use crate::evaluate::Evaluator;
use crate::primitive::{anything, wrap};
use crate::syntax::{is_pointwise, load_of};

const FOLLOWED: Budget = Budget::new(24, "stages through which a fault is followed");

#[derive(Clone, Copy, PartialEq)]
enum Fault {
    Nan,
    /// An infinity of that sign, in place of a number beyond the type's largest.
    Infinity(f64),
    /// An infinity from an overflow on the way, in place of a number that may be small.
    Premature,
    /// An integer that did not fit, or what was computed from one.
    Wrapped,
}

struct Trace<'a> {
    evaluator: Evaluator<'a>,
    origin: &'a Tensor,
    fault: Fault,
    /// The tensors that may hold a changed element.
    tainted: Vec<TensorId>,
}

impl Values {
    /// Why a NaN, an infinity or a wrapped integer that the step makes changes no output, if that can be shown.
    pub fn harmless(&self, plan: &Plan, step: TensorId, rule: Rule, facts: &Facts) -> Option<String> {
        let (origin, node) = (&plan[step].tensor, plan.nodes.get(plan[step].node?)?);
        let (faults, what) = if rule == Rule::IntOverflow {
            let is_local = matches!(&plan[step].definition, Definition::Map(expr) if !expr.contains(|part| matches!(part.kind(), Kind::Lookup(..))));
            (is_local.then(|| vec![Fault::Wrapped])?, "the value that does not fit")
        } else {
            let made = self.made_by(plan, node, facts);
            let element = origin.at(&Index::new(origin.rank()));
            let is_last = made.may_be_infinite()
                && self.given(plan, node, facts, FloatRange::FINITE).overflows_last(&element, node);
            let kinds = [
                (made.nan, Fault::Nan),
                (made.minus_infinity && is_last, Fault::Infinity(-1.0)),
                (made.plus_infinity && is_last, Fault::Infinity(1.0)),
                (made.may_be_infinite() && !is_last, Fault::Premature),
            ];
            let is_alone = node.outputs.iter().all(|id| *id == step || self.range(*id).is_finite());
            let faults = kinds.into_iter().filter(|(made, _)| *made).map(|(_, fault)| fault);
            let is_traceable = is_alone
                && self.hidden_overflow(plan, node, facts).is_none()
                && !self.overflows_if_rewritten(plan, node, facts);
            (is_traceable.then(|| faults.collect())?, if made.nan { "the NaN" } else { "the infinity" })
        };
        let mut ends = BTreeSet::new();
        for fault in faults {
            ends.extend(
                Trace { evaluator: Evaluator::new(self, plan, facts), origin, fault, tainted: vec![step] }.follow()?,
            );
        }
        let end = ends.last().and_then(|end| plan.nodes.get(plan[*end].node?));
        Some(end.map_or_else(
            || format!("no output depends on {what}"),
            |end| format!("{what} makes no difference after {} ({})", end.label, end.op_type),
        ))
    }
}

impl Evaluator<'_> {
    /// Whether a value of the node is infinite only where its true value is beyond the type too.
    fn overflows_last(&mut self, value: &Expr, node: &PlanNode) -> bool {
        if !self.range_of(value).may_be_infinite() {
            return true;
        }
        match value.kind() {
            Kind::Load(of, _) if node.steps.contains(&of.id.0) => {
                self.open(value).is_some_and(|opened| self.overflows_last(&opened, node))
            }
            Kind::Cast(_, a) if a.dtype.bits() >= value.dtype.bits() => self.overflows_last(a, node),
            Kind::Fold(fold) => {
                let (terms, carried) = (self.range_of(&fold.body), self.accumulator(value.dtype).format);
                let has_room = value.dtype == DType::F16 && carried != self.storage(value.dtype).format;
                match fold.op {
                    FoldOp::Sum => has_room || !terms.may_be_infinite() && (terms.low() >= 0.0 || terms.high() <= 0.0),
                    _ => false,
                }
            }
            _ => value.children().all(|operand| !self.range_of(operand).may_be_infinite()),
        }
    }
}

impl Trace<'_> {
    /// The steps at which the fault ends, unless it may get further.
    fn follow(mut self) -> Option<Vec<TensorId>> {
        let (values, plan) = (self.evaluator.values, self.evaluator.plan);
        let (mut waiting, mut ends) = (BTreeSet::from([self.origin.id]), Vec::new());
        while let Some(id) = waiting.pop_first() {
            if id != self.origin.id {
                let is_elementwise = match &plan[id].definition {
                    Definition::Map(expr) => is_pointwise(expr),
                    other => matches!(other, Definition::Reshape(_) | Definition::Lemma { .. }),
                };
                if !is_elementwise || !FOLLOWED.covers(self.tainted.len()) {
                    return None;
                }
                self.tainted.push(id);
                // A later sum or product is clean only if its operands are, and those were looked at.
                let may_end = self.tainted.len() == 2 || !is_arithmetic(&plan[id].definition);
                if may_end && self.is_clean(&plan[id].tensor) {
                    ends.extend(self.tainted.pop());
                    continue;
                }
            }
            let promised = values.contract.outputs.keys().filter_map(|name| plan.names.get(name));
            if plan
                .outputs
                .iter()
                .map(|(_, output)| output)
                .chain(&plan.observed)
                .chain(promised)
                .any(|seen| *seen == id)
            {
                return None;
            }
            waiting.extend(&values.entries[id.0].readers);
        }
        Some(ends)
    }

    fn is_clean(&mut self, tensor: &Tensor) -> bool {
        let (values, origin) = (self.evaluator.values, self.origin.id);
        let parents = self.tainted[1..].iter().filter_map(|id| values.entries[id.0].links.parent);
        let source = parents.filter(|parent| values.descends_from(origin, *parent)).min();
        let on_the_way = |tensor: &Tensor| {
            self.tainted.contains(&tensor.id) || source.is_some_and(|source| values.descends_from(tensor.id, source))
        };
        let element = tensor.at(&Index::new(tensor.rank()));
        let chain =
            self.evaluator.inline(&element, &|tensor| tensor.id != origin && on_the_way(tensor), &mut OPENED.fuel());
        let Some(faulty) = load_of(&chain, origin).cloned() else {
            return !self.reads_tainted(&chain);
        };
        let depth = self.evaluator.pins.len();
        let (value, happens) = self.split(&chain, &faulty, source);
        self.evaluator.pins.push((faulty.clone(), value));
        let changed = self.changes(&chain, &faulty);
        self.evaluator.pins.truncate(depth);
        !changed.zip(&happens, |changed, happens| changed && happens).cells().contains(&true)
    }

    /// Pins the source to its pieces. Gives what stands for the faulty element, and the pieces on which it may be faulty.
    fn split(&mut self, chain: &Expr, faulty: &Expr, source: Option<TensorId>) -> (Table, Grid<bool>) {
        let (evaluator, dtype) = (&mut self.evaluator, self.origin.dtype);
        let value = match self.fault {
            Fault::Nan => FloatRange::NAN,
            Fault::Infinity(sign) => {
                FloatRange::new(anything(dtype).finite_part().high(), f64::INFINITY) * FloatRange::point(sign)
            }
            Fault::Premature => anything(dtype).without_nan(),
            Fault::Wrapped => anything(dtype),
        };
        let fault = source.and_then(|source| {
            let (fault, _) = evaluator.chain(faulty, source)?;
            Some((load_of(&fault, source)?.clone(), fault))
        });
        let Some((pivot, fault)) = fault else { return (Table::uniform(value), Grid::uniform(true)) };
        let range = evaluator.range_of(&pivot);
        let pieces = evaluator.pieces(chain, &pivot, range).table;
        evaluator.pins.push((pivot, pieces.clone()));
        let mut happens = pieces.map(|_| false);
        if self.fault == Fault::Wrapped {
            fault.visit(&mut |part| {
                if let (Some(limits), Kind::Unary(..) | Kind::Binary(..) | Kind::Cast(..) | Kind::Fold(_)) =
                    (part.dtype.limits(), part.kind())
                {
                    happens = happens
                        .zip(&evaluator.unwrapped(part), |happens, exact| happens || wrap(limits, exact) != exact);
                }
            });
        } else {
            happens = evaluator.table(&fault).map(|result| !result.non_finite_part().meet(&value).is_bottom());
        }
        (Table::uniform(value), happens.zip(&pieces, |happens, piece| happens && !piece.is_bottom()))
    }

    /// The pieces on which the part's value may differ from what it would be without the fault.
    fn changes(&mut self, part: &Expr, faulty: &Expr) -> Grid<bool> {
        if !self.reads_tainted(part) || matches!(part.kind(), Kind::Load(..)) {
            return Grid::uniform(self.reads_tainted(part));
        }
        // Another element of the faulty tensor may be faulty when this one is not.
        if part.contains(|inner| inner != faulty && matches!(inner.kind(), Kind::Load(..)) && self.reads_tainted(inner))
        {
            return Grid::uniform(true);
        }
        let mut operands = Vec::new();
        for child in part.children() {
            operands
                .push(self.evaluator.table(child).zip(&self.changes(child, faulty), |range, changed| (range, changed)));
        }
        let axes = tensorproof_domains::grid::union(operands.iter().map(Grid::axes));
        let operands: Vec<_> = operands.iter().map(|operand| operand.spread(&axes)).collect();
        let cells = (0..tensorproof_domains::grid::volume(&axes)).map(|at| {
            let operands: Vec<_> = operands.iter().map(|operand| operand[at]).collect();
            operands.iter().any(|(_, changed)| *changed) && !absorbs(part, self.fault, &operands)
        });
        Grid::new(axes.clone(), cells.collect::<Vec<_>>())
    }

    fn reads_tainted(&self, part: &Expr) -> bool {
        part.contains(|inner| matches!(inner.kind(), Kind::Load(tensor, _) if self.tainted.contains(&tensor.id)))
    }
}

fn is_arithmetic(definition: &Definition) -> bool {
    let is_other = |part: &Expr| {
        !matches!(part.kind(), Kind::Load(..) | Kind::Binary(Binary::Add | Binary::Sub | Binary::Mul, ..))
    };
    matches!(definition, Definition::Map(expr) if !expr.contains(is_other))
}

/// Whether an operation's result is unchanged, given each operand's range and whether it is changed.
fn absorbs(operation: &Expr, fault: Fault, operands: &[(FloatRange, bool)]) -> bool {
    // The range of a changed operand holds its true value too, but only if the fault is an overflow.
    let is_ordered = matches!(fault, Fault::Infinity(_)) && operands.iter().all(|(range, _)| !range.nan);
    let vanishing = if operation.dtype == DType::F64 { -750.0 } else { -110.0 };
    match (operation.kind(), operands) {
        (Kind::Select(..), &[(cond, is_swayed), then, otherwise]) => cond.as_point().is_some_and(|truth| {
            let (kept, dropped) = if truth == 1.0 { (then, otherwise) } else { (otherwise, then) };
            // A condition that looks at the faulty element is a guard only if it drops that element.
            !kept.1 && (!is_swayed || dropped.1 && fault != Fault::Wrapped)
        }),
        _ if !is_ordered => false,
        (Kind::Unary(Unary::Tanh | Unary::Erf, _), [(x, _)]) => x.low() >= 20.0 || x.high() <= -20.0,
        (Kind::Unary(Unary::Sigmoid, _), [(x, _)]) => x.low() >= 40.0 || x.high() <= vanishing,
        (Kind::Unary(Unary::Exp | Unary::Expm1 | Unary::Softplus, _), [(x, _)]) => x.high() <= vanishing,
        (Kind::Binary(Binary::Min, ..), [(a, true), (b, false)] | [(b, false), (a, true)]) => a.low() >= b.high(),
        (Kind::Binary(Binary::Max, ..), [(a, true), (b, false)] | [(b, false), (a, true)]) => a.high() <= b.low(),
        (Kind::Binary(op @ (Binary::Less | Binary::LessEqual), ..), [(a, _), (b, _)]) => {
            crate::primitive::compare(*op, *a, *b).as_point().is_some()
        }
        _ => false,
    }
}
