//! Immutable, shared terms, and the walks over them.

use std::cmp::Ordering;
use std::hash::{BuildHasher, Hash, Hasher};
use std::sync::Arc;

use num_bigint::BigInt;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use super::{BitOp, Constructor, Sort};

/// Cheap to clone and to hash. Its constructors expect operands of the right sorts.
#[derive(Clone)]
pub struct Term(Arc<Node>);

struct Node {
    kind: Kind,
    sort: Sort,
    hash: u64,
    size: usize,
    depth: usize,
}

#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord, Debug)]
pub enum Kind {
    Bool(bool),
    Int(i128),
    Variable(usize),
    Apply(Op, Vec<Term>),
    /// The bound variables, then the body.
    Quantified(Quantifier, Vec<Term>, Term),
}

#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord, Debug)]
pub enum Op {
    Not,
    And,
    Or,
    Ite,
    Eq,
    Le,
    Lt,
    Add,
    Mul,
    /// Euclidean, so the remainder is never negative. Unspecified for a divisor of zero.
    Div,
    Mod,
    RealDiv,
    ToReal,
    /// Rounds down.
    ToInt,
    Select,
    Store,
    /// The array, with indices of this sort, that holds its operand everywhere.
    Filled(Sort),
    Call(Arc<Function>),
    /// An integer that is too large for `Kind::Int`. It has no operands.
    Numeral(Arc<BigInt>),
    Bits(BitOp),
    Construct(Constructor),
    Is(Constructor),
    /// Unspecified for a value that another constructor made.
    Field(Constructor, usize),
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Debug)]
pub enum Quantifier {
    Forall,
    Exists,
}

/// An uninterpreted function. Any text may be its name.
#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord, Debug)]
pub struct Function {
    pub name: String,
    pub parameters: Vec<Sort>,
    pub result: Sort,
}

/// Below this size, walking a shared term again is cheaper than remembering it.
const SMALL: usize = 24;

impl Term {
    pub(super) fn new(kind: Kind, sort: Sort) -> Self {
        let hash = FxBuildHasher.hash_one((&kind, &sort));
        let mut node = Node { kind, sort, hash, size: 1, depth: 1 };
        for child in node.kind.children() {
            node.size = node.size.saturating_add(child.size());
            node.depth = node.depth.max(child.depth() + 1);
        }
        Self(Arc::new(node))
    }

    pub fn kind(&self) -> &Kind {
        &self.0.kind
    }

    pub fn sort(&self) -> &Sort {
        &self.0.sort
    }

    /// The number of nodes when written out as a tree.
    pub fn size(&self) -> usize {
        self.0.size
    }

    pub fn depth(&self) -> usize {
        self.0.depth
    }

    pub fn children(&self) -> &[Term] {
        self.kind().children()
    }

    pub fn as_int(&self) -> Option<i128> {
        if let Kind::Int(value) = self.kind() { Some(*value) } else { None }
    }

    pub fn as_bool(&self) -> Option<bool> {
        if let Kind::Bool(value) = self.kind() { Some(*value) } else { None }
    }

    pub fn as_variable(&self) -> Option<usize> {
        if let Kind::Variable(id) = self.kind() { Some(*id) } else { None }
    }

    /// The operands, if the term applies `op`.
    pub fn operands_of(&self, op: &Op) -> Option<&[Term]> {
        match self.kind() {
            Kind::Apply(applied, operands) if applied == op => Some(operands),
            _ => None,
        }
    }

    /// The terms of which this one is the conjunction.
    pub fn conjuncts(&self) -> &[Term] {
        if self.as_bool() == Some(true) {
            &[]
        } else {
            self.operands_of(&Op::And).unwrap_or(std::slice::from_ref(self))
        }
    }

    /// Visits every subterm at least once, parents first. `enter` says whether to go on to the children.
    pub fn walk(&self, enter: &mut impl FnMut(&Term) -> bool) {
        let (mut pending, mut seen) = (vec![self], FxHashSet::default());
        while let Some(term) = pending.pop() {
            if (term.size() < SMALL || seen.insert(term)) && enter(term) {
                pending.extend(term.children().iter().rev());
            }
        }
    }

    pub fn any(&self, test: impl Fn(&Term) -> bool) -> bool {
        let mut found = false;
        self.walk(&mut |term| {
            found = found || test(term);
            !found
        });
        found
    }

