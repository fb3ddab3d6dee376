//! Rows of points of a loop nest, and the sizes and conditions that are computed over them.

use std::ops::Range;

use tensorproof_domains::size::{Atom, Cond, Size, Symbol};

use crate::Fault;
use crate::lanes::Positions;

/// The most lanes of a row, which keeps a row's intermediate values in the cache.
const LONGEST_ROW: usize = 1024;
/// From this length on, a row along the innermost loop beats a longer one along another.
const LONG_ENOUGH: usize = 24;

/// A loop: its variable's number and its extent.
pub type Loop = (usize, usize);

pub fn loops_over(shape: &[usize]) -> Vec<Loop> {
    shape.iter().copied().enumerate().collect()
}

pub fn shape_of(loops: &[Loop]) -> Vec<usize> {
    loops.iter().map(|(_, extent)| *extent).collect()
}

/// The number of points, or `usize::MAX` if there are more.
pub fn extent_of(loops: &[Loop]) -> usize {
    loops.iter().fold(1, |count, (_, extent)| count.saturating_mul(*extent))
}

/// The loop along which rows run, if any has more than one trip.
pub fn row_axis(loops: &[Loop], in_order: bool) -> Option<usize> {
    let innermost = loops.iter().rposition(|(_, extent)| *extent > 1)?;
    if in_order || loops[innermost].1 >= LONG_ENOUGH {
        return Some(innermost);
    }
    (0..loops.len()).max_by_key(|axis| loops[*axis].1)
}

impl Positions {
    /// `self + scale * other`
    #[inline]
    pub fn plus(&self, scale: i64, other: &Self, lanes: usize) -> Result<Self, Fault> {
        let sum = |a: i64, b: i64| i64::try_from(i128::from(a) + i128::from(scale) * i128::from(b)).ok();
        if let (Self::Ramp { start: a, step: da }, Self::Ramp { start: b, step: db }) = (self, other)
            && let (Some(start), Some(step), Some(_)) =
                (sum(*a, *b), sum(*da, *db), sum(self.at(lanes - 1), other.at(lanes - 1)))
        {
            return Ok(Self::Ramp { start, step });
        }
        self.zip(other, lanes, sum)
    }

    fn zip(&self, other: &Self, lanes: usize, op: impl Fn(i64, i64) -> Option<i64>) -> Result<Self, Fault> {
        if let (Some(a), Some(b)) = (self.as_uniform(), other.as_uniform()) {
            return op(a, b).map(Self::uniform).ok_or_else(too_large);
        }
        let mut defined = true;
        let value = |lane| {
            let value = op(self.at(lane), other.at(lane));
            defined &= value.is_some();
            value.unwrap_or(0)
        };
        let each = (0..lanes).map(value).collect();
        if defined { Ok(Self::Each(each)) } else { Err(too_large()) }
    }
}

fn too_large() -> Fault {
    Fault::limit("a position cannot be computed in 64 bits")
}

/// A row of points: the value of each loop variable in each lane. There is always a lane.
#[derive(Clone)]
pub struct Points {
    pub lanes: usize,
    pub variables: Vec<Positions>,
}

impl Points {
    pub fn new(variables: usize) -> Self {
        Self { lanes: 1, variables: vec![Positions::uniform(0); variables] }
    }

    /// Forgets a variable's lanes, which may be fewer than those of the next row.
    pub fn unbind(&mut self, variable: usize) {
        self.variables[variable] = Positions::uniform(0);
    }

    /// Only the chosen lanes, of which there must be one, in ascending order.
    pub fn subset(&self, chosen: &[usize]) -> Self {
        let stride = chosen.get(1).map_or(0, |second| second - chosen[0]);
        let regular = chosen.windows(2).all(|pair| pair[1] - pair[0] == stride);
        let narrow = |variable: &Positions| match variable {
            _ if chosen.len() == 1 => Positions::uniform(variable.at(chosen[0])),
            Positions::Ramp { step, .. } if regular || *step == 0 => {
                Positions::Ramp { start: variable.at(chosen[0]), step: step * stride as i64 }
            }
            _ => Positions::Each(chosen.iter().map(|lane| variable.at(*lane)).collect()),
        };
        Self { lanes: chosen.len(), variables: self.variables.iter().map(narrow).collect() }
    }

    /// As [`Self::subset`], for neighbouring lanes.
    pub fn span(&self, lanes: Range<usize>) -> Self {
        let narrow = |variable: &Positions| match variable {
            _ if lanes.len() == 1 => Positions::uniform(variable.at(lanes.start)),
            Positions::Ramp { step, .. } => Positions::Ramp { start: variable.at(lanes.start), step: *step },
            Positions::Each(each) => Positions::Each(each[lanes.clone()].into()),
        };
        Self { lanes: lanes.len(), variables: self.variables.iter().map(narrow).collect() }
    }

