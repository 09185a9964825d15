//! Compiled kernels on disk.

use std::fs;

use fuel_cuda::{CudaOptions, CudaStats};
use fuel_tensor::Result;
use tempfile::{NamedTempFile, TempDir};

use crate::tensors::{check_model, open};

/// What a new backend with this cache does to run the model.
fn start_with(folder: &std::path::Path) -> Result<CudaStats> {
    let options = CudaOptions { cache_folder: Some(folder.into()), ..CudaOptions::default() };
    let (backend, device) = open(0, &options)?;
    check_model(&device, 20, 1.5, 0)?;
    Ok(backend.stats())
}

#[test]
#[ignore = "needs a CUDA card"]
fn kernels_compile_in_batches_once_and_again_if_damaged() -> Result<()> {
    let folder = TempDir::new()?;
    let cold = start_with(folder.path())?;
    assert!(cold.programs < cold.kernels_compiled && cold.kernels_read == 0, "{cold:?}");

    let damages: [fn(&mut Vec<u8>); 3] = [
        |bytes| *bytes.last_mut().unwrap() ^= 1,
        |bytes| bytes.truncate(bytes.len() / 2),
        Vec::clear,
    ];
    for damage in damages {
        for entry in fs::read_dir(folder.path())? {
            // Entries may be links to one file, and each must be damaged just once.
            let path = entry?.path();
            let mut bytes = fs::read(&path)?;
            damage(&mut bytes);
            fs::remove_file(&path)?;
            fs::write(&path, bytes)?;
        }
        assert_eq!(start_with(folder.path())?, cold);
        let warm = start_with(folder.path())?;
        assert_eq!((warm.programs, warm.kernels_read), (0, cold.kernels_compiled));
    }
    Ok(())
}

#[test]
#[ignore = "needs a CUDA card"]
fn a_cache_that_cannot_be_written_is_passed_over() -> Result<()> {
    let not_a_folder = NamedTempFile::new()?;
    assert!(start_with(not_a_folder.path())?.kernels_compiled > 0);
    Ok(())
}
