// The vector types, their make_* functions, and dim3.
#pragma once

#define __ADLIR_VECTOR4(V, T, alignment) \
  struct __align__(alignment) V { T x, y, z, w; }; \
  __ADLIR_BOTH constexpr V make_##V(T x, T y, T z, T w) { return {x, y, z, w}; }
#define __ADLIR_VECTORS(V, T) \
  struct V##1 { T x; }; \
  struct __align__(2 * sizeof(T)) V##2 { T x, y; }; \
  struct V##3 { T x, y, z; }; \
  __ADLIR_BOTH constexpr V##1 make_##V##1(T x) { return {x}; } \
  __ADLIR_BOTH constexpr V##2 make_##V##2(T x, T y) { return {x, y}; } \
  __ADLIR_BOTH constexpr V##3 make_##V##3(T x, T y, T z) { return {x, y, z}; } \
  __ADLIR_VECTOR4(V##4, T, sizeof(T) < 4 ? 4 * sizeof(T) : 16)
#define __ADLIR_WIDE_VECTORS(V, T) \
  __ADLIR_VECTORS(V, T) __ADLIR_VECTOR4(V##4_16a, T, 16) __ADLIR_VECTOR4(V##4_32a, T, 32)

__ADLIR_VECTORS(char, signed char)
__ADLIR_VECTORS(uchar, unsigned char)
__ADLIR_VECTORS(short, short)
__ADLIR_VECTORS(ushort, unsigned short)
__ADLIR_VECTORS(int, int)
__ADLIR_VECTORS(uint, unsigned)
__ADLIR_VECTORS(float, float)
__ADLIR_WIDE_VECTORS(long, long)
__ADLIR_WIDE_VECTORS(ulong, unsigned long)
__ADLIR_WIDE_VECTORS(longlong, long long)
__ADLIR_WIDE_VECTORS(ulonglong, unsigned long long)
__ADLIR_WIDE_VECTORS(double, double)

#undef __ADLIR_VECTOR4
#undef __ADLIR_VECTORS
#undef __ADLIR_WIDE_VECTORS

struct dim3 {
  unsigned x, y, z;
  __host__ __ADLIR_MEMBER constexpr dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1)
      : x(x), y(y), z(z) {}
  __host__ __ADLIR_MEMBER constexpr dim3(uint3 v) : x(v.x), y(v.y), z(v.z) {}
  __host__ __ADLIR_MEMBER constexpr operator uint3() const { return {x, y, z}; }

  // From threadIdx and the other built-in indices.
  template <class Index, class = decltype(Index::read_x())>
  __ADLIR_MEMBER dim3(const Index&) : x(Index::read_x()), y(Index::read_y()), z(Index::read_z()) {}
};
