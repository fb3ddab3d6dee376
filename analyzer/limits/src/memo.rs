//! Results of pure functions, kept so that a later analysis need not compute them again.

use std::hash::Hash;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::{fmt, mem};

use rustc_hash::FxHashMap;

/// Holds what was used lately, up to about twice its capacity. A key must say all that its value depends on.
pub struct Memo<K, V> {
    capacity: usize,
    generations: Mutex<Generations<K, V>>,
}

struct Generations<K, V> {
    young: FxHashMap<K, (V, usize)>,
    young_weight: usize,
    old: FxHashMap<K, (V, usize)>,
}

impl<K: Eq + Hash, V: Clone> Memo<K, V> {
    /// The capacity is in the unit of the weights given to [`Self::insert`].
    pub fn new(capacity: usize) -> Self {
        let generations = Generations { young: FxHashMap::default(), young_weight: 0, old: FxHashMap::default() };
        Self { capacity, generations: Mutex::new(generations) }
    }

    pub fn get(&self, key: &K) -> Option<V> {
        let mut generations = self.lock();
        if let Some((value, _)) = generations.young.get(key) {
            return Some(value.clone());
        }
        let (key, (value, weight)) = generations.old.remove_entry(key)?;
        generations.insert(key, value.clone(), weight, self.capacity);
        Some(value)
    }

    pub fn insert(&self, key: K, value: V, weight: usize) {
        self.lock().insert(key, value, weight, self.capacity);
    }

    fn lock(&self) -> MutexGuard<'_, Generations<K, V>> {
        self.generations.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<K: Eq + Hash, V> Generations<K, V> {
    fn insert(&mut self, key: K, value: V, weight: usize, capacity: usize) {
        if self.young_weight + weight > capacity {
            (self.old, self.young_weight) = (mem::take(&mut self.young), 0);
        }
        self.young_weight += weight;
        self.young.insert(key, (value, weight));
    }
}

impl<K, V> fmt::Debug for Memo<K, V> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Memo").field("capacity", &self.capacity).finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keeps_what_is_used_and_drops_the_rest() {
        let memo = Memo::new(4);
        memo.insert(0, "used", 1);
        memo.insert(1, "unused", 1);
        for key in 2..20 {
            memo.insert(key, "filler", 1);
            assert_eq!(memo.get(&0), Some("used"));
        }
        assert_eq!((memo.get(&1), memo.get(&19)), (None, Some("filler")));
    }
}
