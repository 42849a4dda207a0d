// Thrust's congruential engines and its three distributions, which draw the same numbers here.
#pragma once

#include <adlir/thrust/all.h>

#include <adlir/thrust/open.h>

namespace thrust {
namespace random {

// A modulus of 0 stands for the type's own.
template <class T, T Factor, T Step, T Modulus> class linear_congruential_engine {
  static_assert(sizeof(T) <= 4 || !Modulus, "a modulus must have at most 32 bits");
  T state;

  static constexpr T reduced(unsigned long long x) {
    if constexpr (Modulus != 0) x %= Modulus;
    return T(x);
  }
  static constexpr T affine(T a, T x, T b) { return reduced(1ull * a * x + b); }

 public:
  typedef T result_type;
  static constexpr T multiplier = Factor, increment = Step, modulus = Modulus, default_seed = 1;
  static constexpr T min = Step == 0, max = Modulus - 1;

  explicit linear_congruential_engine(T value = default_seed) { seed(value); }
  void seed(T value = default_seed) { state = reduced(Step) || reduced(value) ? reduced(value) : 1; }
  T operator()() { return state = affine(Factor, state, Step); }

  void discard(unsigned long long count) {
    for (T a = Factor, b = Step; count; count >>= 1, b = affine(a, b, b), a = affine(a, a, 0))
      if (count & 1) state = affine(a, state, b);
  }
  bool operator==(const linear_congruential_engine& other) const { return state == other.state; }
  bool operator!=(const linear_congruential_engine& other) const { return state != other.state; }
};

typedef linear_congruential_engine<uint32_t, 16807, 0, 2147483647> minstd_rand0;
typedef linear_congruential_engine<uint32_t, 48271, 0, 2147483647> minstd_rand;
typedef minstd_rand default_random_engine;

template <class T = double> class uniform_real_distribution {
  T low, high;

 public:
  typedef T result_type;

  explicit uniform_real_distribution(T low = 0, T high = 1) : low(low), high(high) {}
  template <class Engine> T operator()(Engine& engine) const {
    T share = T(engine() - Engine::min) / (1 + T(Engine::max - Engine::min));
    return share * (high - low) + low;
  }
  T a() const { return low; }
  T b() const { return high; }
  void reset() {}
};

template <class T = int> class uniform_int_distribution {
  T low, high;

 public:
  typedef T result_type;

  explicit uniform_int_distribution(T low = 0, T high = std::numeric_limits<T>::max())
      : low(low), high(high) {}
  template <class Engine> T operator()(Engine& engine) const {
    return T(uniform_real_distribution<double>(low, double(high) + 1)(engine));
  }
  T a() const { return low; }
  T b() const { return high; }
  void reset() {}
};

// By the inverse of its distribution function. Each tail is taken from its own end, for precision.
template <class T = double> class normal_distribution {
  T centre, width;

 public:
  typedef T result_type;

  explicit normal_distribution(T mean = 0, T stddev = 1) : centre(mean), width(stddev) {}
  template <class Engine> T operator()(Engine& engine) const {
    constexpr auto range = Engine::max - Engine::min;
    constexpr T unit = 1. / range;
    auto drawn = engine() - Engine::min;
    bool is_upper = drawn > range / 2;
    T tail = (is_upper ? range - drawn : drawn) * unit + unit / 2;
    return centre + width * T(is_upper ? M_SQRT2 : -M_SQRT2) * erfcinv(2 * tail);
  }
  T mean() const { return centre; }
  T stddev() const { return width; }
  void reset() {}
};

}  // namespace random

using random::default_random_engine, random::linear_congruential_engine, random::minstd_rand;
using random::minstd_rand0, random::normal_distribution, random::uniform_int_distribution;
using random::uniform_real_distribution;

}  // namespace thrust

#include <adlir/thrust/close.h>
