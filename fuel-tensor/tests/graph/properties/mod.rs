//! Random graphs give the same bits fused and unfused, at every SIMD level and on GPUs, and each of their ops
//! is within its bound of the reference interpreter.
//!
//! The seed is fixed. `PROPTEST_CASES` and `PROPTEST_RNG_SEED` give longer and other runs.

mod generate;
mod ops;
mod oracle;

use std::sync::Arc;

use fuel_tensor::{
    DType, Device, Result, Tensor,
    backend::{CpuBackend, SimdLevel, reference::ReferenceBackend},
};
use proptest::{prelude::*, test_runner::RngSeed};

use generate::{Fate, Move, Node};
use oracle::{check_against_reference, read, same_bits};

/// Tails, sizes of 0 and 1, equal sizes, and rows and products large enough to be cut up.
const SIZES: [[usize; 3]; 14] = [
    [2, 3, 5],
    [3, 7, 4],
    [4, 4, 4],
    [1, 5, 19],
    [6, 1, 1],
    [3, 0, 2],
    [2, 17, 33],
    [3, 65, 9],
    [1, 9, 131],
    [2, 50, 70],
    [1, 2, 9001],
    [9001, 1, 3],
    [1, 140, 130],
    [1, 20, 600],
];

/// The graph's tensors. Each is let go after its last use, unless it is held or `keep_all` is set.
fn record(nodes: &[Node], device: &Device, keep_all: bool) -> Vec<Option<Tensor>> {
    let mut tensors: Vec<Option<Tensor>> = Vec::new();
    for (index, node) in nodes.iter().enumerate() {
        let operands: Vec<_> =
            node.inputs.iter().map(|&input| tensors[input].clone().unwrap()).collect();
        tensors.push(Some(node.op.apply(&operands, device).unwrap()));
        drop(operands);
        for earlier in
            (0..=index).filter(|&earlier| !keep_all && nodes[earlier].fate == Fate::Dropped)
        {
            if !nodes[index + 1..].iter().any(|later| later.inputs.contains(&earlier)) {
                tensors[earlier] = None;
            }
        }
        if node.fate == Fate::EvaluatedAtOnce {
            // A fault shows again when the tensor is read.
            let _ = tensors[index].as_ref().unwrap().eval();
        }
    }
    tensors
}

fn check(nodes: &[Node], read_order: usize, device: &Device) -> Result<(), String> {
    device.set_fusion(false);
    let unfused: Vec<Tensor> = record(nodes, device, true).into_iter().flatten().collect();
    for (index, node) in nodes.iter().enumerate() {
        let operands: Vec<_> = node.inputs.iter().map(|&input| unfused[input].clone()).collect();
        check_against_reference(&node.op, &operands, &unfused[index])
            .map_err(|problem| format!("against the reference, node {index}: {problem}"))?;
    }
    device.set_fusion(true);
    let mut held: Vec<_> = record(nodes, device, false).into_iter().enumerate().collect();
    held.retain(|(_, tensor)| tensor.is_some());
    held.reverse();
    let turn = read_order / 2 % held.len();
    held.rotate_left(turn);
    if read_order.is_multiple_of(2) {
        let _ = fuel_tensor::eval(&held.iter().flat_map(|(_, tensor)| tensor).collect::<Vec<_>>());
    }
    for (index, fused) in held {
        let agree = match (read(&fused.unwrap()), read(&unfused[index])) {
            (Some(a), Some(b)) => {
                a.len() == b.len() && a.iter().zip(b).all(|(&a, b)| same_bits(a, b))
            }
            (a, b) => a == b,
        };
        if !agree {
            return Err(format!("fusion changes node {index}"));
        }
    }
    Ok(())
}

fn moves() -> impl Strategy<Value = Vec<Move>> {
    let back = prop_oneof![4 => Just(0usize), 2 => 1..4usize, 1 => 4..20usize];
    let fate = prop_oneof![20 => Just(Fate::Dropped), 4 => Just(Fate::Held), 1 => Just(Fate::EvaluatedAtOnce)];
    let step = (0..generate::KINDS, back, 0..6usize, 0..1usize << 16, fate);
    let step = step.prop_map(|(kind, first, second, choice, fate)| Move {
        kind,
        back: [first, second],
        choice,
        fate,
    });
    prop::collection::vec(step, 1..24)
}

/// Checks `cases` graphs on each of `devices`, which keep their plans from one graph to the next.
fn check_random_graphs(devices: &[Device], cases: u32) {
    let mut config = ProptestConfig { failure_persistence: None, ..ProptestConfig::default() };
    if config.rng_seed == RngSeed::Random {
        config.rng_seed = RngSeed::Fixed(2027);
    }
    if std::env::var_os("PROPTEST_CASES").is_none() {
        config.cases = cases;
    }
    devices.iter().for_each(|device| device.set_strict(true));
    let has_f64 = devices.iter().all(|it| it.capabilities().native_dtypes.contains(&DType::F64));
    let dtypes =
        DType::ALL.map(|dtype| if dtype == DType::F64 && !has_f64 { DType::F32 } else { dtype });
    let first_dtype = prop_oneof![Just(DType::F32), prop::sample::select(dtypes.to_vec())];
    let sizes = [0..SIZES.len(), 0..SIZES.len() / 2];
    proptest!(config, |(moves in moves(), sizes in sizes, dtype in first_dtype, read_order in 0..8usize)| {
        // The second sizes meet the plans that the first have left.
        for sizes in sizes {
            let nodes = generate::graph(&moves, SIZES[sizes], dtype, dtypes);
            for device in devices {
                if let Err(problem) = check(&nodes, read_order, device) {
                    let listing = nodes.iter().enumerate().map(|(at, node)| format!("\n{at}: {node:?}"));
                    prop_assert!(false, "{}: {problem}{}", device.capabilities(), listing.collect::<String>());
                }
            }
        }
    });
}

#[test]
fn random_graphs_agree_at_every_simd_level() {
    let cpus =
        SimdLevel::available().into_iter().map(|level| CpuBackend::with_simd(level).unwrap());
    let mut devices = vec![Device::custom(Arc::new(ReferenceBackend::default()))];
    devices.extend(cpus.map(|cpu| Device::custom(Arc::new(cpu))));
    check_random_graphs(&devices, 256);
}

#[test]
#[ignore = "needs the GPU that FUEL_DEVICE names"]
fn random_graphs_agree_on_a_gpu() {
    let device = Device::try_best_available().unwrap();
    assert!(device.is_gpu(), "{device:?} is not a GPU");
    check_random_graphs(&[device], 24);
}
