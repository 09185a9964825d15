//! Matrix products on cuBLASLt, in its own column-major terms.

use std::{ffi::c_void, mem::MaybeUninit, ptr, sync::Arc};

use cudarc::cublaslt::sys::{
    self as lt, cublasComputeType_t::*, cublasLtMatmulDescAttributes_t::*,
    cublasLtMatmulPreferenceAttributes_t::*, cublasLtMatrixLayoutAttribute_t::*, cudaDataType_t::*,
};
use fuel_core::{DType, Result};

use super::{
    Failure, Handle,
    context::{Context, CudaStream},
    libraries,
    memory::DeviceMemory,
    released,
};

/// What NVIDIA recommends from Hopper on. Earlier cards use less of it.
const WORKSPACE_BYTES: usize = 32 << 20;

/// Its kernels may assume this of a bias, and no preference can tell them otherwise.
pub const BIAS_ALIGNMENT: u64 = 16;

/// How a batch of matrices is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Matrix {
    pub dtype: DType,
    /// The stored rows, which are adjacent in memory.
    pub rows: usize,
    pub columns: usize,
    pub column_stride: usize,
    pub batch_stride: usize,
    /// Whether the product takes the transpose of what is stored.
    pub transposed: bool,
    /// A power of two, at most 256, that divides the address of each matrix.
    pub alignment: u32,
}

/// `d = a × b`, plus a bias with one value for each row of `d`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Problem {
    pub a: Matrix,
    pub b: Matrix,
    pub d: Matrix,
    pub batch: usize,
    pub has_bias: bool,
    pub allows_tf32: bool,
}

/// Where the operands of one product are. They must be live, and as its [`Problem`] says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Addresses {
    pub a: u64,
    pub b: u64,
    pub d: u64,
    pub bias: Option<u64>,
}

/// A cuBLASLt object, and how to destroy it.
struct Owned<T>(Handle<T>, unsafe fn(*mut T) -> Result<(), Failure>);

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        // SAFETY: the function is this type's destructor, and the handle is not used again.
        released(unsafe { self.1(self.0.0) });
    }
}

/// Makes an [`Owned`] with `$create`, whose first parameter takes the new handle.
macro_rules! create {
    ($create:ident($($argument:expr),*), $destroy:ident) => {{
        let mut handle = Handle::null();
        call!(lt::$create(&mut handle.0, $($argument),*))
            .map(|()| Owned(handle, |handle| call!(lt::$destroy(handle))))
    }};
}

/// Sets an attribute of an [`Owned`] to `$value`, which must have the attribute's type.
macro_rules! set {
    ($setter:ident($object:expr, $attribute:expr, $value:expr)) => {{
        let value = $value;
        call!(lt::$setter($object.0.0, $attribute, (&raw const value).cast(), size_of_val(&value)))
    }};
}

/// The algorithm that cuBLASLt chose for a problem, and the descriptors that a call takes.
pub struct Plan {
    problem: Problem,
    operation: Owned<lt::cublasLtMatmulDescOpaque_t>,
    layouts: [Owned<lt::cublasLtMatrixLayoutOpaque_t>; 3],
    algorithm: lt::cublasLtMatmulAlgo_t,
}

/// cuBLASLt on one card.
pub struct Library {
    handle: Handle<lt::cublasLtContext>,
    workspace: DeviceMemory,
    context: Arc<Context>,
}

impl Library {
    /// `None` if it is not installed.
    pub fn open(stream: &Arc<CudaStream>) -> Result<Option<Self>> {
        if !libraries::has_blas() {
            return Ok(None);
        }
        let workspace = DeviceMemory::new(stream, WORKSPACE_BYTES)?;
        let mut handle = Handle::null();
        // SAFETY: the library is there, the pointer is valid, and the card's context is current.
        stream.context.with(|| unsafe { call!(lt::cublasLtCreate(&mut handle.0)) })?;
        Ok(Some(Self { handle, workspace, context: stream.context.clone() }))
    }

    /// Fails if cuBLASLt has no algorithm for `problem`.
    pub fn plan(&self, problem: Problem) -> Result<Plan> {
        let _bound = self.context.bind()?;
        let (operation, preference) = (operation(&problem)?, preference(&problem)?);
        let [a, b, d] = [problem.a, problem.b, problem.d].map(|one| layout(&one, problem.batch));
        let layouts = [a?, b?, d?];
        let [a, b, d] = layouts.each_ref().map(|layout| layout.0.0);
        let (mut best, mut found) = (MaybeUninit::zeroed(), 0);
        // SAFETY: the descriptors are alive, there is room for one result, and zeros are a valid
        // result where none is written.
        let best = unsafe {
            call!(lt::cublasLtMatmulAlgoGetHeuristic(
                self.handle.0,
                operation.0.0,
                a,
                b,
                d,
                d,
                preference.0.0,
                1,
                best.as_mut_ptr(),
                &mut found,
            ))?;
            best.assume_init()
        };
        let status = match found {
            0 => lt::cublasStatus_t::CUBLAS_STATUS_NOT_SUPPORTED,
            _ => best.state,
        };
        super::Status::check(status, "cublasLtMatmulAlgoGetHeuristic")?;
        Ok(Plan { problem, operation, layouts, algorithm: best.algo })
    }

