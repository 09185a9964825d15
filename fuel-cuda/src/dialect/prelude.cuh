// The types and functions that generated kernels use, in plain CUDA C.

using u8 = unsigned char;
using u32 = unsigned;
using i32 = int;
using u64 = unsigned long long;
using i64 = long long;
using f32 = float;
using f64 = double;

struct f16 {
    unsigned short bits;
};

struct bf16 {
    unsigned short bits;
};

template <class T> struct alignas(sizeof(T) < 4 ? 4 * sizeof(T) : 16) Quad {
    T x, y, z, w;
};

template <int count> struct Words {
    u32 at[count];
    Quad<u32> four(u32 n) const { return {at[4 * n], at[4 * n + 1], at[4 * n + 2], at[4 * n + 3]}; }
};

inline f32 widen(f16 half) { return cvt_f32_f16(half.bits); }
inline f32 widen(bf16 half) { return __uint_as_float((u32)half.bits << 16); }
inline f16 to_f16(f32 value) { return {cvt_f16_f32(value)}; }

#if __CUDA_ARCH__ >= 800
inline bf16 to_bf16(f32 value) { return {cvt_bf16_f32(value)}; }
inline u32 pack_f16(f32 low, f32 high) { return cvt_f16x2_f32(high, low); }
inline u32 pack_bf16(f32 low, f32 high) { return cvt_bf16x2_f32(high, low); }
#else
inline bf16 to_bf16(f32 value) {
    u32 bits = __float_as_uint(value);
    return {(unsigned short)(value != value ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16)};
}

inline u32 pack_f16(f32 low, f32 high) { return (u32)cvt_f16_f32(high) << 16 | cvt_f16_f32(low); }
#endif

#if __CUDA_ARCH__ == 750
inline void mma_m16n8k16_f16(f32& c0, f32& c1, f32& c2, f32& c3, u32 a0, u32 a1, u32 a2, u32 a3,
                             u32 b0, u32 b1) {
    mma_m16n8k8_f16(c0, c1, c2, c3, a0, a1, b0);
    mma_m16n8k8_f16(c0, c1, c2, c3, a2, a3, b1);
}
#endif

template <class T> inline Quad<f32> widen(Quad<T> halves) {
    return {widen(halves.x), widen(halves.y), widen(halves.z), widen(halves.w)};
}

inline Quad<f16> to_f16(Quad<f32> q) {
    return {to_f16(q.x), to_f16(q.y), to_f16(q.z), to_f16(q.w)};
}

inline Quad<bf16> to_bf16(Quad<f32> q) {
    return {to_bf16(q.x), to_bf16(q.y), to_bf16(q.z), to_bf16(q.w)};
}

// C leaves a cast of NaN, or of a value out of range, undefined.
template <class T> inline i32 saturate_i32(T x) {
    const T limit = 2147483648.0;
    return x >= limit ? 0x7fffffff : x > -limit ? (i32)x : x != x ? 0 : (i32)0x80000000u;
}

template <class T> inline i64 saturate_i64(T x) {
    const T limit = 9223372036854775808.0;
    return x >= limit ? (i64)(~0ull >> 1) : x > -limit ? (i64)x : x != x ? 0 : (i64)(1ull << 63);
}

inline u64 integer_power(i64 base, i64 exponent) {
    if (exponent < 0) return base == 1 || base == -1 ? (exponent & 1 ? base : 1) : 0;
    u64 result = 1;
    for (u64 square = base; exponent != 0; exponent >>= 1, square *= square) {
        if (exponent & 1) result *= square;
    }
    return result;
}

// These forms neither overflow nor cancel in the tails.
#define FUEL_ACTIVATIONS(T, suffix)                                                               \
    inline T sigmoid(T x) {                                                                       \
        T small = exp##suffix(-fabs##suffix(x));                                                  \
        return (x < 0 ? small : 1) / (1 + small);                                                 \
    }                                                                                             \
    inline T gelu_erf(T x) { return (T)0.5 * x * erfc##suffix(x * (T)-0.70710678118654752); }     \
    inline T gelu_tanh(T x) {                                                                     \
        return x * sigmoid((T)1.5957691216057307 * (x + (T)0.044715 * x * x * x));                \
    }

FUEL_ACTIVATIONS(f32, f)
FUEL_ACTIVATIONS(f64, )

// The flag is in host memory, where a read costs far less than an atomic.
inline void raise_fault(u32* flag, u32 kind, u32 low, u32 high, u32 size) {
    if (*(volatile u32*)flag == 0 && atomicCAS(flag, 0u, kind) == 0) {
        flag[1] = low;
        flag[2] = high;
        flag[3] = size;
    }
}
