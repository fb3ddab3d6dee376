//! The pass over weights reaches the very ends of an integer sum.

use super::*;

#[test]
fn sums_of_bytes_are_exact_under_one_factor_and_under_several() {
    for seed in 0..24 {
        let (rng, mut bench) = (&mut Rng::with_seed(seed), Bench::new());
        let (dtype, least) = if rng.bool() { (DType::I8, -128) } else { (DType::U8, 0) };
        let (terms, columns, has_zero) = (rng.usize(100..400), rng.usize(20..50), rng.bool());
        // Columns of one extreme make the partial sums as large as they get.
        let extremes = [least, least + 255];
        let mut byte = |at: usize| extremes.get(at % columns).copied().unwrap_or_else(|| least + rng.i32(0..256));
        let stored: Vec<_> = (0..terms * columns).map(&mut byte).collect();
        let zeros: Vec<_> = (0..columns).map(|at| if has_zero { byte(at ^ 1) } else { 0 }).collect();
        let ends: Vec<_> = (0..terms).map(|_| (-3, if seed % 2 == 0 { 7 } else { rng.i32(0..9) })).collect();

        let weights = bench.constant(dtype, &[terms, columns], |at| stored[at].into());
        let zero = bench.constant(dtype, &[columns], |at| zeros[at].into());
        let highs = bench.constant(DType::I32, &[terms], |at| ends[at].1.into());
        let x = bench.input(DType::I32, &shape(&[terms]), -3.0, 100.0);
        let x = bench.zip(&x, &highs, |x, high| x.min(high));
        let sums = bench.map(&shape(&[columns]), |i| {
            i.sum(&terms.into(), |k| {
                let weight = weights.at(&[k.clone(), i[0].clone()]).cast(DType::I32);
                x.at(std::slice::from_ref(k)) * if has_zero { weight - zero.at(i).cast(DType::I32) } else { weight }
            })
        });

        let Content::Table(table) = &bench.values.entries[sums.id.0].content else { panic!("no table") };
        for (column, cell) in table.cells().iter().enumerate() {
            let products = (0..terms).map(|term| {
                let weight = stored[term * columns + column] - zeros[column];
                [weight * ends[term].0, weight * ends[term].1]
            });
            let (low, high) = products.fold((0, 0), |(low, high), [a, b]| (low + a.min(b), high + a.max(b)));
            assert_eq!(*cell, FloatRange::new(low.into(), high.into()), "seed {seed}, column {column}");
        }
        assert_eq!(table.cells().len(), columns);
    }
}

#[test]
fn the_squares_of_weights_are_summed_closely() {
    for seed in 0..24 {
        let (rng, mut bench) = (&mut Rng::with_seed(seed), Bench::new());
        let (dtype, scale) = ([DType::F16, DType::F32, DType::F64][seed as usize % 3], [1.0, 1e-3][seed as usize % 2]);
        let weights = bench.constant(dtype, &[300, 20], |_| scale * (rng.f64() - 0.5));
        let square = |at: &[Size]| weights.at(at).widened() * weights.at(at).widened();
        let sums = bench.map(&shape(&[20]), |i| i.sum(&300.into(), |k| square(&[k.clone(), i[0].clone()])));

        let Definition::Constant(stored) = &bench.plan[weights.id].definition else { panic!("not stored") };
        let definition = &bench.plan[sums.id].definition;
        let run = evaluate(sums.dtype, &[20], definition, &|_| stored.clone(), &Settings::default()).unwrap().array;
        let Content::Table(table) = &bench.values.entries[sums.id.0].content else { panic!("no table") };
        for (cell, sum) in table.spread(&[(0, 20)]).into_iter().zip(run.iter()) {
            assert!(cell.contains(sum.to_f64()) && cell.high() < 1.001 * cell.low(), "seed {seed}: {sum} in {cell}");
        }
    }
}
