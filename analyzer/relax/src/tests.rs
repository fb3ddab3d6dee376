use fastrand::Rng;
use tensorproof_ir::Deadline;
use tensorproof_ir::contract::Inequality;

use crate::bounds::Relaxation;
use crate::form::Form;
use crate::network::Layer;
use crate::{Ends, Limits, Network, Query, Verdict, decide, samples};

/// For each layer and neuron, its weights and then its bias.
struct Weights(Vec<Vec<Vec<f32>>>);

impl Weights {
    fn random(random: &mut Rng) -> Self {
        let mut widths = vec![random.usize(1..4)];
        widths.extend((0..random.usize(1..5)).map(|_| random.usize(2..14)));
        let scale = [1e-20, 0.5, 1.0, 30.0][random.usize(..4)];
        let mut row = |inputs: usize| (0..=inputs).map(|_| (random.f32() * 2.0 - 1.0) * scale).collect();
        Self(widths.windows(2).map(|pair| (0..pair[1]).map(|_| row(pair[0])).collect()).collect())
    }

    fn network(&self) -> Network {
        let form = |row: &Vec<f32>| {
            let term = |(input, weight): (usize, &f32)| match input + 1 == row.len() {
                true => Form::constant((*weight).into()),
                false => Form::variable(input).times((*weight).into()),
            };
            row.iter().enumerate().map(term).fold(Form::constant(0.0), Form::plus)
        };
        let layer = |(depth, rows): (usize, &Vec<Vec<f32>>)| {
            Layer::new(rows[0].len() - 1, &rows.iter().map(form).collect::<Vec<_>>(), depth + 1 < self.0.len())
        };
        Network { layers: self.0.iter().enumerate().map(layer).collect() }
    }

    /// Every neuron before its ReLU, in `float32` and with each sum in a random order.
    fn run(&self, point: &[f64], random: &mut Rng) -> Vec<f64> {
        let (mut values, mut all) = (point.iter().map(|value| *value as f32).collect::<Vec<_>>(), Vec::new());
        for rows in &self.0 {
            values.push(1.0);
            let sum = |row: &Vec<f32>| {
                let mut terms: Vec<_> = row.iter().zip(&values).map(|(weight, value)| weight * value).collect();
                random.shuffle(&mut terms);
                terms.iter().sum::<f32>()
            };
            let sums: Vec<_> = rows.iter().map(sum).collect();
            all.extend(sums.iter().map(|sum| f64::from(*sum)));
            values = sums.iter().map(|sum| sum.max(0.0)).collect();
        }
        all
    }

    /// A box of `float32` ends, from one point wide upward.
    fn region(&self, random: &mut Rng) -> Vec<Ends> {
        let width = [0.0, 1e-6, 0.1, 2.0][random.usize(..4)];
        (1..self.0[0][0].len()).map(|_| random.f32() - 0.7).map(|low| (low.into(), (low + width).into())).collect()
    }
}

#[test]
fn bounds_contain_every_float32_run() {
    let mut random = Rng::with_seed(1);
    for seed in 0..1000 {
        let weights = Weights::random(&mut random);
        let (network, region) = (weights.network(), weights.region(&mut random));
        let known = vec![(f64::NEG_INFINITY, f64::INFINITY); network.neurons()];
        let mut relaxation = Relaxation::new(&network, &region, &known, random.bool()).unwrap();
        let difference = Inequality { terms: vec![(0, 1.0), (1, -1.0)], constant: 0.0, strict: false };
        let bound = relaxation.bound(&[vec![(1.0, &difference)]], None).remove(0);
        for point in samples(&region, seed).take(30) {
            let values = weights.run(&point, &mut random);
            for (value, (low, high)) in values.iter().zip(&relaxation.ends) {
                assert!(low <= value && value <= high, "{seed}: {value} is outside [{low}, {high}]");
            }
            let outputs = &values[values.len() - network.outputs()..];
            let only: Vec<_> = point.iter().map(|value| f64::from(*value as f32)).map(|value| (value, value)).collect();
            assert!(bound.least(&only) <= outputs[0] - outputs[1], "{seed}");
        }
    }
}

/// No witness is ever accepted, so only the bounds stand between a reachable output and a proof.
#[test]
fn outputs_that_a_run_gives_are_never_ruled_out() {
    let mut random = Rng::with_seed(2);
    for seed in 0..200 {
        let weights = Weights::random(&mut random);
        let (network, region) = (weights.network(), weights.region(&mut random));
        let first = network.neurons() - network.outputs();
        let runs = samples(&region, seed).take(50).map(|point| weights.run(&point, &mut random).split_off(first));
        let extreme = runs.min_by(|a, b| a[0].total_cmp(&b[0])).unwrap();
        let reached = |output: usize, sign: f64| Inequality {
            terms: vec![(output, sign)],
            constant: -sign * extreme[output],
            strict: false,
        };
        let query = Query { region: &region, forbidden: &[vec![reached(0, 1.0), reached(1, -1.0), reached(1, 1.0)]] };
        let mut limits = Limits { steps: 20_000_000, deadline: Deadline::default() };
        assert_ne!(decide(&network, &query, &mut limits, &mut |_| false), Verdict::Proved, "{seed}");
    }
}

#[test]
fn splitting_decides_on_both_sides_of_the_true_bound() {
    // |x + y| - |x| - |y| + 1 is at most 1, which no single relaxation shows.
    let pairs = [[1.0, 1.0], [-1.0, -1.0], [1.0, 0.0], [-1.0, 0.0], [0.0, 1.0], [0.0, -1.0]];
    let hidden = pairs.map(|[a, b]| vec![a, b, 0.0]).to_vec();
    let network = Weights(vec![hidden, vec![vec![1.0, 1.0, -1.0, -1.0, -1.0, -1.0, 1.0]]]).network();
    let verdict = |limit: f64, steps| {
        let forbidden = [vec![Inequality { terms: vec![(0, -1.0)], constant: limit, strict: false }]];
        let query = Query { region: &[(-1.0, 0.7), (-0.9, 1.0)], forbidden: &forbidden };
        decide(&network, &query, &mut Limits { steps, deadline: Deadline::default() }, &mut |_| true)
    };
    assert_eq!(verdict(1.001, u64::MAX), Verdict::Proved);
    assert_eq!(verdict(1.001, 1), Verdict::Unfinished(1));
    assert_eq!(verdict(0.999, u64::MAX), Verdict::Violated);
    assert_eq!(verdict(1.0 + 1e-9, u64::MAX), Verdict::TooClose);
}
