//! Whether the inputs and outputs of two models correspond.

use tensorproof_domains::size::{Cond, Size};
use tensorproof_ir::InputError;
use tensorproof_ir::graph::{Dim, Model, Type, ValueInfo};

/// The most inputs or outputs of one model that an error lists.
const MOST_LISTED: usize = 12;

/// The other model with its inputs declared as the original's are, so that both have the same dims. With it come the
/// conditions under which its own declarations admit an input, each with the input's name.
pub fn aligned(original: &Model, other: &Model) -> Result<(Model, Vec<(String, Cond)>), InputError> {
    let inputs = [original, other].map(|model| model.graph.required_inputs().collect::<Vec<_>>());
    let outputs = [original, other].map(|model| model.graph.outputs.iter().collect::<Vec<_>>());
    correspond("input", [original, other], &inputs, takes)?;
    correspond("output", [original, other], &outputs, is_comparable)?;

    let (mut aligned, mut admits) = (other.clone(), Vec::new());
    for ours in &mut aligned.graph.inputs {
        let Some(theirs) = inputs[0].iter().find(|theirs| theirs.name == ours.name) else { continue };
        let sizes = theirs.input_shape().into_iter().flatten().zip(dims(ours).unwrap_or_default());
        let fixed =
            sizes.filter_map(
                |(size, dim)| if let Dim::Fixed(fixed) = dim { Some(size.equals(Size::from(*fixed))) } else { None },
            );
        admits.push((ours.name.clone(), Cond::all(fixed)));
        ours.declared = theirs.declared.clone();
    }
    Ok((aligned, admits))
}

fn correspond(
    what: &str,
    models: [&Model; 2],
    sides: &[Vec<&ValueInfo>; 2],
    fits: fn(&ValueInfo, &ValueInfo) -> bool,
) -> Result<(), InputError> {
    let find = |side: usize, name: &str| sides[side].iter().find(|value| value.name == name);
    let missing = |side: usize| {
        let lacked = sides[side].iter().find(|value| find(1 - side, &value.name).is_none())?;
        Some(format!("only {} has the {what} `{}`", models[side].path.display(), lacked.name))
    };
    let unfit = || {
        let (a, b) =
            sides[0].iter().filter_map(|value| Some((value, find(1, &value.name)?))).find(|(a, b)| !fits(a, b))?;
        Some(format!("the {what} `{}` is {} in one and {} in the other", a.name, type_of(a), type_of(b)))
    };
    let Some(cause) = missing(0).or_else(|| missing(1)).or_else(unfit) else { return Ok(()) };
    let [first, second] = [0, 1].map(|side| {
        let listed = sides[side].iter().take(MOST_LISTED).map(|value| format!("`{}`: {}", value.name, type_of(value)));
        let more = sides[side].len().checked_sub(MOST_LISTED + 1).map(|more| format!("and {} more", more + 1));
        let listed = listed.chain(more).collect::<Vec<_>>().join(", ");
        format!("{} has {}", models[side].path.display(), if listed.is_empty() { "none" } else { &listed })
    });
    Err(InputError::new(&models[1].path, format!("the models' {what}s do not correspond: {cause}"))
        .with_help(format!("{what}s are matched by name. {first}; {second}")))
}

fn dims(value: &ValueInfo) -> Option<&[Dim]> {
    value.declared.as_ref()?.tensor()?.1
}

/// Whether one array could be given to both.
fn takes(a: &ValueInfo, b: &ValueInfo) -> bool {
    let agree = |pair| !matches!(pair, (&Dim::Fixed(a), &Dim::Fixed(b)) if a != b);
    let kind = |value: &ValueInfo| value.declared.as_ref().map(std::mem::discriminant::<Type>);
    (kind(a), a.dtype()) == (kind(b), b.dtype())
        && dims(a).zip(dims(b)).is_none_or(|(a, b)| a.len() == b.len() && a.iter().zip(b).all(agree))
}

/// Floats of any two widths can be compared. A shape that differs is a finding.
fn is_comparable(a: &ValueInfo, b: &ValueInfo) -> bool {
    a.dtype().zip(b.dtype()).is_none_or(|(a, b)| a == b || a.is_float() && b.is_float())
}

fn type_of(value: &ValueInfo) -> String {
    let dim = |dim: &Dim| match dim {
        Dim::Fixed(size) => size.to_string(),
        Dim::Named(name) => name.clone(),
        Dim::Unnamed => "?".to_owned(),
    };
    let shape = dims(value).map(|dims| format!("[{}]", dims.iter().map(dim).collect::<Vec<_>>().join(", ")));
    let container = match value.declared {
        Some(Type::Sequence(_)) => "a sequence of ",
        Some(Type::Optional(_)) => "an optional ",
        _ => "",
    };
    format!("{container}{}{}", value.dtype().map_or("any type", |dtype| dtype.name()), shape.unwrap_or_default())
}
