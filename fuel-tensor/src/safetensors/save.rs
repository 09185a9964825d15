//! Writing a file.

use std::{collections::HashMap, fmt::Display, path::Path};

use safetensors::tensor::TensorView;

use super::decode::stored_dtype;
use crate::{Error, Result, Tensor, lazy::Call};

/// Computes `tensors` and writes them to a file, by name.
#[track_caller]
pub fn save<K: AsRef<str> + Ord + Display, P: AsRef<Path>>(
    tensors: &HashMap<K, Tensor>,
    filename: P,
) -> Result<()> {
    let (call, path) = (Call::to("safetensors::save"), filename.as_ref());
    crate::eval(&tensors.values().collect::<Vec<_>>())?;
    let contents = tensors.iter().map(|(name, tensor)| Ok((name, tensor, call.download(tensor)?)));
    let contents: Vec<(_, _, Vec<u8>)> = contents.collect::<Result<_>>()?;
    let views = contents.iter().map(|(name, tensor, bytes)| {
        let view = TensorView::new(stored_dtype(tensor.dtype()), tensor.dims().to_vec(), bytes)?;
        Ok((*name, view))
    });
    let written = views
        .collect::<Result<Vec<_>, _>>()
        .and_then(|views| safetensors::serialize_to_file(views, None, path));
    call.check(written.map_err(|error| Error::wrap(error).with_path(path)))
}
