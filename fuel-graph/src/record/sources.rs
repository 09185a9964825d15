//! Values that come from outside the graph.

use std::sync::Arc;

use fuel_core::{DType, Error, Result, Scalar, Shape, backend::HostData, kernel::Distribution};
use smallvec::smallvec;

use super::Recorder;
use crate::{
    RandomStream, Runtime, Value,
    node::{Input, MapOp, Op, State},
};

impl Recorder<'_> {
    /// `data`, handed to the device now. Any byte but 0 is a true `Bool`.
    pub fn upload(self, mut data: HostData, dtype: DType, shape: Shape) -> Result<Value> {
        self.check(shape.check_limits())?;
        let (bytes, size) = (data.len(), dtype.size_in_bytes());
        if bytes != shape.elem_count() * size {
            let given = match bytes % size {
                0 => format!("{} elements", bytes / size),
                _ => format!("{bytes} bytes of {dtype}"),
            };
            return self.refuse(Error::Shape(format!("{given} do not fill shape {shape}")));
        }
        if bytes == 0 {
            return self.constant(Scalar::Int(0), dtype, shape);
        }
        if dtype == DType::Bool && data.iter().fold(0, |all, byte| all | byte) > 1 {
            data = HostData::from_vec(data.iter().map(|&byte| byte.min(1)).collect());
        }
        let storage = Arc::new(self.check(self.runtime.upload(dtype, data))?);
        Ok(Value::new(
            Op::Upload,
            shape,
            dtype,
            self.origin,
            State::Ready(storage, Default::default()),
        ))
    }

    /// `value` everywhere.
    pub fn constant(self, value: Scalar, dtype: DType, shape: Shape) -> Result<Value> {
        self.check(shape.check_limits())?;
        let value = value.cast(dtype);
        Ok(self.node(Op::Constant(value), shape, dtype, smallvec![Input::Scalar(value, dtype)]))
    }

    /// 0, 1, 2 and so on in row-major order, as `I64`.
    pub fn positions(self, shape: Shape) -> Result<Value> {
        self.work(Op::Map(MapOp::Position), shape, DType::I64, smallvec![])
    }

    /// Draws from `distribution`, which take their share of `stream` now.
    pub fn random(
        self,
        distribution: Distribution,
        dtype: DType,
        shape: Shape,
        stream: &RandomStream,
    ) -> Result<Value> {
        self.check(shape.check_limits())?;
        if !distribution.gives(dtype) {
            return self.refuse(Error::DType(format!("cannot draw {dtype} values")));
        }
        let blocks = shape.elem_count().div_ceil(Distribution::elements_per_block(dtype));
        let start = self.check(stream.reserve(blocks as u64))?;
        let bits = |word: u64| Input::Scalar(Scalar::Int(word as i64), DType::I64);
        let inputs = smallvec![bits(start.seed), bits(start.counter)];
        self.work(Op::Map(MapOp::Random(distribution)), shape, dtype, inputs)
    }

    /// `value`, which belongs to `from`, on this recorder's device.
    pub fn transfer(self, value: &Value, from: &Arc<Runtime>) -> Result<Value> {
        let (shape, dtype) = (value.shape().clone(), value.dtype());
        match *value.op() {
            _ if Arc::ptr_eq(from, self.runtime) => Ok(value.clone()),
            Op::Constant(scalar) => self.constant(scalar, dtype, shape),
            _ => self.work(Op::Transfer(from.clone()), shape, dtype, smallvec![value.into()]),
        }
    }
}
