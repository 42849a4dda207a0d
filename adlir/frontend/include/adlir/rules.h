// What <adlir.h> means to adlir. Each rule gets a wrapper, which takes the place of its function,
// and an adapter, which calls the rule. frontend/llvm/custom.py ties them together.
#pragma once
#pragma clang system_header

extern "C" {
// Each stands for something done to every scalar of a value of the type of `shape`.
__host__ __device__ void __adlir_each_stop(void* shape, void* value, void*, int);
__device__ void __adlir_each_zero(void* shape, void* value, void*, int);
__device__ void __adlir_each_port(void* shape, void* ports, void*, int call);
__device__ void __adlir_each_attach(void* shape, void* value, void* ports, int);
__device__ void __adlir_each_derivative(void* shape, void* derivative, void* value, int);
__device__ void __adlir_each_give(void* shape, void* value, void* derivative, int);
__device__ void __adlir_each_uncovered(void* shape, void* value, void*, int call);

__device__ int __adlir_call();
__device__ bool __adlir_vjp(int call);
__device__ bool __adlir_jvp(int call);
__device__ void* __adlir_shadow(const void* pointer);
__device__ void __adlir_reached(int call);

__device__ void __adlir_original();
__device__ void __adlir_rule();
__device__ void __adlir_vjp_adapter(void** arguments, void** ports, int call);
__device__ void __adlir_jvp_adapter(void** arguments, void** ports, int call);
}

#define __ADLIR_EACH(action, T, first, second, call) \
  { \
    ::__adlir::rules::Cell<T> shape; \
    __adlir_each_##action(&shape, (void*)(first), (void*)(second), call); \
  }

// A static_assert whose message does not quote its condition.
#define __ADLIR_REQUIRE(condition, message) \
  { \
    constexpr bool fits = condition; \
    static_assert(fits, message); \
  }

namespace __adlir {
namespace rules {

template <class T> using Bare = __remove_cvref(T);
template <class T> using Target = __remove_cv(__remove_pointer(Bare<T>));
template <class T> using Element = __remove_cv(__remove_all_extents(Bare<T>));
template <class T, T...> struct Sequence;
template <int N> using Indices = __make_integer_seq<Sequence, int, N>;

// Room for a T, which is not constructed.
template <class T> union Cell {
  T value;
  __host__ __ADLIR_MEMBER Cell() {}
  __host__ __ADLIR_MEMBER ~Cell() {}
};
template <> union Cell<void> {};
template <int K, class T> struct Leaf { Cell<T> cell; };
template <class... Leaves> struct Cells : Leaves... {};

template <class T> constexpr bool holds_floats() {
  using E = Element<T>;
  if constexpr (__is_class(E)) return !__is_empty(E);
  return !(__is_integral(E) || __is_enum(E) || __is_pointer(E) || __is_void(E) ||
           __is_same(E, decltype(nullptr)));
}

template <class T> constexpr bool is_untyped() {
  return __is_void(T) || __is_same(T, char) || __is_same(T, unsigned char);
}

// How a rule sees one of its function's parameters, going by the type V that it declares.
template <class V> struct View {
  static constexpr bool is_array = __is_pointer(Bare<V>);
  static constexpr bool is_written =
      !is_array && __is_lvalue_reference(V) && !__is_const(__remove_reference_t(V));
  static constexpr bool has_derivative = holds_floats<__remove_pointer(Bare<V>)>();
  static constexpr bool is_output = is_written && has_derivative;
};

template <class A, class V> constexpr void check_parameter() {
  using Given = __remove_reference_t(__remove_pointer(A));
  if constexpr (View<V>::is_array) {
    __ADLIR_REQUIRE(__is_pointer(Bare<A>) && __is_same(Target<A>, Target<V>),
                    "a rule must start with its function's parameters");
    __ADLIR_REQUIRE(!View<V>::has_derivative || __is_const(__remove_pointer(Bare<V>)),
                    "for a pointer, a rule takes 'const T*' if the function only reads there, "
                    "and 'T&' or 'T (&)[N]' for the elements that it writes");
  } else {
    __ADLIR_REQUIRE(__is_pointer(Bare<A>) ? __is_same(Element<Target<A>>, Element<V>)
                                        : __is_same(Bare<A>, Bare<V>),
                    "a rule must start with its function's parameters");
    __ADLIR_REQUIRE(!View<V>::is_written || (!__is_same(Given, A) && !__is_const(Given)),
                    "a rule takes 'T&' only for what its function can write");
  }
}

template <bool IsReverse, class V, class D> constexpr void check_derivative() {
  if constexpr (View<V>::is_array && IsReverse) {
    __ADLIR_REQUIRE(__is_same(D, Target<V>*), "a reverse rule takes 'T*' to add to for a 'const T*'");
  } else if constexpr (View<V>::is_array) {
    __ADLIR_REQUIRE(__is_same(D, const Target<V>*), "the tangent of a 'const T*' is a 'const T*'");
  } else {
    __ADLIR_REQUIRE(__is_same(Bare<D>, Bare<V>), "a derivative must have the type of its parameter");
    __ADLIR_REQUIRE(View<D>::is_written || IsReverse == View<V>::is_written,
                    "a rule must take 'T&' for each derivative that it works out");
    __ADLIR_REQUIRE(!View<D>::is_written || IsReverse || View<V>::is_written,
                    "a forward rule takes the tangent of an input as 'T' or 'const T&'");
  }
}

// Two rules of one function must agree on this.
template <class... Outputs> __device__ void outputs() {}
template <bool, class T> struct If { using type = void; };
template <class T> struct If<true, T> { using type = T; };

template <int Id, bool IsReverse, class Function, class Rule, class, class> struct Binding;
template <int Id, bool IsReverse, class R, class... A, class Q, class... P, int... I, int... J>
struct Binding<Id, IsReverse, R(A...), Q(P...), Sequence<int, I...>, Sequence<int, J...>> {
  static constexpr int N = sizeof...(A);
  static constexpr bool has_result = holds_floats<R>();
  static constexpr int first_derivative = N + (IsReverse && has_result);
  template <int K> using Parameter = __type_pack_element<K, P...>;
  template <int K>
  using Output = typename If<View<Parameter<K>>::is_output, Bare<Parameter<K>>>::type;

