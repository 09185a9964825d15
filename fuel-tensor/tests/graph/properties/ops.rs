//! The single ops that random graphs are made of, and how far each may be from the reference.

use fuel_tensor::{DType, Device, Result, Tensor};

pub type Unary = fn(&Tensor) -> Result<Tensor>;
pub type Binary = fn(&Tensor, &Tensor) -> Result<Tensor>;
pub type Reduction = fn(&Tensor, &[usize]) -> Result<Tensor>;

/// How far a result may be from the reference's for the same operands.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Bound {
    /// The same bits.
    Exact,
    /// The same bits, but within `DIVISION_EPSILONS_ON_GPU` there.
    Rounded,
    /// The same value, where +0 is −0.
    Equal,
    /// `FUNCTION_EPSILONS` of the result.
    Function,
    /// That of the result and the operand together, for a function with a tail that cancels.
    Tailed,
    /// `SUM_EPSILONS` of the same op on absolute values.
    Sum,
    /// One epsilon of the same op on absolute values for each term.
    Product,
}

pub const FUNCTION_EPSILONS: f64 = 4.0;
/// The conformance suite's limits.
pub const FUNCTION_EPSILONS_ON_GPU: f64 = 256.0;
pub const DIVISION_EPSILONS_ON_GPU: f64 = 4.0;
pub const SUM_EPSILONS: f64 = 16.0;

pub const UNARY: [(&str, Bound, Unary); 22] = [
    ("neg", Bound::Exact, Tensor::neg),
    ("abs", Bound::Exact, Tensor::abs),
    ("sign", Bound::Exact, Tensor::sign),
    ("relu", Bound::Exact, Tensor::relu),
    ("floor", Bound::Exact, Tensor::floor),
    ("ceil", Bound::Exact, Tensor::ceil),
    ("round", Bound::Exact, Tensor::round),
    ("recip", Bound::Rounded, Tensor::recip),
    ("sqr", Bound::Exact, Tensor::sqr),
    ("sqrt", Bound::Rounded, Tensor::sqrt),
    ("copy", Bound::Exact, Tensor::copy),
    ("exp", Bound::Function, Tensor::exp),
    ("expm1", Bound::Function, Tensor::expm1),
    ("log", Bound::Function, Tensor::log),
    ("log1p", Bound::Function, Tensor::log1p),
    ("sin", Bound::Function, Tensor::sin),
    ("tanh", Bound::Function, Tensor::tanh),
    ("erf", Bound::Function, Tensor::erf),
    ("sigmoid", Bound::Function, Tensor::sigmoid),
    ("silu", Bound::Tailed, Tensor::silu),
    ("gelu", Bound::Tailed, Tensor::gelu),
    ("gelu_erf", Bound::Tailed, Tensor::gelu_erf),
];

pub const BINARY: [(&str, Bound, Binary); 10] = [
    ("add", Bound::Exact, Tensor::broadcast_add),
    ("sub", Bound::Exact, Tensor::broadcast_sub),
    ("mul", Bound::Exact, Tensor::broadcast_mul),
    ("div", Bound::Rounded, Tensor::broadcast_div),
    ("minimum", Bound::Exact, Tensor::broadcast_minimum),
    ("maximum", Bound::Exact, Tensor::broadcast_maximum),
    ("lt", Bound::Exact, Tensor::broadcast_lt),
    ("ge", Bound::Exact, Tensor::broadcast_ge),
    ("ne", Bound::Exact, Tensor::broadcast_ne),
    ("pow", Bound::Function, Tensor::broadcast_pow),
];

pub const REDUCTIONS: [(&str, Bound, Reduction); 6] = [
    ("sum", Bound::Sum, |x, axes| x.sum_keepdim(axes)),
    ("mean", Bound::Sum, |x, axes| x.mean_keepdim(axes)),
    ("max", Bound::Equal, |x, axes| x.max_keepdim(axes[0])),
    ("min", Bound::Equal, |x, axes| x.min(axes[0])),
    ("argmax", Bound::Exact, |x, axes| x.argmax_keepdim(axes[0])),
    ("argmin", Bound::Exact, |x, axes| x.argmin(axes[0])),
];

