//! The arguments of one dispatch.
//!
//! Adding an argument gives a handle to it. Variants are made of such handles and never of values,
//! so the source cannot depend on a size, and cannot disagree with the words about their order.

use fuel_core::View;
use smallvec::SmallVec;

use crate::{
    code::{Code, Term, Value},
    dialect::Port,
    plan::{Array, Slot},
};

const MIN_WORDS: usize = 128;

/// An argument word.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Word(pub usize);

impl Word {
    /// The word that was added `distance` after this one.
    pub fn after(self, distance: usize) -> Self {
        Self(self.0 + distance)
    }
}

/// A buffer argument.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct PortId(pub usize);

pub(crate) struct Arguments {
    words: Vec<u32>,
    /// The inner axes of all views: a divisor and a stride each. They follow the words, since their
    /// number must not move any word.
    axes: SmallVec<[[u32; 4]; 8]>,
    /// The words that count entries of `axes`.
    axis_numbers: SmallVec<[Word; 16]>,
    pub ports: SmallVec<[Port; 8]>,
    pub buffers: SmallVec<[Slot; 8]>,
    pub can_fault: bool,
}

impl Arguments {
    /// No arguments but word 0, which is kept for the number of workgroups.
    pub fn new() -> Self {
        let mut words = Vec::with_capacity(MIN_WORDS);
        words.push(0);
        Self {
            words,
            axes: SmallVec::new(),
            axis_numbers: SmallVec::new(),
            ports: SmallVec::new(),
            buffers: SmallVec::new(),
            can_fault: false,
        }
    }

    /// Takes all the words, padded to one of a few lengths.
    pub fn take_words(&mut self, groups: u32) -> Vec<u32> {
        let mut words = std::mem::take(&mut self.words);
        let first_axis = words.len().div_ceil(4);
        words[0] = groups;
        self.axis_numbers.iter().for_each(|word| words[word.0] += first_axis as u32);
        words.resize(4 * first_axis, 0);
        words.extend(self.axes.as_flattened());
        words.resize(words.len().next_power_of_two().max(MIN_WORDS), 0);
        words
    }

    /// The low 32 bits of `value`. Only the stride of an axis of size 1 can have more.
    pub fn word(&mut self, value: usize) -> Word {
        self.words.push(value as u32);
        Word(self.words.len() - 1)
    }

    /// Two words, the low one first.
    pub fn wide(&mut self, bits: u64) -> Word {
        let low = self.word(bits as usize);
        self.word((bits >> 32) as usize);
        low
    }

    pub fn port(&mut self, array: &Array, quad: bool, written: bool) -> PortId {
        let port = Port { dtype: array.dtype, quad, written };
        let mut known = self.ports.iter().zip(&self.buffers);
        PortId(known.position(|known| known == (&port, &array.slot)).unwrap_or_else(|| {
            self.ports.push(port);
            self.buffers.push(array.slot);
            self.ports.len() - 1
        }))
    }

    pub fn divisor(&mut self, value: usize) -> Divisor {
        let first = self.word(value);
        for word in multiplier_and_shift(value as u64) {
            self.word(word as usize);
        }
        Divisor(first)
    }

    pub fn strides(&mut self, view: &View) -> Strides {
        let view = view.coalesced();
        let first = self.word(view.offset());
        self.word(view.strides().first().copied().unwrap_or(0));
        let start = self.word(self.axes.len());
        self.axes.extend(view.axes().skip(1).rev().map(|(size, stride)| {
            let [multiplier, shift] = multiplier_and_shift(size as u64);
            [size as u32, multiplier, shift, stride as u32]
        }));
        let end = self.word(self.axes.len());
        self.axis_numbers.extend([start, end]);
        Strides(first)
    }
}

/// Granlund and Montgomery's method: `n / divisor` is `(n + (n · multiplier >> 32)) >> shift`.
fn multiplier_and_shift(divisor: u64) -> [u32; 2] {
    let shift = divisor.next_power_of_two().trailing_zeros();
    [((((1 << shift) - divisor) << 32) / divisor + 1) as u32, shift]
}

/// A size that numbers below 2³¹ are divided by, with a multiplication and a shift.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Divisor(Word);

impl Divisor {
    pub fn size(self) -> Word {
        self.0
    }

    /// The quotient and the remainder.
    pub fn divide(self, number: Value<'_>) -> (Value<'_>, Value<'_>) {
        divide(number, [0, 1, 2].map(|word| self.0.after(word)))
    }
}

fn divide(number: Value<'_>, [size, multiplier, shift]: [impl Term; 3]) -> (Value<'_>, Value<'_>) {
    let quotient = (number + number.multiply_high(multiplier)) >> shift;
    (quotient, number - quotient * size)
}

/// A view of any rank: its offset, its outermost stride, and the range of its inner axes.
///
/// All threads loop over those axes alike, and a dense view has none, so leaving the rank out of
/// the variant costs a branch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Strides(Word);

impl Strides {
    /// Where the element at `position` is.
    pub fn locate<'c>(self, code: &'c Code<'c>, position: Value<'c>) -> Value<'c> {
        let (address, rest) = (code.index(self.0).variable(), position.variable());
        code.for_few(self.0.after(2), self.0.after(3), |axis| {
            let [size, multiplier, shift, stride] = code.four_words(axis);
            let (outer, coordinate) = divide(rest.get(), [size, multiplier, shift]);
            address.set(address.get() + coordinate * stride);
            rest.set(outer);
        });
        address.get() + rest.get() * self.0.after(1)
    }
}

#[cfg(test)]
mod tests {
    use super::multiplier_and_shift;

    #[test]
    fn multiplying_and_shifting_divides() {
        let top = (1u32 << 31) - 1;
        for divisor in (1..300).chain([641, 50_257, 65_537, (1 << 30) + 1, top, top + 1]) {
            let [multiplier, shift] = multiplier_and_shift(divisor.into());
            let last_multiple = top / divisor * divisor;
            for n in [0, 1, divisor - 1, last_multiple.saturating_sub(1), last_multiple, top] {
                let high = ((u64::from(n) * u64::from(multiplier)) >> 32) as u32;
                assert_eq!((n + high) >> shift, n / divisor, "{n} / {divisor}");
            }
        }
    }
}
