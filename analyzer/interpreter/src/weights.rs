//! Keeps a model's weights in the form that matrix products need, for those who run it many times.

use std::sync::OnceLock;

use rustc_hash::FxHashMap;
use tensorproof_ir::graph::{Constant, Model};
use tensorproof_ir::{Array, DType};

use crate::storage;

/// Each narrow or unaligned initializer, by its address, with its `float32` copy once one has been needed.
#[derive(Default, Debug)]
pub struct Weights(FxHashMap<usize, (Array, OnceLock<Option<Array>>)>);

impl Weights {
    pub fn of(model: &Model) -> Self {
        let entry = |(_, constant): &(String, Constant)| match constant {
            Constant::Dense(array) if array.dtype().widened() == DType::F32 && !is_ready(array) => {
                Some((array.bytes().as_ptr().addr(), (array.clone(), OnceLock::new())))
            }
            _ => None,
        };
        Self(model.graph.initializers.iter().filter_map(entry).collect())
    }

    /// The same elements, as aligned `float32` if they are those of a weight.
    pub(crate) fn prepared(&self, array: &Array) -> Option<Array> {
        let (weight, copy) = self.0.get(&array.bytes().as_ptr().addr())?;
        if (weight.dtype(), weight.len()) != (array.dtype(), array.len()) {
            return None;
        }
        let copy = copy.get_or_init(|| Array::from_vec(DType::F32, vec![weight.len()], storage::singles(weight)));
        copy.as_ref()?.reshaped(array.shape().to_vec())
    }
}

fn is_ready(array: &Array) -> bool {
    array.dtype() == DType::F32 && array.bytes().as_ptr().cast::<f32>().is_aligned()
}
