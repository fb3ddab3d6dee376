use std::path::Path;

use tensorproof_c_ir::{ExprKind, Storage, Unit};
use tensorproof_ir::{InputError, Source};

use crate::{Options, parse};

fn read(text: &str) -> Result<Unit, InputError> {
    let options = Options {
        include_dirs: vec!["include".into()],
        defines: vec!["GIVEN=7".into(), "FLAG".into()],
        ..Options::default()
    };
    let headers = [
        ("include/side.h", "#pragma once\nenum { SIDE = 5 };"),
        ("include/mön côté.h", "enum { cafe\u{301} = 2 };"),
        ("loop.h", "#include \"loop.h\""),
    ];
    let find =
        |path: &Path| Ok(headers.iter().find(|(name, _)| path == *name).map(|(_, text)| Source::new(path, *text)));
    parse(&Source::new("main.c", text), &options, &find)
}

/// The offsets and values that initialize the variable `x`.
fn values(text: &str) -> Vec<(u64, i128)> {
    let unit = read(text).unwrap_or_else(|error| panic!("{error}"));
    let x = unit.variables.iter().find(|variable| variable.name == "x").unwrap();
    let Storage::Static(Some(parts)) = &x.storage else { panic!("x has no initializer") };
    parts.iter().map(|(offset, part)| (*offset, part.constant().unwrap())).collect()
}

#[test]
fn constants_follow_the_rules_of_c() {
    for (expression, value) in [
        ("-1 < 1u", 0),
        ("-1L < 1u", 1),
        ("0xffffffff + 1", 0),
        ("4294967295 + 1", 1 << 32),
        ("-7 / 2 * 10 + -7 % 2", -31),
        ("(unsigned char)300 + '\\377' + '\\n'", 53),
        ("~0u >> 28 | 010", 15),
        ("sizeof \"a\\\r\nb\" + sizeof \"\\u00e9\" + '\\e' + '\\x41'", 98),
        ("sizeof(enum { A = 0x100000000 }) + sizeof(enum { B = 0x80000000 }) + sizeof B", 16),
        ("sizeof(struct { char a; double b; short c; })", 24),
        ("sizeof(int (*)[3]) + sizeof(int *[3]) + sizeof \"ab\" \"c\"", 36),
    ] {
        assert_eq!(values(&format!("long x = {expression};")), [(0, value)], "{expression}");
    }
}

#[test]
fn macros_and_conditionals_expand() {
    for (text, value) in [
        ("#define SQUARE(a) ((a) * (a))\nint x = SQUARE(SQUARE(2));", 16),
        ("#define JOIN(a, b) a ## b\n#define AB 3\nint x = JOIN(A, B) + JOIN(, 1) + JOIN(1, 0);", 14),
        ("enum { A = 1 };\n#define A (A + 1)\nint x = A;", 2),
        ("#define LAST(a, ...) SUM(__VA_ARGS__)\n#define SUM(a, b) a + \\\r\n b\nint x = LAST(1, 2, 3);", 5),
        ("#if -1 < 0xffffffff && -1 > 0u\nint x = 1;\n#endif", 1),
        ("#include <mön côté.h>\nint x = cafe\u{301};", 2),
        ("#define TEXT(a) #a\nint x = sizeof TEXT(a  + \"b\");", 8),
        ("#if defined(FLAG) && GIVEN > 6 && !MISSING\nint x = 1;\n#elif 1 / 0\n#else\ndon't\n#endif", 1),
        ("#if 0\n#if 1\n#error no\n#endif\n#elif 1 << 40\nint x = __LINE__;\n#endif", 6),
        ("#include <side.h>\n#include \"side.h\"\n#include <stdint.h>\nint x = SIDE + INT8_MIN;", -123),
    ] {
        assert_eq!(values(text), [(0, value)], "{text}");
    }
}

#[test]
fn initializers_take_designators_and_lose_braces() {
    assert_eq!(values("int x[][2] = {1, 2, {3}, [3][1] = 4, 5};"), [(0, 1), (4, 2), (8, 3), (28, 4), (32, 5)]);
    assert_eq!(values("int x[1][2] = {[0] = {1, 2}, [0] = {3}};"), [(0, 3)]);
    let nested = "struct s { char a[2]; int b, c; } x[] = {\"h\", 1, 2, {.c = 3}};";
    assert_eq!(values(nested), [(0, 104), (4, 1), (8, 2), (20, 3)]);
}

#[test]
fn every_standard_header_reads() {
    let names = "assert ctype errno float inttypes limits math setjmp stdalign stdarg stdbool stddef stdint stdio \
        stdlib string time unistd";
    let text: String = names.split(' ').map(|name| format!("#include <{name}.h>\n")).collect();
    assert!(
        read(&text).unwrap().functions.iter().any(|function| function.name == "expf" && function.builtin.is_some())
    );
}

