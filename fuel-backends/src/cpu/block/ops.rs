//! The vector loop of each elementwise operation.

// Only a closure can be marked `#[inline(always)]` where it is passed, and the macros that write
// one loop for every dtype meet types for which a cast or a bound does nothing.
#![allow(clippy::redundant_closure, clippy::unnecessary_cast, clippy::unnecessary_min_or_max)]

use std::slice;

use fuel_core::{
    DType, Scalar,
    kernel::{BinaryOp, CompareOp, UnaryOp},
    reference,
};
use pulp::Arch;

use super::with_compute_type;
use crate::cpu::{
    halves,
    math::{self, double},
    simd::vectorized,
};

#[derive(Clone, Copy)]
pub(super) struct Operation {
    pub run: Loop,
    with_uniform: WithUniform,
    pub cost: usize,
    /// Whether it rounds to a half type, and does nothing else.
    pub is_rounding: bool,
}

/// The loops in which some arguments are uniform. Without one, those are filled out.
#[derive(Clone, Copy)]
enum WithUniform {
    None,
    /// For the first of two, and for the second.
    Either([Loop; 2]),
    /// For the second of three, for the third, and for both.
    Branches([Loop; 3]),
}

impl Operation {
    /// The loop that takes these arguments as uniform.
    #[inline(always)]
    pub fn loop_for(&self, uniforms: [bool; 3]) -> Option<Loop> {
        match (uniforms, &self.with_uniform) {
            ([false, false, false], _) => Some(self.run),
            ([a, b, _], WithUniform::Either(loops)) if a != b => Some(loops[usize::from(b)]),
            ([false, b, c], WithUniform::Branches(loops)) => {
                Some(loops[usize::from(c) + usize::from(b & c)])
            }
            _ => None,
        }
    }
}

/// Takes the room for `len` results, and up to three arguments of `len` elements (one if uniform).
/// They must have the types that the operation was chosen for, and the results overlap no argument.
///
/// Everything comes in registers: a wide load of narrow stores would wait for all earlier stores,
/// of which some are on their way to memory.
pub(super) type Loop = unsafe fn(Arch, *mut u8, *const u8, *const u8, *const u8, usize);

/// A [`Loop`]'s parameters, for which its caller has vouched.
struct Call<'a> {
    arch: Arch,
    result: *mut u8,
    args: [*const u8; 3],
    len: usize,
    memory: std::marker::PhantomData<&'a mut u8>,
}

/// The [`Loop`] that runs `$body` on its [`Call`].
macro_rules! vector_loop {
    (|$call:ident| $body:expr) => {
        |arch, result, a, b, c, len| {
            let $call =
                Call { arch, result, args: [a, b, c], len, memory: std::marker::PhantomData };
            $body
        }
    };
}

impl<'a> Call<'a> {
    #[inline(always)]
    fn arg<T>(&self, index: usize) -> &'a [T] {
        // SAFETY: see `Loop`.
        unsafe { slice::from_raw_parts(self.args[index].cast(), self.len) }
    }

    #[inline(always)]
    fn uniform<T>(&self, index: usize) -> T {
        // SAFETY: see `Loop`.
        unsafe { self.args[index].cast::<T>().read() }
    }

    #[inline(always)]
    fn result<T>(self) -> &'a mut [T] {
        // SAFETY: see `Loop`; and `self` is used up.
        unsafe { slice::from_raw_parts_mut(self.result.cast(), self.len) }
    }

    #[inline(always)]
    fn map<A: Copy, R>(self, f: impl Fn(A) -> R + Copy) {
        let (arch, a) = (self.arch, self.arg(0));
        vectorized!(arch, each(self.result(), a, f));
    }

    #[inline(always)]
    fn zip<A: Copy, R>(self, f: impl Fn(A, A) -> R + Copy) {
        self.zip_with(1, f);
    }

    /// Of the first argument and the `other`.
    #[inline(always)]
    fn zip_with<A: Copy, B: Copy, R>(self, other: usize, f: impl Fn(A, B) -> R + Copy) {
        let (arch, a, b) = (self.arch, self.arg(0), self.arg(other));
        vectorized!(arch, each_pair(self.result(), a, b, f));
    }

    #[inline(always)]
    fn zip_uniform<A: Copy, R>(self, uniform: usize, f: impl Fn(A, A) -> R + Copy) {
        let (arch, fixed, varying) = (self.arch, self.uniform(uniform), self.arg(1 - uniform));
        vectorized!(
            arch,
            each(
                self.result(),
                varying,
                #[inline(always)]
                |x| f(x, fixed)
            )
        );
    }

    #[inline(always)]
    fn zip3<A: Copy, B: Copy, C: Copy, R>(self, f: impl Fn(A, B, C) -> R) {
        let (arch, a, b, c) = (self.arch, self.arg(0), self.arg(1), self.arg(2));
        vectorized!(arch, {
            for (((result, &a), &b), &c) in self.result().iter_mut().zip(a).zip(b).zip(c) {
                *result = f(a, b, c);
            }
        });
    }
}

