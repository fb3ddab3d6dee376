//! Plots along a model. The marks stretch to any width while the labels keep their size, so a phone needs no script.
//!
//! In the marks, `x` is a node's number and a half, and `y` goes down from 0 to [`HEIGHT`]. The script reads that back to
//! find the node under the pointer.

use std::collections::{BTreeMap, HashSet};
use std::fmt::Write;

use maud::{Markup, html};

const HEIGHT: f64 = 1000.0;
/// Equal marks within one of so many columns are drawn once, which bounds the size of a plot.
const COLUMNS: usize = 1000;

/// A node's bar from one share of the height to another, which is a dot where they are the same.
pub struct Mark {
    pub node: usize,
    pub class: &'static str,
    pub low: f64,
    pub high: f64,
}

/// A labelled line across the plot, at a share of its height.
pub struct Row {
    pub share: f64,
    pub label: String,
    pub is_limit: bool,
}

impl Row {
    pub fn new(share: f64, label: impl Into<String>) -> Self {
        Self { share, label: label.into(), is_limit: false }
    }

    pub fn limit(share: f64, label: &str) -> Self {
        Self { is_limit: true, ..Self::new(share, label) }
    }
}

/// A piecewise linear axis, on which the given values are evenly spaced.
pub struct Scale(pub Vec<f64>);

impl Scale {
    /// Whole powers of ten around the values, for their logarithms.
    pub fn of_powers(values: impl Iterator<Item = f64>) -> Self {
        let logs: Vec<_> = values.map(f64::log10).filter(|log| log.is_finite()).collect();
        let low = logs.iter().copied().reduce(f64::min).unwrap_or(-8.0).floor() as i32;
        let high = logs.iter().copied().reduce(f64::max).unwrap_or(0.0).floor() as i32 + 1;
        let stride = (high - low + 5) / 6;
        Self((low..high + stride).step_by(stride as usize).map(f64::from).collect())
    }

    /// From 0 to 1. A value beyond the scale sits at its end.
    pub fn share(&self, value: f64) -> f64 {
        let within = |pair: &[f64]| ((value - pair[0]) / (pair[1] - pair[0])).clamp(0.0, 1.0);
        self.0.windows(2).map(within).sum::<f64>() / (self.0.len() - 1) as f64
    }
}

pub fn marks(nodes: usize, marks: impl IntoIterator<Item = Mark>) -> Markup {
    let (mut paths, mut drawn) = (BTreeMap::<_, String>::new(), HashSet::new());
    for Mark { node, class, low, high } in marks {
        let [top, bottom] = [high, low].map(|share| (HEIGHT * (1.0 - share)).round() as i32);
        if drawn.insert((class, node * COLUMNS / nodes, top / 8, bottom / 8)) {
            // Some browsers draw nothing for a line of no length.
            _ = write!(paths.entry(class).or_default(), "M{node}.5 {top}V{bottom}.1");
        }
    }
    html! { @for (class, path) in paths { path class={ "marks " (class) } d=(path) {} } }
}

/// A box over some nodes, between two shares of the height.
pub fn rectangle(from: f64, to: f64, low: f64, high: f64) -> String {
    format!("M{from} {:.1}H{to}v{:.1}H{from}z", HEIGHT * (1.0 - high), (HEIGHT * (high - low)).max(1.0))
}

pub fn frame(title: &str, nodes: usize, rows: impl IntoIterator<Item = Row>, content: Markup) -> Markup {
    let strides = (0..).flat_map(|power| [1, 2, 5].map(|digit| digit * 10usize.pow(power)));
    let stride = strides.into_iter().find(|stride| nodes / stride <= 7).unwrap_or(1);
    html! {
        div.plot style={ "--nodes:" (nodes) } {
            @for Row { share, label, is_limit } in rows {
                div.row.threshold[is_limit] style=(format!("bottom:{:.1}%", 100.0 * share)) { span { (label) } }
            }
            @for tick in (0..nodes).step_by(stride) {
                span.tick style=(format!("left:{:.1}%", 100.0 * (tick as f64 + 0.5) / nodes as f64)) {
                    @if tick == 0 { "node " } (tick)
                }
            }
            (drawing(title, nodes, content))
        }
    }
}

/// Each node as a stripe with the class of its group. Later groups are drawn over earlier ones.
pub fn strip(nodes: usize, groups: &[(&str, Vec<usize>)]) -> Markup {
    let stripes = |members: &[usize]| -> String {
        let runs = members.chunk_by(|a, b| a + 1 == *b);
        runs.map(|run| rectangle(run[0] as f64, (run[0] + run.len()) as f64, 0.0, 1.0)).collect()
    };
    let content = html! { @for (class, members) in groups { path class=(class) d=(stripes(members)) {} } };
    html! { div.plot.strip { (drawing("Each node's verdict", nodes, content)) } }
}

fn drawing(title: &str, nodes: usize, content: Markup) -> Markup {
    html! { svg viewBox={ "0 0 " (nodes) " " (HEIGHT) } preserveAspectRatio="none" role="img" aria-label=(title) { (content) } }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_scale_spaces_its_values_evenly_and_holds_what_lies_beyond() {
        let scale = Scale(vec![0.0, 1.0, 101.0]);
        assert_eq!(
            [f64::NEG_INFINITY, 1.0, 51.0, f64::INFINITY].map(|value| scale.share(value)),
            [0.0, 0.5, 0.75, 1.0]
        );
        assert_eq!(Scale::of_powers([0.0, 0.02, 3.0, f64::INFINITY].into_iter()).0, [-2.0, -1.0, 0.0, 1.0]);
    }
}
