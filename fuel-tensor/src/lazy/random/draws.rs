//! Each distribution, as ordinary ops on counter-based draws.

use fuel_core::{
    DType, Error, Requirement, Result, Scalar, Shape,
    kernel::{BinaryOp, CompareOp, Distribution, ReduceOp, UnaryOp},
};
use fuel_graph::{RandomStream, Recorder, Term, Value};

/// How many values one random word has.
const WORD: i64 = 1 << 32;

/// Records random values of one shape.
pub(super) struct Draws<'a> {
    recorder: Recorder<'a>,
    stream: &'a RandomStream,
    shape: Shape,
}

impl<'a> Draws<'a> {
    pub fn new(recorder: Recorder<'a>, stream: &'a RandomStream, shape: impl Into<Shape>) -> Self {
        Self { recorder, stream, shape: shape.into() }
    }

    pub fn uniform(&self, lo: f64, up: f64, dtype: DType) -> Result<Value> {
        let (lo, up) = (rounded(lo, dtype), rounded(up, dtype));
        let width = rounded(up - lo, dtype.compute_type());
        if !(width > 0.0 && width.is_finite()) {
            let problem = format!("[{lo:?}, {up:?}) is not a finite range with a {dtype} in it");
            return self.recorder.refuse(Error::Argument(problem));
        }
        if (lo, up) == (0.0, 1.0) {
            return self.draw(Distribution::Uniform, dtype);
        }
        let value = self.scaled(Distribution::Uniform, width, lo, dtype)?;
        // Only half of the interval that rounds to `lo` is in range, so `up`'s half makes it whole.
        let is_below = self.compare(CompareOp::Lt, &value, up)?;
        self.recorder.select(&is_below, (&value).into(), Term::Scalar(lo.into(), dtype))
    }

    pub fn normal(&self, mean: f64, deviation: f64, dtype: DType) -> Result<Value> {
        let is_finite = |value: f64| rounded(value, dtype).is_finite();
        if !(is_finite(mean) && is_finite(deviation) && deviation >= 0.0) {
            return self.recorder.refuse(Error::Argument(format!(
                "expected a finite mean, and a finite deviation that is not negative, in {dtype}: \
                 got {mean:?} and {deviation:?}"
            )));
        }
        if (mean, deviation) == (0.0, 1.0) {
            return self.draw(Distribution::Normal, dtype);
        }
        self.scaled(Distribution::Normal, deviation, mean, dtype)
    }

    /// `draw * scale + shift`, computed at full precision and then rounded to `dtype`.
    fn scaled(&self, from: Distribution, scale: f64, shift: f64, dtype: DType) -> Result<Value> {
        let scaled = self.apply(BinaryOp::Mul, &self.draw(from, dtype.compute_type())?, scale)?;
        self.recorder.cast(&self.apply(BinaryOp::Add, &scaled, shift)?, dtype)
    }

    pub fn integers(&self, lo: i64, up: i64, dtype: DType) -> Result<Value> {
        if dtype.is_float() {
            let problem = format!("expected an integer dtype, got {dtype}");
            return self.recorder.refuse(Error::DType(problem));
        }
        let fits = |value: i64| Scalar::Int(value).cast(dtype) == Scalar::Int(value);
        if !(lo < up && fits(lo) && fits(up - 1)) {
            let problem = format!("[{lo}, {up}) is empty or does not fit {dtype}");
            return self.recorder.refuse(Error::Argument(problem));
        }
        let offset = match up.abs_diff(lo) {
            count if count <= WORD as u64 => self.below_word(count as i64)?,
            count => self.below(count)?,
        };
        self.recorder.cast(&self.apply(BinaryOp::Add, &offset, lo)?, dtype)
    }

    /// 64 random bits modulo `count`. With one division, it is one kernel.
    fn below_word(&self, count: i64) -> Result<Value> {
        let bits = self.draw(Distribution::Bits, DType::I64)?;
        let quotient = self.apply(BinaryOp::Div, &bits, count)?;
        let whole = self.apply(BinaryOp::Mul, &quotient, count)?;
        let rest = self.combine(BinaryOp::Sub, &bits, &whole)?;
        let is_negative = self.compare(CompareOp::Lt, &rest, 0)?;
        let raised = self.apply(BinaryOp::Add, &rest, count)?;
        self.recorder.select(&is_negative, (&raised).into(), (&rest).into())
    }

