//! Winograd's F(2 × 2, 3 × 3), as in Lavin and Gray (2015): 16 products for four outputs, not 36.
//!
//! Its constants are 1 and ½, so it is exact wherever the direct sum is with bits to spare, and an
//! output depends on its own window alone. Larger tiles have neither property. It subtracts inputs,
//! which turns infinities into NaN, and lets an input's rounding through a weight of zero. So
//! results that are not finite, and masked filters such as causal ones, are left to `direct`.

use std::{
    array::from_fn,
    slice::from_raw_parts,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use fuel_core::Result;
use pulp::{Arch, Simd, WithSimd};

use super::{
    Convolution, Filters, Line, Sizes,
    blocks::{Block, Blocks},
    direct::share,
    pixels::{PixelWriter, Pixels},
};
use crate::cpu::{
    gemm::{Float, MAX_DEPTH, Panels, Rows, STEPS_PER_TURN, STRIP, even_parts},
    lookahead::{Area, Intent, LINE, Lookahead},
    memory::Scratch,
    simd::vectorized,
};

const POINTS: usize = 16;

/// The third row of the filters' points is worked out from the others as it is needed. So
/// they take 4/3 of their size, and not 16/9.
pub(super) const STORED_POINTS: usize = 4 * STORED_ROWS.len();
const STORED_ROWS: [usize; 3] = [0, 1, 3];

/// The most tiles in a block: enough to be worth fetching the filters for.
const MAX_TILES: usize = 64;

/// Below these the transforms cost more than they save.
const MIN_CHANNELS: usize = 16;
const MIN_TILES: usize = 9;

pub(super) fn suits(sizes: Sizes, lines: [Line; 2]) -> bool {
    lines.iter().all(|line| {
        (line.taps, line.stride, line.dilation, line.places.1) == (3, 1, 1, 1) && line.outputs > 2
    }) && sizes.channels.min(sizes.filters) >= MIN_CHANNELS
        && lines.iter().map(|line| line.outputs.div_ceil(2)).product::<usize>() >= MIN_TILES
}

/// Returns whether it has finished the result.
pub(super) fn run<T: Float>(conv: &Convolution<T>, filters: &Filters<T>) -> Result<bool> {
    if filters.is_masked() {
        return Ok(false);
    }
    let (sizes, [down, across], arch) = (conv.sizes, conv.target.lines, conv.target.context.arch);
    let (width, pitch) =
        (filters.widths.panel, sizes.channels.next_multiple_of(filters.widths.vector));
    let blocks = Blocks::new(
        [sizes.images, down.outputs.div_ceil(2), across.outputs.div_ceil(2)],
        MAX_TILES,
    );
    // With a line to spare, so that the points do not fall on the same cache sets.
    let point_len = |pitch: usize| blocks.capacity() * pitch + LINE / size_of::<T>();
    let pixels_of = |tiles: &Block| {
        let double = |tiles: &std::ops::Range<usize>| 2 * tiles.start..2 * tiles.end;
        Block {
            planes: tiles.planes.clone(),
            rows: double(&tiles.rows),
            columns: double(&tiles.columns),
        }
    };
    let is_finite = AtomicBool::new(true);
    share(
        [sizes.groups, blocks.count(), filters.panel_count()],
        POINTS * blocks.capacity() * sizes.channels * width,
        || {
            Ok(Worker {
                writer: PixelWriter::new(conv, 4 * blocks.size[1] * blocks.size[2])?,
                inputs: Scratch::new::<T>(POINTS * point_len(pitch))?,
                derived: Scratch::new::<T>(sizes.channels * width)?,
                products: Scratch::new::<T>(POINTS * point_len(width))?,
                outputs: Scratch::new::<T>(4 * blocks.capacity() * width)?,
                ahead: Lookahead::new(),
            })
        },
        |worker, group, block| {
            let tiles = blocks.get(block);
            let mut pixels = Pixels::read(conv, group, &pixels_of(&tiles), pitch)?;
            let points = Rows { start: worker.inputs.as_mut_ptr::<T>(), pitch: point_len(pitch) };
            arch.dispatch(TransformInputs { pixels: &mut pixels, tiles: &tiles, points });
            Ok(())
        },
        |worker, (), [group, block, panel]| {
            let (tiles, right) = (blocks.get(block), filters.panel(group, panel));
            let (count, mut block) = (tiles.planes.len() * tiles.area(), pixels_of(&tiles));
            block.rows.end = block.rows.end.min(down.outputs);
            block.columns.end = block.columns.end.min(across.outputs);
            let first = group * sizes.filters + panel * width;
            let own = first..first + right.columns;
            let Worker { writer, inputs, derived, products, outputs, ahead } = worker;
            let inputs = Rows { start: inputs.as_mut_ptr::<T>(), pitch: point_len(pitch) };
            let points = Rows { start: products.as_mut_ptr::<T>(), pitch: point_len(width) };
            let mut stored = StoredPoints { first: right, channels: sizes.channels, derived };
            for step in 0..POINTS {
                let (point, matrix) = stored.get(arch, step);
                ahead.clear();
                ahead.push(stored.to_fetch(step), Intent::Read);
                if step + 1 == POINTS {
                    writer.foresee(&block, own.clone(), ahead);
                }
                ahead.spread_over(count.div_ceil(STRIP) * sizes.channels.div_ceil(STEPS_PER_TURN));
                let left = Rows { pitch, ..inputs.from(point, 0) };
                let result = Rows { pitch: width, ..points.from(point, 0) };
                for depth in even_parts(sizes.channels, MAX_DEPTH) {
                    for rows in even_parts(count, STRIP) {
                        let (left, result) =
                            (left.from(rows.start, depth.start), result.from(rows.start, 0));
                        let right = matrix.from(depth.start);
                        // SAFETY: each point has a row of inputs and of products for each tile.
                        unsafe {
                            right.multiply(arch, left, rows.len(), depth.clone(), result, ahead)
                        };
                    }
                }
            }
            let pixels = Rows { start: outputs.as_mut_ptr::<T>(), pitch: width };
            if arch.dispatch(TransformProducts {
                points,
                block: &block,
                columns: right.columns,
                pixels,
            }) {
                // SAFETY: the blocks and panels tile the result, and each pair goes to one thread.
                unsafe { writer.write(&block, own, pixels) };
            } else {
                is_finite.store(false, Relaxed);
            }
        },
    )?;
    Ok(is_finite.into_inner())
}

struct Worker<'a, T> {
    writer: PixelWriter<'a, T>,
    /// For each point, a row for each tile.
    inputs: Scratch,
    /// The filters' point that is not stored.
    derived: Scratch,
    products: Scratch,
    outputs: Scratch,
    ahead: Lookahead,
}

