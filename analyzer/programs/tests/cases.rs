//! Each file in `cases` marks its findings on their lines, as `// violated: bounds`. All else must be proved.

use std::collections::BTreeSet;

use tensorproof_ir::report::Report;
use tensorproof_ir::{Source, Status};
use tensorproof_programs::Options;

fn check(text: &str, ideal: bool) -> Report {
    let unit = tensorproof_c::parse(&Source::new("case.c", text), &Default::default(), &|_| Ok(None));
    // No program has this name, so the verdicts are those without Z3.
    let options = Options { ideal, solver: Some("absent-solver".into()), ..Options::default() };
    tensorproof_programs::check(&unit.unwrap_or_else(|error| panic!("{error}\n{text}")), &options).unwrap()
}

fn assert_findings(text: &str, ideal: bool) {
    let mark = |(number, line): (usize, &str)| {
        Some((number + 1, line.split_once("; // ").or(line.split_once("} // "))?.1.to_owned()))
    };
    let expected: BTreeSet<(usize, String)> = text.lines().enumerate().filter_map(mark).collect();
    let findings = check(text, ideal).findings.into_iter();
    let found =
        findings.map(|finding| (finding.site.place.unwrap().line, format!("{}: {}", finding.status, finding.rule)));
    assert_eq!(found.collect::<BTreeSet<_>>(), expected);
}

macro_rules! cases {
    ($($name:ident $ideal:literal,)*) => {$(
        #[test]
        fn $name() {
            assert_findings(include_str!(concat!("cases/", stringify!($name), ".c")), $ideal);
        }
    )*};
}

cases! {
    arrays false,
    bytes false,
    constructs false,
    floats false,
    functions false,
    heap false,
    ideal true,
    indices false,
    initial false,
    integers false,
    labels false,
    language false,
    library false,
    memory false,
    order false,
    pointers false,
    sorting false,
    traps false,
}

#[test]
fn the_inferred_precondition_proves_the_function() {
    let function = "void add(const float *x, float *y, int rows, int n) {
        for (int i = 0; i < rows; i++) for (int j = 0; j < n; j++) y[j] += x[i * n + j]; }";
    let report = check(function, false);
    assert_eq!(report.verdict(), Status::Violated);
    let condition = report.findings[0].safe_when.as_ref().unwrap();
    assert!(condition.contains("\\valid(y + (0 .. n - 1))"), "{condition}");
    assert_eq!(check(&format!("/*@ requires {condition}; */ {function}"), false).verdict(), Status::Proved);
}

#[test]
fn the_inferred_precondition_asks_for_a_string() {
    let (header, function) = ("#include <stdio.h>\n", "void greet(const char *name) { puts(name); }");
    let condition = check(&format!("{header}{function}"), false).findings[0].safe_when.clone().unwrap();
    assert_eq!(condition, "valid_read_string(name)");
    assert_eq!(check(&format!("{header}/*@ requires {condition}; */ {function}"), false).verdict(), Status::Proved);
}

#[test]
fn inferred_invariants_can_be_pasted() {
    let start = "/*@ requires 0 < n <= 99 && \\valid_read(x + (0 .. n - 1)) && \\valid(y + (0 .. n - 1));
        requires \\separated(x + (0 .. n - 1), y + (0 .. n - 1));
        ensures \\result == \\sum(0, n - 1, \\lambda integer k; x[k]);
        ensures \\forall integer k; 0 <= k < n ==> y[k] == 2 * x[k]; */
        float f(float *x, float *y, int n) { float sum = 0, *out = y;";
    let end = "for (int i = 0; i < n; i++) { sum += x[i]; *out++ = 2 * x[i]; } return sum; }";
    let invariants = check(&format!("{start}{end}"), false).program.unwrap().invariants;
    let pasted: String =
        invariants.iter().map(|invariant| format!("loop invariant {};\n", invariant.formula)).collect();
    for wanted in ["i <= n", "out == y + ", "\\sum(", "\\forall"] {
        assert!(pasted.contains(wanted), "{pasted}");
    }
    assert_eq!(check(&format!("{start}/*@ {pasted} */{end}"), false).verdict(), Status::Proved, "{pasted}");
}

#[test]
fn openmp_is_noted_and_is_unsupported_where_the_compiler_heeds_it() {
    let function = "void f(void) {\n#pragma omp parallel for\nfor (int k = 0; k < 4; k++); }";
    let serial = check(function, false);
    assert_eq!((serial.verdict(), serial.notes.len()), (Status::Proved, 1));
    let parallel = check(&format!("#define _OPENMP 201511\n{function}"), false);
    assert_eq!([parallel.verdict(), parallel.program.unwrap().functions[0].verdict], [Status::Unknown; 2]);
}

#[test]
fn main_is_neither_proved_nor_violated_after_a_constructor() {
    for (first, then) in [(1, 0), (0, 1)] {
        let text = format!(
            "int d = {first}; __attribute__((constructor)) void early(void) {{ d = {then}; }} int main(void) {{ return 1 / d; }}"
        );
        let functions = check(&text, false).program.unwrap().functions;
        assert_eq!((&functions[1].name[..], functions[1].verdict), ("main", Status::Unknown));
    }
}

#[test]
fn a_witness_gives_the_arguments() {
    let report = check(
        "/*@ requires n == 2 && \\valid(x + (0 .. 1)) && x[0] == 7 && x[1] == 8; */ int f(int *x, int n) { return x[n]; }",
        false,
    );
    assert_eq!(report.findings[0].witness.as_ref().unwrap().description, "f(x = {7, 8}, n = 2)");
}
