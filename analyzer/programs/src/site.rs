//! The obligations of C, which the prover and the interpreter name alike.

use tensorproof_c_ir::{Expr, ExprKind, Loc, Unit};
use tensorproof_ir::Rule;

use crate::reading::Reader;

#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord, Debug)]
pub struct Site {
    pub loc: Loc,
    pub check: Check,
}

#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord, Debug)]
pub enum Check {
    Read,
    Write,
    Index,
    Length,
    Free,
    Unset,
    NoResult,
    Overflow,
    Conversion,
    Shift,
    Division,
    Overlap,
    Restrict,
    /// With the place of the `assigns` clause.
    Frame(Loc),
    Assertion,
    Unreachable,
    /// One conjunct of an annotation, at the place given.
    Clause(Role, Rule, Loc),
    Variant,
    LoopFrame,
    Unsupported(String),
    /// Of a function whose end was not reached in time.
    Unfinished,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Debug)]
pub enum Role {
    Requires,
    Ensures,
    Assertion,
    InvariantOnEntry,
    InvariantKept,
}

impl Site {
    pub fn new(loc: Loc, check: Check) -> Self {
        Self { loc, check }
    }

    /// A precondition is owed by the call; any other clause stands for itself.
    pub fn of_clause(reader: &Reader, role: Role, conjunct: &Expr, call: Option<Loc>) -> Self {
        let rule = match conjunct.kind {
            ExprKind::Valid { .. } => Rule::Bounds,
            ExprKind::Separated(_) => Rule::Alias,
            ExprKind::Initialized(_) => Rule::Uninit,
            _ if reader.traits(conjunct).classifies => Rule::NonFinite,
            _ => Rule::Assert,
        };
        Self::new(call.unwrap_or(conjunct.loc), Check::Clause(role, rule, conjunct.loc))
    }

    pub fn rule(&self) -> Rule {
        match self.check {
            Check::Read | Check::Write | Check::Index | Check::Length | Check::Free => Rule::Bounds,
            Check::Unset | Check::NoResult => Rule::Uninit,
            Check::Overflow | Check::Conversion | Check::Shift => Rule::IntOverflow,
            Check::Division => Rule::DivZero,
            Check::Overlap | Check::Restrict => Rule::Alias,
            Check::Frame(_) | Check::Assertion | Check::Unreachable | Check::Variant | Check::LoopFrame => Rule::Assert,
            Check::Clause(_, rule, _) => rule,
            Check::Unsupported(_) | Check::Unfinished => Rule::Unsupported,
        }
    }

    /// The clause that the obligation comes from, where that stands elsewhere.
    pub fn clause(&self) -> Option<Loc> {
        match self.check {
            Check::Frame(loc) | Check::Clause(_, _, loc) => (loc != self.loc).then_some(loc),
            _ => None,
        }
    }

    pub fn message(&self, unit: &Unit, is_certain: bool) -> String {
        let text = unit.excerpt(self.loc);
        let say = |certain: &str, possible: &str| if is_certain { certain } else { possible }.to_owned();
        let (is, fails) = (say("is", "may be"), say("fails", "may fail"));
        match &self.check {
            Check::Read => format!("`{text}` {} outside a live buffer", say("reads", "may read")),
            Check::Write => format!("`{text}` {} outside a live, writable buffer", say("writes", "may write")),
            Check::Index => format!("the index of `{text}` {is} outside its array"),
            Check::Length => format!("the length of the array `{text}` {is} less than 1"),
            Check::Free => format!("`{text}` {} what is not a live block from `malloc`", say("frees", "may free")),
            Check::Unset => format!("`{text}` {is} read before it is written"),
            Check::NoResult => format!("`{text}` {} without a result", say("ends", "may end")),
            Check::Overflow => format!("`{text}` {}", say("overflows", "may overflow")),
            Check::Conversion => format!("the value of `{text}` {is} outside the type that it is converted to"),
            Check::Shift => format!("an operand of the shift `{text}` {is} negative or too large"),
            Check::Division => format!("`{text}` {} by zero", say("divides", "may divide")),
            Check::Overlap => format!("the buffers of `{text}` {}", say("overlap", "may overlap")),
            Check::Restrict => format!("`{text}` {} overlapping buffers as `restrict`", say("passes", "may pass")),
            Check::Frame(_) => format!("`{text}` {} what `assigns` does not list", say("writes", "may write")),
            Check::Assertion => format!("`{text}` {fails}"),
            Check::Unreachable => format!("`{text}` {is} reached"),
            Check::Clause(Role::Requires, _, clause) => {
                format!("`{text}` {} the precondition `{}`", say("breaks", "may break"), unit.excerpt(*clause))
            }
            Check::Clause(Role::Ensures, ..) => format!("the postcondition `{text}` {fails}"),
            Check::Clause(Role::Assertion, ..) => format!("the assertion `{text}` {fails}"),
            Check::Clause(Role::InvariantOnEntry, ..) => format!("the invariant `{text}` {fails} on entry to its loop"),
            Check::Clause(Role::InvariantKept, ..) => format!("the invariant `{text}` {fails} after an iteration"),
            Check::Variant => format!("the variant `{text}` {is} negative, or no smaller after an iteration"),
            Check::LoopFrame => format!("the loop {} what `{text}` does not list", say("changes", "may change")),
            Check::Unsupported(what) => format!("{what} is not supported"),
            Check::Unfinished => format!("the time ran out before `{text}` was checked"),
        }
    }

    pub fn repair(&self) -> Option<&'static str> {
        Some(match self.check {
            Check::Read | Check::Write => {
                "correct the index, test the pointer, or require `\\valid` of the whole range"
            }
            Check::Unset => "write it on every path first, or give it an initial value",
            Check::Overflow => "bound the operands with `requires`, or compute in a wider type",
            Check::Conversion => "clamp the value first, or bound it with `requires`",
            Check::Division => "test the divisor, or require that it is not zero",
            Check::Overlap => "use `memmove`, or require `\\separated`",
            Check::Frame(_) => "add the range to `assigns`, or correct the index",
            _ => return None,
        })
    }
}
