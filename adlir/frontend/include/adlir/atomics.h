// Atomic functions. The _block and _system forms use the same primitives as the plain ones.
#pragma once

#define __ADLIR_SCOPES(X, name, ...) \
  X(name, __VA_ARGS__) X(name##_block, __VA_ARGS__) X(name##_system, __VA_ARGS__)
#define __ADLIR_UPDATE(name, T, result) __ADLIR_DEVICE T name(T* p, T value) { return result; }
#define __ADLIR_SWAP(name, T, S) \
  __ADLIR_DEVICE T name(T* p, T expected, T value) { return __adlir_cas_##S(p, expected, value); }
#define __ADLIR_ATOMIC(name, T, op) \
  __ADLIR_SCOPES(__ADLIR_UPDATE, name, T, __adlir_atomic_##op(p, value))
#define __ADLIR_INTEGER(T, S, sign) \
  __ADLIR_ATOMIC(atomicMin, T, sign##min_##S) \
  __ADLIR_ATOMIC(atomicMax, T, sign##max_##S) \
  __ADLIR_ATOMIC(atomicAnd, T, and_##S) \
  __ADLIR_ATOMIC(atomicOr, T, or_##S) \
  __ADLIR_ATOMIC(atomicXor, T, xor_##S)
#define __ADLIR_WORD(T, S) \
  __ADLIR_ATOMIC(atomicAdd, T, add_##S) \
  __ADLIR_ATOMIC(atomicExch, T, xchg_##S)

__ADLIR_INTEGER(int, i32, )
__ADLIR_INTEGER(unsigned, i32, u)
__ADLIR_INTEGER(long long, i64, )
__ADLIR_INTEGER(unsigned long long, i64, u)
__ADLIR_WORD(int, i32)
__ADLIR_WORD(unsigned, i32)
__ADLIR_WORD(unsigned long long, i64)
__ADLIR_WORD(float, f32)
__ADLIR_ATOMIC(atomicAdd, double, add_f64)
__ADLIR_ATOMIC(atomicInc, unsigned, uinc_wrap_i32)
__ADLIR_ATOMIC(atomicDec, unsigned, udec_wrap_i32)
__ADLIR_SCOPES(__ADLIR_UPDATE, atomicSub, int, atomicAdd(p, int(0u - value)))
__ADLIR_SCOPES(__ADLIR_UPDATE, atomicSub, unsigned, atomicAdd(p, 0u - value))
__ADLIR_SCOPES(__ADLIR_SWAP, atomicCAS, unsigned short, i16)
__ADLIR_SCOPES(__ADLIR_SWAP, atomicCAS, int, i32)
__ADLIR_SCOPES(__ADLIR_SWAP, atomicCAS, unsigned, i32)
__ADLIR_SCOPES(__ADLIR_SWAP, atomicCAS, unsigned long long, i64)

// CUDA makes a vector addition atomic only element by element.
#define __ADLIR_ADD(field) atomicAdd(&p->field, value.field)
__ADLIR_SCOPES(__ADLIR_UPDATE, atomicAdd, float2, make_float2(__ADLIR_ADD(x), __ADLIR_ADD(y)))
__ADLIR_SCOPES(__ADLIR_UPDATE, atomicAdd, float4,
               make_float4(__ADLIR_ADD(x), __ADLIR_ADD(y), __ADLIR_ADD(z), __ADLIR_ADD(w)))

#undef __ADLIR_SCOPES
#undef __ADLIR_UPDATE
#undef __ADLIR_SWAP
#undef __ADLIR_ATOMIC
#undef __ADLIR_INTEGER
#undef __ADLIR_WORD
#undef __ADLIR_ADD
