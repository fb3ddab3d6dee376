//! Ranges and rounding errors by depth, and the arena over time.

use std::collections::BTreeMap;

use maud::{Markup, html};
use tensorproof_domains::float::Format;
use tensorproof_ir::report::TensorFacts;

use super::View;
use crate::overview::{activations, fits, magnitude, rounding_ranking};
use crate::text::{bytes, counted, escaped, grouped, upper_bound};

/// The drawing area inside a plot's axes.
const LEFT: f64 = 84.0;
const TOP: f64 = 14.0;
const WIDTH: f64 = 920.0;
const HEIGHT: f64 = 260.0;
/// The share of a log plot's height below the row of unbounded values.
const BOUNDED: f64 = 0.92;
/// Dots that fall in one square of this size are drawn once, which keeps large models quick.
const DOT: f64 = 3.0;
const RANKED: usize = 10;

pub fn ranges(view: &View) -> Option<Markup> {
    let points: Vec<_> = activations(view.report.model.as_ref()?).map(|tensor| (tensor, magnitude(tensor))).collect();
    let inside = |format| grouped(points.iter().filter(|(_, bound)| fits(*bound, format)).count());
    let scale = Scale { exponents: vec![-2, 0, 2, 4, 6, 14, 22, 30, 38, 46] };
    let limits = [("float16 limit", Format::F16.largest), ("float32 limit", Format::F32.largest)];
    let class = |bound: f64| match bound {
        _ if fits(bound, Format::F16) => "fits",
        _ if fits(bound, Format::F32) => "wide",
        _ => "unbounded",
    };
    (!points.is_empty()).then(|| {
        html! {
            p {
                "Of " (counted(points.len(), "computed float tensor")) ", " (inside(Format::F32))
                " are proved to stay inside float32's range, and " (inside(Format::F16)) " inside float16's."
            }
            figure {
                (by_depth(view, &points, &scale, &limits, &class))
                figcaption {
                    "Each dot is a tensor's proved bound on magnitude, which real values may stay far below. "
                    "The log scale is compressed above 1e6."
                }
            }
        }
    })
}

pub fn rounding(view: &View) -> Option<Markup> {
    let model = view.report.model.as_ref()?;
    let points: Vec<_> = activations(model).filter_map(|tensor| Some((tensor, tensor.error?))).collect();
    let ranking = rounding_ranking(model);
    let scale = Scale::covering(points.iter().map(|(_, error)| *error));
    (!points.is_empty() || !ranking.is_empty()).then(|| {
        html! {
            @if !points.is_empty() {
                figure {
                    (by_depth(view, &points, &scale, &[], &|error| if error.is_finite() { "fits" } else { "unbounded" }))
                    figcaption { "Each dot bounds a tensor's distance from the same graph computed in real numbers." }
                }
            }
            div.scroll { table {
                thead { tr { th { "node" } th { "operator" } th.number { "adds" } th.number { "at the outputs" } th {} } }
                tbody { @for (layer, rounding) in ranking.iter().take(RANKED) { tr {
                    td { (view.node_link(&layer.node)) }
                    td { (escaped(&layer.operator)) }
                    td.number { (upper_bound(rounding.local)) }
                    td.number { (rounding.contribution.map_or_else(|| "?".to_owned(), upper_bound)) }
                    td { @if rounding.cancels { "subtracts nearly equal numbers" } }
                } } }
            } }
        }
    })
}

pub fn arena(view: &View) -> Option<Markup> {
    let model = view.report.model.as_ref()?;
    let plan = model.memory.as_ref().filter(|plan| plan.arena_bytes > 0)?;
    let steps = model.layers.len().max(1);
    let (step, byte) = (WIDTH / steps as f64, HEIGHT / plan.arena_bytes as f64);
    let visible: Vec<_> = plan.buffers.iter().filter(|buffer| buffer.bytes as f64 * byte >= 0.05).collect();
    let rows = (0..=4).map(|quarter| (f64::from(quarter) / 4.0, bytes(plan.arena_bytes / 4 * quarter as u64)));
    let marks = html! {
        @for (number, buffer) in visible.iter().enumerate() {
            // From the middle of a step, so that a result computed in place abuts its operand.
            @let end = (buffer.dies as f64 + 0.5).min(steps as f64);
            @let start = (buffer.born as f64 + 0.5).min(end - 0.5);
            a href=[view.tensor_href(&buffer.tensor)] {
                title { (escaped(&buffer.tensor)) ": " (bytes(buffer.bytes)) " at offset " (buffer.offset) }
                rect class={ "buffer shade-" (number % 3) }
                    x=(short(LEFT + start * step))
                    y=(short(TOP + HEIGHT - (buffer.offset as f64 + buffer.bytes as f64) * byte))
                    width=(short(((end - start) * step).max(0.5)))
                    height=(short((buffer.bytes as f64 * byte).max(0.5))) {}
            }
        }
    };
    Some(html! {
        p { (counted(plan.buffers.len(), "buffer")) " share an arena of " (bytes(plan.arena_bytes)) " at the contract's largest sizes." }
        figure {
            (frame("nodes, in the order in which they run", steps, rows, marks))
            figcaption {
                "Each box is a buffer, from the node that writes it to the last that reads it. "
                @if visible.len() < plan.buffers.len() { (grouped(plan.buffers.len() - visible.len())) " are too small to draw." }
            }
        }
    })
}

