// CUDA C's own names, for g++. It includes no standard header, which would slow every build.
#pragma once

#include "halves.h"
#include "kernel.h"

#define STAND_IN_EXPORT __attribute__((visibility("default")))

extern "C" {
STAND_IN_EXPORT stand_in::Runtime* stand_in_runtime;
}

#define __global__
#define __grid_constant__
#define __launch_bounds__(...)
#define threadIdx (stand_in_runtime->thread)
#define blockIdx (stand_in_runtime->block)
#define __syncthreads() stand_in_runtime->sync_block()
#define __float_as_uint(value) __builtin_bit_cast(unsigned, float(value))
#define __uint_as_float(bits) __builtin_bit_cast(float, unsigned(bits))
#define __longlong_as_double(bits) __builtin_bit_cast(double, (long long)(bits))
#define __umulhi(a, b) unsigned((unsigned long long)unsigned(a) * unsigned(b) >> 32)

extern "C" {
#pragma GCC visibility push(default)
float fabsf(float), floorf(float), ceilf(float), rintf(float), sqrtf(float), expf(float),
    expm1f(float), logf(float), log1pf(float), sinf(float), cosf(float), tanhf(float), erff(float),
    erfcf(float), powf(float, float), fmaxf(float, float), fmaf(float, float, float);
double fabs(double), floor(double), ceil(double), rint(double), sqrt(double), exp(double),
    expm1(double), log(double), log1p(double), sin(double), cos(double), tanh(double), erf(double),
    erfc(double), pow(double, double), fmax(double, double), fma(double, double, double);
#pragma GCC visibility pop
}

// Threads take turns only at barriers, so nothing comes between the read and the write.
inline unsigned atomicCAS(unsigned* place, unsigned expected, unsigned value) {
    unsigned old = *place;
    if (old == expected) *place = value;
    return old;
}

template <class T> inline T __shfl_xor_sync(unsigned members, T value, unsigned mask) {
    if (members != 0xffffffff || mask >= 32) __builtin_trap();
    const stand_in::Offer* offers = stand_in_runtime->exchange(&value, sizeof value);
    return *reinterpret_cast<const T*>(offers[threadIdx.x % 32 ^ mask].bytes);
}

namespace stand_in {

template <class T> constexpr bool is_pointer = false;
template <class T> constexpr bool is_pointer<T*> = true;

template <Size... indices> struct Indices {};

// Calls a kernel on the arguments of a launch.
template <class Signature> struct Entry;

template <class... Types> struct Entry<void(Types...)> {
    static constexpr Size count = sizeof...(Types);
    static constexpr Parameter parameters[] = {
        {sizeof(Types), alignof(Types), is_pointer<Types>}...};

    template <Size... indices>
    static void call(void (*kernel)(), void** arguments, Indices<indices...>) {
        reinterpret_cast<void (*)(Types...)>(kernel)(*static_cast<Types*>(arguments[indices])...);
    }

    static void run(void (*kernel)(), void** arguments) {
        call(kernel, arguments, Indices<__integer_pack(count)...>{});
    }
};

}  // namespace stand_in

#define STAND_IN_SHARED(section_name) static __attribute__((section(#section_name)))

// The linker marks the ends of a section. A kernel with no shared memory has none.
#define STAND_IN_KERNEL(name, section) STAND_IN_DESCRIBE(name, section)
#define STAND_IN_DESCRIBE(name, section)                                           \
    extern "C" __attribute__((weak)) char __start_##section[], __stop_##section[]; \
    using Entry = stand_in::Entry<decltype(name)>;                                 \
    extern "C" STAND_IN_EXPORT const stand_in::Kernel stand_in_##name = {          \
        reinterpret_cast<void (*)()>(name),                                        \
        Entry::run,                                                                \
        Entry::parameters,                                                         \
        Entry::count,                                                              \
        __start_##section,                                                         \
        __stop_##section};

#include "twins.h"
