//! Plans the activations' arena for the contract's largest sizes, and has the plan checked.

use rustc_hash::{FxHashMap, FxHashSet};
use tensorproof_domains::size::Size;
use tensorproof_ir::graph::Node;
use tensorproof_ir::report::{Buffer, MemoryPlan};
use tensorproof_ir::stage::{Definition, Kind, Tensor};
use tensorproof_ir::{Rule, Scalar};
use tensorproof_ledger::{Evidence, Part};
use tensorproof_loops::arena::{self, Layout, Request, Reuse};
use tensorproof_operators::Role;

use crate::graph::{Analysis, LARGEST_SIZE, copied};
use crate::obligation::{Claim, Judgement, Obligation};
use crate::pass::Pass;

/// A buffer for each activation, and where they lie.
struct Arena<'a> {
    names: Vec<&'a str>,
    requests: Vec<Request>,
    /// Without bounds the sizes are nominal, but which buffers may share bytes does not depend on them.
    is_bounded: bool,
    layout: Option<Layout>,
}

/// Plans one arena for all cases, and judges the first case's claims on it.
pub fn judge(cases: &mut [Analysis]) {
    if !cases.first().is_some_and(|first| first.ledger.open().any(|open| open.claim == Some(Claim::Arena))) {
        return;
    }
    let arena = plan(cases);
    let Some(layout) = &arena.layout else { return };
    let checked = arena::check(&arena.requests, layout);
    let run = |analysis: &mut Analysis| {
        analysis.judge_each(|open| match (open.claim.as_ref()?, &checked) {
            (Claim::Arena, Ok(())) => Some(arena.placements(analysis, layout)),
            (Claim::Arena, Err(fault)) => Some(open.restated(format!("the arena's plan was rejected: {fault:?}"))),
            (Claim::Memory(limit), Ok(())) if arena.is_bounded => Some(arena.fit(analysis, layout, open, *limit)),
            _ => None,
        })
    };
    cases[0].run(&Pass { name: "arena", rules: &[Rule::Alias], run });
    cases[0].memory = (checked.is_ok() && arena.is_bounded).then(|| arena.describe(layout));
}

impl Arena<'_> {
    fn placements(&self, analysis: &Analysis, layout: &Layout) -> Judgement {
        let placed = |(request, &offset): (&Request, &u64)| {
            Part::Proved(Rule::Alias, maker(analysis, request), Evidence::Placed { offset, bytes: request.bytes })
        };
        Judgement::Split(self.requests.iter().zip(&layout.offsets).map(placed).collect())
    }

    fn fit(&self, analysis: &Analysis, layout: &Layout, open: &Obligation, limit: u64) -> Judgement {
        if layout.total <= limit {
            let up_to = |bytes: u64| (Scalar::Int(0), Scalar::Int(bytes.into()));
            return Judgement::Proved(Evidence::Within { bounds: up_to(layout.total), allowed: up_to(limit) });
        }
        let fullest = fullest(&self.requests, layout);
        let tensor = |index: &usize| Some(&analysis.plan[*analysis.plan.names.get(self.names[*index])?].tensor);
        let bits =
            fullest.iter().filter_map(tensor).fold(Size::ZERO, |bits, live| bits + live.count() * live.dtype.bits());
        Judgement::Restated(Obligation {
            node: fullest.last().and_then(|index| maker(analysis, &self.requests[*index])),
            message: format!("the activations need {} bytes, and the target has {limit}", layout.total),
            broken: bits.above(8 * i128::from(limit)),
            ..open.clone()
        })
    }

    fn describe(&self, layout: &Layout) -> MemoryPlan {
        let buffers =
            self.names.iter().zip(&self.requests).zip(&layout.offsets).map(|((tensor, request), offset)| Buffer {
                tensor: (*tensor).to_owned(),
                offset: *offset,
                bytes: request.bytes,
                born: request.born.saturating_sub(1),
                dies: request.dies.saturating_sub(1),
            });
        MemoryPlan { arena_bytes: layout.total, buffers: buffers.collect() }
    }
}