    /// Visits each point of the loops once, with the lanes as they are. The last loop is the innermost.
    pub fn each_point(&mut self, loops: &[Loop], visit: &mut Visit) -> Result<(), Fault> {
        let Some((&(variable, extent), inner)) = loops.split_first() else { return visit(self) };
        if inner.iter().any(|(_, extent)| *extent == 0) {
            return Ok(());
        }
        (0..extent).try_for_each(|position| {
            self.variables[variable] = Positions::uniform(position as i64);
            self.each_point(inner, visit)
        })
    }

    /// From a single point, visits each point of the loops once, a row at a time, and in row-major order if asked.
    pub fn each_row(&mut self, loops: &[Loop], in_order: bool, visit: &mut Visit) -> Result<(), Fault> {
        if loops.iter().any(|(_, extent)| *extent == 0) {
            return Ok(());
        }
        let Some(along) = row_axis(loops, in_order) else { return self.each_point(loops, visit) };
        let mut outer = loops.to_vec();
        let (variable, extent) = outer.remove(along);
        self.each_point(&outer, &mut |points| {
            for start in (0..extent).step_by(LONGEST_ROW) {
                points.lanes = LONGEST_ROW.min(extent - start);
                points.variables[variable] = Positions::ramp(start as i64);
                visit(points)?;
            }
            Ok(())
        })
    }
}

pub type Visit<'a> = dyn FnMut(&mut Points) -> Result<(), Fault> + 'a;

/// A compiled [`Size`] over loop variables.
pub struct Formula {
    pub constant: i64,
    /// Variables with their coefficients.
    pub linear: Vec<(usize, i64)>,
    products: Vec<(Vec<Factor>, i64)>,
}

enum Factor {
    Variable(usize),
    Floor(Formula, Formula),
    Min(Formula, Formula),
    Max(Formula, Formula),
}

impl Formula {
    pub fn new(size: &Size) -> Result<Self, Fault> {
        if size.is_lost() {
            return Err(too_large());
        }
        let narrow = |value: i128| i64::try_from(value).map_err(|_| too_large());
        let factor = |atom: &Atom| {
            Ok(match atom {
                Atom::Symbol(symbol) => Factor::Variable(number_of(symbol)?),
                Atom::Floor(a, b) => Factor::Floor(Self::new(a)?, Self::new(b)?),
                Atom::Min(a, b) => Factor::Min(Self::new(a)?, Self::new(b)?),
                Atom::Max(a, b) => Factor::Max(Self::new(a)?, Self::new(b)?),
            })
        };
        let mut formula = Self { constant: narrow(size.constant_term())?, linear: Vec::new(), products: Vec::new() };
        for term in size.terms() {
            let coefficient = narrow(term.coefficient)?;
            match &term.factors[..] {
                [Atom::Symbol(symbol)] => formula.linear.push((number_of(symbol)?, coefficient)),
                atoms => formula.products.push((atoms.iter().map(factor).collect::<Result<_, Fault>>()?, coefficient)),
            }
        }
        Ok(formula)
    }

    /// The position of a point among those of the loops, in row-major order.
    pub fn row_major(loops: &[Loop]) -> Self {
        let mut stride = 1i64;
        let term = |&(variable, extent): &Loop| {
            let inner = stride;
            stride = stride.saturating_mul(i64::try_from(extent).unwrap_or(i64::MAX));
            (variable, inner)
        };
        Self { constant: 0, linear: loops.iter().rev().map(term).collect(), products: Vec::new() }
    }

    pub fn is_affine(&self) -> bool {
        self.products.is_empty()
    }

    pub fn over(&self, points: &Points) -> Result<Positions, Fault> {
        let lanes = points.lanes;
        let (mut sum, mut shift) = (Positions::uniform(0), self.constant);
        for (variable, coefficient) in &self.linear {
            let values = &points.variables[*variable];
            // All but one variable are usually the same in every lane.
            match values.as_uniform().and_then(|value| shift.checked_add(value.checked_mul(*coefficient)?)) {
                Some(shifted) => shift = shifted,
                None => sum = sum.plus(*coefficient, values, lanes)?,
            }
        }
        sum = if sum.as_uniform() == Some(0) {
            Positions::uniform(shift)
        } else {
            sum.plus(1, &Positions::uniform(shift), lanes)?
        };
        for (factors, coefficient) in &self.products {
            let mut product = factors[0].over(points)?;
            for factor in &factors[1..] {
                product = product.zip(&factor.over(points)?, lanes, i64::checked_mul)?;
            }
            sum = sum.plus(*coefficient, &product, lanes)?;
        }
        Ok(sum)
    }
}

