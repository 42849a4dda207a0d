// Pointers and references to device memory. In host code, each access is a copy.
#pragma once

#include <__iterator/wrap_iter.h>
#include <adlir/thrust/facade.h>
#include <thrust/tuple.h>

#include <adlir/thrust/open.h>

namespace thrust {

template <class T> class device_reference;

template <class T>
class device_ptr : public iterator_adaptor<device_ptr<T>, T*, T, device_system_tag, use_default,
                                           device_reference<T>> {
  friend iterator_core_access;
  device_reference<T> dereference() const { return device_reference<T>(*this); }

 public:
  typedef T element_type;
  typedef device_ptr pointer;

  device_ptr() = default;
  device_ptr(decltype(nullptr)) {}
  template <class U>
  explicit device_ptr(U* p) : device_ptr::iterator_adaptor(static_cast<T*>(p)) {}
  template <class U, class = std::enable_if_t<std::is_convertible_v<U*, T*>>>
  device_ptr(const device_ptr<U>& other) : device_ptr(other.get()) {}

  T* get() const { return this->base(); }
  T* operator->() const { return get(); }
  explicit operator bool() const { return get(); }
  bool operator==(decltype(nullptr)) const { return !get(); }
  bool operator!=(decltype(nullptr)) const { return get(); }
};

template <> class device_ptr<void> {
  void* at = nullptr;

 public:
  device_ptr() = default;
  explicit device_ptr(void* p) : at(p) {}
  template <class U> device_ptr(const device_ptr<U>& other) : at((void*)other.get()) {}
  template <class U> explicit operator device_ptr<U>() const { return device_ptr<U>((U*)at); }
  void* get() const { return at; }
};

template <class T> class device_reference {
  T* at;

 public:
  typedef std::remove_cv_t<T> value_type;
  typedef device_ptr<T> pointer;

  explicit device_reference(const pointer& p) : at(p.get()) {}
  device_reference(const device_reference&) = default;
  template <class U, class = std::enable_if_t<std::is_convertible_v<U*, T*>>>
  device_reference(const device_reference<U>& other) : at((&other).get()) {}

  pointer operator&() const { return pointer(at); }

  operator value_type() const {
#ifdef __CUDA_ARCH__
    return *at;
#else
    value_type value;
    cudaMemcpy(&value, at, sizeof(T), cudaMemcpyDeviceToHost);
    return value;
#endif
  }
  const device_reference& operator=(const value_type& value) const {
#ifdef __CUDA_ARCH__
    *at = value;
#else
    value_type copy = value;
    cudaMemcpy(at, &copy, sizeof(T), cudaMemcpyHostToDevice);
#endif
    return *this;
  }
  const device_reference& operator=(const device_reference& other) const {
    return *this = value_type(other);
  }
  template <class U> const device_reference& operator=(const device_reference<U>& other) const {
    return *this = value_type(typename device_reference<U>::value_type(other));
  }

#define __ADLIR_UPDATE(symbol) \
  const device_reference& operator symbol(const value_type& operand) const { \
    value_type value = *this; \
    value symbol operand; \
    return *this = value; \
  }
  __ADLIR_UPDATE(+=) __ADLIR_UPDATE(-=) __ADLIR_UPDATE(*=) __ADLIR_UPDATE(/=) __ADLIR_UPDATE(%=)
  __ADLIR_UPDATE(&=) __ADLIR_UPDATE(|=) __ADLIR_UPDATE(^=) __ADLIR_UPDATE(<<=) __ADLIR_UPDATE(>>=)
#undef __ADLIR_UPDATE

  const device_reference& operator++() const { return *this += 1; }
  const device_reference& operator--() const { return *this -= 1; }
  value_type operator++(int) const {
    value_type old = *this;
    return *this = old + 1, old;
  }
  value_type operator--(int) const {
    value_type old = *this;
    return *this = old - 1, old;
  }

  void swap(device_reference other) const {
    value_type mine = *this;
    *this = other;
    other = mine;
  }
};

template <class T> void swap(device_reference<T> a, device_reference<T> b) { a.swap(b); }

template <class T> device_ptr<T> device_pointer_cast(T* p) { return device_ptr<T>(p); }
template <class T> device_ptr<T> device_pointer_cast(device_ptr<T> p) { return p; }
template <class T> T* raw_pointer_cast(T* p) { return p; }
template <class T> T* raw_pointer_cast(device_ptr<T> p) { return p.get(); }

namespace detail {

// The iterator of a device_vector.
template <class Pointer>
struct normal_iterator : iterator_adaptor<normal_iterator<Pointer>, Pointer> {
  normal_iterator() = default;
  normal_iterator(Pointer p) : normal_iterator::iterator_adaptor(p) {}
  template <class Other, class = std::enable_if_t<std::is_convertible_v<Other, Pointer>>>
  normal_iterator(const normal_iterator<Other>& other) : normal_iterator(Pointer(other.base())) {}
};

}  // namespace detail

namespace __impl {

// What a functor gets for a reference: the element itself, also inside a tuple.
template <class R> struct plain {
  typedef R type;
  static R of(R r) { return r; }
};
template <class T> struct plain<device_reference<T>> {
  typedef T& type;
  static T& of(device_reference<T> r) { return *(&r).get(); }
};
template <class... R> struct plain<std::tuple<R...>> {
  typedef std::tuple<typename plain<R>::type...> type;
  static type of(std::tuple<R...> r) {
    return std::apply([](auto&... parts) { return type(plain<R>::of(parts)...); }, r);
  }
};

template <class It> decltype(auto) element(const It& it, long i) {
  return plain<decltype(it[i])>::of(it[i]);
}
template <class It> value_t<It> value_at(const It& it, long i) { return it[i]; }

// An argument such as v[0] is read where the call is made.
template <class T> T fetched(T value) { return value; }
template <class T> std::remove_cv_t<T> fetched(device_reference<T> r) { return r; }

template <class T> T* address_of(T* p) { return p; }
template <class T> T* address_of(std::__wrap_iter<T*> it) { return std::__to_address(it); }
template <class T> T* address_of(device_ptr<T> p) { return p.get(); }
template <class T> T* address_of(detail::normal_iterator<device_ptr<T>> it) {
  return it.base().get();
}

// Whether an iterator walks along an array of T.
template <class It, class T = value_t<It>, class = void> constexpr bool is_array = false;
template <class It, class T>
constexpr bool is_array<It, T, std::void_t<decltype(__impl::address_of(std::declval<It>()))>> =
    __is_same(value_t<It>, T);

}  // namespace __impl

template <class R> decltype(auto) raw_reference_cast(R&& r) {
  typedef __remove_cvref(R) Bare;
  if constexpr (__is_same(typename __impl::plain<Bare>::type, Bare)) return static_cast<R>(r);
  else return __impl::plain<Bare>::of(r);
}

}  // namespace thrust

#include <adlir/thrust/close.h>
