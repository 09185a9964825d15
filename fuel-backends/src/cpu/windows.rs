//! Convolution, as a product whose right side is gathered from the image as it is packed, and
//! pooling. Both go a tap at a time along output rows, where their loops are plain.

use std::ops::Range;

use fuel_core::{
    DType, Result, View, WithDType,
    kernel::{MatmulDims, PoolOp, Window},
};
use pulp::Arch;

use super::{
    Context,
    array::Region,
    block::{Code, Machine},
    dense::{self, Owned},
    gemm::{self, Matrices, Number, Panels, RightSide, Widths},
    map::GRAIN,
    simd::vectorized,
    threads,
};

/// A window over planes of a given size.
struct Sliding<'a> {
    window: &'a Window,
    plane: [usize; 2],
    transposed: bool,
}

/// Outputs `first`, `first + step` and so on, which read `count` inputs from `source` on.
#[derive(Clone, Copy)]
struct Taps {
    first: usize,
    step: usize,
    source: usize,
    source_step: usize,
    count: usize,
}

impl<'a> Sliding<'a> {
    fn new(context: &Context, window: &'a Window, transposed: bool) -> Self {
        let dims = context.sources[0].view.dims();
        Self { window, plane: [dims[2], dims[3]], transposed }
    }

    /// Those of `outputs` on `axis` for which `tap` falls inside the plane.
    #[inline(always)]
    fn along(&self, axis: usize, tap: usize, outputs: Range<usize>) -> Option<Taps> {
        let Window { stride, dilation, padding, .. } = self.window;
        let (stride, reach, padding) = (stride[axis], tap * dilation[axis], padding[axis]);
        // The wider side is at `index * stride + reach - padding` of the narrower side's `index`.
        let (narrow, wide) = match self.transposed {
            true => (0..self.plane[axis], outputs),
            false => (outputs, 0..self.plane[axis]),
        };
        let index_at = |wide: usize| match (wide + padding).saturating_sub(reach) {
            distance if stride == 1 => distance,
            distance => distance.div_ceil(stride),
        };
        let indices = index_at(wide.start).max(narrow.start)..index_at(wide.end).min(narrow.end);
        let (index, count) = (indices.start, indices.len());
        (count > 0).then(|| match (self.transposed, index * stride + reach - padding) {
            (true, first) => Taps { first, step: stride, source: index, source_step: 1, count },
            (false, source) => Taps { first: index, step: 1, source, source_step: stride, count },
        })
    }

    /// What `tap` reads for `places` of an output plane, one output row at a time. `first` counts
    /// from the first of the places, and `source` from the start of the input plane.
    #[inline(always)]
    fn each_row(&self, tap: usize, places: Range<usize>, mut read: impl FnMut(Taps)) {
        let (width, taps_across) = (self.window.output[1], self.window.size[1]);
        let Some(rows) =
            self.along(0, tap / taps_across, places.start / width..places.end.div_ceil(width))
        else {
            return;
        };
        for index in 0..rows.count {
            let (start, source_row) =
                ((rows.first + index * rows.step) * width, rows.source + index * rows.source_step);
            let columns = places.start.saturating_sub(start)..width.min(places.end - start);
            if let Some(taps) = self.along(1, tap % taps_across, columns) {
                let (first, source) =
                    (start + taps.first - places.start, source_row * self.plane[1] + taps.source);
                read(Taps { first, source, ..taps });
            }
        }
    }

    fn plane_len(&self) -> usize {
        self.plane[0] * self.plane[1]
    }

    fn taps(&self) -> usize {
        self.window.size[0] * self.window.size[1]
    }

    fn places(&self) -> usize {
        self.window.output[0] * self.window.output[1]
    }
}

impl Taps {
    #[inline(always)]
    fn zip<T: Copy, R>(
        self,
        outputs: &mut [R],
        plane: &[T],
        mut update: impl FnMut(&mut R, T, usize),
    ) {
        let (outputs, inputs) = (&mut outputs[self.first..], &plane[self.source..]);
        if self.step == 1 && self.source_step == 1 {
            for (index, (output, &input)) in
                outputs[..self.count].iter_mut().zip(inputs).enumerate()
            {
                update(output, input, self.source + index);
            }
            return;
        }
        for index in 0..self.count {
            let from = index * self.source_step;
            update(&mut outputs[index * self.step], inputs[from], self.source + from);
        }
    }
}

