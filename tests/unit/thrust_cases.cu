// Thrust programs with one signature. thrust_cases.py takes them apart, and nvcc takes them whole.
#include <thrust/adjacent_difference.h>
#include <thrust/binary_search.h>
#include <thrust/complex.h>
#include <thrust/copy.h>
#include <thrust/count.h>
#include <thrust/device_vector.h>
#include <thrust/equal.h>
#include <thrust/execution_policy.h>
#include <thrust/extrema.h>
#include <thrust/fill.h>
#include <thrust/find.h>
#include <thrust/for_each.h>
#include <thrust/functional.h>
#include <thrust/gather.h>
#include <thrust/generate.h>
#include <thrust/inner_product.h>
#include <thrust/logical.h>
#include <thrust/merge.h>
#include <thrust/partition.h>
#include <thrust/random.h>
#include <thrust/reduce.h>
#include <thrust/remove.h>
#include <thrust/replace.h>
#include <thrust/reverse.h>
#include <thrust/scan.h>
#include <thrust/scatter.h>
#include <thrust/sequence.h>
#include <thrust/sort.h>
#include <thrust/swap.h>
#include <thrust/tabulate.h>
#include <thrust/transform.h>
#include <thrust/transform_reduce.h>
#include <thrust/transform_scan.h>
#include <thrust/tuple.h>
#include <thrust/unique.h>
#include <thrust/zip_function.h>
#include <thrust/iterator/constant_iterator.h>
#include <thrust/iterator/counting_iterator.h>
#include <thrust/iterator/discard_iterator.h>
#include <thrust/iterator/permutation_iterator.h>
#include <thrust/iterator/reverse_iterator.h>
#include <thrust/iterator/transform_iterator.h>
#include <thrust/iterator/transform_output_iterator.h>
#include <thrust/iterator/zip_iterator.h>

using namespace thrust::placeholders;
using Vector = thrust::device_vector<double>;
using Ints = thrust::device_vector<int>;
using Pair = thrust::tuple<double, double>;
using Count = thrust::counting_iterator<int>;
using thrust::get;
#define ALL(v) v.begin(), v.end()
#define BOTH __host__ __device__
#define LAMBDA [=] __host__ __device__

struct Wave { double a; BOTH double operator()(double v) const { return sin(a * v); } };
struct Positive { BOTH bool operator()(double v) const { return v > 0; } };
struct Odd { BOTH bool operator()(int v) const { return v % 2; } };
struct Nearer { BOTH bool operator()(double p, double q) const { return fabs(p) < fabs(q); } };
struct SoftMax {
    BOTH double operator()(double p, double q) const { return log(exp(p) + exp(q)); }
};

// v -> scale * v + shift. To compose two is associative, and not commutative.
struct Affine { double scale, shift; };
struct Then {
    BOTH Affine operator()(Affine p, Affine q) const {
        return {p.scale * q.scale, q.scale * p.shift + q.shift};
    }
    BOTH Pair operator()(Pair p, Pair q) const {
        return {get<0>(p) * get<0>(q), get<0>(q) * get<1>(p) + get<1>(q)};
    }
};

#define CASE(name) double name(Vector& x, Vector& y, const Ints& k, int n, double a)

CASE(transform_unary) {
    thrust::transform(ALL(x), y.begin(), Wave{a});
    return 0;
}

CASE(transform_binary_in_place) {
    thrust::transform(
        ALL(x), y.begin(), x.begin(), LAMBDA(double p, double q) { return a * p * q; });
    return 0;
}

CASE(transform_device_lambda) {
    thrust::transform(ALL(x), y.begin(), [a] __device__(double v) { return exp(a * v); });
    return 0;
}

CASE(transform_if) {
    thrust::transform_if(ALL(x), y.begin(), Wave{a}, Positive());
    return 0;
}

CASE(transform_if_binary) {
    thrust::transform_if(ALL(x), y.begin(), k.begin(), y.begin(), _1 * _2, Odd());
    return 0;
}

