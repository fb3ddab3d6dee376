//! What an analysis found. Every output format is printed from this, and decides nothing.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use tensorproof_domains::size::Size;

use crate::contract::Stated;
use crate::graph::Origin;
pub use crate::restriction::Restriction;
pub use crate::source::Site;
use crate::{Array, DType, Place, Rule, Scalar, Source, Status};

#[derive(Clone, Default, Debug)]
pub struct Report {
    pub path: PathBuf,
    /// Every obligation but the waived ones, counted by rule.
    pub summary: BTreeMap<Rule, Counts>,
    /// The obligations that are not proved, causes first.
    pub findings: Vec<Finding>,
    pub waived: Vec<Waived>,
    /// NaNs, infinities and wrapped casts that provably change no output.
    pub harmless: Vec<Harmless>,
    /// What is worth knowing but does not change the verdict.
    pub notes: Vec<Note>,
    pub assumptions: Vec<String>,
    pub timed_out: bool,
    pub model: Option<ModelFacts>,
    /// Where the model was held against another.
    pub comparison: Option<Comparison>,
    /// Where `guard` wrote the model, or tried to.
    pub guarding: Option<Guarding>,
    /// For C and Horn clauses.
    pub program: Option<ProgramFacts>,
    /// What is wrong with the contract but does not stop the check, such as a waiver that matches nothing.
    pub warnings: Vec<Note>,
    pub audit: Audit,
    pub baseline: Option<Baseline>,
}

impl Report {
    pub fn verdict(&self) -> Status {
        self.findings.iter().map(|finding| finding.status).max().unwrap_or(Status::Proved)
    }

    /// What the exit status tells: the verdict, but without the findings that the baseline already has.
    pub fn outcome(&self) -> Status {
        let fresh = self.findings.iter().filter(|finding| !finding.is_known());
        fresh.map(|finding| finding.status).max().unwrap_or(Status::Proved)
    }

    /// Counts obligations that have no finding of their own.
    pub fn count(&mut self, rule: Rule, status: Status, obligations: usize) {
        if obligations == 0 {
            return;
        }
        let counts = self.summary.entry(rule).or_default();
        *match status {
            Status::Proved => &mut counts.proved,
            Status::Unknown => &mut counts.unknown,
            Status::Violated => &mut counts.violated,
        } += obligations;
    }

    /// Records and counts an obligation that is not proved.
    pub fn add(&mut self, finding: Finding) {
        self.count(finding.rule, finding.status, 1);
        self.findings.push(finding);
    }
}

/// What it takes to reproduce a report.
#[derive(Clone, Default, Debug)]
pub struct Audit {
    /// The words of the command line that make up the contract: `--contract`, `--dim` and `--range`.
    pub contract_options: Vec<String>,
    /// The other words that affect the result.
    pub analysis_options: Vec<String>,
    /// Empty for the formats that do not print them.
    pub files: Vec<Digest>,
    /// The entries of the contract that come from the model's folder.
    pub stated: Vec<Stated>,
}

#[derive(Clone, Debug)]
pub struct Digest {
    /// What the file is to the check, such as "model" or "contract".
    pub kind: &'static str,
    pub path: PathBuf,
    pub sha256: String,
}

/// The earlier report that the findings were compared with.
#[derive(Clone, Debug)]
pub struct Baseline {
    pub path: PathBuf,
    /// How many of its findings are gone.
    pub fixed: usize,
}

/// How a finding compares with the baseline.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Change {
    New,
    Worse,
    Known,
}

impl Change {
    pub fn name(self) -> &'static str {
        match self {
            Self::New => "new",
            Self::Worse => "worse",
            Self::Known => "known",
        }
    }
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Debug)]
pub struct Counts {
    pub proved: usize,
    pub violated: usize,
    pub unknown: usize,
}

