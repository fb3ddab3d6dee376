//! Sorts, and the commands that declare them.

use tensorproof_horn_ir::{Constructor, Datatype, Declaration, Field, Sort, Term};

use super::bits;
use super::terms::{Macro, Scope};
use crate::ReadError;
use crate::sexpr::Sexpr;

const BUILT_IN: [&str; 4] = ["Bool", "Int", "Real", "Array"];
/// Names can make a sort exponentially larger than its text.
const MAX_SORT_SIZE: usize = 1000;

impl<'a> Scope<'a> {
    pub fn sort(&self, expression: &Sexpr) -> Result<Sort, ReadError> {
        if let Some(declared) = expression.symbol().and_then(|name| self.sorts.get(name)) {
            return Ok(declared.clone());
        }
        match (expression.symbol(), expression.form()) {
            (Some("Bool"), _) => Ok(Sort::Bool),
            (Some("Int"), _) => Ok(Sort::Int),
            (Some("Real"), _) => Ok(Sort::Real),
            (_, Some(("Array", [index, element]))) => Some(Sort::array(self.sort(index)?, self.sort(element)?))
                .filter(|array| size(array) <= MAX_SORT_SIZE)
                .ok_or_else(|| ReadError::unsupported(expression.span, "this sort is too large")),
            (_, Some(("_", [name, width]))) if name.symbol() == Some("BitVec") => {
                bits::width(width).map(Sort::BitVector)
            }
            (Some("String" | "RegLan"), _) => Err(expression.lacking("strings")),
            (_, Some(("Seq", _))) => Err(expression.lacking("sequences")),
            (_, Some(("Set", _))) => Err(expression.lacking("sets")),
            (Some("Float16" | "Float32" | "Float64" | "Float128" | "RoundingMode"), _)
            | (_, Some(("_", [_, _, _]))) => Err(expression.lacking("floating point")),
            (Some(name), _) => Err(expression.error(format!("`{name}` is not a sort"))),
            _ => Err(expression.error("expected a sort, such as Int or (Array Int Int)")),
        }
    }

    pub fn define_sort(&mut self, name: &Sexpr, parameters: &Sexpr, sort: &Sexpr) -> Result<(), ReadError> {
        if !parameters.expect_list()?.is_empty() {
            return Err(parametric(parameters));
        }
        self.name_sort(name, self.sort(sort)?)
    }

    /// The operands of `declare-datatypes`, in the standard's form or in Z3's older one.
    pub fn declare_family(&mut self, names: &Sexpr<'a>, types: &Sexpr<'a>) -> Result<(), ReadError> {
        let (names, bodies) = (names.expect_list()?, types.expect_list()?);
        let mut members = Vec::new();
        for (position, body) in bodies.iter().enumerate() {
            let items = body.expect_list()?;
            members.push(match names.get(position).map(|name| (name, name.list())) {
                None if names.is_empty() => items.split_first().ok_or_else(|| body.error("expected a name"))?,
                Some((_, Some([name, arity]))) if arity.symbol() == Some("0") && names.len() == bodies.len() => {
                    (name, items)
                }
                Some((name, None | Some([_, _]))) if names.len() == bodies.len() => return Err(parametric(name)),
                _ => return Err(types.error("expected one list of constructors for each `(name 0)`")),
            });
        }
        self.declare_datatypes(&members)
    }

    /// Each type comes with its name and its constructors.
    pub fn declare_datatypes(&mut self, members: &[(&Sexpr<'a>, &[Sexpr<'a>])]) -> Result<(), ReadError> {
        let names = members.iter().map(|(name, _)| name.expect_symbol()).collect::<Result<Vec<_>, _>>()?;
        let declaration = |(name, (_, constructors)): (&&str, &(_, &[Sexpr]))| {
            let constructors = constructors.iter().map(|made| self.constructor_of(made, &names));
            Ok(Declaration { name: (*name).to_owned(), constructors: constructors.collect::<Result<_, _>>()? })
        };
        let declarations = names.iter().zip(members).map(declaration).collect::<Result<_, ReadError>>()?;
        let family = Datatype::declare(self.sorts.len(), declarations)
            .map_err(|member| members[member].0.error("this type has no finite value"))?;
        for (datatype, (name, constructors)) in family.iter().zip(members) {
            if datatype.base_size() > MAX_SORT_SIZE {
                return Err(ReadError::unsupported(name.span, "the values of this type are too large"));
            }
            self.name_sort(name, Sort::Data(datatype.clone()))?;
            for (made, place) in datatype.constructors().zip(*constructors) {
                let fields = (0..made.fields().len()).map(|field| made.field_name(field).to_owned()).collect();
                if let Some(taken) = self.name_constructor(&made, made.name().to_owned(), fields) {
                    return Err(place.error(format!("`{taken}` is declared twice")));
                }
            }
        }
        Ok(())
    }

    /// Defines the constructor, its selectors and its tester. Gives a name that was already taken, if there is one.
    pub fn name_constructor(&mut self, made: &Constructor, name: String, fields: Vec<String>) -> Option<String> {
        let parameters: Vec<Term> = made.fields().into_iter().map(|sort| self.fresh("x", sort)).collect();
        let value = self.fresh("x", Sort::Data(made.datatype.clone()));
        let of_value = |body| Macro { parameters: vec![value.clone()], body };
        self.constructors.insert(name.clone(), made.clone());
        self.globals.entry(format!("is-{name}")).or_insert_with(|| of_value(made.made(&value)));
        let selectors = fields.into_iter().zip(made.parts_of(&value).into_iter().map(of_value));
        let mut meanings = selectors.chain([(name, Macro { body: made.apply(parameters.clone()), parameters })]);
        meanings.find_map(|(name, meaning)| self.globals.insert(name.clone(), meaning).map(|_| name))
    }

    fn constructor_of(&self, made: &Sexpr, siblings: &[&str]) -> Result<(String, Vec<(String, Field)>), ReadError> {
        if made.symbol() == Some("par") {
            return Err(parametric(made));
        }
        let sibling = |sort: &Sexpr| siblings.iter().position(|name| sort.symbol() == Some(name));
        let field = |field: &Sexpr| {
            let Some((name, [sort])) = field.form() else { return Err(field.error("expected `(selector sort)`")) };
            if sort.list().is_some_and(|parts| parts.iter().any(|part| sibling(part).is_some())) {
                return Err(ReadError::unsupported(sort.span, "recursion through an array is not supported"));
            }
            let sort = sibling(sort).map_or_else(|| self.sort(sort).map(Field::Other), |n| Ok(Field::Sibling(n)))?;
            Ok((name.to_owned(), sort))
        };
        let (name, fields) = made.list().and_then(<[_]>::split_first).unwrap_or((made, &[]));
        Ok((name.expect_symbol()?.to_owned(), fields.iter().map(field).collect::<Result<_, _>>()?))
    }

    fn name_sort(&mut self, name: &Sexpr, sort: Sort) -> Result<(), ReadError> {
        let text = name.expect_symbol()?;
        if BUILT_IN.contains(&text) || self.sorts.insert(text.to_owned(), sort).is_some() {
            return Err(name.error(format!("the sort `{text}` is already declared")));
        }
        Ok(())
    }
}

fn size(sort: &Sort) -> usize {
    sort.parts().map_or(1, |(index, element)| 1 + size(index) + size(element))
}

fn parametric(place: &Sexpr) -> ReadError {
    ReadError::unsupported(place.span, "sorts with parameters are not supported; declare each instance on its own")
}
