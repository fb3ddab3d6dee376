//! The small functions that kernels call, each written once and only if it is used.

use tensorproof_domains::Interval;
use tensorproof_ir::{DType, Scalar};

use crate::Result;
use crate::sizes::Notation;
use crate::syntax::{Text, c_type, grouped, literal, mentions};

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
            "assigns \\nothing".into(),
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
        let contract = ["assigns \\nothing".into(), format!("ensures \\result == ({formula})")];
        self.of_operands(name, dtype, &contract, formula)
    }

    /// The same for a formula that ACSL would read otherwise than C does.
    pub fn opaque(&mut self, name: &str, dtype: DType, formula: &str) -> Result<String> {
        self.of_operands(name, dtype, &["assigns \\nothing".into()], formula)
    }

    /// A conversion to an integer that is defined for every operand.
    pub fn saturation(&mut self, from: DType, to: DType) -> Result<String> {
        let (source, target) = (c_type(from)?, c_type(to)?);
        let limits = to.limits().into_iter().flat_map(|limits| [("<=", limits.low()), (">=", limits.high())]);
        let mut formula = if from.is_float() { "a != a ? 0 : ".to_owned() } else { String::new() };
        for (sign, end) in limits.filter_map(|(sign, end)| Some((sign, end?))) {
            let exceeds = |own: Interval| own.contains(end + if sign == "<=" { -1 } else { 1 });
            if from.limits().is_none_or(exceeds) {
                let end = literal(to, Scalar::Int(end), true);
                formula += &format!("a {sign} ({source}){end} ? ({target}){end} : ");
            }
        }
        let (name, contract) = (format!("{from}_to_{to}"), ["assigns \\nothing".to_owned()]);
        Ok(self.define(name, &target, &[format!("{source} a")], &contract, &[format!("return {formula}({target})a;")]))
    }

    fn of_operands(&mut self, name: &str, dtype: DType, contract: &[String], formula: &str) -> Result<String> {
        let own = c_type(dtype)?;
        let used = ["a", "b"].into_iter().filter(|operand| mentions(formula, operand));
        let parameters: Vec<_> = used.map(|operand| format!("{own} {operand}")).collect();
        Ok(self.define(format!("{name}_{dtype}"), &own, &parameters, contract, &[format!("return {formula};")]))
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
