//! The one order in which all threads' work reaches the device.
//!
//! Dispatches gather in a batch, which is submitted as one command buffer when an evaluation ends,
//! when it is full, or when something must come after it.

use std::{
    mem,
    num::NonZeroU64,
    ops::Range,
    sync::{
        Arc, Mutex, OnceLock,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use fuel_core::{Fault, Result};
use fuel_gpu::{FAULT_WORDS, read_fault};
use wgpu::BufferUsages;

use crate::{
    context::Context,
    lock,
    pipelines::Pipeline,
    report::{Entry, Flag, Report, read_back},
    tally::Tally,
    timestamps::{MAX_TIMED, Timestamps},
};

/// The largest alignment that a binding's offset can need.
const ALIGNMENT: usize = 256;
/// Room for the argument words of a batch: thousands of dispatches.
const WORDS_BYTES: usize = 2 << 20;
const MAX_FLAGS: usize = 256;
/// A program that never reads waits when it is this far ahead, which bounds what it keeps alive.
const MAX_SUBMISSIONS_IN_FLIGHT: usize = 16;

/// A dispatch that is ready to encode.
pub(crate) struct Command {
    pub pipeline: Arc<Pipeline>,
    pub bindings: wgpu::BindGroup,
    pub words: Vec<u32>,
    pub groups: u32,
}

/// A command, with the offsets of its words and its flag.
type Placed = (Command, [u32; 2]);

#[derive(Default)]
struct Batch {
    commands: Vec<Placed>,
    words: Vec<u8>,
    flags: usize,
    report: Arc<Report<Option<Fault>>>,
    /// The commands of each launch that is timed.
    timed: Vec<Range<usize>>,
    times: Option<Arc<Report<Duration>>>,
}

pub(crate) struct Stream {
    pub context: Arc<Context>,
    /// Every batch uses these two, since the queue orders its writes to them after the last batch.
    words: wgpu::Buffer,
    flags: wgpu::Buffer,
    pub tally: Tally,
    max_grid_side: u32,
    batch: Mutex<Batch>,
    submissions: AtomicUsize,
    finished: Arc<AtomicUsize>,
}

impl Stream {
    pub fn new(context: Arc<Context>) -> Result<Arc<Self>> {
        let flag_usage = BufferUsages::STORAGE | BufferUsages::COPY_SRC | BufferUsages::COPY_DST;
        Ok(Arc::new(Self {
            words: context
                .buffer(WORDS_BYTES as u64, BufferUsages::UNIFORM | BufferUsages::COPY_DST)?,
            flags: context.buffer((MAX_FLAGS * ALIGNMENT) as u64, flag_usage)?,
            tally: Tally::new(&context)?,
            max_grid_side: context.device.limits().max_compute_workgroups_per_dimension,
            context,
            batch: Mutex::default(),
            submissions: AtomicUsize::new(0),
            finished: Arc::default(),
        }))
    }

    pub fn submissions(&self) -> usize {
        self.submissions.load(Relaxed)
    }

    /// The binding for `count` argument words, before its offset is known.
    pub fn words_binding(&self, count: usize) -> wgpu::BufferBinding<'_> {
        let size = NonZeroU64::new(4 * count as u64);
        wgpu::BufferBinding { buffer: &self.words, offset: 0, size }
    }

    /// The binding for a flag, before its offset is known.
    pub fn flag_binding(&self) -> wgpu::BufferBinding<'_> {
        let size = NonZeroU64::new(4 * FAULT_WORDS as u64);
        wgpu::BufferBinding { buffer: &self.flags, offset: 0, size }
    }

    /// Adds the commands of one launch. It gives the flag that they share if any can fault, and
    /// their time if that `is_timed`.
    pub fn push(
        self: &Arc<Self>,
        commands: Vec<Command>,
        is_timed: bool,
    ) -> Result<(Option<Flag>, Option<Entry<Duration>>)> {
        let padded = |command: &Command| (4 * command.words.len()).next_multiple_of(ALIGNMENT);
        let bytes: usize = commands.iter().map(padded).sum();
        let can_fault = commands.iter().any(|command| command.pipeline.can_fault);
        let mut batch = lock(&self.batch);
        if batch.words.len() + bytes > WORDS_BYTES
            || batch.flags == MAX_FLAGS
            || batch.timed.len() == MAX_TIMED
        {
            self.submit(&mut batch, |_| ())?;
        }
        let time = is_timed.then(|| {
            let (slot, first) = (batch.timed.len(), batch.commands.len());
            batch.timed.push(first..first + commands.len());
            Entry {
                stream: self.clone(),
                report: batch.times.get_or_insert_default().clone(),
                slot,
            }
        });
        let slot = batch.flags;
        batch.flags += usize::from(can_fault);
        for command in commands {
            let start = batch.words.len();
            batch.words.extend_from_slice(bytemuck::cast_slice(&command.words));
            batch.words.resize(start + padded(&command), 0);
            batch.commands.push((command, [start as u32, (slot * ALIGNMENT) as u32]));
        }
        let flag = || Flag { stream: self.clone(), report: batch.report.clone(), slot };
        Ok((can_fault.then(flag), time))
    }

    /// Submits the batch, if it has any commands.
    pub fn flush(&self) -> Result<()> {
        self.flush_locked(&mut lock(&self.batch))
    }

    /// Submits the batch, followed by what `encode` adds, and gives the submissions so far.
    pub fn flush_with(&self, encode: impl FnOnce(&mut wgpu::CommandEncoder)) -> Result<usize> {
        let mut batch = lock(&self.batch);
        self.submit(&mut batch, encode).map(|()| self.submissions())
    }

    /// Writes to `buffer` after all the work so far, and before any later work.
    pub fn write(&self, buffer: &wgpu::Buffer, offset: u64, bytes: &[u8]) -> Result<()> {
        // The queue puts a write before the whole of the next submission.
        let mut batch = lock(&self.batch);
        self.flush_locked(&mut batch)?;
        self.context.queue.write_buffer(buffer, offset, bytes);
        self.context.check()
    }

    /// Waits for all the work so far.
    pub fn finish(&self) -> Result<()> {
        // Even with no commands, there may be writes to submit.
        self.flush_with(|_| ())?;
        self.context.wait()
    }

    fn flush_locked(&self, batch: &mut Batch) -> Result<()> {
        if batch.commands.is_empty() { self.context.check() } else { self.submit(batch, |_| ()) }
    }

    fn submit(
        &self,
        batch: &mut Batch,
        then: impl FnOnce(&mut wgpu::CommandEncoder),
    ) -> Result<()> {
        let Context { device, queue, .. } = &*self.context;
        self.context.check()?;
        let flag_bytes = (batch.flags * ALIGNMENT) as u64;
        let usage = BufferUsages::MAP_READ | BufferUsages::COPY_DST;
        let readback =
            (flag_bytes > 0).then(|| self.context.buffer(flag_bytes, usage)).transpose()?;
        let timestamps = (!batch.timed.is_empty())
            .then(|| Timestamps::new(&self.context, batch.timed.len()))
            .transpose()?;
        let Batch { commands, words, report, timed, times, .. } = mem::take(batch);

        let mut encoder = device.create_command_encoder(&Default::default());
        if readback.is_some() {
            encoder.clear_buffer(&self.flags, 0, Some(flag_bytes));
        }
        if !commands.is_empty() {
            queue.write_buffer(&self.words, 0, &words);
        }
        let mut rest = &commands[..];
        if let (Some(timestamps), Some(times)) = (timestamps, times) {
            rest = self.encode_timed(&mut encoder, &commands, timed, &timestamps);
            timestamps.read_back(&mut encoder, times);
        }
        let mut pass = encoder.begin_compute_pass(&Default::default());
        self.encode(&mut pass, rest);
        self.tally.encode(&mut pass);
        drop(pass);
        if let Some(readback) = readback {
            read_back(&mut encoder, &self.flags, readback, report, ALIGNMENT, read_flag);
        }
        then(&mut encoder);
        let buffer = encoder.finish();

        if self.submissions() - self.finished.load(Relaxed) >= MAX_SUBMISSIONS_IN_FLIGHT {
            self.context.wait()?;
        }
        self.submissions.fetch_add(1, Relaxed);
        queue.submit([buffer]);
        let finished = self.finished.clone();
        queue.on_submitted_work_done(move || _ = finished.fetch_add(1, Relaxed));
        self.context.check()
    }

    /// Gives each `timed` launch a pass of its own, and returns the commands after the last.
    fn encode_timed<'a>(
        &self,
        encoder: &mut wgpu::CommandEncoder,
        commands: &'a [Placed],
        timed: Vec<Range<usize>>,
        timestamps: &Timestamps,
    ) -> &'a [Placed] {
        let mut encoded = 0;
        for (slot, launch) in timed.into_iter().enumerate() {
            if let untimed @ [_, ..] = &commands[encoded..launch.start] {
                self.encode(&mut encoder.begin_compute_pass(&Default::default()), untimed);
            }
            encoded = launch.end;
            self.encode(&mut encoder.begin_compute_pass(&timestamps.pass(slot)), &commands[launch]);
        }
        &commands[encoded..]
    }

    fn encode(&self, pass: &mut wgpu::ComputePass<'_>, commands: &[Placed]) {
        for (Command { pipeline, bindings, groups, .. }, offsets) in commands {
            pass.set_pipeline(&pipeline.inner);
            pass.set_bind_group(0, bindings, &offsets[..1 + usize::from(pipeline.can_fault)]);
            let rows = groups.div_ceil(self.max_grid_side);
            pass.dispatch_workgroups(groups.div_ceil(rows), rows, 1);
        }
    }

    /// Waits until a callback of submitted work has filled `cell`.
    pub fn wait_for<'a, T>(&self, cell: &'a OnceLock<T>) -> Result<&'a T> {
        loop {
            if let Some(value) = cell.get() {
                return Ok(value);
            }
            self.context.wait()?;
            // Another thread may have taken the callback, and be about to run it.
            std::thread::yield_now();
        }
    }
}

fn read_flag(flag: &[u8]) -> Option<Fault> {
    read_fault(bytemuck::pod_read_unaligned(&flag[..4 * FAULT_WORDS]))
}
