//! How a command ends.

use tensorproof_ir::{InputError, Status};

/// Ordered from best to worst, so several files end with the greatest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Debug)]
pub enum Exit {
    Verdict(Status),
    BadInput,
    InternalError,
    Interrupted,
}

impl Exit {
    pub const SUCCESS: Self = Self::Verdict(Status::Proved);

    pub fn code(self) -> i32 {
        match self {
            Self::Verdict(Status::Proved) => 0,
            Self::Verdict(Status::Violated) => 1,
            Self::BadInput => 2,
            Self::Verdict(Status::Unknown) => 3,
            Self::InternalError => 70,
            Self::Interrupted => 130,
        }
    }
}

/// Work that gave no result.
pub struct Failure {
    pub error: InputError,
    pub exit: Exit,
}

impl From<InputError> for Failure {
    fn from(error: InputError) -> Self {
        Self { error, exit: Exit::BadInput }
    }
}
