"""The whole exported file."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Mapping, Sequence
from pathlib import Path, PurePath

from xdsl.dialects.builtin import ModuleOp

from adlir.errors import AdlirError
from adlir.export.declarations import derived_name, header
from adlir.export.kernels import KernelWriter
from adlir.export.launcher import Parameters, VariantWriter, write_launcher
from adlir.export.origins import Origins
from adlir.export.syntax import Names, comment
from adlir.job import Job
from adlir.passes.emit import gpu
from adlir.passes.emit.expansion import expand
from adlir.passes.support.launch import launches
from adlir.passes.support.values import text, walk
from adlir.variants import Entry

_MANUAL = """\
It takes the kernel's own launch and arguments, with the size in bytes after each array. Then come a
seed for each output, and an array for each gradient, which it overwrites. Both are as large as
their arguments; a number's gradient is one number on the device. No argument or seed changes.

The work goes on the stream. A call that is not valid does nothing and gives cudaErrorInvalidValue,
with the cause in *why. Blocks must have {block} threads. Any sizes are right, and those that
pass the tests in {fast} are fast.

Compile it with nvcc, for C++17 or later, and without --use_fast_math."""


def export(entry: Entry, job: Job, grid: Sequence[int], example: Mapping[str, int]) -> str:
    signature, derivative = entry.signature, job.derivative
    assert derivative is not None
    if entry.hosted:
        cause = f"'{entry.name}' is a host function, whose gradient needs adlir as it runs"
        raise AdlirError(cause, entry.place, "export each of its kernels")
    if table := next((slot for slot in signature.slots if slot.members), None):
        raise signature.error(f"'{table.name}' points to pointers, so it cannot be exported")
    parameters = Parameters(signature, derivative, entry.uses_vectors)
    name = parameters.names.new(f"{entry.name}_grad")
    variants = {parameters.names.new(f"{name}_{kind}"): kind for kind in ("fast", "general")}
    origins, body = Origins(entry.source, entry.llvm), []
    with entry.compiling() as (compiler, module):
        for variant, kind in variants.items():
            own = job._replace(is_general=kind == "general")
            optimised = compiler.optimise(module, own, grid, {} if own.is_general else example)
            body += _variant(optimised, variant, parameters, origins)
    start = header(
        f'extern "C" cudaError_t {name}', [*parameters.declared, "const char** why = nullptr"]
    )
    launcher = write_launcher(start, parameters, variants, job.block)
    what = f"The gradient of {entry.name} in {PurePath(entry.place.file).name}"
    manual = _MANUAL.format(block=" by ".join(map(str, job.block)), fast=next(iter(variants)))
    paragraphs = [
        f"{what}: of {', '.join(derivative.of)}, with respect to {', '.join(derivative.wrt)}.",
        *manual.split("\n\n"),
    ]
    top = ["\n".join(map(comment, textwrap.wrap(paragraph, 97))) for paragraph in paragraphs]
    top.insert(1, "\n".join(comment(f"  {line}") for line in f"{start};".split("\n")))
    code = "\n".join(
        [*body, *launcher, "", "}  // namespace", f"using {name}_file::adlir::{name};"]
    )
    return (
        "\n//\n".join(top)
        + "\n\n"
        + _support(code).replace("THIS_FILE", f"{name}_file")
        + "\n"
        + code
        + "\n"
    )


def _variant(module: ModuleOp, name: str, parameters: Parameters, origins: Origins) -> list[str]:
    found, has_pairs = launches(module), gpu.has_sine_and_cosine(walk(module))
    kernels, lines, symbols = {}, [], Names()
    for launch in found:
        expand(launch.body)
        gpu.place_shared(launch)
        slots = {slot.name for slot in launch.slots}
        names = origins.names(launch, {a for a in launch.body.args if launch.label(a) in slots})
        names |= {a: a.name_hint or derived_name(launch.label(a)) for a in launch.body.args}
        symbol = kernels[text(launch.kernel, "sym_name")] = symbols.new(f"{name}_kernel")
        lines += [*KernelWriter(launch, origins, names, has_pairs).write(symbol), ""]
    return [*lines, *VariantWriter(found[0], parameters, kernels).write(name), ""]


def _support(code: str) -> str:
    """The parts of support.cuh that the code needs. Each begins with the words that call for it."""
    first, *rest = re.split(r"// For (.*)\n", Path(__file__).with_name("support.cuh").read_text())
    kept = ""
    for words, part in reversed(list(zip(rest[::2], rest[1::2], strict=True))):
        if words == "all" or any(word in code or word in kept for word in words.split()):
            kept = part + kept
    return first.partition("\n\n")[2] + kept
