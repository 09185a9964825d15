//! Matmul and attention.

use super::{EPILOGUE, FEW, FLOATS, Suite};
use crate::{
    DType::{self, BF16, F16, F32, F64, I64},
    Scalar,
    conformance::{
        Layout,
        bounds::Bound,
        case::Case,
        data::{Draw, coarse, fine, spoiled},
    },
    kernel::{BinaryOp, Distribution, Family, UnaryOp},
};

/// As `[m, k, n]`: matrix-vector shapes both ways, a few rows, and sizes past tiles on each axis.
const SHAPES: [[usize; 3]; 11] = [
    [1, 1, 1],
    [3, 4, 1],
    [1, 1100, 1],
    [1, 67, 131],
    [131, 67, 1],
    [19, 1, 23],
    [2, 129, 70],
    [5, 33, 17],
    [16, 32, 64],
    [37, 19, 67],
    [7, 1100, 19],
];

/// Past the blocks that caches and workgroups are filled with.
const LARGE: [[usize; 3]; 4] = [[133, 131, 137], [1, 515, 1031], [521, 9, 35], [13, 17, 2101]];

pub(super) fn add(suite: &mut Suite) {
    let alike = FLOATS.into_iter().chain([I64]).map(|dtype| [dtype; 2]);
    for dtypes in alike.chain([[F32, BF16], [F32, F16], [BF16, F32], [F16, BF16]]) {
        for [m, k, n] in SHAPES {
            let case = matmul("product", dtypes, [&[m, k], &[k, n]], coarse);
            suite.add(plain(case.clone()).in_layouts(Layout::ALL));
            suite.add(with_epilogue(case).in_layouts(EPILOGUE));
        }
        batches(suite, dtypes);
        if dtypes[0] != I64 {
            let case = matmul("special values", dtypes, [&[21, 19], &[19, 35]], spoiled(60));
            suite.add(plain(case).in_layouts(FEW));
            for [m, k, n] in [[1, 300, 37], [19, 300, 37]] {
                let mut case = matmul("full precision", dtypes, [&[m, k], &[k, n]], fine);
                let head = case.head(case.dtype);
                case.store_within(head, Bound::dot_product(k));
                suite.add(case.in_layouts(&[Layout::Contiguous, Layout::Transposed]));
            }
        }
    }
    for [m, k, n] in LARGE {
        let case = matmul("large product", [F32; 2], [&[m, k], &[k, n]], coarse);
        suite.add(with_epilogue(case.clone()).in_layouts(Layout::ALL));
        suite.add(by_position(case).in_layouts(FEW));
    }
    attentions(suite);
}

/// A matmul's head, with the left side's batch axes. It is `F32` if the dtypes differ.
fn matmul(
    name: &'static str,
    [left, right]: [DType; 2],
    dims: [&[usize]; 2],
    fill: impl Fn(Draw) -> Scalar,
) -> Case {
    let result = [&dims[0][..dims[0].len() - 1], &dims[1][dims[1].len() - 1..]].concat();
    let mut case = Case::new(name, Family::Matmul, if left == right { left } else { F32 }, &result);
    case.input(case.array(left, dims[0], &fill));
    case.input(case.array(right, dims[1], &fill));
    case
}

fn batches(suite: &mut Suite, dtypes: [DType; 2]) {
    let batched = |name, dims| matmul(name, dtypes, dims, coarse).in_layouts(Layout::ALL);
    suite.add(with_epilogue(batched("batch", [&[2, 3, 9, 21], &[2, 3, 21, 18]])));
    suite.add(plain(batched("batch of vectors", [&[5, 1, 33], &[5, 33, 19]])));
    suite.add(plain(batched("unlike batch axes", [&[2, 3, 7, 5], &[3, 1, 2, 5, 9]])));
    for (side, stored) in [(0, &[1, 1, 7, 19]), (1, &[1, 1, 19, 9]), (1, &[2, 1, 19, 9])] {
        let mut case = batched("repeated batch", [&[2, 3, 7, 19], &[2, 3, 19, 9]]);
        let repeated = case.array(dtypes[side], stored, coarse);
        case.inputs[side] = repeated.broadcast_to(&case.inputs[side].dims);
        suite.add(plain(case));
    }
}

/// Stores the head as it is.
pub(super) fn plain(mut case: Case) -> Case {
    case.store(|case| case.head(case.dtype));
    case
}

/// A bias along the last axis, a ReLU and a residual, with the value before the ReLU stored too.
pub(super) fn with_epilogue(mut case: Case) -> Case {
    let (head, columns) = (case.head(case.dtype), case.dims[case.dims.len() - 1]);
    let bias = case.load_broadcast(&[columns], coarse);
    let biased = case.binary(BinaryOp::Add, head, bias);
    let active = case.unary(UnaryOp::Relu, biased);
    let residual = case.load_filled(coarse);
    case.store(|_| biased);
    case.store(|case| case.binary(BinaryOp::Sub, active, residual));
    case
}

