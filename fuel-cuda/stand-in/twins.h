// A plain twin of each function in `src/dialect/ptx.cuh`, on the architectures that have it.
#pragma once

namespace stand_in {

// The fragments are those of the PTX ISA's "Matrix Fragments for mma.m16n8k16 with floating point
// type" and "Matrix Fragments for mma.m16n8k8". With `group` as the lane / 4 and `member` as the
// lane % 4, and two elements to a register, the lower half first:
//
//   a[i] is at row     group + 8 * (i / 2 % 2),        column 2 * member + i % 2 + 8 * (i / 4)
//   b[i] is at row     2 * member + i % 2 + 8 * (i / 2),  column group
//   c[i] is at row     group + 8 * (i / 2),            column 2 * member + i % 2
//
// With a depth of 8, a lane has the first four of `a` and the first two of `b`.
struct Fragments {
    unsigned a[4], b[2];
};

__attribute__((optimize("O2"), no_sanitize("undefined"))) inline void mma(
    float (*widen)(unsigned short), int depth, float* const (&c)[4], Fragments own) {
    const Offer* lanes = stand_in_runtime->exchange(&own, sizeof own);
    int group = threadIdx.x % 32 / 4, member = threadIdx.x % 4;
    for (int i = 0; i < 4; ++i) {
        int row = group + 8 * (i / 2), column = 2 * member + i % 2;
        double total = *c[i];
        for (int k = 0; k < depth; ++k) {
            auto left = reinterpret_cast<const Fragments*>(lanes[row % 8 * 4 + k % 8 / 2].bytes);
            auto right = reinterpret_cast<const Fragments*>(lanes[column * 4 + k % 8 / 2].bytes);
            int shift = k % 2 * 16;
            total += double(widen(left->a[row / 8 + k / 8 * 2] >> shift)) *
                     widen(right->b[k / 8] >> shift);
        }
        // The ISA leaves the rounding open, so this takes the worse one: toward zero.
        float rounded = total;
        bool went_up = __builtin_fabs(rounded) > __builtin_fabs(total) && rounded - rounded == 0;
        *c[i] = went_up ? __uint_as_float(__float_as_uint(rounded) - 1) : rounded;
    }
}

}  // namespace stand_in

inline float cvt_f32_f16(unsigned short half) { return stand_in::from_f16(half); }
inline unsigned short cvt_f16_f32(float value) { return stand_in::to_f16(value); }
inline float ex2_approx(float value) { return value < -126 ? 0 : powf(2, value); }

#if __CUDA_ARCH__ >= 800

inline unsigned short cvt_bf16_f32(float value) { return stand_in::to_bf16(value); }

#define STAND_IN_MMA(type)                                                                   \
    inline unsigned cvt_##type##x2_f32(float high, float low) {                              \
        return unsigned{stand_in::to_##type(high)} << 16 | stand_in::to_##type(low);         \
    }                                                                                        \
    inline void mma_m16n8k16_##type(float& c0, float& c1, float& c2, float& c3, unsigned a0, \
                                    unsigned a1, unsigned a2, unsigned a3, unsigned b0,      \
                                    unsigned b1) {                                           \
        stand_in::mma(stand_in::from_##type, 16, {&c0, &c1, &c2, &c3},                       \
                      {{a0, a1, a2, a3}, {b0, b1}});                                         \
    }

STAND_IN_MMA(f16)
STAND_IN_MMA(bf16)

#else

inline void mma_m16n8k8_f16(float& c0, float& c1, float& c2, float& c3, unsigned a0, unsigned a1,
                            unsigned b0) {
    stand_in::mma(stand_in::from_f16, 8, {&c0, &c1, &c2, &c3}, {{a0, a1}, {b0}});
}

#endif
