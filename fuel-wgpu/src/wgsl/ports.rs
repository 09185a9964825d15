//! Buffers as WGSL sees them: arrays of words, which a port's `load` or `store` function unpacks.

use std::array;

use fuel_core::DType;
use fuel_gpu::{Port, Type};

use super::{FIRST_PORT_BINDING, Wgsl, type_name};

/// The value of `bits`: a `vec2u` for an eight-byte dtype, else a `u32` with its high bits clear.
pub(super) fn decode(dtype: DType, bits: &str) -> String {
    match dtype {
        DType::Bool | DType::U8 | DType::U32 | DType::I64 => bits.into(),
        DType::I32 | DType::F32 => format!("bitcast<{dtype}>({bits})"),
        DType::BF16 | DType::F16 | DType::F64 => format!("decode_{dtype}({bits})"),
    }
}

/// The inverse of [`decode`]. It rounds to the half types.
pub(super) fn encode(dtype: DType, value: &str) -> String {
    match dtype {
        DType::Bool | DType::U8 | DType::U32 | DType::I64 => value.into(),
        DType::I32 | DType::F32 => format!("bitcast<u32>({value})"),
        DType::BF16 | DType::F16 | DType::F64 => format!("encode_{dtype}({value})"),
    }
}

/// The bindings and the function of each port.
pub(super) fn declare(ports: &[Port], dialect: &Wgsl<'_>) -> String {
    let (mut source, mut bindings) = (String::new(), FIRST_PORT_BINDING..);
    for (number, (&port, &pieces)) in ports.iter().zip(dialect.pieces).enumerate() {
        let entry_bytes = (port.dtype.size_in_bytes() * if port.quad { 4 } else { 1 }).max(4);
        let buffer =
            Buffer { number, port, pieces, piece_len: dialect.piece_bytes / entry_bytes as u64 };
        let entry = match entry_bytes {
            4 if port.written && buffer.shares_words() => "atomic<u32>",
            4 => "u32",
            8 => "vec2u",
            16 => "vec4u",
            _ => "eight_words",
        };
        let access = if port.written { "read_write" } else { "read" };
        for (piece, binding) in (0..pieces).zip(&mut bindings) {
            source += &format!(
                "@group(0) @binding({binding}) var<storage, {access}> port{number}_{piece}: array<{entry}>;\n"
            );
        }
        let value = type_name(Type { dtype: port.dtype.compute_type(), quad: port.quad });
        source += &match port.written {
            true => {
                format!("fn store{number}(index: u32, value: {value}) {{\n{}}}\n", buffer.store())
            }
            false => format!(
                "fn load{number}(index: u32) -> {value} {{\n{}}}\n",
                buffer.load(entry, &value)
            ),
        };
    }
    source
}

const FIELDS: [&str; 4] = ["x", "y", "z", "w"];

struct Buffer {
    number: usize,
    port: Port,
    pieces: u32,
    /// The entries in a piece.
    piece_len: u64,
}

impl Buffer {
    /// Whether an access covers only part of a word.
    fn shares_words(&self) -> bool {
        !self.port.quad && self.bits() < 32
    }

    fn bits(&self) -> usize {
        8 * self.port.dtype.size_in_bytes()
    }

    /// Declares `at`, the entry that holds `index`, and for part of a word its `shift`.
    fn locate(&self) -> String {
        if !self.shares_words() {
            return "  let at = index;\n".into();
        }
        let (bits, in_word) = (self.bits(), 32 / self.bits());
        format!("  let at = index / {in_word}u;\n  let shift = (index % {in_word}u) * {bits}u;\n")
    }

    /// `statement` of the entry `at`, in whichever piece that is.
    fn in_piece(&self, statement: impl Fn(&str) -> String) -> String {
        let branches = (0..self.pieces).rev().map(|piece| {
            let (number, first) = (self.number, u64::from(piece) * self.piece_len);
            match piece {
                0 => format!("{{ {} }}", statement(&format!("port{number}_0[at]"))),
                _ => {
                    let statement = statement(&format!("port{number}_{piece}[at - {first}u]"));
                    format!("if (at >= {first}u) {{ {statement} }}")
                }
            }
        });
        format!("  {}\n", branches.collect::<Vec<_>>().join(" else "))
    }

    fn load(&self, entry: &str, value_type: &str) -> String {
        let dtype = self.port.dtype;
        let lanes = match self.bits() {
            8 => array::from_fn(|lane| format!("(entry >> {}u) & 255u", 8 * lane)),
            16 => ["entry.x & 65535u", "entry.x >> 16u", "entry.y & 65535u", "entry.y >> 16u"]
                .map(String::from),
            32 => FIELDS.map(|field| format!("entry.{field}")),
            _ => ["low.xy", "low.zw", "high.xy", "high.zw"].map(|words| format!("entry.{words}")),
        };
        let value = if self.port.quad {
            format!("{value_type}({})", lanes.map(|bits| decode(dtype, &bits)).join(", "))
        } else if self.shares_words() {
            decode(dtype, &format!("(entry >> shift) & {}u", (1 << self.bits()) - 1))
        } else {
            decode(dtype, "entry")
        };
        let fetch = self.in_piece(|place| format!("entry = {place};"));
        format!("{}  var entry: {entry};\n{fetch}  return {value};\n", self.locate())
    }

    fn store(&self) -> String {
        let dtype = self.port.dtype;
        let [x, y, z, w] = FIELDS.map(|field| encode(dtype, &format!("value.{field}")));
        let entry = match self.bits() {
            _ if !self.port.quad => encode(dtype, "value"),
            8 => format!("{x} | ({y} << 8u) | ({z} << 16u) | ({w} << 24u)"),
            16 => format!("vec2u({x} | ({y} << 16u), {z} | ({w} << 16u))"),
            32 => format!("vec4u({x}, {y}, {z}, {w})"),
            _ => format!("eight_words(vec4u({x}, {y}), vec4u({z}, {w}))"),
        };
        let put = self.in_piece(|place| match self.shares_words() {
            // No other thread changes this element's bits, so the difference is still right when
            // it lands, whatever they do to the rest of the word.
            true => {
                let change = format!(
                    "((atomicLoad(&{place}) >> shift) ^ entry) & {}u",
                    (1 << self.bits()) - 1
                );
                format!("atomicXor(&{place}, ({change}) << shift);")
            }
            false => format!("{place} = entry;"),
        });
        format!("{}  let entry = {entry};\n{put}", self.locate())
    }
}
