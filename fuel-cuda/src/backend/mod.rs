//! The backend: what Fuel calls.

mod launch;
mod prepared;
mod stats;

use std::{
    iter,
    ops::Range,
    sync::{Arc, Mutex},
};

use fuel_core::{
    DType, Error, Fault, Result,
    backend::{
        Buffer, CompiledKernel, DeviceDescription, DeviceLimits, DeviceLocation, DynBackendDevice,
        HostData, Precision, Started, Timing,
    },
    kernel::{Family, Kernel, Launch},
};
use fuel_gpu::Target;

use crate::{
    Card, CudaDevice, CudaOptions, Source, Toolchain,
    compile::Entry,
    dialect, lock,
    matmul::Blas,
    memory::{Flags, Staging},
    queue::{Memory, Queue},
    source,
};
use prepared::Prepared;
pub use stats::CudaStats;

/// One NVIDIA GPU, as a device for Fuel.
pub struct CudaBackend {
    device: CudaDevice,
    target: Target,
    precision: Mutex<Precision>,
    pub(crate) queue: Queue,
    blas: Blas,
    flags: Arc<Flags>,
    staging: Staging,
}

/// Keeps kernels that were [compiled ahead](CudaBackend::precompile) loaded.
pub struct Precompiled {
    _entries: Vec<Arc<Entry>>,
}

impl CudaBackend {
    /// Every card of the driver, with its description, or why Fuel cannot use them. It opens none.
    pub fn probe() -> Result<Vec<(Card, DeviceDescription)>> {
        let cards = (0..Card::count()?).map(Card::query).collect::<Result<Vec<_>>>()?;
        let toolchains = cards.iter().map(|card| Toolchain::new(card.compute_capability).map(drop));
        toolchains.reduce(Result::or).transpose()?;
        Ok(cards.into_iter().map(|card| (card.clone(), describe(&card))).collect())
    }

    /// A backend on card `id`, with the stream and pool of its [`CudaDevice`].
    pub fn new(id: usize) -> Result<Self> {
        Self::on(CudaDevice::new(id)?, &CudaOptions::default())
    }

    /// A backend on card `id`, with a stream and a pool of its own.
    pub fn with_options(id: usize, options: &CudaOptions) -> Result<Self> {
        Self::on(CudaDevice::separate(Card::query(id)?, options.pooling)?, options)
    }

    fn on(device: CudaDevice, options: &CudaOptions) -> Result<Self> {
        let stream = &device.default_stream;
        Ok(Self {
            target: source::target(device.compute_capability, options.tensor_cores),
            precision: Mutex::default(),
            queue: Queue::new(stream.clone(), device.memory_pool.clone(), options)?,
            blas: Blas::new(options.cublaslt_from),
            flags: Flags::new(stream),
            staging: Staging::new(stream),
            device,
        })
    }

    /// The card, with this backend's stream and pool.
    pub fn device(&self) -> &CudaDevice {
        &self.device
    }

    /// Compiles `sources` together, on all cores, so that later launches need not wait for them.
    pub fn precompile(&self, sources: impl IntoIterator<Item = Source>) -> Result<Precompiled> {
        let compiler = &self.queue.compiler;
        let mut entries = Vec::new();
        for Source { text, is_trusted, .. } in sources {
            let entry = compiler.entry(text);
            if !is_trusted {
                compiler.load(iter::once(&*entry))?;
            }
            entries.push(entry);
        }
        compiler.load(entries.iter().map(Arc::as_ref))?;
        Ok(Precompiled { _entries: entries })
    }

    pub(crate) fn own<'a>(&self, buffer: &'a Buffer) -> Result<&'a Memory> {
        let memory = buffer.get::<Memory>()?;
        if !Arc::ptr_eq(memory.pool(), &self.queue.pool) {
            return Err(Error::Device("the buffer is of another CUDA device".into()));
        }
        Ok(memory)
    }
}

fn describe(card: &Card) -> DeviceDescription {
    DeviceDescription {
        location: DeviceLocation::Cuda { device_id: card.id },
        name: card.name.clone(),
        api: "CUDA".into(),
        memory_bytes: Some(card.total_memory as u64),
        compute_units: Some(card.multiprocessor_count as usize),
        vector_width: card.warp_size as usize,
        native_dtypes: DType::ALL.into_iter().filter(|&dtype| card.computes_in(dtype)).collect(),
        limits: DeviceLimits { max_buffer_bytes: card.total_memory as u64, ..Default::default() },
    }
}