#[inline(always)]
fn each<A: Copy, R>(results: &mut [R], a: &[A], f: impl Fn(A) -> R) {
    for (result, &a) in results.iter_mut().zip(a) {
        *result = f(a);
    }
}

#[inline(always)]
fn each_pair<A: Copy, B: Copy, R>(results: &mut [R], a: &[A], b: &[B], f: impl Fn(A, B) -> R) {
    for ((result, &a), &b) in results.iter_mut().zip(a).zip(b) {
        *result = f(a, b);
    }
}

/// The [`Operation`] of this cost that applies a closure through a method of [`Call`].
macro_rules! operation {
    ($cost:expr, zip_uniform, |$a:ident: $type:ty, $b:ident| $body:expr) => {
        Operation {
            with_uniform: WithUniform::Either([
                vector_loop!(|call| call.zip_uniform(0, #[inline(always)] |$b, $a: $type| $body)),
                vector_loop!(|call| call.zip_uniform(1, #[inline(always)] |$a: $type, $b| $body)),
            ]),
            ..operation!($cost, zip, |$a: $type, $b| $body)
        }
    };
    ($cost:expr, $method:ident, $($closure:tt)+) => {
        Operation {
            run: vector_loop!(|call| call.$method(#[inline(always)] $($closure)+)),
            with_uniform: WithUniform::None,
            cost: $cost,
            is_rounding: false,
        }
    };
}

/// Evaluates `$float` or `$integer` with `$T` naming the compute type of `$dtype`.
macro_rules! by_kind {
    ($dtype:expr, $T:ident => $float:expr, $integer:expr) => {
        by_kind!(@arms $dtype.compute_type(), $T, F32 f32 $float, F64 f64 $float,
            U32 u32 $integer, I32 i32 $integer, I64 i64 $integer; u8 $integer)
    };
    (@arms $dtype:expr, $T:ident, $($name:ident $type:ident $body:expr),*; $last:ident $rest:expr) => {
        match $dtype {
            $(DType::$name => { type $T = $type; $body })*
            _ => { type $T = $last; $rest }
        }
    };
}

pub(super) fn unary(op: UnaryOp, dtype: DType) -> Operation {
    use UnaryOp::*;
    by_kind!(dtype, T => match op {
        Neg => operation!(1, map, |x: T| -x),
        Abs => operation!(1, map, |x: T| x.abs()),
        Sign => operation!(1, map, |x: T| T::from(x > 0.0) - T::from(x < 0.0)),
        Relu => operation!(1, map, |x: T| if x < 0.0 { 0.0 } else { x }),
        Floor => operation!(1, map, |x: T| x.floor()),
        Ceil => operation!(1, map, |x: T| x.ceil()),
        Round => operation!(1, map, |x: T| x.round_ties_even()),
        Recip => operation!(4, map, |x: T| 1.0 / x),
        Sqrt => operation!(4, map, |x: T| x.sqrt()),
        _ if dtype == DType::F64 => transcendental_f64(op),
        _ => transcendental_f32(op),
    }, {
        const ZERO: T = 0;
        match op {
            Neg => operation!(1, map, |x: T| x.wrapping_neg()),
            Abs => operation!(1, map, |x: T| x.max(ZERO).wrapping_sub(x.min(ZERO))),
            Sign => operation!(1, map, |x: T| x.cmp(&ZERO) as i8 as T),
            Relu => operation!(1, map, |x: T| x.max(ZERO)),
            // Integers are whole already, and take no other op.
            _ => operation!(1, map, |x: T| x),
        }
    })
}

fn transcendental_f32(op: UnaryOp) -> Operation {
    use UnaryOp::*;
    macro_rules! on_slices {
        ($function:path) => {{
            let run: Loop = vector_loop!(|call| {
                let (arch, x) = (call.arch, call.arg(0));
                vectorized!(arch, $function(call.result(), x));
            });
            Operation { run, with_uniform: WithUniform::None, cost: 10, is_rounding: false }
        }};
    }
    match op {
        Exp => operation!(6, map, |x| math::exp(x)),
        Expm1 => operation!(8, map, |x| math::expm1(x)),
        Log => operation!(10, map, |x| math::log(x)),
        Log1p => operation!(12, map, |x| math::log1p(x)),
        Sin => on_slices!(math::sin_slice),
        Cos => on_slices!(math::cos_slice),
        Tanh => operation!(10, map, |x| math::tanh(x)),
        Erf => operation!(12, map, |x| math::erf(x)),
        Sigmoid => operation!(10, map, |x| math::sigmoid(x)),
        Silu => operation!(10, map, |x| math::silu(x)),
        GeluErf => operation!(10, map, |x| math::gelu_erf(x)),
        GeluTanh => operation!(12, map, |x| math::gelu_tanh(x)),
        Neg | Abs | Sign | Relu | Floor | Ceil | Round | Recip | Sqrt => unary(op, DType::F32),
    }
}

fn transcendental_f64(op: UnaryOp) -> Operation {
    use UnaryOp::*;
    macro_rules! one_by_one {
        ($op:ident) => {
            operation!(200, map, |x| reference::unary($op, Scalar::Float(x)).as_f64())
        };
    }
    match op {
        Exp => operation!(16, map, |x| double::exp(x)),
        Log => operation!(24, map, |x| double::log(x)),
        Tanh => operation!(24, map, |x| double::tanh(x)),
        Sigmoid => operation!(24, map, |x| double::sigmoid(x)),
        Silu => operation!(24, map, |x: f64| x * double::sigmoid(x)),
        Expm1 => one_by_one!(Expm1),
        Log1p => one_by_one!(Log1p),
        Sin => one_by_one!(Sin),
        Cos => one_by_one!(Cos),
        Erf => one_by_one!(Erf),
        GeluErf => one_by_one!(GeluErf),
        GeluTanh => one_by_one!(GeluTanh),
        Neg | Abs | Sign | Relu | Floor | Ceil | Round | Recip | Sqrt => unary(op, DType::F64),
    }
}

pub(super) fn binary(op: BinaryOp, dtype: DType) -> Operation {
    use BinaryOp::*;
    by_kind!(dtype, T => match op {
        Add => operation!(1, zip_uniform, |a: T, b| a + b),
        Sub => operation!(1, zip_uniform, |a: T, b| a - b),
        Mul => operation!(1, zip_uniform, |a: T, b| a * b),
        Div => operation!(4, zip_uniform, |a: T, b| a / b),
        Min => operation!(1, zip_uniform, |a: T, b| if a.is_nan() | (a < b) { a } else { b }),
        Max => operation!(1, zip_uniform, |a: T, b| if a.is_nan() | (a > b) { a } else { b }),
        Pow if dtype == DType::F64 => operation!(400, zip, |a: f64, b| a.powf(b)),
        Pow => operation!(40, zip, |a, b| math::pow(a, b)),
    }, match op {
        Add => operation!(1, zip, |a: T, b| a.wrapping_add(b)),
        Sub => operation!(1, zip, |a: T, b| a.wrapping_sub(b)),
        Mul => operation!(1, zip, |a: T, b| a.wrapping_mul(b)),
        Div => operation!(50, zip, |a: T, b| if b == 0 { 0 } else { a.wrapping_div(b) }),
        Min => operation!(1, zip, |a: T, b| a.min(b)),
        Max => operation!(1, zip, |a: T, b| a.max(b)),
        Pow => operation!(200, zip, |a: T, b| {
            reference::binary(Pow, a.into(), b.into()).map_or(0, Scalar::as_i64) as T
        }),
    })
}

pub(super) fn compare(op: CompareOp, dtype: DType) -> Operation {
    macro_rules! by {
        ($method:ident, $T:ty) => {
            match op {
                CompareOp::Eq => operation!(1, $method, |a: $T, b| u8::from(a == b)),
                CompareOp::Ne => operation!(1, $method, |a: $T, b| u8::from(a != b)),
                CompareOp::Lt => operation!(1, $method, |a: $T, b| u8::from(a < b)),
                CompareOp::Le => operation!(1, $method, |a: $T, b| u8::from(a <= b)),
                CompareOp::Gt => operation!(1, $method, |a: $T, b| u8::from(a > b)),
                CompareOp::Ge => operation!(1, $method, |a: $T, b| u8::from(a >= b)),
            }
        };
    }
    match dtype.compute_type() {
        DType::F32 => by!(zip_uniform, f32),
        DType::I64 => by!(zip_uniform, i64),
        _ => with_compute_type!(dtype, T => by!(zip, T)),
    }
}

pub(super) fn select(dtype: DType) -> Operation {
    // By masks: a plain `if` would choose between two addresses, and load one element at a time.
    macro_rules! of {
        ($bits:ty) => {{
            #[inline(always)]
            fn pick(condition: u8, a: $bits, b: $bits) -> $bits {
                let mask = <$bits>::from(condition != 0).wrapping_neg();
                a & mask | b & !mask
            }
            let with_uniform = WithUniform::Branches([
                vector_loop!(|call| {
                    let a = call.uniform(1);
                    call.zip_with(
                        2,
                        #[inline(always)]
                        move |condition, b| pick(condition, a, b),
                    )
                }),
                vector_loop!(|call| {
                    let b = call.uniform(2);
                    call.zip_with(
                        1,
                        #[inline(always)]
                        move |condition, a| pick(condition, a, b),
                    )
                }),
                vector_loop!(|call| {
                    let (a, b) = (call.uniform(1), call.uniform(2));
                    call.map(
                        #[inline(always)]
                        move |condition| pick(condition, a, b),
                    )
                }),
            ]);
            Operation {
                with_uniform,
                ..operation!(2, zip3, |condition, a, b| pick(condition, a, b))
            }
        }};
    }
    match dtype.compute_type().size_in_bytes() {
        1 => of!(u8),
        4 => of!(u32),
        _ => of!(u64),
    }
}

/// Of an element, its row's extreme and its index: the index if it is that extreme, else the most.
pub(super) fn index_where_equal(dtype: DType) -> Operation {
    with_compute_type!(dtype, T => operation!(2, zip3, |x: T, extreme: T, index: u32| {
        index | u32::from((x < extreme) | (x > extreme) | (extreme.partial_cmp(&extreme).is_none() & x.partial_cmp(&x).is_some())).wrapping_neg()
    }))
}

/// Whether each value is not zero.
pub(super) fn truth(dtype: DType) -> Operation {
    with_compute_type!(dtype, T => operation!(1, map, |x: T| u8::from(x != T::default())))
}

/// The conversion between the compute types of two dtypes, if they differ or the result is `Bool`.
pub(super) fn cast(from: DType, to: DType) -> Option<Operation> {
    if to == DType::Bool {
        return Some(truth(from));
    }
    // `as` saturates one element at a time.
    macro_rules! saturating {
        ($R:ty) => {
            return Some(operation!(2, map, |x: f32| {
                let limit = -(<$R>::MIN as f32);
                let within = if x.abs() < limit { x } else { 0. };
                // SAFETY: it is within the integer's range.
                let within: $R = unsafe { within.to_int_unchecked() };
                let beyond = if x >= limit { <$R>::MAX } else { 0 }
                    | if x <= -limit { <$R>::MIN } else { 0 };
                within | beyond
            }))
        };
    }
    match (from.compute_type(), to) {
        (DType::F32, DType::I32) => saturating!(i32),
        (DType::F32, DType::I64) => saturating!(i64),
        _ => {}
    }
    let wraps = from.is_float() && matches!(to, DType::U8 | DType::U32);
    (from.compute_type() != to.compute_type()).then(|| {
        with_compute_type!(from, A => with_compute_type!(to, R => match wraps {
            true => operation!(2, map, |x: A| x as i64 as R),
            false => operation!(1, map, |x: A| x as R),
        }))
    })
}

/// What rounds a value of the compute type of `dtype` to `dtype`, if they differ.
pub(super) fn rounding(dtype: DType) -> Option<Operation> {
    fn through_f16(call: Call) {
        let (arch, values, mut bits) = (call.arch, call.arg::<f32>(0), [0; 256]);
        for (results, values) in call.result().chunks_mut(256).zip(values.chunks(256)) {
            halves::narrow(arch, DType::F16, &mut bits[..values.len()], values);
            halves::widen(arch, DType::F16, results, &bits[..values.len()]);
        }
    }
    match dtype {
        DType::BF16 => Some(Operation {
            is_rounding: true,
            ..operation!(2, map, |x| halves::bf16_to_f32(halves::f32_to_bf16(x)))
        }),
        DType::F16 => Some(Operation {
            run: vector_loop!(|call| through_f16(call)),
            with_uniform: WithUniform::None,
            cost: 4,
            is_rounding: true,
        }),
        DType::Bool => Some(truth(DType::U8)),
        _ => None,
    }
}
