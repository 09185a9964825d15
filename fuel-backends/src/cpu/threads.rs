//! Spreads a kernel's tasks over rayon's threads.
//!
//! Each thread starts on a stretch of its own, so that it streams through memory and finds in its
//! cache what it wrote in the kernel before. Then it takes from the far end of the others'. So the
//! caller never waits for a thread that has not started, and a slow core just does less.
//!
//! Helpers spin briefly between kernels, since waking one takes longer than many kernels do, then
//! return to rayon and sleep.

use std::{
    any::Any,
    ops::Range,
    panic::{AssertUnwindSafe, catch_unwind, resume_unwind},
    sync::{
        Arc, Mutex, MutexGuard, Once, OnceLock, PoisonError,
        atomic::{AtomicU64, AtomicUsize, Ordering::*},
    },
    time::{Duration, Instant},
};

use arrayvec::ArrayVec;
use fuel_core::{Error, Result};
use smallvec::SmallVec;

/// How long a helper waits for the next kernel.
const PATIENCE: Duration = Duration::from_micros(150);

/// How long a helper stays at most, since its thread may be in the middle of a user's `join`.
const SHIFT: Duration = Duration::from_millis(20);

/// In one cache line, since each that passes between cores takes up to a fifth of a microsecond.
#[repr(align(64))]
struct Board {
    /// Jobs that callers are in. With more callers than fit, the others work alone.
    jobs: Mutex<ArrayVec<Arc<Job>, 4>>,
    /// How many jobs have ever been posted, for helpers to watch.
    posted: AtomicUsize,
}

static BOARD: Board =
    Board { jobs: Mutex::new(ArrayVec::new_const()), posted: AtomicUsize::new(0) };
/// Helpers that are running or queued.
static HELPERS: AtomicUsize = AtomicUsize::new(0);

type Worker<'a> = dyn Fn(&mut dyn Iterator<Item = usize>) -> Result<()> + Sync + 'a;

struct Job {
    /// Dangles once `finished` counts all the tasks.
    worker: *const Worker<'static>,
    stretches: SmallVec<[Stretch; 2]>,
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

/// The tasks that are left of a thread's own: the first in the low half, and the end in the high.
#[repr(align(64))]
struct Stretch(AtomicU64);

impl Stretch {
    fn new(tasks: Range<usize>) -> Self {
        Self(AtomicU64::new((tasks.end as u64) << 32 | tasks.start as u64))
    }

    fn left(bits: u64) -> Range<usize> {
        bits as u32 as usize..(bits >> 32) as usize
    }

    fn take(&self, from_end: bool) -> Option<usize> {
        let shrunk = |bits| if from_end { bits - (1 << 32) } else { bits + 1 };
        let take = |bits| (!Self::left(bits).is_empty()).then(|| shrunk(bits));
        let left = Self::left(self.0.fetch_update(Relaxed, Relaxed, take).ok()?);
        Some(if from_end { left.end - 1 } else { left.start })
    }
}

/// The task numbers that one thread gets.
struct Tasks<'a> {
    stretches: &'a [Stretch],
    own: usize,
    /// How many stretches it has found empty.
    emptied: usize,
    taken: usize,
}

impl Iterator for Tasks<'_> {
    type Item = usize;

    fn next(&mut self) -> Option<usize> {
        while self.emptied < self.stretches.len() {
            let stretch = &self.stretches[(self.own + self.emptied) % self.stretches.len()];
            if let Some(task) = stretch.take(self.emptied > 0) {
                self.taken += 1;
                return Some(task);
            }
            self.emptied += 1;
        }
        None
    }
}

/// Starts rayon's global pool with `count` threads, or its default number for 0. It gives false if
/// the pool had been started already.
pub fn start_threads(count: usize) -> Result<bool> {
    let started = match rayon::ThreadPoolBuilder::new().num_threads(count).build_global() {
        Ok(()) => Ok(true),
        // Of rayon's errors, only a failure to spawn has a source.
        Err(error) if std::error::Error::source(&error).is_none() => Ok(false),
        Err(error) => Err(Error::wrap(error)),
    };
    HAS_POOL.get_or_init(|| started.is_ok());
    started
}

