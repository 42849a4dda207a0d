"""The pipeline from source to program. All that needs xDSL goes through here."""

from __future__ import annotations

import base64
import gc
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from threading import RLock
from typing import Any

from xdsl.context import Context
from xdsl.dialects import arith, func, gpu
from xdsl.dialects.builtin import ModuleOp, f32
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from adlir import inspection, plugins
from adlir.backends import native, ptx
from adlir.dialects import host, mem
from adlir.dialects.hosted import HOST, RETURN, Launched, is_region
from adlir.dialects.simt import PARTIAL
from adlir.errors import AdlirError, Place
from adlir.frontend.clang import split_sides
from adlir.frontend.host.function import import_host
from adlir.frontend.host.launches import import_launched
from adlir.frontend.llvm.kernel import import_kernel
from adlir.frontend.mlir import context, parse_mlir, print_mlir
from adlir.frontend.scalars import load_scalars as load_scalars
from adlir.frontend.source import Source
from adlir.job import NO_CODE, Derivative, Job
from adlir.passes.analysis.activity import Request
from adlir.passes.analysis.decisions import decisions
from adlir.passes.analysis.distances import ranges_of
from adlir.passes.analysis.memory import Memory
from adlir.passes.emit.lower_simt import LowerSimtPass
from adlir.passes.emit.nvvm import EmitNvvmPass
from adlir.passes.registry import PASSES
from adlir.passes.support import launch as ir
from adlir.passes.support import limits
from adlir.passes.support.remarks import REMARKS
from adlir.passes.support.values import (
    constant,
    deep_recursion,
    from_attribute,
    is_float,
    number,
    place_of,
    text,
    walk,
)
from adlir.passes.support.verification import Verified, verify
from adlir.pipeline import pipeline

_LOCK = RLock()


@contextmanager
def _few_collections() -> Iterator[None]:
    """The IR is one large cycle, which the collector would visit again and again as it grows."""
    young, *older = gc.get_threshold()
    gc.set_threshold(young and max(young, 100_000), *older)
    try:
        yield
    finally:
        gc.set_threshold(young, *older)


@contextmanager
def compiling(place: Place) -> Iterator[None]:
    """One compilation at a time, and no traceback from it unless ADLIR_DEBUG is set."""
    with _LOCK, deep_recursion(), limits.timed(), _few_collections():
        try:
            yield
        except AdlirError as refusal:
            refusal.place = refusal.place or place
            raise
        except OSError:
            raise
        except RecursionError:
            raise AdlirError("the kernel is nested too deeply", place) from None
        except Exception as problem:
            if os.environ.get("ADLIR_DEBUG"):
                raise
            cause = f"adlir failed on this kernel ({type(problem).__name__}: {str(problem)[:200]})"
            raise AdlirError(
                cause, place, "this is a fault in adlir; please report it"
            ) from problem


def read_mlir(source: Source) -> ModuleOp:
    module = parse_mlir(source.text, source.name)
    PASSES["import-upstream"]().apply(Context(), module)
    return module


def to_text(module: ModuleOp) -> str:
    return print_mlir(module, print_debuginfo=True)


def import_entry(
    source: Source, entry: str, llvm: str, in_memory: bool = False, launched: Launched | None = None
) -> ModuleOp:
    """A module with just this kernel. `llvm` is clang's output, if the source is CUDA."""
    if launched:
        return import_launched(llvm, launched, source)
    if split_sides(llvm)[1]:
        return import_host(llvm, entry, source)
    if not source.is_mlir:
        return import_kernel(llvm, entry, source, in_memory)
    kernels = {text(kernel, "sym_name"): kernel for kernel in ir.kernels(read_mlir(source))}
    if entry not in kernels:
        hint = f"its kernels are: {', '.join(kernels)}" if kernels else ""
        raise AdlirError(f"there is no kernel '{entry}'", Place(source.name), hint)
    if ir.SLOTS not in kernels[entry].attributes:
        cause = f"'{entry}' has been through adlir's passes, so only adlir-opt can take it further"
        raise AdlirError(cause, place_of(kernels[entry]))
    kernels[entry].detach()
    return ir.module_of(kernels[entry])


def describe(module: ModuleOp) -> dict[str, Any]:
    """The kernel's signature, its place and the buffers that it may write."""
    (kernel,) = ir.kernels(module)
    if nested := limits.too_deep(kernel):
        raise AdlirError(nested[1], place_of(nested[0]))
    slots, written = from_attribute(kernel.attributes[ir.SLOTS]), Memory(kernel.body.block).written
    pairs = zip(slots, kernel.body.block.args, strict=True)
    names = [slot["name"] for slot, argument in pairs if argument in written]
    size = {"operations": 0, "atomics": 0, "shared": 0, "local": 0}
    for op in walk(kernel):
        size["atomics"] += isinstance(op, mem.AtomicOp | mem.CompareSwapOp)
        size["operations"] += any(is_float(r.type) and constant(r) is None for r in op.results)
        if isinstance(op, mem.AllocaOp):
            size[op.space.data] += number(op, "size")
    return {
        "size": size,
        "slots": slots,
        "place": place_of(kernel),
        "written": names,
        "hosted": from_attribute(kernel.attributes.get(HOST)),
        "single": any(f32 in op.result_types for op in walk(kernel)),
        "vectors": any("align" in op.properties for op in walk(kernel)),
    }


