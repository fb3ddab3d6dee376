//! Ensembles of decision trees. Known samples walk the trees; the scores of others lie between the sums of
//! each tree's least and greatest leaves.

use rustc_hash::{FxHashMap, FxHashSet};

use super::scores::{Transform, best_labels, class_labels, listed, with_complement};
use crate::prelude::*;

pub const OPERATORS: &[Operator] = table![ML;
    "TreeEnsembleRegressor" 1 => regress,
    "TreeEnsembleClassifier" 1 => classify,
    "TreeEnsemble" 5 => ensemble,
];

const MOST_TARGETS: usize = 1 << 20;

const BASE_VALUES: [&str; 2] = ["base_values", "base_values_as_tensor"];

/// The tests of a feature against a threshold, in the order of their numbers. Membership comes after them.
const TESTS: [&str; 6] = ["BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE", "BRANCH_GT", "BRANCH_EQ", "BRANCH_NEQ"];

struct Forest {
    nodes: Vec<Node>,
    roots: Vec<usize>,
}

/// A target, and what a leaf gives it.
type Gift = (usize, f64);

enum Node {
    Leaf(Vec<Gift>),
    Branch {
        feature: usize,
        test: usize,
        /// A threshold, or the members of a set.
        values: Vec<f64>,
        missing_passes: bool,
        /// Where to go if the test fails, and if it passes.
        next: [usize; 2],
    },
}

#[derive(Clone, Copy, PartialEq)]
enum Aggregate {
    Average,
    Sum,
    Min,
    Max,
}

impl Aggregate {
    fn combine(self, total: &mut Option<f64>, weight: f64) {
        *total = Some(total.map_or(weight, |total| match self {
            Self::Average | Self::Sum => total + weight,
            Self::Min => total.min(weight),
            Self::Max => total.max(weight),
        }));
    }
}

/// An attribute's numbers, whether it is a list or a tensor. None if it is missing.
fn numbers(cx: &mut Cx, name: &str) -> Result<Vec<f64>> {
    let Some(tensor) = listed(cx, &[name, &format!("{name}_as_tensor")])? else { return Ok(Vec::new()) };
    cx.known(&tensor).map_or_else(
        || unsupported(format!("`{name}` is too large")),
        |array| Ok(array.iter().map(Scalar::to_f64).collect()),
    )
}

/// Attributes that must have one length.
fn columns<const N: usize>(cx: &mut Cx, prefix: &str, names: [&str; N]) -> Result<[Vec<f64>; N]> {
    let mut columns = [const { Vec::new() }; N];
    for (k, name) in names.iter().enumerate() {
        columns[k] = numbers(cx, &format!("{prefix}_{name}"))?;
        ensure(columns[k].len() == columns[0].len(), || {
            format!("`{prefix}_{name}` and `{prefix}_{}` differ in length", names[0])
        })?;
    }
    Ok(columns)
}

/// A negative number becomes an index that is out of range everywhere.
fn index(number: f64) -> usize {
    if number < 0.0 { usize::MAX } else { number as usize }
}

