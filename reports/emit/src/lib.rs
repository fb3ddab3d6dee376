//! Prints a model as C with ACSL contracts.
