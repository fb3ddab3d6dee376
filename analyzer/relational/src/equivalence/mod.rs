//! Whether two models compute the same function over the reals, up to the rounding of constants that were folded.
//!
//! This is value numbering (Alpern, Wegman and Zadeck, 1988) on elements, for all positions and sizes at once. Each
//! tensor is brought into a [normal form](sum), and the functions in it are [numbered](functions) in one table for both
//! models. No rewrite of an optimiser is known by name: a fused operator has the stages of its parts, a change of
//! layout only changes the arguments of a call, and folded weights are compared as [tables](table).

mod algebra;
mod coefficient;
mod constants;
mod forms;
mod functions;
mod limits;
mod operations;
mod stage;
mod sum;
mod table;
mod variables;

use rustc_hash::FxHashSet;
use tensorproof_domains::size::{Facts, Size};
use tensorproof_ir::DType;
use tensorproof_ir::stage::{Definition, Kind, Step, TensorId};
use tensorproof_limits::Deadline;

use self::forms::Forms;
use self::functions::Functions;
use self::operations::Operations;
use self::sum::FunctionId;
use crate::Staged;

/// How much is multiplied out. Neither finds all that the other does.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Effort {
    /// Weights meet only the scales and biases that follow them.
    Plain,
    /// Consecutive linear layers merge, and a limit that the ranges show to be idle is dropped.
    Thorough,
}

/// The constants that matched only up to rounding.
#[derive(Clone, Copy, Default, PartialEq, Debug)]
pub struct Rounded {
    pub matches: usize,
    /// The largest difference, relative to the magnitudes that were folded.
    pub distance: f64,
}

impl Rounded {
    fn note(&mut self, distance: f64) {
        self.matches += usize::from(distance > 0.0);
        self.distance = self.distance.max(distance);
    }
}

/// The tensors of two models, numbered together. The models' inputs correspond by name.
pub struct Numbering<'a> {
    facts: &'a Facts,
    forms: [Forms<'a>; 2],
    functions: Functions,
    /// How many near misses were among the first model's own functions.
    own_misses: usize,
}

impl<'a> Numbering<'a> {
    /// What it finds holds in the runs that meet the facts, and that both models complete. `None` if the deadline passes.
    pub fn new(models: [Staged<'a>; 2], facts: &'a Facts, effort: Effort, deadline: &Deadline) -> Option<Self> {
        let (mut functions, mut operations) = (Functions::new(deadline), Operations::default());
        let working_types = working_types(models);
        let how = (effort, &working_types[..]);
        let first = Forms::new(models[0], facts, how, (&mut functions, &mut operations), stage::normalise, deadline)?;
        let own_misses = functions.near_misses.len();
        let second = Forms::new(models[1], facts, how, (&mut functions, &mut operations), stage::normalise, deadline)?;
        Some(Self { facts, forms: [first, second], functions, own_misses })
    }

    /// Whether a tensor of the first model and one of the second have the same shape and elements. `false` means unknown.
    pub fn proves_equal(&mut self, a: TensorId, b: TensorId) -> bool {
        let [first, second] = &self.forms;
        let (ours, other) = (&first.staged.plan[a].tensor.shape, &second.staged.plan[b].tensor.shape);
        let common = |(ours, other): (&Size, &Size)| {
            let is_known = first.staged.is_over_dims(ours) && second.staged.is_over_dims(other);
            if is_known && self.facts.proves(&ours.equals(other)) { ours } else { other }.clone()
        };
        let common: Vec<_> = ours.iter().zip(&**other).map(common).collect();
        let number = first.whole(a, ours, &mut self.functions);
        ours.len() == other.len() && number.is_some() && number == second.whole(b, &common, &mut self.functions)
    }

    /// A number that the other model has too only if it does the same work on the same values, and so stops in the same
    /// runs. The work is that of a stage or, where stages do not spell it out, of the top-level node at that position.
    pub fn number_of_work(&mut self, side: usize, top: usize, stage: Option<TensorId>) -> Option<usize> {
        let forms = &self.forms[side];
        let id = forms.opaque_result(top).unwrap_or(stage)?;
        forms.whole(id, &forms.staged.plan[id].tensor.shape, &mut self.functions).map(|function| function.0)
    }

    pub fn rounded(&self) -> Rounded {
        self.functions.rounded
    }

    /// Positions in constants, one number for each axis, at which the second model differs from what it resembles.
    pub fn near_misses(&self) -> &[Vec<i128>] {
        &self.functions.near_misses[self.own_misses..]
    }

    /// For each model, the first result of a top-level node from which on nothing has an equal in the other, on the
    /// way to these tensors. Earlier results without one are those that a fusion has hidden.
    pub fn first_apart(&mut self, goals: [&[TensorId]; 2]) -> [Option<TensorId>; 2] {
        let numbers = self.forms.each_ref().map(|forms| {
            let plan = forms.staged.plan;
            let results = plan.nodes.iter().filter(|node| node.holder.is_none()).flat_map(|node| &node.outputs);
            let tensors = plan.inputs.iter().map(|(_, id)| id).chain(results).copied();
            // Weights and computed shapes differ only where they are used.
            let varying = tensors.filter(|id| !forms.is_constant(*id) && plan[*id].contents.is_none());
            varying.map(|id| (id, forms.whole(id, &plan[id].tensor.shape, &mut self.functions))).collect::<Vec<_>>()
        });
        [0, 1].map(|side| {
            let theirs: FxHashSet<FunctionId> = numbers[1 - side].iter().filter_map(|(_, number)| *number).collect();
            let has_equal = |(_, number): &&(TensorId, Option<FunctionId>)| {
                number.is_some_and(|function| theirs.contains(&function))
            };
            let staged = self.forms[side].staged;
            let settled = staged.ancestors(numbers[side].iter().filter(has_equal).map(|(id, _)| *id));
            let needed = staged.ancestors(goals[side].iter().copied());
            let results = numbers[side].iter().map(|(id, _)| *id).filter(|id| staged.plan[*id].node.is_some());
            let apart: Vec<_> = results.filter(|id| needed[id.0] && !settled[id.0]).collect();
            // What only moves elements or converts them is seldom the cause.
            apart.iter().find(|id| !is_a_move(&staged.plan[**id].definition)).or(apart.first()).copied()
        })
    }
}

/// The 16-bit types that the first model computes in, and the second less often. A runtime wraps such stages in
/// conversions at will. Where the second model narrows more than the first, its conversions are what is in question.
fn working_types(models: [Staged; 2]) -> Vec<DType> {
    let computes_in = |dtype: &DType| {
        let [first, second] = models.map(|model| {
            let computes = |step: &&Step| match &step.definition {
                Definition::Map(expr) => !matches!(expr.kind(), Kind::Load(..) | Kind::Cast(..) | Kind::Lookup(..)),
                _ => false,
            };
            model.plan.steps.iter().filter(|step| step.tensor.dtype == *dtype).filter(computes).count()
        });
        second < first
    };
    [DType::F16, DType::BF16].into_iter().filter(computes_in).collect()
}

fn is_a_move(definition: &Definition) -> bool {
    match definition {
        Definition::Map(expr) => match expr.kind() {
            Kind::Cast(_, of) => !of.dtype.is_float() && matches!(of.kind(), Kind::Load(..)),
            kind => matches!(kind, Kind::Load(..)),
        },
        other => matches!(other, Definition::Reshape(_)),
    }
}
