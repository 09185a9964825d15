//! The backend: from launches to commands.

use std::{num::NonZeroU64, sync::Arc, time::Duration};

use fuel_core::{
    DType, Error, Fault, Result,
    backend::{
        Buffer, CompiledKernel, DeviceDescription, DynBackendDevice, HostData, Started, Timing,
    },
    kernel::{Expr, Family, Kernel, Launch},
};
use fuel_gpu::{Dispatch, Plan, Slot, Target};
use smallvec::SmallVec;

use crate::{
    Adapter,
    context::Context,
    memory::{Memory, Pool},
    pipelines::{Key, Pipelines},
    report::Entry,
    stream::{Command, Stream},
    transfer::{self, Uploader},
    wgsl::{FIRST_PORT_BINDING, FLAG_BINDING, WORDS_BINDING},
};

/// The backend behind a `wgpu`, `metal` or `rocm` device.
pub struct WgpuBackend {
    description: DeviceDescription,
    target: Target,
    max_bindings: usize,
    piece_bytes: u64,
    stream: Arc<Stream>,
    pool: Arc<Pool>,
    pipelines: Pipelines,
    uploader: Uploader,
}

impl WgpuBackend {
    /// Opens a new device on `adapter`.
    pub fn new(adapter: &Adapter) -> Result<Self> {
        let (context, description) = (Arc::new(Context::open(adapter)?), adapter.describe());
        Ok(Self {
            pool: Pool::new(context.clone(), description.limits.max_buffer_bytes),
            stream: Stream::new(context)?,
            description,
            target: adapter.target(),
            max_bindings: adapter.max_bindings(),
            piece_bytes: adapter.piece_bytes(),
            pipelines: Pipelines::new(adapter),
            uploader: Uploader::default(),
        })
    }

    /// How many pipelines it has compiled.
    pub fn pipelines_built(&self) -> usize {
        self.pipelines.built()
    }

    /// How many command buffers it has submitted.
    pub fn submissions(&self) -> usize {
        self.stream.submissions()
    }

    /// The bytes of its buffers, with those that it keeps for reuse.
    pub fn reserved_bytes(&self) -> u64 {
        self.pool.reserved_bytes()
    }

    /// wgpu's device.
    pub fn device(&self) -> &wgpu::Device {
        &self.stream.context.device
    }

    fn take(&self, len: usize) -> Result<Memory> {
        self.making_room(|| self.pool.take(len))
    }

    /// Runs `attempt`, and if memory is short, once more with the pool's idle buffers let go.
    fn making_room<T>(&self, mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
        attempt().or_else(|error| {
            if !matches!(error, Error::OutOfMemory { .. }) {
                return Err(error);
            }
            self.pool.trim();
            self.stream.finish()?;
            attempt()
        })
    }

    fn own<'a>(&self, buffer: &'a Buffer) -> Result<&'a Memory> {
        let memory = buffer.get::<Memory>()?;
        match memory.is_from(&self.pool) {
            true => Ok(memory),
            false => Err(Error::Device("the buffer is on another wgpu device".into())),
        }
    }

    fn pieces(&self, bytes: usize) -> u32 {
        (bytes as u64).div_ceil(self.piece_bytes).max(1) as u32
    }

    /// The bindings that each buffer of `dispatch` takes. `len` gives the bytes of an operand.
    fn pieces_of<B>(
        &self,
        dispatch: &Dispatch,
        plan: &Plan,
        launch: &Launch<'_, B>,
        len: fn(&B) -> usize,
    ) -> SmallVec<[u32; 8]> {
        let bytes = |slot: &Slot| match *slot {
            Slot::Input(at) => len(launch.inputs[at].buffer),
            Slot::Output(at) => len(launch.outputs[at].buffer),
            Slot::Temporary(at) => plan.temporaries[at].bytes(),
        };
        dispatch.buffers.iter().map(|slot| self.pieces(bytes(slot))).collect()
    }

    fn plan<B>(
        &self,
        kernel: &Arc<Kernel>,
        launch: &Launch<'_, B>,
        len: fn(&B) -> usize,
    ) -> Result<Plan> {
        launch.validate(kernel, len)?;
        let mut needed = 0;
        for method in [Plan::new, Plan::unfused] {
            let plan = method(kernel, launch, self.target)?;
            let bindings = |dispatch: &Dispatch| {
                let pieces: u32 = self.pieces_of(dispatch, &plan, launch, len).iter().sum();
                pieces as usize + usize::from(dispatch.variant.can_fault())
            };
            needed = plan.dispatches.iter().map(bindings).max().unwrap_or(0);
            if needed <= self.max_bindings {
                return Ok(plan);
            }
        }
        Err(Error::Device(format!(
            "the operands take {needed} bindings of {} bytes, and the adapter's limit is {}",
            self.piece_bytes, self.max_bindings
        )))
    }

    fn push(
        &self,
        kernel: &CompiledKernel,
        launch: Launch<'_>,
        is_timed: bool,
    ) -> Result<(Started, Option<Entry<Duration>>)> {
        let kernel: &Arc<Kernel> = kernel.get()?;
        let launch = launch.try_map(
            |buffer| self.own(buffer),
            |buffer| self.own(buffer).map(drop).and(buffer.get_mut()),
        )?;
        let Plan { dispatches, temporaries } = self.plan(kernel, &launch, |memory| memory.len)?;
        let temporaries = temporaries.iter().map(|temporary| self.take(temporary.bytes()));
        let temporaries = temporaries.collect::<Result<Vec<_>>>()?;
        let memory = |slot: Slot| slot.find(&launch, &temporaries);
        let commands = dispatches.into_iter().map(|dispatch| self.command(dispatch, memory));
        let commands = commands.collect::<Result<_>>()?;
        self.stream.context.check()?;
        let (flag, time) = self.stream.push(commands, is_timed)?;
        Ok((flag.map_or(Started::Known(None), |flag| Started::Flagged(Arc::new(flag))), time))
    }

    fn command<'a>(
        &self,
        dispatch: Dispatch,
        memory: impl Fn(Slot) -> &'a Memory,
    ) -> Result<Command> {
        let Dispatch { variant, buffers, words, groups } = dispatch;
        let pieces = buffers.iter().map(|&slot| self.pieces(memory(slot).len)).collect();
        let pipeline = self.pipelines.get(&self.stream.context, Key { variant, pieces })?;
        let pieces = buffers.iter().zip(&pipeline.pieces).flat_map(|(&slot, &pieces)| {
            let memory = memory(slot);
            (0..u64::from(pieces)).map(move |piece| {
                let offset = piece * self.piece_bytes;
                let size = NonZeroU64::new((memory.bound_len() - offset).min(self.piece_bytes));
                wgpu::BufferBinding { buffer: &memory.buffer, offset, size }
            })
        });
        let entries = [(WORDS_BINDING, self.stream.words_binding(words.len()))]
            .into_iter()
            .chain(pipeline.can_fault.then(|| (FLAG_BINDING, self.stream.flag_binding())))
            .chain((FIRST_PORT_BINDING..).zip(pieces))
            .map(|(binding, it)| wgpu::BindGroupEntry {
                binding,
                resource: wgpu::BindingResource::Buffer(it),
            });
        let bindings = self.device().create_bind_group(&wgpu::BindGroupDescriptor {
            label: None,
            layout: &pipeline.layout,
            entries: &entries.collect::<Vec<_>>(),
        });
        Ok(Command { pipeline, bindings, words, groups })
    }
}

