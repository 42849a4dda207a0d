// thrust::host_vector is a std::vector that a device_vector converts to.
#pragma once

#include <adlir/thrust/all.h>
#include <vector>

namespace thrust {

template <class T, class Allocator = std::allocator<T>>
struct host_vector : std::vector<T, Allocator> {
  using std::vector<T, Allocator>::vector;
  using std::vector<T, Allocator>::assign;

  host_vector() = default;
  template <class U, class A>
  host_vector(const std::vector<U, A>& other) : host_vector(other.begin(), other.end()) {}
  template <class U, class A>
  host_vector(const device_vector<U, A>& other) : host_vector(other.begin(), other.end()) {}
  template <class It, class = std::enable_if_t<__impl::is_iterator<It>>>
  host_vector(It first, It last) {
    assign(first, last);
  }

  template <class U, class A> host_vector& operator=(const device_vector<U, A>& other) {
    return assign(other.begin(), other.end()), *this;
  }
  template <class It, class = std::enable_if_t<__impl::is_iterator<It>>>
  void assign(It first, It last) {
    if constexpr (__impl::has<__impl::parallel, It>) {
      this->resize(last - first);
      ::thrust::copy(first, last, this->begin());
    } else {
      std::vector<T, Allocator>::assign(first, last);
    }
  }
};

}  // namespace thrust
