//! Finds and checks the invariants of Horn clauses.
