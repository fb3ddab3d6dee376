//! Random stages and weights: every element that execution gives lies in its cell.

use fastrand::Rng;
use tensorproof_domains::size::{Cond, Size};
use tensorproof_ir::DType;
use tensorproof_ir::stage::{Binary, CastMode, Definition, Expr, FoldOp, Index, LookupMode, Scatter, Tensor, Unary};

use super::{Bench, shape};

const TYPES: [DType; 7] = [DType::F32, DType::F32, DType::F16, DType::F64, DType::I32, DType::I8, DType::U8];

fn pick<T: Clone>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())].clone()
}

fn expression(rng: &mut Rng, i: &Index, at: &[Size], tensors: &[Tensor], dtype: DType, depth: usize) -> Expr {
    let inner = |rng: &mut Rng, at: &[Size]| expression(rng, i, at, tensors, dtype, depth - 1);
    match if depth == 0 { rng.u8(..5) } else { rng.u8(3..16) } {
        0 => Expr::number(dtype, pick(rng, &[0.0, 1.0, 2.0, 3.0, 0.5, 100.0])),
        1 => Expr::size(&at[0] + &at[1]).cast(dtype),
        2..=4 => {
            let at = pick(
                rng,
                &[at.to_vec(), at.to_vec(), vec![at[0].clone(), Size::ZERO], vec![at[0].div_floor(2), -&at[1] + 3]],
            );
            tensors[rng.usize(tensors.len().saturating_sub(3)..tensors.len())]
                .at(&at)
                .convert(dtype, pick(rng, &[CastMode::Plain, CastMode::Saturate]))
        }
        5 | 6 if dtype.is_float() => {
            use Unary::*;
            inner(rng, at)
                .unary(pick(rng, &[Neg, Abs, Sign, Floor, Round, Sqrt, Exp, Log, Sin, Tanh, Erf, Sigmoid, Softplus]))
        }
        5 => inner(rng, at).unary(pick(rng, &[Unary::Neg, Unary::Abs, Unary::Sign, Unary::Not])),
        6 => inner(rng, at).binary(
            pick(rng, &[Binary::And, Binary::Or, Binary::Xor, Binary::ShiftLeft, Binary::ShiftRight]),
            inner(rng, at),
        ),
        7..=10 => {
            use Binary::*;
            inner(rng, at)
                .binary(pick(rng, &[Add, Add, Sub, Sub, Mul, Mul, Div, Rem, Mod, Pow, Min, Max]), inner(rng, at))
        }
        11 => {
            let (a, op) = (inner(rng, at), pick(rng, &[Binary::Less, Binary::LessEqual, Binary::Equal]));
            a.binary(op, inner(rng, at)).select(if rng.bool() { a } else { inner(rng, at) }, inner(rng, at))
        }
        12 => Expr::guard(at[1].below(&at[0] + 1), inner(rng, at), inner(rng, at)),
        13 => {
            let (index, mode) = (
                inner(rng, at).cast(DType::I64),
                pick(rng, &[LookupMode::Strict, LookupMode::FromEnd, LookupMode::Clamp]),
            );
            i.lookup(index, &4.into(), mode, |column| inner(rng, &[at[0].clone(), column.clone()]))
        }
        _ => {
            let op = pick(rng, &[FoldOp::Sum, FoldOp::Sum, FoldOp::Mean, FoldOp::Product, FoldOp::Max, FoldOp::Min]);
            let is_guarded = rng.u8(..4) == 0;
            i.fold_where(op, &shape(&[4]), false, |r| {
                (if is_guarded { r[0].at_most(&at[1]) } else { Cond::TRUE }, inner(rng, &[at[0].clone(), r[0].clone()]))
            })
        }
    }
}

/// `TENSORPROOF_SEEDS=first..end` chooses a longer run.
#[test]
fn random_stages_stay_in_their_ranges() {
    let seeds = std::env::var("TENSORPROOF_SEEDS").unwrap_or("0..1500".into());
    let (first, end) = seeds.split_once("..").unwrap();
    for seed in first.parse().unwrap()..end.parse().unwrap() {
        println!("seed {seed}");
        let (rng, mut bench, dims) = (&mut Rng::with_seed(seed), Bench::new(), shape(&[3, 4]));
        let (dtype, scale) = (pick(rng, &TYPES), pick(rng, &[1.0, 3.0, 100.0]));
        let low = if dtype == DType::U8 || rng.bool() { 0.0 } else { -scale };
        let mut tensors =
            vec![bench.constant(dtype, &[3, 4], |_| low + scale * rng.f64()), bench.input(dtype, &dims, low, scale)];
        for _ in 0..4 {
            let (dtype, depth) = (if rng.u8(..4) == 0 { pick(rng, &TYPES) } else { dtype }, rng.usize(1..4));
            let tensor = bench.map(&dims, |i| expression(rng, i, i, &tensors, dtype, depth));
            tensors.push(tensor);
        }
        if rng.u8(..3) == 0 {
            let (i, base) = (Index::new(2), tensors[5].clone());
            let (lookup, column) =
                i.bind(expression(rng, &i, &i, &tensors, DType::I32, 1), &4.into(), LookupMode::FromEnd);
            let (value, combine) =
                (tensors[4].at(&i).cast(base.dtype), pick(rng, &[None, Some(Binary::Add), Some(Binary::Mul)]));
            let (dtype, at, guard) = (base.dtype, i.with(1, &column), Cond::TRUE);
            let scatter = Scatter {
                base,
                extents: dims.clone(),
                lookups: vec![lookup],
                guard,
                at,
                value,
                combine,
                unordered: combine.is_none(),
            };
            bench.define(dtype, &dims, Definition::Scatter(scatter.into()));
        }
        bench.hold_against_runs(rng, 6);
    }
}

