// Five Thrust programs. nvcc and adlir both compile this file as it is.
#include <thrust/device_vector.h>
#include <thrust/functional.h>
#include <thrust/iterator/counting_iterator.h>
#include <thrust/iterator/discard_iterator.h>
#include <thrust/iterator/transform_iterator.h>
#include <thrust/reduce.h>
#include <thrust/scan.h>
#include <thrust/sort.h>
#include <thrust/transform.h>
#include <thrust/transform_reduce.h>

using Vector = thrust::device_vector<float>;
using Counter = thrust::counting_iterator<int>;

struct Square {
    __host__ __device__ float operator()(float v) const { return v * v; }
};

extern "C" float l2_norm(const Vector& x) {
    return sqrtf(
        thrust::transform_reduce(x.begin(), x.end(), Square(), 0.0f, thrust::plus<float>()));
}

struct Model {
    const float *w, *features, *labels;
    float bias;
    int width;
    __host__ __device__ float logit(int row) const {
        float z = bias;
        for (int j = 0; j < width; ++j) z += w[j] * features[row * width + j];
        return z;
    }
    __host__ __device__ float operator()(int row) const {
        float z = logit(row);
        return log1pf(expf(z)) - labels[row] * z;
    }
};

Model model_of(const Vector& w, float bias, const Vector& features, const Vector& labels) {
    return {w.data().get(), features.data().get(), labels.data().get(), bias, (int)w.size()};
}

extern "C" float logistic(const Vector& w, float bias, const Vector& features,
                          const Vector& labels) {
    int rows = labels.size();
    Model model = model_of(w, bias, features, labels);
    return thrust::transform_reduce(Counter(0), Counter(rows), model, 0.0f, thrust::plus<float>()) /
           rows;
}

struct Quotient {
    int divisor;
    __host__ __device__ int operator()(int i) const { return i / divisor; }
};

struct Term {
    const float *weights, *x;
    int columns;
    __host__ __device__ float operator()(int i) const { return weights[i] * x[i % columns]; }
};

struct Activation {
    __host__ __device__ float operator()(float z, float b) const { return tanhf(z + b); }
};

// Sums the rows of a matrix whose element i is term(i).
template <class F> void sum_rows(F term, int rows, int columns, Vector& sums) {
    auto row = thrust::make_transform_iterator(Counter(0), Quotient{columns});
    thrust::reduce_by_key(row, row + rows * columns,
                          thrust::make_transform_iterator(Counter(0), term),
                          thrust::make_discard_iterator(), sums.begin());
}

extern "C" void dense(const Vector& weights, const Vector& bias, const Vector& x, Vector& y) {
    int columns = x.size();
    sum_rows(Term{weights.data().get(), x.data().get(), columns}, y.size(), columns, y);
    thrust::transform(y.begin(), y.end(), bias.begin(), y.begin(), Activation());
}

extern "C" void scan(const Vector& x, Vector& y) {
    thrust::inclusive_scan(x.begin(), x.end(), y.begin());
}

extern "C" void sort_by_key(Vector& keys, Vector& values) {
    thrust::sort_by_key(keys.begin(), keys.end(), values.begin());
}
