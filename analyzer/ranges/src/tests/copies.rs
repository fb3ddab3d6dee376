//! What is known of copies of inputs that are listed or sorted, against runs.

use fastrand::Rng;
use tensorproof_domains::size::Size;
use tensorproof_interpreter::{Settings, evaluate};
use tensorproof_ir::contract::{Ascending, InputSpec};
use tensorproof_ir::stage::{Definition, Expr, LookupMode, Tensor};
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
            own => evaluate(dtype, &dims, own, &|id| arrays[id.0].clone(), &Settings::default()).unwrap().array,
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
