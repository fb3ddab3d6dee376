//! The search for a proof: ranges, then a counterexample, then signs, then a split into cases.

use super::meter::Meter;
use super::products::Signs;
use super::resolve::{Oracle, resolve};
use super::sample::samples;
use super::store::{Store, symbols_of};
use crate::size::{Atom, Cond, Size};

const STEPS_FOR_A_CASE: usize = 60;
const MOST_DEPTH: u32 = 40;
/// The most values, or residues, that one split goes through.
const MOST_CASES: i128 = 64;

pub(super) fn prove(store: &Store, goal: &Cond, budget: &mut Meter) -> bool {
    if store.contradictory {
        return true;
    }
    match store.normal_cond(goal, false) {
        Cond::Constant(true) => true,
        Cond::Constant(false) => is_contradictory(store, budget),
        goal => goal.conjuncts().iter().all(|part| by_cases(&store.around(&part.sizes()), part, MOST_DEPTH, budget)),
    }
}

/// Looks at each group of facts that share symbols apart.
fn is_contradictory(store: &Store, budget: &mut Meter) -> bool {
    let mut seen = Vec::new();
    store.sizes().any(|size| {
        !seen.iter().any(|symbol| size.mentions(symbol)) && {
            let group = store.around(&[size]);
            seen.extend(symbols_of(group.sizes()));
            by_cases(&group, &Cond::FALSE, MOST_DEPTH, budget)
        }
    })
}

fn by_cases(store: &Store, goal: &Cond, depth: u32, budget: &mut Meter) -> bool {
    if store.contradictory {
        return true;
    }
    let goal = store.normal_cond(goal, false);
    let is_given = |choice: &Cond| disjuncts(choice).iter().all(|part| disjuncts(&goal).contains(part));
    if goal == Cond::TRUE || store.choices.iter().any(is_given) {
        return true;
    }
    if depth == 0 || !budget.spend(STEPS_FOR_A_CASE + 8 * (store.relations.len() + store.choices.len())) {
        return false;
    }
    let Some(samples) = samples(store, &goal) else { return false };
    let resolved = budget.share(|budget| {
        let mut signs = Signs::new(store, &samples, &goal.sizes(), budget);
        if signs.holds(&goal) || goal == Cond::FALSE && signs.is_infeasible() {
            return Cond::TRUE;
        }
        let symbolic = |atom: &Atom| matches!(atom, Atom::Floor(_, divisor) if divisor.as_constant().is_none());
        match find_atom(goal.sizes(), symbolic) {
            Some(_) => goal.map_sizes(&mut |size| resolve(size, &mut signs)),
            None => goal.clone(),
        }
    });
    let holds = |store: &Store, goal: &Cond, budget: &mut Meter| by_cases(store, goal, depth - 1, budget);
    match &goal {
        _ if resolved != goal => holds(store, &resolved, budget),
        Cond::All(parts) => parts.iter().all(|part| holds(store, part, budget)),
        Cond::Any(parts) => parts
            .split_last()
            .is_some_and(|(last, others)| holds(&store.with(&!Cond::any(others.iter().cloned())), last, budget)),
        Cond::NonZero(_) => holds(&store.with(&!goal.clone()), &Cond::FALSE, budget),
        Cond::Constant(false) if budget.share(|budget| refutes_a_product(store, budget)) => true,
        _ => split(store, &goal).is_some_and(|mut cases| cases.all(|case| holds(&case, &goal, budget))),
    }
}

/// Products are only reasoned about toward a goal, so this takes the negation of a late fact as one.
fn refutes_a_product(store: &Store, budget: &mut Meter) -> bool {
    let count = store.relations.len();
    !store.relations.iter().all(Size::is_linear)
        && (count.saturating_sub(3)..count).rev().any(|index| {
            let mut others = store.clone();
            let goal = others.relations.remove(index).below(0);
            samples(&others, &goal)
                .is_some_and(|samples| Signs::new(&others, &samples, &goal.sizes(), budget).holds(&goal))
        })
}

type Cases<'a> = Box<dyn Iterator<Item = Store> + 'a>;

