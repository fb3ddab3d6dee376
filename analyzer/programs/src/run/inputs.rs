//! The choices of one run. Each is drawn when it is first read, and can be revised until the run starts.

use std::rc::Rc;

use rustc_hash::FxHashMap;
use tensorproof_c_ir::{FloatType, IntType, Type, VariableId};

use super::block::{Block, Cell, Datum, Origin};
use super::scalar::{Float, Pointer, WIDEST_CELL};
use super::{Machine, Ran, Stop};
use crate::Context;

/// Only this many of the first pointers may be null or share a block, since each is held against all others.
const MOST_SHARED: usize = 64;

/// Values for numbers among the parameters, by their offsets, at which a proof failed.
pub type Hints = Vec<(VariableId, u64, f64)>;

/// A source of arbitrary contents, and an offset there.
pub type Key = (usize, i128);

pub struct Inputs<'a> {
    pub rng: fastrand::Rng,
    pub values: FxHashMap<Key, (Datum, Type)>,
    pub sources: usize,
    pub hints: Option<&'a Hints>,
    /// The numbers that the source spells out.
    constants: &'a [f64],
    /// Small integers go up to this.
    scale: i128,
    /// The chances, in hundredths, of a number that is not small, and of shared or null pointers.
    odd_integers: u8,
    odd_floats: u8,
    pub odd_pointers: u8,
    /// The chance that a choice of the run, such as `unknown()`, is not zero.
    pub persistence: u8,
    /// The chance that `malloc` fails.
    failures: u8,
    /// In a run where only one call of `malloc` fails, how many succeed before it.
    successes: Option<u64>,
    /// How many allocations there have been, and which of them failed, counted from 1.
    allocations: usize,
    pub failed: Vec<usize>,
    /// The blocks that are made when first touched, as they were then.
    pub first_versions: FxHashMap<usize, Rc<Block>>,
    pointers: Vec<(Pointer, Type)>,
    /// Whether every number is as far out as the contract allows, and each array holds one value. Sums overflow so.
    pub is_extreme: bool,
    /// For such a run, whether each source holds its greatest value.
    rises: FxHashMap<usize, bool>,
}

pub fn is_extreme(seed: u64) -> bool {
    seed % 32 == 31
}

impl<'a> Inputs<'a> {
    /// Early seeds give the plainest runs, so that the first witness is easy to read.
    pub fn new(context: &'a Context, seed: u64, hints: Option<&'a Hints>) -> Self {
        let mut rng = fastrand::Rng::with_seed(seed);
        let is_simple = seed < 24 || is_extreme(seed) || (seed < 88 && seed % 4 == 2);
        let mut one_of = |options: &[u8]| if is_simple { options[0] } else { options[rng.usize(..options.len())] };
        Self {
            scale: one_of(&[2, 2, 3, 3, 4, 6, 12]).into(),
            odd_integers: one_of(&[0, 0, 0, 10, 30, 90]),
            odd_floats: one_of(&[0, 0, 20, 60, 100]),
            odd_pointers: one_of(&[0, 0, 0, 30]),
            persistence: one_of(&[75, 50, 90, 97, 100]),
            failures: one_of(&[0, 0, 10, 40]),
            successes: (seed >= 24 && seed % 4 == 2).then_some(seed / 4 % 16),
            allocations: 0,
            failed: Vec::new(),
            rng,
            values: FxHashMap::default(),
            sources: 0,
            hints,
            constants: &context.constants,
            first_versions: FxHashMap::default(),
            pointers: Vec::new(),
            is_extreme: is_extreme(seed),
            rises: FxHashMap::default(),
        }
    }

    pub fn chance(&mut self, hundredths: u8) -> bool {
        self.rng.u8(..100) < hundredths
    }

    pub fn malloc_fails(&mut self) -> bool {
        let fails = match self.successes {
            Some(left) => left == 0,
            None => self.chance(self.failures),
        };
        self.successes = self.successes.map(|left| left.wrapping_sub(1));
        self.allocations += 1;
        self.failed.extend(fails.then_some(self.allocations));
        fails
    }

    pub fn new_source(&mut self) -> usize {
        self.sources += 1;
        self.sources
    }

    pub fn small(&mut self) -> i128 {
        self.rng.i128(0..=self.scale)
    }

    fn extreme(&mut self, source: usize, ty: &Type) -> Option<Datum> {
        self.is_extreme.then_some(())?;
        let rises = *self.rises.entry(source).or_insert_with(|| self.rng.u8(..4) > 0);
        match ty {
            Type::Int(int) => Some(Datum::Int(if rises { int.greatest() } else { int.least() })),
            Type::Float(float) => Some(Datum::Float(Float::exactly(float.largest() * if rises { 1.0 } else { -1.0 }))),
            _ => None,
        }
    }

    fn constant(&mut self) -> f64 {
        self.rng.choice(self.constants).copied().unwrap_or(1.0)
    }

