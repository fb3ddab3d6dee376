//! What ONNX Runtime believes of a model's shapes when it loads it.
//!
//! It infers them in every branch, from the declared inputs alone. A size is a number, a name or unknown, and where
//! inference leaves one open, a declaration is taken on trust. Here the operators' definitions run on a machine that
//! knows as little.

use std::{mem, ptr};

use rustc_hash::{FxHashMap, FxHashSet};
use tensorproof_domains::size::{Cond, Size};
use tensorproof_ir::contract::Target;
use tensorproof_ir::graph::{Dim, Graph, Model, Node, Type};
use tensorproof_ir::stage::{Definition, Tensor, TensorId};
use tensorproof_ir::{Array, DType, Rule};

use crate::declaration::listed;
use crate::machine::{Arm, Body, Machine, Naming, Result, Stop, Trips, Value, invalid, unsupported};
use crate::walk::Walk;

#[derive(Default)]
pub struct Inference {
    /// By graph and name. `None` where even the rank is unknown.
    shapes: FxHashMap<(usize, String), Option<Vec<Dim>>>,
    /// What is wrong with each node that would fail with these shapes, or has no kernel.
    refusals: FxHashMap<usize, String>,
}

/// Tells the graphs, or the nodes, of one model apart.
pub fn identity<T>(part: &T) -> usize {
    ptr::from_ref(part).addr()
}

pub fn merges_branches(model: &Model) -> bool {
    model.opsets.get("").is_some_and(|opset| *opset < 11)
}

impl Inference {
    pub fn of(model: &Model) -> Self {
        let mut loader = Loader { merges_branches: merges_branches(model), ..Loader::default() };
        // No node stops this machine, and a walk that cannot start has its finding from the analysis.
        let _ = loader.walk(model);
        loader.found
    }

    /// Where inference did not get as far as the tensor, its declaration counts.
    pub fn shape<'a>(&'a self, graph: usize, name: &str, declared: Option<&'a [Dim]>) -> Option<&'a [Dim]> {
        self.shapes.get(&(graph, name.to_owned())).map_or(declared, Option::as_deref)
    }

    pub fn refusal(&self, node: &Node) -> Option<&str> {
        self.refusals.get(&identity(node)).map(String::as_str)
    }
}

#[derive(Default)]
struct Loader {
    target: Target,
    found: Inference,
    tensors: usize,
    constants: FxHashMap<TensorId, Array>,
    /// The dim that each symbol with a name stands for.
    names: FxHashMap<Size, String>,
    unknown_sizes: usize,
    /// The tensors whose rank is unknown to ONNX Runtime. Here they have a likely one, so that their types are followed.
    vague: FxHashSet<TensorId>,
    /// Whether the branches of an If must give one shape, as they must before opset 11.
    merges_branches: bool,
    running: Running,
}

/// The innermost node that is running.
#[derive(Default)]
struct Running {
    node: usize,
    reads_vague_tensor: bool,
    /// A Scan's state keeps its shape from trip to trip. Of any other, only the types are passed on.
    keeps_state_shapes: bool,
}

impl Loader {
    fn walk(&mut self, model: &Model) -> Result<()> {
        let mut walk = Walk::new(self, model)?;
        for input in model.graph.required_inputs() {
            let value = match &input.declared {
                Some(Type::Tensor { dtype: Some(dtype), shape: Some(dims) }) => {
                    Value::Tensor(self.believed(*dtype, dims))
                }
                _ => Value::Unknown,
            };
            walk.bind(&input.name, value);
        }
        model.graph.nodes.iter().try_for_each(|node| walk.run(self, node))
    }

    fn tensor(&mut self, dtype: DType, shape: Vec<Size>) -> Tensor {
        self.tensors += 1;
        Tensor { id: TensorId(self.tensors), dtype, shape: shape.into() }
    }

    fn believed(&mut self, dtype: DType, dims: &[Dim]) -> Tensor {
        let shape = dims.iter().map(|dim| self.size(dim)).collect();
        self.tensor(dtype, shape)
    }

