//! Elementwise kernels.

use super::{FEW, FLOATS, Suite};
use crate::{
    DType, Scalar,
    conformance::{
        bounds::Bound,
        case::Case,
        data::{Draw, coarse, fine, specials, wide},
    },
    kernel::{BinaryOp, CompareOp, Distribution, Family, UnaryOp},
};

/// Past a vector, a GPU's workgroup and a CPU's block, and enough for several threads.
const TAILS: [&[usize]; 9] =
    [&[], &[1], &[3], &[17], &[5, 13], &[3, 1, 86], &[2, 3, 2, 5, 3, 7], &[33, 129], &[257, 515]];

pub(super) fn add(suite: &mut Suite) {
    for dtype in DType::ALL {
        let specials = specials(dtype, suite.gpu);
        let count = specials.len();
        let first = |draw: Draw| specials[draw.position / count];
        let second = |draw: Draw| specials[draw.position % count];
        let grid = |name| Case::new(name, Family::Map, dtype, &[count, count]).in_layouts(FEW);
        let sweep = |name| Case::new(name, Family::Map, dtype, &[3, 7, 53]);

        suite.add(every_unary(grid("unary ops on special values"), second));
        suite.add(every_unary(sweep("unary ops"), wide));
        suite.add(every_binary(grid("binary ops on special values"), first, second));
        suite.add(every_binary(sweep("binary ops"), wide, wide));
        // Apart, so that a device without `F64` still has its other casts checked.
        for targets in [&DType::ALL[..8], &[DType::F64]] {
            suite.add(casts(grid("casts of special values"), targets, second));
            suite.add(casts(sweep("casts"), targets, wide));
        }
        if dtype.is_int() {
            let not_zero = |draw: Draw| match second(draw).cast(dtype) {
                Scalar::Int(0) => Scalar::Int(-1),
                other => other,
            };
            suite.add(division(grid("division"), first, not_zero));
            suite.add(division(sweep("division by zero"), wide, second));
        }
        for dims in TAILS {
            let is_large = dims.iter().product::<usize>() > 10_000;
            if !is_large || matches!(dtype, DType::U8 | DType::BF16 | DType::F32) {
                suite.add(multiply_add(dtype, dims, suite.gpu));
            }
        }
        suite.add(copy(dtype));
        suite.add(scalars(dtype));
    }
    suite.add(unlike_shapes());
    suite.add(round_trips());
    suite.add(many_inputs(suite.max_operands));
    suite.add(positions());
    random(suite);
}

fn every_unary(mut case: Case, fill: impl Fn(Draw) -> Scalar) -> Case {
    let (x, dtype) = (case.load_filled(fill), case.dtype);
    for &op in UnaryOp::ALL.iter().filter(|op| op.takes(dtype)) {
        case.store(|case| case.unary(op, x));
    }
    case
}

fn every_binary(mut case: Case, a: impl Fn(Draw) -> Scalar, b: impl Fn(Draw) -> Scalar) -> Case {
    let (a, b, dtype) = (case.load_filled(a), case.load_filled(b), case.dtype);
    for &op in BinaryOp::ALL.iter().filter(|op| !op.can_fault(dtype)) {
        case.store(|case| case.binary(op, a, b));
    }
    for &op in CompareOp::ALL {
        case.store(|case| case.compare(op, a, b));
    }
    let less = case.compare(CompareOp::Lt, a, b);
    case.store(|case| case.select(less, a, b));
    if dtype.compute_type() == DType::U8 {
        case.store(|case| case.select(b, a, b));
    }
    case
}

fn casts(mut case: Case, targets: &[DType], fill: impl Fn(Draw) -> Scalar) -> Case {
    let x = case.load_filled(fill);
    for &target in targets {
        case.store(|case| case.cast(x, target));
    }
    case
}

fn division(mut case: Case, a: impl Fn(Draw) -> Scalar, b: impl Fn(Draw) -> Scalar) -> Case {
    let (a, b) = (case.load_filled(a), case.load_filled(b));
    case.store(|case| case.binary(BinaryOp::Div, a, b));
    case
}

