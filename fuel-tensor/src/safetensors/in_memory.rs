//! Files that the caller has already read.

use safetensors::tensor::TensorView;

use super::Header;
use crate::{Device, Result, Tensor, lazy::Call};

/// The bytes of a file, owned, from which tensors are copied by name.
pub type BufferedSafetensors = InMemory<Vec<u8>>;

/// The bytes of a file, borrowed, from which tensors are copied by name.
pub type SliceSafetensors<'a> = InMemory<&'a [u8]>;

/// The bytes of a file, from which tensors are copied by name.
pub struct InMemory<B> {
    header: Header,
    file: B,
}

impl<B: AsRef<[u8]>> InMemory<B> {
    /// Checks the file in `buffer`.
    #[track_caller]
    pub fn new(buffer: B) -> Result<Self> {
        let file = buffer.as_ref();
        let header = Call::to("Safetensors::new").check(Header::read(file, file.len() as u64))?;
        Ok(Self { header, file: buffer })
    }

    /// A copy of the tensor `name`, on `dev`.
    #[track_caller]
    pub fn load(&self, name: &str, dev: &Device) -> Result<Tensor> {
        let call = Call::to("load");
        let entry = call.check(self.header.entry(name))?;
        call.check(entry.copy_from(call, &self.file.as_ref()[entry.bytes.clone()], dev))
    }

    /// Whether there is an entry `name`.
    pub fn contains(&self, name: &str) -> bool {
        self.header.contains(name)
    }

    /// The entry `name`, as it is stored.
    #[track_caller]
    pub fn get(&self, name: &str) -> Result<TensorView<'_>> {
        Call::to("get").check(self.header.view(self.file.as_ref(), name))
    }

    /// Every entry, as it is stored.
    pub fn tensors(&self) -> Vec<(String, TensorView<'_>)> {
        self.header.views(self.file.as_ref()).collect()
    }
}
