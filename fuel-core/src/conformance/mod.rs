//! The conformance suite: kernels run on a backend and on the reference interpreter, and compared.
//!
//! `cases` lists the kernels and their data, `layout` the ways to arrange that data in memory, and
//! `bounds` how far a result may be from the reference's. `trial` runs a case in each layout,
//! through `launch`. `audit` holds a launch from a real program to the same bounds, widened by
//! `rounding` to its data.

mod audit;
mod bounds;
mod case;
mod cases;
mod data;
mod launch;
mod layout;
mod memory;
mod report;
mod rounding;
mod trial;

use std::{
    collections::HashSet,
    panic::{AssertUnwindSafe, catch_unwind},
};

pub use audit::{Audit, Finding};
pub use layout::Layout;
pub use report::{Check, Outcome, Report};

use crate::{
    DType, Error, Result,
    backend::{DeviceDescription, DynBackendDevice},
    kernel::Kernel,
};

/// Runs the whole suite on `backend`. Its errors and panics count as wrong results.
pub fn run(backend: &dyn DynBackendDevice) -> Report {
    run_where(backend, |_| true)
}

/// [`run`], of only the checks that are `wanted`, which is asked of each in a fixed order.
pub fn run_where(
    backend: &dyn DynBackendDevice,
    mut wanted: impl FnMut(&Kernel) -> bool,
) -> Report {
    let device = backend.describe();
    let mut checks = Vec::new();
    for dtype in DType::ALL {
        for layout in [Layout::Contiguous, Layout::Offset] {
            let outcome = Outcome::of(guarded(|| memory::round_trip(backend, dtype, layout)));
            let case = "upload and download".into();
            checks.push(Check { family: "memory", dtype, layout, case, outcome });
        }
    }
    let mut trials = trial::Trials::new(backend, device.location.is_gpu());
    cases::for_each(&device, &mut |case| {
        let (family, dtype) = (case.kernel.family.name(), case.dtype);
        let layouts: Vec<_> =
            case.layouts.iter().copied().filter(|_| wanted(&case.kernel)).collect();
        for (layout, outcome) in trials.run(&case, &layouts) {
            checks.push(Check { family, dtype, layout, case: case.to_string(), outcome });
        }
    });
    Report { device, checks }
}

/// The distinct kernels that the suite's cases give a device like this one to compile.
pub fn kernels(device: &DeviceDescription) -> Vec<Kernel> {
    let (mut seen, mut kernels) = (HashSet::new(), Vec::new());
    cases::for_each(device, &mut |case| {
        if seen.insert(case.kernel.clone()) {
            kernels.push(case.kernel);
        }
    });
    kernels
}

/// What `work` returns, with a panic as an error.
fn guarded<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        let text = text.or(panic.downcast_ref::<&str>().copied()).unwrap_or("no message");
        Err(Error::Msg(format!("panicked: {text}")))
    })
}
