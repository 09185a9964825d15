//! Single safetensors files, through every loader.

#![expect(unsafe_code, reason = "mapped files")]

use std::{collections::HashMap, fs, path::Path};

use fuel_tensor::nn::var_builder::{Shard, ShardedSafeTensors};
use fuel_tensor::safetensors::{self, BufferedSafetensors, Load, MmapedSafetensors};
use fuel_tensor::{DType, Result, Tensor, nn::VarBuilder};
use tempfile::{NamedTempFile, tempdir};

use crate::{CPU, assert_same, contents, fixture, hooked::assert_says, samples, unstored};

pub fn mapped(path: &Path) -> Result<MmapedSafetensors> {
    // SAFETY: the tests write to no file while it is mapped.
    unsafe { MmapedSafetensors::new(path) }
}

/// What each loader gives for the entry `name`.
fn by_every_loader(path: &Path, name: &str) -> Result<[Tensor; 5]> {
    let (bytes, map) = (fs::read(path)?, mapped(path)?);
    Ok([
        safetensors::load(path, CPU)?[name].clone(),
        safetensors::load_buffer(&bytes, CPU)?[name].clone(),
        BufferedSafetensors::new(bytes)?.load(name, CPU)?,
        map.load(name, CPU)?,
        map.get(name)?.load(CPU)?,
    ])
}

fn bytes_of(header: &str, data: &[u8]) -> Vec<u8> {
    [&(header.len() as u64).to_le_bytes()[..], header.as_bytes(), data].concat()
}

#[test]
fn every_dtype_from_pytorch_loads_exactly() -> Result<()> {
    let (path, mut expected) = (fixture("dtypes.safetensors"), samples()?);
    let file = mapped(&path)?;
    expected.extend([
        ("bfloat16", expected["float32"].to_dtype(DType::BF16)?),
        ("scalar", Tensor::new(2.5f32, CPU)?),
        ("empty", Tensor::zeros((0, 3), DType::F32, CPU)?),
        ("float8_e4m3fn", file.load("float8_e4m3fn.widened", CPU)?),
        ("float8_e5m2", file.load("float8_e5m2.widened", CPU)?),
    ]);
    for (name, expected) in expected {
        for found in by_every_loader(&path, name)? {
            assert_eq!(contents(&found), contents(&expected), "{name}");
        }
    }
    Ok(())
}

#[test]
fn floats_at_any_offset_are_exact() -> Result<()> {
    let values: Vec<f32> = (0..67).map(|index| index as f32 * 0.123_456_79).collect();
    let data: Vec<u8> = values.iter().flat_map(|value| value.to_le_bytes()).collect();
    for padding in 0..4 {
        let header = r#"{"x":{"dtype":"F32","shape":[67],"data_offsets":[0,268]}}"#;
        let file = NamedTempFile::new()?;
        fs::write(&file, bytes_of(&(header.to_owned() + &" ".repeat(padding)), &data))?;
        for x in by_every_loader(file.path(), "x")? {
            assert_eq!(x.to_vec1::<f32>()?, values);
            assert_eq!(x.abs()?.to_vec1::<f32>()?, values);
        }
    }
    Ok(())
}

#[test]
fn an_unreadable_entry_is_named_and_leaves_the_others() -> Result<()> {
    let path = fixture("unreadable.safetensors");
    let file = mapped(&path)?;
    assert_says(file.load("complex", CPU), &["unreadable.safetensors", "`complex`", "C64"]);
    assert_says(file.load("huge", CPU), &["`huge`", "9223372036854775808 does not fit"]);
    assert_says(safetensors::load(&path, CPU), &["unreadable.safetensors", "tensor `"]);
    assert_eq!(file.load("fine", CPU)?.to_vec1::<f32>()?, [1., 1.]);
    Ok(())
}

#[test]
fn a_missing_key_comes_with_near_matches() -> Result<()> {
    let path = fixture("unsharded.safetensors");
    let expected = ["no tensor `h.0.ln1.weight`", "nearest: `h.0.ln_1.weight`"];
    assert_says(mapped(&path)?.load("h.0.ln1.weight", CPU), &expected);
    let weights = VarBuilder::from_buffered_safetensors(fs::read(path)?, DType::F32, CPU)?;
    assert_says(weights.pp("h.0.ln1").get(4, "weight"), &expected);
    assert_says(weights.pp("model").get(4, "ln_f.bias"), &["nearest: `ln_f.bias`"]);
    assert_says(weights.get(5, "ln_f.bias"), &["has shape [4], not [5]"]);
    Ok(())
}

#[test]
fn a_file_cut_anywhere_is_called_truncated() -> Result<()> {
    let (bytes, folder) = (fs::read(fixture("unreadable.safetensors"))?, tempdir()?);
    let path = folder.path().join("cut.safetensors");
    for len in 0..bytes.len() {
        fs::write(&path, &bytes[..len])?;
        assert_says(safetensors::load(&path, CPU), &["cut.safetensors", "truncated"]);
        assert_says(mapped(&path), &["cut.safetensors", "truncated"]);
    }
    Ok(())
}

