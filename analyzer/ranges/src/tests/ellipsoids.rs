//! Ellipsoids on generated convolutional networks, whose tensors have the shape `[channels, positions]`.

use tensorproof_limits::Deadline;

use super::*;

const CHANNELS: usize = 12;
const POSITIONS: usize = 5;

impl Bench {
    fn convolution(&mut self, rng: &mut Rng, x: &Tensor, taps: usize, members: usize) -> Tensor {
        let weights = self.constant(x.dtype, &[CHANNELS, members, taps], |_| rng.f64() - 0.5);
        let bias = self.constant(x.dtype, &[CHANNELS], |_| rng.f64() - 0.5);
        self.map(&shape(&[CHANNELS, POSITIONS]), |i| {
            let sum = i.fold_where(FoldOp::Sum, &shape(&[members, taps]), false, |r| {
                let first = if members == CHANNELS { Size::ZERO } else { i[0].div_floor(members) * members };
                let at = &i[1] + &r[1] - taps / 2;
                let weight = weights.at(&[i[0].clone(), r[0].clone(), r[1].clone()]);
                (at.indexes(POSITIONS), x.at(&[first + &r[0], at]) * weight)
            });
            sum + bias.at(&i[..1])
        })
    }

    fn random_layer(&mut self, rng: &mut Rng, x: &Tensor, earlier: &Tensor) -> Tensor {
        let [mean, gain] = [(); 2].map(|()| self.constant(x.dtype, &[CHANNELS], |_| 2.0 * rng.f64() - 0.5));
        let (kind, pool) = (rng.u8(..9), [FoldOp::Max, FoldOp::Min, FoldOp::Mean][rng.usize(..3)]);
        let gate = self.apply(earlier, |x| x.sigmoid());
        self.map(&x.shape, |i| match kind {
            0 => x.at(i) + earlier.at(i),
            1 => x.at(i) - earlier.at(i),
            2 => (x.at(i) - mean.at(&i[..1])) * gain.at(&i[..1]) + mean.at(&i[..1]),
            3 => x.at(i) * x.at(i).sigmoid(),
            4 => x.at(i).less(0.0).select(x.at(i) * 0.25, x.at(i)),
            5 => gate.at(i) * x.at(i),
            6 => Expr::guard(i[0].below(4), x.at(&i.with(0, &(&i[0] + 3))), earlier.at(&i.with(0, &(&i[0] - 4)))),
            7 => i.fold_where(pool, &shape(&[2]), true, |r| {
                let at = &i[1] + &r[0];
                (at.indexes(POSITIONS), x.at(&i.with(1, &at)))
            }),
            _ => x.at(i).max(0.0),
        })
    }

    fn enclose(&mut self) -> bool {
        self.values.enclose(&self.plan, &self.facts, None, &Deadline::default())
    }
}

#[test]
fn ellipsoids_hold_every_run() {
    let (rng, mut narrowed) = (&mut Rng::with_seed(1), 0);
    for seed in 0..30 {
        let (mut bench, dtype) = (Bench::new(), [DType::F32, DType::F32, DType::F16][seed % 3]);
        // On a narrow box the bounds come near the runs.
        let width = [1e-3, 0.02, 1.0][rng.usize(..3)];
        let mut x = bench.input(dtype, &shape(&[CHANNELS, POSITIONS]), 0.25, 0.25 + width);
        for _ in 0..4 {
            let (taps, members) = ([1, 1, 3][rng.usize(..3)], [CHANNELS, CHANNELS, CHANNELS, 4, 1][rng.usize(..5)]);
            let sums = bench.convolution(rng, &x, taps, members);
            x = bench.random_layer(rng, &sums, &x);
        }
        let before = bench.range(&x);
        bench.enclose();
        narrowed += usize::from(bench.range(&x) != before);
        bench.hold_against_runs(rng, 8);
    }
    assert!(narrowed >= 10, "{narrowed}");
}

#[test]
fn ellipsoids_keep_a_deep_network_finite() {
    let (rng, mut bench) = (&mut Rng::with_seed(2), Bench::new());
    let mut x = bench.input(DType::F32, &shape(&[CHANNELS, POSITIONS]), -1e20, 1e20);
    while bench.range(&x).is_finite() {
        let sums = bench.convolution(rng, &x, 1, CHANNELS);
        x = bench.apply(&sums, |x| x.max(0.0));
    }
    assert!(bench.enclose() && bench.range(&x).is_finite(), "{}", bench.range(&x));
}
