// Float arithmetic that keeps NaN, and arithmetic on pairs: a value and what rounding took from it.

fn are_ordered_$(a: $, b: $) -> bool { return !(is_nan_$(a) | is_nan_$(b)); }

fn eq_$(a: $, b: $) -> bool { return (a == b) & are_ordered_$(a, b); }

fn lt_$(a: $, b: $) -> bool { return (a < b) & are_ordered_$(a, b); }

fn le_$(a: $, b: $) -> bool { return (a <= b) & are_ordered_$(a, b); }

fn min_$(a: $, b: $) -> $ { return select(b, a, is_nan_$(a) | lt_$(a, b)); }

fn max_$(a: $, b: $) -> $ { return select(b, a, is_nan_$(a) | lt_$(b, a)); }

fn sub_$(a: $, b: $) -> $ { return a - fence_$(b); }

// A GPU may multiply by the reciprocal, which for the largest divisors it would flush to zero.
fn div_$(a: $, b: $) -> $ {
  let scale = select($(1.0), $(0x1p-32), exponent_$(b) > 96);
  return fence_$(a * scale) / fence_$(b * scale);
}

fn sign_$(x: $) -> $ { return $(i32(lt_$(0.0, x)) - i32(lt_$(x, 0.0))); }

fn relu_$(x: $) -> $ { return select(x, 0.0, lt_$(x, 0.0)); }

fn sqrt_$(x: $) -> $ {
  return select(select(x, sqrt(x), is_finite_$(x) & (x != 0.0)), nan_$(), lt_$(x, 0.0));
}

fn unless_nan_$(x: $, result: $) -> $ { return select(result, x, is_nan_$(x)); }

// Knuth's two-sum.
fn exact_sum_$(a: $, b: $) -> vec2<$> {
  let sum = fence_$(a + b);
  let taken = fence_$(sum - a);
  return vec2(sum, fence_$(fence_$(a - fence_$(sum - taken)) + fence_$(b - taken)));
}

// Dekker's product, since `fma` need not be fused.
fn exact_product_$(a: $, b: $) -> vec2<$> {
  let product = fence_$(a * b);
  let upper = vec2(upper_half_$(a), upper_half_$(b));
  let lower = vec2(fence_$(a - upper.x), fence_$(b - upper.y));
  let large = fence_$(fence_$(upper.x * upper.y - product) + upper.x * lower.y);
  return vec2(product, fence_$(large + lower.x * upper.y) + lower.x * lower.y);
}

fn add_pairs_$(a: vec2<$>, b: vec2<$>) -> vec2<$> {
  let sum = exact_sum_$(a.x, b.x);
  return exact_sum_$(sum.x, fence_$(sum.y + a.y + b.y));
}

fn multiply_pairs_$(a: vec2<$>, b: vec2<$>) -> vec2<$> {
  return exact_product_$(a.x, b.x) + vec2(0.0, a.x * b.y + a.y * b.x);
}

fn nearest_f32(x: f32) -> f32 { return round(x); }

// Mesa's own loses the sign of a zero, and takes some ties to odd.
fn nearest_f64(x: f64) -> f64 {
  let low = floor(abs_f64(x));
  let over = abs_f64(x) - low;
  let rounds_up = over > 0.5 || (over == 0.5 && floor(0.5 * low) != 0.5 * low);
  return select(x, negate_if_f64(low + f64(u32(rounds_up)), is_negative_f64(x)), is_finite_f64(x));
}