CASE(placeholders) {
    thrust::transform(ALL(x), y.begin(), y.begin(), a * _1 * _1 - _2 / (2.0 + _1));
    thrust::for_each(ALL(x), _1 *= a);
    return 0;
}

CASE(for_each_zip_function) {
    auto both = thrust::make_zip_iterator(x.begin(), y.begin());
    auto turn = LAMBDA(double& p, double& q) { q -= a * p, p += q * q; };
    thrust::for_each_n(both, n - 3, thrust::make_zip_function(turn));
    return 0;
}

CASE(tabulate_sequence) {
    thrust::tabulate(ALL(x), LAMBDA(long i) { return cos(a + i); });
    thrust::sequence(ALL(y), a, a / n);
    return 0;
}

CASE(random_numbers) {
    thrust::transform(ALL(x), Count(0), x.begin(), LAMBDA(double mean, int i) {
        thrust::default_random_engine engine(7);
        engine.discard(3 * i);
        double spread = thrust::uniform_real_distribution<double>(a, 2)(engine);
        int side = thrust::uniform_int_distribution<int>(-1, 2)(engine);
        return side + thrust::normal_distribution<double>(mean, spread)(engine);
    });
    thrust::minstd_rand0 engine;
    return thrust::normal_distribution<double>(1, a)(engine);
}

CASE(fill_generate) {
    thrust::fill_n(x.begin() + 5, 700, a * a);
    thrust::generate(y.begin(), y.begin() + 40, LAMBDA() { return 1 / a; });
    thrust::fill(y.end() - 9, y.end(), x[2]);
    return 0;
}

CASE(copy_converts) {
    thrust::device_vector<float> narrow = k;
    thrust::transform(ALL(narrow), x.begin(), y.begin(), _1 * _2);
    thrust::copy_n(y.begin(), 100, x.begin() + 7);
    return 0;
}

CASE(copy_if) {
    return thrust::copy_if(ALL(x), y.begin(), Positive()) - y.begin();
}

CASE(copy_if_stencil) {
    return thrust::copy_if(ALL(x), k.begin(), y.begin(), Odd())[-1];
}

CASE(remove_if) {
    auto end = thrust::remove_if(ALL(x), _1 < 0.0);
    thrust::fill(end, x.end(), a);
    return 0;
}

CASE(unique_by_key) {
    Ints keys = k;
    auto ends = thrust::unique_by_key(ALL(keys), x.begin());
    thrust::fill(ends.second, x.end(), 0.0);
    return keys[ends.first - keys.begin() - 1] + thrust::unique_count(ALL(k));
}

CASE(stable_partition) {
    return thrust::stable_partition(ALL(x), Positive()) - x.begin();
}

CASE(replace) {
    thrust::replace_if(ALL(x), _1 > 0.5, a);
    y[3] = 2, y[1500] = 2;
    thrust::replace(ALL(y), 2.0, a * a);
    return 0;
}

CASE(reverse) {
    thrust::reverse(x.begin() + 1, x.end());
    thrust::reverse_copy(x.begin(), x.begin() + 900, y.begin() + 2);
    return 0;
}

CASE(swap_ranges) {
    thrust::swap_ranges(x.begin(), x.begin() + 1000, y.begin() + 11);
    return 0;
}

CASE(gather_repeats) {
    thrust::gather(ALL(k), x.begin(), y.begin());
    return 0;
}

CASE(scatter) {
    auto to = thrust::make_transform_iterator(Count(0), _1 * 11 % n);
    thrust::scatter(x.begin(), x.begin() + 1500, to, y.begin());
    return 0;
}

CASE(gather_if_scatter_if) {
    thrust::gather_if(ALL(k), k.begin(), x.begin(), y.begin(), Odd());
    thrust::scatter_if(ALL(y), thrust::make_reverse_iterator(Count(n)), k.begin(), x.begin());
    return 0;
}

