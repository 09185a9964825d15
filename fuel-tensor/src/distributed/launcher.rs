//! What `mpirun` or Slurm tells a process that it has started.

use std::env;

use super::group::Seat;
use crate::{Error, Result};

/// Where launchers put the number of processes and each one's rank: Open MPI's, those of MPICH's
/// family, and Slurm's `srun`. Slurm's is last, since `mpirun` starts its own daemons with `srun`.
const VARIABLES: [(&str, &str); 3] = [
    ("OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_RANK"),
    ("PMI_SIZE", "PMI_RANK"),
    ("SLURM_STEP_NUM_TASKS", "SLURM_PROCID"),
];

/// This process's rank, if a launcher has started several. It needs no MPI.
pub(crate) fn launched_rank() -> Option<usize> {
    Launcher::detect().filter(|launcher| launcher.size > 1)?.rank
}

/// What has started this process.
#[derive(Clone, Copy)]
pub(super) struct Launcher {
    variable: &'static str,
    pub size: usize,
    rank: Option<usize>,
}

impl Launcher {
    pub fn detect() -> Option<Self> {
        let number = |variable| env::var(variable).ok()?.parse().ok();
        VARIABLES.into_iter().find_map(|(variable, rank)| {
            Some(Self { variable, size: number(variable)?, rank: number(rank) })
        })
    }

    #[cfg(feature = "mpi")]
    pub fn join(self) -> Result<(impl Drop, Seat)> {
        let (mpi, seat) = super::mpi::join()?;
        match seat.member.world_size {
            found if found == self.size => Ok((mpi, seat)),
            found => Err(self.unmet(&format!(
                "MPI sees {found}: use the mpirun of the MPI that the program was built with, or \
                 srun --mpi=pmix"
            ))),
        }
    }

    #[cfg(not(feature = "mpi"))]
    pub fn join(self) -> Result<((), Seat)> {
        Err(self.unmet("the program was built without Fuel's feature `mpi`"))
    }

    /// Left to go on, each process would train alone and write the same checkpoint.
    fn unmet(self, why: &str) -> Error {
        Error::msg(format!("{} says that there are {} ranks, but {why}", self.variable, self.size))
    }
}
