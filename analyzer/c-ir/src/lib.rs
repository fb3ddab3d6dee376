//! Typed C with its ACSL annotations, as plain data.
//!
//! Names are resolved, conversions are explicit and pointer arithmetic counts bytes, so that those who
//! read a [`Unit`] need little knowledge of C's rules. Code and annotations share one kind of expression.

mod expr;
mod layout;
mod library;
mod specification;
mod statement;
mod types;

use tensorproof_ir::{Place, Source, Span};

pub use expr::{Arithmetic, Comparison, Expr, ExprKind, Initializer, Label, Region};
pub use layout::Abi;
pub use library::{Builtin, Math};
pub use specification::{ContractFile, Phrase, Specification};
pub use statement::{Loop, Statement};
pub use types::{Extent, Field, FloatType, IntType, Prototype, Scalar, Struct, Type};

/// One program: a source file, or several that are linked, with all that they include.
#[derive(Default, Debug)]
pub struct Unit {
    pub abi: Abi,
    /// The first file comes first.
    pub sources: Vec<Source>,
    /// Where each source comes from.
    pub origins: Vec<Origin>,
    /// The functions that a contract file names, if there is one that names any.
    pub selected: Vec<FunctionId>,
    pub structs: Vec<Struct>,
    pub variables: Vec<Variable>,
    pub functions: Vec<Function>,
    pub definitions: Vec<Definition>,
    /// Taken on trust.
    pub axioms: Vec<Clause>,
    /// To be proved, and then used like axioms.
    pub lemmas: Vec<Clause>,
    /// What was read outside any function but not understood.
    pub unsupported: Vec<(Loc, String)>,
    /// Clauses that no obligation covers and no proof relies on, such as those on termination.
    pub unchecked: Vec<Loc>,
}

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Origin {
    /// A file that was named to be checked.
    Given,
    Included,
    Contract,
    /// A built-in header, or other text that is no file.
    Library,
}

/// A range of bytes in one of a unit's sources. What a macro's body wrote is located at the macro's use.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Debug, Default)]
pub struct Loc {
    pub source: u32,
    pub start: u32,
    pub end: u32,
}

impl Loc {
    /// From here to the end of `last`, where that follows in the same source.
    pub fn to(self, last: Self) -> Self {
        if self.source == last.source { Self { end: self.end.max(last.end), ..self } } else { self }
    }

    pub fn holds(self, inner: Self) -> bool {
        self.source == inner.source && self.start <= inner.start && inner.end <= self.end
    }

    pub fn span(self) -> Span {
        Span { start: self.start as usize, end: self.end as usize }
    }
}

macro_rules! ids {
    ($($id:ident $table:ident $item:ident,)*) => {$(
        #[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Debug)]
        pub struct $id(pub usize);

        impl std::ops::Index<$id> for Unit {
            type Output = $item;
            fn index(&self, id: $id) -> &$item {
                &self.$table[id.0]
            }
        }

        impl std::ops::IndexMut<$id> for Unit {
            fn index_mut(&mut self, id: $id) -> &mut $item {
                &mut self.$table[id.0]
            }
        }
    )*};
}

ids! {
    StructId structs Struct,
    VariableId variables Variable,
    FunctionId functions Function,
    DefinitionId definitions Definition,
}

impl Unit {
    pub fn place(&self, loc: Loc) -> Place {
        self.sources[loc.source as usize].place(loc.span())
    }

    pub fn add_variable(&mut self, variable: Variable) -> VariableId {
        self.variables.push(variable);
        VariableId(self.variables.len() - 1)
    }

    pub fn origin(&self, loc: Loc) -> Origin {
        self.origins[loc.source as usize]
    }

    /// The source text, on one line and cut short where it is long.
    pub fn excerpt(&self, loc: Loc) -> String {
        const LONGEST: usize = 100;
        let text = self.sources[loc.source as usize].text.get(loc.start as usize..loc.end as usize).unwrap_or("");
        let line = text.split_whitespace().take(LONGEST).collect::<Vec<_>>().join(" ");
        if line.len() > LONGEST { format!("{} ...", &line[..line.floor_char_boundary(LONGEST)]) } else { line }
    }
}

