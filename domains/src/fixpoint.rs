//! Kleene iteration with delayed widening (Cousot and Cousot, 1977), over any [`Lattice`].

use crate::Lattice;

/// A value that grows until it holds all that it is given: by joins at first, and then by widening, so that it stops.
#[derive(Clone, Debug)]
pub struct Ascent<L> {
    value: L,
    /// How many growths are joins.
    delay: usize,
    growths: usize,
}

impl<L: Lattice> Ascent<L> {
    pub fn new(start: L, delay: usize) -> Self {
        Self { value: start, delay, growths: 0 }
    }

    pub fn value(&self) -> &L {
        &self.value
    }

    pub fn was_widened(&self) -> bool {
        self.growths > self.delay
    }

    /// Takes in what a cycle has reached, and tells whether that was new.
    pub fn include(&mut self, reached: &L) -> bool {
        self.grow(reached, true)
    }

    fn grow(&mut self, reached: &L, is_cyclic: bool) -> bool {
        if reached.leq(&self.value) {
            return false;
        }
        let joined = self.value.join(reached);
        self.growths += usize::from(is_cyclic);
        self.value = if self.was_widened() { self.value.widen(&joined) } else { joined };
        true
    }
}

/// An inequation: the target holds all that a transfer function makes of the sources.
#[derive(Clone, Debug)]
pub struct Edge {
    pub sources: Vec<usize>,
    pub target: usize,
    /// Whether the target has a say in the sources. Every cycle needs such an edge, or the iteration may not end.
    pub is_cyclic: bool,
}

/// Raises the unknowns until every inequation holds. `transfer` takes an edge's position, and `None` gives up.
pub fn solve<L: Lattice>(
    unknowns: &mut [Ascent<L>],
    edges: &[Edge],
    mut transfer: impl FnMut(usize, &[Ascent<L>]) -> Option<L>,
) -> Option<()> {
    let mut is_stale = vec![true; edges.len()];
    // A cycle becomes stable before what follows it is looked at, which then sees one value instead of many.
    while let Some(next) = (0..edges.len()).filter(|edge| is_stale[*edge]).min_by_key(|edge| !edges[*edge].is_cyclic) {
        is_stale[next] = false;
        let Edge { target, is_cyclic, .. } = edges[next];
        let reached = transfer(next, unknowns)?;
        if unknowns[target].grow(&reached, is_cyclic) {
            for (edge, is_stale) in edges.iter().zip(&mut is_stale) {
                *is_stale |= edge.sources.contains(&target);
            }
        }
    }
    Some(())
}

/// An invariant of one loop, narrowed once. `step` gives the states at its head after no trip or one more.
pub fn invariant<L: Lattice>(entry: L, delay: usize, mut step: impl FnMut(&L) -> L) -> L {
    let mut head = Ascent::new(entry, delay);
    loop {
        let reached = step(head.value());
        if !head.include(&reached) {
            return head.value.narrow(&reached);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Interval;

    /// One trip of `while (i < 100) i += 1`.
    fn trip(head: &Interval) -> Interval {
        head.meet(&Interval::at_most(99)) + Interval::point(1)
    }

    #[test]
    fn narrowing_wins_back_the_limit_that_widening_lost() {
        let entry = Interval::point(0);
        assert_eq!(invariant(entry, 1, |head| entry.join(&trip(head))), Interval::new(0, 100));
    }

    #[test]
    fn a_solution_satisfies_every_inequation() {
        let edge = |source, target| Edge { sources: vec![source], target, is_cyclic: source == target };
        let edges = [edge(1, 2), edge(0, 1), edge(1, 1)];
        let nothing = Interval::new(1, 0);
        let mut unknowns = [Interval::point(0), nothing, nothing].map(|start| Ascent::new(start, 2));
        let transfer = |edge: usize, unknowns: &[Ascent<Interval>]| match edge {
            0 => unknowns[1].value().meet(&Interval::at_least(100)),
            1 => *unknowns[0].value(),
            _ => trip(unknowns[1].value()),
        };
        solve(&mut unknowns, &edges, |edge, unknowns| Some(transfer(edge, unknowns))).unwrap();
        for (position, edge) in edges.iter().enumerate() {
            assert!(transfer(position, &unknowns).leq(unknowns[edge.target].value()), "{unknowns:?}");
        }
        assert!(unknowns[1].was_widened() && unknowns[2].value().contains(100) && !unknowns[2].value().contains(99));
    }
}
