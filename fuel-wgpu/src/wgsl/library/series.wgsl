// Constants, and polynomials that interpolate their targets at Chebyshev nodes, fitted in 60-digit
// arithmetic.

// The top of ln 2, short enough that its product with any exponent is exact.
const LN_2_HIGH_f32 = 0.693145751953125;

const LN_2_HIGH_f64 = 0.6931471805601177;

// The rest of it.
const LN_2_LOW_f32 = 1.4286068e-06;

const LN_2_LOW_f64 = -1.7239444525614835e-13;

// What rounding takes from 2/3.
const TWO_THIRDS_LOW_f32 = -1.9868216e-08;

const TWO_THIRDS_LOW_f64 = 3.700743415417188e-17;

// π/2 in three parts. The first two have exact products with a number below 128.
const HALF_PI_f32 = vec3<f32>(1.57080078125, -4.45445766672492e-06, 2.563344e-12);

const HALF_PI_f64 = vec3<f64>(1.5707963267948912, 5.3903028581581316e-15, -1.2536990206932499e-29);

// 64 zeros, then the bits of 2/π.
const TWO_OVER_PI = array<u32, 39>(
  0x00000000, 0x00000000, 0xa2f9836e, 0x4e441529, 0xfc2757d1, 0xf534ddc0, 0xdb629599, 0x3c439041,
  0xfe5163ab, 0xdebbc561, 0xb7246e3a, 0x424dd2e0, 0x06492eea, 0x09d1921c, 0xfe1deb1c, 0xb129a73e,
  0xe88235f5, 0x2ebb4484, 0xe99c7026, 0xb45f7e41, 0x3991d639, 0x835339f4, 0x9c845f8b, 0xbdf9283b,
  0x1ff897ff, 0xde05980f, 0xef2f118b, 0x5a0a6d1f, 0x6d367ecf, 0x27cb09b7, 0x4f463f66, 0x9e5fea2d,
  0x7527bac7, 0xebe5f17b, 0x3d0739f7, 0x8a5292ea, 0x6bfb5fb1, 0x1f8d5d08, 0x56033046,
);

// (eˣ − 1 − x) / x², for |x| ≤ 0.35.
fn exp_series_f32(x: f32) -> f32 {
  var sum: f32 = 0.0013926919;
  sum = fma(sum, x, 0.008363767);
  sum = fma(sum, x, 0.04166655);
  sum = fma(sum, x, 0.16666573);
  return fma(sum, x, 0.5);
}

fn exp_series_f64(x: f64) -> f64 {
  var sum: f64 = 2.0915377354156553e-09;
  sum = fma(sum, x, 2.5106262550879078e-08);
  sum = fma(sum, x, 2.7557272021007835e-07);
  sum = fma(sum, x, 2.755725286336732e-06);
  sum = fma(sum, x, 2.4801587326757946e-05);
  sum = fma(sum, x, 0.00019841269876840357);
  sum = fma(sum, x, 0.0013888888888883455);
  sum = fma(sum, x, 0.008333333333325551);
  sum = fma(sum, x, 0.04166666666666667);
  sum = fma(sum, x, 0.1666666666666667);
  return fma(sum, x, 0.5);
}

// (2 · atanh s − 2s − 2s³/3) / s⁵, for x = s² ≤ 0.03.
fn atanh_series_f32(x: f32) -> f32 {
  var sum: f32 = 0.23064405;
  sum = fma(sum, x, 0.28561875);
  return fma(sum, x, 0.40000015);
}

fn atanh_series_f64(x: f64) -> f64 {
  var sum: f64 = 0.11747473670849902;
  sum = fma(sum, x, 0.1170389090696686);
  sum = fma(sum, x, 0.13334893115781868);
  sum = fma(sum, x, 0.1538459332117001);
  sum = fma(sum, x, 0.18181818350901904);
  sum = fma(sum, x, 0.22222222221586813);
  sum = fma(sum, x, 0.2857142857142948);
  return fma(sum, x, 0.4);
}

// (sin r − r) / r³, for x = r² ≤ 0.63.
fn sine_series_f32(x: f32) -> f32 {
  var sum: f32 = 2.724341e-06;
  sum = fma(sum, x, -0.00019840036);
  sum = fma(sum, x, 0.008333332);
  return fma(sum, x, -0.16666667);
}

fn sine_series_f64(x: f64) -> f64 {
  var sum: f64 = -7.585413158756367e-13;
  sum = fma(sum, x, 1.6058509605642e-10);
  sum = fma(sum, x, -2.5052106092079693e-08);
  sum = fma(sum, x, 2.7557319218930736e-06);
  sum = fma(sum, x, -0.00019841269841264534);
  sum = fma(sum, x, 0.008333333333333331);
  return fma(sum, x, -0.16666666666666666);
}

