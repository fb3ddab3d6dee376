//! Equal operands give equal results, and quantifiers hold of the terms in play.

use rustc_hash::FxHashMap;

use super::family;
use super::reasons::Reasons;
use super::search::Search;
use super::simplex::Value;
use crate::logic::float::FloatOp;
use crate::logic::{Domain, Op, Sort, Term};

const MOST_INSTANCES: usize = 48;
const MOST_GUESSED: usize = 6;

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
                // A pointer that moves from block to block may be in any.
                Some(Op::Symbol(_))
                    if operands.len() == 2
                        && operands[0].range().low().is_none()
                        && operands[0].polynomial().atoms().any(is_block) =>
                {
                    None
                }
                // Cells of blocks with different names are seldom the same cell.
                Some(Op::Symbol(_)) if !self.progress.is_thorough && operands.len() == 2 => {
                    Some(self.oldest_name(operands[0]))
                }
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

    /// Of those that the present case gives to a block.
    fn oldest_name(&self, block: Term) -> Term {
        let is_alias = |other: &&Term| {
            other.address().is_some() && **other < block && self.asserted.contains_key(&other.equals(block))
        };
        if self.atoms.contains(&block) {
            self.atoms.iter().filter(is_alias).min().copied().unwrap_or(block)
        } else {
            block
        }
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
            let chained = chained_cells(operands[0], &operands[1..]);
            for values in self.matches(operands[0], &operands[1..], divides) {
                self.steps += 10;
                let cells: Vec<Term> = chained.iter().map(|cell| cell.instantiate(height, &values)).collect();
                if !self.progress.is_thorough && !self.may_extend(&cells) {
                    continue;
                }
                any |= self.add(operands[0].instantiate(height, &values), reasons.clone());
            }
        }
        any
    }

    /// Each instance about neighbouring cells asks for the next, so a chain goes only one cell beyond those in play.
    fn may_extend(&mut self, cells: &[Term]) -> bool {
        let (known, new): (Vec<Term>, Vec<Term>) = cells.iter().partition(|cell| self.atoms.contains(*cell));
        let is_anchored =
            new.is_empty() || known.is_empty() || known.iter().any(|cell| !self.neighbours.contains(cell));
        self.neighbours.extend(new.into_iter().filter(|_| is_anchored));
        is_anchored
    }

    /// Induction: where the last variable of a quantifier in the goal has a lower bound, its example is the least there is.
    pub fn add_least_examples(&mut self) -> bool {
        let mut any = false;
        let of_goal = self.examples.iter().filter(|(quantifier, _)| self.question.goal.mentions(&[*quantifier]));
        for (quantifier, example) in of_goal.cloned().collect::<Vec<_>>() {
            let (Some(Op::Forall(height)), Some((&last, others))) = (quantifier.op(), example.split_last()) else {
                continue;
            };
            let at = |value: Term| quantifier.children()[0].instantiate(height, &[others, &[value]].concat());
            let is_lower_bound = |part: &Term| {
                let strides = part.operands_of(Op::NonNegative).and_then(|side| side[0].strides(&[last]));
                strides.is_some_and(|(_, strides)| strides.first().is_some_and(|(_, slope)| slope.as_int() > Some(0)))
            };
            let reasons = self.asserted.get(&!quantifier).cloned();
            if let Some(reasons) =
                reasons.filter(|_| last.sort() == Sort::Int && (!at(last)).conjuncts().iter().any(is_lower_bound))
            {
                let lower = self.prover.cache.witness([last; 2], 0, Domain::INTEGER);
                any |= self.add(at(last - 1) & Term::forall(&[lower], lower.below(last).implies(at(lower))), reasons);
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
            let fits = |example: &Vec<Term>| example.iter().map(|e| e.sort()).eq(variables.iter().map(|v| v.sort()));
            let is_wanted = self.progress.is_thorough || (!partial.is_empty() && (divides || found.is_empty()));
            // With no cell to go by, a quantifier is tried where one of the same depth fails.
            let is_alike = |denied: Term| patterns.is_empty() && denied.height() == variables[0].height();
            let examples =
                self.examples.iter().filter(|(denied, example)| fits(example) && (is_wanted || is_alike(*denied)));
            found.extend(examples.map(|(_, example)| example.clone()));
        }
        // Where no one atom binds every variable, each takes the values that any atom gave it.
        let mut mixed = vec![Vec::new()];
        for position in 0..variables.len() {
            let incomplete = partial.iter().filter(|values| values.contains(&None));
            let mut offered: Vec<Term> = incomplete.filter_map(|values| values[position]).collect();
            if offered.is_empty()
                && self.progress.is_thorough
                && found.is_empty()
                && (patterns.is_empty() || !partial.is_empty())
            {
                let is_constant =
                    |atom: &&Term| atom.sort() == variables[position].sort() && atom.children().is_empty();
                offered.extend(self.atoms.iter().filter(is_constant).take(4));
            }
            offered.sort_unstable();
            offered.dedup();
            let extended = mixed.iter().flat_map(|start| offered.iter().map(|value| [&start[..], &[*value]].concat()));
            mixed = extended.take(MOST_INSTANCES).collect();
        }
        found.extend(mixed);
        if let &[variable] = variables {
            if divides && patterns.is_empty() && body.height() == variable.height() && has_inner_quantifier(body) {
                found.extend(self.program_integers().take(MOST_GUESSED).map(|value| vec![value]));
            }
            found.extend(self.fold_matches(body, variable).into_iter().map(|value| vec![value]));
            found.extend(
                edges(body, variable).into_iter().filter(|_| divides && patterns.is_empty()).map(|value| vec![value]),
            );
        }
        found.truncate(MOST_INSTANCES);
        found
    }

    /// The integers in play that the search did not make up itself, the newest first.
    fn program_integers(&self) -> impl Iterator<Item = Term> {
        let is_plain = |atom: &Term| atom.sort() == Sort::Int && atom.children().is_empty() && atom.address().is_none();
        let mut found: Vec<Term> = self.atoms.iter().copied().filter(is_plain).collect();
        found.retain(|atom| !self.prover.cache.witnesses.values().any(|witness| witness == atom));
        found.sort_unstable();
        found.into_iter().rev()
    }

    /// The integers in play at which a fold in the body is one that is in play, or has the step of one.
    fn fold_matches(&self, body: Term, variable: Term) -> Vec<Term> {
        let (Some(Op::Bound(height, ..)), mut folds) = (variable.op(), Vec::new()) else { return Vec::new() };
        body.walk(&mut |term| {
            let is_fold = matches!(term.op(), Some(Op::Fold(_)));
            folds.extend((is_fold && term.mentions(&[variable])).then_some(term));
            !is_fold && term.height() >= height && (term == body || !matches!(term.op(), Some(Op::Forall(_))))
        });
        let is_constant = |atom: &Term| atom.sort() == variable.sort() && atom.children().is_empty();
        let step = |fold: Term| matches!(fold.op(), Some(Op::Fold(_))).then(|| fold.children()[2]);
        let steps: Vec<Term> = self.atoms.iter().filter(|_| !folds.is_empty()).filter_map(|atom| step(*atom)).collect();
        let fits = |value: &Term| {
            folds.iter().any(|fold| {
                let instance = fold.instantiate(height, &[*value]);
                self.atoms.contains(&instance)
                    || step(instance).is_some_and(|instance| Some(instance) != step(*fold) && steps.contains(&instance))
            })
        };
        self.atoms.iter().copied().filter(|atom| !folds.is_empty() && is_constant(atom)).filter(fits).collect()
    }

    fn unify(&mut self, pattern: Term, atom: Term, variables: &[Term], divides: bool) -> Vec<Vec<Option<Term>>> {
        let mut solutions = vec![vec![None; variables.len()]];
        for (ours, theirs) in pattern.children().into_iter().zip(atom.children()) {
            if ours.mentions(variables) {
                solutions = solutions
                    .into_iter()
                    .flat_map(|known| self.solve(ours, theirs, variables, known, divides))
                    .collect();
            } else if ours != theirs
                && !((self.progress.is_thorough || self.atoms.contains(&ours))
                    && self.asserted.contains_key(&ours.equals(theirs)))
            {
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
        let given: Vec<_> =
            variables.iter().zip(&known).filter_map(|(variable, value)| Some((*variable, (*value)?))).collect();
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
            let value = |variable: &Term| digits.iter().find(|(of, _)| of == variable).map(|(_, digit)| *digit);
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
            Some(Op::Forall(_)) if is_open => {
                let inner = term.children();
                found
                    .extend(patterns(inner[0], variables).into_iter().filter(|pattern| !pattern.mentions(&inner[1..])));
                return false;
            }
            Some(Op::Fold(_) | Op::Forall(_)) => return false,
            _ => {}
        }
        is_open
    });
    found
}

/// The cells of the body, if one variable picks several of one array.
fn chained_cells(body: Term, variables: &[Term]) -> Vec<Term> {
    let mut cells = if variables.len() == 1 { patterns(body, variables) } else { Vec::new() };
    // The nodes of a list count as one array.
    let array = |cell: &Term| {
        family(*cell).map(|_| (cell.op(), Some(cell.children()[0]).filter(|block| !block.mentions(variables))))
    };
    let arrays: Vec<_> = cells.iter().filter_map(array).collect();
    cells.retain(|cell| array(cell).is_some_and(|read| arrays.iter().filter(|other| **other == read).count() > 1));
    cells
}

fn has_inner_quantifier(body: Term) -> bool {
    let mut found = false;
    body.walk(&mut |term| {
        found |= matches!(term.op(), Some(Op::Forall(_)));
        !found && term.sort() == Sort::Bool
    });
    found
}

fn is_block(atom: Term) -> bool {
    atom.address().is_some()
        || atom.operands_of(Op::Ite).is_some_and(|choice| choice[1..].iter().any(|side| is_block(*side)))
}
