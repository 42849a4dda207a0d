"""Thrust programs that all have one signature, and that nvcc compiles too.

`python tests/unit/thrust_cases.py` runs them with real Thrust on a GPU, and records the results.
"""

import ctypes
import json
import subprocess
import tempfile
from pathlib import Path

import numpy as np

RECORD = Path(__file__).with_name("thrust_results.json")
LENGTH = 2100
"""Three chunks of a reduction or a scan, the last with a short row."""

_HEADERS = """
    adjacent_difference binary_search complex copy count device_vector equal execution_policy
    extrema fill find for_each functional gather generate inner_product logical merge partition
    reduce remove replace reverse scan scatter sequence sort swap tabulate transform
    transform_reduce transform_scan tuple unique zip_function iterator/constant_iterator
    iterator/counting_iterator iterator/discard_iterator iterator/permutation_iterator
    iterator/reverse_iterator iterator/transform_iterator iterator/transform_output_iterator
    iterator/zip_iterator
"""
PRELUDE = "".join(f"#include <thrust/{name}.h>\n" for name in _HEADERS.split())
PRELUDE += """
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
"""

_CASES = """
# transform_unary
thrust::transform(ALL(x), y.begin(), Wave{a});
# transform_binary_in_place
thrust::transform(ALL(x), y.begin(), x.begin(), LAMBDA(double p, double q) { return a * p * q; });
# transform_device_lambda
thrust::transform(ALL(x), y.begin(), [a] __device__(double v) { return exp(a * v); });
# transform_if
thrust::transform_if(ALL(x), y.begin(), Wave{a}, Positive());
# transform_if_binary
thrust::transform_if(ALL(x), y.begin(), k.begin(), y.begin(), _1 * _2, Odd());
# placeholders
thrust::transform(ALL(x), y.begin(), y.begin(), a * _1 * _1 - _2 / (2.0 + _1));
thrust::for_each(ALL(x), _1 *= a);
# for_each_zip_function
auto both = thrust::make_zip_iterator(x.begin(), y.begin());
auto turn = LAMBDA(double& p, double& q) { q -= a * p, p += q * q; };
thrust::for_each_n(both, n - 3, thrust::make_zip_function(turn));
# tabulate_sequence
thrust::tabulate(ALL(x), LAMBDA(long i) { return cos(a + i); });
thrust::sequence(ALL(y), a, a / n);
# fill_generate
thrust::fill_n(x.begin() + 5, 700, a * a);
thrust::generate(y.begin(), y.begin() + 40, LAMBDA() { return 1 / a; });
thrust::fill(y.end() - 9, y.end(), x[2]);
# copy_converts
thrust::device_vector<float> narrow = k;
thrust::transform(ALL(narrow), x.begin(), y.begin(), _1 * _2);
thrust::copy_n(y.begin(), 100, x.begin() + 7);
# copy_if
return thrust::copy_if(ALL(x), y.begin(), Positive()) - y.begin();
# copy_if_stencil
return thrust::copy_if(ALL(x), k.begin(), y.begin(), Odd())[-1];
# remove_if
auto end = thrust::remove_if(ALL(x), _1 < 0.0);
thrust::fill(end, x.end(), a);
# unique_by_key
Ints keys = k;
auto ends = thrust::unique_by_key(ALL(keys), x.begin());
thrust::fill(ends.second, x.end(), 0.0);
return keys[ends.first - keys.begin() - 1] + thrust::unique_count(ALL(k));
# stable_partition
return thrust::stable_partition(ALL(x), Positive()) - x.begin();
# replace
thrust::replace_if(ALL(x), _1 > 0.5, a);
y[3] = 2, y[1500] = 2;
thrust::replace(ALL(y), 2.0, a * a);
# reverse
thrust::reverse(x.begin() + 1, x.end());
thrust::reverse_copy(x.begin(), x.begin() + 900, y.begin() + 2);
# swap_ranges
thrust::swap_ranges(x.begin(), x.begin() + 1000, y.begin() + 11);
# gather_repeats
thrust::gather(ALL(k), x.begin(), y.begin());
# scatter
auto to = thrust::make_transform_iterator(Count(0), _1 * 11 % n);
thrust::scatter(x.begin(), x.begin() + 1500, to, y.begin());
# gather_if_scatter_if
thrust::gather_if(ALL(k), k.begin(), x.begin(), y.begin(), Odd());
thrust::scatter_if(ALL(y), thrust::make_reverse_iterator(Count(n)), k.begin(), x.begin());
# adjacent_difference_in_place
thrust::adjacent_difference(ALL(x), x.begin(), _1 * _1 - _2);
# reduce_sum
return thrust::reduce(ALL(x), a) * thrust::reduce(y.begin() + 3, y.begin() + 40);
# reduce_product_with_a_zero
thrust::transform(ALL(x), x.begin(), 1.0 + _1 / 50.0);
x[1030] = a - 0.75;
return thrust::reduce(ALL(x), 1.5, thrust::multiplies<double>());
# reduce_extremes
return thrust::reduce(ALL(x), -a, thrust::maximum<double>()) * thrust::reduce(ALL(y), a, thrust::minimum<double>());
# reduce_any_operator
return thrust::reduce(ALL(x), a, SoftMax());
# reduce_tuples
auto both = thrust::make_zip_iterator(x.begin(), y.begin());
Pair found = thrust::reduce(both, both + n, Pair(a, -9.0), LAMBDA(Pair p, Pair q) {
    return Pair(get<0>(p) + get<0>(q), fmax(get<1>(p), get<1>(q)));
});
return get<0>(found) * get<1>(found);
# reduce_structs
thrust::device_vector<Affine> pairs(n);
thrust::transform(ALL(x), y.begin(), pairs.begin(), LAMBDA(double p, double q) { return Affine{p * p, q}; });
Affine sum = thrust::reduce(ALL(pairs), Affine{a, 0}, LAMBDA(Affine p, Affine q) {
    return Affine{p.scale + q.scale, p.shift + q.shift};
});
return sum.shift / sum.scale;
# reduce_complex
typedef thrust::complex<double> Complex;
thrust::device_vector<Complex> z(n);
thrust::transform(ALL(x), y.begin(), z.begin(), LAMBDA(double p, double q) { return thrust::polar(p, a * q); });
return thrust::abs(thrust::reduce(ALL(z)));
# transform_reduce
return thrust::transform_reduce(ALL(x), Wave{a}, a, thrust::plus<double>());
# transform_then_reduce
Vector waves(n);
thrust::transform(ALL(x), y.begin(), waves.begin(), LAMBDA(double p, double q) { return sin(a * p) * q; });
return thrust::reduce(ALL(waves));
# inner_product
return thrust::inner_product(ALL(x), y.begin(), a) + thrust::inner_product(x.begin() + 1, x.end(), x.begin(), 0.0);
# inner_product_operators
return thrust::inner_product(ALL(x), y.begin(), 0.0, thrust::maximum<double>(), _1 - a * _2);
# min_max_element
auto ends = thrust::minmax_element(ALL(x));
return *ends.first * y[ends.second - x.begin()] + *thrust::max_element(ALL(y), Nearer());
# count_and_find
double found = *thrust::find_if(ALL(x), _1 > 0.99);
return found * thrust::count_if(ALL(y), Positive()) + thrust::count(ALL(k), 1) + thrust::all_of(ALL(x), _1 < 2.0);
# inclusive_sum
thrust::inclusive_scan(ALL(x), y.begin());
# exclusive_sum_in_place
thrust::exclusive_scan(x.begin() + 1, x.end(), x.begin() + 1, a);
# sums_over_many_tiles
Vector many(70 * n);
auto repeated = thrust::make_permutation_iterator(x.begin(), thrust::make_transform_iterator(Count(0), _1 % n));
thrust::copy_n(repeated, many.size(), many.begin());
thrust::exclusive_scan(ALL(many), many.begin(), a);
thrust::copy(many.end() - n, many.end(), y.begin());
return many[33 * n];
# scan_reversed
thrust::inclusive_scan(x.rbegin(), x.rend(), y.rbegin());
# scan_product_with_a_zero
thrust::transform(ALL(x), x.begin(), 1.0 + _1 / 50.0);
x[1500] = a - 0.75;
thrust::inclusive_scan(ALL(x), y.begin(), thrust::multiplies<double>());
# scan_maximum
thrust::exclusive_scan(ALL(x), x.begin(), -a, thrust::maximum<double>());
# scan_recurrence_of_tuples
auto steps = thrust::make_zip_iterator(x.begin(), y.begin());
thrust::inclusive_scan(steps, steps + n, steps, Then());
# scan_recurrence_of_structs
thrust::device_vector<Affine> steps(n);
thrust::transform(ALL(x), y.begin(), steps.begin(), LAMBDA(double p, double q) { return Affine{1 - p * p / 99, q}; });
thrust::exclusive_scan(ALL(steps), steps.begin(), Affine{1, a}, Then());
thrust::transform(ALL(steps), y.begin(), LAMBDA(Affine p) { return p.shift; });
# transform_inclusive_scan
thrust::transform_inclusive_scan(ALL(x), y.begin(), Wave{a}, SoftMax());
# transform_exclusive_scan
thrust::transform_exclusive_scan(ALL(x), x.begin(), Wave{a}, a, thrust::plus<double>());
# inclusive_scan_by_key
thrust::inclusive_scan_by_key(ALL(k), x.begin(), x.begin(), thrust::equal_to<int>(), SoftMax());
# exclusive_scan_by_key
thrust::exclusive_scan_by_key(ALL(k), x.begin(), y.begin(), a);
# reduce_by_key
Ints labels(n);
auto ends = thrust::reduce_by_key(ALL(k), x.begin(), labels.begin(), y.begin());
return (ends.second - y.begin()) * a + labels[7];
# reduce_by_key_in_order
auto steps = thrust::make_zip_iterator(x.begin(), y.begin());
Vector scales(n), shifts(n);
auto totals = thrust::make_zip_iterator(scales.begin(), shifts.begin());
thrust::reduce_by_key(ALL(k), steps, thrust::make_discard_iterator(), totals, thrust::equal_to<int>(), Then());
x = scales, y = shifts;
# reduce_rows
for (int width : {1, 1024, 2099}) {
    auto rows = thrust::make_transform_iterator(Count(0), _1 / width);
    thrust::reduce_by_key(rows, rows + n, x.begin(), thrust::make_discard_iterator(), y.begin() + width - 1);
}
# sort
thrust::sort(ALL(x));
# sort_falling_by_key
thrust::sort_by_key(ALL(x), y.begin(), thrust::greater<double>());
# stable_sort_by_integer_key
Ints keys = k;
auto both = thrust::make_zip_iterator(x.begin(), y.begin());
thrust::stable_sort_by_key(ALL(keys), both);
return thrust::is_sorted(ALL(keys)) + 2 * thrust::is_sorted(ALL(k));
# stable_sort_by_comparison
thrust::stable_sort_by_key(ALL(x), y.begin(), Nearer());
# sort_tuples
Ints keys = k;
auto both = thrust::make_zip_iterator(keys.begin(), x.begin());
thrust::sort(both, both + n);
# merge
Vector rising(n), other(n / 2);
thrust::transform(ALL(x), Count(0), rising.begin(), _1 / 4.0 + _2);
thrust::sequence(ALL(other), a - 0.25, 2.0);
thrust::merge(rising.begin(), rising.begin() + n / 2, ALL(other), y.begin());
# lower_bound
Vector knots(50);
Ints places(n);
thrust::sequence(ALL(knots), -1.01, 0.05);
thrust::lower_bound(ALL(knots), ALL(x), places.begin());
thrust::transform(ALL(x), thrust::make_permutation_iterator(y.begin(), places.begin()), x.begin(), _1 * _2);
return a * (thrust::upper_bound(ALL(knots), a) - knots.begin()) + thrust::binary_search(ALL(knots), 7.0);
# iterators_nested
auto waves = thrust::make_transform_iterator(thrust::make_permutation_iterator(x.rbegin(), k.begin()), Wave{a});
thrust::transform(waves, waves + n, thrust::make_constant_iterator(a), thrust::make_transform_output_iterator(y.begin(), Wave{2 * a}), _1 * _2);
# vector_grows_and_shrinks
Vector v(x.begin(), x.begin() + 5);
v.push_back(a), v.resize(9, a * a), v.resize(11);
v.insert(v.begin() + 2, y.begin(), y.begin() + 3);
v.erase(v.begin());
v.front() *= v[4];
thrust::copy(ALL(v), y.begin());
return v.size();
# raw_pointers_and_policies
double *p = thrust::raw_pointer_cast(x.data()), *q = thrust::raw_pointer_cast(&y[0]);
thrust::transform(thrust::cuda::par.on(0), p, p + n, q, Wave{a});
double few[3] = {a, 2, a * a};
thrust::inclusive_scan(thrust::host, few, few + 3, few, thrust::multiplies<double>());
return few[2] * thrust::reduce(thrust::device, q, q + n);
# serial_in_a_functor
double *p = x.data().get(), *q = y.data().get();
thrust::for_each(Count(0), Count(n / 7), LAMBDA(int row) {
    double* own = p + 7 * row;
    thrust::sort(thrust::seq, own, own + 7);
    q[row] = thrust::inner_product(thrust::seq, own, own + 3, own + 4, a);
});
"""
CASES = dict(part.split("\n", 1) for part in _CASES.split("\n# ")[1:])


