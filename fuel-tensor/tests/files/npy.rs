//! NumPy's files.

use std::{collections::HashMap, fs};

use fuel_tensor::{DType, Result, Tensor, nn::VarBuilder, npy::NpzTensors};
use tempfile::{NamedTempFile, tempdir};

use crate::{CPU, assert_same, contents, fixture, hooked::assert_says, samples, unstored};

fn read(name: &str) -> Result<Tensor> {
    Tensor::read_npy(fixture(name))
}

fn bytes_of(header: &str, data: &[u8]) -> Vec<u8> {
    [b"\x93NUMPY\x01\0", &(header.len() as u16).to_le_bytes()[..], header.as_bytes(), data].concat()
}

#[test]
fn every_dtype_loads_in_either_byte_order_and_element_order() -> Result<()> {
    let (file, samples) = (NpzTensors::new(fixture("dtypes.npz"))?, samples()?);
    assert_eq!(file.names().len(), 3 * samples.len());
    for name in file.names() {
        let expected = &samples[name.split('.').next().unwrap()];
        assert_eq!(contents(&file.get(name)?.unwrap()), contents(expected), "{name}");
        assert_eq!(file.get_shape_and_dtype(name)?, (expected.shape().clone(), expected.dtype()));
    }
    Ok(())
}

#[test]
fn every_version_and_rank_loads() -> Result<()> {
    for name in ["version-1.npy", "version-2.npy", "version-3.npy"] {
        assert_eq!(contents(&read(name)?), contents(&samples()?["float32"]));
    }
    assert_eq!(read("scalar.npy")?.to_scalar::<f32>()?, 2.5);
    assert_eq!(read("vector.npy")?.to_vec1::<u8>()?, [0, 1, 2, 3]);
    assert_eq!(read("empty.npy")?.dims(), [0, 3]);
    assert_eq!(read("fortran.npy")?.to_vec2::<f32>()?, [[0., 2., 4.], [1., 3., 5.]]);
    let cube = Tensor::arange(0f64, 24., CPU)?.reshape((2, 3, 4))?;
    assert_eq!(contents(&read("fortran-3d.npy")?), contents(&cube));

    let from_python_2 = NamedTempFile::new()?;
    let header = "{'shape': (1L, 2L), 'fortran_order': False, 'descr': '|u1'}\n";
    fs::write(&from_python_2, bytes_of(header, &[7, 9]))?;
    assert_eq!(Tensor::read_npy(&from_python_2)?.to_vec2::<u8>()?, [[7, 9]]);
    Ok(())
}

#[test]
fn written_bytes_are_numpys() -> Result<()> {
    for name in ["version-1.npy", "scalar.npy", "vector.npy", "empty.npy"] {
        let file = NamedTempFile::new()?;
        read(name)?.write_npy(&file)?;
        assert_eq!(fs::read(file)?, fs::read(fixture(name))?, "{name}");
    }
    Ok(())
}

#[test]
fn what_is_written_reads_the_same() -> Result<()> {
    let (mut tensors, file) = (samples()?, NamedTempFile::new()?);
    tensors.extend(unstored()?);
    let listed: Vec<_> = tensors.iter().collect();
    Tensor::write_npz(&listed, &file)?;
    let found = Tensor::read_npz(&file)?;
    assert!(found.iter().map(|(name, _)| name).eq(listed.iter().map(|(name, _)| *name)));
    assert_same(&found.into_iter().collect::<HashMap<_, _>>(), &tensors);

    let (x, before) = (&tensors["float32"], fs::read(&file)?);
    assert_says(x.to_dtype(DType::BF16)?.write_npy(&file), &["NumPy has no bf16"]);
    assert_says(Tensor::write_npz(&[("x", x), ("x", x)], &file), &["array `x`", "Duplicate"]);
    assert_eq!(fs::read(&file)?, before);
    Ok(())
}

#[test]
fn arrays_are_found_by_name() -> Result<()> {
    let path = fixture("plain.npz");
    assert_eq!(Tensor::read_npz_by_name(&path, &["bias", "weight"])?[0].dims(), [4]);
    assert!(NpzTensors::new(&path)?.get("bais")?.is_none());
    let expected = ["plain.npz", "no tensor `bais`", "nearest: `bias`"];
    assert_says(Tensor::read_npz_by_name(&path, &["bais"]), &expected);
    let weights = VarBuilder::from_npz(&path, DType::F32, CPU)?;
    assert_eq!(weights.get(4, "bias")?.to_vec1::<f32>()?, [0., 1., 2., 3.]);
    assert_says(weights.get(4, "bais"), &expected);
    Ok(())
}

#[test]
fn an_unreadable_array_is_named_and_leaves_the_others() -> Result<()> {
    let file = NpzTensors::new(fixture("unreadable.npz"))?;
    for name in ["complex", "text", "objects", "records"] {
        assert_says(file.get(name), &["unreadable.npz", name, "is not supported"]);
    }
    assert_eq!(file.get("fine")?.unwrap().to_vec1::<f32>()?, [1., 1.]);
    Ok(())
}

#[test]
fn a_file_cut_anywhere_is_called_truncated() -> Result<()> {
    let folder = tempdir()?;
    let path = folder.path().join("cut");
    let (array, archive) = (fs::read(fixture("version-2.npy"))?, fs::read(fixture("plain.npz"))?);
    for len in 0..array.len() {
        fs::write(&path, &array[..len])?;
        assert_says(Tensor::read_npy(&path), &["cut: ", "truncated"]);
    }
    for len in 0..archive.len() {
        fs::write(&path, &archive[..len])?;
        assert_says(Tensor::read_npz(&path), &["cut: ", "truncated"]);
    }
    Ok(())
}

#[test]
fn an_inconsistent_file_is_named_with_the_cause() -> Result<()> {
    let shaped = |shape: &str| {
        bytes_of(
            &format!("{{'descr': '<f4', 'fortran_order': False, 'shape': {shape}, }}"),
            &[0; 8],
        )
    };
    let folder = tempdir()?;
    let path = folder.path().join("bad.npy");
    for (bytes, cause) in [
        (shaped("(1,)"), "4 bytes after its array"),
        (shaped("(1000000000000,)"), "truncated"),
        (shaped("(4294967296, 4294967296)"), "4294967296"),
        (shaped("(-2,)"), "header is invalid"),
        (shaped(&"(".repeat(5000)), "header is invalid"),
        (bytes_of("{'descr': '<f4', 'shape': ()}", &[0; 4]), "fortran_order"),
        (b"\x93NUMPY\x04\0\0\0\0\0".to_vec(), "version 4.0"),
        (b"\x93NUMPY\x02\0\xff\xff\xff\xff".to_vec(), "claims 4294967295 bytes"),
        (b"1.0,2.0\n3.0,4.0\n".to_vec(), "not an npy file"),
        (fs::read(fixture("plain.npz"))?, "read_npz"),
    ] {
        fs::write(&path, bytes)?;
        assert_says(Tensor::read_npy(&path), &["bad.npy", cause]);
    }
    Ok(())
}

#[test]
fn a_flipped_bit_in_an_archive_is_noticed() -> Result<()> {
    let (mut bytes, file) = (fs::read(fixture("plain.npz"))?, NamedTempFile::new()?);
    let value = bytes.windows(4).position(|window| window == 96f32.to_le_bytes()).unwrap();
    bytes[value] ^= 1;
    fs::write(&file, bytes)?;
    assert_says(Tensor::read_npz(&file), &["array `weight`", "checksum"]);
    Ok(())
}