#[derive(Clone, Debug)]
pub enum Op {
    Data {
        dims: Vec<usize>,
        dtype: DType,
        seed: u64,
    },
    /// Indices below `bound`, but for one in a `faulty` list.
    Indices {
        count: usize,
        bound: usize,
        faulty: bool,
    },
    Constant {
        dims: Vec<usize>,
        value: f32,
    },
    Arange(Vec<usize>),
    Unary(usize),
    Binary(usize),
    Scale(f64),
    Select,
    Cast(DType),
    Reduce(usize, Vec<usize>),
    Matmul,
    IndexSelect(usize),
    Cat(usize),
    Transpose(usize, usize),
    Narrow {
        axis: usize,
        start: usize,
        len: usize,
    },
    Reshape(Vec<usize>),
    Broadcast(Vec<usize>),
}

impl Op {
    pub fn bound(&self) -> Bound {
        match *self {
            Self::Unary(op) => UNARY[op].1,
            Self::Binary(op) => BINARY[op].1,
            Self::Reduce(op, _) => REDUCTIONS[op].1,
            Self::Matmul => Bound::Product,
            _ => Bound::Exact,
        }
    }

    pub fn apply(&self, x: &[Tensor], device: &Device) -> Result<Tensor> {
        match self {
            Self::Data { dims, dtype, seed } => data(dims, *dtype, *seed, device),
            &Self::Indices { count, bound, faulty } => {
                let index = |at| if faulty && at == 0 { bound } else { (at * 7 + 3) % bound };
                Tensor::from_iter((0..count).map(|at| index(at) as i64), device)
            }
            Self::Constant { dims, value } => Tensor::full(*value, &dims[..], device),
            Self::Arange(dims) => {
                Tensor::arange(0, dims.iter().product::<usize>() as i32, device)?.reshape(&dims[..])
            }
            Self::Unary(op) => UNARY[*op].2(&x[0]),
            Self::Binary(op) => BINARY[*op].2(&x[0], &x[1]),
            Self::Scale(factor) => &x[0] * *factor,
            Self::Select => x[0].where_cond(&x[1], &x[2]),
            Self::Cast(dtype) => x[0].to_dtype(*dtype),
            Self::Reduce(op, axes) => REDUCTIONS[*op].2(&x[0], axes),
            Self::Matmul => x[0].broadcast_matmul(&x[1]),
            Self::IndexSelect(axis) => x[0].index_select(&x[1], *axis),
            Self::Cat(axis) => Tensor::cat(x, *axis),
            Self::Transpose(a, b) => x[0].transpose(*a, *b),
            &Self::Narrow { axis, start, len } => x[0].narrow(axis, start, len),
            Self::Reshape(dims) => x[0].reshape(&dims[..]),
            Self::Broadcast(dims) => x[0].broadcast_as(&dims[..]),
        }
    }
}

/// Stored values in (−4, 4), among which one seed in four puts special ones.
fn data(dims: &[usize], dtype: DType, seed: u64, device: &Device) -> Result<Tensor> {
    use fuel_tensor::backend::{Scalar, philox};
    const SPECIAL: [f64; 8] =
        [f64::NAN, f64::INFINITY, f64::NEG_INFINITY, 0.0, -0.0, 1e-40, 1.0, -3e4];
    let count = dims.iter().product::<usize>();
    let mut bytes = vec![0; count * dtype.size_in_bytes()];
    for index in 0..count {
        let [word, choice, ..] = philox::block(seed, index as u64);
        let special = SPECIAL.get(choice as usize % 200).filter(|_| seed.is_multiple_of(4));
        let ordinary = f64::from(word as i32) / f64::from(1 << 29);
        Scalar::Float(special.copied().unwrap_or(ordinary)).write(&mut bytes, dtype, index);
    }
    Tensor::from_raw_buffer(&bytes, dtype, dims, device)
}