impl Forest {
    /// From the older operators, whose nodes have a tree and a number.
    fn by_ids(cx: &mut Cx, leaves: &str) -> Result<Self> {
        let [trees, ids, features, values, fails, passes] =
            columns(cx, "nodes", ["treeids", "nodeids", "featureids", "values", "falsenodeids", "truenodeids"])?;
        let (modes, missing) =
            (cx.required::<Vec<&str>>("nodes_modes")?, numbers(cx, "nodes_missing_value_tracks_true")?);
        listed(cx, &["nodes_hitrates", "nodes_hitrates_as_tensor"])?;
        ensure(modes.len() == ids.len(), || "`nodes_modes` and `nodes_nodeids` differ in length".into())?;
        let positions: FxHashMap<_, _> = (0..ids.len()).map(|k| ([trees[k], ids[k]].map(index), k)).collect();
        ensure(positions.len() == ids.len(), || "two nodes of a tree have one number".into())?;
        let is_dense = ids.iter().all(|id| index(*id) < ids.len());
        cx.kernel_needs(is_dense.into(), || "a node's number that is not below the number of nodes".into())?;
        let position = |tree: f64, id: f64| positions.get(&[tree, id].map(index)).copied().unwrap_or(usize::MAX);
        let node = |k: usize| match TESTS.iter().position(|test| *test == modes[k]) {
            None if modes[k] == "LEAF" => Ok(Node::Leaf(Vec::new())),
            None => invalid(format!("there is no node mode {:?}", modes[k])),
            Some(test) => {
                let (missing_passes, next) =
                    (missing.get(k) == Some(&1.0), [fails[k], passes[k]].map(|id| position(trees[k], id)));
                Ok(Node::Branch { feature: index(features[k]), test, values: vec![values[k]], missing_passes, next })
            }
        };
        let mut nodes = (0..ids.len()).map(node).collect::<Result<Vec<_>>>()?;
        let [leaf_trees, leaf_ids, targets, weights] = columns(cx, leaves, ["treeids", "nodeids", "ids", "weights"])?;
        for k in 0..weights.len() {
            match nodes.get_mut(position(leaf_trees[k], leaf_ids[k])) {
                Some(Node::Leaf(gifts)) => gifts.push((index(targets[k]), weights[k])),
                Some(Node::Branch { .. }) => {}
                None => return invalid(format!("weight {k} is for a node that is not there")),
            }
        }
        let forest = Self { nodes, roots: (0..trees.len()).filter(|k| *k == 0 || trees[*k] != trees[k - 1]).collect() };
        // A cycle or a missing node is a fault under any target, and comes first.
        forest.leaves()?;
        cx.loader_needs(forest.has_own_false_sides(), || "a branch whose false side another branch leads to".into())?;
        Ok(forest)
    }

    /// ONNX Runtime lays each false side out right after its branch, so no earlier branch may have led there.
    fn has_own_false_sides(&self) -> bool {
        let (mut is_placed, mut pending) =
            (vec![false; self.nodes.len()], Vec::from_iter(self.roots.iter().map(|root| (*root, false))));
        while let Some((at, is_false_side)) = pending.pop() {
            match (std::mem::replace(&mut is_placed[at], true), &self.nodes[at]) {
                (true, _) if is_false_side => return false,
                (false, Node::Branch { next, .. }) => pending.extend([(next[1], false), (next[0], true)]),
                _ => {}
            }
        }
        true
    }

    /// From TreeEnsemble, which lists branches and leaves apart.
    fn by_positions(cx: &mut Cx) -> Result<Self> {
        let [features, tests, splits, fails, fails_to_leaf, passes, passes_to_leaf] = columns(
            cx,
            "nodes",
            ["featureids", "modes", "splits", "falsenodeids", "falseleafs", "truenodeids", "trueleafs"],
        )?;
        let (missing, members) = (numbers(cx, "nodes_missing_value_tracks_true")?, numbers(cx, "membership_values")?);
        let mut sets = members.split(|member| member.is_nan());
        let position = |id: f64, is_leaf: f64| match index(id) {
            leaf if is_leaf != 0.0 => leaf.saturating_add(features.len()),
            branch if branch < features.len() => branch,
            _ => usize::MAX,
        };
        let branch = |k: usize| {
            let (feature, test) = (index(features[k]), index(tests[k]));
            ensure(test <= TESTS.len(), || format!("there is no node mode {}", tests[k]))?;
            let values = if test < TESTS.len() { vec![splits[k]] } else { sets.next().unwrap_or_default().to_vec() };
            ensure(!values.is_empty(), || format!("`membership_values` has no set for node {k}"))?;
            let next = [position(fails[k], fails_to_leaf[k]), position(passes[k], passes_to_leaf[k])];
            Ok(Node::Branch { feature, test, values, missing_passes: missing.get(k) == Some(&1.0), next })
        };
        let [targets, weights] = columns(cx, "leaf", ["targetids", "weights"])?;
        let leaves = targets.into_iter().zip(weights).map(|(target, weight)| Node::Leaf(vec![(index(target), weight)]));
        Ok(Self {
            nodes: (0..features.len()).map(branch).chain(leaves.map(Ok)).collect::<Result<_>>()?,
            roots: numbers(cx, "tree_roots")?.into_iter().map(|root| position(root, 0.0)).collect(),
        })
    }

