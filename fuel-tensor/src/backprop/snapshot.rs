//! The values that a checkpointed block found in its `Var`s, which its second run finds again.

use std::cell::RefCell;

use fuel_graph::Value;
use rustc_hash::FxHashMap;

/// By the number of each `Var`'s record.
#[derive(Clone, Default)]
pub(super) struct Snapshot(FxHashMap<u64, Value>);

struct Run {
    snapshot: Snapshot,
    is_replay: bool,
}

thread_local! {
    /// The blocks that are running, the innermost last.
    static RUNS: RefCell<Vec<Run>> = const { RefCell::new(Vec::new()) };
}

impl Snapshot {
    /// Runs `block`, and notes the first value that it reads from each `Var`.
    pub fn record<T>(block: impl FnOnce() -> T) -> (T, Self) {
        Run { snapshot: Self::default(), is_replay: false }.around(block)
    }

    /// Runs `block` on these values. What it sets is forgotten, since its first run did that.
    pub fn replay<T>(&self, block: impl FnOnce() -> T) -> T {
        Run { snapshot: self.clone(), is_replay: true }.around(block).0
    }
}

impl Run {
    fn around<T>(self, block: impl FnOnce() -> T) -> (T, Snapshot) {
        RUNS.with_borrow_mut(|runs| runs.push(self));
        let leave = || RUNS.with_borrow_mut(Vec::pop).map(|run| run.snapshot).unwrap_or_default();
        let on_panic = scopeguard::guard((), |()| drop(leave()));
        let output = block();
        scopeguard::ScopeGuard::into_inner(on_panic);
        (output, leave())
    }
}

/// The value that this thread sees in the `Var` of this `number`, which holds `stored`.
pub(super) fn read(number: u64, stored: Value) -> Value {
    let seen = RUNS.try_with(|runs| {
        let mut runs = runs.borrow_mut();
        let replays = |run: &Run| run.is_replay && run.snapshot.0.contains_key(&number);
        let source = runs.iter().rposition(replays).unwrap_or(0);
        let replayed = runs.get(source).filter(|run| run.is_replay);
        let value = replayed.and_then(|run| run.snapshot.0.get(&number)).unwrap_or(&stored).clone();
        for run in &mut runs[source..] {
            run.snapshot.0.entry(number).or_insert_with(|| value.clone());
        }
        value
    });
    seen.unwrap_or(stored)
}

/// Gives `value` back to be stored in the `Var` of this `number`, unless a replay takes it.
pub(super) fn write(number: u64, value: Value) -> Option<Value> {
    let mut value = Some(value);
    let _ = RUNS.try_with(|runs| {
        if let Some(run) = runs.borrow_mut().iter_mut().rfind(|run| run.is_replay) {
            run.snapshot.0.extend(value.take().map(|value| (number, value)));
        }
    });
    value
}
