//! Single steps, schedules and clipping.

use std::sync::{
    Arc,
    atomic::{AtomicIsize, Ordering::Relaxed},
};

use fuel_tensor::nn::optim::{Decay, ParamsSGD, Schedule, clip_grad_norm, clip_grad_value};
use fuel_tensor::nn::{AdamW, Optimizer, ParamsAdamW, SGD};
use fuel_tensor::{DType, Error, Result, Tensor, Var};

use crate::hooked::{Event, assert_says, hooked_cpu, private_cpu};
use crate::{CPU, assert_close, from_pytorch, gradient, values};

/// The script's `descend`.
#[track_caller]
fn assert_as_in_pytorch<O: Optimizer>(
    name: &str,
    make: impl Fn(Vec<Var>) -> Result<O>,
) -> Result<()> {
    let (a, b) = (Var::new([0.5, -1.5, 2.], CPU)?, Var::new([0.25, 3.], CPU)?);
    // A variable that is given twice is updated once.
    let mut optimizer = make(vec![a.clone(), b.clone(), a.clone()])?;
    for step in 0..6 {
        let loss = a.sin()?.sum_all()?;
        match step % 2 {
            0 => optimizer.step(&loss.backward()?)?,
            _ => optimizer.backward_step(&(loss * b.sqr()?.sum_all())?)?,
        }
    }
    let expected = values(&from_pytorch(CPU)?[&format!("weights.{name}")]);
    assert_close(&[values(&a), values(&b)].concat(), &expected, 1e-13);
    Ok(())
}

#[test]
fn optimizers_follow_pytorch_also_when_a_variable_sits_steps_out() -> Result<()> {
    let plain = ParamsSGD { lr: 0.1, ..ParamsSGD::default() };
    let momentum = ParamsSGD { momentum: 0.9, weight_decay: 0.1, ..plain };
    let nesterov = ParamsSGD { momentum: 0.8, nesterov: true, ..plain };
    let tuned = ParamsAdamW { lr: 0.1, beta1: 0.6, beta2: 0.9, eps: 0.01, weight_decay: 0.3 };
    assert_as_in_pytorch("sgd", |vars| SGD::new(vars, 0.1))?;
    assert_as_in_pytorch("momentum", |vars| SGD::with_params(vars, momentum))?;
    assert_as_in_pytorch("nesterov", |vars| SGD::with_params(vars, nesterov))?;
    assert_as_in_pytorch("adamw", |vars| AdamW::new(vars, ParamsAdamW::default()))?;
    assert_as_in_pytorch("adamw-tuned", |vars| AdamW::new(vars, tuned.clone()))
}

#[test]
fn schedules_follow_pytorch() -> Result<()> {
    let rates = |warmup, decay| {
        let schedule = Schedule { peak: 0.5, warmup, decay };
        (0..10).map(|step| schedule.at(step)).collect::<Vec<_>>()
    };
    for (name, found) in [
        ("cosine", rates(0, Decay::Cosine { steps: 9, floor: 0.1 })),
        ("linear", rates(0, Decay::Linear { steps: 6, floor: 0.1 })),
        ("step", rates(0, Decay::Step { every: 3, factor: 0.5 })),
        ("warmup", rates(4, Decay::Constant)),
    ] {
        assert_close(&found, &values(&from_pytorch(CPU)?[&format!("rates.{name}")]), 1e-15);
    }
    assert_eq!([1, 7].map(|step| rates(2, Decay::InverseSqrt)[step]), [0.5, 0.25]);
    assert_eq!(rates(0, Decay::Cosine { steps: 0, floor: 0.1 }), [0.1; 10]);
    Ok(())
}

#[test]
fn clipping_reads_nothing_and_leaves_small_gradients() -> Result<()> {
    let device = private_cpu();
    let (x, y) = (Var::new([1.5f32, 2.], &device)?, Var::ones((), DType::F16, &device)?);
    let mut grads = (x.sqr()?.sum_all()? + (y.to_dtype(DType::F32)? * -12.))?.backward()?;
    let before = device.counters();
    let norm = clip_grad_norm(&mut grads, 100.)?;
    assert_eq!(device.counters(), before);
    assert_eq!([values(&norm), gradient(&grads, &x)], [vec![13.], vec![3., 4.]]);

    clip_grad_norm(&mut grads, 6.5)?;
    assert_close(&[gradient(&grads, &x), gradient(&grads, &y)].concat(), &[1.5, 2., -6.], 1e-6);
    clip_grad_value(&mut grads, 1.25)?;
    assert_eq!([gradient(&grads, &x), gradient(&grads, &y)], [vec![1.25, 1.25], vec![-1.25]]);
    assert_says(clip_grad_norm(&mut grads, f64::NAN), &["max_norm must be"]);
    Ok(())
}

