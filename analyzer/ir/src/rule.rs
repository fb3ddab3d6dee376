//! The rules that obligations belong to, and their verdicts.

use std::fmt;

macro_rules! rules {
    ($($rule:ident $name:literal,)*) => {
        #[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Debug)]
        pub enum Rule {
            $($rule,)*
        }

        impl Rule {
            pub const ALL: &[Rule] = &[$(Self::$rule,)*];

            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$rule => $name,)*
                }
            }
        }
    };
}

rules! {
    Shape "shape",
    Index "index",
    Bounds "bounds",
    Alias "alias",
    Uninit "uninit",
    IntOverflow "int-overflow",
    DivZero "div-zero",
    NonFinite "non-finite",
    Range "range",
    Rounding "rounding",
    Assert "assert",
    Depends "depends",
    Differs "differs",
    Runtime "runtime",
    Unsupported "unsupported",
    Profile "profile",
}

impl Rule {
    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|rule| rule.name() == name)
    }

    /// Whether large values are what breaks the rule.
    pub fn is_of_magnitude(self) -> bool {
        matches!(self, Self::IntOverflow | Self::NonFinite | Self::Range)
    }

    /// Whether a run that breaks the rule ends there, so that the analysis goes on with the runs that passed.
    pub fn stops_a_run(self) -> bool {
        matches!(self, Self::Shape | Self::Index | Self::DivZero | Self::Runtime)
    }
}

/// Ordered from best to worst.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Debug)]
pub enum Status {
    Proved,
    Unknown,
    Violated,
}

impl Status {
    pub fn name(self) -> &'static str {
        match self {
            Self::Proved => "proved",
            Self::Unknown => "unknown",
            Self::Violated => "violated",
        }
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(self.name())
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(self.name())
    }
}
