//! Philox4x32-10, the counter-based generator behind every random tensor.
//!
//! A stream is a seed. Block `counter` of it is four 32-bit words that depend on nothing else, so
//! any element can be drawn on any device, in any order.

/// The multipliers of one round.
pub const MULTIPLIERS: [u32; 2] = [0xD251_1F53, 0xCD9E_8D57];

/// What each round adds to the key.
pub const KEY_STEPS: [u32; 2] = [0x9E37_79B9, 0xBB67_AE85];

/// The four words that `key` gives for `counter`.
#[inline(always)]
pub fn philox4x32(mut counter: [u32; 4], mut key: [u32; 2]) -> [u32; 4] {
    for _ in 0..10 {
        let first = u64::from(counter[0]).wrapping_mul(MULTIPLIERS[0].into());
        let second = u64::from(counter[2]).wrapping_mul(MULTIPLIERS[1].into());
        counter = [
            (second >> 32) as u32 ^ counter[1] ^ key[0],
            second as u32,
            (first >> 32) as u32 ^ counter[3] ^ key[1],
            first as u32,
        ];
        key = [key[0].wrapping_add(KEY_STEPS[0]), key[1].wrapping_add(KEY_STEPS[1])];
    }
    counter
}

/// Block `counter` of the stream `seed`. Both go in low word first.
#[inline(always)]
pub fn block(seed: u64, counter: u64) -> [u32; 4] {
    philox4x32([counter as u32, (counter >> 32) as u32, 0, 0], [seed as u32, (seed >> 32) as u32])
}

/// A block as two 64-bit words, each low word first.
#[inline(always)]
pub fn wide_words(block: [u32; 4]) -> [u64; 2] {
    let join = |low: u32, high: u32| u64::from(low) | u64::from(high) << 32;
    [join(block[0], block[1]), join(block[2], block[3])]
}

/// A word's top `bits` bits, at most 24, as a fraction in `[0, 1)`.
#[inline(always)]
pub fn unit_f32(word: u32, bits: u32) -> f32 {
    (word >> (32 - bits)) as i32 as f32 * (1.0 / (1u32 << bits) as f32)
}

/// A wide word's top 53 bits as a fraction in `[0, 1)`.
#[inline(always)]
pub fn unit_f64(word: u64) -> f64 {
    (word >> 11) as i64 as f64 * (1.0 / (1u64 << 53) as f64)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The known-answer vectors published with Random123 (Salmon, Moraes, Dror and Shaw).
    #[test]
    fn matches_the_published_vectors() {
        assert_eq!(philox4x32([0; 4], [0; 2]), [0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8]);
        assert_eq!(
            philox4x32([u32::MAX; 4], [u32::MAX; 2]),
            [0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd]
        );
        assert_eq!(
            philox4x32([0x243f6a88, 0x85a308d3, 0x13198a2e, 0x03707344], [0xa4093822, 0x299f31d0]),
            [0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1]
        );
    }
}