#[derive(Debug)]
pub struct Variable {
    pub name: String,
    pub ty: Type,
    pub loc: Loc,
    pub storage: Storage,
    pub is_const: bool,
    pub is_restrict: bool,
    pub points_to_const: bool,
    pub is_volatile: bool,
    pub address_taken: bool,
    /// Whether it is a string literal, which may share its bytes with another.
    pub is_literal: bool,
    /// What its declaration asks for beyond its type's, or else 1.
    pub alignment: u64,
    /// For a parameter written as an array, that array type.
    pub declared_array: Option<Type>,
}

impl Variable {
    pub fn new(name: &str, ty: Type, loc: Loc, storage: Storage) -> Self {
        Self {
            name: name.to_owned(),
            ty,
            loc,
            storage,
            is_const: false,
            is_restrict: false,
            points_to_const: false,
            is_volatile: false,
            address_taken: false,
            is_literal: false,
            alignment: 1,
            declared_array: None,
        }
    }

    /// Whether no pointer can reach it.
    pub fn is_private(&self, unit: &Unit) -> bool {
        !self.address_taken && !matches!(self.storage, Storage::Static(_)) && !unit.has_array(&self.ty)
    }
    /// Whether it can only be reached by its name.
    pub fn is_register(&self) -> bool {
        !self.address_taken && !matches!(self.storage, Storage::Static(_)) && self.ty.scalar().is_some()
    }
}

#[derive(Debug)]
pub enum Storage {
    Automatic,
    /// Without an initializer, it is defined in another file.
    Static(Option<Initializer>),
    /// Bound by a quantifier, a `Let` or a logic definition.
    Logic,
}

#[derive(Debug)]
pub struct Function {
    pub name: String,
    pub loc: Loc,
    pub parameters: Vec<VariableId>,
    /// The lengths of its variable-length array parameters, to be computed in order on entry.
    pub lengths: Vec<(VariableId, Expr)>,
    pub result: Type,
    /// Its last parameter then points to the further arguments. Also set where no parameters are declared.
    pub is_variadic: bool,
    pub contract: Option<Contract>,
    pub body: Option<Statement>,
    /// From its name to the end of its body.
    pub extent: Loc,
    pub builtin: Option<Builtin>,
    /// Whether other files cannot call it.
    pub is_static: bool,
    /// Once its address is taken, the object that stands for its code.
    pub code: Option<VariableId>,
}

impl Function {
    /// Its preconditions and postconditions.
    pub fn clauses(&self) -> impl Iterator<Item = &Clause> {
        self.contract.iter().flat_map(|contract| contract.requires.iter().chain(&contract.ensures))
    }
}

/// Behaviors are written out as implications.
#[derive(Default, Debug)]
pub struct Contract {
    pub requires: Vec<Clause>,
    /// `None` allows every write.
    pub assigns: Option<Assigns>,
    pub ensures: Vec<Clause>,
    /// What must follow from `requires`: that behaviors are complete or disjoint.
    pub consequences: Vec<Clause>,
}

#[derive(Clone, Debug)]
pub struct Assigns {
    pub regions: Vec<Region>,
    /// Variables named without their address being taken, which only a loop's clause can mean.
    pub variables: Vec<VariableId>,
    pub loc: Loc,
}

#[derive(Clone, Debug)]
pub struct Clause {
    pub condition: Expr,
    /// For an axiom or a lemma, how many states it speaks of, if it names any.
    pub labels: usize,
    pub loc: Loc,
}

impl Clause {
    pub fn new(condition: Expr, loc: Loc) -> Self {
        Self { condition, labels: 0, loc }
    }
}

/// A predicate or a logic function.
#[derive(Debug)]
pub struct Definition {
    pub name: String,
    pub loc: Loc,
    pub parameters: Vec<VariableId>,
    pub result: Type,
    /// `None` where only axioms describe it.
    pub body: Option<Expr>,
    pub is_recursive: bool,
    /// How many states it names.
    pub labels: usize,
    /// Whether it is declared with a label or a `reads` clause.
    pub reads_memory: bool,
}
