//! The work that models spend their time in, at their sizes.

use fuel_tensor::{
    D, DType, Device, Result, Tensor,
    backend::{Expr, Family, Geometry, Kernel, Launch, Operand, Step, View, Window},
    nn::ops::{layer_norm, rms_norm, softmax},
};

type Workload = fn(DType, &Device) -> Result<()>;

/// The workloads must reach all of these on each card.
pub const ALGORITHMS: [&str; 8] = [
    "map",
    "rows",
    "thin_product",
    "tiled_product",
    "tensor_core_product",
    "attention",
    "streamed_attention",
    "tensor_core_attention",
];

pub const WORKLOADS: [(&str, Workload); 14] = [
    ("gated activation", |dtype, on| {
        let [gate, up] = stored([&[512, 4096]; 2], dtype, on)?;
        (gate.silu()? * up)?.eval()
    }),
    ("softmax", |dtype, on| softmax_of(&[4096, 1024], dtype, on)),
    ("softmax of logits", |dtype, on| softmax_of(&[8, 50_257], dtype, on)),
    ("layer norm", |dtype, on| {
        let [x, skip, gain, bias] = stored([&[512, 768], &[512, 768], &[768], &[768]], dtype, on)?;
        layer_norm(&(x + skip)?, &gain, &bias, 1e-5)?.eval()
    }),
    ("RMS norm", |dtype, on| {
        let [x, gain] = stored([&[512, 4096], &[4096]], dtype, on)?;
        rms_norm(&x, &gain, 1e-5)?.eval()
    }),
    ("linear, 1 row", |dtype, on| linear(1, dtype, on)),
    ("linear, 8 rows", |dtype, on| linear(8, dtype, on)),
    ("linear, 64 rows", |dtype, on| linear(64, dtype, on)),
    ("linear, 2048 rows", |dtype, on| linear(2048, dtype, on)),
    ("attention, heads of 64", |dtype, on| attention(512, 64, dtype, on)),
    ("attention, heads of 128", |dtype, on| attention(512, 128, dtype, on)),
    ("attention, 1 query", |dtype, on| attention(1, 128, dtype, on)),
    ("convolution, 64 channels", |dtype, on| convolution(64, dtype, on)),
    ("convolution, 256 channels", |dtype, on| convolution(256, dtype, on)),
];

/// Tensors that are in memory, so that no kernel fuses their making.
fn stored<const N: usize>(shapes: [&[usize]; N], dtype: DType, on: &Device) -> Result<[Tensor; N]> {
    let zeros = |dims: &[usize]| {
        let bytes = vec![0; dims.iter().product::<usize>() * dtype.size_in_bytes()];
        Tensor::from_raw_buffer(&bytes, dtype, dims, on)
    };
    Ok(shapes.into_iter().map(zeros).collect::<Result<Vec<_>>>()?.try_into().unwrap())
}

fn softmax_of(dims: &[usize], dtype: DType, on: &Device) -> Result<()> {
    let [x] = stored([dims], dtype, on)?;
    softmax(&x, D::Minus1)?.eval()
}

fn linear(rows: usize, dtype: DType, on: &Device) -> Result<()> {
    let [x, weight, bias] = stored([&[rows, 768], &[3072, 768], &[3072]], dtype, on)?;
    let result = (x.matmul(&weight.t()?)? + bias)?.gelu_erf()?;
    result.eval()
}

fn attention(queries: usize, head: usize, dtype: DType, on: &Device) -> Result<()> {
    let keys = [12, 512, head];
    let [q, k, v, mask] = stored([&[12, queries, head], &keys, &keys, &[queries, 512]], dtype, on)?;
    let scores = ((q.matmul(&k.t()?)? / (head as f64).sqrt())? + mask)?;
    let result = softmax(&scores, D::Minus1)?.matmul(&v)?;
    result.eval()
}

fn convolution(channels: usize, dtype: DType, on: &Device) -> Result<()> {
    let (backend, [images, filters]) =
        (on.as_dyn(), [[8, channels, 56, 56], [channels, channels, 3, 3]]);
    let (family, body) = (Family::Conv { transposed: false }, vec![Step::new(Expr::Head, dtype)]);
    let kernel = Kernel { family, inputs: vec![dtype; 2], body, outputs: vec![0] };
    let (input, mut output) = (backend.allocate(dtype, 0)?, backend.allocate(dtype, 0)?);
    let [size, stride, dilation, padding, plane] = [3, 1, 1, 1, 56].map(|side| [side; 2]);
    let launch = Launch {
        count: images.iter().product(),
        geometry: Geometry::Window(
            Window { size, stride, dilation, padding, output: plane, groups: 1 }.into(),
        ),
        inputs: [images, filters]
            .map(|dims| Operand::new(&input, dtype, View::contiguous(&dims)))
            .into(),
        outputs: vec![Operand::new(&mut output, dtype, View::contiguous(&images))],
        scalars: &[],
    };
    backend.launch(&backend.compile(&kernel)?.unwrap(), launch).map(drop)
}
