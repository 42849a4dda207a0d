// Math for host code that includes no header. The C++ overloads are templates, so that those of
// libc++ win once <cmath> is included.
#pragma once

#define __ADLIR_FOR_FLOAT template <class T> __ADLIR_HOST __adlir::when<__is_same(T, float), T>
#define __ADLIR_FOR_REALS(R) \
  template <class T> __ADLIR_HOST __adlir::when<__is_floating_point(T), R>
#define __ADLIR_UNARY(name) \
  extern "C" float name##f(float); \
  extern "C" double name(double); \
  __ADLIR_FOR_FLOAT name(T x) { return name##f(x); }
#define __ADLIR_BINARY(name) \
  extern "C" float name##f(float, float); \
  extern "C" double name(double, double); \
  __ADLIR_FOR_FLOAT name(T x, T y) { return name##f(x, y); }
#define __ADLIR_OTHERS(T, F) \
  T fma##F(T, T, T); \
  T ldexp##F(T, int); \
  T scalbn##F(T, int); \
  T frexp##F(T, int*); \
  T modf##F(T, T*); \
  int ilogb##F(T); \
  long lrint##F(T); \
  long lround##F(T); \
  long long llrint##F(T); \
  long long llround##F(T); \
  void sincos##F(T, T*, T*);

__ADLIR_UNARY_MATH(__ADLIR_UNARY)
__ADLIR_UNARY_MATH_BEYOND_STD(__ADLIR_UNARY)
__ADLIR_BINARY_MATH(__ADLIR_BINARY)
__ADLIR_UNARY(nearbyint)
__ADLIR_BINARY(fdim)

extern "C" {
__ADLIR_OTHERS(float, f)
__ADLIR_OTHERS(double, )
int abs(int);
long labs(long);
long long llabs(long long);
}

template <class T> __ADLIR_HOST __adlir::when<__is_signed(T) && sizeof(T) >= 4, T> abs(T x) {
  return x <= 0 ? 0 - x : x;
}
__ADLIR_FOR_REALS(bool) isnan(T x) { return __builtin_isnan(x); }
__ADLIR_FOR_REALS(bool) isinf(T x) { return __builtin_isinf(x); }
__ADLIR_FOR_REALS(bool) isfinite(T x) { return __builtin_isfinite(x); }
__ADLIR_FOR_REALS(bool) signbit(T x) { return __builtin_signbit(x); }

#undef __ADLIR_FOR_FLOAT
#undef __ADLIR_FOR_REALS
#undef __ADLIR_UNARY
#undef __ADLIR_BINARY
#undef __ADLIR_OTHERS
