//! Reductions, and the kernels that are built from several.

use super::{EPILOGUE, FEW, FLOATS, Suite};
use crate::{
    DType, Scalar,
    conformance::{
        bounds::Bound,
        case::Case,
        data::{Draw, coarse, cycle, factors, fine},
    },
    kernel::{Axis, BinaryOp, Distribution, Family, Geometry, ReduceOp, UnaryOp},
};

/// As `[outer, len, inner]`: short rows, rows past a vector and a workgroup, and rows side by side.
const SHAPES: [[usize; 3]; 9] = [
    [3, 1, 2],
    [67, 2, 1],
    [13, 7, 1],
    [7, 33, 1],
    [6, 384, 1],
    [6, 1031, 1],
    [3, 5, 3],
    [2, 37, 19],
    [1, 9, 261],
];

/// A few rows too long for any cache or workgroup, long rows side by side, and more rows than one
/// axis of a GPU's grid has.
const LARGE: [[usize; 3]; 6] =
    [[6, 9001, 1], [3, 70_001, 1], [1, 35_003, 3], [1, 131, 1031], [2, 11, 2053], [70_000, 3, 1]];

pub(super) fn add(suite: &mut Suite) {
    let gpu = suite.gpu;
    for dtype in DType::ALL {
        for shape in SHAPES {
            suite.add(reductions(dtype, shape));
        }
        let large = if dtype == DType::F32 { &LARGE[..] } else { &LARGE[..1] };
        for &shape in large {
            suite.add(reductions(dtype, shape).in_layouts(FEW));
        }
    }
    for dtype in FLOATS {
        for shape in SHAPES {
            suite.add(softmax(along("softmax", dtype, shape), landmarks(shape), gpu));
            suite.add(centre(dtype, shape));
            if shape[1] > 2 {
                let case = along("layer norm", dtype, shape).in_layouts(FEW);
                suite.add(layer_norm(case, fine, gpu));
            }
        }
        let masked = [-3e4, -3e4, f64::NEG_INFINITY, f64::NEG_INFINITY, f64::NEG_INFINITY, 1.0];
        suite.add(softmax(along("softmax of masked rows", dtype, [33, 2, 1]), cycle(&masked), gpu));
        suite.add(total(along("sum of ones", dtype, [1, 3000, 2]), ReduceOp::Sum, 1.0));
        suite.add(total(along("mean of large values", dtype, [1, 1000, 1]), ReduceOp::Mean, 300.0));
    }
    for shape in LARGE {
        suite.add(softmax(along("softmax", DType::F32, shape).in_layouts(FEW), coarse, gpu));
        suite.add(centre(DType::F32, shape).in_layouts(FEW));
    }
    let far = along("layer norm far from zero", DType::F32, [19, 3, 1]).in_layouts(FEW);
    suite.add(layer_norm(far, cycle(&[8191.0, 8192.0, 8193.0]), gpu));
    for shape in [[1, 400_000, 1], [1, 200_000, 2]] {
        suite.add(long_sum(shape));
    }
    for shape in [[7, 33, 1], [2, 37, 19], [2, 9001, 1], [1, 131, 1031]] {
        suite.add(by_position(shape).in_layouts(FEW));
        suite.add(quotient_of_totals(shape).in_layouts(EPILOGUE));
    }
}

/// No row's total is 0, so only a row that is not there could fault.
fn quotient_of_totals(shape: [usize; 3]) -> Case {
    let mut case = along("quotient of totals", DType::I32, shape);
    let x = case.load_filled(|_| Scalar::Int(3));
    let total = case.reduce(ReduceOp::Sum, x);
    case.store(|case| case.binary(BinaryOp::Div, total, total));
    case
}

/// A case along the middle axis of `shape`. A last axis of 1 is left out, as it is in programs.
pub(super) fn along_axis(
    name: &'static str,
    family: Family,
    dtype: DType,
    shape: [usize; 3],
) -> Case {
    let [_, len, inner] = shape;
    Case::new(name, family, dtype, &shape[..if inner == 1 { 2 } else { 3 }])
        .with_geometry(Geometry::Along(Axis { len, inner }))
}

fn along(name: &'static str, dtype: DType, shape: [usize; 3]) -> Case {
    along_axis(name, Family::Rows, dtype, shape)
}

/// Coarse rows, each with one thing to find: extremes at its ends, tied extremes, two NaNs, an
/// infinity, both infinities, or nothing but −∞.
pub(super) fn landmarks([_, len, inner]: [usize; 3]) -> impl Fn(Draw) -> Scalar {
    move |draw| {
        let (row, at) = (Axis { len, inner }.row_of(draw.position), draw.position / inner % len);
        let is_inside = at == len * 2 / 3 || at == len * 9 / 10;
        let special =
            |value| if draw.dtype.is_float() { Scalar::Float(value) } else { coarse(draw) };
        match row % 6 {
            0 if at == len - 1 => draw.rung(10),
            0 if at == 0 => draw.rung(-10),
            1 if is_inside => draw.rung(10),
            1 if at == len / 2 || at == len - 1 => draw.rung(-10),
            2 if is_inside => special(f64::NAN),
            3 | 4 if at == len / 2 => special(f64::INFINITY),
            4 if at == len - 1 => special(f64::NEG_INFINITY),
            5 => special(f64::NEG_INFINITY),
            _ => coarse(draw),
        }
    }
}

