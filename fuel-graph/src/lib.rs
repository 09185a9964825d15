//! Fuel's lazy graph: recording, fusion, planning and evaluation.
