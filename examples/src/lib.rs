//! Models and programs built on Fuel.
