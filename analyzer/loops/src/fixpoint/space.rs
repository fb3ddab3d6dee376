//! The axes of a program's octagons.
//!
//! Each assigned variable is one. So is each expression over parameters that a variable is compared with,
//! taken whole, which lets an octagon state `i < (height + 1) // 2` or `i < rows * columns`.

use rustc_hash::{FxHashMap, FxHashSet};
use tensorproof_domains::Budget;
use tensorproof_domains::Interval;
use tensorproof_domains::size::{Facts, Size, Symbol, Term};
use tensorproof_ir::program::{LoopId, Program, Statement};

/// Further expressions of parameters are known by their range alone.
const PARAMETER_AXES: Budget = Budget::new(24, "sizes that the invariants of one loop nest relate");

pub(super) struct Space {
    /// The variables, then the expressions over parameters.
    pub axes: Vec<Size>,
    pub variables: Vec<Symbol>,
    pub facts: Facts,
    /// The loops that assign a variable which is read outside them.
    leaky: FxHashSet<LoopId>,
}

/// A size as a sum of axes, and what is left over.
pub(super) struct Linear {
    pub terms: Vec<(usize, i128)>,
    pub rest: Size,
}

impl Space {
    pub fn of(program: &Program, facts: &Facts) -> Self {
        let mut variables = Vec::new();
        program.visit(&mut |statement| match statement.assigned() {
            Some(variable) if !variables.contains(variable) => variables.push(variable.clone()),
            _ => {}
        });
        let axes = variables.iter().cloned().map(Size::from).collect();
        let mut space = Self { axes, variables, facts: facts.clone(), leaky: FxHashSet::default() };
        program.visit(&mut |statement| {
            for size in statement.sizes().into_iter().filter(|_| !matches!(statement, Statement::Assert(..))) {
                let (fixed, _) = space.parameter_part(size);
                let relates = statement.assigned().is_some() || fixed.terms().len() < size.terms().len();
                let is_new = relates && !fixed.terms().is_empty() && !space.axes.contains(&fixed);
                if is_new && PARAMETER_AXES.covers(space.axes.len() + 1 - space.variables.len()) {
                    space.axes.push(fixed);
                }
            }
        });
        space.leaky = leaky_loops(program, &space.variables);
        space
    }

    pub fn keeps_to_itself(&self, id: LoopId) -> bool {
        !self.leaky.contains(&id)
    }

    pub fn axis(&self, variable: &Symbol) -> Option<usize> {
        self.variables.iter().position(|known| known == variable)
    }

    pub fn range(&self, axis: usize) -> Interval {
        if axis < self.variables.len() { Interval::ALL } else { self.facts.bounds(&self.axes[axis]) }
    }

    pub fn linear(&self, size: &Size) -> Linear {
        if size.is_lost() {
            return Linear { terms: Vec::new(), rest: Size::LOST };
        }
        let (mut terms, mut rest) = (Vec::new(), Vec::new());
        let mut fixed_axis = None;
        if size.terms().iter().any(|term| !self.varies(term)) {
            let (fixed, sign) = self.parameter_part(size);
            fixed_axis = self.axes.iter().position(|axis| *axis == fixed).map(|axis| (axis, sign));
        }
        for term in size.terms() {
            match term.as_symbol().and_then(|symbol| self.axis(symbol)) {
                Some(axis) => terms.push((axis, term.coefficient)),
                None if fixed_axis.is_some() && !self.varies(term) => {}
                None => rest.push(term.clone()),
            }
        }
        terms.extend(fixed_axis);
        Linear { terms, rest: Size::from_terms(rest, size.constant_term()) }
    }

    fn varies(&self, term: &Term) -> bool {
        term.factors.iter().any(|atom| self.variables.iter().any(|variable| atom.mentions(variable)))
    }

    /// The terms without variables, with their first coefficient made positive, and the sign that undoes this.
    fn parameter_part(&self, size: &Size) -> (Size, i128) {
        let mut terms: Vec<_> = size.terms().iter().filter(|term| !self.varies(term)).cloned().collect();
        let sign = terms.first().map_or(1, |term| term.coefficient.signum());
        terms.iter_mut().for_each(|term| term.coefficient *= sign);
        (Size::from_terms(terms, 0), sign)
    }
}

fn leaky_loops(program: &Program, variables: &[Symbol]) -> FxHashSet<LoopId> {
    // Assertions are not followed while an invariant is sought, so what they read does not matter.
    let count = |statement: &Statement, reads: &mut FxHashMap<Symbol, usize>| {
        for size in statement.sizes().into_iter().filter(|_| !matches!(statement, Statement::Assert(..))) {
            for variable in variables.iter().filter(|variable| size.mentions(variable)) {
                *reads.entry(variable.clone()).or_default() += 1;
            }
        }
    };
    let (mut everywhere, mut leaky) = (FxHashMap::default(), FxHashSet::default());
    program.visit(&mut |statement| count(statement, &mut everywhere));
    program.visit(&mut |statement| {
        let Statement::Loop { id, .. } = statement else { return };
        let (mut inside, mut assigned) = (FxHashMap::default(), Vec::new());
        statement.visit(&mut |inner| {
            count(inner, &mut inside);
            assigned.extend(inner.assigned());
        });
        if assigned.iter().any(|variable| inside.get(*variable) != everywhere.get(*variable)) {
            leaky.insert(*id);
        }
    });
    leaky
}
