// min and max for every pair of types that CUDA allows, and abs for integers.
#pragma once

#define __ADLIR_INTEGERS(prefix, R, A, B) \
  __ADLIR_BOTH R prefix##min(A a, B b) { return (R)a < (R)b ? (R)a : (R)b; } \
  __ADLIR_BOTH R prefix##max(A a, B b) { return (R)a > (R)b ? (R)a : (R)b; }
#define __ADLIR_WIDTH(T, abs_name) \
  __ADLIR_INTEGERS(, T, T, T) \
  __ADLIR_INTEGERS(, unsigned T, unsigned T, unsigned T) \
  __ADLIR_INTEGERS(, unsigned T, unsigned T, T) \
  __ADLIR_INTEGERS(, unsigned T, T, unsigned T) \
  __ADLIR_DEVICE T abs_name(T x) { return x < 0 ? (T)(0 - (unsigned T)x) : x; }
#define __ADLIR_REALS(R, A, B, F) \
  __ADLIR_BOTH R min(A a, B b) { return fmin##F((R)a, (R)b); } \
  __ADLIR_BOTH R max(A a, B b) { return fmax##F((R)a, (R)b); }

__ADLIR_WIDTH(int, abs)
__ADLIR_WIDTH(long, labs)
__ADLIR_WIDTH(long long, llabs)
__ADLIR_INTEGERS(u, unsigned, unsigned, unsigned)
__ADLIR_INTEGERS(ll, long long, long long, long long)
__ADLIR_INTEGERS(ull, unsigned long long, unsigned long long, unsigned long long)
__ADLIR_REALS(float, float, float, f)
__ADLIR_REALS(double, double, double, )
__ADLIR_REALS(double, float, double, )
__ADLIR_REALS(double, double, float, )

__ADLIR_DEVICE long abs(long x) { return labs(x); }
__ADLIR_DEVICE long long abs(long long x) { return llabs(x); }

#undef __ADLIR_INTEGERS
#undef __ADLIR_WIDTH
#undef __ADLIR_REALS
