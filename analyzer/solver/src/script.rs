//! Questions as SMT-LIB text. Every name is made up here, so nothing from an input file reaches the solver.

use std::fmt::Write;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use tensorproof_horn_ir::{Constructor, Datatype, Function, Kind, Names, Op, Sort, Term};

/// A shared subterm of at least this size is written once.
const WORTH_A_NAME: usize = 40;

/// What one session has declared, and the commands that it has not yet sent.
#[derive(Default)]
pub(crate) struct Script {
    text: String,
    pub datatypes: Vec<Datatype>,
    variables: FxHashMap<Term, usize>,
    bound: FxHashSet<Term>,
    functions: FxHashMap<Arc<Function>, usize>,
    shared: FxHashMap<Term, usize>,
    /// How many labels for assumptions are declared.
    labels: usize,
}

pub(crate) struct Question {
    pub before: String,
    pub check: String,
    pub after: String,
    /// The name by which a core calls each assumption.
    pub labels: Vec<String>,
}

impl Script {
    pub fn new() -> Self {
        Self { text: "(push)".to_owned(), ..Self::default() }
    }

    pub fn assert(&mut self, assertions: &[Term]) {
        self.introduce(assertions);
        for assertion in assertions {
            self.text += &format!("(assert {})\n", self.print(assertion));
        }
    }

    pub fn question(&mut self, assumptions: &[Term], wanted: &[Term]) -> Question {
        self.introduce(assumptions);
        wanted.iter().for_each(|term| self.declare(term));
        for label in self.labels..assumptions.len() {
            let _ = write!(self.text, "(declare-const a{label} Bool)");
        }
        self.labels = self.labels.max(assumptions.len());
        let (mut labels, mut meanings, mut after) = (Vec::new(), String::new(), String::new());
        for (position, assumption) in assumptions.iter().enumerate() {
            if assumption.as_variable().is_some() {
                labels.push(self.print(assumption));
            } else {
                let _ = write!(meanings, "(assert (=> a{position} {}))", self.print(assumption));
                labels.push(format!("a{position}"));
            }
        }
        if !wanted.is_empty() {
            let wanted: Vec<_> = wanted.iter().map(|term| self.print(term)).collect();
            after += &format!("(get-value ({}))", wanted.join(" "));
        }
        let mut check = "(check-sat)".to_owned();
        if !labels.is_empty() {
            check = format!("(check-sat-assuming ({}))", labels.join(" "));
            after += "(get-unsat-core)";
        }
        if !meanings.is_empty() {
            self.text.extend(["(push)", &meanings]);
            after += "(pop)";
        }
        Question { before: std::mem::take(&mut self.text), check, after, labels }
    }

    fn introduce(&mut self, terms: &[Term]) {
        terms.iter().for_each(|term| self.declare(term));
        let (mut uses, mut visited) = (FxHashMap::default(), FxHashSet::default());
        terms.iter().for_each(|term| count_uses(term, &mut uses));
        terms.iter().for_each(|term| self.name_shared(term, &uses, &mut visited));
    }

    /// Bound variables are declared too. Their binders hide those declarations.
    fn declare(&mut self, term: &Term) {
        term.walk(&mut |part| {
            let known = self.datatypes.len();
            part.sort().collect_datatypes(&mut self.datatypes);
            if let Kind::Apply(Op::Call(function), _) = part.kind() {
                function.parameters.iter().for_each(|sort| sort.collect_datatypes(&mut self.datatypes));
            }
            self.text += &declare_datatypes(&self.datatypes[known..]);
            let sort = || Names::Numbered.sort(part.sort());
            match part.kind() {
                Kind::Variable(_) if !self.variables.contains_key(part) => {
                    let _ = write!(self.text, "(declare-const x{} {})", self.variables.len(), sort());
                    self.variables.insert(part.clone(), self.variables.len());
                }
                Kind::Apply(Op::Call(function), _) if !self.functions.contains_key(function) => {
                    let (number, parameters) = (self.functions.len(), sorts(&function.parameters));
                    let _ = write!(self.text, "(declare-fun f{number} ({parameters}) {})", sort());
                    self.functions.insert(function.clone(), number);
                }
                Kind::Quantified(_, bound, _) => self.bound.extend(bound.iter().cloned()),
                _ => {}
            }
            true
        });
    }

