//! The generator's programs, spelled in CUDA C.

mod scalar;

use std::fmt::Write;

use fuel_core::{
    DType, Scalar,
    kernel::{BinaryOp, CompareOp, UnaryOp, UserCode},
};
use fuel_gpu::{Dialect, FAULT_WORDS, Port, Program, TensorCores, Type, Variant};

use scalar::type_name;

/// What every program starts with. The stand-in driver has a plain twin of each function in the
/// first part.
pub(crate) const PRELUDE: &str = concat!(include_str!("ptx.cuh"), include_str!("prelude.cuh"));

/// The source of a kernel named `FUEL_KERNEL`. Its parameters are a pointer for each port, one to
/// the fault flag if it can fault, and the argument words.
pub(crate) fn source(variant: &Variant) -> String {
    variant.source(&CudaC { ports: variant.ports() })
}

struct CudaC<'a> {
    ports: &'a [Port],
}

fn spell(Type { dtype, quad }: Type) -> String {
    if quad { format!("Quad<{}>", type_name(dtype)) } else { type_name(dtype).into() }
}

impl Dialect for CudaC<'_> {
    fn program(&self, program: &Program<'_>) -> String {
        let mut source = String::new();
        for array in &program.shared {
            let _ = writeln!(
                source,
                "__shared__ {} {}[{}];",
                spell(array.entry),
                array.name,
                array.len
            );
        }
        let threads = program.threads;
        let blocks = program.resident_groups.map_or_else(String::new, |count| format!(", {count}"));
        let _ = write!(
            source,
            "extern \"C\" __global__ void __launch_bounds__({threads}{blocks}) FUEL_KERNEL("
        );
        for (number, port) in program.ports.iter().enumerate() {
            let dtype = if port.dtype == DType::Bool { DType::U8 } else { port.dtype };
            let entry = spell(Type { dtype, quad: port.quad });
            let access = if port.written { "" } else { "const " };
            let _ = write!(source, "{access}{entry}* __restrict__ port{number}, ");
        }
        if program.can_fault {
            source += "u32* flag, ";
        }
        // As a grid constant, the words can be indexed at run time without a copy on the stack.
        let _ = writeln!(
            source,
            "const __grid_constant__ Words<{}> words) {{\n{}{}}}",
            program.words, program.functions, program.statements
        );
        source
    }

    fn declare(&self, name: &str, of: Type, value: &str, _mutable: bool) -> String {
        format!("{} {name} = {value};", spell(of))
    }

    fn function(&self, name: &str, result: Type, body: &str) -> String {
        format!("auto {name} = [&](u32 i) -> {} {{\n{body}}};\n", spell(result))
    }

    fn user_source<'a>(&self, code: &'a UserCode) -> Option<&'a str> {
        code.cuda.as_deref()
    }

    fn word(&self, index: usize) -> String {
        format!("words.at[{index}]")
    }

    fn four_words(&self, index: &str) -> String {
        format!("words.four({index})")
    }

    fn group(&self) -> String {
        "blockIdx.x".into()
    }

    fn thread(&self) -> String {
        "threadIdx.x".into()
    }

    fn subgroup(&self) -> String {
        "threadIdx.x / 32u".into()
    }

    fn literal(&self, value: Scalar, dtype: DType) -> String {
        scalar::literal(value, dtype)
    }

    fn quad(&self, dtype: DType, lanes: [&str; 4]) -> String {
        format!("Quad<{}>{{{}}}", type_name(dtype), lanes.join(", "))
    }

    fn join_words(&self, dtype: DType, words: &[&str]) -> String {
        let bits = match words {
            [low, high] => format!("(u64){high} << 32 | {low}"),
            _ => words.concat(),
        };
        scalar::from_bits(dtype, &bits)
    }

    fn split_words(&self, value: &str) -> [String; 2] {
        [format!("(u32){value}"), format!("(u32)((u64){value} >> 32)")]
    }

    fn cast(&self, from: DType, to: DType, value: &str) -> String {
        scalar::cast(from, to, value)
    }

    // Under `--fmad=false` the compiler merges no ops.
    fn round(&self, dtype: DType, value: &str) -> String {
        if dtype.is_half() { format!("widen(to_{dtype}({value}))") } else { value.into() }
    }

    fn unary(&self, op: UnaryOp, dtype: DType, value: &str) -> String {
        scalar::unary(op, dtype, value)
    }

    fn binary(&self, op: BinaryOp, dtype: DType, a: &str, b: &str) -> String {
        scalar::binary(op, dtype, a, b)
    }

    fn greater(&self, dtype: DType, a: &str, b: &str) -> String {
        format!("{}({a}, {b})", if dtype == DType::F32 { "fmaxf" } else { "fmax" })
    }

    fn compare(&self, op: CompareOp, _: DType, a: &str, b: &str) -> String {
        let symbol = match op {
            CompareOp::Eq => "==",
            CompareOp::Ne => "!=",
            CompareOp::Lt => "<",
            CompareOp::Le => "<=",
            CompareOp::Gt => ">",
            CompareOp::Ge => ">=",
        };
        format!("{a} {symbol} {b}")
    }

    fn is_nan(&self, _: DType, value: &str) -> String {
        format!("{value} != {value}")
    }

    fn select(&self, condition: &str, yes: &str, no: &str) -> String {
        format!("{condition} ? {yes} : {no}")
    }

    fn multiply_add(&self, dtype: DType, a: &str, b: &str, c: &str) -> String {
        match dtype {
            DType::F32 => format!("fmaf({a}, {b}, {c})"),
            DType::F64 => format!("fma({a}, {b}, {c})"),
            _ => format!("(u64){a} * (u64){b} + (u64){c}"),
        }
    }

    fn multiply_high(&self, a: &str, b: &str) -> String {
        format!("__umulhi({a}, {b})")
    }

    fn load(&self, port: usize, index: &str) -> String {
        let entry = format!("port{port}[{index}]");
        if self.ports[port].dtype.is_half() { format!("widen({entry})") } else { entry }
    }

    fn store(&self, port: usize, index: &str, value: &str) -> String {
        match self.ports[port].dtype {
            dtype if dtype.is_half() => format!("port{port}[{index}] = to_{dtype}({value});"),
            _ => format!("port{port}[{index}] = {value};"),
        }
    }

    fn unrolling(&self, wholly: bool) -> Option<&'static str> {
        Some(if wholly { "#pragma unroll" } else { "#pragma unroll 1" })
    }

    fn barrier(&self) -> String {
        "__syncthreads();".into()
    }

    fn shuffle_xor(&self, _: DType, value: &str, mask: &str) -> String {
        format!("__shfl_xor_sync(0xffffffffu, {value}, {mask})")
    }

    fn raise(&self, record: [&str; FAULT_WORDS]) -> String {
        format!("raise_fault(flag, {});", record.join(", "))
    }

    fn tensor_cores(&self) -> Option<&dyn TensorCores> {
        Some(self)
    }
}

impl TensorCores for CudaC<'_> {
    fn pack(&self, dtype: DType, low: &str, high: &str) -> String {
        format!("pack_{dtype}({low}, {high})")
    }

    fn bits(&self, value: &str) -> String {
        format!("__float_as_uint({value})")
    }

    fn exp2(&self, value: &str) -> String {
        format!("ex2_approx({value})")
    }

    fn multiply(&self, dtype: DType, sums: [&str; 4], left: [&str; 4], right: [&str; 2]) -> String {
        format!("mma_m16n8k16_{dtype}({});", [&sums[..], &left, &right].concat().join(", "))
    }
}
