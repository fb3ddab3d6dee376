//! Ranges, headroom, rounding errors and the arena, along the model.

use maud::{Markup, html};
use tensorproof_domains::float::Format;
use tensorproof_ir::report::{ModelFacts, TensorFacts};

use super::plot::{self, Mark, Row, Scale};
use super::view::View;
use crate::overview::{activations, fits, magnitude, rounding_ranking};
use crate::text::{bytes, counted, escaped, grouped, tensor_range, upper_bound};

const RANKED: usize = 10;
const TIGHTEST: usize = 5;
/// The share of a plot's height below the row of unbounded values.
const BOUNDED: f64 = 0.9;
/// The arena's plot has this many boxes at most, the largest buffers.
const MOST_BUFFERS: usize = 2000;

pub fn ranges(view: &View) -> Option<Markup> {
    let model = view.report.model.as_ref()?;
    let tensors: Vec<_> = computed(view, model).collect();
    let inside = |format| grouped(tensors.iter().filter(|(_, tensor)| fits(magnitude(tensor), format)).count());
    (!tensors.is_empty()).then(|| {
        html! {
            p {
                "Of " (counted(tensors.len(), "computed float tensor")) ", " (inside(Format::F32))
                " are proved to stay inside float32's range, and " (inside(Format::F16)) " inside float16's."
            }
            (bars(model.layers.len(), &tensors))
            h3 { "Headroom" }
            (headroom(view, model.layers.len(), &tensors))
        }
    })
}

/// The float tensors that the model computes, each with the number of its node.
fn computed<'a>(view: &View, model: &'a ModelFacts) -> impl Iterator<Item = (usize, &'a TensorFacts)> {
    activations(model).filter_map(|tensor| Some((view.writer(&tensor.name)?, tensor)))
}

fn bars(nodes: usize, tensors: &[(usize, &TensorFacts)]) -> Markup {
    let largest = tensors.iter().map(|(_, tensor)| magnitude(tensor)).fold(0.0, f64::max);
    let mut powers = vec![0.0, 2.0, 4.0, 6.0];
    powers.extend([22.0, 38.0, 44.0].into_iter().filter(|_| largest > 1e6));
    let scale = Scale(powers);
    let share = |value: f64| 0.5 + 0.5 * scale.share((1.0 + value.abs()).log10()).copysign(value);
    let signed = |power: &f64| [1.0, -1.0].map(|sign| sign * 10f64.powf(*power));
    let labelled = scale.0[1..].iter().filter(|power| **power < 40.0).flat_map(signed);
    let rows = labelled.map(|value| Row::new(share(value), format!("{value:.0e}")));
    let limits = [("float16", Format::F16.largest), ("float32", Format::F32.largest)];
    let limits = limits.into_iter().take(if largest > 1e6 { 2 } else { 1 });
    let limits = limits.flat_map(|(name, limit)| [Row::limit(share(limit), name), Row::limit(share(-limit), "")]);
    let marks = tensors.iter().map(|&(node, tensor)| {
        let (low, high) = tensor.range.map_or((f64::NEG_INFINITY, f64::INFINITY), |(a, b)| (a.to_f64(), b.to_f64()));
        let class = match magnitude(tensor) {
            bound if fits(bound, Format::F16) => "fits",
            bound if fits(bound, Format::F32) => "wide",
            _ => "unbounded",
        };
        Mark { node, class, low: share(low), high: share(high) }
    });
    html! {
        figure.tall {
            (plot::frame("Each tensor's range", nodes, rows.chain([Row::new(0.5, "0")]).chain(limits), plot::marks(nodes, marks)))
            figcaption {
                span.key.fits { "fits float16" } " " span.key.wide { "fits float32" } " " span.key.unbounded { "beyond" } br;
                "Each bar is a tensor's proved range, which real values may stay far inside."
                @if largest > 1e6 { " The log scale is compressed beyond 1e6." }
            }
        }
    }
}

/// How often a tensor's bound could double before it leaves its own type.
fn spare_bits(tensor: &TensorFacts) -> Option<f64> {
    Some((tensor.dtype?.format()?.largest / magnitude(tensor)).log2().max(0.0))
}

