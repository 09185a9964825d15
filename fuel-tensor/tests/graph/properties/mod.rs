//! Random graphs give the same bits fused and unfused, at every SIMD level, and each of their ops
//! is within its bound of the reference interpreter.
//!
//! The seed is fixed. `PROPTEST_CASES` and `PROPTEST_RNG_SEED` give longer and other runs.

mod generate;
mod ops;

use std::sync::{Arc, LazyLock};

use fuel_tensor::{
    DType, Device, Error, Result, Tensor,
    backend::{CpuBackend, Scalar, SimdLevel, reference::ReferenceBackend},
};
use proptest::{prelude::*, test_runner::RngSeed};

use generate::{Fate, Move, Node};
use ops::{Bound, FUNCTION_EPSILONS, Op, SUM_EPSILONS};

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

/// A fusing and a plain device for each backend. They last, so that their plans are used again.
static DEVICES: LazyLock<Vec<(String, [Device; 2])>> = LazyLock::new(|| {
    let pair = |make: &dyn Fn() -> Device| {
        [true, false].map(|fusion| {
            let device = make();
            device.set_strict(true);
            device.set_fusion(fusion);
            device
        })
    };
    let reference = pair(&|| Device::custom(Arc::new(ReferenceBackend::default())));
    let cpus = SimdLevel::available().into_iter().map(|level| {
        (
            level.to_string(),
            pair(&|| Device::custom(Arc::new(CpuBackend::with_simd(level).unwrap()))),
        )
    });
    [("reference".into(), reference)].into_iter().chain(cpus).collect()
});

/// A tensor's elements, or `None` if a fault spoiled it.
fn read(tensor: &Tensor) -> Option<Vec<Scalar>> {
    let flat = tensor.flatten_all().unwrap();
    let elements: Result<Vec<_>> = match tensor.dtype().is_float() {
        true => flat
            .to_dtype(DType::F64)
            .unwrap()
            .to_vec1()
            .map(|all| all.into_iter().map(Scalar::Float).collect()),
        false => flat
            .to_dtype(DType::I64)
            .unwrap()
            .to_vec1()
            .map(|all| all.into_iter().map(Scalar::Int).collect()),
    };
    elements
        .inspect_err(|error| assert!(matches!(error.root_cause(), Error::Fault(_)), "{error}"))
        .ok()
}

fn same_bits(a: Scalar, b: Scalar) -> bool {
    (a.is_nan() && b.is_nan()) || (a == b && a.as_f64().to_bits() == b.as_f64().to_bits())
}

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

fn epsilon_and_least(dtype: DType) -> (f64, f64) {
    match dtype {
        DType::BF16 => (half::bf16::EPSILON.into(), half::bf16::MIN_POSITIVE_SUBNORMAL.into()),
        DType::F16 => (half::f16::EPSILON.into(), half::f16::MIN_POSITIVE_SUBNORMAL.into()),
        DType::F32 => (f32::EPSILON.into(), f32::from_bits(1).into()),
        _ => (f64::EPSILON, f64::from_bits(1)),
    }
}

