//! Runs a graph's nodes on a machine, through subgraphs and model-local functions.

use std::cell::{OnceCell, RefCell};
use std::ptr;

use rustc_hash::{FxHashMap, FxHashSet};
use tensorproof_domains::size::{Cond, Size};
use tensorproof_ir::contract::Runtime;
use tensorproof_ir::graph::{Attribute, Constant, Function, Graph, Model, Node, Opsets, Type, ValueInfo};
use tensorproof_ir::stage::{Definition, Expr, Index, LookupMode, Scatter, Tensor};
use tensorproof_ir::{Array, DType, Rule};

use crate::context::Surroundings;
use crate::declaration::{agrees, listed};
use crate::machine::{ensure, invalid, unsupported};
use crate::onnxruntime::kernels;
use crate::onnxruntime::loading::{self, Refusal};
use crate::wiring::Wiring;
use crate::{Cx, Machine, Naming, Result, Value, registry};

/// The top-level graph, run one node at a time so that the caller can skip nodes and drop values.
pub struct Walk<'a>(Scope<'a>);

impl<'a> Walk<'a> {
    /// Defines the initializers. Binding an input of the same name then replaces one.
    pub fn new(machine: &mut dyn Machine, model: &'a Model) -> Result<Self> {
        let mut scope = Scope::new(machine, model, &model.opsets, &model.graph, None, None)?;
        if machine.target().runtime == Runtime::OnnxRuntime {
            scope.refusal = loading::refusal(model);
        }
        if let Some(refusal) = scope.refusal.as_ref().filter(|_| model.graph.nodes.is_empty()) {
            report(machine, refusal)?;
        }
        Ok(Self(scope))
    }

    pub fn bind(&mut self, name: &'a str, value: Value) {
        self.0.values.insert(name, value);
    }

    pub fn run(&mut self, machine: &mut dyn Machine, node: &'a Node) -> Result<()> {
        self.0.run(machine, node)
    }

    pub fn value(&self, name: &str) -> Option<&Value> {
        self.0.values.get(name)
    }
}

struct Scope<'a> {
    model: &'a Model,
    opsets: &'a Opsets,
    graph: &'a Graph,
    values: FxHashMap<&'a str, Value>,
    declarations: FxHashMap<&'a str, Declaration<'a>>,
    wiring: OnceCell<Wiring>,
    /// Why the target may not load the model. Only the top-level scope has one.
    refusal: Option<Refusal>,
    /// The missing kernels that have been reported in the top-level scope. Later nodes that lack one are no news.
    lacking: RefCell<FxHashSet<String>>,
    /// The scope around a subgraph. A function's body has none.
    outer: Option<&'a Scope<'a>>,
    call: Option<Call<'a>>,
}

#[derive(Clone, Copy, Default)]
struct Declaration<'a> {
    declared: Option<&'a Type>,
    is_output: bool,
}

/// The call of the function whose body this is.
#[derive(Clone, Copy)]
struct Call<'a> {
    function: &'a Function,
    node: &'a Node,
    scope: &'a Scope<'a>,
}

impl<'a> Scope<'a> {
    fn new(
        machine: &mut dyn Machine,
        model: &'a Model,
        opsets: &'a Opsets,
        graph: &'a Graph,
        outer: Option<&'a Scope<'a>>,
        call: Option<Call<'a>>,
    ) -> Result<Self> {
        let (values, declarations, wiring, lacking) = Default::default();
        let mut scope =
            Self { model, opsets, graph, values, declarations, wiring, refusal: None, lacking, outer, call };
        for (name, value) in &graph.initializers {
            scope.values.insert(name, Value::Tensor(constant(machine, value)?));
        }
        for ValueInfo { name, declared, .. } in &graph.value_info {
            scope.declarations.insert(name, Declaration { declared: declared.as_ref(), is_output: false });
        }
        for ValueInfo { name, declared, .. } in &graph.outputs {
            let known = scope.declarations.entry(name).or_default();
            *known = Declaration { declared: declared.as_ref().or(known.declared), is_output: true };
        }
        Ok(scope)
    }

    fn run_all(mut self, machine: &mut dyn Machine, graph: &'a Graph, arguments: Vec<Value>) -> Result<Vec<Value>> {
        // Inputs that have an initializer are given all or none.
        let all = arguments.len() == graph.inputs.len();
        let inputs: Vec<_> = if all { graph.inputs.iter().collect() } else { graph.required_inputs().collect() };
        for (input, value) in inputs.into_iter().zip(arguments) {
            let declaration = Declaration { declared: input.declared.as_ref(), is_output: false };
            let value = self.name(machine, &input.name, declaration, true, value)?;
            self.values.insert(&input.name, value);
        }
        graph.nodes.iter().try_for_each(|node| self.run(machine, node))?;
        Ok(graph.outputs.iter().map(|output| self.value(&output.name)).collect())
    }