impl Factor {
    fn over(&self, points: &Points) -> Result<Positions, Fault> {
        let floor = |a: i64, b: i64| Some(a.checked_div(b)? - i64::from(a % b != 0 && (a < 0) != (b < 0)));
        match self {
            Self::Variable(variable) => Ok(points.variables[*variable].clone()),
            Self::Floor(a, b) => a.over(points)?.zip(&b.over(points)?, points.lanes, floor),
            Self::Min(a, b) => a.over(points)?.zip(&b.over(points)?, points.lanes, |a, b| Some(a.min(b))),
            Self::Max(a, b) => a.over(points)?.zip(&b.over(points)?, points.lanes, |a, b| Some(a.max(b))),
        }
    }
}

pub fn number_of(symbol: &Symbol) -> Result<usize, Fault> {
    match symbol {
        Symbol::Loop(number) => Ok(*number as usize),
        Symbol::Named(_) => Err(Fault::limit(format!("the size {symbol} has no value"))),
    }
}

/// A compiled [`Cond`].
pub enum Test {
    NonNegative(Formula),
    Zero(Formula, bool),
    /// Whether all parts are needed or any will do.
    Parts(Vec<Test>, bool),
}

/// Where a test holds.
pub enum Truth {
    Uniform(bool),
    /// In these lanes, of which there is at least one. A window's padding gives that.
    Span(Range<usize>),
    Each(Vec<bool>),
}

impl Truth {
    pub fn at(&self, lane: usize) -> bool {
        match self {
            Self::Uniform(holds) => *holds,
            Self::Span(lanes) => lanes.contains(&lane),
            Self::Each(each) => each[lane],
        }
    }
}

impl Test {
    pub fn new(cond: &Cond) -> Result<Self, Fault> {
        let parts = |parts: &[Cond]| parts.iter().map(Self::new).collect::<Result<_, _>>();
        Ok(match cond {
            Cond::Constant(value) => Self::Parts(Vec::new(), *value),
            Cond::NonNegative(size) => Self::NonNegative(Formula::new(size)?),
            Cond::Zero(size) => Self::Zero(Formula::new(size)?, true),
            Cond::NonZero(size) => Self::Zero(Formula::new(size)?, false),
            Cond::All(all) => Self::Parts(parts(all)?, true),
            Cond::Any(any) => Self::Parts(parts(any)?, false),
        })
    }

    pub fn over(&self, points: &Points) -> Result<Truth, Fault> {
        let lanes = points.lanes;
        Ok(match self {
            Self::NonNegative(formula) => {
                let values = formula.over(points)?;
                match (values.extremes(lanes), &values) {
                    ((0.., _), _) => Truth::Uniform(true),
                    ((_, ..0), _) => Truth::Uniform(false),
                    ((_, most), Positions::Ramp { step, .. }) => {
                        let count = (most.unsigned_abs() / step.unsigned_abs()) as usize + 1;
                        Truth::Span(if *step > 0 { lanes - count..lanes } else { 0..count })
                    }
                    _ => Truth::Each((0..lanes).map(|lane| values.at(lane) >= 0).collect()),
                }
            }
            Self::Zero(formula, wanted) => {
                let values = formula.over(points)?;
                match values.extremes(lanes) {
                    (0, 0) => Truth::Uniform(*wanted),
                    (1.., _) | (_, ..0) => Truth::Uniform(!wanted),
                    _ => Truth::Each((0..lanes).map(|lane| (values.at(lane) == 0) == *wanted).collect()),
                }
            }
            Self::Parts(parts, all) => {
                let mut truth = Truth::Uniform(*all);
                for part in parts {
                    truth = match (truth, part.over(points)?) {
                        (_, Truth::Uniform(value)) if value != *all => return Ok(Truth::Uniform(value)),
                        (other, Truth::Uniform(_)) | (Truth::Uniform(_), other) => other,
                        (Truth::Span(a), Truth::Span(b)) if *all && a.start.max(b.start) < a.end.min(b.end) => {
                            Truth::Span(a.start.max(b.start)..a.end.min(b.end))
                        }
                        (a, b) if *all => Truth::Each((0..lanes).map(|lane| a.at(lane) & b.at(lane)).collect()),
                        (a, b) => Truth::Each((0..lanes).map(|lane| a.at(lane) | b.at(lane)).collect()),
                    };
                }
                truth
            }
        })
    }

    /// Visits the points at which the test holds, if there are any.
    pub fn restrict(&self, points: &mut Points, visit: &mut Visit) -> Result<(), Fault> {
        match self.over(points)? {
            Truth::Uniform(true) => visit(points),
            Truth::Uniform(false) => Ok(()),
            Truth::Span(lanes) => visit(&mut points.span(lanes)),
            Truth::Each(holds) => match lanes_where(&holds, true) {
                chosen if chosen.is_empty() => Ok(()),
                chosen => visit(&mut points.subset(&chosen)),
            },
        }
    }
}

pub fn lanes_where(truths: &[bool], wanted: bool) -> Vec<usize> {
    let mut lanes = Vec::with_capacity(truths.len());
    lanes.extend((0..truths.len()).filter(|lane| truths[*lane] == wanted));
    lanes
}
