// Exponentials, logarithms, powers, and the activations built on them.

// Past these, eˣ is zero or infinite.
const EXP_LIMIT_f32 = 110.0;

const EXP_LIMIT_f64 = 750.0;

// x · 2ⁿ, in two steps, to reach the subnormals and infinity.
fn scale_$(x: $, n: i32) -> $ {
  return fence_$(x * power_of_two_$(n >> 1u)) * power_of_two_$(n - (n >> 1u));
}

// The n and r of x = n · ln 2 + r, with r in two parts of which the first is exact.
fn reduce_exp_$(x: $) -> vec3<$> {
  let n = round(x * 1.4426950408889634);
  return vec3(n, fence_$(x - n * LN_2_HIGH_$), -n * LN_2_LOW_$);
}

// n, and eʳ − 1.
fn exp_parts_$(x: $) -> vec2<$> {
  let parts = reduce_exp_$(x);
  let r = fence_$(parts.y + parts.z);
  return vec2(parts.x, fence_$(r + r * r * exp_series_$(r)));
}

fn exp_$(x: $) -> $ {
  let parts = exp_parts_$(clamp(x, -EXP_LIMIT_$, EXP_LIMIT_$));
  return unless_nan_$(x, scale_$(1.0 + parts.y, i32(parts.x)));
}

fn expm1_$(x: $) -> $ {
  // Half the result is computed, since 2ⁿ itself may overflow.
  let parts = exp_parts_$(clamp(x, -40.0, 0.6931472 * (BIAS_$ + 1.25)));
  let half_power = power_of_two_$(i32(parts.x) - 1);
  let result = 2.0 * fence_$(fence_$(half_power - 0.5) + half_power * parts.y);
  return select(result, x, is_nan_$(x) | (exponent_$(x) < -60));
}

// The n and f of x = 2ⁿ · (1 + f), with 1 + f between √½ and √2, for a positive finite x.
fn reduce_log_$(x: $) -> vec2<$> {
  let is_subnormal = exponent_$(x) == -BIAS_$;
  let normal = select(x, x * 0x1p60, is_subnormal);
  let n = i32(top_word_$(normal) - top_word_$(0.7071067811865476)) >> EXPONENT_SHIFT_$;
  let fraction = with_top_word_$(normal, top_word_$(normal) - (u32(n) << EXPONENT_SHIFT_$));
  return vec2($(n - select(0, 60, is_subnormal)), fence_$(fraction - 1.0));
}

// ln(1 + f) is 2 · atanh s, with s = f / (2 + f).
fn log_$(x: $) -> $ {
  let parts = reduce_log_$(x);
  let f = parts.y;
  let s = f / (2.0 + f);
  let z = s * s;
  let small = fence_$(parts.x * LN_2_LOW_$ - s * (f - z * (2.0 / 3.0 + z * atanh_series_$(z))));
  let positive = select(x, parts.x * LN_2_HIGH_$ + fence_$(f + small), is_finite_$(x));
  return select(select(nan_$(), neg_$(infinity_$()), eq_$(x, 0.0)), positive, lt_$(0.0, x));
}

fn log1p_$(x: $) -> $ {
  let sum = fence_$(1.0 + x);
  let lost = select(0.0, (x - fence_$(sum - 1.0)) / sum, is_finite_$(sum) & (sum != 0.0));
  return select(log_$(sum) + lost, x, eq_$(sum, 1.0));
}

// ln x as a pair, for a positive finite x.
fn long_log_$(x: $) -> vec2<$> {
  let parts = reduce_log_$(x);
  let f = parts.y;
  let divisor = exact_sum_$(2.0, f);
  let quotient = fence_$(f / divisor.x);
  let back = multiply_pairs_$(vec2(quotient, 0.0), divisor);
  let s = vec2(quotient, (fence_$(f - back.x) - back.y) / divisor.x);
  let z = multiply_pairs_$(s, s);
  let series = add_pairs_$(vec2(2.0 / 3.0, TWO_THIRDS_LOW_$), vec2(z.x * atanh_series_$(z.x), 0.0));
  let fraction = add_pairs_$(2.0 * s, multiply_pairs_$(multiply_pairs_$(s, z), series));
  return add_pairs_$(parts.x * vec2(LN_2_HIGH_$, LN_2_LOW_$), fraction);
}

// Accurate enough before its last rounding that a result which the type can hold is exact.
fn exp_of_pair_$(x: vec2<$>) -> $ {
  let parts = reduce_exp_$(clamp(x.x, -EXP_LIMIT_$, EXP_LIMIT_$));
  let r = exact_sum_$(parts.y, fence_$(parts.z + select(0.0, x.y, abs(x.x) < EXP_LIMIT_$)));
  let head = exact_sum_$(1.0, r.x);
  let tail = fence_$(head.y + r.y * head.x + r.x * r.x * exp_series_$(r.x));
  return scale_$(head.x + tail, i32(parts.x));
}

fn pow_$(x: $, y: $) -> $ {
  let base = abs_$(x);
  // A large y acts as infinity does, and also makes (−1)^±∞ equal 1.
  let ordinary = exp_of_pair_$(multiply_pairs_$(long_log_$(base), vec2(clamp(y, -1e22, 1e22), 0.0)));
  let extreme = select(0.0, infinity_$(), is_finite_$(x) == (y < 0.0));
  let is_ordinary = is_finite_$(x) & (base != 0.0);
  let is_whole = floor(y) == y;
  let is_odd = is_whole & (floor(0.5 * y) != 0.5 * y);
  let result = negate_if_$(select(extreme, ordinary, is_ordinary), is_odd & is_negative_$(x));
  let is_real = are_ordered_$(x, y) & (is_whole | !is_ordinary | !is_negative_$(x));
  return select(select(nan_$(), result, is_real), 1.0, eq_$(y, 0.0) | eq_$(x, 1.0));
}

fn tanh_$(x: $) -> $ {
  let grown = expm1_$(2.0 * min(abs_$(x), 20.0));
  let size = select(grown / (grown + 2.0), 1.0, abs_$(x) >= 20.0);
  return unless_nan_$(x, negate_if_$(size, is_negative_$(x)));
}

fn sigmoid_$(x: $) -> $ {
  let small = exp_$(neg_$(abs_$(x)));
  return fence_$(select(1.0, small, is_negative_$(x)) / (1.0 + small));
}

fn silu_$(x: $) -> $ {
  // The sigmoid would be flushed to 0 before the product is.
  if x < -80.0 {
    let root = exp_$(0.5 * x);
    return fence_$(x * root) * root;
  }
  return x * sigmoid_$(x);
}

fn gelu_tanh_$(x: $) -> $ {
  return x * sigmoid_$(x * (1.5957691216057308 + 0.07135481627260025 * x * x));
}

// erfc a, given a ≥ 0 and a².
fn erfc_$(a: $, square: $) -> $ {
  let t = 2.0 / (2.0 + min(a, 30.0));
  return fence_$(exp_$(-square) * t * erfc_series_$(2.0 * t - 1.0));
}

fn erf_$(x: $) -> $ {
  let a = abs_$(x);
  let size = select(1.0 - erfc_$(a, a * a), a + a * erf_series_$(a * a), a < 1.0);
  return unless_nan_$(x, negate_if_$(size, is_negative_$(x)));
}

fn gelu_erf_$(x: $) -> $ {
  let tail = 0.5 * erfc_$(abs_$(x) * 0.7071067811865476, 0.5 * x * x);
  return x * fence_$(select(1.0 - tail, tail, is_negative_$(x)));
}