#[test]
fn half_precision_weights_keep_small_squares() -> Result<()> {
    let x = Var::ones(2, DType::F16, CPU)?;
    let params = ParamsAdamW { lr: 0.25, weight_decay: 0., ..ParamsAdamW::default() };
    AdamW::new(vec![x.clone()], params)?.backward_step(&(x.as_tensor() * 1e-4)?)?;
    assert_eq!((x.dtype(), values(&x)), (DType::F16, vec![0.75; 2]));
    Ok(())
}

#[test]
fn a_step_that_would_train_nothing_is_an_error() -> Result<()> {
    let (x, other) = (Var::new(1f32, CPU)?, Var::new(1f32, CPU)?);
    let mut optimizer = AdamW::new_lr(vec![x.clone()], 0.1)?;
    for loss in [other.sqr()?, x.sqr()?.detach()] {
        assert_says(optimizer.backward_step(&loss), &["depends on none", "optimizers.rs"]);
    }
    assert_says(SGD::empty(0.1)?.step(&x.backward()?), &["0 variables", "optimizers.rs"]);
    Ok(())
}

#[test]
fn bad_settings_and_gradients_are_refused() -> Result<()> {
    let x = Var::new([1f32, 2.], CPU)?;
    assert_says(SGD::empty(-0.1), &["lr must be in 0.0..inf, not -0.1"]);
    assert_says(AdamW::empty(ParamsAdamW { beta2: 1., ..Default::default() }), &["beta2"]);
    let nesterov = ParamsSGD { nesterov: true, ..ParamsSGD::default() };
    assert_says(SGD::with_params(vec![], nesterov), &["needs a momentum"]);

    let (mut optimizer, mut grads) = (SGD::from_slice(&[&x], 0.1)?, x.backward()?);
    optimizer.set_learning_rate(f64::NAN);
    assert_says(optimizer.step(&grads), &["not NaN"]);
    optimizer.set_learning_rate(0.1);
    grads.insert(&x, Tensor::new(1f32, CPU)?);
    assert_says(optimizer.step(&grads), &["shapes differ"]);
    assert_eq!(values(&x), [1., 2.]);
    Ok(())
}

#[test]
fn a_failed_step_leaves_weights_and_state_as_they_were() -> Result<()> {
    let train = |with_failures: bool| -> Result<[Vec<f64>; 2]> {
        let allowed = Arc::new(AtomicIsize::new(isize::MAX));
        let left = allowed.clone();
        let device = hooked_cpu(move |event| {
            let is_refused = event == Event::Allocate && left.fetch_sub(1, Relaxed) <= 0;
            if is_refused { Err(Error::OutOfMemory { bytes: 0 }) } else { Ok(()) }
        });
        // The bad index spoils only one of the two updates.
        let (table, apart) = (Var::new([1f32, 2., 3.], &device)?, Var::new([4f32, 5.], &device)?);
        let loss = |id: u32| {
            let row = table.index_select(&Tensor::new([id], &device)?, 0)?;
            row.sqr()?.sum_all()? + apart.sin()?.sum_all()
        };
        let mut optimizer = AdamW::from_slice(&[&table, &apart], ParamsAdamW::default())?;
        for id in 0..3 {
            if with_failures {
                assert_says(optimizer.backward_step(&loss(3)?), &["index 3", "optimizers.rs"]);
                for count in 0..8 {
                    allowed.store(count, Relaxed);
                    assert_says(optimizer.backward_step(&loss(id)?), &["out of memory"]);
                }
                allowed.store(isize::MAX, Relaxed);
            }
            optimizer.backward_step(&loss(id)?)?;
        }
        Ok([values(&table), values(&apart)])
    };
    assert_eq!(train(true)?, train(false)?);
    Ok(())
}
