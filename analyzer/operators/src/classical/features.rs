//! Operators that prepare features.

use rustc_hash::FxHashMap;

use super::scores::{class_labels, float_samples, listed, one_of, samples};
use crate::Value;
use crate::indexing::gather::gather;
use crate::indexing::select::positions;
use crate::layout::slice::{concat, pad_with};
use crate::normalisation::normalise::within_norm;
use crate::prelude::*;
use crate::reduction::reduce::{Kept, Over, raised};
use crate::text::text;

pub const OPERATORS: &[Operator] = table![ML;
    "Scaler" 1 => scale,
    "Normalizer" 1 => normalise,
    "Binarizer" 1 => binarise,
    "Imputer" 1 => impute,
    "ArrayFeatureExtractor" 1 => extract,
    "FeatureVectorizer" 1 => side_by_side,
    "OneHotEncoder" 1 => one_hot,
    "LabelEncoder" 1 => encode_labels,
    "CategoryMapper" 1 => map_categories,
    "ZipMap" 1 => zip_map,
];

fn scale(cx: &mut Cx) -> Result<Tensor> {
    let x = cx.input(0)?;
    min_rank(&x, 1, "the input")?;
    let mut by_feature = |name: &str| {
        let values = one_of(cx, &[name])?;
        let values = cx.align(&values, x.rank().min(2) - 1, x.rank())?;
        cx.stretch(&values, &x.shape, &format!("`{name}`"))
    };
    let (offset, scale) = (by_feature("offset")?, by_feature("scale")?);
    let [offsets, scales] = [cx.required::<&[f32]>("offset")?, cx.required("scale")?].map(<[_]>::len);
    cx.kernel_needs((offsets == scales).into(), || "an `offset` and a `scale` of different lengths".into())?;
    let real = if x.dtype == DType::F64 { x.dtype } else { DType::F32 };
    cx.map(&x.shape, |i| ((x.at(i).cast(real) - offset.at(i).cast(real)) * scale.at(i).cast(real)).cast(DType::F32))
}

fn normalise(cx: &mut Cx) -> Result<Tensor> {
    let (x, rows) = (float_samples(cx)?, Over(&[1], Kept::IfFilled));
    let p = cx.choice("norm", &[("MAX", None), ("L1", Some(1.0)), ("L2", Some(2.0))])?;
    require_room_for_terms(cx, p)?;
    let totals = match p {
        Some(p) => rows.fold(cx, &x, FoldOp::Sum, |x| raised(x, p))?,
        None => rows.fold(cx, &x, FoldOp::Max, |x| x)?,
    };
    let result = cx.map(&x.shape, |i| {
        let total = totals.at(&rows.row(i));
        let quotient = match p {
            None => x.at(i) / &total,
            Some(1.0) => within_norm(x.at(i), &total),
            // The root is taken last, so a square that underflows gives 0, and one that overflows gives NaN.
            Some(p) => {
                let size = within_norm(raised(x.at(i), p), &total).min(1.0).max(0.0).sqrt();
                x.at(i).less(0.0).select(-size.clone(), size)
            }
        };
        total.equal(0.0).select(if p.is_some() { x.at(i).max(-1.0).min(1.0) } else { x.at(i) }, quotient)
    })?;
    cx.reshape(&result, &cx.input(0)?.shape)
}

/// ONNX Runtime takes the size or the square of an integer in its own type.
fn require_room_for_terms(cx: &mut Cx, p: Option<f64>) -> Result<()> {
    let x = cx.input(0)?;
    let Some(p) = p.filter(|_| x.dtype.is_integer()) else { return Ok(()) };
    let fits = cx.kernel_range(&x).magnitude().powf(p) < 2f64.powi(x.dtype.bits() as i32 - 1);
    cx.kernel_agrees_if(fits.into(), || {
        format!(
            "ONNX Runtime takes each term of this norm in {}, where it may wrap: cast the input to float32",
            x.dtype
        )
    })
}

