//! Holds the compiled stages against a plain walk over each element.

use fastrand::Rng;
use tensorproof_domains::size::{Cond, Size, Symbol};
use tensorproof_ir::Scalar;
use tensorproof_ir::stage::{Binary, Distribution, FoldOp, Index, Kind, LookupMode, Scatter, Tensor};
use tensorproof_limits::Deadline;

use super::*;
use crate::{floats, scalar};

#[derive(Default)]
struct Bench {
    arrays: Vec<Array>,
    settings: Settings,
}

impl Bench {
    fn tensor(&mut self, dtype: DType, shape: &[usize], mut element: impl FnMut(usize) -> f64) -> Tensor {
        self.arrays.push(Array::from_fn(dtype, shape.to_vec(), |offset| Scalar::Float(element(offset))));
        Tensor { id: TensorId(self.arrays.len() - 1), dtype, shape: shape.iter().map(|dim| Size::from(*dim)).collect() }
    }

    /// Small integers, so that sums are exact in any order.
    fn small(&mut self, dtype: DType, shape: &[usize], rng: &mut Rng) -> Tensor {
        self.tensor(dtype, shape, |_| rng.i32(-3..=3).into())
    }

    fn map(&self, shape: &[usize], element: impl FnOnce(&Index) -> Expr) -> Result<Evaluated, Fault> {
        let expr = element(&Index::new(shape.len()));
        evaluate(expr.dtype, shape, &Definition::Map(expr), &|id| self.arrays[id.0].clone(), &self.settings)
    }

    #[track_caller]
    fn agrees(&self, shape: &[usize], element: impl FnOnce(&Index) -> Expr) {
        let expr = element(&Index::new(shape.len()));
        let found = self.map(shape, |_| expr.clone()).unwrap().array;
        for (offset, point) in points(shape).into_iter().enumerate() {
            let mut variables = [0; 64];
            variables[..point.len()].copy_from_slice(&point);
            assert_eq!(found.get(offset), self.walk(&expr, variables), "at {point:?} of {expr:?}");
        }
    }

    fn walk(&self, expr: &Expr, mut variables: [i128; 64]) -> Scalar {
        let number = |symbol: &Symbol| points::number_of(symbol).unwrap();
        let size = |size: &Size, variables: &[i128]| size.evaluate(&|symbol| Some(variables[number(symbol)])).unwrap();
        let holds = |cond: &Cond, variables: &[i128]| cond.evaluate(&|symbol| Some(variables[number(symbol)])).unwrap();
        let walk = |expr| self.walk(expr, variables);
        match expr.kind() {
            Kind::Literal(literal) => literal.0,
            Kind::Size(value) => Scalar::Int(size(value, &variables)),
            Kind::Load(tensor, index) => {
                let array = &self.arrays[tensor.id.0];
                let step = |offset, (at, extent)| offset * extent + size(at, &variables) as usize;
                array.get(index.iter().zip(array.shape()).fold(0, step))
            }
            Kind::Unary(op, a) => scalar::unary(*op, a.dtype, walk(a)).value,
            Kind::Binary(op, a, b) => scalar::binary(*op, a.dtype, walk(a), walk(b)).value,
            Kind::Cast(mode, a) => scalar::cast(*mode, a.dtype, expr.dtype, walk(a)).value,
            Kind::Select(cond, a, b) => walk(if walk(cond) == Scalar::Int(1) { a } else { b }),
            Kind::Guard(cond, a, b) => walk(if holds(cond, &variables) { a } else { b }),
            Kind::Lookup(lookup, body) => {
                let (index, extent) = (walk(&lookup.index).to_i128(), size(&lookup.extent, &variables));
                variables[number(&lookup.variable)] = index.clamp(0, extent - 1);
                self.walk(body, variables)
            }
            Kind::Fold(fold) => {
                let extents: Vec<_> = fold.loops.iter().map(|(_, extent)| size(extent, &variables) as usize).collect();
                let mut terms = Vec::new();
                for (position, point) in points(&extents).into_iter().enumerate() {
                    fold.loops.iter().zip(point).for_each(|((variable, _), at)| variables[number(variable)] = at);
                    if holds(&fold.guard, &variables) {
                        terms.push((self.walk(&fold.body, variables).to_f64(), position));
                    }
                }
                let values = terms.iter().map(|(value, _)| *value);
                let greatest = values.clone().fold(f64::NEG_INFINITY, f64::max);
                let mut best = terms.iter().filter(|(value, _)| *value == greatest).map(|(_, at)| *at as f64);
                let value = match fold.op {
                    FoldOp::Max => greatest,
                    FoldOp::ArgMax { last } => if last { best.next_back() } else { best.next() }.unwrap_or(0.0),
                    _ => values.sum(),
                };
                Expr::number(expr.dtype, value).as_literal().unwrap()
            }
            Kind::Random(_) => unreachable!("no test compares draws"),
        }
    }
}

