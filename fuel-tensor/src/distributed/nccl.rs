//! Ranks that each have an NVIDIA card.

use std::collections::HashSet;

use fuel_backends::cuda::{Communicator, CudaBackend};
use fuel_core::Collective;

use super::{
    group::Seat,
    member::Member,
    transport::{Carrier, Transport, carry_on_buffers},
};
use crate::{Context, Device, Result, Tensor, tolerant::say};

const TASK: &str = "the start of NCCL";

/// Gives the seat NCCL as its carrier, if every rank has the library and a card to itself.
pub(super) fn connect(seat: &mut Seat, device: &Device) -> Result<()> {
    let (member, backend) = (&mut seat.member, device.as_dyn().downcast_ref::<CudaBackend>());
    let card = backend.map(|backend| (seat.machine, backend.device().card().pci_address));
    let cards: HashSet<_> = member.share(TASK, card)?.into_iter().flatten().collect();
    // NCCL takes no two ranks on one card.
    let Some(backend) = backend.filter(|_| cards.len() == member.world_size) else { return Ok(()) };

    let missing = Communicator::find_library().err().map(|error| error.to_string());
    let mut all = member.share(TASK, missing)?.into_iter().enumerate();
    if let Some((rank, why)) = all.find_map(|(rank, missing)| Some((rank, missing?))) {
        let warning = format!("using {}, as on rank {rank} {why}", seat.carrier.transport());
        tracing::warn!("{warning}");
        if member.rank == 0 {
            // Most programs have no subscriber.
            say(format_args!("warning: {warning}"));
        }
        return Ok(());
    }

    let id = if member.rank == 0 { Communicator::new_id()? } else { Vec::new() };
    let (ids, _watched) = (member.share(TASK, id)?, member.watch(TASK));
    seat.carrier = Box::new(Communicator::new(backend, &ids[0], member.rank, member.world_size)?);
    Ok(())
}

impl Carrier for Communicator {
    fn transport(&self) -> Transport {
        Transport::Nccl
    }

    fn carry(
        &mut self,
        member: &mut Member,
        task: &str,
        collective: Collective,
        rows: &Tensor,
    ) -> Result<Tensor> {
        let backend = rows.device().as_dyn().downcast_ref().context("NCCL needs a CUDA device")?;
        let row = (rows.dtype(), rows.dim(1)?);
        carry_on_buffers(collective, member.world_size, rows, |input, output| {
            member.meet(task)?;
            let _watched = member.watch(task);
            // The cards would wait for ever for a rank that could not start.
            let all_started = || member.meet(task);
            self.run(backend, collective, row, input, output, all_started)
        })
    }
}
