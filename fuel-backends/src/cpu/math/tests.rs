//! Each function's stated bound and special values, at every SIMD level of this machine.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_PI, FRAC_PI_2, LN_2, TAU};
use std::ops::{Add, Div, Mul};

use pulp::Arch;

use super::{
    trig::{TRIG_LIMIT, cos, sin},
    *,
};

const INF: f32 = f32::INFINITY;
const NAN: f32 = f32::NAN;

fn levels() -> Vec<Arch> {
    let mut levels = vec![Arch::Scalar, Arch::new()];
    #[cfg(target_arch = "x86_64")]
    levels.extend(pulp::x86::V3::try_new().map(Arch::V3));
    levels.dedup_by_key(|level| std::mem::discriminant(level));
    levels
}

/// Equal bits, or both NaN.
fn same(a: impl Into<f64>, b: impl Into<f64>) -> bool {
    let (a, b) = (a.into(), b.into());
    a.to_bits() == b.to_bits() || (a.is_nan() && b.is_nan())
}

/// Runs a kernel at every level and returns its output, on which the levels must agree.
fn run<X: std::fmt::Debug, Y: Copy + Default + Into<f64>>(
    xs: &[X],
    kernel: impl Fn(Arch, &mut [Y], &[X]),
) -> Vec<Y> {
    let mut outputs = levels().into_iter().map(|level| {
        let mut out = vec![Y::default(); xs.len()];
        kernel(level, &mut out, xs);
        (level, out)
    });
    let (_, scalar) = outputs.next().unwrap();
    for (level, out) in outputs {
        for ((x, &a), &b) in xs.iter().zip(&scalar).zip(&out) {
            assert!(same(a, b), "{level:?} differs from scalar code at {x:?}");
        }
    }
    scalar
}

/// A function over slices that inlines `$body` into each level's loop, as the backend does.
macro_rules! mapped {
    (|$x:pat_param| $body:expr) => {
        |xs| {
            run(xs, |level, out, xs| {
                level.dispatch(
                    #[inline(always)]
                    || {
                        for (o, &$x) in out.iter_mut().zip(xs) {
                            *o = $body;
                        }
                    },
                )
            })
        }
    };
    ($f:path) => {
        mapped!(|x| $f(x))
    };
}

type Mapped<X, Y = X> = fn(&[X]) -> Vec<Y>;

fn evenly(low: f64, high: f64, count: u32) -> impl Iterator<Item = f64> + Clone {
    (0..=count).map(move |i| low + (high - low) * f64::from(i) / f64::from(count))
}

/// Where a search of all `f32` values finds each function's largest error.
const WORST: [f32; 18] = [
    -5.848642,
    -0.99451816,
    -86.94594,
    -0.34761116,
    0.784779,
    0.41447327,
    0.062424507,
    -4.157294,
    -5.9388933,
    1.0268794,
    -0.33508548,
    -1.2539904,
    -0.33732003,
    -1.0362021,
    931878.1,
    993335.5,
    0.03982092,
    0.20989375,
];

/// Every binade, a finer grid where the functions change, and the neighbours of each limit.
fn sweep() -> Vec<f32> {
    let binades = (0..=u32::MAX).step_by(16_411).map(f32::from_bits);
    let grid = evenly(-180.0, 180.0, 100_003).chain(evenly(-4.0, 4.0, 200_003)).map(|x| x as f32);
    let limits = [
        0.0,
        f32::MIN_POSITIVE,
        f32::EPSILON / 4.0,
        0.5,
        1.0,
        20.0,
        87.33655,
        88.72284,
        103.97208,
        TRIG_LIMIT,
        1e9,
        f32::MAX,
        INF,
        NAN,
    ];
    let edges = limits.into_iter().flat_map(|x| [x.next_down(), x, x.next_up()]);
    binades.chain(grid).chain(edges.flat_map(|x| [x, -x])).chain(WORST).collect()
}

