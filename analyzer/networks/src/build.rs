//! Gathers neurons one by one, and sorts them into layers.

use std::collections::BTreeSet;

use crate::ends::{Ends, UNBOUNDED, meet};
use crate::form::{Form, Rounding};
use crate::network::{Activation, Dense, Layer, Network, Weights};

/// A layer is kept as a matrix if one in so many of its entries is a term.
const DENSE_SHARE: usize = 4;

pub struct Builder {
    inputs: usize,
    /// The neurons after the inputs.
    drafts: Vec<Draft>,
    /// The first neuron that the stage at hand made.
    stage: usize,
}

struct Draft {
    /// For a product, its two factors.
    terms: Vec<(usize, f64)>,
    bias: f64,
    rounding: Rounding,
    prior: Ends,
    kind: Kind,
}

/// Neurons of one kind share a layer.
#[derive(Clone, Copy, PartialEq)]
struct Kind {
    stage: usize,
    /// How many neurons of the same stage lie on a path to it.
    depth: usize,
    activation: Activation,
    is_product: bool,
}

impl Builder {
    pub fn new(inputs: usize) -> Self {
        Self { inputs, drafts: Vec::new(), stage: inputs }
    }

    pub fn neurons(&self) -> usize {
        self.inputs + self.drafts.len()
    }

    /// The neurons that follow get layers of their own.
    pub fn start_stage(&mut self) {
        self.stage = self.neurons();
    }

    pub fn undo_stage(&mut self) {
        self.drafts.truncate(self.stage - self.inputs);
    }

    /// `None` if the form rounds too much to be bounded.
    pub fn neuron(&mut self, form: Form, activation: Activation) -> Option<usize> {
        if let (Some(neuron), Activation::Identity) = (form.as_variable(), activation) {
            return Some(neuron);
        }
        let is_finite = form.bias.is_finite() && form.terms.iter().all(|(_, weight)| weight.is_finite());
        let rounding = form.whole_rounding().filter(|_| is_finite)?;
        Some(self.push(form.terms, form.bias, rounding, activation, false))
    }

    pub fn product(&mut self, a: usize, b: usize) -> usize {
        self.push(vec![(a, 1.0), (b, 1.0)], 0.0, Rounding::default(), Activation::Identity, true)
    }

    /// Notes ends that a neuron keeps, if the stage at hand made it.
    pub fn limit(&mut self, neuron: usize, ends: Ends) {
        if neuron >= self.stage {
            let prior = &mut self.drafts[neuron - self.inputs].prior;
            *prior = meet(*prior, ends);
        }
    }

    fn push(
        &mut self,
        terms: Vec<(usize, f64)>,
        bias: f64,
        rounding: Rounding,
        activation: Activation,
        is_product: bool,
    ) -> usize {
        let own = terms.iter().filter(|(source, _)| *source >= self.stage);
        let depth = own.map(|(source, _)| self.drafts[source - self.inputs].kind.depth + 1).max().unwrap_or(0);
        let kind = Kind { stage: self.stage, depth, activation, is_product };
        self.drafts.push(Draft { terms, bias, rounding, prior: UNBOUNDED, kind });
        self.neurons() - 1
    }

    pub fn finish(self, outputs: &[usize]) -> Network {
        let (inputs, count) = (self.inputs, self.neurons());
        let mut groups = Vec::<(Kind, Vec<(usize, Draft)>)>::new();
        for (number, draft) in (inputs..).zip(self.drafts) {
            let mut of_stage = groups.iter_mut().rev().take_while(|(kind, _)| kind.stage == draft.kind.stage);
            match of_stage.find(|(kind, _)| *kind == draft.kind) {
                Some((_, members)) => members.push((number, draft)),
                None => groups.push((draft.kind, vec![(number, draft)])),
            }
        }
        groups.sort_by_key(|(kind, _)| (kind.stage, kind.depth));
        let mut numbers: Vec<_> = (0..count).collect();
        (inputs..).zip(groups.iter().flat_map(|(_, members)| members)).for_each(|(new, (old, _))| numbers[*old] = new);

        let outputs = outputs.iter().map(|output| numbers[*output]).collect();
        let mut network = Network { inputs, layers: Vec::new(), outputs, priors: vec![UNBOUNDED; inputs], slack: 0.0 };
        let (mut readers, mut longest) = (vec![0; count], 0);
        for (kind, members) in groups {
            let mut drafts: Vec<_> = members.into_iter().map(|(_, draft)| draft).collect();
            for draft in &mut drafts {
                draft.terms.iter_mut().for_each(|(source, _)| *source = numbers[*source]);
                draft.terms.iter().for_each(|(source, _)| readers[*source] += 1);
                longest = longest.max(draft.terms.len());
            }
            push_layer(&mut network, kind, drafts);
        }
        // A bound is a sum with three terms for each neuron, and a slope has one for each of the neuron's readers.
        // Each of their operations loses half of EPSILON, of sizes that add up to at most the neurons' masses times
        // their slopes, or twice that for the difference of two runs. This is twice as much again.
        network.slack = 2.0 * f64::EPSILON * (3 * count + longest + readers.into_iter().max().unwrap_or(0) + 16) as f64;
        network
    }
}

fn push_layer(network: &mut Network, kind: Kind, drafts: Vec<Draft>) {
    let neurons = network.neurons()..network.neurons() + drafts.len();
    let mut is_read = vec![false; neurons.start];
    drafts.iter().flat_map(|draft| &draft.terms).for_each(|(source, _)| is_read[*source] = true);
    let read = || (0..neurons.start).filter(|source| is_read[*source]);
    let span = read().next().unwrap_or(0)..read().next_back().map_or(0, |last| last + 1);
    let sources: BTreeSet<_> = read().filter_map(|source| network.layer_of(source)).collect();
    sources.iter().for_each(|source| network.layers[*source].is_factor |= kind.is_product);

    network.priors.extend(drafts.iter().map(|draft| draft.prior));
    let (bias, rounding) = drafts.iter().map(|draft| (draft.bias, draft.rounding)).unzip();
    let mut rows: Vec<_> = drafts.into_iter().map(|draft| draft.terms).collect();
    let weights = if kind.is_product {
        Weights::Products(rows.iter().map(|row| [row[0].0, row[1].0]).collect())
    } else {
        for row in &mut rows {
            row.retain(|(_, weight)| *weight != 0.0);
            row.sort_by_key(|(source, _)| *source);
        }
        let is_full = DENSE_SHARE * rows.iter().map(Vec::len).sum::<usize>() > span.len() * rows.len();
        let is_plain = |row: &Vec<(usize, f64)>| row.len() > 1 && row.windows(2).all(|pair| pair[0].0 != pair[1].0);
        if is_full && rows.iter().all(|row| row.is_empty() || is_plain(row)) {
            Weights::Dense(Dense::new(span, &rows))
        } else {
            Weights::Sparse(rows)
        }
    };
    let sources = sources.into_iter().collect();
    network.layers.push(Layer {
        neurons,
        sources,
        weights,
        bias,
        rounding,
        activation: kind.activation,
        is_factor: false,
    });
}
