//! Ends the process when other ranks keep it waiting for too long. A blocked call of MPI or NCCL
//! cannot be cancelled, so there is no returning an error.

use std::{
    env, mem, process,
    sync::{Arc, Mutex},
    thread,
    time::Duration,
};

use crate::{
    Error, Result,
    tolerant::{lock, say},
};

const TIMEOUT_VARIABLE: &str = "FUEL_GROUP_TIMEOUT";

/// Long enough for one rank to validate or save alone.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30 * 60);

const LOOK_EVERY: Duration = Duration::from_millis(200);

/// How long the rank has waited, and in what. Counting looks leaves out the time for which a whole
/// job is suspended.
type Wait = Option<(Duration, String)>;

/// Its thread ends soon after it is dropped.
pub(super) struct Watchdog(Arc<Mutex<Wait>>);

impl Watchdog {
    pub fn start(rank: usize) -> Result<Self> {
        let (timeout, wait) = (timeout()?, Arc::new(Mutex::new(Wait::None)));
        let watched = Arc::downgrade(&wait);
        thread::Builder::new().name("fuel watchdog".into()).spawn(move || {
            while let Some(wait) = watched.upgrade() {
                if let Some((waited, task)) = &mut *lock(&wait)
                    && mem::replace(waited, *waited + LOOK_EVERY) >= timeout
                {
                    say(format_args!(
                        "error: rank {rank} has waited {timeout:?} for the others in {task}: one \
                         is dead or stuck, or needs more seconds in {TIMEOUT_VARIABLE}"
                    ));
                    process::exit(1);
                }
                thread::sleep(LOOK_EVERY);
            }
        })?;
        Ok(Self(wait))
    }

    /// Watches until the result is dropped.
    pub fn watch(&self, task: &str) -> impl Drop + use<> {
        let outer = lock(&self.0).replace((Duration::ZERO, task.to_owned()));
        scopeguard::guard(self.0.clone(), |wait| *lock(&wait) = outer)
    }
}

fn timeout() -> Result<Duration> {
    let Some(setting) = env::var_os(TIMEOUT_VARIABLE).filter(|setting| !setting.is_empty()) else {
        return Ok(DEFAULT_TIMEOUT);
    };
    let seconds = setting.to_str().and_then(|text| text.parse().ok());
    seconds.filter(|&seconds| seconds > 0).map(Duration::from_secs).ok_or_else(|| {
        let shown = setting.display();
        Error::Argument(format!(
            "{TIMEOUT_VARIABLE}={shown} is not a whole number of seconds above 0"
        ))
    })
}