fn headroom(view: &View, nodes: usize, tensors: &[(usize, &TensorFacts)]) -> Markup {
    let mut spare: Vec<_> =
        tensors.iter().filter_map(|&(node, tensor)| Some((node, tensor, spare_bits(tensor)?))).collect();
    spare.sort_by(|a, b| a.2.total_cmp(&b.2));
    let scale = Scale(vec![0.0, 4.0, 16.0, 64.0, 96.0, 128.0]);
    let rows = scale.0.iter().map(|bits| Row::new(scale.share(*bits), format!("{bits} bits")));
    let marks = spare.iter().map(|&(node, tensor, bits)| {
        let class = match bits {
            _ if magnitude(tensor).is_infinite() => "unbounded",
            ..1.0 => "wide",
            _ => "fits",
        };
        Mark { node, class, low: scale.share(bits), high: scale.share(bits) }
    });
    html! {
        figure.dots {
            (plot::frame("Each tensor's headroom", nodes, rows, plot::marks(nodes, marks)))
            figcaption {
                span.key.fits { "has room" } " " span.key.wide { "under 1 bit" } " " span.key.unbounded { "may be infinite" } br;
                "Each dot says how often a tensor's bound could double and still fit the tensor's own type."
            }
        }
        div.scroll { table {
            thead { tr { th { "least headroom" } th.number { "bits" } th { "type" } th { "proved range" } } }
            tbody { @for (_, tensor, bits) in spare.iter().take(TIGHTEST) { tr {
                td { (view.tensor_link(&tensor.name)) }
                td.number { ((bits * 10.0).floor() / 10.0) }
                td.whole { (tensor.dtype.map_or("?", |dtype| dtype.name())) }
                td.whole { code { (tensor_range(tensor).as_deref().unwrap_or("?")) } }
            } } }
        } }
    }
}

/// Dots on a log scale, with a row above it for the values that are infinite.
pub fn log_plot(title: &str, nodes: usize, dots: &[(usize, &'static str, f64)]) -> Markup {
    let scale = Scale::of_powers(dots.iter().map(|(.., value)| *value));
    let is_bounded = dots.iter().all(|(.., value)| value.is_finite());
    let share = |log: f64| scale.share(log) * if is_bounded { 1.0 } else { BOUNDED };
    let rows = scale.0.iter().map(|power| Row::new(share(*power), format!("1e{power}")));
    let marks = dots.iter().map(|&(node, class, value)| {
        let (class, share) = if value.is_finite() { (class, share(value.log10())) } else { ("unbounded", 1.0) };
        Mark { node, class, low: share, high: share }
    });
    plot::frame(title, nodes, rows.chain((!is_bounded).then(|| Row::new(1.0, "∞"))), plot::marks(nodes, marks))
}

pub fn rounding(view: &View) -> Option<Markup> {
    let model = view.report.model.as_ref()?;
    let dots: Vec<_> = computed(view, model).filter_map(|(node, tensor)| Some((node, "fits", tensor.error?))).collect();
    let ranking = rounding_ranking(model);
    (!dots.is_empty() || !ranking.is_empty()).then(|| {
        html! {
            @if !dots.is_empty() {
                figure.dots {
                    (log_plot("Each tensor's rounding error", model.layers.len(), &dots))
                    figcaption { "Each dot bounds a tensor's distance from the same graph computed in real numbers." }
                }
            }
            div.scroll { table {
                thead { tr { th { "node" } th { "operator" } th.number { "adds" } th.number { "at the outputs" } th {} } }
                tbody { @for (layer, rounding) in ranking.iter().take(RANKED) { tr {
                    td { (view.node_link(&layer.node)) }
                    td.whole { (escaped(&layer.operator)) }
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
    let nodes = model.layers.len().max(1);
    let share = |bytes: u64| bytes as f64 / plan.arena_bytes as f64;
    let mut visible: Vec<_> = plan.buffers.iter().filter(|buffer| share(buffer.bytes) >= 2e-4).collect();
    visible.sort_by_key(|buffer| std::cmp::Reverse(buffer.bytes));
    visible.truncate(MOST_BUFFERS);
    visible.sort_by_key(|buffer| buffer.born);
    let mut shades = [const { String::new() }; 3];
    for (number, buffer) in visible.iter().enumerate() {
        // From the middle of a step, so that a result computed in place abuts its operand.
        let end = (buffer.dies as f64 + 0.5).min(nodes as f64);
        let (start, low) = ((buffer.born as f64 + 0.5).min(end - 0.5), share(buffer.offset));
        shades[number % 3] += &plot::rectangle(start, end, low, low + share(buffer.bytes));
    }
    let rows =
        (0..=4u32).map(|quarter| Row::new(f64::from(quarter) / 4.0, bytes(plan.arena_bytes / 4 * u64::from(quarter))));
    let boxes = html! { @for (number, path) in shades.iter().enumerate() { path class={ "buffer shade-" (number) } d=(path) {} } };
    Some(html! {
        p { (counted(plan.buffers.len(), "buffer")) " share an arena of " (bytes(plan.arena_bytes)) " at the contract's largest sizes." }
        figure {
            (plot::frame("The arena's buffers", nodes, rows, boxes))
            figcaption {
                "Each box is a buffer, from the node that writes it to the last that reads it. "
                @if visible.len() < plan.buffers.len() { (grouped(plan.buffers.len() - visible.len())) " are too small to draw." }
            }
        }
    })
}
