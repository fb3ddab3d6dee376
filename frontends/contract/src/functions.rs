//! A contract for C: the target's ABI, and clauses for functions whose code cannot be edited.

use tensorproof_c_ir::{Abi, ContractFile, Phrase, Specification};
use tensorproof_ir::{InputError, Source};

use crate::field::{self, Field, Resolved};
use crate::suggestion::suggestion;

/// The clauses stay text, since only the code can say what their names mean.
pub fn read_functions(source: Source) -> Result<ContractFile, InputError> {
    let document = field::document(&source)?;
    let [target, functions] = Field::root(&source, document.as_table()).keys(["target", "functions"])?;
    let [abi] = target.map_or(Ok([None]), |target| target.keys(["abi"]))?;
    let abi = abi.as_ref().map(read_abi).transpose()?;
    let functions = functions.map_or(Ok(Vec::new()), |table| table.fields()?.iter().map(specification).collect())?;
    Ok(ContractFile { source, abi, functions })
}

fn read_abi(field: &Field) -> Resolved<Abi> {
    let name = field.text()?;
    Abi::named(name).ok_or_else(|| {
        field.error(format!("`{name}` is not an ABI")).with_help(suggestion(name, Abi::NAMED.map(|(known, _)| known)))
    })
}

fn specification(function: &Field) -> Resolved<Specification> {
    let [requires, ensures, assigns, apart] = function.keys(["requires", "ensures", "assigns", "apart"])?;
    let clauses = |list: Field| list.items().iter().map(clause).collect::<Resolved<Vec<_>>>();
    Ok(Specification {
        name: phrase(function.key, &function.at_key()),
        requires: requires.map(clauses).transpose()?.unwrap_or_default(),
        ensures: ensures.map(clauses).transpose()?.unwrap_or_default(),
        assigns: assigns.map(clauses).transpose()?,
        is_apart: apart.map_or(Ok(false), |flag| flag.flag())?,
    })
}

/// It may end in the `;` that it has in an annotation.
fn clause(field: &Field) -> Resolved<Phrase> {
    let text = field.text()?.trim_end().trim_end_matches(';');
    Ok(phrase(text, &field.within(0..text.len())))
}

fn phrase(text: &str, field: &Field) -> Phrase {
    Phrase { text: text.to_owned(), span: field.place().map(|place| place.span).unwrap_or_default() }
}
