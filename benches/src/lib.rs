//! Benchmarks of Fuel and its peers.
