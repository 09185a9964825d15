//! The text, as ids on the device.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use fuel_examples::text_file;
use fuel_tensor::{Device, RandomStream, Tensor};

/// The last of this many parts of the text is not trained on, to show whether the model generalises.
const PARTS: usize = 10;

pub struct Corpus {
    pub path: PathBuf,
    /// The text's different characters, by id.
    pub alphabet: Vec<char>,
    /// Tells this text from another.
    pub checksum: u32,
    pub training: Tensor,
    pub held_out: Tensor,
}

impl Corpus {
    pub fn read(path: &Path, device: &Device) -> Result<Self> {
        let text = text_file::read(path)?;
        let alphabet: Vec<char> = text.chars().collect::<BTreeSet<_>>().into_iter().collect();
        let id = |character| alphabet.partition_point(|&other| other < character) as u32;
        let ids = Tensor::from_iter(text.chars().map(id), device)?;
        let (len, held_out) = (ids.elem_count(), ids.elem_count() / PARTS);
        Ok(Self {
            path: path.to_owned(),
            checksum: crc32fast::hash(text.as_bytes()),
            training: ids.narrow(0, 0, len - held_out)?,
            held_out: ids.narrow(0, len - held_out, held_out)?,
            alphabet,
        })
    }

    pub fn len(&self) -> usize {
        self.training.elem_count() + self.held_out.elem_count()
    }

    /// Checks that each part has an excerpt of `context` characters and the one after.
    pub fn expect_excerpts(&self, context: usize) -> Result<()> {
        ensure!(
            self.held_out.elem_count() > context,
            "{} has {} characters, and a --context of {context} needs {}",
            self.path.display(),
            self.len(),
            context.saturating_add(1).saturating_mul(PARTS)
        );
        Ok(())
    }
}

/// `[count, context + 1]` ids from random places in `text`, drawn from `stream` or else from the
/// device's, which a checkpoint keeps.
pub fn excerpts(
    text: &Tensor,
    count: usize,
    context: usize,
    stream: Option<&RandomStream>,
) -> Result<Tensor> {
    let (all, device) = (text.unfold(0, context + 1, 1)?, text.device());
    let starts = match stream {
        Some(stream) => Tensor::randint_from(stream, 0, all.dim(0)? as i64, count, device)?,
        None => Tensor::randint(0, all.dim(0)? as i64, count, device)?,
    };
    Ok(all.index_select(&starts, 0)?)
}
