//! Weights in several files, with an index.

use std::{
    collections::HashMap,
    fs,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
};

use fuel_tensor::safetensors::{self, load_sharded, save_sharded, shard_paths};
use fuel_tensor::{Device, Error, Result, Tensor};
use tempfile::tempdir;

use crate::hooked::{Event, assert_says, hooked_cpu};
use crate::{CPU, assert_same, fixture, names_in};

const INDEX: &str = "model.safetensors.index.json";

/// Tensors of 40, 40, 200 and 8 bytes.
fn weights(value: f32, device: &Device) -> Result<HashMap<&'static str, Tensor>> {
    let sizes = [("a", 10), ("b", 10), ("c", 50), ("d", 2)];
    sizes.into_iter().map(|(name, len)| Ok((name, Tensor::full(value, len, device)?))).collect()
}

#[test]
fn shards_from_transformers_load() -> Result<()> {
    let index = fixture("sharded").join(INDEX);
    assert!(shard_paths(&index)?.len() > 1);
    assert!(shard_paths(&index)?.iter().all(|shard| shard.is_file()));
    let whole = safetensors::load(fixture("unsharded.safetensors"), CPU)?;
    assert_same(&load_sharded(&index, CPU)?, &whole);
    Ok(())
}

#[test]
fn shards_keep_to_their_size_and_replace_the_old_ones() -> Result<()> {
    let folder = tempdir()?;
    let index = folder.path().join(INDEX);
    save_sharded(&weights(1., CPU)?, &index, 80)?;
    let json: serde_json::Value = serde_json::from_slice(&fs::read(&index)?).unwrap();
    let shard = |number| format!("model-0000{number}-of-00003.safetensors");
    let places = serde_json::json!({"a": shard(1), "b": shard(1), "c": shard(2), "d": shard(3)});
    assert_eq!(json, serde_json::json!({"metadata": {"total_size": 288}, "weight_map": places}));

    for (value, max_bytes, shards) in [(2., 80, 3), (3., 80, 3), (4., 0, 4), (5., 1000, 1)] {
        save_sharded(&weights(value, CPU)?, &index, max_bytes)?;
        assert_same(&load_sharded(&index, CPU)?, &weights(value, CPU)?);
        assert_eq!(names_in(folder.path()).len(), shards + 1);
    }
    Ok(())
}

#[test]
fn the_old_set_is_whole_until_the_new_one_is() -> Result<()> {
    let folder = tempdir()?;
    let index = folder.path().join(INDEX);
    save_sharded(&weights(1., CPU)?, &index, 80)?;
    let (before, watched, downloads) =
        (names_in(folder.path()), index.clone(), AtomicUsize::new(0));
    let device = hooked_cpu(move |event| {
        assert_same(&load_sharded(&watched, CPU)?, &weights(1., CPU)?);
        let is_last = event == Event::Download && downloads.fetch_add(1, Relaxed) == 3;
        if is_last { Err(Error::Device("the device is lost".into())) } else { Ok(()) }
    });
    assert_says(save_sharded(&weights(2., &device)?, &index, 80), &["the device is lost"]);
    assert_eq!(names_in(folder.path()), before);
    assert_same(&load_sharded(&index, CPU)?, &weights(1., CPU)?);
    Ok(())
}

#[test]
fn a_bad_index_is_explained() -> Result<()> {
    let folder = tempdir()?;
    let index = folder.path().join(INDEX);
    safetensors::save(&weights(1., CPU)?, folder.path().join("one.safetensors"))?;
    for (json, causes) in [
        (r#"{"weight_map": {"a": "two.safetensors"}}"#, ["two.safetensors", "os error"]),
        (r#"{"weight_map": {"z": "one.safetensors"}}"#, ["one.safetensors", "lacks `z`"]),
        (r#"{"weight_map": {"a": "../one.safetensors"}}"#, [INDEX, "own folder"]),
        (r#"{"hidden_size": 4}"#, [INDEX, "not an index"]),
        (r#"{"weight_map": {"a": "#, [INDEX, "EOF"]),
    ] {
        fs::write(&index, json)?;
        assert_says(load_sharded(&index, CPU), &causes);
    }
    assert_says(save_sharded(&weights(1., CPU)?, folder.path(), 80), &["must end in"]);
    Ok(())
}
