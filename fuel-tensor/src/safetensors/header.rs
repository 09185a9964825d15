//! The index at the start of a file.

use std::{io::Read, ops::Range};

use fuel_core::backend::HostData;
use safetensors::tensor::{Dtype, Metadata, TensorView};

use crate::{Error, Result, bail, near_matches::missing_tensor};

/// The bytes that give the header's length.
const PREFIX: u64 = 8;

/// The format's own limit.
const MAX_HEADER: u64 = 100_000_000;

/// A header that has been checked against the length of its file.
pub(super) struct Header {
    metadata: Metadata,
    data_start: usize,
}

/// What a header says of one tensor.
pub(super) struct Entry<'a> {
    pub name: &'a str,
    pub dtype: Dtype,
    pub shape: &'a [usize],
    /// Counted from the start of the file.
    pub bytes: Range<usize>,
}

pub(crate) fn expect_len(file_len: u64, needed: u64) -> Result<()> {
    if file_len < needed {
        bail!("the file is truncated: it has {file_len} bytes and needs {needed}");
    }
    Ok(())
}

impl Header {
    /// Reads up to the first tensor's data. The format's crate would need the whole file in memory
    /// for this, and could not tell a truncated file from any other bad one.
    pub fn read(mut file: impl Read, file_len: u64) -> Result<Self> {
        expect_len(file_len, PREFIX)?;
        let mut prefix = [0; PREFIX as usize];
        file.read_exact(&mut prefix)?;
        let header_len = u64::from_le_bytes(prefix);
        match &prefix {
            b"version " => bail!("this is a Git LFS pointer: run `git lfs pull` to get the data"),
            _ if header_len > MAX_HEADER => bail!("this is not a safetensors file"),
            _ => expect_len(file_len, PREFIX + header_len)?,
        }
        let mut json = HostData::zeroed_vec::<u8>(header_len as usize)?;
        file.read_exact(&mut json)?;
        let metadata: Metadata = serde_json::from_slice(&json)
            .map_err(|error| Error::wrap(error).context("the safetensors header is invalid"))?;
        let data_start = PREFIX + header_len;
        let end = data_start.saturating_add(metadata.data_len() as u64);
        expect_len(file_len, end)?;
        if file_len > end {
            bail!("the file has {} bytes after its last tensor", file_len - end);
        }
        Ok(Self { metadata, data_start: data_start as usize })
    }

    pub fn names_in_file_order(&self) -> Vec<String> {
        self.metadata.offset_keys()
    }

    pub fn note(&self, key: &str) -> Option<&str> {
        self.metadata.metadata().as_ref()?.get(key).map(String::as_str)
    }

    pub fn contains(&self, name: &str) -> bool {
        self.metadata.info(name).is_some()
    }

    pub fn entry<'a>(&'a self, name: &'a str) -> Result<Entry<'a>> {
        let info = self.metadata.info(name);
        let info = info.ok_or_else(|| missing_tensor(name, self.names_in_file_order()))?;
        let (start, end) = info.data_offsets;
        let bytes = self.data_start + start..self.data_start + end;
        Ok(Entry { name, dtype: info.dtype, shape: &info.shape, bytes })
    }

    /// The entry `name` of `file`, whose header this is.
    pub fn view<'a>(&self, file: &'a [u8], name: &str) -> Result<TensorView<'a>> {
        let entry = self.entry(name)?;
        TensorView::new(entry.dtype, entry.shape.to_vec(), &file[entry.bytes]).map_err(Error::wrap)
    }

    /// Every entry of `file`, whose header this is.
    pub fn views<'a>(&self, file: &'a [u8]) -> impl Iterator<Item = (String, TensorView<'a>)> {
        // Reading the header checked all that making a view does.
        let named = |name: String| self.view(file, &name).ok().map(|view| (name, view));
        self.names_in_file_order().into_iter().filter_map(named)
    }
}
