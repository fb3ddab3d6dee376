//! The terms in a solver's replies, where data types go by their numbers.

use tensorproof_horn_ir::{Datatype, Names, Sort, Term};

use super::terms::{Macro, Scope};
use crate::ReadError;
use crate::sexpr::Sexpr;

/// The names that a reply may use.
#[derive(Default)]
pub struct Replies<'a>(Scope<'a>);

impl<'a> Replies<'a> {
    pub fn new(datatypes: &[Datatype]) -> Self {
        let (mut scope, names) = (Scope::default(), Names::Numbered);
        for datatype in datatypes {
            scope.sorts.insert(names.datatype(datatype), Sort::Data(datatype.clone()));
            for made in datatype.constructors() {
                let fields = (0..made.fields().len()).map(|field| names.field(&made, field)).collect();
                scope.name_constructor(&made, names.constructor(&made), fields);
            }
        }
        Self(scope)
    }

    pub fn term(&mut self, expression: &Sexpr<'a>) -> Result<Term, ReadError> {
        self.0.term(expression)
    }

    /// Lets later terms use the name.
    pub fn bind(&mut self, name: &str, term: Term) {
        self.0.globals.insert(name.to_owned(), Macro { parameters: Vec::new(), body: term });
    }

    /// A `define-fun` of a model: its name, and its body, in which parameter `n` is the variable `n`.
    pub fn definition(&mut self, definition: &Sexpr<'a>) -> Result<(&'a str, Term), ReadError> {
        let Some(("define-fun", [name, parameters, _, body])) = definition.form() else {
            return Err(definition.error("expected `define-fun`"));
        };
        self.0.variables.clear();
        Ok((name.expect_symbol()?, self.0.abstraction(parameters, body)?.body))
    }
}
