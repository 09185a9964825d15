//! Runs the conformance suite, or some of its kernels, on a card.

use std::{sync::Arc, time::Instant};

use fuel_core::{
    DType, Fault, Result,
    backend::{Buffer, CompiledKernel, DeviceDescription, DynBackendDevice, HostData, Started},
    conformance::{self, Check, Outcome},
    kernel::{Kernel, Launch},
};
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

    let report = conformance::run(&Filtered { backend: backend.clone(), wanted });
    let running = start.elapsed() - finding - compiling;
    println!("{report}\n{count} programs: {compiling:.0?} to compile, {running:.0?} to run");
    assert!(report.passed());
    let ran = |check: &&Check| check.family != "memory" && check.outcome == Outcome::Passed;
    let checks = report.checks.iter().filter(ran).count();
    assert!(checks > 0);
    checks
}

/// Declines the kernels that are not wanted, and only those.
struct Filtered {
    backend: Arc<CudaBackend>,
    wanted: Filter,
}

impl DynBackendDevice for Filtered {
    fn describe(&self) -> DeviceDescription {
        self.backend.describe()
    }

    fn allocate(&self, dtype: DType, count: usize) -> Result<Buffer> {
        self.backend.allocate(dtype, count)
    }

    fn upload(&self, dtype: DType, data: HostData) -> Result<Buffer> {
        self.backend.upload(dtype, data)
    }

    fn download(&self, buffer: &Buffer, byte_offset: usize, destination: &mut [u8]) -> Result<()> {
        self.backend.download(buffer, byte_offset, destination)
    }

    fn compile(&self, kernel: &Kernel) -> Result<Option<CompiledKernel>> {
        let compile = || Ok(self.backend.compile(kernel)?.expect("CUDA declines nothing"));
        (self.wanted)(kernel).then(compile).transpose()
    }

    fn launch(&self, kernel: &CompiledKernel, launch: Launch<'_>) -> Result<Option<Fault>> {
        self.backend.launch(kernel, launch)
    }

    fn start(&self, kernel: &CompiledKernel, launch: Launch<'_>) -> Result<Started> {
        self.backend.start(kernel, launch)
    }

    fn synchronize(&self) -> Result<()> {
        self.backend.synchronize()
    }

    fn submit(&self, work: &mut dyn FnMut() -> Result<()>) -> Result<()> {
        self.backend.submit(work)
    }
}
