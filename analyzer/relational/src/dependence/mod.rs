//! Which elements of each tensor may differ between two runs whose inputs differ only in a given region.
//!
//! This is a taint analysis over index maps. One position is *watched*: it has symbols of its own, so one pass speaks
//! for every position. The inputs may differ wherever the promise says that the watched position does not look, and
//! the promise holds if the output is clean there.
//!
//! A masked term drops out only where [ranges by region](pieces) show that it is the same number in both runs.

mod pieces;
mod region;

use rustc_hash::FxHashMap;
use tensorproof_domains::Lattice;
use tensorproof_domains::float::FloatRange;
use tensorproof_domains::size::{Facts, Size, Symbol};
use tensorproof_ir::stage::{
    Binary, CastMode, Definition, Expr, Fold, FoldOp, Kind, PlanNode, Scatter, Step, Tensor, TensorId, axis_variable,
};

use self::pieces::{Piece, merged, region_where};
use self::region::Region;
use crate::Staged;
use crate::indices::Indices;
use crate::scope::{Scope, axes_of, identity_index, placed};
use crate::staged::{Stretch, variant_of};

/// Where the inputs of the two runs may differ.
#[derive(Clone, Debug)]
pub struct Variation {
    pub positions: Positions,
    /// The size of each axis that a position has.
    pub extents: Vec<Size>,
    /// The inputs that have positions, and which of their axes those are. The other inputs are the same in both runs.
    pub inputs: Vec<(TensorId, Vec<usize>)>,
}

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Positions {
    /// All but the watched one.
    Others,
    /// Those after the watched one.
    Later,
    /// Those at which this input is 0. At the watched one it is not.
    Masked(TensorId),
}

/// How far a variation reaches.
pub struct Reach<'a> {
    staged: Staged<'a>,
    variation: &'a Variation,
    facts: Facts,
    watched: Vec<Size>,
    flush_subnormals: bool,
    indices: Indices<'a>,
    /// Over each tensor's axis variables. A tensor that is not here is the same in both runs.
    elements: FxHashMap<TensorId, Element>,
}

#[derive(Clone, Debug)]
struct Element {
    /// At least where the runs differ, the sign of a zero aside.
    differs: Region,
    /// Whether a zero may have another sign in the other run.
    has_loose_zeros: bool,
    /// They cover all positions, unless there are none.
    pieces: Vec<Piece>,
}

impl Element {
    const SAME: Self = Self { differs: Region::NOWHERE, has_loose_zeros: false, pieces: Vec::new() };

    fn differing(differs: Region) -> Self {
        Self { differs, ..Self::SAME }
    }

    fn is_same(&self) -> bool {
        self.differs.is_empty() && !self.has_loose_zeros
    }

    /// Clean wherever it is one number.
    fn with_pieces(mut self, pieces: impl IntoIterator<Item = Piece>) -> Self {
        self.pieces = merged(pieces);
        if !self.differs.is_empty() && self.pieces.iter().any(Piece::is_fixed) {
            let narrowed = self.differs.and(&region_where(&self.pieces, |piece| !piece.is_fixed()));
            self.differs = narrowed.small().unwrap_or(self.differs);
            self.has_loose_zeros |= self.pieces.iter().any(|piece| piece.range == FloatRange::ZERO);
        }
        self
    }
}

impl<'a> Reach<'a> {
    /// For two runs that meet the facts and get to the end. No branch that the analysis took may depend on data.
    pub fn new(staged: Staged<'a>, facts: &Facts, variation: &'a Variation, flush_subnormals: bool) -> Self {
        // No dim can have a name that starts with a NUL.
        let watched: Vec<_> = (0..variation.extents.len()).map(|axis| Size::named(&format!("\0{axis}"))).collect();
        let mut facts = facts.clone();
        watched.iter().zip(&variation.extents).for_each(|(at, extent)| facts.assume(&at.indexes(extent)));
        let (indices, elements) = (Indices::new(staged), FxHashMap::default());
        let mut reach = Self { staged, variation, facts: facts.clone(), watched, flush_subnormals, indices, elements };
        for stretch in staged.stretches() {
            match stretch {
                Stretch::Spelt(step) => reach.add_step(step, &Scope::of_shape(&facts, &step.tensor.shape)),
                Stretch::Opaque(node) => reach.add_opaque(node),
            }
        }
        reach
    }

