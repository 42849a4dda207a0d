// The C library, and what libc++ leaves to its binary. Those names are mangled.
#pragma once

// Memory. Where there is a realloc, each block of malloc's has its size before it.
namespace __adlir {
constexpr size_t size_header = 16;
}

__ADLIR_DEFINE(void*, malloc, size_t bytes) {
  if (!__adlir_keeps_sizes()) return __adlir_allocate(bytes, "host");
  if (bytes > LONG_MAX) __adlir_trap("the size of this allocation is negative");
  char* block = (char*)__adlir_allocate(bytes + __adlir::size_header, "host");
  *(size_t*)block = bytes;
  return block + __adlir::size_header;
}
__ADLIR_DEFINE(void, free, void* p) {
  if (!__adlir_keeps_sizes()) __adlir_release(p, "host");
  else if (p) __adlir_release((char*)p - __adlir::size_header, "host");
}
__ADLIR_DEFINE(void*, calloc, size_t count, size_t size) {
  if (size && count > LONG_MAX / size) __adlir_trap("the size of this allocation is too large");
  void* p = __adlir_host_malloc(count * size);
  __adlir_fill(p, 0, count * size);
  return p;
}
__ADLIR_DEFINE(void*, realloc, void* old, size_t bytes) {
  void* p = __adlir_host_malloc(bytes);
  if (old) __adlir_copy(p, old, min(bytes, *(size_t*)((char*)old - __adlir::size_header)));
  __adlir_host_free(old);
  return p;
}
__ADLIR_DEFINE(void*, aligned_alloc, size_t, size_t bytes) { return __adlir_host_malloc(bytes); }
__ADLIR_DEFINE(void*, memalign, size_t, size_t bytes) { return __adlir_host_malloc(bytes); }
__ADLIR_DEFINE(int, posix_memalign, void** p, size_t, size_t bytes) {
  return *p = __adlir_host_malloc(bytes), 0;
}

