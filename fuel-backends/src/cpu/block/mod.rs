//! The block interpreter, which runs a kernel's steps over blocks that fit the first cache.
//!
//! Each instruction is one vector loop over a block, so choosing it costs little beside running
//! it, and nothing is compiled at run time. Values are kept in their compute type.

mod chain;
mod code;
mod machine;
mod ops;
mod random;
mod reduce;
mod tile;

pub(super) use code::{Code, Pass};
pub(super) use machine::Machine;
pub(super) use reduce::{LANES, Reducer, fold_lanes, zip};
pub(super) use tile::{Lanes, MIN_LINE, Tile};

/// Evaluates `$body` with `$T` naming the compute type of `$dtype`.
macro_rules! with_compute_type {
    ($dtype:expr, $T:ident => $body:expr) => {
        fuel_core::with_element_type!(@match $dtype, $T, $body,
            Bool u8, U8 u8, U32 u32, I32 i32, I64 i64, BF16 f32, F16 f32, F32 f32, F64 f64)
    };
}
pub(super) use with_compute_type;
