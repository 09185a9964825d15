//! Compiles kernels with NVIDIA's own NVRTC, which needs no card.
//!
//! ```text
//! pip install nvidia-cuda-nvrtc
//! cargo test --workspace --test cuda_compile -- --ignored --nocapture
//! ```

mod hot;
#[path = "../common/rehearsal.rs"]
mod rehearsal;
mod report;

use std::collections::{BTreeSet, HashMap, HashSet};

use fuel_core::{backend::DynBackendDevice, conformance, kernel::Kernel};
use fuel_cuda::Source;
use fuel_tensor::{DType, Device, Result, Tensor, UserOp};

use rehearsal::{Rehearsal, programs};
use report::{Usage, compile};

/// Turing, Ampere and Hopper.
const CARDS: [(u32, u32); 3] = [(7, 5), (8, 0), (9, 0)];

/// A kernel has a program for each algorithm and class of layout. Each architecture takes another
/// layout of each algorithm, or with `FUEL_ALL_PROGRAMS` set all of them, in half an hour of CPU.
#[test]
#[ignore = "needs NVRTC"]
fn every_kernel_of_the_conformance_suite_compiles() {
    let all_kernels = conformance::kernels(&Rehearsal::new(CARDS[0], |_| true).describe());
    for (turn, card) in CARDS.into_iter().enumerate() {
        let mut alike = HashMap::<_, Vec<Source>>::new();
        for (kernel, source) in programs(card, |_| true) {
            alike.entry((kernel, source.algorithm)).or_default().push(source);
        }
        let planned: HashSet<&Kernel> = alike.keys().map(|(kernel, _)| &**kernel).collect();
        assert_eq!(all_kernels.iter().find(|kernel| !planned.contains(kernel)), None);
        let chosen: HashSet<_> = match std::env::var_os("FUEL_ALL_PROGRAMS") {
            Some(_) => alike.into_values().flatten().collect(),
            None => {
                alike.into_values().map(|mut all| all.swap_remove(turn * all.len() / 3)).collect()
            }
        };
        let usages = compile(card, &Vec::from_iter(chosen));
        let spilling = usages.iter().filter(|usage| usage.spilled_bytes > 0).count();
        let (kernels, programs) = (all_kernels.len(), usages.len());
        println!("{card:?}: {programs} programs of {kernels} kernels, of which {spilling} spill");
    }
}

#[test]
#[ignore = "needs NVRTC"]
fn the_kernels_that_models_spend_their_time_in_do_not_spill() {
    let mut spills = Vec::new();
    for card in CARDS {
        let rehearsal = Rehearsal::new(card, |_| true);
        let device = Device::custom(rehearsal.clone());
        let (mut names, mut sources) = (Vec::new(), Vec::new());
        for dtype in [DType::F32, DType::F16, DType::BF16] {
            for (name, work) in hot::WORKLOADS {
                work(dtype, &device).unwrap();
                for (_, source) in rehearsal.take() {
                    names.push(format!("{card:?} {dtype} {name} ({})", source.algorithm));
                    sources.push(source);
                }
            }
        }
        let algorithms: BTreeSet<_> = sources.iter().map(|source| source.algorithm).collect();
        assert!(algorithms.is_superset(&hot::ALGORITHMS.into()), "{algorithms:?}");
        for (name, Usage { registers, spilled_bytes }) in names.iter().zip(compile(card, &sources))
        {
            println!("{name}: {registers} registers");
            spills.extend((spilled_bytes > 0).then(|| format!("{name}: {spilled_bytes} bytes")));
        }
    }
    assert!(spills.is_empty(), "{spills:#?}");
}

#[test]
#[ignore = "needs NVRTC"]
fn a_users_op_compiles() -> Result<()> {
    let op = UserOp::new("mirror").cuda(
        "auto width = input0_size(1u); // A comment ends with its line.
         return sqrtf(input0(i - i % width + width - 1u - i % width));",
    );
    for card in CARDS {
        let rehearsal = Rehearsal::new(card, |_| true);
        let x = Tensor::new([[1f32, 4.], [2., 5.]], &Device::custom(rehearsal.clone()))?;
        op.apply(&[&x], x.shape(), DType::F16)?.eval()?;
        let sources = rehearsal.take().into_iter().map(|(_, source)| source);
        let users: Vec<_> = sources.filter(|source| !source.is_trusted).collect();
        assert_eq!(compile(card, &users).len(), 1);
    }
    Ok(())
}
