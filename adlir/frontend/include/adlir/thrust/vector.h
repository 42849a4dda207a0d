// thrust::device_vector. frontend/host/vectors.py knows its three members.
#pragma once

#include <__exception/exception.h>
#include <__fwd/vector.h>
#include <adlir/thrust/algorithms/copies.h>
#include <adlir/thrust/algorithms/searches.h>
#include <initializer_list>

#pragma clang attribute push(__attribute__((nodebug)), apply_to = hasType(functionType))

namespace thrust {

template <class T> struct device_allocator {
  typedef T value_type;
  explicit device_allocator() {}
};
template <class T> using device_malloc_allocator = device_allocator<T>;

// For the user's own checks. No call of ours throws it.
struct system_error : std::exception {
  template <class... A> system_error(const A&...) {}
};
inline int cuda_category() { return 0; }
namespace system {
using ::thrust::system_error;
}

struct no_init_t {};
constexpr no_init_t no_init, default_init;

template <class T> device_ptr<T> device_malloc(size_t n) {
  return device_ptr<T>(__impl::allocate<T>(device, n));
}
inline device_ptr<void> device_malloc(size_t bytes) { return device_malloc<char>(bytes); }
inline void device_free(device_ptr<void> p) { cudaFree(p.get()); }

template <class T, class Allocator = device_allocator<T>> class device_vector {
  T* __start = nullptr;
  size_t __size = 0, __room = 0;

  template <class It> using if_iterator = std::enable_if_t<__impl::is_iterator<It>>;

 public:
  typedef T value_type;
  typedef Allocator allocator_type;
  typedef size_t size_type;
  typedef ptrdiff_t difference_type;
  typedef device_ptr<T> pointer;
  typedef device_ptr<const T> const_pointer;
  typedef device_reference<T> reference;
  typedef device_reference<const T> const_reference;
  typedef detail::normal_iterator<pointer> iterator;
  typedef detail::normal_iterator<const_pointer> const_iterator;
  typedef ::thrust::reverse_iterator<iterator> reverse_iterator;
  typedef ::thrust::reverse_iterator<const_iterator> const_reverse_iterator;

  device_vector() {}
  device_vector(size_t n, no_init_t)
      : __start(__impl::allocate<T>(device, n)), __size(n), __room(n) {}
  explicit device_vector(const Allocator&) {}
  explicit device_vector(size_t n, const Allocator& = Allocator()) : device_vector(n, no_init) {
    initialise(0);
  }
  explicit device_vector(size_t n, const T& value, const Allocator& = Allocator())
      : device_vector(n, no_init) {
    ::thrust::fill(begin(), end(), value);
  }
  template <class It, class = if_iterator<It>>
  device_vector(It first, It last) : device_vector(::thrust::distance(first, last), no_init) {
    ::thrust::copy(first, last, begin());
  }
  device_vector(std::initializer_list<T> list) : device_vector(list.begin(), list.end()) {}
  device_vector(const device_vector& other) : device_vector(other.begin(), other.end()) {}
  device_vector(device_vector&& other) noexcept { swap(other); }
  template <class U, class A>
  device_vector(const device_vector<U, A>& other) : device_vector(other.begin(), other.end()) {}
  template <class U, class A>
  device_vector(const std::vector<U, A>& other) : device_vector(other.begin(), other.end()) {}
  ~device_vector() { cudaFree(__start); }

  device_vector& operator=(const device_vector& other) { return assigned(other); }
  device_vector& operator=(std::initializer_list<T> list) { return assigned(list); }
  template <class U, class A> device_vector& operator=(const device_vector<U, A>& other) {
    return assigned(other);
  }
  template <class U, class A> device_vector& operator=(const std::vector<U, A>& other) {
    return assigned(other);
  }
  device_vector& operator=(device_vector&& other) noexcept {
    device_vector(std::move(other)).swap(*this);
    return *this;
  }

  void assign(size_t n, const T& value) {
    make_room_for(n);
    ::thrust::fill(begin(), end(), value);
  }
  template <class It, class = if_iterator<It>> void assign(It first, It last) {
    device_vector(first, last).swap(*this);
  }

  Allocator get_allocator() const { return Allocator(); }
  size_t size() const { return __size; }
  size_t capacity() const { return __room; }
  size_t max_size() const { return ~size_t(0) / sizeof(T); }
  bool empty() const { return !__size; }

  pointer data() { return pointer(__start); }
  const_pointer data() const { return const_pointer(__start); }
  iterator begin() { return data(); }
  const_iterator begin() const { return data(); }
  iterator end() { return begin() + __size; }
  const_iterator end() const { return begin() + __size; }
  const_iterator cbegin() const { return begin(); }
  const_iterator cend() const { return end(); }
  reverse_iterator rbegin() { return reverse_iterator(end()); }
  const_reverse_iterator rbegin() const { return const_reverse_iterator(end()); }
  reverse_iterator rend() { return reverse_iterator(begin()); }
  const_reverse_iterator rend() const { return const_reverse_iterator(begin()); }
  const_reverse_iterator crbegin() const { return rbegin(); }
  const_reverse_iterator crend() const { return rend(); }

  reference operator[](size_t i) { return data()[i]; }
  const_reference operator[](size_t i) const { return data()[i]; }
  reference front() { return *begin(); }
  const_reference front() const { return *begin(); }
  reference back() { return end()[-1]; }
  const_reference back() const { return end()[-1]; }

  void reserve(size_t n) {
    if (n > __room) move_to(n);
  }
  void shrink_to_fit() { move_to(__size); }
  void resize(size_t n, no_init_t) {
    if (n > __room) move_to(::thrust::max(n, 2 * __room));
    __size = n;
  }
  void resize(size_t n) {
    size_t old = __size;
    resize(n, no_init);
    if (n > old) initialise(old);
  }
  void resize(size_t n, const T& value) {
    size_t old = __size;
    resize(n, no_init);
    if (n > old) ::thrust::fill(begin() + old, end(), value);
  }
  void clear() { __size = 0; }
  void push_back(const T& value) {
    resize(__size + 1, no_init);
    back() = value;
  }
  void pop_back() { --__size; }

  template <class It, class = if_iterator<It>>
  iterator insert(const_iterator at, It first, It last) {
    size_t before = at - cbegin();
    device_vector given(first, last), rest(at, cend());
    resize(__size + given.size(), no_init);
    auto after = ::thrust::copy(given.begin(), given.end(), begin() + before);
    ::thrust::copy(rest.begin(), rest.end(), after);
    return begin() + before;
  }
  iterator insert(const_iterator at, size_t n, const T& value) {
    return insert(at, constant_iterator<T>(value), constant_iterator<T>(value, n));
  }
  iterator insert(const_iterator at, const T& value) { return insert(at, &value, &value + 1); }
  iterator erase(const_iterator first, const_iterator last) {
    iterator gap = begin() + (first - cbegin());
    __size = ::thrust::copy(last, cend(), gap) - begin();
    return gap;
  }
  iterator erase(const_iterator at) { return erase(at, at + 1); }

  void swap(device_vector& other) noexcept {
    std::swap(__start, other.__start);
    std::swap(__size, other.__size);
    std::swap(__room, other.__room);
  }
  friend void swap(device_vector& a, device_vector& b) noexcept { a.swap(b); }

  bool operator==(const device_vector& other) const {
    return __size == other.__size && ::thrust::equal(begin(), end(), other.begin());
  }
  bool operator!=(const device_vector& other) const { return !(*this == other); }

 private:
  void initialise(size_t from) {
    if constexpr (__is_trivially_constructible(T))
      cudaMemset(__start + from, 0, (__size - from) * sizeof(T));
    else ::thrust::fill(begin() + from, end(), T());
  }
  void move_to(size_t room) {
    device_vector other(room, no_init);
    other.__size = ::thrust::copy(begin(), end(), other.begin()) - other.begin();
    swap(other);
  }
  void make_room_for(size_t n) {
    if (n > __room) device_vector(n, no_init).swap(*this);
    __size = n;
  }
  template <class Range> device_vector& assigned(const Range& other) {
    make_room_for(other.size());
    ::thrust::copy(other.begin(), other.end(), begin());
    return *this;
  }
};

}  // namespace thrust

#pragma clang attribute pop
