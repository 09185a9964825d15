//! Chooses the algorithm for a launch's windows, and runs it on each phase.

use fuel_core::{Result, kernel::PoolOp};

use super::{
    Convolution, Fold, Sizes,
    blocks::Target,
    depthwise, direct,
    filters::{Filters, Form},
    line::Line,
    planar,
    planes::{self, Planes},
    staging, wide, winograd,
};
use crate::cpu::{
    Context,
    block::{Code, LANES},
    gemm::Float,
};

/// How an algorithm can hand on its results.
#[derive(Clone, Copy, PartialEq)]
enum Order {
    Planes,
    /// As planes or as pixels.
    Either,
}

/// A launch, as a convolution for each pair of its lines down and across.
pub(super) struct Phases<'a> {
    pub code: &'a Code,
    pub context: &'a Context<'a>,
    pub sizes: Sizes,
    pub lines: [&'a [Line]; 2],
    pub plane: [usize; 2],
}

impl Phases<'_> {
    /// Has `compute` do each phase, and sees that the results get to the epilogue.
    fn each<T: Float>(
        &self,
        planes: &Planes<T>,
        order: Order,
        mut compute: impl FnMut(&Convolution<T>) -> Result<()>,
    ) -> Result<()> {
        let Self { code, context, sizes, lines: [downs, acrosses], plane } = *self;
        let mut all = |staged: Option<&_>| {
            let mut pairs =
                downs.iter().flat_map(|&down| acrosses.iter().map(move |&it| [down, it]));
            pairs.try_for_each(|lines| {
                let target = Target { code, context, lines, plane, staged };
                compute(&Convolution { sizes, planes, target })
            })
        };
        let is_whole = |lines: &[Line]| matches!(lines, [line] if line.places == (0, 1));
        if is_whole(downs)
            && is_whole(acrosses)
            && !(order == Order::Planes && context.is_channels_last)
        {
            return all(None);
        }
        let computed = self.lines.map(|lines| lines.iter().map(|line| line.outputs).sum::<usize>());
        let shape = [sizes.images, sizes.groups * sizes.filters, plane[0] * plane[1]];
        staging::run(code, context, shape, computed != plane, |staged| all(Some(staged)))
    }

    /// For pools, and for few filters in a group.
    pub fn fold<T: Float>(&self, fold: Fold<T>) -> Result<()> {
        let (Sizes { groups, channels, filters, .. }, [downs, acrosses]) = (self.sizes, self.lines);
        let is_mostly_padding = |line: &Line| line.taps / 4 > line.len;
        let is_narrow = |line: &Line| line.outputs < 4 && line.taps >= line.outputs;
        let is_wide = |[down, across]: &[Line; 2]| {
            is_mostly_padding(down) || is_mostly_padding(across) || is_narrow(across)
        };
        let has_wide = downs.iter().any(|&down| acrosses.iter().any(|&it| is_wide(&[down, it])));
        if planes::has_pixels(&self.context.sources[0].view)
            && (channels, filters) == (1, 1)
            && groups >= LANES
            && !(has_wide || matches!(fold, Fold::Pool(PoolOp::ArgMax)))
        {
            let pack = || Filters::of(self.context, self.sizes, Form::Depthwise);
            let filters = matches!(fold, Fold::Weighted(_)).then(pack).transpose()?;
            return Planes::with(self.context, |planes| {
                self.each(planes, Order::Either, |conv| {
                    depthwise::run(conv, fold, filters.as_ref())
                })
            });
        }
        Planes::with_dense(self.context, |planes| {
            self.each(planes, Order::Planes, |conv| match is_wide(&conv.target.lines) {
                true => wide::run(conv, fold),
                false => planar::run(conv, fold),
            })
        })
    }

    /// For many filters in a group.
    pub fn multiply<T: Float>(&self) -> Result<()> {
        let Self { context, sizes, lines: [downs, acrosses], .. } = *self;
        Planes::<T>::with(context, |planes| {
            if let (&[down], &[across]) = (downs, acrosses)
                && winograd::suits(sizes, [down, across])
            {
                let (filters, mut is_done) = (Filters::of(context, sizes, Form::Winograd)?, false);
                self.each(planes, Order::Either, |conv| {
                    winograd::run(conv, &filters).map(|has_finished| is_done = has_finished)
                })?;
                if is_done {
                    return Ok(());
                }
            }
            let filters = Filters::of(context, sizes, Form::Direct)?;
            self.each(planes, Order::Either, |conv| direct::run(conv, &filters))
        })
    }
}
