//! Keeps a program's memory flat though it never reads: past a budget, recording evaluates.

use std::{
    cell::RefCell,
    panic::Location,
    sync::{Arc, Weak, atomic::Ordering::Relaxed},
};

use rustc_hash::FxHashMap;

use crate::{Runtime, Value, node::WeakValue};

/// Pending nodes that a thread may have on one device: a few training steps of a deep model.
const MAX_PENDING: usize = 1 << 14;

/// Growth in live bytes after which to look for buffers that only pending nodes keep alive.
const MAX_GROWTH: usize = 128 << 20;

type Site = &'static Location<'static>;

/// What one thread has recorded on one device.
struct Ledger {
    runtime: Weak<Runtime>,
    recorded: Vec<WeakValue>,
    /// The least that the device's live bytes have been since the last look.
    low_bytes: usize,
    /// The line at which flushes cut, so that a loop gives the same program each time round.
    cut: Option<Site>,
    /// Whether a flush is waiting for that line.
    due: bool,
}

thread_local! {
    static LEDGERS: RefCell<Vec<Ledger>> = const { RefCell::new(Vec::new()) };
}

/// Notes that `value` has been recorded, and flushes if that is over budget.
#[inline]
pub(super) fn charge(runtime: &Arc<Runtime>, value: &Value) {
    let flush = with_ledger(runtime, |ledger| {
        ledger.recorded.push(value.downgrade());
        let live = runtime.meter.live_bytes.load(Relaxed);
        ledger.low_bytes = ledger.low_bytes.min(live);
        if live - ledger.low_bytes > MAX_GROWTH {
            ledger.low_bytes = live;
            return Some((ledger.pending(), MAX_GROWTH / 2));
        }
        ledger.is_time_to_cut(value.origin().site).then(|| (ledger.pending(), 0))
    });
    if let Some((pending, min_pinned_bytes)) = flush.flatten()
        && runtime.flush(pending, min_pinned_bytes)
    {
        // What a flush leaves pending, for want of memory say, is left to its reader.
        with_ledger(runtime, |ledger| {
            ledger.recorded.clear();
            ledger.due = false;
        });
    }
}

/// Forgets the newest nodes while they are done with, so that their memory is reused while warm.
pub(crate) fn settle(runtime: &Arc<Runtime>) {
    with_ledger(runtime, |ledger| {
        while ledger.recorded.pop_if(|value| value.pending().is_none()).is_some() {}
        ledger.due &= ledger.recorded.len() >= MAX_PENDING / 2;
    });
}

/// `None` if the thread is ending, or a backend is recording while it is being dropped.
#[inline]
fn with_ledger<T>(runtime: &Arc<Runtime>, update: impl FnOnce(&mut Ledger) -> T) -> Option<T> {
    let in_thread = |ledgers: &RefCell<Vec<Ledger>>| {
        let mut ledgers = ledgers.try_borrow_mut().ok()?;
        let own = ledgers.iter().position(|ledger| ledger.runtime.as_ptr() == Arc::as_ptr(runtime));
        let index = own.unwrap_or_else(|| {
            ledgers.retain(|ledger| ledger.runtime.strong_count() > 0);
            ledgers.push(Ledger {
                runtime: Arc::downgrade(runtime),
                recorded: Vec::new(),
                low_bytes: usize::MAX,
                cut: None,
                due: false,
            });
            ledgers.len() - 1
        });
        Some(update(&mut ledgers[index]))
    };
    LEDGERS.try_with(in_thread).ok().flatten()
}

impl Ledger {
    fn pending(&self) -> Vec<Value> {
        self.recorded.iter().filter_map(WeakValue::pending).collect()
    }

    #[inline]
    fn is_time_to_cut(&mut self, site: Site) -> bool {
        if !self.due && self.recorded.len() >= MAX_PENDING {
            self.recorded.retain(|value| value.pending().is_some());
            self.due = self.recorded.len() >= MAX_PENDING / 2;
            if self.due {
                self.choose_cut();
            }
        }
        self.due
            && (self.cut.is_none_or(|cut| cut == site) || self.recorded.len() >= 2 * MAX_PENDING)
    }

    /// Keeps the line of the last cut if it still recurs; else takes the rarest that does, which
    /// is in the outermost loop.
    #[cold]
    fn choose_cut(&mut self) {
        let mut visits = FxHashMap::<Site, usize>::default();
        for value in &self.pending()[..] {
            *visits.entry(value.origin().site).or_default() += 1;
        }
        visits.retain(|_, count| *count >= 2);
        if !self.cut.is_some_and(|cut| visits.contains_key(cut)) {
            self.cut =
                visits.into_iter().min_by_key(|&(site, count)| (count, site)).map(|(site, _)| site);
        }
    }
}
