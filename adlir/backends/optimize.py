"""LLVM's targets and its optimiser."""

from __future__ import annotations

from functools import cache
from typing import Any

import llvmlite.binding as llvm

NVPTX = "nvptx64-nvidia-cuda"
_PTX_VERSIONS = {70: 63, 72: 63, 75: 63, 80: 70, 86: 71, 87: 74, 89: 78, 90: 81, 100: 86, 120: 87}
"""The oldest PTX that has each architecture and all that we emit."""
OLDEST = min(_PTX_VERSIONS)


@cache
def _initialise() -> None:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()


def nvptx_machine(capability: int) -> Any:
    """For the newest architecture that we know and that such a GPU runs."""
    _initialise()
    known = max(number for number in _PTX_VERSIONS if number <= capability)
    features = f"+ptx{_PTX_VERSIONS[known]}"
    return llvm.Target.from_triple(NVPTX).create_target_machine(f"sm_{known}", features, opt=3)


@cache
def host_processor() -> tuple[str, str]:
    _initialise()
    return llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()


def host_machine() -> Any:
    name, features = host_processor()
    target = llvm.Target.from_triple(llvm.get_process_triple())
    return target.create_target_machine(name, features, opt=2, jit=True)


def parse(text: str, machine: Any, context: Any = None) -> Any:
    header = f'target datalayout = "{machine.target_data}"\ntarget triple = "{machine.triple}"\n'
    module = llvm.parse_assembly(header + text, context or llvm.create_context())
    module.verify()
    return module


def optimize(module: Any, machine: Any, level: int, vectorize: bool) -> None:
    tuning = llvm.create_pipeline_tuning_options(speed_level=level)
    tuning.loop_vectorization = tuning.slp_vectorization = vectorize
    builder = llvm.create_pass_builder(machine, tuning)
    builder.getModulePassManager().run(module, builder)
