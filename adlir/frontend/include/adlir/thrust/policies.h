// Execution policies, and the system that a call's iterators imply.
#pragma once

#include <__iterator/iterator_traits.h>
#include <adlir/cuda_std.h>

#include <adlir/thrust/open.h>

namespace thrust {

// A stream or an allocator changes no result, so both are dropped.
template <bool IsParallel> struct basic_policy {
  constexpr basic_policy on(cudaStream_t) const { return {}; }
  template <class Allocator> constexpr basic_policy operator()(Allocator&&) const { return {}; }
};

typedef basic_policy<false> host_system_tag;
typedef basic_policy<true> device_system_tag;
struct any_system_tag {};
struct use_default {};

constexpr host_system_tag host, seq;
constexpr device_system_tag device;

namespace system {
namespace cpp {
constexpr host_system_tag par;
}
namespace cuda {
constexpr device_system_tag par, par_nosync;
}
}  // namespace system
namespace cpp {
using namespace system::cpp;
}
namespace cuda {
using namespace system::cuda;
}

namespace __impl {

typedef host_system_tag serial;
typedef device_system_tag parallel;

#ifdef __CUDA_ARCH__
constexpr bool is_device_code = true;
#else
constexpr bool is_device_code = false;
#endif

template <class T, class = void> constexpr bool is_iterator = false;
template <class T>
constexpr bool is_iterator<T, std::void_t<typename std::iterator_traits<T>::iterator_category>> =
    !__is_function(__remove_pointer(T));

template <class T, class = void> struct home {
  typedef std::conditional_t<is_iterator<T>, serial, any_system_tag> type;
};
template <class T> struct home<T, std::void_t<typename T::__system>> {
  typedef typename T::__system type;
};

template <class System, class... T>
constexpr bool has = (__is_same(typename home<T>::type, System) || ...);

// What is no iterator belongs to any system.
template <class... T>
using common_system = std::conditional_t<
    has<parallel, T...>, parallel, std::conditional_t<has<serial, T...>, serial, any_system_tag>>;

template <class... T>
using policy_for = basic_policy<!__is_same(common_system<T...>, serial)>;

// Device code runs every algorithm serially. Its side must still instantiate the kernels that the
// host's side launches, which deducing the result of the parallel call does.
template <bool IsParallel, class Call> auto dispatch(basic_policy<IsParallel> policy, Call call) {
  typedef decltype(call(policy)) Result;
  return Result(call(basic_policy<IsParallel && !is_device_code>()));
}

}  // namespace __impl
}  // namespace thrust

#include <adlir/thrust/close.h>

// Makes thrust::name of __impl::name, whose first parameter is the policy.
#define __ADLIR_WITH_POLICY(name) \
  template <bool IsParallel, class... A> \
  auto name(basic_policy<IsParallel> policy, A... a) -> decltype(__impl::name(policy, a...)) { \
    return __impl::dispatch(policy, [&](auto p) { return __impl::name(p, a...); }); \
  }
#define __ADLIR_ALGORITHM(name) \
  __ADLIR_WITH_POLICY(name) \
  template <class First, class... A, class = std::enable_if_t<__impl::is_iterator<First>>> \
  auto name(First first, A... a) -> decltype(__impl::name(__impl::serial(), first, a...)) { \
    return ::thrust::name(__impl::policy_for<First, A...>(), first, a...); \
  }
