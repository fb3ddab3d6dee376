//! What one check reuses of another's work never changes a result.

use tensorproof_ir::Source;
use tensorproof_model::{Cache, Options, check};

#[test]
fn a_warm_check_gives_the_report_of_a_cold_one() {
    let rng = &mut fastrand::Rng::with_seed(5);
    let mut numbers = |count| (0..count).map(|_| format!("{:.3}", rng.f32() - 0.5)).collect::<Vec<_>>().join(", ");
    let text = format!(
        "<ir_version: 10, opset_import: [\"\" : 21]> main (int64[n] ids, float[n, 80] x) => (float[n, 80] y)
        <float[9, 80] table = {{{}}}, float[80, 80] w = {{{}}}, float[80] b = {{{}}}> {{
            rows = Gather(table, ids)
            sum = Add(rows, x)
            hidden = Gemm(sum, w, b)
            bent = Tanh(hidden)
            back = Gemm<transB = 1>(bent, w, b)
            y = Sub(back, b)
        }}",
        numbers(9 * 80),
        numbers(80 * 80),
        numbers(80)
    );
    let model = tensorproof_onnx::parse(&Source::new("m.onnxtxt", text)).unwrap();
    let warm = Options { cache: Cache::default().for_model(), ..Options::default() };
    for _ in 0..24 {
        let text = format!(
            "dims.n = [1, {}]\ninputs.ids.range = [0, {}]\ninputs.x.range = [0, {}]\ntarget.flush_subnormals = {}",
            rng.u8(1..3),
            rng.u8(7..10),
            ["0", "1e-3"][rng.usize(..2)],
            rng.bool()
        );
        let contract = tensorproof_contract::parse(&Source::new("c.toml", &text), &model).unwrap();
        let [warm, cold] = [&warm, &Options::default()].map(|options| check(&model, &contract, options).unwrap());
        assert_eq!(format!("{warm:?}"), format!("{cold:?}"), "{text}");
    }
}
