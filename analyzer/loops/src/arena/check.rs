//! Proves a layout safe, sharing nothing with the planner.

use std::collections::BTreeMap;

use super::{Layout, Request, Reuse};

/// Its numbers are indices of requests.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Fault {
    /// It has no offset, or ends beyond the arena.
    Outside(usize),
    /// They share bytes while both are live.
    Overlap(usize, usize),
}

/// Bytes that hold one value, under one or more names.
struct Value {
    names: Vec<usize>,
    start: u64,
    end: u64,
    born: usize,
    dies: usize,
}

pub fn check(requests: &[Request], layout: &Layout) -> Result<(), Fault> {
    let (mut values, mut value_of) = (Vec::<Value>::new(), Vec::<usize>::new());
    for (index, request) in requests.iter().enumerate() {
        let start = *layout.offsets.get(index).ok_or(Fault::Outside(index))?;
        let end = start.checked_add(request.bytes).filter(|&end| end <= layout.total).ok_or(Fault::Outside(index))?;
        let renamed = if let Reuse::Renames(of) = request.reuse { value_of.get(of).copied() } else { None };
        // A rename that lies elsewhere is a copy, and so a value of its own.
        let number = renamed.filter(|&value| values[value].start == start).unwrap_or_else(|| {
            values.push(Value { names: Vec::new(), start, end, born: request.born, dies: request.born });
            values.len() - 1
        });
        let value = &mut values[number];
        value.names.push(index);
        (value.end, value.born) = (value.end.max(end), value.born.min(request.born));
        value.dies = value.dies.max(request.dies).max(request.born);
        value_of.push(number);
    }
    values.retain(|value| value.start < value.end);
    values.sort_by_key(|value| value.born);
    // The last value written at each place. These are disjoint, so those that a new one meets are neighbours.
    let mut memory = BTreeMap::<u64, &Value>::new();
    for new in &values {
        while let Some((_, &old)) = memory.range(..new.end).next_back().filter(|(_, old)| old.end > new.start) {
            if old.dies >= new.born && !may_overwrite(requests, old, new) {
                return Err(Fault::Overlap(old.names[0], new.names[0]));
            }
            memory.remove(&old.start);
        }
        memory.insert(new.start, new);
    }
    Ok(())
}

/// Whether the two coincide, and the step that writes the new value is the last to read the old, element by element.
fn may_overwrite(requests: &[Request], old: &Value, new: &Value) -> bool {
    let Reuse::InPlace(allowed) = &requests[new.names[0]].reuse else { return false };
    let is_done = |name: &usize| requests[*name].dies.max(requests[*name].born) < new.born || allowed.contains(name);
    (old.start, old.end, old.dies) == (new.start, new.end, new.born) && old.names.iter().all(is_done)
}
