//! The machine on which operators are analysed.

use std::collections::BTreeSet;
use std::mem;

use tensorproof_domains::float::FloatRange;
use tensorproof_domains::size::{Cond, Facts, Size};
use tensorproof_domains::{Budget, Interval, budget};
use tensorproof_ir::contract::Target;
use tensorproof_ir::graph::Node;
use tensorproof_ir::stage::{Definition, Plan, PlanNode, Tensor, TensorId};
use tensorproof_ir::{Array, DType, Rule};
use tensorproof_ledger::{Evidence, Fork};
use tensorproof_loops::LayerJob;
use tensorproof_loops::stages::Search;
use tensorproof_operators::{Arm, Body, History, Machine, Naming, Remark, Result, Review, Stop, Trips, Value};
use tensorproof_ranges::Check;

use super::nest::Nest;
use super::tables::{Contents, Symbols};
use super::{Analysis, CASES, Phase, Purpose};
use crate::obligation::{Claim, Obligation};

/// It bounds the expansion of nested functions and loops.
const STAGES: Budget = Budget::new(4_000_000, "stages");

pub struct Symbolic<'a> {
    pub analysis: Analysis<'a>,
    pub interruption: Option<Interruption>,
    /// The position of the top-level node that is running.
    pub top: usize,
    /// The position in the plan of the innermost node that is running.
    pub node: Option<usize>,
    pub contents: Contents,
    pub symbols: Symbols,
    /// Taken out while it is at work.
    review: Option<Box<Review<'a>>>,
    /// What has been assumed since the innermost branch or loop body began.
    pub assumed: Vec<Cond>,
    /// Whether no run gets this far, in the innermost branch or loop body.
    pub dead: bool,
    /// How many loop bodies are running with a symbolic trip.
    pub symbolic_trips: usize,
    pub nest: Nest,
    /// The stages of the current node that no layer job has yet.
    pending: Vec<TensorId>,
    /// The element counts of tensors that exist, each of which fits in the address space.
    pub counts: BTreeSet<Size>,
    /// Stages and nodes so far, those that were rolled back among them.
    pub work: usize,
    /// Into how many cases the contract has been split.
    cases: usize,
}

pub enum Interruption {
    /// Start again, once with the condition and once without.
    Split(Cond),
    /// Go no further, for this reason.
    GiveUp(String),
}

/// The state to go back to at the end of a branch or a loop body.
pub struct Outer {
    facts: Facts,
    assumed: Vec<Cond>,
    dead: bool,
    counts: BTreeSet<Size>,
    late_contents: usize,
}

/// How far the records had got, so that a speculative run of a loop body can be undone.
pub struct Checkpoint {
    pub steps: usize,
    pub fork: Fork,
    nodes: usize,
    observed: usize,
    log: [usize; 5],
}

impl<'a> Symbolic<'a> {
    pub fn new(analysis: Analysis<'a>, cases: usize) -> Self {
        Self {
            review: Some(Box::new(Review::new(analysis.model))),
            analysis,
            interruption: None,
            top: 0,
            node: None,
            contents: Contents::default(),
            symbols: Symbols::default(),
            assumed: Vec::new(),
            dead: false,
            symbolic_trips: 0,
            nest: Nest::default(),
            pending: Vec::new(),
            counts: BTreeSet::new(),
            work: 0,
            cases,
        }
    }

    /// Records a name of the top-level graph.
    pub fn name(&mut self, name: &str, value: Option<&Value>) {
        if let Some(Value::Tensor(tensor)) = value {
            self.analysis.plan.names.insert(name.to_owned(), tensor.id);
            self.analysis.tensor_names.entry(tensor.id).or_insert_with(|| name.to_owned());
        }
    }

    pub fn assume(&mut self, cond: Cond) {
        self.analysis.facts.assume(&cond);
        self.assumed.push(cond);
    }

    /// Starts a branch or a loop body that runs under the condition.
    pub fn enter(&mut self, cond: &Cond) -> Outer {
        self.flush();
        let outer = Outer {
            facts: self.analysis.facts.clone(),
            assumed: mem::take(&mut self.assumed),
            dead: mem::take(&mut self.dead),
            counts: self.counts.clone(),
            late_contents: self.contents.late_count(),
        };
        self.analysis.facts.assume(cond);
        outer
    }

