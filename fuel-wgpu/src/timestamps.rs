//! Times launches with timestamp queries, one at each end of a compute pass.

use std::{sync::Arc, time::Duration};

use fuel_core::Result;
use wgpu::BufferUsages;

use crate::{
    context::Context,
    report::{Report, read_back},
};

/// The timed launches that one batch may have.
pub(crate) const MAX_TIMED: usize = 256;
const PAIR_BYTES: usize = 2 * wgpu::QUERY_SIZE as usize;

/// The queries of one batch, and the buffers that their answers come back through.
pub(crate) struct Timestamps {
    queries: wgpu::QuerySet,
    resolved: wgpu::Buffer,
    readback: wgpu::Buffer,
    nanoseconds_a_tick: f64,
}

impl Timestamps {
    pub fn new(context: &Context, launches: usize) -> Result<Self> {
        let (ty, count) = (wgpu::QueryType::Timestamp, 2 * launches as u32);
        let buffer = |usage| context.buffer((launches * PAIR_BYTES) as u64, usage);
        Ok(Self {
            queries: (context.device).create_query_set(&wgpu::QuerySetDescriptor {
                label: None,
                ty,
                count,
            }),
            resolved: buffer(BufferUsages::QUERY_RESOLVE | BufferUsages::COPY_SRC)?,
            readback: buffer(BufferUsages::MAP_READ | BufferUsages::COPY_DST)?,
            nanoseconds_a_tick: context.queue.get_timestamp_period().into(),
        })
    }

    /// A pass that is timed as launch `slot`.
    pub fn pass(&self, slot: usize) -> wgpu::ComputePassDescriptor<'_> {
        let writes = wgpu::ComputePassTimestampWrites {
            query_set: &self.queries,
            beginning_of_pass_write_index: Some(2 * slot as u32),
            end_of_pass_write_index: Some(2 * slot as u32 + 1),
        };
        wgpu::ComputePassDescriptor { label: None, timestamp_writes: Some(writes) }
    }

    /// Has `times` filled once the passes encoded so far have run.
    pub fn read_back(self, encoder: &mut wgpu::CommandEncoder, times: Arc<Report<Duration>>) {
        let Self { queries, resolved, readback, nanoseconds_a_tick } = self;
        let count = readback.size() as u32 / wgpu::QUERY_SIZE;
        encoder.resolve_query_set(&queries, 0..count, &resolved, 0);
        read_back(encoder, &resolved, readback, times, PAIR_BYTES, move |pair| {
            let [start, end]: [u64; 2] = bytemuck::pod_read_unaligned(pair);
            Duration::from_nanos((end.saturating_sub(start) as f64 * nanoseconds_a_tick) as u64)
        });
    }
}
