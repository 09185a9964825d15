//! Fuel's built-in device backends.
