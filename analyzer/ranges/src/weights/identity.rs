//! Arrays compared by their address, as keys of a cache.

use std::hash::{Hash, Hasher};

use tensorproof_ir::Array;

/// An array that equals only those that share its bytes. It holds them, so no other can get their address.
#[derive(Clone)]
pub struct SameArray(pub Array);

impl PartialEq for SameArray {
    fn eq(&self, Self(other): &Self) -> bool {
        std::ptr::eq(&self.0.bytes()[..], &other.bytes()[..])
            && self.0.dtype() == other.dtype()
            && self.0.shape() == other.shape()
    }
}

impl Eq for SameArray {}

impl Hash for SameArray {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.bytes().as_ptr().hash(state);
    }
}