  // The parameter whose derivative is the rule's parameter `k`, or N.
  static constexpr int owner(int k) {
    const bool has[] = {View<Parameter<I>>::has_derivative..., true};
    int i = 0;
    for (int skipped = first_derivative; i < N && (!has[i] || skipped++ < k);) ++i;
    return i;
  }

  template <int K> static constexpr void check() {
    if constexpr (K < N) {
      check_parameter<__type_pack_element<K, A...>, Parameter<K>>();
    } else if constexpr (K < first_derivative) {
      __ADLIR_REQUIRE(__is_same(Bare<Parameter<K>>, Bare<R>) && !View<Parameter<K>>::is_written,
                    "after the function's parameters, a reverse rule takes the result's adjoint");
    } else if constexpr (owner(K) < N) {
      check_derivative<IsReverse, Parameter<owner(K)>, Parameter<K>>();
    }
  }

  static constexpr bool is_sound() {
    __ADLIR_REQUIRE(!__is_pointer(R) && !__is_reference(R),
                    "a function that returns a pointer or a reference cannot have a rule");
    __ADLIR_REQUIRE(IsReverse || !has_result ? __is_void(Q) : __is_same(Bare<Q>, Bare<R>),
                    "a forward rule returns the result's tangent, and a reverse rule nothing");
    (check<J>(), ...);
    __ADLIR_REQUIRE(sizeof...(P) == first_derivative + (View<Parameter<I>>::has_derivative + ... + 0),
                    "a rule takes the function's parameters, the result's adjoint if it is a reverse "
                    "rule, and a derivative for each parameter that holds floats");
    return true;
  }

  // Null only for an output that the caller leaves out.
  template <int K, class T> __ADLIR_DEVICE void* address(T& argument) {
    if constexpr (__is_pointer(T) && !View<Parameter<K>>::is_array) return (void*)argument;
    else return (void*)__builtin_addressof(argument);
  }
  __ADLIR_DEVICE bool is_given(void* address) {
    return !(__builtin_constant_p(address == nullptr) && address == nullptr);
  }

