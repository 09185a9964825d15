//! Ranks that are threads of one process.

use std::sync::{Arc, Barrier, Mutex};

use fuel_core::Collective;

use super::{
    group::{Seat, shard},
    member::{Link, Member},
    transport::{Carrier, Transport},
};
use crate::{Error, Result, Tensor, tolerant::lock};

/// Gives the seat of each rank among this many threads.
pub(super) fn seats(count: usize) -> impl Fn(usize) -> Seat {
    let (messages, tensors) = (Table::new(count), Table::new(count));
    move |rank| Seat {
        member: Member::new(rank, count, Place { table: messages.clone(), rank }),
        carrier: Box::new(Place { table: tensors.clone(), rank }),
        machine: 0,
        local_rank: rank,
        is_thread: true,
    }
}

/// Where each thread lays down an item, and sees the others'.
struct Table<T> {
    items: Mutex<Vec<Option<T>>>,
    barrier: Barrier,
}

impl<T: Clone> Table<T> {
    fn new(count: usize) -> Arc<Self> {
        Arc::new(Self { items: vec![None; count].into(), barrier: Barrier::new(count) })
    }
}

struct Place<T> {
    table: Arc<Table<T>>,
    rank: usize,
}

impl<T: Clone> Place<T> {
    /// Each thread's item.
    fn show(&self, item: T) -> Vec<T> {
        let Table { items, barrier } = &*self.table;
        lock(items)[self.rank] = Some(item);
        barrier.wait();
        let all = lock(items).iter().flatten().cloned().collect();
        barrier.wait();
        lock(items)[self.rank] = None;
        all
    }
}

impl Link for Place<Vec<u8>> {
    fn exchange(&self, message: Vec<u8>) -> Vec<Vec<u8>> {
        self.show(message)
    }
}

impl Carrier for Place<Tensor> {
    fn transport(&self) -> Transport {
        Transport::Copies
    }

    fn carry(
        &mut self,
        member: &mut Member,
        task: &str,
        collective: Collective,
        rows: &Tensor,
    ) -> Result<Tensor> {
        let (device, ranks) = (rows.device(), member.world_size);
        let mut show = |own: &Tensor| {
            own.eval()?;
            member.meet(task)?;
            Ok::<_, Error>(self.show(own.clone()))
        };
        let join = |parts: Vec<Tensor>, axis| {
            let here = parts.iter().map(|part| part.to_device(device));
            Tensor::cat(&here.collect::<Result<Vec<_>>>()?, axis)
        };
        let sum = |all: Vec<Tensor>, axis, start, len| {
            let part = |rank: usize| all[rank].narrow(axis, start, len)?.to_device(device);
            (1..ranks).try_fold(part(0)?, |total, rank| total + part(rank)?)
        };
        match collective {
            Collective::Broadcast { root } => show(rows)?[root].to_device(device),
            Collective::AllGather => join(show(rows)?, 0),
            Collective::ReduceScatter => sum(show(rows)?, 0, self.rank, 1),
            // One rank adds up each element, so that all get the same bits on any devices.
            Collective::AllReduce => {
                let own = shard(rows.elem_count(), self.rank, ranks);
                let part = sum(show(rows)?, 1, own.start, own.len())?;
                join(show(&part)?, 1)
            }
        }
    }
}
