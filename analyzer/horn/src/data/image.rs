//! The scalars that stand for a datum.
//!
//! They start with the number of its constructor, unless the rest tell it. A type without recursion goes on with the
//! images of every constructor's fields, which are zero but for the datum's own. A recursive type goes on with folds.

use tensorproof_horn_ir::{Constructor, Datatype, Sort, Term};

use super::fold::{Fold, children, is_counter};
use crate::rules::all_equal;

pub(super) type Image = Vec<Term>;

/// The folds that are tracked. The first is the size.
#[derive(Clone, Copy)]
pub(super) struct Layout<'a>(pub &'a [Fold]);

impl Layout<'_> {
    /// The image of a value, in terms of the value.
    pub fn view(self, value: &Term) -> Image {
        let Some(datatype) = value.sort().as_datatype() else { return vec![value.clone()] };
        let number = |rest: Term, made: Constructor| made.made(value).ite(&tag(&made), &rest);
        let mut image =
            Vec::from_iter(has_tag(datatype).then(|| datatype.constructors().skip(1).fold(Term::int(0), number)));
        if datatype.is_recursive() {
            image.extend(self.folds(datatype).map(|fold| fold.of(value)));
            return image;
        }
        for made in datatype.constructors() {
            let parts = made.parts_of(value).into_iter().flat_map(|part| self.view(&part));
            image.extend(parts.map(|part| made.made(value).ite(&part, &Term::zero(part.sort()))));
        }
        image
    }

    pub fn sorts(self, sort: &Sort) -> Vec<Sort> {
        self.view(&Term::variable(0, sort.clone())).iter().map(|part| part.sort().clone()).collect()
    }

    /// The image of what a constructor makes of fields with these images.
    pub fn construct(self, made: &Constructor, fields: &[Image]) -> Image {
        let (datatype, sorts) = (&made.datatype, made.fields());
        let mut image = Vec::from_iter(has_tag(datatype).then(|| tag(made)));
        if datatype.is_recursive() {
            let field = |position: usize, fold: Option<Fold>| {
                let offset = sorts[position].as_datatype().and_then(|inner| {
                    Some(usize::from(has_tag(inner)) + self.folds(inner).position(|known| Some(known) == fold)?)
                });
                fields[position][offset.unwrap_or(0)].clone()
            };
            image.extend(self.folds(datatype).map(|fold| fold.at(made, &field)));
            return image;
        }
        for other in datatype.constructors() {
            let zeros =
                || other.fields().iter().flat_map(|sort| self.sorts(sort)).map(|sort| Term::zero(&sort)).collect();
            image.extend(if other == *made { fields.concat() } else { zeros() });
        }
        image
    }

    /// Whether the constructor made the datum with this image.
    pub fn made(self, made: &Constructor, image: &[Term]) -> Term {
        match made.datatype.constructors().count() {
            1 => Term::bool(true),
            _ if has_tag(&made.datatype) => image[0].equals(&tag(made)),
            _ => Term::int(0).below(&image[0]).equals(&Term::bool(!children(made).is_empty())),
        }
    }

    /// The images of a constructor's fields, within the image of a datum without recursion.
    pub fn fields(self, made: &Constructor, image: &[Term]) -> Vec<Image> {
        let earlier = made.datatype.constructors().take(made.position).flat_map(|other| other.fields());
        let start = usize::from(has_tag(&made.datatype)) + earlier.map(|sort| self.sorts(&sort).len()).sum::<usize>();
        let mut rest = image[start..].iter().cloned();
        made.fields().iter().map(|sort| rest.by_ref().take(self.sorts(sort).len()).collect()).collect()
    }

    /// What every image of the sort satisfies.
    pub fn is_well_formed(self, sort: &Sort, image: &[Term]) -> Term {
        let Some(datatype) = sort.as_datatype() else { return Term::bool(true) };
        let case = |made: Constructor| {
            if !datatype.is_recursive() {
                let fields = self.fields(&made, image);
                let inner =
                    made.fields().into_iter().zip(&fields).map(|(sort, field)| self.is_well_formed(&sort, field));
                Term::and(inner.chain([all_equal(image, &self.construct(&made, &fields))]))
            } else if children(&made).is_empty() {
                all_equal(image, &self.construct(&made, &[]))
            } else {
                Term::and([self.made(&made, image), Term::int(0).below(&image[usize::from(has_tag(datatype))])])
            }
        };
        if is_counter(datatype) { Term::int(0).at_most(&image[0]) } else { Term::or(datatype.constructors().map(case)) }
    }

    fn folds(self, datatype: &Datatype) -> impl Iterator<Item = Fold> {
        self.0.iter().copied().filter(|fold| fold.applies_to(datatype))
    }
}

/// Whether different values of the sort have different images.
pub(super) fn is_exact(sort: &Sort) -> bool {
    sort.as_datatype().is_none_or(|datatype| {
        is_counter(datatype)
            || !datatype.is_recursive() && datatype.constructors().all(|made| made.fields().iter().all(is_exact))
    })
}

fn tag(made: &Constructor) -> Term {
    Term::int(made.position as i128)
}

/// With one node and one other constructor, the size tells which it is.
fn has_tag(datatype: &Datatype) -> bool {
    let are_nodes: Vec<_> = datatype.constructors().map(|made| !children(&made).is_empty()).collect();
    !matches!(are_nodes[..], [_] | [true, false] | [false, true])
}