    /// The leaves of each tree. Fails unless every walk ends at one.
    fn leaves(&self) -> Result<Vec<Vec<&[Gift]>>> {
        // The tree that last came to each node, and whether its search is still below that node.
        let mut visits = vec![(usize::MAX, false); self.nodes.len()];
        let mut trees = Vec::new();
        for (tree, root) in self.roots.iter().enumerate() {
            let (mut leaves, mut pending) = (Vec::new(), vec![(*root, true)]);
            while let Some((at, enters)) = pending.pop() {
                let Some(visit) = visits.get_mut(at) else {
                    return invalid(format!("tree {tree} points to a node that is not there"));
                };
                ensure(!enters || *visit != (tree, true), || format!("tree {tree} has a cycle"))?;
                if std::mem::replace(visit, (tree, false)).0 == tree {
                    continue;
                }
                match &self.nodes[at] {
                    Node::Leaf(gifts) => leaves.push(&gifts[..]),
                    Node::Branch { next, .. } => {
                        visit.1 = true;
                        pending.extend([(at, false), (next[0], true), (next[1], true)]);
                    }
                }
            }
            trees.push(leaves);
        }
        Ok(trees)
    }

    fn walk(&self, mut at: usize, sample: impl Fn(usize) -> f64) -> &[Gift] {
        loop {
            let (x, test, values, missing_passes, next) = match &self.nodes[at] {
                Node::Leaf(gifts) => return gifts,
                Node::Branch { feature, test, values, missing_passes, next } => {
                    (sample(*feature), test, values, missing_passes, next)
                }
            };
            let passes = |value: &f64| {
                [x <= *value, x < *value, x >= *value, x > *value, x == *value, x != *value]
                    .get(*test)
                    .copied()
                    .unwrap_or(x == *value)
            };
            at = next[usize::from(values.iter().any(passes) || *missing_passes && x.is_nan())];
        }
    }

    fn gifts(&self) -> impl Iterator<Item = &Gift> {
        self.nodes.iter().flat_map(|node| if let Node::Leaf(gifts) = node { &gifts[..] } else { &[] })
    }

    /// The targets that get a weight whatever the sample is, because each leaf of some tree names them.
    fn always_scored(&self) -> Result<FxHashSet<usize>> {
        let named = |gifts: &&[Gift]| FxHashSet::from_iter(gifts.iter().map(|(target, _)| *target));
        let in_all = |leaves: &Vec<&[Gift]>| leaves.iter().map(named).reduce(|all, next| &all & &next);
        Ok(self.leaves()?.iter().filter_map(in_all).flatten().collect())
    }

    /// Without base values, ONNX Runtime chooses among the classes that the sample's leaves name, and fails on none.
    fn require_candidates(&self, cx: &mut Cx, classes: usize) -> Result<()> {
        if !cx.on_onnxruntime() || listed(cx, &BASE_VALUES)?.is_some() {
            return Ok(());
        }
        let names_some = self.leaves()?.iter().any(|leaves| leaves.iter().all(|gifts| !gifts.is_empty()));
        let agrees =
            names_some && self.gifts().all(|(_, weight)| *weight >= 0.0) || self.always_scored()?.len() == classes;
        cx.kernel_agrees_if(agrees.into(), || {
            "ONNX Runtime passes over a class that none of a sample's leaves names, and fails if they name none: give \
             `base_values` of 0"
                .into()
        })
    }

