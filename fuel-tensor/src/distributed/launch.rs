//! Starting a group: by a launcher, or on the devices of one process.

use std::{
    fmt::Display,
    panic,
    sync::{Arc, mpsc},
    thread,
};

use super::{
    ProcessGroup,
    group::{Ending, Seat},
    launcher::Launcher,
    threads,
};
use crate::{Device, DeviceLocation, Error, Result, backend};

/// What a main thread usually has, so that work which runs alone also runs as a thread.
const STACK_BYTES: usize = 8 << 20;

impl ProcessGroup {
    /// Runs `work` as one rank of the job that `mpirun` or Slurm has started, which takes the
    /// feature `mpi`. With no launcher, the group has one member.
    ///
    /// The rank takes one of the [best devices](Device::best_devices) by its local rank, and its
    /// share of the machine's cores. For that, call this before anything else computes.
    ///
    /// It returns once every rank's work has, and is an error if any has failed or panicked.
    ///
    /// ```
    /// # use fuel_tensor::{Error, distributed::ProcessGroup};
    /// let size = ProcessGroup::launch(|group| Ok::<_, Error>(group.world_size()))?;
    /// assert_eq!(size, 1);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn launch<T, E: From<Error> + Display>(
        work: impl FnOnce(&Self) -> Result<T, E>,
    ) -> Result<T, E> {
        let launcher = Launcher::detect();
        let open = |seat: &mut Seat| {
            if launcher.is_none() {
                return Device::try_best_available();
            }
            #[cfg(feature = "mpi")]
            super::cores::share(seat)?;
            let devices = Device::best_devices()?;
            Device::new(devices[seat.local_rank % devices.len()])
        };
        let (_mpi, seat) = match launcher.filter(|launcher| launcher.size > 1) {
            Some(launcher) => launcher.join().map(|(mpi, seat)| (Some(mpi), seat))?,
            None => (None, Seat { is_thread: false, ..threads::seats(1)(0) }),
        };
        seat.work(open, work).outcome
    }

    /// Runs `work` once for each of `devices`, each as a rank on a thread of its own, and gives the
    /// results in that order. If ranks fail, the error is that of the one at fault.
    ///
    /// A device that is named again gets another backend, with a random stream of its own.
    ///
    /// ```
    /// use fuel_tensor::distributed::{ProcessGroup, ReduceOp};
    /// use fuel_tensor::{Device, Tensor};
    ///
    /// let devices = Device::detect_all_devices();
    /// let counts = ProcessGroup::on_devices(&devices, |group| {
    ///     group.all_reduce(&Tensor::new(1u32, group.device())?, ReduceOp::Sum)?.to_scalar::<u32>()
    /// })?;
    /// assert_eq!(counts, vec![devices.len() as u32; devices.len()]);
    /// # Ok::<(), fuel_tensor::Error>(())
    /// ```
    pub fn on_devices<T: Send, E: From<Error> + Display + Send>(
        devices: &[DeviceLocation],
        work: impl Fn(&Self) -> Result<T, E> + Sync,
    ) -> Result<Vec<T>, E> {
        if devices.is_empty() {
            return Err(Error::Argument("a group needs at least one device".into()).into());
        }
        let run = |rank, seat: Seat| seat.work(|_| open_for_thread(devices, rank), &work);
        let mut endings = thread::scope(|scope| {
            // No rank is seated until all have a thread, or it could wait for one that has none.
            let start = |rank| {
                let (sender, seat) = mpsc::channel();
                let builder = thread::Builder::new().name(format!("rank {rank}"));
                let seated = move || seat.recv().map(|seat| run(rank, seat));
                Ok((sender, builder.stack_size(STACK_BYTES).spawn_scoped(scope, seated)?))
            };
            let (senders, ranks): (Vec<_>, Vec<_>) =
                (0..devices.len()).map(start).collect::<Result<_>>()?;
            let seat = threads::seats(devices.len());
            for (rank, sender) in senders.into_iter().enumerate() {
                sender.send(seat(rank)).map_err(Error::wrap)?;
            }
            let joined = ranks.into_iter().map(|rank| rank.join());
            let ended =
                joined.map(|ended| ended.unwrap_or_else(|cause| panic::resume_unwind(cause)));
            ended.collect::<Result<Vec<Ending<T, E>>, _>>().map_err(Error::wrap)
        })?;
        endings.sort_by_key(|ending| !ending.is_at_fault);
        endings.into_iter().map(|ending| ending.outcome).collect()
    }
}

/// Ranks that shared a [`Device`] would draw from one random stream, in no fixed order.
fn open_for_thread(devices: &[DeviceLocation], rank: usize) -> Result<Device> {
    match devices[rank] {
        first if !devices[..rank].contains(&first) => Device::new(first),
        DeviceLocation::Cpu => Ok(Device::custom(Arc::new(backend::CpuBackend::new()))),
        custom if custom.is_custom() => {
            Err(Error::Device(format!("{custom} is named twice: give each rank its own backend")))
        }
        gpu => backend::open_gpu(gpu).map(Device::custom),
    }
}
