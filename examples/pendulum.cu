// One damped pendulum a thread. A state is (angle, velocity); params is (damping, gravity).
__global__ void swing(const double2* start, const double* params, double2* end, int steps, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    const double dt = 0.01;
    double2 s = start[i];
    for (int step = 0; step < steps; ++step) {
        s.y -= dt * (params[0] * s.y + params[1] * sin(s.x));
        s.x += dt * s.y;
    }
    end[i] = s;
}
