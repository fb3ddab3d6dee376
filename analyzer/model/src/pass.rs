//! The interface of a pass: facts and open obligations in, judgements and tighter facts out.

use tensorproof_domains::budget::{self, Budget};
use tensorproof_ir::Rule;
use tensorproof_ledger::ObligationId;

use crate::graph::{Analysis, Phase};
use crate::obligation::{Judgement, Obligation};

/// A pass may tighten the facts of an analysis. It leaves the ledger to its caller.
pub struct Pass<Run = fn(&mut Analysis) -> Outcome> {
    pub name: &'static str,
    /// The rules that it helps to prove. Their findings name its budgets that ran out.
    pub rules: &'static [Rule],
    pub run: Run,
}

#[derive(Default)]
pub struct Outcome {
    pub judgements: Vec<(ObligationId, Judgement)>,
    /// Whether ranges were tightened, so that the obligations that follow from them are worth judging again.
    pub tightened: bool,
}

impl Outcome {
    pub fn tightened(tightened: bool) -> Self {
        Self { judgements: Vec::new(), tightened }
    }
}

impl Analysis<'_> {
    /// The outcome of judging each open obligation on its own. `None` leaves one as it is.
    pub fn judge_each(&self, mut judge: impl FnMut(&Obligation) -> Option<Judgement>) -> Outcome {
        let judgements = self.ledger.open_with_ids().filter_map(|(id, open)| Some((id, judge(open)?)));
        Outcome { judgements: judgements.collect(), tightened: false }
    }

    /// Runs a pass and records its judgements. Tells whether it tightened ranges.
    pub fn run(&mut self, pass: &Pass<impl Fn(&mut Analysis) -> Outcome>) -> bool {
        let _span = tracing::debug_span!("pass", name = pass.name).entered();
        let (Outcome { judgements, tightened }, exhausted) = budget::watch(|| (pass.run)(self));
        let open_before = self.ledger.open().count();
        for (id, judgement) in judgements {
            if let Judgement::Proved(evidence) = &judgement {
                tracing::trace!(?id, ?evidence, "closed");
            }
            self.ledger.record(id, judgement);
        }
        let open = self.ledger.open().count();
        tracing::debug!(open_before, open, tightened, exhausted = ?exhausted.iter().map(Budget::to_string).collect::<Vec<_>>());
        self.log.exhausted.extend(exhausted.into_iter().map(|budget| (Phase::Pass(pass.rules), budget)));
        tightened
    }
}

#[cfg(test)]
mod tests {
    use tensorproof_ir::contract::Contract;
    use tensorproof_ir::{Source, Status};

    use super::*;
    use crate::graph::{self, Purpose};
    use crate::passes::{self, Effort};
    use crate::{Options, findings};

    const MODEL: &str = r#"<ir_version: 10, opset_import: ["" : 21]> g (float[2] x) => (float[2] y) { y = Relu(x) }"#;

    fn verdict(
        analyse: impl for<'a> Fn(&'a tensorproof_ir::graph::Model, &'a Contract, &'a Options) -> Vec<Analysis<'a>>,
    ) -> Status {
        let model = tensorproof_onnx::parse(&Source::new("model.onnxtxt", MODEL)).unwrap();
        findings::report(&analyse(&model, &Contract::default(), &Options::default())).verdict()
    }

    #[test]
    fn an_obligation_that_no_pass_handles_is_unknown() {
        let with_passes =
            verdict(|model, contract, options| passes::analyse(model, contract, options, Effort::Final).unwrap());
        let without =
            verdict(|model, contract, options| graph::analyse(model, contract, options, Purpose::Report).unwrap());
        let with_a_new_claim = verdict(|model, contract, options| {
            let mut cases = passes::analyse(model, contract, options, Effort::Final).unwrap();
            let claim = Obligation::new(Rule::Assert, Some(0), "no pass knows this".into(), &cases[0].facts);
            cases[0].ledger.enter(claim);
            cases
        });
        assert_eq!([with_passes, without, with_a_new_claim], [Status::Proved, Status::Unknown, Status::Unknown]);
    }
}
