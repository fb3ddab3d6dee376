//! The machine on which every size is a constant and every tensor is known.

use std::sync::{Arc, Weak};

use rustc_hash::FxHashMap;
use tensorproof_domains::size::{Cond, Size};
use tensorproof_ir::contract::Target;
use tensorproof_ir::graph::{Node, ValueInfo};
use tensorproof_ir::stage::{Definition, Kind, Tensor, TensorId};
use tensorproof_ir::{Array, DType, Rule, Scalar};
use tensorproof_operators::{Arm, Body, Machine, Result, Role, Stop, Trips, Value};

use crate::meter::Meter;
use crate::storage::{non_finite, width};
use crate::trace::{Origin, Trace, Visit};
use crate::{Failure, Fault, Settings, stage};

/// What running a node or a trip of a loop costs, in elements, beyond its stages.
const NODE_STEPS: usize = 1000;
/// The most trips of one loop, so that one that never ends is an error and no hang.
const MOST_TRIPS: usize = 1 << 22;
/// What keeping a tensor costs beyond its elements.
const TENSOR_BYTES: usize = 256;
/// The growth in memory after which dead tensors are dropped.
const SWEEP_BYTES: usize = 4 << 20;

pub struct Executor<'a> {
    pub meter: Meter<'a>,
    tensors: FxHashMap<TensorId, Held>,
    defined: usize,
    bytes: usize,
    next_sweep: usize,
    /// The position of the top-level node that is running.
    pub top: usize,
    /// The labels of the nodes that are running, outermost first.
    running: Vec<String>,
    /// The stages of the current top-level node so far, which keeps its draws the same whatever else is run.
    started: usize,
    nodes: usize,
    pub warnings: Vec<Failure>,
    /// Why the machine halted.
    pub halted: Option<Failure>,
    pub drew: bool,
    /// The model's outputs, unless an input holds a NaN or an infinity.
    pub finite_outputs: &'a [ValueInfo],
    /// While there is one, no tensor is dropped.
    pub trace: Option<Trace>,
}

struct Held {
    array: Array,
    /// Every handle to a tensor shares its shape, so the tensor is dead once this is.
    handles: Weak<[Size]>,
    bytes: usize,
    /// Whether it is computed from an input.
    varies: bool,
}

impl<'a> Executor<'a> {
    pub fn new(settings: &'a Settings) -> Self {
        Self {
            meter: Meter::new(settings),
            tensors: FxHashMap::default(),
            defined: 0,
            bytes: 0,
            next_sweep: SWEEP_BYTES,
            top: 0,
            running: Vec::new(),
            started: 0,
            nodes: 0,
            warnings: Vec::new(),
            halted: None,
            drew: false,
            finite_outputs: &[],
            trace: None,
        }
    }

    pub fn array(&self, id: TensorId) -> &Array {
        &self.tensors[&id].array
    }

    /// Takes in a tensor that is stored elsewhere, and so does not count against the memory limit.
    pub fn adopt(&mut self, array: Array) -> Tensor {
        self.hold(array, 0, Origin::Given)
    }

    pub fn input(&mut self, name: &str, array: Array) -> Tensor {
        if non_finite(&array) != (false, false) {
            self.finite_outputs = &[];
        }
        let tensor = self.adopt(array);
        self.tensors.entry(tensor.id).and_modify(|held| held.varies = true);
        if let Some(trace) = &mut self.trace {
            trace.entries[tensor.id.0].varies = true;
            trace.names.insert(name.to_owned(), tensor.id);
        }
        tensor
    }

    fn hold(&mut self, array: Array, bytes: usize, origin: Origin) -> Tensor {
        let varies = match &origin {
            Origin::Stage(definition, _) => {
                definition.operands().iter().any(|operand| self.tensors[&operand.id].varies)
            }
            other => matches!(other, Origin::Stack(_)),
        };
        if let Some(trace) = &mut self.trace {
            trace.push(array.clone(), origin);
        }
        let shape: Arc<[Size]> = array.shape().iter().map(|dim| Size::from(*dim)).collect();
        let tensor = Tensor { id: TensorId(self.defined), dtype: array.dtype(), shape };
        let held = Held { array, handles: Arc::downgrade(&tensor.shape), bytes: bytes + TENSOR_BYTES, varies };
        self.defined += 1;
        self.bytes += held.bytes;
        self.tensors.insert(tensor.id, held);
        tensor
    }

