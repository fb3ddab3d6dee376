//! The standard headers, as on 64-bit Linux. A function declared here that has no built-in meaning
//! is unsupported where it is called.

use std::fmt::Write;

use tensorproof_c_ir::Math;

pub const PREDEFINED: &str = "#define __STDC__ 1
#define __STDC_HOSTED__ 1
#define __STDC_VERSION__ 201112L
#define __TENSORPROOF__ 1
#define __extension__
#define __restrict restrict
#define __restrict__ restrict
#define __inline inline
#define __inline__ inline
#define __builtin_expect(value, expected) (value)
#define _Pragma(text)
";

pub fn standard(name: &str) -> Option<String> {
    Some(match name {
        "assert.h" => "#define static_assert _Static_assert".into(),
        "float.h" => FLOAT.into(),
        "inttypes.h" => format_macros(),
        "limits.h" => LIMITS.into(),
        "math.h" => math(),
        "stdalign.h" => "#define alignas _Alignas\n#define alignof _Alignof".into(),
        "stdbool.h" => "#define bool _Bool\n#define true 1\n#define false 0".into(),
        "stddef.h" => STDDEF.into(),
        "stdint.h" => integers(),
        "stdio.h" => STDIO.into(),
        "stdlib.h" | "malloc.h" => STDLIB.into(),
        "string.h" | "memory.h" => STRING.into(),
        "stdarg.h" => "typedef struct __va_list *va_list;".into(),
        "sys/types.h" | "unistd.h" => "#include <stddef.h>\ntypedef long ssize_t;".into(),
        "time.h" => "#include <stddef.h>\ntypedef long time_t, clock_t;\n#define CLOCKS_PER_SEC 1000000L".into(),
        "errno.h" => {
            "extern int errno;\n#define ENOMEM 12\n#define EINVAL 22\n#define EDOM 33\n#define ERANGE 34".into()
        }
        "ctype.h" | "fenv.h" | "omp.h" | "strings.h" => String::new(),
        _ => return None,
    })
}

const STDDEF: &str = "typedef unsigned long size_t;
typedef long ptrdiff_t;
#define NULL ((void *)0)";

const STDLIB: &str = "#include <stddef.h>
#define EXIT_SUCCESS 0
#define EXIT_FAILURE 1
#define RAND_MAX 2147483647
void *malloc(size_t size), *calloc(size_t count, size_t size), *realloc(void *old, size_t size);
void *aligned_alloc(size_t alignment, size_t size);
#define aligned_alloc(alignment, size) ((void)(alignment), malloc(size))
void free(void *block), abort(void), exit(int status), srand(unsigned seed);
int abs(int value), rand(void);
long labs(long value), llabs(long value);";

const STRING: &str = "#include <stddef.h>
void *memcpy(void *to, const void *from, size_t size), *memmove(void *to, const void *from, size_t size);
void *memset(void *to, int byte, size_t size);
int memcmp(const void *a, const void *b, size_t size), strcmp(const char *a, const char *b);
size_t strlen(const char *text);";

const STDIO: &str = "#include <stddef.h>
typedef struct __file FILE;
extern FILE *stdin, *stdout, *stderr;
#define EOF (-1)
#define SEEK_SET 0
#define SEEK_CUR 1
#define SEEK_END 2
FILE *fopen(const char *path, const char *mode);
int printf(const char *format, ...), fprintf(FILE *file, const char *format, ...);
int puts(const char *text), fputs(const char *text, FILE *file), putchar(int c), fputc(int c, FILE *file);
int fclose(FILE *file), fflush(FILE *file), feof(FILE *file), ferror(FILE *file);
int fseek(FILE *file, long offset, int origin);
long ftell(FILE *file);
void perror(const char *text);
size_t fread(void *to, size_t size, size_t count, FILE *file);
size_t fwrite(const void *from, size_t size, size_t count, FILE *file);";

const LIMITS: &str = "#define CHAR_BIT 8
#define SCHAR_MIN (-128)
#define SCHAR_MAX 127
#define UCHAR_MAX 255
#define CHAR_MIN SCHAR_MIN
#define CHAR_MAX SCHAR_MAX
#define SHRT_MIN (-32768)
#define SHRT_MAX 32767
#define USHRT_MAX 65535
#define INT_MIN (-INT_MAX - 1)
#define INT_MAX 2147483647
#define UINT_MAX 4294967295U
#define LONG_MIN (-LONG_MAX - 1)
#define LONG_MAX 9223372036854775807L
#define ULONG_MAX 18446744073709551615UL
#define LLONG_MIN LONG_MIN
#define LLONG_MAX LONG_MAX
#define ULLONG_MAX ULONG_MAX";

