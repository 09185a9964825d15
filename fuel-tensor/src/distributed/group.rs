//! A rank's handle to its group, from the first meeting to the last.

use std::{
    fmt::{self, Display},
    ops::Range,
    sync::{Arc, Mutex},
};

use serde::{Serialize, de::DeserializeOwned};

use super::{
    member::Member,
    transport::{Carrier, Transport},
};
use crate::{Device, Error, Result, lazy::Call, tolerant::lock};

/// One rank's view of the ranks that work together. [`launch`](Self::launch) and
/// [`on_devices`](Self::on_devices) make it, and clones are the same rank.
///
/// Every rank must call the same collectives in the same order. If one fails or differs, that call
/// and all later ones are an error on every rank.
#[derive(Clone)]
pub struct ProcessGroup(Arc<Rank>);

struct Rank {
    number: usize,
    world_size: usize,
    local_rank: usize,
    is_thread: bool,
    device: Device,
    has_like_devices: bool,
    transport: Transport,
    seat: Arc<Mutex<Seat>>,
}

/// A rank's connection to the others.
pub(super) struct Seat {
    pub member: Member,
    pub carrier: Box<dyn Carrier>,
    /// The same for the ranks on one machine.
    pub machine: usize,
    pub local_rank: usize,
    /// Whether other ranks may be in this process.
    pub is_thread: bool,
}

impl ProcessGroup {
    /// This rank's number, from 0.
    pub fn rank(&self) -> usize {
        self.0.number
    }

    /// How many ranks there are.
    pub fn world_size(&self) -> usize {
        self.0.world_size
    }

    /// This rank's number among those on its machine.
    pub fn local_rank(&self) -> usize {
        self.0.local_rank
    }

    /// The device that this rank computes on.
    pub fn device(&self) -> &Device {
        &self.0.device
    }

    /// How tensors travel between the ranks.
    pub fn transport(&self) -> Transport {
        self.0.transport
    }

    /// This rank's part of `count` items, such as a batch. If they do not divide evenly, the first
    /// ranks get one more.
    pub fn shard(&self, count: usize) -> Range<usize> {
        shard(count, self.rank(), self.world_size())
    }

    pub(super) fn is_thread(&self) -> bool {
        self.0.is_thread
    }

    /// Whether all ranks have one model of device, which makes the same bits of the same values.
    pub(super) fn has_like_devices(&self) -> bool {
        self.0.has_like_devices
    }

    pub(super) fn with_seat<T>(&self, steps: impl FnOnce(&mut Seat) -> T) -> T {
        steps(&mut lock(&self.0.seat))
    }

    /// See [`Member::share`].
    pub(super) fn share<T: Serialize + DeserializeOwned>(
        &self,
        task: &str,
        says: T,
    ) -> Result<Vec<T>> {
        self.with_seat(|seat| seat.member.share(task, says))
    }

    /// Runs `steps` as `call`. If they fail, so do the other ranks.
    pub(super) fn together<T>(&self, call: Call, steps: impl FnOnce() -> Result<T>) -> Result<T> {
        let outcome = match call.as_one(|| Ok(steps()))? {
            // A fault in the data goes on naming the op that met it.
            fault @ Err(Error::Op { .. }) => fault,
            other => call.check(other),
        };
        self.or_resign(outcome)
    }

    pub(super) fn or_resign<T>(&self, outcome: Result<T>) -> Result<T> {
        outcome.inspect_err(|error| self.with_seat(|seat| seat.member.resign(error)))
    }
}

impl fmt::Debug for ProcessGroup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Rank { number, world_size, device, transport, .. } = &*self.0;
        write!(
            f,
            "ProcessGroup(rank {number} of {world_size} on {}, by {transport})",
            device.location()
        )
    }
}

pub(super) fn shard(count: usize, rank: usize, ranks: usize) -> Range<usize> {
    let start = |rank: usize| rank * (count / ranks) + rank.min(count % ranks);
    start(rank)..start(rank + 1)
}

/// How a rank's work ended.
pub(super) struct Ending<T, E> {
    pub outcome: Result<T, E>,
    /// Whether the group ended with a failure of this rank's own.
    pub is_at_fault: bool,
}

impl Seat {
    /// Runs `work` in the group, on the device that `open` gives. However that ends, the others
    /// hear of it.
    pub fn work<T, E: From<Error> + Display>(
        self,
        open: impl FnOnce(&mut Self) -> Result<Device>,
        work: impl FnOnce(&ProcessGroup) -> Result<T, E>,
    ) -> Ending<T, E> {
        let seat = Arc::new(Mutex::new(self));
        let _on_panic =
            scopeguard::guard_on_unwind((), |()| lock(&seat).member.resign("it panicked"));
        let outcome = form(&seat, open).map_err(E::from).and_then(|group| work(&group));
        let member = &mut lock(&seat).member;
        let outcome = (outcome.inspect_err(|error| member.resign(error)))
            .and_then(|result| Ok(member.leave().map(|()| result)?));
        Ending { outcome, is_at_fault: member.has_resigned() }
    }
}

fn form(
    shared: &Arc<Mutex<Seat>>,
    open: impl FnOnce(&mut Seat) -> Result<Device>,
) -> Result<ProcessGroup> {
    let seat = &mut *lock(shared);
    seat.member.start_watchdog()?;
    let device = open(seat)?;
    let description = device.runtime().description();
    let models =
        seat.member.share("the start", format!("{} {}", description.name, description.api))?;
    // A program that runs alone is spared NCCL's time and memory.
    #[cfg(feature = "cuda")]
    if seat.is_thread || seat.member.world_size > 1 {
        super::nccl::connect(seat, &device)?;
    }
    let group = ProcessGroup(Arc::new(Rank {
        number: seat.member.rank,
        world_size: seat.member.world_size,
        local_rank: seat.local_rank,
        is_thread: seat.is_thread,
        has_like_devices: models.iter().all(|model| *model == models[0]),
        transport: seat.carrier.transport(),
        seat: shared.clone(),
        device,
    }));
    tracing::info!(?group, machine = seat.machine, "joined a group");
    Ok(group)
}
