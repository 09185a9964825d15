//! What the comparison and a peer's process say to each other, as one line of JSON each way.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

/// One row's work, with its operands on disk so that every peer gets the same values.
#[derive(Clone, Serialize, Deserialize)]
pub struct Task {
    /// The workload's name.
    pub workload: String,
    /// Its sizes, in the order of its axes.
    pub sizes: Vec<usize>,
    /// A safetensors file of constants, which a peer may pack or fold beforehand.
    pub weights: PathBuf,
    /// A safetensors file of operands that every call gets in new buffers.
    pub inputs: PathBuf,
    /// The model's folder, for a workload that runs one.
    pub model: Option<PathBuf>,
}

/// An order to a peer, which answers with a [`Reply`].
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case", tag = "do")]
pub enum Request {
    /// Load, compile and warm up. The answer is the peer's version.
    Prepare(Task),
    /// Make one call and save its result.
    Save {
        /// The safetensors file to write, with the one tensor `output`.
        path: PathBuf,
    },
    /// Make calls for a while. The answer is the seconds that each took.
    Time {
        /// When to stop starting calls.
        seconds: f64,
    },
}

/// A peer's answer, or why it has none.
pub type Reply = Result<serde_json::Value, String>;
