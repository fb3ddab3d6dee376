//! The audit report: one HTML file that needs no network.
//!
//! The verdict, the first findings and the plots are plain markup. What grows with the input is [`packed`], and the script
//! unpacks it. Names reach the page through maud, which escapes them, or as JSON, which the script only ever sets as
//! text. They never stand in a script, a style or an id.

mod comparison;
mod findings;
mod graph;
mod guards;
mod lists;
mod neighbourhood;
mod packed;
mod plot;
mod source;
mod summary;
mod tracks;
mod view;

use maud::{DOCTYPE, Markup, PreEscaped, html};
use tensorproof_ir::report::Report;
use tensorproof_ir::{InputError, Status};

use self::view::{View, badge, prose};
use crate::overview::tally;
use crate::text::escaped;
use crate::{TOOL, VERSION};

const SCRIPT: &str = concat!(
    "\"use strict\";\n",
    include_str!("assets/lists.js"),
    include_str!("assets/layout.js"),
    include_str!("assets/graph.js"),
    include_str!("assets/explorer.js"),
    include_str!("assets/page.js"),
);

/// One page, with the reports below each other, after the errors of the files that could not be checked.
pub fn render(reports: &[Report], errors: &[InputError]) -> String {
    let views: Vec<_> = reports.iter().enumerate().map(|(number, report)| View::new(report, number)).collect();
    let titles: Vec<_> =
        reports.iter().map(|report| format!("{}: {}", report.verdict(), report.path.display())).collect();
    // HTML's parser makes every line end a `\n`, whatever the checkout did, before the browser takes the digest.
    let script = SCRIPT.replace('\r', "");
    let policy = format!(
        "default-src 'none'; style-src 'unsafe-inline'; script-src '{}'; img-src data:",
        packed::digest(&script)
    );
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content=(policy);
                meta name="generator" content={ (TOOL) " " (VERSION) };
                link rel="icon" href="data:,";
                title { (escaped(&titles.join(", "))) }
                style { (PreEscaped(include_str!("assets/report.css"))) }
            }
            body {
                main {
                    @if views.len() + errors.len() > 1 { (contents(&views, errors)) }
                    @for view in &views { (article(view)) }
                }
                script { (PreEscaped(script)) }
            }
        }
    };
    page.into_string() + "\n"
}

fn contents(views: &[View], errors: &[InputError]) -> Markup {
    html! {
        article.contents {
            h1 { "Files" }
            table { tbody {
                @for error in errors {
                    tr { td { (badge(Status::Violated, "not checked")) } td colspan="2" { (prose(&error.to_string())) } }
                }
                @for view in views {
                    @let verdict = view.report.verdict();
                    tr {
                        td { (badge(verdict, verdict.name())) }
                        td { a.name href={ "#" (view.id("report")) } { (escaped(&view.report.path.to_string_lossy())) } }
                        td.muted { (tally(view.report)) }
                    }
                }
            } }
        }
    }
}

fn article(view: &View) -> Markup {
    let sections = [
        ("Guards", guards::section(view)),
        ("Findings", findings::open(view)),
        ("Comparison", comparison::section(view)),
        ("Waived", findings::waived(view)),
        ("Source", source::section(view)),
        ("Invariants", source::invariants(view)),
        ("Graph", graph::section(view)),
        ("Ranges", tracks::ranges(view)),
        ("Rounding", tracks::rounding(view)),
        ("Memory", tracks::arena(view)),
        ("Tensors", graph::tensors(view)),
        ("Notes", findings::notes(view)),
        ("Assumptions", summary::assumptions(view.report)),
        ("Audit", Some(summary::audit(view.report))),
    ];
    let sections: Vec<_> = (sections.into_iter())
        .filter_map(|(title, content)| Some((view.id(&title.to_lowercase()), title, content?)))
        .collect();
    html! {
        article id=(view.id("report")) data-prefix=(view.id("")) {
            (summary::header(view.report))
            nav aria-label="Sections" { @for (id, title, _) in &sections { a href={ "#" (id) } { (title) } } }
            p.unscripted { "The graph, the search and the ends of long lists appear where scripts may run." }
            (summary::overview(view))
            @for (id, title, content) in sections { section id=(id) { h2 { (title) } (content) } }
        }
    }
}

#[cfg(test)]
mod tests {
    use tensorproof_ir::Rule;
    use tensorproof_ir::report::{TensorFacts, Waived};

    use super::*;
    use crate::fixtures;

    #[test]
    fn a_name_never_becomes_markup() {
        let name = "</script><img src=x onerror=alert(1)>\"";
        let mut report = fixtures::model();
        let facts = report.model.as_mut().unwrap();
        facts.layers[1] = fixtures::layer(name, name, name, name);
        facts.tensors[1].name = name.into();
        report.findings[0].site = fixtures::node(name);
        report.findings[0].message = format!("`{name}`");
        report.path = name.into();
        let page = render(&[report], &[]);
        assert!(!page.contains("<img") && page.contains("&lt;img"));
        assert_eq!(page.matches("</script>").count(), 1);
    }

    #[test]
    fn every_link_has_one_target() {
        let page = render(&[fixtures::model(), fixtures::program(), fixtures::model()], &[]);
        let targets: Vec<_> = page.split("href=\"#").skip(1).filter_map(|rest| rest.split('"').next()).collect();
        assert!(targets.contains(&"file-2-node-1") && targets.contains(&"file-1-source-0-line-2"));
        // The script leads those into the graph.
        for target in targets.iter().filter(|target| !target.contains("node-") && !target.contains("tensor-")) {
            assert_eq!(page.matches(&format!(" id=\"{target}\"")).count(), 1, "{target}");
        }
    }

    #[test]
    fn a_node_has_the_colour_of_its_worst_obligation_that_is_not_waived() {
        let mut report = fixtures::model();
        let finding = report.findings.remove(0);
        let mut layer = report.model.as_ref().unwrap().layers[1].clone();
        layer.obligations = vec![(Rule::Bounds, Status::Proved), (finding.rule, Status::Unknown)];
        assert_eq!(View::new(&report, 0).verdict(&layer), "unknown");
        report.waived.push(Waived { finding, reason: String::new() });
        assert_eq!(View::new(&report, 0).verdict(&layer), "waived");
        layer.obligations.push((Rule::Index, Status::Unknown));
        assert_eq!(View::new(&report, 0).verdict(&layer), "unknown");
    }

    #[test]
    fn five_thousand_nodes_that_all_fail_fit_in_a_megabyte_and_a_half() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut name = || format!("/model/{:032x}", rng.u128(..));
        let mut report = fixtures::model();
        let (facts, finding) = (report.model.as_mut().unwrap(), report.findings[0].clone());
        for _ in 0..5000 {
            let (node, output, input) = (name(), name(), facts.tensors.last().unwrap().name.clone());
            facts.layers.push(fixtures::layer(&node, "Add", &input, &output));
            facts.tensors.push(TensorFacts { name: output, ..facts.tensors[1].clone() });
            report.findings.push(finding.clone());
            report.findings.last_mut().unwrap().site = fixtures::node(&node);
        }
        assert!(render(&[report], &[]).len() < 1_500_000);
    }
}
