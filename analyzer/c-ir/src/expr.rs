//! Expressions of code and of annotations.

use crate::{DefinitionId, Extent, FunctionId, Loc, Math, Type, VariableId};

#[derive(Clone, Debug)]
pub struct Expr {
    pub kind: ExprKind,
    pub ty: Type,
    pub loc: Loc,
}

/// Both operands of an arithmetic operation or a comparison have one type, but for a shift.
/// A condition is any scalar, true where it is not zero.
#[derive(Clone, Debug)]
pub enum ExprKind {
    Int(i128),
    /// As written: the value in a run is this, rounded to the type.
    Float(f64),
    Null,
    Variable(VariableId),
    Deref(Box<Expr>),
    /// The part of a struct that starts at this offset.
    Member(Box<Expr>, u64),
    /// The same object, which may hold another value each time that it is read.
    Volatile(Box<Expr>),
    /// An unnamed object, made anew each time.
    Compound(VariableId, Box<Initializer>),
    Address(Box<Expr>),
    /// A pointer, moved by an index times the size of what it points to.
    Offset(Box<Expr>, Box<Expr>),
    /// How many elements the first pointer lies after the second.
    Distance(Box<Expr>, Box<Expr>),
    Arithmetic(Arithmetic, Box<Expr>, Box<Expr>),
    Compare(Comparison, Box<Expr>, Box<Expr>),
    Not(Box<Expr>),
    And(Box<Expr>, Box<Expr>),
    Or(Box<Expr>, Box<Expr>),
    Conditional(Box<Expr>, Box<Expr>, Box<Expr>),
    Comma(Box<Expr>, Box<Expr>),
    Cast(Box<Expr>),
    /// Where it `updates`, the value may mention [`ExprKind::Current`].
    Assign {
        target: Box<Expr>,
        value: Box<Expr>,
        updates: bool,
        yields_old: bool,
    },
    /// What the target of the enclosing assignment holds.
    Current,
    Call(FunctionId, Vec<Expr>),
    /// A call of what the first points to. The front end leaves only those whose targets it does not know.
    CallThrough(Box<Expr>, Vec<Expr>),
    /// How many bytes from the pointer on come before a zero.
    Length(Box<Expr>),
    /// 0 or 1, as a compiler orders operands one way or another.
    Order,
    /// Any value of its type, where a run cannot know which.
    Unspecified,
    /// A full expression with assignments inside it. Nothing unsequenced with one of them may touch its target.
    Unsequenced(Box<Expr>),

    Quantified {
        universal: bool,
        variables: Vec<VariableId>,
        body: Box<Expr>,
    },
    /// The sum of the body as the variable goes from the first bound to the second, both included.
    Sum(VariableId, Box<[Expr; 3]>),
    Let(VariableId, Box<Expr>, Box<Expr>),
    /// Without labels, it is applied in the current state.
    Apply(DefinitionId, Vec<Expr>, Vec<Label>),
    Math(Math, Vec<Expr>),
    At(Label, Box<Expr>),
    Result,
    Valid {
        region: Box<Region>,
        writable: bool,
    },
    Initialized(Box<Region>),
    Separated(Vec<Region>),
    /// Indices from the first to the second. It stands only in what the parser turns into a [`Region`].
    Range(Box<Expr>, Box<Expr>),

    Unsupported(String),
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Debug)]
pub enum Arithmetic {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
    ShiftLeft,
    ShiftRight,
    BitAnd,
    BitOr,
    BitXor,
}

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Comparison {
    Less,
    AtMost,
    Equal,
    Unequal,
    AtLeast,
    Greater,
}

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Label {
    /// On entry to the function.
    Pre,
    LoopEntry,
    /// At the start of the current iteration.
    LoopCurrent,
    /// Where the annotation stands.
    Here,
    /// The label at this position among those of the definition or lemma.
    Bound(usize),
    /// When the label of the statement at this place was last passed.
    Statement(Loc),
}

/// `count` elements from `start` on, of the type that `start` points to. It is empty unless `count` is positive.
#[derive(Clone, Debug)]
pub struct Region {
    pub start: Expr,
    pub count: Expr,
}

/// Scalars and structs at byte offsets, to be written in order. What they leave out is zero.
pub type Initializer = Vec<(u64, Expr)>;

