//! Compiles CUDA C to cubins.

use std::{ffi::CString, ptr};

use cudarc::nvrtc::sys as nvrtc;
use fuel_core::{Error, Result};

use super::{libraries, released};

/// What NVRTC made of a program.
pub struct Compiled {
    /// The machine code.
    pub cubin: Vec<u8>,
    /// Warnings, and the reports that the options asked for.
    pub log: String,
}

/// The architectures that NVRTC compiles for, in ascending order: 86 is `sm_86`.
pub fn architectures() -> Result<Vec<i32>> {
    libraries::nvrtc()?;
    let mut count = 0;
    // SAFETY: the library is there, and the pointer is valid.
    unsafe { call!(nvrtc::nvrtcGetNumSupportedArchs(&mut count)) }?;
    let mut all = vec![0; count as usize];
    // SAFETY: the list has the length that NVRTC asked for.
    unsafe { call!(nvrtc::nvrtcGetSupportedArchs(all.as_mut_ptr())) }?;
    Ok(all)
}

/// Compiles `source`, or gives an error with the compiler's messages.
pub fn compile(source: &str, options: &[String]) -> Result<Compiled> {
    libraries::nvrtc()?;
    let text = |text: &str| CString::new(text).map_err(Error::wrap);
    let source = text(source)?;
    let options = options.iter().map(|option| text(option)).collect::<Result<Vec<_>>>()?;
    let options: Vec<_> = options.iter().map(|option| option.as_ptr()).collect();

    let (mut handle, name, none) = (ptr::null_mut(), c"fuel.cu".as_ptr(), ptr::null());
    // SAFETY: the library is there, the strings end in zero, and there are no headers to read.
    unsafe { call!(nvrtc::nvrtcCreateProgram(&mut handle, source.as_ptr(), name, 0, none, none)) }?;
    let program = Program(handle);
    // SAFETY: the program is alive, and the list holds this many strings.
    let outcome = unsafe {
        call!(nvrtc::nvrtcCompileProgram(program.0, options.len() as i32, options.as_ptr()))
    };
    let log = program.log()?;
    outcome.map_err(|failure| Error::Device(format!("{failure}:\n{log}")))?;
    Ok(Compiled { cubin: program.cubin()?, log })
}

struct Program(nvrtc::nvrtcProgram);

impl Program {
    fn log(&self) -> Result<String> {
        let mut len = 0;
        // SAFETY: the program is alive, and the pointer is valid.
        unsafe { call!(nvrtc::nvrtcGetProgramLogSize(self.0, &mut len)) }?;
        let mut log = vec![0u8; len.max(1)];
        // SAFETY: the buffer has the length that NVRTC asked for.
        unsafe { call!(nvrtc::nvrtcGetProgramLog(self.0, log.as_mut_ptr().cast())) }?;
        Ok(String::from_utf8_lossy(&log).trim_end_matches(['\0', '\n']).into())
    }

    fn cubin(&self) -> Result<Vec<u8>> {
        let mut len = 0;
        // SAFETY: the program is alive, and the pointer is valid.
        unsafe { call!(nvrtc::nvrtcGetCUBINSize(self.0, &mut len)) }?;
        let mut cubin = vec![0u8; len];
        // SAFETY: the buffer has the length that NVRTC asked for.
        unsafe { call!(nvrtc::nvrtcGetCUBIN(self.0, cubin.as_mut_ptr().cast())) }?;
        Ok(cubin)
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        // SAFETY: the handle is not used again.
        released(unsafe { call!(nvrtc::nvrtcDestroyProgram(&mut self.0)) });
    }
}
