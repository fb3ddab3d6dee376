//! Cheap notes on how a step relates to earlier ones. They only say where to look, so a wrong one
//! costs precision or time, never soundness.

use tensorproof_domains::size::Size;
use tensorproof_ir::stage::{Binary, Definition, Expr, FoldOp, Kind, Step, Tensor, TensorId, axis_variable};

use crate::Values;

/// How many steps a chain is followed back.
const LONGEST_CHAIN: u8 = 24;

#[derive(Clone, Copy, Default)]
pub struct Links {
    /// The nearest tensor of which this one is an elementwise function, and the farthest.
    pub parent: Option<TensorId>,
    root: Option<TensorId>,
    /// The fold of one tensor from which alone this one is computed.
    pub statistic: Option<FoldOp>,
    /// How many steps back lies a tensor of whose rows some element is known.
    pub attained: Option<u8>,
}

impl Links {
    pub fn of(values: &Values, step: &Step, mut operands: Vec<&Tensor>) -> Self {
        let links = |tensor: &Tensor| values.entries[tensor.id.0].links;
        let further = |distance: u8| (distance < LONGEST_CHAIN).then_some(distance + 1);
        let expr = match &step.definition {
            Definition::Map(expr) => expr,
            Definition::Lemma { of, .. } => {
                return Self { parent: Some(of.id), root: Some(values.root(of.id)), ..links(of) };
            }
            Definition::Reshape(of) => return Self { parent: None, root: None, ..links(of) },
            Definition::Input(name) => {
                let spec = values.contract.inputs.get(name);
                return Self { attained: spec.and_then(|spec| spec.value.nonzero_along).map(|_| 0), ..Self::default() };
            }
            _ => return Self::default(),
        };
        let count = operands.len();
        // Beside a tensor that varies, a constant is only a parameter.
        let varies = |operand: &&Tensor| !values.entries[operand.id.0].constant;
        if operands.iter().any(varies) {
            operands.retain(varies);
        }
        let mut own_fold = None;
        expr.visit(&mut |part| {
            if let Kind::Fold(fold) = part.kind() {
                own_fold = Some(fold.op);
            }
        });
        if own_fold.is_some() {
            return Self { statistic: own_fold.filter(|_| count == 1), ..Self::default() };
        }
        let statistic = operands.iter().map(|operand| links(operand).statistic).reduce(|a, b| a.and(b)).flatten();
        let shifts = expr.contains(|part| matches!(part.kind(), Kind::Binary(Binary::Sub, ..)))
            && operands.iter().any(|operand| links(operand).statistic == Some(FoldOp::Max));
        let inherited = operands.iter().filter_map(|operand| further(links(operand).attained?)).min();
        let read = values.read_in_place(expr);
        let root = read
            .first()
            .map(|first| values.root(*first))
            .filter(|root| read.iter().all(|id| values.root(*id) == *root));
        let parent = root.and_then(|_| values.common_ancestor(&read));
        Self { parent, root: parent.and(root), statistic, attained: if shifts { Some(0) } else { inherited } }
    }
}

impl Values {
    /// A tensor that the expression depends on along two elementwise paths.
    pub(crate) fn shared_source(&self, expr: &Expr) -> Option<TensorId> {
        let read = self.read_in_place(expr);
        read.iter().find_map(|first| {
            let related: Vec<_> = read.iter().copied().filter(|id| self.root(*id) == self.root(*first)).collect();
            self.common_ancestor(&related).filter(|_| related.len() > 1)
        })
    }

    /// Whether the tensor is an elementwise function of the source, other than the source itself.
    pub(crate) fn descends_from(&self, id: TensorId, source: TensorId) -> bool {
        self.ancestors(id).skip(1).any(|ancestor| ancestor == source)
    }

    fn root(&self, id: TensorId) -> TensorId {
        self.entries[id.0].links.root.unwrap_or(id)
    }

    fn ancestors(&self, id: TensorId) -> impl Iterator<Item = TensorId> {
        std::iter::successors(Some(id), |id| self.entries[id.0].links.parent).take(LONGEST_CHAIN.into())
    }

    fn common_ancestor(&self, ids: &[TensorId]) -> Option<TensorId> {
        let is_common =
            |ancestor: &TensorId| ids[1..].iter().all(|id| self.ancestors(*id).any(|other| other == *ancestor));
        self.ancestors(*ids.first()?).find(is_common)
    }

    /// The tensor of each load that reads at the stage's own position, constants aside.
    fn read_in_place(&self, expr: &Expr) -> Vec<TensorId> {
        let mut read = Vec::new();
        expr.visit(&mut |part| {
            let Kind::Load(tensor, index) = part.kind() else { return };
            let is_own =
                |axis: usize| tensor.shape[axis] == Size::ONE || index[axis].as_symbol() == Some(&axis_variable(axis));
            if !self.entries[tensor.id.0].constant && (0..index.len()).all(is_own) {
                read.push(tensor.id);
            }
        });
        read
    }
}