impl Arithmetic {
    /// The result in unbounded integers. `None` for a division by zero, a bad shift, or a result outside `i128`.
    pub fn exact(self, a: i128, b: i128) -> Option<i128> {
        let shift = || u32::try_from(b).ok().filter(|by| *by < 127);
        match self {
            Self::Add => a.checked_add(b),
            Self::Subtract => a.checked_sub(b),
            Self::Multiply => a.checked_mul(b),
            Self::Divide => a.checked_div(b),
            Self::Remainder => a.checked_rem(b),
            Self::ShiftLeft => a.checked_mul(1 << shift()?),
            Self::ShiftRight => Some(a >> shift()?),
            Self::BitAnd => Some(a & b),
            Self::BitOr => Some(a | b),
            Self::BitXor => Some(a ^ b),
        }
    }

    /// For the four operations that floats have; NaN for the others.
    pub fn on_floats(self, a: f64, b: f64) -> f64 {
        match self {
            Self::Add => a + b,
            Self::Subtract => a - b,
            Self::Multiply => a * b,
            Self::Divide => a / b,
            _ => f64::NAN,
        }
    }

    pub fn is_shift(self) -> bool {
        matches!(self, Self::ShiftLeft | Self::ShiftRight)
    }
}

impl Comparison {
    pub fn holds<T: PartialOrd>(self, a: T, b: T) -> bool {
        match self {
            Self::Less => a < b,
            Self::AtMost => a <= b,
            Self::Equal => a == b,
            Self::Unequal => a != b,
            Self::AtLeast => a >= b,
            Self::Greater => a > b,
        }
    }

    /// The same comparison with its operands exchanged.
    pub fn mirrored(self) -> Self {
        match self {
            Self::Less => Self::Greater,
            Self::AtMost => Self::AtLeast,
            Self::AtLeast => Self::AtMost,
            Self::Greater => Self::Less,
            Self::Equal | Self::Unequal => self,
        }
    }

    /// The opposite, among numbers.
    pub fn negated(self) -> Self {
        match self {
            Self::Less => Self::AtLeast,
            Self::AtMost => Self::Greater,
            Self::Equal => Self::Unequal,
            Self::Unequal => Self::Equal,
            Self::AtLeast => Self::Less,
            Self::Greater => Self::AtMost,
        }
    }
}

impl Region {
    pub fn element(&self) -> &Type {
        self.start.ty.pointee().unwrap_or(&Type::Void)
    }
}

macro_rules! children {
    ($kind:expr, $iter:ident, $($borrow:tt)+) => {{
        use ExprKind::*;
        match $kind {
            Int(_) | Float(_) | Null | Variable(_) | Current | Order | Unspecified | Result | Unsupported(_) => vec![],
            Deref(a) | Member(a, _) | Volatile(a) | Address(a) | Not(a) | Cast(a) | Length(a) => vec![a],
            Unsequenced(a) | At(_, a) | Quantified { body: a, .. } => vec![a],
            Offset(a, b) | Distance(a, b) | Arithmetic(_, a, b) | Compare(_, a, b) | And(a, b) | Or(a, b) => vec![a, b],
            Comma(a, b) | Let(_, a, b) | Range(a, b) | Assign { target: a, value: b, .. } => vec![a, b],
            Conditional(a, b, c) => vec![a, b, c],
            Compound(_, parts) => parts.$iter().map(|(_, part)| part).collect(),
            Call(_, arguments) | Apply(_, arguments, _) | Math(_, arguments) => arguments.$iter().collect(),
            CallThrough(target, arguments) => [$($borrow)+ **target].into_iter().chain(arguments).collect(),
            Sum(_, parts) => parts.$iter().collect(),
            Valid { region, .. } | Initialized(region) => vec![$($borrow)+ region.start, $($borrow)+ region.count],
            Separated(regions) => regions.$iter().flat_map(|Region { start, count }| [start, count]).collect(),
        }
    }};
}

impl Expr {
    pub fn new(kind: ExprKind, ty: Type, loc: Loc) -> Self {
        Self { kind, ty, loc }
    }

    pub fn is_lvalue(&self) -> bool {
        match &self.kind {
            ExprKind::Variable(_) | ExprKind::Deref(_) | ExprKind::Compound(..) => true,
            ExprKind::Member(whole, _) | ExprKind::Volatile(whole) => whole.is_lvalue(),
            _ => false,
        }
    }

    /// Whether each operand is done with before the next is evaluated.
    pub fn orders_its_operands(&self) -> bool {
        use ExprKind::*;
        matches!(self.kind, And(..) | Or(..) | Conditional(..) | Comma(..) | Let(..))
    }

