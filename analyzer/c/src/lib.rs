//! Proves C functions against their ACSL contracts.
