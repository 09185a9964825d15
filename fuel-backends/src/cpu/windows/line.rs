//! Where windows lie along one axis, and how a padded copy of what they read is laid out.

use std::ops::Range;

use fuel_core::kernel::Window;

/// Output `o` reads the source at `start + o · stride + tap · dilation`, for each tap.
#[derive(Clone, Copy)]
pub(super) struct Line {
    /// Of the source.
    pub len: usize,
    pub outputs: usize,
    pub taps: usize,
    pub stride: usize,
    pub dilation: usize,
    start: isize,
    /// The filter's entry for tap 0, and the step to the next tap's.
    entries: (usize, isize),
    /// The result's index for output 0, and the step to the next output's.
    pub places: (usize, usize),
}

impl Line {
    pub fn plain(window: &Window, axis: usize, len: usize) -> Self {
        Self {
            len,
            outputs: window.output[axis],
            taps: window.size[axis],
            stride: window.stride[axis],
            dilation: window.dilation[axis],
            start: -(window.padding[axis] as isize),
            entries: (0, 1),
            places: (0, 1),
        }
    }

    /// A transposed convolution as plain ones: a line for the results in each residue of the
    /// stride, with just the taps that reach them. Residues that no tap reaches are left out.
    pub fn phases(window: &Window, axis: usize, len: usize) -> Vec<Self> {
        let Self { outputs, taps, stride, dilation, start, .. } = Self::plain(window, axis, len);
        let period = stride / greatest_common_divisor(stride, dilation);
        let phase = |first: usize| {
            let count = (taps - first).div_ceil(period);
            let last = first + (count - 1) * period;
            let reach = start + (last * dilation) as isize;
            let residue = reach.rem_euclid(stride as isize) as usize;
            (residue < outputs).then(|| Self {
                len,
                outputs: (outputs - residue).div_ceil(stride),
                taps: count,
                stride: 1,
                dilation: dilation * period / stride,
                start: -reach.div_euclid(stride as isize),
                entries: (last, -(period as isize)),
                places: (residue, stride),
            })
        };
        (0..period.min(taps)).filter_map(phase).collect()
    }

    pub fn entry(&self, tap: usize) -> usize {
        self.entries.0.wrapping_add_signed(tap as isize * self.entries.1)
    }

    /// Whether the taps take the filter's entries in their own order.
    pub fn has_rising_entries(&self) -> bool {
        self.entries.1 == 1
    }

    /// Whether the taps take the filter's entries in their own order, and read neighbours.
    pub fn is_in_order(&self) -> bool {
        self.taps == 1 || (self.dilation == 1 && self.has_rising_entries())
    }

    /// The taps of `output` that fall inside the source, and where the first of them reads.
    pub fn inside(&self, output: usize) -> (Range<usize>, usize) {
        clip(self.start + (output * self.stride) as isize, self.dilation, self.taps, self.len)
    }

    /// A layout for `outputs` in the source's own order, unless that would be mostly gaps.
    pub fn in_order(&self, outputs: Range<usize>) -> Layout {
        let span = (outputs.len() - 1) * self.stride + (self.taps - 1) * self.dilation + 1;
        if span > outputs.len() * self.taps {
            return self.in_phases(outputs);
        }
        let (shift, output_step) = (self.dilation, self.stride);
        Layout {
            phases: 1,
            phase_len: span,
            shift,
            output_step,
            step: 1,
            ..self.in_phases(outputs)
        }
    }

    /// A layout in which neighbouring `outputs` read neighbours.
    pub fn in_phases(&self, outputs: Range<usize>) -> Layout {
        let period = self.stride / greatest_common_divisor(self.stride, self.dilation);
        let shift = period * self.dilation / self.stride;
        let phases = if shift > outputs.len() { self.taps } else { period.min(self.taps) };
        Layout {
            phases,
            phase_len: outputs.len() + (self.taps - 1) / phases * shift,
            shift,
            output_step: 1,
            step: self.stride,
            start: self.start + (outputs.start * self.stride) as isize,
            dilation: self.dilation,
            source_len: self.len,
        }
    }
}

/// A padded copy along one axis. It has a phase for each set of taps that read the same elements.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Layout {
    phases: usize,
    phase_len: usize,
    /// From one tap of a phase to its next.
    shift: usize,
    /// From what one output reads to what the next does.
    pub output_step: usize,
    /// The distance in the source between a phase's neighbours.
    pub step: usize,
    start: isize,
    dilation: usize,
    source_len: usize,
}

/// `count` elements of a copy from `at` on, which come from the source from `source` on.
#[derive(Clone, Copy)]
pub(super) struct Stretch {
    pub at: usize,
    pub source: usize,
    pub count: usize,
}

impl Layout {
    pub fn len(&self) -> usize {
        self.phases * self.phase_len
    }

    /// Where `tap` reads for the first output.
    pub fn offset(&self, tap: usize) -> usize {
        tap % self.phases * self.phase_len + tap / self.phases * self.shift
    }

    /// All of the copy that is not padding.
    pub fn stretches(&self) -> impl Iterator<Item = Stretch> {
        (0..self.phases).filter_map(|phase| {
            let start = self.start + (phase * self.dilation) as isize;
            let (inside, source) = clip(start, self.step, self.phase_len, self.source_len);
            let at = phase * self.phase_len + inside.start;
            (!inside.is_empty()).then_some(Stretch { at, source, count: inside.len() })
        })
    }
}

/// Which of `count` indices, from `start` in steps of `step`, are below `len`, and the first such.
#[inline]
fn clip(start: isize, step: usize, count: usize, len: usize) -> (Range<usize>, usize) {
    let steps_to = |index: isize| match (index - start).max(0) as usize {
        distance if step == 1 => distance.min(count),
        distance => distance.div_ceil(step).min(count),
    };
    let first = steps_to(0);
    (first..steps_to(len as isize), (start + (first * step) as isize) as usize)
}

fn greatest_common_divisor(mut a: usize, mut b: usize) -> usize {
    while b != 0 {
        (a, b) = (b, a % b);
    }
    a
}
