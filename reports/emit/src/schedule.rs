//! Which steps run, and where each tensor lies.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use tensorproof_domains::size::{Size, Symbol};
use tensorproof_ir::DType;
use tensorproof_ir::stage::{Definition, Index, Plan, Step, Tensor, TensorId};
use tensorproof_loops::arena::{self, Request, Reuse};
use tensorproof_loops::nest::Nest;
use tensorproof_loops::stages::{Measure, Search};

use crate::sizes::{Dims, UNMEASURED};
use crate::syntax::{Identifiers, c_type};
use crate::{Job, Refusal, Result};

pub struct Schedule {
    /// The work that an output needs, in order, then a copy for each output that no step writes directly.
    pub calls: Vec<Call>,
    /// The sizes that are known at the start, and at the end.
    pub entry: Rc<Dims>,
    pub exit: Rc<Dims>,
    /// A C expression for the first element of each tensor that a call reads or writes.
    pub pointers: BTreeMap<TensorId, String>,
    pub inputs: Vec<Port>,
    pub outputs: Vec<Port>,
    /// C lets memory be read as one type only, so each type has its own weights and arena.
    pub weights: BTreeMap<DType, Pool>,
    pub arenas: BTreeMap<DType, Arena>,
}

pub struct Call {
    pub work: Work,
    /// The sizes that are known by then.
    pub dims: Rc<Dims>,
}

pub enum Work {
    Stage(Step),
    Search(TensorId, Search),
    /// Takes a size from data, and ends the run unless the tests, which are C, pass.
    Measure(Symbol, Measure, Vec<String>),
}

pub struct Port {
    pub name: String,
    pub dtype: DType,
    pub shape: Vec<Size>,
    /// The most elements that it has.
    pub most: u64,
    /// The array that takes its shape, if that depends on data.
    pub shape_name: Option<String>,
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
    pub fn of(job: &Job, plan: &Plan) -> Result<Self> {
        let (entry, owners, mut identifiers) = (Rc::new(Dims::of(job)?), owners(plan), Identifiers::default());
        let (calls, pointers, inputs, outputs, weights, arenas) = Default::default();
        let mut schedule = Self { calls, exit: entry.clone(), entry, pointers, inputs, outputs, weights, arenas };
        for (name, id) in &plan.inputs {
            let port = Port::new(identifiers.fresh("in", name), &plan[*id].tensor, &schedule.entry)?;
            schedule.pointers.insert(owners[id.0], port.name.clone());
            schedule.inputs.push(port);
        }
        let needed = needed(job, plan);
        for step in plan.steps.iter().filter(|step| needed[step.tensor.id.0]) {
            schedule.admit(job, step).map_err(|refusal| refusal.at(plan, step.tensor.id))?;
        }
        let is_measured = |id: TensorId| {
            plan[id].tensor.shape.iter().flat_map(Size::symbols).any(|symbol| job.stages.measures.contains_key(&symbol))
        };
        for (position, (name, id)) in plan.outputs.iter().enumerate() {
            let (source, mut written) = (&plan[*id].tensor, owners[id.0]);
            let mut port = Port::new(identifiers.fresh("out", name), source, &schedule.exit)?;
            port.shape_name = is_measured(*id).then(|| identifiers.fresh("shape", name));
            // A buffer that the caller sizes by the dims may be too small for a tensor whose size is found at run time.
            let may_overrun = is_measured(written) && !is_measured(*id);
            if schedule.pointers.contains_key(&written) || is_inlined(&plan[written]) || may_overrun {
                written = TensorId(plan.steps.len() + position);
                let definition = Definition::Map(source.at(&Index::new(source.rank())));
                let tensor = Tensor { id: written, ..source.clone() };
                schedule.push(Work::Stage(Step { tensor, definition, node: None, contents: None }));
            }
            schedule.pointers.insert(written, port.name.clone());
            schedule.outputs.push(port);
        }
        schedule.plan_memory(job, plan, &owners)?;
        for (id, owner) in owners.iter().enumerate() {
            let pointer = schedule.pointers.get(owner).cloned();
            schedule.pointers.extend(pointer.map(|pointer| (TensorId(id), pointer)));
        }
        Ok(schedule)
    }

    /// Whether a run may end early, on a size that breaks its bounds.
    pub fn can_fail(&self) -> bool {
        self.calls.iter().any(Call::can_fail)
    }

    fn push(&mut self, work: Work) {
        self.calls.push(Call { work, dims: self.exit.clone() });
    }

    fn admit(&mut self, job: &Job, step: &Step) -> Result<()> {
        let Tensor { id, dtype, .. } = step.tensor;
        c_type(dtype)?;
        let measures = measures(job, step);
        for (symbol, measure) in &measures {
            if !self.exit.knows(symbol) {
                let (dims, name, tests) = self.exit.measuring(job, symbol)?;
                self.exit = Rc::new(dims);
                self.push(Work::Measure(name, *measure, tests));
            }
        }
        match (&step.definition, job.stages.searches.get(&id)) {
            (_, Some(search)) => self.push(Work::Search(id, *search)),
            (Definition::Constant(array), _) => {
                let new = || Pool { name: block_name(job, "weights", dtype), bytes: Vec::new() };
                let pool = self.weights.entry(dtype).or_insert_with(new);
                self.pointers.insert(id, offset(&pool.name, pool.elements(dtype)));
                pool.bytes.extend_from_slice(array.bytes());
            }
            (Definition::Map(_) | Definition::Scatter(_), _) => self.push(Work::Stage(step.clone())),
            (Definition::Reshape(of), _) if !measures.is_empty() => {
                let [before, after] = [of, &step.tensor].map(|tensor| self.exit.translate(&tensor.count()));
                if !self.exit.notation.facts.proves(&before.equals(after)) {
                    return Err(Refusal::new(UNMEASURED));
                }
            }
            (Definition::Reshape(_) | Definition::Lemma { .. }, _) => {}
            (Definition::Input(_), _) if self.pointers.contains_key(&id) => {}
            _ => return Err(Refusal::new("no fixed loop nest computes its result")),
        }
        Ok(())
    }