fn sweep_where(keep: impl Fn(f32) -> bool) -> Vec<f32> {
    sweep().into_iter().filter(|&x| keep(x)).collect()
}

/// The error in ULP. A wrong sign, even of zero, or a wrong NaN or infinity is infinitely far.
fn ulps(got: f32, exact: f64) -> f64 {
    if !got.is_finite() || !(exact as f32).is_finite() {
        return if same(got, exact as f32) { 0.0 } else { f64::INFINITY };
    }
    if got.is_sign_negative() != exact.is_sign_negative() {
        return f64::INFINITY;
    }
    (f64::from(got) - exact).abs() / libm::scalbn(1.0, libm::ilogb(exact).max(-126) - 23)
}

fn assert_within(name: &str, bound: f64, xs: &[f32], f: Mapped<f32>, exact: fn(f64) -> f64) {
    assert!(!xs.is_empty());
    for (&x, got) in xs.iter().zip(f(xs)) {
        let error = ulps(got, exact(x.into()));
        assert!(error <= bound, "{name}({x:e}) = {got:e} is {error} ULP off");
    }
}

/// A name, a bound, the function and its reference.
type Case<Exact = f64, X = f32> = (&'static str, f64, Mapped<X>, fn(f64) -> Exact);

#[test]
fn bounds_hold_on_the_whole_line() {
    let cases: [Case; 8] = [
        ("exp", 0.9, mapped!(exp), f64::exp),
        ("expm1", 1.3, mapped!(expm1), f64::exp_m1),
        ("log", 1.2, mapped!(log), f64::ln),
        ("log1p", 1.8, mapped!(log1p), f64::ln_1p),
        ("tanh", 2.7, mapped!(tanh), f64::tanh),
        ("sigmoid", 2.5, mapped!(sigmoid), |x| 1.0 / (1.0 + (-x).exp())),
        ("silu", 3.4, mapped!(silu), |x| x / (1.0 + (-x).exp())),
        ("erf", 1.2, mapped!(erf), libm::erf),
    ];
    let xs = sweep();
    for (name, bound, f, exact) in cases {
        assert_within(name, bound, &xs, f, exact);
    }
}

#[test]
fn gelu_bounds_hold() {
    let cases: [Case; 2] = [
        ("gelu_erf", 3.8, mapped!(gelu_erf), |x| 0.5 * x * libm::erfc(-x * FRAC_1_SQRT_2)),
        ("gelu_tanh", 3.0, mapped!(gelu_tanh), |x| {
            x / (1.0 + (-2.0 * FRAC_2_PI.sqrt() * (x + 0.044715 * x.powi(3))).exp())
        }),
    ];
    let (tail, rest): (Vec<_>, Vec<_>) = sweep().iter().partition(|&&x| x < -1.0 && x > -INF);
    for (name, bound, f, exact) in cases {
        assert_within(name, bound, &rest, f, exact);
        for (&x, got) in tail.iter().zip(f(&tail)) {
            let error = (f64::from(got) - exact(x.into())).abs() / f64::from(-x);
            assert!(error <= 4e-8 && got.is_sign_negative(), "{name}({x:e}) = {got:e}");
        }
    }
}

#[test]
fn exp_nonpositive_bounds_hold() {
    let f: Mapped<f32> = mapped!(exp_nonpositive);
    let normal = |x: f32| f64::from(x).exp() >= f32::MIN_POSITIVE.into();
    assert_within("exp_nonpositive", 1.8, &sweep_where(|x| (-1.0..=0.0).contains(&x)), f, f64::exp);
    assert_within("exp_nonpositive", 4.7, &sweep_where(|x| x < -1.0 && normal(x)), f, f64::exp);
    let low = sweep_where(|x| x < 0.0 && !normal(x));
    for (&x, got) in low.iter().zip(f(&low)) {
        assert!(same(got, 0.0) || ulps(got, f64::from(x).exp()) <= 4.7, "{x:e} gives {got:e}");
    }
}

#[test]
fn special_values_are_exact() {
    let gelu = [(-30.0, -0.0), (30.0, 30.0), (f32::MAX, f32::MAX), (-INF, NAN), (INF, INF)];
    type Special<'a> = (&'a str, Mapped<f32>, &'a [(f32, f32)]);
    let cases: [Special; 13] = [
        (
            "exp",
            mapped!(exp),
            &[(0.0, 1.0), (-INF, 0.0), (-1e9, 0.0), (f32::MIN, 0.0), (-103.0, 1e-45)],
        ),
        (
            "exp_nonpositive",
            mapped!(exp_nonpositive),
            &[(0.0, 1.0), (-0.0, 1.0), (-INF, 0.0), (f32::MIN, 0.0), (NAN, NAN)],
        ),
        ("expm1", mapped!(expm1), &[(0.0, 0.0), (-0.0, -0.0), (1e-45, 1e-45), (-INF, -1.0)]),
        ("log", mapped!(log), &[(1.0, 0.0), (-0.0, -INF), (-1e-45, NAN)]),
        ("log1p", mapped!(log1p), &[(0.0, 0.0), (-0.0, -0.0), (1e-45, 1e-45), (-1.0, -INF)]),
        ("tanh", mapped!(tanh), &[(-200.0, -1.0), (60.0, 1.0), (-0.0, -0.0), (1e-45, 1e-45)]),
        (
            "sigmoid",
            mapped!(sigmoid),
            &[(0.0, 0.5), (-120.0, 0.0), (120.0, 1.0), (-INF, 0.0), (INF, 1.0)],
        ),
        (
            "silu",
            mapped!(silu),
            &[(-0.0, -0.0), (f32::MIN, -0.0), (30.0, 30.0), (-INF, NAN), (INF, INF)],
        ),
        ("erf", mapped!(erf), &[(-0.0, -0.0), (4.0, 1.0), (INF, 1.0), (-INF, -1.0)]),
        ("gelu_erf", mapped!(gelu_erf), &gelu),
        ("gelu_tanh", mapped!(gelu_tanh), &gelu),
        ("sin", mapped!(sin), &[(0.0, 0.0), (-0.0, -0.0), (1e-45, 1e-45), (INF, NAN), (NAN, NAN)]),
        ("cos", mapped!(cos), &[(0.0, 1.0), (-0.0, 1.0), (-INF, NAN), (NAN, NAN)]),
    ];
    for (name, f, pairs) in cases {
        for &(x, want) in pairs {
            // Long enough to reach both the vector loop and its remainder.
            for got in f(&[x; 131]) {
                assert!(same(got, want), "{name}({x:e}) = {got:e}, not {want:e}");
            }
        }
    }
}

#[test]
fn trig_bounds_hold() {
    let mut xs = sweep_where(|x| x.abs() <= TRIG_LIMIT);
    // Reduction cancels most at the multiples of π/2.
    xs.extend((1..).map(|n| (f64::from(n) * FRAC_PI_2) as f32).take_while(|&x| x <= TRIG_LIMIT));
    assert_within("sin", 1.7, &xs, mapped!(sin), f64::sin);
    assert_within("cos", 1.9, &xs, mapped!(cos), f64::cos);
}

#[test]
fn trig_slices_repair_only_large_angles() {
    // Whether or not a large angle is among its neighbours, an element's result is the same.
    for xs in [sweep(), sweep_where(|x| x.abs() <= TRIG_LIMIT), vec![1e9], vec![]] {
        let sines = run(&xs, |level, out, xs| {
            level.dispatch(
                #[inline(always)]
                || sin_slice(out, xs),
            )
        });
        let cosines = run(&xs, |level, out, xs| {
            level.dispatch(
                #[inline(always)]
                || cos_slice(out, xs),
            )
        });
        for ((&x, s), c) in xs.iter().zip(sines).zip(cosines) {
            let want = if x.abs() <= TRIG_LIMIT { (sin(x), cos(x)) } else { (x.sin(), x.cos()) };
            assert!(same(s, want.0) && same(c, want.1), "{x:e} gives {s} and {c}");
        }
    }
}

#[test]
fn sin_cos_turns_bounds_hold() {
    // Folding by half turns is exact, which keeps the reference accurate near its zeros.
    fn sine(u: f64) -> f64 {
        let halves = (2.0 * u).round();
        (TAU * (u - halves / 2.0)).sin() * if halves.abs() == 1.0 { -1.0 } else { 1.0 }
    }
    let mut us = sweep_where(|u| u > 0.0 && u < 1.0 && (4.0 * u).fract() != 0.0);
    us.extend([0.25f32, 0.5, 0.75].iter().flat_map(|u| [u.next_down(), u.next_up()]));
    assert_within("sine", 1.6, &us, mapped!(|u| sin_cos_turns(u).0), sine);
    assert_within("cosine", 1.6, &us, mapped!(|u| sin_cos_turns(u).1), |u| sine(0.25 - u));
    let axes = [(0.0, 1.0), (1.0, 0.0), (0.0, -1.0), (-1.0, 0.0)];
    assert_eq!([0.0, 0.25, 0.5, 0.75].map(sin_cos_turns), axes);
}

#[test]
fn pow_bound_and_special_cases_hold() {
    let sizes = [
        0.0,
        1e-45,
        f32::MIN_POSITIVE,
        0.3,
        0.5,
        0.99999994,
        1.0,
        1.0000001,
        1.5,
        2.0,
        3.0,
        10.0,
        128.0,
        149.0,
        8_388_607.5,
        8_388_609.0,
        16_777_215.0,
        16_777_216.0,
        1e10,
        f32::MAX,
        INF,
        NAN,
    ];
    let specials = [sizes, sizes.map(|x| -x)].concat();
    let mut pairs: Vec<_> =
        specials.iter().flat_map(|&x| specials.iter().map(move |&y| (x, y))).collect();
    // Exponents that spread the results over the whole range, where the logarithm matters most.
    for (x, target) in sweep().into_iter().zip(evenly(-155.0, 130.0, 1008).cycle()) {
        let y = (target / f64::from(x).abs().log2()) as f32;
        pairs.extend([(x, y), (x, y.round())]);
    }
    pairs.extend((-300i16..=300).flat_map(|x| (-8i8..=24).map(move |y| (x.into(), y.into()))));

    let f: Mapped<(f32, f32), f32> = mapped!(|(x, y)| pow(x, y));
    for (&(x, y), got) in pairs.iter().zip(f(&pairs)) {
        let exact = f64::from(x).powf(y.into());
        let bound = if f64::from(exact as f32) == exact { 0.0 } else { 0.7 };
        assert!(ulps(got, exact) <= bound, "pow({x:e}, {y:e}) = {got:e}, not {exact:e}");
    }
}

/// An unevaluated sum of two `f64`: the precision that judging an `f64` function takes.
#[derive(Clone, Copy)]
struct Wide(f64, f64);

impl Wide {
    fn sum(a: f64, b: f64) -> Self {
        let high = a + b;
        let from_b = high - a;
        Self(high, (a - (high - from_b)) + (b - from_b))
    }

    fn scaled(self, n: i32) -> Self {
        Self(libm::scalbn(self.0, n), libm::scalbn(self.1, n))
    }
}

fn wide(x: f64) -> Wide {
    Wide(x, 0.0)
}

impl Add for Wide {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        let Self(high, low) = Self::sum(self.0, other.0);
        Self::sum(high, low + self.1 + other.1)
    }
}

