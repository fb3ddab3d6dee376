//! A drawing of a finding's node, with what feeds it on the left and what reads it on the right.

use std::collections::HashMap;

use maud::{Markup, html};
use tensorproof_ir::report::{Finding, Layer};

use super::view::View;
use crate::text::{clipped, escaped, role_name, shape, tensor_range};

const BOX: (usize, usize) = (290, 76);
const GAP: (usize, usize) = (44, 10);
/// How many boxes a column holds, and how many characters a line of a box.
const COLUMN: usize = 4;
const CHARACTERS: usize = 40;

pub struct Neighbours<'a> {
    view: &'a View<'a>,
    readers: HashMap<&'a str, Vec<&'a Layer>>,
}

/// A node or an input, with the tensor that it gives.
struct Tile<'a> {
    kind: &'a str,
    name: &'a str,
    tensor: Option<&'a str>,
    href: Option<String>,
}

impl<'a> Neighbours<'a> {
    pub fn new(view: &'a View<'a>) -> Self {
        let mut readers = HashMap::<_, Vec<_>>::new();
        for layer in view.report.model.iter().flat_map(|model| &model.layers) {
            let inputs = layer.inputs.iter().filter(|name| !name.is_empty());
            inputs.for_each(|name| readers.entry(name.as_str()).or_default().push(layer));
        }
        Self { view, readers }
    }

    /// `None` for a finding that is not at a node of the top-level graph.
    pub fn draw(&self, finding: &Finding) -> Option<Markup> {
        let layer = self.view.index.layer(&finding.site)?;
        let sources: Vec<_> = layer.inputs.iter().filter_map(|name| self.source(name)).collect();
        let mut readers: Vec<_> =
            layer.outputs.iter().filter_map(|name| self.readers.get(name.as_str())).flatten().collect();
        readers.dedup_by_key(|reader| &reader.node);
        let readers: Vec<_> = readers.iter().map(|reader| self.tile(reader, None)).collect();
        let left_out = sources.len().saturating_sub(COLUMN) + readers.len().saturating_sub(COLUMN);
        let mut columns = [sources, vec![self.tile(layer, None)], readers];
        columns.iter_mut().for_each(|column| column.truncate(COLUMN));

        let pitch = (BOX.0 + GAP.0, BOX.1 + GAP.1);
        let height = columns.iter().map(Vec::len).max()? * pitch.1;
        let corner = |column: usize, row: usize| {
            (column * pitch.0 + 2, (height - columns[column].len() * pitch.1 + GAP.1) / 2 + row * pitch.1)
        };
        let edge = |from: (usize, usize), to: (usize, usize)| {
            let (x, y, end) = (from.0 + BOX.0, from.1 + BOX.1 / 2, to.1 + BOX.1 / 2);
            let middle = x + GAP.0 / 2;
            html! { path.edge d={ "M"(x)" "(y)"C"(middle)" "(y)" "(middle - 6)" "(end)" "(to.0 - 8)" "(end)"h7m-6 -4l6 4l-6 4" } {} }
        };
        let class = |column: usize, tile: &Tile| match column {
            1 => finding.status.name(),
            _ if finding.causes.iter().any(|cause| cause.site.node.as_deref() == Some(tile.name)) => "cause",
            _ => "",
        };
        Some(html! {
            figure.scroll {
                svg.neighbours viewBox={ "0 0 " (3 * pitch.0 - GAP.0 + 4) " " (height) } role="group" aria-label="The node's neighbours" {
                    @for row in 0..columns[0].len() { (edge(corner(0, row), corner(1, 0))) }
                    @for row in 0..columns[2].len() { (edge(corner(1, 0), corner(2, row))) }
                    @for (column, tiles) in columns.iter().enumerate() {
                        @for (row, tile) in tiles.iter().enumerate() { (self.drawn(tile, corner(column, row), class(column, tile))) }
                    }
                }
                @if left_out > 0 { figcaption { (left_out) " more not drawn." } }
            }
        })
    }

    fn tile(&self, layer: &'a Layer, tensor: Option<&'a str>) -> Tile<'a> {
        let tensor = tensor.or(layer.outputs.first().map(String::as_str));
        Tile { kind: &layer.operator, name: &layer.node, tensor, href: self.view.node_href(&layer.node) }
    }

    fn source(&self, name: &'a str) -> Option<Tile<'a>> {
        let tensor = self.view.index.tensor(name)?;
        Some(match self.view.writer(name) {
            Some(writer) => self.tile(&self.view.report.model.as_ref()?.layers[writer], Some(name)),
            None => Tile { kind: role_name(tensor.role), name, tensor: Some(name), href: self.view.tensor_href(name) },
        })
    }

    fn drawn(&self, tile: &Tile, (x, y): (usize, usize), class: &str) -> Markup {
        let tensor = tile.tensor.and_then(|name| self.view.index.tensor(name));
        let values = tensor.and_then(|tensor| Some(format!("{} in {}", tensor.dtype?, tensor_range(tensor)?)));
        let lines = [Some(tile.name.to_owned()), tensor.map(shape), values];
        let lines = lines.map(|line| escaped(&line.unwrap_or_default()).into_owned());
        html! {
            a class={ "tile " (class) } href=[tile.href.as_ref()] {
                title { (lines.join("\n")) }
                rect x=(x) y=(y) width=(BOX.0) height=(BOX.1) rx="6" {}
                text.kind x=(x + 10) y=(y + 18) { (clipped(&escaped(tile.kind), CHARACTERS)) }
                @for (row, line) in lines.iter().enumerate() { text x=(x + 10) y=(y + 35 + 16 * row) { (clipped(line, CHARACTERS)) } }
            }
        }
    }
}