CASE(adjacent_difference_in_place) {
    thrust::adjacent_difference(ALL(x), x.begin(), _1 * _1 - _2);
    return 0;
}

CASE(reduce_sum) {
    return thrust::reduce(ALL(x), a) * thrust::reduce(y.begin() + 3, y.begin() + 40);
}

CASE(reduce_product_with_a_zero) {
    thrust::transform(ALL(x), x.begin(), 1.0 + _1 / 50.0);
    x[1030] = a - 0.75;
    return thrust::reduce(ALL(x), 1.5, thrust::multiplies<double>());
}

CASE(reduce_extremes) {
    return thrust::reduce(ALL(x), -a, thrust::maximum<double>()) *
           thrust::reduce(ALL(y), a, thrust::minimum<double>());
}

CASE(reduce_any_operator) {
    return thrust::reduce(ALL(x), a, SoftMax());
}

CASE(reduce_tuples) {
    auto both = thrust::make_zip_iterator(x.begin(), y.begin());
    Pair found = thrust::reduce(both, both + n, Pair(a, -9.0), LAMBDA(Pair p, Pair q) {
        return Pair(get<0>(p) + get<0>(q), fmax(get<1>(p), get<1>(q)));
    });
    return get<0>(found) * get<1>(found);
}

CASE(reduce_structs) {
    thrust::device_vector<Affine> pairs(n);
    thrust::transform(
        ALL(x), y.begin(), pairs.begin(), LAMBDA(double p, double q) { return Affine{p * p, q}; });
    Affine sum = thrust::reduce(ALL(pairs), Affine{a, 0}, LAMBDA(Affine p, Affine q) {
        return Affine{p.scale + q.scale, p.shift + q.shift};
    });
    return sum.shift / sum.scale;
}

CASE(reduce_complex) {
    typedef thrust::complex<double> Complex;
    thrust::device_vector<Complex> z(n);
    thrust::transform(
        ALL(x), y.begin(), z.begin(),
        LAMBDA(double p, double q) { return thrust::polar(p, a * q); });
    return thrust::abs(thrust::reduce(ALL(z)));
}

CASE(transform_reduce) {
    return thrust::transform_reduce(ALL(x), Wave{a}, a, thrust::plus<double>());
}

CASE(transform_then_reduce) {
    Vector waves(n);
    thrust::transform(
        ALL(x), y.begin(), waves.begin(), LAMBDA(double p, double q) { return sin(a * p) * q; });
    return thrust::reduce(ALL(waves));
}

CASE(transforms_then_inner_product) {
    Vector p(n), q(n);
    thrust::transform(ALL(x), p.begin(), Wave{a});
    thrust::transform(ALL(p), y.begin(), q.begin(), _1 + a * _2);
    return thrust::inner_product(ALL(q), p.begin(), 0.0);
}

CASE(inner_product) {
    return thrust::inner_product(ALL(x), y.begin(), a) +
           thrust::inner_product(x.begin() + 1, x.end(), x.begin(), 0.0);
}

CASE(inner_product_operators) {
    return thrust::inner_product(ALL(x), y.begin(), 0.0, thrust::maximum<double>(), _1 - a * _2);
}

CASE(min_max_element) {
    auto ends = thrust::minmax_element(ALL(x));
    return *ends.first * y[ends.second - x.begin()] + *thrust::max_element(ALL(y), Nearer());
}

CASE(count_and_find) {
    double found = *thrust::find_if(ALL(x), _1 > 0.99);
    return found * thrust::count_if(ALL(y), Positive()) + thrust::count(ALL(k), 1) +
           thrust::all_of(ALL(x), _1 < 2.0);
}

CASE(inclusive_sum) {
    thrust::inclusive_scan(ALL(x), y.begin());
    return 0;
}

CASE(exclusive_sum_in_place) {
    thrust::exclusive_scan(x.begin() + 1, x.end(), x.begin() + 1, a);
    return 0;
}

