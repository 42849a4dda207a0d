// The C types and constants that need no #include, and the few type traits our headers use.
#pragma once

#include <limits.h>
#include <stdint.h>
#include <time.h>

typedef __SIZE_TYPE__ size_t;
typedef __PTRDIFF_TYPE__ ptrdiff_t;
typedef long ssize_t;
typedef unsigned short ushort;
typedef unsigned int uint;
typedef unsigned long ulong;

namespace std {
using ::ptrdiff_t;
using ::size_t;
}  // namespace std

#define INFINITY __builtin_inff()
#define NAN __builtin_nanf("")
#define HUGE_VALF INFINITY
#define HUGE_VAL ((double)INFINITY)
#define FLT_MAX __FLT_MAX__
#define FLT_MIN __FLT_MIN__
#define FLT_EPSILON __FLT_EPSILON__
#define DBL_MAX __DBL_MAX__
#define DBL_MIN __DBL_MIN__
#define DBL_EPSILON __DBL_EPSILON__

#define M_E 2.7182818284590452354
#define M_LOG2E 1.4426950408889634074
#define M_LOG10E 0.43429448190325182765
#define M_LN2 0.69314718055994530942
#define M_LN10 2.30258509299404568402
#define M_PI 3.14159265358979323846
#define M_PI_2 1.57079632679489661923
#define M_PI_4 0.78539816339744830962
#define M_1_PI 0.31830988618379067154
#define M_2_PI 0.63661977236758134308
#define M_2_SQRTPI 1.12837916709551257390
#define M_SQRT2 1.41421356237309504880
#define M_SQRT1_2 0.70710678118654752440

namespace __adlir {

typedef long long llong;
typedef unsigned long long ullong;

template <bool Condition, class T> struct enable {};
template <class T> struct enable<true, T> { typedef T type; };
template <bool Condition, class T> using when = typename enable<Condition, T>::type;

// T, in a position from which it is not deduced.
template <class T> using exactly = when<sizeof(T) != 0, T>;

// R, if A, B and C are all numbers.
template <class R, class A, class B = int, class C = int>
using if_numbers = when<__is_arithmetic(A) && __is_arithmetic(B) && __is_arithmetic(C), R>;

// A parameter that is never used leaves its template undefined, and so without debug information.
template <class T, class = void> constexpr int is_complete = 0;
template <class T> constexpr int is_complete<T, decltype(void(sizeof(T)))> = 1;
template <class F> constexpr int instantiates = 0;
template <class R, class... A, bool IsQuiet>
constexpr int instantiates<R (*)(A...) noexcept(IsQuiet)> = (0 + ... + is_complete<A>);

// Of several functions with one name, the only one that returns nothing, as a kernel does.
template <class... A> __host__ __device__ auto procedure(void (*f)(A...)) -> decltype(f);

}  // namespace __adlir
