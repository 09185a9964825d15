//! NVRTC, set up for one architecture.

use std::fmt::Write;

use fuel_core::{Error, Result};
use xxhash_rust::xxh3::Xxh3;

use crate::{
    api::{
        libraries,
        nvrtc::{self, Compiled},
    },
    dialect::PRELUDE,
};

/// NVRTC, set up for one architecture. It needs no driver.
pub struct Toolchain {
    options: Vec<String>,
    /// Has taken in all but the kernel's own source that decides its machine code.
    hasher: Xxh3,
}

impl Toolchain {
    /// The toolchain for cards of this major and minor compute capability.
    pub fn new((major, minor): (u32, u32)) -> Result<Self> {
        let (version, all) = (libraries::nvrtc()?, nvrtc::architectures()?);
        // A cubin also runs on the later cards of its major version.
        let fitting = (0..=minor).rev().map(|minor| (major * 10 + minor) as i32);
        let architecture = fitting.into_iter().find(|one| *one >= 70 && all.contains(one));
        let architecture = architecture.ok_or_else(|| {
            Error::Device(format!(
                "NVRTC {}.{} cannot compile for compute capability {major}.{minor}: 7.0 needs CUDA \
                 12, newer cards need a newer NVRTC, and older ones are reached through wgpu",
                version.0, version.1
            ))
        })?;
        let options = vec![
            format!("--gpu-architecture=sm_{architecture}"),
            "--std=c++17".into(),
            "--device-as-default-execution-space".into(),
            // Each step rounds on its own. Products ask for their fused multiply-adds by name.
            "--fmad=false".into(),
            // The generator leaves unused values for the compiler to drop.
            "--disable-warnings".into(),
        ];
        let mut hasher = Xxh3::new();
        hasher.update(format!("{version:?} {options:?} {PRELUDE}").as_bytes());
        Ok(Self { options, hasher })
    }

    /// Identifies the machine code of the kernel with this source.
    pub fn key(&self, source: &str) -> u128 {
        let mut hasher = self.hasher.clone();
        hasher.update(source.as_bytes());
        hasher.digest128()
    }

    /// What the kernel with this key is called in a cubin.
    pub fn kernel_name(key: u128) -> String {
        format!("fuel_{key:032x}")
    }

    /// Compiles distinct `sources` as one program. Each defines a kernel named `FUEL_KERNEL`.
    pub fn compile<'a>(
        &self,
        sources: impl Iterator<Item = &'a str>,
        more_options: &[&str],
    ) -> Result<Compiled> {
        let mut program = PRELUDE.to_owned();
        for (index, source) in sources.enumerate() {
            let name = Self::kernel_name(self.key(source));
            let _ = write!(
                program,
                "\n#define FUEL_KERNEL {name}\nnamespace kernel{index} {{\n{source}}}\n#undef FUEL_KERNEL\n"
            );
        }
        let mut options = self.options.clone();
        options.extend(more_options.iter().map(ToString::to_string));
        nvrtc::compile(&program, &options)
    }
}