    fn of_unknown_rank(&mut self, like: &Tensor) -> Tensor {
        let tensor = self.believed(like.dtype, &vec![Dim::Unnamed; like.rank()]);
        self.vague.insert(tensor.id);
        tensor
    }

    fn size(&mut self, dim: &Dim) -> Size {
        match dim {
            Dim::Fixed(size) => Size::from(*size),
            Dim::Named(name) => {
                let size = Size::named(&format!("={name}"));
                self.names.entry(size.clone()).or_insert_with(|| name.clone());
                size
            }
            Dim::Unnamed => {
                self.unknown_sizes += 1;
                Size::named(&format!("?{}", self.unknown_sizes))
            }
        }
    }

    fn dims(&self, tensor: &Tensor) -> Vec<Dim> {
        let name = |size: &Size| self.names.get(size).map_or(Dim::Unnamed, |name| Dim::Named(name.clone()));
        tensor.shape.iter().map(|size| size.as_usize().map_or_else(|| name(size), Dim::Fixed)).collect()
    }

    fn forget_shape(&mut self, value: Value) -> Value {
        value.as_tensor().map_or(Value::Unknown, |tensor| Value::Tensor(self.of_unknown_rank(tensor)))
    }

    fn refuse(&mut self, message: String) {
        self.found.refusals.entry(self.running.node).or_insert(message);
    }
}

/// What is believed of a tensor, as ONNX Runtime's lenient merge has it.
fn merged(inferred: Option<Vec<Dim>>, declared: Option<&[Dim]>) -> Option<Vec<Dim>> {
    let (Some(inferred), Some(declared)) = (&inferred, declared) else {
        return inferred.or(declared.map(<[_]>::to_vec));
    };
    if conflict(inferred, declared) {
        return common(inferred, declared);
    }
    let merge = |(inferred, declared): (&Dim, &Dim)| match (inferred, declared) {
        (Dim::Fixed(_), _) | (_, Dim::Unnamed) => inferred.clone(),
        _ => declared.clone(),
    };
    Some(inferred.iter().zip(declared).map(merge).collect())
}

fn conflict(a: &[Dim], b: &[Dim]) -> bool {
    a.len() != b.len() || a.iter().zip(b).any(|pair| matches!(pair, (Dim::Fixed(a), Dim::Fixed(b)) if a != b))
}

/// What two shapes agree on.
fn common(a: &[Dim], b: &[Dim]) -> Option<Vec<Dim>> {
    let dims = a.iter().zip(b).map(|(a, b)| if a == b { a.clone() } else { Dim::Unnamed });
    (a.len() == b.len()).then(|| dims.collect())
}

impl Machine for Loader {
    fn target(&self) -> &Target {
        &self.target
    }

    fn define(&mut self, dtype: DType, shape: Vec<Size>, definition: Definition) -> Result<Tensor> {
        let tensor = self.tensor(dtype, shape);
        if let Definition::Constant(array) = definition {
            self.constants.insert(tensor.id, array);
        }
        Ok(tensor)
    }

    fn require(&mut self, rule: Rule, cond: Cond, message: &dyn Fn() -> String) -> Result<()> {
        match rule {
            _ if cond != Cond::FALSE => {}
            Rule::Runtime => self.refuse(message()),
            _ => return invalid(message()),
        }
        Ok(())
    }

    fn presume(&mut self, rule: Rule, cond: Cond, message: &dyn Fn() -> String) -> Result<()> {
        if rule == Rule::Runtime { Ok(()) } else { self.require(rule, cond, message) }
    }

    fn may_break(&mut self, _: Rule, _: &Tensor, _: &dyn Fn() -> String) {}

    fn check_declaration(&mut self, cond: Cond, message: &dyn Fn() -> String) {
        if cond == Cond::FALSE {
            self.refuse(message());
        }
    }

    fn named(&mut self, naming: &Naming, value: Value) -> Result<Value> {
        let Value::Tensor(tensor) = &value else { return Ok(value) };
        let is_vague = self.running.reads_vague_tensor || self.vague.contains(&tensor.id);
        let dims = merged((!is_vague).then(|| self.dims(tensor)), naming.shape);
        let believed = match &dims {
            _ if self.constants.contains_key(&tensor.id) => tensor.clone(),
            Some(dims) => self.believed(tensor.dtype, dims),
            None => self.of_unknown_rank(tensor),
        };
        self.found.shapes.insert((identity::<Graph>(naming.graph), naming.name.to_owned()), dims);
        Ok(Value::Tensor(believed))
    }

