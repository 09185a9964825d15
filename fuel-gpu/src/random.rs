//! Philox, and the distributions that [`Distribution`] defines on it.

use std::f64::consts::FRAC_PI_2;

use fuel_core::{
    DType,
    kernel::{Distribution, UnaryOp},
    philox::{KEY_STEPS, MULTIPLIERS},
};

use crate::{
    access::Lanes,
    arguments::Word,
    code::{Quad, Value},
};

const ROUNDS: u32 = 10;

/// The draws for `lanes` positions from `position`, a multiple of `lanes`, on. `stream` is the
/// first of four words: the seed's two, then the first counter's.
pub(crate) fn draw(
    distribution: Distribution,
    dtype: DType,
    stream: Word,
    position: Value<'_>,
    lanes: usize,
) -> Lanes<'_> {
    let per_block = Distribution::elements_per_block(dtype) as u32;
    let blocks = (lanes as u32).div_ceil(per_block);
    let blocks = (0..blocks).map(|next| block(stream, position / per_block + next));
    let mut words: Vec<_> = blocks.flatten().collect();
    if lanes == 1 && per_block == 4 {
        let is_first_pair = (position & 2).equals(0);
        words = (0..2).map(|at| is_first_pair.select(words[at], words[at + 2])).collect();
    }
    let elements: Vec<_> = words.chunks(4 / per_block as usize).collect();
    let mut draws = Lanes::new();
    for pair in elements.chunks(2) {
        let both = [pair[0], pair[1]];
        draws.extend(match distribution {
            Distribution::Bits => both.map(|words| position.code.join_words(dtype, words)),
            Distribution::Uniform => both.map(|words| uniform(words, dtype)),
            Distribution::Normal => {
                let [u, v] = both.map(|words| uniform(words, dtype.compute_type()));
                box_muller(u, v)
            }
        });
    }
    if lanes == 1 {
        draws = Lanes::from_elem((position & 1).equals(0).select(draws[0], draws[1]), 1);
    }
    draws.into_iter().map(|value| value.round_to(dtype)).collect()
}

/// The block that is `number` past the stream's first.
fn block(stream: Word, number: Value<'_>) -> Quad<'_> {
    let code = number.code;
    let low = number + stream.after(2);
    let high = low.below(number).count(DType::U32) + stream.after(3);
    let mut counter = [low, high, code.index(0), code.index(0)];
    let mut key = [0, 1].map(|word| code.index(stream.after(word)));
    for _ in 0..ROUNDS {
        counter = [
            counter[2].multiply_high(MULTIPLIERS[1]) ^ counter[1] ^ key[0],
            counter[2] * MULTIPLIERS[1],
            counter[0].multiply_high(MULTIPLIERS[0]) ^ counter[3] ^ key[1],
            counter[0] * MULTIPLIERS[0],
        ];
        key = [0, 1].map(|word| key[word] + KEY_STEPS[word]);
    }
    counter
}

/// The top bits of one word, or of a low and a high one, as a fraction.
fn uniform<'c>(words: &[Value<'c>], dtype: DType) -> Value<'c> {
    let (bits, computed) = (Distribution::uniform_bits(dtype), dtype.compute_type());
    let scaled = |whole: Value<'c>, bits: u32| {
        whole.cast(computed) * whole.code.float(0.5f64.powi(bits.cast_signed()), computed)
    };
    match *words {
        [low, high] => scaled(high, 32) + scaled(low >> (64 - bits), bits),
        _ => scaled(words[0] >> (32 - bits), bits),
    }
}

fn box_muller<'c>(u: Value<'c>, v: Value<'c>) -> [Value<'c>; 2] {
    let float = |value: f64| u.code.float(value, u.dtype);
    let radius =
        ((float(1.0) - u).rounded().unary(UnaryOp::Log) * float(-2.0)).unary(UnaryOp::Sqrt);
    // Whole quarter turns come off exactly, before the angle is rounded.
    let quarters = v * float(4.0);
    let whole = quarters.unary(UnaryOp::Round);
    let angle = (quarters - whole).rounded() * float(FRAC_PI_2);
    let (cosine, sine) = (angle.unary(UnaryOp::Cos), angle.unary(UnaryOp::Sin));
    let whole = whole.cast(DType::I32).cast(DType::U32);
    [whole, whole + 3].map(|quadrant| {
        let value = (quadrant & 1).equals(0).select(cosine, sine.unary(UnaryOp::Neg));
        radius * (quadrant & 2).equals(0).select(value, value.unary(UnaryOp::Neg))
    })
}
