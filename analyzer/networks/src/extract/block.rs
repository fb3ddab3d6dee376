//! Reads a sum of products with weights as a whole: one matrix, and the taps at which each position applies it.

use std::collections::BTreeMap;

use tensorproof_domains::float::Arithmetic;
use tensorproof_domains::linear::form::Form;
use tensorproof_domains::size::{Size, Symbol};
use tensorproof_ir::Array;
use tensorproof_ir::stage::{Binary, Expr, Fold, FoldOp, Kind, Tensor, axis_variable};

use super::{Elements, Reader};
use crate::lanes::Tap;
use crate::network::{Activation, Block, Lists};

/// A matrix is kept whole if it has this many terms, and one in so many of its weights is not zero.
const LEAST_TERMS: usize = 4;
const DENSE_SHARE: usize = 8;

/// A tensor at an index.
type Load<'e> = (&'e Tensor, &'e [Size]);

impl Reader<'_> {
    /// The form of each element's sum, for the folds of a stage that can be read as wholes.
    pub(super) fn whole_sums(&mut self, stage: &Tensor, expr: &Expr) -> Vec<(Expr, Vec<Form>)> {
        match expr.kind() {
            Kind::Fold(fold) => self.whole_sum(stage, fold).map(|forms| (expr.clone(), forms)).into_iter().collect(),
            Kind::Unary(..) | Kind::Binary(..) | Kind::Cast(..) => {
                expr.children().flat_map(|child| self.whole_sums(stage, child)).collect()
            }
            _ => Vec::new(),
        }
    }

    fn whole_sum(&mut self, stage: &Tensor, fold: &Fold) -> Option<Vec<Form>> {
        let (FoldOp::Sum, Kind::Binary(Binary::Mul, a, b)) = (fold.op, fold.body.kind()) else { return None };
        let (Kind::Load(a, a_index), Kind::Load(b, b_index)) = (a.kind(), b.kind()) else { return None };
        let (x, weights, array) = match (self.tensors.get(&a.id)?, self.tensors.get(&b.id)?) {
            (Elements::Forms(_), Elements::Constant(array)) => ((a, &a_index[..]), (b, &b_index[..]), array.clone()),
            (Elements::Constant(array), Elements::Forms(_)) => ((b, &b_index[..]), (a, &a_index[..]), array.clone()),
            _ => return None,
        };
        // The axes that choose weights are those of the filters, and the others those of the positions.
        let is_filter = |axis: usize| weights.1.iter().any(|size| size.mentions(&axis_variable(axis)));
        let variables: Vec<_> = (0..stage.rank()).filter(|axis| is_filter(*axis)).map(axis_variable).collect();
        let shaping = fold.guard.sizes().into_iter().chain(fold.loops.iter().map(|(_, extent)| extent));
        let (filters, positions) = (
            self.position.offsets_along(stage, is_filter),
            self.position.offsets_along(stage, |axis| !is_filter(axis)),
        );
        self.position.enter(stage, filters.first().and(positions.first()).copied()?)?;
        let terms = self.position.terms(fold).filter(|terms| *terms > 0)?;
        let is_regular = shaping.clone().all(|size| !variables.iter().any(|variable| size.mentions(variable)))
            && fold
                .loops
                .iter()
                .all(|(_, extent)| (0..stage.rank()).all(|axis| !extent.mentions(&axis_variable(axis))));
        let groups = is_regular.then(|| self.groups(stage, x, &variables, &filters))??;
        self.spend(positions.len().saturating_mul(terms).saturating_mul(groups.len()))?;
        let reads = self.reads(stage, fold, x, &positions)?;
        let (sources, carried) = (self.sources(x.0)?, self.carried(fold.body.dtype)?);

        let mut forms = vec![Form::default(); filters.len() * positions.len()];
        for (shift, filters) in groups {
            let mut taps = Lists::default();
            for reads in reads.iter() {
                let source = |offset: usize| sources.get(offset.checked_add_signed(shift)?);
                let neurons =
                    reads.iter().map(|&(index, offset)| Some(source(offset)?.map(|neuron| Tap { index, neuron })));
                taps.push(neurons.collect::<Option<Vec<_>>>()?.into_iter().flatten());
            }
            let by_filter = self.matrix(stage, fold, (weights, &array), &filters)?;
            let places = positions.iter().flat_map(|position| filters.iter().map(move |filter| position + filter));
            places.zip(self.apply(by_filter, terms, taps, carried)).for_each(|(place, form)| forms[place] = form);
        }
        Some(forms)
    }

    /// The filters, by how far their reads lie from those of the first. Each group of a convolution has its own shift.
    fn groups(
        &mut self,
        stage: &Tensor,
        (x, index): Load,
        variables: &[Symbol],
        filters: &[usize],
    ) -> Option<BTreeMap<isize, Vec<usize>>> {
        let is_other = |symbol: &Symbol| matches!(symbol, Symbol::Loop(_)) && !variables.contains(symbol);
        let mut parts = Vec::new();
        for (axis, size) in
            index.iter().enumerate().filter(|(_, size)| variables.iter().any(|variable| size.mentions(variable)))
        {
            let part = size.substitute(&|symbol| is_other(symbol).then_some(Size::ZERO));
            let rest = size - &part;
            variables.iter().all(|variable| !rest.mentions(variable)).then_some(())?;
            parts.push((part, self.position.stride(x, axis)?));
        }
        let (mut groups, mut first) = (BTreeMap::<_, Vec<_>>::new(), None);
        for &filter in filters {
            self.position.enter(stage, filter)?;
            let shift = parts.iter().map(|(part, stride)| self.position.integer(part)?.checked_mul(*stride as i128));
            let shift = shift.sum::<Option<i128>>()?;
            groups.entry(isize::try_from(shift - *first.get_or_insert(shift)).ok()?).or_default().push(filter);
        }
        Some(groups)
    }

    /// For each position, the terms that the guard admits, and the elements that the first filter reads for them.
    fn reads(
        &mut self,
        stage: &Tensor,
        fold: &Fold,
        (x, index): Load,
        positions: &[usize],
    ) -> Option<Lists<(u32, usize)>> {
        let (mut reads, mut row) = (Lists::default(), Vec::new());
        for position in positions {
            self.position.enter(stage, *position).filter(|()| !self.deadline.has_passed())?;
            for term in 0..self.position.terms(fold)? {
                if self.position.enter_term(fold, term)? {
                    row.push((u32::try_from(term).ok()?, self.position.offset(x, index)?));
                }
            }
            reads.push(row.drain(..));
        }
        Some(reads)
    }

    /// A row of finite weights for each filter.
    fn matrix(&mut self, stage: &Tensor, fold: &Fold, weights: (Load, &Array), filters: &[usize]) -> Option<Vec<f64>> {
        let (((tensor, index), array), mut matrix) = (weights, Vec::new());
        for filter in filters {
            self.position.enter(stage, *filter).filter(|()| !self.deadline.has_passed())?;
            for term in 0..self.position.terms(fold)? {
                self.position.set_term(fold, term)?;
                let offset = self.position.offset(tensor, index).filter(|offset| *offset < array.len())?;
                matrix.push(Some(array.get(offset).to_f64()).filter(|weight| weight.is_finite())?);
            }
        }
        Some(matrix)
    }

    /// The neuron of each element that may be other than zero.
    fn sources(&mut self, x: &Tensor) -> Option<Vec<Option<u32>>> {
        let Elements::Forms(forms) = self.tensors.get(&x.id)? else { return None };
        let source = |form: &Form| match form.is_zero() && form.is_exact() {
            true => Some(None),
            false => u32::try_from(self.builder.neuron(form.clone(), Activation::Identity)?).ok().map(Some),
        };
        forms.iter().map(source).collect()
    }

    /// The sums of each filter at each position. A matrix that is small or mostly zero gives plain terms.
    fn apply(&mut self, by_filter: Vec<f64>, terms: usize, taps: Lists<Tap>, arithmetic: Arithmetic) -> Vec<Form> {
        let filters = by_filter.len() / terms;
        if terms < LEAST_TERMS
            || DENSE_SHARE * by_filter.iter().filter(|weight| **weight != 0.0).count() < by_filter.len()
        {
            let sum = |taps: &[Tap], weights: &[f64]| {
                let pairs = taps.iter().map(|tap| (tap.neuron as usize, weights[tap.index as usize]));
                let products = pairs.filter(|(_, weight)| *weight != 0.0);
                Form::sum(
                    products.map(|(source, weight)| Form::variable(source).times(weight, 0.0, arithmetic)).collect(),
                    arithmetic,
                )
            };
            return taps.iter().flat_map(|taps| by_filter.chunks(terms).map(|weights| sum(taps, weights))).collect();
        }
        let by_term = (0..terms)
            .flat_map(|term| by_filter[term..].iter().step_by(terms).copied())
            .chain([0.0; Block::PADDING])
            .collect();
        let count = filters * taps.iter().len();
        let first = self.builder.block(Block { filters, terms, by_filter, by_term, taps });
        (first..first + count).map(|neuron| Form::of_block(neuron, terms, arithmetic)).collect()
    }
}
