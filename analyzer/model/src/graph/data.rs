//! Symbols for sizes that depend on data.

use std::collections::BTreeSet;

use tensorproof_domains::size::{Cond, Size, Symbol};
use tensorproof_domains::{Interval, Lattice};
use tensorproof_ir::stage::{Definition, Tensor, TensorId};
use tensorproof_operators::Machine;

use super::machine::Symbolic;
use super::{Analysis, LARGEST_SIZE};
use crate::obligation::Obligation;

/// The longest list of values that becomes a fact, and how many earlier elements a new one is compared with.
const MOST_MEMBERS: usize = 8;
const MOST_COMPARED: usize = 3;

/// What a symbol that is no dim stands for.
#[derive(Clone, Debug)]
pub struct DataSize {
    /// The position in the plan of the node that first asked for it.
    pub node: Option<usize>,
    /// The tensors whose values decide it.
    pub of: Vec<TensorId>,
    /// The symbol is the element of `of[0]` at this flat position.
    pub element: Option<usize>,
    /// Whether it may differ from one trip of a loop to the next.
    pub by_trip: bool,
    /// How many stages the plan had when it was made.
    born: usize,
}

impl Symbolic<'_> {
    /// A size that an operator derives from data, such as the count of NonZero.
    pub fn size_of_data(&mut self, what: &str, of: &[&Tensor], low: &Size, high: Option<&Size>) -> Size {
        let of = of.iter().map(|tensor| self.original(tensor)).collect();
        let stem: String = what.chars().take_while(|c| c.is_ascii_alphabetic() || *c == '_').collect();
        let name = format!("{}_count", if stem.is_empty() { "data" } else { &stem }).to_lowercase();
        let size = self.symbol(what, of, None, &name, self.symbolic_trips > 0);
        self.bound(&size, low, high.unwrap_or(&LARGEST_SIZE.into()))
    }

    /// One element of an integer tensor, between the bounds that the range analysis has for it.
    pub fn size_of_element(&mut self, tensor: &Tensor, position: usize) -> Size {
        let analysis = &self.analysis;
        let (low, high) = analysis.values.size_bounds(&analysis.plan, tensor.id);
        let owner = analysis.tensor_names.get(&tensor.id).map_or("element", String::as_str);
        let name =
            if tensor.count() == Size::ONE { format!("value({owner})") } else { format!("value({owner}, {position})") };
        let by_trip = self.symbolic_trips > 0 && tensor.id.0 >= self.symbols.loop_start;
        let size = self.symbol(&format!("#{position}"), vec![tensor.id], Some(position), &name, by_trip);
        self.relate_element(&size, tensor, position);
        self.bound(&size, &low, &high)
    }

    /// Assumes which values an element that has a symbol may take, and how it is ordered among the latest others.
    fn relate_element(&mut self, size: &Size, tensor: &Tensor, position: usize) {
        let Analysis { contract, plan, values, facts, .. } = &self.analysis;
        let mut known = Vec::new();
        if contract.inputs.values().any(|entry| entry.value.one_of.is_some()) {
            let members =
                values.members(plan, tensor.id, facts).filter(|list| (1..=MOST_MEMBERS).contains(&list.len()));
            known.extend(members.map(|list| Cond::any(list.iter().map(|value| size.equals(value.to_i128())))));
        }
        if let Some(shape) = tensor.fixed_shape().filter(|_| tensor.dtype.is_integer()) {
            let at = |axis: usize| Size::from(position / shape[axis + 1..].iter().product::<usize>() % shape[axis]);
            let load = tensor.at(&Vec::from_iter((0..shape.len()).map(at)));
            for (other, earlier) in self.symbols.elements.iter().rev().take(MOST_COMPARED) {
                known.extend(values.gap(plan, facts, earlier, &load).map(|gap| size.at_least(other + gap)));
                known.extend(values.gap(plan, facts, &load, earlier).map(|gap| other.at_least(size + gap)));
            }
            self.symbols.elements.push((size.clone(), load));
        }
        known.into_iter().for_each(|cond| self.assume(cond));
    }

    /// A new symbol that nothing else is tied to.
    pub fn free_size(&mut self, name: &str, range: Interval) -> Size {
        let symbol = self.declare(name, Vec::new(), None, self.symbolic_trips > 0);
        let size = Size::from(symbol);
        self.assume(size.within(range));
        size
    }

    pub fn varies_by_trip(&self, symbols: &BTreeSet<Symbol>) -> bool {
        symbols.iter().any(|symbol| self.analysis.data_sizes.get(symbol).is_some_and(|size| size.by_trip))
    }

    /// Whether a symbol was made inside the loop body that began at that stage.
    pub fn varies_since(&self, start: usize, symbols: &BTreeSet<Symbol>) -> bool {
        let made_inside = |size: &DataSize| size.by_trip && size.born >= start;
        symbols.iter().any(|symbol| self.analysis.data_sizes.get(symbol).is_some_and(made_inside))
    }

    /// Drops the symbols of a loop body that is rolled back.
    pub fn forget_symbols_from(&mut self, start: usize) {
        let sizes = &mut self.analysis.data_sizes;
        sizes.retain(|_, size| size.born <= start || !size.by_trip && size.of.iter().all(|id| id.0 < start));
        self.symbols
            .by_meaning
            .retain(|(_, of), symbol| sizes.contains_key(symbol) && of.iter().all(|id| id.0 < start));
        self.symbols.suffixes.clear();
        self.symbols.elements.clear();
    }

    fn symbol(&mut self, what: &str, of: Vec<TensorId>, element: Option<usize>, name: &str, by_trip: bool) -> Size {
        let meaning = (what.to_owned(), of);
        if let Some(symbol) = self.symbols.by_meaning.get(&meaning) {
            return symbol.clone().into();
        }
        let symbol = self.declare(name, meaning.1.clone(), element, by_trip);
        self.symbols.by_meaning.insert(meaning, symbol.clone());
        symbol.into()
    }

    fn declare(&mut self, name: &str, of: Vec<TensorId>, element: Option<usize>, by_trip: bool) -> Symbol {
        let analysis = &mut self.analysis;
        let name = name.replace('`', "'");
        let suffix = self.symbols.suffixes.entry(name.clone()).or_insert(0);
        let symbol = loop {
            *suffix += 1;
            let symbol = Symbol::named(&if *suffix == 1 { name.clone() } else { format!("{name}_{suffix}") });
            if !analysis.dims.contains(&symbol) && !analysis.data_sizes.contains_key(&symbol) {
                break symbol;
            }
        };
        let born = analysis.plan.steps.len();
        analysis.data_sizes.insert(symbol.clone(), DataSize { node: self.node, of, element, by_trip, born });
        symbol
    }

    fn bound(&mut self, size: &Size, low: &Size, high: &Size) -> Size {
        let range = Interval::between(self.bounds(low).low(), self.bounds(high).high());
        // An empty range means that no run gets here; assuming it would prove everything elsewhere too.
        if !range.is_bottom() {
            let ends = [range.low().map(|low| size.at_least(low)), range.high().map(|high| size.at_most(high))];
            for cond in ends.into_iter().flatten().chain([size.at_least(low), size.at_most(high)]) {
                if !self.proves(&cond) {
                    self.assume(cond);
                }
            }
        }
        if low == high { low.clone() } else { self.simplify(size) }
    }

    /// The first tensor that surely has the same shape and elements.
    fn original(&self, tensor: &Tensor) -> TensorId {
        let mut tensor = tensor;
        loop {
            tensor = match &self.analysis.plan[tensor.id].definition {
                Definition::Reshape(of) | Definition::Lemma { of, .. } if of.shape == tensor.shape => of,
                Definition::Map(expr) => match super::contents::copied(expr, &tensor.shape) {
                    Some(of) => of,
                    None => return tensor.id,
                },
                _ => return tensor.id,
            };
        }
    }
}

impl Analysis<'_> {
    /// The conditions for want of which sizes in these obligations were not followed exactly, each with its node.
    pub fn inexact_behind<'o>(
        &self,
        open: impl Iterator<Item = &'o Obligation>,
    ) -> impl Iterator<Item = &(usize, Cond)> {
        let vague = open.flat_map(|open| open.safe.symbols()).filter_map(|symbol| self.data_sizes.get(&symbol));
        let cone = self.ancestors(vague.flat_map(|size| size.of.iter().copied()));
        self.log
            .inexact
            .iter()
            .filter(move |(node, _)| self.plan.nodes[*node].outputs.iter().any(|output| cone[output.0]))
    }
}
