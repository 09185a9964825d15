//! Weights in several files, listed by an index such as `model.safetensors.index.json`.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    fs,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

use crate::{Context, Device, Error, Result, Tensor, atomic_file, bail, lazy::Call};

#[derive(Default, Serialize, Deserialize)]
struct Index {
    #[serde(skip_deserializing)]
    metadata: BTreeMap<&'static str, usize>,
    /// The shard that each tensor is in.
    weight_map: BTreeMap<String, String>,
}

impl Index {
    fn read(path: &Path) -> Result<Self> {
        let read = || {
            let index: Self = serde_json::from_slice(&fs::read(path)?)
                .context("this is not an index of safetensors shards")?;
            let is_beside = |shard: &&str| Path::new(shard).file_name() == Some(shard.as_ref());
            if let Some(shard) = index.shards().into_iter().find(|shard| !is_beside(shard)) {
                bail!("the shard `{shard}` is not a file in the index's own folder");
            }
            Ok(index)
        };
        read().map_err(|error: Error| error.with_path(path))
    }

    fn shards(&self) -> BTreeSet<&str> {
        self.weight_map.values().map(String::as_str).collect()
    }
}

/// The files that `index` lists, for [`MmapedSafetensors::multi`](super::MmapedSafetensors::multi)
/// and the like.
#[track_caller]
pub fn shard_paths<P: AsRef<Path>>(index: P) -> Result<Vec<PathBuf>> {
    let path = index.as_ref();
    let index = Call::to("shard_paths").check(Index::read(path))?;
    Ok(index.shards().into_iter().map(|shard| path.with_file_name(shard)).collect())
}

/// Every tensor that `index` lists, by name.
#[track_caller]
pub fn load_sharded<P: AsRef<Path>>(index: P, device: &Device) -> Result<HashMap<String, Tensor>> {
    let (call, path) = (Call::to("load_sharded"), index.as_ref());
    let index = call.check(Index::read(path))?;
    let mut tensors = HashMap::new();
    for shard in index.shards() {
        let file = path.with_file_name(shard);
        let mut contents = call.load(&file, device)?;
        for (name, _) in index.weight_map.iter().filter(|(_, listed)| *listed == shard) {
            let Some(entry) = contents.remove_entry(name) else {
                let problem = format!("it lacks `{name}`, which {} puts there", path.display());
                return call.refuse(Error::Msg(problem).with_path(file));
            };
            tensors.extend([entry]);
        }
    }
    Ok(tensors)
}

/// Computes `tensors`, and writes them as transformers does: `index`, which it knows as
/// `model.safetensors.index.json`, and beside that shards of at most `max_shard_bytes` of data. A
/// larger tensor gets a shard of its own.
///
/// The set is replaced whole or not at all. New shards get names that the old index does not list,
/// and its shards are deleted once the new index is in its place.
#[track_caller]
pub fn save_sharded<K: AsRef<str>, P: AsRef<Path>>(
    tensors: &HashMap<K, Tensor>,
    index: P,
    max_shard_bytes: usize,
) -> Result<()> {
    let (call, path) = (Call::to("save_sharded"), index.as_ref());
    let file_name = path.file_name().and_then(|name| name.to_str());
    let Some(stem) = file_name.and_then(|name| name.strip_suffix(".safetensors.index.json")) else {
        let problem = "an index's name must end in .safetensors.index.json";
        return call.refuse(Error::Argument(problem.into()).with_path(path));
    };
    let tensors: BTreeMap<&str, _> = tensors.iter().map(|(name, t)| (name.as_ref(), t)).collect();
    crate::eval(&tensors.values().copied().collect::<Vec<_>>())?;
    let shards = split(&tensors, max_shard_bytes);

    let old = Index::read(path).unwrap_or_default();
    let (old, count) = (old.shards(), shards.len());
    let mut written = scopeguard::guard(Vec::new(), |names| remove_beside(path, names));
    let mut new = Index::default();
    for (number, shard) in (1..).zip(shards) {
        let mut name = format!("{stem}-{number:05}-of-{count:05}.safetensors");
        while old.contains(name.as_str()) {
            name.insert_str(stem.len(), "-new");
        }
        call.save(shard.iter().copied(), Some(("format", "pt")), &path.with_file_name(&name))?;
        for (tensor_name, tensor) in shard {
            new.weight_map.insert(tensor_name.to_owned(), name.clone());
            *new.metadata.entry("total_size").or_default() += tensor.byte_count();
        }
        written.push(name);
    }
    call.check(atomic_file::write(path, |file| {
        serde_json::to_writer_pretty(file, &new).map_err(|error| Error::Io(error.into()))
    }))?;
    written.clear();
    remove_beside(path, old);
    Ok(())
}

fn split<'a>(
    tensors: &BTreeMap<&'a str, &'a Tensor>,
    max_bytes: usize,
) -> Vec<Vec<(&'a str, &'a Tensor)>> {
    let (mut shards, mut bytes) = (Vec::<Vec<_>>::new(), 0usize);
    for (&name, &tensor) in tensors {
        bytes = bytes.saturating_add(tensor.byte_count());
        match shards.last_mut().filter(|_| bytes <= max_bytes) {
            Some(shard) => shard.push((name, tensor)),
            None => {
                shards.push(vec![(name, tensor)]);
                bytes = tensor.byte_count();
            }
        }
    }
    shards
}

/// A shard that cannot be deleted costs only space, as no index lists it.
fn remove_beside(index: &Path, shards: impl IntoIterator<Item: AsRef<str>>) {
    for shard in shards.into_iter().filter(|shard| shard.as_ref().ends_with(".safetensors")) {
        if let Err(error) = fs::remove_file(index.with_file_name(shard.as_ref())) {
            tracing::warn!(%error, shard = shard.as_ref(), "cannot delete an unused shard");
        }
    }
}
