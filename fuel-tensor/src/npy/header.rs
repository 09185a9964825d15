//! The start of an `.npy` file.
//!
//! The `npyz` crate reads these too, but panics in debug builds on a shape that overflows.

use std::io::Read;

use safetensors::Dtype;
use serde::Deserialize;

use crate::{
    Context, DType, Error, Result, Shape, bail,
    safetensors::{expect_len, stored_dtype},
};

const MAGIC: &[u8] = b"\x93NUMPY";

/// NumPy's own limit.
const MAX_HEADER: u64 = 10_000;

/// NumPy starts the data at a multiple of this.
const ALIGNMENT: usize = 64;

const TYPE_CODES: [(&str, Dtype); 12] = [
    ("b1", Dtype::BOOL),
    ("u1", Dtype::U8),
    ("i1", Dtype::I8),
    ("u2", Dtype::U16),
    ("i2", Dtype::I16),
    ("u4", Dtype::U32),
    ("i4", Dtype::I32),
    ("u8", Dtype::U64),
    ("i8", Dtype::I64),
    ("f2", Dtype::F16),
    ("f4", Dtype::F32),
    ("f8", Dtype::F64),
];

/// What turns a header's Python into JSON, once it has no spaces. Python 2 ends sizes with `L`.
const TO_JSON: [(&str, &str); 9] = [
    ("'", "\""),
    ("True", "true"),
    ("False", "false"),
    ("L,", ","),
    ("L)", ")"),
    (",)", ")"),
    (",}", "}"),
    ("(", "["),
    (")", "]"),
];

/// A header that has been checked against the length of its file.
pub(super) struct Header {
    pub dtype: Dtype,
    pub shape: Shape,
    pub is_big_endian: bool,
    pub is_fortran_order: bool,
    pub data_len: usize,
}

#[derive(Deserialize)]
struct Fields {
    descr: serde_json::Value,
    fortran_order: bool,
    shape: Vec<usize>,
}

impl Header {
    /// Reads up to the data.
    pub fn read(file: impl Read, file_len: u64) -> Result<Self> {
        let (text, data_start) = read_text(file, file_len)?;
        let python: String = text.split_whitespace().collect();
        let json = TO_JSON.iter().fold(python, |text, (from, to)| text.replace(from, to));
        let fields: Fields = serde_json::from_str(&json).context("the npy header is invalid")?;

        let descr = fields.descr.as_str().unwrap_or_default();
        let code = descr.trim_start_matches(['<', '>', '|', '=']);
        let Some(&(_, dtype)) = TYPE_CODES.iter().find(|(known, _)| *known == code) else {
            return Err(Error::DType(format!(
                "the dtype {} is not supported: only booleans, integers and floats of up to 64 \
                 bits are",
                fields.descr
            )));
        };
        let shape = Shape::from(fields.shape);
        shape.check_limits()?;
        let data_len = shape.elem_count().saturating_mul(dtype.bitsize() / 8);
        let end = data_start.saturating_add(data_len as u64);
        expect_len(file_len, end)?;
        if file_len > end {
            bail!("the file has {} bytes after its array of {shape}", file_len - end);
        }
        let (is_big_endian, is_fortran_order) = (descr.starts_with('>'), fields.fortran_order);
        Ok(Self { dtype, shape, is_big_endian, is_fortran_order, data_len })
    }
}

/// The header's text, and where that ends.
fn read_text(mut file: impl Read, file_len: u64) -> Result<(String, u64)> {
    let mut end = 0;
    let mut next = |len: u64| {
        end += len;
        expect_len(file_len, end)?;
        let mut bytes = vec![0; len as usize];
        file.read_exact(&mut bytes)?;
        Result::<_>::Ok(bytes)
    };
    let start = next(MAGIC.len() as u64 + 2)?;
    let len_bytes = match start.strip_prefix(MAGIC) {
        Some([1, 0]) => next(2)?,
        Some([2 | 3, 0]) => next(4)?,
        Some([major, minor]) => bail!("version {major}.{minor} of the npy format is not supported"),
        _ if start.starts_with(b"PK") => bail!("this is an archive: read it with read_npz"),
        _ => bail!("this is not an npy file"),
    };
    let len = len_bytes.iter().rev().fold(0, |len, &byte| len << 8 | u64::from(byte));
    if len > MAX_HEADER {
        bail!("the npy header claims {len} bytes, and may have {MAX_HEADER}");
    }
    Ok((String::from_utf8_lossy(&next(len)?).into_owned(), end))
}

/// All that goes before the data of a row-major array.
pub(super) fn encode(dtype: DType, dims: &[usize]) -> Result<Vec<u8>> {
    let Some((code, _)) = TYPE_CODES.iter().find(|(_, known)| *known == stored_dtype(dtype)) else {
        return Err(Error::DType(format!("NumPy has no {dtype}: convert it with to_dtype")));
    };
    let order = if dtype.size_in_bytes() == 1 { '|' } else { '<' };
    let sizes: Vec<String> = dims.iter().map(usize::to_string).collect();
    let shape = sizes.join(", ") + if dims.len() == 1 { "," } else { "" };
    let text =
        format!("{{'descr': '{order}{code}', 'fortran_order': False, 'shape': ({shape}), }}");
    let start = MAGIC.len() + 4;
    let len = (start + text.len() + 1).next_multiple_of(ALIGNMENT) - start;
    let text = format!("{text:<width$}\n", width = len - 1);
    Ok([MAGIC, &[1, 0], &(len as u16).to_le_bytes(), text.as_bytes()].concat())
}