    /// For an element of a declared array: the array, its extent and the index.
    pub fn subscript(&self) -> Option<(&Expr, Extent, &Expr)> {
        let ExprKind::Deref(pointer) = &self.kind else { return None };
        let ExprKind::Offset(base, index) = &pointer.kind else { return None };
        let ExprKind::Address(array) = &base.kind else { return None };
        match &array.ty {
            Type::Array(element, extent) if *element.unqualified() == self.ty && *extent != Extent::Unknown => {
                Some((array, *extent, index))
            }
            _ => None,
        }
    }

    pub fn without_casts(&self) -> &Expr {
        if let ExprKind::Cast(inner) = &self.kind { inner.without_casts() } else { self }
    }

    /// What a pointer pointed to before it was converted to `void *` or `char *`.
    pub fn original_pointee(&self) -> &Type {
        match (&self.kind, self.ty.pointee()) {
            (ExprKind::Cast(inner), Some(pointee)) if pointee.is_raw() && inner.ty.pointee().is_some() => {
                let original = inner.original_pointee();
                if *original == Type::Void { pointee } else { original }
            }
            (_, pointee) => pointee.unwrap_or(&Type::Void),
        }
    }

    /// What a pointer is declared to point to, under all casts and offsets.
    pub fn declared_pointee(&self) -> &Type {
        let declared = self.ty.pointee().map_or(&Type::Void, Type::element);
        match &self.kind {
            ExprKind::Cast(inner) | ExprKind::Offset(inner, _) if *inner.declared_pointee() != Type::Void => {
                inner.declared_pointee()
            }
            _ => declared,
        }
    }

    /// The variable that an lvalue is, or is a part of.
    pub fn root_variable(&self) -> Option<VariableId> {
        match &self.kind {
            ExprKind::Variable(id) | ExprKind::Compound(id, _) => Some(*id),
            ExprKind::Member(whole, _) | ExprKind::Volatile(whole) => whole.root_variable(),
            _ => self.subscript()?.0.root_variable(),
        }
    }

    /// The conditions of which this one is the conjunction.
    pub fn conjuncts(&self) -> Vec<&Expr> {
        if let ExprKind::And(a, b) = &self.kind { [a.conjuncts(), b.conjuncts()].concat() } else { vec![self] }
    }

    pub fn children(&self) -> Vec<&Expr> {
        children!(&self.kind, iter, &)
    }

    pub fn children_mut(&mut self) -> Vec<&mut Expr> {
        children!(&mut self.kind, iter_mut, &mut)
    }

    /// Whether the test holds of the expression or of any inside it.
    pub fn has(&self, test: &dyn Fn(&Expr) -> bool) -> bool {
        test(self) || self.children().into_iter().any(|child| child.has(test))
    }

    /// Visits the expression and all inside it, outer ones first.
    pub fn visit<'a>(&'a self, visitor: &mut dyn FnMut(&'a Expr)) {
        visitor(self);
        self.children().into_iter().for_each(|child| child.visit(visitor));
    }

    /// The value of an integer constant expression.
    pub fn constant(&self) -> Option<i128> {
        let fit = |value: i128| match self.ty {
            Type::Int(int) if int.signed => int.holds(value).then_some(value),
            Type::Int(int) => Some(int.wrap(value)),
            _ => (self.ty == Type::Integer).then_some(value),
        };
        match &self.kind {
            ExprKind::Int(value) => Some(*value),
            ExprKind::Cast(inner) => match inner.kind {
                ExprKind::Float(value) if value.abs() < 1e18 && !self.ty.is_bool() => {
                    fit(if let Type::Float(float) = inner.ty { float.round(value) } else { value } as i128)
                }
                _ => fit(inner.constant()?),
            },
            ExprKind::Arithmetic(operation, a, b) => fit(operation.exact(a.constant()?, b.constant()?)?),
            ExprKind::Compare(comparison, a, b) => Some(comparison.holds(a.constant()?, b.constant()?).into()),
            ExprKind::Not(a) => Some((a.constant()? == 0).into()),
            ExprKind::And(a, b) => Some((a.constant()? != 0 && b.constant()? != 0).into()),
            ExprKind::Or(a, b) => Some((a.constant()? != 0 || b.constant()? != 0).into()),
            ExprKind::Conditional(test, a, b) => if test.constant()? != 0 { a } else { b }.constant(),
            _ => None,
        }
    }
}
