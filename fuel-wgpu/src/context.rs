//! An open device, with wgpu's errors turned from panics and callbacks into `Result`s.

use std::sync::{Arc, OnceLock};

use fuel_core::{Error, Result};

use crate::Adapter;

pub(crate) struct Context {
    pub device: wgpu::Device,
    pub queue: wgpu::Queue,
    /// Why the device can no longer be trusted. After work has been dropped, a buffer could hold
    /// anything, so every later call fails.
    failure: Arc<OnceLock<String>>,
}

impl Context {
    pub fn open(adapter: &Adapter) -> Result<Self> {
        let descriptor = wgpu::DeviceDescriptor {
            label: Some("fuel"),
            required_features: adapter.features,
            required_limits: adapter.limits.clone(),
            ..Default::default()
        };
        let (device, queue) = pollster::block_on(adapter.inner.request_device(&descriptor))
            .map_err(|error| Error::Device(error.to_string()))?;
        let failure = Arc::new(OnceLock::new());
        let (on_error, on_loss) = (failure.clone(), failure.clone());
        device.on_uncaptured_error(Arc::new(move |error| {
            on_error.get_or_init(|| format!("the device has failed: {error}"));
        }));
        device.set_device_lost_callback(move |reason, message| {
            on_loss.get_or_init(|| {
                format!("the device was lost ({reason:?}) {message}").trim().into()
            });
        });
        Ok(Self { device, queue, failure })
    }

    /// An error if the device has failed.
    pub fn check(&self) -> Result<()> {
        self.failure.get().map_or(Ok(()), |why| Err(Error::Device(why.clone())))
    }

    /// Marks the device as failed, unless it is already, and gives the error.
    pub fn fail(&self, why: impl std::fmt::Display) -> Error {
        Error::Device(self.failure.get_or_init(|| format!("the device was lost: {why}")).clone())
    }

    /// Runs `work`, whose errors of the kinds in `filters` leave the device sound.
    pub fn attempt<T>(
        &self,
        filters: &[wgpu::ErrorFilter],
        work: impl FnOnce() -> T,
    ) -> Result<T, wgpu::Error> {
        let scopes: Vec<_> =
            filters.iter().map(|&kind| self.device.push_error_scope(kind)).collect();
        let result = work();
        let errors = scopes.into_iter().rev().filter_map(|scope| pollster::block_on(scope.pop()));
        errors.reduce(|first, _| first).map_or(Ok(result), Err)
    }

    /// A new buffer, or [`Error::OutOfMemory`].
    pub fn buffer(&self, size: u64, usage: wgpu::BufferUsages) -> Result<wgpu::Buffer> {
        self.create(size, usage, false)
    }

    /// A new buffer of `bytes`, which are whole words, to copy from.
    pub fn filled(&self, bytes: &[u8]) -> Result<wgpu::Buffer> {
        let usage = wgpu::BufferUsages::MAP_WRITE | wgpu::BufferUsages::COPY_SRC;
        let buffer = self.create(bytes.len() as u64, usage, true)?;
        buffer.get_mapped_range_mut(..).map_err(|error| self.fail(error))?.copy_from_slice(bytes);
        buffer.unmap();
        Ok(buffer)
    }

    fn create(
        &self,
        size: u64,
        usage: wgpu::BufferUsages,
        mapped_at_creation: bool,
    ) -> Result<wgpu::Buffer> {
        let descriptor = wgpu::BufferDescriptor { label: None, size, usage, mapped_at_creation };
        let made = self
            .attempt(&[wgpu::ErrorFilter::OutOfMemory], || self.device.create_buffer(&descriptor));
        self.check()?;
        made.map_err(|_| Error::OutOfMemory { bytes: size as usize })
    }

    /// Runs the callbacks of the work that has finished.
    pub fn poll(&self) -> Result<()> {
        self.maintain(wgpu::wgt::PollType::Poll)
    }

    /// Waits for all that has been submitted.
    pub fn wait(&self) -> Result<()> {
        self.maintain(wgpu::wgt::PollType::wait_indefinitely())
    }

    fn maintain(&self, how: wgpu::wgt::PollType<u64>) -> Result<()> {
        // `Device::poll` panics if the device is lost meanwhile, and the layer below it does not.
        let core = self.device.as_core().ok_or_else(|| self.fail("it is not a native device"))?;
        core.poll(how).map_err(|error| self.fail(error))?;
        self.check()
    }
}
