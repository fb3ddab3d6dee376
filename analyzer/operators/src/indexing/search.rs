//! The rarer operators that no stage expresses, computed where their operands are known and otherwise bounded.

use std::cmp::Ordering;

use tensorproof_ir::stage::Distribution;

use super::gather::gather;
use super::select::{compare, positions};
use crate::parts::build::pick;
use crate::prelude::*;

pub const OPERATORS: &[Operator] = table![STANDARD;
    "Unique" 11 => unique,
    "NonMaxSuppression" 10 => suppress,
    "Det" 11 => determinant,
    "Multinomial" 7 => multinomial,
];

fn unique(cx: &mut Cx) -> Result<Vec<Tensor>> {
    let (original, sorted) = (cx.input(0)?, cx.flag("sorted", true)?);
    let chosen = cx.attribute("axis")?.map(|axis| axis_of(axis, original.rank())).transpose()?;
    let x = if chosen.is_some() { original.clone() } else { cx.reshape(&original, &[original.count()])? };
    let axis = chosen.unwrap_or(0);
    let length = &x.shape[axis];
    cx.kernel_needs(filled(&removed(&x.shape, axis)) | length.equals(0), || "comparing empty slices".into())?;
    let [firsts, inverse, counts] = if let Some(array) =
        cx.known(&x).filter(|array| !array.is_empty() || *length == Size::ZERO)
    {
        let classes = equal_slices(&array, axis, sorted);
        let mut inverse = vec![0; array.shape()[axis]];
        classes
            .iter()
            .enumerate()
            .for_each(|(class, members)| members.iter().for_each(|member| inverse[*member] = class));
        [
            positions(cx, vec![classes.len()], |class| classes[class][0])?,
            positions(cx, vec![inverse.len()], |k| inverse[k])?,
            positions(cx, vec![classes.len()], |class| classes[class].len())?,
        ]
    } else {
        let count = cx.data_size(&format!("unique {chosen:?}"), &[&original], length.minimum(1), Some(length.clone()));
        let counts = cx.between(&sizes![&count], |_| (Expr::size(1), Expr::size(length.maximum(1))))?;
        [cx.indices_below(&sizes![&count], length)?, cx.indices_below(&sizes![length], &count)?, counts]
    };
    Ok(vec![gather(cx, &x, &firsts, axis, LookupMode::Clamp)?, firsts, inverse, counts])
}

/// The positions along an axis, in classes of equal slices.
fn equal_slices(array: &Array, axis: usize, sorted: bool) -> Vec<Vec<usize>> {
    let (length, inner) = (array.shape()[axis], Array::count(&array.shape()[axis + 1..]).unwrap_or(0));
    let order = |a: &usize, b: &usize| {
        let elements = (0..array.len() / length).map(|k| {
            let [a, b] = [a, b].map(|at| (k / inner * length + at) * inner + k % inner);
            array.strings().map_or_else(|| compare(array.get(a), array.get(b)), |strings| strings[a].cmp(&strings[b]))
        });
        elements.into_iter().find(|order| order.is_ne()).unwrap_or(Ordering::Equal)
    };
    let mut slices: Vec<_> = (0..length).collect();
    slices.sort_by(order);
    let mut classes: Vec<_> = slices.chunk_by(|a, b| order(a, b).is_eq()).map(<[_]>::to_vec).collect();
    if !sorted {
        classes.sort();
    }
    classes
}

fn suppress(cx: &mut Cx) -> Result<Tensor> {
    let scores = cx.input(1)?;
    let [batch, classes, count] = &dims(&scores, "`scores`")?;
    let boxes = cx.shaped(0, &sizes![batch, count, 4], "`boxes`")?;
    // ONNX Runtime reads the first element of each limit, however many it has.
    let (most, overlap, floor) = cx.unchecked_if(Cond::TRUE, |cx| {
        let most = cx.optional_size(2, "`max_output_boxes_per_class`")?;
        Ok((most, cx.optional_single(3, "`iou_threshold`")?, cx.optional_single(4, "`score_threshold`")?))
    })?;
    let most = cx.least(count, cx.greatest(&most.unwrap_or(Size::ZERO), 0));
    let overlap = overlap.unwrap_or(Expr::number(DType::F32, 0.0));
    cx.require_true(overlap.greater_equal(0.0).and(overlap.less_equal(1.0)), || {
        "`iou_threshold` must be from 0 to 1".into()
    })?;
    let floor = floor.unwrap_or(overlap.like(f64::NEG_INFINITY));
    let thresholds = cx.map(&sizes![2], |i| pick(&i[0], &[overlap, floor]))?;
    let centred = cx.flag("center_point_box", false)?;

    if let ([Some(boxes), Some(scores), Some(thresholds)], Some(most)) =
        ([&boxes, &scores, &thresholds].map(|x| cx.known(x)), most.as_usize())
    {
        let chosen = choose_boxes(&boxes, &scores, &thresholds, most, centred);
        return positions(cx, vec![chosen.len(), 3], |k| chosen[k / 3][k % 3]);
    }
    let what = format!("boxes of {most} {centred}");
    let chosen = cx.data_size(&what, &[&boxes, &scores, &thresholds], Size::ZERO, Some(batch * classes * most));
    let lasts = [batch, classes, count].map(|extent| Expr::size(cx.greatest(&(extent - 1), 0)));
    cx.between(&sizes![chosen, 3], |i| (Expr::size(0), pick(&i[1], &lasts)))
}