fn binarise(cx: &mut Cx) -> Result<Tensor> {
    let (x, threshold): (_, f64) = (cx.input(0)?, cx.attribute_or("threshold", 0.0)?);
    if cx.kernel_range(&x).nan {
        let has_no_nan = cx.nowhere(&x, |x| x.unary(Unary::IsNan))?;
        cx.kernel_needs(has_no_nan, || "a NaN here".into())?;
    }
    cx.apply(&x, |x| x.cast(DType::F64).greater(threshold).cast(x.dtype))
}

fn impute(cx: &mut Cx) -> Result<Tensor> {
    let (x, imputed) = (cx.input(0)?, one_of(cx, &["imputed_value_floats", "imputed_value_int64s"])?);
    cx.kernel_needs((imputed.dtype.is_float() == x.dtype.is_float()).into(), || {
        format!("imputed values of {} for an input of {}", imputed.dtype, x.dtype)
    })?;
    let missing = if x.dtype.is_float() {
        Scalar::Float(cx.attribute_or("replaced_value_float", 0.0)?)
    } else {
        Scalar::Int(cx.attribute_or("replaced_value_int64", 0i64)?.into())
    };
    if x.rank() > 2 && imputed.count() != Size::ONE {
        return unsupported("runtimes disagree on which axis holds the features above rank 2");
    }
    let imputed = cx.stretch(&imputed, &x.shape, "the list of imputed values")?;
    cx.map(&x.shape, |i| {
        let is_missing = if missing.to_f64().is_nan() {
            x.at(i).unary(Unary::IsNan)
        } else {
            x.at(i).equal(Expr::literal(x.dtype, missing))
        };
        is_missing.select(imputed.at(i).cast(x.dtype), x.at(i))
    })
}

fn extract(cx: &mut Cx) -> Result<Tensor> {
    let (x, indices) = (cx.input(0)?, cx.input(1)?);
    cx.require(indices.count().at_least(1), || "there must be an index".into())?;
    let (x, indices) = (if x.rank() < 2 { samples(cx)? } else { x }, cx.reshape(&indices, &[indices.count()])?);
    gather(cx, &x, &indices, x.rank() - 1, LookupMode::Strict)
}

fn side_by_side(cx: &mut Cx) -> Result<Tensor> {
    let (inputs, widths) = (cx.inputs()?, cx.required_list("inputdimensions", i64::MAX, 0)?);
    ensure(!inputs.is_empty() && inputs.len() == widths.len(), || {
        format!("there are {} widths for {} inputs", widths.len(), inputs.len())
    })?;
    let mut parts = Vec::new();
    for (x, width) in inputs.iter().zip(widths) {
        cx.kernel_needs((x.rank() > 0).into(), || "a scalar here".into())?;
        let (rows, columns) = x.shape.split_at(usize::from(x.rank() > 1));
        cx.kernel_agrees_if(filled(rows), || "ONNX Runtime may abort on an empty batch".into())?;
        let x = cx.reshape(x, &[Size::product(rows), Size::product(columns)])?;
        let x = cx.cast(&x, DType::F32)?;
        let margins = [(Size::ZERO, Size::ZERO), (Size::ZERO, width - &x.shape[1])];
        parts.push(pad_with(cx, &x, &margins, Expr::number(DType::F32, 0.0))?);
    }
    concat(cx, &parts, 1)
}

/// The position of each element among the keys, or their number where it is none of them.
fn find(cx: &mut Cx, x: &Tensor, keys: &Tensor) -> Result<Tensor> {
    ensure(x.dtype == keys.dtype, || format!("the input is {}, but the keys are {}", x.dtype, keys.dtype))?;
    let Some(known) = cx.known(keys) else {
        cx.observe(&[x]);
        return cx.indices_below(&x.shape, &(keys.count() + 1));
    };
    // Of a key that is listed twice, a LabelEncoder takes the first place and the others the last.
    let mut places: Vec<_> = (0..known.len()).collect();
    if cx.node.op_type == "LabelEncoder" {
        places.reverse();
    }
    let by_text: FxHashMap<_, _> = places.into_iter().map(|k| (text(&known, k), k)).collect();
    let position = |array: &Array, k: usize| by_text.get(&text(array, k)).copied().unwrap_or(known.len());
    if let Some(array) = cx.known(x) {
        return positions(cx, array.shape().to_vec(), |k| position(&array, k));
    }
    // Kernels differ on whether NaN finds itself.
    let members = cx.machine.members(x).filter(|members| members.iter().all(|value| !value.to_f64().is_nan()));
    let last = members.and_then(|members| (0..members.len()).map(|k| position(&members, k)).max());
    cx.observe(&[x]);
    cx.indices_below(&x.shape, &(last.unwrap_or(known.len()) + 1).into())
}

