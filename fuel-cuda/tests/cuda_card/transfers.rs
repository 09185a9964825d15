//! Copies between CUDA devices. With one card, they are two backends on it.

use fuel_cuda::CudaOptions;
use fuel_tensor::{CudaDevice, DType, Device, Result, Tensor};

use crate::tensors::{distance, noise, open};

fn two_devices() -> Result<[Device; 2]> {
    let options = CudaOptions::default();
    Ok([open(0, &options)?.1, open(CudaDevice::count()? - 1, &options)?.1])
}

/// Each source's block is reused as soon as it has been sent, and nothing waits until the end.
#[test]
#[ignore = "needs a CUDA card"]
fn a_chain_of_transfers_keeps_its_order_and_skips_the_host() -> Result<()> {
    let (devices, start) = (two_devices()?, Tensor::arange(0f32, 1000., &Device::Cpu)?);
    let mut x = start.to_device(&devices[0])?;
    x.eval()?;
    let host_copies = || devices.each_ref().map(|device| device.counters().copies);
    let before = host_copies();
    for hop in 1..=20 {
        x = (x + hop as f64)?.to_device(&devices[hop % 2])?;
        x.eval()?;
        Tensor::rand(0f32, 1., 1000, &devices[1 - hop % 2])?.eval()?;
    }
    assert_eq!(host_copies(), before);
    assert_eq!(distance(&x, &(start + 210.)?)?, 0.);
    Ok(())
}

#[test]
#[ignore = "needs a CUDA card"]
fn views_arrive_as_they_read() -> Result<()> {
    let [from, to] = two_devices()?;
    let views: [fn(&Tensor) -> Result<Tensor>; 4] = [
        |x| x.narrow(0, 1, 3),
        |x| x.t(),
        |x| x.get(2)?.broadcast_as((3, 7)),
        |x| x.to_dtype(DType::F32),
    ];
    let stored = noise(1, &[5, 7], &from)?.to_dtype(DType::BF16)?;
    stored.eval()?;
    for view in views {
        let expected = view(&stored.to_device(&Device::Cpu)?)?;
        assert_eq!(distance(&view(&stored)?.to_device(&to)?, &expected)?, 0.);
    }
    Ok(())
}

#[test]
#[ignore = "needs a CUDA card"]
fn a_fault_follows_its_tensor_to_the_other_card() -> Result<()> {
    let [from, to] = two_devices()?;
    let picked = noise(1, &[3], &from)?.index_select(&Tensor::new([3u32], &from)?, 0)?;
    let error = picked.to_device(&to)?.sqr()?.to_vec1::<f32>().unwrap_err().to_string();
    assert!(error.starts_with("index_select: "), "{error}");
    Ok(())
}
