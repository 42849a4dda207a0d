"""A GPU reads texture objects. Their texels are constants, and their coordinates need a rule."""

import numpy as np
import pytest
from support import Device, assert_close, has_gpu, kernel_of, marked_line, random, refusal

import adlir
from adlir.job import NO_CODE
from adlir.runtime.arrays import as_array
from adlir.runtime.work import Work

SOURCE = """
#include <adlir.h>
__device__ float sample(cudaTextureObject_t table, float at) {
    return tex2D<float>(table, at, 0.5f);
}
__device__ void slope(cudaTextureObject_t table, float at, float dresult, float& dat) {
    float left = floorf(at - 0.5f) + 0.5f;
    dat = dresult * (sample(table, left + 1) - sample(table, left));
}
ADLIR_VJP(sample, slope);

__global__ void weighted(const float* x, float* y, cudaTextureObject_t table, int n) {
    int i = threadIdx.x;
    y[i] = x[i] * x[i] * (i < n ? tex2D<float>(table, i + 0.5f, 0.5f) : 1);
}
__global__ void ruled(const float* x, float* y, cudaTextureObject_t table, int n) {
    y[threadIdx.x] = sample(table, x[threadIdx.x]);
}
__global__ void unruled(const float* x, float* y, cudaTextureObject_t table, int n) {
    y[0] = tex2DLayered<float4>(table, x[0], 0, 1).y + tex1Dfetch<uchar2>(table, n).y;  // here
}"""


def test_refusals():
    module, args = adlir.compile(SOURCE), (np.zeros(8, "f4"), np.zeros(8, "f4"), 0, 8)
    with refusal("cannot differentiate .*'tex2DLayered'", f"<source>:{marked_line(SOURCE)}"):
        adlir.vjp(module["unruled"]).ptx(1, 8, args)
    with refusal("'tex2D' runs only on a GPU"):
        module["weighted"](1, 8, args)
    assert "tex.2d.v4.f32.f32" in adlir.vjp(module["ruled"]).ptx(1, 8, args)


@pytest.mark.parametrize(
    ("value", "decides"),
    [
        ("x[tex1Dfetch<int>(table, i)]", True),
        ("x[tex1Dfetch<float>(table, i) > 0]", True),
        ("x[i * i] * tex1Dfetch<float>(table, i)", False),
    ],
)
def test_a_pattern_that_texels_decide_is_marked(value, decides):
    f = kernel_of("const float* x, float* y, cudaTextureObject_t table", f"y[i] = {value};")
    problem = adlir.jacobian(f)._bind(1, 2, (np.zeros(2, "f4"), np.zeros(2, "f4"), 0), 0)
    work = Work(problem.call.geometry, {**problem.call.values, "trace log": as_array(np.zeros(8))})
    program = f._entry.program(problem.job("trace", NO_CODE), work, problem.runner)
    assert ("texels" in program.data["findings"]["trace"]) == decides
    assert bool(f._entry.first_decision()) == decides


@pytest.mark.skipif(not has_gpu(), reason="no GPU")
def test_gradients():
    from cupy.cuda import runtime, texture

    texels = random((1, 16), dtype=np.float32)
    channels = texture.ChannelFormatDescriptor(32, 0, 0, 0, runtime.cudaChannelFormatKindFloat)
    (array := texture.CUDAarray(channels, 16, 1)).copy_from(texels)
    table = texture.TextureObject(
        texture.ResourceDescriptor(runtime.cudaResourceTypeArray, cuArr=array),
        texture.TextureDescriptor(
            (runtime.cudaAddressModeClamp,) * 2,
            runtime.cudaFilterModeLinear,
            runtime.cudaReadModeElementType,
        ),
    )
    module, x, ones = adlir.compile(SOURCE), random(16, 1, 15, np.float32), np.ones(16, "f4")

    def gradient(name, handle, n):
        args = {"x": x, "y": 0 * x, "table": handle, "n": n}
        return Device("gpu").gradient(module[name], 1, 16, args, "x", {"y": ones})["x"]

    assert_close(gradient("weighted", table, 16), 2 * x * texels[0])
    assert_close(gradient("weighted", 0, 0), 2 * x)
    assert_close(gradient("ruled", table.ptr, 16), np.diff(texels[0])[(x - 0.5).astype(int)])