/// However the result is tiled, each element has its own position and its own draw.
fn by_position(mut case: Case) -> Case {
    let (head, position) = (case.head(F32), case.position());
    let draw = case.random(Distribution::Uniform, F32, [5, 3]);
    case.store(|case| case.binary(BinaryOp::Add, head, draw));
    case.store(|case| case.cast(position, DType::U32));
    case
}

#[derive(Clone, Copy)]
enum Mask {
    None,
    /// Added to the scores, one for each key.
    Added,
    /// A `Bool` for each query and key, which selects −∞.
    Selected,
}

/// As `[queries, keys, depth, width]`.
const ATTENTION_SHAPES: [[usize; 4]; 7] = [
    [1, 1, 1, 1],
    [1, 77, 32, 32],
    [5, 7, 3, 9],
    [33, 33, 64, 64],
    [3, 1031, 8, 5],
    [70, 131, 20, 17],
    [970, 35, 4, 3],
];

fn attentions(suite: &mut Suite) {
    let gpu = suite.gpu;
    for dtypes in [[BF16; 2], [F16; 2], [F32; 2], [F64; 2], [F32, BF16]] {
        for shape in ATTENTION_SHAPES {
            for mask in [Mask::None, Mask::Added, Mask::Selected] {
                let case = attention(dtypes, shape, mask, gpu);
                suite.add(if dtypes[0] == F32 {
                    case.in_layouts(Layout::ALL)
                } else {
                    case.in_layouts(FEW)
                });
            }
        }
        suite.add(attention(dtypes, [9, 19, 8, 8], Mask::Added, gpu));
    }
    // Two heads of queries for each head of keys and values.
    let mut grouped = attention([F32; 2], [9, 19, 8, 8], Mask::None, gpu);
    for side in [1, 2] {
        let matrix = grouped.inputs[side].dims[2..].to_vec();
        let stored = grouped.array(F32, &[&[2, 1], &matrix[..]].concat(), coarse);
        grouped.inputs[side] = stored.broadcast_to(&[&[1, 2, 2], &matrix[..]].concat());
    }
    suite.add(grouped);
}

/// Queries have the first dtype, and keys and values the second.
fn attention([own, cached]: [DType; 2], shape: [usize; 4], mask: Mask, gpu: bool) -> Case {
    let [m, n, depth, width] = shape;
    let (name, scores) = (["unmasked", "added mask", "selected mask"][mask as usize], [2, 2, m, n]);
    let family = Family::Attention { score: Vec::new() };
    let mut case = Case::new(name, family, own, &[2, 2, m, width]);
    case.input(case.array(own, &[2, 2, m, depth], coarse));
    case.input(case.array(cached, &[2, 2, depth, n], coarse));
    case.input(case.array(cached, &[2, 2, n, width], fine));

    let (product, scale) = (case.head(own), case.scalar(0.125, own.compute_type()));
    let scaled = case.binary(BinaryOp::Mul, product, scale);
    match mask {
        Mask::None => {}
        Mask::Added => {
            // A head each: only the last keys show, all are far below 0, one is NaN, one is +∞.
            let bias = |draw: Draw| match (draw.position / n, draw.position % n) {
                (0, key) if key < n * 3 / 4 => Scalar::Float(f64::NEG_INFINITY),
                (1, _) => Scalar::Float(-3e4),
                (2, key) if key == n / 2 && m < 10 => Scalar::Float(f64::NAN),
                (3, key) if key == n / 3 && m < 10 => Scalar::Float(f64::INFINITY),
                _ => coarse(draw),
            };
            let bias = case.load(case.array(own, &[2, 2, 1, n], bias).broadcast_to(&scores));
            case.binary(BinaryOp::Add, scaled, bias);
        }
        Mask::Selected => {
            // Causal, but the third query sees nothing.
            let hides = |draw: Draw| {
                let (query, key) = (draw.position / n, draw.position % n);
                Scalar::Int((query == 2 || key + m > query + n).into())
            };
            let hidden = case.load(case.array(DType::Bool, &[m, n], hides).broadcast_to(&scores));
            let nothing = case.scalar(f64::NEG_INFINITY, own);
            case.select(hidden, nothing, scaled);
        }
    }
    case.end_score();

    let mut result = case.head(own);
    // In a half type, an epilogue would start from a value that may have rounded either way.
    if matches!(mask, Mask::None) && !own.is_half() {
        let residual = case.load_filled(coarse);
        result = case.binary(BinaryOp::Add, result, residual);
    }
    case.store_within(result, Bound::composite(gpu));
    case
}