fn choose_boxes(boxes: &Array, scores: &Array, thresholds: &Array, most: usize, centred: bool) -> Vec<[usize; 3]> {
    let (classes, count, [overlap, floor]) =
        (scores.shape()[1], scores.shape()[2], [0, 1].map(|k| thresholds.get(k).to_f64() as f32));
    let span = |item: usize, k: usize, axis: usize| match [axis, axis + 2]
        .map(|column| boxes.get((item * count + k) * 4 + column).to_f64() as f32)
    {
        [centre, size] if centred => (centre - size / 2.0, centre + size / 2.0),
        [a, b] => (a.min(b), a.max(b)),
    };
    let overlaps = |item: usize, a: usize, b: usize| {
        let common = |a, b| {
            [0, 1]
                .map(|axis| (span(item, a, axis), span(item, b, axis)))
                .map(|(a, b)| (a.1.min(b.1) - a.0.max(b.0)).max(0.0))
        };
        let area = |a, b| common(a, b).iter().product::<f32>();
        area(a, b) / (area(a, a) + area(b, b) - area(a, b)) > overlap
    };
    let mut chosen: Vec<[usize; 3]> = Vec::new();
    for row in 0..scores.len().checked_div(count).unwrap_or(0) {
        let (score, item, first) = (|k: usize| scores.get(row * count + k), row / classes, chosen.len());
        let mut candidates: Vec<_> = (0..count).filter(|k| score(*k).to_f64() > floor.into()).collect();
        candidates.sort_by(|a, b| compare(score(*b), score(*a)));
        for candidate in candidates {
            if chosen.len() - first < most && !chosen[first..].iter().any(|kept| overlaps(item, kept[2], candidate)) {
                chosen.push([item, row % classes, candidate]);
            }
        }
    }
    chosen
}

fn determinant(cx: &mut Cx) -> Result<Tensor> {
    let x = cx.input(0)?;
    floats_only(&x)?;
    min_rank(&x, 2, "the input")?;
    let (batch, matrix) = x.shape.split_at(x.rank() - 2);
    cx.require(matrix[0].equals(&matrix[1]), || format!("a matrix of shape {matrix:?} is not square"))?;
    if matrix[0] == Size::ZERO {
        return cx.fill(batch, x.dtype, 1.0);
    }
    if let Some(array) = cx.known(&x) {
        let n = array.shape()[batch.len()];
        let rows = |k: usize| {
            (0..n).map(|row| (0..n).map(|column| array.get((k * n + row) * n + column).to_f64()).collect()).collect()
        };
        return cx.constant(Array::from_fn(x.dtype, array.shape()[..batch.len()].to_vec(), |k| {
            Scalar::Float(eliminate(rows(k)))
        }));
    }
    // Hadamard's bound is (√n max|x|)ⁿ. Using n for √n, and doubling, leaves room for rounding.
    cx.observe(&[&x]);
    cx.between(batch, |i| {
        let n = number(&matrix[0], DType::F64);
        let largest = i.fold(FoldOp::Max, matrix, |r| x.at(&joined(&[i, r])).abs()).cast(DType::F64).max(0.0);
        let most = ((largest * &n).pow(n) * 2.0).cast(x.dtype);
        // Where the bound is infinite, elimination may also give NaN, and so does this.
        let most = &most + &most * 0.0;
        (-most.clone(), most)
    })
}

/// The determinant, by elimination with partial pivoting.
fn eliminate(mut rows: Vec<Vec<f64>>) -> f64 {
    let mut product = 1.0;
    while let Some(last) = rows.len().checked_sub(1) {
        let best = (0..=last).max_by(|a, b| rows[*a][last].abs().total_cmp(&rows[*b][last].abs())).unwrap_or(last);
        let pivot = rows.swap_remove(best);
        if pivot[last] == 0.0 {
            return 0.0;
        }
        product *= if best == last { pivot[last] } else { -pivot[last] };
        for row in &mut rows {
            let factor = row[last] / pivot[last];
            row.iter_mut().zip(&pivot).for_each(|(element, above)| *element -= factor * above);
        }
    }
    product
}

fn multinomial(cx: &mut Cx) -> Result<Tensor> {
    let (x, samples, dtype) =
        (cx.input(0)?, cx.positive("sample_size", Some(1))?, cx.attribute_or("dtype", DType::I32)?);
    floats_only(&x)?;
    let [batch, classes] = &dims(&x, "the input")?;
    cx.require(batch.at_least(1) & classes.at_least(1), || {
        format!("the input has shape {:?}, and must not be empty", x.shape)
    })?;
    // The greatest of the logits, each with Gumbel noise, is a draw from their softmax.
    let noise = -(-Expr::random(x.dtype.widened(), Distribution::Uniform).log()).log();
    let drawn = cx.map(&sizes![batch, samples], |i| {
        let noisy = |r: &[Size]| (Cond::TRUE, x.at(&i.with(1, &r[0])).widened() + noise);
        i.fold_where(FoldOp::ArgMax { last: false }, &sizes![classes], true, noisy).cast(dtype)
    })?;
    if cx.kernel_range(&x).is_finite() {
        return Ok(drawn);
    }
    // ONNX Runtime passes over logits that are not finite. Where a row has no other, it gives the class after the last.
    cx.or_kernel(&drawn, |i| {
        let is_finite =
            |class: &[Size]| x.at(&i.with(1, &class[0])).widened().abs().less(f64::INFINITY).cast(DType::U8);
        i.fold(FoldOp::Max, &sizes![classes], is_finite).greater(0.0).select(drawn.at(i), number(classes, dtype))
    })
}