#[derive(Clone, Debug)]
pub struct Finding {
    pub rule: Rule,
    pub status: Status,
    pub site: Site,
    /// One line that says what goes wrong.
    pub message: String,
    /// The condition that must hold, the values that break it, how far a proof got: a sentence each.
    pub details: Vec<String>,
    /// From the root cause down to, but without, the site.
    pub causes: Vec<Note>,
    /// In the syntax of contracts, or of ACSL for C.
    pub safe_when: Option<String>,
    /// In C, the function that `safe_when` is a precondition of, which may be a caller of the site's.
    pub safe_when_of: Option<Place>,
    /// The changes to the contract that make `safe_when` true.
    pub restrictions: Vec<Restriction>,
    pub repair: Option<String>,
    /// The entry of the contract that admits the failing runs, or makes the broken promise.
    pub contract_place: Option<Place>,
    pub witness: Option<Witness>,
    /// `None` without a baseline.
    pub change: Option<Change>,
    pub origin: Option<Arc<Origin>>,
    /// Whether it is proved for inputs of any ordinary magnitude, and open only because the contract gives them no range.
    pub needs_huge_input: bool,
}

impl Finding {
    pub fn new(rule: Rule, status: Status, site: Site, message: impl Into<String>) -> Self {
        Self {
            rule,
            status,
            site,
            message: message.into(),
            details: Vec::new(),
            causes: Vec::new(),
            safe_when: None,
            safe_when_of: None,
            restrictions: Vec::new(),
            repair: None,
            contract_place: None,
            witness: None,
            change: None,
            origin: None,
            needs_huge_input: false,
        }
    }

    pub fn is_known(&self) -> bool {
        self.change == Some(Change::Known)
    }
}

/// A run that was executed and broke the obligation.
#[derive(Clone, Default, Debug)]
pub struct Witness {
    /// In words, such as "sequence = 513" or "n = 2, x = {0, 1}".
    pub description: String,
    /// A model's inputs, by name.
    pub inputs: Vec<(String, Array)>,
    /// The inputs of the second run, for a claim about two.
    pub other_inputs: Vec<(String, Array)>,
    /// What the run gave for the tensors that a broken property names.
    pub outputs: Vec<(String, Array)>,
    /// The steps of a C or Horn run.
    pub trace: Vec<String>,
    /// For C, a `main` that makes the same call.
    pub program: Option<String>,
    /// Where the witness was saved, if it was.
    pub path: Option<PathBuf>,
    pub other_path: Option<PathBuf>,
}

#[derive(Clone, Debug)]
pub struct Waived {
    pub finding: Finding,
    pub reason: String,
}

#[derive(Clone, Debug)]
pub struct Harmless {
    pub rule: Rule,
    pub site: Site,
    pub message: String,
}

#[derive(Clone, PartialEq, Eq, Debug)]
pub struct Note {
    pub site: Site,
    pub message: String,
}

#[derive(Clone, Default, Debug)]
pub struct ModelFacts {
    /// Every tensor of the top-level graph: inputs, then weights and results in the file's order.
    pub tensors: Vec<TensorFacts>,
    /// The nodes of the top-level graph, in the order in which they run.
    pub layers: Vec<Layer>,
    pub memory: Option<MemoryPlan>,
    /// The contract that was checked, entry by entry, without the entries that restrict nothing.
    pub contract: Vec<Restriction>,
    /// What must be added to the contract for the model to be proved, where that was worked out.
    pub envelope: Option<Envelope>,
    /// The type that `--precision` converted the model to.
    pub precision: Option<DType>,
}

#[derive(Clone, Default, Debug)]
pub struct Envelope {
    pub limits: Vec<Limit>,
    /// Why some findings stay under any contract that was tried. Empty when the limits prove the model.
    pub obstacles: Vec<Note>,
    /// The contract with the limits written into it, in TOML.
    pub text: Option<String>,
}

