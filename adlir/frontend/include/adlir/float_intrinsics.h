// The fast float functions, and arithmetic with a stated rounding.
#pragma once

#define __ADLIR_FAST(name) \
  __ADLIR_DEVICE float __##name##f(float x) { return __adlir_math_fast_##name##_f32(x); }

__ADLIR_FAST_MATH(__ADLIR_FAST)
__ADLIR_DEVICE float __powf(float x, float y) { return __adlir_math_fast_pow_f32(x, y); }
__ADLIR_DEVICE float __fdividef(float x, float y) { return __adlir_math_fast_fdivide_f32(x, y); }
__ADLIR_DEVICE void __sincosf(float x, float* s, float* c) { *s = __sinf(x), *c = __cosf(x); }
__ADLIR_DEVICE float __tanhf(float x) { return tanhf(x); }
__ADLIR_DEVICE float __saturatef(float x) { return x >= 1 ? 1.0f : x > 0 ? x : 0.0f; }
__ADLIR_DEVICE float __frsqrt_rn(float x) { return float(1 / sqrt(double(x))); }

// Only rounding to nearest is supported. The operation is never fused with its neighbours.
#define __ADLIR_ROUNDED(T, name, result, ...) \
  __ADLIR_DEVICE T name##_rn(__VA_ARGS__) { _Pragma("clang fp contract(off)") return result; } \
  __ADLIR_UNSUPPORTED(T, name##_rz, __VA_ARGS__) \
  __ADLIR_UNSUPPORTED(T, name##_ru, __VA_ARGS__) \
  __ADLIR_UNSUPPORTED(T, name##_rd, __VA_ARGS__)
#define __ADLIR_ARITHMETIC(T, prefix) \
  __ADLIR_ROUNDED(T, prefix##add, x + y, T x, T y) \
  __ADLIR_ROUNDED(T, prefix##sub, x - y, T x, T y) \
  __ADLIR_ROUNDED(T, prefix##mul, x * y, T x, T y) \
  __ADLIR_ROUNDED(T, prefix##div, x / y, T x, T y) \
  __ADLIR_ROUNDED(T, prefix##rcp, 1 / x, T x) \
  __ADLIR_ROUNDED(T, prefix##sqrt, sqrt(x), T x)

__ADLIR_ARITHMETIC(float, __f)
__ADLIR_ARITHMETIC(double, __d)
__ADLIR_ROUNDED(float, __fmaf, fmaf(x, y, z), float x, float y, float z)
__ADLIR_ROUNDED(float, __fmaf_ieee, fmaf(x, y, z), float x, float y, float z)
__ADLIR_ROUNDED(double, __fma, fma(x, y, z), double x, double y, double z)

#undef __ADLIR_FAST
#undef __ADLIR_ROUNDED
#undef __ADLIR_ARITHMETIC
