//! The stand-in's own entry points.

#![allow(unsafe_code)]

use std::{
    env,
    ffi::{CStr, c_char, c_int, c_long},
    path::PathBuf,
    sync::{LazyLock, Mutex, PoisonError},
};

use fuel_tensor::Result;
use libloading::Library;

pub const OUT_OF_MEMORY: c_int = 2;
pub const ILLEGAL_ADDRESS: c_int = 700;
pub const LAUNCH_OUT_OF_RESOURCES: c_int = 701;
pub const CUBLAS_ALLOC_FAILED: c_int = 3;
pub const CUBLAS_EXECUTION_FAILED: c_int = 13;

/// The folder that holds one of the stand-in's libraries.
pub fn folder(library: &str) -> PathBuf {
    let build = env::var_os("FUEL_STAND_IN").expect("run this under scripts/emulate-gpus");
    PathBuf::from(build).join(library)
}

/// Calls a function of the stand-in's cuBLASLt, or of the driver that it links to.
macro_rules! control {
    ($name:ident($($argument:expr => $type:ty),*) $(-> $result:ty)?) => {
        // SAFETY: each use gives the signature that `stand-in/` defines.
        unsafe {
            let function = LIBRARY.get::<extern "C" fn($($type),*) $(-> $result)?>(stringify!($name));
            function.unwrap()($($argument),*)
        }
    };
}

static LIBRARY: LazyLock<Library> = LazyLock::new(|| {
    // SAFETY: it is the stand-in, whose initialisers ask nothing of us.
    unsafe { Library::new(folder("cublaslt").join("libcublasLt.so.13").as_os_str()) }.unwrap()
});

/// How often `function` has been called.
pub fn calls(function: &CStr) -> c_long {
    control!(standInCalls(function.as_ptr() => *const c_char) -> c_long)
}

/// Makes `function` return `status`, once, after `successes` more calls.
pub fn fail(function: &CStr, successes: c_long, status: c_int) {
    control!(standInFail(function.as_ptr() => *const c_char, successes => c_long, status => c_int))
}

/// Makes the next `count` calls to `function` return `status`.
pub fn fail_next(function: &CStr, count: c_long, status: c_int) {
    fail(function, 0, status);
    control!(standInRepeatFailure(count => c_long))
}

/// Breaks a card as a crashed kernel does, until its context is released.
pub fn break_card(id: c_int, status: c_int) {
    control!(standInBreak(id => c_int, status => c_int))
}

/// Gives each card this much memory, or with 0 its usual amount.
pub fn limit_memory(bytes: usize) {
    control!(standInLimitMemory(bytes => usize))
}

/// The allocations, handles, descriptors and holds on contexts that have not been released.
pub fn live_objects() -> c_long {
    control!(standInLiveObjects() -> c_long) + control!(standInLiveDescriptors() -> c_long)
}

/// Runs `test` with the driver to itself, and asserts that it leaves nothing behind.
pub fn without_leaks(test: impl FnOnce() -> Result<()>) -> Result<()> {
    static TURN: Mutex<()> = Mutex::new(());
    let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
    fail(c"", 0, 0);
    limit_memory(0);
    test()?;
    assert_eq!(live_objects(), 0, "objects have leaked");
    Ok(())
}
