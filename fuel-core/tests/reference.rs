//! The reference interpreter's heads against PyTorch, from the cases in `fixtures/generate.py`.

use std::collections::HashSet;

use fuel_core::{
    DType, Scalar, View,
    kernel::{
        Axis, BinaryOp, Expr, Family, Geometry, Kernel, Launch, Operand, PoolOp, ScanOp, ScatterOp,
        Step, Window,
    },
    reference,
};
use serde::Deserialize;

#[derive(Deserialize)]
struct Case {
    kernel: Head,
    window: Option<Sliding>,
    axis: Option<usize>,
    scale: Option<f64>,
    inputs: Vec<Array>,
    result: Array,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Head {
    Conv,
    TransposedConv,
    PoolMax,
    PoolArgMax,
    PoolSum,
    Gather,
    ScatterSet,
    ScatterAdd,
    ScanSum,
    ScanProd,
    SortAscending,
    SortDescending,
    Attention,
}

#[derive(Clone, Copy, Deserialize)]
struct Sliding {
    size: [usize; 2],
    stride: [usize; 2],
    dilation: [usize; 2],
    padding: [usize; 2],
    groups: usize,
}

#[derive(Deserialize)]
struct Array {
    dtype: DType,
    dims: Vec<usize>,
    values: String,
}

impl Array {
    fn scalars(&self) -> Vec<Scalar> {
        let parse = |text: &str| match self.dtype.is_float() {
            true => Scalar::Float(text.parse().unwrap()),
            false => Scalar::Int(text.parse().unwrap()),
        };
        self.values.split(' ').map(parse).collect()
    }

    fn bytes(&self) -> Vec<u8> {
        let scalars = self.scalars();
        let mut bytes = vec![0; scalars.len() * self.dtype.size_in_bytes()];
        for (index, value) in scalars.into_iter().enumerate() {
            value.write(&mut bytes, self.dtype, index);
        }
        bytes
    }
}

impl Head {
    fn family(self) -> Family {
        match self {
            Self::Conv => Family::Conv { transposed: false },
            Self::TransposedConv => Family::Conv { transposed: true },
            Self::PoolMax => Family::Pool(PoolOp::Max),
            Self::PoolArgMax => Family::Pool(PoolOp::ArgMax),
            Self::PoolSum => Family::Pool(PoolOp::Sum),
            Self::Gather => Family::Gather,
            Self::ScatterSet => Family::Scatter(ScatterOp::Set),
            Self::ScatterAdd => Family::Scatter(ScatterOp::Add),
            Self::ScanSum => Family::Scan(ScanOp::Sum),
            Self::ScanProd => Family::Scan(ScanOp::Prod),
            Self::SortAscending => Family::Sort { descending: false },
            Self::SortDescending => Family::Sort { descending: true },
            Self::Attention => {
                let (scale, mask) = (Expr::Scalar(0), Expr::Load(3));
                let (scaled, masked) =
                    (Expr::Binary(BinaryOp::Mul, 0, 1), Expr::Binary(BinaryOp::Add, 2, 3));
                let score = [Expr::Head, scale, scaled, mask, masked];
                Family::Attention { score: score.map(|expr| Step::new(expr, DType::F64)).into() }
            }
        }
    }
}

impl Case {
    fn geometry(&self) -> Geometry {
        let dims = &self.result.dims;
        match (self.window, self.axis, self.kernel.family()) {
            (Some(Sliding { size, stride, dilation, padding, groups }), ..) => {
                let output = [dims[2], dims[3]];
                Geometry::Window(Window { size, stride, dilation, padding, output, groups }.into())
            }
            (_, Some(axis), Family::Gather | Family::Scatter(_)) => Geometry::Indexed(axis),
            (_, Some(axis), _) => Geometry::Along(Axis::of(dims, axis..axis + 1)),
            _ => Geometry::Flat,
        }
    }

    fn run(&self) -> Vec<Scalar> {
        let family = self.kernel.family();
        let dtype = match family {
            Family::Sort { .. } | Family::Pool(PoolOp::ArgMax) => DType::U32,
            _ => self.result.dtype,
        };
        let dtypes: Vec<_> = self.inputs.iter().map(|input| input.dtype).collect();
        let sources: Vec<_> = self.inputs.iter().map(Array::bytes).collect();
        let inputs = self.inputs.iter().zip(&sources).map(|(input, bytes)| {
            Operand::new(&bytes[..], input.dtype, View::contiguous(&input.dims))
        });
        let view = View::contiguous(&self.result.dims);
        let count = view.count();
        let mut result = vec![0; count * dtype.size_in_bytes()];
        let scale = self.scale.map(Scalar::Float);
        let launch = Launch {
            count,
            geometry: self.geometry(),
            inputs: inputs.collect(),
            outputs: vec![Operand::new(&mut result[..], dtype, view)],
            scalars: scale.as_slice(),
        };
        assert_eq!(reference::run(&Kernel::plain(family, &dtypes, dtype), launch).unwrap(), None);
        (0..count).map(|index| Scalar::read(&result, dtype, index)).collect()
    }
}

#[test]
fn heads_match_pytorch() {
    let cases: Vec<Case> = serde_json::from_str(include_str!("fixtures/kernels.json")).unwrap();
    let heads: HashSet<_> = cases.iter().map(|case| case.kernel).collect();
    assert_eq!(heads.len(), Head::Attention as usize + 1, "every head has a case");

    for (line, case) in (2..).zip(&cases) {
        // Only attention rounds: the other heads add and multiply quarters.
        let tolerance = if case.kernel == Head::Attention { 1e-14 } else { 0.0 };
        let expected = case.result.scalars();
        for (position, (actual, expected)) in case.run().into_iter().zip(expected).enumerate() {
            let is_close = match (actual, expected) {
                (Scalar::Float(a), Scalar::Float(b)) => (a - b).abs() <= tolerance,
                _ => false,
            };
            assert!(
                actual == expected || is_close || (actual.is_nan() && expected.is_nan()),
                "{:?} on line {line}: element {position} is {actual:?}, not {expected:?}",
                case.kernel
            );
        }
    }
}
