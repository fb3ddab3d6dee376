//! Equal operands give equal results, and quantifiers hold of the terms in play.

use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;

use super::reasons::Reasons;
use super::search::Search;
use super::simplex::Value;
use crate::logic::{Op, Sort, Term};

const MOST_INSTANCES: usize = 48;

impl Search<'_> {
    /// Adds a lemma for atoms that the solution tells apart although their operands have the same values.
    pub fn add_congruences(&mut self) -> bool {
        type Key = (Option<Op>, Option<Term>, Vec<Value>);
        let mut first: IndexMap<Key, (Term, Vec<Term>), FxBuildHasher> = IndexMap::default();
        let mut lemmas = Vec::new();
        for atom in self.atoms.iter().copied() {
            let mut operands = atom.children();
            let fixed = match atom.op() {
                _ if operands.is_empty() => continue,
                Some(Op::Ite) => continue,
                Some(Op::Fold(_)) => operands.pop(),
                // Cells of blocks with different names are seldom the same cell.
                Some(Op::Symbol(_)) if !self.progress.is_thorough && operands.len() == 2 => Some(operands[0]),
                None if atom.sort() == Sort::Int && !self.progress.is_thorough => continue,
                None => {
                    operands.sort_by_cached_key(|factor| self.simplex.value(*factor));
                    None
                }
                _ => None,
            };
            let values = operands.iter().map(|operand| self.simplex.value(*operand)).collect();
            let (other, theirs) = first.entry((atom.op(), fixed, values)).or_insert((atom, operands.clone()));
            if self.outcome(*other) != self.outcome(atom) {
                let same = Term::all(operands.iter().zip(&*theirs).map(|(a, b)| a.equals(*b)));
                // Equal operands are tried first: the other way, the search would only push them apart.
                lemmas.push(atom.equals(*other) | !same);
            }
        }
        self.steps += self.atoms.len() / 2;
        lemmas.into_iter().fold(false, |any, lemma| self.add_lemma(lemma) | any)
    }

    fn outcome(&self, atom: Term) -> Value {
        match atom.sort() {
            Sort::Bool => Value::exactly(i128::from(self.asserted.contains_key(&atom)).into()),
            _ => self.simplex.value(atom),
        }
    }

    pub fn add_instances(&mut self) -> bool {
        let quantified = |(formula, reasons): (&Term, &Reasons)| match formula.op()? {
            Op::Forall(height) => Some((height, formula.children(), reasons.clone())),
            _ => None,
        };
        let mut any = false;
        for (height, operands, reasons) in self.asserted.iter().filter_map(quantified).collect::<Vec<_>>() {
            for values in self.matches(operands[0], &operands[1..]) {
                self.steps += 10;
                any |= self.add(operands[0].instantiate(height, &values), reasons.clone());
            }
        }
        any
    }

    /// Values for the variables at which the body speaks of atoms in play.
    fn matches(&self, body: Term, variables: &[Term]) -> Vec<Vec<Term>> {
        let mut partial: Vec<Vec<Option<Term>>> = Vec::new();
        for pattern in patterns(body, variables) {
            for atom in self.atoms.iter().rev().filter(|atom| atom.op() == pattern.op()) {
                partial.extend(self.unify(pattern, *atom, variables));
            }
        }
        let mut found: Vec<Vec<Term>> = partial.iter().filter_map(|values| values.iter().copied().collect()).collect();
        if variables.len() > 1 || found.is_empty() {
            let fits = |example: &&Vec<Term>| example.iter().map(|e| e.sort()).eq(variables.iter().map(|v| v.sort()));
            let is_wanted = self.progress.is_thorough || !partial.is_empty();
            found.extend(
                self.examples.iter().map(|example| &example.values).filter(fits).filter(|_| is_wanted).cloned(),
            );
        }
        // Where no one atom binds every variable, each takes the values that any atom gave it.
        let mut mixed = vec![Vec::new()];
        for position in 0..variables.len() {
            let incomplete = partial.iter().filter(|values| values.contains(&None));
            let mut own: Vec<Term> = incomplete.filter_map(|values| values[position]).collect();
            if own.is_empty() && self.progress.is_thorough && found.is_empty() {
                let is_constant =
                    |atom: &&Term| atom.sort() == variables[position].sort() && atom.children().is_empty();
                own.extend(self.atoms.iter().filter(is_constant).take(4));
            }
            own.sort_unstable();
            own.dedup();
            let extended = mixed.iter().flat_map(|start| own.iter().map(|value| [&start[..], &[*value]].concat()));
            mixed = extended.take(MOST_INSTANCES).collect();
        }
        found.extend(mixed);
        found.truncate(MOST_INSTANCES);
        found
    }

    fn unify(&self, pattern: Term, atom: Term, variables: &[Term]) -> Vec<Vec<Option<Term>>> {
        let mut solutions = vec![vec![None; variables.len()]];
        for (own, theirs) in pattern.children().into_iter().zip(atom.children()) {
            if own.mentions(variables) {
                solutions = solutions.into_iter().flat_map(|known| self.solve(own, theirs, variables, known)).collect();
            } else if own != theirs && !(self.progress.is_thorough && self.asserted.contains_key(&own.equals(theirs))) {
                return Vec::new();
            }
        }
        solutions.retain(|values| values.iter().any(Option::is_some));
        solutions
    }

    /// Solves `pattern == target` as one reads the digits of a flat index, from the longest stride down.
    fn solve(
        &self,
        pattern: Term,
        target: Term,
        variables: &[Term],
        known: Vec<Option<Term>>,
    ) -> Vec<Vec<Option<Term>>> {
        let given: Vec<_> = variables.iter().zip(&known).filter_map(|(own, value)| Some((*own, (*value)?))).collect();
        let Some((base, strides)) = pattern.substitute(&given).strides(variables) else { return vec![known] };
        let rest = target - base;
        let plain = rest.digits(&strides, false);
        let is_flat = plain.as_ref().is_none_or(|digits| digits.iter().any(|(_, digit)| digit.as_int() == Some(0)));
        let divided =
            (strides.len() > 1 && (is_flat || self.progress.is_thorough)).then(|| rest.digits(&strides, true));
        let fill = |digits: Vec<(Term, Term)>| {
            let value = |variable: &Term| digits.iter().find(|(own, _)| own == variable).map(|(_, digit)| *digit);
            variables.iter().zip(&known).map(|(variable, old)| old.or(value(variable))).collect()
        };
        plain.into_iter().chain(divided.flatten()).map(fill).collect()
    }
}

/// The applications in the body whose operands mention the variables, and no variable bound further in.
fn patterns(body: Term, variables: &[Term]) -> Vec<Term> {
    let mut found = Vec::new();
    body.walk(&mut |term| {
        let is_open = term.mentions(variables);
        match term.op() {
            Some(Op::Symbol(_) | Op::Math(_)) if is_open => found.push(term),
            Some(Op::Fold(_)) if is_open && !term.children()[2].mentions(variables) => found.push(term),
            Some(Op::Fold(_) | Op::Forall(_)) => return false,
            _ => {}
        }
        is_open
    });
    found
}
