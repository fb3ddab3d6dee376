//! Sizes and conditions in the syntax that C and ACSL share.

use std::collections::BTreeMap;

use tensorproof_domains::size::{Atom, Cond, Facts, Size, Symbol};
use tensorproof_domains::{Interval, Lattice, div_ceil};
use tensorproof_ir::DType;

use crate::syntax::{Identifiers, grouped};
use crate::{Job, Refusal, Result};

pub const UNMEASURED: &str = "one of its sizes depends on data in a way that the C cannot follow";
/// No tensor has more elements, so that its bytes can be counted in 64 bits.
const MOST_ELEMENTS: u64 = 1 << 56;

/// The model's dims, which become parameters, and the sizes that have been taken from data so far.
#[derive(Clone)]
pub struct Dims {
    /// What each of the model's symbols is in C: a parameter, a variable, or the constant that the contract fixes.
    values: BTreeMap<Symbol, Size>,
    pub parameters: Vec<Symbol>,
    measured: usize,
    /// Its facts are the contract and the tests that the run has passed, over the names in C.
    pub notation: Notation,
}

impl Dims {
    pub fn of(job: &Job) -> Result<Self> {
        let (mut values, mut parameters, mut identifiers) = (BTreeMap::new(), Vec::new(), Identifiers::default());
        let (plan, facts) = (&job.stages.plan, &job.stages.entry);
        let shapes = plan.inputs.iter().flat_map(|(_, id)| plan[*id].tensor.shape.iter());
        let tied = facts.conditions_on(&shapes.clone().flat_map(Size::symbols).collect());
        for symbol in shapes.flat_map(Size::symbols).chain(tied.iter().flat_map(Cond::symbols)) {
            let range = facts.bounds(&symbol.clone().into());
            if range.high().is_none_or(|high| high > i32::MAX.into()) {
                let help =
                    format!("limit it in the contract, or with --dim {}=1..N", symbol.name().unwrap_or_default());
                return Err(Refusal {
                    cause: format!("the arena is planned for the largest sizes, but {symbol} has no limit below 2^31"),
                    help: Some(help),
                });
            }
            values.entry(symbol).or_insert_with_key(|symbol| match range.as_point() {
                Some(value) => value.into(),
                None => {
                    let parameter = Symbol::named(&identifiers.fresh("n", symbol.name().unwrap_or_default()));
                    parameters.push(parameter.clone());
                    parameter.into()
                }
            });
        }
        let conds: Vec<_> = tied.iter().map(|cond| cond.substitute(&|symbol| values.get(symbol).cloned())).collect();
        let bits = if job.index_bits.min(job.pointer_bits) <= 32 { 32 } else { 64 };
        Ok(Self {
            values,
            parameters,
            measured: 0,
            notation: Notation { facts: conds.iter().collect(), bits, names: BTreeMap::new() },
        })
    }

    pub fn knows(&self, symbol: &Symbol) -> bool {
        self.values.contains_key(symbol)
    }

    /// These and one more size from data, its name in C, and the tests that it must pass: its range, then its relations.
    pub fn measuring(&self, job: &Job, symbol: &Symbol) -> Result<(Self, Symbol, Vec<String>)> {
        let (passed, name) = (&job.stages.passed, Symbol::named(&format!("m{}", self.measured)));
        let allowed = job.max_data_size.map_or(Interval::ALL, |most| Interval::new(-i128::from(most), most.into()));
        let range = passed.bounds(&symbol.clone().into()).meet(&allowed);
        // The ends of the index type are left for the values that saturate.
        if !range.abs().leq(&Interval::at_most(i128::from(i32::MAX) - 1)) {
            return Err(Refusal::new(format!("the size {symbol} depends on data, and has no limit below 2^31"))
                .with_help("narrow the range of the inputs that decide it, or give --max-data-size"));
        }
        let ends = range.low().zip(range.high());
        let mut tests = Vec::from_iter(ends.map(|(low, high)| format!("{low} <= {name} && {name} <= {high}")));
        let mut dims = self.clone();
        dims.measured += 1;
        dims.values.insert(symbol.clone(), name.clone().into());
        dims.notation.facts.restrict(&name, range);
        for cond in passed.conditions() {
            let symbols = cond.symbols();
            if symbols.contains(symbol) && symbols.iter().all(|other| dims.knows(other)) {
                let cond = cond.substitute(&|other| dims.values.get(other).cloned());
                // A test is written before it is assumed, since it must be safe on the values that fail it.
                if let (false, Ok(test)) = (dims.notation.facts.proves(&cond), dims.notation.cond(&cond)) {
                    dims.notation.facts.assume(&cond);
                    tests.push(test);
                }
            }
        }
        if range.is_bottom() || dims.notation.facts.is_contradictory() {
            return Err(Refusal::new(format!("the size {symbol} is beyond --max-data-size in every run")));
        }
        Ok((dims, name, tests))
    }

    /// The most elements of a shape of the plan.
    pub fn most_elements(&self, shape: &[Size]) -> Result<u64> {
        let count = Size::product(&self.shape(shape));
        let most = self.notation.facts.bounds(&count).high().and_then(|most| u64::try_from(most.max(0)).ok());
        let cause = if count.is_lost() { UNMEASURED } else { "it has too many elements" };
        most.filter(|most| *most <= MOST_ELEMENTS && !count.is_lost()).ok_or_else(|| Refusal::new(cause))
    }

    /// A size of the plan over the names in C. It is lost if it depends on data that has not been measured.
    pub fn translate(&self, size: &Size) -> Size {
        let value = |symbol: &Symbol| symbol.name().map(|_| self.values.get(symbol).cloned().unwrap_or(Size::LOST));
        self.notation.facts.simplify(&size.substitute(&value))
    }

