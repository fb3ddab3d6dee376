//! Passes over weights. They read the file's bytes in place, on all threads, and split their work in
//! a way that does not depend on the number of threads.

mod extremes;
mod identity;
mod kernel;
mod pass;
mod product;
mod source;

pub use extremes::{Window, extremes};
pub use identity::SameArray;
pub use product::{Question, Totals};
pub use source::{Read, Source, Term};

/// The number of weights that are worth a task of their own.
const TASK: usize = 1 << 16;
