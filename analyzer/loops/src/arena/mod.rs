//! Places buffers in one block of memory. [`plan`] may guess; only [`check`] says that a layout is safe.

mod check;
mod place;
#[cfg(test)]
mod tests;

pub use check::{Fault, check};

use self::place::Slot;

/// Every offset is a multiple of this, which suits every element type.
pub const ALIGNMENT: u64 = 16;

/// A buffer, which is live from the step that writes it to the last that reads it, both included.
#[derive(Clone, PartialEq, Eq, Debug)]
pub struct Request {
    pub bytes: u64,
    pub born: usize,
    pub dies: usize,
    pub reuse: Reuse,
}

/// Indices are those of earlier requests.
#[derive(Clone, PartialEq, Eq, Debug, Default)]
pub enum Reuse {
    #[default]
    None,
    /// It is the same bytes under another name.
    Renames(usize),
    /// It may be written over any of these that dies as it is born: each element is read before it is overwritten.
    InPlace(Vec<usize>),
}

#[derive(Clone, PartialEq, Eq, Debug)]
pub struct Layout {
    /// One for each request.
    pub offsets: Vec<u64>,
    pub total: u64,
    /// The most bytes that are live at one step, with the same reuse. No layout needs less.
    pub peak: u64,
}

/// `None` if the arena would not fit in 64 bits.
pub fn plan(requests: &[Request]) -> Option<Layout> {
    let (slots, slot_of) = share(requests);
    // With this, no offset can overflow.
    slots.iter().try_fold(0_u64, |sum, slot| sum.checked_add(slot.bytes.checked_next_multiple_of(ALIGNMENT)?))?;
    let places = place::place(&slots);
    let total = place::extent(&slots, &places);
    Some(Layout { offsets: slot_of.iter().map(|&slot| places[slot]).collect(), total, peak: place::peak(&slots) })
}

/// Merges the requests that can have the same bytes into slots, and gives each request's.
fn share(requests: &[Request]) -> (Vec<Slot>, Vec<usize>) {
    // The names of one value, of which the first stands for all.
    let mut names: Vec<Vec<usize>> = vec![Vec::new(); requests.len()];
    let mut first_name = Vec::with_capacity(requests.len());
    let mut dies: Vec<_> = requests.iter().map(|request| request.dies.max(request.born)).collect();
    for (index, request) in requests.iter().enumerate() {
        let first = match request.reuse {
            Reuse::Renames(of) if of < index && requests[of].born <= request.born => first_name[of],
            _ => index,
        };
        first_name.push(first);
        names[first].push(index);
        dies[first] = dies[first].max(dies[index]);
    }
    let (mut slots, mut slot_of) = (Vec::<Slot>::new(), Vec::<usize>::with_capacity(requests.len()));
    let mut overwritten = vec![false; requests.len()];
    let bytes = |first: usize| names[first].iter().map(|&name| requests[name].bytes).max().unwrap_or(0);
    for (index, request) in requests.iter().enumerate() {
        if first_name[index] != index {
            slot_of.push(slot_of[first_name[index]]);
            continue;
        }
        let allowed = if let Reuse::InPlace(allowed) = &request.reuse { &allowed[..] } else { &[] };
        let donor = allowed.iter().filter(|&&of| of < index).map(|&of| first_name[of]).find(|&first| {
            let spared =
                |name: &usize| requests[*name].dies.max(requests[*name].born) < request.born || allowed.contains(name);
            dies[first] == request.born
                && !overwritten[first]
                && bytes(first) == bytes(index)
                && names[first].iter().all(spared)
        });
        if let Some(donor) = donor {
            overwritten[donor] = true;
            slots[slot_of[donor]].dies = dies[index];
            slot_of.push(slot_of[donor]);
        } else {
            slot_of.push(slots.len());
            slots.push(Slot { bytes: bytes(index), born: request.born, dies: dies[index] });
        }
    }
    (slots, slot_of)
}