    /// Gives what holds in the runs that came through.
    pub fn leave(&mut self, outer: Outer) -> Cond {
        self.flush();
        self.forget_late_contents(outer.late_contents);
        self.symbols.elements.clear();
        (self.analysis.facts, self.counts) = (outer.facts, outer.counts);
        let passed = Cond::all(mem::replace(&mut self.assumed, outer.assumed));
        if mem::replace(&mut self.dead, outer.dead) { Cond::FALSE } else { passed }
    }

    pub fn checkpoint(&mut self) -> Checkpoint {
        self.flush();
        let Analysis { plan, ledger, log, .. } = &self.analysis;
        Checkpoint {
            steps: plan.steps.len(),
            fork: ledger.fork(),
            nodes: plan.nodes.len(),
            observed: plan.observed.len(),
            log: [log.exhausted.len(), log.remarks.len(), log.inexact.len(), log.layers.len(), log.skipped.len()],
        }
    }

    pub fn roll_back(&mut self, to: &Checkpoint) {
        let Analysis { plan, ledger, log, values, tensor_names, .. } = &mut self.analysis;
        for id in (to.steps..plan.steps.len()).map(TensorId) {
            tensor_names.remove(&id);
        }
        log.rolled_back += plan.steps.len() - to.steps;
        plan.steps.truncate(to.steps);
        plan.nodes.truncate(to.nodes);
        plan.observed.truncate(to.observed);
        values.truncate(to.steps);
        let [exhausted, remarks, inexact, layers, skipped] = to.log;
        ledger.discard(&to.fork);
        log.exhausted.truncate(exhausted);
        log.remarks.truncate(remarks);
        log.inexact.truncate(inexact);
        log.layers.truncate(layers);
        log.skipped.truncate(skipped);
        log.searches.split_off(&TensorId(to.steps));
        self.pending.clear();
        self.analysis.loops.relations.retain(|relation| relation.start < to.steps);
        self.contents.truncate(to.steps);
        self.forget_symbols_from(to.steps);
    }

    /// An obligation of the current node, with nothing known to make it hold.
    pub fn obligation(&self, rule: Rule, message: String) -> Obligation {
        Obligation::new(rule, self.node, message, &self.analysis.facts)
    }

    /// Records whether the condition is proved. If not, `open` completes its obligation.
    fn judge(&mut self, rule: Rule, cond: &Cond, open: impl FnOnce(Obligation) -> Obligation) -> bool {
        let proved = self.proves(cond);
        if proved {
            let evidence = Evidence::Implied { condition: cond.clone(), facts: self.analysis.facts.clone() };
            self.analysis.ledger.enter_proved(rule, self.node, evidence);
        } else {
            let obligation = Obligation { safe: cond.clone(), ..self.obligation(rule, String::new()) };
            self.analysis.ledger.enter(open(obligation));
        }
        proved
    }

    /// An obligation that only the runs that meet it get past. An exact condition is also necessary.
    fn demand(&mut self, rule: Rule, cond: Cond, exact: bool, message: &dyn Fn() -> String) -> Result<()> {
        if self.judge(rule, &cond, |open| Obligation { exact, message: message(), ..open }) {
            return Ok(());
        }
        // A condition that is not proved has used the prover's whole budget, and one node may have many.
        self.mind_deadline()?;
        if self.proves(&!cond.clone()) {
            if rule == Rule::Runtime {
                return Ok(());
            }
            self.dead = true;
            return Err(Stop::Halt);
        }
        self.assume(cond);
        Ok(())
    }

    fn reviewed(&mut self, step: impl FnOnce(&mut Review, &mut Self) -> Result<()>) -> Result<()> {
        let mut review = self.review.take().expect("a review runs no node");
        let done = step(&mut review, self);
        self.review = Some(review);
        done
    }