    fn nodes_at(&self, positions: impl FnOnce(&Wiring) -> &[usize]) -> Vec<&Node> {
        let wiring = self.wiring.get_or_init(|| Wiring::of(self.graph));
        positions(wiring).iter().map(|position| &self.graph.nodes[*position]).collect()
    }

    fn value(&self, name: &str) -> Value {
        match (self.values.get(name), self.outer) {
            (Some(value), _) => value.clone(),
            (None, Some(outer)) => outer.value(name),
            (None, None) => Value::Absent,
        }
    }

    fn run(&mut self, machine: &mut dyn Machine, node: &'a Node) -> Result<()> {
        let inputs: Vec<_> = node.inputs.iter().map(|name| self.value(name)).collect();
        let outputs = machine.node(node, &inputs, &mut |machine| {
            if let Some(refusal) = self.refusal.as_ref().filter(|refusal| ptr::eq(node, &self.graph.nodes[refusal.top]))
            {
                report(machine, refusal)?;
            }
            let mut outputs = self.apply(machine, node, &inputs)?;
            let wanted = node.outputs.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1);
            ensure(outputs.len() >= wanted, || {
                format!("the operator has {} outputs here, not {wanted}", outputs.len())
            })?;
            outputs.resize(node.outputs.len(), Value::Absent);
            let named = |(name, value): (&String, Value)| {
                let declaration = self.declarations.get(name.as_str()).copied().unwrap_or_default();
                if name.is_empty() { Ok(value) } else { self.name(machine, name, declaration, false, value) }
            };
            node.outputs.iter().zip(outputs).map(named).collect()
        })?;
        self.values.extend(node.outputs.iter().map(String::as_str).zip(outputs).filter(|(name, _)| !name.is_empty()));
        Ok(())
    }

    /// Every declared type must be true, and so must the shapes of the model's results. Other shapes are only hints.
    fn name(
        &self,
        machine: &mut dyn Machine,
        name: &str,
        declaration: Declaration,
        is_input: bool,
        value: Value,
    ) -> Result<Value> {
        let Declaration { declared, is_output } = declaration;
        let mut shape = None;
        if let (Some(Type::Tensor { dtype, shape: dims }), Value::Tensor(tensor)) = (declared, &value) {
            shape = dims.as_deref();
            if let Some(dtype) = dtype.filter(|dtype| *dtype != tensor.dtype) {
                machine.check_declaration(Cond::FALSE, &|| {
                    format!("`{name}` is declared as {dtype}, but is {}", tensor.dtype)
                });
            }
            if let Some(dims) = shape.filter(|_| is_output && self.is_top_level()) {
                machine.check_declaration(agrees(dims, tensor), &|| {
                    format!("`{name}` is declared with shape {}, but has shape {:?}", listed(dims), tensor.shape)
                });
            }
        }
        machine.named(&Naming { graph: self.graph, name, shape, is_input, is_output }, value)
    }

    fn is_top_level(&self) -> bool {
        self.outer.is_none() && self.call.is_none()
    }

    fn require_kernel(&self, machine: &mut dyn Machine, node: &Node, opset: i64, values: [&[Value]; 2]) -> Result<()> {
        let in_function = || kernels::lack_in_function(node, *self.model.opsets.get("")?, values[0]);
        match kernels::lack(node, opset, values[0], values[1]).or_else(in_function) {
            None => machine.require(Rule::Runtime, Cond::TRUE, &String::new),
            Some(lack) if self.is_top_level() && !self.lacking.borrow_mut().insert(lack.clone()) => Ok(()),
            Some(lack) if kernels::may_be_inlined(node, values[0]) => {
                machine.presume(Rule::Runtime, Cond::FALSE, &|| format!("{lack}, and may not run its function either"))
            }
            Some(lack) => machine.require(Rule::Runtime, Cond::FALSE, &|| lack.clone()),
        }
    }

    fn apply(&self, machine: &mut dyn Machine, node: &'a Node, values: &[Value]) -> Result<Vec<Value>> {
        let is_called =
            |f: &&Function| f.name == node.op_type && f.domain == node.domain && f.overload == node.overload;
        if let Some(function) = self.model.functions.iter().find(is_called) {
            let call = Some(Call { function, node, scope: self });
            let scope = Scope::new(machine, self.model, &function.opsets, &function.body, None, call)?;
            return scope.run_all(machine, &function.body, values.to_vec());
        }
        let domain = if node.domain.is_empty() { "ai.onnx" } else { &node.domain };
        let Some(operator) = registry::find(&node.domain, &node.op_type) else {
            return unsupported(format!("the operator {} of domain {domain} is not known", node.op_type));
        };
        let (newest, on_onnxruntime) = (operator.domain.newest, machine.target().runtime == Runtime::OnnxRuntime);
        match self.opsets.get(&node.domain).or(self.model.opsets.get(&node.domain)).copied() {
            None if on_onnxruntime => {
                unsupported(format!("the model imports no opset of domain {domain}, so ONNX Runtime takes its newest"))
            }
            None => invalid(format!("the model imports no opset of domain {domain}")),
            Some(opset) if opset > newest => {
                unsupported(format!("opset {opset} of {domain} is newer than {newest}, the newest that is known"))
            }
            Some(opset) if opset < operator.since => unsupported(format!(
                "{} came with opset {}, but the model imports {opset}",
                node.op_type, operator.since
            )),
            Some(opset) => {
                crate::signature::check(node, opset, values)?;
                let outputs = crate::optimiser::define(
                    &mut Cx { machine, node, opset, values, scope: self, unchecked: Cond::FALSE },
                    operator,
                )?;
                if on_onnxruntime {
                    self.require_kernel(machine, node, opset, [values, &outputs])?;
                }
                Ok(outputs)
            }
        }
    }
}