    fn known(&mut self, tensor: &Tensor) -> Option<Array> {
        self.constants.get(&tensor.id).cloned()
    }

    fn ints(&mut self, tensor: &Tensor) -> Result<Vec<Size>> {
        match (self.known(tensor), tensor.count().as_usize()) {
            (Some(array), _) => Ok(array.iter().map(|value| Size::constant(value.to_i128())).collect()),
            (None, Some(count)) => Ok((0..count).map(|_| self.size(&Dim::Unnamed)).collect()),
            (None, None) => unsupported("a list of unknown length"),
        }
    }

    fn node(
        &mut self,
        node: &Node,
        inputs: &[Value],
        run: &mut dyn FnMut(&mut dyn Machine) -> Result<Vec<Value>>,
    ) -> Result<Vec<Value>> {
        let is_vague = inputs.iter().flat_map(Value::tensors).any(|tensor| self.vague.contains(&tensor.id));
        let running =
            Running { node: identity(node), reads_vague_tensor: is_vague, keeps_state_shapes: node.op_type == "Scan" };
        let holder = mem::replace(&mut self.running, running);
        let outputs = if inputs.contains(&Value::Unknown) { Err(Stop::Halt) } else { run(self) };
        if let (Err(Stop::Invalid(message)), false) = (&outputs, is_vague) {
            self.refuse(message.clone());
        }
        self.running = holder;
        Ok(outputs.unwrap_or_else(|_| vec![Value::Unknown; node.outputs.len()]))
    }

    fn branch(&mut self, _: &Tensor, arm: &mut Arm) -> Result<Vec<Value>> {
        let (then, otherwise) = (arm(self, true)?, arm(self, false)?);
        let join = |(a, b): (Value, Value)| match (a, b) {
            (Value::Tensor(a), Value::Tensor(b)) => {
                let is_vague = self.vague.contains(&a.id) || self.vague.contains(&b.id);
                if self.merges_branches && !is_vague && conflict(&self.dims(&a), &self.dims(&b)) {
                    self.refuse(format!(
                        "the branches give shapes {} and {}",
                        listed(&self.dims(&a)),
                        listed(&self.dims(&b))
                    ));
                }
                Value::Tensor(match common(&self.dims(&a), &self.dims(&b)).filter(|_| !is_vague) {
                    Some(dims) => self.believed(a.dtype, &dims),
                    None => self.of_unknown_rank(&a),
                })
            }
            (Value::Unknown, other) | (other, _) => self.forget_shape(other),
        };
        Ok(then.into_iter().zip(otherwise).map(join).collect())
    }

    fn repeat(&mut self, _: Trips, state: Vec<Value>, body: &mut Body) -> Result<(Vec<Value>, Vec<Tensor>)> {
        let keeps_shapes = self.running.keeps_state_shapes;
        let state =
            state.into_iter().map(|value| if keeps_shapes { value } else { self.forget_shape(value) }).collect();
        let trip = self.size(&Dim::Unnamed);
        let iteration = body(self, &trip, state)?;
        let stack = |item: &Tensor| {
            let stacked = self.believed(item.dtype, &[vec![Dim::Unnamed], self.dims(item)].concat());
            if self.vague.contains(&item.id) { self.of_unknown_rank(&stacked) } else { stacked }
        };
        let results = iteration.results.iter().map(stack).collect();
        Ok((iteration.state.into_iter().map(|value| self.forget_shape(value)).collect(), results))
    }

    fn decide(&mut self, cond: &Cond) -> Result<bool> {
        if let Cond::Constant(truth) = cond { Ok(*truth) } else { unsupported("a rank that depends on a size") }
    }

    fn data_size(&mut self, _: &str, _: &[&Tensor], _: Size, _: Option<Size>) -> Size {
        self.size(&Dim::Unnamed)
    }
}
