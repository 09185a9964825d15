//! What a save does to the file that was there, and to memory.

use std::{
    collections::HashMap,
    fs,
    path::Path,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
};

use fuel_tensor::{Error, Result, Tensor, safetensors};
use tempfile::tempdir;

use crate::hooked::{Event, assert_says, hooked_cpu, private_cpu};
use crate::{CPU, names_in, safetensors::mapped};

type Save = fn(&HashMap<String, Tensor>, &Path) -> Result<()>;

const SAVES: [Save; 2] = [
    |tensors, path| safetensors::save(tensors, path),
    |tensors, path| Tensor::write_npz(&tensors.iter().collect::<Vec<_>>(), path),
];

fn copies(count: usize, tensor: &Tensor) -> HashMap<String, Tensor> {
    (0..count).map(|index| (index.to_string(), tensor.clone())).collect()
}

#[test]
fn the_old_file_is_whole_during_a_save_and_after_a_failed_one() -> Result<()> {
    for save in SAVES {
        let folder = tempdir()?;
        let path = folder.path().join("weights");
        fs::write(&path, "old")?;
        let (watched, downloads) = (path.clone(), AtomicUsize::new(0));
        let device = hooked_cpu(move |event| {
            // What a kill at this moment would leave.
            assert_eq!(fs::read(&watched)?, b"old");
            let is_last = event == Event::Download && downloads.fetch_add(1, Relaxed) == 2;
            if is_last { Err(Error::Device("the device is lost".into())) } else { Ok(()) }
        });
        let tensors = copies(3, &Tensor::arange(0f32, 10_000., &device)?);
        assert_says(save(&tensors, &path), &["weights: ", "the device is lost"]);

        let faulty = (Tensor::new(1u8, &device)? / Tensor::new(0u8, &device)?)?;
        assert_says(save(&copies(1, &faulty), &path), &["division by zero"]);
        assert_eq!(fs::read(&path)?, b"old");
        assert_eq!(names_in(folder.path()), ["weights"]);
    }
    Ok(())
}

#[test]
fn saving_over_a_mapped_file_harms_no_tensor() -> Result<()> {
    let folder = tempdir()?;
    let path = folder.path().join("weights");
    Tensor::arange(0u32, 100_000, CPU)?.save_safetensors("x", &path)?;
    let old = mapped(&path)?.load("x", CPU)?;
    (old.narrow(0, 5, 2)? * 2.)?.save_safetensors("x", &path)?;
    assert!(old.to_vec1::<u32>()?.into_iter().eq(0..100_000));
    assert_eq!(safetensors::load(&path, CPU)?["x"].to_vec1::<u32>()?, [10, 12]);
    Ok(())
}

#[test]
fn the_host_holds_one_tensor_at_a_time() -> Result<()> {
    const BYTES: u64 = 400_000;
    let (folder, tensor) = (tempdir()?, Tensor::arange(0u32, BYTES as u32 / 4, &private_cpu())?);
    tensor.eval()?;
    for save in SAVES {
        let (tensors, path) = (copies(8, &tensor), folder.path().join("weights"));
        let heap = allocation_counter::measure(|| save(&tensors, &path).unwrap());
        assert!((BYTES..2 * BYTES).contains(&heap.bytes_max), "{heap:?}");
    }
    Ok(())
}

#[test]
fn a_place_that_cannot_be_written_is_named() -> Result<()> {
    let (folder, x) = (tempdir()?, Tensor::new(1u8, CPU)?);
    assert_says(x.write_npy(folder.path().join("absent/x.npy")), &["x.npy: ", "os error"]);
    assert_says(x.write_npy(folder.path()), &["os error"]);
    Ok(())
}

#[cfg(unix)]
#[test]
fn permissions_and_links_are_as_after_any_write() -> Result<()> {
    use std::os::unix::fs::{PermissionsExt, symlink};

    let (folder, x) = (tempdir()?, Tensor::new(1u8, CPU)?);
    let [plain, saved, link] = ["plain", "saved", "link"].map(|name| folder.path().join(name));
    let mode = |path: &Path| fs::metadata(path).unwrap().permissions().mode() & 0o777;
    fs::write(&plain, "")?;
    x.save_safetensors("x", &saved)?;
    assert_eq!(mode(&saved), mode(&plain));

    fs::set_permissions(&saved, fs::Permissions::from_mode(0o640))?;
    symlink(&saved, &link)?;
    x.save_safetensors("y", &link)?;
    assert!(link.is_symlink() && safetensors::load(&saved, CPU)?.contains_key("y"));
    assert_eq!(mode(&saved), 0o640);
    Ok(())
}
