//! Where kernels report faults: host memory, which they touch only when they meet one. A kernel
//! that can fault so costs no clearing and no copy.

use std::{
    collections::VecDeque,
    sync::{Arc, Mutex, OnceLock, atomic::AtomicU32, atomic::Ordering::SeqCst},
};

use fuel_core::{Error, Fault, Result, backend::FaultFlag};
use fuel_gpu::{FAULT_WORDS, read_fault};

use crate::{
    api::{
        context::{CudaStream, Event},
        memory::SharedWords,
    },
    lock,
};

const FLAGS_PER_PAGE: usize = 256;

/// The end of a batch of kernels, known once the batch has been issued.
#[derive(Default)]
pub(crate) struct Completion(OnceLock<End>);

enum End {
    At(Event),
    Passed,
    Abandoned,
}

impl Completion {
    /// Places it after all that `stream` has been given.
    pub fn place(&self, stream: &CudaStream) -> Result<()> {
        let (end, outcome) = match stream.mark() {
            Ok(event) => (End::At(event), Ok(())),
            Err(_) => (End::Passed, stream.synchronize()),
        };
        let _ = self.0.set(end);
        outcome
    }

    /// Says that its kernels will never run. Flags are reused in order, so one that never settled
    /// would hold up all later ones.
    pub fn abandon(&self) {
        let _ = self.0.set(End::Abandoned);
    }

    fn is_settled(&self) -> bool {
        match self.0.get() {
            Some(End::At(event)) => event.is_settled(),
            end => end.is_some(),
        }
    }

    fn wait(&self) -> Result<()> {
        match self.0.get() {
            Some(End::At(event)) => event.wait(),
            Some(End::Passed) => Ok(()),
            Some(End::Abandoned) | None => {
                Err(Error::Device("a fault was asked for, but its kernel was not submitted".into()))
            }
        }
    }
}

#[derive(Clone)]
struct Slot {
    page: Arc<SharedWords>,
    index: usize,
}

impl Slot {
    fn words(&self) -> &[AtomicU32] {
        &self.page.words()[self.index * FAULT_WORDS..][..FAULT_WORDS]
    }
}

/// The flags of one stream.
pub(crate) struct Flags {
    stream: Arc<CudaStream>,
    free: Mutex<Free>,
}

#[derive(Default)]
struct Free {
    unused: Vec<Slot>,
    /// Oldest first. A kernel may write to one until its completion.
    dropped: VecDeque<(Slot, Arc<Completion>)>,
}

impl Flags {
    pub fn new(stream: &Arc<CudaStream>) -> Arc<Self> {
        Arc::new(Self { stream: stream.clone(), free: Mutex::default() })
    }

    /// A cleared flag for a kernel that is over by `completion`.
    pub fn take(self: &Arc<Self>, completion: Arc<Completion>) -> Result<Flag> {
        let mut free = lock(&self.free);
        let settled = free.dropped.pop_front_if(|(_, completion)| completion.is_settled());
        let slot = match settled.map(|(slot, _)| slot).or_else(|| free.unused.pop()) {
            Some(slot) => slot,
            None => {
                let page = Arc::new(SharedWords::new(&self.stream, FLAGS_PER_PAGE * FAULT_WORDS)?);
                let others = (1..FLAGS_PER_PAGE).map(|index| Slot { page: page.clone(), index });
                free.unused.extend(others);
                Slot { page, index: 0 }
            }
        };
        slot.words().iter().for_each(|word| word.store(0, SeqCst));
        Ok(Flag { slot, completion, owner: self.clone() })
    }
}

/// The flag of one launch.
pub(crate) struct Flag {
    slot: Slot,
    completion: Arc<Completion>,
    owner: Arc<Flags>,
}

impl Flag {
    pub fn address(&self) -> u64 {
        self.slot.words().as_ptr().expose_provenance() as u64
    }
}

impl FaultFlag for Flag {
    fn is_settled(&self) -> bool {
        self.completion.is_settled()
    }

    fn wait(&self) -> Result<Option<Fault>> {
        self.completion.wait()?;
        Ok(read_fault(std::array::from_fn(|at| self.slot.words()[at].load(SeqCst))))
    }
}

impl Drop for Flag {
    fn drop(&mut self) {
        lock(&self.owner.free).dropped.push_back((self.slot.clone(), self.completion.clone()));
    }
}