    /// Whether the tensor is the same in both runs at the watched position. `axes` gives, for each of the tensor's
    /// axes, the axis of positions that it is. `false` means unknown.
    pub fn spares(&self, id: TensorId, axes: &[Option<usize>]) -> bool {
        let Some(element) = self.elements.get(&id) else { return true };
        let (shape, scope) = (&self.staged.plan[id].tensor.shape, Scope::of_shape(&self.facts, &[]));
        let dims: Vec<_> =
            shape.iter().map(|dim| if self.staged.is_over_dims(dim) { dim.clone() } else { Size::LOST }).collect();
        let scope = scope.with(&axes_of(&dims));
        let at = |(plain, axis): (Size, &Option<usize>)| axis.map_or(plain, |axis| self.watched[axis].clone());
        let index: Vec<_> = identity_index(shape.len()).into_iter().zip(axes).map(at).collect();
        let kept = Region::kept(self.watched.clone(), true).substitute(&|_| None, &scope);
        element.differs.substitute(&placed(&index), &scope).and(&kept).is_empty()
    }

    /// The stage, on the way to a tensor that is not spared, at which positions first mix.
    pub fn first_mixing(&self, mut id: TensorId) -> TensorId {
        let plan = self.staged.plan;
        let is_mixed = |id: &TensorId| {
            let axis = |dim: &Size| {
                self.variation.extents.iter().position(|extent| extent == dim && dim.as_constant().is_none())
            };
            let axes: Vec<_> = plan[*id].tensor.shape.iter().map(axis).collect();
            let has_positions = (0..self.watched.len()).all(|axis| axes.contains(&Some(axis)));
            let is_whole = self.elements.get(id).is_some_and(|element| element.differs.may_be_whole());
            plan[*id].node.is_some() && if has_positions { !self.spares(*id, &axes) } else { is_whole }
        };
        loop {
            let mut operands = plan[id].definition.operands().into_iter().map(|operand| operand.id).filter(is_mixed);
            match operands.by_ref().min() {
                Some(earlier) => id = earlier,
                None => return id,
            }
        }
    }

    fn add_step(&mut self, step: &Step, scope: &Scope) {
        let (tensor, index) = (&step.tensor, identity_index(step.tensor.rank()));
        self.indices.derive(step, scope);
        let is_known = |operand: &&Tensor| self.elements.contains_key(&operand.id);
        let element = match &step.definition {
            Definition::Input(_) => self.input(tensor, scope),
            Definition::Constant(array) => {
                Element::SAME.with_pieces(pieces::of_triangle(array, scope).unwrap_or_default())
            }
            // What is computed as a shape is no mask.
            Definition::Map(_)
                if step.contents.is_some() && tensor.rank() < 2 && !step.definition.operands().iter().any(is_known) =>
            {
                return;
            }
            Definition::Map(expr) => self.expr(expr, step, scope),
            Definition::Reshape(of) if is_known(&of) => {
                self.load(of, &scope.reshaped(&index, &tensor.shape, &of.shape), step, scope)
            }
            Definition::Lemma { of, .. } => self.load(of, &index, step, scope),
            Definition::Between(low, high) => {
                let read = variant_of(step).into_iter().chain([low, high]).map(|part| self.expr(part, step, scope));
                read.fold(Element::SAME, |all, one| Element {
                    has_loose_zeros: all.has_loose_zeros || one.has_loose_zeros,
                    ..Element::differing(all.differs.or(&one.differs).bounded())
                })
            }
            Definition::Scatter(scatter) => self.scatter(scatter, step, scope),
            _ => return,
        };
        let hull = || self.staged.values.range(tensor.id);
        let narrowed = |piece: &Piece| Piece { range: piece.range.meet(&hull()), ..piece.clone() };
        let pieces: Vec<_> = element.pieces.iter().map(narrowed).collect();
        let mut element = element.with_pieces(pieces);
        if matches!(&element.pieces[..], [only] if only.range == hull() && !only.is_fixed()) {
            element.pieces.clear();
        }
        element.has_loose_zeros &= tensor.dtype.is_float();
        if !element.is_same() || !element.pieces.is_empty() {
            self.elements.insert(tensor.id, element);
        }
    }