    fn name_shared(&mut self, term: &Term, uses: &FxHashMap<Term, usize>, visited: &mut FxHashSet<Term>) {
        if term.size() < WORTH_A_NAME || self.shared.contains_key(term) || !visited.insert(term.clone()) {
            return;
        }
        term.children().iter().for_each(|child| self.name_shared(child, uses, visited));
        if uses[term] > 1 && !matches!(term.kind(), Kind::Apply(Op::Call(_), _)) && self.is_movable(term) {
            self.text += &format!(
                "(define-fun t{} () {} {})\n",
                self.shared.len(),
                Names::Numbered.sort(term.sort()),
                self.print(term)
            );
            self.shared.insert(term.clone(), self.shared.len());
        }
    }

    fn print(&self, term: &Term) -> String {
        let name = |part: &Term| match part.kind() {
            Kind::Apply(Op::Call(function), _) => Some(format!("f{}", self.functions[function])),
            Kind::Variable(_) => Some(format!("x{}", self.variables[part])),
            _ if part.size() < WORTH_A_NAME => None,
            _ => self.shared.get(part).filter(|_| self.is_movable(part)).map(|number| format!("t{number}")),
        };
        term.printed(&name).with(Names::Numbered).to_string()
    }

    /// Under a binder, a definition would speak of the declared variable in place of the bound one.
    fn is_movable(&self, term: &Term) -> bool {
        self.bound.is_empty() || !term.any(|part| self.bound.contains(part))
    }
}

fn count_uses(term: &Term, uses: &mut FxHashMap<Term, usize>) {
    if term.size() >= WORTH_A_NAME && *uses.entry(term.clone()).and_modify(|count| *count += 1).or_insert(1) == 1 {
        term.children().iter().for_each(|child| count_uses(child, uses));
    }
}

pub(crate) fn sorts(sorts: &[Sort]) -> String {
    sorts.iter().map(|sort| Names::Numbered.sort(sort)).collect::<Vec<_>>().join(" ")
}

/// One command for each family, whose members must stand together.
pub(crate) fn declare_datatypes(datatypes: &[Datatype]) -> String {
    let names = Names::Numbered;
    let constructor = |made: Constructor| {
        let field = |(field, sort)| format!(" ({} {})", names.field(&made, field), names.sort(&sort));
        format!(
            "({}{})",
            names.constructor(&made),
            made.fields().into_iter().enumerate().map(field).collect::<String>()
        )
    };
    let command = |family: &[Datatype]| {
        let sorts: String = family.iter().map(|member| format!("({} 0)", names.datatype(member))).collect();
        let bodies =
            family.iter().map(|member| format!("({})", member.constructors().map(constructor).collect::<String>()));
        format!("(declare-datatypes ({sorts}) ({}))", bodies.collect::<String>())
    };
    datatypes.chunk_by(|a, b| a.family().any(|member| member == *b)).map(command).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn question(assertions: &[Term], wanted: &[Term]) -> String {
        let mut script = Script::new();
        script.assert(assertions);
        let Question { before, check, after, .. } = script.question(&[], wanted);
        [before, check, after].concat()
    }

    #[test]
    fn names_from_the_input_never_reach_the_solver() {
        let function = Function { name: "|) (exit".to_owned(), parameters: vec![Sort::Int], result: Sort::Bool };
        let x = Term::variable(3, Sort::Int);
        let text = question(&[Term::call(&Arc::new(function), vec![x.clone()])], &[x]);
        let declarations = "(declare-fun f0 (Int) Bool)(declare-const x0 Int)";
        assert_eq!(text, format!("(push){declarations}(assert (f0 x0))\n(check-sat)(get-value (x0))"));
    }

    #[test]
    fn shared_terms_are_written_once() {
        let doubled = (0..60).fold(Term::variable(0, Sort::Int), |term, _| term.clone() + term);
        assert!(question(&[doubled.below(&Term::int(0))], &[]).len() < 4000);
    }
}
