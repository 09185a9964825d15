//! Fuel's GPU kernel generator: each algorithm once, for any C-like shading language.
//!
//! A backend turns a kernel and its launch into a [`Plan`], a list of [`Dispatch`]es. Each has a
//! [`Variant`], which is the whole key of a compiled program, and the argument words that hold its
//! sizes, strides and scalars. On a cache miss, [`Variant::source`] writes the program in the
//! backend's [`Dialect`].

#![forbid(unsafe_code)]

mod access;
mod arguments;
mod body;
mod code;
mod dialect;
mod kernels;
mod plan;
mod random;
mod unfuse;
mod variant;

pub use code::TensorCores;
pub use dialect::{Dialect, FAULT_WORDS, Port, Program, SharedArray, Type, read_fault};
pub use plan::{Dispatch, Plan, Slot, Target, Temporary};
pub use variant::Variant;
