//! The pass that sums weights under their factors.

use rayon::prelude::*;
use tensorproof_domains::float::FloatRange;
use tensorproof_domains::grid::{Axis, Grid, Table, offsets, volume};
use tensorproof_domains::{Lattice, vectorised};

use super::TASK;
use super::kernel::{self, BYTE_ROWS, Key, Sums, Weight};
use super::source::{Bytes, Source};

/// The columns of a task, whose sums then stay in the first cache.
const COLUMNS: usize = 1024;

/// For each result, the sums of the weights under their factors, which must be finite. Also the weights' hull.
pub fn sums(source: &mut Source, factors: &Table, summed: &dyn Fn(&Axis) -> bool) -> (Grid<Sums<f64>>, FloatRange) {
    let rows: Vec<Axis> = factors.axes().iter().filter(|axis| !source.axes.contains(axis)).copied().collect();
    Pass::new(source, factors, &rows, summed).run()
}

/// One reading of the weights for each row of factors.
struct Pass<'a> {
    source: &'a Source,
    /// The axes of the results, those of a row of weights last if it is not summed.
    axes: Vec<Axis>,
    /// The length of a row of weights, and whether it is summed.
    width: usize,
    row_is_summed: bool,
    /// For each point of the outer axes that are kept, and of those that are summed: where the factors lie.
    factor_offsets: [Vec<usize>; 2],
    /// The same for each array of weights.
    weight_offsets: [Vec<Vec<i64>>; 2],
    middles: Vec<f64>,
    radii: Vec<f64>,
    /// The weights, if they are bytes whose rows are not summed.
    bytes: Option<Bytes<'a>>,
    has_one_factor: bool,
}

/// Some outer points, some summed outer points and some columns.
type Task = [std::ops::Range<usize>; 3];

impl<'a> Pass<'a> {
    fn new(source: &'a mut Source, factors: &Table, rows: &[Axis], summed: &dyn Fn(&Axis) -> bool) -> Self {
        let row_is_summed = source.axes.last().is_none_or(summed);
        let joins_row =
            |axis: &&Axis| if row_is_summed { summed(axis) } else { !summed(axis) && !factors.varies_with(axis.0) };
        let count = source.axes.iter().rev().take_while(joins_row).count();
        source.arrange(count);
        let (outer, row) = source.axes.split_at(source.axes.len() - count);
        let (inner, kept): (Vec<Axis>, Vec<Axis>) = rows.iter().chain(outer).partition(|axis| summed(axis));
        let mut layout: Vec<_> = factors.axes().iter().filter(|axis| !row.contains(axis)).copied().collect();
        layout.extend(if row_is_summed { row } else { &[] });
        let halves = factors.spread(&layout).into_iter().map(|factor| {
            let middle = factor.low() / 2.0 + factor.high() / 2.0;
            (middle, (factor - FloatRange::point(middle)).magnitude())
        });
        let (middles, radii) = halves.unzip();
        let has_one_factor = factors.cells().iter().all(|cell| *cell == factors.cells()[0]);
        Self {
            source,
            bytes: source.as_bytes(&inner).filter(|_| !row_is_summed),
            has_one_factor,
            axes: [&kept[..], if row_is_summed { &[] } else { row }].concat(),
            width: volume(row),
            row_is_summed,
            factor_offsets: [&kept, &inner].map(|axes| offsets(&layout, axes)),
            weight_offsets: [&kept, &inner].map(|axes| source.shares(axes)),
            middles,
            radii,
        }
    }

