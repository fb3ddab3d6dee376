//! Gathers neurons, and sorts them into layers.

use tensorproof_domains::linear::ends::{Ends, UNBOUNDED, meet};
use tensorproof_domains::linear::form::{Form, Rounding};

use super::{Activation, Block, Layer, Lists, Network, Rows, Weights, twins};

/// What a neuron costs beside its terms, in multiplications.
pub const NEURON_COST: usize = 8;

pub struct Builder {
    inputs: usize,
    /// Of each neuron so far.
    priors: Vec<Ends>,
    groups: Vec<Group>,
    /// The first neuron and the first group that the stage at hand made.
    stage: (usize, usize),
    /// For each neuron of that stage, how many others of it lie on a path to it.
    depths: Vec<usize>,
    /// That stage's groups at each depth.
    at_depth: Vec<Vec<usize>>,
}

/// The neurons that will share a layer. Their weights name neurons by the order in which they were made.
struct Group {
    members: Vec<usize>,
    depth: usize,
    weights: Weights,
}

impl Builder {
    pub fn new(inputs: usize) -> Self {
        let (groups, depths, at_depth) = Default::default();
        Self { inputs, priors: vec![UNBOUNDED; inputs], groups, stage: (inputs, 0), depths, at_depth }
    }

    /// The neurons that follow get layers of their own.
    pub fn start_stage(&mut self) {
        self.groups[self.stage.1..].sort_by_key(|group| group.depth);
        self.stage = (self.priors.len(), self.groups.len());
        self.depths.clear();
        self.at_depth.clear();
    }

    pub fn undo_stage(&mut self) {
        self.priors.truncate(self.stage.0);
        self.groups.truncate(self.stage.1);
        self.depths.clear();
        self.at_depth.clear();
    }

    /// `None` if the form rounds too much to be bounded.
    pub fn neuron(&mut self, mut form: Form, activation: Activation) -> Option<usize> {
        if let (Some(neuron), Activation::Identity) = (form.as_variable(), activation) {
            return Some(neuron);
        }
        let is_finite = form.bias.is_finite() && form.terms.iter().all(|(_, weight)| weight.is_finite());
        let rounding = form.whole_rounding().filter(|_| is_finite)?;
        form.terms.retain(|(_, weight)| *weight != 0.0);
        let empty = Rows { terms: Lists::default(), bias: Vec::new(), rounding: Vec::<Rounding>::new(), activation };
        let sources = form.terms.iter().map(|(source, _)| *source);
        let fits = |weights: &Weights| matches!(weights, Weights::Rows(rows) if rows.activation == activation);
        if let Weights::Rows(rows) = self.join(sources, fits, || Weights::Rows(empty)) {
            rows.terms.push(form.terms);
            rows.bias.push(form.bias);
            rows.rounding.push(rounding);
        }
        Some(self.priors.len() - 1)
    }

    pub fn product(&mut self, factors: [usize; 2]) -> usize {
        let fits = |weights: &Weights| matches!(weights, Weights::Products(_));
        if let Weights::Products(all) = self.join(factors.into_iter(), fits, || Weights::Products(Vec::new())) {
            all.push(factors);
        }
        self.priors.len() - 1
    }

    /// Adds it as a stage of its own, and gives its first neuron.
    pub fn block(&mut self, block: Block) -> usize {
        self.start_stage();
        let members = self.priors.len()..self.priors.len() + block.filters * block.taps.iter().len();
        self.priors.resize(members.end, UNBOUNDED);
        self.groups.push(Group { members: members.clone().collect(), depth: 0, weights: Weights::Block(block) });
        self.start_stage();
        members.start
    }

    /// Notes ends that a neuron keeps, if the stage at hand made it.
    pub fn limit(&mut self, neuron: usize, ends: Ends) {
        if neuron >= self.stage.0 {
            self.priors[neuron] = meet(self.priors[neuron], ends);
        }
    }

    /// Makes a neuron, and gives the weights of its group for it to be added to.
    fn join(
        &mut self,
        sources: impl Iterator<Item = usize>,
        fits: impl Fn(&Weights) -> bool,
        empty: impl FnOnce() -> Weights,
    ) -> &mut Weights {
        let in_stage = sources.filter_map(|source| source.checked_sub(self.stage.0));
        let depth = in_stage.map(|source| self.depths[source] + 1).max().unwrap_or(0);
        self.at_depth.resize(self.at_depth.len().max(depth + 1), Vec::new());
        let found = self.at_depth[depth].iter().copied().find(|at| fits(&self.groups[*at].weights));
        let at = found.unwrap_or_else(|| {
            self.at_depth[depth].push(self.groups.len());
            self.groups.push(Group { members: Vec::new(), depth, weights: empty() });
            self.groups.len() - 1
        });
        self.groups[at].members.push(self.priors.len());
        self.priors.push(UNBOUNDED);
        self.depths.push(depth);
        &mut self.groups[at].weights
    }

    pub fn finish(mut self, outputs: &[usize]) -> Network {
        self.start_stage();
        let (inputs, count) = (self.inputs, self.priors.len());
        let order: Vec<_> = (0..inputs).chain(self.groups.iter().flat_map(|group| group.members.clone())).collect();
        let mut numbers = vec![0; count];
        order.iter().enumerate().for_each(|(new, old)| numbers[*old] = new);

        let (mut readers, mut is_factor, mut longest) = (vec![0; count], vec![false; count], 0);
        let mut read = |source: usize, times: usize| {
            readers[numbers[source]] += times;
            numbers[source]
        };
        let (mut layers, mut next) = (Vec::new(), inputs);
        for Group { members, mut weights, .. } in self.groups {
            match &mut weights {
                Weights::Block(Block { taps, filters, terms, .. }) => {
                    taps.items.iter_mut().for_each(|tap| tap.neuron = read(tap.neuron as usize, *filters) as u32);
                    longest = longest.max(*terms);
                }
                Weights::Rows(rows) => {
                    rows.terms.items.iter_mut().for_each(|(source, _)| *source = read(*source, 1));
                    longest = rows.terms.iter().map(<[_]>::len).fold(longest, usize::max);
                }
                Weights::Products(factors) => {
                    factors.as_flattened_mut().iter_mut().for_each(|source| *source = read(*source, 1));
                    factors.as_flattened().iter().for_each(|source| is_factor[*source] = true);
                }
            }
            layers.push(Layer { neurons: next..next + members.len(), weights, is_factor: false, twins: Vec::new() });
            next += members.len();
        }
        layers.iter_mut().for_each(|layer| layer.is_factor = is_factor[layer.neurons.clone()].contains(&true));
        twins::find(&mut layers, count);
        // A bound is a sum with three terms for each neuron, and a slope has one for each of the neuron's readers.
        // Each of their operations loses half of EPSILON, of sizes that add up to at most the neurons' masses times
        // their slopes, or twice that for the difference of two runs. This is twice as much again.
        let operations = 3 * count + 2 * (longest + readers.iter().max().unwrap_or(&0)) + 16;
        Network {
            inputs,
            has_twins: layers.iter().any(|layer| !layer.twins.is_empty()),
            layers,
            outputs: outputs.iter().map(|output| numbers[*output]).collect(),
            priors: order.iter().map(|old| self.priors[*old]).collect(),
            slack: 2.0 * f64::EPSILON * operations as f64,
            cost: (readers.iter().sum::<usize>() + NEURON_COST * count) as u64,
            idle: Default::default(),
        }
    }
}
