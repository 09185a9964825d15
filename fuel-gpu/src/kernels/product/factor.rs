//! The operands of a product. Each is a batch of *lines* (rows on the left, columns on the right)
//! that have an element at each *depth*.

use std::array;

use fuel_core::{DType, Result, View, kernel::Window};

use crate::{
    access::is_aligned,
    arguments::{Arguments, Divisor, PortId, Strides, Word},
    code::{Code, Quad, Value},
    kernels::window::Slide,
    plan::Array,
};

/// A factor that is stored.
pub(crate) struct Matrix<'a> {
    pub array: &'a Array,
    /// The first element of each matrix.
    pub batch: View,
    /// The number of lines and their stride.
    pub lines: (usize, usize),
    pub depth: View,
}

impl<'a> Matrix<'a> {
    /// `array` as the left factor.
    pub fn rows(array: &'a Array) -> Self {
        Self::of(array, [0, 1])
    }

    /// `array` as the right factor.
    pub fn columns(array: &'a Array) -> Self {
        Self::of(array, [1, 0])
    }

    fn of(array: &'a Array, order: [usize; 2]) -> Self {
        let (view, batch_rank) = (&array.view, array.view.rank() - 2);
        let [lines, depth] =
            order.map(|axis| (view.dims()[batch_rank + axis], view.strides()[batch_rank + axis]));
        let batch = View::new(view.axes().take(batch_rank), view.offset());
        Self { array, batch, lines, depth: View::new([depth], 0) }
    }