    /// In the order of their numbers.
    pub fn free_variables(&self) -> Vec<Term> {
        let mut found = Vec::new();
        self.walk(&mut |term| {
            match term.kind() {
                Kind::Variable(_) => found.push(term.clone()),
                Kind::Quantified(_, bound, body) => {
                    found.extend(body.free_variables().into_iter().filter(|free| !bound.contains(free)));
                }
                _ => return true,
            }
            false
        });
        found.sort_unstable();
        found.dedup();
        found
    }

    /// One more than the highest number of a variable, free or bound.
    pub fn variable_limit(&self) -> usize {
        let mut limit = 0;
        self.walk(&mut |term| {
            let variables =
                if let Kind::Quantified(_, bound, _) = term.kind() { bound } else { std::slice::from_ref(term) };
            limit = variables.iter().filter_map(Term::as_variable).fold(limit, |limit, id| limit.max(id + 1));
            true
        });
        limit
    }

    /// Replaces free variables, all at once. A bound variable that would capture a replacement is renamed.
    pub fn substitute(&self, replacement: &dyn Fn(usize) -> Option<Term>) -> Term {
        self.rewrite(&mut |term| match term.kind() {
            Kind::Variable(id) => replacement(*id),
            Kind::Quantified(quantifier, bound, body) => {
                let incoming = term.free_variables().into_iter().filter_map(|free| replacement(free.as_variable()?));
                let incoming: Vec<_> = incoming.collect();
                let is_bound = |free: Term| bound.iter().any(|variable| variable.as_variable() == free.as_variable());
                let captures = incoming.iter().flat_map(Term::free_variables).any(is_bound);
                let fresh = incoming.iter().chain([term]).map(Term::variable_limit).max().unwrap_or(0);
                let rename = |(offset, old): (usize, &Term)| Term::variable(fresh + offset, old.sort().clone());
                let renamed = if captures { bound.iter().enumerate().map(rename).collect() } else { bound.clone() };
                let body = body.substitute(&|id| match bound.iter().position(|old| old.as_variable() == Some(id)) {
                    Some(position) => Some(renamed[position].clone()),
                    None => replacement(id),
                });
                Some(Term::quantified(*quantifier, renamed, body))
            }
            _ => None,
        })
    }

    /// Replaces each free variable `n` by `arguments[n]`, where there is one.
    pub fn instantiate(&self, arguments: &[Term]) -> Term {
        self.substitute(&|id| arguments.get(id).cloned())
    }

    /// Replaces the outermost subterms for which `replace` has an answer. It does not mind binders.
    pub fn rewrite(&self, replace: &mut dyn FnMut(&Term) -> Option<Term>) -> Term {
        self.rewrite_shared(replace, &mut FxHashMap::default())
    }

    fn rewrite_shared(&self, replace: &mut dyn FnMut(&Term) -> Option<Term>, done: &mut FxHashMap<Term, Term>) -> Term {
        if let Some(known) = done.get(self) {
            return known.clone();
        }
        let result = replace(self).unwrap_or_else(|| {
            self.with_children(self.children().iter().map(|child| child.rewrite_shared(replace, done)).collect())
        });
        if self.size() >= SMALL {
            done.insert(self.clone(), result.clone());
        }
        result
    }

    /// The same operation on other operands.
    pub fn with_children(&self, mut children: Vec<Term>) -> Term {
        match self.kind() {
            _ if children == self.children() => self.clone(),
            Kind::Apply(op, _) => Term::apply(op.clone(), children),
            Kind::Quantified(quantifier, bound, _) => Term::quantified(*quantifier, bound.clone(), children.remove(0)),
            _ => self.clone(),
        }
    }
}

impl Kind {
    fn children(&self) -> &[Term] {
        match self {
            Self::Apply(_, operands) => operands,
            Self::Quantified(_, _, body) => std::slice::from_ref(body),
            _ => &[],
        }
    }
}

impl PartialEq for Term {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
            || self.0.hash == other.0.hash && self.kind() == other.kind() && self.sort() == other.sort()
    }
}

impl Eq for Term {}

impl Hash for Term {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.0.hash);
    }
}

impl Ord for Term {
    fn cmp(&self, other: &Self) -> Ordering {
        if Arc::ptr_eq(&self.0, &other.0) {
            return Ordering::Equal;
        }
        (self.kind(), self.sort()).cmp(&(other.kind(), other.sort()))
    }
}

impl PartialOrd for Term {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}