def default_names(module: ModuleOp) -> list[list[str]]:
    """What `wrt` and `of` are when they are left out."""
    _run(module := module.clone(), [PASSES["scalarize"]()])
    request = Request.resolve(ir.launches(module)[0], None, None)
    wrt, of = (
        [name for name in dict.fromkeys(slot.gradient for slot in slots) if not is_region(name)]
        for slots in (request.wrt, request.of)
    )
    return [[name for name in wrt if name != RETURN], of]


def first_decision(module: ModuleOp) -> Place | None:
    """Where floating-point data may decide what runs or which element is used."""
    names = ("drop-diagnostics", "simplify", "scalarize")
    _run(module := module.clone(), [PASSES[name]() for name in names])
    launch = ir.launches(module)[0]
    found = decisions(launch)
    return (place_of(found[0]) or place_of(launch.kernel)) if found else None


def ranges(module: ModuleOp) -> list[tuple[Place | None, tuple[int, int]]]:
    """Where the kernel takes two of its arguments for the ends of a range, and which."""
    body = ir.kernels(module)[0].body.block
    return [(place_of(op), pair) for pair, op in ranges_of(body, Memory(body)).items()]


def _run(module: ModuleOp, passes: Sequence[ModulePass]) -> None:
    verified: Verified = {}
    for step in passes:
        with inspection.watching(step.name, lambda: to_text(module), lambda: len(walk(module))):
            if type(step) is not PASSES.get(step.name):
                _run_plugin(module, step)
            else:
                step.apply(Context(), module)
        if os.environ.get("ADLIR_DEBUG"):
            verify(module, verified)


def _run_plugin(module: ModuleOp, step: ModulePass) -> None:
    try:
        step.apply(context(), module)
        verify(module, {})
    except Exception as problem:
        cause = f"the pass '{step.name}' has failed ({type(problem).__name__}: {problem})"
        raise AdlirError(cause, getattr(problem, "place", None)) from problem


def optimise(
    module: ModuleOp, job: Job, grid: Sequence[int], example: Mapping[str, int]
) -> ModuleOp:
    """A copy of `module` that is ready for a back end."""
    is_host = any(HOST in kernel.attributes for kernel in ir.kernels(module))
    derivative, passes = job.derivative or Derivative((), ()), []
    for name, options in pipeline(job, grid, example, is_host).items():
        passes += [] if name in derivative.disabled else [PASSES[name](**options)]
        passes += [
            p for anchor, text in derivative.after if anchor == name for p in plugins.parse(text)
        ]
    inspection.require_known({*PASSES, *(step.name for step in passes)})
    _run(module := module.clone(), passes)
    is_loose = any("volatile" in op.properties or PARTIAL in op.attributes for op in walk(module))
    if is_loose and job.derivative is None and not job.is_ordered:
        _run(module, [PASSES["converge"]()])
    return module


def emit(module: ModuleOp, target: str, registers: int = 0) -> host.CodeOp:
    if target.startswith("cpu"):
        _run(module, [LowerSimtPass(check=target == "cpu-check")])
    else:
        _run(module, [EmitNvvmPass(_capability(target), registers)])
    return next(op for op in module.ops if isinstance(op, host.CodeOp))


def machine_code(code: host.CodeOp, target: str) -> str:
    """PTX, or an object file in base 64."""
    if target.startswith("cpu"):
        return base64.b64encode(native.compile_object(code.text)).decode()
    return ptx.compile_ptx(code.text, _capability(target))


def _capability(target: str) -> int:
    return int(target.removeprefix("sm_"))


def build(
    module: ModuleOp, job: Job, grid: Sequence[int], example: Mapping[str, int]
) -> dict[str, Any]:
    """The data of a `Program`."""
    module = optimise(module, job, grid, example)
    program = {"remarks": from_attribute(module.attributes.get(REMARKS)) or []}
    if job.target != NO_CODE:
        code = emit(module, job.target, job.registers)
        program |= {"kernels": from_attribute(code.kernels), "code": machine_code(code, job.target)}
    return program | _steps(next(op for op in module.ops if isinstance(op, func.FuncOp)))


def _steps(function: func.FuncOp) -> dict[str, Any]:
    registers: dict[SSAValue, int] = {a: k for k, a in enumerate(function.body.block.args)}
    steps = []
    for op in function.body.block.ops:
        operands = [registers[operand] for operand in op.operands]
        step = [
            op.name.partition(".")[2],
            len(registers),
            operands,
            text(op, "text") or text(op, "key") or text(op, "label"),
        ]
        registers |= {result: len(registers) + result.index for result in op.results}
        if isinstance(op, arith.ConstantOp):
            step[3] = constant(op.result)
        elif isinstance(op, host.RequireOp):
            step[3] = [op.cause.data, place_of(op)]
        elif isinstance(op, gpu.LaunchFuncOp):
            step[0], step[3] = "launch", ir.callee(op)
        steps.append(step)
    names = from_attribute(function.attributes.get(ir.OUTPUTS)) or []
    return {
        "inputs": from_attribute(function.attributes[ir.INPUTS]),
        "outputs": list(zip(names, operands, strict=True)),
        "findings": from_attribute(function.attributes.get(ir.FINDINGS)) or {},
        "registers": len(registers),
        "steps": steps[:-1],
    }
