// What an exported gradient begins with. A part is left out unless the code has one of its words.
// THIS_FILE becomes a name of its own, so that a program may have several such files.

#include <cuda_runtime.h>
// For __half
#include <cuda_fp16.h>
// For bfloat16
#include <cuda_bf16.h>
// For all

#include <algorithm>
#include <atomic>
#include <cmath>
#include <cstdio>
#include <cstring>
#include <map>
#include <mutex>
#include <vector>

namespace THIS_FILE::adlir {

using uint64 = unsigned long long;

// For adlir::dynamic_shared
extern __shared__ __align__(16) char dynamic_shared[];

// For adlir::at(
template <class T> __device__ T* at(T* pointer, long long bytes) { return (T*)((char*)pointer + bytes); }

// For aligned<
// An element whose alignment lets nvcc join it with the next ones. The form for an array that is
// never written keeps its loads in the read-only cache.
template <int N, class T> __device__ T& aligned(T* place) { return *(T*)__builtin_assume_aligned(place, N); }
template <int N, class T> __device__ T aligned(const T* place) {
    struct alignas(N) Element { T value; };
    return ((const Element*)place)->value;
}

// For adlir::load< adlir::store<
template <class T, int N = sizeof(T)> __device__ T load(const void* place) {
    T value;
    memcpy(&value, __builtin_assume_aligned(place, N), sizeof(T));
    return value;
}
template <class T, int N = sizeof(T)> __device__ void store(void* place, T value) {
    memcpy(__builtin_assume_aligned(place, N), &value, sizeof(T));
}

// For bit_cast<
template <class T, class From> __device__ T bit_cast(From value) {
    T found;
    memcpy(&found, &value, sizeof(T));
    return found;
}

// For adlir::divide
// Good to two ulps, at a third of the cost.
__device__ float divide(float a, float b) {
    asm("div.full.f32 %0, %1, %2;" : "=f"(a) : "f"(a), "f"(b));
    return a;
}

// For adlir::fast_exp2
__device__ float fast_exp2(float x) {
    asm("ex2.approx.f32 %0, %1;" : "=f"(x) : "f"(x));
    return x;
}

// For adlir::fast_sqrt
__device__ float fast_sqrt(float x) {
    asm("sqrt.approx.f32 %0, %1;" : "=f"(x) : "f"(x));
    return x;
}

// For adlir::fast_tanh
__device__ float fast_tanh(float x) {
    asm("tanh.approx.f32 %0, %1;" : "=f"(x) : "f"(x));
    return x;
}

// For adlir::minimumf adlir::maximumf
template <class T> __device__ T minimumf(T a, T b) { return a != a || b != b ? a + b : fmin(a, b); }
template <class T> __device__ T maximumf(T a, T b) { return a != a || b != b ? a + b : fmax(a, b); }

// For adlir::add_vector
template <class... F> __device__ void add_vector(float* place, F... terms) {
#if __CUDA_ARCH__ >= 900
    if constexpr (sizeof...(F) == 4) atomicAdd((float4*)place, make_float4(terms...));
    else atomicAdd((float2*)place, make_float2(terms...));
#else
    (atomicAdd(place++, terms), ...);
#endif
}

// For atomic_xchg atomic_min atomic_max
template <class T, class F> __device__ T atomic_update(T* place, F update) {
    using Bits = std::conditional_t<sizeof(T) == 8, uint64, std::conditional_t<sizeof(T) == 4, unsigned, unsigned short>>;
    Bits seen = *(volatile Bits*)place, old;
    do seen = atomicCAS((Bits*)place, old = seen, bit_cast<Bits>(update(bit_cast<T>(seen))));
    while (seen != old);
    return bit_cast<T>(old);
}
template <class T> __device__ T atomic_min(T* place, T x) { return atomic_update(place, [=](T y) { return fmin(x, y); }); }
template <class T> __device__ T atomic_max(T* place, T x) { return atomic_update(place, [=](T y) { return fmax(x, y); }); }
template <class T> __device__ T atomic_xchg(T* place, T x) {
    if constexpr (sizeof(T) == 8) return bit_cast<T>(atomicExch((uint64*)place, bit_cast<uint64>(x)));
    else return atomic_update(place, [=](T) { return x; });
}

// For _anywhere(
// The hardware has no atomics on a thread's own memory.
template <class T> __device__ void add_anywhere(T* place, T term) {
    if (__isLocal(place)) *place += term;
    else atomicAdd(place, term);
}
template <class T> __device__ T xchg_anywhere(T* place, T value) {
    if (!__isLocal(place)) return atomic_xchg(place, value);
    T old = *place;
    *place = value;
    return old;
}

// For all
// An integer of the launcher's tests. If a product grows too large for it, the call is refused.
thread_local bool has_overflowed;
struct Int {
    __int128 n;
    Int(__int128 value) : n(value) {}
};
inline Int operator+(Int a, Int b) { return a.n + b.n; }
inline Int operator-(Int a, Int b) { return a.n - b.n; }
inline Int operator-(Int a) { return -a.n; }
inline Int operator*(Int a, Int b) {
    if (std::fabs((double)a.n * (double)b.n) < 1e36) return a.n * b.n;
    has_overflowed = true;
    return 0;
}
inline bool operator<(Int a, Int b) { return a.n < b.n; }
inline bool operator>(Int a, Int b) { return a.n > b.n; }
inline bool operator<=(Int a, Int b) { return a.n <= b.n; }
inline bool operator>=(Int a, Int b) { return a.n >= b.n; }
inline bool operator==(Int a, Int b) { return a.n == b.n; }
inline bool operator!=(Int a, Int b) { return a.n != b.n; }

// For least(
inline Int least(std::initializer_list<Int> all) { return std::min(all); }
// For greatest(
inline Int greatest(std::initializer_list<Int> all) { return std::max(all); }
// For floor_div(
inline Int floor_div(Int a, Int b) { return b.n ? a.n / b.n - (a.n % b.n && (a < 0) != (b < 0)) : 0; }
// For ceil_div(
inline Int ceil_div(Int a, Int b) { return -floor_div(-a, b); }
// For power(
inline Int power(Int k) { return (__int128)1 << (k < 0 ? 0 : k > 64 ? 64 : k.n); }
// For is_power(
inline bool is_power(Int a) { return a > 0 && !(a.n & (a.n - 1)); }
// For apart(
// Whether no two spans, each from its start to its end, overlap.
inline bool apart(std::initializer_list<std::pair<Int, Int>> given) {
    std::vector<std::pair<Int, Int>> spans(given);
    std::sort(spans.begin(), spans.end());
    for (size_t k = 1; k < spans.size(); k++)
        if (spans[k - 1].second > spans[k].first) return false;
    return true;
}
// For distinct( dense(

// It stands for 0, step, ..., (count - 1) * step, and a list for all sums of one number from each.
struct Digit { Int step, count; };
using Digits = std::initializer_list<Digit>;
inline bool is_empty(Digits digits) {
    return std::any_of(digits.begin(), digits.end(), [](Digit d) { return d.count <= 0; });
}
inline std::vector<Digit> ascending(Digits digits) {
    std::vector<Digit> found;
    for (Digit d : digits)
        if (d.count > 1) found.push_back({d.step < 0 ? -d.step : d.step, d.count});
    std::sort(found.begin(), found.end(), [](Digit a, Digit b) { return a.step < b.step; });
    return found;
}
// For dense(
// Whether the sums leave out no integer between the least and the greatest.
inline bool dense(Digits digits) {
    Int reach = 0;
    for (Digit d : ascending(digits)) {
        if (d.step > reach + 1) return false;
        reach = reach + d.step * (d.count - 1);
    }
    return !is_empty(digits);
}
// For distinct(
inline bool is_difference(Int gap, const std::vector<Digit>& digits, size_t count) {
    if (!count) return gap == 0;
    Digit d = digits[count - 1];
    for (Int k : {floor_div(gap, d.step), floor_div(gap, d.step) + 1})
        if (-d.count < k && k < d.count && is_difference(gap - k * d.step, digits, count - 1)) return true;
    return false;
}
// Whether no two choices of a start and of the digits' values give the same sum.
inline bool distinct(std::initializer_list<Int> starts, Digits digits) {
    if (is_empty(digits)) return true;
    std::vector<Digit> ordered = ascending(digits);
    Int reach = 0;
    for (Digit d : ordered) {
        if (d.step <= reach) return false;
        reach = reach + d.step * (d.count - 1);
    }
    for (const Int& a : starts)
        for (const Int& b : starts)
            if (&a < &b && is_difference(a - b, ordered, ordered.size())) return false;
    return true;
}
// For all

struct Array {
    const char* name;
    const void* start;
    size_t bytes, alignment;
    enum { input, output, seed, gradient } role;
};
struct Extents { Int x, y, z; };

// One call of the launcher. After an error it does no more.
struct Call {
    cudaError_t status = cudaSuccess;
    // How many threads the device runs at once, and the bytes that tapes may take.
    Int threads = 0, memory = 0;

