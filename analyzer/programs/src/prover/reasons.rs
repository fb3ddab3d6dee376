//! What a derived formula depends on.

use std::rc::Rc;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Debug)]
pub enum Reason {
    /// A hypothesis that whoever asked wants to hear of.
    Tag(usize),
    /// The case chosen at this depth of the search.
    Case(usize),
    /// The sign chosen at this depth of [`super::resolution`], which these never leave.
    Sign(usize),
}

/// A sorted set.
#[derive(Clone, Default)]
pub struct Reasons(Option<Rc<[Reason]>>);

impl Reasons {
    pub fn all(&self) -> &[Reason] {
        self.0.as_deref().unwrap_or_default()
    }

    pub fn tags(&self) -> impl Iterator<Item = usize> {
        self.all().iter().filter_map(|reason| if let Reason::Tag(tag) = reason { Some(*tag) } else { None })
    }

    pub fn contains(&self, reason: Reason) -> bool {
        self.all().binary_search(&reason).is_ok()
    }

    pub fn union(&self, other: &Self) -> Self {
        match (self.all(), other.all()) {
            ([], _) => other.clone(),
            (_, added) if added.iter().all(|reason| self.contains(*reason)) => self.clone(),
            (known, added) => known.iter().chain(added).copied().collect(),
        }
    }

    pub fn without(&self, reason: Reason) -> Self {
        self.all().iter().copied().filter(|other| *other != reason).collect()
    }
}

impl FromIterator<Reason> for Reasons {
    fn from_iter<I: IntoIterator<Item = Reason>>(reasons: I) -> Self {
        let mut reasons: Vec<Reason> = reasons.into_iter().collect();
        reasons.sort_unstable();
        reasons.dedup();
        Self((!reasons.is_empty()).then(|| reasons.into()))
    }
}