fn points(shape: &[usize]) -> Vec<Vec<i128>> {
    shape.iter().fold(vec![vec![]], |points, extent| {
        let longer = |point: Vec<i128>| (0..*extent as i128).map(move |at| [&point[..], &[at]].concat());
        points.into_iter().flat_map(longer).collect()
    })
}

/// Small whole numbers in `float64`, over the variables in scope.
fn random_expr(rng: &mut Rng, index: &Index, scope: &[Size], table: &Tensor, depth: u32) -> Expr {
    let position = |rng: &mut Rng| {
        let mut variable = || scope[rng.usize(..scope.len())].clone();
        let (a, b) = (variable(), variable());
        [a.clone(), &a + &b, &a * 2 - &b, a.div_floor(3) + &b, &a * &b][rng.usize(..5)].clone()
    };
    let cond = |rng: &mut Rng| match rng.u8(..3) {
        0 => position(rng).below(rng.i32(..9) % 9),
        1 => position(rng).is_multiple_of(2) & position(rng).above(1),
        _ => position(rng).equals(2) | position(rng).at_least(5),
    };
    let inner = |rng: &mut Rng, more: &[Size]| random_expr(rng, index, &[scope, more].concat(), table, depth - 1);
    match if depth == 0 { rng.u8(..2) } else { rng.u8(..8) } {
        0 => table.at(&[position(rng).rem_floor(7), position(rng).maximum(0).minimum(4)]),
        1 => Expr::size(position(rng).rem_floor(5)).cast(DType::F64),
        2 => inner(rng, &[]).binary([Binary::Add, Binary::Sub, Binary::Min][rng.usize(..3)], inner(rng, &[])),
        3 => inner(rng, &[]).less(1.0).select(inner(rng, &[]), inner(rng, &[])),
        4 => Expr::guard(cond(rng), inner(rng, &[]), inner(rng, &[])),
        5 => {
            let at = inner(rng, &[]).cast(DType::I64);
            index.lookup(at, &6.into(), LookupMode::Clamp, |at| inner(rng, std::slice::from_ref(at)))
        }
        _ => {
            let op = [FoldOp::Sum, FoldOp::ArgMax { last: rng.bool() }, FoldOp::Max][rng.usize(..3)];
            let extents = [if rng.bool() { position(rng).rem_floor(4) } else { 3.into() }, rng.i32(1..3).into()];
            let term = |r: &[Size]| ((&r[0] + position(rng)).differs(2), inner(rng, r));
            index.fold_where(op, &extents, false, term).cast(DType::F64).max(-9.0)
        }
    }
}

#[test]
fn random_expressions_agree_with_a_plain_walk() {
    let (mut rng, mut bench) = (Rng::with_seed(5), Bench::default());
    let table = bench.small(DType::F64, &[7, 5], &mut rng);
    for round in 0..400 {
        let shape = if round % 40 == 0 { [2, 1100] } else { [rng.usize(..7), rng.usize(1..30)] };
        bench.agrees(&shape, |i| random_expr(&mut rng, i, i, &table, 3));
    }
}

#[test]
fn a_stage_in_parts_agrees_with_a_plain_walk() {
    let (mut rng, mut bench) = (Rng::with_seed(6), Bench::default());
    let table = bench.small(DType::F64, &[7, 5], &mut rng);
    for shape in [[9, 40, 30], [3, 300, 11], [400, 5, 7], [2, 1, 5000]] {
        (0..6).for_each(|_| bench.agrees(&shape, |i| random_expr(&mut rng, i, i, &table, 2)));
    }
    let last_row_is_zero = |i: &Index| Expr::size(Size::from(98) - &i[0]);
    let fault = bench.map(&[99, 99], |i| Expr::size(&i[1]) / last_row_is_zero(i)).unwrap_err();
    assert_eq!(fault.rule, Rule::DivZero);
    let wrapped = bench.map(&[99, 99], |i| Expr::size(&i[0] * 2).cast(DType::I8)).unwrap();
    assert_eq!(wrapped.overflowed.unwrap(), "128 does not fit in int8");
}

#[test]
fn a_window_takes_the_lanes_that_its_guard_allows() {
    let (mut rng, mut bench) = (Rng::with_seed(7), Bench::default());
    let row = bench.small(DType::F64, &[40], &mut rng);
    for _ in 0..300 {
        let (step, shift) = (rng.i32(-5..=5), rng.i32(-60..100));
        let at = |i: &Index| &i[0] * step + shift;
        let is_inside = |i: &Index| at(i).at_least(0) & at(i).below(40);
        bench.agrees(&[rng.usize(1..50)], |i| Expr::guard(is_inside(i), row.at(&[at(i)]), 9.0));
        bench.agrees(&[rng.usize(1..50)], |i| Expr::guard(!is_inside(i), row.at(&[0.into()]), row.at(&[at(i)])));
    }
}

