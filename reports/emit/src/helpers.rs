//! The small functions that kernels call, each written once and only if it is used.

use tensorproof_ir::DType;

use crate::Result;
use crate::sizes::Notation;
use crate::syntax::{Text, c_type, grouped, mentions};

/// Functions with their contracts, a blank line between two. Each calls only earlier ones, and a `$word` is a blank.
const LIBRARY: &str = include_str!("library.c.in");
const PURE: &str = "assigns \\nothing";

#[derive(Default)]
pub struct Helpers {
    names: Vec<String>,
    pub text: Text,
}

/// The row-major position, as a formula.
pub fn flat(positions: &[String], dims: &[String]) -> String {
    let Some((first, rest)) = positions.split_first() else { return "0".into() };
    rest.iter().zip(&dims[1..]).fold(first.clone(), |outer, (position, dim)| {
        format!("{} * {} + {}", grouped(&outer), grouped(dim), grouped(position))
    })
}

impl Helpers {
    /// The function for the row-major position in that many axes, two or more. Each is one multiplication
    /// away from the one before, which is as much as SMT solvers manage at a time.
    pub fn position(&mut self, rank: usize, notation: &Notation) -> String {
        let outer = (rank > 2).then(|| self.position(rank - 1, notation));
        let [positions, dims] =
            ["i", "d"].map(|stem| (0..rank).map(|axis| format!("{stem}{axis}")).collect::<Vec<_>>());
        let inside: Vec<_> =
            positions.iter().zip(&dims).map(|(position, dim)| format!("0 <= {position} < {dim}")).collect();
        let (count, last, index) = (dims.join(" * "), rank - 1, notation.index_type());
        let contract = [
            format!("requires {}", inside.join(" && ")),
            format!("requires {count} <= {}", notation.index_limit()),
            PURE.into(),
            format!("ensures \\result == {}", flat(&positions, &dims)),
            format!("ensures 0 <= \\result < {count}"),
        ];
        let body = match outer {
            Some(outer) => {
                let (before, extent) =
                    ([&positions[..last], &dims[..last]].concat().join(", "), dims[..last].join(" * "));
                vec![format!("return at2({outer}({before}), i{last}, {extent}, d{last});")]
            }
            None => vec!["(void)d0;".into(), "return i0 * d1 + i1;".into()],
        };
        let parameters: Vec<_> = positions.iter().chain(&dims).map(|name| format!("{index} {name}")).collect();
        self.define(format!("at{rank}"), &index, &parameters, &contract, &body)
    }

    /// A function of `a`, and of `b` if the formula has it. The formula is both its body and its contract.
    pub fn pure(&mut self, name: &str, dtype: DType, formula: &str) -> Result<String> {
        self.meaning(name, dtype, formula, formula)
    }

    /// The same with a contract of its own, over the reals.
    pub fn meaning(&mut self, name: &str, dtype: DType, formula: &str, term: &str) -> Result<String> {
        let contract = [PURE.into(), format!("ensures \\result == ({term})")];
        self.of_operands(&c_type(dtype)?, name, dtype, &contract, formula)
    }

    /// The same for a formula that ACSL would read otherwise than C does.
    pub fn opaque(&mut self, name: &str, dtype: DType, formula: &str) -> Result<String> {
        self.giving(&c_type(dtype)?, name, dtype, formula)
    }

    /// The same for a result of another type.
    pub fn giving(&mut self, returns: &str, name: &str, dtype: DType, formula: &str) -> Result<String> {
        self.of_operands(returns, name, dtype, &[PURE.into()], formula)
    }

    pub fn conversion(&mut self, name: String, from: &str, to: &str, formula: &str) -> String {
        self.define(name, to, &[format!("{from} a")], &[PURE.into()], &[format!("return {formula};")])
    }

    /// A function of the library, with its blanks filled in.
    pub fn listed(&mut self, name: &str, words: &[(&str, &str)]) -> String {
        let filled = |text: &str| words.iter().fold(text.to_owned(), |text, (blank, word)| text.replace(blank, word));
        let full_name = filled(name);
        if !self.names.contains(&full_name) {
            let text = filled(library().find(|(listed, _)| *listed == name).expect("the library has it").1);
            for (callee, _) in library().take_while(|(listed, _)| *listed != name) {
                if mentions(&text, callee) {
                    self.listed(callee, &[]);
                }
            }
            self.text.text += &format!("{}\n\n", text.trim_end());
            self.names.push(full_name.clone());
        }
        full_name
    }

    fn of_operands(
        &mut self,
        returns: &str,
        name: &str,
        dtype: DType,
        contract: &[String],
        formula: &str,
    ) -> Result<String> {
        let spelled = c_type(dtype)?;
        let used = ["a", "b"].into_iter().filter(|operand| mentions(formula, operand));
        let parameters: Vec<_> = used.map(|operand| format!("{spelled} {operand}")).collect();
        Ok(self.define(format!("{name}_{dtype}"), returns, &parameters, contract, &[format!("return {formula};")]))
    }

    fn define(
        &mut self,
        name: String,
        returns: &str,
        parameters: &[String],
        contract: &[String],
        body: &[String],
    ) -> String {
        if !self.names.contains(&name) {
            self.text.annotation(contract);
            self.text.open(format!("static inline {returns} {name}({})", parameters.join(", ")));
            body.iter().for_each(|statement| self.text.line(statement));
            self.text.close();
            self.text.blank();
            self.names.push(name.clone());
        }
        name
    }
}

/// The name and the text of each function.
fn library() -> impl Iterator<Item = (&'static str, &'static str)> {
    LIBRARY.split("\n\n").filter_map(|text| {
        let (head, _) = text.lines().find(|line| line.starts_with("static"))?.split_once('(')?;
        Some((head.rsplit(' ').next()?, text))
    })
}
