// Conversions to and from the 16-bit floats, rounding to nearest with ties to even.
#pragma once

namespace stand_in {

template <class To, class From> inline To bits_as(From from) {
    static_assert(sizeof(To) == sizeof(From));
    return __builtin_bit_cast(To, from);
}

inline float from_bf16(unsigned short half) { return bits_as<float>(unsigned{half} << 16); }

inline unsigned short to_bf16(float value) {
    unsigned bits = bits_as<unsigned>(value);
    return value != value ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

inline float from_f16(unsigned short half) {
    unsigned magnitude = half & 0x7fffu;
    float value = magnitude >= 0x7c00 ? bits_as<float>(0x7f800000 | magnitude << 13)
                                      : bits_as<float>(magnitude << 13) * 0x1p112f;
    return half & 0x8000 ? -value : value;
}

inline unsigned short to_f16(float value) {
    if (value != value) return 0x7fff;
    unsigned sign = bits_as<unsigned>(value) >> 16 & 0x8000;
    float magnitude = __builtin_fabsf(value);
    if (magnitude >= 65520.f) return sign | 0x7c00;
    // Beside 0.5, an F32 has the steps of a subnormal F16.
    if (magnitude < 0x1p-14f) return sign | (bits_as<unsigned>(magnitude + 0.5f) & 0x7ff);
    unsigned bits = bits_as<unsigned>(magnitude) - (112u << 23);
    return sign | (bits + 0xfff + (bits >> 13 & 1)) >> 13;
}

}  // namespace stand_in
