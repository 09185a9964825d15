//! Statements for tensor cores.

use fuel_core::DType;

use super::{Code, Quad, Value, Variable};

/// The spelling of a product of half types by a whole subgroup of 32 threads.
///
/// With `group` as a thread's number / 4 and `member` as its number % 4, the threads hold a tile as
/// PTX's `mma.m16n8k16` lays it out. A *pair* is a `U32` that holds two depths, the lower first.
pub trait TensorCores {
    /// The pair of two `F32`s, each rounded to `dtype`.
    fn pack(&self, dtype: DType, low: &str, high: &str) -> String;
    /// The bits of an `F32`, as `U32`.
    fn bits(&self, value: &str) -> String;
    /// Two to the power of an `F32`, to 20 bits. A subnormal result may be zero.
    fn exp2(&self, value: &str) -> String;
    /// The statement that adds a 16 × 16 tile times a 16 × 8 tile to the `F32` variables `sums`.
    ///
    /// - `sums`: columns `2 · member` and the next, of row `group` and then of row `group + 8`.
    /// - `left`: pair `member` of those two rows, and then their pair `member + 4`.
    /// - `right`: pairs `member` and `member + 4` of column `group`.
    fn multiply(&self, dtype: DType, sums: [&str; 4], left: [&str; 4], right: [&str; 2]) -> String;
}

impl<'c> Code<'c> {
    fn tensor_cores(&self) -> &dyn TensorCores {
        self.dialect.tensor_cores().expect("a target has tensor cores only if its dialect does")
    }

    /// Eight values as four pairs.
    pub fn pack(&'c self, dtype: DType, values: &[Value<'c>]) -> Quad<'c> {
        std::array::from_fn(|pair| {
            let [low, high] = [0, 1].map(|half| values[2 * pair + half].name());
            self.define(DType::U32, &self.tensor_cores().pack(dtype, &low, &high))
        })
    }

    pub fn bits(&'c self, value: Value<'c>) -> Value<'c> {
        self.define(DType::U32, &self.tensor_cores().bits(&value.name()))
    }

    pub fn exp2(&'c self, value: Value<'c>) -> Value<'c> {
        self.define(DType::F32, &self.tensor_cores().exp2(&value.name()))
    }

    /// See [`TensorCores::multiply`].
    pub fn multiply_tiles(
        &self,
        dtype: DType,
        sums: [Variable<'c>; 4],
        left: Quad<'c>,
        right: [Value<'c>; 2],
    ) {
        let (sums, left, right) =
            (sums.map(Variable::name), left.map(Value::name), right.map(Value::name));
        self.line(&self.tensor_cores().multiply(
            dtype,
            sums.each_ref().map(String::as_str),
            left.each_ref().map(String::as_str),
            right.each_ref().map(String::as_str),
        ));
    }
}