    fn plan_memory(&mut self, job: &Job, plan: &Plan, owners: &[TensorId]) -> Result<()> {
        let mut buffers = BTreeMap::<DType, BTreeMap<TensorId, Request>>::new();
        for (time, Call { work, dims }) in self.calls.iter().enumerate() {
            for tensor in work.tensors(plan) {
                let owner = owners.get(tensor.id.0).copied().unwrap_or(tensor.id);
                let most = dims.most_elements(&tensor.shape).map_err(|refusal| refusal.at(plan, owner))?;
                if let Some(pointer) = self.pointers.get(&owner) {
                    let ports = self.outputs.iter_mut().filter(|port| port.name == *pointer);
                    ports.for_each(|port| port.most = port.most.max(most));
                } else if !is_inlined(&plan[owner]) {
                    let bytes = most * (tensor.dtype.bits() as u64 / 8);
                    let new = Request { bytes, born: time, dies: time, reuse: Reuse::None };
                    let request = buffers.entry(tensor.dtype).or_default().entry(owner).or_insert(new);
                    (request.bytes, request.dies) = (request.bytes.max(bytes), time);
                }
            }
        }
        for (dtype, buffers) in buffers {
            let (ids, requests): (Vec<_>, Vec<_>) = buffers.into_iter().unzip();
            let layout = arena::plan(&requests).filter(|layout| arena::check(&requests, layout).is_ok());
            let layout = layout.ok_or_else(|| Refusal::new("the arena does not fit in the address space"))?;
            let (name, width) = (block_name(job, "arena", dtype), dtype.bits() as u64 / 8);
            self.pointers.extend(ids.into_iter().zip(layout.offsets.iter().map(|bytes| offset(&name, bytes / width))));
            self.arenas.insert(dtype, Arena { name, elements: layout.total / width });
        }
        Ok(())
    }
}

impl Call {
    pub fn can_fail(&self) -> bool {
        matches!(self.work, Work::Measure(..))
    }
}

impl Work {
    /// Those that it reads or writes.
    pub fn tensors<'a>(&'a self, plan: &'a Plan) -> Vec<&'a Tensor> {
        match self {
            Self::Stage(step) => step.definition.operands().into_iter().chain([&step.tensor]).collect(),
            Self::Search(result, search) => vec![&plan[search.of()].tensor, &plan[*result].tensor],
            Self::Measure(_, measure, _) => vec![&plan[measure.of].tensor],
        }
    }
}

impl Port {
    fn new(name: String, tensor: &Tensor, dims: &Dims) -> Result<Self> {
        let most = dims.most_elements(&tensor.shape).map_err(|refusal| refusal.about(&name))?;
        Ok(Self { name, dtype: tensor.dtype, shape: dims.shape(&tensor.shape), most, shape_name: None })
    }
}

impl Pool {
    pub fn elements(&self, dtype: DType) -> u64 {
        (self.bytes.len() * 8 / dtype.bits()) as u64
    }
}

/// Whether its one element is written as a literal wherever it is loaded.
pub fn is_inlined(step: &Step) -> bool {
    matches!(&step.definition, Definition::Constant(array) if array.len() == 1)
}

/// A static array is seen by the linker, and so has the model's prefix.
fn block_name(job: &Job, role: &str, dtype: DType) -> String {
    format!("{}{role}_{dtype}", if job.is_static { "model_" } else { "" })
}

/// The sizes that a step takes from data.
fn measures(job: &Job, step: &Step) -> Vec<(Symbol, Measure)> {
    let known = &job.stages.measures;
    if known.is_empty() {
        return Vec::new();
    }
    let mut symbols: BTreeSet<_> = step.tensor.shape.iter().flat_map(Size::symbols).collect();
    symbols.extend(Nest::lower(step).into_iter().flat_map(|(nest, _)| nest.parameters()));
    symbols.into_iter().filter_map(|symbol| Some((symbol.clone(), *known.get(&symbol)?))).collect()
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
fn needed(job: &Job, plan: &Plan) -> Vec<bool> {
    let mut needed = vec![false; plan.steps.len()];
    plan.outputs.iter().for_each(|(_, id)| needed[id.0] = !is_inlined(&plan[*id]));
    for step in plan.steps.iter().rev() {
        if !needed[step.tensor.id.0] {
            continue;
        }
        match (&step.definition, job.stages.searches.get(&step.tensor.id)) {
            (_, Some(search)) => needed[search.of().0] = true,
            (Definition::Reshape(of) | Definition::Lemma { of, .. }, _) => needed[of.id.0] = true,
            (definition, _) => definition.operands().iter().for_each(|of| needed[of.id.0] |= !is_inlined(&plan[of.id])),
        }
        if let Definition::Scatter(scatter) = &step.definition {
            needed[scatter.base.id.0] = true;
        }
        measures(job, step).iter().for_each(|(_, measure)| needed[measure.of.0] = true);
    }
    needed
}

fn offset(base: &str, elements: u64) -> String {
    if elements == 0 { base.to_owned() } else { format!("{base} + {elements}") }
}