    /// Indices that the graph computes from constants, as a table of relative positions is, are worked out if their
    /// ranges do not suffice.
    fn derive_range(&mut self, id: TensorId, in_range: bool) -> Vec<Check> {
        let Analysis { plan, values, facts, .. } = &mut self.analysis;
        let checks = values.derive(plan, id, facts);
        let open = checks.iter().find(|check| !in_range && check.rule == Rule::Index && check.safe != Cond::TRUE);
        let Some(indices) = open.and_then(|check| check.operand).map(|id| plan[id].tensor.clone()) else {
            return checks;
        };
        let Some(elements) = self.fold_constant(&indices) else { return checks };
        let Analysis { plan, values, facts, .. } = &mut self.analysis;
        values.derive_given(plan, id, facts, (indices.id, elements))
    }

    fn record(&mut self, claim: Claim, check: Check, tensor: &Tensor) {
        let Check { rule, safe, message, operand } = check;
        if self.proves(&safe) || self.proves(&(safe.clone() | tensor.count().equals(0))) && rule != Rule::Index {
            let evidence = Evidence::Ranges { tensor: tensor.id, facts: self.analysis.facts.clone() };
            self.analysis.ledger.enter_proved(rule, self.node, evidence);
        } else {
            let (tensor, claim) = (Some(tensor.id), Some(claim));
            let obligation = Obligation { safe, tensor, operand, claim, ..self.obligation(rule, message) };
            self.analysis.ledger.enter(obligation);
        }
    }

    /// Hands the pending stages to the loop prover, with the facts that hold for them.
    fn flush(&mut self) {
        let steps = mem::take(&mut self.pending);
        if let Some(node) = self.node.filter(|_| !steps.is_empty()) {
            let steps = steps.into_iter().map(|id| self.analysis.plan[id].clone()).collect();
            self.analysis.log.layers.push((node, LayerJob { steps, facts: self.analysis.facts.clone() }));
        }
    }

    fn finish_node(&mut self, position: usize, node: &Node, outputs: &[Value]) {
        self.flush();
        for (name, value) in node.outputs.iter().zip(outputs) {
            for tensor in value.tensors() {
                self.analysis.plan.nodes[position].outputs.push(tensor.id);
                self.analysis.tensor_names.entry(tensor.id).or_insert_with(|| name.clone());
            }
        }
        self.analysis.ledger.enter_proved(Rule::Unsupported, self.node, Evidence::Inspected);
        let Analysis { plan, values, facts, .. } = &self.analysis;
        // A node that holds others only passes on what they make, and each of them answers for itself.
        if plan.nodes.len() > position + 1 {
            return;
        }
        let first = outputs.iter().flat_map(Value::tensors).find(|tensor| tensor.dtype.is_float());
        if let Some((check, tensor)) = values.non_finite(plan, position, facts).zip(first) {
            self.record(Claim::Finite, check, tensor);
        }
    }

    fn stop_node(&mut self, stop: Stop) {
        self.pending.clear();
        let obligation = match stop {
            Stop::Halt => return,
            Stop::Unsupported(message) => self.obligation(Rule::Unsupported, message),
            Stop::Invalid(message) => {
                self.dead = true;
                Obligation { exact: true, ..self.obligation(Rule::Shape, message) }
            }
        };
        self.analysis.ledger.enter(obligation);
    }

    fn mind_deadline(&mut self) -> Result<()> {
        if self.analysis.options.deadline.has_passed() {
            self.interruption.get_or_insert(Interruption::GiveUp("the analysis ran out of time".into()));
            return Err(Stop::Halt);
        }
        Ok(())
    }

    fn keep_going(&mut self) -> Result<()> {
        if self.work.is_multiple_of(16) {
            self.mind_deadline()?;
        }
        self.work += 1;
        if !STAGES.covers(self.work) {
            self.interruption.get_or_insert(Interruption::GiveUp(format!("the model expands to more than {STAGES}")));
        }
        if self.interruption.is_some() { Err(Stop::Halt) } else { Ok(()) }
    }
}

impl History for Analysis<'_> {
    fn plan(&self) -> &Plan {
        &self.plan
    }

    fn range(&self, tensor: &Tensor) -> FloatRange {
        self.values.range(tensor.id)
    }

    fn is_fixed(&self, tensor: &Tensor) -> bool {
        self.values.is_fixed(tensor.id)
    }
}

