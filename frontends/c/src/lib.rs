//! Reads C with ACSL annotations.
