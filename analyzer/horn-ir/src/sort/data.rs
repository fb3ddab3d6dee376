//! Algebraic data types, and their constructors.

use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use super::Sort;

/// One of the types that a command declares together. Within a system, its number tells it from the others.
#[derive(Clone)]
pub struct Datatype {
    family: Arc<Family>,
    position: usize,
}

struct Family {
    first_number: usize,
    members: Vec<Declaration>,
    /// For each member, a constructor that has a finite value.
    bases: Vec<usize>,
    /// For each member, how many constructors its simplest value has.
    sizes: Vec<usize>,
}

/// A type as it is written: its name, and each constructor's name and fields.
pub struct Declaration {
    pub name: String,
    pub constructors: Vec<(String, Vec<(String, Field)>)>,
}

pub enum Field {
    /// The type at this position among those declared together.
    Sibling(usize),
    Other(Sort),
}

#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord, Debug)]
pub struct Constructor {
    pub datatype: Datatype,
    pub position: usize,
}

impl Datatype {
    /// The types, numbered from `first_number` on, or the position of one that has no finite value.
    pub fn declare(first_number: usize, members: Vec<Declaration>) -> Result<Vec<Self>, usize> {
        let (mut bases, mut sizes) = (vec![None; members.len()], vec![0; members.len()]);
        let base = |bases: &[Option<usize>], member: usize| {
            let is_finite = |(_, field): &(String, Field)| !matches!(field, Field::Sibling(n) if bases[*n].is_none());
            members[member].constructors.iter().position(|(_, fields)| fields.iter().all(is_finite))
        };
        while let Some(next) = (0..members.len()).find(|&n| bases[n].is_none() && base(&bases, n).is_some()) {
            bases[next] = base(&bases, next);
            let size = |(_, field): &(String, Field)| match field {
                Field::Sibling(member) => sizes[*member],
                Field::Other(sort) => sort.as_datatype().map_or(1, Self::base_size),
            };
            let fields = bases[next].iter().flat_map(|&base| &members[next].constructors[base].1);
            sizes[next] = fields.map(size).fold(1, usize::saturating_add);
        }
        let bases = bases.iter().enumerate().map(|(member, base)| base.ok_or(member)).collect::<Result<_, _>>()?;
        let family = Arc::new(Family { first_number, members, bases, sizes });
        Ok((0..family.members.len()).map(|position| Self { family: family.clone(), position }).collect())
    }

    pub fn number(&self) -> usize {
        self.family.first_number + self.position
    }

    pub fn name(&self) -> &str {
        &self.family.members[self.position].name
    }

    /// The types that were declared together with this one, and itself.
    pub fn family(&self) -> impl Iterator<Item = Self> {
        (0..self.family.members.len()).map(|position| Self { family: self.family.clone(), position })
    }

    pub fn constructors(&self) -> impl Iterator<Item = Constructor> {
        let count = self.family.members[self.position].constructors.len();
        (0..count).map(|position| Constructor { datatype: self.clone(), position })
    }

    /// A constructor whose fields have values that do not need this type.
    pub fn base(&self) -> Constructor {
        Constructor { datatype: self.clone(), position: self.family.bases[self.position] }
    }

    /// The size of its simplest value.
    pub fn base_size(&self) -> usize {
        self.family.sizes[self.position]
    }

    /// Whether a value of this type can hold one of `other` below its top, outside any array.
    pub fn holds(&self, other: &Self) -> bool {
        let (mut seen, mut pending) = (Vec::new(), vec![self.clone()]);
        while let Some(next) = pending.pop() {
            for field in next.constructors().flat_map(|constructor| constructor.fields()) {
                if let Some(inner) = field.as_datatype().filter(|inner| !seen.contains(*inner)) {
                    seen.push(inner.clone());
                    pending.push(inner.clone());
                }
            }
        }
        seen.contains(other)
    }

    pub fn is_recursive(&self) -> bool {
        self.holds(self)
    }
}

impl Constructor {
    fn declaration(&self) -> &(String, Vec<(String, Field)>) {
        &self.datatype.family.members[self.datatype.position].constructors[self.position]
    }

    pub fn name(&self) -> &str {
        &self.declaration().0
    }

    pub fn field_name(&self, field: usize) -> &str {
        &self.declaration().1[field].0
    }

    pub fn fields(&self) -> Vec<Sort> {
        let sort = |(_, field): &(String, Field)| match field {
            Field::Sibling(position) => Sort::Data(Datatype { position: *position, ..self.datatype.clone() }),
            Field::Other(sort) => sort.clone(),
        };
        self.declaration().1.iter().map(sort).collect()
    }
}

impl PartialEq for Datatype {
    fn eq(&self, other: &Self) -> bool {
        self.number() == other.number()
    }
}

impl Eq for Datatype {}

impl Hash for Datatype {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.number().hash(state);
    }
}

impl Ord for Datatype {
    fn cmp(&self, other: &Self) -> Ordering {
        self.number().cmp(&other.number())
    }
}

impl PartialOrd for Datatype {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl fmt::Debug for Datatype {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())
    }
}