/// Step 0 is the start of the run, and each node is the step after its position.
fn plan<'a>(cases: &[Analysis<'a>]) -> Arena<'a> {
    let graph = &cases[0].model.graph;
    let mut last_read = FxHashMap::default();
    for (position, node) in graph.nodes.iter().enumerate() {
        last_read.extend(node.reads().into_iter().map(|name| (name, position + 1)));
    }
    last_read.extend(graph.outputs.iter().map(|output| (output.name.as_str(), graph.nodes.len() + 1)));
    let inputs = graph.required_inputs().map(|input| (input.name.as_str(), 0, None));
    let results = graph.nodes.iter().enumerate().filter(|(_, node)| !is_weight(&cases[0], node));
    let results = results
        .flat_map(|(position, node)| node.outputs.iter().map(move |name| (name.as_str(), position + 1, Some(node))));
    let (mut names, mut requests, mut is_bounded) = (Vec::new(), Vec::new(), true);
    let (mut index_of, mut sizes) = (FxHashMap::default(), FxHashMap::default());
    for (name, born, node) in inputs.chain(results).filter(|(name, ..)| !name.is_empty()) {
        let in_case = |(number, case): (usize, &Analysis)| {
            let tensor = &case.plan[*case.plan.names.get(name)?].tensor;
            *sizes.entry((number, tensor.shape.clone(), tensor.dtype)).or_insert_with(|| largest_bytes(case, tensor))
        };
        let bytes = cases.iter().enumerate().map(in_case).try_fold(0, |most, bytes| Some(bytes?.max(most)));
        is_bounded &= bytes.is_some();
        let reuse = match (node, cases) {
            (Some(node), [only]) => reuse(only, node, name, &index_of).unwrap_or_default(),
            _ => Reuse::None,
        };
        index_of.insert(name, requests.len());
        names.push(name);
        requests.push(Request {
            bytes: bytes.unwrap_or(1),
            born,
            dies: last_read.get(name).copied().unwrap_or(born),
            reuse,
        });
    }
    let mut layout = arena::plan(&requests);
    // Sizes that do not fit in 64 bits together are no bounds either.
    if layout.is_none() {
        requests.iter_mut().for_each(|request| request.bytes = 1);
        (layout, is_bounded) = (arena::plan(&requests), false);
    }
    Arena { layout, names, requests, is_bounded }
}

fn is_weight(analysis: &Analysis, node: &Node) -> bool {
    let constant = |name| {
        analysis.plan.names.get(name).is_some_and(|id| matches!(analysis.plan[*id].definition, Definition::Constant(_)))
    };
    node.inputs.is_empty() && node.outputs.iter().all(constant)
}

fn largest_bytes(analysis: &Analysis, tensor: &Tensor) -> Option<u64> {
    let count = tensor.count();
    // A run that fails later has allocated the tensor all the same, so later facts serve only for sizes from data.
    let on_dims = count.symbols().iter().all(|symbol| analysis.dims.contains(symbol));
    let facts = if on_dims { &analysis.entry } else { &analysis.facts };
    let open = count
        .symbols()
        .into_iter()
        .any(|symbol| facts.bounds(&symbol.into()).high().is_none_or(|high| high >= LARGEST_SIZE));
    let dims =
        tensor.shape.iter().try_fold(1i128, |product, dim| product.checked_mul(facts.bounds(dim).high()?.max(0)));
    let count = facts
        .bounds(&count)
        .high()
        .into_iter()
        .chain(dims)
        .min()
        .filter(|count| *count < if open { 1 << 40 } else { LARGEST_SIZE })?;
    Some((u64::try_from(count.max(0)).ok()? * tensor.dtype.bits() as u64).div_ceil(8))
}

fn reuse(analysis: &Analysis, node: &Node, name: &str, index_of: &FxHashMap<&str, usize>) -> Option<Reuse> {
    let (plan, first) = (&analysis.plan, node.inputs.first()?);
    let step = &plan[*plan.names.get(name)?];
    let unchanged = match &step.definition {
        Definition::Reshape(of) => Some(of.id),
        Definition::Map(expr) => copied(expr, &step.tensor.shape).map(|of| of.id),
        _ => None,
    };
    let renames = plan.names.get(first).is_some_and(|id| *id == step.tensor.id || Some(*id) == unchanged);
    if renames && matches!(Role::of(node), Role::View | Role::Conversion) && node.outputs[0] == name {
        return index_of.get(first.as_str()).copied().map(Reuse::Renames);
    }
    // In place: the node's last stage reads the operand only at the element that it writes.
    let (Definition::Map(expr), Some(owner)) = (&step.definition, step.node.map(|node| &plan.nodes[node])) else {
        return None;
    };
    let is_own_stage =
        owner.holder.is_none() && owner.label == node.label() && owner.steps.len() == 1 && node.outputs.len() == 1;
    let mut read_elsewhere = FxHashSet::default();
    expr.visit(&mut |part| match part.kind() {
        Kind::Load(of, _) if copied(part, &step.tensor.shape).is_none() => _ = read_elsewhere.insert(of.id),
        _ => {}
    });
    let overwritable = node.inputs.iter().filter(|_| is_own_stage).filter_map(|input| {
        let operand = &plan[*plan.names.get(input)?].tensor;
        let fits = operand.dtype.bits() == step.tensor.dtype.bits() && operand.shape == step.tensor.shape;
        index_of.get(input.as_str()).copied().filter(|_| fits && !read_elsewhere.contains(&operand.id))
    });
    Some(Reuse::InPlace(overwritable.collect()))
}

/// The position of the node that fills the buffer.
fn maker(analysis: &Analysis, request: &Request) -> Option<usize> {
    analysis.top_node(request.born.checked_sub(1)?)
}

/// The buffers that are live at the step where they take the most bytes, one name for each.
fn fullest(requests: &[Request], layout: &Layout) -> Vec<usize> {
    let (mut live, mut best) = (Vec::<usize>::new(), (0, Vec::new()));
    for (index, request) in requests.iter().enumerate() {
        live.retain(|other| requests[*other].dies >= request.born && layout.offsets[*other] != layout.offsets[index]);
        live.push(index);
        let bytes = live.iter().map(|index| requests[*index].bytes).sum();
        if bytes > best.0 {
            best = (bytes, live.clone());
        }
    }
    best.1
}
