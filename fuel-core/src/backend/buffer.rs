//! Device memory, and host memory on its way to a device.

use std::{any::Any, ops::Deref};

use super::from_another_backend;
use crate::{Error, Result};

/// A device's memory, in whatever type its backend keeps it.
pub struct Buffer(Box<dyn Any + Send + Sync>);

impl Buffer {
    /// Wraps a backend's own memory.
    pub fn new(memory: impl Any + Send + Sync) -> Self {
        Self(Box::new(memory))
    }

    /// What was wrapped, or an error if that is not a `T`.
    #[inline]
    pub fn get<T: Any>(&self) -> Result<&T> {
        self.0.downcast_ref().ok_or_else(|| from_another_backend("buffer"))
    }

    /// What was wrapped, or an error if that is not a `T`.
    #[inline]
    pub fn get_mut<T: Any>(&mut self) -> Result<&mut T> {
        self.0.downcast_mut().ok_or_else(|| from_another_backend("buffer"))
    }
}

/// Owned, read-only bytes on the host, in native byte order and with any alignment: a `Vec`, or
/// part of a mapped file.
pub struct HostData {
    owner: Box<dyn AsRef<[u8]> + Send + Sync>,
    page_out: Option<Box<dyn Fn() + Send + Sync>>,
}

impl HostData {
    /// The bytes that `owner` lends.
    pub fn new(owner: impl AsRef<[u8]> + Send + Sync + 'static) -> Self {
        Self { owner: Box::new(owner), page_out: None }
    }

    /// The same bytes, which are a mapped file's. `page_out` frees their memory until they are read.
    pub fn with_page_out(mut self, page_out: impl Fn() + Send + Sync + 'static) -> Self {
        self.page_out = Some(Box::new(page_out));
        self
    }

    /// Says that the bytes will not be needed soon, as a backend has them in another form.
    pub fn page_out(&self) {
        self.page_out.iter().for_each(|page_out| page_out());
    }

    /// Whether [`page_out`](Self::page_out) frees any memory.
    pub fn can_page_out(&self) -> bool {
        self.page_out.is_some()
    }

    /// The bytes of `elements`, without a copy.
    pub fn from_vec<T: bytemuck::Pod + Send + Sync>(elements: Vec<T>) -> Self {
        struct Elements<T>(Vec<T>);

        impl<T: bytemuck::Pod> AsRef<[u8]> for Elements<T> {
            fn as_ref(&self) -> &[u8] {
                bytemuck::cast_slice(&self.0)
            }
        }

        Self::new(Elements(elements))
    }

    /// An empty `Vec` with room for `capacity` items, or an error where `with_capacity` would abort.
    pub fn empty_vec<T>(capacity: usize) -> Result<Vec<T>> {
        let mut items = Vec::new();
        items.try_reserve_exact(capacity).map_err(|_| out_of_memory::<T>(capacity))?;
        Ok(items)
    }

    /// `count` zeros, or an error where `vec!` would abort.
    pub fn zeroed_vec<T: bytemuck::Pod>(count: usize) -> Result<Vec<T>> {
        bytemuck::try_zeroed_vec(count).map_err(|()| out_of_memory::<T>(count))
    }
}

// The rest of the file may stay mapped.
impl Drop for HostData {
    fn drop(&mut self) {
        self.page_out();
    }
}

fn out_of_memory<T>(count: usize) -> Error {
    Error::OutOfMemory { bytes: count.saturating_mul(size_of::<T>()) }
}

impl Deref for HostData {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        (*self.owner).as_ref()
    }
}
