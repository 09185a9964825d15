//! Device memory, pinned host memory, and copies between them.

use std::{
    ffi::c_void,
    slice,
    sync::{Arc, atomic::AtomicU32},
};

use cudarc::driver::sys as cuda;
use fuel_core::{Error, Result};

use super::{
    Handle,
    context::{CudaStream, Event},
    released,
};

/// One allocation on a card, for use by one stream.
#[derive(Debug)]
pub struct DeviceMemory {
    stream: Arc<CudaStream>,
    address: u64,
    bytes: usize,
}

impl DeviceMemory {
    pub fn new(stream: &Arc<CudaStream>, bytes: usize) -> Result<Self> {
        let mut address = 0;
        // SAFETY: the pointer is valid.
        let allocate = || unsafe { call!(cuda::cuMemAlloc_v2(&mut address, bytes)) };
        stream.context.with(allocate).map_err(|failure| failure.allocating(bytes))?;
        Ok(Self { stream: stream.clone(), address, bytes })
    }

    pub fn address(&self) -> u64 {
        self.address
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// The address of `len` bytes from `offset` on.
    fn range(&self, offset: usize, len: usize) -> Result<u64> {
        match offset.checked_add(len) {
            Some(end) if end <= self.bytes => Ok(self.address + offset as u64),
            _ => Err(Error::Argument("a copy reaches past a buffer's end".into())),
        }
    }

    /// Starts to fill the first `len` bytes from `source`, which may be on another card.
    pub fn copy_from(&self, source: &Self, offset: usize, len: usize) -> Result<()> {
        let (to, from) = (self.range(0, len)?, source.range(offset, len)?);
        let (stream, context) = (&self.stream, &self.stream.context);
        let peer = source.stream.context.handle.0;
        stream.follow(&source.stream)?;
        // SAFETY: both ranges lie in live allocations of these contexts.
        context.with(|| unsafe {
            call!(cuda::cuMemcpyPeerAsync(to, context.handle.0, from, peer, len, stream.handle.0))
        })?;
        // The source must not be reused or freed before the copy has read it.
        source.stream.follow(stream)
    }
}

impl Drop for DeviceMemory {
    fn drop(&mut self) {
        // It fails only in a broken context, where nothing runs any more.
        let _ = self.stream.synchronize();
        // SAFETY: the work that used the memory is over, and the address is not used again.
        released(self.stream.context.with(|| unsafe { call!(cuda::cuMemFree_v2(self.address)) }));
    }
}

/// Zeroed, page-locked host memory, which the card reads and writes at the host's own address.
struct Pinned {
    stream: Arc<CudaStream>,
    start: Handle<c_void>,
    bytes: usize,
}

impl Pinned {
    fn new(stream: &Arc<CudaStream>, bytes: usize) -> Result<Self> {
        let (mut start, flags) = (Handle::null(), cuda::CU_MEMHOSTALLOC_DEVICEMAP);
        // SAFETY: the pointer is valid.
        let allocate = || unsafe { call!(cuda::cuMemHostAlloc(&mut start.0, bytes, flags)) };
        stream.context.with(allocate).map_err(|failure| failure.allocating(bytes))?;
        // SAFETY: the driver has just given this many bytes.
        unsafe { start.0.cast::<u8>().write_bytes(0, bytes) };
        Ok(Self { stream: stream.clone(), start, bytes })
    }
}

impl Drop for Pinned {
    fn drop(&mut self) {
        let _ = self.stream.synchronize();
        // SAFETY: the work that used the memory is over, and the address is not used again.
        released(self.stream.context.with(|| unsafe { call!(cuda::cuMemFreeHost(self.start.0)) }));
    }
}

/// Pinned memory that copies pass through, one at a time.
pub struct Stage {
    memory: Pinned,
    /// The end of the last copy. The host keeps off the memory until then.
    busy: Option<Event>,
}

impl Stage {
    pub fn new(stream: &Arc<CudaStream>, bytes: usize) -> Result<Self> {
        Ok(Self { memory: Pinned::new(stream, bytes)?, busy: None })
    }

    pub fn is_idle(&self) -> bool {
        self.busy.as_ref().is_none_or(Event::is_settled)
    }

    /// The first `len` bytes, once the last copy is over.
    pub fn contents(&mut self, len: usize) -> Result<&mut [u8]> {
        self.busy.as_ref().map_or(Ok(()), Event::wait)?;
        self.busy = None;
        // SAFETY: the memory is initialised and alive, and neither the card nor, by `&mut self`,
        // another thread is using it.
        let all =
            unsafe { slice::from_raw_parts_mut(self.memory.start.0.cast(), self.memory.bytes) };
        all.get_mut(..len).ok_or_else(|| Error::Argument("a copy is larger than its stage".into()))
    }

    /// Starts to copy `data` to `target`, from `offset` on.
    pub fn send(&mut self, data: &[u8], target: &DeviceMemory, offset: usize) -> Result<()> {
        let (to, len, stream) = (target.range(offset, data.len())?, data.len(), &target.stream);
        self.contents(len)?.copy_from_slice(data);
        let from = self.memory.start.0;
        // SAFETY: both ranges were checked, and `busy` keeps the host off the stage meanwhile.
        let copy = || unsafe { call!(cuda::cuMemcpyHtoDAsync_v2(to, from, len, stream.handle.0)) };
        stream.context.with(copy)?;
        self.occupy(stream)
    }

    /// Starts to copy `len` bytes of `source`, from `offset` on, into [`contents`](Self::contents).
    pub fn fetch(&mut self, source: &DeviceMemory, offset: usize, len: usize) -> Result<()> {
        let (from, stream) = (source.range(offset, len)?, &source.stream);
        let to = self.contents(len)?.as_mut_ptr().cast();
        // SAFETY: both ranges were checked, and `busy` keeps the host off the stage meanwhile.
        let copy = || unsafe { call!(cuda::cuMemcpyDtoHAsync_v2(to, from, len, stream.handle.0)) };
        stream.context.with(copy)?;
        self.occupy(stream)
    }

    fn occupy(&mut self, stream: &CudaStream) -> Result<()> {
        match stream.mark() {
            Ok(event) => self.busy = Some(event),
            Err(_) => stream.synchronize()?,
        }
        Ok(())
    }
}

/// Words of host memory that kernels write directly.
pub struct SharedWords(Pinned);

impl SharedWords {
    pub fn new(stream: &Arc<CudaStream>, count: usize) -> Result<Self> {
        Pinned::new(stream, count * size_of::<u32>()).map(Self)
    }

    /// The words. Under unified addressing, which every 64-bit driver has, kernels take their
    /// addresses as they are.
    pub fn words(&self) -> &[AtomicU32] {
        // SAFETY: the memory is initialised, aligned and alive, and atomics allow other writers.
        unsafe { slice::from_raw_parts(self.0.start.0.cast(), self.0.bytes / size_of::<u32>()) }
    }
}
