// The traits of iterators, and the two bases from which ours and the user's are made.
#pragma once

#include <adlir/thrust/policies.h>

#include <adlir/thrust/open.h>

namespace thrust {

using ::std::iterator_traits;

struct random_access_traversal_tag {};

namespace __impl {

template <class It> using value_t = typename std::iterator_traits<It>::value_type;
template <class It> using reference_t = typename std::iterator_traits<It>::reference;
template <class Given, class Otherwise>
using given_or = std::conditional_t<__is_same(Given, use_default), Otherwise, Given>;

}  // namespace __impl

#define __ADLIR_TRAIT(name, ...) \
  template <class It> struct name { typedef __VA_ARGS__ type; }; \
  template <class It> using name##_t = typename name<It>::type;

__ADLIR_TRAIT(iterator_value, __impl::value_t<It>)
__ADLIR_TRAIT(iterator_reference, __impl::reference_t<It>)
__ADLIR_TRAIT(iterator_pointer, typename iterator_traits<It>::pointer)
__ADLIR_TRAIT(iterator_difference, typename iterator_traits<It>::difference_type)
__ADLIR_TRAIT(iterator_system, typename __impl::home<It>::type)
__ADLIR_TRAIT(iterator_traversal, random_access_traversal_tag)

#undef __ADLIR_TRAIT

struct iterator_core_access {
  template <class It> static typename It::reference dereference(const It& it) {
    return it.dereference();
  }
  template <class It> static void advance(It& it, ptrdiff_t n) { it.advance(n); }
  template <class It> static void increment(It& it) { it.increment(); }
  template <class It> static void decrement(It& it) { it.decrement(); }
  template <class A, class B> static bool equal(const A& a, const B& b) { return a.equal(b); }
  template <class A, class B> static ptrdiff_t distance(const A& from, const B& to) {
    return from.distance_to(to);
  }
};

template <class Derived, class Value, class System, class Traversal, class Reference,
          class Difference = ptrdiff_t>
class iterator_facade {
  Derived& self() { return static_cast<Derived&>(*this); }

 public:
  typedef std::remove_cv_t<Value> value_type;
  typedef Reference reference;
  typedef void pointer;
  typedef Difference difference_type;
  typedef std::random_access_iterator_tag iterator_category;
  typedef System __system;

  const Derived& __self() const { return static_cast<const Derived&>(*this); }

  reference operator*() const { return iterator_core_access::dereference(__self()); }
  reference operator[](Difference n) const { return *(*this + n); }

  Derived& operator+=(Difference n) { return iterator_core_access::advance(self(), n), self(); }
  Derived& operator-=(Difference n) { return *this += -n; }
  Derived& operator++() { return iterator_core_access::increment(self()), self(); }
  Derived& operator--() { return iterator_core_access::decrement(self()), self(); }
  Derived operator++(int) {
    Derived old = __self();
    return ++*this, old;
  }
  Derived operator--(int) {
    Derived old = __self();
    return --*this, old;
  }
  Derived operator+(Difference n) const {
    Derived moved = __self();
    return moved += n;
  }
  Derived operator-(Difference n) const { return *this + -n; }
  friend Derived operator+(Difference n, const iterator_facade& it) { return it + n; }
};

#define __ADLIR_BETWEEN(Result, symbol, value) \
  template <class... A, class... B> \
  Result operator symbol(const iterator_facade<A...>& a, const iterator_facade<B...>& b) { \
    return value; \
  }

__ADLIR_BETWEEN(ptrdiff_t, -, iterator_core_access::distance(b.__self(), a.__self()))
__ADLIR_BETWEEN(bool, ==, iterator_core_access::equal(a.__self(), b.__self()))
__ADLIR_BETWEEN(bool, !=, !iterator_core_access::equal(a.__self(), b.__self()))
__ADLIR_BETWEEN(bool, <, a - b < 0)
__ADLIR_BETWEEN(bool, >, a - b > 0)
__ADLIR_BETWEEN(bool, <=, a - b <= 0)
__ADLIR_BETWEEN(bool, >=, a - b >= 0)

#undef __ADLIR_BETWEEN

namespace __impl {

// A number stands for itself, so that an adaptor can count.
template <class Base, bool = is_iterator<Base>> struct base_traits : std::iterator_traits<Base> {};
template <class Base> struct base_traits<Base, false> { typedef Base value_type, reference; };

}  // namespace __impl

template <class Derived, class Base, class Value = use_default, class System = use_default,
          class Traversal = use_default, class Reference = use_default,
          class Difference = use_default>
class iterator_adaptor
    : public iterator_facade<
          Derived, __impl::given_or<Value, typename __impl::base_traits<Base>::value_type>,
          __impl::given_or<System, iterator_system_t<Base>>, random_access_traversal_tag,
          __impl::given_or<Reference, typename __impl::base_traits<Base>::reference>,
          __impl::given_or<Difference, ptrdiff_t>> {
  friend iterator_core_access;
  Base at = Base();

  typename iterator_adaptor::reference dereference() const { return *at; }
  void advance(ptrdiff_t n) { at += n; }
  void increment() { ++at; }
  void decrement() { --at; }
  template <class Other> bool equal(const Other& other) const { return at == other.base(); }
  template <class Other> ptrdiff_t distance_to(const Other& other) const {
    if constexpr (__is_integral(Base)) return ptrdiff_t(other.base()) - ptrdiff_t(at);
    else return other.base() - at;
  }

 protected:
  const Base& base_reference() const { return at; }
  Base& base_reference() { return at; }

 public:
  typedef Base base_type;

  iterator_adaptor() = default;
  explicit iterator_adaptor(const Base& base) : at(base) {}
  const Base& base() const { return at; }
};

template <class It> auto distance(It first, It last) -> iterator_difference_t<It> {
  typedef typename iterator_traits<It>::iterator_category Category;
  if constexpr (std::is_convertible_v<Category, std::random_access_iterator_tag>) {
    return last - first;
  } else {
    iterator_difference_t<It> count = 0;
    for (; first != last; ++first) ++count;
    return count;
  }
}
template <class It, class Count> void advance(It& it, Count n) { it += n; }
template <class It> It next(It it, iterator_difference_t<It> n = 1) { return it + n; }
template <class It> It prev(It it, iterator_difference_t<It> n = 1) { return it - n; }

}  // namespace thrust

#include <adlir/thrust/close.h>