/// rayon panics at each use of a global pool that it could not start, and tells only the first try.
static HAS_POOL: OnceLock<bool> = OnceLock::new();

/// How many threads a kernel can have.
pub(super) fn available() -> usize {
    static STARTED: Once = Once::new();
    let has_pool = || {
        STARTED.call_once(|| drop(start_threads(0)));
        HAS_POOL.get() == Some(&true)
    };
    if rayon::current_thread_index().is_some() || has_pool() {
        rayon::current_num_threads()
    } else {
        1
    }
}

/// Has tasks `0..count` done. Each thread that takes part calls `worker` once, with its share.
fn share(count: usize, worker: &Worker<'_>) -> Result<()> {
    let threads = available().min(count);
    let stretch = |thread| Stretch::new(thread * count / threads..(thread + 1) * count / threads);
    let stretches = (0..threads).map(stretch).collect();
    // SAFETY: only the lifetime changes, and this function returns after the last use.
    let worker =
        unsafe { std::mem::transmute::<*const Worker<'_>, *const Worker<'static>>(worker) };
    let job = Arc::new(Job { worker, stretches, finished: 0.into(), failure: None.into() });
    let callers = {
        let mut board = lock(&BOARD.jobs);
        let _ = board.try_push(job.clone());
        board.len()
    };
    BOARD.posted.fetch_add(1, Release);
    let wanted = available().saturating_sub(callers).min(count - 1);
    while let Ok(others) =
        HELPERS.fetch_update(Relaxed, Relaxed, |helpers| (helpers < wanted).then_some(helpers + 1))
    {
        rayon::spawn(move || help(others + 1));
    }
    job.work(0);
    let mut spins = 0u32;
    while job.finished.load(Acquire) < count {
        relax(&mut spins);
    }
    lock(&BOARD.jobs).retain(|other| !Arc::ptr_eq(other, &job));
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
    if count < 2 * grain.max(1) || available() == 1 {
        return worker(&mut (0..count));
    }
    let run = grain.max(count / (32 * available())).max(1);
    share(count.div_ceil(run), &|tasks| {
        worker(&mut tasks.flat_map(|task| task * run..count.min((task + 1) * run)))
    })
}

impl Job {
    fn is_open(&self) -> bool {
        self.stretches.iter().any(|stretch| !Stretch::left(stretch.0.load(Relaxed)).is_empty())
    }

    fn work(&self, own: usize) {
        let mut tasks = Tasks { stretches: &self.stretches, own, emptied: 0, taken: 0 };
        let Some(first) = tasks.next() else { return };
        // SAFETY: this thread has an unfinished task, so the caller is still in `share`.
        let worker = unsafe { &*self.worker };
        match catch_unwind(AssertUnwindSafe(|| worker(&mut [first].into_iter().chain(&mut tasks))))
        {
            Ok(Ok(())) => {}
            Ok(Err(error)) => *lock(&self.failure) = Some(Failure::Error(error)),
            Err(panic) => *lock(&self.failure) = Some(Failure::Panic(panic)),
        }
        // After a failure, the tasks that are left are given up.
        tasks.by_ref().for_each(drop);
        self.finished.fetch_add(tasks.taken, Release);
    }
}

fn help(own: usize) {
    let start = Instant::now();
    while start.elapsed() < SHIFT {
        let posted = BOARD.posted.load(Acquire);
        let open = lock(&BOARD.jobs).iter().find(|job| job.is_open()).cloned();
        if let Some(job) = open {
            job.work(own);
            continue;
        }
        let (idle, mut spins) = (Instant::now(), 0);
        while BOARD.posted.load(Acquire) == posted {
            if idle.elapsed() > PATIENCE {
                HELPERS.fetch_sub(1, Relaxed);
                return;
            }
            relax(&mut spins);
        }
    }
    // Its successor queues behind whatever else this thread has to do.
    rayon::spawn_fifo(move || help(own));
}

/// One turn of a wait, which now and then lets another thread have the core.
fn relax(spins: &mut u32) {
    *spins = spins.wrapping_add(1);
    if spins.is_multiple_of(256) { std::thread::yield_now() } else { std::hint::spin_loop() }
}

pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
