//! Brings every tensor of one model into normal form.

use rustc_hash::FxHashMap;
use tensorproof_domains::size::{Atom, Facts, Size, Symbol};
use tensorproof_ir::DType;
use tensorproof_ir::stage::{Definition, PlanNode, Step, Tensor, TensorId};
use tensorproof_limits::Deadline;

use super::Effort;
use super::algebra::unless_real;
use super::functions::{Functions, Head};
use super::operations::Operations;
use super::sum::{Call, FunctionId, Sum, Term};
use crate::Staged;
use crate::indices::{Formula, Indices};
use crate::scope::{Scope, axes_of, identity_index};
use crate::staged::{Stretch, each_size};

/// A tensor with more terms, or a coefficient with more parts, becomes a function, so that time stays linear in depth.
const MOST_TERMS: usize = 48;
const MOST_PARTS: usize = 256;
/// So does one with an index that names its variables more often, as after windows are cut out, shifted and merged.
const MOST_USES: usize = 8;

/// Gives the normal form of one step, from those before it and the formula of its elements if it has one.
pub type Normalise = fn(&Forms, &mut Functions, &Step, Option<&Formula>, &Scope) -> Sum;

/// The normal forms of one model's tensors.
pub struct Forms<'a> {
    pub staged: Staged<'a>,
    facts: &'a Facts,
    pub effort: Effort,
    /// The 16-bit types to which a conversion counts as any other rounding.
    pub working_types: Vec<DType>,
    pub indices: Indices<'a>,
    /// Over each tensor's axis variables. The inner stages of an opaque node have none.
    sums: FxHashMap<TensorId, Sum>,
    /// The entry of each constant tensor among the constants of both models.
    entries: FxHashMap<TensorId, Tensor>,
    /// For the position of each opaque node, a result that it makes itself, if there is one.
    opaque: FxHashMap<usize, Option<TensorId>>,
}

impl<'a> Forms<'a> {
    /// `None` if the deadline passes.
    pub fn new(
        staged: Staged<'a>,
        facts: &'a Facts,
        (effort, working_types): (Effort, &[DType]),
        (functions, operations): (&mut Functions, &mut Operations<'a>),
        normalise: Normalise,
        deadline: &Deadline,
    ) -> Option<Self> {
        let (sums, entries, opaque) = Default::default();
        let mut forms = Self {
            staged,
            facts,
            effort,
            working_types: working_types.to_vec(),
            indices: Indices::new(staged),
            sums,
            entries,
            opaque,
        };
        for stretch in staged.stretches() {
            (!deadline.has_passed()).then_some(())?;
            match stretch {
                Stretch::Spelt(step) => forms.add_step(step, functions, normalise),
                Stretch::Opaque(node) => forms.add_opaque(node, functions, operations),
            }
        }
        Some(forms)
    }

    pub fn sum(&self, id: TensorId) -> Option<&Sum> {
        self.sums.get(&id)
    }

    pub fn entry(&self, id: TensorId) -> Option<&Tensor> {
        self.entries.get(&id)
    }

    pub fn is_constant(&self, id: TensorId) -> bool {
        self.entries.contains_key(&id)
    }

    pub fn opaque_result(&self, top: usize) -> Option<Option<TensorId>> {
        self.opaque.get(&top).copied()
    }

    /// The number of a whole tensor, taken to have that shape.
    pub fn whole(&self, id: TensorId, shape: &[Size], functions: &mut Functions) -> Option<FunctionId> {
        // The number of an opaque result already tells its shape, and a size that depends on data has no common name.
        let known = |dim: &Size| if self.staged.is_over_dims(dim) { dim.clone() } else { Size::named("") };
        let axes = axes_of(&shape.iter().map(known).collect::<Vec<_>>());
        let (sum, scope) = (self.sums.get(&id)?, Scope::of_shape(self.facts, &[]));
        Some(functions.apply(Head::Tensor, &axes, std::slice::from_ref(sum), &scope).monomial.factors[0].function)
    }

    fn add_step(&mut self, step: &Step, functions: &mut Functions, normalise: Normalise) {
        let tensor = &step.tensor;
        let scope = Scope::of_shape(self.facts, &tensor.shape);
        let is_constant = self.is_computable(step);
        let formula = if is_constant {
            let entry = functions.constants.add(tensor, &step.definition, &|id| self.entries[&id].clone());
            let array = tensor.dtype.is_integer().then(|| functions.constants.at_hand(&entry)).flatten();
            self.entries.insert(tensor.id, entry);
            array.and_then(|array| self.indices.derive_from(tensor.id, &array))
        } else {
            self.indices.derive(step, &scope)
        };
        let formula = formula.cloned();
        let sum = normalise(self, functions, step, formula.as_ref(), &scope);
        let is_long =
            sum.terms().len() > MOST_TERMS || sum.terms().iter().any(|term| term.coefficient.parts() > MOST_PARTS);
        let sum = if sum.positions().any(|position| loop_uses(position) > MOST_USES) {
            let whole =
                functions.apply(Head::Tensor, &axes_of(&tensor.shape), &[sum], &Scope::of_shape(self.facts, &[]));
            Term::from(Call { function: whole.monomial.factors[0].function, arguments: scope.position() }).into()
        } else if is_long {
            functions.apply(Head::Identity, &[], &[sum], &scope).into()
        } else {
            sum
        };
        self.sums.insert(tensor.id, sum);
    }

    /// Whether the step has a fixed shape, and reads only constants at fixed positions.
    fn is_computable(&self, step: &Step) -> bool {
        let mut fixed = matches!(
            step.definition,
            Definition::Constant(_) | Definition::Map(_) | Definition::Reshape(_) | Definition::Lemma { .. }
        ) && step.tensor.fixed_shape().is_some()
            && step.definition.operands().iter().all(|operand| self.is_constant(operand.id));
        for expr in step.definition.expressions() {
            each_size(expr, &mut |size| fixed = fixed && size.symbols().iter().all(|symbol| symbol.name().is_none()));
        }
        fixed
    }

    fn add_opaque(&mut self, node: &PlanNode, functions: &mut Functions, operations: &mut Operations<'a>) {
        let plan = self.staged.plan;
        let known = operations.number(self.staged, node).and_then(|(operation, reads)| {
            let operands = reads.into_iter().map(|id| {
                Some((unless_real(plan[id].tensor.dtype), self.whole(id, &plan[id].tensor.shape, functions)?))
            });
            Some((operation, operands.collect::<Option<Vec<_>>>()?))
        });
        self.opaque.insert(node.top, node.outputs.iter().copied().find(|id| node.steps.contains(&id.0)));
        for (position, id) in node.outputs.iter().enumerate().filter(|(_, id)| node.steps.contains(&id.0)) {
            let rank = plan[*id].tensor.rank();
            let term = match known.clone() {
                Some((operation, operands)) => {
                    functions.leaf(Head::Output { operation, operands, position }, identity_index(rank))
                }
                None => functions.unique(&Scope::of_shape(self.facts, &vec![Size::named(""); rank])),
            };
            self.sums.insert(*id, term.into());
        }
    }
}

fn loop_uses(position: &Size) -> usize {
    let mut uses = 0;
    position.visit(&mut |atom| uses += usize::from(matches!(atom, Atom::Symbol(Symbol::Loop(_)))));
    uses
}
