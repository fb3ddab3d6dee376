//! The rules that obligations belong to, and their verdicts.

use std::fmt;

macro_rules! rules {
    ($($rule:ident $name:literal $failure:ident,)*) => {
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

            fn failure(self) -> Failure {
                match self {
                    $(Self::$rule => Failure::$failure,)*
                }
            }
        }
    };
}

rules! {
    Shape "shape" Stop,
    Index "index" Stop,
    Bounds "bounds" Access,
    Alias "alias" Overlap,
    Uninit "uninit" Access,
    IntOverflow "int-overflow" Taint,
    DivZero "div-zero" Stop,
    NonFinite "non-finite" Taint,
    Range "range" Promise,
    Rounding "rounding" Promise,
    Assert "assert" Promise,
    Depends "depends" Promise,
    Differs "differs" Promise,
    Runtime "runtime" Stop,
    Unsupported "unsupported" Form,
    Profile "profile" Form,
}

/// What it is to break a rule. Searches and reports treat a rule by this.
#[derive(PartialEq)]
enum Failure {
    /// The run ends.
    Stop,
    /// The run goes on with a NaN, an infinity or a wrapped integer.
    Taint,
    /// A kernel touches memory that it must not.
    Access,
    /// Two writes go to one place.
    Overlap,
    /// The run is sound, but its result is not what the user stated.
    Promise,
    /// The file is at fault, and no run.
    Form,
}

impl Rule {
    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|rule| rule.name() == name)
    }

    /// Whether large values are what breaks the rule.
    pub fn is_of_magnitude(self) -> bool {
        self.taints() || self == Self::Range
    }

    /// Whether a run that breaks the rule ends there, so that the analysis goes on with the runs that passed.
    pub fn stops_a_run(self) -> bool {
        self.failure() == Failure::Stop
    }

    /// Whether a run goes on with a bad value after breaking the rule, so that what follows is in doubt too.
    pub fn taints(self) -> bool {
        self.failure() == Failure::Taint
    }

    /// Whether it is about loads and stores, which for a model are those of its loop nests.
    pub fn is_of_accesses(self) -> bool {
        self.failure() == Failure::Access
    }

    pub fn is_promise(self) -> bool {
        self.failure() == Failure::Promise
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
