//! Equal operands give equal results, and quantifiers hold of the terms in play.

use rustc_hash::FxHashMap;

use super::reasons::Reasons;
use super::search::Search;
use super::simplex::Value;
use crate::logic::float::FloatOp;
use crate::logic::{Domain, Op, Sort, Term};

const MOST_INSTANCES: usize = 48;

impl Search<'_> {
    /// Adds a lemma for atoms that the solution tells apart although their operands have the same values.
    /// Unless it is to guess, that must be because the operands were asserted equal.
    pub fn add_congruences(&mut self, guesses: bool) -> bool {
        type Key = (Option<Op>, Option<Term>, Vec<Value>);
        let mut groups: FxHashMap<Key, Vec<(Term, Vec<Term>)>> = FxHashMap::default();
        let mut lemmas = Vec::new();
        for atom in self.atoms.iter().copied() {
            let mut operands = atom.children();
            let mut exception = Term::bool(false);
            let fixed = match atom.op() {
                Some(Op::Float(operation, _)) if operation != FloatOp::Fusable => {
                    let reads_sign = operation.reads_hidden_sign(&operands);
                    if !self.holds_now(reads_sign) {
                        operands.truncate(operation.arity());
                        exception = reads_sign;
                    }
                    None
                }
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
            let group = groups.entry((atom.op(), fixed, values)).or_default();
            for (other, theirs) in group.iter().take(if guesses { 1 } else { MOST_INSTANCES }) {
                let mut equations = operands.iter().zip(theirs).filter(|(a, b)| a != b).map(|(a, b)| a.equals(*b));
                if self.outcome(*other) != self.outcome(atom)
                    && (guesses || equations.clone().all(|equation| self.asserted.contains_key(&equation)))
                {
                    // Equal operands are tried first: the other way, the search would only push them apart.
                    lemmas.push(atom.equals(*other) | !Term::all(&mut equations) | exception);
                }
            }
            group.push((atom, operands));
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

    /// With `divides`, a flat index may be split into digits that its form does not show.
    pub fn add_instances(&mut self, divides: bool) -> bool {
        let quantified = |(formula, reasons): (&Term, &Reasons)| match formula.op()? {
            Op::Forall(height) => Some((height, formula.children(), reasons.clone())),
            _ => None,
        };
        let mut any = false;
        for (height, operands, reasons) in self.asserted.iter().filter_map(quantified).collect::<Vec<_>>() {
            for values in self.matches(operands[0], &operands[1..], divides) {
                self.steps += 10;
                any |= self.add(operands[0].instantiate(height, &values), reasons.clone());
            }
        }
        any
    }

    /// Values for the variables at which the body speaks of atoms in play.
    fn matches(&mut self, body: Term, variables: &[Term], divides: bool) -> Vec<Vec<Term>> {
        let mut partial: Vec<Vec<Option<Term>>> = Vec::new();
        let cell = defined_cell(body, variables).filter(|_| !self.progress.is_thorough);
        let patterns = cell.map_or_else(|| patterns(body, variables), |cell| vec![cell]);
        for pattern in patterns.iter().copied() {
            let alike: Vec<Term> = self.atoms.iter().rev().copied().filter(|atom| atom.op() == pattern.op()).collect();
            for atom in alike {
                partial.extend(self.unify(pattern, atom, variables, divides));
            }
        }
        let mut found: Vec<Vec<Term>> = partial.iter().filter_map(|values| values.iter().copied().collect()).collect();
        if variables.len() > 1 || found.is_empty() {
            let fits = |example: &&Vec<Term>| example.iter().map(|e| e.sort()).eq(variables.iter().map(|v| v.sort()));
            let is_wanted = self.progress.is_thorough || (!partial.is_empty() && (divides || found.is_empty()));
            found.extend(self.examples.iter().filter(fits).filter(|_| is_wanted).cloned());
        }
        // Where no one atom binds every variable, each takes the values that any atom gave it.
        let mut mixed = vec![Vec::new()];
        for position in 0..variables.len() {
            let incomplete = partial.iter().filter(|values| values.contains(&None));
            let mut own: Vec<Term> = incomplete.filter_map(|values| values[position]).collect();
            if own.is_empty()
                && self.progress.is_thorough
                && found.is_empty()
                && (patterns.is_empty() || !partial.is_empty())
            {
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
        if let &[variable] = variables {
            found.extend(self.fold_matches(body, variable).into_iter().map(|value| vec![value]));
            found.extend(
                edges(body, variable).into_iter().filter(|_| divides && patterns.is_empty()).map(|value| vec![value]),
            );
        }
        found.truncate(MOST_INSTANCES);
        found
    }

    /// The integers in play at which a fold in the body is one that is in play.
    fn fold_matches(&self, body: Term, variable: Term) -> Vec<Term> {
        let (Some(Op::Bound(height, ..)), mut folds) = (variable.op(), Vec::new()) else { return Vec::new() };
        body.walk(&mut |term| {
            let is_fold = matches!(term.op(), Some(Op::Fold(_)));
            folds.extend((is_fold && term.mentions(&[variable])).then_some(term));
            !is_fold && term.height() >= height && (term == body || !matches!(term.op(), Some(Op::Forall(_))))
        });
        let is_constant = |atom: &Term| atom.sort() == variable.sort() && atom.children().is_empty();
        let fits = |value: &Term| folds.iter().any(|fold| self.atoms.contains(&fold.instantiate(height, &[*value])));
        self.atoms.iter().copied().filter(|atom| !folds.is_empty() && is_constant(atom)).filter(fits).collect()
    }

    fn unify(&mut self, pattern: Term, atom: Term, variables: &[Term], divides: bool) -> Vec<Vec<Option<Term>>> {
        let mut solutions = vec![vec![None; variables.len()]];
        for (own, theirs) in pattern.children().into_iter().zip(atom.children()) {
            if own.mentions(variables) {
                solutions = solutions
                    .into_iter()
                    .flat_map(|known| self.solve(own, theirs, variables, known, divides))
                    .collect();
            } else if own != theirs && !(self.progress.is_thorough && self.asserted.contains_key(&own.equals(theirs))) {
                return Vec::new();
            }
        }
        solutions.retain(|values| values.iter().any(Option::is_some));
        solutions
    }

    /// Solves `pattern == target` as one reads the digits of a flat index, from the longest stride down.
    fn solve(
        &mut self,
        pattern: Term,
        target: Term,
        variables: &[Term],
        known: Vec<Option<Term>>,
        divides: bool,
    ) -> Vec<Vec<Option<Term>>> {
        let given: Vec<_> = variables.iter().zip(&known).filter_map(|(own, value)| Some((*own, (*value)?))).collect();
        let Some((base, strides)) = pattern.substitute(&given).strides(variables) else { return vec![known] };
        let rest = target - base;
        let plain = rest.digits(&strides);
        let is_doubtful = |(_, digit): &(Term, Term)| match self.progress.is_thorough {
            true => digit.op().is_none(),
            false => digit.as_int() == Some(0),
        };
        let is_flat = plain.as_ref().is_none_or(|digits| digits.len() > 1 && digits.iter().any(is_doubtful));
        let is_new = !rest.polynomial().atoms().any(|atom| self.prover.cache.digits.contains(&atom));
        let divided = (divides && is_flat && is_new && rest.sort() == Sort::Int).then(|| self.divide(rest, &strides));
        let fill = |digits: Vec<(Term, Term)>| {
            let value = |variable: &Term| digits.iter().find(|(own, _)| own == variable).map(|(_, digit)| *digit);
            variables.iter().zip(&known).map(|(variable, old)| old.or(value(variable))).collect()
        };
        plain.into_iter().chain(divided).map(fill).collect()
    }

    /// A symbol for each digit: the quotient, rounded down, of what the longer strides leave.
    fn divide(&mut self, mut rest: Term, strides: &[(Term, Term)]) -> Vec<(Term, Term)> {
        let mut digits = Vec::new();
        for (variable, stride) in strides {
            let digit = self.prover.cache.witness([rest, *stride], u32::MAX, Domain::INTEGER);
            self.prover.cache.digits.insert(digit);
            rest = rest - digit * *stride;
            self.add_lemma(stride.above(0).implies(rest.indexes(*stride)));
            digits.push((*variable, digit));
        }
        digits
    }
}

/// The values on either side of each comparison of the variable: a body of arithmetic alone changes only there.
fn edges(body: Term, variable: Term) -> Vec<Term> {
    let mut found = Vec::new();
    body.walk(&mut |term| {
        if let Some(side) = term.operands_of(Op::NonNegative).filter(|side| side[0].sort() == Sort::Int) {
            let (slope, rest) = side[0].divide(variable);
            let is_solved = slope.as_int().is_some_and(|slope| slope.abs() == 1) && rest.height() == 0;
            found.extend([-rest * slope, (-rest - 1) * slope].into_iter().filter(|_| is_solved));
        }
        term.height() > 0
    });
    found
}

/// The newest cell that an equation in the body gives a value to. Such a body matters only where that cell does.
fn defined_cell(body: Term, variables: &[Term]) -> Option<Term> {
    let mut cells = Vec::new();
    body.walk(&mut |term| {
        cells.extend(
            term.operands_of(Op::Zero).into_iter().flat_map(|side| side[0].polynomial().atoms().collect::<Vec<_>>()),
        );
        matches!(term.op(), Some(Op::And | Op::Or))
    });
    let symbol = |atom: &Term| if let Some(Op::Symbol(symbol)) = atom.op() { Some(symbol) } else { None };
    let cell =
        cells.into_iter().filter(|atom| symbol(atom).is_some() && atom.mentions(variables)).max_by_key(symbol)?;
    let is_newest = patterns(body, variables).iter().all(|other| *other == cell || symbol(other) < symbol(&cell));
    (is_newest && variables.iter().all(|variable| cell.mentions(&[*variable]))).then_some(cell)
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
