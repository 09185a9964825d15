//! Gather kernels. Where one index serves a whole run, as in an embedding, the run is copied.

use std::{ops::Range, sync::OnceLock};

use fuel_core::{DType, Fault, Result, View, WithDType, with_element_type};
use pulp::Arch;
use smallvec::SmallVec;

use super::{
    Context,
    array::Region,
    block::{Code, Machine},
    halves,
    map::GRAIN,
    memory::Scratch,
    simd::vectorized,
    threads,
};

const BLOCK: usize = 2048;

pub(super) fn run(code: &Code, context: &Context, axis: usize) -> Result<()> {
    let (count, source) = (context.count, &context.sources[0]);
    let (runs, size) = (Runs::new(context, &source.view, axis), source.dtype.size_in_bytes());
    let grain = GRAIN.div_ceil(BLOCK * (code.cost + if runs.strides[1] == 0 { 2 } else { 16 }));
    threads::share_runs(count.div_ceil(BLOCK), grain, |blocks| {
        let mut machine = Machine::new(code, context, BLOCK.min(count))?;
        let mut scratch = Scratch::new::<u64>(2 * BLOCK)?;
        let (gathered, widened) = scratch.slice::<u8>().split_at_mut(BLOCK * size_of::<u64>());
        for block in blocks {
            let region = Region::run(block * BLOCK, BLOCK.min(count - block * BLOCK));
            let mut head = match machine.head_output(region).filter(|_| !source.dtype.is_half()) {
                // SAFETY: the output has the region, which is this thread's, in the source's type.
                Some(to) => unsafe { std::slice::from_raw_parts_mut(to, region.len() * size) },
                None => &mut gathered[..region.len() * size],
            };
            match size {
                1 => fill::<u8>(&runs, region.start, head),
                2 => fill::<u16>(&runs, region.start, head),
                4 => fill::<u32>(&runs, region.start, head),
                _ => fill::<u64>(&runs, region.start, head),
            }
            if source.dtype.is_half() {
                let floats = &mut bytemuck::cast_slice_mut(widened)[..region.len()];
                halves::widen(context.arch, source.dtype, floats, bytemuck::cast_slice(head));
                head = widened;
            }
            // SAFETY: the blocks tile the launch's positions, and each goes to one thread.
            unsafe { machine.run(region.start, region.len(), head.as_ptr()) };
        }
        Ok(())
    })
}

/// Fills `results` with the stored elements for the positions from `start` on.
fn fill<T: bytemuck::Pod>(runs: &Runs, start: usize, results: &mut [u8]) {
    let (source, stride) = (runs.context.sources[0].buffer.elements::<T>(), runs.strides[0]);
    let mut results = bytemuck::cast_slice_mut::<_, T>(results);
    let (mut first, mut starts) = (start % runs.len, runs.starts_from(start / runs.len));
    while !results.is_empty() {
        let (filled, rest) = results.split_at_mut((runs.len - first).min(results.len()));
        let (run, first) = (starts(), std::mem::take(&mut first));
        let part = first..first + filled.len();
        results = rest;
        let picked = match runs.context.sources[1].dtype {
            DType::I64 => runs.pick::<T, i64>(source, run, first, filled),
            DType::U32 => runs.pick::<T, u32>(source, run, first, filled),
            _ => false,
        };
        if picked {
            continue;
        }
        runs.each_stretch(
            run,
            part,
            #[inline(always)]
            move |along, at, len| {
                let stretch = &mut filled[along - first..][..len];
                match at {
                    None => stretch.fill(T::zeroed()),
                    Some(at) if len > 1 && stride == 1 => {
                        stretch.copy_from_slice(&source[at..at + len])
                    }
                    Some(at) => {
                        (0..len).for_each(|step| stretch[step] = source[at + step * stride])
                    }
                }
            },
        );
    }
}

/// The positions of a launch's indices, cut into runs along which both they and the array that
/// they index have one stride each.
pub(super) struct Runs<'a> {
    context: &'a Context<'a>,
    /// The size and stride of the indexed axis.
    indexed: (usize, usize),
    /// Where each run starts in the array, were its index 0, and in the indices.
    starts: [View; 2],
    pub len: usize,
    /// Along a run, in the array and in the indices.
    pub strides: [usize; 2],
    /// If every run has the same indices, what those are like.
    shared: Option<OnceLock<Pattern>>,
}

#[derive(Clone, Copy)]
enum Pattern {
    /// Some index is out of range.
    Bad,
    /// Each is one less than the one before, as `flip` has them.
    Falling,
    Other,
}

impl Pattern {
    fn of<Index: Copy + Into<i64>>(arch: Arch, indices: &[Index], size: usize) -> Self {
        vectorized!(arch, {
            if indices.iter().fold(0, |most, &index| most.max(index.into() as u64)) >= size as u64 {
                return Self::Bad;
            }
            let rising = indices.iter().rev().zip(indices[indices.len() - 1].into()..);
            let falls = rising.fold(true, |all, (&index, own)| all & (index.into() == own));
            if falls { Self::Falling } else { Self::Other }
        })
    }
}

