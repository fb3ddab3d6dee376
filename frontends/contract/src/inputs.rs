//! `[inputs.NAME]`: the values that an input may hold.

use std::collections::{BTreeMap, HashMap};

use tensorproof_domains::size::Size;
use tensorproof_ir::contract::{Entry, InputSpec, Slices};
use tensorproof_ir::graph::{Model, ValueInfo};
use tensorproof_ir::{DType, Scalar};

use crate::expression;
use crate::field::{End, Field, Resolved};
use crate::names::Names;

type Specs = BTreeMap<String, Entry<InputSpec>>;

pub struct Inputs<'a> {
    names: Names,
    declared: HashMap<&'a str, &'a ValueInfo>,
    dims: &'a Names,
}

impl<'a> Inputs<'a> {
    pub fn new(model: &'a Model, dims: &'a Names) -> Self {
        let declared = model.graph.inputs.iter().map(|input| (input.name.as_str(), input)).collect();
        Self { names: Names::inputs(model), declared, dims }
    }

    pub fn read(&self, table: Option<Field>, specs: &mut Specs) -> Resolved<()> {
        for field in self.names.in_order(table)? {
            let names = self.names.find(field.key, &field.at_key())?;
            if !field.is_table() {
                let help = format!("write `[inputs.\"{}\"]`, and below it `range = [low, high]`", field.key);
                return Err(field.error("an input's entry must be a table").with_help(help));
            }
            let [range, at_least, at_most, ranges, axis, nonzero_along] =
                field.keys(["range", "at_least", "at_most", "ranges", "axis", "nonzero_along"])?;
            if let (Some(axis), None) = (axis, ranges) {
                return Err(axis.at_key().error("`axis` belongs to `ranges`, which is missing"));
            }
            for name in names {
                let input = self.declared[name];
                let mut spec = specs.remove(name).map(|entry| entry.value).unwrap_or_default();
                if let Some(range) = range {
                    self.set_range(&mut spec, input, &range)?;
                }
                spec.at_least = at_least.map(|end| self.named_end(input, &end)).transpose()?.or(spec.at_least);
                spec.at_most = at_most.map(|end| self.named_end(input, &end)).transpose()?.or(spec.at_most);
                spec.slices = ranges.map(|ranges| slices(input, &ranges, axis)).transpose()?.or(spec.slices);
                spec.nonzero_along =
                    nonzero_along.map(|axis| axis_of(input, &axis)).transpose()?.or(spec.nonzero_along);
                specs.insert(name.to_owned(), range.or(ranges).unwrap_or(field).entry(spec));
            }
        }
        Ok(())
    }

    /// Puts one range in the place of every range that the inputs had.
    pub fn replace(&self, range: &Field, specs: &mut Specs) -> Resolved<()> {
        for name in self.names.find(range.key, range)? {
            let nonzero_along = specs.get(name).and_then(|entry| entry.value.nonzero_along);
            let mut spec = InputSpec { nonzero_along, ..InputSpec::default() };
            self.set_range(&mut spec, self.declared[name], range)?;
            specs.insert(name.to_owned(), spec.into());
        }
        Ok(())
    }

    fn set_range(&self, spec: &mut InputSpec, input: &ValueInfo, range: &Field) -> Resolved<()> {
        let split = |end: Field, open: f64| match end.end()? {
            End::Number(number) => Ok((number, None)),
            End::Expression(end) => self.named_end(input, &end).map(|size| (Scalar::Float(open), Some(size))),
        };
        let [low, high] = range.ends()?;
        let ((low, at_least), (high, at_most)) = (split(low, f64::NEG_INFINITY)?, split(high, f64::INFINITY)?);
        spec.range = Some(values_between(input, range.ordered(low, high)?, range)?);
        (spec.at_least, spec.at_most) = (at_least, at_most);
        Ok(())
    }

    fn named_end(&self, input: &ValueInfo, end: &Field) -> Resolved<Size> {
        if !input.dtype().is_some_and(DType::is_integer) {
            let help = format!("only an integer input's range may name a dim, and `{}` is none", input.name);
            return Err(end.error("expected a number").with_help(help));
        }
        expression::size(end, self.dims)
    }
}

fn slices(input: &ValueInfo, ranges: &Field, axis: Option<Field>) -> Resolved<Slices> {
    let axis = axis.map(|axis| axis_of(input, &axis)).transpose()?;
    let shape = input.input_shape();
    let count =
        shape.and_then(|shape| axis.map_or_else(|| Size::product(&shape), |axis| shape[axis].clone()).as_usize());
    let what = axis.map_or("elements".to_owned(), |axis| format!("positions along axis {axis}"));
    let items = ranges.items();
    match count {
        Some(count) if count == items.len() => {
            let ranges = items.iter().map(|range| values_between(input, range.numbers()?, range));
            Ok(Slices { axis, ranges: ranges.collect::<Resolved<_>>()? })
        }
        Some(count) => Err(ranges.error(format!("`{}` has {count} {what}, but {} ranges", input.name, items.len()))),
        None => Err(ranges
            .error(format!("`{}` has no fixed number of {what}", input.name))
            .with_help("give `axis` an axis of fixed size")),
    }
}

fn axis_of(input: &ValueInfo, field: &Field) -> Resolved<usize> {
    let shape = input.input_shape().ok_or_else(|| field.error(format!("`{}` declares no rank", input.name)))?;
    let (axis, rank) = (field.integer()?, shape.len() as i128);
    if !(-rank..rank).contains(&axis) {
        return Err(field.error(format!("`{}` has rank {rank}, so it has no axis {axis}", input.name)));
    }
    Ok(axis.rem_euclid(rank) as usize)
}

fn values_between(input: &ValueInfo, (low, high): (Scalar, Scalar), at: &Field) -> Resolved<(Scalar, Scalar)> {
    let dtype = input.dtype().filter(|dtype| dtype.is_float() || dtype.limits().is_some());
    let dtype = dtype.ok_or_else(|| at.error(format!("`{}` is not declared to hold real numbers", input.name)))?;
    let ends = match (dtype.format(), dtype.limits()) {
        (Some(format), _) => {
            let least = if dtype == DType::F8E8M0 { format.smallest_normal() } else { -format.largest };
            let (low, high) = (format.round(low.to_f64()).max(least), format.round(high.to_f64()).min(format.largest));
            (low <= high).then_some((Scalar::Float(low), Scalar::Float(high)))
        }
        (None, limits) => limits.and_then(|limits| {
            let (low, high) = (whole(low, f64::ceil).max(limits.low()?), whole(high, f64::floor).min(limits.high()?));
            (low <= high).then_some((Scalar::Int(low), Scalar::Int(high)))
        }),
    };
    ends.ok_or_else(|| at.error(format!("`{}` is {dtype}, which has no finite value from {low} to {high}", input.name)))
}

fn whole(number: Scalar, round: fn(f64) -> f64) -> i128 {
    if let Scalar::Float(value) = number { Scalar::Float(round(value)).to_i128() } else { number.to_i128() }
}
