//! Lazy, fused tensors with pluggable device backends.
