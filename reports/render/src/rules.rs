//! What each rule means. The manual's page is the one source, so `explain` and the reports cannot drift from it.

use tensorproof_ir::Rule;

const MANUAL: &str = include_str!("../../../docs/rules.md");

/// The rule's section, in Markdown and without its heading.
pub fn section(rule: Rule) -> &'static str {
    let mut sections = MANUAL.split("\n## ").filter_map(|section| section.split_once('\n'));
    sections.find(|(heading, _)| heading.trim() == rule.name()).map_or("", |(_, body)| body.trim())
}

/// The obligation in one sentence.
pub fn summary(rule: Rule) -> &'static str {
    section(rule).lines().next().unwrap_or_default()
}

/// The section as plain text, with its examples indented.
pub fn explain(rule: Rule) -> String {
    let mut text = format!("{rule}: ");
    let mut is_code = false;
    for line in section(rule).lines() {
        if line.starts_with("```") {
            is_code = !is_code;
        } else {
            text.extend([if is_code && !line.is_empty() { "    " } else { "" }, line, "\n"]);
        }
    }
    text
}

/// One line for each rule.
pub fn list() -> String {
    Rule::ALL.iter().map(|rule| format!("{rule:14}{}\n", summary(*rule))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_manual_has_exactly_the_rules_each_with_an_example_and_repairs() {
        let headings: Vec<_> = MANUAL.lines().filter_map(|line| line.strip_prefix("## ")).collect();
        assert_eq!(headings, Rule::ALL.iter().map(|rule| rule.name()).collect::<Vec<_>>());
        for rule in Rule::ALL {
            let text = explain(*rule);
            assert!(summary(*rule).ends_with('.') && !text.contains("```"), "{text}");
            assert!(text.contains("\n    $ tensorproof ") && text.contains("\nRepairs:\n"), "{text}");
        }
    }
}
