pub mod model;

use fastrand::Rng;
use tensorproof_ir::DType;
use tensorproof_ir::contract::Inequality;
use tensorproof_ir::stage::TensorId;

use self::model::Model;
use crate::{Aim, Ends, Limits, Query, Verdict, decide, enclose, samples};

const TYPES: [DType; 4] = [DType::F32, DType::F16, DType::F32, DType::BF16];

fn limits(steps: u64) -> Limits {
    Limits { steps, ..Limits::default() }
}

/// No witness is accepted unless `believe`, so that only the bounds stand between a reachable output and a proof.
fn verdict(model: &Model, region: &[Ends], forbidden: Vec<Inequality>, steps: u64, believe: bool) -> Verdict {
    let network = model.extract(&[model.last().id]).network;
    decide(&network, &Query { region, forbidden: &[forbidden] }, &mut limits(steps), &mut |_| believe)
}

fn at_least(output: usize, sign: f64, limit: f64) -> Inequality {
    Inequality { terms: vec![(output, -sign)], constant: sign * limit, strict: false }
}

fn not_above(less: usize, more: usize) -> Inequality {
    Inequality { terms: vec![(less, 1.0), (more, -1.0)], constant: 0.0, strict: false }
}

#[test]
fn ranges_and_errors_hold_in_any_order_of_summation() {
    let (rng, mut nearest, mut bounded) = (&mut Rng::with_seed(1), [0.0f64; 2], 0);
    for seed in 0..600 {
        let is_plain = seed % 3 == 0;
        let model = Model::random(rng, TYPES[seed as usize % 4], is_plain);
        let (region, wanted) = (model.region(rng), (0..model.plan.steps.len()).map(TensorId).collect::<Vec<_>>());
        let extracted = model.extract(if rng.bool() { &wanted } else { &wanted[wanted.len() - 1..] });
        assert_eq!(extracted.obstacle, None, "{seed}");
        let goals = [(extracted.tensors[extracted.tensors.len() - 1].1.clone(), None)];
        let steps = [0, 200_000, 4_000_000][rng.usize(..3)];
        let enclosure = enclose(&extracted.network, &region, &Aim::Errors(&goals), &mut limits(steps));
        bounded += usize::from(enclosure.errors.iter().all(|error| error.is_finite()));
        for point in samples(&region, seed).take(8) {
            let (real, computed) = (model.run(&point, None), model.run(&point, Some(rng)));
            for (id, outputs) in &extracted.tensors {
                for (output, (real, computed)) in outputs.clone().zip(real[id.0].iter().zip(&computed[id.0])) {
                    let ((low, high), bound) = (enclosure.ends[output], enclosure.errors[output]);
                    if high.is_finite() {
                        let holds = [real, computed].iter().all(|value| (low..=high).contains(value));
                        assert!(holds, "{seed}: {real} or {computed} is outside [{low}, {high}] in {id:?}");
                        assert!(
                            (computed - real).abs() <= bound,
                            "{seed}: {real} and {computed}, but {bound:e} in {id:?}"
                        );
                        nearest[usize::from(is_plain)] =
                            nearest[usize::from(is_plain)].max((computed - real).abs() / bound);
                    }
                }
            }
        }
    }
    assert!(bounded > 450 && nearest.iter().all(|share| *share > 0.5), "{bounded} are bounded, within {nearest:?}");
}

#[test]
fn outputs_that_a_run_gives_are_never_ruled_out() {
    let rng = &mut Rng::with_seed(2);
    for seed in 0..400 {
        let model = Model::random(rng, TYPES[seed as usize % 4], seed % 3 == 0);
        let region = model.region(rng);
        let runs: Vec<_> = samples(&region, seed).take(20).map(|at| model.run(&at, Some(rng)).pop().unwrap()).collect();
        let runs = || runs.iter().filter(|run| run.iter().all(|value| value.is_finite()));
        let Some(least) = runs().min_by(|a, b| a[0].total_cmp(&b[0])) else { continue };
        let reached = vec![at_least(0, -1.0, least[0]), at_least(1, 1.0, least[1]), at_least(1, -1.0, least[1])];
        assert_ne!(verdict(&model, &region, reached, 5_000_000, false), Verdict::Proved, "{seed}");
        for (less, more) in [(0, 1), (1, 0)].into_iter().filter(|(a, b)| runs().any(|run| run[*a] <= run[*b])) {
            assert_ne!(
                verdict(&model, &region, vec![not_above(less, more)], 2_000_000, false),
                Verdict::Proved,
                "{seed}"
            );
        }
    }
}