fn one_hot(cx: &mut Cx) -> Result<Tensor> {
    let (x, categories) = (cx.input(0)?, one_of(cx, &["cats_strings", "cats_int64s"])?);
    let x = if x.dtype == DType::String { x } else { cx.cast(&x, DType::I64)? };
    let (found, count) = (find(cx, &x, &categories)?, categories.count());
    let allowed = &count + i32::from(cx.flag("zeros", true)?);
    if let Some(categories) = cx.known(&categories).filter(|_| allowed == count) {
        cx.remark(Remark::Categories { of: x.clone(), categories });
    }
    cx.map(&inserted(&x.shape, x.rank(), &count), |i| {
        i.lookup(found.at(&i[..x.rank()]), &allowed, LookupMode::Strict, |category| {
            Expr::guard(category.equals(&i[x.rank()]), Expr::number(DType::F32, 1.0), 0.0)
        })
    })
}

fn translate(cx: &mut Cx, keys: &Tensor, values: Tensor) -> Result<Tensor> {
    cx.require_shape(&values, &keys.shape, "the list of values")?;
    let (name, standard) = match values.dtype {
        DType::String => ("default_string", Array::from_strings(vec![1], vec![b"_Unused".to_vec()])),
        dtype if dtype.is_float() => ("default_float", Some(Array::floats(&[-0.0]))),
        _ => ("default_int64", Some(Array::ints(&[-1]))),
    };
    let given = listed(cx, &["default_tensor"])?.map_or_else(|| listed(cx, &[name]), |given| Ok(Some(given)))?;
    let default = match (given, standard) {
        (Some(given), _) => given,
        (None, Some(standard)) => cx.constant(standard)?,
        (None, None) => return invalid("there is no default"),
    };
    let default = cx.cast(&default, values.dtype)?;
    let (table, found) = (concat(cx, &[values, default], 0)?, find(cx, &cx.input(0)?, keys)?);
    gather(cx, &table, &found, 0, LookupMode::Clamp)
}

/// From strings to their numbers, or back.
fn either_way(cx: &mut Cx, strings: Tensor, numbers: Tensor) -> Result<Tensor> {
    if cx.input(0)?.dtype == DType::String {
        translate(cx, &strings, numbers)
    } else {
        translate(cx, &numbers, strings)
    }
}

fn encode_labels(cx: &mut Cx) -> Result<Tensor> {
    if cx.opset < 2 {
        let classes = one_of(cx, &["classes_strings"])?;
        let numbers = cx.map(&classes.shape, |i| Expr::size(&i[0]))?;
        return either_way(cx, classes, numbers);
    }
    let keys = one_of(cx, &["keys_tensor", "keys_strings", "keys_int64s", "keys_floats"])?;
    let values = one_of(cx, &["values_tensor", "values_strings", "values_int64s", "values_floats"])?;
    translate(cx, &keys, values)
}

fn map_categories(cx: &mut Cx) -> Result<Tensor> {
    let (strings, numbers) = (one_of(cx, &["cats_strings"])?, one_of(cx, &["cats_int64s"])?);
    either_way(cx, strings, numbers)
}

fn zip_map(cx: &mut Cx) -> Result<Value> {
    let (x, labels) = (samples(cx)?, class_labels(cx)?);
    cx.require_shape(&labels, &x.shape[1..], "the list of class labels")?;
    cx.observe(&[&x]);
    Ok(Value::Opaque)
}
