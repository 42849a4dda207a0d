// Heat in a rod whose conductivity depends on its temperature.
#include <utility>
#include <vector>

// params is (conductivity, its rise with temperature, cooling).
__global__ void step(const double* u, double* next, const double* params, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    double left = u[max(i - 1, 0)], right = u[min(i + 1, n - 1)];
    auto flux = [&](double other) {
        return (params[0] + params[1] * 0.5 * (other + u[i])) * (other - u[i]);
    };
    next[i] = u[i] + 0.1 * (flux(left) + flux(right) - params[2] * u[i]);
}

void simulate(const double* params, double* u, int n, int steps) {
    double *d_params, *d_now, *d_next;
    cudaMalloc(&d_params, 3 * sizeof(double));
    cudaMalloc(&d_now, n * sizeof(double));
    cudaMalloc(&d_next, n * sizeof(double));
    cudaMemcpy(d_params, params, 3 * sizeof(double), cudaMemcpyHostToDevice);
    cudaMemcpy(d_now, u, n * sizeof(double), cudaMemcpyHostToDevice);
    for (int s = 0; s < steps; ++s) {
        step<<<(n + 63) / 64, 64>>>(d_now, d_next, d_params, n);
        std::swap(d_now, d_next);
    }
    cudaMemcpy(u, d_now, n * sizeof(double), cudaMemcpyDeviceToHost);
    cudaFree(d_params);
    cudaFree(d_now);
    cudaFree(d_next);
}

double misfit(const double* params, const double* start, const double* observed, int n, int steps) {
    std::vector<double> u(start, start + n);
    simulate(params, u.data(), n, steps);
    double sum = 0;
    for (int i = 0; i < n; ++i) sum += (u[i] - observed[i]) * (u[i] - observed[i]);
    return sum;
}