    Call(cudaStream_t stream, const char** why) : stream(stream), why(why) {
        struct Device { cudaMemPool_t pool; long long threads; size_t memory; };
        static std::map<int, Device> devices;
        static std::mutex mutex;
        std::lock_guard<std::mutex> lock(mutex);
        has_overflowed = false;
        int number = 0;
        if (!note(cudaGetDevice(&number))) return;
        if (!devices.count(number)) {
            cudaDeviceProp p;
            cudaMemPoolProps place = {};
            place.allocType = cudaMemAllocationTypePinned;
            place.location.type = cudaMemLocationTypeDevice;
            place.location.id = number;
            uint64 kept = 1 << 28;  // bytes of temporaries, for the next call
            if (!note(cudaGetDeviceProperties(&p, number)) || !note(cudaMemPoolCreate(&pool, &place))) return;
            note(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &kept));
            devices[number] = {pool, p.multiProcessorCount * p.maxThreadsPerMultiProcessor, p.totalGlobalMem / 8};
        }
        pool = devices[number].pool, threads = devices[number].threads, memory = devices[number].memory;
    }

    bool refuse(const char* cause, const char* name = "", const char* other = "") {
        thread_local char text[1024];
        if (status != cudaSuccess) return true;
        status = cudaErrorInvalidValue;
        snprintf(text, sizeof text, "%s%s%s", name, cause, other);
        if (why) *why = text;
        return true;
    }

