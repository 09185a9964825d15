//! Files mapped into memory.

#![expect(unsafe_code, reason = "another process can change a mapped file")]

use std::{
    ops::Range,
    path::{Path, PathBuf},
    sync::Arc,
};

use fuel_core::backend::HostData;
use memmap2::Mmap;
use safetensors::tensor::TensorView;

use super::Header;
use crate::{
    DType, Device, Result, Tensor,
    lazy::Call,
    near_matches::missing_tensor,
    nn::{
        VarBuilder,
        var_builder::{ShardedSafeTensors, ShardedVarBuilder},
    },
};

/// Files mapped into memory. On the CPU a tensor is read straight from its file, a page at a time.
pub struct MmapedSafetensors {
    files: Vec<MappedFile>,
}

struct MappedFile {
    path: PathBuf,
    header: Header,
    map: Arc<Mmap>,
}

/// One tensor's bytes, which keep their file mapped.
#[derive(Clone)]
struct Region {
    map: Arc<Mmap>,
    bytes: Range<usize>,
}

impl Region {
    fn page_out(&self) {
        // SAFETY: the mapping is shared and only read, so its pages come back from the file as
        // they were. It is only a hint, so a refusal does no harm.
        #[cfg(target_os = "linux")]
        let _ = unsafe {
            let advice = memmap2::UncheckedAdvice::DontNeed;
            self.map.unchecked_advise_range(advice, self.bytes.start, self.bytes.len())
        };
    }
}

impl AsRef<[u8]> for Region {
    fn as_ref(&self) -> &[u8] {
        &self.map[self.bytes.clone()]
    }
}

impl MappedFile {
    /// # Safety
    /// As for [`MmapedSafetensors::new`].
    unsafe fn open(path: &Path) -> Result<Self> {
        let (file, _) = super::open(path)?;
        // SAFETY: the caller keeps the file unchanged.
        let map = unsafe { Mmap::map(&file) }?;
        let header = Header::read(&map[..], map.len() as u64)?;
        Ok(Self { path: path.to_owned(), header, map: Arc::new(map) })
    }

    fn load(&self, call: Call, name: &str, device: &Device) -> Result<Tensor> {
        let entry = self.header.entry(name)?;
        let region = Region { map: self.map.clone(), bytes: entry.bytes.clone() };
        let data = HostData::new(region.clone()).with_page_out(move || region.page_out());
        entry.share(call, data, device).map_err(|error| error.with_path(&self.path))
    }
}

impl MmapedSafetensors {
    /// Maps a file.
    ///
    /// # Safety
    /// Nothing may write to the file or truncate it while this value, or a tensor loaded or
    /// computed from it, is alive. Fuel's own saves replace a file without writing to it, so they
    /// may.
    #[track_caller]
    pub unsafe fn new<P: AsRef<Path>>(p: P) -> Result<Self> {
        // SAFETY: the caller keeps the file unchanged.
        Call::to("MmapedSafetensors::new").check(unsafe { Self::multi(&[p]) })
    }

    /// Maps the shards of a checkpoint. A name that several have is taken from the last.
    ///
    /// # Safety
    /// As for [`new`](Self::new), for each file.
    #[track_caller]
    pub unsafe fn multi<P: AsRef<Path>>(paths: &[P]) -> Result<Self> {
        let files = paths.iter().map(|path| {
            // SAFETY: the caller keeps the files unchanged.
            unsafe { MappedFile::open(path.as_ref()) }.map_err(|error| error.with_path(path))
        });
        Ok(Self { files: Call::to("MmapedSafetensors::multi").check(files.collect())? })
    }

    /// The tensor `name`, on `dev`.
    #[track_caller]
    pub fn load(&self, name: &str, dev: &Device) -> Result<Tensor> {
        let call = Call::to("load");
        call.check(self.file_with(name).and_then(|file| file.load(call, name, dev)))
    }

    /// Whether there is an entry `name`.
    pub fn contains(&self, name: &str) -> bool {
        self.files.iter().any(|file| file.header.contains(name))
    }

    /// The entry `name`, as it is stored.
    #[track_caller]
    pub fn get(&self, name: &str) -> Result<TensorView<'_>> {
        Call::to("get")
            .check(self.file_with(name).and_then(|file| file.header.view(&file.map, name)))
    }

    /// Every entry, as it is stored.
    pub fn tensors(&self) -> Vec<(String, TensorView<'_>)> {
        self.files.iter().flat_map(|file| file.header.views(&file.map)).collect()
    }

    fn file_with(&self, name: &str) -> Result<&MappedFile> {
        self.files.iter().rfind(|file| file.header.contains(name)).ok_or_else(|| {
            let names = self.files.iter().flat_map(|file| file.header.names_in_file_order());
            let error = missing_tensor(name, names);
            match &self.files[..] {
                [] => error,
                [only] => error.with_path(&only.path),
                [first, rest @ ..] => {
                    error.context(format_args!("{} and {} more", first.path.display(), rest.len()))
                }
            }
        })
    }
}

impl VarBuilder<'_> {
    /// Weights from the mapped shards of a checkpoint.
    ///
    /// # Safety
    /// As for [`MmapedSafetensors::new`], for each file.
    #[track_caller]
    pub unsafe fn from_mmaped_safetensors<P: AsRef<Path>>(
        paths: &[P],
        dtype: DType,
        dev: &Device,
    ) -> Result<Self> {
        // SAFETY: the caller keeps the files unchanged.
        let files = unsafe { MmapedSafetensors::multi(paths) };
        let files = Call::to("from_mmaped_safetensors").check(files)?;
        Ok(Self::from_backend(Box::new(files), dtype, dev.clone()))
    }
}

impl ShardedSafeTensors {
    /// Slices of the weights in mapped files.
    ///
    /// # Safety
    /// As for [`MmapedSafetensors::new`], for each file.
    #[track_caller]
    pub unsafe fn var_builder<P: AsRef<Path>>(
        paths: &[P],
        dtype: DType,
        dev: &Device,
    ) -> Result<ShardedVarBuilder<'static>> {
        // SAFETY: the caller keeps the files unchanged.
        let files = Call::to("var_builder").check(unsafe { MmapedSafetensors::multi(paths) })?;
        Ok(ShardedVarBuilder::new_with_args(Self(files), dtype, dev))
    }
}
