//! Bounds over the dims, and the obligations of indices, overflow, division and scatters.

use tensorproof_domains::size::{Cond, Size};
use tensorproof_ir::stage::{CastMode, Definition, Expr, FoldOp, Index, LookupMode, Scatter, Tensor};
use tensorproof_ir::{DType, Rule};

use super::{Bench, shape};

fn look_up(bench: &mut Bench, indices: &Tensor, extent: &Size) -> Cond {
    let found = bench.map(&indices.shape, |i| i.lookup(indices.at(i), extent, LookupMode::Strict, |at| Expr::size(at)));
    bench.safe(&found, Rule::Index)
}

#[test]
fn a_running_count_of_a_mask_is_at_most_the_length() {
    let mut bench = Bench::new();
    let length = bench.dim("length", 1, 514);
    let mask = bench.input(DType::I64, std::slice::from_ref(&length), 0.0, 1.0);
    let running = bench.map(&mask.shape, |i| i.fold(FoldOp::Sum, &[&i[0] + 1], |r| mask.at(r)));
    let positions = bench.zip(&running, &mask, |count, mask| count * mask + 1.0);
    assert_eq!(bench.values.size_bounds(&bench.plan, positions.id), (Size::ONE, &length + 1));
    assert_eq!(look_up(&mut bench, &positions, &514.into()), length.at_most(512));
    assert_eq!(look_up(&mut bench, &positions, &516.into()), Cond::TRUE);
}

#[test]
fn each_part_of_an_index_tuple_has_its_own_bounds() {
    let mut bench = Bench::new();
    let (batch, length) = (bench.dim("batch", 1, 8), bench.dim("length", 1, 512));
    let tuples = bench.map(&[batch.clone(), length.clone(), 2.into()], |i| {
        Expr::guard(i[2].below(1), Expr::size(&i[0]), Expr::size(&i[1]))
    });
    for (part, proved) in [(0, true), (1, false)] {
        let indices = bench.map(&tuples.shape[..2], |i| tuples.at(&[i[0].clone(), i[1].clone(), part.into()]));
        assert_eq!(look_up(&mut bench, &indices, &batch) == Cond::TRUE, proved);
    }
}

#[test]
fn a_choice_bounds_the_index_that_it_tests() {
    let mut bench = Bench::new();
    let rows = bench.dim("rows", 1, 1000);
    let ids = bench.input(DType::I64, &shape(&[4]), 0.0, 5000.0);
    let known = bench.apply(&ids, |id| id.less(Expr::size(&rows)));
    let usable = bench.zip(&ids, &known, |id, known| known.select(id, 0.0));
    assert_eq!(look_up(&mut bench, &usable, &rows), Cond::TRUE);
    assert_ne!(look_up(&mut bench, &ids, &rows), Cond::TRUE);
}

#[test]
fn overflow_and_division_name_the_sizes_that_are_safe() {
    let mut bench = Bench::new();
    let length = bench.dim("length", 0, 1 << 40);
    let narrowed = bench.map(&[], |_| Expr::size(&length).cast(DType::I32));
    let quotient = bench.map(&[], |_| Expr::size(7) / Expr::size(&length));
    assert_eq!(bench.safe(&narrowed, Rule::IntOverflow), length.at_most(i32::MAX));
    assert_eq!(bench.safe(&quotient, Rule::DivZero), length.at_least(1));
    let largest = bench.define(
        DType::I64,
        &[],
        Definition::Constant(tensorproof_ir::Array::ints(&[i64::MAX]).reshaped(Vec::new()).unwrap()),
    );
    let [kept, passed] = [0.0, 1.0].map(|step| bench.apply(&largest, |x| x + step));
    assert_eq!([kept, passed].map(|sum| bench.safe(&sum, Rule::IntOverflow)), [Cond::TRUE, Cond::FALSE]);
}

#[test]
fn a_scatter_is_free_of_aliases_only_if_its_indices_are_distinct() {
    let mut bench = Bench::new();
    let (base, count) = (bench.input(DType::F32, &shape(&[100]), 0.0, 1.0), [bench.dim("count", 1, 40)]);
    let [spaced, halved] =
        [|at: &Size| at * 2, |at: &Size| at.div_floor(2)].map(|f| bench.map(&count, |i| Expr::size(f(&i[0]))));
    let [listed, wrapped] =
        [[5.0, 1.0, 9.0], [99.0, 1.0, -1.0]].map(|list| bench.constant(DType::I64, &[3], |at| list[at]));
    let [found, given] = [(); 2].map(|()| bench.input(DType::I64, &count, 0.0, 99.0));
    bench.values.set_distinct(found.id, 0, None);
    for (indices, distinct) in
        [(spaced, true), (halved, false), (listed, true), (wrapped, false), (found, true), (given, false)]
    {
        let i = Index::new(1);
        let (lookup, at) = i.bind(indices.at(&i), &100.into(), LookupMode::FromEnd);
        let scatter = Scatter {
            base: base.clone(),
            extents: indices.shape.to_vec(),
            lookups: vec![lookup],
            guard: Cond::TRUE,
            at: vec![at],
            value: Expr::number(DType::F32, 2.0),
            combine: None,
            unordered: true,
        };
        let result = bench.define(DType::F32, &base.shape, Definition::Scatter(scatter.into()));
        assert_eq!(bench.safe(&result, Rule::Alias) == Cond::TRUE, distinct, "{indices:?}");
    }
}

#[test]
fn a_value_that_saturates_reaches_the_end_of_a_64_bit_type() {
    let mut bench = Bench::new();
    let huge = bench.input(DType::F32, &[2.into()], 1e30, 1e31);
    let saturated = bench.map(&huge.shape, |i| huge.at(i).convert(DType::I64, CastMode::Saturate));
    assert_eq!(bench.values.size_bounds(&bench.plan, saturated.id).1, i64::MAX.into());
}

#[test]
fn a_remainder_of_a_quotient_has_the_bounds_of_a_remainder() {
    let rng = &mut fastrand::Rng::with_seed(1);
    for _ in 0..200 {
        let (mut bench, block, count, factor) = (Bench::new(), rng.i128(1..40), rng.i128(2..9), rng.i128(-4..5));
        let length = bench.dim("length", 1, 5000);
        let codes = bench.map(&[length], |i| Expr::size(i[0].div_floor(block).rem_floor(count) * factor));
        let (low, high) = bench.values.size_bounds(&bench.plan, codes.id);
        let values = (0..5000).map(|at| at / block % count * factor);
        assert_eq!((low.as_constant(), high.as_constant()), (values.clone().min(), values.max()), "{block} {count}");
    }
}