const FLOAT: &str = "#define FLT_RADIX 2
#define FLT_EVAL_METHOD 0
#define FLT_MANT_DIG 24
#define FLT_DIG 6
#define FLT_MAX 0x1.fffffep127f
#define FLT_MIN 0x1p-126f
#define FLT_TRUE_MIN 0x1p-149f
#define FLT_EPSILON 0x1p-23f
#define DBL_MANT_DIG 53
#define DBL_DIG 15
#define DBL_MAX 0x1.fffffffffffffp1023
#define DBL_MIN 0x1p-1022
#define DBL_TRUE_MIN 0x1p-1074
#define DBL_EPSILON 0x1p-52";

const MATH: &str = "typedef float float_t;
typedef double double_t;
#define INFINITY __builtin_infinity
#define NAN __builtin_not_a_number
#define HUGE_VALF INFINITY
#define HUGE_VAL ((double)INFINITY)
#define M_E 2.718281828459045
#define M_LOG2E 1.4426950408889634
#define M_LN2 0.6931471805599453
#define M_LN10 2.302585092994046
#define M_PI 3.141592653589793
#define M_PI_2 1.5707963267948966
#define M_PI_4 0.7853981633974483
#define M_2_PI 0.6366197723675814
#define M_2_SQRTPI 1.1283791670955126
#define M_SQRT2 1.4142135623730951
#define M_SQRT1_2 0.7071067811865476
double nearbyint(double), ldexp(double, int);
float nearbyintf(float), ldexpf(float, int);
";

fn math() -> String {
    let mut text = MATH.to_owned();
    for function in Math::ALL {
        let name = function.name();
        let [doubles, floats] = ["double", "float"].map(|ty| vec![ty; function.arity()].join(", "));
        let _ = match function.classifies() {
            true => writeln!(text, "int {name}(double);"),
            false => writeln!(text, "double {name}({doubles});\nfloat {name}f({floats});"),
        };
    }
    for rounding in ["round", "rint", "roundf", "rintf"] {
        let _ = writeln!(text, "#define l{rounding}(x) ((long){rounding}(x))\n#define ll{rounding} l{rounding}");
    }
    text
}

fn integers() -> String {
    let mut text = String::from("#include <stddef.h>\n");
    let mut family = |name: &str, base: &str, bits: u32| {
        let upper = name.to_uppercase();
        let (long, unsigned) = (if bits == 64 { "L" } else { "" }, if bits >= 32 { "U" } else { "" });
        let (most, unsigned_most) = ((1u128 << (bits - 1)) - 1, (1u128 << bits) - 1);
        let _ = writeln!(
            text,
            "typedef signed {base} {name}_t;\ntypedef unsigned {base} u{name}_t;
#define {upper}_MAX {most}{long}\n#define {upper}_MIN (-{most}{long} - 1)
#define U{upper}_MAX {unsigned_most}{unsigned}{long}
#define {upper}_C(value) (value + 0{long})\n#define U{upper}_C(value) (value + 0{unsigned}{long})"
        );
    };
    for (base, bits) in [("char", 8), ("short", 16), ("int", 32), ("long", 64)] {
        family(&format!("int{bits}"), base, bits);
        family(&format!("int_least{bits}"), base, bits);
        let (fast, fast_bits) = if bits == 8 { (base, bits) } else { ("long", 64) };
        family(&format!("int_fast{bits}"), fast, fast_bits);
    }
    family("intptr", "long", 64);
    family("intmax", "long", 64);
    text + "#define SIZE_MAX UINT64_MAX\n#define PTRDIFF_MAX INT64_MAX\n#define PTRDIFF_MIN INT64_MIN"
}

fn format_macros() -> String {
    let mut text = String::from("#include <stdint.h>\n");
    for (letter, bits) in ["d", "i", "u", "x"].into_iter().flat_map(|letter| [8, 16, 32, 64].map(|bits| (letter, bits)))
    {
        let _ = writeln!(text, "#define PRI{letter}{bits} \"{}{letter}\"", if bits == 64 { "l" } else { "" });
    }
    text
}
