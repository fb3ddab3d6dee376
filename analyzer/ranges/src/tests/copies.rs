//! What is known of copies of inputs that are listed or sorted, against runs.

use fastrand::Rng;
use tensorproof_domains::size::Size;
use tensorproof_interpreter::{Settings, evaluate};
use tensorproof_ir::contract::{Ascending, InputSpec};
use tensorproof_ir::stage::{Binary, Definition, Expr, LookupMode, Tensor};
use tensorproof_ir::{Array, DType, Scalar};

use super::{Bench, shape};

const LISTED: [i64; 8] = [-3, 0, 1, 4, 9, 10, 20, 50];
const LENGTH: usize = 5;

/// A vector that is a slice, a reversal, a concatenation or a gathering of earlier ones.
fn copy(bench: &mut Bench, rng: &mut Rng, earlier: &[Tensor]) -> Tensor {
    let [a, b] = [(); 2].map(|()| &earlier[rng.usize(..earlier.len())]);
    let length = a.shape[0].as_usize().unwrap();
    let start = rng.usize(..length);
    match rng.u8(..5) {
        0 => bench.map(&shape(&[length - start]), |i| a.at(&[&i[0] + start])),
        1 => bench.map(&a.shape, |i| a.at(&[Size::from(length - 1) - &i[0]])),
        2 => bench
            .map(&[&a.shape[0] + &b.shape[0]], |i| Expr::guard(i[0].below(length), a.at(i), b.at(&[&i[0] - length]))),
        3 => bench.constant(DType::I64, &[2], |_| rng.i8(..).into()),
        _ => {
            let picks = bench.constant(DType::I64, &[3], |_| rng.i64(-(length as i64)..length as i64) as f64);
            bench.map(&picks.shape, |i| {
                i.lookup(picks.at(i), &a.shape[0], LookupMode::FromEnd, |at| a.at(std::slice::from_ref(at)))
            })
        }
    }
}

fn run(bench: &Bench, rng: &mut Rng, order: Ascending) -> Vec<Array> {
    let mut values = match order {
        Ascending::Strictly => rng.choose_multiple(LISTED, LENGTH),
        Ascending::Weakly => (0..LENGTH).map(|_| LISTED[rng.usize(..LISTED.len())]).collect(),
    };
    values.sort_unstable();
    let mut arrays: Vec<Array> = Vec::new();
    for step in &bench.plan.steps {
        let (dtype, dims) = (step.tensor.dtype, step.tensor.fixed_shape().unwrap());
        arrays.push(match &step.definition {
            Definition::Input(_) => Array::ints(&values),
            Definition::Constant(array) => array.clone(),
            computed => {
                evaluate(dtype, &dims, computed, &|id| arrays[id.0].clone(), &Settings::default()).unwrap().array
            }
        });
    }
    arrays
}

#[test]
fn members_and_gaps_hold_in_every_run() {
    let (mut rng, mut lists, mut strict_gaps) = (Rng::with_seed(17), 0, 0);
    for _ in 0..60 {
        let (mut bench, order) = (Bench::new(), if rng.bool() { Ascending::Strictly } else { Ascending::Weakly });
        let mut spec = InputSpec { one_of: Some(Array::ints(&LISTED)), ascending: Some(order), ..InputSpec::default() };
        spec.meet_list_and_range();
        let mut tensors = vec![bench.specified(DType::I64, &shape(&[LENGTH]), spec)];
        for _ in 0..4 {
            tensors.push(copy(&mut bench, &mut rng, &tensors));
        }
        let runs: Vec<_> = (0..12).map(|_| run(&bench, &mut rng, order)).collect();
        let Bench { plan, values, facts, .. } = &bench;
        for tensor in &tensors {
            let Some(members) = values.members(plan, tensor.id, facts) else { continue };
            let is_member = |value: Scalar| members.iter().any(|member| member == value);
            assert!(
                runs.iter().all(|run| run[tensor.id.0].iter().all(is_member)),
                "{members:?} of {:?}",
                plan[tensor.id]
            );
            lists += 1;
        }
        for _ in 0..12 {
            let [(a, i), (b, j)] = [(); 2].map(|()| {
                let tensor = &tensors[rng.usize(..tensors.len())];
                (tensor, rng.usize(..tensor.shape[0].as_usize().unwrap()))
            });
            let Some(gap) = values.gap(plan, facts, &a.at(&[i.into()]), &b.at(&[j.into()])) else { continue };
            assert!(
                runs.iter().all(|run| run[b.id.0].get(j).to_i128() - run[a.id.0].get(i).to_i128() >= gap),
                "{plan:?}"
            );
            strict_gaps += gap;
        }
    }
    assert!(lists > 200 && strict_gaps > 20, "only {lists} lists and {strict_gaps} gaps were found");
}

