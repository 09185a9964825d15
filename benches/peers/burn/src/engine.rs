//! What `worker.rs` needs of an engine, from burn.

use anyhow::{Result, anyhow};
pub use burn::tensor::Device;
use burn::tensor::{DeviceKind, Int};

/// The version that `Cargo.toml` pins.
pub const VERSION: &str = "0.22.1";

pub type Floats<const RANK: usize> = burn::Tensor<RANK>;
pub type Ints<const RANK: usize> = burn::Tensor<RANK, Int>;

/// A tensor of any of the ranks and kinds that the workloads use, as burn's types fix both.
#[derive(Clone)]
pub enum Tensor {
    Vector(Floats<1>),
    Matrix(Floats<2>),
    Batch(Floats<3>),
    Ids(Ints<2>),
}

/// The best adapter, which is Fuel's `wgpu:0` where there is only one.
pub fn device() -> Device {
    Device::wgpu(DeviceKind::DefaultDevice)
}

/// Returns once all that has been asked for is computed.
pub fn finish(_: &Tensor) -> Result<()> {
    device().sync().map_err(|error| anyhow!("{error:?}"))
}

pub mod safetensors {
    use std::{collections::HashMap, fs, path::Path};

    use ::safetensors::{Dtype, SafeTensors, tensor::TensorView};
    use anyhow::{Result, bail};
    use burn::tensor::{DType, TensorData};

    use super::{Device, Floats, Ints, Tensor};

    pub fn load(path: impl AsRef<Path>, device: &Device) -> Result<HashMap<String, Tensor>> {
        load_buffer(&fs::read(path)?, device)
    }

    pub fn load_buffer(file: &[u8], device: &Device) -> Result<HashMap<String, Tensor>> {
        let upload = |(name, view): (String, TensorView)| {
            let data =
                |dtype| TensorData::from_bytes_vec(view.data().to_vec(), view.shape(), dtype);
            let tensor = match (view.dtype(), view.shape().len()) {
                (Dtype::F32, 1) => Tensor::Vector(Floats::from_data(data(DType::F32), device)),
                (Dtype::F32, 2) => Tensor::Matrix(Floats::from_data(data(DType::F32), device)),
                (Dtype::I64, 2) => {
                    Tensor::Ids(Ints::from_data(data(DType::I64).convert::<i32>(), device))
                }
                (dtype, rank) => bail!("{name} is {dtype:?} of rank {rank}"),
            };
            Ok((name, tensor))
        };
        SafeTensors::deserialize(file)?.tensors().into_iter().map(upload).collect()
    }

    pub fn save(tensors: &HashMap<String, Tensor>, path: impl AsRef<Path>) -> Result<()> {
        let download = |tensor: Tensor| match tensor {
            Tensor::Vector(it) => it.into_data(),
            Tensor::Matrix(it) => it.into_data(),
            Tensor::Batch(it) => it.into_data(),
            Tensor::Ids(it) => it.float().into_data(),
        };
        let data: Vec<_> = tensors.iter().map(|(name, it)| (name, download(it.clone()))).collect();
        let mut views = Vec::new();
        for (name, data) in &data {
            views.push((
                *name,
                TensorView::new(Dtype::F32, data.shape().to_vec(), data.as_bytes())?,
            ));
        }
        Ok(::safetensors::serialize_to_file(views, None, path.as_ref())?)
    }
}
