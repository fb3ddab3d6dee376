//! Lowers stages to loop programs, and proves loop programs by fixpoints.
