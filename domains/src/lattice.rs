//! The one trait that every domain implements, and the laws that each must keep.

/// An element stands for a set of concrete values, and `leq` implies inclusion of those sets.
pub trait Lattice: Clone {
    fn is_bottom(&self) -> bool;

    fn leq(&self, other: &Self) -> bool;

    /// Holds everything that either holds.
    fn join(&self, other: &Self) -> Self;

    /// Holds everything that both hold.
    fn meet(&self, other: &Self) -> Self;

    /// An upper bound of both, such that repeated widening stops growing after finitely many steps.
    fn widen(&self, next: &Self) -> Self;

    /// For `next` below `self`, an element between them, such that repeated narrowing stops.
    fn narrow(&self, _next: &Self) -> Self {
        self.clone()
    }
}

#[cfg(test)]
pub(crate) mod laws {
    use std::fmt::Debug;

    use fastrand::Rng;

    use super::Lattice;

    /// Checks the order, the bounds, termination of widening, and that no operation loses a concrete value.
    pub(crate) fn check<D: Lattice + Debug, V: Debug>(
        element: impl Fn(&mut Rng) -> D,
        value: impl Fn(&mut Rng) -> V,
        holds: impl Fn(&D, &V) -> bool,
    ) {
        let rng = &mut Rng::with_seed(1);
        let same = |a: &D, b: &D| a.leq(b) && b.leq(a);
        for _ in 0..500 {
            let (a, b, c) = (element(rng), element(rng), element(rng));
            let (join, meet, widened) = (a.join(&b), a.meet(&b), a.widen(&b));
            assert!(a.leq(&a) && same(&a.join(&a), &a) && same(&a.meet(&a), &a), "idempotence: {a:?}");
            assert!(same(&join, &b.join(&a)) && same(&meet, &b.meet(&a)), "commutativity: {a:?} {b:?}");
            assert!(same(&join.join(&c), &a.join(&b.join(&c))), "associativity: {a:?} {b:?} {c:?}");
            assert!(a.leq(&join) && b.leq(&join) && meet.leq(&a) && meet.leq(&b), "bounds: {a:?} {b:?}");
            assert!(meet.leq(&join.join(&c)), "transitivity: {a:?} {b:?} {c:?}");
            assert!(a.leq(&widened) && b.leq(&widened), "widening: {a:?} {b:?}");
            let narrowed = widened.narrow(&join);
            assert!(a.leq(&narrowed) && b.leq(&narrowed) && narrowed.leq(&widened), "narrowing: {a:?} {b:?}");
            for _ in 0..20 {
                let v = value(rng);
                let (in_a, in_b) = (holds(&a, &v), holds(&b, &v));
                assert!(!(in_a || in_b) || holds(&join, &v) && holds(&widened, &v), "join loses {v:?}: {a:?} {b:?}");
                assert!(!(in_a && in_b) || holds(&meet, &v), "meet loses {v:?}: {a:?} {b:?}");
                assert!(!(in_a && a.leq(&b)) || in_b, "leq is wrong for {v:?}: {a:?} {b:?}");
                assert!(!(in_a && a.is_bottom()), "bottom holds {v:?}");
            }
        }
        let (mut chain, mut growths) = (element(rng), 0);
        for _ in 0..2000 {
            let next = chain.widen(&element(rng));
            growths += usize::from(!next.leq(&chain));
            chain = next;
        }
        assert!(growths < 200, "widening keeps growing: {chain:?}");
    }
}
