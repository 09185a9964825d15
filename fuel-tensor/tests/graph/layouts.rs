//! Large transposed arrays are worked on in the order of their memory, which no value may show.

use fuel_tensor::{D, DType, Device, Result, Tensor, Var, nn::ops::softmax};

use crate::test_device;

/// Small integers, whose sums are exact in any order.
fn integers(shape: &[usize]) -> Result<Tensor> {
    Tensor::randint(-3, 4, shape, &test_device())?.to_dtype(DType::F32)
}

fn values(tensor: &Tensor) -> Result<(Vec<usize>, Vec<f32>)> {
    Ok((tensor.dims().to_vec(), tensor.to_dtype(DType::F32)?.flatten_all()?.to_vec1()?))
}

type Op = fn(&Tensor) -> Result<Tensor>;

const OPS: [(&str, Op); 14] = [
    ("a chain", |x| (x.sqr()? - x)?.to_dtype(DType::BF16)?.relu()),
    ("with a row", |x| x * x.get_on_dim(D::Minus2, 0)?.unsqueeze(D::Minus2)?),
    ("with a row-major twin", |x| x.gt(0)?.where_cond(x, &x.copy()?.neg()?)),
    ("with more axes", |x| x + x.broadcast_left(2)?),
    ("a sum along each axis", |x| x.sum_keepdim(0)? + x.sum_keepdim(D::Minus1)?),
    ("a sum over two axes", |x| x.sum((0, x.rank() - 1))),
    ("the sum of all", |x| x.sum_all()),
    ("a maximum", |x| x.max(1)),
    ("the first maximum", |x| x.argmax(D::Minus1)),
    ("the first minimum of all", |x| x.flatten_all()?.argmin(0)),
    ("a softmax of few terms", |x| softmax(&(x * 1000.)?, D::Minus1)),
    ("a flip", |x| x.flip(&[0, x.rank() - 1])),
    ("a lookup", |x| x.index_select(&Tensor::new([2u32, 0, 2], x.device())?, 1)),
    ("a gather", |x| x.gather(&x.abs()?.to_dtype(DType::U32)?, D::Minus1)),
];

#[test]
fn transposed_arrays_give_the_values_of_their_copies() -> Result<()> {
    let views = [
        integers(&[90, 70])?.t()?,
        integers(&[95, 80])?.narrow(1, 3, 70)?.t()?,
        integers(&[5, 31, 40])?.permute((2, 0, 1))?,
        integers(&[5, 31, 1, 40])?.permute((1, 3, 2, 0))?.squeeze(2)?,
        integers(&[4, 6, 9, 33])?.to_dtype(DType::BF16)?.to_dtype(DType::F32)?.transpose(1, 3)?,
    ];
    for (view, (name, op)) in views.iter().flat_map(|view| OPS.map(|op| (view, op))) {
        assert!(values(&op(view)?)? == values(&op(&view.copy()?)?)?, "{name} of {view:?}");
    }
    Ok(())
}

#[test]
fn so_do_their_gradients() -> Result<()> {
    let stored = Var::from_tensor(&integers(&[90, 70])?)?;
    let gradient = |x: Tensor| {
        let loss = (x.relu()?.sum_keepdim(1)? * x.flip(&[0])?)?.sum_all()?;
        values(loss.backward()?.get(&stored).unwrap())
    };
    assert!(gradient(stored.t()?)? == gradient(stored.t()?.copy()?)?);
    Ok(())
}

#[test]
fn spare_room_in_a_cat_changes_no_bits() -> Result<()> {
    let part = |len| crate::sample((2, len, 512), &Device::Cpu);
    let results = |is_stored: bool| -> Result<_> {
        let earlier = Tensor::cat(&[part(3)?, part(4)?], 1)?;
        if is_stored {
            earlier.eval()?;
        }
        let all = Tensor::cat(&[earlier, part(1)?], 1)?;
        let sums = all.permute((2, 0, 1))?.reshape((512, 16))?.sum(1)?;
        let product = all.matmul(&crate::sample((512, 64), &Device::Cpu)?)?;
        Ok([values(&sums)?, values(&product)?])
    };
    assert!(results(true)? == results(false)?);
    Ok(())
}