/// Checks `result`, which is `op` of `operands`, against the reference on the same operands.
fn check_against_reference(op: &Op, operands: &[Tensor], result: &Tensor) -> Result<(), String> {
    let reference = &DEVICES[0].1[1];
    let operands: Vec<_> =
        operands.iter().map(|operand| operand.to_device(reference).unwrap()).collect();
    let (actual, expected) = match (read(result), read(&op.apply(&operands, reference).unwrap())) {
        (Some(actual), Some(expected)) => (actual, expected),
        (None, None) => return Ok(()),
        _ => return Err("only one of them faults".into()),
    };
    let bound = if result.dtype().is_float() { op.bound() } else { Bound::Exact };
    let sizes: Vec<_> =
        operands.iter().map(|x| x.to_dtype(DType::F64).unwrap().abs().unwrap()).collect();
    let (scale, epsilons) = match bound {
        Bound::Exact | Bound::Equal => (None, 0.0),
        Bound::Function => (None, FUNCTION_EPSILONS),
        Bound::Tailed => (read(&sizes[0]), FUNCTION_EPSILONS),
        Bound::Sum => (read(&op.apply(&sizes, reference).unwrap()), SUM_EPSILONS),
        Bound::Product => (
            read(&op.apply(&sizes, reference).unwrap()),
            *operands[0].dims().last().unwrap() as f64,
        ),
    };
    let (computed, stored) =
        (epsilon_and_least(result.dtype().compute_type()), epsilon_and_least(result.dtype()));
    for (index, (&actual, &expected)) in actual.iter().zip(&expected).enumerate() {
        let size = expected.as_f64().abs();
        let scale = scale.as_ref().map_or(size, |scale| scale[index].as_f64().max(size));
        // A half type may round to either neighbour of what was computed.
        let rounding = if result.dtype().is_half() { stored.0 * size + stored.1 } else { 0.0 };
        let allowed = epsilons * (computed.0 * scale + computed.1) + rounding;
        // The reference sums in `F64`, where terms that overflow `F32` may still cancel.
        let overflows = matches!(bound, Bound::Sum | Bound::Product) && scale > f32::MAX.into();
        let fits = match bound {
            Bound::Exact => false,
            Bound::Equal => actual == expected,
            _ => {
                (overflows && scale.is_finite())
                    || (allowed.is_finite()
                        && (actual.as_f64() - expected.as_f64()).abs() <= allowed)
            }
        };
        if !fits && !same_bits(actual, expected) {
            return Err(format!("element {index} is {actual:?}, not {expected:?}"));
        }
    }
    Ok(())
}

fn check(nodes: &[Node], read_order: usize) -> Result<(), String> {
    for (at, (name, [fusing, plain])) in DEVICES.iter().enumerate() {
        let unfused: Vec<Tensor> = record(nodes, plain, true).into_iter().flatten().collect();
        for (index, node) in nodes.iter().enumerate().filter(|_| at > 0) {
            let operands: Vec<_> =
                node.inputs.iter().map(|&input| unfused[input].clone()).collect();
            check_against_reference(&node.op, &operands, &unfused[index]).map_err(|problem| {
                format!("{name} against the reference, node {index}: {problem}")
            })?;
        }
        let mut held: Vec<_> = record(nodes, fusing, false).into_iter().enumerate().collect();
        held.retain(|(_, tensor)| tensor.is_some());
        held.reverse();
        let turn = read_order / 2 % held.len();
        held.rotate_left(turn);
        if read_order.is_multiple_of(2) {
            let _ =
                fuel_tensor::eval(&held.iter().flat_map(|(_, tensor)| tensor).collect::<Vec<_>>());
        }
        for (index, fused) in held {
            let agree = match (read(&fused.unwrap()), read(&unfused[index])) {
                (Some(a), Some(b)) => {
                    a.len() == b.len() && a.iter().zip(b).all(|(&a, b)| same_bits(a, b))
                }
                (a, b) => a == b,
            };
            if !agree {
                return Err(format!("{name}: fusion changes node {index}"));
            }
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

fn config() -> ProptestConfig {
    let mut config = ProptestConfig { failure_persistence: None, ..ProptestConfig::default() };
    if config.rng_seed == RngSeed::Random {
        config.rng_seed = RngSeed::Fixed(2027);
    }
    config
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn random_graphs_agree(
        moves in moves(),
        sizes in [0..SIZES.len(), 0..SIZES.len() / 2],
        dtype in prop_oneof![Just(DType::F32), prop::sample::select(&DType::ALL[..])],
        read_order in 0..8usize,
    ) {
        // The second sizes meet the plans that the first have left.
        for sizes in sizes {
            let nodes = generate::graph(&moves, SIZES[sizes], dtype);
            if let Err(problem) = check(&nodes, read_order) {
                let listing: Vec<_> = nodes.iter().enumerate().map(|(at, node)| format!("{at}: {node:?}")).collect();
                prop_assert!(false, "{problem}\n{}", listing.join("\n"));
            }
        }
    }
}