    fn scores(&self, cx: &mut Cx, targets: usize, aggregate: Aggregate, dtype: DType) -> Result<Tensor> {
        let (x, trees) = (cx.input(0)?, self.leaves()?);
        dims::<2>(&x, "the input")?;
        ensure((1..=MOST_TARGETS).contains(&targets), || format!("there cannot be {targets} targets"))?;
        ensure(self.gifts().all(|(target, _)| *target < targets), || {
            format!("a leaf names none of the {targets} targets")
        })?;
        if targets == 1 && trees.iter().flatten().any(|gifts| gifts.len() > 1) {
            return unsupported("runtimes disagree on a leaf with several weights for the only target");
        }
        // Half of the type leaves room for rounding. A NaN fails the test too.
        let total: f64 = self.gifts().map(|(_, weight)| weight.abs()).sum();
        let real = dtype.widened().format().filter(|format| total * (trees.len() as f64) < format.largest / 2.0);
        let Some(real) = real else { return unsupported("the leaves' weights may not have a finite sum") };
        let features = self
            .nodes
            .iter()
            .filter_map(|node| if let Node::Branch { feature, .. } = node { Some(*feature) } else { None });
        if let Some(last) = features.max() {
            cx.require(x.shape[1].above(last), || {
                format!("a tree tests feature {last}, but a sample has only {}", x.shape[1])
            })?;
        }
        let share = if aggregate == Aggregate::Average { 1.0 / trees.len().max(1) as f64 } else { 1.0 };
        let Some(array) = cx.known(&x) else {
            cx.observe(&[&x]);
            let bounds = bounds(&trees, targets, aggregate);
            let bounds =
                cx.constant(Array::from_fn(dtype, vec![targets, 2], |k| Scalar::Float(bounds[k / 2][k % 2] * share)))?;
            return cx
                .between(&sizes![&x.shape[0], targets], |i| [0, 1].map(|end| bounds.at(&sizes![&i[1], end])).into());
        };
        let (mut totals, width) = (Vec::new(), array.shape()[1]);
        cx.constant(Array::from_fn(dtype, vec![array.shape()[0], targets], |k| {
            if k % targets == 0 {
                totals = vec![None; targets];
                let leaves = self
                    .roots
                    .iter()
                    .map(|root| self.walk(*root, |feature| array.get(k / targets * width + feature).to_f64()));
                for (target, weight) in leaves.flatten() {
                    aggregate.combine(&mut totals[*target], *weight);
                    totals[*target] = totals[*target].map(|total| real.round(total));
                }
            }
            Scalar::Float(totals[k % targets].unwrap_or(0.0) * share)
        }))
    }
}

/// The least and greatest total of each target, with room for adding in `float32` in any order.
fn bounds(trees: &[Vec<&[Gift]>], targets: usize, aggregate: Aggregate) -> Vec<[f64; 2]> {
    let (mut bounds, mut errors) = (vec![[0.0f64; 2]; targets], vec![0.0; targets]);
    let roundings =
        trees.iter().map(|leaves| leaves.iter().map(|gifts| gifts.len()).max().unwrap_or(0)).sum::<usize>() + 4;
    let slack = (roundings as f64 * f64::from(f32::EPSILON)).exp_m1();
    for leaves in trees {
        // For each target: the least and greatest that a leaf gives it, their largest magnitude, and how many leaves do.
        let mut spans = FxHashMap::<usize, ([f64; 2], f64, usize)>::default();
        for gifts in leaves {
            let mut totals = FxHashMap::<usize, (Option<f64>, f64)>::default();
            for (target, weight) in *gifts {
                let (total, magnitude) = totals.entry(*target).or_default();
                aggregate.combine(total, *weight);
                *magnitude += weight.abs();
            }
            for (target, (total, magnitude)) in totals {
                let total = total.unwrap_or(0.0);
                let ([low, high], largest, count) = *spans.entry(target).or_insert(([total; 2], 0.0, 0));
                spans.insert(target, ([low.min(total), high.max(total)], largest.max(magnitude), count + 1));
            }
        }
        for (target, ([low, high], largest, count)) in spans {
            let [low, high] = if count < leaves.len() { [low.min(0.0), high.max(0.0)] } else { [low, high] };
            let [least, most] = bounds[target];
            let adds = matches!(aggregate, Aggregate::Sum | Aggregate::Average);
            bounds[target] = if adds { [least + low, most + high] } else { [least.min(low), most.max(high)] };
            errors[target] += largest * slack;
        }
    }
    // Rounding never takes a sum of weights of one sign across zero.
    let weights = || trees.iter().flatten().copied().flatten().map(|(_, weight)| *weight);
    let floor = if weights().all(|weight| weight >= 0.0) { 0.0 } else { f64::NEG_INFINITY };
    bounds.into_iter().zip(errors).map(|([low, high], error)| [(low - error).max(floor), high + error]).collect()
}

/// Adds the first of the base values, of which there may be `spare` more than scores.
fn plus_base(cx: &mut Cx, scores: Tensor, spare: i32) -> Result<Tensor> {
    let Some(base) = listed(cx, &BASE_VALUES)? else { return Ok(scores) };
    let (found, needed) = (&base.shape[0], &scores.shape[1]);
    cx.require(found.at_least(needed) & found.at_most(needed + spare), || {
        format!("there are {found} base values for {needed} scores")
    })?;
    cx.map(&scores.shape, |i| scores.at(i) + base.at(&i[1..]).cast(scores.dtype))
}