impl DynBackendDevice for CudaBackend {
    fn describe(&self) -> DeviceDescription {
        describe(self.device.card())
    }

    fn allocate(&self, dtype: DType, count: usize) -> Result<Buffer> {
        self.queue.allocate(count.saturating_mul(dtype.size_in_bytes())).map(Buffer::new)
    }

    fn upload(&self, _: DType, data: HostData) -> Result<Buffer> {
        let memory = self.queue.allocate_idle(data.len())?;
        self.staging.upload(&data, &memory)?;
        Ok(Buffer::new(memory))
    }

    fn download(&self, buffer: &Buffer, byte_offset: usize, destination: &mut [u8]) -> Result<()> {
        let memory = self.own(buffer)?;
        memory.expect_len(byte_offset.saturating_add(destination.len()))?;
        self.queue.flush()?;
        self.staging.download(memory, byte_offset, destination)
    }

    fn copy_from(
        &self,
        source: &dyn DynBackendDevice,
        buffer: &Buffer,
        bytes: Range<usize>,
    ) -> Result<Option<Buffer>> {
        let Some(peer) = source.downcast_ref::<Self>() else { return Ok(None) };
        let from = peer.own(buffer)?;
        from.expect_len(bytes.end)?;
        peer.queue.flush()?;
        self.queue.stream.context.connect(&peer.queue.stream.context);
        let to = self.queue.allocate_idle(bytes.len())?;
        to.copy_from(from, bytes.start, bytes.len())?;
        Ok(Some(Buffer::new(to)))
    }

    fn compile(&self, kernel: &Kernel) -> Result<Option<CompiledKernel>> {
        kernel.validate()?;
        if self.why_declined(kernel).is_some() {
            return Ok(None);
        }
        Ok(Some(CompiledKernel::new(Prepared::new(kernel))))
    }

    fn launch(&self, kernel: &CompiledKernel, launch: Launch<'_>) -> Result<Option<Fault>> {
        match self.start(kernel, launch)? {
            Started::Known(fault) => Ok(fault),
            Started::Flagged(flag) => self.queue.flush().and_then(|()| flag.wait()),
        }
    }

    fn start(&self, kernel: &CompiledKernel, launch: Launch<'_>) -> Result<Started> {
        self.queue.gather(|| self.push(kernel, launch))
    }

    fn start_timed(
        &self,
        kernel: &CompiledKernel,
        launch: Launch<'_>,
    ) -> Result<(Started, Timing)> {
        let (started, stopwatch) = self.queue.timed(|| self.push(kernel, launch))?;
        Ok((started, Timing::Device(Arc::new(stopwatch))))
    }

    fn why_declined(&self, kernel: &Kernel) -> Option<String> {
        let Family::User { code, .. } = &kernel.family else { return None };
        code.cuda.is_none().then(|| format!("{} has no CUDA source", code.name))
    }

    fn source(
        &self,
        kernel: &CompiledKernel,
        launch: &Launch<'_, usize>,
    ) -> Result<Option<String>> {
        let Prepared { kernel, splits, .. } = kernel.get()?;
        launch.validate(kernel, |&len| len)?;
        let plan = source::plan(kernel, launch, self.target)?;
        let programs = plan.source(|dispatch| dialect::source(&dispatch.variant));
        let is_offered = !splits.is_empty() && self.blas.worthwhile(launch).is_some();
        let note =
            if is_offered { "// Used only if cuBLASLt cannot take the product.\n" } else { "" };
        Ok(Some(format!("{note}{programs}")))
    }

    fn appends_in_place(&self) -> bool {
        true
    }

    fn synchronize(&self) -> Result<()> {
        self.queue.flush()?;
        self.queue.stream.synchronize()
    }

    fn submit(&self, work: &mut dyn FnMut() -> Result<()>) -> Result<()> {
        self.queue.submit(work)
    }

    fn precision(&self) -> Precision {
        *lock(&self.precision)
    }

    fn set_precision(&self, precision: Precision) {
        *lock(&self.precision) = precision;
    }
}
