//! An atom that a lemma may use, and where it came from.

use super::atom::Atom;

#[derive(Clone, Debug)]
pub(crate) struct Candidate {
    pub atom: Atom,
    /// A bit for each `Origin` that suggested it.
    pub(super) origins: u16,
    /// The fewest rewritings that lead to it from the program's text.
    pub steps: usize,
    /// Whether it was only ever suggested as one half of an equation.
    pub is_half: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub(crate) enum Origin {
    Query,
    Guard,
    /// What a parameter holds when its loop starts.
    Start,
    Assignment,
    /// Where an access is, compared with a cell.
    Index,
    /// An equation that all samples satisfy.
    Equation,
    /// A bound that the samples touch.
    Extreme,
    Sign,
    Order,
    Residue,
    /// The larger templates, which only a wide language has.
    Remote,
}

impl Candidate {
    pub fn comes_from(&self, origin: Origin) -> bool {
        self.origins >> origin as u16 & 1 == 1
    }
}