  template <class T> __ADLIR_DEVICE void open(void* ports, int call) {
    if constexpr (holds_floats<T>()) __ADLIR_EACH(port, T, ports, 0, call)
  }
  template <class T> __ADLIR_DEVICE void close(void* value, void* ports) {
    if constexpr (!__is_void(T))
      if (is_given(value)) __ADLIR_EACH(attach, T, value, ports, 0)
  }

  __ADLIR_DEVICE R wrapper(A... a) {
    Cells<Leaf<I, Output<I>>..., Leaf<N, Bare<R>>> cells;
    void* ports[] = {&cells.Leaf<I, Output<I>>::cell..., &cells.Leaf<N, Bare<R>>::cell};
    void* arguments[] = {address<I>(a)..., nullptr};
    const int call = __adlir_call();
    (open<Output<I>>(ports[I], call), ..., open<Bare<R>>(ports[N], call));
    if (__adlir_vjp(call)) __adlir_vjp_adapter(arguments, ports, call);
    if (__adlir_jvp(call)) __adlir_jvp_adapter(arguments, ports, call);
    if constexpr (__is_void(R)) {
      ((R(*)(A...))__adlir_original)(static_cast<A&&>(a)...);
      (close<Output<I>>(arguments[I], ports[I]), ...);
    } else {
      Bare<R> result = ((R(*)(A...))__adlir_original)(static_cast<A&&>(a)...);
      (close<Output<I>>(arguments[I], ports[I]), ...);
      __ADLIR_EACH(attach, Bare<R>, __builtin_addressof(result), ports[N], 0)
      return result;
    }
  }

  // Where the rule's argument `K` is: among the function's, or in `cell`.
  template <int K>
  __ADLIR_DEVICE void* before(void* cell, void** arguments, void** ports, int call) {
    using T = Bare<Parameter<K>>;
    if constexpr (K < N) {
      using V = View<Parameter<K>>;
      if constexpr (V::is_array && (__is_class(Target<T>) || __is_pointer(Target<T>)))
        __ADLIR_EACH(uncovered, Target<T>, *(T*)arguments[K], 0, call)
      if constexpr (!V::is_array || is_untyped<Target<T>>())
        __ADLIR_EACH(uncovered, T, arguments[K], 0, call)
      if constexpr (!V::is_written) return arguments[K];
      if (is_given(arguments[K])) __builtin_memcpy(cell, arguments[K], sizeof(T));
    } else if constexpr (K < first_derivative) {
      __ADLIR_EACH(derivative, T, cell, ports[N], 0)
    } else {
      constexpr int i = owner(K);
      using V = View<Parameter<i>>;
      if constexpr (V::is_array) {
        *(void**)cell = __adlir_shadow(*(void**)arguments[i]);
      } else {
        __ADLIR_EACH(zero, T, cell, 0, 0)
        if ((!IsReverse || V::is_written) && is_given(arguments[i]))
          __ADLIR_EACH(derivative, T, cell, (IsReverse ? ports : arguments)[i], 0)
      }
    }
    return cell;
  }

  template <int K> __ADLIR_DEVICE void after(void* cell, void** arguments, void** ports) {
    if constexpr (K >= first_derivative && View<Parameter<K>>::is_written) {
      constexpr int i = owner(K);
      if (is_given(arguments[i]))
        __ADLIR_EACH(give, Bare<Parameter<K>>, (IsReverse ? arguments : ports)[i], cell, 0)
    }
  }

  template <class = void> __ADLIR_DEVICE void adapter(void** arguments, void** ports, int call) {
    Cells<Leaf<J, Bare<P>>...> cells;
    void* where[] = {before<J>(&cells.Leaf<J, Bare<P>>::cell, arguments, ports, call)..., nullptr};
    __adlir_reached(call);
    if constexpr (__is_void(Q)) {
      ((Q(*)(P...))__adlir_rule)(*(Bare<P>*)where[J]...);
    } else {
      Bare<Q> tangent = ((Q(*)(P...))__adlir_rule)(*(Bare<P>*)where[J]...);
      __ADLIR_EACH(give, Bare<Q>, ports[N], __builtin_addressof(tangent), 0)
    }
    (after<J>(where[J], arguments, ports), ...);
  }

