//! A convolution's weights as the right side of a product, kept from one use to the next.

use std::{
    marker::PhantomData,
    ops::Range,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use fuel_core::Result;
use pulp::Arch;

use super::{Sizes, winograd};
use crate::cpu::{
    Context,
    buffer::{PackForm, PackKey},
    copy::Strided,
    dense,
    gemm::{Float, Matrix, Panels, RightSide, Widths},
    lookahead::Area,
    memory::{Block, Scratch, Shared},
    threads,
};

#[derive(Clone, Copy, PartialEq)]
pub(in crate::cpu) enum Form {
    /// A matrix for each entry of the filters.
    Direct,
    /// A matrix for each point of Winograd's transform.
    Winograd,
    /// For groups of one channel and one filter: one panel, with a row of them all for each entry.
    Depthwise,
}

/// For each group and each panel of filters, some matrices of `[channels, filters]`.
pub(super) struct Filters<T> {
    block: Arc<Block>,
    packing: Packing,
    pub widths: Widths,
    element: PhantomData<T>,
}

#[derive(Clone, Copy)]
struct Packing {
    sizes: Sizes,
    form: Form,
    /// The filters in a panel, and the distance between its rows.
    width: usize,
    pitch: usize,
    panel_len: usize,
    /// In a group.
    panels: usize,
}

impl Packing {
    fn len(&self) -> usize {
        (self.sizes.groups * self.panels).saturating_mul(self.panel_len)
    }

    fn fill<T: Float>(&self, arch: Arch, weights: &[T], values: &mut [T]) -> Result<()> {
        let Self { sizes, pitch, panel_len, .. } = *self;
        // Few enough channels that their rows are still in the first cache when they are dealt out.
        let at_once = (128 / sizes.entries()).clamp(1, sizes.channels);
        let (parts, slice_len) = (sizes.channels.div_ceil(at_once), sizes.entries() * pitch);
        let (pack, is_masked) = (Shared::new(values), AtomicBool::new(false));
        let grain = (1usize << 15).div_ceil(at_once * slice_len);
        threads::share_runs(sizes.groups * self.panels * parts, grain, |tasks| {
            let mut stage = Scratch::new::<T>(at_once * slice_len)?;
            for (panel, first) in tasks.map(|task| (task / parts, task % parts * at_once)) {
                let channels = first..sizes.channels.min(first + at_once);
                self.stage(arch, weights, panel, channels.clone(), stage.slice());
                for (channel, entries) in channels.zip(stage.slice::<T>().chunks(slice_len)) {
                    let start =
                        |matrix| panel * panel_len + (matrix * sizes.channels + channel) * pitch;
                    // SAFETY: the row is within the pack, and its panel and channel are this thread's.
                    let row = |matrix: usize| unsafe { pack.slice(start(matrix), pitch) };
                    if self.form != Form::Winograd {
                        entries
                            .chunks(pitch)
                            .enumerate()
                            .for_each(|(at, it)| row(at).copy_from_slice(it));
                    } else if !winograd::transform_filters(arch, entries, sizes.transposed, row) {
                        is_masked.store(true, Relaxed);
                    }
                }
            }
            Ok(())
        })?;
        if is_masked.into_inner() {
            values[0] = T::from_f64(f64::NAN);
        }
        Ok(())
    }

    /// Copies a panel's `channels` to `stage`, as `[channels, entries, pitch]`.
    fn stage<T: Float>(
        &self,
        arch: Arch,
        weights: &[T],
        panel: usize,
        channels: Range<usize>,
        stage: &mut [T],
    ) {
        let (sizes, group, filter) =
            (self.sizes, panel / self.panels, panel % self.panels * self.width);
        let at_once = if sizes.transposed { 1 } else { channels.len() };
        let shape = [at_once * sizes.entries(), self.width.min(sizes.filters - filter)];
        for (channel, to) in
            channels.step_by(at_once).zip(stage.chunks_exact_mut(shape[0] * self.pitch))
        {
            let start = weights[sizes.slice(group, filter, channel)..].as_ptr();
            let from = Matrix { at: Strided::new(start, 1, sizes.slice(0, 1, 0)), dtype: T::DTYPE };
            // SAFETY: the filters and channels are within the weights, and `to` has their rows.
            unsafe { from.copy_to(arch, to.as_mut_ptr().cast(), self.pitch, shape) };
        }
    }
}

impl<T: Float> Filters<T> {
    /// Of the launch's input 1.
    pub fn of(context: &Context, sizes: Sizes, form: Form) -> Result<Self> {
        let (source, widths) = (&context.sources[1], Widths::of::<T>(context.arch));
        let Sizes { groups, transposed, .. } = sizes;
        let (sizes, width) = match form {
            Form::Depthwise => (Sizes { groups: 1, filters: groups, ..sizes }, groups),
            _ => (sizes, widths.panel),
        };
        let pitch = width.min(sizes.filters).next_multiple_of(widths.vector);
        let matrices =
            if form == Form::Winograd { winograd::STORED_POINTS } else { sizes.entries() };
        let (panels, panel_len) =
            (sizes.filters.div_ceil(width), matrices * sizes.channels * pitch);
        let packing = Packing { sizes, form, width, pitch, panel_len, panels };
        let bytes = packing.len().saturating_mul(size_of::<T>());
        let fill = |block: &mut Block| {
            let pack = bytemuck::cast_slice_mut::<_, T>(&mut block.bytes_mut()[..bytes]);
            let brief = source.buffer.aligned_twin()?;
            let buffer = brief.as_ref().unwrap_or(source.buffer);
            dense::with_view(context.arch, buffer, &source.view, |weights| {
                packing.fill(context.arch, weights, pack)
            })
        };
        let form = PackForm::Filters { form, groups, transposed };
        let key = PackKey { view: source.view.clone(), panel_width: width, form };
        let block =
            match source.persistent.then(|| source.buffer.packed(key, bytes, fill)).flatten() {
                Some(kept) => kept,
                None => {
                    let mut block = Block::new(bytes)?;
                    fill(&mut block)?;
                    Arc::new(block)
                }
            };
        Ok(Self { block, packing, widths, element: PhantomData })
    }

    /// In Winograd's form: whether some filter has zeros beside other weights for one channel. That
    /// is marked by a NaN in the first place, where a real one rules the algorithm out just as well.
    pub fn is_masked(&self) -> bool {
        bytemuck::cast_slice::<_, T>(self.block.bytes())[0].to_scalar().is_nan()
    }

    pub fn panel_count(&self) -> usize {
        self.packing.panels
    }

    /// One panel of `group`, whose rows are each matrix's channels in turn.
    pub fn panel(&self, group: usize, panel: usize) -> Panels<T> {
        let Packing { sizes, width, pitch, panel_len, panels, .. } = self.packing;
        let start = bytemuck::cast_slice::<_, T>(self.block.bytes())
            [(group * panels + panel) * panel_len..]
            .as_ptr();
        let columns = width.min(sizes.filters - panel * width);
        Panels { start, pitch, panel_stride: 0, columns, widths: self.widths, is_bf16: false }
    }
}

/// Filters of one tap in one group, in the direct form.
impl<T: Float> RightSide<T> for Filters<T> {
    fn identity(&self, _: usize) -> usize {
        0
    }

    unsafe fn panels(
        &self,
        _: Arch,
        _: usize,
        depth: Range<usize>,
        columns: Range<usize>,
        _: *mut T,
    ) -> Panels<T> {
        let first = self.panel(0, columns.start / self.packing.width).from(depth.start);
        Panels { panel_stride: self.packing.panel_len, columns: columns.len(), ..first }
    }

    fn area(&self, _: usize, depth: Range<usize>, columns: Range<usize>) -> Area {
        let Packing { width, pitch, panel_len, .. } = self.packing;
        Area {
            start: self.panel(0, columns.start / width).from(depth.start).start.cast(),
            rows: columns.len().div_ceil(width),
            bytes: depth.len() * pitch * size_of::<T>(),
            pitch: panel_len * size_of::<T>(),
        }
    }

    fn is_packed(&self) -> bool {
        true
    }
}
