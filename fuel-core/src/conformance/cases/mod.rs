//! The cases, a file for each kind of kernel.
//!
//! A kernel costs a GPU a compilation and a launch costs little, so each kernel has many outputs
//! and runs on many shapes. Sizes are mostly odd, and lie just past the usual vector and tile widths.

mod indexing;
mod map;
mod products;
mod rows;
mod windows;

use std::collections::HashMap;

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
    /// A GPU may refuse `F64`, which no other type can stand in for.
    lacks_f64: bool,
    max_operands: usize,
    /// How many cases there have been of each family, dtype and number of layouts.
    turns: HashMap<(&'static str, DType, usize), usize>,
    visit: &'a mut dyn FnMut(Case),
}

impl Suite<'_> {
    fn add(&mut self, mut case: Case) {
        if self.lacks_f64 && case.kernel.uses(DType::F64) {
            return;
        }
        // A layout costs a GPU another compilation. Outside `F32`, it is enough that a family and a
        // dtype meet each layout once, and then take them in turns.
        if self.gpu && case.dtype != DType::F32 {
            let (family, layouts) = (case.kernel.family.name(), case.layouts);
            let turn = self.turns.entry((family, case.dtype, layouts.len())).or_default();
            if *turn > 0 {
                case.layouts = &layouts[*turn % layouts.len()..][..1];
            }
            *turn += 1;
        }
        case.split(self.max_operands).into_iter().for_each(&mut self.visit);
    }
}

/// Makes the cases for `device` one at a time, as together they would take much memory.
pub(super) fn for_each(device: &DeviceDescription, visit: &mut dyn FnMut(Case)) {
    let max_operands = device.limits.max_operands;
    let gpu = device.location.is_gpu();
    let lacks_f64 = gpu && !device.native_dtypes.contains(&DType::F64);
    let mut suite = Suite { gpu, lacks_f64, max_operands, turns: HashMap::new(), visit };
    map::add(&mut suite);
    rows::add(&mut suite);
    products::add(&mut suite);
    windows::add(&mut suite);
    indexing::add(&mut suite);
}
