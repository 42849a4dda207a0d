"""Pointers that are null, untyped or cast; unions and bit-fields."""

import numpy as np
import pytest
from support import assert_close, kernel_of, random, refusal

import adlir

X, SEED = random(8, dtype="f4"), random(8, dtype="f4", seed=1)


def test_the_unused_side_of_a_null_test_costs_nothing(device):
    f = kernel_of(
        "Source given, float* scratch, const float* x, float* out",
        """const float* p = given.ready ? given.ready + 1 : nullptr;
        if (p == nullptr) { scratch[i] = x[i] * x[i]; p = scratch; }
        out[i] = 3 * p[i];""",
        "struct Source { const float* ready; };",
    )
    wrt = ("given.ready", "x")
    for ready in (None, random(9, dtype="f4")):
        args = {"given": {"ready": ready}, "scratch": 0 * X, "x": X, "out": 0 * X}
        grads = device.gradient(f, 1, 8, args, wrt, {"out": SEED})
        assert_close(grads["x"], 6 * X * SEED * (ready is None))
        if ready is not None:
            assert_close(grads["given.ready"], [0, *3 * SEED])
        assert "atom." not in adlir.vjp(f, wrt, "out").ptx(1, 8, tuple(args.values()))


def test_an_untyped_pointer_holds_what_it_is_cast_to(device):
    f = kernel_of(
        "const void* x, const char* pitched, unsigned char* out, char* work",
        """int* order = (int*)work;
        float* kept = (float*)(order + 2);
        order[i] = i;
        kept[i] = *(const float*)(pitched + 8 * i);
        float4 v = ((const float4*)x)[order[i]];
        ((float*)out)[i] = v.y * v.w * kept[i];""",
    )
    assert (adlir.vjp(f).wrt, adlir.vjp(f).of) == (("x", "pitched"), ("out",))
    args = {"x": X, "pitched": SEED, "out": np.zeros(2, "f4"), "work": np.zeros(16, "u1")}
    grads = device.gradient(f, 1, 2, args, ("x", "pitched"), {"out": np.ones(2, "f4")})
    assert_close(grads["x"][1::2], X[[3, 1, 7, 5]] * SEED[[0, 0, 2, 2]])
    assert_close(grads["pitched"][:4:2], X[1::4] * X[3::4])
    for name, wrong in (("x", X.astype("f8")), ("out", np.zeros(8, "u1"))):
        with refusal(f"'{name}' holds {wrong.dtype}, and the kernel uses it as float32"):
            device.gradient(f, 1, 2, args | {name: wrong}, "x", {"out": np.ones(2, "f4")})


def test_a_pointer_to_floats_of_two_types_has_a_gradient_in_the_first_alone(cpu):
    f = kernel_of("void* x, float* out, int wide", "out[i] = wide ? *(double*)x : *(float*)x;")
    args = {"x": X.view("f8"), "out": 0 * X, "wide": 1}
    assert_close(cpu.gradient(f, 1, 1, args, "x", {"out": SEED})["x"], [SEED[0], 0, 0, 0])
    for wide, disable in ((0, None), (1, "fold-arguments")):
        with refusal("'x': it is accessed as two types"):
            cpu.gradient(f, 1, 1, args | {"wide": wide}, "x", {"out": SEED}, disable=disable)


def test_a_double_may_be_shuffled_as_two_words(device):
    body = """union { double real; int words[2]; } u = {x[i] * x[i]};
    u.words[0] = __shfl_xor_sync(15, u.words[0], 1);
    u.words[1] = __shfl_xor_sync(15, u.words[1], 1);
    int high = __shfl_sync(15, __double2hiint(u.real), (t + 1) %% 4);
    out[i] = __hiloint2double(high, __shfl_sync(15, __double2loint(u.real), (t + %d) %% 4));"""
    x, seed = random(4), random(4, seed=1)
    call = (1, 4, {"x": x, "out": 0 * x}, "x", {"out": seed})
    grads = device.gradient(kernel_of("const double* x, double* out", body % 1), *call)
    assert_close(grads["x"], 2 * x * seed[[0, 3, 2, 1]])
    with refusal("an integer's bits"):
        device.gradient(kernel_of("const double* x, double* out", body % 2), *call)


@pytest.fixture(scope="module")
def tagged():
    return kernel_of(
        "Tagged one, const Word* words, float* out",
        """__shared__ union { float real[8]; int whole[8]; } stage;
        stage.whole[t] = 7 - t;
        int other = stage.whole[t];
        __syncthreads();
        Word word = words[i];
        stage.real[t] = word.real * one.shift;
        __syncthreads();
        out[i] = stage.real[other] * (one.is_real ? one.value.real : one.value.whole % 10);""",
        """union Word { float real; int whole; };
        struct Tagged { unsigned is_real : 1; int shift : 5; Word value; };""",
    )


def test_unions_and_bit_fields(device, tagged):
    for value, factor in (({"real": 1.5}, 1.5), ({"whole": 0x7F800003}, 0x7F800003 % 10)):
        one = {"is_real": "real" in value, "shift": -3, "value": value}
        args = {"one": one, "words": X, "out": 0 * X}
        grads = device.gradient(tagged, 1, 8, args, ("one", "words"), {"out": SEED})
        assert_close(grads["words"], -3 * factor * SEED[::-1])
        assert_close(grads["one"]["value.real"], -3 * SEED[::-1] @ X * ("real" in value))


