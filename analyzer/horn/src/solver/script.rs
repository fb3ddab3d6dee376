//! Questions as SMT-LIB text. Every name is made up here, so nothing from an input file reaches the solver.

use std::fmt::Write;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use tensorproof_horn_ir::{Function, Kind, Op, Sort, Term};

pub(crate) const CHECK: &str = "(check-sat)";

/// A shared subterm of at least this size is written once.
const WORTH_A_NAME: usize = 40;

pub(super) fn question(assertions: &[Term], wanted: &[Term]) -> String {
    let mut script = Script { text: "(push)".to_owned(), ..Script::default() };
    let roots = || assertions.iter().chain(wanted);
    roots().for_each(|term| script.declare(term));
    let mut uses = FxHashMap::default();
    roots().for_each(|term| count_uses(term, &mut uses));
    let mut visited = FxHashSet::default();
    roots().for_each(|term| script.name_shared(term, &uses, &mut visited));
    for assertion in assertions {
        script.text += &format!("(assert {})\n", script.print(assertion));
    }
    script.text += CHECK;
    if !wanted.is_empty() {
        let wanted: Vec<_> = wanted.iter().map(|term| script.print(term)).collect();
        script.text += &format!("(get-value ({}))", wanted.join(" "));
    }
    script.text + "(pop)"
}

#[derive(Default)]
struct Script {
    text: String,
    variables: FxHashMap<Term, usize>,
    bound: FxHashSet<Term>,
    functions: FxHashMap<Arc<Function>, usize>,
    shared: FxHashMap<Term, usize>,
}

impl Script {
    /// Bound variables are declared too. Their binders hide those declarations.
    fn declare(&mut self, term: &Term) {
        term.walk(&mut |part| {
            match part.kind() {
                Kind::Variable(_) if !self.variables.contains_key(part) => {
                    let _ = write!(self.text, "(declare-const x{} {})", self.variables.len(), part.sort());
                    self.variables.insert(part.clone(), self.variables.len());
                }
                Kind::Apply(Op::Call(function), _) if !self.functions.contains_key(function) => {
                    let (number, parameters) = (self.functions.len(), sorts(&function.parameters));
                    let _ = write!(self.text, "(declare-fun f{number} ({parameters}) {})", function.result);
                    self.functions.insert(function.clone(), number);
                }
                Kind::Quantified(_, bound, _) => self.bound.extend(bound.iter().cloned()),
                _ => {}
            }
            true
        });
    }

    fn name_shared(&mut self, term: &Term, uses: &FxHashMap<Term, usize>, visited: &mut FxHashSet<Term>) {
        if term.size() < WORTH_A_NAME || !visited.insert(term.clone()) {
            return;
        }
        term.children().iter().for_each(|child| self.name_shared(child, uses, visited));
        // Under a binder, a definition would speak of the declared variable in place of the bound one.
        let movable = || self.bound.is_empty() || !term.any(|part| self.bound.contains(part));
        if uses[term] > 1 && !matches!(term.kind(), Kind::Apply(Op::Call(_), _)) && movable() {
            self.text += &format!("(define-fun t{} () {} {})\n", self.shared.len(), term.sort(), self.print(term));
            self.shared.insert(term.clone(), self.shared.len());
        }
    }

    fn print(&self, term: &Term) -> String {
        let name = |part: &Term| match part.kind() {
            Kind::Apply(Op::Call(function), _) => Some(format!("f{}", self.functions[function])),
            Kind::Variable(_) => Some(format!("x{}", self.variables[part])),
            _ if part.size() < WORTH_A_NAME => None,
            _ => self.shared.get(part).map(|number| format!("t{number}")),
        };
        term.printed(&name).to_string()
    }
}

fn count_uses(term: &Term, uses: &mut FxHashMap<Term, usize>) {
    if term.size() >= WORTH_A_NAME && *uses.entry(term.clone()).and_modify(|count| *count += 1).or_insert(1) == 1 {
        term.children().iter().for_each(|child| count_uses(child, uses));
    }
}

pub(crate) fn sorts(sorts: &[Sort]) -> String {
    sorts.iter().map(Sort::to_string).collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_from_the_input_never_reach_the_solver() {
        let function = Function { name: "|) (exit".to_owned(), parameters: vec![Sort::Int], result: Sort::Bool };
        let x = Term::variable(3, Sort::Int);
        let text = question(&[Term::call(&Arc::new(function), vec![x.clone()])], &[x]);
        let declarations = "(declare-fun f0 (Int) Bool)(declare-const x0 Int)";
        assert_eq!(text, format!("(push){declarations}(assert (f0 x0))\n(check-sat)(get-value (x0))(pop)"));
    }

    #[test]
    fn shared_terms_are_written_once() {
        let doubled = (0..60).fold(Term::variable(0, Sort::Int), |term, _| term.clone() + term);
        assert!(question(&[doubled.below(&Term::int(0))], &[]).len() < 4000);
    }
}
