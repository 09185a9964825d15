//! What a batch tells the host once it has run: its launches' faults and times.

use std::{
    sync::{Arc, OnceLock},
    time::Duration,
};

use fuel_core::{
    Fault, Result,
    backend::{FaultFlag, Timer},
};

use crate::stream::Stream;

/// The flags or the times of a batch, once they are known, or why they never will be.
pub(crate) type Report<T> = OnceLock<Result<Vec<T>, String>>;

/// Once the work in `encoder` has run, fills `report` with what `read` makes of each `entry_bytes`
/// of `source`. As much of it is read as fits in `staging`.
pub(crate) fn read_back<T: Send + Sync + 'static>(
    encoder: &mut wgpu::CommandEncoder,
    source: &wgpu::Buffer,
    staging: wgpu::Buffer,
    report: Arc<Report<T>>,
    entry_bytes: usize,
    read: impl Fn(&[u8]) -> T + Send + 'static,
) {
    encoder.copy_buffer_to_buffer(source, 0, &staging, 0, staging.size());
    encoder.map_buffer_on_submit(&staging.clone(), wgpu::MapMode::Read, .., move |outcome| {
        report.get_or_init(|| {
            outcome.map_err(|error| error.to_string())?;
            let bytes = staging.get_mapped_range(..).map_err(|error| error.to_string())?;
            Ok(bytes.chunks(entry_bytes).map(read).collect())
        });
    });
}

/// One launch's entry in a report of its batch.
pub(crate) struct Entry<T> {
    pub stream: Arc<Stream>,
    pub report: Arc<Report<T>>,
    pub slot: usize,
}

pub(crate) type Flag = Entry<Option<Fault>>;

impl<T: Copy> Entry<T> {
    fn is_known(&self) -> bool {
        self.report.get().is_some()
            || self.stream.context.poll().is_err()
            || self.report.get().is_some()
    }

    fn value(&self) -> Result<T> {
        if self.report.get().is_none() {
            self.stream.flush()?;
        }
        match self.stream.wait_for(&self.report)? {
            Ok(values) => Ok(values[self.slot]),
            Err(why) => Err(self.stream.context.fail(why)),
        }
    }
}

impl FaultFlag for Flag {
    fn is_settled(&self) -> bool {
        self.is_known()
    }

    fn wait(&self) -> Result<Option<Fault>> {
        self.value()
    }
}

impl Timer for Entry<Duration> {
    fn is_settled(&self) -> bool {
        self.is_known()
    }

    fn wait(&self) -> Result<Duration> {
        self.value()
    }
}