    /// The sums for each result, and the hull of the weights.
    fn run(&self) -> (Grid<Sums<f64>>, FloatRange) {
        let [points, terms] = self.factor_offsets.each_ref().map(Vec::len);
        let split =
            |count: usize, each: usize| (0..count).step_by(each).map(move |first| first..count.min(first + each));
        let columns = if self.row_is_summed { self.width } else { self.width.div_ceil(self.width.div_ceil(COLUMNS)) };
        let terms_each = (2 * TASK).div_ceil(columns).max(terms.div_ceil(8)).min(terms);
        let mut tasks: Vec<Task> = Vec::new();
        for points in split(points, TASK.div_ceil(columns * terms_each)) {
            for columns in split(self.width, columns) {
                tasks.extend(split(terms, terms_each).map(|terms| [points.clone(), terms, columns.clone()]));
            }
        }
        let parts: Vec<_> = match &tasks[..] {
            [task] => vec![self.task(task)],
            _ => tasks.par_iter().map(|task| self.task(task)).collect(),
        };
        let (mut sums, mut weights) = (vec![[0.0; 3]; volume(&self.axes)], FloatRange::EMPTY);
        for ([points, _, columns], (part, hull)) in tasks.into_iter().zip(parts) {
            let (width, columns) = if self.row_is_summed { (1, 0..1) } else { (self.width, columns) };
            for (at, point) in points.enumerate() {
                let [centres, spreads, sizes] =
                    part.each_ref().map(|part| &part[at * columns.len()..][..columns.len()]);
                for (column, total) in sums[point * width..][columns.clone()].iter_mut().enumerate() {
                    *total = [total[0] + centres[column], total[1] + spreads[column], total[2] + sizes[column]];
                }
            }
            weights = weights.join(&hull);
        }
        (Grid::new(self.axes.clone(), sums), weights)
    }

    fn task(&self, task: &Task) -> (Sums<Vec<f64>>, FloatRange) {
        if let Some(bytes) = &self.bytes {
            return if self.has_one_factor { self.sum_bytes(bytes, task) } else { self.scale_bytes(bytes, task) };
        }
        let [points, terms, columns] = task.clone();
        let each = if self.row_is_summed { 1 } else { columns.len() };
        let mut sums = [(); 3].map(|()| vec![0.0; points.len() * each]);
        let [by_point, by_term] = &self.weight_offsets;
        let (mut keys, mut hull, mut buffer) = (i32::NO_ENDS, FloatRange::EMPTY, Vec::new());
        vectorised(
            #[inline(always)]
            || {
                for (at, point) in points.enumerate() {
                    let mut sums = sums.each_mut().map(|sums| &mut sums[at * each..][..each]);
                    let Some((elements, first)) = self.source.as_stored() else {
                        buffer.resize(columns.len() * self.source.rows_of_room(), 0.0);
                        for term in terms.clone() {
                            let offset_of = |read: usize| by_point[read][point] + by_term[read][term];
                            let row = self.source.fill(&offset_of, columns.start, &mut buffer);
                            self.add([row], point, term, &mut sums);
                            hull = hull.join(&signs_of(row));
                        }
                        continue;
                    };
                    let row = |term: usize| {
                        &elements[(first + by_point[0][point] + by_term[0][term]) as usize..][columns.clone()]
                    };
                    let mut term = terms.start;
                    while term < terms.end {
                        let count = if terms.end - term >= 4 { 4 } else { 1 };
                        if count == 4 {
                            self.add([row(term), row(term + 1), row(term + 2), row(term + 3)], point, term, &mut sums);
                        } else {
                            self.add([row(term)], point, term, &mut sums);
                        }
                        for term in term..term + count {
                            keys = kernel::widen_ends(row(term), |raw| kernel::ordered(i32::from_le_bytes(raw)), keys);
                        }
                        term += count;
                    }
                }
            },
        );
        let value = |key: i32| f32::from_bits(kernel::ordered(key) as u32).into();
        (sums, if keys.0 <= keys.1 { FloatRange::new(value(keys.0), value(keys.1)) } else { hull })
    }