#define __ADLIR_NEW(rest, ...) \
  __ADLIR_DEFINE(void*, _Znwm##rest, size_t n, ##__VA_ARGS__) { return __adlir_allocate(n, "host"); } \
  __ADLIR_DEFINE(void*, _Znam##rest, size_t n, ##__VA_ARGS__) { return __adlir_allocate(n, "host"); }
#define __ADLIR_DELETE(rest, ...) \
  __ADLIR_DEFINE(void, _ZdlPv##rest, void* p, ##__VA_ARGS__) { __adlir_release(p, "host"); } \
  __ADLIR_DEFINE(void, _ZdaPv##rest, void* p, ##__VA_ARGS__) { __adlir_release(p, "host"); }

__ADLIR_NEW() __ADLIR_NEW(St11align_val_t, size_t) __ADLIR_NEW(RKSt9nothrow_t, const void*)
__ADLIR_DELETE() __ADLIR_DELETE(m, size_t) __ADLIR_DELETE(St11align_val_t, size_t)
__ADLIR_DELETE(mSt11align_val_t, size_t, size_t)

// A shared_ptr destroys its object, but its counts stay until the call ends.
__ADLIR_DEFINE(void, _ZNSt3__119__shared_weak_count14__release_weakEv, void*) {}
__ADLIR_DEFINE(void, _ZNSt3__119__shared_weak_countD2Ev, void*) {}
__ADLIR_DEFINE(void*, _ZNKSt3__119__shared_weak_count13__get_deleterERKSt9type_info, void*, void*) {
  return nullptr;
}

// Bytes and strings
__ADLIR_DEFINE(void*, memcpy, void* to, const void* from, size_t n) { return memcpy(to, from, n); }
__ADLIR_DEFINE(void*, memset, void* to, int byte, size_t n) { return memset(to, byte, n); }
__ADLIR_DEFINE(void*, memmove, void* to, const void* from, size_t n) {
  return __builtin_memmove(to, from, n);
}
__ADLIR_DEFINE(int, memcmp, const unsigned char* a, const unsigned char* b, size_t n) {
  for (size_t k = 0; k < n; ++k)
    if (a[k] != b[k]) return a[k] - b[k];
  return 0;
}
__ADLIR_DEFINE(const void*, memchr, const unsigned char* p, int byte, size_t n) {
  for (size_t k = 0; k < n; ++k)
    if (p[k] == (unsigned char)byte) return p + k;
  return nullptr;
}
__ADLIR_DEFINE(const wchar_t*, wmemchr, const wchar_t* p, wchar_t word, size_t n) {
  for (size_t k = 0; k < n; ++k)
    if (p[k] == word) return p + k;
  return nullptr;
}
__ADLIR_DEFINE(size_t, strlen, const char* p) {
  size_t n = 0;
  while (p[n]) ++n;
  return n;
}
__ADLIR_DEFINE(int, strcmp, const unsigned char* a, const unsigned char* b) {
  size_t k = 0;
  while (a[k] && a[k] == b[k]) ++k;
  return a[k] - b[k];
}

// Stands for sprintf and snprintf.
__ADLIR_DEFINE(int, __adlir_format, char* text) { return *text = __adlir_unknown("formatted text"); }

// Mathematics, as on the device. A long double is a double.
#define __ADLIR_REALS(F, name) F(name, , double) F(name, f, float) F(name, l, double)
#define __ADLIR_CALLS(R, name, S, T, arguments, ...) \
  __ADLIR_DEFINE(R, name##S, __VA_ARGS__) { return name arguments; }
#define __ADLIR_ONE(name, S, T) __ADLIR_CALLS(T, name, S, T, (x), T x)
#define __ADLIR_TWO(name, S, T) __ADLIR_CALLS(T, name, S, T, (x, y), T x, T y)
#define __ADLIR_TO_LONG(name, S, T) __ADLIR_CALLS(long, name, S, T, (x), T x)
#define __ADLIR_SCALES(name, S, T) __ADLIR_CALLS(T, name, S, T, (x, n), T x, int n)
#define __ADLIR_ORDER(name, S, T) __ADLIR_CALLS(T, name, S, T, (n, x), int n, T x)
#define __ADLIR_OTHERS(unused, S, T) \
  __ADLIR_CALLS(T, fma, S, T, (x, y, z), T x, T y, T z) \
  __ADLIR_CALLS(int, ilogb, S, T, (x), T x) \
  __ADLIR_CALLS(T, frexp, S, T, (x, n), T x, int* n) \
  __ADLIR_CALLS(T, modf, S, T, (x, whole), T x, T* whole) \
  __ADLIR_CALLS(T, remquo, S, T, (x, y, n), T x, T y, int* n) \
  __ADLIR_CALLS(T, scalbln, S, T, (x, n), T x, long n) \
  __ADLIR_CALLS(void, sincos, S, T, (x, s, c), T x, T* s, T* c) \
  __ADLIR_DEFINE(T, nan##S, const char*) { return NAN; }
#define __ADLIR_UNARY(name) __ADLIR_REALS(__ADLIR_ONE, name)
#define __ADLIR_BINARY(name) __ADLIR_REALS(__ADLIR_TWO, name)

__ADLIR_UNARY_MATH(__ADLIR_UNARY) __ADLIR_UNARY_MATH_BEYOND_STD(__ADLIR_UNARY)
__ADLIR_BINARY_MATH(__ADLIR_BINARY) __ADLIR_UNARY(nearbyint) __ADLIR_BINARY(fdim)
__ADLIR_REALS(__ADLIR_TO_LONG, lrint) __ADLIR_REALS(__ADLIR_TO_LONG, llrint)
__ADLIR_REALS(__ADLIR_TO_LONG, lround) __ADLIR_REALS(__ADLIR_TO_LONG, llround)
__ADLIR_REALS(__ADLIR_SCALES, ldexp) __ADLIR_REALS(__ADLIR_SCALES, scalbn)
__ADLIR_REALS(__ADLIR_ORDER, jn) __ADLIR_REALS(__ADLIR_ORDER, yn)
__ADLIR_REALS(__ADLIR_OTHERS, )
__ADLIR_DEFINE(int, abs, int x) { return abs(x); }
__ADLIR_DEFINE(long, labs, long x) { return labs(x); }
__ADLIR_DEFINE(long, llabs, long x) { return labs(x); }

// Clocks
#define __ADLIR_NOW __adlir_unknown("the time")
__ADLIR_DEFINE(long, clock) { return __ADLIR_NOW; }
__ADLIR_DEFINE(double, omp_get_wtime) { return __ADLIR_NOW; }
__ADLIR_DEFINE(long, time, long* p) { return p ? *p = __ADLIR_NOW : __ADLIR_NOW; }
__ADLIR_DEFINE(double, difftime, long end, long start) { return end - start; }
__ADLIR_DEFINE(int, gettimeofday, long* p, void*) { return p[0] = p[1] = __ADLIR_NOW, 0; }
__ADLIR_DEFINE(int, clock_gettime, int, long* p) { return p[0] = p[1] = __ADLIR_NOW, 0; }

// std::sort of plain numbers, as a heap sort.
namespace __adlir {

template <class T> __ADLIR_DEVICE void heap_sort(T* first, long count) {
  for (long start = count / 2, end = count; end > 1;) {
    const bool is_heap = start == 0;
    const T value = first[is_heap ? --end : --start];
    if (is_heap) first[end] = first[0];
    long hole = start;
    for (long child; (child = 2 * hole + 1) < end; hole = child) {
      child += child + 1 < end && first[child] < first[child + 1];
      if (!(value < first[child])) break;
      first[hole] = first[child];
    }
    first[hole] = value;
  }
}

}  // namespace __adlir

#define __ADLIR_SORT(T, c) \
  __ADLIR_DEFINE(void, _ZNSt3__16__sortIRNS_6__lessI##c##c##EEP##c##EEvT0_S5_T_, T* first, T* last, \
                 void*) { \
    __adlir::heap_sort(first, last - first); \
  }

__ADLIR_SORT(char, c) __ADLIR_SORT(signed char, a) __ADLIR_SORT(unsigned char, h)
__ADLIR_SORT(short, s) __ADLIR_SORT(unsigned short, t) __ADLIR_SORT(int, i) __ADLIR_SORT(unsigned, j)
__ADLIR_SORT(long, l) __ADLIR_SORT(unsigned long, m) __ADLIR_SORT(long long, x)
__ADLIR_SORT(unsigned long long, y) __ADLIR_SORT(float, f) __ADLIR_SORT(double, d)
__ADLIR_SORT(double, e)
