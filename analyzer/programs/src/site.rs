//! The obligations of C, which the prover and the interpreter name alike.

use tensorproof_c_ir::{Expr, ExprKind, Loc, Origin, Unit};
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
    Stack,
    /// That a string ends inside its buffer.
    Text,
    Alignment,
    Callee,
    Free,
    Unset,
    UnsetInput,
    NoResult,
    Overflow,
    /// That compared pointers are near enough for no address to wrap around.
    Wrap,
    Conversion,
    Shift,
    Division,
    Overlap,
    Restrict,
    Types,
    Sequence,
    /// What a function of the library asks of its arguments.
    Argument,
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
    /// Of one whose end was not reached within the limits on a symbolic run.
    TooLarge,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Debug)]
pub enum Role {
    Requires,
    Ensures,
    Assertion,
    /// One that an included file states, which counts only once it is proved.
    Lemma,
    InvariantOnEntry,
    InvariantKept,
}

/// The variables of the calls that are running may take this much together: the default of Linux and macOS.
pub const STACK_BYTES: i128 = 8 << 20;

impl Site {
    pub fn new(loc: Loc, check: Check) -> Self {
        Self { loc, check }
    }

    /// What goes wrong inside the library is put down to the latest of the calls that is outside it.
    pub fn outside_library(self, unit: &Unit, calls: &[Loc]) -> Self {
        let is_library = |loc: Loc| unit.origin(loc) == Origin::Library;
        match calls.iter().rfind(|call| !is_library(**call)).filter(|_| is_library(self.loc)) {
            Some(call) if self.check == Check::Unreachable => Self::new(*call, Check::Argument),
            Some(call) => Self::new(*call, self.check),
            None => self,
        }
    }

    /// Whether a function that is proved on its own can still fail it in a call that keeps to its precondition.
    pub fn depends_on_caller(&self) -> bool {
        matches!(self.rule(), Rule::Uninit | Rule::Unsupported)
            || matches!(self.check, Check::Frame(_) | Check::LoopFrame | Check::Stack)
    }

    /// Whether a run can show that it fails.
    pub fn is_runnable(&self) -> bool {
        use Check::{LoopFrame, Sequence, Types, UnsetInput};
        self.rule() != Rule::Unsupported && !matches!(self.check, LoopFrame | Sequence | Types | UnsetInput)
    }

    /// A precondition is owed by the call; any other clause stands for itself.
    pub fn of_clause(reader: &Reader, role: Role, conjunct: &Expr, call: Option<Loc>) -> Self {
        let rule = match conjunct.kind {
            ExprKind::Valid { .. } => Rule::Bounds,
            ExprKind::Separated(_) => Rule::Alias,
            _ if reader.traits(conjunct).initializes => Rule::Uninit,
            _ if reader.traits(conjunct).classifies => Rule::NonFinite,
            _ => Rule::Assert,
        };
        Self::new(call.unwrap_or(conjunct.loc), Check::Clause(role, rule, conjunct.loc))
    }

    pub fn rule(&self) -> Rule {
        match self.check {
            Check::Read | Check::Write | Check::Index | Check::Length | Check::Free => Rule::Bounds,
            Check::Stack | Check::Text | Check::Alignment | Check::Callee => Rule::Bounds,
            Check::Unset | Check::UnsetInput | Check::NoResult => Rule::Uninit,
            Check::Argument => Rule::Assert,
            Check::Overflow | Check::Wrap | Check::Conversion | Check::Shift => Rule::IntOverflow,
            Check::Division => Rule::DivZero,
            Check::Overlap | Check::Restrict | Check::Types | Check::Sequence => Rule::Alias,
            Check::Frame(_) | Check::Assertion | Check::Unreachable | Check::Variant | Check::LoopFrame => Rule::Assert,
            Check::Clause(_, rule, _) => rule,
            Check::Unsupported(_) | Check::Unfinished | Check::TooLarge => Rule::Unsupported,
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
            Check::Stack => {
                format!("`{text}` {} in a stack of {} MiB", say("does not fit", "may not fit"), STACK_BYTES >> 20)
            }
            Check::Text => {
                format!("`{text}` {} a string that does not end inside a live buffer", say("reads", "may read"))
            }
            Check::Alignment => format!("`{text}` {is} misaligned for its type"),
            Check::Callee => format!("`{text}` {} a null pointer", say("calls", "may call")),
            Check::UnsetInput => format!("`{text}` may be given memory to read that is not yet written"),
            Check::Types => format!("`{text}` may be given the same memory as objects of two types"),
            Check::Sequence => format!("`{text}` may change an object and use it again with no sequence point between"),
            Check::Argument => format!("`{text}` {is} given an argument that it does not allow"),
            Check::Free => format!("`{text}` {} what is not a live block from `malloc`", say("frees", "may free")),
            Check::Unset => format!("`{text}` {is} read before it is written"),
            Check::NoResult => format!("`{text}` {} without a result", say("ends", "may end")),
            Check::Overflow => format!("`{text}` {}", say("overflows", "may overflow")),
            Check::Wrap => format!("an address in `{text}` {} around", say("wraps", "may wrap")),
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
            Check::Clause(Role::Lemma, ..) => format!("the lemma `{text}` {fails}"),
            Check::Clause(Role::InvariantOnEntry, ..) => format!("the invariant `{text}` {fails} on entry to its loop"),
            Check::Clause(Role::InvariantKept, ..) => format!("the invariant `{text}` {fails} after an iteration"),
            Check::Variant => format!("the variant `{text}` {is} negative, or no smaller after an iteration"),
            Check::LoopFrame => format!("the loop {} what `{text}` does not list", say("changes", "may change")),
            Check::Unsupported(what) => format!("{what} is not supported"),
            Check::Unfinished => format!("the time ran out before `{text}` was checked"),
            Check::TooLarge => {
                format!("`{text}` is too large to prove, with the calls that are followed into their bodies")
            }
        }
    }

    pub fn repair(&self) -> Option<&'static str> {
        Some(match self.check {
            Check::Read | Check::Write => {
                "correct the index, test the pointer, or require `\\valid` of the whole range"
            }
            Check::Unset => {
                "write it on every path first, give it an initial value, or have a callee ensure `\\initialized`"
            }
            Check::UnsetInput => "write it first, or say with `\\initialized` what the callee reads",
            Check::Stack => "bound its length with `requires`, or take it from `malloc`",
            Check::Text => "end it with a zero, or require `valid_read_string` of it",
            Check::Alignment => "declare the buffer with `_Alignas`, or copy the bytes with `memcpy`",
            Check::Sequence => "make the assignment a statement of its own",
            Check::Overflow => "bound the operands with `requires`, or compute in a wider type",
            Check::Wrap => "compare the offset with the length that is left, before adding it to the pointer",
            Check::Conversion => "clamp the value first, or bound it with `requires`",
            Check::Division => "test the divisor, or require that it is not zero",
            Check::Overlap => "use `memmove`, or require `\\separated`",
            Check::Frame(_) => "add the range to `assigns`, or correct the index",
            Check::TooLarge => "give its callees contracts with `assigns`, so that each is proved on its own",
            _ => return None,
        })
    }
}