def test_unions_and_bit_fields_are_checked(tagged):
    one = {"is_real": 1, "shift": 1, "value": {"real": 1.0}}
    for change, cause in (
        ({"shift": 16}, "'one.shift' is out of range for 5 bits"),
        ({"value": {}}, "lacks 'one.value.real'"),
        ({"value": {"real": 1.0, "whole": 1}}, "shares a union"),
    ):
        with refusal(cause):
            tagged(1, 8, (one | change, X, 0 * X))
    with refusal("'words' holds int32, and the kernel uses it as float32"):
        adlir.vjp(tagged, "words")(1, 8, (one, X.view("i4"), 0 * X), seeds={"out": SEED})


def test_a_constant_keeps_its_bits_where_they_are_a_nan(device):
    f = kernel_of(
        "float* out, __half* narrow",
        """out[0] = __int_as_float(-1), out[1] = __int_as_float(0x7f800001);
        out[2] = marks[int(out[2])];
        asm("mov.f32 %0, 0fFFFFFFFC;" : "=f"(out[3]));
        out[4] = NAN, out[5] = marks[i], *narrow = __ushort_as_half(0xffff);""",
        """#include <cuda_fp16.h>
        __device__ const float marks[2] = {__builtin_bit_cast(float, -5000000)};""",
    )
    after = device.forward(f, 1, 1, {"out": np.zeros(6, "f4"), "narrow": np.zeros(1, "f2")})
    assert after["out"].view("i4").tolist() == [-1, 0x7F800001, -5000000, -4, 0x7FC00000, -5000000]
    assert after["narrow"].view("i2") == -1


def test_a_copy_from_bytes_is_not_taken_to_be_aligned(device):
    f = kernel_of(
        "const char* bytes, const float* x, float* out, int at",
        """float a[2], b[2]; unsigned word;
        memcpy(a, bytes + at, 8), memcpy(&word, bytes + at + 8, 4), memcpy(b, x, 8);
        out[i] = a[i] * __uint_as_float(word) * b[i];""",
    )
    data = np.frombuffer(b"." + SEED.tobytes(), "i1")
    args = {"bytes": data, "x": X, "out": 0 * X, "at": 1}
    grads = device.gradient(f, 1, 2, args, "x", {"out": np.ones(8, "f4")})
    assert_close(grads["x"][:2], SEED[:2] * SEED[2])
    ptx = adlir.vjp(f, "x", "out").ptx(1, 2, tuple(args.values()))
    assert ptx.count("ld.global.nc.b8") == 12


def test_a_gpu_does_not_add_to_a_member_of_a_packed_struct():
    before = "struct __attribute__((packed)) Item { char tag; float value; };"
    f = kernel_of("const Item* items, float* out", "out[i] = items[items[i].tag].value;", before)
    with refusal("a packed struct"):
        adlir.vjp(f).ptx(1, 8, (np.zeros(8, "i1,f4"), 0 * X))


def test_a_distance_in_an_address_does_not_choose_the_array(device):
    body = """size_t from = (size_t)x + 4, distance = (size_t)(out + i) - (size_t)out;
    out[i] = *(float*)(distance + from);"""
    f, args = kernel_of("const float* x, float* out", body), {"x": X, "out": 0 * X}
    assert_close(device.gradient(f, 1, 7, args, "x", {"out": SEED})["x"], [0, *SEED[:7]])


def test_a_buffer_is_aligned_by_arithmetic_on_its_address(device):
    body = """__shared__ char bytes[256];
    float* first = (float*)(((size_t)bytes + 15) & ~(size_t)15);
    size_t at = (size_t)(x + t), beyond = at - (at & ~(size_t)3);
    first[t] = *(const float*)(at - beyond);
    __syncthreads();
    out[t] = first[7 - t];"""
    f, args = kernel_of("const float* x, float* out", body), {"x": X, "out": 0 * X}
    assert_close(device.gradient(f, 1, 8, args, "x", {"out": SEED})["x"], SEED[::-1])


def test_a_guard_against_overlap_holds_for_a_copy_too(device):
    body = "if (x < y + 8 && y < x + 8) return; for (int k = 0; k < n; k++) y[i] *= x[i];"
    f, args = kernel_of("const float* x, float* y, int n", body), {"x": X, "y": 1 + 0 * X, "n": 2}
    assert_close(device.gradient(f, 1, 8, args, "x", {"y": SEED})["x"], 2 * X * SEED)


def test_the_distance_to_an_array_that_is_copied_has_no_derivative():
    f = kernel_of("float* x, const float* end", "for (float* p = x; p < end; p++) *x *= *p;")
    x = np.full(8, 3, "f4")
    f(1, 1, (x[:4], x[4:]))
    assert x[0] == 3**5
    with refusal("the distance from 'x' to 'end'"):
        adlir.jvp(f, "x", "x")(1, 1, (x[:4], x[4:]), tangents={"x": X[:4]})


def test_a_union_does_not_take_another_byte_order(tagged):
    one = {"is_real": 1, "shift": 1, "value": {"real": 1.0}}
    with refusal("'words' holds"):
        tagged(1, 8, (one, np.zeros(8, [("real", ">f4")]), 0 * X))


def test_a_vector_of_clangs_is_no_parameter():
    with refusal("clang's vector types"):
        kernel_of("Four v", "", "typedef float Four __attribute__((ext_vector_type(4)));")