/// A log scale whose labelled powers of ten are evenly spaced.
struct Scale {
    exponents: Vec<i32>,
}

impl Scale {
    fn covering(values: impl Iterator<Item = f64>) -> Self {
        let logs: Vec<_> = values.map(f64::log10).filter(|log| log.is_finite()).collect();
        let low = logs.iter().copied().reduce(f64::min).unwrap_or(-8.0).floor() as i32;
        let high = logs.iter().copied().reduce(f64::max).unwrap_or(0.0).floor() as i32 + 1;
        let stride = (high - low + 7) / 8;
        Self { exponents: (low..high + stride).step_by(stride as usize).collect() }
    }

    /// From 0 at the bottom to 1 at the top. A value beyond the scale sits at its end.
    fn height(&self, value: f64) -> f64 {
        if !value.is_finite() {
            return 1.0;
        }
        let share =
            |pair: &[i32]| ((value.log10() - f64::from(pair[0])) / f64::from(pair[1] - pair[0])).clamp(0.0, 1.0);
        BOUNDED * self.exponents.windows(2).map(share).sum::<f64>() / (self.exponents.len() - 1) as f64
    }
}

fn by_depth(
    view: &View,
    points: &[(&TensorFacts, f64)],
    scale: &Scale,
    limits: &[(&str, f64)],
    class: &dyn Fn(f64) -> &'static str,
) -> Markup {
    let deepest = points.iter().filter_map(|(tensor, _)| tensor.depth).max().unwrap_or(0) + 1;
    let y = |value: f64| TOP + HEIGHT * (1.0 - scale.height(value));
    let mut dots = BTreeMap::new();
    for &(tensor, value) in points {
        let x = LEFT + WIDTH * tensor.depth.unwrap_or(0) as f64 / deepest as f64;
        dots.entry((class(value), (x / DOT) as u32, (y(value) / DOT) as u32)).or_insert((x, tensor, value));
    }
    let last = scale.exponents.len() - 1;
    let powers = scale
        .exponents
        .iter()
        .enumerate()
        .map(|(row, power)| (BOUNDED * row as f64 / last as f64, format!("1e{power}")));
    let marks = html! {
        @for (label, limit) in limits {
            path.threshold d={ "M" (LEFT) " " (short(y(*limit))) "h" (WIDTH) } {}
            text.threshold x=(LEFT + WIDTH) y=(short(y(*limit) - 5.0)) text-anchor="end" { (label) }
        }
        @for ((class, ..), (x, tensor, value)) in &dots {
            a href=[view.tensor_href(&tensor.name)] {
                title { (escaped(&tensor.name)) ": " (upper_bound(*value)) }
                circle class=(class) cx=(short(*x)) cy=(short(y(*value))) r=(if points.len() > 300 { 2 } else { 4 }) {}
            }
        }
    };
    frame("depth, in nodes from an input", deepest, powers.chain([(1.0, "unbounded".to_owned())]), marks)
}

/// The axes around some marks. Each row is a share of the height, with its label.
fn frame(label: &str, extent: usize, rows: impl Iterator<Item = (f64, String)>, marks: Markup) -> Markup {
    let strides = (0..).flat_map(|power| [1, 2, 5].map(|digit| digit * 10usize.pow(power)));
    let stride = strides.into_iter().find(|stride| extent / stride <= 12).unwrap_or(1);
    html! {
        svg.plot viewBox={ "0 0 " (LEFT + WIDTH + 16.0) " " (TOP + HEIGHT + 42.0) } role="group" aria-label={ "A plot by " (label) } {
            @for (share, text) in rows {
                @let y = TOP + HEIGHT * (1.0 - share);
                path.grid d={ "M" (LEFT) " " (short(y)) "h" (WIDTH) } {}
                text x=(LEFT - 6.0) y=(short(y + 4.0)) text-anchor="end" { (text) }
            }
            @for tick in (0..=extent).step_by(stride) {
                text x=(short(LEFT + WIDTH * tick as f64 / extent as f64)) y=(TOP + HEIGHT + 18.0) text-anchor="middle" { (tick) }
            }
            text x=(LEFT + WIDTH / 2.0) y=(TOP + HEIGHT + 37.0) text-anchor="middle" { (label) }
            (marks)
        }
    }
}

fn short(coordinate: f64) -> String {
    format!("{coordinate:.1}")
}
