// Floats by their bits. Those of an f64 are a vec2u, like an i64.

// Zero, though no compiler can tell: there are fewer than 2³¹ workgroups.
fn hidden_zero() -> u32 { return words[0].x >> 31u; }

// x, as a value that the compiler knows nothing about. WGSL cannot forbid it to contract or
// reorder float arithmetic, or to turn x − x and x · 0 into 0, but it cannot do so across this.
fn fence_f32(x: f32) -> f32 { return bitcast<f32>(bitcast<u32>(x) + hidden_zero()); }

fn fence_f64(x: f64) -> f64 { return decode_f64(encode_f64(x) + vec2u(0u, hidden_zero())); }

fn decode_f64(bits: vec2u) -> f64 { return bitcast<f64>(u64(bits.x) | (u64(bits.y) << 32u)); }

fn encode_f64(x: f64) -> vec2u { return vec2u(u32(bitcast<u64>(x)), u32(bitcast<u64>(x) >> 32u)); }

// The word with the sign and the exponent.
fn top_word_f32(x: f32) -> u32 { return bitcast<u32>(x); }

fn top_word_f64(x: f64) -> u32 { return encode_f64(x).y; }

fn with_top_word_f32(x: f32, word: u32) -> f32 { return bitcast<f32>(word); }

fn with_top_word_f64(x: f64, word: u32) -> f64 { return decode_f64(vec2u(encode_f64(x).x, word)); }

// Where in the top word the exponent starts.
const EXPONENT_SHIFT_f32 = 23u;

const EXPONENT_SHIFT_f64 = 20u;

const BIAS_f32 = 127;

const BIAS_f64 = 1023;

// The significand of a normal x, with its leading one as the top bit.
fn significand_f32(x: f32) -> vec2u { return vec2u(0u, (bitcast<u32>(x) << 8u) | 0x80000000u); }

fn significand_f64(x: f64) -> vec2u {
  let bits = encode_f64(x);
  return (bits << vec2u(11u)) | vec2u(0u, (bits.x >> 21u) | 0x80000000u);
}

// x without the lower half of its significand.
fn upper_half_f32(x: f32) -> f32 { return bitcast<f32>(bitcast<u32>(x) & 0xfffff000u); }

fn upper_half_f64(x: f64) -> f64 { return decode_f64(encode_f64(x) & vec2u(0xf8000000u, 0xffffffffu)); }

fn is_nan_f32(x: f32) -> bool { return (bitcast<u32>(x) & 0x7fffffffu) > 0x7f800000u; }

fn is_nan_f64(x: f64) -> bool { return lt_u64(vec2u(0u, 0x7ff00000u), encode_f64(abs_f64(x))); }

// The n of 2ⁿ ≤ |x| < 2ⁿ⁺¹, for a normal x.
fn exponent_$(x: $) -> i32 {
  return i32((top_word_$(x) & 0x7fffffffu) >> EXPONENT_SHIFT_$) - BIAS_$;
}

// For an n that makes it normal.
fn power_of_two_$(n: i32) -> $ { return with_top_word_$(0.0, u32(n + BIAS_$) << EXPONENT_SHIFT_$); }

fn infinity_$() -> $ { return fence_$(power_of_two_$(BIAS_$ + 1)); }

fn nan_$() -> $ { return fence_$(with_top_word_$(0.0, 0x7ff80000u)); }

fn is_finite_$(x: $) -> bool { return exponent_$(x) <= BIAS_$; }

// Whether the sign bit is set.
fn is_negative_$(x: $) -> bool { return top_word_$(x) >= 0x80000000u; }

fn negate_if_$(x: $, condition: bool) -> $ {
  return with_top_word_$(x, top_word_$(x) ^ (u32(condition) << 31u));
}

fn neg_$(x: $) -> $ { return negate_if_$(x, true); }

fn abs_$(x: $) -> $ { return with_top_word_$(x, top_word_$(x) & 0x7fffffffu); }

fn decode_bf16(bits: u32) -> f32 { return bitcast<f32>(bits << 16u); }

fn encode_bf16(x: f32) -> u32 {
  let bits = bitcast<u32>(x);
  return select((bits + 0x7fffu + ((bits >> 16u) & 1u)) >> 16u, (bits >> 16u) | 0x40u, is_nan_f32(x));
}

// The built-in conversions may round either way, flush subnormals, and lose infinities.
fn decode_f16(bits: u32) -> f32 {
  let size = bits & 0x7fffu;
  let normal = bitcast<f32>((size << 13u) + select(0x38000000u, 0x70000000u, size >= 0x7c00u));
  return negate_if_f32(select(normal, f32(size) * 0x1p-24, size < 0x400u), bits != size);
}

fn encode_f16(x: f32) -> u32 {
  let size = bitcast<u32>(x) & 0x7fffffffu;
  let normal = min((size - 0x38000000u + 0xfffu + ((size >> 13u) & 1u)) >> 13u, 0x7c00u);
  let result = select(normal, u32(round(bitcast<f32>(size) * 0x1p24)), size < 0x38800000u);
  return select(result, 0x7e00u, is_nan_f32(x)) | (u32(is_negative_f32(x)) << 15u);
}