    /// Under one factor, as dynamic quantisation gives, the weights can be summed first, and in narrow integers.
    fn sum_bytes(&self, bytes: &Bytes, task: &Task) -> (Sums<Vec<f64>>, FloatRange) {
        let [points, terms, columns] = task.clone();
        let [by_point, by_term] = &self.weight_offsets;
        let (middle, radius, width) = (self.middles[0], self.radii[0], columns.len());
        let (mut sums, mut negative, mut positive) = ([(); 3].map(|()| Vec::new()), false, false);
        for point in points {
            let zeros = self.source.zero_points(bytes, &|read| by_point[read][point], columns.clone());
            let mut totals = [(); 2].map(|()| vec![0.0; width]);
            for block in by_term[0][terms.clone()].chunks(BYTE_ROWS) {
                let mut parts = [(); 2].map(|()| vec![0; width]);
                vectorised(
                    #[inline(always)]
                    || {
                        for offset in block {
                            let row = &bytes.all[(bytes.first + by_point[0][point] + offset) as usize..];
                            let parts = parts.each_mut().map(|part| &mut part[..]);
                            kernel::add_bytes(&row[columns.clone()], bytes.flip, &zeros, parts);
                        }
                    },
                );
                for (total, part) in totals.iter_mut().zip(parts) {
                    total.iter_mut().zip(part).for_each(|(total, part)| *total += f64::from(part));
                }
            }
            for (sum, size) in totals[0].iter().zip(&totals[1]) {
                (negative, positive) = (negative || sum < size, positive || *sum > -size);
                let totals = [middle * sum, radius * size, middle.abs() * size];
                sums.iter_mut().zip(totals).for_each(|(sums, total)| sums.push(total));
            }
        }
        (sums, with_signs(negative, positive))
    }

    /// Under a factor for each row, the bytes are only widened, four rows at a time.
    fn scale_bytes(&self, bytes: &Bytes, task: &Task) -> (Sums<Vec<f64>>, FloatRange) {
        let [points, terms, columns] = task.clone();
        let ([by_point, by_term], width) = (&self.weight_offsets, columns.len());
        let mut sums = [(); 3].map(|()| vec![0.0; points.len() * width]);
        let (mut rows, mut ends) = ([(); 4].map(|()| vec![0i16; width]), (0, 0));
        for (at, point) in points.enumerate() {
            let zeros = self.source.zero_points(bytes, &|read| by_point[read][point], columns.clone());
            let mut sums = sums.each_mut().map(|sums| &mut sums[at * width..][..width]);
            vectorised(
                #[inline(always)]
                || {
                    for first in terms.clone().step_by(4) {
                        for (row, term) in rows.iter_mut().zip(first..terms.end) {
                            let stored = &bytes.all[(bytes.first + by_point[0][point] + by_term[0][term]) as usize..];
                            kernel::centre_bytes(&stored[columns.clone()], bytes.flip, &zeros, row);
                            ends = kernel::widen_ends(row, |weight| weight, ends);
                        }
                        if terms.end - first >= 4 {
                            self.add(rows.each_ref().map(|row| &row[..]), point, first, &mut sums);
                        } else {
                            rows.iter()
                                .zip(first..terms.end)
                                .for_each(|(row, term)| self.add([&row[..]], point, term, &mut sums));
                        }
                    }
                },
            );
        }
        (sums, with_signs(ends.0 < 0, ends.1 > 0))
    }

    /// Adds the rows of the terms from `term` on.
    #[inline(always)]
    fn add<W: Weight, const ROWS: usize>(
        &self,
        rows: [&[W]; ROWS],
        point: usize,
        term: usize,
        sums: &mut Sums<&mut [f64]>,
    ) {
        let factor = |row: usize| self.factor_offsets[0][point] + self.factor_offsets[1][term + row];
        if self.row_is_summed {
            for (at, row) in rows.into_iter().enumerate() {
                let products = kernel::dot(row, &self.middles[factor(at)..], &self.radii[factor(at)..]);
                sums.iter_mut().zip(products).for_each(|(sum, product)| sum[0] += product);
            }
        } else {
            let factors = std::array::from_fn(|row| (self.middles[factor(row)], self.radii[factor(row)]));
            let [centres, spreads, sizes] = sums;
            kernel::add_rows(rows, factors, [centres, spreads, sizes]);
        }
    }
}

/// A range that holds the weights, and is only sharp about their signs.
#[inline(always)]
fn signs_of(weights: &[f64]) -> FloatRange {
    let (negative, positive) =
        weights.iter().fold((false, false), |(below, above), w| (below | (*w < 0.0), above | (*w > 0.0)));
    with_signs(negative, positive)
}

fn with_signs(negative: bool, positive: bool) -> FloatRange {
    FloatRange::new(if negative { f64::MIN } else { 0.0 }, if positive { f64::MAX } else { 0.0 })
}
