//! Step 2: the same device, with a matrix product of its own.

use fuel_tensor::backend::{
    Buffer, CompiledKernel, DeviceDescription, DynBackendDevice, Expr, Family, HostData, Kernel,
    Launch, MatmulDims, Operand, Scalar, Step, View, reference,
};
use fuel_tensor::{Context, DType, Fault, Result};

use super::simple::{SimpleBackend, on_bytes};

/// A device that multiplies matrices in `F32` itself, and leaves the rest to [`SimpleBackend`].
#[derive(Default)]
pub struct FastBackend(SimpleBackend);

/// A compiled product: the map that does whatever was fused onto it, with the product as its last
/// input.
struct Epilogue(Kernel);

impl DynBackendDevice for FastBackend {
    fn compile(&self, kernel: &Kernel) -> Result<Option<CompiledKernel>> {
        if kernel.family != Family::Matmul || kernel.inputs[0].compute_type() != DType::F32 {
            return self.0.compile(kernel);
        }
        Ok(Some(CompiledKernel::new(Epilogue::of(kernel))))
    }

    fn launch(&self, kernel: &CompiledKernel, launch: Launch<'_>) -> Result<Option<Fault>> {
        let Ok(Epilogue(epilogue)) = kernel.get() else { return self.0.launch(kernel, launch) };
        let Launch { count, geometry, mut inputs, outputs, scalars } = on_bytes(launch)?;
        let dims = MatmulDims::of(inputs[0].view.dims(), inputs[1].view.dims());
        let dims = dims.context("the matrices' sizes do not fit together")?;
        let product = multiply(&elements(&inputs[0]), &elements(&inputs[1]), dims);

        let product = HostData::from_vec(product);
        inputs.push(Operand::new(&product, DType::F32, View::contiguous(&[count])));
        // The product lives shorter than the launch's own buffers, so those are borrowed anew.
        let outputs = outputs.into_iter().map(|to| Operand::new(to.buffer, to.dtype, to.view));
        let launch = Launch { count, geometry, inputs, outputs: outputs.collect(), scalars };
        reference::run(epilogue, launch)
    }

    fn describe(&self) -> DeviceDescription {
        self.0.describe()
    }

    fn allocate(&self, dtype: DType, count: usize) -> Result<Buffer> {
        self.0.allocate(dtype, count)
    }

    fn upload(&self, dtype: DType, data: HostData) -> Result<Buffer> {
        self.0.upload(dtype, data)
    }

    fn download(&self, buffer: &Buffer, byte_offset: usize, destination: &mut [u8]) -> Result<()> {
        self.0.download(buffer, byte_offset, destination)
    }

    fn synchronize(&self) -> Result<()> {
        self.0.synchronize()
    }
}

impl Epilogue {
    fn of(kernel: &Kernel) -> Self {
        let mut map = Kernel { family: Family::Map, ..kernel.clone() };
        map.inputs.push(DType::F32);
        // The head is rounded to its step's dtype, so it becomes a load and a cast. The load goes
        // first, which moves every other step down by one.
        for step in &mut map.body {
            step.expr = match step.expr {
                Expr::Head => Expr::Cast(0),
                other => other.map_operands(|operand| operand + 1),
            };
        }
        map.body.insert(0, Step::new(Expr::Load(kernel.inputs.len()), DType::F32));
        map.outputs.iter_mut().for_each(|step| *step += 1);
        Self(map)
    }
}

/// The operand in row-major order. It may have any offset and strides, and be stored in 16 bits.
fn elements(operand: &Operand<&[u8]>) -> Vec<f32> {
    let view = operand.view.coalesced();
    let element = |position| Scalar::read(operand.buffer, operand.dtype, view.locate(position));
    (0..view.count()).map(|position| element(position).as_f64() as f32).collect()
}

fn multiply(left: &[f32], right: &[f32], dims: MatmulDims) -> Vec<f32> {
    let MatmulDims { m, n, k, .. } = dims;
    let mut product = vec![0.0; dims.count()];
    for (row, (sums, factors)) in product.chunks_mut(n).zip(left.chunks(k)).enumerate() {
        let matrix = &right[row / m * k * n..];
        for (factor, terms) in factors.iter().zip(matrix.chunks(n)) {
            // Along a row of each, so that the compiler vectorises it.
            for (sum, term) in sums.iter_mut().zip(terms) {
                *sum += factor * term;
            }
        }
    }
    product
}