pub(super) fn conv(
    code: &Code,
    context: &Context,
    window: &Window,
    transposed: bool,
) -> Result<()> {
    let sliding = Sliding::new(context, window, transposed);
    match context.sources[0].dtype {
        DType::F64 => convolve::<f64>(code, context, sliding),
        _ => convolve::<f32>(code, context, sliding),
    }
}

fn convolve<T: Number + WithDType>(code: &Code, context: &Context, sliding: Sliding) -> Result<()> {
    let (dims, groups, taps) =
        (context.sources[0].view.dims(), sliding.window.groups, sliding.taps());
    let (images, channels, n) = (dims[0], dims[1] / groups, sliding.places());
    let (m, k) = (context.count / (images * groups * n), channels * taps);
    let multiply = |filters: &[T]| {
        let view = View::new([(images, 0), (groups, m * k), (m, k), (k, 1)], 0);
        let left = Matrices::new(filters.as_ptr().cast(), T::DTYPE, &view);
        dense::with_input(context, 0, |planes: &[T]| {
            let patches = Patches { sliding: &sliding, planes, channels };
            gemm::multiply(
                code,
                context,
                MatmulDims { batch: images * groups, m, n, k },
                &left,
                &patches,
            )
        })
    };
    dense::with_input(context, 1, |weights: &[T]| {
        if !sliding.transposed {
            return multiply(weights);
        }
        let mut filters = Owned::<T>::new(weights.len())?;
        for (index, slice) in filters.chunks_exact_mut(taps).enumerate() {
            let (group, filter, channel) =
                (index / (m * channels), index / channels % m, index % channels);
            slice.copy_from_slice(
                &weights[((group * channels + channel) * m + filter) * taps..][..taps],
            );
        }
        multiply(&filters)
    })
}

/// For each image and group, the matrix `[channels × taps, places]` of what each tap reads.
struct Patches<'a, T> {
    sliding: &'a Sliding<'a>,
    planes: &'a [T],
    /// In one group.
    channels: usize,
}

impl<T: Number> RightSide<T> for Patches<'_, T> {
    fn identity(&self, index: usize) -> usize {
        index
    }

    unsafe fn panels(
        &self,
        arch: Arch,
        index: usize,
        depth: Range<usize>,
        columns: Range<usize>,
        room: *mut T,
    ) -> Panels<T> {
        let (sliding, widths) = (self.sliding, Widths::of::<T>(arch));
        let pitch = Panels::<T>::pitch(widths, columns.len());
        let panel_stride = depth.len() * pitch;
        // SAFETY: the caller vouches for this much room.
        let all = unsafe {
            std::slice::from_raw_parts_mut(
                room,
                Panels::<T>::room(widths, [depth.len(), columns.len()]),
            )
        };
        let (taps, plane_len) = (sliding.taps(), sliding.plane_len());
        let panels = all.chunks_exact_mut(panel_stride).zip(columns.clone().step_by(widths.panel));
        for (panel, first) in panels {
            // A tap reads the same places of every channel.
            for (line, row) in depth.clone().enumerate().take(taps) {
                let stencil =
                    Stencil::new(sliding, row % taps, first..columns.end.min(first + widths.panel));
                let channels = index * self.channels + row / taps..;
                let lines = panel[line * pitch..].chunks_mut(taps * pitch).zip(channels);
                vectorized!(
                    arch,
                    for (line, channel) in lines {
                        stencil.read(self.planes, channel * plane_len, &mut line[..pitch]);
                    }
                );
            }
        }
        Panels { start: room, pitch, panel_stride, columns: columns.len(), widths }
    }
}

/// The most columns in a panel.
const MAX_PANEL: usize = 64;

/// What one tap reads of a plane, for the places of one panel.
struct Stencil {
    /// For each place, where in the plane; 0 on padding.
    sources: [usize; MAX_PANEL],
    /// For each place, 0 on padding.
    is_inside: [u32; MAX_PANEL],
    /// If the places read neighbours, as with a stride of 1 and the same width out as in: where the
    /// first would read. That may be before the plane.
    first_source: Option<isize>,
}

impl Stencil {
    fn new(sliding: &Sliding, tap: usize, places: Range<usize>) -> Self {
        let (mut sources, mut is_inside) = ([0; MAX_PANEL], [0; MAX_PANEL]);
        let (mut shift, mut is_even) = (None, true);
        sliding.each_row(tap, places, |Taps { first, step, source, source_step, count }| {
            let own = source as isize - first as isize;
            is_even &= step == source_step && *shift.get_or_insert(own) == own;
            for at in 0..count {
                (sources[first + at * step], is_inside[first + at * step]) =
                    (source + at * source_step, 1);
            }
        });
        Self { sources, is_inside, first_source: shift.filter(|_| is_even) }
    }