/// A panel of the filters. Each column of points has a, (a + b + c) / 2 and c stored in turn.
struct StoredPoints<'a, T> {
    first: Panels<T>,
    channels: usize,
    derived: &'a mut Scratch,
}

impl<T: Float> StoredPoints<'_, T> {
    /// The point that comes at `step`, and its matrix, which lasts until the next column's last.
    fn get(&mut self, arch: Arch, step: usize) -> (usize, Panels<T>) {
        let (column, place, len) = (step / 4, step % 4, self.channels * self.first.pitch);
        let stored = |place: usize| self.first.from((3 * column + place) * self.channels);
        if place < 3 {
            return (4 * STORED_ROWS[place] + column, stored(place));
        }
        // SAFETY: the panel has three matrices for each column.
        let [a, middle, c] = from_fn(|place| unsafe { from_raw_parts(stored(place).start, len) });
        let results = &mut self.derived.slice::<T>()[..len];
        vectorized!(arch, {
            for (((result, &a), &middle), &c) in results.iter_mut().zip(a).zip(middle).zip(c) {
                *result = (a + c) - middle;
            }
        });
        (4 * 2 + column, Panels { start: results.as_ptr(), ..self.first })
    }

    /// What to fetch during `step`, at an even pace that is just in time for each column's third.
    fn to_fetch(&self, step: usize) -> Area {
        let quarter = self.channels * self.first.pitch * size_of::<T>() / 4;
        Area::run(self.first.start.cast::<u8>().wrapping_add((3 * step + 6) * quarter), 3 * quarter)
    }
}

/// Applies `transform` to each row of `square`, then to each column of the result.
macro_rules! both_ways {
    ($square:expr, $len:literal -> $new_len:literal, |$line:pat_param| $transform:expr) => {{
        let square: [[_; $len]; $len] = $square;
        let mut rows = [[square[0][0]; $new_len]; $len];
        for row in 0..$len {
            let $line = square[row];
            rows[row] = $transform;
        }
        let mut result = [[square[0][0]; $new_len]; $new_len];
        for column in 0..$new_len {
            let $line: [_; $len] = from_fn(|row| rows[row][column]);
            let line = $transform;
            (0..$new_len).for_each(|row| result[row][column] = line[row]);
        }
        result
    }};
}

