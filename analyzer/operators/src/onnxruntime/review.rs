//! Holds what a model declares, and what ONNX Runtime believes because of it, against what the analysis finds.
//!
//! A false shape on an inner tensor does no harm by itself. It does where ONNX Runtime acts on it: by refusing a node
//! that reads it, by rewriting one, by allocating a branch's result ahead, or by giving two tensors one buffer.

use std::cell::OnceCell;

use rustc_hash::{FxHashMap, FxHashSet};
use tensorproof_domains::size::{Cond, Size};
use tensorproof_ir::Rule;
use tensorproof_ir::contract::Runtime;
use tensorproof_ir::graph::{Dim, Graph, Model, Node, ValueInfo};
use tensorproof_ir::stage::{Tensor, TensorId};

use super::inference::{Inference, identity, merges_branches};
use crate::declaration::{agrees, listed};
use crate::machine::{Machine, Naming, Remark, Result, Value};
use crate::registry;
use crate::wiring::Wiring;

const ADVICE: &str = "correct the declared shapes of the inner tensors, or delete them";

/// Follows one analysis, which tells it of each node and each name.
pub struct Review<'a> {
    model: &'a Model,
    /// Made only if a branch is not analysed or a declaration may be false, which is rare.
    inference: OnceCell<Inference>,
    wiring: OnceCell<Wiring>,
    /// The graphs of the model that have run, each in its latest run.
    frames: FxHashMap<usize, Frame>,
    /// The nodes of subgraphs that have been analysed.
    analysed: FxHashSet<usize>,
    /// The bodies of loops, whose results ONNX Runtime takes as they come.
    bodies: FxHashSet<usize>,
    /// Whether a declaration may be false.
    is_suspicious: bool,
    /// For each tensor of which ONNX Runtime believes a false size: what it believes.
    misjudged: FxHashMap<TensorId, String>,
    /// One finding at the top level stands for all, since one edit repairs them.
    is_reported: bool,
}

#[derive(Default)]
struct Frame {
    /// The first name that a run of the graph defines.
    first: String,
    /// The size that each dim's name first stood for.
    dims: FxHashMap<String, Size>,
    /// The tensors that have not been compared with what is believed of them.
    waiting: Vec<Inner>,
    /// The first tensor of each element size and believed shape. The others may get its buffer.
    buffers: FxHashMap<(usize, String), (String, Tensor)>,
}

/// A tensor that a node computes, or that a subgraph takes.
struct Inner {
    name: String,
    tensor: Tensor,
    declared: Option<Vec<Dim>>,
    /// Whether its buffer may be another tensor's, and whether it is allocated before its node runs.
    is_pooled: bool,
    is_preallocated: bool,
}

impl<'a> Review<'a> {
    pub fn new(model: &'a Model) -> Self {
        let (frames, analysed, bodies, misjudged) = Default::default();
        let (inference, wiring) = Default::default();
        Self { model, inference, wiring, frames, analysed, bodies, is_suspicious: false, misjudged, is_reported: false }
    }

    pub fn before(&mut self, node: &Node, is_nested: bool) {
        if is_nested {
            self.analysed.insert(identity(node));
        }
        if node.op_type == "Loop" {
            self.bodies.extend(node.subgraphs().map(identity));
        }
    }

    /// For a node that has run, and is still the machine's current one.
    pub fn after(&mut self, machine: &mut dyn Machine, node: &Node, inputs: &[Value], is_nested: bool) -> Result<()> {
        if machine.target().runtime != Runtime::OnnxRuntime {
            return Ok(());
        }
        if let Some(message) = node.subgraphs().find_map(|graph| self.unanalysed_refusal(graph)) {
            machine.presume(Rule::Runtime, Cond::FALSE, &|| message.clone())?;
        }
        if node.op_type == "If"
            && merges_branches(self.model)
            && let Some(cause) = self.inference().refusal(node)
        {
            machine.presume(Rule::Runtime, Cond::FALSE, &|| {
                format!("ONNX Runtime may not load an If before opset 11 where {cause}")
            })?;
        }
        if node.op_type == "Scan"
            && let Some(name) = node.subgraphs().find_map(|body| self.output_without_rank(body))
        {
            machine.presume(Rule::Runtime, Cond::FALSE, &|| {
                format!("ONNX Runtime runs a Scan only if it can infer the rank of `{name}`: declare its shape")
            })?;
        }
        let Some(belief) = inputs.iter().flat_map(Value::tensors).find_map(|input| self.misjudged.get(&input.id))
        else {
            return Ok(());
        };
        let harm = match self.inference().refusal(node) {
            Some(cause) => format!("may refuse this node, since {cause}"),
            None if !is_blind_to_shapes(node, inputs) => "may rewrite this node for that shape".into(),
            None => return Ok(()),
        };
        self.report(machine, format!("{belief}, and {harm}"), is_nested)
    }

