//! Cubins on disk: one file for each kernel, holding a checksum and then the cubin.
//!
//! Kernels that were compiled together are hard links to one file. The cache is only ever a
//! shortcut, so one that cannot be read or written is passed over.

use std::{
    fs::{self, File},
    io::{self, Read, Write},
    path::PathBuf,
};

use tempfile::NamedTempFile;
use xxhash_rust::xxh3::xxh3_128;

/// Past this many entries, the older half goes.
const MOST_ENTRIES: usize = 20_000;

pub(super) struct DiskCache {
    folder: PathBuf,
}

/// An entry of which only the checksum has been read, since its cubin is often loaded already.
pub(super) struct Stored {
    pub checksum: u128,
    file: File,
}

pub(super) fn checksum(cubin: &[u8]) -> u128 {
    xxh3_128(cubin)
}

impl Stored {
    /// `None` if it is damaged.
    pub fn cubin(mut self) -> Option<Vec<u8>> {
        let mut cubin = Vec::new();
        self.file.read_to_end(&mut cubin).ok()?;
        (checksum(&cubin) == self.checksum).then_some(cubin)
    }
}

impl DiskCache {
    pub fn new(folder: PathBuf) -> Self {
        let cache = Self { folder };
        let _ = cache.prune(MOST_ENTRIES);
        cache
    }

    pub fn find(&self, key: u128) -> Option<Stored> {
        let (mut file, mut header) = (File::open(self.path(key)).ok()?, [0; 16]);
        file.read_exact(&mut header).ok()?;
        Some(Stored { checksum: u128::from_le_bytes(header), file })
    }

    /// Stores `cubin` under each of `keys`, in place of what was there.
    pub fn store(&self, keys: impl Iterator<Item = u128>, cubin: &[u8]) {
        if let Err(error) = self.try_store(keys, cubin) {
            tracing::debug!(%error, folder = %self.folder.display(), "cannot cache a cubin");
        }
    }

    fn try_store(&self, keys: impl Iterator<Item = u128>, cubin: &[u8]) -> io::Result<()> {
        fs::create_dir_all(&self.folder)?;
        let write = || -> io::Result<NamedTempFile> {
            let mut file = NamedTempFile::new_in(&self.folder)?;
            file.write_all(&checksum(cubin).to_le_bytes())?;
            file.write_all(cubin)?;
            Ok(file)
        };
        // A file is complete before it gets its name, so no reader sees part of one.
        let whole = write()?;
        for path in keys.map(|key| self.path(key)) {
            let _ = fs::remove_file(&path);
            if fs::hard_link(whole.path(), &path).is_err() {
                write()?.persist(path)?;
            }
        }
        Ok(())
    }

    fn prune(&self, most: usize) -> io::Result<()> {
        let mut entries: Vec<_> = fs::read_dir(&self.folder)?.flatten().collect();
        entries.retain(|entry| entry.path().extension().is_some_and(|kind| kind == "kernel"));
        if entries.len() > most {
            entries.sort_by_cached_key(|entry| entry.metadata().and_then(|it| it.modified()).ok());
            for entry in &entries[..entries.len() - most / 2] {
                fs::remove_file(entry.path())?;
            }
        }
        Ok(())
    }

    fn path(&self, key: u128) -> PathBuf {
        self.folder.join(format!("{key:032x}.kernel"))
    }
}

#[cfg(test)]
mod tests {
    use tempfile::TempDir;

    use super::*;

    fn read(cache: &DiskCache, key: u128) -> Option<Vec<u8>> {
        cache.find(key)?.cubin()
    }

    #[test]
    fn a_damaged_entry_is_a_miss_until_it_is_stored_again() {
        let folder = TempDir::new().unwrap();
        let cache = DiskCache::new(folder.path().join("made/on/demand"));
        let damages: [fn(&mut Vec<u8>); 3] =
            [|bytes| bytes[20] ^= 1, |bytes| bytes.truncate(20), Vec::clear];
        for damage in damages {
            cache.store([1, 2].into_iter(), b"machine code");
            assert_eq!(read(&cache, 1).unwrap(), b"machine code");
            assert_eq!(read(&cache, 2).unwrap(), b"machine code");
            let mut bytes = fs::read(cache.path(1)).unwrap();
            damage(&mut bytes);
            fs::write(cache.path(1), bytes).unwrap();
            assert_eq!(read(&cache, 1), None);
        }
        assert_eq!(fs::read_dir(&cache.folder).unwrap().count(), 2);
    }

    #[test]
    fn pruning_removes_only_its_own_files() {
        let folder = TempDir::new().unwrap();
        let cache = DiskCache::new(folder.path().into());
        cache.store(0..9, b"machine code");
        fs::write(folder.path().join("notes.txt"), "").unwrap();
        cache.prune(8).unwrap();
        assert_eq!((0..9).filter_map(|key| read(&cache, key)).count(), 4);
        assert!(folder.path().join("notes.txt").exists());
    }
}
