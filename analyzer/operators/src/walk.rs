//! Runs a graph's nodes on a machine, through subgraphs and model-local functions.

use rustc_hash::FxHashMap;
use tensorproof_domains::size::{Cond, Size};
use tensorproof_ir::graph::{Attribute, Constant, Dim, Function, Graph, Model, Node, Opsets, Type, ValueInfo};
use tensorproof_ir::stage::{Definition, Expr, Index, LookupMode, Scatter, Tensor};
use tensorproof_ir::{Array, DType};

use crate::context::Surroundings;
use crate::machine::{ensure, invalid, unsupported};
use crate::{Cx, Machine, Result, Value, registry};

/// The top-level graph, run one node at a time so that the caller can skip nodes and drop values.
pub struct Walk<'a>(Scope<'a>);

impl<'a> Walk<'a> {
    /// Defines the initializers. Binding an input of the same name then replaces one.
    pub fn new(machine: &mut dyn Machine, model: &'a Model) -> Result<Self> {
        Scope::new(machine, model, &model.opsets, &model.graph, None, None).map(Self)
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
    nodes: &'a [Node],
    values: FxHashMap<&'a str, Value>,
    declarations: FxHashMap<&'a str, Vec<&'a Type>>,
    /// The scope around a subgraph. A function's body has none.
    outer: Option<&'a Scope<'a>>,
    call: Option<Call<'a>>,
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
        let mut scope = Self {
            model,
            opsets,
            nodes: &graph.nodes,
            values: FxHashMap::default(),
            declarations: FxHashMap::default(),
            outer,
            call,
        };
        for (name, value) in &graph.initializers {
            scope.values.insert(name, Value::Tensor(constant(machine, value)?));
        }
        for ValueInfo { name, declared, .. } in graph.value_info.iter().chain(&graph.outputs) {
            scope.declarations.entry(name).or_default().extend(declared);
        }
        Ok(scope)
    }

    fn run_all(mut self, machine: &mut dyn Machine, graph: &'a Graph, arguments: Vec<Value>) -> Result<Vec<Value>> {
        // Inputs that have an initializer are given all or none.
        let all = arguments.len() == graph.inputs.len();
        let inputs: Vec<_> = if all { graph.inputs.iter().collect() } else { graph.required_inputs().collect() };
        self.values.extend(inputs.into_iter().map(|input| input.name.as_str()).zip(arguments));
        graph.nodes.iter().try_for_each(|node| self.run(machine, node))?;
        Ok(graph.outputs.iter().map(|output| self.value(&output.name)).collect())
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
            let mut outputs = self.apply(machine, node, &inputs)?;
            let wanted = node.outputs.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1);
            ensure(outputs.len() >= wanted, || {
                format!("the operator has {} outputs here, not {wanted}", outputs.len())
            })?;
            outputs.resize(node.outputs.len(), Value::Absent);
            for (name, value) in node.outputs.iter().zip(&outputs) {
                for declared in self.declarations.get(name.as_str()).into_iter().flatten() {
                    check_declaration(machine, name, declared, value);
                }
            }
            Ok(outputs)
        })?;
        self.values.extend(node.outputs.iter().map(String::as_str).zip(outputs).filter(|(name, _)| !name.is_empty()));
        Ok(())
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
        let newest = operator.domain.newest;
        match self.opsets.get(&node.domain).or(self.model.opsets.get(&node.domain)).copied() {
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
                crate::optimiser::define(&mut Cx { machine, node, opset, values, scope: self }, operator)
            }
        }
    }
}

impl Surroundings for Scope<'_> {
    fn attribute<'s>(&'s self, node: &'s Node, name: &str) -> Option<&'s Attribute> {
        let Attribute::Reference(name) = node.attribute(name)? else { return node.attribute(name) };
        let call = self.call?;
        let default = || call.function.defaults.iter().find(|(own, _)| own == name).map(|(_, value)| value);
        call.scope.attribute(call.node, name).or_else(default)
    }

    fn nodes(&self) -> &[Node] {
        self.nodes
    }

    fn call(&self, machine: &mut dyn Machine, graph: &Graph, arguments: Vec<Value>) -> Result<Vec<Value>> {
        let (given, taken) = (arguments.len(), graph.required_inputs().count());
        ensure(given == taken || given == graph.inputs.len(), || {
            format!("the subgraph takes {taken} inputs, not {given}")
        })?;
        Scope::new(machine, self.model, self.opsets, graph, Some(self), self.call)?.run_all(machine, graph, arguments)
    }
}

/// Ranks, types and fixed sizes must be true. A name declared for a computed dim is only a label.
fn check_declaration(machine: &mut dyn Machine, name: &str, declared: &Type, value: &Value) {
    let (Type::Tensor { dtype, shape }, Value::Tensor(tensor)) = (declared, value) else { return };
    if let Some(dtype) = dtype.filter(|dtype| *dtype != tensor.dtype) {
        machine.check_declaration(Cond::FALSE, &|| format!("`{name}` is declared as {dtype}, but is {}", tensor.dtype));
    }
    let Some(dims) = shape else { return };
    let agree = |(dim, size): (&Dim, &Size)| if let Dim::Fixed(fixed) = dim { size.equals(*fixed) } else { Cond::TRUE };
    let cond = Cond::from(dims.len() == tensor.rank()) & Cond::all(dims.iter().zip(&*tensor.shape).map(agree));
    machine.check_declaration(cond, &|| {
        let text = |dim: &Dim| match dim {
            Dim::Fixed(size) => size.to_string(),
            Dim::Named(label) => label.clone(),
            Dim::Unnamed => "?".to_owned(),
        };
        let declared = dims.iter().map(text).collect::<Vec<_>>().join(", ");
        format!("`{name}` is declared with shape [{declared}], but has shape {:?}", tensor.shape)
    });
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
