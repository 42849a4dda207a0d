#include <thrust/device_vector.h>
#include <thrust/inner_product.h>
#include <thrust/iterator/counting_iterator.h>
#include <thrust/transform_reduce.h>

using Vector = thrust::device_vector<double>;

// The mean cross-entropy of a linear model, and a penalty on its weights.
double loss(const Vector& weights, double bias, const Vector& features, const Vector& labels) {
    const double *w = weights.data().get(), *x = features.data().get(), *y = labels.data().get();
    int width = weights.size(), rows = labels.size();
    auto of_row = [=] __host__ __device__(int row) {
        double z = thrust::inner_product(thrust::seq, w, w + width, x + row * width, bias);
        return log1p(exp(z)) - y[row] * z;
    };
    thrust::counting_iterator<int> first(0);
    double total =
        thrust::transform_reduce(first, first + rows, of_row, 0.0, thrust::plus<double>());
    return total / rows +
           1e-4 * thrust::inner_product(weights.begin(), weights.end(), weights.begin(), 0.0);
}
