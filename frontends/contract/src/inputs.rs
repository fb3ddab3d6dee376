//! `[inputs.NAME]`: the values that an input may hold.

use std::cmp::Ordering;
use std::collections::{BTreeMap, BTreeSet, HashMap};

use tensorproof_domains::size::Size;
use tensorproof_ir::contract::{Ascending, Entry, InputSpec, Slices};
use tensorproof_ir::graph::{Model, ValueInfo};
use tensorproof_ir::{Array, DType, Scalar};

use crate::field::{End, Field, Resolved};
use crate::names::Names;
use crate::{expression, keys};

type Specs = BTreeMap<String, Entry<InputSpec>>;

pub struct Inputs<'a> {
    names: Names,
    declared: HashMap<&'a str, &'a ValueInfo>,
    dims: &'a Names,
}

impl<'a> Inputs<'a> {
    pub fn new(model: &'a Model, others: &[Model], dims: &'a Names) -> Self {
        let declared = model.graph.inputs.iter().map(|input| (input.name.as_str(), input)).collect();
        Self { names: Names::among(Names::inputs, model, others), declared, dims }
    }

    pub fn read(&self, table: Option<Field>, specs: &mut Specs) -> Resolved<()> {
        for field in self.names.in_order(table)? {
            let names = self.names.find(field.key, &field.at_key())?;
            if !field.is_table() {
                let help = format!("write `[inputs.\"{}\"]`, and below it `range = [low, high]`", field.key);
                return Err(field.error("an input's entry must be a table").with_help(help));
            }
            let [range, at_least, at_most, ranges, axis, nonzero_along, one_of, may_be_nan, ascending] =
                field.keys(keys::INPUT)?;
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
                spec.one_of = one_of.map(|list| listed(input, &list)).transpose()?.or(spec.one_of);
                spec.may_be_nan = may_be_nan.map_or(Ok(spec.may_be_nan), |flag| admits_nan(input, &flag))?;
                spec.ascending = ascending.map_or(Ok(spec.ascending), |order| order_of(input, &order))?;
                if spec.may_be_nan && spec.ascending.is_some() {
                    return Err(field.at_key().error(format!("`{name}` cannot be sorted if it may hold NaN")));
                }
                specs.insert(name.to_owned(), one_of.or(range).or(ranges).unwrap_or(field).entry(spec));
            }
        }
        specs.values_mut().for_each(|entry| _ = entry.value.meet_list_and_range());
        Ok(())
    }

    /// Puts one range in the place of every range and list of values that the inputs had.
    pub fn replace(&self, range: &Field, specs: &mut Specs) -> Resolved<()> {
        for name in self.names.find(range.key, range)? {
            let old = specs.remove(name).map(|entry| entry.value).unwrap_or_default();
            let mut spec = InputSpec { slices: None, one_of: None, ..old };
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

/// The values of `one_of`, as the input's type holds them.
fn listed(input: &ValueInfo, list: &Field) -> Resolved<Array> {
    let items = list.items();
    if items.is_empty() {
        return Err(list.error("`one_of` needs a value"));
    }
    if input.dtype() == Some(DType::String) {
        let texts = items.iter().map(|item| Ok(item.text()?.as_bytes().to_vec())).collect::<Resolved<BTreeSet<_>>>()?;
        let strings = Array::from_strings(vec![texts.len()], texts.into_iter().collect());
        return strings.ok_or_else(|| list.error("the list is too long"));
    }
    let value = |item: &Field| {
        let number = item.number()?;
        values_between(input, (number, number), item).map(|(value, _)| value).map_err(|error| match input.dtype() {
            Some(dtype) => item.error(format!("`{}` is {dtype}, which cannot hold {number}", input.name)),
            None => error,
        })
    };
    let mut values = items.iter().map(value).collect::<Resolved<Vec<_>>>()?;
    values.sort_by(|a, b| a.partial_cmp(b).unwrap_or(Ordering::Equal));
    values.dedup();
    Ok(Array::from_fn(input.dtype().unwrap_or(DType::F64), vec![values.len()], |at| values[at]))
}

fn admits_nan(input: &ValueInfo, flag: &Field) -> Resolved<bool> {
    match flag.flag()? {
        true if !input.dtype().is_some_and(DType::is_float) => {
            Err(flag.error(format!("`{}` holds no floats, so it cannot hold NaN", input.name)))
        }
        admits => Ok(admits),
    }
}

fn order_of(input: &ValueInfo, field: &Field) -> Resolved<Option<Ascending>> {
    let order = match (field.flag(), field.as_text()) {
        (Ok(false), _) => return Ok(None),
        (Ok(true), _) => Ascending::Weakly,
        (_, Some("strictly")) => Ascending::Strictly,
        _ => return Err(field.error(r#"`ascending` must be true, false or "strictly""#)),
    };
    let holds_numbers = input.dtype().is_some_and(|dtype| dtype.is_float() || dtype.is_integer());
    if !holds_numbers || input.input_shape().is_none_or(|shape| shape.is_empty()) {
        return Err(field.error(format!("`{}` has no axis of numbers that could ascend", input.name)));
    }
    Ok(Some(order))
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
    let ends = ends_in(dtype, (low, high));
    ends.ok_or_else(|| at.error(format!("`{}` is {dtype}, which has no finite value from {low} to {high}", input.name)))
}

/// The ends of a range as the type holds them, unless it holds nothing between them.
pub fn ends_in(dtype: DType, (low, high): (Scalar, Scalar)) -> Option<(Scalar, Scalar)> {
    match (dtype.format(), dtype.limits()) {
        (Some(format), _) => {
            let least = if dtype == DType::F8E8M0 { format.smallest_normal() } else { -format.largest };
            let (low, high) = (format.round(low.to_f64()).max(least), format.round(high.to_f64()).min(format.largest));
            (low <= high).then_some((Scalar::Float(low), Scalar::Float(high)))
        }
        (None, limits) => limits.and_then(|limits| {
            let (low, high) = (whole(low, f64::ceil).max(limits.low()?), whole(high, f64::floor).min(limits.high()?));
            (low <= high).then_some((Scalar::Int(low), Scalar::Int(high)))
        }),
    }
}

fn whole(number: Scalar, round: fn(f64) -> f64) -> i128 {
    if let Scalar::Float(value) = number { Scalar::Float(round(value)).to_i128() } else { number.to_i128() }
}