fn regress(cx: &mut Cx) -> Result<Tensor> {
    use Aggregate::*;
    let aggregate =
        cx.choice("aggregate_function", &[("SUM", Sum), ("AVERAGE", Average), ("MIN", Min), ("MAX", Max)])?;
    let targets = cx.fixed(&cx.positive("n_targets", None)?, "`n_targets`")?;
    let forest = Forest::by_ids(cx, "target")?;
    let sums = forest.scores(cx, targets, aggregate, DType::F32)?;
    let mut scores = plus_base(cx, sums.clone(), 0)?;
    if targets > 1 && scores != sums && forest.always_scored()?.len() < targets {
        // Of several targets, one that gets no weight gets no base value either.
        let kernel = |i: &Index| sums.at(i).equal(0.0).select(sums.at(i), scores.at(i));
        scores = cx.or_some_kernels(&scores, "a target that none of a sample's leaves names", kernel)?;
    }
    // ONNX Runtime transforms a lone target by PROBIT only.
    match Transform::read(cx)? {
        Transform::Logistic if targets == 1 => Ok(scores),
        transform => transform.apply(cx, &scores),
    }
}

fn classify(cx: &mut Cx) -> Result<Vec<Tensor>> {
    let (forest, labels, transform) = (Forest::by_ids(cx, "class")?, class_labels(cx)?, Transform::read(cx)?);
    let classes = cx.fixed(&labels.count(), "the number of classes")?;
    let mut scores = forest.scores(cx, classes, Aggregate::Sum, DType::F32)?;
    if classes == 1 || classes == 2 && forest.gifts().any(|(class, _)| *class != 0) {
        return unsupported("runtimes disagree on one class, and on two if the second has weights");
    }
    if classes > 2 {
        forest.require_candidates(cx, classes)?;
        scores = plus_base(cx, scores, 0)?;
        return Ok(vec![best_labels(cx, &labels, &scores)?, transform.apply(cx, &scores)?]);
    }
    // The one score is for the second class: a probability if no weight is negative, and otherwise a margin.
    let total = f64::from(forest.gifts().all(|(_, weight)| *weight >= 0.0));
    let lone = cx.narrow(&scores, 1, &Size::ZERO, &Size::ONE)?;
    let lone = plus_base(cx, lone, 1)?;
    let both = with_complement(cx, &lone, total)?;
    scores = match transform {
        // With a base value for each class, ONNX Runtime leaves the score first and the other at 0.
        _ if numbers(cx, "base_values")?.len() == 2 => {
            let padded = cx.map(&both.shape, |i| Expr::guard(i[1].below(1), lone.at(&i.with(1, &Size::ZERO)), 0.0))?;
            transform.apply(cx, &padded)?
        }
        Transform::Logistic => with_complement(cx, &lone, 0.0).and_then(|margins| transform.apply(cx, &margins))?,
        Transform::Probit => return transform.disputed("one score for two classes"),
        _ => both.clone(),
    };
    Ok(vec![best_labels(cx, &labels, &both)?, scores])
}

fn ensemble(cx: &mut Cx) -> Result<Tensor> {
    use Aggregate::*;
    let numbered = |name: &str, default: i64, count: usize| {
        let number = cx.attribute_or(name, default)?;
        usize::try_from(number)
            .ok()
            .filter(|k| *k < count)
            .map_or_else(|| invalid(format!("`{name}` cannot be {number}")), Ok)
    };
    let aggregate = [Average, Sum, Min, Max][numbered("aggregate_function", 1, 4)?];
    let (_, transform) = Transform::NAMED[numbered("post_transform", 0, Transform::NAMED.len())?];
    // ONNX Runtime takes each of these numbers for the other.
    if matches!(transform, Transform::Softmax | Transform::Logistic) {
        return transform.disputed("a TreeEnsemble");
    }
    let (targets, x) = (cx.fixed(&cx.positive("n_targets", None)?, "`n_targets`")?, cx.input(0)?);
    floats_only(&x)?;
    let scores = Forest::by_positions(cx)?.scores(cx, targets, aggregate, x.dtype)?;
    transform.apply(cx, &scores)
}