    pub fn named(&mut self, machine: &mut dyn Machine, naming: &Naming, value: &Value) -> Result<()> {
        let (graph, is_nested) = (identity(naming.graph), identity(naming.graph) != identity(&self.model.graph));
        let Value::Tensor(tensor) = value else { return Ok(()) };
        // The shape of a result of the model is an obligation, and it matters here only to the nodes that read it.
        let is_result = naming.is_output && !is_nested;
        let model = self.model;
        let frame = self.frames.entry(graph).or_default();
        if frame.first.is_empty() || frame.first == naming.name {
            *frame = Frame { first: naming.name.to_owned(), dims: input_dims(&model.graph), ..Frame::default() };
        }
        if let Some(dims) = naming.shape.filter(|_| !self.is_suspicious) {
            let is_true = machine.proves(&agrees(dims, tensor));
            if !is_true && !is_result {
                let (name, declared) = (naming.name, listed(dims));
                let note = format!("`{name}` is declared with shape {declared}, but has shape {:?}", tensor.shape);
                machine.remark(Remark::Note(note));
            }
            let is_read = || !self.wiring.get_or_init(|| Wiring::of(&model.graph)).readers(naming.name).is_empty();
            self.is_suspicious = !(is_true && frame.keeps_names(machine, dims, tensor)) && (!is_result || is_read());
        }
        if machine.target().runtime != Runtime::OnnxRuntime {
            return Ok(());
        }
        frame.waiting.push(Inner {
            name: naming.name.to_owned(),
            tensor: tensor.clone(),
            declared: naming.shape.map(<[_]>::to_vec),
            is_pooled: !naming.is_output && !naming.is_input,
            is_preallocated: naming.is_output && is_nested && !self.bodies.contains(&graph),
        });
        if !self.is_suspicious {
            return Ok(());
        }
        for inner in std::mem::take(&mut frame.waiting) {
            if let Some(harm) = self.compare(machine, graph, inner) {
                self.report(machine, harm, is_nested)?;
            }
        }
        Ok(())
    }

    /// What may go wrong at once because of what is believed of the tensor.
    fn compare(&mut self, machine: &mut dyn Machine, graph: usize, inner: Inner) -> Option<String> {
        let Inner { name, tensor, declared, .. } = &inner;
        let dims = self.inference().shape(graph, name, declared.as_deref())?.to_vec();
        let belief =
            || format!("ONNX Runtime believes that `{name}` has shape {}, not {:?}", listed(&dims), tensor.shape);
        if !machine.proves(&agrees(&dims, tensor)) {
            self.misjudged.insert(tensor.id, belief());
            if inner.is_preallocated {
                return Some(format!("{}, and may allocate it so", belief()));
            }
        }
        if !inner.is_pooled || dims.contains(&Dim::Unnamed) {
            return None;
        }
        let key = (tensor.dtype.bits(), listed(&dims));
        let (other, first) = self.frames.get_mut(&graph)?.buffers.entry(key).or_insert((name.clone(), tensor.clone()));
        (!machine.proves(&first.count().equals(tensor.count()))).then(|| {
            format!(
                "ONNX Runtime believes that `{other}` and `{name}` both have shape {}, and may give them one buffer, \
                 but they have shapes {:?} and {:?}",
                listed(&dims),
                first.shape,
                tensor.shape
            )
        })
    }

    fn report(&mut self, machine: &mut dyn Machine, harm: String, is_nested: bool) -> Result<()> {
        if self.is_reported {
            return Ok(());
        }
        // What is found inside a loop's body may be rolled back.
        self.is_reported = !is_nested;
        machine.presume(Rule::Runtime, Cond::FALSE, &|| format!("{harm}: {ADVICE}"))
    }

    /// ONNX Runtime infers shapes and finds kernels in every branch, even one that no run takes.
    fn unanalysed_refusal(&self, graph: &Graph) -> Option<String> {
        graph.nodes.iter().filter(|node| !self.analysed.contains(&identity(*node))).find_map(|node| {
            let of_node = self.inference().refusal(node).map(|cause| {
                format!(
                    "no run gets to `{}`, but ONNX Runtime may refuse to load the model for it: {cause}",
                    node.label()
                )
            });
            of_node.or_else(|| node.subgraphs().find_map(|graph| self.unanalysed_refusal(graph)))
        })
    }

    fn output_without_rank<'g>(&self, body: &'g Graph) -> Option<&'g str> {
        let is_declared =
            |output: &&ValueInfo| output.declared.as_ref().and_then(|declared| declared.tensor()?.1).is_some();
        let mut names = body.outputs.iter().filter(|output| !is_declared(output)).map(|output| output.name.as_str());
        names.find(|name| self.inference().shape(identity(body), name, None).is_none())
    }

    fn inference(&self) -> &Inference {
        self.inference.get_or_init(|| Inference::of(self.model))
    }
}

impl Frame {
    /// Whether each name in the declaration stands for the size that it stood for before.
    fn keeps_names(&mut self, machine: &dyn Machine, dims: &[Dim], tensor: &Tensor) -> bool {
        dims.iter().zip(&*tensor.shape).all(|(dim, size)| {
            let Dim::Named(name) = dim else { return true };
            let first = self.dims.entry(name.clone()).or_insert_with(|| size.clone());
            first == size || machine.proves(&first.equals(size))
        })
    }
}

fn input_dims(graph: &Graph) -> FxHashMap<String, Size> {
    let dims = graph.inputs.iter().filter_map(|input| input.declared.as_ref()?.tensor()?.1).flatten();
    dims.filter_map(|dim| if let Dim::Named(name) = dim { Some((name.clone(), Size::named(name))) } else { None })
        .collect()
}

/// Whether no rewrite of ONNX Runtime's optimiser reads the believed sizes of the node's inputs, but those that its
/// weights fix. A Shape is folded to them, an Expand or Slice that seems idle is dropped, and a product of stacked
/// matrices is reshaped by them.
fn is_blind_to_shapes(node: &Node, inputs: &[Value]) -> bool {
    match node.op_type.as_str() {
        "Concat" | "DequantizeLinear" | "Dropout" | "Flatten" | "Gemm" | "Identity" | "QuantizeLinear" => true,
        "MatMul" => inputs.iter().flat_map(Value::tensors).all(|factor| factor.rank() <= 2),
        _ => matches!(registry::family(node), Some("elementwise" | "normalisation" | "reduction" | "windows")),
    }
}
