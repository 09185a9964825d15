//! Convolution and pooling.

use super::{
    EPILOGUE, FEW, FLOATS, Suite,
    products::{plain, with_epilogue},
};
use crate::{
    DType::{self, BF16, F32},
    Scalar,
    conformance::{
        Layout,
        bounds::Bound,
        case::Case,
        data::{Draw, coarse, fine, spoiled},
    },
    kernel::{BinaryOp, Family, Geometry, PoolOp, Window},
};

/// A window on a plane, before its output size is known.
#[derive(Clone, Copy)]
struct Sliding {
    name: &'static str,
    plane: [usize; 2],
    size: [usize; 2],
    stride: [usize; 2],
    dilation: [usize; 2],
    padding: [usize; 2],
    /// Channels in, channels out, and groups.
    channels: [usize; 3],
}

const SAME: Sliding = Sliding {
    name: "3 by 3, padded",
    plane: [9, 19],
    size: [3, 3],
    stride: [1, 1],
    dilation: [1, 1],
    padding: [1, 1],
    channels: [3, 5, 1],
};

const LINE: Sliding = Sliding { plane: [1, 8], size: [1, 3], padding: [0, 0], ..SAME };

const WINDOWS: [Sliding; 9] = [
    SAME,
    Sliding { name: "1 by 1", size: [1, 1], padding: [0, 0], channels: [17, 19, 1], ..SAME },
    Sliding { name: "depthwise", channels: [9, 9, 9], stride: [2, 2], ..SAME },
    Sliding { name: "grouped", channels: [4, 6, 2], dilation: [2, 2], ..SAME },
    Sliding {
        name: "uneven",
        size: [2, 5],
        stride: [3, 2],
        dilation: [2, 1],
        padding: [0, 2],
        ..SAME
    },
    Sliding {
        name: "patches",
        plane: [8, 12],
        size: [4, 4],
        stride: [4, 4],
        padding: [0, 0],
        ..SAME
    },
    Sliding { name: "windows of padding alone", size: [2, 2], padding: [3, 2], ..SAME },
    Sliding { name: "line with a tail", stride: [1, 3], ..LINE },
    Sliding {
        name: "grouped line",
        plane: [1, 71],
        stride: [1, 2],
        dilation: [1, 2],
        channels: [2, 2, 2],
        ..LINE
    },
];

const DEEP: Sliding =
    Sliding { name: "many channels", plane: [6, 13], channels: [35, 67, 1], ..SAME };

pub(super) fn add(suite: &mut Suite) {
    for transposed in [false, true] {
        for dtypes in FLOATS.map(|dtype| [dtype; 2]).into_iter().chain([[F32, BF16]]) {
            for sliding in WINDOWS {
                let case = conv(sliding, dtypes, transposed, coarse);
                suite.add(plain(case.clone()).in_layouts(Layout::ALL));
                suite.add(with_epilogue(case).in_layouts(EPILOGUE));
            }
        }
        let mut case = conv(DEEP, [F32; 2], transposed, fine).in_layouts(FEW);
        let head = case.head(F32);
        case.store_within(head, Bound::dot_product(DEEP.channels[0] * 9));
        suite.add(case);
    }
    for dtype in FLOATS {
        for &op in PoolOp::ALL {
            WINDOWS.into_iter().for_each(|sliding| suite.add(pool(op, sliding, dtype)));
        }
    }
}

impl Sliding {
    /// The window whose output on each axis is `output` of the plane's size, the window's reach,
    /// its stride and its padding.
    fn window(self, groups: usize, output: fn([usize; 4]) -> usize) -> Window {
        let Self { plane, size, stride, dilation, padding, .. } = self;
        let reach = |axis: usize| (size[axis] - 1) * dilation[axis] + 1;
        let output =
            [0, 1].map(|axis| output([plane[axis], reach(axis), stride[axis], padding[axis]]));
        Window { size, stride, dilation, padding, output, groups }
    }

    /// The case with its first input, and `channels` planes of output for each of two images.
    fn case(
        self,
        family: Family,
        dtype: DType,
        window: Window,
        channels: usize,
        fill: impl Fn(Draw) -> Scalar,
    ) -> Case {
        let dims = [2, channels, window.output[0], window.output[1]];
        let mut case = Case::new(self.name, family, dtype, &dims)
            .with_geometry(Geometry::Window(Box::new(window)));
        case.input(case.array(dtype, &[2, self.channels[0], self.plane[0], self.plane[1]], fill));
        case
    }
}

fn conv(sliding: Sliding, dtypes: [DType; 2], transposed: bool, fill: fn(Draw) -> Scalar) -> Case {
    let ([taken, given, groups], [height, width]) = (sliding.channels, sliding.size);
    let (window, filters) = if transposed {
        // With the most output padding that the stride allows.
        let output = |[len, reach, stride, pad]: [usize; 4]| len * stride + reach - 1 - 2 * pad;
        (sliding.window(groups, output), [taken, given / groups, height, width])
    } else {
        let output = |[len, reach, stride, pad]: [usize; 4]| (len + 2 * pad - reach) / stride + 1;
        (sliding.window(groups, output), [given, taken / groups, height, width])
    };
    let mut case = sliding.case(Family::Conv { transposed }, dtypes[0], window, given, fill);
    case.input(case.array(dtypes[1], &filters, fill));
    case
}

fn pool(op: PoolOp, sliding: Sliding, dtype: DType) -> Case {
    // Rounded up, so that the last window may run past the plane.
    let output =
        |[len, reach, stride, pad]: [usize; 4]| (len + 2 * pad - reach).div_ceil(stride) + 1;
    let window = sliding.window(1, output);
    let mut case = sliding.case(Family::Pool(op), dtype, window, sliding.channels[0], spoiled(20));
    let head = case.head(if op == PoolOp::ArgMax { DType::U32 } else { dtype });
    case.store(|_| head);
    if op == PoolOp::Sum {
        let share = case.scalar(0.25, dtype.compute_type());
        let mean = case.binary(BinaryOp::Mul, head, share);
        case.store(|_| mean);
    }
    case
}
