//! The sorts of terms.

mod data;

use std::sync::Arc;

pub use data::{Constructor, Datatype, Declaration, Field};

#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord, Debug)]
pub enum Sort {
    Bool,
    Int,
    Real,
    /// The index, then the element.
    Array(Arc<(Sort, Sort)>),
    BitVector(u32),
    Data(Datatype),
}

impl Sort {
    pub fn array(index: Sort, element: Sort) -> Self {
        Self::Array(Arc::new((index, element)))
    }

    /// An array's index and element.
    pub fn parts(&self) -> Option<(&Sort, &Sort)> {
        if let Self::Array(parts) = self { Some((&parts.0, &parts.1)) } else { None }
    }

    pub fn is_array(&self) -> bool {
        self.parts().is_some()
    }

    pub fn width(&self) -> Option<u32> {
        if let Self::BitVector(width) = self { Some(*width) } else { None }
    }

    pub fn as_datatype(&self) -> Option<&Datatype> {
        if let Self::Data(datatype) = self { Some(datatype) } else { None }
    }

    /// Adds the data types that the sort is made of, each after those that its family needs.
    pub fn collect_datatypes(&self, found: &mut Vec<Datatype>) {
        match self {
            Self::Array(parts) => [&parts.0, &parts.1].into_iter().for_each(|part| part.collect_datatypes(found)),
            Self::Data(datatype) if !found.contains(datatype) => {
                let family: Vec<_> = datatype.family().collect();
                let fields = family.iter().flat_map(Datatype::constructors).flat_map(|made| made.fields());
                let is_foreign = |field: &Sort| field.as_datatype().is_none_or(|inner| !family.contains(inner));
                fields.filter(is_foreign).for_each(|field| field.collect_datatypes(found));
                found.extend(family);
            }
            _ => {}
        }
    }
}
