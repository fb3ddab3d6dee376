//! The functions whose meaning is built in.

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Builtin {
    Assert,
    Assume,
    /// Returns any value of its type.
    Unknown,
    /// Must not be reached.
    Fail,
    Exit,
    Malloc,
    Calloc,
    Realloc,
    Free,
    Memcpy,
    Memmove,
    Memset,
    /// Gives some bytes values that come from outside the program.
    Receive,
    /// May give them such values.
    Overwrite,
    /// Reads some bytes for use outside the program.
    Send,
    /// May put the elements of an array in any order. A run leaves them as they are.
    Shuffle,
    /// True in a proof, which must cover every implementation of the library, and false in a run, which takes one.
    InProof,
    /// Marks a function of the library whose body shows only some of what it can do, so that no proof may rest on it.
    Unproved,
    Rand,
    /// Output by a format, whose arguments the front end has checked. It may return anything.
    Print,
    Math(Math),
}

macro_rules! math {
    ($($function:ident $name:literal $arity:literal,)*) => {
        /// A pure function of numbers.
        #[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Debug)]
        pub enum Math {
            $($function,)*
        }

        impl Math {
            pub const ALL: &[Math] = &[$(Self::$function,)*];

            /// Its name in C, for `double`.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$function => $name,)*
                }
            }

            pub fn arity(self) -> usize {
                match self {
                    $(Self::$function => $arity,)*
                }
            }
        }
    };
}

math! {
    Abs "fabs" 1, Max "fmax" 2, Min "fmin" 2, Sqrt "sqrt" 1, Cbrt "cbrt" 1,
    Exp "exp" 1, Exp2 "exp2" 1, Expm1 "expm1" 1, Log "log" 1, Log2 "log2" 1, Log10 "log10" 1, Log1p "log1p" 1,
    Pow "pow" 2, Hypot "hypot" 2, Mod "fmod" 2, Remainder "remainder" 2, CopySign "copysign" 2, Fma "fma" 3,
    Sin "sin" 1, Cos "cos" 1, Tan "tan" 1, Asin "asin" 1, Acos "acos" 1, Atan "atan" 1, Atan2 "atan2" 2,
    Sinh "sinh" 1, Cosh "cosh" 1, Tanh "tanh" 1, Asinh "asinh" 1, Acosh "acosh" 1, Atanh "atanh" 1,
    Erf "erf" 1, Erfc "erfc" 1,
    Floor "floor" 1, Ceil "ceil" 1, Trunc "trunc" 1, Round "round" 1, Rint "rint" 1,
    IsNan "isnan" 1, IsInfinite "isinf" 1, IsFinite "isfinite" 1,
}

impl Math {
    /// Whether it asks what kind of float its argument is, and so gives an `int`.
    pub fn classifies(self) -> bool {
        matches!(self, Self::IsNan | Self::IsInfinite | Self::IsFinite)
    }
}

impl Builtin {
    pub fn frees(self) -> bool {
        matches!(self, Self::Free | Self::Realloc)
    }

    /// Whether it changes memory that there was before the call.
    pub fn writes(self) -> bool {
        self.frees()
            || matches!(
                self,
                Self::Memcpy | Self::Memmove | Self::Memset | Self::Receive | Self::Overwrite | Self::Shuffle
            )
    }
    /// The functions of verification benchmarks, which need no declaration.
    pub fn of_verifier(name: &str) -> Option<Self> {
        Some(match name.strip_prefix("__VERIFIER_").unwrap_or(name) {
            "assert" => Self::Assert,
            "assume" => Self::Assume,
            "reach_error" => Self::Fail,
            "error" if name != "error" => Self::Fail,
            rest if rest.starts_with("nondet") => Self::Unknown,
            rest if rest.trim_end_matches(|c: char| c.is_ascii_digit()) == "unknown" => Self::Unknown,
            rest if rest.starts_with("unknown_") => Self::Unknown,
            _ => return None,
        })
    }

    /// A function that a standard header declares.
    pub fn of_library(name: &str) -> Option<Self> {
        let name = name.strip_prefix("__builtin_").unwrap_or(name);
        Some(match name {
            "abort" | "exit" | "_Exit" | "_exit" => Self::Exit,
            "unreachable" => Self::Fail,
            "malloc" => Self::Malloc,
            "calloc" => Self::Calloc,
            "realloc" => Self::Realloc,
            "free" => Self::Free,
            "memcpy" => Self::Memcpy,
            "memmove" => Self::Memmove,
            "memset" => Self::Memset,
            "__receive" => Self::Receive,
            "__overwrite" => Self::Overwrite,
            "__shuffle" => Self::Shuffle,
            "__in_proof" => Self::InProof,
            "__unproved" => Self::Unproved,
            "__assume" => Self::Assume,
            "__any_int" | "__any_long" | "__any_size" => Self::Unknown,
            "__send" => Self::Send,
            "__print" => Self::Print,
            "rand" => Self::Rand,
            "abs" | "labs" | "llabs" => Self::Math(Math::Abs),
            "nearbyint" | "nearbyintf" => Self::Math(Math::Rint),
            _ => {
                let is_named = |math: &&Math| matches!(name.strip_prefix(math.name()), Some("" | "f"));
                Self::Math(*Math::ALL.iter().find(is_named)?)
            }
        })
    }
}
