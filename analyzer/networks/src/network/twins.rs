//! Value numbering: finds the neurons that compute the same real function as an earlier one.
//!
//! Two copies of a computation may still round differently, so a twin is not merged. A relaxation bounds how far it
//! can be from the first, which is what makes `f(x) - f(x)` small.

use rustc_hash::FxHashMap;

use super::{Block, Layer, Weights};

/// What a neuron computes, from the first twins of its sources.
#[derive(PartialEq, Eq, Hash)]
enum Key {
    /// The first layer with that activation, the bias and the terms.
    Row(usize, u64, Vec<(usize, u64)>),
    Product([usize; 2]),
    /// The first block with that matrix, and the taps. It stands for all neurons of a position.
    Position(usize, Vec<(u32, usize)>),
}

pub fn find(layers: &mut [Layer], neurons: usize) {
    let (mut firsts, mut known): (Vec<_>, _) = ((0..neurons).collect(), FxHashMap::<Key, usize>::default());
    let mut distinct = Vec::<usize>::new();
    let first_alike = |at: usize| {
        let first = distinct.iter().copied().find(|other| are_alike(&layers[at].weights, &layers[*other].weights));
        distinct.extend(first.is_none().then_some(at));
        first.unwrap_or(at)
    };
    let alike: Vec<_> = (0..layers.len()).map(first_alike).collect();
    for (at, layer) in layers.iter_mut().enumerate() {
        let (keys, width): (Vec<_>, _) = match &layer.weights {
            Weights::Block(_) if alike.iter().filter(|first| **first == alike[at]).count() == 1 => continue,
            Weights::Block(Block { taps, filters, .. }) => {
                let taps = taps
                    .iter()
                    .map(|window| window.iter().map(|tap| (tap.index, firsts[tap.neuron as usize])).collect());
                (taps.map(|taps| Key::Position(alike[at], taps)).collect(), *filters)
            }
            Weights::Rows(rows) => {
                let key = |(terms, bias): (&[(usize, f64)], &f64)| {
                    let mut terms: Vec<_> =
                        terms.iter().map(|&(source, weight)| (firsts[source], weight.to_bits())).collect();
                    terms.sort_unstable();
                    Key::Row(alike[at], bias.to_bits(), terms)
                };
                (rows.terms.iter().zip(&rows.bias).map(key).collect(), 1)
            }
            Weights::Products(factors) => {
                let key = |[a, b]: [usize; 2]| Key::Product([a.min(b), a.max(b)]);
                (factors.iter().map(|pair| key(pair.map(|source| firsts[source]))).collect(), 1)
            }
        };
        for (key, neuron) in keys.into_iter().zip(layer.neurons.clone().step_by(width)) {
            let first = *known.entry(key).or_insert(neuron);
            for offset in (0..width).filter(|_| first < layer.neurons.start) {
                firsts[neuron + offset] = first + offset;
                layer.twins.push([neuron + offset, first + offset]);
            }
        }
    }
}

fn are_alike(a: &Weights, b: &Weights) -> bool {
    match (a, b) {
        (Weights::Block(a), Weights::Block(b)) => a.terms == b.terms && a.by_filter == b.by_filter,
        (Weights::Rows(a), Weights::Rows(b)) => a.activation == b.activation,
        (Weights::Products(_), Weights::Products(_)) => true,
        _ => false,
    }
}
