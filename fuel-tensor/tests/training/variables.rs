//! A `Var` is a slot, whose value an op takes when it is recorded.

use fuel_tensor::{DType, Module, Result, Tensor, Var, nn::Linear};

use crate::hooked::{assert_says, private_cpu};
use crate::{CPU, gradient, values};

#[test]
fn layers_see_an_update_and_recorded_ops_do_not() -> Result<()> {
    let weight = Var::new([[1f32, 2.]], CPU)?;
    let (layer, x) =
        (Linear::new(weight.as_tensor().clone(), None), Tensor::ones(2, DType::F32, CPU)?);
    let earlier = [
        weight.t()?,
        weight.reshape((1, 2))?,
        weight.contiguous()?,
        weight.to_dtype(DType::F32)?,
        weight.to_dtype(DType::BF16)?,
        weight.to_device(CPU)?,
        weight.broadcast_as((1, 2))?,
        weight.detach(),
        weight.abs()?,
    ];
    weight.set(&(weight.as_tensor() * 10.)?)?;
    assert_eq!(values(&layer.forward(&x)?), [30.]);
    for (index, result) in earlier.iter().enumerate() {
        assert!(!result.is_variable(), "{index}");
        assert_eq!(values(result), [1., 2.], "{index}");
    }
    Ok(())
}

#[test]
fn gradients_are_of_the_values_that_were_used_and_keyed_by_slot() -> Result<()> {
    let x = Var::new(3f32, CPU)?;
    let (id, before) = (x.id(), x.sqr()?);
    x.set(&Tensor::new(5f32, CPU)?)?;
    assert_eq!(x.id(), id);
    assert_eq!(gradient(&(before + x.sqr()?)?.backward()?, &x.clone()), [6. + 10.]);
    Ok(())
}

#[test]
fn setting_cuts_history() -> Result<()> {
    let (x, y) = (Var::new(3f32, CPU)?, Var::new(0f32, CPU)?);
    y.set(&x.sqr()?)?;
    let started_from = Var::from_tensor(&x.sqr()?)?;
    let grads = y.mul(&started_from)?.backward()?;
    assert_eq!([gradient(&grads, &y), gradient(&grads, &started_from)], [[9.], [9.]]);
    assert!(grads.get(&x).is_none());
    assert_eq!(Var::from_tensor(&x)?.id(), x.id());
    Ok(())
}

#[test]
fn setting_checks_shape_dtype_and_device() -> Result<()> {
    let x = Var::new([1f32, 2.], CPU)?;
    assert_says(x.set(&Tensor::new(1f32, CPU)?), &["set: shapes differ", "variables.rs"]);
    assert_says(x.set(&Tensor::new([1f64, 2.], CPU)?), &["dtypes differ"]);
    assert_says(x.set(&Tensor::new([1f32, 2.], &private_cpu())?), &["devices differ"]);
    assert_eq!(values(&x), [1., 2.]);
    Ok(())
}

#[test]
fn an_old_value_is_freed() -> Result<()> {
    let device = private_cpu();
    let x = Var::from_vec(vec![1f32; 1000], 1000, &device)?;
    x.set(&x.exp()?)?;
    x.eval()?;
    assert_eq!(device.counters().live_bytes, 4000);
    Ok(())
}

#[test]
fn a_following_cast_reads_and_writes_the_stored_value() -> Result<()> {
    let stored = Var::new(1f32 + 1. / 1024., CPU)?;
    let half = stored.as_dtype(DType::BF16)?;
    assert_eq!((half.dtype(), values(&half)), (DType::BF16, vec![1.]));
    let grads = (&half * &half)?.backward()?;
    assert_eq!(
        (grads.get(&stored).unwrap().dtype(), gradient(&grads, &half)),
        (DType::F32, vec![2.])
    );

    Var::from_tensor(&half)?.set(&(&half * 4.)?)?;
    assert_eq!((stored.to_scalar::<f32>()?, values(&half)), (4., vec![4.]));
    Ok(())
}

#[test]
fn integers_have_no_gradient() -> Result<()> {
    let (count, x) = (Var::new(3i64, CPU)?, Var::new(2f32, CPU)?);
    assert!(!count.track_op() && !count.to_dtype(DType::F32)?.track_op());
    let grads = x.mul(&count.to_dtype(DType::F32)?)?.backward()?;
    assert_eq!((grads.get_ids().count(), gradient(&grads, &x)), (1, vec![3.]));
    assert_eq!(count.backward()?.get_ids().count(), 0);
    Ok(())
}