    fn add_opaque(&mut self, node: &PlanNode) {
        let differs = |id: &TensorId| self.elements.get(id).is_some_and(|element| !element.is_same());
        if self.staged.is_random(node) || self.staged.reads(node).iter().any(differs) {
            self.elements.extend(node.steps.clone().map(|id| (TensorId(id), Element::differing(Region::everywhere()))));
        }
    }

    fn input(&self, tensor: &Tensor, scope: &Scope) -> Element {
        let (here, range) = (scope.position(), self.staged.values.range(tensor.id));
        if self.variation.positions == Positions::Masked(tensor.id) {
            let least = if tensor.dtype.is_float() || range.low() < 0.0 { range.low() } else { range.low().max(1.0) };
            let kept = Piece {
                region: Region::kept(here.clone(), true),
                range: range.restricted(least, range.high()).join(&range.non_finite_part()),
            };
            return Element::SAME
                .with_pieces([kept, Piece { region: Region::kept(here, false), range: FloatRange::ZERO }]);
        }
        let Some((_, axes)) = self.variation.inputs.iter().find(|(id, _)| *id == tensor.id) else {
            return Element::SAME;
        };
        let position: Vec<_> = axes.iter().map(|axis| here[*axis].clone()).collect();
        let differs = match self.variation.positions {
            Positions::Others => Region::of(&position[0].differs(&self.watched[0]), scope),
            Positions::Later => Region::of(&position[0].above(&self.watched[0]), scope),
            Positions::Masked(_) => Some(Region::kept(position, false)),
        };
        Element::differing(differs.unwrap_or_else(Region::everywhere)).with_pieces([Piece::whole(range)])
    }

    fn load(&self, tensor: &Tensor, index: &[Size], step: &Step, scope: &Scope) -> Element {
        let Some(element) = self.elements.get(&tensor.id) else { return Element::SAME };
        if tensor.shape == step.tensor.shape
            && !matches!(step.definition, Definition::Scatter(_))
            && index == identity_index(index.len())
        {
            return element.clone();
        }
        let moved = |region: &Region| region.substitute(&placed(index), scope);
        let pieces = element.pieces.iter().map(|piece| Piece { region: moved(&piece.region), range: piece.range });
        Element { differs: moved(&element.differs), pieces: merged(pieces), ..*element }
    }

    fn expr(&self, expr: &Expr, step: &Step, scope: &Scope) -> Element {
        if expr.dtype == tensorproof_ir::DType::Bool
            && let Some(cond) = self.indices.cond(expr, scope)
        {
            return Element::SAME.with_pieces(pieces::of_truth(&cond, scope));
        }
        let child = |part| (part, self.expr(part, step, scope));
        match expr.kind() {
            Kind::Load(tensor, index) => self.load(tensor, index, step, scope),
            Kind::Guard(cond, a, b) => {
                let pieces = pieces::of_truth(cond, scope);
                self.choice(Element { pieces, ..Element::SAME }, [child(a), child(b)])
            }
            Kind::Select(cond, a, b) => self.choice(self.expr(cond, step, scope), [child(a), child(b)]),
            Kind::Fold(fold) => self.fold(fold, step, scope),
            Kind::Lookup(lookup, body) => {
                if let Some(body) = self.indices.looked_up(lookup, body, scope) {
                    return self.expr(&body, step, scope);
                }
                let binder = [(lookup.variable.clone(), lookup.extent.clone())];
                let (index, body) =
                    (self.expr(&lookup.index, step, scope), self.expr(body, step, &scope.with(&binder)));
                let differs = index.differs.or(&body.differs.for_some(&binder, scope)).bounded();
                Element { differs, has_loose_zeros: body.has_loose_zeros, pieces: Vec::new() }
            }
            _ => self.primitive(expr, &expr.children().map(child).collect::<Vec<_>>()),
        }
    }

