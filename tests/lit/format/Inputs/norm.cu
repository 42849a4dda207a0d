#include <thrust/reduce.h>

thrust::device_vector<float> scaled(thrust::device_vector<float> x) {
  thrust::device_vector<float> squares(x.size());
  thrust::transform(x.begin(), x.end(), squares.begin(), thrust::square<float>());
  x[0] = thrust::reduce(squares.begin(), squares.end());
  return x;
}