    /// Drops the dead tensors if they may be many, or if the bytes would not fit beside them.
    fn make_room(&mut self, bytes: usize) {
        if self.trace.is_none() && self.bytes.saturating_add(bytes) > self.next_sweep.min(self.meter.settings.memory) {
            self.tensors.retain(|_, held| held.handles.strong_count() > 0);
            self.bytes = self.tensors.values().map(|held| held.bytes).sum();
            self.next_sweep = self.bytes + SWEEP_BYTES.max(self.tensors.len() * TENSOR_BYTES);
        }
        self.meter.room = self.meter.settings.memory.saturating_sub(self.bytes);
    }

    pub fn failure(&self, rule: Rule, message: String) -> Failure {
        let (node, holders) =
            self.running.split_last().map_or_else(Default::default, |(node, holders)| (node.clone(), holders.to_vec()));
        Failure { rule, node, message, top: self.top, holders }
    }

    fn halt(&mut self, Fault { rule, message }: Fault) -> Stop {
        self.halted = Some(self.failure(rule, message));
        Stop::Halt
    }

    /// A node in a loop is reported once for each rule.
    fn warn(&mut self, rule: Rule, message: String) {
        let new = self.failure(rule, message);
        let mut of_this_node = self.warnings.iter().rev().take_while(|old| old.top == new.top);
        if !of_this_node.any(|old| old.rule == rule && old.node == new.node && old.holders == new.holders) {
            self.warnings.push(new);
        }
    }

    fn spend(&mut self, steps: usize) -> Result<()> {
        self.meter.spend(steps).map_err(|fault| self.halt(fault))
    }

    fn is_true(&self, cond: &Tensor) -> bool {
        self.array(cond.id).iter().next().is_some_and(|value| value != Scalar::Int(0))
    }

    /// No node may make an infinity from finite operands, or a NaN from operands that hold none.
    fn check_finite(&mut self, node: &Node, inputs: &[Value], outputs: &[Value]) {
        let survey = |values: &mut dyn Iterator<Item = &Value>| {
            let each = values.flat_map(Value::tensors).map(|tensor| non_finite(self.array(tensor.id)));
            each.fold((false, false), |all, one| (all.0 | one.0, all.1 | one.1))
        };
        let mut named = outputs.iter().zip(&node.outputs).filter(|(_, name)| !name.is_empty()).map(|(value, _)| value);
        let (infinity, nan) = survey(&mut named);
        // A constant only states what the model's author wrote.
        if !(infinity || nan) || inputs.is_empty() || Role::of(node) == Role::Fill {
            return;
        }
        match (survey(&mut inputs.iter()), nan) {
            ((_, false), true) => self.warn(Rule::NonFinite, "it makes a NaN from operands that hold none".into()),
            ((false, false), false) => self.warn(Rule::NonFinite, "it makes an infinity from finite operands".into()),
            _ if self.varying_nan(outputs) && !self.varying_nan(inputs) => {
                self.warn(Rule::NonFinite, "it passes on a NaN from a constant".into());
            }
            _ => {}
        }
    }

    fn varying_nan(&self, values: &[Value]) -> bool {
        let mut held = values.iter().flat_map(Value::tensors).map(|tensor| &self.tensors[&tensor.id]);
        held.any(|held| held.varies && non_finite(&held.array).1)
    }

    /// An output may not hold a NaN or an infinity that no node made, and that so comes from a constant.
    fn check_outputs(&mut self, node: &Node, outputs: &[Value]) {
        let is_output = |name: &String| self.finite_outputs.iter().any(|output| output.name == *name);
        let given = outputs.iter().zip(&node.outputs).filter(|(_, name)| is_output(name));
        let is_non_finite = |tensor: &Tensor| non_finite(self.array(tensor.id)) != (false, false);
        if given.flat_map(|(value, _)| value.tensors()).any(is_non_finite)
            && self.warnings.iter().all(|warning| warning.rule != Rule::NonFinite)
        {
            self.warn(Rule::NonFinite, "a NaN or an infinity from a constant gets into an output".into());
        }
    }