    /// Holds every value of the expression.
    fn range(&self, expr: &Expr) -> FloatRange {
        match expr.kind() {
            Kind::Load(tensor, _) => self.staged.values.range(tensor.id),
            _ => pieces::transfer(
                expr,
                &expr.children().map(|child| self.range(child)).collect::<Vec<_>>(),
                self.flush_subnormals,
            ),
        }
    }

    fn covering(&self, expr: &Expr, element: &Element) -> Vec<Piece> {
        if element.pieces.is_empty() { vec![Piece::whole(self.range(expr))] } else { element.pieces.clone() }
    }

    fn primitive(&self, expr: &Expr, operands: &[(&Expr, Element)]) -> Element {
        let differs = operands.iter().fold(Region::NOWHERE, |all, (_, operand)| all.or(&operand.differs)).bounded();
        let has_loose_zeros = operands.iter().any(|(_, operand)| operand.has_loose_zeros);
        let is_loose = |(part, operand): &(&Expr, Element)| operand.has_loose_zeros && self.range(part).contains(0.0);
        let shows_sign = match expr.kind() {
            Kind::Binary(Binary::Div, ..) => is_loose(&operands[1]),
            Kind::Binary(Binary::Pow, _, exponent) => is_loose(&operands[0]) && self.range(exponent).low() < 0.0,
            Kind::Cast(CastMode::Bits, _) => is_loose(&operands[0]),
            _ => false,
        };
        let element = Element {
            differs: if shows_sign { Region::everywhere() } else { differs },
            has_loose_zeros,
            pieces: Vec::new(),
        };
        if operands.iter().all(|(_, operand)| operand.pieces.is_empty()) {
            return element;
        }
        let mut cases = vec![(Region::everywhere(), Vec::new())];
        for (part, operand) in operands {
            let pieces = self.covering(part, operand);
            let within = |(region, ranges): &(Region, Vec<FloatRange>), piece: &Piece| {
                (region.and(&piece.region), [&ranges[..], &[piece.range]].concat())
            };
            cases = cases.iter().flat_map(|case| pieces.iter().map(move |piece| within(case, piece))).collect();
        }
        let piece = |(region, ranges): (Region, Vec<_>)| Piece {
            region,
            range: pieces::transfer(expr, &ranges, self.flush_subnormals),
        };
        element.with_pieces(cases.into_iter().map(piece))
    }

    fn choice(&self, cond: Element, sides: [(&Expr, Element); 2]) -> Element {
        let (mut differs, mut pieces) = (cond.differs.clone(), Vec::new());
        for ((part, side), truth) in sides.iter().zip([1.0, 0.0]) {
            if cond.pieces.is_empty() {
                differs = differs.or(&side.differs);
                continue;
            }
            differs = differs.or(&side.differs.and(&region_where(&cond.pieces, |piece| piece.range.contains(truth))));
            let taken = region_where(&cond.pieces, |piece| piece.range == FloatRange::point(truth));
            pieces.extend(
                self.covering(part, side)
                    .iter()
                    .map(|piece| Piece { region: piece.region.and(&taken), range: piece.range }),
            );
        }
        let either = region_where(&cond.pieces, |piece| !piece.is_fixed());
        if !either.is_empty() {
            pieces.push(Piece { region: either, range: self.range(sides[0].0).join(&self.range(sides[1].0)) });
        }
        let has_loose_zeros = sides.iter().any(|(_, side)| side.has_loose_zeros);
        Element { differs: differs.bounded(), has_loose_zeros, pieces: Vec::new() }.with_pieces(pieces)
    }