/// Each step rounds to its dtype before the next uses it.
fn multiply_add(dtype: DType, dims: &[usize], gpu: bool) -> Case {
    let mut case = Case::new("multiply, then add", Family::Map, dtype, dims);
    let (a, b) = (case.load_filled(fine), case.load_filled(fine));
    let product = case.binary(BinaryOp::Mul, a, b);
    let sum = case.binary(BinaryOp::Add, product, a);
    case.store_within(sum, Bound::multiply_add(gpu, dtype));
    case
}

fn copy(dtype: DType) -> Case {
    let case = Case::new("copy", Family::Map, dtype, &[3, 35, 67]);
    casts(case, &[dtype], fine)
}

/// Constants keep their exact bits, and none is folded away: ∞ × 0 is NaN.
fn scalars(dtype: DType) -> Case {
    let mut case = Case::new("scalars", Family::Map, dtype, &[5, 37]);
    let infinite = |draw: Draw| match draw.below(8) {
        0 => Scalar::Float(f64::INFINITY),
        _ => coarse(draw),
    };
    let x = case.load_filled(infinite);
    let constants = match dtype.is_float() {
        true => [0.0, 0.123_456_791, f64::NEG_INFINITY].map(Scalar::Float),
        false => [0, -3, (1 << 53) + 1].map(Scalar::Int),
    };
    for constant in constants {
        let constant = case.scalar(constant, dtype.compute_type());
        case.store(|case| case.binary(BinaryOp::Mul, x, constant));
        case.store(|case| case.cast(constant, dtype));
    }
    case
}

/// Operands pair up by position, whatever their shapes.
fn unlike_shapes() -> Case {
    let mut case = Case::new("operands of unlike shapes", Family::Map, DType::F32, &[6, 5, 77]);
    let a = case.load(case.array(DType::F32, &[35, 66], coarse));
    let b = case.load(case.array(DType::F32, &[11, 1, 10], coarse).broadcast_to(&[11, 21, 10]));
    case.store(|case| case.binary(BinaryOp::Sub, a, b));
    case
}

fn round_trips() -> Case {
    let mut case = Case::new("casts there and back", Family::Map, DType::F32, &[7, 41]);
    let x = case.load_filled(wide);
    for narrow in [DType::BF16, DType::F16, DType::I32, DType::U8, DType::Bool] {
        let there = case.cast(x, narrow);
        case.store(|case| case.cast(there, DType::F32));
    }
    case
}

fn many_inputs(max_operands: usize) -> Case {
    let mut case = Case::new("sum of many inputs", Family::Map, DType::F32, &[9, 31]);
    let mut sum = case.load_filled(coarse);
    for _ in 2..max_operands.min(41) {
        let term = case.load_filled(coarse);
        sum = case.binary(BinaryOp::Add, sum, term);
    }
    case.store(|_| sum);
    case
}

fn positions() -> Case {
    let mut case = Case::new("positions", Family::Map, DType::I64, &[3, 97, 71]);
    let position = case.position();
    case.store(|_| position);
    case.store(|case| case.cast(position, DType::F32));
    case
}

fn random(suite: &mut Suite) {
    // The counters carry into their high word, and wrap.
    let draws: [(&[usize], [u64; 2]); 5] = [
        (&[], [0, 0]),
        (&[1], [1, 5]),
        (&[7, 3], [u64::MAX, u64::MAX - 2]),
        (&[3, 5, 333], [0x0123_4567_89ab_cdef, (1 << 32) - 100]),
        (&[40_001], [42, 7]),
    ];
    for dtype in FLOATS.into_iter().chain([DType::U32, DType::I64]) {
        for (dims, stream) in draws {
            let mut case = Case::new("random draws", Family::Map, dtype, dims);
            for &distribution in Distribution::ALL.iter().filter(|from| from.gives(dtype)) {
                case.store(|case| case.random(distribution, dtype, stream));
            }
            suite.add(if dims.len() == 1 { case.in_layouts(FEW) } else { case });
        }
    }
}
