//! The data-parallel wrapper.

use std::{collections::HashSet, ops::Range, path::Path, sync::Arc};

use fuel_tensor::distributed::{DataParallel, ProcessGroup, ReduceOp};
use fuel_tensor::nn::{self, AdamW, Init, Optimizer, SGD, VarBuilder, VarMap, optim::Checkpoint};
use fuel_tensor::{DType, Device, DeviceLocation, Result, Tensor};
use fuel_tensor::{backend::reference::ReferenceBackend, backprop::GradStore};

use crate::{
    cluster::{Cluster, take_the_cpu},
    group_checks::{self, assert_identical, batch, distance, loss, network, own_part, values},
};

crate::scenarios! {
    weights_stay_identical_and_match_one_process,
    a_weight_may_have_a_gradient_on_some_ranks_or_on_none,
    weights_of_any_dtypes_and_sizes_share_buckets,
    running_statistics_follow_rank_0,
    each_rank_draws_its_own_random_numbers,
    after_another_shape_the_last_checkpoint_resumes_bit_for_bit,
    a_checkpoint_resumes_on_any_number_of_ranks,
}

fn sgd(group: &ProcessGroup, weights: &VarMap) -> Result<DataParallel<SGD>> {
    DataParallel::new(group, weights, |vars| SGD::new(vars, 1.))
}

fn weights_stay_identical_and_match_one_process(cluster: &mut Cluster) {
    for ranks in 1..=3 {
        cluster.run(ranks, group_checks::training_matches_one_process);
    }
}

fn a_weight_may_have_a_gradient_on_some_ranks_or_on_none(cluster: &mut Cluster) {
    cluster.run(3, |group| {
        let weights = VarMap::new();
        let weight = |name| weights.get((), name, Init::Const(1.), DType::F32, group.device());
        let [a, b, unused] = [weight("a")?, weight("b")?, weight("unused")?];
        let optimizer = sgd(group, &weights)?;
        let (own, samples) = match group.rank() {
            0 => ((&a * 8.)?.backward()?, 1),
            1 => ((&b * 8.)?.backward()?, 2),
            _ => (GradStore::default(), 1),
        };
        let averaged = optimizer.average(own, samples)?;
        let gradient = |of| averaged.get(of).map(|it| it.to_scalar::<f32>().unwrap());
        assert_eq!([&a, &b, &unused].map(gradient), [Some(2.), Some(4.), None]);
        Ok(())
    });
}

fn weights_of_any_dtypes_and_sizes_share_buckets(cluster: &mut Cluster) {
    // Two of the large ones do not fit a bucket.
    const KINDS: [(DType, usize); 7] = [
        (DType::F32, 4_000_000),
        (DType::BF16, 3),
        (DType::F64, 2),
        (DType::F32, 0),
        (DType::F32, 3_000_000),
        (DType::F16, 5),
        (DType::I64, 2),
    ];
    cluster.run(2, |group| {
        let (weights, rank) = (VarMap::new(), group.rank() as f64);
        let mut total = Tensor::zeros((), DType::F64, group.device())?;
        for (at, (dtype, len)) in KINDS.into_iter().enumerate() {
            weights.get(len, &at.to_string(), Init::Const(rank + 1.), dtype, group.device())?;
        }
        let mut optimizer = sgd(group, &weights)?;
        for (at, var) in weights.all_vars().iter().enumerate() {
            total = (total + var.to_dtype(DType::F64)?.sum_all()? * (at as f64 + rank))?;
        }
        optimizer.backward_step(&total, 1)?;
        for (at, var) in weights.all_vars().iter().enumerate() {
            let expected = if var.dtype().is_float() { 0.5 - at as f64 } else { 1. };
            assert_eq!((var.dtype(), var.elem_count()), KINDS[at]);
            assert!(values(var)?.into_iter().all(|value| value == expected), "{at}: {var}");
        }
        Ok(())
    });
}

fn running_statistics_follow_rank_0(cluster: &mut Cluster) {
    cluster.run(2, |group| {
        let (device, weights) = (group.device(), VarMap::new());
        let norm = nn::batch_norm(1, 1e-5, VarBuilder::from_varmap(&weights, DType::F32, device))?;
        let mut optimizer = sgd(group, &weights)?;
        let x = (Tensor::new([[0f32], [20.]], device)? + 100. * group.rank() as f64)?;
        for expected in [1., 1.9] {
            optimizer.backward_step(&x.apply_t(&norm, true)?.exp()?.mean_all()?, 2)?;
            assert_identical(group, &weights)?;
            assert!((values(norm.running_mean())?[0] - expected).abs() < 1e-6);
        }
        Ok(())
    });
}

