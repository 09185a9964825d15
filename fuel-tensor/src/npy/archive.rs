//! `.npz` files: zip archives of `.npy` files.

use std::{
    fs::File,
    io::{BufReader, Read},
    path::{Path, PathBuf},
    sync::Mutex,
};

use zip::{CompressionMethod, ZipArchive, ZipWriter, write::SimpleFileOptions};

use super::Header;
use crate::{
    Context, DType, Error, Result, Shape, Tensor, atomic_file, lazy::Call,
    near_matches::missing_tensor, safetensors, tolerant::lock,
};

const EXTENSION: &str = ".npy";

/// An open `.npz` file, compressed or not, from which arrays are read by name.
pub struct NpzTensors {
    path: PathBuf,
    names: Vec<String>,
    archive: Mutex<ZipArchive<BufReader<File>>>,
}

impl NpzTensors {
    /// Opens a file and reads its list of arrays.
    #[track_caller]
    pub fn new<T: AsRef<Path>>(path: T) -> Result<Self> {
        let path = path.as_ref();
        let open = || {
            let archive = ZipArchive::new(BufReader::new(safetensors::open(path)?.0))
                .context("this is not an npz file, or is truncated")?;
            let names = archive.file_names().filter_map(|member| member.strip_suffix(EXTENSION));
            let names = names.map(str::to_owned).collect();
            Ok(Self { path: path.to_owned(), names, archive: Mutex::new(archive) })
        };
        Call::to("NpzTensors::new").check(open().map_err(|error: Error| error.with_path(path)))
    }

    /// The arrays' names, in the file's order.
    pub fn names(&self) -> Vec<&String> {
        self.names.iter().collect()
    }

    /// Whether there is an array `name`.
    pub fn contains(&self, name: &str) -> bool {
        self.names.iter().any(|known| known == name)
    }

    /// What [`get`](Self::get) would give, without reading the data.
    #[track_caller]
    pub fn get_shape_and_dtype(&self, name: &str) -> Result<(Shape, DType)> {
        Call::to("get_shape_and_dtype").check(self.with_member(name, |file, len| {
            let header = Header::read(file, len)?;
            let (_, dtype) = safetensors::decode(std::io::empty(), 0, header.dtype)?;
            Ok((header.shape, dtype))
        }))
    }

    /// The array `name`, on the CPU, if there is one.
    #[track_caller]
    pub fn get(&self, name: &str) -> Result<Option<Tensor>> {
        let call = Call::to("get");
        self.contains(name).then(|| self.load(call, name)).transpose()
    }

    pub(crate) fn load(&self, call: Call, name: &str) -> Result<Tensor> {
        call.check(self.with_member(name, |file, len| call.read_array(file, len)))
    }

    fn with_member<T>(
        &self,
        name: &str,
        read: impl FnOnce(&mut dyn Read, u64) -> Result<T>,
    ) -> Result<T> {
        if !self.contains(name) {
            return Err(missing_tensor(name, self.names.iter().cloned()).with_path(&self.path));
        }
        let mut archive = lock(&self.archive);
        let member = archive.by_name(&format!("{name}{EXTENSION}")).map_err(Error::wrap);
        let result = member.and_then(|mut member| {
            let len = member.size();
            read(&mut member, len)
        });
        result.map_err(|error| error.context(format_args!("array `{name}`")).with_path(&self.path))
    }
}

impl Tensor {
    /// Every array in an `.npz` file with its name, in the file's order, on the CPU.
    #[track_caller]
    pub fn read_npz<T: AsRef<Path>>(path: T) -> Result<Vec<(String, Self)>> {
        let call = Call::to("read_npz");
        let file = call.check(NpzTensors::new(path))?;
        file.names.iter().map(|name| Ok((name.clone(), file.load(call, name)?))).collect()
    }

    /// The arrays `names` of an `.npz` file, on the CPU.
    #[track_caller]
    pub fn read_npz_by_name<T: AsRef<Path>>(path: T, names: &[&str]) -> Result<Vec<Self>> {
        let call = Call::to("read_npz_by_name");
        let file = call.check(NpzTensors::new(path))?;
        names.iter().map(|name| file.load(call, name)).collect()
    }

    /// Computes the tensors and writes them as an `.npz` file, uncompressed.
    #[track_caller]
    pub fn write_npz<S: AsRef<str>, T: AsRef<Tensor>, P: AsRef<Path>>(
        ts: &[(S, T)],
        path: P,
    ) -> Result<()> {
        let call = Call::to("write_npz");
        let arrays: Vec<Tensor> = ts.iter().map(|(_, tensor)| tensor.as_ref().detach()).collect();
        crate::eval(&arrays.iter().collect::<Vec<_>>())?;
        // As in NumPy, every member may be past 4 GiB.
        let options = SimpleFileOptions::default()
            .compression_method(CompressionMethod::Stored)
            .large_file(true);
        call.check(atomic_file::write(path.as_ref(), |file| {
            let mut archive = ZipWriter::new(file);
            for (name, array) in ts.iter().map(|(name, _)| name.as_ref()).zip(&arrays) {
                let started = archive.start_file(format!("{name}{EXTENSION}"), options);
                (started.map_err(Error::wrap).and_then(|()| call.write_array(array, &mut archive)))
                    .with_context(|| format!("array `{name}`"))?;
            }
            archive.finish().map(drop).map_err(Error::wrap)
        }))
    }
}
