//! Ops whose code a program supplies.

use std::{
    borrow::Cow,
    fmt, hash,
    sync::{Arc, Weak},
};

use super::{Launch, Operand};
use crate::{DType, Error, Result, WithDType, with_element_type};

/// Computes the bytes of a whole output, which start as zeros.
pub type HostCode = dyn Fn(&[HostInput<'_>], &mut [u8]) -> Result<()> + Send + Sync;

/// An op's code, for each kind of device that it runs on. Two are equal if one is a clone of the
/// other.
#[derive(Clone)]
pub struct UserCode {
    /// What errors call it.
    pub name: &'static str,
    /// For the CPU, and for any device that declines the kernel. It is alive during each launch,
    /// and weak so that a cached kernel does not keep what the code has captured.
    pub host: Option<Weak<HostCode>>,
    /// The body of a WGSL function that returns element `i` of the output.
    pub wgsl: Option<Arc<str>>,
    /// The same in CUDA C.
    pub cuda: Option<Arc<str>>,
}

/// One input of a user's op, in row-major order on the host.
#[derive(Clone, Copy, Debug)]
pub struct HostInput<'a> {
    /// The size of each axis.
    pub dims: &'a [usize],
    /// The type of the elements.
    pub dtype: DType,
    bytes: &'a [u8],
}

impl<'a> HostInput<'a> {
    /// The elements, or an error unless `T` is the type that stores them.
    pub fn elements<T: WithDType>(&self) -> Result<Cow<'a, [T]>> {
        if with_element_type!(self.dtype, Stored => Stored::DTYPE) != T::DTYPE {
            return Err(Error::DType(format!("cannot read {} as {}", self.dtype, T::DTYPE)));
        }
        let aligned = bytemuck::try_cast_slice(self.bytes).map(Cow::Borrowed);
        Ok(aligned.unwrap_or_else(|_| bytemuck::pod_collect_to_vec(self.bytes).into()))
    }
}

impl UserCode {
    /// Runs the host code on a valid launch.
    pub fn run(&self, launch: Launch<'_, [u8]>) -> Result<()> {
        let host = self.host.as_ref().and_then(Weak::upgrade).ok_or_else(|| {
            Error::Device(format!("{} has no code for this device, or for the CPU", self.name))
        })?;
        let Launch { inputs, mut outputs, .. } = launch;
        let inputs = inputs.iter().map(|input| HostInput {
            dims: input.view.dims(),
            dtype: input.dtype,
            bytes: &input.buffer[byte_range(input)],
        });
        let range = byte_range(&outputs[0]);
        let output = &mut outputs[0].buffer[range];
        output.fill(0);
        host(&inputs.collect::<Vec<_>>(), output)
    }

    fn identity(&self) -> (Option<usize>, &Option<Arc<str>>, &Option<Arc<str>>) {
        (self.host.as_ref().map(|host| host.as_ptr().addr()), &self.wgsl, &self.cuda)
    }
}

fn byte_range<B>(dense: &Operand<B>) -> std::ops::Range<usize> {
    let size = dense.dtype.size_in_bytes();
    dense.view.offset() * size..dense.view.span() * size
}

impl PartialEq for UserCode {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name && self.identity() == other.identity()
    }
}

impl Eq for UserCode {}

impl hash::Hash for UserCode {
    fn hash<H: hash::Hasher>(&self, state: &mut H) {
        (self.name, self.identity().0).hash(state);
    }
}

impl fmt::Debug for UserCode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("UserCode").field(&self.name).finish()
    }
}