fn each_rank_draws_its_own_random_numbers(cluster: &mut Cluster) {
    cluster.run(3, |group| {
        let draw = |wraps: bool| {
            let (_, weights) = network(7, group.device())?;
            wraps.then(|| sgd(group, &weights)).transpose()?;
            values(&group.all_gather(&Tensor::rand(0f64, 1., (), group.device())?)?)
        };
        let (unwrapped, drawn) = (draw(false)?, draw(true)?);
        assert_eq!(drawn.iter().map(|it| it.to_bits()).collect::<HashSet<_>>().len(), 3);
        assert_eq!((drawn[0], &drawn), (unwrapped[0], &draw(true)?));
        Ok(())
    });
}

/// Takes `steps` from the start or else from the checkpoint at `path`, and saves each there.
fn train(group: &ProcessGroup, steps: Range<u64>, dropout: f32, path: &Path) -> Result<VarMap> {
    let (model, weights) = network(steps.start, group.device())?;
    let mut optimizer = DataParallel::new(group, &weights, |vars| AdamW::new_lr(vars, 1e-2))?;
    if steps.start > 0 {
        assert_eq!(optimizer.restore(path)?, Checkpoint::at(steps.start));
    }
    for step in steps {
        let own = own_part(group, &batch(step, 7, group.device())?)?;
        optimizer.backward_step(&loss(&model, &nn::ops::dropout(&own, dropout)?)?, own.dim(0)?)?;
        optimizer.save(Checkpoint::at(step + 1), path)?;
    }
    assert_identical(group, &weights)?;
    Ok(weights)
}

fn after_another_shape_the_last_checkpoint_resumes_bit_for_bit(cluster: &mut Cluster) {
    let [broken, unbroken] = ["broken", "unbroken"].map(|name| cluster.folder.join(name));
    cluster.fails(3, "and rank 2 at all_reduce (Sum) of f32 [2, 4]", |group| {
        train(group, 0..4, 0.25, &broken)?;
        group.all_reduce(&batch(0, 1 + group.rank() / 2, group.device())?, ReduceOp::Sum)
    });
    cluster.run(3, |group| {
        let resumed = train(group, 4..8, 0.25, &broken)?;
        assert_eq!(distance(&resumed, &train(group, 0..8, 0.25, &unbroken)?)?, 0.);
        Ok(())
    });
}

fn a_checkpoint_resumes_on_any_number_of_ranks(cluster: &mut Cluster) {
    let [broken, unbroken] = ["broken", "unbroken"].map(|name| cluster.folder.join(name));
    cluster.run(2, |group| train(group, 0..3, 0., &broken).map(drop));
    cluster.run(3, |group| {
        train(group, 3..6, 0., &broken)?;
        let seeds = Tensor::new(group.device().get_current_seed()? as i64, group.device())?;
        let seeds: HashSet<i64> = group.all_gather(&seeds)?.to_vec1()?.into_iter().collect();
        assert_eq!(seeds.len(), 3);
        Ok(())
    });
    cluster.run(1, |group| {
        let resumed = train(group, 6..9, 0., &broken)?;
        assert!(distance(&resumed, &train(group, 0..9, 0., &unbroken)?)? < 1e-4);
        Ok(())
    });
}

#[test]
fn devices_that_update_differently_keep_identical_weights() -> Result<()> {
    let _alone = take_the_cpu();
    let other = Device::custom(Arc::new(ReferenceBackend::default()));
    let train = |group: &ProcessGroup| {
        let (model, weights) = network(0, group.device())?;
        // In place of the rounding of another model of device.
        let weight_decay = 1e-3 * group.rank() as f64;
        let params = nn::optim::ParamsSGD { weight_decay, ..Default::default() };
        let mut optimizer =
            DataParallel::new(group, &weights, |vars| SGD::with_params(vars, params))?;
        optimizer.backward_step(&loss(&model, &batch(0, 2, group.device())?)?, 2)?;
        assert_identical(group, &weights)
    };
    ProcessGroup::on_devices(&[DeviceLocation::Cpu, other.location()], train).map(drop)
}
