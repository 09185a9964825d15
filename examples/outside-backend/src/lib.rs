//! The `custom_backend` example's device, as a crate whose only dependency is `fuel-tensor`.

#[path = "../../custom_backend/fast.rs"]
mod fast;
#[path = "../../custom_backend/simple.rs"]
mod simple;

pub use fast::FastBackend;