// (cos r − 1) / r², for x = r² ≤ 0.63.
fn cosine_series_f32(x: f32) -> f32 {
  var sum: f32 = 2.4456634e-05;
  sum = fma(sum, x, -0.0013887533);
  sum = fma(sum, x, 0.04166665);
  return fma(sum, x, -0.5);
}

fn cosine_series_f64(x: f64) -> f64 {
  var sum: f64 = -1.136581791379512e-11;
  sum = fma(sum, x, 2.0875849349298763e-09);
  sum = fma(sum, x, -2.75573153279315e-07);
  sum = fma(sum, x, 2.480158729299975e-05);
  sum = fma(sum, x, -0.0013888888888879873);
  sum = fma(sum, x, 0.04166666666666663);
  return fma(sum, x, -0.5);
}

// erf(a) / a − 1, for x = a² ≤ 1.
fn erf_series_f32(x: f32) -> f32 {
  var sum: f32 = 7.875875e-05;
  sum = fma(sum, x, -0.00080168643);
  sum = fma(sum, x, 0.0051890872);
  sum = fma(sum, x, -0.026854211);
  sum = fma(sum, x, 0.11283594);
  sum = fma(sum, x, -0.37612626);
  return fma(sum, x, 0.12837917);
}

fn erf_series_f64(x: f64) -> f64 {
  var sum: f64 = 5.957176147748911e-11;
  sum = fma(sum, x, -1.1372848856791674e-09);
  sum = fma(sum, x, 1.4659775274047436e-08);
  sum = fma(sum, x, -1.6350312701054695e-07);
  sum = fma(sum, x, 1.6461000484121368e-06);
  sum = fma(sum, x, -1.4925595266831182e-05);
  sum = fma(sum, x, 0.0001205533111164271);
  sum = fma(sum, x, -0.000854832698083379);
  sum = fma(sum, x, 0.0052239776248180145);
  sum = fma(sum, x, -0.026866170645076792);
  sum = fma(sum, x, 0.11283791670954879);
  sum = fma(sum, x, -0.3761263890318375);
  return fma(sum, x, 0.1283791670955126);
}

// exp(a²) · erfc(a) / t, for t = 2 / (2 + a) and x = 2t − 1, with 0 ≤ a ≤ 30.
fn erfc_series_f32(x: f32) -> f32 {
  var sum: f32 = 4.354671e-05;
  sum = fma(sum, x, -3.7378413e-05);
  sum = fma(sum, x, -0.0003024031);
  sum = fma(sum, x, 0.0004321547);
  sum = fma(sum, x, 0.0015314537);
  sum = fma(sum, x, -0.0032443882);
  sum = fma(sum, x, -0.010752336);
  sum = fma(sum, x, 0.018221885);
  sum = fma(sum, x, 0.1397358);
  sum = fma(sum, x, 0.3435803);
  return fma(sum, x, 0.51079136);
}

fn erfc_series_f64(x: f64) -> f64 {
  var sum: f64 = 8.576007829816574e-10;
  sum = fma(sum, x, -4.2576633754934105e-09);
  sum = fma(sum, x, 3.7213708293253024e-09);
  sum = fma(sum, x, 1.8220977914003588e-08);
  sum = fma(sum, x, -4.8888645742098493e-08);
  sum = fma(sum, x, 1.0362222252270165e-08);
  sum = fma(sum, x, 1.5229005349619087e-07);
  sum = fma(sum, x, -2.9383534658710087e-07);
  sum = fma(sum, x, 7.770404681448737e-09);
  sum = fma(sum, x, 1.0044832004749002e-06);
  sum = fma(sum, x, -1.8268159445871584e-06);
  sum = fma(sum, x, -5.637231338933697e-07);
  sum = fma(sum, x, 8.062260436199155e-06);
  sum = fma(sum, x, -1.084795588598662e-05);
  sum = fma(sum, x, -1.7074882492185135e-05);
  sum = fma(sum, x, 7.223535993972837e-05);
  sum = fma(sum, x, -1.7185650415161436e-05);
  sum = fma(sum, x, -0.00033153675214353474);
  sum = fma(sum, x, 0.0004186480247266933);
  sum = fma(sum, x, 0.0015453060296260074);
  sum = fma(sum, x, -0.003239592533516199);
  sum = fma(sum, x, -0.010755330944746682);
  sum = fma(sum, x, 0.018221115753430554);
  sum = fma(sum, x, 0.13973604627802746);
  sum = fma(sum, x, 0.34358034220690536);
  return fma(sum, x, 0.5107913526210115);
}
