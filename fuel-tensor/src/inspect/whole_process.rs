//! Profiles every device until the process exits, if `FUEL_PROFILE` asks for that.

#![expect(unsafe_code, reason = "only the C library can run code at exit")]

use std::{
    ffi::c_int,
    io::Write,
    path::PathBuf,
    sync::{Arc, LazyLock},
};

use fuel_graph::{Profiler, Runtime};

use crate::{atomic_file, distributed::launched_rank, tolerant::say};

// SAFETY: this is the function's signature in the C standard, and it takes any such callback.
unsafe extern "C" {
    safe fn atexit(callback: extern "C" fn()) -> c_int;
}

/// The profiler, and where its trace goes.
static ASKED: LazyLock<Option<(Profiler, Option<PathBuf>)>> = LazyLock::new(|| {
    let setting = std::env::var_os("FUEL_PROFILE").filter(|it| !it.is_empty() && it != "0")?;
    let trace = (setting != "1").then(|| trace_path(setting.into()));
    if atexit(report) != 0 {
        say("FUEL_PROFILE is ignored, as nothing more can be run at exit");
        return None;
    }
    Some((Profiler::idle(), trace))
});

/// Where this process writes the trace that is asked for at `path`.
fn trace_path(mut path: PathBuf) -> PathBuf {
    // Ranks would replace each other's file, but they can share a pipe or a device.
    if let Some(rank) = launched_rank()
        && (path.is_file() || !path.exists())
    {
        let extension = path.extension().unwrap_or_default().to_owned();
        path.set_extension(format!("rank{rank}"));
        path.add_extension(extension);
    }
    // The program may change its folder before it ends.
    std::path::absolute(&path).unwrap_or(path)
}

pub(crate) fn watch_if_asked(runtime: Arc<Runtime>) -> Arc<Runtime> {
    if let Some((profiler, _)) = &*ASKED {
        profiler.watch(&runtime);
    }
    runtime
}

extern "C" fn report() {
    let Some((profiler, trace)) = &*ASKED else { return };
    // A GPU's driver may have shut down by now.
    let profile = profiler.abandon();
    say(&profile);
    if let Some(path) = trace {
        match atomic_file::write(path, |file| Ok(file.write_all(profile.to_trace().as_bytes())?)) {
            Ok(()) => say(format_args!("trace: {}", path.display())),
            Err(error) => say(format_args!("FUEL_PROFILE: cannot write the trace: {error}")),
        }
    }
}