  using Shape = void (*)();
  static constexpr Shape shape() { return outputs<Output<I>...>; }
};

template <class Pointer, class Function, class Rule> struct Entry {
  Pointer function;
  Rule* rule;
  Function* wrapper;
  void (*adapter)(void**, void**, int);
  void (*outputs)();
};

template <int Id, bool IsReverse, class Pointer, class R, class... A, class Q, class... P>
__device__ constexpr auto entry(Pointer function, R (*)(A...), Q (*rule)(P...))
    -> Entry<Pointer, R(A...), Q(P...)> {
  __ADLIR_REQUIRE(sizeof...(P) >= sizeof...(A), "a rule must start with its function's parameters");
  using B = Binding<Id, IsReverse, R(A...), Q(P...), Indices<sizeof...(A)>, Indices<sizeof...(P)>>;
  static_assert(B::is_sound());
  return {function, rule, B::wrapper, B::template adapter<>, B::shape()};
}

// The function that a rule is for, if that has its very parameters. It picks one of an overload set.
template <bool IsReverse, bool HasResult, class Q, class... P> struct Implied {
  static constexpr int count() {
    const int widths[] = {1 + View<P>::has_derivative..., 1};
    int n = 0;
    for (int taken = IsReverse && HasResult; taken < (int)sizeof...(P);) taken += widths[n++];
    return n;
  }
  using Given = __type_pack_element<IsReverse ? count() + 1 : 0, Q, P..., void>;
  using Result = typename If<HasResult && !__is_array(Bare<Given>), Bare<Given>>::type;
  template <int... I>
  static __host__ __device__ auto spell(Sequence<int, I...>*) -> Result (*)(__type_pack_element<I, P...>...);
  using Pointer = decltype(spell((Indices<count()>*)nullptr));
};

struct Any { __device__ constexpr Any(int) {} };

// The first argument ranks them. A method is a function whose first parameter is its object.
#define __ADLIR_MATCH(...) \
  template <int Id, bool IsReverse, __VA_ARGS__> __device__ constexpr auto match_function_to_rule
__ADLIR_MATCH(class R, class... A, class Rule)(int, R (*f)(A...), Rule* rule) {
  return entry<Id, IsReverse>(f, f, rule);
}
__ADLIR_MATCH(class R, class C, class... A, class Rule)(int, R (C::*f)(A...), Rule* rule) {
  return entry<Id, IsReverse>(f, (R(*)(C&, A...)) nullptr, rule);
}
__ADLIR_MATCH(class R, class C, class... A, class Rule)(int, R (C::*f)(A...) const, Rule* rule) {
  return entry<Id, IsReverse>(f, (R(*)(const C&, A...)) nullptr, rule);
}
__ADLIR_MATCH(class Q, class... P)
(long, typename Implied<IsReverse, true, Q, P...>::Pointer f, Q (*rule)(P...)) {
  return entry<Id, IsReverse>(f, f, rule);
}
__ADLIR_MATCH(class Q, class... P)
(Any, typename Implied<IsReverse, false, Q, P...>::Pointer f, Q (*rule)(P...)) {
  return entry<Id, IsReverse>(f, f, rule);
}

}  // namespace rules
}  // namespace __adlir

namespace adlir {

template <class T> __host__ __device__ __ADLIR_INLINE T stop_gradient(T value) {
  __ADLIR_REQUIRE(!__is_pointer(T), "stop_gradient takes a value: give it what the pointer points to");
  __ADLIR_EACH(stop, T, __builtin_addressof(value), 0, 0)
  return value;
}

}  // namespace adlir

#define __ADLIR_BIND(mode, is_reverse, id, ...) \
  static __device__ __attribute__((used)) auto __adlir_##mode##_##id = \
      ::__adlir::rules::match_function_to_rule<id, is_reverse>(0, __VA_ARGS__)
#define __ADLIR_BIND_AS(...) __ADLIR_BIND(__VA_ARGS__)
#define ADLIR_VJP(...) __ADLIR_BIND_AS(vjp, true, __COUNTER__, __VA_ARGS__)
#define ADLIR_JVP(...) __ADLIR_BIND_AS(jvp, false, __COUNTER__, __VA_ARGS__)