impl DynBackendDevice for WgpuBackend {
    fn describe(&self) -> DeviceDescription {
        self.description.clone()
    }

    fn allocate(&self, dtype: DType, count: usize) -> Result<Buffer> {
        self.take(count.saturating_mul(dtype.size_in_bytes())).map(Buffer::new)
    }

    fn upload(&self, _: DType, data: HostData) -> Result<Buffer> {
        let memory = self.take(data.len())?;
        self.making_room(|| self.uploader.upload(&self.stream, &memory.buffer, &data))?;
        Ok(Buffer::new(memory))
    }

    fn download(&self, buffer: &Buffer, byte_offset: usize, destination: &mut [u8]) -> Result<()> {
        let memory = self.own(buffer)?;
        if byte_offset.saturating_add(destination.len()) > memory.len {
            return Err(Error::Argument("download past a buffer's end".into()));
        }
        self.making_room(|| {
            transfer::download(&self.stream, &memory.buffer, byte_offset, destination)
        })
    }

    fn compile(&self, kernel: &Kernel) -> Result<Option<CompiledKernel>> {
        kernel.validate()?;
        if self.why_declined(kernel).is_some() {
            return Ok(None);
        }
        let DeviceDescription { location, name, native_dtypes, .. } = &self.description;
        if kernel.uses(DType::F64) && !native_dtypes.contains(&DType::F64) {
            return Err(Error::DType(format!(
                "{location} ({name}) cannot compute in f64: use f32, or move the tensor to the CPU"
            )));
        }
        Ok(Some(CompiledKernel::new(Arc::new(kernel.clone()))))
    }

    fn launch(&self, kernel: &CompiledKernel, launch: Launch<'_>) -> Result<Option<Fault>> {
        match self.start(kernel, launch)? {
            Started::Known(fault) => Ok(fault),
            Started::Flagged(flag) => flag.wait(),
        }
    }

    fn start(&self, kernel: &CompiledKernel, launch: Launch<'_>) -> Result<Started> {
        self.push(kernel, launch, false).map(|(started, _)| started)
    }

    fn start_timed(
        &self,
        kernel: &CompiledKernel,
        launch: Launch<'_>,
    ) -> Result<(Started, Timing)> {
        if !self.device().features().contains(wgpu::Features::TIMESTAMP_QUERY) {
            return Timing::on_host(self, || self.start(kernel, launch));
        }
        let (started, time) = self.push(kernel, launch, true)?;
        let time = time.ok_or_else(|| Error::Device("the launch was not timed".into()))?;
        Ok((started, Timing::Device(Arc::new(time))))
    }

    fn why_declined(&self, kernel: &Kernel) -> Option<String> {
        if let Family::User { code, .. } = &kernel.family
            && code.wgsl.is_none()
        {
            return Some(format!("{} has no WGSL source", code.name));
        }
        // A body that has too many operands runs a step at a time, but a score cannot be taken apart.
        let score_loads =
            kernel.family.score().iter().filter(|step| matches!(step.expr, Expr::Load(_)));
        let (reads, limit) = (kernel.family.head_inputs() + score_loads.count(), self.max_bindings);
        (reads >= limit)
            .then(|| format!("it reads {reads} buffers at once, and the adapter binds {limit}"))
    }

    fn source(
        &self,
        kernel: &CompiledKernel,
        launch: &Launch<'_, usize>,
    ) -> Result<Option<String>> {
        let plan = self.plan(kernel.get()?, launch, |&len| len)?;
        Ok(Some(plan.source(|dispatch| {
            let pieces = self.pieces_of(dispatch, &plan, launch, |&len| len);
            self.pipelines.source(&Key { variant: dispatch.variant.clone(), pieces })
        })))
    }

    fn appends_in_place(&self) -> bool {
        true
    }

    fn synchronize(&self) -> Result<()> {
        self.stream.finish()
    }

    fn submit(&self, work: &mut dyn FnMut() -> Result<()>) -> Result<()> {
        let outcome = work();
        outcome.and(self.stream.flush())
    }
}
