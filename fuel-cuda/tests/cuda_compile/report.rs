//! Compiles programs, and reads what the assembler says of each.

use fuel_cuda::{Source, Toolchain};
use rayon::prelude::*;

/// What one thread of a kernel takes.
pub struct Usage {
    pub registers: u32,
    pub spilled_bytes: u32,
}

/// The usage of each of `sources`, which must compile to cubins for such a card.
pub fn compile(compute_capability: (u32, u32), sources: &[Source]) -> Vec<Usage> {
    let toolchain = Toolchain::new(compute_capability).unwrap();
    let (major, minor) = compute_capability;
    let batch = |sources: &[Source]| {
        let texts = sources.iter().map(|source| &*source.text);
        let compiled = toolchain.compile(texts.clone(), &["--ptxas-options=-v"]).unwrap();
        assert!(compiled.cubin.starts_with(b"\x7fELF"), "this is not NVIDIA's NVRTC");
        let usage = |text| {
            let name = Toolchain::kernel_name(toolchain.key(text));
            let heading = format!("'{name}' for 'sm_{major}{minor}'");
            let (_, report) = compiled.log.split_once(&heading).expect(&compiled.log);
            Usage {
                registers: number_before(report, " registers"),
                spilled_bytes: number_before(report, " bytes spill stores"),
            }
        };
        texts.map(usage).collect::<Vec<_>>()
    };
    sources.par_chunks(16).flat_map(batch).collect()
}

fn number_before(text: &str, words: &str) -> u32 {
    text.split_once(words).unwrap().0.rsplit(' ').next().unwrap().parse().unwrap()
}