/// A tuned bound or a split that is wrong rules out a point which a search can reach.
#[test]
fn what_an_attack_reaches_is_never_ruled_out() {
    let (rng, mut proved) = (&mut Rng::with_seed(4), 0);
    for seed in 0..24 {
        let model = Model::random_on(rng, DType::F32, seed % 2 == 0, 14);
        let region: Vec<_> = (0..14).map(|_| rng.f32() - 0.7).map(|low| (low.into(), (low + 0.3).into())).collect();
        let (network, mut least) = (model.extract(&[model.last().id]).network, f64::INFINITY);
        let anything = [vec![at_least(0, -1.0, 1e30)]];
        decide(&network, &Query { region: &region, forbidden: &anything }, &mut limits(1), &mut |point| {
            least = model.run(point, Some(rng)).pop().unwrap()[0];
            true
        });
        let verdict = |limit| verdict(&model, &region, vec![at_least(0, -1.0, limit)], 50_000_000, false);
        if least.is_finite() {
            assert_ne!(verdict(least), Verdict::Proved, "{seed}");
            proved += usize::from(verdict(least - 0.01) == Verdict::Proved);
        }
    }
    assert!(proved >= 7, "{proved}");
}

/// `|x + y| - |x| - |y| + 1` is at most 1, which no single relaxation shows. Each of `x` and `y` is a mean of inputs.
fn triangle(each: usize) -> Model {
    let mut model = Model::new(DType::F32, 2 * each);
    if each > 1 {
        let [mean, other] = [1.0 / each as f64, 0.0].map(|weight| vec![weight; each]);
        model.dense(&[&mean[..], &other, &other, &mean].concat(), &[0.0; 2]);
    }
    model.dense(&[1.0, 1.0, -1.0, -1.0, 1.0, 0.0, -1.0, 0.0, 0.0, 1.0, 0.0, -1.0], &[0.0; 6]);
    model.apply(|x| x.max(0.0));
    model.dense(&[1.0, 1.0, -1.0, -1.0, -1.0, -1.0], &[1.0]);
    model
}

#[test]
fn splitting_decides_on_both_sides_of_the_true_bound() {
    let verdict =
        |limit, steps| verdict(&triangle(1), &[(-1.0, 0.7), (-0.9, 1.0)], vec![at_least(0, 1.0, limit)], steps, true);
    assert_eq!(verdict(1.001, u64::MAX), Verdict::Proved);
    assert!(matches!(verdict(1.001, 1), Verdict::Unfinished(standing) if standing.shortfall > 0.1));
    assert_eq!(verdict(0.999, u64::MAX), Verdict::Violated);
    assert_eq!(verdict(1.0 + 1e-9, u64::MAX), Verdict::TooClose);
}

#[test]
fn relus_are_split_where_the_inputs_are_many() {
    let verdict = |limit| verdict(&triangle(16), &[(-0.9, 1.0); 32], vec![at_least(0, 1.0, limit)], 100_000_000, true);
    assert_eq!([1.1, 0.999].map(verdict), [Verdict::Proved, Verdict::Violated]);
}

#[test]
fn an_overflow_on_the_way_is_never_overlooked() {
    for (dtype, gain, expected) in [(DType::F16, 3e4, Verdict::Proved), (DType::F16, 4e4, Verdict::TooClose)] {
        let mut model = Model::new(dtype, 1);
        model.apply(|x| x * gain * 0.0 + 1.0);
        assert_eq!(verdict(&model, &[(0.0, 2.0)], vec![at_least(0, 1.0, 2.0)], u64::MAX, false), expected);
    }
}

#[test]
fn errors_that_cancel_are_not_added_up() {
    let mut model = Model::new(DType::F32, 1);
    model.apply(|x| x + 1000.0);
    model.dense(&[1.0, 1.0], &[-999.0, -999.0]);
    model.apply(|x| x.max(0.0));
    model.apply(|x| x * 1000.0);
    let error = |model: &Model| {
        let network = model.extract(&[model.last().id]).network;
        enclose(&network, &[(0.0, 1.0)], &Aim::Errors(&[(0..1, None)]), &mut limits(1_000_000)).errors[0]
    };
    let [sum, difference] = [1.0, -1.0].map(|sign| {
        let mut model = Model { plan: model.plan.clone(), target: model.target.clone(), ranges: Vec::new(), ..model };
        model.dense(&[1.0, sign], &[0.0]);
        error(&model)
    });
    // Only the error of the first addition is common to both paths.
    assert!(sum - difference > 2.0 * 1000.0 * 1000.0 / f64::from(1 << 24), "{sum} against {difference}");
}
