//! Values in generated code, and the operations on them.

use std::ops;

use fuel_core::{
    DType,
    kernel::{BinaryOp, CompareOp, UnaryOp},
};

use super::Code;
use crate::{arguments::Word, dialect::Type};

/// Anything that can be an operand: a value, a `U32` literal, or an argument word.
pub(crate) trait Term: Copy {
    fn spell(self, code: &Code<'_>) -> String;
}

impl Term for u32 {
    fn spell(self, _: &Code<'_>) -> String {
        format!("{self}u")
    }
}

impl Term for Word {
    fn spell(self, code: &Code<'_>) -> String {
        code.index_of_word(self).name()
    }
}

impl Term for Value<'_> {
    fn spell(self, _: &Code<'_>) -> String {
        self.name()
    }
}

impl Code<'_> {
    fn index_of_word(&self, word: Word) -> Value<'_> {
        self.define(DType::U32, &self.dialect.word(word.0))
    }
}

/// A value that has been computed and does not change. A `Bool` is a truth value.
#[derive(Clone, Copy)]
pub(crate) struct Value<'c> {
    pub code: &'c Code<'c>,
    pub dtype: DType,
    pub(super) number: u32,
}

pub(crate) type Quad<'c> = [Value<'c>; 4];

impl<'c> Value<'c> {
    pub(super) fn name(self) -> String {
        format!("v{}", self.number)
    }

    fn derive(self, expression: String) -> Self {
        self.code.define(self.dtype, &expression)
    }

    /// A variable that starts with this value.
    pub fn variable(self) -> Variable<'c> {
        let number = self.code.declare(Type { dtype: self.dtype, quad: false }, &self.name(), true);
        Variable(Self { number, ..self })
    }

    pub fn unary(self, op: UnaryOp) -> Self {
        self.derive(self.code.dialect.unary(op, self.dtype, &self.name()))
    }

    pub fn binary(self, op: BinaryOp, other: impl Term) -> Self {
        self.derive(self.code.dialect.binary(op, self.dtype, &self.name(), &other.spell(self.code)))
    }

    pub fn min(self, other: impl Term) -> Self {
        self.binary(BinaryOp::Min, other)
    }

    /// See [`Dialect::greater`](crate::Dialect::greater).
    pub fn or_greater(self, other: Self) -> Self {
        self.derive(self.code.dialect.greater(self.dtype, &self.name(), &other.name()))
    }

    pub fn multiply_add(self, factor: Self, term: Self) -> Self {
        let [own, factor, term] = [self, factor, term].map(Self::name);
        self.derive(self.code.dialect.multiply_add(self.dtype, &own, &factor, &term))
    }

    pub fn compare(self, op: CompareOp, other: impl Term) -> Self {
        let (code, other) = (self.code, other.spell(self.code));
        code.define(DType::Bool, &code.dialect.compare(op, self.dtype, &self.name(), &other))
    }

    pub fn below(self, other: impl Term) -> Self {
        self.compare(CompareOp::Lt, other)
    }

    pub fn equals(self, other: impl Term) -> Self {
        self.compare(CompareOp::Eq, other)
    }

    pub fn is_true(self) -> Self {
        self.compare(CompareOp::Ne, self.code.zero(self.dtype))
    }

    pub fn is_nan(self) -> Self {
        self.code.define(DType::Bool, &self.code.dialect.is_nan(self.dtype, &self.name()))
    }

    /// `yes` if this truth value holds, else `no`.
    pub fn select(self, yes: Self, no: impl Term) -> Self {
        yes.derive(self.code.dialect.select(&self.name(), &yes.name(), &no.spell(self.code)))
    }

    /// This truth value as 0 or 1.
    pub fn count(self, dtype: DType) -> Self {
        self.select(self.code.float(1.0, dtype), self.code.zero(dtype))
    }

    /// The value in the compute type `dtype`.
    pub fn cast(self, dtype: DType) -> Self {
        if dtype == self.dtype {
            return self;
        }
        self.code.define(dtype, &self.code.dialect.cast(self.dtype, dtype, &self.name()))
    }

    /// The value as `dtype` stores it. It stays in its compute type, which must be that of `dtype`.
    pub fn round_to(self, dtype: DType) -> Self {
        match dtype {
            DType::Bool => self.is_true().count(DType::U8),
            _ if dtype.is_int() => self,
            _ => self.derive(self.code.dialect.round(dtype, &self.name())),
        }
    }

    /// The value, fenced off from algebra that would skip its rounding.
    pub fn rounded(self) -> Self {
        self.round_to(self.dtype)
    }

    /// The low and the high word of an `I64`.
    pub fn split_words(self) -> [Self; 2] {
        self.code.dialect.split_words(&self.name()).map(|word| self.code.define(DType::U32, &word))
    }

    pub fn multiply_high(self, other: impl Term) -> Self {
        self.derive(self.code.dialect.multiply_high(&self.name(), &other.spell(self.code)))
    }

    pub fn shuffle_xor(self, mask: impl Term) -> Self {
        self.code.uses_subgroups.set(true);
        self.derive(self.code.dialect.shuffle_xor(self.dtype, &self.name(), &mask.spell(self.code)))
    }
}

