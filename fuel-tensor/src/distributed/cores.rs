//! Shares a machine's cores among its ranks.

use std::{collections::BTreeSet, env, num::NonZero, thread};

use fuel_backends::start_threads;

use super::group::Seat;
use crate::{Context, Result};

type Cores = BTreeSet<usize>;

/// Gives rayon as many threads as this rank has cores to itself.
pub(super) fn share(seat: &mut Seat) -> Result<()> {
    let own = affinity::own();
    let all = seat.member.share("the sharing of cores", (seat.machine, own.clone()))?;
    let neighbours: Vec<Cores> =
        all.into_iter().filter(|(machine, _)| *machine == seat.machine).map(|(_, on)| on).collect();

    let used: Cores = neighbours.iter().flatten().copied().collect();
    let offered = if is_bound_unasked() { affinity::of_launcher() } else { Cores::new() };
    let is_widened = !offered.is_subset(&used) && affinity::set(&offered);
    let overlaps = |other: &&Cores| is_widened || own.is_empty() || !other.is_disjoint(&own);
    let sharers = neighbours.iter().filter(overlaps).count();

    if env::var_os("RAYON_NUM_THREADS").is_none() {
        let threads = (thread::available_parallelism().map_or(1, NonZero::get) / sharers).max(1);
        if !start_threads(threads).with_context(|| format!("cannot start {threads} threads"))? {
            tracing::warn!("rayon started before the launch, and keeps its threads");
        }
    }
    Ok(())
}

/// Whether Open MPI has applied its default, which gives one or two ranks one core each, however
/// many there are. A placement that the user asked for stays.
fn is_bound_unasked() -> bool {
    let is_set = |name: &str| env::var_os(format!("OMPI_MCA_{name}")).is_some();
    let requests = [
        "hwloc_base_binding_policy",
        "hwloc_base_cpu_set",
        "hwloc_base_cpu_list",
        "rmaps_base_mapping_policy",
        "rmaps_base_cpus_per_rank",
        "orte_rankfile",
    ];
    is_set("orte_bound_at_launch") && !requests.into_iter().any(is_set)
}

/// The cores that a thread may run on. They are empty where that is unknown.
#[cfg(target_os = "linux")]
mod affinity {
    use std::{fs, iter::successors};

    use rustix::{
        process::{Pid, getppid},
        thread::{CpuSet, sched_getaffinity, sched_setaffinity},
    };

    use super::Cores;

    pub fn own() -> Cores {
        of(None)
    }

    /// Scripts between the launcher and this process are bound as it is, and have its rank.
    pub fn of_launcher() -> Cores {
        let read = |process: Pid, file| fs::read(format!("/proc/{}/{file}", process.as_raw_pid()));
        let parent_of_wrapper = |&process: &Pid| {
            let variables = read(process, "environ").ok()?;
            variables
                .split(|&byte| byte == 0)
                .find(|it| it.starts_with(b"OMPI_COMM_WORLD_RANK="))?;
            let status = String::from_utf8(read(process, "status").ok()?).ok()?;
            let parent = status.lines().find_map(|line| line.strip_prefix("PPid:"))?;
            Pid::from_raw(parent.trim().parse().ok()?)
        };
        of(successors(getppid(), parent_of_wrapper).last())
    }

    /// Whether this thread, and those that it starts, may now run on `cores`.
    pub fn set(cores: &Cores) -> bool {
        let mut set = CpuSet::new();
        cores.iter().for_each(|&core| set.set(core));
        sched_setaffinity(None, &set).is_ok()
    }

    fn of(process: Option<Pid>) -> Cores {
        let set = sched_getaffinity(process).unwrap_or_default();
        (0..CpuSet::MAX_CPU).filter(|&core| set.is_set(core)).collect()
    }
}

#[cfg(not(target_os = "linux"))]
mod affinity {
    use super::Cores;

    pub fn own() -> Cores {
        Cores::new()
    }

    pub fn of_launcher() -> Cores {
        Cores::new()
    }

    pub fn set(_: &Cores) -> bool {
        false
    }
}
