//! The table of terms.

use std::cell::RefCell;
use std::rc::Rc;

use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};
use tensorproof_c_ir::{Arithmetic, FloatType, Math};
use tensorproof_domains::{Interval, Lattice};

use super::{Number, Polynomial, Term};

pub type TermMap<T> = FxHashMap<Term, T>;
pub type TermSet = FxHashSet<Term>;

#[derive(PartialEq, Eq, Hash)]
pub enum Node {
    /// Anything but a lone atom.
    Sum(Polynomial),
    Apply(Op, Vec<Term>),
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub enum Op {
    Symbol(Symbol),
    /// A variable, by the height of its binder and its position there.
    Bound(u32, u32, Sort),
    Ite,
    /// Integer division toward zero, unspecified for a divisor of zero.
    Quotient,
    /// The reciprocal of a real number, unspecified for zero.
    Ratio,
    Floor,
    /// An operation on integers that no polynomial stands for.
    Bitwise(Arithmetic),
    /// Over the real numbers.
    Math(Math),
    Float(FloatOp, FloatType),
    /// The accumulator after `count` steps, or none if that is not positive, with the operands
    /// `[initial, count, step]`. The step has the variables 0, the steps so far, and 1, the accumulator.
    Fold(u32),
    /// With its height. The operands are the body and then the variables.
    Forall(u32),
    And,
    Or,
    /// Of neither a conjunction, a disjunction nor an integer inequality.
    Not,
    NonNegative,
    Zero,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub enum Sort {
    Bool,
    Int,
    Real,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub enum FloatOp {
    Arithmetic(Arithmetic),
    Math(Math),
    /// Rounds an integer, or a float of a wider type.
    Round,
    /// A product as the sum that uses it sees it, rounded or not.
    Fusable,
}

/// An uninterpreted constant or function.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Debug)]
pub struct Symbol(u32);

/// The part that a symbol has in saying where memory lies. The prover keeps such apart from sizes and data.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Address {
    /// The offset of a pointer that the caller passed.
    Start,
    Other,
}

/// The values of a symbol.
#[derive(Clone, Copy, PartialEq, Debug)]
pub enum Domain {
    Bool,
    Int(Interval),
    Real,
    /// The reals of at most this finite magnitude.
    Within(f64),
    /// All floats, in the encoding of [`super::float`].
    Float(FloatType),
}

#[derive(Clone, Copy)]
struct Traits {
    sort: Sort,
    range: Interval,
    /// That of the highest binder or bound variable inside.
    height: u32,
}

/// A use of a constructor whose normal form is worth remembering.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Construction {
    Int(i64),
    Not(Term),
    Sum(Term, Term),
    Difference(Term, Term),
    Product(Term, Term),
    NonNegative(Term),
    Zero(Term),
}

struct Table {
    terms: IndexMap<Rc<Node>, Traits, FxBuildHasher>,
    symbols: Vec<(Rc<str>, Domain, Option<Address>)>,
    results: FxHashMap<Construction, Term>,
}

impl Default for Table {
    fn default() -> Self {
        let truth =
            |op| (Rc::new(Node::Apply(op, Vec::new())), Traits { sort: Sort::Bool, range: Interval::ALL, height: 0 });
        Self {
            terms: [Op::And, Op::Or].map(truth).into_iter().collect(),
            symbols: Vec::new(),
            results: FxHashMap::default(),
        }
    }
}

thread_local! {
    static TABLE: RefCell<Table> = RefCell::default();
}

/// Frees the thread's terms and symbols, none of which may be used again.
pub fn forget_terms() {
    TABLE.take();
}

pub fn count_terms() -> usize {
    TABLE.with_borrow(|table| table.terms.len())
}

impl Domain {
    pub const INTEGER: Self = Self::Int(Interval::ALL);

    pub fn sort(self) -> Sort {
        match self {
            Self::Bool => Sort::Bool,
            Self::Int(_) => Sort::Int,
            _ => Sort::Real,
        }
    }
}

impl Sort {
    pub fn domain(self) -> Domain {
        match self {
            Self::Bool => Domain::Bool,
            Self::Int => Domain::INTEGER,
            Self::Real => Domain::Real,
        }
    }
}

impl Symbol {
    pub fn new(name: &str, domain: Domain) -> Self {
        Self::with_role(name, domain, None)
    }

    pub fn with_role(name: &str, domain: Domain, address: Option<Address>) -> Self {
        TABLE.with_borrow_mut(|table| {
            table.symbols.push((name.into(), domain, address));
            Self(table.symbols.len() as u32 - 1)
        })
    }

    pub fn name(self) -> Rc<str> {
        TABLE.with_borrow(|table| table.symbols[self.0 as usize].0.clone())
    }

    pub fn domain(self) -> Domain {
        TABLE.with_borrow(|table| table.symbols[self.0 as usize].1)
    }

    pub fn of(self, arguments: &[Term]) -> Term {
        Term::raw(Op::Symbol(self), arguments.to_vec())
    }
}

impl Term {
    /// The empty conjunction and disjunction, with which every table starts.
    pub(super) const TRUE: Self = Self(0);
    pub(super) const FALSE: Self = Self(1);

    pub fn fresh(name: &str, domain: Domain) -> Self {
        Symbol::new(name, domain).of(&[])
    }

    /// The application as it stands, without simplifying it.
    pub(super) fn raw(op: Op, operands: Vec<Term>) -> Self {
        Self::intern(Node::Apply(op, operands))
    }

    pub fn from_polynomial(polynomial: Polynomial) -> Self {
        match polynomial.parts() {
            [(atoms, coefficient)] if atoms.len() == 1 && *coefficient == Number::ONE => atoms[0],
            _ => Self::intern(Node::Sum(polynomial)),
        }
    }