    pub fn shape(&self, shape: &[Size]) -> Vec<Size> {
        shape.iter().map(|dim| self.translate(dim)).collect()
    }
}

#[derive(Clone)]
pub struct Notation {
    /// They must bound every symbol that is written.
    pub facts: Facts,
    bits: u32,
    /// The symbols that are written as something other than their name.
    names: BTreeMap<Symbol, String>,
}

impl Notation {
    pub fn index_type(&self) -> String {
        format!("int{}_t", self.bits)
    }

    pub fn index_dtype(&self) -> DType {
        if self.bits == 32 { DType::I32 } else { DType::I64 }
    }

    pub fn index_limit(&self) -> String {
        format!("INT{}_MAX", self.bits)
    }

    pub fn under(&self, facts: Facts) -> Self {
        Self { facts, ..self.clone() }
    }

    pub fn naming(&self, symbol: &Symbol, text: &str) -> Self {
        let mut notation = self.clone();
        notation.names.insert(symbol.clone(), grouped(text));
        notation
    }

    pub fn size(&self, size: &Size) -> Result<String> {
        let text = unquoted(&self.over_texts(size)?);
        let is_one_atom = size.as_atom().is_some_and(|atom| atom.operands().is_some());
        Ok(if is_one_atom { text[1..text.len() - 1].to_owned() } else { text })
    }

    pub fn cond(&self, cond: &Cond) -> Result<String> {
        let joined = |parts: &[Cond], connective: &str| {
            let nested = |part: &Cond| matches!(part, Cond::All(_) | Cond::Any(_));
            let texts =
                parts.iter().map(|part| self.cond(part).map(|text| if nested(part) { grouped(&text) } else { text }));
            Ok(texts.collect::<Result<Vec<_>>>()?.join(connective))
        };
        match cond {
            Cond::Constant(_) => Ok(cond.to_string()),
            Cond::All(parts) => joined(parts, " && "),
            Cond::Any(parts) => joined(parts, " || "),
            Cond::NonNegative(size) => Ok(unquoted(&Cond::NonNegative(self.over_texts(size)?))),
            Cond::Zero(size) => Ok(unquoted(&Cond::Zero(self.over_texts(size)?))),
            Cond::NonZero(size) => Ok(unquoted(&Cond::NonZero(self.over_texts(size)?))),
        }
    }

    /// The number of elements, as the product of the dims in order, which is how provers meet it in flat indices.
    pub fn count(&self, shape: &[Size]) -> Result<String> {
        let count = Size::product(shape);
        self.check_fits(&count)?;
        let factors: Vec<_> = shape.iter().filter(|dim| **dim != Size::ONE).collect();
        if count.as_constant().is_some() || factors.len() == 1 {
            return self.size(&count);
        }
        Ok(factors.into_iter().map(|dim| Ok(grouped(&self.size(dim)?))).collect::<Result<Vec<_>>>()?.join(" * "))
    }

    /// The same polynomial, with each atom replaced by a symbol whose name is the atom's text.
    fn over_texts(&self, size: &Size) -> Result<Size> {
        self.check_fits(size)?;
        let mut refusal = None;
        let written = size.rewrite(&mut |atom| match self.atom(atom) {
            Ok(text) => Some(Size::named(&text)),
            Err(error) => {
                refusal = Some(error);
                Some(Size::ZERO)
            }
        });
        refusal.map_or(Ok(written), Err)
    }

    fn atom(&self, atom: &Atom) -> Result<String> {
        let operand = |size: &Size| Ok(grouped(&self.size(size)?));
        match atom {
            Atom::Symbol(symbol) => Ok(self.names.get(symbol).cloned().unwrap_or_else(|| symbol.to_string())),
            Atom::Min(a, b) | Atom::Max(a, b) => {
                let (a, b, sign) = (operand(a)?, operand(b)?, if matches!(atom, Atom::Min(..)) { '<' } else { '>' });
                Ok(format!("({a} {sign} {b} ? {a} : {b})"))
            }
            // C truncates, which is rounding down once the dividend is raised above zero.
            Atom::Floor(a, b) => match (self.facts.bounds(a).low(), self.facts.bounds(b).low()) {
                (Some(0..), Some(1..)) => Ok(format!("({} / {})", operand(a)?, operand(b)?)),
                (Some(least), Some(by @ 1..)) => {
                    let raised = div_ceil(-least, by);
                    Ok(format!("({} / {} - {raised})", operand(&(a + b * raised))?, operand(b)?))
                }
                _ => Err(Refusal::new(format!("the divisor {b} is not known to be positive"))),
            },
        }
    }

    /// No partial sum or product can overflow, in whatever order C works them out.
    fn check_fits(&self, size: &Size) -> Result<()> {
        if size.is_lost() {
            return Err(Refusal::new(UNMEASURED));
        }
        let magnitude = |atom: &Atom| self.facts.bounds(&atom.clone().into()).abs().max(Interval::point(1));
        let total = size.terms().iter().fold(Interval::point(size.constant_term().abs()), |sum, term| {
            sum + term
                .factors
                .iter()
                .fold(Interval::point(term.coefficient.abs()), |product, atom| product * magnitude(atom))
        });
        match total.leq(&Interval::at_most((1 << (self.bits - 1)) - 1)) {
            true => Ok(()),
            false => Err(Refusal::new(format!("the size {size} may not fit in {}", self.index_type()))
                .with_help("lower the largest sizes in the contract, or with --dim")),
        }
    }
}

/// Whether it only bounds one symbol.
pub fn is_range(cond: &Cond) -> bool {
    matches!(cond, Cond::NonNegative(size) if size.parts() == 1)
}

fn unquoted(printed: &dyn ToString) -> String {
    printed.to_string().replace('`', "")
}