CASE(sums_of_parts_in_place) {
    thrust::transform(ALL(x), y.begin(), a * _1 * _1);
    for (int start = 0; start < n; start += 700)
        thrust::inclusive_scan(y.begin() + start, y.begin() + start + 9, y.begin() + start);
    return 0;
}

CASE(mixed_types) {
    Vector wide(40);
    thrust::sequence(ALL(wide), 0.25, 0.625);
    thrust::device_vector<unsigned char> bytes(9, 100);
    bytes[4] = 7;
    thrust::exclusive_scan(ALL(wide), y.begin(), 0);
    thrust::exclusive_scan(ALL(bytes), y.begin() + 40);
    thrust::adjacent_difference(ALL(bytes), y.begin() + 50);
    thrust::replace_copy_if(ALL(k), x.begin(), Odd(), a);
    Ints whole(1);
    thrust::reduce_by_key(bytes.begin(), bytes.begin() + 4, wide.begin() + 3,
                          thrust::make_discard_iterator(), whole.begin());
    return whole[0] + thrust::reduce(ALL(wide), 0) +
           thrust::inner_product(ALL(wide), wide.begin(), 0);
}

CASE(sums_over_many_tiles) {
    Vector many(70 * n);
    auto repeated = thrust::make_permutation_iterator(
        x.begin(), thrust::make_transform_iterator(Count(0), _1 % n));
    thrust::copy_n(repeated, many.size(), many.begin());
    thrust::exclusive_scan(ALL(many), many.begin(), a);
    thrust::copy(many.end() - n, many.end(), y.begin());
    return many[33 * n];
}

CASE(scan_reversed) {
    thrust::inclusive_scan(x.rbegin(), x.rend(), y.rbegin());
    return 0;
}

CASE(scan_product_with_a_zero) {
    thrust::transform(ALL(x), x.begin(), 1.0 + _1 / 50.0);
    x[1500] = a - 0.75;
    thrust::inclusive_scan(ALL(x), y.begin(), thrust::multiplies<double>());
    return 0;
}

CASE(scan_maximum) {
    thrust::exclusive_scan(ALL(x), x.begin(), -a, thrust::maximum<double>());
    return 0;
}

CASE(scan_recurrence_of_tuples) {
    auto steps = thrust::make_zip_iterator(x.begin(), y.begin());
    thrust::inclusive_scan(steps, steps + n, steps, Then());
    return 0;
}

CASE(scan_recurrence_of_structs) {
    thrust::device_vector<Affine> steps(n);
    thrust::transform(
        ALL(x), y.begin(), steps.begin(),
        LAMBDA(double p, double q) { return Affine{1 - p * p / 99, q}; });
    thrust::exclusive_scan(ALL(steps), steps.begin(), Affine{1, a}, Then());
    thrust::transform(ALL(steps), y.begin(), LAMBDA(Affine p) { return p.shift; });
    return 0;
}

CASE(transform_inclusive_scan) {
    thrust::transform_inclusive_scan(ALL(x), y.begin(), Wave{a}, SoftMax());
    return 0;
}

CASE(transform_exclusive_scan) {
    thrust::transform_exclusive_scan(ALL(x), x.begin(), Wave{a}, a, thrust::plus<double>());
    return 0;
}

CASE(inclusive_scan_by_key) {
    thrust::inclusive_scan_by_key(ALL(k), x.begin(), x.begin(), thrust::equal_to<int>(), SoftMax());
    return 0;
}

CASE(exclusive_scan_by_key) {
    thrust::exclusive_scan_by_key(ALL(k), x.begin(), y.begin(), a);
    return 0;
}

CASE(reduce_by_key) {
    Ints labels(n);
    auto ends = thrust::reduce_by_key(ALL(k), x.begin(), labels.begin(), y.begin());
    return (ends.second - y.begin()) * a + labels[7];
}

CASE(reduce_by_key_in_order) {
    auto steps = thrust::make_zip_iterator(x.begin(), y.begin());
    Vector scales(n), shifts(n);
    auto totals = thrust::make_zip_iterator(scales.begin(), shifts.begin());
    thrust::reduce_by_key(ALL(k), steps, thrust::make_discard_iterator(), totals,
                          thrust::equal_to<int>(), Then());
    x = scales, y = shifts;
    return 0;
}