    fn intern(node: Node) -> Self {
        let known = TABLE.with_borrow(|table| table.terms.get_index_of(&node));
        let position = known.unwrap_or_else(|| {
            let traits = Traits::of(&node);
            TABLE.with_borrow_mut(|table| table.terms.insert_full(node.into(), traits).0)
        });
        Self(position as u32)
    }

    /// Reads of memory and the prover's cases build the same terms again and again.
    pub(super) fn remembered(construction: Construction, compute: impl FnOnce() -> Term) -> Term {
        TABLE.with_borrow(|table| table.results.get(&construction).copied()).unwrap_or_else(|| {
            let result = compute();
            TABLE.with_borrow_mut(|table| table.results.insert(construction, result));
            result
        })
    }

    pub fn node(self) -> Rc<Node> {
        TABLE.with_borrow(|table| table.terms.get_index(self.0 as usize).expect("a term of this thread").0.clone())
    }

    fn traits(self) -> Traits {
        TABLE.with_borrow(|table| table.terms[self.0 as usize])
    }

    pub fn address(self) -> Option<Address> {
        let Op::Symbol(symbol) = self.op()? else { return None };
        TABLE.with_borrow(|table| table.symbols[symbol.0 as usize].2)
    }

    pub fn number(self) -> u32 {
        self.0
    }

    pub fn sort(self) -> Sort {
        self.traits().sort
    }

    /// Holds every value of an integer term.
    pub fn range(self) -> Interval {
        self.traits().range
    }

    pub fn height(self) -> u32 {
        self.traits().height
    }

    pub fn op(self) -> Option<Op> {
        TABLE.with_borrow(|table| match **table.terms.get_index(self.0 as usize)?.0 {
            Node::Apply(op, _) => Some(op),
            Node::Sum(_) => None,
        })
    }

    /// The operands, or the atoms of a sum.
    pub fn children(self) -> Vec<Term> {
        self.node().children()
    }

    pub fn operands_of(self, wanted: Op) -> Option<Vec<Term>> {
        (self.op() == Some(wanted)).then(|| self.children())
    }

    pub fn polynomial(self) -> Polynomial {
        match &*self.node() {
            Node::Sum(polynomial) => polynomial.clone(),
            Node::Apply(..) => Polynomial::new(vec![(vec![self], Number::ONE)]),
        }
    }

    pub fn as_number(self) -> Option<Number> {
        match &*self.node() {
            Node::Sum(polynomial) if polynomial.degree() == 0 => Some(polynomial.constant()),
            _ => None,
        }
    }

    pub fn as_int(self) -> Option<i128> {
        self.as_number()?.as_int()
    }

    /// Visits each subterm once, parents first. `enter` says whether to go on to the children.
    pub fn walk(self, enter: &mut dyn FnMut(Term) -> bool) {
        let (mut seen, mut stack) = (TermSet::default(), vec![self]);
        while let Some(term) = stack.pop() {
            if seen.insert(term) && enter(term) {
                stack.extend(term.children().into_iter().rev());
            }
        }
    }

    pub fn mentions(self, atoms: &[Term]) -> bool {
        let Some(oldest) = atoms.iter().min() else { return false };
        let mut found = false;
        self.walk(&mut |term| {
            found |= atoms.contains(&term);
            !found && term > *oldest
        });
        found
    }
}

impl Node {
    fn children(&self) -> Vec<Term> {
        match self {
            Self::Sum(polynomial) => polynomial.atoms().collect(),
            Self::Apply(_, operands) => operands.clone(),
        }
    }
}

impl Traits {
    fn of(node: &Node) -> Self {
        let inner: Vec<Traits> = node.children().into_iter().map(Term::traits).collect();
        let mut height = inner.iter().map(|traits| traits.height).max().unwrap_or(0);
        let widest = |traits: &[Traits]| {
            if traits.iter().all(|operand| operand.sort == Sort::Int) { Sort::Int } else { Sort::Real }
        };
        let domain = match node {
            Node::Sum(polynomial) if polynomial.parts().iter().any(|(_, coefficient)| !coefficient.is_whole()) => {
                Domain::Real
            }
            Node::Sum(_) if widest(&inner) == Sort::Real => Domain::Real,
            Node::Sum(polynomial) => Domain::Int(polynomial.parts().iter().fold(Interval::point(0), |sum, part| {
                let coefficient = part.1.as_int().filter(|value| value.unsigned_abs() >> 126 == 0);
                let start = coefficient.map_or(Interval::ALL, Interval::point);
                sum + part.0.iter().fold(start, |product, atom| product * atom.range())
            })),
            Node::Apply(op, _) => match *op {
                Op::Symbol(symbol) => symbol.domain(),
                Op::Bound(level, _, sort) => {
                    height = level;
                    sort.domain()
                }
                Op::Ite if widest(&inner[1..]) == Sort::Int => Domain::Int(inner[1].range.join(&inner[2].range)),
                Op::Quotient if !inner[1].range.contains(0) => Domain::Int(inner[0].range.div_trunc(inner[1].range)),
                Op::Quotient | Op::Floor | Op::Bitwise(_) => Domain::INTEGER,
                Op::Fold(level) => {
                    height = height.max(level);
                    widest(&inner).domain()
                }
                Op::Ite | Op::Ratio | Op::Math(_) | Op::Float(..) => Domain::Real,
                Op::Forall(_) | Op::And | Op::Or | Op::Not | Op::NonNegative | Op::Zero => Domain::Bool,
            },
        };
        Self { sort: domain.sort(), range: if let Domain::Int(range) = domain { range } else { Interval::ALL }, height }
    }
}
