// Integers. An i64 is a vec2u with its low word first.

struct quad_i64 { x: vec2u, y: vec2u, z: vec2u, w: vec2u }

struct eight_words { low: vec4u, high: vec4u }

fn raise_fault(record: vec4u) {
  if (atomicMax(&flag[0], 1u) == 0u) {
    atomicMax(&flag[0], record.x);
    atomicStore(&flag[1], record.y);
    atomicStore(&flag[2], record.z);
    atomicStore(&flag[3], record.w);
  }
}

fn multiply_high(a: u32, b: u32) -> u32 {
  let middle = (a >> 16u) * (b & 65535u) + (((a & 65535u) * (b & 65535u)) >> 16u);
  let other = (a & 65535u) * (b >> 16u) + (middle & 65535u);
  return (a >> 16u) * (b >> 16u) + (middle >> 16u) + (other >> 16u);
}

fn multiply_wide(a: u32, b: u32) -> vec2u { return vec2u(a * b, multiply_high(a, b)); }

fn neg_i32(x: i32) -> i32 { return i32(0u - u32(x)); }

fn abs_i32(x: i32) -> i32 { return select(x, neg_i32(x), x < 0); }

fn sign_i32(x: i32) -> i32 { return clamp(x, -1, 1); }

fn relu_i32(x: i32) -> i32 { return max(x, 0); }

fn i32_to_i64(x: i32) -> vec2u { return vec2u(u32(x), u32(x >> 31u)); }

fn is_negative_i64(x: vec2u) -> bool { return x.y >= 0x80000000u; }

fn eq_i64(a: vec2u, b: vec2u) -> bool { return all(a == b); }

fn lt_u64(a: vec2u, b: vec2u) -> bool { return select(a.y < b.y, a.x < b.x, a.y == b.y); }

fn lt_i64(a: vec2u, b: vec2u) -> bool {
  let sign_bit = vec2u(0u, 0x80000000u);
  return lt_u64(a ^ sign_bit, b ^ sign_bit);
}

fn le_i64(a: vec2u, b: vec2u) -> bool { return !lt_i64(b, a); }

fn min_i64(a: vec2u, b: vec2u) -> vec2u { return select(b, a, lt_i64(a, b)); }

fn max_i64(a: vec2u, b: vec2u) -> vec2u { return select(a, b, lt_i64(a, b)); }

fn add_i64(a: vec2u, b: vec2u) -> vec2u { return a + b + vec2u(0u, u32(a.x + b.x < a.x)); }

fn sub_i64(a: vec2u, b: vec2u) -> vec2u { return a - b - vec2u(0u, u32(a.x < b.x)); }

fn mul_i64(a: vec2u, b: vec2u) -> vec2u {
  return multiply_wide(a.x, b.x) + vec2u(0u, a.x * b.y + a.y * b.x);
}

fn neg_i64(x: vec2u) -> vec2u { return sub_i64(vec2u(), x); }

fn abs_i64(x: vec2u) -> vec2u { return select(x, neg_i64(x), is_negative_i64(x)); }

fn sign_i64(x: vec2u) -> vec2u { return max_i64(min_i64(x, vec2u(1u, 0u)), vec2u(0xffffffffu)); }

fn relu_i64(x: vec2u) -> vec2u { return select(x, vec2u(), is_negative_i64(x)); }

fn div_i64(a: vec2u, b: vec2u) -> vec2u {
  let divisor = abs_i64(b);
  var quotient = abs_i64(a);
  if ((quotient.y | divisor.y) == 0u) {
    quotient.x /= divisor.x;
  } else {
    // Long division: the dividend's bits leave at the top as the quotient's come in.
    var rest = vec2u();
    for (var bit = 0u; bit < 64u; bit++) {
      rest = (rest << vec2u(1u)) | (vec2u(quotient.y, rest.x) >> vec2u(31u));
      let fits = !lt_u64(rest, divisor);
      quotient = (quotient << vec2u(1u)) | vec2u(u32(fits), quotient.x >> 31u);
      rest = select(rest, sub_i64(rest, divisor), fits);
    }
  }
  return select(quotient, neg_i64(quotient), is_negative_i64(a ^ b));
}

fn pow_i64(base: vec2u, exponent: vec2u) -> vec2u {
  var result = vec2u(1u, 0u);
  var rest = exponent;
  if (is_negative_i64(exponent)) {
    result.x = u32(eq_i64(abs_i64(base), result));
    rest = vec2u(exponent.x & 1u, 0u);
  }
  var square = base;
  while ((rest.x | rest.y) != 0u) {
    result = select(result, mul_i64(result, square), (rest.x & 1u) != 0u);
    square = mul_i64(square, square);
    rest = (rest >> vec2u(1u)) | vec2u(rest.y << 31u, 0u);
  }
  return result;
}

fn i64_to_f32(x: vec2u) -> f32 {
  let size = abs_i64(x);
  var result = f32(size.x);
  if (size.y != 0u) {
    // The top 32 bits, and one that tells a tie from more than a tie.
    let zeros = countLeadingZeros(size.y);
    let top = (size.y << zeros) | ((size.x >> 1u) >> (31u - zeros));
    result = f32(top | u32((size.x << zeros) != 0u)) * power_of_two_f32(32 - i32(zeros));
  }
  return select(result, -result, is_negative_i64(x));
}

fn i64_to_f64(x: vec2u) -> f64 { return f64(i32(x.y)) * 4294967296.0 + f64(x.x); }

fn $_to_i32(x: $) -> i32 {
  return select(select(i32(x), 2147483647, x >= 2147483648.0), 0, is_nan_$(x));
}

fn $_to_i64(x: $) -> vec2u {
  let whole = floor(abs_$(x));
  let high = floor(whole / 4294967296.0);
  let size = vec2u(u32(whole - high * 4294967296.0), u32(high));
  let limit = select(vec2u(0xffffffffu, 0x7fffffffu), vec2u(0u, 0x80000000u), is_negative_$(x));
  let exact = select(size, neg_i64(size), is_negative_$(x));
  return select(select(limit, exact, high < 2147483648.0), vec2u(), is_nan_$(x));
}
