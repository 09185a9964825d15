//! Forms of std's calls that do not panic.

use std::{
    fmt::Display,
    io::{self, Write},
    sync::{Mutex, MutexGuard, PoisonError},
};

/// Locks `mutex` even after a panic, which a rank must still be able to report to the others.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Writes `text` and a newline to standard error, where `eprintln!` would panic on a closed pipe.
/// It is one write, so that several ranks' lines stay whole.
pub(crate) fn say(text: impl Display) {
    let _ = io::stderr().write_all(format!("{text}\n").as_bytes());
}