impl Mul for Wide {
    type Output = Self;
    fn mul(self, other: Self) -> Self {
        let high = self.0 * other.0;
        Self::sum(high, self.0.mul_add(other.0, -high) + self.0 * other.1 + self.1 * other.0)
    }
}

impl Div for Wide {
    type Output = Self;
    fn div(self, other: Self) -> Self {
        let high = self.0 / other.0;
        Self::sum(high, (self + other * wide(-high)).0 / other.0)
    }
}

/// Returns q and n such that eˣ = 2ⁿ·(1 + q), by Taylor's series.
fn wide_expm1(x: f64) -> (Wide, i32) {
    let n = (x / LN_2).round();
    let r = wide(x) + wide(-n) * Wide(LN_2, 2.3190468138462996e-17);
    let q = (1..=18).rev().fold(wide(0.0), |q, k| (q + wide(1.0)) * r / wide(k.into()));
    (q, n as i32)
}

#[test]
fn double_bounds_hold() {
    // A reference gives w and n for the value w·2ⁿ, so that subnormal results keep their precision.
    let cases: [Case<(Wide, i32), f64>; 4] = [
        ("exp", 1.1, mapped!(double::exp), |x| {
            let (q, n) = wide_expm1(x.clamp(-800.0, 800.0));
            (q + wide(1.0), n)
        }),
        ("log", 1.5, mapped!(double::log), |x| {
            // One Newton step from std's value.
            let (q, n) = wide_expm1(-x.ln());
            let m = wide(x).scaled(n);
            (wide(x.ln()) + (m * q + (m + wide(-1.0))), 0)
        }),
        ("tanh", 3.0, mapped!(double::tanh), |x| {
            let (q, n) = wide_expm1(2.0 * x.clamp(-40.0, 40.0));
            let grown = q.scaled(n) + (wide(1.0).scaled(n) + wide(-1.0));
            (grown / (grown + wide(2.0)), 0)
        }),
        ("sigmoid", 3.0, mapped!(double::sigmoid), |x| {
            let (q, n) = wide_expm1(x.clamp(-800.0, 80.0));
            let m = q + wide(1.0);
            (m / (m.scaled(n) + wide(1.0)), n)
        }),
    ];
    let binades = (1..f64::MAX.to_bits()).step_by(461_168_601_842_739).map(f64::from_bits);
    let grid = evenly(-760.0, 720.0, 30_011).chain(evenly(-4.0, 4.0, 50_021));
    let xs: Vec<_> = binades.flat_map(|x| [x, -x]).chain(grid).collect();
    for (name, bound, f, exact) in cases {
        for (&x, got) in xs.iter().zip(f(&xs)) {
            let (want, n) = exact(x);
            let rounded = want.scaled(n).0;
            if rounded.is_finite() {
                let ulp = libm::scalbn(1.0, libm::ilogb(rounded).max(-1022) - 52 - n);
                let error = (want + wide(-got).scaled(-n)).0.abs() / ulp;
                assert!(error <= bound, "{name}({x:e}) = {got:e} is {error} ULP off");
            } else {
                assert!(same(got, rounded), "{name}({x:e}) = {got:e}, not {rounded}");
            }
        }
    }
}

#[test]
fn double_special_values_are_exact() {
    let (inf, nan) = (f64::INFINITY, f64::NAN);
    let xs = [nan, -inf, f64::MIN, -0.0, 0.0, inf].repeat(21);
    let cases: [(&str, Mapped<f64>, [f64; 6]); 4] = [
        ("exp", mapped!(double::exp), [nan, 0.0, 0.0, 1.0, 1.0, inf]),
        ("log", mapped!(double::log), [nan, nan, nan, -inf, -inf, inf]),
        ("tanh", mapped!(double::tanh), [nan, -1.0, -1.0, -0.0, 0.0, 1.0]),
        ("sigmoid", mapped!(double::sigmoid), [nan, 0.0, 0.0, 0.5, 0.5, 1.0]),
    ];
    for (name, f, wanted) in cases {
        for ((x, got), &want) in xs.iter().zip(f(&xs)).zip(wanted.iter().cycle()) {
            assert!(same(got, want), "{name}({x:e}) = {got:e}, not {want:e}");
        }
    }
    assert!(same(double::log(1.0), 0.0));
}