    pub fn integer(&mut self, int: IntType) -> i128 {
        let value = match self.rng.u8(..8) {
            0 if !self.chance(self.odd_integers) => self.rng.i128(-1..=0),
            _ if !self.chance(self.odd_integers) => self.rng.i128(1..=self.scale),
            0 => int.least(),
            1 | 2 => int.greatest(),
            3 => -self.small(),
            4 => self.rng.i128(-4..=4) << self.rng.u8(..int.bits),
            _ => {
                (self.constant().clamp(-1e20, 1e20) as i128 + self.rng.i128(-1..=1))
                    * if self.chance(10) { -1 } else { 1 }
            }
        };
        value.clamp(int.least(), int.greatest())
    }

    fn float(&mut self, ty: FloatType) -> f64 {
        let size = match self.rng.u8(..40) {
            _ if !self.chance(self.odd_floats) => f64::from(self.rng.u8(..12)) / 4.0,
            0 => return self.rng.choice([f64::NAN, f64::INFINITY, f64::NEG_INFINITY]).unwrap_or(0.0),
            1..=4 => ty.largest(),
            5..=10 => 0.0,
            11..=20 => libm::scalbn(1.0, self.rng.i32(-30..40)),
            _ => self.constant().min(ty.largest()),
        };
        ty.round(if self.rng.bool() && size != 0.0 { -size } else { size })
    }
}

impl Machine<'_> {
    /// `None` where some of its bytes were drawn as part of another type.
    pub fn input(&mut self, key: Key, ty: &Type) -> Ran<Option<Datum>> {
        self.logic.read(key);
        if let Some((datum, drawn_as)) = self.inputs.values.get(&key) {
            return Ok(drawn_as.is_like(ty).then(|| datum.clone()));
        }
        let size = self.size_of(ty)?;
        if self.drawn_over(key, size).is_some() {
            return Ok(None);
        }
        let datum = self.inputs.extreme(key.0, ty).map_or_else(|| self.draw(ty), Ok)?;
        self.inputs.values.insert(key, (datum.clone(), ty.clone()));
        Ok(Some(datum))
    }

    /// The input that has this byte, with its offset.
    pub fn input_over(&mut self, key: Key) -> Ran<(i128, Cell)> {
        if self.drawn_over(key, 1).is_none() {
            self.input(key, &Type::BYTE)?;
        }
        let (start, cell) = self.drawn_over(key, 1).ok_or(Stop::Abandoned)?;
        self.logic.read((key.0, start));
        Ok((start, cell))
    }

    fn drawn_over(&self, (source, start): Key, bytes: i128) -> Option<(i128, Cell)> {
        (start + 1 - WIDEST_CELL..start + bytes).find_map(|at| {
            let (datum, ty) = self.inputs.values.get(&(source, at))?;
            let (scalar, size) = ty.scalar().map(|scalar| (scalar, self.context.unit.abi.size(scalar).into()))?;
            (at + size > start).then(|| (at, Cell { scalar, size, datum: datum.clone() }))
        })
    }

    pub fn draw(&mut self, ty: &Type) -> Ran<Datum> {
        Ok(match ty {
            Type::Int(int) => Datum::Int(self.inputs.integer(*int)),
            Type::Float(float) => Datum::Float(Float::exactly(self.inputs.float(*float))),
            Type::Pointer(pointee) => Datum::Pointer(self.draw_pointer(pointee)?),
            _ => return Err(Stop::Abandoned),
        })
    }

    /// Mostly to a new block, of which nothing is valid until a contract says so.
    fn draw_pointer(&mut self, pointee: &Type) -> Ran<Pointer> {
        if self.inputs.pointers.len() < MOST_SHARED && self.inputs.chance(self.inputs.odd_pointers) {
            // Bytes may lie in any object, and an integer in one of the other sign.
            let may_share = |earlier: &Type| match (earlier.element().scalar(), pointee.element().scalar()) {
                (a, b) if [a, b].iter().flatten().any(|scalar| scalar.is_byte()) => {
                    *earlier != Type::Void && *pointee != Type::Void
                }
                (Some(a), Some(b)) if earlier != pointee => a != tensorproof_c_ir::Scalar::Pointer && a.is_twin_of(b),
                _ => earlier == pointee,
            };
            let all = &self.inputs.pointers;
            let fits = |start: &Pointer| {
                self.is_aligned(*start, pointee)
                    && all.iter().all(|(other, earlier)| other.block != start.block || may_share(earlier))
            };
            let alike: Vec<Pointer> = all.iter().map(|(pointer, _)| *pointer).filter(fits).collect();
            let size = self.context.unit.fixed_size(pointee).unwrap_or(0);
            let shift = if self.inputs.rng.bool() { 0 } else { self.inputs.rng.i128(-2..=2) };
            let shared = self.inputs.rng.choice(alike).filter(|_| self.inputs.chance(80));
            let Some(shared) = shared else { return Ok(Pointer::default()) };
            self.inputs.pointers.push((shared, pointee.clone()));
            return shared.plus(shift * i128::from(size));
        }
        let block = Block::arbitrary(Origin::Input, self.inputs.new_source());
        let pointer = self.allocate(block);
        self.inputs.first_versions.insert(pointer.block, self.state.blocks[pointer.block].clone());
        self.inputs.pointers.push((pointer, pointee.clone()));
        Ok(pointer)
    }
}