    /// Issues a product. Products share the workspace, so they must run one after another.
    pub fn multiply(&self, plan: &mut Plan, at: &Addresses, stream: &CudaStream) -> Result<()> {
        let _bound = self.context.bind()?;
        let (singles, doubles) = ([1f32, 0.], [1f64, 0.]);
        let [one, zero]: [*const c_void; 2] = match plan.problem.d.dtype {
            DType::F64 => doubles.each_ref().map(|scale| ptr::from_ref(scale).cast()),
            _ => singles.each_ref().map(|scale| ptr::from_ref(scale).cast()),
        };
        let [a, b, d] = plan.layouts.each_ref().map(|layout| layout.0.0);
        let on_card = |address: u64| ptr::without_provenance_mut::<c_void>(address as usize);
        // SAFETY: the descriptors are alive, the scales have the type that `operation` names, the
        // bias attribute is a pointer, and the operands are as the plan says.
        unsafe {
            if let Some(bias) = at.bias {
                let attribute = CUBLASLT_MATMUL_DESC_BIAS_POINTER;
                set!(cublasLtMatmulDescSetAttribute(plan.operation, attribute, bias))?;
            }
            call!(lt::cublasLtMatmul(
                self.handle.0,
                plan.operation.0.0,
                one,
                on_card(at.a),
                a,
                on_card(at.b),
                b,
                zero,
                on_card(at.d),
                d,
                on_card(at.d),
                d,
                &plan.algorithm,
                on_card(self.workspace.address()),
                WORKSPACE_BYTES,
                stream.handle.0.cast(),
            ))?;
        }
        Ok(())
    }
}

impl Drop for Library {
    fn drop(&mut self) {
        // SAFETY: the handle is not used again, and the call waits for the products that use it.
        released(self.context.with(|| unsafe { call!(lt::cublasLtDestroy(self.handle.0)) }));
    }
}

fn operation(problem: &Problem) -> Result<Owned<lt::cublasLtMatmulDescOpaque_t>> {
    let (compute, scale) = match problem.a.dtype {
        DType::F64 => (CUBLAS_COMPUTE_64F, CUDA_R_64F),
        DType::F32 if problem.allows_tf32 => (CUBLAS_COMPUTE_32F_FAST_TF32, CUDA_R_32F),
        _ => (CUBLAS_COMPUTE_32F, CUDA_R_32F),
    };
    let epilogue = match problem.has_bias {
        true => lt::cublasLtEpilogue_t::CUBLASLT_EPILOGUE_BIAS,
        false => lt::cublasLtEpilogue_t::CUBLASLT_EPILOGUE_DEFAULT,
    };
    // `CUBLAS_OP_N` is 0 and `CUBLAS_OP_T` is 1.
    let attributes = [
        (CUBLASLT_MATMUL_DESC_TRANSA, u32::from(problem.a.transposed)),
        (CUBLASLT_MATMUL_DESC_TRANSB, u32::from(problem.b.transposed)),
        (CUBLASLT_MATMUL_DESC_EPILOGUE, epilogue as u32),
    ];
    // SAFETY: the library is there, the bias is a pointer, and the other attributes have 32 bits.
    unsafe {
        let operation =
            create!(cublasLtMatmulDescCreate(compute, scale), cublasLtMatmulDescDestroy)?;
        for (attribute, value) in attributes {
            set!(cublasLtMatmulDescSetAttribute(operation, attribute, value))?;
        }
        // The heuristic may look at the address of the bias, but never reads from it.
        let bias = if problem.has_bias { BIAS_ALIGNMENT } else { 0 };
        set!(cublasLtMatmulDescSetAttribute(operation, CUBLASLT_MATMUL_DESC_BIAS_POINTER, bias))?;
        Ok(operation)
    }
}

fn layout(matrix: &Matrix, batch: usize) -> Result<Owned<lt::cublasLtMatrixLayoutOpaque_t>> {
    let dtype = match matrix.dtype {
        DType::BF16 => CUDA_R_16BF,
        DType::F16 => CUDA_R_16F,
        DType::F64 => CUDA_R_64F,
        _ => CUDA_R_32F,
    };
    let (rows, columns) = (matrix.rows as u64, matrix.columns as u64);
    let (count, stride) =
        (CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET);
    // SAFETY: the library is there, the count is an `i32`, and the stride an `i64`.
    unsafe {
        let layout = create!(
            cublasLtMatrixLayoutCreate(dtype, rows, columns, matrix.column_stride as i64),
            cublasLtMatrixLayoutDestroy
        )?;
        set!(cublasLtMatrixLayoutSetAttribute(layout, count, batch as i32))?;
        set!(cublasLtMatrixLayoutSetAttribute(layout, stride, matrix.batch_stride as i64))?;
        Ok(layout)
    }
}

fn preference(problem: &Problem) -> Result<Owned<lt::cublasLtMatmulPreferenceOpaque_t>> {
    // The other schemes add the parts of a split product in the output's dtype.
    let scheme = lt::cublasLtReductionScheme_t::CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE;
    let attributes = [
        (CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, scheme as u32),
        (CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, problem.a.alignment),
        (CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, problem.b.alignment),
        (CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, problem.d.alignment),
        (CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, problem.d.alignment),
    ];
    // SAFETY: the library is there, the workspace's size has 64 bits, and the rest have 32.
    unsafe {
        let preference =
            create!(cublasLtMatmulPreferenceCreate(), cublasLtMatmulPreferenceDestroy)?;
        let workspace = CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES;
        set!(cublasLtMatmulPreferenceSetAttribute(preference, workspace, WORKSPACE_BYTES as u64))?;
        for (attribute, value) in attributes {
            set!(cublasLtMatmulPreferenceSetAttribute(preference, attribute, value))?;
        }
        Ok(preference)
    }
}