impl Surroundings for Scope<'_> {
    fn attribute<'s>(&'s self, node: &'s Node, name: &str) -> Option<&'s Attribute> {
        let Attribute::Reference(name) = node.attribute(name)? else { return node.attribute(name) };
        let call = self.call?;
        let default = || call.function.defaults.iter().find(|(key, _)| key == name).map(|(_, value)| value);
        call.scope.attribute(call.node, name).or_else(default)
    }

    fn readers(&self, name: &str) -> Vec<&Node> {
        self.nodes_at(|wiring| wiring.readers(name))
    }

    fn labelled(&self, label: &str) -> Vec<&Node> {
        self.nodes_at(|wiring| wiring.labelled(label))
    }

    fn returns(&self, name: &str) -> bool {
        self.declarations.get(name).is_some_and(|declaration| declaration.is_output)
    }

    fn call(&self, machine: &mut dyn Machine, graph: &Graph, arguments: Vec<Value>) -> Result<Vec<Value>> {
        let (given, taken) = (arguments.len(), graph.required_inputs().count());
        ensure(given == taken || given == graph.inputs.len(), || {
            format!("the subgraph takes {taken} inputs, not {given}")
        })?;
        Scope::new(machine, self.model, self.opsets, graph, Some(self), self.call)?.run_all(machine, graph, arguments)
    }
}

fn report(machine: &mut dyn Machine, Refusal { is_certain, message, .. }: &Refusal) -> Result<()> {
    match is_certain {
        true => machine.require(Rule::Runtime, Cond::FALSE, &|| message.clone()),
        false if machine.is_analysis() => machine.presume(Rule::Runtime, Cond::FALSE, &|| message.clone()),
        false => Ok(()),
    }
}

/// Defines a constant. A sparse one becomes a scatter, so that nothing of its full size is allocated for the analysis.
pub fn constant(machine: &mut dyn Machine, constant: &Constant) -> Result<Tensor> {
    let sizes = |shape: &[usize]| shape.iter().map(|dim| Size::from(*dim)).collect::<Vec<_>>();
    let mut dense =
        |array: &Array| machine.define(array.dtype(), sizes(array.shape()), Definition::Constant(array.clone()));
    let (shape, values, positions) = match constant {
        Constant::Dense(array) => return dense(array),
        Constant::Sparse { shape, values, positions } => (sizes(shape), dense(values)?, dense(positions)?),
    };
    let (dtype, count): (DType, _) = (values.dtype, Size::product(&shape));
    let base = machine.define(dtype, vec![count.clone()], Definition::Map(Expr::number(dtype, 0.0)))?;
    let index = Index::new(1);
    let (lookup, position) = index.bind(positions.at(&index), &count, LookupMode::Strict);
    let scatter = Scatter {
        base,
        extents: values.shape.to_vec(),
        lookups: vec![lookup],
        guard: Cond::TRUE,
        at: vec![position],
        value: values.at(&index),
        combine: None,
        unordered: false,
    };
    let flat = machine.define(dtype, vec![count], Definition::Scatter(Box::new(scatter)))?;
    machine.define(dtype, shape, Definition::Reshape(flat))
}
