"""Imports a host function as a kernel of one thread."""

from __future__ import annotations

from dataclasses import replace

from xdsl.dialects import gpu
from xdsl.dialects.builtin import FunctionType, ModuleOp
from xdsl.ir import Block, OpResult

from adlir.dialects.hosted import HOST, Hosted, region_slot
from adlir.errors import AdlirError, Place
from adlir.frontend.clang import entry_symbol, split_sides
from adlir.frontend.host.addresses import Addressing
from adlir.frontend.host.copies import settle_copies
from adlir.frontend.host.failures import Failures, with_checks
from adlir.frontend.host.flattening import flatten_host, prepared
from adlir.frontend.host.fusion import fuse_transforms
from adlir.frontend.host.launches import Device
from adlir.frontend.host.lowering import HostBuffers, HostLowering
from adlir.frontend.host.parameters import WRAPPER, Wrapper
from adlir.frontend.host.pointers import Pointers
from adlir.frontend.host.regions import Regions
from adlir.frontend.host.sharing import compared, globals_of
from adlir.frontend.llvm.calls import readable
from adlir.frontend.llvm.custom import functions_with_rules
from adlir.frontend.llvm.debug_info import DebugInfo, debug_of
from adlir.frontend.llvm.flow_graph import build_graph
from adlir.frontend.llvm.inliner import reached
from adlir.frontend.llvm.instructions import Variables
from adlir.frontend.llvm.kernel import empty_kernel, parse_blocks
from adlir.frontend.llvm.layouts import Layouts, widen_subscript_bounds
from adlir.frontend.llvm.markers import resolve_shadows
from adlir.frontend.llvm.moves import retype_moves
from adlir.frontend.llvm.structure import structure
from adlir.frontend.llvm.syntax import ModuleText, Unsupported
from adlir.frontend.llvm.uses import refine
from adlir.frontend.source import Source
from adlir.passes.support.builder import Builder
from adlir.passes.support.launch import SLOTS, module_of
from adlir.passes.support.promotion import promote_locals
from adlir.passes.support.values import refusal, text, to_attribute


def import_host(llvm: str, entry: str, source: Source) -> ModuleOp:
    """`llvm` has both of clang's outputs, in which `ENTRY` points to the function."""
    device_text, host_text = split_sides(llvm)
    symbol, failures = entry_symbol(host_text), Failures()
    module = prepared(host_text, source.name, failures)
    debug = DebugInfo(module, source.name)
    place = debug.place(debug_of(module.functions[symbol][2])) or Place(source.name)
    try:
        device = Device(device_text, module, source)
        wrapper = Wrapper(module, debug, symbol, failures)
        flat = flatten_host(module, symbol, entry, wrapper, device, failures)
        kernel = empty_kernel(entry, place)
        body = kernel.body.block
        b = Builder(body, None, kernel.location)
        buffers = HostBuffers(flat, DebugInfo(flat, source.name), body, device)
        lowering = HostLowering(buffers, failures.causes)
        variables: Variables = {
            f"%slot.{k}": (buffers.parameter(b, None, [slot]),)
            for k, slot in enumerate(wrapper.slots)
        }
        blocks = with_checks(parse_blocks(flat, buffers.debug, WRAPPER, place))
        structure(b, build_graph(blocks), lowering, variables)
        b.insert(gpu.ReturnOp([]))
        lowering.finish()
    except Unsupported as problem:
        raise AdlirError(problem.args[0], place, *problem.args[1:]) from None
    sets, reads = globals_of(body, buffers.globals, buffers.initialisers)
    _type_memory(body, buffers)
    fuse_transforms(body, lowering.kernels, device)
    hosted = replace(_place_memory(kernel, lowering), sets=sets, reads=reads)
    hosted = replace(hosted, copied=wrapper.copied, returns=wrapper.returns)
    kernel.attributes[HOST] = to_attribute(hosted.to_data())
    return module_of(kernel)


def passed_rules(llvm: str, source: Source) -> list[tuple[str, Place]]:
    """The functions that host code calls, though they have rules, which are for the device."""
    device_text, host_text = split_sides(llvm)
    module, ruled = ModuleText(host_text), functions_with_rules(device_text)
    debug = DebugInfo(module, source.name)
    return [
        (readable(f), debug.place(debug_of(module.functions[f][2])) or Place(source.name))
        for f in reached(module, entry_symbol(host_text))
        if f in ruled and f in module.functions
    ]


def _type_memory(body: Block, buffers: HostBuffers) -> None:
    for root in buffers.shadows:
        for access in Pointers(body).by_root.get(root, ())[:1]:
            assert isinstance(root, OpResult)
            cause = f"'{text(root.owner, 'label')}' is on the device, and host code touches it"
            raise refusal(access, cause, "use cudaMemcpyToSymbol and cudaMemcpyFromSymbol")
    widen_subscript_bounds(body, buffers.layouts, Pointers(body))
    settle_copies(body, buffers.layouts, buffers.checked)
    while promote_locals(body):
        pass
    retype_moves(body, buffers.layouts, lambda: Layouts(Pointers(body), buffers.layouts, False))
    resolve_shadows(body)


def _place_memory(kernel: gpu.FuncOp, lowering: HostLowering) -> Hosted:
    body, buffers = kernel.body.block, lowering.buffers
    regions = Regions(body, buffers.checked, lowering.kernels, lowering.variables)
    slots = refine(body, buffers.slots, regions.pointers)
    addressing = Addressing(body, regions, buffers.layouts)
    pairs = list(zip(slots, body.args, strict=True))
    measured = compared(body, regions.pointers, [found.ranges for found in lowering.kernels])
    hosted = Hosted(
        addressing.count,
        tuple(regions.placement(slot, given) for slot, given in pairs if regions.is_address(given)),
        tuple(found.launched for found in lowering.kernels),
        tuple(lowering.variables),
        tuple(slot.name for slot, given in pairs if given in measured),
    )
    kernel.body.detach_block(body)
    kernel.body.add_block(addressing.body)
    kernel.properties["function_type"] = FunctionType.from_lists(addressing.body.arg_types, ())
    slots += map(region_slot, range(hosted.regions))
    kernel.attributes[SLOTS] = to_attribute([slot.to_data() for slot in slots])
    return hosted
