//! From source to loaded kernels: in batches, through caches in memory and on disk.

mod disk;
mod toolchain;

use std::{
    iter,
    panic::resume_unwind,
    path::PathBuf,
    sync::{
        Arc, Mutex, OnceLock, Weak,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    thread,
};

use fuel_core::{Error, Result};
use rustc_hash::FxHashMap;

use crate::{
    api::{
        context::CudaStream,
        module::{Function, Module},
    },
    lock,
    memory::MemoryPool,
};
use disk::DiskCache;
pub use toolchain::Toolchain;

/// Starting NVRTC costs about as much as the first number of small kernels. The second keeps
/// threads evenly busy, and cubins small.
const KERNELS_PER_PROGRAM: (usize, usize) = (4, 64);

/// One kernel's source and, once it has been needed, its machine code.
pub(crate) struct Entry {
    pub key: u128,
    source: String,
    function: OnceLock<Function>,
}

impl Entry {
    pub fn function(&self) -> Result<&Function> {
        self.function.get().ok_or_else(|| Error::Device("a kernel was not compiled".into()))
    }

    fn find_in(&self, module: &Arc<Module>, pool: &MemoryPool) -> Result<()> {
        // A driver that loads lazily takes the kernel's memory only now.
        let name = Toolchain::kernel_name(self.key);
        let _ = self.function.set(pool.making_room(|| module.function(&name))?);
        Ok(())
    }
}

/// Finds what is alive by its hash, and keeps nothing alive itself.
struct Known<T>(Mutex<FxHashMap<u128, Weak<T>>>);

impl<T> Known<T> {
    fn get(&self, hash: u128) -> Option<Arc<T>> {
        lock(&self.0).get(&hash)?.upgrade()
    }

    fn insert(&self, hash: u128, value: Arc<T>) -> Arc<T> {
        let mut known = lock(&self.0);
        if known.len() == known.capacity() {
            known.retain(|_, value| value.strong_count() > 0);
        }
        known.insert(hash, Arc::downgrade(&value));
        value
    }
}

/// Compiles and loads kernels for one card. Two threads that need the same one both compile it.
pub(crate) struct Compiler {
    stream: Arc<CudaStream>,
    pool: Arc<MemoryPool>,
    toolchain: Toolchain,
    disk: Option<DiskCache>,
    entries: Known<Entry>,
    modules: Known<Module>,
    pub programs: AtomicUsize,
    pub compiled: AtomicUsize,
    pub read_from_disk: AtomicUsize,
}

impl Compiler {
    pub fn new(
        stream: &Arc<CudaStream>,
        pool: &Arc<MemoryPool>,
        cache: Option<PathBuf>,
    ) -> Result<Self> {
        Ok(Self {
            stream: stream.clone(),
            pool: pool.clone(),
            toolchain: Toolchain::new(stream.context.card.compute_capability)?,
            disk: cache.map(DiskCache::new),
            entries: Known(Mutex::default()),
            modules: Known(Mutex::default()),
            programs: 0.into(),
            compiled: 0.into(),
            read_from_disk: 0.into(),
        })
    }

    /// The kernel with this source. Nothing is compiled until it is [loaded](Self::load).
    pub fn entry(&self, source: String) -> Arc<Entry> {
        let key = self.toolchain.key(&source);
        self.entries.get(key).unwrap_or_else(|| {
            self.entries.insert(key, Arc::new(Entry { key, source, function: OnceLock::new() }))
        })
    }

    /// Gives each of `entries` its function.
    pub fn load<'a>(&self, entries: impl Iterator<Item = &'a Entry>) -> Result<()> {
        let mut by_key: FxHashMap<u128, Vec<&Entry>> = FxHashMap::default();
        for entry in entries.filter(|entry| entry.function.get().is_none()) {
            by_key.entry(entry.key).or_default().push(entry);
        }
        let kernels: Vec<_> =
            by_key.into_values().filter(|same| self.read(same).is_none()).collect();
        if kernels.is_empty() {
            return Ok(());
        }

        let cores = thread::available_parallelism().map_or(1, usize::from);
        let (fewest, most) = KERNELS_PER_PROGRAM;
        let programs = kernels.chunks(kernels.len().div_ceil(cores).clamp(fewest, most));
        let (threads, programs) = (programs.len().min(cores), Mutex::new(programs));
        let next = || lock(&programs).next();
        let work = || iter::from_fn(next).try_for_each(|program| self.build(program));
        // Not on rayon, whose waiting threads take up other work that may need these kernels.
        thread::scope(|scope| {
            let spawn = |_| thread::Builder::new().spawn_scoped(scope, work).ok();
            let others: Vec<_> = (1..threads).filter_map(spawn).collect();
            work()?;
            others
                .into_iter()
                .try_for_each(|other| other.join().unwrap_or_else(|it| resume_unwind(it)))
        })
    }

    /// Loads the kernel of entries with the `same` source from disk, if it is there and sound.
    fn read(&self, same: &[&Entry]) -> Option<()> {
        let stored = self.disk.as_ref()?.find(same[0].key)?;
        let module = match self.modules.get(stored.checksum) {
            Some(module) => module,
            None => self.load_module(&stored.cubin()?).ok()?,
        };
        same.iter().try_for_each(|entry| entry.find_in(&module, &self.pool)).ok()?;
        self.read_from_disk.fetch_add(1, Relaxed);
        Some(())
    }

    /// Compiles one program. The entries in each of `kernels` have the same source.
    fn build(&self, kernels: &[Vec<&Entry>]) -> Result<()> {
        let distinct = || kernels.iter().map(|same| same[0]);
        let cubin = self.toolchain.compile(distinct().map(|entry| &*entry.source), &[])?.cubin;
        self.programs.fetch_add(1, Relaxed);
        self.compiled.fetch_add(kernels.len(), Relaxed);
        if let Some(disk) = &self.disk {
            disk.store(distinct().map(|entry| entry.key), &cubin);
        }
        let module = self.load_module(&cubin)?;
        kernels.iter().flatten().try_for_each(|entry| entry.find_in(&module, &self.pool))
    }

    fn load_module(&self, cubin: &[u8]) -> Result<Arc<Module>> {
        let module = self.pool.making_room(|| Module::load(&self.stream, cubin))?;
        Ok(self.modules.insert(disk::checksum(cubin), module))
    }
}