def definition(body, name="f"):
    head = f"double {name}(Vector& d_x, Vector& d_y, const Ints& d_k, double a)"
    names = "Vector &x = d_x, &y = d_y; const Ints& k = d_k; int n = x.size();"
    return f"{head} {{ {names}\n{body}\nreturn 0;\n}}\n"


def arguments():
    """No two elements are within 1/4000 in size. The runs of `k` are short, and then long."""
    rng = np.random.default_rng(7)
    x, y = (
        (rng.permutation(LENGTH) + 0.3) / LENGTH * rng.choice([-1, 1], LENGTH) for _ in range(2)
    )
    starts = rng.random(LENGTH) < np.where(np.arange(LENGTH) < 600, 0.3, 0.001)
    return {"d_x": x, "d_y": y, "d_k": (np.cumsum(starts) % 5).astype(np.int32), "a": 0.75}


def summary(x, y, value):
    """Three numbers that change if any result does, or moves."""
    weights = np.random.default_rng(8).uniform(0.5, 1.5, LENGTH)
    return [float(weights @ x), float(weights @ y), float(value)]


def real_results(folder, options=("-arch=native",)):
    text = PRELUDE + "".join(definition(body, f"case_{name}") for name, body in CASES.items())
    text += f"""
    extern "C" double run(int which, double* px, double* py, int* pk, double a) {{
        Vector x(px, px + {LENGTH}), y(py, py + {LENGTH});
        decltype(&case_sort) cases[] = {{{", ".join(f"case_{name}" for name in CASES)}}};
        double value = cases[which](x, y, Ints(pk, pk + {LENGTH}), a);
        thrust::copy(ALL(x), px), thrust::copy(ALL(y), py);
        return value;
    }}"""
    source, library = Path(folder, "cases.cu"), Path(folder, "cases.so")
    source.write_text(text)
    command = ["nvcc", "--extended-lambda", "-w", "-shared", "-Xcompiler", "-fPIC", *options]
    subprocess.run([*command, source, "-o", library], check=True)
    run, results = ctypes.CDLL(str(library)).run, {}
    run.restype = ctypes.c_double
    for which, name in enumerate(CASES):
        x, y, k, a = arguments().values()
        results[name] = summary(x, y, run(which, x.ctypes, y.ctypes, k.ctypes, ctypes.c_double(a)))
    return results


def record(results):
    lines = (f"{json.dumps(name)}: {json.dumps(found)}" for name, found in results.items())
    RECORD.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        record(real_results(scratch))
