//! `guard`: what it adds, and what it refuses.

use super::Folder;

fn folder_with(graph: &str) -> Folder {
    let folder = Folder::new();
    folder.write("g.onnxtxt", format!(r#"<ir_version: 10, opset_import: ["" : 21]> g {graph}"#));
    folder
}

#[test]
fn a_norm_gets_the_lowest_floor_that_proves_it() {
    let folder = folder_with(
        "(float[n, 4] x) => (float[n, 4] y) <int64[1] last = {1}> { norm = ReduceL2 (x, last) y = Div (x, norm) }",
    );
    folder.expect("check g.onnxtxt --range x=-9..9", 1);
    let account = folder.expect("guard g.onnxtxt --range x=-9..9 -o out.onnx", 0).stdout;
    assert!(account.contains("1 guard was added") && account.contains("kept `norm` at 2e-38 or more"), "{account}");
    folder.expect("check out.onnx --range x=-9..9", 0);
    assert!(folder.expect("guard out.onnx --range x=-9..9 -o again.onnx", 0).stdout.contains("needs no guard"));
}

#[test]
fn one_clip_serves_a_residual_path_and_its_branch() {
    // Squares within 1 add up to no more than magnitudes do, which no range shows.
    let gain = "squares = ReduceSumSquare (h0) total = ReduceL1 (h0) more = Less (total, squares) gain = Where (more, huge, tiny)";
    let block = |k: usize| format!("r{k} = Relu (h{k}) b{k} = Mul (r{k}, gain) h{} = Add (h{k}, b{k}) ", k + 1);
    let blocks: String = (0..6).map(block).collect();
    let folder = folder_with(&format!(
        "(float[4] h0) => (float[4] h6) <float tiny = {{0.01}}, float huge = {{1e9}}> {{ {gain} {blocks} }}"
    ));
    let account = folder.expect("guard g.onnxtxt --range h0=-1..1 -o out.onnx", 0).stdout;
    assert!(account.contains("1 guard was added") && account.contains("clipped `h"), "{account}");
}

#[test]
fn an_empty_detection_gets_its_shape_spelled_out() {
    let folder = folder_with(
        "(float[9, 6] x, bool[9] keep) => (float[?, 2, ?] y) <int64[2] rest = {2, -1}> {
            kept = Compress <axis = 0> (x, keep)
            count = Shape <end = 1> (kept)
            shape = Concat <axis = 0> (count, rest)
            y = Reshape (kept, shape)
        }",
    );
    folder.expect("check g.onnxtxt", 1);
    assert!(folder.expect("guard g.onnxtxt -o out.onnx", 0).stdout.contains("raised the -1 in `shape` to 3"));
}

#[test]
fn a_computed_shape_is_hidden_from_the_optimiser() {
    let folder = folder_with(
        "(float[n, k, 4] x) => (float[n, ?, 2] y) <int64[1] two = {2}> {
            batch = Shape <end = 1> (x)
            length = Shape <start = 1, end = 2> (x)
            longer = Mul (length, two)
            shape = Concat <axis = 0> (batch, longer, two)
            y = Reshape (x, shape)
        }",
    );
    folder.expect("check g.onnxtxt --dim n=0..4", 3);
    assert!(
        folder.expect("guard g.onnxtxt --dim n=0..4 -o out.onnx", 0).stdout.contains("sizes in `shape` at 0 or more")
    );
}

#[test]
fn nothing_is_written_where_a_guard_would_change_results() {
    let folder = folder_with("(float[n] x) => (float[n] y) { y = Neg (x) }");
    folder.write("c.toml", "inputs.x.range = [0, 1]\noutputs.y.range = [-0.5, 0]");
    assert!(folder.expect("guard g.onnxtxt --contract c.toml -o out.onnx", 1).stderr.contains("nothing was written"));
    assert!(!folder.0.path().join("out.onnx").exists());
    folder.expect("guard g.onnxtxt -o out.onnx", 0);
    folder.expect("guard out.onnx -o ./out.onnx", 2);
}
