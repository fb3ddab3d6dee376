//! The analysis of a model under a contract.
