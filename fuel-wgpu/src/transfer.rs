//! Copies between the host and the device, which wgpu makes only in whole words.

use std::sync::{
    Arc, OnceLock,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

use fuel_core::Result;
use wgpu::BufferUsages;

use crate::stream::Stream;

/// Copies go through the driver's host memory in chunks, so a model is never there whole.
const CHUNK_BYTES: usize = 32 << 20;

/// From this size on, a chunk gets a staging buffer of ours. Where wgpu cannot allocate its own, it
/// gives the device up.
const LARGE_BYTES: usize = 1 << 20;

#[derive(Default)]
pub(crate) struct Uploader {
    /// What has been staged since the last wait.
    staged_bytes: AtomicUsize,
}

impl Uploader {
    pub fn upload(&self, stream: &Stream, buffer: &wgpu::Buffer, bytes: &[u8]) -> Result<()> {
        let (words, rest) = bytes.split_at(bytes.len() / 4 * 4);
        for (offset, chunk) in (0..).step_by(CHUNK_BYTES).zip(words.chunks(CHUNK_BYTES)) {
            if chunk.len() < LARGE_BYTES {
                stream.write(buffer, offset, chunk)?;
            } else {
                let (staging, size) = (stream.context.filled(chunk)?, chunk.len() as u64);
                stream.flush_with(|encoder| {
                    encoder.copy_buffer_to_buffer(&staging, 0, buffer, offset, size)
                })?;
            }
            if self.staged_bytes.fetch_add(chunk.len(), Relaxed) >= 2 * CHUNK_BYTES {
                self.staged_bytes.store(0, Relaxed);
                stream.finish()?;
            }
        }
        if !rest.is_empty() {
            let mut last = [0; 4];
            last[..rest.len()].copy_from_slice(rest);
            stream.write(buffer, words.len() as u64, &last)?;
        }
        Ok(())
    }
}

pub(crate) fn download(
    stream: &Stream,
    buffer: &wgpu::Buffer,
    byte_offset: usize,
    destination: &mut [u8],
) -> Result<()> {
    let context = &stream.context;
    for (start, chunk) in
        (byte_offset..).step_by(CHUNK_BYTES).zip(destination.chunks_mut(CHUNK_BYTES))
    {
        let skipped = start % 4;
        let size = (skipped + chunk.len()).next_multiple_of(4) as u64;
        let staging = context.buffer(size + 4, BufferUsages::MAP_READ | BufferUsages::COPY_DST)?;
        let outcome = Arc::new(OnceLock::new());
        let report = outcome.clone();
        let submitted = stream.flush_with(|encoder| {
            encoder.copy_buffer_to_buffer(buffer, (start - skipped) as u64, &staging, 0, size);
            encoder.copy_buffer_to_buffer(&stream.tally.count, 0, &staging, size, 4);
            encoder.map_buffer_on_submit(&staging, wgpu::MapMode::Read, .., move |it| {
                _ = report.set(it)
            });
        })?;
        stream.wait_for(&outcome)?.as_ref().map_err(|error| context.fail(error))?;
        let bytes = staging.get_mapped_range(..).map_err(|error| context.fail(error))?;
        if bytes[size as usize..] != (submitted as u32).to_ne_bytes() {
            return Err(context.fail("it has dropped some work, for time or for memory"));
        }
        chunk.copy_from_slice(&bytes[skipped..][..chunk.len()]);
    }
    context.check()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Adapter, Capabilities, context::Context};

    #[test]
    #[ignore = "needs a wgpu adapter"]
    fn a_download_fails_when_the_devices_tally_is_not_the_hosts() -> Result<()> {
        let context = Arc::new(Context::open(&Adapter::all(Capabilities::Baseline)[0])?);
        let (stream, buffer) =
            (Stream::new(context.clone())?, context.buffer(4, BufferUsages::COPY_SRC)?);
        download(&stream, &buffer, 0, &mut [0; 4])?;
        stream.flush_with(|encoder| {
            stream.tally.encode(&mut encoder.begin_compute_pass(&Default::default()))
        })?;
        let error = download(&stream, &buffer, 0, &mut [0; 4]).unwrap_err().to_string();
        assert!(error.contains("dropped some work"), "{error}");
        Ok(())
    }
}
