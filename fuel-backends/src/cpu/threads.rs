//! Spreads a kernel's tasks over rayon's threads.
//!
//! The caller works too, and tasks come from a shared counter, so it never waits for a thread
//! that has not started and a slow core just takes fewer. Helpers spin briefly between kernels,
//! since waking one takes longer than many kernels do, then return to rayon and sleep.

use std::{
    any::Any,
    panic::{AssertUnwindSafe, catch_unwind, resume_unwind},
    sync::{
        Arc, Mutex, MutexGuard, PoisonError,
        atomic::{AtomicUsize, Ordering::*},
    },
    time::{Duration, Instant},
};

use fuel_core::{Error, Result};

/// How long a helper waits for the next kernel.
const PATIENCE: Duration = Duration::from_micros(150);

/// How long a helper stays at most, since its thread may be in the middle of a user's `join`.
const SHIFT: Duration = Duration::from_millis(20);

/// The jobs that callers are in.
static BOARD: Mutex<Vec<Arc<Job>>> = Mutex::new(Vec::new());
/// How many jobs have ever been posted, for helpers to watch.
static POSTED: AtomicUsize = AtomicUsize::new(0);
/// Helpers that are running or queued.
static HELPERS: AtomicUsize = AtomicUsize::new(0);

type Worker<'a> = dyn Fn(&mut Tasks) -> Result<()> + Sync + 'a;

struct Job {
    /// Dangles once `finished` reaches `count`.
    worker: *const Worker<'static>,
    count: usize,
    next: AtomicUsize,
    finished: AtomicUsize,
    failure: Mutex<Option<Failure>>,
}

enum Failure {
    Error(Error),
    Panic(Box<dyn Any + Send>),
}

// SAFETY: the pointer is to a `Sync` closure, and `Job::work` uses it only while that is alive.
unsafe impl Send for Job {}
// SAFETY: as for `Send`.
unsafe impl Sync for Job {}

/// The task numbers that one thread gets.
pub(super) struct Tasks<'a> {
    next: &'a AtomicUsize,
    count: usize,
    first: Option<usize>,
    taken: usize,
}

impl Iterator for Tasks<'_> {
    type Item = usize;

    fn next(&mut self) -> Option<usize> {
        let task = self.first.take().unwrap_or_else(|| self.next.fetch_add(1, Relaxed));
        (task < self.count).then(|| {
            self.taken += 1;
            task
        })
    }
}

/// How many threads a kernel can have.
pub(super) fn available() -> usize {
    rayon::current_num_threads()
}

/// Has tasks `0..count` done. Each thread that takes part calls `worker` once, with its share.
pub(super) fn share(count: usize, worker: &Worker<'_>) -> Result<()> {
    if count <= 1 || available() == 1 {
        return worker(&mut Tasks { next: &AtomicUsize::new(0), count, first: None, taken: 0 });
    }
    // SAFETY: only the lifetime changes, and this function returns after the last use.
    let worker =
        unsafe { std::mem::transmute::<*const Worker<'_>, *const Worker<'static>>(worker) };
    let job =
        Arc::new(Job { worker, count, next: 0.into(), finished: 0.into(), failure: None.into() });
    let callers = {
        let mut board = lock(&BOARD);
        board.push(job.clone());
        board.len()
    };
    POSTED.fetch_add(1, Release);
    let wanted = available().saturating_sub(callers).min(count - 1);
    while HELPERS
        .fetch_update(Relaxed, Relaxed, |helpers| (helpers < wanted).then_some(helpers + 1))
        .is_ok()
    {
        rayon::spawn(help);
    }
    job.work();
    let mut spins = 0u32;
    while job.finished.load(Acquire) < count {
        relax(&mut spins);
    }
    lock(&BOARD).retain(|other| !Arc::ptr_eq(other, &job));
    match lock(&job.failure).take() {
        None => Ok(()),
        Some(Failure::Error(error)) => Err(error),
        Some(Failure::Panic(panic)) => resume_unwind(panic),
    }
}

/// [`share`] for `count` like items, in runs of at least `grain`.
pub(super) fn share_runs(
    count: usize,
    grain: usize,
    worker: impl Fn(&mut dyn Iterator<Item = usize>) -> Result<()> + Sync,
) -> Result<()> {
    if count < 2 * grain {
        return worker(&mut (0..count));
    }
    let run = grain.max(count / (32 * available())).max(1);
    share(count.div_ceil(run), &|tasks| {
        worker(&mut tasks.flat_map(|task| task * run..count.min((task + 1) * run)))
    })
}

impl Job {
    fn work(&self) {
        let first = self.next.fetch_add(1, Relaxed);
        if first >= self.count {
            return;
        }
        let mut tasks = Tasks { next: &self.next, count: self.count, first: Some(first), taken: 0 };
        // SAFETY: this thread has an unfinished task, so the caller is still in `share`.
        let worker = unsafe { &*self.worker };
        match catch_unwind(AssertUnwindSafe(|| worker(&mut tasks))) {
            Ok(Ok(())) => {}
            Ok(Err(error)) => *lock(&self.failure) = Some(Failure::Error(error)),
            Err(panic) => *lock(&self.failure) = Some(Failure::Panic(panic)),
        }
        // After a failure, the tasks that are left are given up.
        tasks.by_ref().for_each(drop);
        self.finished.fetch_add(tasks.taken, Release);
    }
}

fn help() {
    let start = Instant::now();
    while start.elapsed() < SHIFT {
        let posted = POSTED.load(Acquire);
        let open = lock(&BOARD).iter().find(|job| job.next.load(Relaxed) < job.count).cloned();
        if let Some(job) = open {
            job.work();
            continue;
        }
        let (idle, mut spins) = (Instant::now(), 0);
        while POSTED.load(Acquire) == posted {
            if idle.elapsed() > PATIENCE {
                HELPERS.fetch_sub(1, Relaxed);
                return;
            }
            relax(&mut spins);
        }
    }
    // Its successor queues behind whatever else this thread has to do.
    rayon::spawn_fifo(help);
}

/// One turn of a wait, which now and then lets another thread have the core.
fn relax(spins: &mut u32) {
    *spins = spins.wrapping_add(1);
    if spins.is_multiple_of(256) { std::thread::yield_now() } else { std::hint::spin_loop() }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
