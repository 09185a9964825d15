//! What the CPU backend keeps in a [`Buffer`](fuel_core::backend::Buffer).

use std::sync::{
    Arc, Mutex, OnceLock, PoisonError,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

use fuel_core::{DType, Result, View, backend::HostData};

use super::{guard, memory::Block, threads::lock, windows::FilterForm};

/// The views of one buffer whose use in products is remembered.
const MAX_PACKED_VIEWS: usize = 8;

/// Two uses for each of two forms. A buffer that wants more is not staying packed.
const MAX_TWINS: usize = 4;

pub(super) struct CpuBuffer {
    memory: Memory,
    /// What the memory is aligned for.
    pub dtype: DType,
    len: usize,
    packs: Mutex<Vec<Pack>>,
}

enum Memory {
    Pooled(Block),
    Adopted(HostData),
    /// Part of a mapped file, its aligned copy once that is needed, and its count of twins.
    Misaligned(HostData, OnceLock<Block>, AtomicUsize),
}

/// A view that has been the right side of a product, and from its second time its packed form.
struct Pack {
    key: PackKey,
    block: Option<Arc<Block>>,
}

#[derive(Clone, PartialEq)]
pub(super) struct PackKey {
    pub view: View,
    pub panel_width: usize,
    pub form: PackForm,
}

/// What else decides a pack's contents.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum PackForm {
    Matrix { element_bytes: usize },
    Filters { form: FilterForm, groups: usize, transposed: bool },
}

impl CpuBuffer {
    pub fn allocate(dtype: DType, count: usize) -> Result<Self> {
        let len = count.saturating_mul(dtype.size_in_bytes());
        Ok(Self { memory: Memory::Pooled(Block::new(len)?), dtype, len, packs: Mutex::default() })
    }

    /// Keeps `data` itself if it can.
    pub fn adopt(dtype: DType, data: HostData) -> Result<Self> {
        let (len, is_aligned) =
            (data.len(), data.as_ptr().addr().is_multiple_of(dtype.size_in_bytes()));
        let memory = match is_aligned {
            true if !guard::is_on() => Memory::Adopted(data),
            false if data.can_page_out() => Memory::Misaligned(data, OnceLock::new(), 0.into()),
            _ => Memory::Pooled(copy_of(&data)?),
        };
        Ok(Self { memory, dtype, len, packs: Mutex::default() })
    }

    /// The memory, which is aligned for the dtype only after [`align`](Self::align).
    pub fn bytes(&self) -> &[u8] {
        match &self.memory {
            Memory::Pooled(block) => &block.bytes()[..self.len],
            Memory::Adopted(data) => data,
            Memory::Misaligned(data, copy, _) => {
                copy.get().map_or(data, |it| &it.bytes()[..self.len])
            }
        }
    }

    #[inline]
    pub fn align(&self) -> Result<&Self> {
        if let Memory::Misaligned(data, copy, _) = &self.memory
            && copy.get().is_none()
        {
            // Two threads may both copy, and the first keeps its result.
            let _ = copy.set(copy_of(data)?);
        }
        Ok(self)
    }

    /// A brief copy to pack from, if that spares the buffer a lasting one.
    pub fn aligned_twin(&self) -> Result<Option<Self>> {
        let Memory::Misaligned(data, copy, twins) = &self.memory else { return Ok(None) };
        let twin = |block| Self { memory: Memory::Pooled(block), packs: Mutex::default(), ..*self };
        let is_spared = copy.get().is_none() && twins.fetch_add(1, Relaxed) < MAX_TWINS;
        is_spared.then(|| copy_of(data).map(twin)).transpose()
    }

    /// The whole elements in the memory, where `T` is as large as the dtype.
    pub fn elements<T: bytemuck::Pod>(&self) -> &[T] {
        bytemuck::cast_slice(&self.bytes()[..self.len - self.len % size_of::<T>()])
    }

    /// The memory to write, after which no pack of it holds.
    pub fn bytes_mut(&mut self) -> Result<&mut [u8]> {
        self.packs.get_mut().unwrap_or_else(PoisonError::into_inner).clear();
        if let Memory::Adopted(data) | Memory::Misaligned(data, ..) = &self.memory {
            self.memory = Memory::Pooled(copy_of(data)?);
        }
        match &mut self.memory {
            Memory::Pooled(block) => Ok(&mut block.bytes_mut()[..self.len]),
            _ => unreachable!("it has just been copied"),
        }
    }

    /// The packed form of a view, of `bytes` bytes, which `fill` makes the second time that it is
    /// asked for: a matrix that is used once is not worth the memory.
    ///
    /// No lock is held meanwhile. Two threads may both pack, and the first keeps its result.
    pub fn packed(
        &self,
        key: PackKey,
        bytes: usize,
        fill: impl FnOnce(&mut Block) -> Result<()>,
    ) -> Option<Arc<Block>> {
        let same = |pack: &&mut Pack| pack.key == key;
        let mut packs = lock(&self.packs);
        match packs.iter_mut().find(same) {
            Some(Pack { block: Some(block), .. }) => return Some(block.clone()),
            Some(_) => {}
            None => {
                if packs.len() >= MAX_PACKED_VIEWS {
                    let unpacked = packs.iter().position(|pack| pack.block.is_none())?;
                    packs.remove(unpacked);
                }
                packs.push(Pack { key: key.clone(), block: None });
                return None;
            }
        }
        // Enough for a matrix and its transpose, with their padding.
        let kept = packs.iter().filter_map(|pack| Some(pack.block.as_ref()?.bytes().len()));
        if kept.sum::<usize>().saturating_add(bytes) > 4 * self.len {
            return None;
        }
        drop(packs);
        // Without the memory for a pack, the product packs as it goes.
        let mut block = Block::new(bytes).ok()?;
        fill(&mut block).ok()?;
        if let Memory::Adopted(data) = &self.memory {
            data.page_out();
        }
        Some(lock(&self.packs).iter_mut().find(same)?.block.get_or_insert(Arc::new(block)).clone())
    }
}

/// A copy, after which `data` need not stay in memory.
fn copy_of(data: &HostData) -> Result<Block> {
    let mut block = Block::new(data.len())?;
    block.bytes_mut()[..data.len()].copy_from_slice(data);
    data.page_out();
    Ok(block)
}
