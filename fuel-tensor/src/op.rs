//! Ops that can be passed as arguments.

pub use fuel_core::kernel::CompareOp as CmpOp;