/// Stores that together allow all that this one does, and are each simpler.
fn split<'a>(store: &'a Store, goal: &'a Cond) -> Option<Cases<'a>> {
    let is_extreme = |atom: &Atom| matches!(atom, Atom::Min(..) | Atom::Max(..));
    let wanted = symbols_of(goal.sizes());
    let near = |size: &Size| wanted.iter().any(|symbol| size.mentions(symbol));
    let choice =
        |test: &dyn Fn(&Cond) -> bool| store.choices.iter().rposition(test).map(|index| on_choice(store, index));
    let extreme = |sizes: Vec<&'a Size>| on_extreme(store, find_atom(sizes, is_extreme)?);
    extreme(goal.sizes())
        .or_else(|| choice(&|cond| cond.sizes().into_iter().any(near)))
        .or_else(|| extreme(store.relations.iter().rev().filter(|size| near(size)).collect()))
        .or_else(|| choice(&|_| true))
        .or_else(|| extreme(store.relations.iter().rev().collect()))
        .or_else(|| on_values(store, goal))
}

fn on_extreme<'a>(store: &'a Store, atom: &'a Atom) -> Option<Cases<'a>> {
    let (a, b) = atom.operands()?;
    let (if_below, if_above) = if matches!(atom, Atom::Min(..)) { (a, b) } else { (b, a) };
    Some(Box::new([(a.at_most(b), if_below), (a.above(b), if_above)].into_iter().map(move |(cond, value)| {
        let mut case = store.clone();
        case.replace(atom, value);
        case.assume(&cond);
        case
    })))
}

fn on_choice(store: &Store, index: usize) -> Cases<'_> {
    let mut rest = store.clone();
    let parts = match rest.choices.remove(index) {
        Cond::NonZero(size) => vec![size.above(0), size.below(0)],
        other => disjuncts(&other).to_vec(),
    };
    Box::new(parts.into_iter().map(move |part| rest.with(&part)))
}

/// Goes through the values of a symbol, or through its residues where a floor divides it: whichever are fewer.
fn on_values<'a>(store: &'a Store, goal: &'a Cond) -> Option<Cases<'a>> {
    let mut options = Vec::new();
    let sizes =
        goal.sizes().into_iter().map(|size| (false, size)).chain(store.relations.iter().map(|size| (true, size)));
    for (remote, size) in sizes {
        let mut hard = symbols_of(
            size.terms().iter().flat_map(|t| &t.factors).filter_map(Atom::operands).flat_map(<[_; 2]>::from),
        );
        for atom in size.terms().iter().filter(|term| term.factors.len() > 1).flat_map(|term| &term.factors) {
            hard.extend(if let Atom::Symbol(symbol) = atom { Some(symbol.clone()) } else { None });
        }
        for symbol in hard {
            let range = store.range_of(&symbol);
            let count = range.low().zip(range.high()).map(|(low, high)| high.saturating_sub(low).saturating_add(1));
            options.extend(count.map(|count| (remote, count, false, symbol)));
        }
        size.visit(&mut |atom| {
            let Atom::Floor(a, b) = atom else { return };
            for atom in a.terms().iter().flat_map(|term| &term.factors) {
                if let (Atom::Symbol(symbol), Some(by)) = (atom, b.as_constant()) {
                    options.push((remote, by, true, symbol.clone()));
                }
            }
        });
    }
    let (_, count, residues, symbol) =
        options.into_iter().filter(|option| (2..=MOST_CASES).contains(&option.1)).min()?;
    let mut rest = store.clone();
    let first = match residues {
        true => Size::from(rest.quotient(&Size::from(symbol.clone()).div_floor(count))) * count,
        false => store.range_of(&symbol).low()?.into(),
    };
    Some(Box::new((0..count).map(move |offset| {
        let mut case = rest.clone();
        case.replace(&Atom::Symbol(symbol.clone()), &(&first + offset));
        case
    })))
}

/// The first atom that passes the test, inner ones first.
fn find_atom(sizes: Vec<&Size>, test: impl Fn(&Atom) -> bool) -> Option<&Atom> {
    sizes.into_iter().find_map(|size| {
        let mut found = None;
        size.visit(&mut |atom| found = found.or_else(|| test(atom).then_some(atom)));
        found
    })
}

fn disjuncts(cond: &Cond) -> &[Cond] {
    if let Cond::Any(parts) = cond { parts } else { std::slice::from_ref(cond) }
}
