//! Flat indices: sums of variables, each times its stride.

use super::Term;

impl Term {
    /// The term as a base plus multiples of the variables that it mentions, longest stride first.
    pub fn strides(self, variables: &[Term]) -> Option<(Term, Vec<(Term, Term)>)> {
        let (mut rest, mut strides) = (self, Vec::new());
        for variable in variables {
            let (stride, remainder) = rest.divide(*variable);
            if stride.mentions(variables) {
                return None;
            }
            strides.extend((stride.as_int() != Some(0)).then_some((*variable, stride)));
            rest = remainder;
        }
        strides.sort_by_cached_key(|(_, stride)| {
            let polynomial = stride.polynomial();
            std::cmp::Reverse((polynomial.degree(), polynomial.parts().last().map(|(_, lead)| lead.abs())))
        });
        (!rest.mentions(variables)).then_some((rest, strides))
    }

    /// The term at whichever end of an index's range seems to make it greatest, or least.
    pub fn extreme(self, index: Term, count: Term, is_greatest: bool) -> Option<Term> {
        let (base, strides) = self.strides(&[index])?;
        let Some((_, stride)) = strides.first() else { return Some(self) };
        let polynomial = stride.polynomial();
        let rises = polynomial
            .parts()
            .iter()
            .any(|(atoms, coefficient)| atoms.len() == polynomial.degree() && !coefficient.is_negative());
        Some(if rises == is_greatest { base + *stride * (count - 1) } else { base })
    }

    /// Values for the variables at which their multiples add up to this term, where its form shows them.
    pub fn digits(self, strides: &[(Term, Term)]) -> Option<Vec<(Term, Term)>> {
        let (mut rest, mut digits) = (self, Vec::new());
        for (variable, stride) in strides {
            let (digit, remainder) = rest.divide(*stride);
            rest = remainder;
            digits.push((*variable, digit));
        }
        (strides.is_empty() || rest.as_int() == Some(0)).then_some(digits)
    }
}

/// That the body holds for all values of the indices below their counts.
pub fn for_indices(indices: &[(Term, Term)], body: Term) -> Term {
    let inside = Term::all(indices.iter().map(|(index, count)| index.indexes(*count)));
    Term::forall(&indices.iter().map(|(index, _)| *index).collect::<Vec<_>>(), inside.implies(body))
}
