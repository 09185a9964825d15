//! Products of two `BF16` matrices by `vdpbf16ps`, which takes two terms of the depth at once.
//!
//! Two neighbours are one four-byte element, so tiles and packs are those of an `F32` product of
//! half the depth. Each term is exact, and is added in `F32`.

use std::{
    arch::{
        asm,
        x86_64::{__cpuid, __m512},
    },
    mem::transmute_copy,
    slice,
    sync::{
        LazyLock,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use bytemuck::{Pod, Zeroable};
use fuel_core::{DType, Error, Result, View, kernel::MatmulDims};
use pulp::{Arch, Simd};

use super::{Depth, Matrices, Matrix, Number, StoredPack, multiply};
use crate::cpu::{Context, block::Code, dense::Owned, memory::Shared, simd::vectorized, threads};

/// With fewer rows or columns, reading the other matrix twice costs more than is gained.
const MIN_SIDE: usize = 32;

/// The instruction flushes subnormals. From this size up, 2⁻⁵⁶, no product or sum of them is one.
const LEAST_BITS: u16 = (127 - 56) << 7;

/// AMD's processors run it as often as a fused multiply-add. It has not been timed on Intel's.
static IS_FAST: LazyLock<bool> = LazyLock::new(|| {
    is_x86_feature_detected!("avx512bf16") && __cpuid(0).ebx == u32::from_le_bytes(*b"Auth")
});

/// Computes the product, and returns true, if it suits the instruction.
pub(super) fn run(
    code: &Code,
    context: &Context,
    dims: MatmulDims,
    [left, right]: [&Matrices; 2],
) -> Result<bool> {
    let MatmulDims { batch, m, n, k } = dims;
    let is_bf16 = context.sources[..2].iter().all(|source| source.dtype == DType::BF16);
    if !(is_bf16 && m.min(n).min(k) >= MIN_SIDE && matches!(context.arch, Arch::V4(_)) && *IS_FAST)
    {
        return Ok(false);
    }
    // A copy would make each repeat of a matrix real.
    if [left, right].iter().any(|side| side.has_repeats() && !side.is_repeated()) {
        return Ok(false);
    }
    let count = |side: &Matrices| if side.is_repeated() { 1 } else { batch };
    let Some(lefts) = Paired::of(context.arch, [count(left), m, k], |index| left.get(index))?
    else {
        return Ok(false);
    };
    let rights =
        || Paired::of(context.arch, [count(right), n, k], |index| right.get(index).transposed());
    let (dims, k) = (MatmulDims { k: k.div_ceil(2), ..dims }, k.div_ceil(2));
    let matrices = |pairs: &Paired, side: &Matrices, [down, across]: [(usize, usize); 2]| {
        let step = if side.is_repeated() { 0 } else { down.0 * across.0 };
        Matrices::new(
            pairs.0.as_ptr().cast(),
            DType::U32,
            &View::new([(batch, step), down, across], 0),
        )
    };
    let left = matrices(&lefts, left, [(m, k), (k, 1)]);
    let as_right = |pairs: &Paired| matrices(pairs, right, [(k, 1), (n, k)]);
    let pack = || {
        StoredPack::of::<Pair>(context, DType::U32, dims, |pack| {
            pack(&as_right(&rights()?.ok_or_else(|| Error::msg("a weight is too small"))?))
        })
    };
    if let Some(pack) = right.is_repeated().then(pack).flatten() {
        multiply::<Pair>(code, context, dims, &left, &pack, Depth::Any)?;
        return Ok(true);
    }
    let Some(rights) = rights()? else { return Ok(false) };
    multiply::<Pair>(code, context, dims, &left, &as_right(&rights), Depth::Any).map(|()| true)
}

/// A batch of matrices with rows of whole pairs.
struct Paired(Owned<u16>);

impl Paired {
    /// None if a value is too small for the instruction.
    fn of(
        arch: Arch,
        [batch, rows, depth]: [usize; 3],
        matrix: impl Fn(usize) -> Matrix + Sync,
    ) -> Result<Option<Self>> {
        const ROWS: usize = 32;
        let (pitch, parts) = (depth.next_multiple_of(2), rows.div_ceil(ROWS));
        let mut copy = Owned::<u16>::new((batch * rows).saturating_mul(pitch))?;
        let (to, is_refused) = (Shared::new(&mut copy), AtomicBool::new(false));
        threads::share_runs(batch * parts, (1usize << 16).div_ceil(ROWS * pitch), |tasks| {
            for (index, row) in tasks.map(|task| (task / parts, task % parts * ROWS)) {
                let (start, count) = (to.at((index * rows + row) * pitch), ROWS.min(rows - row));
                // SAFETY: the rows are within the matrix and the copy, and go to this thread alone.
                let bits = unsafe {
                    matrix(index).from(row, 0).copy_to(arch, start.cast(), pitch, [count, depth]);
                    slice::from_raw_parts(start, count * pitch)
                };
                let least = vectorized!(
                    arch,
                    bits.iter()
                        .fold(u16::MAX, |least, it| least.min((it & 0x7FFF).wrapping_sub(1)))
                );
                if least < LEAST_BITS {
                    is_refused.store(true, Relaxed);
                }
            }
            Ok(())
        })?;
        Ok((!is_refused.into_inner()).then_some(Self(copy)))
    }
}

/// Two `BF16` in the matrices, and an `F32` in the result.
#[derive(Clone, Copy)]
#[repr(transparent)]
struct Pair(f32);

// SAFETY: it is an `f32`.
unsafe impl Zeroable for Pair {}
// SAFETY: it is an `f32`.
unsafe impl Pod for Pair {}

impl Number for Pair {
    type Vector<S: Simd> = S::f32s;

    #[inline(always)]
    fn splat<S: Simd>(simd: S, value: Self) -> S::f32s {
        simd.splat_f32s(value.0)
    }

    #[inline(always)]
    fn add_vectors<S: Simd>(simd: S, a: S::f32s, b: S::f32s) -> S::f32s {
        simd.add_f32s(a, b)
    }

    #[inline(always)]
    fn mul_add<S: Simd>(_: S, a: S::f32s, b: S::f32s, c: S::f32s) -> S::f32s {
        assert_eq!(size_of::<S::f32s>(), size_of::<__m512>());
        // SAFETY: the types are as large, and `run` has found the instruction.
        unsafe { transmute_copy(&dot(transmute_copy(&a), transmute_copy(&b), transmute_copy(&c))) }
    }
}

/// As assembly, since the intrinsic is not inlined into code that lacks its feature.
#[target_feature(enable = "avx512f")]
#[inline]
unsafe fn dot(a: __m512, b: __m512, mut totals: __m512) -> __m512 {
    // SAFETY: the caller vouches for the instruction, which touches only these registers.
    unsafe {
        asm!(
            "vdpbf16ps {}, {}, {}",
            inout(zmm_reg) totals, in(zmm_reg) a, in(zmm_reg) b,
            options(pure, nomem, nostack, preserves_flags),
        );
    }
    totals
}
