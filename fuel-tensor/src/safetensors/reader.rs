//! A file from which entries are copied one at a time.

use std::{
    collections::HashMap,
    fs::File,
    io::{self, Seek, SeekFrom},
    path::Path,
};

use super::Header;
use crate::{Device, Result, Tensor, lazy::Call};

/// An open file. Its errors leave it to the caller to name the file.
pub(crate) struct Reader {
    file: File,
    header: Header,
}

impl Reader {
    pub fn open(path: &Path) -> Result<Self> {
        let (file, len) = open(path)?;
        Ok(Self { header: Header::read(&file, len)?, file })
    }

    pub fn names(&self) -> Vec<String> {
        self.header.names_in_file_order()
    }

    /// What the header's notes have under `key`.
    pub fn note(&self, key: &str) -> Option<&str> {
        self.header.note(key)
    }

    pub fn load(&self, call: Call, name: &str, device: &Device) -> Result<Tensor> {
        let entry = self.header.entry(name)?;
        (&self.file).seek(SeekFrom::Start(entry.bytes.start as u64))?;
        entry.copy_from(call, &self.file, device)
    }
}

impl Call {
    /// Every tensor in a file.
    pub(super) fn load(self, path: &Path, device: &Device) -> Result<HashMap<String, Tensor>> {
        let tensors = Reader::open(path).and_then(|file| {
            let load = |name: String| file.load(self, &name, device).map(|tensor| (name, tensor));
            file.names().into_iter().map(load).collect()
        });
        self.check(tensors.map_err(|error| error.with_path(path)))
    }
}

/// The file and its length.
pub(crate) fn open(path: &Path) -> Result<(File, u64)> {
    let file = File::open(path)?;
    let metadata = file.metadata()?;
    if metadata.is_dir() {
        return Err(io::Error::from(io::ErrorKind::IsADirectory).into());
    }
    Ok((file, metadata.len()))
}