    /// `count` times a random fraction of 96 bits, rounded down: a long multiplication, word by
    /// word from the lowest, that keeps only the carry. The `I64`s here are unsigned.
    fn below(&self, count: u64) -> Result<Value> {
        let (count_high, count_low) = ((count >> 32) as i64, i64::from(count as u32));
        let mut carry = self.recorder.constant(Scalar::Int(0), DType::I64, self.shape.clone())?;
        for _ in 0..3 {
            let word =
                self.recorder.cast(&self.draw(Distribution::Bits, DType::U32)?, DType::I64)?;
            let low = self.apply(BinaryOp::Mul, &word, count_low)?;
            let low = self.combine(BinaryOp::Add, &low, &self.low_word(&carry)?)?;
            let high = self.apply(BinaryOp::Mul, &word, count_high)?;
            let high = self.combine(BinaryOp::Add, &high, &self.high_word(&carry)?)?;
            carry = self.combine(BinaryOp::Add, &high, &self.high_word(&low)?)?;
        }
        Ok(carry)
    }

    fn low_word(&self, value: &Value) -> Result<Value> {
        self.recorder.cast(&self.recorder.cast(value, DType::U32)?, DType::I64)
    }

    fn high_word(&self, value: &Value) -> Result<Value> {
        let multiple = self.combine(BinaryOp::Sub, value, &self.low_word(value)?)?;
        self.low_word(&self.apply(BinaryOp::Div, &multiple, WORD)?)
    }

    pub fn bernoulli(&self, probabilities: &Value) -> Result<Value> {
        let chance = self.recorder.cast(probabilities, probabilities.dtype().compute_type())?;
        let uniform = self.draw(Distribution::Uniform, chance.dtype())?;
        let hit = self.recorder.compare(CompareOp::Lt, (&uniform).into(), (&chance).into())?;
        let bounds =
            [self.compare(CompareOp::Ge, &chance, 0)?, self.compare(CompareOp::Le, &chance, 1)?];
        let is_valid = self.combine(BinaryOp::Min, &bounds[0], &bounds[1])?;
        self.recorder.require(&hit, &is_valid, Requirement::Probability)
    }

    /// A race: each index arrives after an exponential time whose rate is its weight, and the first
    /// wins. It runs on logarithms, so that no weight overflows or vanishes.
    pub fn categorical(&self, weights: &Value) -> Result<Value> {
        let recorder = self.recorder;
        let Some((_, rows)) = self.shape.dims().split_last() else {
            return recorder.refuse(Error::Shape("the weights need at least one axis".into()));
        };
        let dtype = if weights.dtype() == DType::F64 { DType::F64 } else { DType::F32 };
        let rate = recorder.unary(UnaryOp::Log, &recorder.cast(weights, dtype)?)?;
        let time = recorder.unary(UnaryOp::Log, &self.exponential(dtype)?)?;
        let score = self.combine(BinaryOp::Sub, &rate, &time)?;
        let winner = recorder.reduce(ReduceOp::ArgMax, &score, &[rows.len()])?;
        // A negative or NaN weight makes the best score NaN, an infinite one +∞, and all zeros −∞.
        let best = recorder.reduce(ReduceOp::Max, &score, &[rows.len()])?;
        let size = recorder.unary(UnaryOp::Abs, &best)?;
        let is_valid = self.compare(CompareOp::Lt, &size, f64::INFINITY)?;
        recorder.reshape(&recorder.require(&winner, &is_valid, Requirement::Weights)?, rows.into())
    }

    /// Standard exponential values, finite and above 0. They take a whole word: with the 24 bits of
    /// a uniform `F32`, one race in 300 among 50,000 would go to a time of 0, whatever its weight.
    fn exponential(&self, dtype: DType) -> Result<Value> {
        let word = self.recorder.cast(&self.draw(Distribution::Bits, DType::U32)?, dtype)?;
        // The largest words round up to 2³².
        let scale = f64::from(1f32.next_down()) / WORD as f64;
        let centred = self.apply(BinaryOp::Add, &word, 0.5)?;
        let negated = self.apply(BinaryOp::Mul, &centred, -scale)?;
        self.recorder.unary(UnaryOp::Neg, &self.recorder.unary(UnaryOp::Log1p, &negated)?)
    }

    fn draw(&self, distribution: Distribution, dtype: DType) -> Result<Value> {
        self.recorder.random(distribution, dtype, self.shape.clone(), self.stream)
    }

    fn apply(&self, op: BinaryOp, value: &Value, scalar: impl Into<Scalar>) -> Result<Value> {
        self.recorder.binary(op, value.into(), Term::Scalar(scalar.into(), value.dtype()))
    }

    fn combine(&self, op: BinaryOp, a: &Value, b: &Value) -> Result<Value> {
        self.recorder.binary(op, a.into(), b.into())
    }

    fn compare(&self, op: CompareOp, value: &Value, scalar: impl Into<Scalar>) -> Result<Value> {
        self.recorder.compare(op, value.into(), Term::Scalar(scalar.into(), value.dtype()))
    }
}

fn rounded(value: f64, dtype: DType) -> f64 {
    Scalar::Float(value).cast(dtype).as_f64()
}
