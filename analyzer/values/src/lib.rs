//! Bounds the values that stages compute.
