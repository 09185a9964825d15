//! Runs the conformance suite, or some of its kernels, on a card.

use std::{sync::Arc, time::Instant};

use fuel_core::conformance::{self, Check, Outcome};
use fuel_cuda::CudaBackend;

use super::rehearsal::{self, Filter};

/// Asserts that the backend takes every `wanted` kernel of the suite, and gets it right. Gives the
/// number of checks that ran a kernel.
pub fn assert_conforms(backend: &Arc<CudaBackend>, wanted: Filter) -> usize {
    // One at a time, the programs would take many times as long to compile.
    let start = Instant::now();
    let programs = rehearsal::programs(backend.device().compute_capability, wanted);
    let (count, finding) = (programs.len(), start.elapsed());
    let _loaded = backend.precompile(programs.into_iter().map(|(_, source)| source)).unwrap();
    let compiling = start.elapsed() - finding;

    let report = conformance::run_where(&**backend, wanted);
    let running = start.elapsed() - finding - compiling;
    println!("{report}\n{count} programs: {compiling:.0?} to compile, {running:.0?} to run");
    assert!(report.passed() && report.declined().count() == 0);
    let ran = |check: &&Check| check.family != "memory" && check.outcome == Outcome::Passed;
    let checks = report.checks.iter().filter(ran).count();
    assert!(checks > 0);
    checks
}