impl Machine for Symbolic<'_> {
    fn target(&self) -> &Target {
        &self.analysis.contract.target
    }

    fn define(&mut self, dtype: DType, shape: Vec<Size>, definition: Definition) -> Result<Tensor> {
        self.keep_going()?;
        if shape.iter().any(|dim| dim.is_lost() || dim.as_constant() > Some(i64::MAX.into())) {
            return Err(Stop::Unsupported("a size is too large or too intricate to follow".into()));
        }
        let shape = shape.iter().map(|dim| self.simplify(dim)).collect();
        let computed = matches!(definition, Definition::Map(_) | Definition::Reshape(_) | Definition::Scatter(_));
        let tensor = self.analysis.plan.push(dtype, shape, definition, self.node);
        if tensor.shape.iter().filter(|dim| dim.as_constant().is_none()).count() > 1 {
            self.counts.insert(tensor.count());
        }
        if computed {
            self.pending.push(tensor.id);
        }
        // Contents are derived only where every index and every operation is in range.
        let in_range = self.derive_contents(&tensor);
        for check in self.derive_range(tensor.id, in_range) {
            let safe = if in_range && check.rule != Rule::Alias { Cond::TRUE } else { check.safe };
            self.record(Claim::Integers, Check { safe, ..check }, &tensor);
        }
        Ok(tensor)
    }

    fn require(&mut self, rule: Rule, cond: Cond, message: &dyn Fn() -> String) -> Result<()> {
        self.demand(rule, cond, true, message)
    }

    fn presume(&mut self, rule: Rule, cond: Cond, message: &dyn Fn() -> String) -> Result<()> {
        self.demand(rule, cond, false, message)
    }

    fn named(&mut self, naming: &Naming, value: Value) -> Result<Value> {
        self.reviewed(|review, machine| review.named(machine, naming, &value)).map(|()| value)
    }

    fn holds_sizes(&self, tensor: &Tensor) -> bool {
        self.contents.of(tensor.id).is_some()
    }

    fn may_break(&mut self, rule: Rule, operand: &Tensor, message: &dyn Fn() -> String) {
        self.analysis.ledger.enter(Obligation { operand: Some(operand.id), ..self.obligation(rule, message()) });
    }

    fn check_declaration(&mut self, cond: Cond, message: &dyn Fn() -> String) {
        self.judge(Rule::Shape, &cond, |open| Obligation {
            exact: true,
            is_declared: true,
            message: message(),
            ..open
        });
    }

    fn known(&mut self, tensor: &Tensor) -> Option<Array> {
        self.fold_constant(tensor)
    }

    fn ints(&mut self, tensor: &Tensor) -> Result<Vec<Size>> {
        self.analysis.plan.observed.push(tensor.id);
        self.symbolise(tensor)
    }

    fn node(
        &mut self,
        node: &Node,
        inputs: &[Value],
        run: &mut dyn FnMut(&mut dyn Machine) -> Result<Vec<Value>>,
    ) -> Result<Vec<Value>> {
        self.keep_going()?;
        self.flush();
        let plan = &mut self.analysis.plan;
        let (position, first) = (plan.nodes.len(), plan.steps.len());
        let holder = self.node.replace(position);
        let read: Vec<_> = inputs.iter().flat_map(Value::tensors).map(|tensor| tensor.id).collect();
        plan.nodes.push(PlanNode {
            label: node.label().to_owned(),
            op_type: node.op_type.clone(),
            span: node.span,
            top: self.top,
            holder,
            inputs: read.clone(),
            outputs: Vec::new(),
            steps: first..first,
        });
        self.review.iter_mut().for_each(|review| review.before(node, holder.is_some()));
        let result = if inputs.contains(&Value::Unknown) {
            self.analysis.log.skipped.push(position);
            Err(Stop::Halt)
        } else {
            let (result, exhausted) = budget::watch(|| run(self));
            self.analysis.log.exhausted.extend(exhausted.into_iter().map(|budget| (Phase::Node(position), budget)));
            result.and_then(|outputs| {
                self.reviewed(|review, machine| review.after(machine, node, inputs, holder.is_some())).map(|()| outputs)
            })
        };
        self.analysis.plan.nodes[position].steps.end = self.analysis.plan.steps.len();
        let outputs = match result {
            Ok(outputs) => {
                self.finish_node(position, node, &outputs);
                outputs
            }
            Err(stop) => {
                // No stage shows what such a node makes of its operands, so nothing in them is harmless.
                self.analysis.plan.observed.extend(read);
                self.stop_node(stop);
                vec![Value::Unknown; node.outputs.len()]
            }
        };
        self.node = holder;
        if self.interruption.is_some() { Err(Stop::Halt) } else { Ok(outputs) }
    }

    fn branch(&mut self, cond: &Tensor, arm: &mut Arm) -> Result<Vec<Value>> {
        super::branch::analyse(self, cond, arm)
    }

    fn repeat(&mut self, trips: Trips, state: Vec<Value>, body: &mut Body) -> Result<(Vec<Value>, Vec<Tensor>)> {
        super::repeat::analyse(self, &trips, state, body)
    }

    fn proves(&self, cond: &Cond) -> bool {
        self.analysis.facts.proves(cond)
    }

    fn decide(&mut self, cond: &Cond) -> Result<bool> {
        for (answer, side) in [(true, cond.clone()), (false, !cond.clone())] {
            if self.analysis.case.contains(&side) || self.proves(&side) {
                return Ok(answer);
            }
        }
        // A case fixes the condition for a whole run, which is wrong for one that changes from trip to trip.
        if self.varies_by_trip(&cond.symbols()) || !CASES.covers(self.cases + 1) {
            return Err(Stop::Unsupported(format!("a rank depends on whether {cond}")));
        }
        self.interruption = Some(Interruption::Split(cond.clone()));
        Err(Stop::Halt)
    }

    fn simplify(&self, size: &Size) -> Size {
        if size.as_constant().is_some() { size.clone() } else { self.analysis.facts.simplify(size) }
    }

    fn bounds(&self, size: &Size) -> Interval {
        self.analysis.facts.bounds(size)
    }

    fn fractions(&mut self, tensor: &Tensor) -> Option<Vec<(Size, Size)>> {
        self.analysis.plan.observed.push(tensor.id);
        self.contents.fractions(tensor.id)
    }

    fn history(&self) -> Option<&dyn History> {
        (self.analysis.purpose != Purpose::OwnKernels).then_some(&self.analysis)
    }

    fn distinct(&mut self, indices: &Tensor, along: usize, across: Option<usize>) {
        self.analysis.values.set_distinct(indices.id, along, across);
    }

    fn ranks(&mut self, indices: &Tensor, of: &Tensor, axis: usize, largest: bool) {
        self.distinct(indices, axis, None);
        self.analysis.log.searches.insert(indices.id, Search::Best { of: of.id, axis, largest });
    }

    fn positions_in(&mut self, indices: &Tensor, mask: &Tensor) {
        self.analysis.values.set_positions_in(indices.id, mask.id);
        self.analysis.log.searches.insert(indices.id, Search::NonZero { of: mask.id });
    }

    fn members(&self, tensor: &Tensor) -> Option<Array> {
        let Analysis { plan, values, facts, .. } = &self.analysis;
        values.members(plan, tensor.id, facts)
    }

    fn data_size(&mut self, what: &str, of: &[&Tensor], low: Size, high: Option<Size>) -> Size {
        self.observe(of);
        self.size_of_data(what, of, &low, high.as_ref())
    }

    fn observe(&mut self, tensors: &[&Tensor]) {
        self.analysis.plan.observed.extend(tensors.iter().map(|tensor| tensor.id));
    }

    fn remark(&mut self, remark: Remark) {
        if let Remark::Assumed(assumption) = remark {
            self.analysis.ledger.assume(assumption);
        } else if let Some(node) = self.node {
            self.analysis.log.remarks.push((node, remark, self.analysis.facts.clone()));
        }
    }
}