    pub fn bind(self, arguments: &mut Arguments) -> Factor {
        let (depth, lines) = (self.depth.coalesced(), View::new([self.lines], 0).coalesced());
        let nearest = |view: &View| view.strides().last().copied().filter(|&stride| stride > 0);
        let along_depth =
            nearest(&depth).unwrap_or(usize::MAX) <= nearest(&lines).unwrap_or(usize::MAX);
        let (along, across) = if along_depth { (&depth, &lines) } else { (&lines, &depth) };
        let quads = along.strides() == [1]
            && along.count().is_multiple_of(4)
            && is_aligned(across)
            && is_aligned(&self.batch);
        let line_stride = arguments.word(self.lines.1);
        let depth_strides = match *depth.strides() {
            [_, _, ..] => Depth::Uneven(arguments.strides(&depth)),
            _ => Depth::Even(arguments.word(depth.strides().first().copied().unwrap_or(0))),
        };
        Factor {
            port: arguments.port(self.array, quads, false),
            batch: arguments.strides(&self.batch),
            lines: arguments.word(self.lines.0),
            depth: arguments.word(depth.count()),
            along_depth,
            layout: Layout::Matrix { line_stride, depth_strides, quads },
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Factor {
    port: PortId,
    batch: Strides,
    lines: Word,
    depth: Word,
    /// Whether neighbours in memory differ in depth, and not in line. Quads lie the same way.
    pub along_depth: bool,
    layout: Layout,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Layout {
    Matrix {
        line_stride: Word,
        depth_strides: Depth,
        quads: bool,
    },
    /// A line for each window of each image, and a depth for each channel and tap.
    Patches {
        pixels: Divisor,
        image_stride: Word,
        channel_stride: Word,
        windows: Windows,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Windows {
    Sliding(Box<[Slide; 2]>),
    /// Each is one pixel, and those are evenly spaced.
    Pixels {
        stride: Word,
        quads: bool,
    },
}

/// How far apart a line's elements are. Only a convolution's filters can be uneven.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Depth {
    Even(Word),
    Uneven(Strides),
}

impl Factor {
    /// The patches of each group of a convolution's input.
    pub fn patches(
        arguments: &mut Arguments,
        input: &Array,
        window: &Window,
        transposed: bool,
    ) -> Result<Self> {
        let (dims, strides) = (input.view.dims(), input.view.strides());
        let channels = dims[1] / window.groups;
        let batch = View::new([(window.groups, channels * strides[1])], input.view.offset());
        let plane = View::new(input.view.axes().skip(2), 0).coalesced();
        let is_pointwise = (window.size, window.stride, window.padding) == ([1; 2], [1; 2], [0; 2])
            && window.output == dims[2..];
        let (windows, quads) = match *plane.strides() {
            [stride] if is_pointwise => {
                let planes = View::new(input.view.axes().take(2), input.view.offset());
                let quads = stride == 1 && plane.count().is_multiple_of(4) && is_aligned(&planes);
                (Windows::Pixels { stride: arguments.word(stride), quads }, quads)
            }
            _ => {
                (Windows::Sliding(Slide::both(arguments, input, window, transposed)?.into()), false)
            }
        };
        let pixels = window.output[0] * window.output[1];
        let [image_stride, channel_stride] = [0, 1].map(|axis| arguments.word(strides[axis]));
        Ok(Self {
            port: arguments.port(input, quads, false),
            batch: arguments.strides(&batch),
            lines: arguments.word(dims[0] * pixels),
            depth: arguments.word(channels * window.size[0] * window.size[1]),
            along_depth: false,
            layout: Layout::Patches {
                pixels: arguments.divisor(pixels),
                image_stride,
                channel_stride,
                windows,
            },
        })
    }

    /// Whether it is loaded four elements at a time.
    pub fn has_quads(&self) -> bool {
        match self.layout {
            Layout::Matrix { quads, .. }
            | Layout::Patches { windows: Windows::Pixels { quads, .. }, .. } => quads,
            Layout::Patches { .. } => false,
        }
    }

    /// Entry `batch` of the batch.
    pub fn open<'c>(&'c self, batch: Value<'c>) -> Reader<'c> {
        let start = self.batch.locate(batch.code, batch);
        Reader { factor: self, code: batch.code, start, starts_inside: false }
    }
}

/// One matrix of a factor. Past its depth it reads as zeros, and past its lines as anything.
#[derive(Clone, Copy)]
pub(crate) struct Reader<'c> {
    pub factor: &'c Factor,
    code: &'c Code<'c>,
    start: Value<'c>,
    starts_inside: bool,
}

impl<'c> Reader<'c> {
    pub fn dtype(self) -> DType {
        self.code.dtype_of(self.factor.port)
    }

    /// Promises, if `holds`, that what is asked for starts within the depth, which saves checks.
    pub fn starting_inside(self, holds: bool) -> Self {
        Self { starts_inside: holds && self.factor.has_quads() && self.factor.along_depth, ..self }
    }

    /// Four elements from `line` and `depth` on. The one that they lie along is a multiple of four.
    pub fn quad(self, line: Value<'c>, depth: Value<'c>) -> Quad<'c> {
        if self.factor.has_quads() {
            let (address, is_inside) = self.locate(line, depth);
            let (quad, zero) =
                (self.code.load_quad(self.factor.port, address), self.code.zero(self.dtype()));
            return if self.starts_inside {
                quad
            } else {
                quad.map(|it| is_inside.select(it, zero))
            };
        }
        array::from_fn(|lane| match self.factor.along_depth {
            true => self.element(line, depth + lane as u32),
            false => self.element(line + lane as u32, depth),
        })
    }

    /// For each of `lines` lines (1, or a multiple of four), four elements from `depth` on.
    pub fn block(self, first: Value<'c>, lines: u32, depth: Value<'c>) -> Vec<Quad<'c>> {
        if self.factor.along_depth {
            return (0..lines).map(|line| self.quad(first + line, depth)).collect();
        }
        if lines == 1 {
            return vec![array::from_fn(|lane| self.element(first, depth + lane as u32))];
        }
        let square =
            |line: u32| array::from_fn(|lane| self.quad(first + line, depth + lane as u32));
        (0..lines).step_by(4).flat_map(|line| transpose(square(line))).collect()
    }

    /// Not for a port of quads that lie along lines, which a factor of one line never has.
    fn element(self, line: Value<'c>, depth: Value<'c>) -> Value<'c> {
        let (address, is_inside) = self.locate(line, depth);
        is_inside.select(self.code.load(self.factor.port, address), self.code.zero(self.dtype()))
    }

    /// An address that is safe to load, and whether the element there is the one asked for.
    fn locate(self, line: Value<'c>, depth: Value<'c>) -> (Value<'c>, Value<'c>) {
        // Moving the line, and not testing it, takes that work out of a loop over depths.
        let line = line.below(self.factor.lines).select(line, 0);
        let is_inside = depth.below(self.factor.depth);
        let depth = if self.starts_inside { depth } else { is_inside.select(depth, 0) };
        let (offset, is_inside) = match &self.factor.layout {
            &Layout::Matrix { line_stride, depth_strides, .. } => {
                let along = match depth_strides {
                    Depth::Even(_) if self.factor.has_quads() && self.factor.along_depth => depth,
                    Depth::Even(stride) => depth * stride,
                    Depth::Uneven(strides) => strides.locate(self.code, depth),
                };
                (line * line_stride + along, is_inside)
            }
            Layout::Patches { pixels, image_stride, channel_stride, windows } => {
                let (image, pixel) = pixels.divide(line);
                let (channel, within, is_inside) = match windows {
                    Windows::Pixels { stride, .. } => (depth, pixel * *stride, is_inside),
                    Windows::Sliding(slides) => {
                        let [down, across] = **slides;
                        let (y, x) = across.output.divide(pixel);
                        let (rest, tap_x) = across.taps.divide(depth);
                        let (channel, tap_y) = down.taps.divide(rest);
                        let (row, column) = (down.tap(y, tap_y), across.tap(x, tap_x));
                        let is_inside = is_inside & row.is_inside & column.is_inside;
                        (channel, is_inside.select(row.offset + column.offset, 0), is_inside)
                    }
                };
                (image * *image_stride + channel * *channel_stride + within, is_inside)
            }
        };
        (self.start + offset, is_inside)
    }
}

pub(super) fn transpose(square: [Quad<'_>; 4]) -> [Quad<'_>; 4] {
    array::from_fn(|row| square.map(|column| column[row]))
}
