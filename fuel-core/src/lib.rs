//! Fuel's dtypes, shapes, kernel IR, backend trait and reference interpreter.
