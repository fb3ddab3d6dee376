//! The outputs of two models side by side, and the nodes that take them apart.

use tensorproof_ir::report::Comparison;

use super::left_out;
use super::page::{DIM, PLAIN, Page};
use crate::comparison::{outcome, percent, rounding};

pub fn write(page: &mut Page, compared: &Comparison, rows: usize) {
    page.heading("Outputs", ", against the original");
    let mut outputs: Vec<_> = compared.outputs.iter().collect();
    outputs.sort_by_key(|output| std::cmp::Reverse(output.status));
    let table: Vec<_> = outputs.iter().take(rows).map(|output| [output.name.clone(), outcome(output)]).collect();
    page.table([PLAIN, PLAIN], &table);
    left_out(page, outputs.len().saturating_sub(rows));
    rounding(compared).iter().for_each(|sentence| page.line(&[(PLAIN, "  "), (DIM, sentence)]));

    if !compared.added_errors.is_empty() {
        page.heading("Nodes that add the most error", ", on one ordinary input");
        let errors = compared.added_errors.iter().take(rows);
        let errors = errors
            .map(|error| [percent(error.added), percent(error.total), format!("{} ({})", error.node, error.operator)]);
        let table: Vec<_> = [["adds", "so far", "node"].map(String::from)].into_iter().chain(errors).collect();
        page.table([PLAIN, DIM, PLAIN], &table);
        left_out(page, compared.added_errors.len().saturating_sub(rows));
    }
}