#[test]
fn a_remainder_of_a_position_is_below_its_divisor() {
    let mut bench = Bench::new();
    let length = bench.dim("length", 1, 4096);
    let shifts = bench.map(&[length], |i| Expr::size(i[0].rem_floor(2) * 4 + 1));
    assert_eq!(bench.values.size_bounds(&bench.plan, shifts.id), (1.into(), 5.into()));
}

#[test]
fn a_running_sum_ascends_only_if_its_terms_are_natural_and_it_cannot_wrap() {
    let (rng, mut gaps) = (&mut Rng::with_seed(5), 0);
    for _ in 0..400 {
        let (mut bench, low) = (Bench::new(), rng.i8(-1..=2));
        let (high, extra, backward) = (low + rng.choice([0, 3, 60]).unwrap(), rng.i32(0..=1), rng.u8(..4) == 0);
        let x = bench.input(DType::I8, &shape(&[LENGTH]), low.into(), high.into());
        let terms = |at: &Size| if backward { Size::from(LENGTH - 1) - at + extra } else { at + extra };
        let sums = bench.map(&x.shape, |i| i.sum(&terms(&i[0]), |r| x.at(std::slice::from_ref(r))));
        let (i, j) = (rng.usize(..LENGTH), rng.usize(..LENGTH));
        let Bench { plan, values, facts, .. } = &bench;
        let Some(gap) = values.gap(plan, facts, &sums.at(&[i.into()]), &sums.at(&[j.into()])) else { continue };
        for _ in 0..30 {
            let input = Array::from_fn(DType::I8, vec![LENGTH], |_| Scalar::Int([low, high][rng.usize(..2)].into()));
            let run =
                evaluate(DType::I8, &[LENGTH], &plan[sums.id].definition, &|_| input.clone(), &Settings::default());
            let array = run.unwrap().array;
            assert!(
                array.get(j).to_i128() - array.get(i).to_i128() >= gap,
                "{i} {j} of {input:?}: {:?}",
                plan[sums.id]
            );
        }
        gaps += gap;
    }
    assert!(gaps > 10, "only {gaps} strict gaps were found");
}

#[test]
fn elements_that_a_test_picked_pass_it_and_no_others_do() {
    let (rng, mut narrowed) = (&mut Rng::with_seed(6), 0);
    for _ in 0..300 {
        let (mut bench, limit, kind) = (Bench::new(), f64::from(rng.i8(-8..=8)) / 2.0, rng.u8(..4));
        let [x, other] = [(); 2].map(|()| bench.input(DType::F32, &shape(&[16]), -4.0, 4.0));
        let mask = bench.apply(&x, |x| match kind {
            0 => x.binary(Binary::Less, x.like(limit)),
            1 => x.like(limit).binary(Binary::LessEqual, &x),
            2 => x.abs().binary(Binary::Less, x.like(limit)),
            _ => x.like(limit).binary(Binary::Less, &x * &x - 1.0),
        });
        let positions = bench.input(DType::I64, &shape(&[1, 1]), 0.0, 15.0);
        bench.values.set_positions_in(positions.id, mask.id);
        let [picked, unrelated] = [&x, &other].map(|source| {
            bench.map(&shape(&[1]), |i| {
                let index = positions.at(&[Size::ZERO, i[0].clone()]);
                i.lookup(index, &x.shape[0], LookupMode::Strict, |at| source.at(std::slice::from_ref(at)))
            })
        });
        // A test that nothing passes picks nothing from any tensor.
        assert!(bench.range(&unrelated) == bench.range(&other) || bench.range(&picked).finite().is_none());
        narrowed += usize::from(bench.range(&picked) != bench.range(&x));
        let near = [limit, -limit, (limit + 1.0).abs().sqrt()].map(|edge| edge as f32);
        let edges = near.into_iter().flat_map(|edge| [edge.next_down(), edge, edge.next_up()]);
        let values = Vec::from_iter(edges.chain((0..7).map(|_| 8.0 * rng.f32() - 4.0)).map(|x| x.clamp(-4.0, 4.0)));
        let input = Array::floats(&values);
        let passed =
            evaluate(DType::Bool, &[16], &bench.plan[mask.id].definition, &|_| input.clone(), &Settings::default());
        for (value, _) in values.iter().zip(passed.unwrap().array.iter()).filter(|(_, passed)| passed.to_i128() == 1) {
            assert!(bench.range(&picked).contains((*value).into()), "{value} passes {:?}", bench.plan[mask.id]);
        }
    }
    assert!(narrowed > 100, "only {narrowed} ranges were narrowed");
}