    fn stack(&mut self, items: &[Tensor]) -> Result<Tensor> {
        let first = &items[0];
        if let Some(other) = items.iter().find(|item| item.shape != first.shape || item.dtype != first.dtype) {
            let (a, b) = (&first.shape, &other.shape);
            return Err(Stop::Invalid(format!("one trip gives {}{a:?} and another {}{b:?}", first.dtype, other.dtype)));
        }
        let (dtype, shape) = (first.dtype, [&[items.len()], self.array(first.id).shape()].concat());
        self.make_room(bytes_of(dtype, &shape));
        let count = self.meter.admit(dtype, &shape).map_err(|fault| self.halt(fault))?;
        let arrays: Vec<_> = items.iter().map(|item| self.array(item.id)).collect();
        let stacked = if dtype == DType::String {
            Array::from_strings(
                shape,
                arrays.iter().flat_map(|item| item.strings().unwrap_or_default()).cloned().collect(),
            )
        } else if dtype.bits() < 8 {
            let each = count / items.len();
            Some(Array::from_fn(dtype, shape, |offset| arrays[offset / each].get(offset % each)))
        } else {
            Array::from_vec(dtype, shape, arrays.iter().map(|item| &item.bytes()[..]).collect::<Vec<_>>().concat())
        };
        Ok(self.hold(
            stacked.expect("the items have one shape"),
            count * width(dtype),
            Origin::Stack(items.iter().map(|item| item.id).collect()),
        ))
    }
}

fn bytes_of(dtype: DType, shape: &[usize]) -> usize {
    Array::count(shape).unwrap_or(usize::MAX).saturating_mul(width(dtype))
}

