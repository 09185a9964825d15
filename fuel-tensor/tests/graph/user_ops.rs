//! Ops with a program's own code.

use std::sync::Arc;

use fuel_tensor::{DType, Result, Tensor, UserOp, Var, bail};

use crate::{kernels, test_device, values};

/// Each row of a matrix, reversed and times a 0-d tensor.
fn mirror() -> UserOp {
    let source = |declare: &str| {
        format!(
            "{declare} width = input0_size(1u); // A comment ends with its line.
             return input0(i - i % width + width - 1u - i % width) * input1(0u);"
        )
    };
    let op = UserOp::new("mirror").cpu(|inputs, output: &mut [f32]| {
        let (x, factor) = (inputs[0].elements::<f32>()?, inputs[1].elements::<f32>()?[0]);
        let mirrored = x.chunks(inputs[0].dims[1]).flat_map(|row| row.iter().rev());
        output.iter_mut().zip(mirrored).for_each(|(y, x)| *y = x * factor);
        Ok(())
    });
    op.wgsl(&source("let")).cuda(&source("auto"))
}

#[test]
fn it_is_lazy_takes_views_and_is_planned_once() -> Result<()> {
    let (device, op) = (test_device(), mirror());
    let mut plans = Vec::new();
    for factor in [1f32, 2., -3.] {
        let x = Tensor::new([[1f32, 4.], [2., 5.], [3., 6.]], &device)?.t()?;
        let before = device.counters().kernels;
        let y = op.apply(&[&x, &Tensor::new(factor, &device)?], x.shape(), DType::F32)?.neg()?;
        assert_eq!(device.counters().kernels, before);
        assert_eq!(values(&y)?, [3., 2., 1., 6., 5., 4.].map(|x| -x * factor));
        plans.push(device.counters().plans);
    }
    assert_eq!(plans[0], plans[2]);
    Ok(())
}

#[test]
fn its_rule_gives_gradients_and_no_rule_is_an_error() -> Result<()> {
    let device = test_device();
    let (x, factor) = (Var::new([[1f32, 2., 3.]], &device)?, Tensor::new(2f32, &device)?);
    let weights = Tensor::new([1f32, 10., 100.], &device)?;
    let loss = |op: &UserOp| op.apply(&[&x, &factor], (1, 3), DType::F32)? * &weights;
    let error = loss(&mirror())?.backward().unwrap_err().to_string();
    assert!(error.starts_with("mirror: input 0 has no gradient"), "{error}");

    let op = mirror().gradient(|inputs, _, g| {
        Ok(vec![Some(mirror().apply(&[g, &inputs[1]], g.shape(), g.dtype())?), None])
    });
    assert_eq!(values(loss(&op)?.backward()?.get(&x).unwrap())?, [200., 20., 2.]);
    Ok(())
}

#[test]
fn cpu_code_serves_a_gpu_that_is_not_strict() -> Result<()> {
    let device = test_device();
    device.set_strict(false);
    let is_odd = UserOp::new("is_odd").cpu(|inputs, output: &mut [u8]| {
        let x = inputs[0].elements::<i32>()?;
        output.iter_mut().zip(x.iter()).for_each(|(y, x)| *y = (x % 2 * 7) as u8);
        Ok(())
    });
    let odd = is_odd.apply(&[&Tensor::arange(0i32, 4, &device)?], 4, DType::Bool)?;
    assert_eq!(odd.to_vec1::<u8>()?, [0, 1, 0, 1]);
    let is_gpu = device.as_dyn().describe().location.is_gpu();
    assert_eq!(device.counters().host_fallbacks, usize::from(is_gpu));
    Ok(())
}

#[test]
fn what_the_code_captures_goes_with_the_op_and_its_results() -> Result<()> {
    let (device, table) = (test_device(), Arc::new([7f32, 8.]));
    device.set_strict(false);
    let captured = table.clone();
    let lookup = UserOp::new("lookup").cpu(move |_, output: &mut [f32]| {
        output.copy_from_slice(&*captured);
        Ok(())
    });
    let found = lookup.apply(&[&Tensor::new(0f32, &device)?], 2, DType::F32)?;
    drop(lookup);
    assert_eq!(values(&found)?, *table);
    drop(found);
    assert_eq!(Arc::strong_count(&table), 1);
    Ok(())
}

#[test]
fn failing_code_is_an_error_that_names_the_op_and_the_device_goes_on() -> Result<()> {
    let x = Tensor::new([1f32, 2.], &test_device())?;
    let broken = UserOp::new("broken").cpu(|_, _: &mut [f32]| bail!("no such thing"));
    let broken = broken.wgsl("return no_such_thing;").cuda("return no_such_thing;");
    let error = kernels(&[&broken.apply(&[&x], 2, DType::F32)?]).unwrap_err().to_string();
    assert!(error.starts_with("broken: ") && error.contains("such"), "{error}");
    assert!(UserOp::new("empty").apply(&[&x], 2, DType::F32)?.eval().is_err());
    assert!(
        broken.apply(&[&x], 2, DType::F64).is_err() && broken.apply(&[], 2, DType::F32).is_err()
    );
    assert_eq!(values(&x.sqr()?)?, [1., 4.]);
    Ok(())
}
