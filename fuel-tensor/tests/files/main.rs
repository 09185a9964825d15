//! Files as `fixtures/write_files.py` has other programs write them, damaged ones, and Fuel's own.

#[path = "../common/hooked.rs"]
mod hooked;
mod npy;
mod replacing;
mod safetensors;
mod shards;

use std::{
    collections::HashMap,
    fs,
    path::{Path, PathBuf},
};

use fuel_tensor::{DType, Device, Result, Tensor};

const CPU: &Device = &Device::Cpu;

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/files/fixtures").join(name)
}

/// The script's sample of each of NumPy's dtypes, as it should load.
fn samples() -> Result<HashMap<&'static str, Tensor>> {
    let integers = |least: i64, most: i64, dtype| {
        Tensor::new([[0, 1, 2], [100, least, most]], CPU)?.to_dtype(dtype)
    };
    let floats = Tensor::new([[0., 1., -2.5], [0.375, f64::NEG_INFINITY, 96.]], CPU)?;
    Ok(HashMap::from([
        ("bool", Tensor::new([[true, false, false], [true, true, false]], CPU)?),
        ("uint8", integers(0, 255, DType::U8)?),
        ("int8", integers(-128, 127, DType::I32)?),
        ("uint16", integers(0, 65_535, DType::U32)?),
        ("int16", integers(-32_768, 32_767, DType::I32)?),
        ("uint32", integers(0, u32::MAX.into(), DType::U32)?),
        ("int32", integers(i32::MIN.into(), i32::MAX.into(), DType::I32)?),
        ("uint64", integers(0, i64::MAX, DType::I64)?),
        ("int64", integers(i64::MIN, i64::MAX, DType::I64)?),
        ("float16", floats.to_dtype(DType::F16)?),
        ("float32", floats.to_dtype(DType::F32)?),
        ("float64", floats),
    ]))
}

/// Tensors that are not simply stored: views, a constant, pending work, and odd shapes.
fn unstored() -> Result<HashMap<&'static str, Tensor>> {
    let x = Tensor::arange(0f32, 12., CPU)?.reshape((3, 4))?;
    Ok(HashMap::from([
        ("transposed", x.t()?),
        ("narrowed", x.narrow(0, 1, 2)?),
        ("broadcast", x.broadcast_left(2)?),
        ("widened", x.to_dtype(DType::BF16)?.to_dtype(DType::F32)?),
        ("constant", Tensor::full(7u8, 3, CPU)?),
        ("scalar", x.sum_all()?),
        ("empty", x.narrow(1, 0, 0)?),
        ("näme/with \"quotes\"", x.exp()?),
    ]))
}

/// Shape, dtype and exact values, as text that is equal for equal tensors.
fn contents(tensor: &Tensor) -> String {
    let flat = tensor.flatten_all().unwrap();
    let values = match tensor.dtype().is_float() {
        true => format!("{:?}", flat.to_dtype(DType::F64).unwrap().to_vec1::<f64>().unwrap()),
        false => format!("{:?}", flat.to_dtype(DType::I64).unwrap().to_vec1::<i64>().unwrap()),
    };
    format!("{} {} {values}", tensor.shape(), tensor.dtype())
}

#[track_caller]
fn assert_same(found: &HashMap<String, Tensor>, expected: &HashMap<impl AsRef<str>, Tensor>) {
    assert_eq!(found.len(), expected.len());
    for (name, tensor) in expected {
        assert_eq!(contents(&found[name.as_ref()]), contents(tensor), "{}", name.as_ref());
    }
}

fn names_in(folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(folder).unwrap();
    let mut names: Vec<_> = entries.map(|e| e.unwrap().file_name().display().to_string()).collect();
    names.sort();
    names
}