    /// An element differs if it did in the base, or if a write that may land on it does.
    fn scatter(&self, scatter: &Scatter, step: &Step, scope: &Scope) -> Element {
        let lookups = scatter.lookups.iter().map(|lookup| (lookup.variable.clone(), lookup.extent.clone()));
        let loops: Vec<_> = axes_of(&scatter.extents).into_iter().chain(lookups).collect();
        let inner = Scope::of_shape(scope.facts, &[]).with(&loops);
        let parts: Vec<_> =
            step.definition.expressions().into_iter().map(|part| self.expr(part, step, &inner)).collect();
        let writes = parts.iter().fold(Region::NOWHERE, |all, part| all.or(&part.differs)).bounded();
        // A loop that runs along an axis of the result takes the position on that axis. The others may be anywhere.
        let axis_of = |variable: &Symbol| {
            let is_a_loop = loops[..scatter.extents.len()].iter().any(|(bound, _)| bound == variable);
            scatter.at.iter().position(|at| at.as_symbol() == Some(variable)).filter(|_| is_a_loop)
        };
        let others: Vec<_> = loops.iter().filter(|(variable, _)| axis_of(variable).is_none()).cloned().collect();
        let writes = writes.for_some(&others, &inner);
        let writes = writes.substitute(&|variable| axis_of(variable).map(|axis| axis_variable(axis).into()), scope);
        let base = self.load(&scatter.base, &identity_index(scatter.base.rank()), step, scope);
        let has_loose_zeros = base.has_loose_zeros || parts.iter().any(|part| part.has_loose_zeros);
        Element { differs: base.differs.or(&writes).bounded(), has_loose_zeros, pieces: Vec::new() }
    }

    fn fold(&self, fold: &Fold, step: &Step, scope: &Scope) -> Element {
        let inner = scope.with(&fold.loops);
        let body = self.expr(&fold.body, step, &inner);
        let is_guarded =
            |(variable, _): &(Symbol, Size)| fold.guard.symbols().contains(variable) && body.differs.mentions(variable);
        let guard = fold.loops.iter().any(is_guarded).then(|| Region::of(&fold.guard, &inner)).flatten();
        let terms = guard.map_or(body.differs.clone(), |guard| body.differs.and(&guard));
        let differs = terms.for_some(&fold.loops, scope).bounded();
        let plain = Element { differs, has_loose_zeros: body.has_loose_zeros, pieces: Vec::new() };
        self.greatest(fold, &body, &plain, step, scope).unwrap_or(plain)
    }

    /// A maximum does not depend on terms that are all below one which it surely has, as masked scores are below that
    /// of a query's own key.
    fn greatest(&self, fold: &Fold, body: &Element, plain: &Element, step: &Step, scope: &Scope) -> Option<Element> {
        let [(variable, extent)] = &fold.loops[..] else { return None };
        let is_plain = matches!(step.definition, Definition::Map(_))
            && fold.op == FoldOp::Max
            && fold.guard.conjuncts().is_empty();
        let pieces = Some(&body.pieces).filter(|pieces| is_plain && pieces.iter().all(|piece| !piece.range.nan))?;
        let best = pieces.iter().map(|piece| piece.range.low()).reduce(f64::max)?;
        let ceiling = pieces.iter().map(|piece| piece.range.high()).filter(|high| *high < best).reduce(f64::max)?;
        let is_above = |piece: &Piece| piece.range.low() > ceiling;
        let floor = pieces.iter().filter(|piece| is_above(piece)).map(|piece| piece.range.low()).reduce(f64::min)?;

        // The terms that are likely to be kept: the element's own position, counted from the end, and the watched one.
        let shifted = identity_index(step.tensor.rank()).into_iter().zip(&*step.tensor.shape);
        let shifted =
            shifted.filter(|(_, dim)| dim.as_constant().is_none() || *dim == extent).map(|(at, dim)| at + extent - dim);
        let above = region_where(pieces, is_above);
        let terms = shifted.chain(self.watched.iter().cloned()).filter(|term| scope.indexes(term, extent));
        let at_term = |term: Size| above.substitute(&|symbol| (symbol == variable).then(|| term.clone()), scope);
        let sure = terms.map(at_term).fold(Region::NOWHERE, |all, more| all.or(&more));
        let unsure = sure.complement()?;

        let counted = body.differs.and(&region_where(pieces, |piece| piece.range.high() > ceiling));
        let differs = counted.for_some(&fold.loops, scope).or(&plain.differs.and(&unsure)).bounded();
        let all = pieces.iter().fold(FloatRange::EMPTY, |all, piece| all.join(&piece.range));
        let high = all.meet(&FloatRange::new(floor, f64::INFINITY));
        let unknown = tensorproof_ranges::primitive::anything(fold.body.dtype);
        Some(
            Element { differs, ..plain.clone() }
                .with_pieces([Piece { region: sure, range: high }, Piece { region: unsure, range: unknown }]),
        )
    }
}
