//! The bounds that an integer has by its type.

use tensorproof_domains::float::FloatRange;
use tensorproof_domains::size::Bounds;
use tensorproof_domains::{Interval, Lattice};
use tensorproof_ir::DType;

pub fn of_type(dtype: DType) -> Bounds {
    dtype.limits().map_or(Bounds::ANY, Bounds::from)
}

/// The values of the type that lie in the range. One that lies wholly outside, as the `f64` nearest to the end of a
/// 64-bit type does, says nothing.
pub fn of_range(range: FloatRange, dtype: DType) -> Bounds {
    let (all, limits) = (range.integers(), dtype.limits().unwrap_or(Interval::new(i64::MIN.into(), i64::MAX.into())));
    let inside = all.meet(&limits);
    if inside.is_bottom() && !all.is_bottom() { limits } else { inside }.into()
}
