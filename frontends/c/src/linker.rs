//! Joins files and their contract file into one program.

use tensorproof_c_ir::{Loc, Origin, Statement, Unit};

use crate::parser::{CONSTRUCTOR, Parser, unsupported};
use crate::preprocessor::{Files, Preprocessor};
use crate::{Parsed, Program, fail};

/// Reads the files one after another into one unit.
pub fn run<'a>(program: &'a Program, files: &mut Files<'a>) -> Parsed<Unit> {
    let mut parser = Parser::new(Vec::new(), program.abi);
    let contracts = program.contracts.map(|contract| (contract, files.add(contract.source.clone(), Origin::Contract)));
    let mut pending: Vec<_> =
        contracts.iter().flat_map(|(contract, file)| contract.functions.iter().map(|entry| (entry, *file))).collect();
    for (position, (source, options)) in program.files.iter().enumerate() {
        let mut preprocessor = Preprocessor::new(files, options);
        let tokens = preprocessor.run(source)?;
        parser.read_file(tokens, &preprocessor.files.origins)?;
        let is_last = position + 1 == program.files.len();
        for (entry, file) in std::mem::take(&mut pending) {
            let loc = Loc { source: file, start: entry.name.span.start as u32, end: entry.name.span.end as u32 };
            match parser.specified(&entry.name.text, is_last) {
                Some(id) => parser.specify(id, entry, preprocessor.annotation(entry, file)?, loc)?,
                None if is_last => return fail(loc, format!("the code has no function `{}`", entry.name.text)),
                None => pending.push((entry, file)),
            }
        }
    }
    let mut unit = parser.finish();
    for (loc, is_heeded) in &files.parallel {
        match is_heeded {
            true => unit.unsupported.push((*loc, "OpenMP".into())),
            false => unit.unchecked.push(*loc),
        }
    }
    run_constructors(&mut unit);
    Ok(unit)
}

/// A constructor may change any global variable before `main` starts, so nothing is claimed of `main` after one.
fn run_constructors(unit: &mut Unit) {
    let Some((loc, what)) = unit.unsupported.iter().find(|(_, what)| what == CONSTRUCTOR) else { return };
    let main = unit.functions.iter_mut().find(|function| function.name == "main");
    if let Some(body) = main.and_then(|main| main.body.as_mut()) {
        let rest = std::mem::replace(body, Statement::Block(Vec::new()));
        *body = Statement::Block(vec![Statement::Expr(unsupported(what, *loc)), rest]);
    }
}
