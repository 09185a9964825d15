// All of Fuel's inline PTX: one instruction to a function. NVRTC comes with no headers.
#ifdef __CUDACC_RTC__

inline float cvt_f32_f16(unsigned short half) {
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(half));
    return value;
}

inline unsigned short cvt_f16_f32(float value) {
    unsigned short half;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(half) : "f"(value));
    return half;
}

inline float ex2_approx(float value) {
    float power;
    asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(power) : "f"(value));
    return power;
}

#if __CUDA_ARCH__ >= 800

inline unsigned short cvt_bf16_f32(float value) {
    unsigned short half;
    asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(half) : "f"(value));
    return half;
}

#define FUEL_MMA(type)                                                                            \
    inline unsigned cvt_##type##x2_f32(float high, float low) {                                   \
        unsigned pair;                                                                            \
        asm("cvt.rn." #type "x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));             \
        return pair;                                                                              \
    }                                                                                             \
    inline void mma_m16n8k16_##type(float& c0, float& c1, float& c2, float& c3, unsigned a0,      \
                                    unsigned a1, unsigned a2, unsigned a3, unsigned b0,           \
                                    unsigned b1) {                                                \
        asm volatile("mma.sync.aligned.m16n8k16.row.col.f32." #type "." #type ".f32 "             \
                     "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"            \
                     : "+f"(c0), "+f"(c1), "+f"(c2), "+f"(c3)                                     \
                     : "r"(a0), "r"(a1), "r"(a2), "r"(a3), "r"(b0), "r"(b1));                     \
    }

FUEL_MMA(f16)
FUEL_MMA(bf16)

#elif __CUDA_ARCH__ >= 750

inline void mma_m16n8k8_f16(float& c0, float& c1, float& c2, float& c3, unsigned a0, unsigned a1,
                            unsigned b0) {
    asm volatile("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 "
                 "{%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
                 : "+f"(c0), "+f"(c1), "+f"(c2), "+f"(c3)
                 : "r"(a0), "r"(a1), "r"(b0));
}

#endif
#endif
