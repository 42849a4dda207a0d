// The functions that the importer understands by name. None of them has a definition.
#pragma once

#define __ADLIR_UNARY_MATH(X) \
  X(fabs) X(acos) X(acosh) X(asin) X(asinh) X(atan) X(atanh) X(cbrt) X(ceil) X(cos) X(cosh) \
  X(erf) X(exp) X(exp2) X(expm1) X(floor) X(log) X(log10) X(log1p) X(log2) X(rint) X(round) \
  X(sin) X(sinh) X(sqrt) X(tan) X(tanh) X(trunc) X(erfc) X(lgamma) X(tgamma) X(logb)
#define __ADLIR_UNARY_MATH_BEYOND_STD(X) \
  X(rsqrt) X(exp10) X(erfcx) X(erfinv) X(erfcinv) X(normcdf) X(normcdfinv) X(sinpi) X(cospi) \
  X(rcbrt) X(j0) X(j1) X(y0) X(y1) X(cyl_bessel_i0) X(cyl_bessel_i1)
#define __ADLIR_BINARY_MATH(X) \
  X(atan2) X(copysign) X(pow) X(fmin) X(fmax) X(hypot) X(fmod) X(remainder) X(nextafter)
#define __ADLIR_FAST_MATH(X) X(exp) X(exp10) X(log) X(log2) X(log10) X(sin) X(cos) X(tan)

#define __ADLIR_PURE __device__ __attribute__((const))

extern "C" {

#define __ADLIR_UNARY(name) \
  __ADLIR_PURE float __adlir_math_##name##_f32(float); \
  __ADLIR_PURE double __adlir_math_##name##_f64(double);
#define __ADLIR_BINARY(name) \
  __ADLIR_PURE float __adlir_math_##name##_f32(float, float); \
  __ADLIR_PURE double __adlir_math_##name##_f64(double, double);
#define __ADLIR_FAST(name) __ADLIR_PURE float __adlir_math_fast_##name##_f32(float);
#define __ADLIR_DIRECTED(T, mode) \
  __ADLIR_PURE T __adlir_math_addf_##mode(T, T); \
  __ADLIR_PURE T __adlir_math_mulf_##mode(T, T); \
  __ADLIR_PURE T __adlir_math_divf_##mode(T, T); \
  __ADLIR_PURE T __adlir_math_sqrt_##mode(T); \
  __ADLIR_PURE T __adlir_math_fma_##mode(T, T, T);
#define __ADLIR_OTHER_MATH(T, S) \
  __ADLIR_DIRECTED(T, rz_##S) __ADLIR_DIRECTED(T, ru_##S) __ADLIR_DIRECTED(T, rd_##S) \
  __ADLIR_PURE T __adlir_math_mma_sync_##S(T, T, T); \
  __ADLIR_PURE T __adlir_math_jn_##S(T, int); \
  __ADLIR_PURE T __adlir_math_yn_##S(T, int); \
  __ADLIR_PURE T __adlir_math_fma_##S(T, T, T); \
  __ADLIR_PURE T __adlir_math_ldexp_##S(T, int); \
  __ADLIR_PURE T __adlir_math_powi_##S(T, int); \
  __ADLIR_PURE int __adlir_math_ilogb_##S(T);

__ADLIR_UNARY_MATH(__ADLIR_UNARY)
__ADLIR_UNARY_MATH_BEYOND_STD(__ADLIR_UNARY)
__ADLIR_BINARY_MATH(__ADLIR_BINARY)
__ADLIR_FAST_MATH(__ADLIR_FAST)
__ADLIR_OTHER_MATH(float, f32)
__ADLIR_OTHER_MATH(double, f64)
__ADLIR_PURE float __adlir_math_fast_pow_f32(float, float);
__ADLIR_PURE float __adlir_math_fast_fdivide_f32(float, float);

#define __ADLIR_ANY_TYPE(T, S) \
  __device__ T __adlir_shfl_idx_##S(unsigned mask, T value, int lane, int width); \
  __device__ T __adlir_shfl_up_##S(unsigned mask, T value, int lane, int width); \
  __device__ T __adlir_shfl_down_##S(unsigned mask, T value, int lane, int width); \
  __device__ T __adlir_shfl_xor_##S(unsigned mask, T value, int lane, int width); \
  __device__ T __adlir_atomic_add_##S(void* p, T value); \
  __device__ T __adlir_atomic_xchg_##S(void* p, T value);
#define __ADLIR_INTEGER_TYPE(T, S) \
  __ADLIR_ANY_TYPE(T, S) \
  __device__ T __adlir_atomic_min_##S(void* p, T value); \
  __device__ T __adlir_atomic_max_##S(void* p, T value); \
  __device__ T __adlir_atomic_umin_##S(void* p, T value); \
  __device__ T __adlir_atomic_umax_##S(void* p, T value); \
  __device__ T __adlir_atomic_and_##S(void* p, T value); \
  __device__ T __adlir_atomic_or_##S(void* p, T value); \
  __device__ T __adlir_atomic_xor_##S(void* p, T value); \
  __device__ T __adlir_cas_##S(void* p, T expected, T value);

__ADLIR_ANY_TYPE(float, f32)
__ADLIR_ANY_TYPE(double, f64)
__ADLIR_INTEGER_TYPE(int, i32)
__ADLIR_INTEGER_TYPE(long long, i64)
__device__ int __adlir_atomic_uinc_wrap_i32(void* p, int value);
__device__ int __adlir_atomic_udec_wrap_i32(void* p, int value);
__device__ short __adlir_cas_i16(void* p, short expected, short value);

__device__ unsigned __adlir_ballot(unsigned mask, int vote);
__device__ void __adlir_syncwarp(unsigned mask);
__device__ unsigned __adlir_activemask();
__device__ void __adlir_barrier();
__device__ int __adlir_barrier_count(int vote);
__device__ void __adlir_fence_block();
__device__ void __adlir_fence_device();
__device__ void __adlir_fence_system();
__device__ void __adlir_partial_barrier();

// Their strings must be literals. A kernel that reaches `refuse` cannot be loaded.
__host__ __device__ void __adlir_trap(const char* cause);
__device__ void __adlir_assertion();
__device__ void __adlir_refuse(const char* cause, const char* hint);

}  // extern "C"

template <class... Values> __device__ void __adlir_printf(const char* format, Values...);

// Defines a device function that compiles, and that the importer refuses by name if it is reached.
#define __ADLIR_UNSUPPORTED(Result, name, ...) \
  extern "C" __device__ void __adlir_unsupported_##name(); \
  __ADLIR_DEVICE Result name(__VA_ARGS__) { \
    __adlir_unsupported_##name(); \
    return __adlir::when<true, Result>(); \
  }

#undef __ADLIR_PURE
#undef __ADLIR_UNARY
#undef __ADLIR_BINARY
#undef __ADLIR_FAST
#undef __ADLIR_DIRECTED
#undef __ADLIR_OTHER_MATH
#undef __ADLIR_ANY_TYPE
#undef __ADLIR_INTEGER_TYPE
