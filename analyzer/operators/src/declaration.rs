//! The types and shapes that a model declares for its tensors.

use tensorproof_domains::size::{Cond, Size};
use tensorproof_ir::graph::Dim;
use tensorproof_ir::stage::Tensor;

/// The rank and the fixed sizes are true. A name is only a label.
pub fn agrees(dims: &[Dim], tensor: &Tensor) -> Cond {
    let agree = |(dim, size): (&Dim, &Size)| if let Dim::Fixed(fixed) = dim { size.equals(*fixed) } else { Cond::TRUE };
    Cond::from(dims.len() == tensor.rank()) & Cond::all(dims.iter().zip(&*tensor.shape).map(agree))
}

pub fn listed(dims: &[Dim]) -> String {
    let text = |dim: &Dim| match dim {
        Dim::Fixed(size) => size.to_string(),
        Dim::Named(label) => label.clone(),
        Dim::Unnamed => "?".to_owned(),
    };
    format!("[{}]", dims.iter().map(text).collect::<Vec<_>>().join(", "))
}
