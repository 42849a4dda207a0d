// The gradients of programs.cu, written by hand with Thrust calls, for nvcc.
//
// Each takes the program's arguments, the seeds, the gradients and then its workspace. All of these
// are allocated beforehand, and nothing is computed that the gradient does not need.
#include <thrust/iterator/zip_iterator.h>
#include <thrust/scatter.h>
#include <thrust/sequence.h>

#include "programs.cu"

using namespace thrust::placeholders;

extern "C" {

Vector* new_vector(size_t n) { return new Vector(n); }
void delete_vector(Vector* v) { delete v; }
float* data_of(Vector* v) { return v->data().get(); }

void l2_norm_gradient(const Vector& x, Vector& dx) {
    thrust::transform(x.begin(), x.end(), dx.begin(), _1 * (1 / l2_norm(x)));
}

struct Residual {
    Model model;
    float scale;
    __host__ __device__ float operator()(int row) const {
        return (1 / (1 + expf(-model.logit(row))) - model.labels[row]) * scale;
    }
};

// Element i of the transpose of a matrix whose rows are scaled.
struct Transposed {
    const float *matrix, *scales;
    int rows, columns;
    __host__ __device__ float operator()(int i) const {
        int row = i % rows;
        return matrix[row * columns + i / rows] * scales[row];
    }
};

void logistic_gradient(const Vector& w, float bias, const Vector& features, const Vector& labels,
                       Vector& dw, Vector& dbias, Vector& residuals) {
    int rows = labels.size(), width = w.size();
    Residual residual{model_of(w, bias, features, labels), 1.0f / rows};
    thrust::transform(Counter(0), Counter(rows), residuals.begin(), residual);
    sum_rows(Transposed{features.data().get(), residuals.data().get(), rows, width}, width, rows,
             dw);
    dbias[0] = thrust::reduce(residuals.begin(), residuals.end());
}

struct Outer {
    const float *left, *right;
    int columns;
    __host__ __device__ float operator()(int i) const {
        return left[i / columns] * right[i % columns];
    }
};

void dense_gradient(const Vector& weights, const Vector& bias, const Vector& x, const Vector&,
                    const Vector& dy, Vector& dweights, Vector& dbias, Vector& dx) {
    int rows = bias.size(), columns = x.size();
    dense(weights, bias, x, dbias);
    thrust::transform(dbias.begin(), dbias.end(), dy.begin(), dbias.begin(), (1.0f - _1 * _1) * _2);
    const float* dz = dbias.data().get();
    thrust::transform(Counter(0), Counter(rows * columns), dweights.begin(),
                      Outer{dz, x.data().get(), columns});
    sum_rows(Transposed{weights.data().get(), dz, rows, columns}, columns, rows, dx);
}

void scan_gradient(const Vector&, const Vector&, const Vector& dy, Vector& dx) {
    thrust::inclusive_scan(dy.rbegin(), dy.rend(), dx.rbegin());
}

void sort_by_key_gradient(const Vector& keys, const Vector&, const Vector& key_seeds,
                          const Vector& value_seeds, Vector& dkeys, Vector& dvalues, Vector& room) {
    auto order = thrust::device_pointer_cast((int*)room.data().get());
    thrust::sequence(order, order + keys.size());
    dkeys = keys;
    thrust::sort_by_key(dkeys.begin(), dkeys.end(), order);
    thrust::scatter(key_seeds.begin(), key_seeds.end(), order, dkeys.begin());
    thrust::scatter(value_seeds.begin(), value_seeds.end(), order, dvalues.begin());
}

}  // extern "C"
