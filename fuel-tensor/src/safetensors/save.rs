//! Writing a file.

use std::{collections::HashMap, fmt::Display, io::Write, path::Path};

use safetensors::tensor::{Metadata, TensorInfo};

use super::decode::stored_dtype;
use crate::{Error, Result, Tensor, atomic_file, lazy::Call};

/// The header's entry for notes, which no tensor can have as its name.
const NOTES: &str = "__metadata__";

/// Computes `tensors` and writes them to a file, by name.
///
/// The file is replaced whole or not at all, and tensors mapped from the old one keep their values.
/// The host holds a copy of one tensor at a time.
#[track_caller]
pub fn save<K: AsRef<str> + Ord + Display, P: AsRef<Path>>(
    tensors: &HashMap<K, Tensor>,
    filename: P,
) -> Result<()> {
    let tensors = tensors.iter().map(|(name, tensor)| (name.as_ref(), tensor));
    Call::to("safetensors::save").save(tensors, None, filename.as_ref())
}

impl Tensor {
    /// Writes a safetensors file that has only this tensor, as `name`. See [`save`].
    #[track_caller]
    pub fn save_safetensors<P: AsRef<Path>>(&self, name: &str, filename: P) -> Result<()> {
        Call::to("save_safetensors").save([(name, self)], None, filename.as_ref())
    }

    pub(super) fn byte_count(&self) -> usize {
        self.elem_count() * self.dtype().size_in_bytes()
    }
}

impl Call {
    /// Writes `tensors`, and `note` as a key and a value. Equal arguments give equal bytes, which a
    /// second note would spoil: the format's crate keeps them in a hash map.
    pub(crate) fn save<'a>(
        self,
        tensors: impl IntoIterator<Item = (&'a str, &'a Tensor)>,
        note: Option<(&str, &str)>,
        path: &Path,
    ) -> Result<()> {
        // A `Var` may be set meanwhile.
        let mut tensors: Vec<_> = tensors.into_iter().map(|(name, t)| (name, t.detach())).collect();
        // With the widest elements first, every entry is aligned.
        tensors.sort_by_key(|(name, t)| (std::cmp::Reverse(t.dtype().size_in_bytes()), *name));
        let header = self.check(header(&tensors, note).map_err(|error| error.with_path(path)))?;
        crate::eval(&tensors.iter().map(|(_, tensor)| tensor).collect::<Vec<_>>())?;
        self.check(atomic_file::write(path, |file| {
            file.write_all(&(header.len() as u64).to_le_bytes())?;
            file.write_all(&header)?;
            tensors.iter().try_for_each(|(_, tensor)| Ok(file.write_all(&self.download(tensor)?)?))
        }))
    }
}

fn header(tensors: &[(&str, Tensor)], note: Option<(&str, &str)>) -> Result<Vec<u8>> {
    if tensors.iter().any(|(name, _)| *name == NOTES) {
        return Err(Error::Argument(format!("the format reserves the name `{NOTES}`")));
    }
    let mut end = 0usize;
    let entries = tensors.iter().map(|(name, tensor)| {
        let start = end;
        end = end.saturating_add(tensor.byte_count());
        let (dtype, shape) = (stored_dtype(tensor.dtype()), tensor.dims().to_vec());
        (name.to_string(), TensorInfo { dtype, shape, data_offsets: (start, end) })
    });
    let notes = note.map(|(key, value)| [(key.to_owned(), value.to_owned())].into());
    let metadata = Metadata::new(notes, entries.collect()).map_err(Error::wrap)?;
    let mut json = serde_json::to_vec(&metadata).map_err(Error::wrap)?;
    json.resize(json.len().next_multiple_of(size_of::<u64>()), b' ');
    Ok(json)
}