    /// Fills `line` from the plane that starts at `start`.
    #[inline(always)]
    fn read<T: Number>(&self, planes: &[T], start: usize, line: &mut [T]) {
        let first = self.first_source.and_then(|first| start.checked_add_signed(first));
        let neighbours = first.and_then(|first| planes.get(first..first + line.len()));
        let keep = |is_inside: u32, value: T| {
            std::hint::select_unpredictable(is_inside != 0, value, T::zeroed())
        };
        // By whole vectors, as the compiler's own loop would leave a line this short to its tail.
        match (neighbours, line.as_chunks_mut::<8>()) {
            (Some(values), (chunks, [])) => {
                let inputs =
                    values.as_chunks::<8>().0.iter().zip(self.is_inside.as_chunks::<8>().0);
                for (chunk, (values, is_inside)) in chunks.iter_mut().zip(inputs) {
                    *std::hint::black_box(chunk) =
                        std::array::from_fn(|at| keep(is_inside[at], values[at]));
                }
            }
            _ => {
                let plane = &planes[start..];
                for ((patch, &source), &is_inside) in
                    line.iter_mut().zip(&self.sources).zip(&self.is_inside)
                {
                    *patch = keep(is_inside, plane[source]);
                }
            }
        }
    }
}

pub(super) fn pool(code: &Code, context: &Context, window: &Window, op: PoolOp) -> Result<()> {
    let sliding = Sliding::new(context, window, false);
    match context.sources[0].dtype {
        DType::F64 => dense::with_input(context, 0, |planes: &[f64]| {
            pool_planes(code, context, &sliding, op, planes)
        }),
        _ => dense::with_input(context, 0, |planes: &[f32]| {
            pool_planes(code, context, &sliding, op, planes)
        }),
    }
}

fn pool_planes<T: Number + WithDType>(
    code: &Code,
    context: &Context,
    sliding: &Sliding,
    op: PoolOp,
    planes: &[T],
) -> Result<()> {
    const BLOCK: usize = 1024;
    const NOWHERE: u32 = u32::MAX;
    let (places, lowest) = (sliding.places(), T::from_f64(f64::NEG_INFINITY));
    let blocks = places.div_ceil(BLOCK);
    let is_nan = |value: T| value.partial_cmp(&value).is_none();
    let beats = |value: T, best: T| (value > best) | (is_nan(value) & !is_nan(best));
    let grain = GRAIN.div_ceil(places.min(BLOCK).saturating_mul(4 * sliding.taps()));
    threads::share_runs(context.count / places * blocks, grain, |tasks| {
        let mut machine = Machine::new(code, context, BLOCK)?;
        let (mut values, mut winners, mut indices) =
            ([lowest; BLOCK], [(lowest, NOWHERE); BLOCK], [0u32; BLOCK]);
        for task in tasks {
            let (index, first) = (task / blocks, task % blocks * BLOCK);
            let (plane, len) = (&planes[index * sliding.plane_len()..], BLOCK.min(places - first));
            match op {
                PoolOp::Sum => values[..len].fill(T::zeroed()),
                PoolOp::Max => values[..len].fill(lowest),
                PoolOp::ArgMax => winners[..len].fill((lowest, NOWHERE)),
            }
            vectorized!(context.arch, {
                for tap in 0..sliding.taps() {
                    sliding.each_row(
                        tap,
                        first..first + len,
                        #[inline(always)]
                        |taps| match op {
                            PoolOp::Sum => {
                                taps.zip(&mut values, plane, |sum, value, _| *sum = sum.plus(value))
                            }
                            PoolOp::Max => taps.zip(&mut values, plane, |best, value, _| {
                                *best = if beats(value, *best) { value } else { *best };
                            }),
                            PoolOp::ArgMax => {
                                taps.zip(&mut winners, plane, |best, value, place| {
                                    *best = if beats(value, best.0) | (best.1 == NOWHERE) {
                                        (value, place as u32)
                                    } else {
                                        *best
                                    };
                                })
                            }
                        },
                    );
                }
            });
            let mut head = values.as_ptr().cast();
            if op == PoolOp::ArgMax {
                for (index, &(_, place)) in indices.iter_mut().zip(&winners[..len]) {
                    *index = if place == NOWHERE { 0 } else { place };
                }
                head = indices.as_ptr().cast();
            }
            // SAFETY: the blocks tile the launch's positions, and each goes to one thread.
            unsafe { machine.run(&Region::run(index * places + first, len).into(), head) };
        }
        Ok(())
    })
}
