//! The cases, a file for each kind of kernel.
//!
//! A kernel costs a GPU a compilation and a launch costs little, so each kernel has many outputs
//! and runs on many shapes. Sizes are mostly odd, and lie just past the usual vector and tile widths.

mod indexing;
mod map;
mod products;
mod rows;
mod windows;

use super::{Layout, case::Case};
use crate::{DType, backend::DeviceDescription};

const FLOATS: [DType; 4] = [DType::BF16, DType::F16, DType::F32, DType::F64];

/// The layouts for a case that is large, or is about its values alone.
const FEW: &[Layout] = &[Layout::Contiguous, Layout::Mixed];

/// The layouts for an epilogue on a head that another case has run in all of them.
const EPILOGUE: &[Layout] =
    &[Layout::Contiguous, Layout::NarrowedOutput, Layout::PermutedOutput, Layout::Mixed];

/// What the cases depend on, and where they go.
struct Suite<'a> {
    gpu: bool,
    max_operands: usize,
    visit: &'a mut dyn FnMut(Case),
}

impl Suite<'_> {
    fn add(&mut self, case: Case) {
        case.split(self.max_operands).into_iter().for_each(&mut self.visit);
    }
}

/// Makes the cases for `device` one at a time, as together they would take much memory.
pub(super) fn for_each(device: &DeviceDescription, visit: &mut dyn FnMut(Case)) {
    let max_operands = device.limits.max_operands;
    let mut suite = Suite { gpu: device.location.is_gpu(), max_operands, visit };
    map::add(&mut suite);
    rows::add(&mut suite);
    products::add(&mut suite);
    windows::add(&mut suite);
    indexing::add(&mut suite);
}
