//! From a contract's text and the command line to a [`Contract`] for one model.

use tensorproof_domains::Interval;
use tensorproof_ir::contract::Contract;
use tensorproof_ir::graph::Model;
use tensorproof_ir::{InputError, Source};

use crate::field::{self, Field, Origin, Resolved};
use crate::inputs::Inputs;
use crate::names::{self, Names};
use crate::{Configuration, Defaults, Overrides, expression, keys, outputs, satisfiable, settings};

/// The folder that a model is checked as a part of.
#[derive(Clone, Copy, Default)]
pub struct Surroundings<'a> {
    pub configuration: Option<&'a Configuration>,
    /// The models that share the contract. An entry that names something of theirs alone is passed over.
    pub models: &'a [Model],
}

pub fn resolve(source: Option<&Source>, overrides: &Overrides, model: &Model) -> Result<Contract, InputError> {
    resolve_in(Surroundings::default(), source, overrides, model)
}

/// The command line wins over the contract's text, and that over the folder.
pub fn resolve_in(
    Surroundings { configuration, models }: Surroundings,
    source: Option<&Source>,
    overrides: &Overrides,
    model: &Model,
) -> Result<Contract, InputError> {
    let mut contract = Contract { path: source.map(|source| source.path.clone()), ..Contract::default() };
    let dims = Names::among(Names::dims, model, models);
    let inputs = Inputs::new(model, models, &dims);
    if let Some(source) = source {
        let document = field::document(source)?;
        let [require, dim_table, input_table, output_table, random, target, waive] =
            Field::root(source, document.as_table()).keys(keys::ROOT)?;
        for condition in require.iter().flat_map(Field::items) {
            let cond = expression::condition(&condition, &dims.with_those_elsewhere())?;
            if cond.symbols().iter().filter_map(|dim| dim.name()).all(|dim| dims.contains(dim)) {
                contract.require.push(condition.entry(cond));
            }
        }
        for dim in dims.in_order(dim_table)? {
            set_dim(&mut contract, &dim, &dims, model)?;
        }
        inputs.read(input_table, &mut contract.inputs)?;
        outputs::read(output_table, model, models, &mut contract)?;
        contract.noise = random.map(|random| settings::noise(&random)).transpose()?;
        contract.target = target.map(|target| settings::target(&target)).transpose()?.unwrap_or_default();
        contract.waivers = waive
            .map_or(Ok(Vec::new()), |waive| settings::waivers(&waive, &Names::among(Names::nodes, model, models)))?;
    }
    for entry in &overrides.dims {
        let (option, value) = (format!("--dim {entry}"), entry.value("1"));
        set_dim(&mut contract, &Field::given(Origin::Option(&option, &model.path), &entry.name, &value), &dims, model)?;
    }
    for entry in &overrides.ranges {
        let (option, value) = (format!("--range {entry}"), entry.value("-inf"));
        inputs
            .replace(&Field::given(Origin::Option(&option, &model.path), &entry.name, &value), &mut contract.inputs)?;
    }
    if let Some(configuration) = configuration {
        Defaults::new(&mut contract, model).read(configuration);
    }
    satisfiable::check(&contract, model)?;
    Ok(contract)
}

fn set_dim(contract: &mut Contract, field: &Field, dims: &Names, model: &Model) -> Resolved<()> {
    let names = dims.find(field.key, &field.at_key()).map_err(|error| match field.key {
        "require" => error.with_help(field::MISPLACED_REQUIRE),
        name => InputError { help: names::why_not_a_dim(model, name).or(error.help.clone()), ..error },
    })?;
    let size = |end: Field| match end.integer()? {
        ..0 => Err(end.error("a dim cannot be negative")),
        size if size > i64::MAX.into() => Err(end.error("a dim must fit in 64 bits").with_help("`inf` leaves it open")),
        size => Ok(size),
    };
    let [low, high] = field.ends()?;
    let is_open = field.numbers()?.1.to_f64() == f64::INFINITY;
    let entry = field.entry(Interval::between(Some(size(low)?), (!is_open).then(|| size(high)).transpose()?));
    contract.dims.extend(names.into_iter().map(|name| (name.to_owned(), entry.clone())));
    Ok(())
}