#[test]
fn matrix_products_agree_with_a_plain_walk() {
    let mut rng = Rng::with_seed(6);
    for dtype in [DType::F32, DType::F16, DType::F64, DType::I32] {
        let mut bench = Bench::default();
        let (a, b) = (bench.small(dtype, &[3, 5, 9], &mut rng), bench.small(dtype, &[3, 7, 9], &mut rng));
        let at = |tensor: &Tensor, index: [&Size; 3]| tensor.at(&index.map(Size::clone));
        let nine = &Size::from(9);
        bench.agrees(&[3, 5, 7], |i| i.sum(nine, |k| at(&a, [&i[0], &i[1], k]) * at(&b, [&i[0], &i[2], k])) + 1.0);
        bench.agrees(&[7, 3, 5], |i| {
            i.sum(nine, |k| at(&a, [&i[1], &i[2], k]) * at(&b, [&Size::ONE, &i[0], &(nine - 1 - k)]))
        });

        // A padded, strided convolution in two groups.
        let (image, kernel) = (bench.small(dtype, &[2, 4, 17], &mut rng), bench.small(dtype, &[6, 2, 3], &mut rng));
        bench.agrees(&[2, 6, 9], |i| {
            i.fold_where(FoldOp::Sum, &[2.into(), 3.into()], false, |r| {
                let (channel, x) = (i[1].div_floor(3) * 2 + &r[0], &i[2] * 2 + &r[1] - 1);
                (x.indexes(17), at(&image, [&i[0], &channel, &x]) * at(&kernel, [&i[1], &r[0], &r[1]]))
            })
        });
    }
}

#[test]
fn loads_are_checked_along_each_axis_even_in_a_product() {
    let mut bench = Bench::default();
    let a = bench.tensor(DType::F32, &[40, 30], |_| 1.0);
    let shifted = |i: &Index, k: &Size| a.at(&[i[0].clone(), k + 1]) * a.at(&[i[1].clone(), k.clone()]);
    let fault = bench.map(&[20, 20], |i| i.sum(&30.into(), |k| shifted(i, k))).unwrap_err();
    assert_eq!(fault.rule, Rule::Bounds);
    assert_eq!(fault.message, "position 30 is outside axis 1 of a tensor of shape [40, 30]");
}

#[test]
fn an_integer_product_that_overflows_says_so() {
    let mut bench = Bench::default();
    let a = bench.tensor(DType::I32, &[16, 16], |_| 20_000.0);
    let product = bench.map(&[16, 16], |i| i.sum(&16.into(), |k| a.at(&i.with(1, k)) * a.at(&i.with(0, k))));
    assert_eq!(product.unwrap().overflowed.unwrap(), "2000000000 + 400000000 does not fit in int32");
}

#[test]
fn a_fault_of_arithmetic_counts_only_on_the_chosen_side() {
    let mut bench = Bench::default();
    let a = bench.tensor(DType::I32, &[4], |offset| offset as f64);
    let inverse = |i: &Index| a.at(i).like(6.0) / a.at(i);
    assert_eq!(bench.map(&[4], inverse).unwrap_err().rule, Rule::DivZero);
    let guarded = bench.map(&[4], |i| a.at(i).greater(0.0).select(inverse(i), -1.0)).unwrap();
    assert_eq!(floats(&guarded.array), [-1.0, 6.0, 3.0, 2.0]);
}

#[test]
fn indices_from_data_are_checked() {
    let mut bench = Bench::default();
    let ids = bench.tensor(DType::I64, &[2], |offset| [-3.0, 2.0][offset]);
    let look = |extent: i32, mode| bench.map(&[2], |i| i.lookup(ids.at(i), &extent.into(), mode, |at| Expr::size(at)));
    assert_eq!(floats(&look(3, LookupMode::FromEnd).unwrap().array), [0.0, 2.0]);
    assert_eq!(look(2, LookupMode::FromEnd).unwrap_err().rule, Rule::Index);
    assert_eq!(look(3, LookupMode::Strict).unwrap_err().message, "index -3 is out of range for an axis of size 3");
}

#[test]
fn the_target_decides_how_narrow_sums_and_subnormals_are_kept() {
    let mut bench = Bench::default();
    let (ones, tiny) = (bench.tensor(DType::F16, &[3000], |_| 1.0), bench.tensor(DType::F16, &[], |_| 1e-6));
    let results = |bench: &Bench| {
        let sum = bench.map(&[], |i| i.sum(&3000.into(), |k| ones.at(std::slice::from_ref(k)))).unwrap();
        (floats(&sum.array)[0], floats(&bench.map(&[], |_| tiny.at(&[]) * 1024.0).unwrap().array)[0] > 0.0)
    };
    assert_eq!(results(&bench), (3000.0, true));
    (bench.settings.target.native_accumulation, bench.settings.target.flush_subnormals) = (true, true);
    assert_eq!(results(&bench), (2048.0, false));
}