#[test]
fn errors_name_their_place_and_cause() {
    let bomb: String = (1..40).map(|n| format!("#define M{n} M{0} M{0}\n", n - 1)).collect();
    for (text, message) in [
        ("int f(void) { return y; }", "main.c:1:22: `y` is not declared"),
        (" \n", "main.c: the file is empty"),
        ("size_t n;", "main.c:1:1: `size_t` is not a known type"),
        ("#include \"gone.h\"", "main.c:1:10: cannot find `gone.h`"),
        ("#include \"loop.h\"", "loop.h:1:2: too many nested includes"),
        ("#if 1\nint x;", "main.c:1:2: this conditional has no `#endif`"),
        ("int x = -\\\n-1;", "main.c:1:10: this `\\` splits a token"),
        ("_Pragma(\"pack(1)\")", "main.c:1:1: `pack` is supported only after `#pragma`"),
        ("int f(void) { return 0; }\nint f(void) { return 1; }", "main.c:2:5: `f` is defined twice"),
        ("void f(void) { goto end; }", "main.c:1:21: there is no label `end`"),
        ("/* open", "main.c:1:1: this comment is never closed"),
        ("/*@ requires n > 0 */\nvoid f(int n);", "main.c:1:20: expected `;`, but found the end of the annotation"),
        ("/*@ requires 1; */ int x;", "main.c:1:1: a contract must stand right before its function"),
        ("int x[2] = {1, 2, 3};", "main.c:1:19: this initializer has more values"),
        (&format!("{bomb}M39"), "main.c:40:1: the macros expand to too much text"),
    ] {
        let found = read(text).unwrap_err().to_string();
        assert!(found.starts_with(message), "{found}");
    }
    for (open, inner, close) in [("(", "n", ")"), ("{", "n++;", "}"), ("if (n) ", "n++", "")] {
        read(&format!("void f(int n) {{ {}{inner}{}; }}", open.repeat(1000), close.repeat(1000))).unwrap();
    }
    for deep in ["(".repeat(10_000), "1 + ".repeat(10_000), "-".repeat(10_000), "(int)".repeat(10_000)] {
        assert!(read(&format!("int x = {deep}1;")).unwrap_err().cause.contains("nested too deeply"));
    }
}

#[test]
fn what_is_not_covered_is_marked() {
    for body in ["long double x = n;", "__asm__(\"nop\");", "n = ({ 1; });", "int x __attribute__((cleanup(f)));"] {
        let unit = read(&format!("void f(int n) {{ {body} }}")).unwrap();
        let mut is_marked = false;
        let body = unit.functions.last().unwrap().body.as_ref().unwrap();
        body.visit_exprs(&mut |expr| is_marked |= matches!(expr.kind, ExprKind::Unsupported(_)));
        assert!(is_marked);
    }
}

#[test]
fn attributes_change_layouts_as_they_do_in_gcc() {
    for (declaration, size) in [
        ("struct s { char a; _Alignas(16) char b; };", 32),
        ("struct s { char a; } __attribute__((aligned(16)));", 16),
        ("typedef float wide __attribute__((aligned(16))); struct s { char a; wide b; };", 32),
        ("struct __attribute__((packed)) s { char a; int b; };", 5),
        ("#pragma pack(2)\nstruct s { char a; int b; };", 6),
        ("#pragma pack(push, 1)\n#pragma pack(pop)\nstruct s { char a; int b; };", 8),
        ("struct s { char a : 3; int : 0; char b; };", 5),
        ("struct s { short a : 9, b : 9; union { char c[3]; short d; }; };", 8),
    ] {
        assert_eq!(values(&format!("{declaration}\nint x = sizeof(struct s);")), [(0, size)], "{declaration}");
    }
}

const SAMPLE: &str = r#"#include <stddef.h>
#define AT(i, j) ((i) * n + (j))
typedef struct { int rank, dims[2]; float *data; } tensor;
/*@ logic real total{L}(float *x, integer n) = n <= 0 ? 0.0 : total(x, n - 1) + x[n - 1];
    lemma none: \forall float *x; total(x, 0) == 0; */
/*@ requires 0 < n <= 9 && \valid(t.data + (0 .. n * n - 1));
    assigns t.data[0..n * n - 1];
    behavior big: assumes n > 4; ensures \result == \old(\sum(0, n, \lambda integer k; k));
    complete behaviors; */
int f(tensor t, size_t n, const int rows[n][3]) {
  tensor u = {.dims = {1, 2}, NULL};
  //@ loop invariant 0 <= i <= n; loop assigns i, t.data[0 .. n]; loop variant n - i;
  for (size_t i = 0; i < n; i++) switch (rows[i][0]) { case 'a': continue; default: t.data[AT(i, i)] += 0x1p-2f; }
  do { if (!u.data) goto end; } while (n-- > 1);
end:
  return sizeof u > 1 ? (int)n : u.dims[1];
}"#;

#[test]
fn mutated_sources_never_panic() {
    read(SAMPLE).unwrap();
    let pieces: Vec<&str> = SAMPLE.split_inclusive(|c: char| !c.is_alphanumeric()).collect();
    let (mut rng, mut accepted) = (fastrand::Rng::with_seed(9), 0);
    for _ in 0..1200 {
        let mut mutant = pieces.clone();
        for _ in 0..rng.usize(1..4) {
            let (at, other) = (rng.usize(..mutant.len()), pieces[rng.usize(..pieces.len())]);
            match rng.u8(..8) {
                0 => mutant.truncate(at + 1),
                1 => mutant[at] = ["é", "\\", "\"", "##", "\0", "99999999999999999999"][rng.usize(..6)],
                2 | 3 => mutant[at] = "",
                4 | 5 => mutant[at] = other,
                _ => mutant.insert(at, other),
            }
        }
        accepted += usize::from(read(&mutant.concat()).is_ok());
    }
    assert!((12..1160).contains(&accepted), "{accepted}");
}
