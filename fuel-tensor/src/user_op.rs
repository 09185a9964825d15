//! Ops that a program brings its own code for.

use std::sync::Arc;

use fuel_core::{
    kernel::{HostCode, HostInput, UserCode},
    with_element_type,
};

use crate::{DType, Error, Result, Shape, Tensor, WithDType, lazy::Call};

type Gradient = dyn Fn(&[Tensor], &Tensor, &Tensor) -> Result<Vec<Option<Tensor>>> + Send + Sync;

/// An op with its own CPU code or GPU source, and its own gradient. It is as lazy as any other.
///
/// On a GPU that it has no source for, its CPU code runs on a copy of the inputs, unless the device
/// is strict. Make it once and keep it, since plans and kernels are cached for each one made.
///
/// ```
/// use fuel_tensor::{Device, UserOp, Var};
///
/// let cube = UserOp::new("cube")
///     .cpu(|inputs, output: &mut [f32]| {
///         let x = inputs[0].elements::<f32>()?;
///         output.iter_mut().zip(x.iter()).for_each(|(y, x)| *y = x * x * x);
///         Ok(())
///     })
///     .wgsl("let x = input0(i); return x * x * x;")
///     .cuda("float x = input0(i); return x * x * x;")
///     .gradient(|inputs, _, gradient| Ok(vec![Some(((inputs[0].sqr()? * 3.)? * gradient)?)]));
///
/// let x = Var::new(&[1f32, 2.], &Device::best_available())?;
/// let y = cube.apply(&[&x], x.shape(), x.dtype())?;
/// assert_eq!(y.to_vec1::<f32>()?, [1., 8.]);
/// assert_eq!(y.backward()?.get(&x).unwrap().to_vec1::<f32>()?, [3., 12.]);
/// # Ok::<(), fuel_tensor::Error>(())
/// ```
#[doc(alias = "CustomOp")]
#[derive(Clone)]
pub struct UserOp {
    code: UserCode,
    /// The CPU code, and the type that it writes.
    host: Option<(Arc<HostCode>, DType)>,
    gradient: Option<Arc<Gradient>>,
}

impl UserOp {
    /// An op with no code yet, which errors call `name`.
    pub fn new(name: &'static str) -> Self {
        let code = UserCode { name, host: None, wgsl: None, cuda: None };
        Self { code, host: None, gradient: None }
    }

    /// Sets the CPU code. It gets each input in row-major order, and the output filled with zeros.
    /// An error from it comes from the read. It must not itself read tensors.
    pub fn cpu<T: WithDType>(
        mut self,
        code: impl Fn(&[HostInput<'_>], &mut [T]) -> Result<()> + Send + Sync + 'static,
    ) -> Self {
        let on_bytes = move |inputs: &[HostInput<'_>], output: &mut [u8]| {
            if let Ok(aligned) = bytemuck::try_cast_slice_mut(output) {
                return code(inputs, aligned);
            }
            let mut aligned = bytemuck::pod_collect_to_vec(output);
            code(inputs, &mut aligned)
                .map(|()| output.copy_from_slice(bytemuck::cast_slice(&aligned)))
        };
        let host: Arc<HostCode> = Arc::new(on_bytes);
        self.code.host = Some(Arc::downgrade(&host));
        self.host = Some((host, T::DTYPE));
        self
    }

    /// Sets the source for wgpu: the body of a WGSL function that returns element `i`, a `u32`, of
    /// the output in row-major order.
    ///
    /// It may call `input0(j)` for element `j` of the first input (the last, past its end),
    /// `input0_size(axis)`, the same for `input1` and so on, and `output_size(axis)`. Half types
    /// come and go as `f32`, `Bool` and `U8` as `u32`, and `I64` as a `vec2u` of its low and high
    /// words. Source that does not compile is an error from the read.
    pub fn wgsl(mut self, body: &str) -> Self {
        self.code.wgsl = Some(body.into());
        self
    }

    /// Sets the source for CUDA: the same function as for [`wgsl`](Self::wgsl), in CUDA C with no
    /// headers. Half types come and go as `float`.
    pub fn cuda(mut self, body: &str) -> Self {
        self.code.cuda = Some(body.into());
        self
    }

    /// Sets the rule, which is as for [`with_gradient`](crate::backprop::with_gradient). Without
    /// one, a backward pass that reaches the op is an error.
    pub fn gradient(
        mut self,
        rule: impl Fn(&[Tensor], &Tensor, &Tensor) -> Result<Vec<Option<Tensor>>>
        + Send
        + Sync
        + 'static,
    ) -> Self {
        self.gradient = Some(Arc::new(rule));
        self
    }

    /// The op's output for `inputs`, which has this `shape` and `dtype`. There must be at least one
    /// input. None may be empty unless the output is.
    #[track_caller]
    pub fn apply(
        &self,
        inputs: &[&Tensor],
        shape: impl Into<Shape>,
        dtype: DType,
    ) -> Result<Tensor> {
        let call = Call::to(self.code.name);
        let first = call.first_of(inputs)?;
        inputs.iter().try_for_each(|input| call.expect_same_device(first, input))?;
        let stored = with_element_type!(dtype, Stored => Stored::DTYPE);
        if let Some((_, written)) = self.host.as_ref().filter(|(_, written)| *written != stored) {
            return call
                .refuse(Error::DType(format!("its CPU code writes {written}, not {dtype}")));
        }
        let values: Vec<_> = inputs.iter().map(|input| input.value().into_owned()).collect();
        // As `U8` first, since a `Bool` must be 0 or 1.
        let output = call
            .record(first.device(), |graph| graph.user(&self.code, values, shape.into(), stored))?;
        let gradient = self.gradient.clone();
        call.with_rule(&call.cast(&output, dtype)?, inputs, move |inputs, output, of_output| {
            match &gradient {
                Some(rule) => rule(inputs, output, of_output),
                None => Ok(vec![None; inputs.len()]),
            }
        })
    }
}