impl<'a> Runs<'a> {
    pub fn new(context: &'a Context, array: &View, axis: usize) -> Self {
        let indices = &context.sources[1].view;
        let stride = |at: usize| if at == axis { 0 } else { array.strides()[at] };
        let axes = indices.axes().enumerate().filter(|(_, (size, _))| *size != 1);
        let mut axes: SmallVec<[_; 4]> =
            axes.map(|(at, (size, own))| (size, [stride(at), own])).collect();
        let (mut len, strides) = axes.pop().unwrap_or((1, [0, 0]));
        while let Some(&(size, outer)) = axes.last()
            && outer == strides.map(|step| step * len)
        {
            len *= size;
            axes.pop();
        }
        let starts = |side: usize, offset| {
            View::new(axes.iter().map(|(size, strides)| (*size, strides[side])), offset)
        };
        let starts = [starts(0, array.offset()), starts(1, indices.offset())];
        let shared =
            (axes.iter().all(|(_, [_, own])| *own == 0) && !axes.is_empty()).then(OnceLock::new);
        let indexed = (array.dims()[axis], array.strides()[axis]);
        Self { context, indexed, starts, len, strides, shared }
    }

    /// A function that gives where each run starts, from run `next` on. Dividing for each would
    /// take longer than a short run does.
    #[inline(always)]
    pub fn starts_from(&self, mut next: usize) -> impl FnMut() -> [usize; 2] {
        let last_axes = self.starts.each_ref().map(|it| it.axes().next_back().unwrap_or((1, 0)));
        let (mut starts, mut left) = ([0; 2], 0);
        #[inline(always)]
        move || {
            if left == 0 {
                starts = self.starts.each_ref().map(|view| view.locate(next));
                left = last_axes[0].0 - next % last_axes[0].0;
            }
            let own = starts;
            starts = [own[0] + last_axes[0].1, own[1] + last_axes[1].1];
            (next, left) = (next + 1, left - 1);
            own
        }
    }

    /// Fills `results` from `first` on in a run, and returns true, if its indices are neighbours
    /// and all good. Checking them first leaves a loop with no branch.
    #[inline(always)]
    fn pick<T: Copy, Index: WithDType + Into<i64>>(
        &self,
        array: &[T],
        [start, first_index]: [usize; 2],
        first: usize,
        results: &mut [T],
    ) -> bool {
        const LANES: usize = 8;
        let ([step, 1], (size, stride), LANES..) = (self.strides, self.indexed, results.len())
        else {
            return false;
        };
        let whole = &self.context.sources[1].buffer.elements::<Index>()[first_index..][..self.len];
        let indices = &whole[first..][..results.len()];
        let survey = |indices| Pattern::of::<Index>(self.context.arch, indices, size);
        let pattern = match &self.shared {
            Some(shared) => shared.get().copied().unwrap_or_else(|| {
                // Outside the lock, so that no thread waits for another.
                let pattern = survey(whole);
                *shared.get_or_init(|| pattern)
            }),
            None => survey(indices),
        };
        vectorized!(self.context.arch, {
            match pattern {
                Pattern::Bad => return false,
                Pattern::Falling if (step, stride) == (0, 1) => {
                    let last = indices[indices.len() - 1].into() as usize;
                    let values = array[start + last..][..results.len()].iter().rev();
                    results.iter_mut().zip(values).for_each(|(result, &value)| *result = value);
                    return true;
                }
                _ => {}
            }
            // The last chunk overlaps the one before it.
            for chunk in 0..indices.len().div_ceil(LANES) {
                let at = (chunk * LANES).min(indices.len() - LANES);
                let (own, start) = (&indices[at..at + LANES], start + (first + at) * step);
                let values: [T; LANES] = std::array::from_fn(|lane| {
                    // SAFETY: with its index checked, the position is within the array's view.
                    unsafe {
                        *array
                            .get_unchecked(start + lane * step + own[lane].into() as usize * stride)
                    }
                });
                results[at..at + LANES].copy_from_slice(&values);
            }
            true
        })
    }

    /// Calls `visit` for each stretch of `part` of a run that has one index, with how far along it
    /// is, where it starts in the array unless the index is bad, and its length.
    #[inline(always)]
    pub fn each_stretch(
        &self,
        [start, first_index]: [usize; 2],
        part: Range<usize>,
        mut visit: impl FnMut(usize, Option<usize>, usize),
    ) {
        let (source, (size, stride)) = (&self.context.sources[1], self.indexed);
        with_element_type!(source.dtype, Index => {
            let indices = &source.buffer.elements::<Index>()[first_index..];
            let [along_stride, index_stride] = self.strides;
            let locate = |along: usize, index: Index| {
                let index = index.to_scalar().as_i64();
                if index as u64 >= size as u64 {
                    self.context.raise(Fault::IndexOutOfRange { index, size });
                    return None;
                }
                Some(start + along * along_stride + index as usize * stride)
            };
            match index_stride {
                0 => visit(part.start, locate(part.start, indices[0]), part.len()),
                1 => {
                    for (along, &index) in part.clone().zip(&indices[part]) {
                        visit(along, locate(along, index), 1);
                    }
                }
                _ => part.for_each(|along| visit(along, locate(along, indices[along * index_stride]), 1)),
            }
        });
    }
}