macro_rules! arithmetic {
    ($($op:ident $method:ident),*) => {$(
        impl<T: Term> ops::$op<T> for Value<'_> {
            type Output = Self;

            fn $method(self, other: T) -> Self {
                self.binary(BinaryOp::$op, other)
            }
        }
    )*};
}

arithmetic!(Add add, Sub sub, Mul mul, Div div);

/// For `U32`s, and the bitwise ones for truth values too.
macro_rules! infix {
    ($($op:ident $method:ident $symbol:literal),*) => {$(
        impl<T: Term> ops::$op<T> for Value<'_> {
            type Output = Self;

            fn $method(self, other: T) -> Self {
                self.derive(format!("{} {} {}", self.name(), $symbol, other.spell(self.code)))
            }
        }
    )*};
}

infix!(Rem rem "%", Shl shl "<<", Shr shr ">>", BitAnd bitand "&", BitOr bitor "|", BitXor bitxor "^");

impl ops::Not for Value<'_> {
    type Output = Self;

    fn not(self) -> Self {
        self.derive(format!("!{}", self.name()))
    }
}

/// A value that can be replaced.
#[derive(Clone, Copy)]
pub(crate) struct Variable<'c>(Value<'c>);

impl<'c> Variable<'c> {
    pub(super) fn name(self) -> String {
        self.0.name()
    }

    /// What it holds now.
    pub fn get(self) -> Value<'c> {
        self.0.derive(self.name())
    }

    pub fn set(self, value: Value<'c>) {
        self.0.code.line(&format!("{} = {};", self.name(), value.name()));
    }

    pub fn add_product(self, a: Value<'c>, b: Value<'c>) {
        let (code, own) = (self.0.code, self.name());
        let sum = code.dialect.multiply_add(self.0.dtype, &a.name(), &b.name(), &own);
        code.line(&format!("{own} = {sum};"));
    }

    /// Runs `body` on each `width` of `variables` in turn, with the turn's number, and spoils them.
    ///
    /// The body is written once and the variables move down past it. Indexing them would push them
    /// out of registers, and unrolling would multiply the time to compile.
    pub fn take_turns(variables: &[Self], width: usize, body: impl FnOnce(Value<'c>, &[Self])) {
        let code = variables[0].0.code;
        if variables.len() == width {
            return body(code.index(0), variables);
        }
        code.repeat((variables.len() / width) as u32, |turn| {
            body(turn, &variables[..width]);
            for (to, from) in variables.iter().zip(&variables[width..]) {
                to.set(from.0);
            }
        });
    }
}
