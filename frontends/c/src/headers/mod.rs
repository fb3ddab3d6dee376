//! The built-in headers, and the macros that a compiler defines.
//!
//! Most of the library is written in C, in the files beside this one, on top of the few functions of
//! [`tensorproof_c_ir::Builtin`]. What a body there breaks is reported at the call. A function that is only declared is
//! unsupported where it is called.

use std::fmt::Write;

use tensorproof_c_ir::{Abi, Math};

/// Headers of POSIX and glibc. Each gives all of `posix.h`.
const POSIX: &str = "alloca.h arpa/inet.h dirent.h dlfcn.h fcntl.h getopt.h libgen.h netdb.h netinet/in.h poll.h \
    pthread.h sched.h semaphore.h signal.h sys/cdefs.h sys/ioctl.h sys/mman.h sys/param.h sys/resource.h \
    sys/select.h sys/socket.h sys/stat.h sys/time.h sys/types.h sys/wait.h termios.h unistd.h";

pub fn predefined(abi: Abi) -> String {
    let mut text = String::from(include_str!("predefined.h"));
    let (pointer, long) = (abi.pointer_bits / 8, abi.long_bits / 8);
    let word = integer_of(abi.pointer_bits, abi);
    let _ = writeln!(text, "#define __SIZEOF_POINTER__ {pointer}\n#define __SIZEOF_SIZE_T__ {pointer}");
    let _ = writeln!(text, "#define __SIZEOF_LONG__ {long}\n#define __SIZE_TYPE__ unsigned {word}");
    let _ = writeln!(text, "#define __PTRDIFF_TYPE__ {word}");
    if abi.long_bits == 64 {
        text += "#define __LP64__ 1\n#define _LP64 1\n#define __linux__ 1\n#define __unix__ 1\n";
    }
    if !abi.is_char_signed {
        text += "#define __CHAR_UNSIGNED__ 1\n";
    }
    text + include_str!("builtins.h")
}

pub fn standard(name: &str, abi: Abi) -> Option<String> {
    Some(match name {
        "assert.h" => include_str!("assert.h").into(),
        "ctype.h" => include_str!("ctype.h").into(),
        "errno.h" => include_str!("errno.h").into(),
        "float.h" => include_str!("float.h").into(),
        "inttypes.h" => format_macros(abi),
        "limits.h" => include_str!("limits.h").into(),
        "math.h" => math(),
        "stdalign.h" => "#define alignas _Alignas\n#define alignof _Alignof".into(),
        "stdarg.h" => include_str!("stdarg.h").into(),
        "stdbool.h" => "#define bool _Bool\n#define true 1\n#define false 0".into(),
        "stddef.h" => include_str!("stddef.h").into(),
        "stdint.h" => integers(abi),
        "stdio.h" => include_str!("stdio.h").into(),
        "stdlib.h" | "malloc.h" => include_str!("stdlib.h").into(),
        "stdnoreturn.h" => "#define noreturn _Noreturn".into(),
        "string.h" => include_str!("string.h").into(),
        "memory.h" | "strings.h" => "#include <string.h>".into(),
        "time.h" => include_str!("time.h").into(),
        "setjmp.h" => {
            "typedef long long jmp_buf[32];\nint setjmp(jmp_buf state);\nvoid longjmp(jmp_buf state, int value);".into()
        }
        "wchar.h" => "#include <stddef.h>".into(),
        "fenv.h" | "locale.h" | "omp.h" => String::new(),
        "__posix.h" => include_str!("posix.h").into(),
        _ if POSIX.split_whitespace().any(|known| known == name) => "#include <__posix.h>".into(),
        _ => return None,
    })
}

fn integer_of(bits: u8, abi: Abi) -> &'static str {
    match bits {
        8 => "char",
        16 => "short",
        32 => "int",
        _ if abi.long_bits == 64 => "long",
        _ => "long long",
    }
}

fn math() -> String {
    let mut text = include_str!("math.h").to_owned();
    for function in Math::ALL {
        let name = function.name();
        let [doubles, floats] = ["double", "float"].map(|ty| vec![ty; function.arity()].join(", "));
        let _ = match function.classifies() {
            true => writeln!(text, "int {name}(double);"),
            false => writeln!(text, "double {name}({doubles});\nfloat {name}f({floats});"),
        };
    }
    for rounding in ["round", "rint", "roundf", "rintf"] {
        let _ = writeln!(text, "#define l{rounding}(x) ((long){rounding}(x))");
        let _ = writeln!(text, "#define ll{rounding}(x) ((long long){rounding}(x))");
    }
    text
}

fn integers(abi: Abi) -> String {
    let mut text = String::from("#include <stddef.h>\n");
    let mut family = |name: &str, bits: u8| {
        let (upper, base) = (name.to_uppercase(), integer_of(bits, abi));
        let (long, unsigned) = (if bits == 64 { "LL" } else { "" }, if bits >= 32 { "U" } else { "" });
        let (most, unsigned_most) = ((1u128 << (bits - 1)) - 1, (1u128 << bits) - 1);
        let _ = writeln!(
            text,
            "typedef signed {base} {name}_t;\ntypedef unsigned {base} u{name}_t;
#define {upper}_MAX {most}{long}\n#define {upper}_MIN (-{most}{long} - 1)
#define U{upper}_MAX {unsigned_most}{unsigned}{long}
#define {upper}_C(value) (value + 0{long})\n#define U{upper}_C(value) (value + 0{unsigned}{long})"
        );
    };
    for bits in [8, 16, 32, 64] {
        family(&format!("int{bits}"), bits);
        family(&format!("int_least{bits}"), bits);
        // As glibc and newlib choose.
        let is_narrow = bits == 8 && abi.pointer_bits == 64;
        family(&format!("int_fast{bits}"), if is_narrow { bits } else { bits.max(abi.long_bits) });
    }
    family("intptr", abi.pointer_bits);
    family("intmax", 64);
    text + "#define SIZE_MAX UINTPTR_MAX\n#define PTRDIFF_MAX INTPTR_MAX\n#define PTRDIFF_MIN INTPTR_MIN"
}

fn format_macros(abi: Abi) -> String {
    let mut text = String::from("#include <stdint.h>\n");
    let widths = [("8", 8), ("16", 16), ("32", 32), ("64", 64), ("MAX", 64), ("PTR", abi.pointer_bits)];
    for letter in ["d", "i", "o", "u", "x", "X"] {
        for (name, bits) in widths {
            let _ = writeln!(text, "#define PRI{letter}{name} \"{}{letter}\"", if bits == 64 { "ll" } else { "" });
        }
    }
    text
}