    void check(dim3 grid, std::initializer_list<Array> arrays) {
        if (!grid.x || !grid.y || !grid.z || grid.x >> 31 || (grid.y | grid.z) >> 16) refuse("the grid is out of range");
        for (const Array& a : arrays) {
            size_t start = (size_t)a.start;
            if (a.bytes && !start) refuse(" is null, and has a size", a.name);
            if (a.bytes && start % a.alignment) refuse(" is not aligned", a.name);
            for (const Array& b : arrays) {
                bool matters = a.role == Array::gradient || (a.role == Array::output && b.role != Array::seed);
                size_t end = std::min(start + a.bytes, (size_t)b.start + b.bytes);
                if (&a != &b && matters && std::max(start, (size_t)b.start) < end) refuse(" overlaps ", a.name, b.name);
            }
        }
    }

    // True at first, and again if a kernel has asked for a longer tape.
    bool must_run() {
        bool again = is_first;
        for (auto [place, guess] : reports) {
            long long needed = 0;
            if (is_well() && note(cudaMemcpyAsync(&needed, place, 8, cudaMemcpyDeviceToHost, stream)))
                note(cudaStreamSynchronize(stream));
            if (needed) again = true, *guess = std::max(guess->load(), needed + needed / 4);
        }
        for (void* temporary : temporaries) note(cudaFreeAsync(temporary, stream));
        is_first = false, reports.clear(), temporaries.clear();
        return is_well() && again;
    }

    Int guess(const std::atomic<long long>& known) { return std::max(known.load(), 4ll); }
    void* report(std::atomic<long long>& guess) {
        void* place = allocate(8);
        zero(place, 8);
        reports.push_back({place, &guess});
        return place;
    }

    void* allocate(Int bytes) {
        void* start = nullptr;
        if (bytes.n >> 62) note(cudaErrorMemoryAllocation);
        if (bytes > 0 && is_well() && note(cudaMallocFromPoolAsync(&start, bytes.n, pool, stream))) temporaries.push_back(start);
        return start;
    }
    void zero(void* start, Int bytes) {
        if (bytes > 0 && is_well()) note(cudaMemsetAsync(start, 0, bytes.n, stream));
    }
    void copy(void* start, const void* source, Int bytes) {
        if (bytes > 0 && is_well()) note(cudaMemcpyAsync(start, source, bytes.n, cudaMemcpyDeviceToDevice, stream));
    }

    template <class... P, class... A> void launch(void (*kernel)(P...), Extents grid, Extents block, Int shared, A... arguments) {
        if (shared > 0 && is_well()) {
            cudaFuncAttributes known;
            if (note(cudaFuncGetAttributes(&known, kernel)) && shared > known.maxDynamicSharedSizeBytes)
                note(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, shared.n));
        }
        if (is_well()) start<P...>((const void*)kernel, plain(grid), plain(block), shared.n, (P)plain(arguments)...);
    }

private:
    cudaStream_t stream;
    const char** why;
    cudaMemPool_t pool = nullptr;
    bool is_first = true;
    std::vector<void*> temporaries;
    std::vector<std::pair<void*, std::atomic<long long>*>> reports;

    bool note(cudaError_t error) {
        if (error != cudaSuccess && status == cudaSuccess) {
            status = error;
            if (why) *why = cudaGetErrorString(error);
        }
        return error == cudaSuccess;
    }
    bool is_well() {
        if (has_overflowed) refuse("the sizes are too large");
        return status == cudaSuccess;
    }
    template <class T> static T plain(T value) { return value; }
    static long long plain(Int value) { return value.n; }
    static dim3 plain(Extents e) { return dim3(e.x.n, e.y.n, e.z.n); }
    template <class... P> void start(const void* kernel, dim3 grid, dim3 block, size_t shared, P... arguments) {
        void* places[] = {(void*)&arguments..., nullptr};
        note(cudaLaunchKernel(kernel, grid, block, places, shared, stream));
    }
};
