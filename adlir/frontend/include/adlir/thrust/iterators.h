// The iterators that have no storage of their own.
#pragma once

#include <adlir/thrust/pointers.h>

#include <adlir/thrust/open.h>

namespace thrust {

template <class T, class System = use_default, class Traversal = use_default,
          class Difference = use_default>
class counting_iterator
    : public iterator_adaptor<counting_iterator<T, System, Traversal, Difference>, T, T,
                              __impl::given_or<System, any_system_tag>, Traversal, T> {
  friend iterator_core_access;
  T dereference() const { return this->base(); }

 public:
  counting_iterator() = default;
  explicit counting_iterator(T first) : counting_iterator::iterator_adaptor(first) {}
};

template <class T> counting_iterator<T> make_counting_iterator(T first) {
  return counting_iterator<T>(first);
}

template <class T, class Index = use_default, class System = use_default>
class constant_iterator
    : public iterator_adaptor<constant_iterator<T, Index, System>, ptrdiff_t, T,
                              __impl::given_or<System, any_system_tag>, use_default, T> {
  friend iterator_core_access;
  T constant = T();
  T dereference() const { return constant; }

 public:
  constant_iterator() = default;
  constant_iterator(const T& value, ptrdiff_t index = 0)
      : constant_iterator::iterator_adaptor(index), constant(value) {}
  const T& value() const { return constant; }
};

template <class T> constant_iterator<T> make_constant_iterator(T value, ptrdiff_t index = 0) {
  return {value, index};
}

namespace __impl {

struct sink {
  sink() = default;
  template <class T> sink(const T&) {}
};

}  // namespace __impl

template <class System = use_default>
class discard_iterator
    : public iterator_adaptor<discard_iterator<System>, ptrdiff_t, __impl::sink,
                              __impl::given_or<System, any_system_tag>, use_default, __impl::sink> {
  friend iterator_core_access;
  __impl::sink dereference() const { return {}; }

 public:
  discard_iterator(ptrdiff_t index = 0) : discard_iterator::iterator_adaptor(index) {}
};

inline discard_iterator<> make_discard_iterator(ptrdiff_t index = 0) { return index; }

namespace __impl {

template <class F, class... It>
using result_t = std::decay_t<std::invoke_result_t<F&, const value_t<It>&...>>;

// A functor that returns a reference, as a projection does, needs the element itself.
template <class F, class It, class = void> struct projection { typedef result_t<F, It> type; };
template <class F, class It>
struct projection<F, It, std::enable_if_t<__is_lvalue_reference(reference_t<It>) &&
                                          std::is_invocable_v<F&, reference_t<It>>>> {
  typedef std::invoke_result_t<F&, reference_t<It>> type;
};

}  // namespace __impl

template <class F, class It, class Reference = use_default, class Value = use_default>
class transform_iterator
    : public iterator_adaptor<
          transform_iterator<F, It, Reference, Value>, It,
          __impl::given_or<Value, std::decay_t<typename __impl::projection<F, It>::type>>,
          use_default, use_default,
          __impl::given_or<Reference, typename __impl::projection<F, It>::type>> {
  friend iterator_core_access;
  mutable F f;

  typename transform_iterator::reference dereference() const {
    if constexpr (__is_lvalue_reference(__impl::reference_t<It>)) return f(*this->base());
    else return f(__impl::value_at(this->base(), 0));
  }

 public:
  transform_iterator() = default;
  transform_iterator(const It& it, F f) : transform_iterator::iterator_adaptor(it), f(f) {}
  explicit transform_iterator(const It& it) : transform_iterator::iterator_adaptor(it), f() {}
  F functor() const { return f; }
};

template <class F, class It> transform_iterator<F, It> make_transform_iterator(It it, F f) {
  return {it, f};
}

namespace __impl {

template <class F, class It> struct transformed_store {
  It it;
  mutable F f;
  template <class T> const transformed_store& operator=(const T& value) const {
    return *it = f(value), *this;
  }
};

}  // namespace __impl

template <class F, class It>
class transform_output_iterator
    : public iterator_adaptor<transform_output_iterator<F, It>, It, use_default, use_default,
                              use_default, __impl::transformed_store<F, It>> {
  friend iterator_core_access;
  F f;
  __impl::transformed_store<F, It> dereference() const { return {this->base(), f}; }

 public:
  transform_output_iterator() = default;
  transform_output_iterator(const It& it, F f)
      : transform_output_iterator::iterator_adaptor(it), f(f) {}
};

template <class F, class It>
transform_output_iterator<F, It> make_transform_output_iterator(It it, F f) {
  return {it, f};
}

template <class Elements, class Indices>
class permutation_iterator
    : public iterator_adaptor<permutation_iterator<Elements, Indices>, Indices,
                              __impl::value_t<Elements>, __impl::common_system<Elements, Indices>,
                              use_default, __impl::reference_t<Elements>> {
  friend iterator_core_access;
  template <class, class> friend class permutation_iterator;
  Elements elements;
  __impl::reference_t<Elements> dereference() const {
    return elements[__impl::value_at(this->base(), 0)];
  }

 public:
  permutation_iterator() = default;
  permutation_iterator(Elements elements, Indices indices)
      : permutation_iterator::iterator_adaptor(indices), elements(elements) {}
  template <class A, class B>
  permutation_iterator(const permutation_iterator<A, B>& other)
      : permutation_iterator(other.elements, other.base()) {}
};

template <class Elements, class Indices>
permutation_iterator<Elements, Indices> make_permutation_iterator(Elements e, Indices i) {
  return {e, i};
}

template <class It> class reverse_iterator : public iterator_adaptor<reverse_iterator<It>, It> {
  friend iterator_core_access;
  __impl::reference_t<It> dereference() const { return this->base()[-1]; }
  void advance(ptrdiff_t n) { this->base_reference() -= n; }
  void increment() { advance(1); }
  void decrement() { advance(-1); }
  template <class Other> ptrdiff_t distance_to(const Other& other) const {
    return this->base() - other.base();
  }

 public:
  reverse_iterator() = default;
  explicit reverse_iterator(It it) : reverse_iterator::iterator_adaptor(it) {}
  template <class Other>
  reverse_iterator(const reverse_iterator<Other>& other) : reverse_iterator(It(other.base())) {}
};

template <class It> reverse_iterator<It> make_reverse_iterator(It it) {
  return reverse_iterator<It>(it);
}

template <class Tuple> class zip_iterator;

template <class... It>
class zip_iterator<tuple<It...>>
    : public iterator_facade<zip_iterator<tuple<It...>>, tuple<__impl::value_t<It>...>,
                             __impl::common_system<It...>, random_access_traversal_tag,
                             tuple<__impl::reference_t<It>...>> {
  friend iterator_core_access;
  tuple<It...> parts;

  auto dereference() const {
    return std::apply([](auto&... it) { return tuple<__impl::reference_t<It>...>(*it...); }, parts);
  }
  void advance(ptrdiff_t n) { std::apply([n](auto&... it) { ((it += n), ...); }, parts); }
  void increment() { advance(1); }
  void decrement() { advance(-1); }
  template <class Other> bool equal(const Other& other) const { return !distance_to(other); }
  template <class Other> ptrdiff_t distance_to(const Other& other) const {
    return std::get<0>(other.get_iterator_tuple()) - std::get<0>(parts);
  }

 public:
  typedef tuple<It...> iterator_tuple;

  zip_iterator() = default;
  zip_iterator(tuple<It...> parts) : parts(parts) {}
  zip_iterator(It... it) : parts(it...) {}
  template <class Other>
  zip_iterator(const zip_iterator<Other>& other) : parts(other.get_iterator_tuple()) {}
  const tuple<It...>& get_iterator_tuple() const { return parts; }
};

template <class... It> zip_iterator(tuple<It...>) -> zip_iterator<tuple<It...>>;
template <class... It> zip_iterator(It...) -> zip_iterator<tuple<It...>>;

template <class... It> zip_iterator<tuple<It...>> make_zip_iterator(tuple<It...> parts) {
  return parts;
}
template <class... It> zip_iterator<tuple<It...>> make_zip_iterator(It... it) {
  return tuple<It...>(it...);
}

}  // namespace thrust

#include <adlir/thrust/close.h>