fn reductions(dtype: DType, shape: [usize; 3]) -> Case {
    let mut case = along("reductions", dtype, shape);
    let (x, factors) = (case.load_filled(landmarks(shape)), case.load_filled(factors(shape[1])));
    for &op in ReduceOp::ALL.iter().filter(|&&op| op != ReduceOp::Mean || dtype.is_float()) {
        case.store(|case| case.reduce(op, if op == ReduceOp::Prod { factors } else { x }));
    }
    case
}

fn total(case: Case, op: ReduceOp, value: f64) -> Case {
    let mut case = case.in_layouts(FEW);
    let x = case.load_filled(cycle(&[value]));
    case.store(|case| case.reduce(op, x));
    case
}

/// Past 2²⁴, a running `F32` total drops the last bit of each 257, as it would drop each 1.
fn long_sum(shape: [usize; 3]) -> Case {
    let mut case = along("sum past 2^24", DType::F32, shape).in_layouts(FEW);
    let x = case.load_broadcast(&[1], cycle(&[257.0]));
    let sum = case.reduce(ReduceOp::Sum, x);
    case.store_within(sum, Bound::LONG_SUM);
    case
}

/// `op` of `x` and its row's `reduction`.
fn with_row(case: &mut Case, op: BinaryOp, x: usize, reduction: ReduceOp) -> usize {
    let reduced = case.reduce(reduction, x);
    let spread = case.spread(reduced);
    case.binary(op, x, spread)
}

fn softmax(mut case: Case, fill: impl Fn(Draw) -> Scalar, gpu: bool) -> Case {
    let x = case.load_filled(fill);
    let x = case.cast(x, case.dtype.compute_type());
    let shifted = with_row(&mut case, BinaryOp::Sub, x, ReduceOp::Max);
    let weight = case.unary(UnaryOp::Exp, shifted);
    let probability = with_row(&mut case, BinaryOp::Div, weight, ReduceOp::Sum);
    let result = case.cast(probability, case.dtype);
    case.store_within(result, Bound::softmax(gpu));
    case
}

fn layer_norm(mut case: Case, fill: impl Fn(Draw) -> Scalar, gpu: bool) -> Case {
    let computed = case.dtype.compute_type();
    let x = case.load_filled(fill);
    let x = case.cast(x, computed);
    let centred = with_row(&mut case, BinaryOp::Sub, x, ReduceOp::Mean);
    let square = case.binary(BinaryOp::Mul, centred, centred);
    let variance = case.reduce(ReduceOp::Mean, square);
    let floor = case.scalar(1e-5, computed);
    let floor = case.per_row(floor);
    let floored = case.binary(BinaryOp::Add, variance, floor);
    let deviation = case.unary(UnaryOp::Sqrt, floored);
    let deviation = case.spread(deviation);
    let normal = case.binary(BinaryOp::Div, centred, deviation);
    let along_the_row = case.dims[1..].to_vec();
    let gain = case.load_broadcast(&along_the_row, fine);
    let gain = case.cast(gain, computed);
    let scaled = case.binary(BinaryOp::Mul, normal, gain);
    let result = case.cast(scaled, case.dtype);
    case.store_within(result, Bound::composite(gpu));
    case
}

/// Loads and stores both for each element and for each row, with rounding between its two passes.
fn centre(dtype: DType, shape: [usize; 3]) -> Case {
    let mut case = along("reduce, spread and reduce again", dtype, shape);
    let x = case.load_filled(coarse);
    let bias = case.load(case.array(dtype, &[shape[0], shape[2]], coarse));
    let bias = case.per_row(bias);
    let sum = case.reduce(ReduceOp::Sum, x);
    let biased = case.binary(BinaryOp::Add, sum, bias);
    let spread = case.spread(biased);
    let centred = case.binary(BinaryOp::Sub, x, spread);
    case.store(|_| biased);
    case.store(|_| centred);
    case.store(|case| case.reduce(ReduceOp::Min, centred));
    case
}

/// However rows are cut up, each element has its own position and its own draw.
fn by_position(shape: [usize; 3]) -> Case {
    let mut case = along("reductions of positions and draws", DType::F32, shape);
    let position = case.position();
    let draw = case.random(Distribution::Uniform, DType::F32, [3, 11]);
    case.store(|case| case.reduce(ReduceOp::Sum, position));
    case.store(|case| case.reduce(ReduceOp::ArgMax, draw));
    case.store(|case| with_row(case, BinaryOp::Sub, draw, ReduceOp::Max));
    case
}
