use tensorproof_domains::size::{Facts, Size, Symbol};
use tensorproof_ir::Scalar;

use super::*;

#[derive(PartialEq, Debug)]
struct Line(usize);

impl Obligation for Line {
    type Site = usize;

    fn rule(&self) -> Rule {
        Rule::Assert
    }

    fn site(&self) -> usize {
        self.0
    }
}

fn proved(ledger: &Ledger<Line>) -> Vec<usize> {
    ledger.proofs().map(|proof| proof.site).collect()
}

#[test]
fn an_obligation_is_open_until_it_has_evidence() {
    let mut ledger = Ledger::default();
    let [first, second] = [1, 2].map(|line| ledger.enter(Line(line)));
    ledger.record(first, Judgement::Restated(Line(1)));
    ledger.record(second, Judgement::Proved(Evidence::Inspected));
    assert!(ledger.open().eq([&Line(1)]));
    assert_eq!(proved(&ledger), [2]);
}

#[test]
fn the_parts_of_a_split_obligation_take_its_place() {
    let (mut ledger, mut report) = (Ledger::default(), Report::default());
    let whole = ledger.enter(Line(1));
    let parts = vec![Part::Open(Line(2)), Part::Proved(Rule::Bounds, 3, Evidence::Inspected)];
    ledger.record(whole, Judgement::Split(parts));
    ledger.credit(&mut report);
    assert!(ledger.open().eq([&Line(2)]));
    assert!(report.summary.iter().map(|(rule, counts)| (*rule, counts.proved)).eq([(Rule::Bounds, 1)]));
}

#[test]
fn a_discarded_fork_leaves_the_earlier_entries() {
    let (mut ledger, mut report) = (Ledger::default(), Report::default());
    ledger.enter(Line(1));
    ledger.assume("before");
    let fork = ledger.fork();
    ledger.enter(Line(2));
    ledger.enter_proved(Rule::Assert, 3, Evidence::Inspected);
    ledger.assume("on a guess");
    assert!(ledger.open_since(&fork).eq([&Line(2)]));
    ledger.discard(&fork);
    ledger.credit(&mut report);
    assert!(ledger.open().eq([&Line(1)]) && report.summary.is_empty());
    assert_eq!(report.assumptions, ["before"]);
}

#[test]
#[should_panic = "the evidence does not hold"]
fn facts_that_do_not_imply_the_condition_prove_nothing() {
    let size = Size::from(Symbol::named("n"));
    let evidence = Evidence::Implied { condition: size.at_least(2), facts: Facts::default().with(&size.at_least(1)) };
    Ledger::<Line>::default().enter_proved(Rule::Shape, 1, evidence);
}

#[test]
#[should_panic = "the evidence does not hold"]
fn bounds_beyond_what_is_allowed_prove_nothing() {
    let evidence = Evidence::Within {
        bounds: (Scalar::Int(0), Scalar::Int((1 << 53) + 1)),
        allowed: (Scalar::Float(0.0), Scalar::Float(2f64.powi(53))),
    };
    Ledger::<Line>::default().enter_proved(Rule::Range, 1, evidence);
}
