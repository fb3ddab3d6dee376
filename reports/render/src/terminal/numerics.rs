//! The tables on rounding error and on the room left in 16-bit floats.

use tensorproof_domains::float::Format;
use tensorproof_ir::DType;
use tensorproof_ir::report::{ModelFacts, Role};

use super::page::{DIM, PLAIN, Page};
use crate::overview::{activations, fits, magnitude, rounding_ranking};
use crate::text::{counted, grouped, lower_bound, upper_bound};

pub fn rounding(page: &mut Page, model: &ModelFacts, rows: usize) {
    let outputs = model.tensors.iter().filter(|tensor| tensor.role == Role::Output);
    let errors: Vec<_> = outputs
        .filter_map(|tensor| Some([tensor.name.clone(), format!("at most {}", upper_bound(tensor.error?))]))
        .take(rows)
        .collect();
    if !errors.is_empty() {
        page.heading("Rounding error", ", against the same graph in real numbers");
        page.table([PLAIN; 2], &errors);
    }
    let ranking = rounding_ranking(model);
    if ranking.is_empty() {
        return;
    }
    page.heading("Nodes that round most", "");
    let header = ["node", "operator", "adds", "at the outputs", ""].map(String::from);
    let body = ranking.iter().take(rows).map(|(layer, rounding)| {
        [
            layer.node.clone(),
            layer.operator.clone(),
            upper_bound(rounding.local),
            rounding.contribution.map_or_else(|| "?".to_owned(), upper_bound),
            if rounding.cancels { "subtracts nearly equal numbers" } else { "" }.to_owned(),
        ]
    });
    page.table([PLAIN, PLAIN, PLAIN, PLAIN, DIM], &[header].into_iter().chain(body).collect::<Vec<_>>());
}

pub fn float16_headroom(page: &mut Page, model: &ModelFacts, rows: usize) {
    let is_converted = model.precision == Some(DType::F16);
    let halves = activations(model).filter(|tensor| is_converted || tensor.dtype == Some(DType::F16));
    let mut bounds: Vec<_> = halves.map(|tensor| (magnitude(tensor), &tensor.name)).collect();
    let all = bounds.len();
    if all == 0 {
        return;
    }
    bounds.retain(|(bound, _)| fits(*bound, Format::F16));
    bounds.sort_by(|a, b| b.0.total_cmp(&a.0));
    let inside = format!(": {} of {} are proved finite", grouped(bounds.len()), counted(all, "tensor"));
    page.heading("Headroom in float16", &inside);
    let row = |(bound, name): &(f64, &String)| {
        let room = (Format::F16.largest / bound * 10.0).floor() / 10.0;
        [name.to_string(), format!("up to {}", upper_bound(*bound)), format!("{}× to spare", lower_bound(room))]
    };
    page.table([PLAIN; 3], &bounds.iter().take(rows).map(row).collect::<Vec<_>>());
}
