//! Which steps run, and where each tensor lies.

use std::collections::BTreeMap;

use tensorproof_domains::size::Size;
use tensorproof_ir::DType;
use tensorproof_ir::stage::{Definition, Index, Plan, Step, Tensor, TensorId};
use tensorproof_loops::arena::{self, Request, Reuse};

use crate::sizes::Dims;
use crate::syntax::{Identifiers, c_type};
use crate::{Job, Refusal, Result};

#[derive(Default)]
pub struct Schedule {
    /// The steps that an output needs, in order, then a copy for each output that no step writes directly.
    pub calls: Vec<Step>,
    /// A C expression for the first element of each tensor that a call reads or writes.
    pub pointers: BTreeMap<TensorId, String>,
    pub inputs: Vec<Port>,
    pub outputs: Vec<Port>,
    /// C lets memory be read as one type only, so each type has its own weights and arena.
    pub weights: BTreeMap<DType, Pool>,
    pub arenas: BTreeMap<DType, Arena>,
}

pub struct Port {
    pub name: String,
    pub dtype: DType,
    pub shape: Vec<Size>,
}

pub struct Pool {
    pub name: String,
    pub bytes: Vec<u8>,
}

pub struct Arena {
    pub name: String,
    pub elements: u64,
}

impl Schedule {
    pub fn of(job: &Job, dims: &Dims) -> Result<Self> {
        let (plan, mut schedule, mut identifiers) = (job.plan, Self::default(), Identifiers::default());
        let owners = owners(plan);
        let mut port = |prefix: &str, name: &str, id: TensorId| {
            let Tensor { dtype, shape, .. } = &plan[id].tensor;
            Port { name: identifiers.fresh(prefix, name), dtype: *dtype, shape: dims.shape(shape) }
        };
        for (name, id) in &plan.inputs {
            let port = port("in", name, *id);
            schedule.pointers.insert(owners[id.0], port.name.clone());
            schedule.inputs.push(port);
        }
        let needed = needed(plan);
        for step in plan.steps.iter().filter(|step| needed[step.tensor.id.0]) {
            schedule.admit(step).map_err(|refusal| refusal.at(plan, step.tensor.id))?;
        }
        for (position, (name, id)) in plan.outputs.iter().enumerate() {
            let (port, mut written) = (port("out", name, *id), owners[id.0]);
            if schedule.pointers.contains_key(&written) || is_inlined(&plan[written]) {
                let source = &plan[*id].tensor;
                written = TensorId(plan.steps.len() + position);
                let definition = Definition::Map(source.at(&Index::new(source.rank())));
                schedule.calls.push(Step {
                    tensor: Tensor { id: written, ..source.clone() },
                    definition,
                    node: None,
                    contents: None,
                });
            }
            schedule.pointers.insert(written, port.name.clone());
            schedule.outputs.push(port);
        }
        schedule.plan_arenas(plan, &owners, dims)?;
        for (id, owner) in owners.iter().enumerate() {
            let pointer = schedule.pointers.get(owner).cloned();
            schedule.pointers.extend(pointer.map(|pointer| (TensorId(id), pointer)));
        }
        Ok(schedule)
    }

    fn admit(&mut self, step: &Step) -> Result<()> {
        let Tensor { id, dtype, .. } = step.tensor;
        c_type(dtype)?;
        match &step.definition {
            Definition::Constant(array) => {
                let pool = self
                    .weights
                    .entry(dtype)
                    .or_insert_with(|| Pool { name: format!("weights_{dtype}"), bytes: Vec::new() });
                self.pointers.insert(id, offset(&pool.name, (pool.bytes.len() * 8 / dtype.bits()) as u64));
                pool.bytes.extend_from_slice(array.bytes());
            }
            Definition::Map(_) | Definition::Scatter(_) => self.calls.push(step.clone()),
            Definition::Reshape(_) | Definition::Lemma { .. } => {}
            Definition::Input(_) if self.pointers.contains_key(&id) => {}
            _ => return Err(Refusal::new("no fixed loop nest computes its result")),
        }
        Ok(())
    }

    fn plan_arenas(&mut self, plan: &Plan, owners: &[TensorId], dims: &Dims) -> Result<()> {
        let mut buffers = BTreeMap::<DType, BTreeMap<TensorId, Request>>::new();
        for (time, step) in self.calls.iter().enumerate() {
            for tensor in step.definition.operands().into_iter().chain([&step.tensor]) {
                let owner = owners.get(tensor.id.0).copied().unwrap_or(tensor.id);
                if self.pointers.contains_key(&owner) || is_inlined(&plan[owner]) {
                    continue;
                }
                let count = Size::product(&dims.shape(&tensor.shape));
                let most = dims.notation.facts.bounds(&count).high().and_then(|most| u64::try_from(most).ok());
                let bytes = most.and_then(|most| most.checked_mul(tensor.dtype.bits() as u64 / 8));
                let cause =
                    if count.is_lost() { "the size of its result depends on data" } else { "its result is too large" };
                let bytes = bytes.ok_or_else(|| Refusal::new(cause).at(plan, owner))?;
                let new = Request { bytes, born: time, dies: time, reuse: Reuse::None };
                let request = buffers.entry(tensor.dtype).or_default().entry(owner).or_insert(new);
                (request.bytes, request.dies) = (request.bytes.max(bytes), time);
            }
        }
        for (dtype, buffers) in buffers {
            let (ids, requests): (Vec<_>, Vec<_>) = buffers.into_iter().unzip();
            let layout = arena::plan(&requests).filter(|layout| arena::check(&requests, layout).is_ok());
            let layout = layout.ok_or_else(|| Refusal::new("the arena does not fit in the address space"))?;
            let (name, width) = (format!("arena_{dtype}"), dtype.bits() as u64 / 8);
            self.pointers.extend(ids.into_iter().zip(layout.offsets.iter().map(|bytes| offset(&name, bytes / width))));
            self.arenas.insert(dtype, Arena { name, elements: layout.total / width });
        }
        Ok(())
    }
}

/// Whether its one element is written as a literal wherever it is loaded.
pub fn is_inlined(step: &Step) -> bool {
    matches!(&step.definition, Definition::Constant(array) if array.len() == 1)
}

/// For each tensor, the one whose memory it is.
fn owners(plan: &Plan) -> Vec<TensorId> {
    let mut owners = Vec::<TensorId>::with_capacity(plan.steps.len());
    for step in &plan.steps {
        owners.push(match &step.definition {
            Definition::Reshape(of) | Definition::Lemma { of, .. } => owners[of.id.0],
            _ => step.tensor.id,
        });
    }
    owners
}

/// The tensors that need memory for the outputs to be computed.
fn needed(plan: &Plan) -> Vec<bool> {
    let mut needed = vec![false; plan.steps.len()];
    plan.outputs.iter().for_each(|(_, id)| needed[id.0] = !is_inlined(&plan[*id]));
    for step in plan.steps.iter().rev() {
        if !needed[step.tensor.id.0] {
            continue;
        }
        match &step.definition {
            Definition::Reshape(of) | Definition::Lemma { of, .. } => needed[of.id.0] = true,
            definition => definition.operands().iter().for_each(|of| needed[of.id.0] |= !is_inlined(&plan[of.id])),
        }
        if let Definition::Scatter(scatter) = &step.definition {
            needed[scatter.base.id.0] = true;
        }
    }
    needed
}

fn offset(base: &str, elements: u64) -> String {
    if elements == 0 { base.to_owned() } else { format!("{base} + {elements}") }
}