/// From a row of filters for each of the nine `entries`, sets the `row` of each stored point. Both
/// are whole vectors long. Returns whether each filter's entries are all zero or none.
pub(super) fn transform_filters<'a, T: Float>(
    arch: Arch,
    entries: &[T],
    is_flipped: bool,
    row: impl Fn(usize) -> &'a mut [T],
) -> bool {
    struct Transform<'a, T>([&'a [T]; 9], [&'a mut [T]; STORED_POINTS]);

    impl<T: Float> WithSimd for Transform<'_, T> {
        type Output = ();

        #[inline(always)]
        fn with_simd<S: Simd>(mut self, simd: S) {
            let (half, lanes) = (T::splat(simd, T::from_f64(0.5)), T::lanes::<S>());
            for at in (0..self.0[0].len()).step_by(lanes) {
                let read = |entry: usize| {
                    bytemuck::pod_read_unaligned(bytemuck::cast_slice(
                        &self.0[entry][at..at + lanes],
                    ))
                };
                let square = from_fn(|y| from_fn(|x| read(3 * y + x)));
                let points = both_ways!(square, 3 -> 4, |[a, b, c]| {
                    let ends = T::add_vectors(simd, a, c);
                    [a, T::mul_vectors(simd, T::add_vectors(simd, ends, b), half), T::mul_vectors(simd, T::sub_vectors(simd, ends, b), half), c]
                });
                for (stored, row) in self.1.iter_mut().enumerate() {
                    let point = &points[STORED_ROWS[stored % 3]][stored / 3];
                    row[at..at + lanes]
                        .copy_from_slice(bytemuck::cast_slice(bytemuck::bytes_of(point)));
                }
            }
        }
    }

    let len = entries.len() / 9;
    let entry = |tap: usize| &entries[if is_flipped { 8 - tap } else { tap } * len..][..len];
    arch.dispatch(Transform(from_fn(entry), from_fn(|point| &mut *row(point))));
    let is_zero = |value: &T| *value == T::zeroed();
    vectorized!(
        arch,
        (1..9).all(|tap| {
            entry(0)
                .iter()
                .zip(entry(tap))
                .fold(true, |alike, (a, b)| alike & (is_zero(a) == is_zero(b)))
        })
    )
}

/// `points` must have room for a row of the pixels' pitch for each tile.
struct TransformInputs<'a, T> {
    pixels: &'a mut Pixels,
    tiles: &'a Block,
    points: Rows<T>,
}

impl<T: Float> WithSimd for TransformInputs<'_, T> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let Self { pixels, tiles, mut points } = self;
        let (pitch, row_len) = (pixels.pitch, pixels.row_len());
        for image in 0..tiles.planes.len() {
            for row in 0..tiles.rows.len() {
                for column in 0..tiles.columns.len() {
                    let corner = pixels.first_tap::<T>([image, 2 * row, 2 * column]);
                    for at in (0..pitch).step_by(T::lanes::<S>()) {
                        // SAFETY: the padded pixels have 4 × 4 for each tile, of whole vectors.
                        let read = |y, x| unsafe {
                            corner
                                .add(y * row_len + x * pitch + at)
                                .cast::<T::Vector<S>>()
                                .read_unaligned()
                        };
                        let square = both_ways!(from_fn(|y| from_fn(|x| read(y, x))), 4 -> 4, |[a, b, c, d]| {
                            [T::sub_vectors(simd, a, c), T::add_vectors(simd, b, c), T::sub_vectors(simd, c, b), T::sub_vectors(simd, b, d)]
                        });
                        for (point, &value) in square.as_flattened().iter().enumerate() {
                            // SAFETY: see the type's comment.
                            unsafe {
                                points
                                    .from(point, at)
                                    .start
                                    .cast::<T::Vector<S>>()
                                    .write_unaligned(value)
                            };
                        }
                    }
                    points = points.from(0, pitch);
                }
            }
        }
    }
}

/// `points` must have a row for each tile, and `pixels` room for one for each output of `block`,
/// both of the pixels' pitch. It gives whether all are finite.
struct TransformProducts<'a, T> {
    points: Rows<T>,
    block: &'a Block,
    columns: usize,
    pixels: Rows<T>,
}

impl<T: Float> WithSimd for TransformProducts<'_, T> {
    type Output = bool;

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) -> bool {
        let Self { mut points, block, columns, pixels } = self;
        let (height, width, zero) =
            (block.rows.len(), block.columns.len(), T::splat(simd, T::zeroed()));
        // Zero times anything but an infinity or NaN is zero.
        let mut probes = [[zero; 2]; 2];
        for image in 0..block.planes.len() {
            for row in (0..height).step_by(2) {
                for column in (0..width).step_by(2) {
                    for at in (0..columns).step_by(T::lanes::<S>()) {
                        // SAFETY: see the type's comment.
                        let read = |point| unsafe {
                            points.from(point, at).start.cast::<T::Vector<S>>().read_unaligned()
                        };
                        let square = both_ways!(from_fn(|y| from_fn(|x| read(4 * y + x))), 4 -> 2, |[a, b, c, d]| {
                            [T::add_vectors(simd, T::add_vectors(simd, b, c), a), T::sub_vectors(simd, T::sub_vectors(simd, b, c), d)]
                        });
                        for (y, x) in [(0, 0), (0, 1), (1, 0), (1, 1)] {
                            probes[y][x] = T::mul_add(simd, square[y][x], zero, probes[y][x]);
                            if row + y < height && column + x < width {
                                let to = pixels
                                    .from((image * height + row + y) * width + column + x, at);
                                // SAFETY: see the type's comment.
                                unsafe {
                                    to.start.cast::<T::Vector<S>>().write_unaligned(square[y][x])
                                };
                            }
                        }
                    }
                    points = points.from(0, pixels.pitch);
                }
            }
        }
        bytemuck::cast_slice::<_, T>(probes.as_flattened())
            .iter()
            .all(|&probe| probe == T::zeroed())
    }
}