impl Machine for Executor<'_> {
    fn target(&self) -> &Target {
        &self.meter.settings.target
    }

    fn define(&mut self, dtype: DType, shape: Vec<Size>, definition: Definition) -> Result<Tensor> {
        let Some(dims) = shape.iter().map(Size::as_usize).collect::<Option<Vec<_>>>() else {
            return Err(Stop::Unsupported(format!("a tensor of shape {shape:?} cannot be made")));
        };
        let bytes = match definition {
            Definition::Constant(array) => return Ok(self.adopt(array)),
            Definition::Lemma { of, .. } => return Ok(of),
            _ => bytes_of(dtype, &dims),
        };
        self.make_room(bytes);
        self.meter.draw = (self.top as u64) << 32 | self.started as u64;
        self.started += 1;
        for expr in definition.expressions() {
            expr.visit(&mut |part| self.drew |= matches!(part.kind(), Kind::Random(_)));
        }
        let evaluated = stage::compute(dtype, &dims, &definition, &|id| self.array(id).clone(), &self.meter);
        let evaluated = evaluated.map_err(|fault| self.halt(fault))?;
        evaluated.overflowed.into_iter().for_each(|message| self.warn(Rule::IntOverflow, message));
        evaluated.repeated.into_iter().for_each(|message| self.warn(Rule::Alias, message));
        Ok(self.hold(evaluated.array, bytes, Origin::Stage(definition, self.meter.draw)))
    }

    fn require(&mut self, rule: Rule, cond: Cond, message: &dyn Fn() -> String) -> Result<()> {
        match cond.evaluate(&|_| None) {
            Some(true) => Ok(()),
            Some(false) if matches!(rule, Rule::IntOverflow | Rule::NonFinite | Rule::Alias | Rule::Runtime) => {
                self.warn(rule, message());
                Ok(())
            }
            Some(false) => Err(self.halt(Fault { rule, message: message() })),
            None => Err(Stop::Unsupported("a size is too large to compute with".into())),
        }
    }

    fn may_break(&mut self, rule: Rule, _: &Tensor, message: &dyn Fn() -> String) {
        self.warn(rule, message());
    }

    fn presume(&mut self, rule: Rule, cond: Cond, message: &dyn Fn() -> String) -> Result<()> {
        let goes_on = rule == Rule::Runtime && !self.meter.settings.keeps_to_target;
        self.require(if goes_on { rule } else { Rule::Unsupported }, cond, message)
    }

    fn check_declaration(&mut self, cond: Cond, message: &dyn Fn() -> String) {
        if cond.evaluate(&|_| None) == Some(false) {
            self.warn(Rule::Shape, message());
        }
    }

    fn known(&mut self, tensor: &Tensor) -> Option<Array> {
        Some(self.array(tensor.id).clone())
    }

    fn ints(&mut self, tensor: &Tensor) -> Result<Vec<Size>> {
        if tensor.dtype.limits().is_none() {
            return Err(Stop::Invalid(format!("an operand must hold integers, not {}", tensor.dtype)));
        }
        let count = self.array(tensor.id).len();
        self.meter.admit(DType::C128, &[count]).map_err(|fault| self.halt(fault))?;
        self.spend(count)?;
        Ok(self.array(tensor.id).iter().map(|value| Size::constant(value.to_i128())).collect())
    }

    fn node(
        &mut self,
        node: &Node,
        inputs: &[Value],
        run: &mut dyn FnMut(&mut dyn Machine) -> Result<Vec<Value>>,
    ) -> Result<Vec<Value>> {
        if self.running.is_empty() {
            self.started = 0;
        }
        self.running.push(node.label().to_owned());
        self.nodes += 1;
        let (nodes, first) = (self.nodes, self.defined);
        let outputs = self.spend(NODE_STEPS).and_then(|()| run(self)).map_err(|stop| match stop {
            Stop::Invalid(message) => self.halt(Fault { rule: Rule::Shape, message }),
            Stop::Unsupported(message) => self.halt(Fault::limit(message)),
            Stop::Halt => Stop::Halt,
        });
        // What a node that holds others makes has been reported at the one inside.
        if let (Ok(outputs), true) = (&outputs, self.nodes == nodes && node.subgraphs().next().is_none()) {
            self.check_finite(node, inputs, outputs);
        }
        if let (Ok(outputs), 1) = (&outputs, self.running.len()) {
            self.check_outputs(node, outputs);
        }
        if let (Some(label), Some(trace)) = (self.running.pop(), &mut self.trace) {
            let inputs = inputs.iter().map(|input| input.as_tensor().map(|tensor| tensor.id)).collect();
            let outputs = outputs.iter().flatten().flat_map(Value::tensors).map(|tensor| tensor.id).collect();
            trace.visits.push(Visit { top: self.top, node: label, inputs, outputs, defined: first..self.defined });
        }
        outputs
    }

    fn branch(&mut self, cond: &Tensor, arm: &mut Arm) -> Result<Vec<Value>> {
        let taken = self.is_true(cond);
        arm(self, taken)
    }

    fn repeat(&mut self, trips: Trips, mut state: Vec<Value>, body: &mut Body) -> Result<(Vec<Value>, Vec<Tensor>)> {
        let most = trips.most.and_then(|most| most.as_constant()).unwrap_or(i128::MAX);
        let mut going = trips.going.is_none_or(|going| self.is_true(&going));
        let (mut results, mut trip): (Vec<Vec<Tensor>>, usize) = (Vec::new(), 0);
        while going && (trip as i128) < most {
            if trip == MOST_TRIPS {
                return Err(Stop::Unsupported(format!("the loop has not ended after {MOST_TRIPS} trips")));
            }
            self.spend(NODE_STEPS)?;
            let iteration = body(self, &trip.into(), state)?;
            going = iteration.going.is_none_or(|going| self.is_true(&going));
            state = iteration.state;
            results.resize(iteration.results.len(), Vec::new());
            results.iter_mut().zip(iteration.results).for_each(|(items, item)| items.push(item));
            trip += 1;
        }
        let stacked = if trip == 0 {
            let empty = |(dtype, shape): (DType, Vec<Size>)| {
                let shape = [0].into_iter().chain(shape.iter().map(|dim| dim.as_usize().unwrap_or(0))).collect();
                self.adopt(Array::from_fn(dtype, shape, |_| Scalar::Int(0)))
            };
            trips.empty_results.into_iter().map(empty).collect()
        } else {
            results.iter().map(|items| self.stack(items)).collect::<Result<_>>()?
        };
        Ok((state, stacked))
    }
}
