//! Rewrites a condition on sizes as a person would: bounds, divisibility, equalities and sums.
//!
//! Candidates are guessed by evaluation, and each is kept only if the prover shows that it suffices.

use std::collections::BTreeMap;

use tensorproof_domains::size::{Atom, Cond, Facts, Size, Symbol};
use tensorproof_domains::{Interval, Lattice};

/// How many consecutive sizes are tried, and the longest period that is looked for in them.
const WINDOW: i128 = 4096;
const LONGEST_PERIOD: usize = 1024;
/// The most symbols, times the atoms of a condition on them, for which those sizes are tried.
const MOST_FITTED: usize = 1024;

/// Conditions that together imply the given one and that some sizes satisfy.
pub fn solve(cond: &Cond, facts: &Facts) -> Option<Vec<Cond>> {
    let (mut facts, mut found) = (facts.clone(), Vec::new());
    for part in facts.simplify_cond(cond).conjuncts() {
        if facts.proves(part) {
            continue;
        }
        let part = without_stretching(part, &facts)?;
        let symbols: Vec<_> = part.symbols().into_iter().collect();
        let model = facts.smallest_model(&part, &symbols).filter(|model| is_plausible(model.values()))?;
        let suffices = |candidate: &Cond| {
            facts.with(candidate).proves(&part) && facts.smallest_model(candidate, &symbols).is_some()
        };
        let boxed = || Cond::all(symbols.iter().map(|symbol| fit(&part, symbol, &model, &facts)));
        let is_equation = matches!(part, Cond::Zero(_));
        let plain = match symbols.len() {
            1 => Some(boxed()).filter(suffices),
            _ if part.sizes().into_iter().all(is_plain_sum) => None,
            count if count * part.sizes().iter().map(|size| size.parts() as usize).sum::<usize>() > MOST_FITTED => None,
            _ => sides(&part).into_iter().chain(all_equal(&part)).find(suffices).or_else(|| {
                Some(boxed()).filter(|boxed| suffices(boxed) && (is_equation || facts.with(&part).proves(boxed)))
            }),
        };
        let plain = plain.unwrap_or(part);
        found.extend(plain.conjuncts().iter().filter(|cond| !facts.proves(cond)).cloned());
        facts.assume(&plain);
    }
    Some(found)
}

fn is_plain_sum(size: &Size) -> bool {
    size.terms().iter().all(|term| matches!(term.factors[..], [Atom::Symbol(_)]))
}

/// A limit that only absurd sizes meet is true, but proves nothing of any real input.
pub fn is_plausible<'a>(sizes: impl Iterator<Item = &'a i128>) -> bool {
    sizes.fold(1i128, |product, size| product.saturating_mul(size.saturating_abs().max(1))) <= 1 << 40
}

/// Of alternatives such as `a == b or a == 1`, drops those that pass only by broadcasting, if another can hold.
fn without_stretching(cond: &Cond, facts: &Facts) -> Option<Cond> {
    let Cond::Any(parts) = cond else { return Some(cond.clone()) };
    let symbols: Vec<_> = cond.symbols().into_iter().collect();
    let possible: Vec<_> = parts.iter().filter(|part| facts.smallest_model(part, &symbols).is_some()).collect();
    if symbols.len() == 1 && !matches!(possible.first()?, Cond::Zero(_)) {
        return Some(Cond::any(possible.into_iter().cloned()));
    }
    // The alternative that holds for the largest sizes is the one that was meant.
    let reach = |part: &Cond| {
        // Trying sizes finds the end of a range that the facts cannot solve for.
        let model = (symbols.len() == 1).then(|| facts.smallest_model(part, &symbols)).flatten();
        let facts = facts.with(&model.map_or(part.clone(), |model| fit(part, &symbols[0], &model, facts)));
        symbols.iter().map(|symbol| facts.bounds(&symbol.clone().into()).high().unwrap_or(i128::MAX)).min()
    };
    possible.into_iter().rev().max_by_key(|part| reach(part)).cloned()
}

/// For each minimum and maximum, that one operand or the other decides it.
fn sides(cond: &Cond) -> Vec<Cond> {
    let mut sides = Vec::new();
    for size in cond.sizes() {
        size.visit(&mut |atom| {
            if let Atom::Min(a, b) | Atom::Max(a, b) = atom {
                sides.extend([a.at_most(b), b.at_most(a)]);
            }
        });
    }
    sides
}

/// Where dims are broadcast together and then meet another, that all of them are equal.
fn all_equal(cond: &Cond) -> Option<Cond> {
    let Cond::Zero(size) = cond else { return None };
    let mut has_other_atoms = false;
    size.visit(&mut |atom| has_other_atoms |= !matches!(atom, Atom::Symbol(_) | Atom::Max(..)));
    let symbols: Vec<_> = size.symbols().into_iter().map(Size::from).collect();
    let (last, others) = symbols.split_last().filter(|_| !has_other_atoms)?;
    Some(Cond::all(others.iter().map(|other| other.equals(last))))
}