CASE(reduce_rows) {
    for (int width : {1, 1024, 2099}) {
        auto rows = thrust::make_transform_iterator(Count(0), _1 / width);
        thrust::reduce_by_key(rows, rows + n, x.begin(), thrust::make_discard_iterator(),
                              y.begin() + width - 1);
    }
    return 0;
}

CASE(sort_rising) {
    thrust::sort(ALL(x));
    return 0;
}

CASE(sort_falling_by_key) {
    thrust::sort_by_key(ALL(x), y.begin(), thrust::greater<double>());
    return 0;
}

CASE(stable_sort_by_integer_key) {
    Ints keys = k;
    auto both = thrust::make_zip_iterator(x.begin(), y.begin());
    thrust::stable_sort_by_key(ALL(keys), both);
    return thrust::is_sorted(ALL(keys)) + 2 * thrust::is_sorted(ALL(k));
}

CASE(stable_sort_by_comparison) {
    thrust::stable_sort_by_key(ALL(x), y.begin(), Nearer());
    return 0;
}

CASE(sort_tuples) {
    Ints keys = k;
    auto both = thrust::make_zip_iterator(keys.begin(), x.begin());
    thrust::sort(both, both + n);
    return 0;
}

CASE(merge) {
    Vector rising(n), other(n / 2);
    thrust::transform(ALL(x), Count(0), rising.begin(), _1 / 4.0 + _2);
    thrust::sequence(ALL(other), a - 0.25, 2.0);
    thrust::merge(rising.begin(), rising.begin() + n / 2, ALL(other), y.begin());
    return 0;
}

CASE(lower_bound) {
    Vector knots(50);
    Ints places(n);
    thrust::sequence(ALL(knots), -1.01, 0.05);
    thrust::lower_bound(ALL(knots), ALL(x), places.begin());
    thrust::transform(ALL(x), thrust::make_permutation_iterator(y.begin(), places.begin()),
                      x.begin(), _1 * _2);
    return a * (thrust::upper_bound(ALL(knots), a) - knots.begin()) +
           thrust::binary_search(ALL(knots), 7.0);
}

CASE(iterators_nested) {
    auto waves = thrust::make_transform_iterator(
        thrust::make_permutation_iterator(x.rbegin(), k.begin()), Wave{a});
    thrust::transform(waves, waves + n, thrust::make_constant_iterator(a),
                      thrust::make_transform_output_iterator(y.begin(), Wave{2 * a}), _1 * _2);
    return 0;
}

CASE(vector_grows_and_shrinks) {
    Vector v(x.begin(), x.begin() + 5);
    v.push_back(a), v.resize(9, a * a), v.resize(11);
    v.insert(v.begin() + 2, y.begin(), y.begin() + 3);
    v.erase(v.begin());
    v.front() *= v[4];
    thrust::copy(ALL(v), y.begin());
    return v.size();
}

CASE(raw_pointers_and_policies) {
    double *p = thrust::raw_pointer_cast(x.data()), *q = thrust::raw_pointer_cast(&y[0]);
    thrust::transform(thrust::cuda::par.on(0), p, p + n, q, Wave{a});
    double few[3] = {a, 2, a * a};
    thrust::inclusive_scan(thrust::host, few, few + 3, few, thrust::multiplies<double>());
    return few[2] * thrust::reduce(thrust::device, q, q + n);
}

CASE(serial_in_a_functor) {
    double *p = x.data().get(), *q = y.data().get();
    thrust::for_each(Count(0), Count(n / 7), LAMBDA(int row) {
        double* own = p + 7 * row;
        thrust::sort(thrust::seq, own, own + 7);
        q[row] = thrust::inner_product(thrust::seq, own, own + 3, own + 4, a);
    });
    return 0;
}
