//! Device memory, and the host memory that data and faults pass through.

mod flags;
mod pool;
mod staging;

pub(crate) use flags::{Completion, Flags};
pub(crate) use pool::Block;
pub use pool::{MemoryPool, PoolStats};
pub(crate) use staging::Staging;
