//! A convolution's weights as the right side of a product, kept from one use to the next.

use std::{marker::PhantomData, sync::Arc};

use fuel_core::Result;

use super::{Sizes, winograd};
use crate::cpu::{
    Context,
    buffer::PackKey,
    copy::Strided,
    dense,
    gemm::{Float, Matrix, Panels, Widths},
    memory::{Block, Scratch, Shared},
    threads,
};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Form {
    /// A matrix for each entry of the filters.
    Direct,
    /// A matrix for each point of Winograd's transform.
    Winograd,
}

/// For each group and each panel of filters, some matrices of `[channels, filters]`.
pub(super) struct Filters<T> {
    block: Arc<Block>,
    sizes: Sizes,
    pub widths: Widths,
    pitch: usize,
    panel_len: usize,
    element: PhantomData<T>,
}

impl<T: Float> Filters<T> {
    /// Of the launch's input 1.
    pub fn of(context: &Context, sizes: Sizes, form: Form) -> Result<Self> {
        let (Sizes { groups, channels, filters, .. }, source) = (sizes, &context.sources[1]);
        let widths = Widths::of::<T>(context.arch);
        let pitch = Panels::<T>::pitch(widths, filters);
        let matrices = if form == Form::Direct { sizes.entries() } else { winograd::POINTS };
        let (panels, panel_len) = (filters.div_ceil(widths.panel), matrices * channels * pitch);
        // Few enough channels that their rows are still in the first cache when they are dealt out.
        let at_once = (128 / sizes.entries()).clamp(1, channels);
        let parts = channels.div_ceil(at_once);
        let fill = |block: &mut Block| {
            let pack = Shared::<T>::new(bytemuck::cast_slice_mut(block.bytes_mut()));
            dense::with_input(context, 1, |weights: &[T]| {
                let grain = (1usize << 15).div_ceil(at_once * matrices * pitch);
                threads::share_runs(groups * panels * parts, grain, |tasks| {
                    let mut stage = Scratch::new::<T>(at_once * sizes.entries() * pitch)?;
                    for task in tasks {
                        let (panel, first) = (task / parts, task % parts * at_once);
                        let (group, filter) = (panel / panels, panel % panels * widths.panel);
                        let (count, width) =
                            (at_once.min(channels - first), widths.panel.min(filters - filter));
                        let per_copy = if sizes.transposed { 1 } else { count };
                        // SAFETY: the part is within the weights and the stage, and its rows of
                        // the pack are this thread's.
                        unsafe {
                            for channel in (0..count).step_by(per_copy) {
                                let start =
                                    weights[sizes.slice(group, filter, first + channel)..].as_ptr();
                                let at = Strided::new(start, 1, sizes.slice(0, 1, 0));
                                let to =
                                    stage.as_mut_ptr::<T>().add(channel * sizes.entries() * pitch);
                                let shape = [per_copy * sizes.entries(), width];
                                Matrix { at, dtype: T::DTYPE }.copy_to(
                                    context.arch,
                                    to.cast(),
                                    pitch,
                                    shape,
                                );
                            }
                            let staged = stage.slice::<T>().chunks(sizes.entries() * pitch);
                            for (channel, entries) in (first..first + count).zip(staged) {
                                let row = |matrix| {
                                    pack.slice(
                                        panel * panel_len + (matrix * channels + channel) * pitch,
                                        pitch,
                                    )
                                };
                                match form {
                                    Form::Direct => (entries.chunks(pitch).enumerate()).for_each(
                                        |(entry, values)| row(entry).copy_from_slice(values),
                                    ),
                                    Form::Winograd => winograd::transform_filters(
                                        context.arch,
                                        entries,
                                        sizes.transposed,
                                        row,
                                    ),
                                }
                            }
                        }
                    }
                    Ok(())
                })
            })
        };
        let bytes = (groups * panels).saturating_mul(panel_len * size_of::<T>());
        let form = [1 + form as usize, groups, sizes.transposed.into()];
        let key = PackKey { view: source.view.clone(), panel_width: widths.panel, form };
        let block =
            match source.persistent.then(|| source.buffer.packed(key, bytes, fill)).flatten() {
                Some(kept) => kept,
                None => {
                    let mut block = Block::new(bytes)?;
                    fill(&mut block)?;
                    Arc::new(block)
                }
            };
        Ok(Self { block, sizes, widths, pitch, panel_len, element: PhantomData })
    }

    pub fn panel_count(&self) -> usize {
        self.sizes.filters.div_ceil(self.widths.panel)
    }

    /// One panel of `group`, whose rows are each matrix's channels in turn.
    pub fn panel(&self, group: usize, panel: usize) -> Panels<T> {
        let (widths, at) = (self.widths, (group * self.panel_count() + panel) * self.panel_len);
        let start = bytemuck::cast_slice::<_, T>(self.block.bytes())[at..].as_ptr();
        let columns = widths.panel.min(self.sizes.filters - panel * widths.panel);
        Panels { start, pitch: self.pitch, panel_stride: 0, columns, widths }
    }
}