#[test]
fn products_with_weights_are_bounded_by_their_signs() {
    let rng = &mut Rng::with_seed(2);
    for (dtype, rows, columns) in
        [(DType::F32, 5, 3), (DType::F32, 301, 1100), (DType::F16, 70, 90), (DType::I32, 70, 90)]
    {
        let mut bench = Bench::new();
        let x = bench.input(dtype, &shape(&[2, rows]), -1.0, 3.0);
        let stored: Vec<_> = (0..rows * columns).map(|_| f64::from(rng.i8(-8..8))).collect();
        let plain = bench.constant(dtype, &[rows, columns], |at| stored[at]);
        let flipped = bench.constant(DType::I8, &[columns, rows], |at| stored[at % rows * columns + at / rows] + 3.0);
        let flipped = bench.map(&plain.shape, |i| flipped.at(&[i[1].clone(), i[0].clone()]));
        let dequantised = bench.apply(&flipped, |w| (w.cast(DType::I32) - 3.0).cast(dtype) * 1.0);
        let column = |column: usize| stored[column..].iter().step_by(columns).map(|w| (3.0 * w).max(-w)).sum::<f64>();
        let greatest = (0..columns).map(column).fold(0.0, f64::max);
        for weights in [plain, dequantised] {
            let product = bench.matmul(&x, &weights);
            let slack = if dtype.is_float() { 1.01 } else { 1.0 };
            assert!(
                (greatest..=greatest * slack).contains(&bench.range(&product).high()),
                "{dtype}: {}",
                bench.range(&product)
            );
        }
        bench.hold_against_runs(rng, 3);
    }
}

#[test]
fn grouped_and_padded_convolutions_stay_in_their_ranges() {
    let rng = &mut Rng::with_seed(3);
    for groups in [1, 2, 6] {
        let (mut bench, members) = (Bench::new(), 6 / groups);
        let (input, offsets) =
            (bench.input(DType::F32, &shape(&[6, 5]), 0.0, 0.1), bench.constant(DType::F32, &[6, 1], |at| at as f64));
        let x = bench.zip(&input, &offsets, |x, offset| x + offset);
        let weights = bench.constant(DType::F32, &[6, members, 3], |_| rng.f64() - 0.5);
        let y = bench.map(&x.shape, |i| {
            i.fold_where(FoldOp::Sum, &shape(&[members, 3]), false, |r| {
                let at = [i[0].div_floor(members) * members + &r[0], &i[1] + &r[1] - 1];
                (at[1].indexes(5), x.at(&at) * weights.at(&[i[0].clone(), r[0].clone(), r[1].clone()]))
            })
        });
        let regrouped = bench.define(DType::F32, &shape(&[2, 15]), Definition::Reshape(y.clone()));
        assert_eq!(bench.range(&regrouped), bench.range(&y));
        bench.hold_against_runs(rng, 10);
    }
}

#[test]
fn a_lookup_in_weights_reads_only_the_rows_that_it_can_reach() {
    for dtype in [DType::F32, DType::F16, DType::I8, DType::F64] {
        let mut bench = Bench::new();
        let table = bench.constant(dtype, &[100, 50], |at| (at / 50) as f64 - (at % 50) as f64);
        let ids = bench.input(DType::I64, &shape(&[2]), 10.0, 60.0);
        let rows = bench.map(&shape(&[2, 50]), |i| {
            i.lookup(ids.at(&i[..1]), &100.into(), LookupMode::Strict, |row| table.at(&i.with(0, row)))
        });
        assert_eq!(
            (bench.range(&rows).finite(), bench.range(&table).finite()),
            (Some((-39.0, 60.0)), Some((-49.0, 99.0)))
        );
        bench.hold_against_runs(&mut Rng::with_seed(4), 5);
    }
}