#[derive(Clone, Debug)]
pub struct Limit {
    pub restriction: Restriction,
    /// The nodes that force it.
    pub nodes: Vec<String>,
    /// Whether one step further is known to fail.
    pub exact: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Role {
    Input,
    Weight,
    Intermediate,
    Output,
}

#[derive(Clone, Debug)]
pub struct TensorFacts {
    pub name: String,
    pub role: Role,
    pub dtype: Option<DType>,
    /// A dim of which nothing is known is a lost size.
    pub shape: Option<Vec<Size>>,
    /// Covers the values that are not NaN, rounded outward. An end may be infinite.
    pub range: Option<(Scalar, Scalar)>,
    pub may_be_nan: bool,
    /// The distance from the same graph in real numbers.
    pub error: Option<f64>,
    /// The longest chain of nodes from an input, or `None` for a tensor that depends on no input.
    pub depth: Option<usize>,
    /// Where a model in text defines it.
    pub span: Option<crate::Span>,
}

#[derive(Clone, Default, Debug)]
pub struct Layer {
    pub node: String,
    pub operator: String,
    pub inputs: Vec<String>,
    pub outputs: Vec<String>,
    /// The worst status of each rule that applies.
    pub obligations: Vec<(Rule, Status)>,
    /// The invariants inferred for its loop nests.
    pub invariants: Arc<[String]>,
    pub rounding: Option<LayerRounding>,
}

#[derive(Clone, Copy, Debug)]
pub struct LayerRounding {
    /// The error that the node adds when its operands are exact.
    pub local: f64,
    /// How much of the outputs' error bound comes from this node, where that is known.
    pub contribution: Option<f64>,
    /// Whether it subtracts nearly equal numbers, so that the errors of its operands dominate its result.
    pub cancels: bool,
}

#[derive(Clone, Default, Debug)]
pub struct MemoryPlan {
    pub arena_bytes: u64,
    pub buffers: Vec<Buffer>,
}

#[derive(Clone, PartialEq, Eq, Debug)]
pub struct Buffer {
    pub tensor: String,
    pub offset: u64,
    pub bytes: u64,
    /// The positions of the nodes that write it and that last read it.
    pub born: usize,
    pub dies: usize,
}

#[derive(Clone, Default, Debug)]
pub struct Comparison {
    pub original: PathBuf,
    /// Relative and absolute.
    pub tolerance: (f64, f64),
    pub outputs: Vec<ComparedOutput>,
    /// How many constants of the proof match only up to rounding, and their largest relative difference.
    pub rounded_constants: usize,
    pub rounding: f64,
    /// The largest first.
    pub added_errors: Vec<AddedError>,
}

#[derive(Clone, Debug)]
pub struct ComparedOutput {
    pub name: String,
    pub status: Status,
    /// Of one that is not proved: the largest difference in any run that was tried, and in any run at all.
    pub largest_seen: Option<f64>,
    pub bound: Option<f64>,
}

/// What a node adds to the distance from the original on one ordinary input, as a share of the tensor's length.
#[derive(Clone, Debug)]
pub struct AddedError {
    pub node: String,
    pub operator: String,
    pub tensor: String,
    pub added: f64,
    /// With what the node inherits.
    pub total: f64,
}

#[derive(Clone, Default, Debug)]
pub struct Guarding {
    pub original: PathBuf,
    pub guards: Vec<Guard>,
    pub comparison: Option<Comparison>,
    /// Why no model was written.
    pub refusal: Option<String>,
}

#[derive(Clone, Debug)]
pub struct Guard {
    /// Such as "clipped `x` to [-1e20, 1e20]".
    pub what: String,
    pub why: String,
}

#[derive(Clone, Default, Debug)]
pub struct ProgramFacts {
    /// The texts that were checked, without built-in headers.
    pub sources: Vec<Source>,
    pub invariants: Vec<Invariant>,
    pub solver_calls: usize,
    /// In C, those that were checked.
    pub functions: Vec<FunctionVerdict>,
}

#[derive(Clone, Debug)]
pub struct FunctionVerdict {
    pub name: String,
    pub place: Place,
    pub verdict: Status,
}

#[derive(Clone, Debug)]
pub struct Invariant {
    /// The loop, in C.
    pub place: Option<Place>,
    /// The predicate, in Horn clauses.
    pub predicate: Option<String>,
    /// ACSL for a loop; an SMT-LIB `define-fun` for a predicate.
    pub formula: String,
}
