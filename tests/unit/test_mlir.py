"""Kernels written in upstream MLIR differentiate and run."""

import numpy as np
import pytest
from support import (
    assert_close,
    assert_matches_differences,
    assert_squares,
    kernel,
    marked_line,
    random,
    refusal,
)

import adlir

CUSTOM = """
module attributes {gpu.container_module} {
  gpu.module @kernels {
    gpu.func @k(%x: memref<?xf64>, %out: memref<?xf64>, %n: index) kernel {
      %t = gpu.thread_id x
      %b = gpu.block_id x
      %size = gpu.block_dim x
      %start = arith.muli %b, %size : index
      %i = arith.addi %start, %t : index
      %inside = arith.cmpi ult, %i, %n : index
      scf.if %inside {
        %v = memref.load %x[%i] : memref<?xf64>
        %square = arith.mulf %v, %v : f64
        memref.store %square, %out[%i] : memref<?xf64>
      }
      gpu.return
    }
  }
}"""
GENERIC = """
"builtin.module"() ({
  "gpu.module"() <{sym_name = "kernels"}> ({
    "gpu.func"() <{function_type = (memref<?xf64>, memref<?xf64>, index) -> ()}> ({
    ^bb0(%x: memref<?xf64>, %out: memref<?xf64>, %n: index):
      %i = "gpu.global_id"() <{dimension = #gpu<dim x>}> : () -> index
      %inside = "arith.cmpi"(%i, %n) <{predicate = 6 : i64}> : (index, index) -> i1
      "scf.if"(%inside) ({
        %v = "memref.load"(%x, %i) : (memref<?xf64>, index) -> f64
        %square = "arith.mulf"(%v, %v) <{fastmath = #arith.fastmath<none>}> : (f64, f64) -> f64
        "memref.store"(%square, %out, %i) : (f64, memref<?xf64>, index) -> ()
        "scf.yield"() : () -> ()
      }, {}) : (i1) -> ()
      "gpu.return"() : () -> ()
    }) {gpu.kernel, sym_name = "k"} : () -> ()
  }) : () -> ()
}) : () -> ()"""
SHARED = "memref<32xf64, #gpu.address_space<workgroup>>"


def row_kernel(body, buffers="", before=""):
    """`body` makes `%r`, the thread's output, from `%v`, the first element of its row of `x`."""
    return f"""gpu.module @kernels {{
      {before}
      gpu.func @k(%x: memref<32x?xf64>, %out: memref<32xf64>) {buffers} kernel {{
        %t = gpu.thread_id x
        %c0 = arith.constant 0 : index
        %c1 = arith.constant 1 : index
        %v = memref.load %x[%t, %c0] : memref<32x?xf64>
        {body}
        memref.store %r, %out[%t] : memref<32xf64>
        gpu.return
      }}
    }}"""


SWAP = f"""memref.store %v, %s[%t] : {SHARED}
    gpu.barrier
    %other = arith.xori %t, %c1 : index
    %w = memref.load %s[%other] : {SHARED}
    %r = arith.mulf %v, %w : f64"""
PARTNER = np.arange(32) ^ 1
KERNELS = {
    "for": (
        row_kernel("""%n = memref.dim %x, %c1 : memref<32x?xf64>
        %r = scf.for %k = %c1 to %n step %c1 iter_args(%p = %v) -> (f64) {
          %e = memref.load %x[%t, %k] : memref<32x?xf64>
          %q = arith.mulf %p, %e : f64
          scf.yield %q : f64
        }"""),
        lambda x: x.prod(1),
    ),
    "while": (
        row_kernel("""%limit = arith.constant 100.0 : f64
        %r = scf.while (%p = %v) : (f64) -> f64 {
          %again = arith.cmpf olt, %p, %limit : f64
          scf.condition(%again) %p : f64
        } do {
        ^bb0(%q: f64):
          %next = arith.mulf %q, %v : f64
          scf.yield %next : f64
        }"""),
        lambda x: x[:, 0] ** np.ceil(np.log(100) / np.log(x[:, 0])),
    ),
    "workgroup-attribution": (
        row_kernel(SWAP, f"workgroup(%s: {SHARED})"),
        lambda x: x[:, 0] * x[PARTNER, 0],
    ),
    "workgroup-global": (
        row_kernel(
            f"%s = memref.get_global @tile : {SHARED}\n{SWAP}",
            before=f'memref.global "private" @tile : {SHARED}',
        ),
        lambda x: x[:, 0] * x[PARTNER, 0],
    ),
    "shuffle": (
        row_kernel("""%one = arith.constant 1 : i32
        %width = arith.constant 32 : i32
        %r, %valid = gpu.shuffle xor %v, %one, %width : f64"""),
        lambda x: x[PARTNER, 0],
    ),
    "call": (
        row_kernel(
            "%r = func.call @f(%v) : (f64) -> f64",
            before="""func.func @f(%a: f64) -> f64 {
              %s = math.sin %a : f64
              return %s : f64
            }""",
        ),
        lambda x: np.sin(x[:, 0]),
    ),
    "atomic": (
        row_kernel("""%m = memref.alloca() : memref<1xf64>
        memref.store %v, %m[%c0] : memref<1xf64>
        %old = memref.atomic_rmw addf %v, %m[%c0] : (f64, memref<1xf64>) -> f64
        %r = memref.load %m[%c0] : memref<1xf64>"""),
        lambda x: 2 * x[:, 0],
    ),
}


@pytest.mark.parametrize("text", [CUSTOM, GENERIC], ids=["custom", "generic"])
def test_either_syntax_from_text_or_file(device, text, tmp_path):
    assert_squares(device, kernel(text), 70)
    (path := tmp_path / "k.mlir").write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    assert_squares(device, adlir.load(path)["k"], 70)


@pytest.mark.parametrize("name", KERNELS)
def test_values_and_gradient(device, name):
    text, values = KERNELS[name]
    f, args = kernel(text), {"x": random((32, 3), 1.5, 3), "out": np.zeros(32)}
    assert_close(device.forward(f, 1, 32, args)["out"], values(args["x"]))
    assert_matches_differences(device, f, 1, 32, args, ["x"], {"out": random(32, seed=1)})


@pytest.mark.parametrize("shape", [(31, 3), (32,), (32, 1, 1)])
def test_shape_must_fit_the_memref(shape):
    with refusal("'x' has the shape", "<source>:3"):
        kernel(KERNELS["for"][0])(1, 32, (np.ones(shape), np.ones(32)))


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("%r = arith.absent %v : f64", "arith.absent"),
        ("%r = arith.addf %v, %t : f64", "type"),
        ("%r = arith.addf %v, %r : f64", "before its definition"),
        ("%r = arith.addf %v, %absent : f64", "absent"),
        ("%m = memref.alloc() : memref<4xf64> %r = arith.negf %v : f64", "'memref.alloc'"),
        ("%r = func.call @absent(%v) : (f64) -> f64", "absent"),
    ],
)
def test_refusal_names_the_line(line, cause):
    text = row_kernel(f"{line} // here")
    with refusal(cause, f"<source>:{marked_line(text)}"):
        kernel(text)


def test_wrong_entry_lists_the_kernels():
    with refusal("no kernel 'q'\nhint: its kernels are: k"):
        kernel(CUSTOM, "q")
