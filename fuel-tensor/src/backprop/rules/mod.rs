//! The gradient rules of the primitives, which are PyTorch's.
//!
//! In each, `g` is the gradient of the result `y`.

mod combine;
mod elementwise;
mod views;
mod windows;
