//! The truth of a predicate's atoms at one point.

/// One bit for each atom, at one state and one choice of cells.
#[derive(Clone, PartialEq, Eq, Hash, Debug)]
pub(super) struct Row {
    pub truth: Vec<u64>,
    /// Where this is clear, the row says nothing.
    pub known: Vec<u64>,
}

/// Atoms, each with the truth value that it is to have. A lemma says that a cube never holds.
pub(super) type Cube = Vec<(usize, bool)>;

impl Row {
    pub fn blank(atoms: usize) -> Self {
        Self { truth: vec![0; atoms.div_ceil(64)], known: vec![0; atoms.div_ceil(64)] }
    }

    pub fn set(&mut self, atom: usize, truth: bool) {
        self.known[atom / 64] |= 1 << (atom % 64);
        self.truth[atom / 64] |= u64::from(truth) << (atom % 64);
    }

    pub fn get(&self, atom: usize) -> Option<bool> {
        (self.known[atom / 64] >> (atom % 64) & 1 == 1).then(|| self.truth[atom / 64] >> (atom % 64) & 1 == 1)
    }

    pub fn matches(&self, cube: &Cube) -> bool {
        cube.iter().all(|&(atom, truth)| self.get(atom) == Some(truth))
    }

    pub fn only(&self, keep: impl Fn(usize) -> bool) -> Self {
        let mut row = Self::blank(64 * self.known.len());
        let known = (0..64 * self.known.len()).filter_map(|atom| Some((atom, self.get(atom)?)));
        known.filter(|&(atom, _)| keep(atom)).for_each(|(atom, truth)| row.set(atom, truth));
        row
    }
}
