//! Reads Horn clauses and VNN-LIB properties.
