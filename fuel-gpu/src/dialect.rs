//! What differs between shading languages: spelling, and nothing else.
//!
//! The generator itself writes only what C and WGSL share: `while`, `if`, `break`, assignment,
//! indexing, the fields `x` to `w`, `u32` literals such as `7u`, and the operators on `u32` and on
//! truth values. Every operand that it passes here is a name or a literal, so it needs no brackets
//! and may be repeated.

use fuel_core::{
    DType, Fault, Scalar,
    kernel::{BinaryOp, CompareOp, UnaryOp, UserCode},
};

use crate::TensorCores;

/// The type of a value in generated code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Type {
    /// A [compute type](DType::compute_type), or `Bool` for the language's own truth values.
    pub dtype: DType,
    /// Whether it is four such values, in the fields `x`, `y`, `z` and `w`.
    pub quad: bool,
}

/// How a program reaches one buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Port {
    /// What the buffer stores. Loads give, and stores take, its compute type.
    pub dtype: DType,
    /// Whether it is an array of aligned groups of four elements, and not of elements.
    pub quad: bool,
    /// Whether the program stores to it. It never both loads and stores.
    pub written: bool,
}

/// An array in workgroup memory. A program has at most 16 KiB of them.
#[derive(Clone, Debug)]
pub struct SharedArray {
    /// Its name in the code.
    pub name: String,
    /// The type of an entry.
    pub entry: Type,
    /// The number of entries.
    pub len: u32,
}

/// The statements of a program, and all that they need declared.
#[derive(Debug)]
pub struct Program<'a> {
    /// The buffers, in the order of [`Dispatch::buffers`](crate::Dispatch::buffers).
    pub ports: &'a [Port],
    /// The number of argument words, a multiple of four. Word 0 is the number of workgroups, which
    /// is below 2³¹: a backend that rounds its grid up must make the extra ones return at once.
    pub words: usize,
    /// The threads in a workgroup: a power of two, up to 256.
    pub threads: u32,
    /// For a program that holds tiles in registers, how many of its workgroups a core should have
    /// registers for. A compiler that aims for more spills the tiles.
    pub resident_groups: Option<u32>,
    /// The arrays in workgroup memory, which may start with any contents.
    pub shared: Vec<SharedArray>,
    /// Whether it uses [`Dialect::shuffle_xor`] or [`Dialect::subgroup`]. Each subgroup must then be
    /// consecutive threads.
    pub uses_subgroups: bool,
    /// Whether it uses [`Dialect::raise`].
    pub can_fault: bool,
    /// Definitions from [`Dialect::function`], which the statements call.
    pub functions: String,
    /// The entry point's body.
    pub statements: String,
}

/// The spelling of a shading language. Each method returns an expression, unless it says otherwise.
pub trait Dialect {
    /// The whole source.
    fn program(&self, program: &Program<'_>) -> String;
    /// The statement that declares `name`.
    fn declare(&self, name: &str, of: Type, value: &str, mutable: bool) -> String;
    /// The definition of a function of the `U32` `i`, which sees the ports and the argument words.
    fn function(&self, name: &str, result: Type, body: &str) -> String;
    /// What `code` has in this language.
    fn user_source<'a>(&self, code: &'a UserCode) -> Option<&'a str>;
    /// Argument word `index`, as `U32`.
    fn word(&self, index: usize) -> String;
    /// The argument words from `4 * index` on, as a quad of `U32`s. `index` is not a literal.
    fn four_words(&self, index: &str) -> String;
    /// The workgroup's number in the grid, as `U32`.
    fn group(&self) -> String;
    /// The thread's number in its workgroup, as `U32`.
    fn thread(&self) -> String;
    /// Its subgroup's number in its workgroup, as `U32`.
    fn subgroup(&self) -> String;

    /// `value`, which `dtype` holds exactly. It may be infinite.
    fn literal(&self, value: Scalar, dtype: DType) -> String;
    /// Four values as one.
    fn quad(&self, dtype: DType, lanes: [&str; 4]) -> String;
    /// The value with these bits: one `U32`, or the low and the high one of an eight-byte type.
    fn join_words(&self, dtype: DType, words: &[&str]) -> String;
    /// The low and the high word of an `I64`.
    fn split_words(&self, value: &str) -> [String; 2];
    /// `value` converted between two compute types, as [`Scalar::cast`] does.
    fn cast(&self, from: DType, to: DType, value: &str) -> String;
    /// An `F32` or `F64` rounded to the float type `dtype`. The compiler must not merge the op that
    /// gave it with the ops that use it.
    fn round(&self, dtype: DType, value: &str) -> String;

    /// `op(value)`.
    fn unary(&self, op: UnaryOp, dtype: DType, value: &str) -> String;
    /// `op(a, b)`. An integer divisor is not zero.
    fn binary(&self, op: BinaryOp, dtype: DType, a: &str, b: &str) -> String;
    /// The greater of two floats, and either if one is NaN or both are zeros.
    fn greater(&self, dtype: DType, a: &str, b: &str) -> String {
        self.binary(BinaryOp::Max, dtype, a, b)
    }
    /// Whether `op` holds, as a truth value.
    fn compare(&self, op: CompareOp, dtype: DType, a: &str, b: &str) -> String;
    /// Whether a float is NaN, as a truth value.
    fn is_nan(&self, dtype: DType, value: &str) -> String;
    /// `yes` if the truth value `condition` holds, else `no`.
    fn select(&self, condition: &str, yes: &str, no: &str) -> String;
    /// `a · b + c`, fused where the hardware can.
    fn multiply_add(&self, dtype: DType, a: &str, b: &str, c: &str) -> String;
    /// The high word of the product of two `U32`s.
    fn multiply_high(&self, a: &str, b: &str) -> String;

    /// Entry `index` of a port.
    fn load(&self, port: usize, index: &str) -> String;
    /// The statement that stores entry `index` of a port and disturbs no other. The value is
    /// already rounded to the port's dtype.
    fn store(&self, port: usize, index: &str, value: &str) -> String;
    /// The line that has the next loop unrolled wholly, or not at all, where the language has one.
    fn unrolling(&self, _wholly: bool) -> Option<&'static str> {
        None
    }
    /// The statement after which a workgroup's threads see each other's writes to its memory.
    fn barrier(&self) -> String;
    /// `value` in the thread of this subgroup whose number differs by the bits of `mask`.
    fn shuffle_xor(&self, dtype: DType, value: &str, mask: &str) -> String;
    /// The statement that writes `record` to the fault flag, unless another thread has written one.
    /// The flag starts as zeros, and a record's first word is not zero.
    fn raise(&self, record: [&str; FAULT_WORDS]) -> String;
    /// Its spelling of tensor cores, which a [`Target`](crate::Target) that has them needs.
    fn tensor_cores(&self) -> Option<&dyn TensorCores> {
        None
    }
}

/// The size of a fault flag, in 32-bit words: the kind, an index's two words, and an axis's size.
pub const FAULT_WORDS: usize = 4;

pub(crate) const DIVISION_BY_ZERO: u32 = 1;
pub(crate) const INDEX_OUT_OF_RANGE: u32 = 2;

/// The fault that a finished program has left in its flag.
pub fn read_fault([kind, low, high, size]: [u32; FAULT_WORDS]) -> Option<Fault> {
    match kind {
        DIVISION_BY_ZERO => Some(Fault::DivisionByZero),
        INDEX_OUT_OF_RANGE => {
            let index = (u64::from(high) << 32 | u64::from(low)).cast_signed();
            Some(Fault::IndexOutOfRange { index, size: size as usize })
        }
        _ => None,
    }
}
