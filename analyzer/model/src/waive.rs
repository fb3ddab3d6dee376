//! Sets aside the findings that a contract accepts.

use tensorproof_ir::Status;
use tensorproof_ir::contract::{Entry, Waiver};
use tensorproof_ir::report::{Finding, Note, Report, Site, Waived};

/// Moves each waived finding out of the verdict and the counts, and warns of each waiver that matches nothing.
pub fn apply(report: &mut Report, waivers: &[Entry<Waiver>]) {
    for finding in std::mem::take(&mut report.findings) {
        // The reason given for this very node says more than one for the whole rule.
        let matching = waivers.iter().filter(|waiver| covers(&waiver.value, &finding));
        match matching.min_by_key(|waiver| waiver.value.node.is_none()) {
            Some(waiver) => {
                uncount(report, &finding);
                report.waived.push(Waived { finding, reason: waiver.value.reason.clone() });
            }
            None => report.findings.push(finding),
        }
    }
    // A wildcard stands here as one waiver for each node, all from one place, and is of use if any of them is.
    for group in waivers.chunk_by(|a, b| a.place.is_some() && a.place == b.place) {
        let is_used =
            |waiver: &Entry<Waiver>| report.waived.iter().any(|waived| covers(&waiver.value, &waived.finding));
        if !group.iter().any(is_used) {
            report.warnings.push(unused(group, &report.findings));
        }
    }
}

fn covers(waiver: &Waiver, finding: &Finding) -> bool {
    waiver.rule == finding.rule && (waiver.node.is_none() || waiver.node == finding.site.node)
}

fn uncount(report: &mut Report, finding: &Finding) {
    if let Some(counts) = report.summary.get_mut(&finding.rule) {
        let count = if finding.status == Status::Violated { &mut counts.violated } else { &mut counts.unknown };
        *count = count.saturating_sub(1);
    }
}

fn unused(group: &[Entry<Waiver>], open: &[Finding]) -> Note {
    let waiver = &group[0];
    let (rule, node) = (waiver.value.rule, waiver.value.node.clone().filter(|_| group.len() == 1));
    let place = node.as_ref().map(|node| format!(" at {node}")).unwrap_or_default();
    let advice = match open.iter().find(|finding| node.is_some() && finding.site.node == node) {
        Some(other) => format!("the finding there is `{}`", other.rule),
        None => "it can be removed".to_owned(),
    };
    let message = format!("the waiver of `{rule}`{place} matches no finding; {advice}");
    Note { site: Site { node: None, place: waiver.place.clone() }, message }
}

#[cfg(test)]
mod tests {
    use tensorproof_ir::Rule;

    use super::*;

    fn waived(waivers: &[(Rule, Option<&str>, &str)]) -> Report {
        let mut report = Report::default();
        for (rule, status, node) in
            [(Rule::NonFinite, Status::Violated, "log"), (Rule::Index, Status::Unknown, "gather")]
        {
            report.add(Finding::new(rule, status, Site { node: Some(node.into()), place: None }, "fails"));
        }
        let waiver = |&(rule, node, reason): &(Rule, Option<&str>, &str)| {
            Waiver { rule, node: node.map(String::from), reason: reason.into() }.into()
        };
        apply(&mut report, &waivers.iter().map(waiver).collect::<Vec<_>>());
        report
    }

    #[test]
    fn a_waived_finding_leaves_the_verdict_and_keeps_the_nearest_reason() {
        let report = waived(&[(Rule::NonFinite, None, "general"), (Rule::NonFinite, Some("log"), "meant")]);
        assert_eq!(report.verdict(), Status::Unknown);
        assert_eq!(report.summary[&Rule::NonFinite].violated, 0);
        assert_eq!(report.waived[0].reason, "meant");
        assert!(report.warnings.is_empty());
    }

    #[test]
    fn a_waiver_of_another_rule_or_node_waives_nothing_and_is_reported() {
        let report = waived(&[(Rule::Shape, Some("log"), "wrong rule"), (Rule::Index, Some("other"), "wrong node")]);
        assert_eq!(report.findings.len(), 2);
        assert!(report.warnings[0].message.ends_with("the finding there is `non-finite`"));
        assert!(report.warnings[1].message.ends_with("it can be removed"));
    }
}