#[test]
fn draws_are_seeded_and_stay_inside_the_noise_bound() {
    let mut bench = Bench::default();
    let draw =
        |bench: &Bench| floats(&bench.map(&[5000], |_| Expr::random(DType::F32, Distribution::Normal)).unwrap().array);
    let free = draw(&bench);
    assert_eq!(free, draw(&bench));
    assert!((free.iter().map(|value| value * value).sum::<f64>() / 5000.0 - 1.0).abs() < 0.1);
    bench.settings.noise = Some(1.5);
    assert!(draw(&bench).iter().all(|value| value.abs() <= 1.5));
}

#[test]
fn limits_end_a_stage_with_a_message() {
    let message = |settings, shape: &[usize]| {
        let bench = Bench { settings, ..Bench::default() };
        bench.map(shape, |i| Expr::size(&i[0])).unwrap_err().message
    };
    assert!(message(Settings::default(), &[1 << 40, 1 << 40]).ends_with("memory limit of 4096 MiB"));
    assert_eq!(message(Settings { steps: 5000, ..Settings::default() }, &[9000]), "the run takes more than 5000 steps");
    let in_parts = message(Settings { steps: 13_000, ..Settings::default() }, &[100, 100]);
    assert_eq!(in_parts, "the run takes more than 13000 steps");
    let deadline = Deadline::default();
    deadline.cancel();
    assert_eq!(message(Settings { deadline, ..Settings::default() }, &[1 << 20]), "the time limit has passed");
}

#[test]
fn scatters_write_in_order_and_notice_repeats() {
    let mut bench = Bench::default();
    let base = bench.tensor(DType::I4, &[3], |_| 1.0);
    let (places, values) =
        (bench.tensor(DType::I64, &[3], |at| [2.0, 0.0, 2.0][at]), bench.tensor(DType::I4, &[3], |at| -(at as f64)));
    let scatter = |combine: Option<Binary>| {
        let i = Index::new(1);
        let (lookup, at) = i.bind(places.at(&i), &3.into(), LookupMode::Strict);
        let (extents, lookups, value, unordered) = (vec![3.into()], vec![lookup], values.at(&i), combine.is_none());
        let scatter = Scatter {
            base: base.clone(),
            extents,
            lookups,
            guard: Cond::TRUE,
            at: vec![at],
            value,
            combine,
            unordered,
        };
        let definition = Definition::Scatter(Box::new(scatter));
        let done = evaluate(DType::I4, &[3], &definition, &|id| bench.arrays[id.0].clone(), &bench.settings).unwrap();
        (floats(&done.array), done.repeated)
    };
    assert_eq!(scatter(None), (vec![-1.0, 1.0, -2.0], Some("two updates go to element [2]".into())));
    assert_eq!(scatter(Some(Binary::Add)), (vec![0.0, 1.0, -1.0], None));
}

#[test]
fn strings_can_be_moved() {
    let words = Array::from_strings(vec![2], vec![b"a".to_vec(), b"b".to_vec()]).unwrap();
    let tensor = Tensor { id: TensorId(0), dtype: DType::String, shape: [2.into()].into() };
    let bench = Bench { arrays: vec![words], ..Bench::default() };
    let reversed = bench.map(&[2], |i| tensor.at(&[Size::ONE - &i[0]])).unwrap().array;
    assert_eq!(reversed.strings().unwrap(), [b"b", b"a"]);
}

#[test]
fn long_running_sums_take_one_pass() {
    let (mut bench, rng) = (Bench::default(), &mut Rng::with_seed(11));
    let (shape, last) = ([2, 300, 2], Size::from(299));
    for dtype in [DType::F16, DType::F32, DType::I32] {
        let x = bench.small(dtype, &shape, rng);
        bench.settings.steps = 50_000;
        bench.agrees(&shape, |i| i.sum(&(&i[1] + 1), |k| x.at(&i.with(1, k))));
        bench.agrees(&shape, |i| i.sum(&(&last - &i[1]), |k| x.at(&i.with(1, &(&last - k)))));
        // Terms that depend on the position take a fold each.
        bench.settings = Settings::default();
        bench.agrees(&shape, |i| i.sum(&(&i[1] + 1), |k| x.at(&i.with(1, k)) * x.at(i)));
    }
    let large = bench.tensor(DType::I32, &[300], |_| 1e7);
    assert!(bench.map(&[300], |i| i.sum(&(&i[0] + 1), |k| large.at(&i.with(0, k)))).unwrap().overflowed.is_some());
}
