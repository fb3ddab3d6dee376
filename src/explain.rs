//! `explain`: a rule's page of the manual.

use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use tensorproof_ir::{InputError, Rule};
use tensorproof_render::rules;

use crate::exit::Exit;
use crate::output;

/// Print what a rule means, a failing example and the usual repairs
#[derive(Args)]
pub struct Arguments {
    /// The rule [default: list them all]
    #[arg(value_parser = rule_parser())]
    rule: Option<Rule>,
}

fn rule_parser() -> impl TypedValueParser<Value = Rule> {
    let names = PossibleValuesParser::new(Rule::ALL.iter().map(|rule| rule.name()));
    names.try_map(|name| Rule::from_name(&name).ok_or("there is no such rule"))
}

pub fn execute(arguments: &Arguments) -> Result<Exit, InputError> {
    output::print(&arguments.rule.map_or_else(rules::list, rules::explain))?;
    Ok(Exit::SUCCESS)
}
