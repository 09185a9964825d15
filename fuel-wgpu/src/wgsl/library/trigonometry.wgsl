// Sine and cosine, from an angle's nearest quarter turn n and the remainder r.

// The 32 bits of TWO_OVER_PI from bit `start` on.
fn two_over_pi_at(start: u32) -> u32 {
  let shift = start & 31u;
  return (TWO_OVER_PI[start >> 5u] << shift) | ((TWO_OVER_PI[(start >> 5u) + 1u] >> 1u) >> (31u - shift));
}

// Payne and Hanek's method: the top 128 bits of x · 2/π modulo 4, the highest word first. Only
// 192 bits of 2/π matter, and the exponent says which.
fn quarter_turns(significand: vec2u, exponent: u32) -> vec4u {
  var top = vec4u();
  var carries = vec2u();
  var previous = 0u;
  for (var word = 0u; word < 6u; word++) {
    let bits = two_over_pi_at(exponent - 1u + 32u * (5u - word));
    let low = add_i64(multiply_wide(significand.x, bits), vec2u(carries.x, 0u));
    let high = add_i64(multiply_wide(significand.y, previous), vec2u(carries.y, 0u));
    let column = add_i64(high, vec2u(low.x, 0u));
    top = vec4u(column.x, top.xyz);
    carries = vec2u(low.y, column.y);
    previous = bits;
  }
  return top;
}

// n and r, for a finite x ≥ 0.
fn reduce_angle_$(x: $) -> vec2<$> {
  if (x < 128.0) {
    let n = round(x * 0.6366197723675814);
    let parts = HALF_PI_$;
    return vec2(n, fence_$(fence_$(fence_$(x - n * parts.x) - n * parts.y) - n * parts.z));
  }
  let turns = quarter_turns(significand_$(x), u32(exponent_$(x)));
  let rounds_up = (turns.x & 0x20000000u) != 0u;
  let size = vec4<$>(select(turns, ~turns, rounds_up) & vec4u(0x3fffffffu, vec3u(0xffffffffu)));
  let fraction = size.x + (size.y + (size.z + size.w * 0x1p-32) * 0x1p-32) * 0x1p-32;
  let n = (turns.x >> 30u) + u32(rounds_up);
  return vec2($(n), negate_if_$(fraction * (1.5707963267948966 * 0x1p-30), rounds_up));
}

// sin(|x| + quarters · π/2).
fn shifted_sine_$(x: $, quarters: u32) -> $ {
  let parts = reduce_angle_$(select(0.0, abs_$(x), is_finite_$(x)));
  let n = u32(parts.x) + quarters;
  let r = parts.y;
  let z = r * r;
  let size = select(r + r * z * sine_series_$(z), 1.0 + z * cosine_series_$(z), (n & 1u) != 0u);
  return select(nan_$(), negate_if_$(size, (n & 2u) != 0u), is_finite_$(x));
}

fn sin_$(x: $) -> $ { return negate_if_$(shifted_sine_$(x, 0u), is_negative_$(x)); }

fn cos_$(x: $) -> $ { return shifted_sine_$(x, 1u); }
