//! The fastest that this processor multiplies and moves memory.

use std::{hint::black_box, time::Instant};

use anyhow::Result;
use fuel_benches::rows::Work;
use pulp::{Arch, Simd, WithSimd};
use rayon::{ThreadPool, ThreadPoolBuilder, prelude::*};

/// Each measurement is the best of those that fit in this many seconds.
const SECONDS: f64 = 0.2;

pub struct Limits {
    pool: ThreadPool,
    /// In F32.
    pub multiply_adds_per_second: f64,
}

impl Limits {
    pub fn measure(threads: usize) -> Result<Self> {
        let pool = ThreadPoolBuilder::new().num_threads(threads).build()?;
        let multiply_adds_per_second =
            best_rate(|| pool.broadcast(|_| Arch::new().dispatch(MultiplyAdds)).iter().sum());
        Ok(Self { pool, multiply_adds_per_second })
    }

    /// The rate of reading `bytes` over and over, from whichever cache holds as many.
    pub fn bytes_per_second(&self, bytes: usize) -> f64 {
        let words = vec![1u32; bytes.div_ceil(size_of::<u32>()).max(1)];
        let share = words.len().div_ceil(self.pool.current_num_threads());
        let passes = (64 << 20) / (size_of::<u32>() * words.len()) + 1;
        best_rate(|| {
            self.pool.install(|| {
                words.par_chunks(share).for_each(|part| {
                    (0..passes).for_each(|_| Arch::new().dispatch(Read(black_box(part))))
                })
            });
            passes * bytes
        })
    }

    /// The seconds that `work` takes at the limit that binds it, and that limit's name.
    pub fn least_time(&self, work: Work) -> Option<(f64, &'static str)> {
        (work.bytes > 0).then(|| {
            let multiplying = work.multiply_adds as f64 / self.multiply_adds_per_second;
            let moving = work.bytes as f64 / self.bytes_per_second(work.bytes);
            if multiplying > moving { (multiplying, "FLOP/s") } else { (moving, "B/s") }
        })
    }
}

fn best_rate(work: impl Fn() -> usize) -> f64 {
    let (began, mut best) = (Instant::now(), 0f64);
    while began.elapsed().as_secs_f64() < SECONDS {
        let start = Instant::now();
        best = best.max(work() as f64 / start.elapsed().as_secs_f64());
    }
    best
}

struct MultiplyAdds;

impl WithSimd for MultiplyAdds {
    type Output = usize;

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) -> usize {
        const STEPS: usize = 1 << 20;
        let factor = simd.splat_f32s(black_box(0.5));
        let mut totals = black_box([factor; 12]);
        for _ in 0..STEPS {
            for total in &mut totals {
                *total = simd.mul_add_f32s(*total, factor, factor);
            }
        }
        black_box(totals).len() * S::F32_LANES * STEPS
    }
}

struct Read<'a>(&'a [u32]);

impl WithSimd for Read<'_> {
    type Output = ();

    /// In four streams, since one alone keeps too few lines in flight.
    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let vectors = S::as_simd_u32s(self.0).0;
        let (len, mut total) = (vectors.len() / 4, simd.splat_u32s(0));
        let streams = [0, 1, 2, 3].map(|stream| &vectors[stream * len..][..len]);
        for index in 0..len {
            let [a, b, c, d] = streams.map(|stream| stream[index]);
            total = simd.xor_u32s(total, simd.xor_u32s(simd.xor_u32s(a, b), simd.xor_u32s(c, d)));
        }
        black_box(total);
    }
}