/// A range and a residue for one symbol, read off the sizes around a model of the condition.
fn fit(cond: &Cond, symbol: &Symbol, model: &BTreeMap<Symbol, i128>, facts: &Facts) -> Cond {
    let size = Size::from(symbol.clone());
    let holds = |value: i128| {
        cond.evaluate(&|named| if named == symbol { Some(value) } else { model.get(named).copied() }) == Some(true)
    };
    let (allowed, start) = (facts.bounds(&size), model.get(symbol).copied().unwrap_or(1));
    let truths: Vec<bool> = (start..start + WINDOW).map(holds).collect();
    let tail = &truths[truths.len() / 2..];
    let period = (1..=LONGEST_PERIOD)
        .find(|period| tail.contains(&true) && tail.iter().zip(&tail[*period..]).all(|(a, b)| a == b));
    let period = period.filter(|period| *period > 1).map_or(1, |period| period as i128);
    let middle = start + WINDOW / 2;
    let residue = (0..period).find(|residue| holds(middle + (residue - middle).rem_euclid(period))).unwrap_or(0);
    let first = (0..WINDOW)
        .map(|step| start + (residue - start).rem_euclid(period) + step * period)
        .find(|value| holds(*value));
    let first = first.unwrap_or(start);
    let end = |direction: i128, limit: Option<i128>| {
        let room = limit.map_or(1 << 64, |limit| (limit - first).abs() / period);
        let last = last_true(room, |step| holds(first + direction * step * period));
        (last < room).then_some(first + direction * last * period)
    };
    let range = Interval::between(end(-1, allowed.low()), end(1, allowed.high()));
    match range.meet(&allowed).as_point() {
        Some(value) => size.equals(value),
        None => size.within(range) & size.rem_floor(period).equals(residue),
    }
}

/// The last of `0..=most` before the first for which the test fails, taking it to be monotone past the window.
fn last_true(most: i128, test: impl Fn(i128) -> bool) -> i128 {
    if let Some(failed) = (1..=most.min(WINDOW)).find(|step| !test(*step)) {
        return failed - 1;
    }
    let (mut good, mut bad) = (most.min(WINDOW), most + 1);
    while bad - good > 1 {
        let middle = if bad > 4 * good { 2 * good } else { good + (bad - good) / 2 };
        if test(middle) { good = middle } else { bad = middle }
    }
    good
}

#[cfg(test)]
mod tests {
    use super::*;

    fn solved(cond: &Cond) -> String {
        let mut facts = Facts::default();
        cond.symbols().iter().for_each(|symbol| facts.restrict(symbol, Interval::new(1, 1 << 56)));
        solve(cond, &facts).map_or("never".into(), |conds| Cond::all(conds).to_string())
    }

    #[test]
    fn writes_conditions_as_a_person_would() {
        let (n, m) = (Size::named("n"), Size::named("m"));
        let halved = (&n + 1).div_floor(2);
        assert_eq!(solved(&(n.minimum(512).equals(&n) | n.equals(1))), "n <= 512");
        assert_eq!(solved(&n.minimum(100_000).equals(&n)), "n <= 100000");
        assert_eq!(solved(&(halved.equals(1500) | halved.equals(1))), "n >= 2999 and n <= 3000");
        assert_eq!(solved(&(n.div_floor(32) * 32).equals(&n)), "n % 32 == 0");
        assert_eq!(solved(&(&n - 3).div_floor(2).at_least(2)), "n >= 7");
        assert_eq!(solved(&(&n + &m).minimum(1024).equals(&n + &m)), "m + n <= 1024");
        assert_eq!(solved(&(n.div_floor(4) * m.div_floor(4)).equals(1)), "m >= 4 and m <= 7 and n >= 4 and n <= 7");
        assert_eq!(solved(&(m.equals(1) | n.equals(&m) | n.equals(1))), "m == n");
        assert_eq!(solved(&m.maximum(&n).equals(Size::named("k"))), "k == n and m == n");
        // A window about the middle of a table, whose start counts from the end once it is negative.
        let start = (&n - 50).maximum(0).minimum(1) * 99 + 50 - &n;
        let window = ((&n + 49).minimum(99) - start.maximum(0)).maximum(0).div_floor(2) + 1;
        assert_eq!(solved(&(window.equals(&n) | n.equals(1) | window.equals(1))), "n <= 50");
        assert_eq!(solved(&n.below(1)), "never");
        assert_eq!(solved(&(&n * &m).at_least(1i128 << 63)), "never");
    }
}