#[test]
fn an_inconsistent_file_is_named_with_the_cause() -> Result<()> {
    let entry = |dtype: &str, shape: &str, offsets: &str| {
        let header =
            format!(r#"{{"x":{{"dtype":"{dtype}","shape":{shape},"data_offsets":{offsets}}}}}"#);
        bytes_of(&header, &[0; 4])
    };
    let folder = tempdir()?;
    let path = folder.path().join("bad.safetensors");
    for (bytes, cause) in [
        (entry("F32", "[2]", "[0,4]"), "invalid shape"),
        (entry("U8", "[2]", "[2,4]"), "invalid offset"),
        (entry("U8", "[2]", "[0,2]"), "2 bytes after its last tensor"),
        (entry("F33", "[1]", "[0,4]"), "F33"),
        (entry("F32", "[-1]", "[0,4]"), "header is invalid"),
        (entry("F32", "[4294967296,4294967296]", "[0,4]"), "overflow"),
        (entry("U8", "[1000000000000]", "[0,1000000000000]"), "truncated"),
        (bytes_of("{\"x\":", &[]), "header is invalid"),
        (b"version https://git-lfs.github.com/spec/v1".to_vec(), "git lfs pull"),
        (b"<!DOCTYPE html><html></html>".to_vec(), "not a safetensors file"),
    ] {
        fs::write(&path, bytes)?;
        assert_says(safetensors::load(&path, CPU), &["bad.safetensors", cause]);
        assert_says(mapped(&path), &["bad.safetensors", cause]);
    }
    assert_says(safetensors::load(folder.path(), CPU), &["is a directory"]);
    assert_says(safetensors::load(folder.path().join("absent"), CPU), &["absent"]);
    Ok(())
}

#[test]
fn what_is_saved_loads_the_same() -> Result<()> {
    let (mut tensors, file) = (samples()?, NamedTempFile::new()?);
    tensors.extend(unstored()?);
    tensors.insert("bfloat16", tensors["float32"].to_dtype(DType::BF16)?);
    safetensors::save(&tensors, &file)?;
    assert_same(&safetensors::load(&file, CPU)?, &tensors);
    for (name, view) in mapped(file.path())?.tensors() {
        assert_eq!(view.data().as_ptr().addr() % (view.dtype().bitsize() / 8), 0, "{name}");
    }

    tensors["transposed"].save_safetensors("only", &file)?;
    let only = HashMap::from([("only", tensors["transposed"].clone())]);
    assert_same(&safetensors::load(&file, CPU)?, &only);
    assert_says(only["only"].save_safetensors("__metadata__", &file), &["reserves"]);
    Ok(())
}

#[test]
fn saved_bytes_are_those_of_the_python_library() -> Result<()> {
    let (original, file) = (fixture("unsharded.safetensors"), NamedTempFile::new()?);
    safetensors::save(&safetensors::load(&original, CPU)?, &file)?;
    assert_eq!(fs::read(file)?, fs::read(original)?);
    Ok(())
}

#[test]
fn each_rank_gets_its_slice() -> Result<()> {
    let paths = [fixture("dtypes.safetensors")];
    // SAFETY: nothing writes to a fixture.
    let weights = unsafe { ShardedSafeTensors::var_builder(&paths, DType::F32, CPU) }?;
    let slice = |dim, rank, world_size| {
        weights.get_with_hints((2, 3), "uint8", Shard { dim, rank, world_size })
    };
    assert_eq!(slice(1, 2, 3)?.to_vec2::<f32>()?, [[2.], [255.]]);
    assert_eq!(weights.get((2, 3), "uint8")?.dims(), [2, 3]);
    for (rank, world_size) in [(0, 2), (3, 3), (0, 0)] {
        assert_says(slice(1, rank, world_size), &["has no slice"]);
    }
    Ok(())
}

#[test]
fn mapped_filters_at_an_odd_offset_serve_every_use() -> Result<()> {
    let filters = Tensor::randn(0f32, 1., (16, 16, 3, 3), CPU)?;
    let header = r#"{"w":{"dtype":"F32","shape":[16,16,3,3],"data_offsets":[0,9216]}}"#;
    let floats = filters.flatten_all()?.to_vec1::<f32>()?.into_iter().flat_map(f32::to_le_bytes);
    let (start, file) = ((header.len() as u64).to_le_bytes(), NamedTempFile::new()?);
    fs::write(&file, [&start, header.as_bytes(), &floats.collect::<Vec<_>>()].concat())?;
    assert!(header.len() % 2 == 1);

    let image = Tensor::randn(0f32, 1., (1, 16, 8, 8), CPU)?;
    let uses: [&dyn Fn(&Tensor) -> _; 6] = [
        &|w| image.conv2d(w, 1, 1, 1, 1),
        &|w| image.conv2d(&w.narrow(0, 3, 9)?, 0, 2, 1, 1),
        &|w| image.conv2d(&w.reshape((16, 1, 12, 12))?, 4, 1, 1, 16),
        &|w| w.conv2d(w, 1, 1, 1, 1)? + w,
        &|w| w.matmul(w),
        &|w| Ok(w.clone()),
    ];
    for compute in uses {
        let loaded = mapped(file.path())?.load("w", CPU)?;
        // Filters are packed at their second use, and stay so.
        for _ in 0..3 {
            assert_eq!(contents(&compute(&loaded)?), contents(&compute(&filters)?));
        }
    }
    Ok(())
}
