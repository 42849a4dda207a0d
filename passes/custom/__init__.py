"""Custom derivatives: what the passes that differentiate do about calls that have rules."""

from __future__ import annotations

from typing import Literal

from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import Operation, SSAValue

from adlir.dialects import ad, ptx
from adlir.passes.analysis.activity import Activity, Request
from adlir.passes.custom.erasure import drop_call, drop_markers, drop_rule
from adlir.passes.custom.legality import check_covered, settle_memory
from adlir.passes.custom.linearity import linear_in_derivatives
from adlir.passes.custom.stand_ins import from_forward, from_reverse
from adlir.passes.rules.legality import check_assembly
from adlir.passes.support.builder import Builder
from adlir.passes.support.calls import Call, call_of, calls, rule_around
from adlir.passes.support.launch import Launch
from adlir.passes.support.promotion import promote_locals
from adlir.passes.support.regions import erase
from adlir.passes.support.values import contains, is_float, place_of, refusal, walk

FIRST_ORDER = "ad.first_order"
"""On a gradient that has lost the stops and rules which its own derivative would need."""
Use = Literal["vjp", "jvp", "hvp", "hessian"]
"""The last is for the pattern, which must show where the rules' own derivatives are not zero."""


def prepare_rules(launch: Launch, request: Request, use: Use) -> bool:
    """Leaves only the reverse rules that a reverse sweep is to run. Returns whether any were there.

    Any other call that needs a derivative gets a *stand-in* for each port: code that is linear in
    the call's inputs, and whose derivative is what the rule gives. For "hvp" a port may have both.
    """
    if not (found := calls(launch.body)):
        return False
    activity = Activity(launch, request)
    check_covered(activity)
    idle = ("constant",) if use in ("hvp", "hessian") else ("constant", "unused")
    needed = [call for call in found if activity.state(call.token) not in idle]
    for call in reversed(found):
        if call not in needed or _outer(call) not in (None, *(it.op for it in needed)):
            needed = [it for it in needed if it is not call]
            drop_call(call)
    for call in reversed(needed):  # so that inner calls come first
        is_direct = use in ("vjp", "hvp") and "vjp" in call.rules and not _outer(call)
        settle_memory(launch, call, is_direct)
        if use == "vjp" and is_direct:
            drop_rule(call.rules.get("jvp"))
            continue
        stand_ins = _stand_ins(launch, call, use)
        if not is_direct:
            drop_call(call, stand_ins)
            continue
        _keep_both(call, stand_ins)
        drop_rule(call.rules.get("jvp"))
    promote_locals(launch.body)
    return True


def _keep_both(call: Call, stand_ins: dict[SSAValue, SSAValue]) -> None:
    """The ports serve the first derivative, and the stand-ins the second."""
    rules = call.rules
    b = Builder.after(rules.get("jvp") or rules["vjp"])  # the later of the two
    for port in call.ports:
        uses = [use for use in port.uses if rule_around(use.operation) not in rules.values()]
        both = b.op(ad.AttachOp, stand_ins.get(port) or b.zero(port.type), port, once=UnitAttr())
        for use in uses:
            use.operation.operands[use.index] = both


def _outer(call: Call) -> Operation | None:
    """The call in whose rule this one is."""
    rule = rule_around(call.op)
    return rule and call_of(rule).op


def _stand_ins(launch: Launch, call: Call, use: Use) -> dict[SSAValue, SSAValue]:
    rules, is_first = call.rules, use != "hessian"
    if not is_first and "vjp" in rules:
        _check_linear(call)
    if "jvp" in rules:
        return from_forward(launch, call, rules["jvp"], is_first)
    return from_reverse(launch, call, rules["vjp"], is_first) if rules else {}


def check_for_matrix(launch: Launch, request: Request, is_matrix: bool = True) -> None:
    """A matrix takes its rows from reverse rules, so with `is_matrix` those must be linear."""
    if (found := calls(launch.body)) or contains(launch.kernel, ptx.AsmOp):
        activity = Activity(launch, request)
        check_covered(activity)
        check_assembly(activity)
        for call in found if is_matrix else ():
            if "vjp" in call.rules and activity.is_active(call.token):
                _check_linear(call)


def _check_linear(call: Call) -> None:
    if linear_in_derivatives(call.rules["vjp"]) is None:
        cause = f"the reverse rule of '{call.name}' is not linear in the adjoint"
        raise refusal(call.op, f"{cause}, so there is no matrix of derivatives")


def finish_first_derivative(launch: Launch, order: int) -> None:
    """After the reverse sweep. With `order=2`, what is left tells `forward-diff` the tangents."""
    if order == 1:
        if drop_markers(launch.body):
            launch.kernel.attributes[FIRST_ORDER] = UnitAttr()
        return
    for call in reversed(calls(launch.body)):
        drop_call(call)
    for op in walk(launch.body):
        if "once" in op.properties:
            erase(op, op.operands[0])


def overrides(root: Operation) -> list[str]:
    """A line for each place at which the derivative is what the source says, true or not."""
    lines = []
    for op in walk(root):
        if isinstance(op, ad.CallOp):
            lines.append(f"{place_of(op)}: the custom derivative of '{op.function.data}'")
        elif isinstance(op, ad.StopOp) and is_float(op.result.type):
            lines.append(f"{place_of(op)}: stop_gradient")
    return list(dict.fromkeys(lines))
