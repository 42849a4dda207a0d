"""Replaces a kernel by one that records what each output depends on."""

from __future__ import annotations

from dataclasses import dataclass

from adlir.passes.analysis.activity import Activity, Request
from adlir.passes.converge import converge
from adlir.passes.custom import check_for_matrix, prepare_rules
from adlir.passes.fix_rounding import fix_rounding
from adlir.passes.rules.legality import check_differentiable
from adlir.passes.support.builder import Builder
from adlir.passes.support.launch import CONVERGED, OUTPUTS, KernelPass, Launch
from adlir.passes.support.regions import body_ops, erase
from adlir.passes.support.values import reads_texture, refusal, text
from adlir.passes.trace_dependences.addresses import address_period
from adlir.passes.trace_dependences.buffers import Buffers
from adlir.passes.trace_dependences.graph import Graph
from adlir.passes.trace_dependences.paths import untangle
from adlir.passes.trace_dependences.slicing import Slice
from adlir.passes.trace_dependences.taint import Taint
from adlir.passes.trace_dependences.tickets import check_tickets
from adlir.passes.trace_dependences.tracer import Tracer


@dataclass(frozen=True)
class TraceDependencesPass(KernelPass):
    """Replace a kernel by one that writes the graph of its dependences, for all floats at once.

    Before:  %a = load %x[%i];  %b = load %x[%j];  if %a > 0 { store (%a * %b), %y[%i] }
    After:   %n = new node;  %old = xchg %n, %y_nodes[%i];  log[%n] = (%old, leaf %i, leaf %j)

    Integers that no float can change are computed as ever. Any other is a list or a range of all
    that it may be, each arm that may run does run, and a store that may not happen adds to what is
    there. So the graph holds every dependence that any floats would give. With `order=2` it also
    holds the pairs of sets that nonlinear operations multiply.
    """

    name = "trace-dependences"

    wrt: tuple[str, ...] | None = None
    of: tuple[str, ...] | None = None
    order: int = 1

    def run(self, launch: Launch) -> None:
        if launch.read(OUTPUTS) is not None or launch.blocks:
            raise refusal(launch.kernel, "this kernel is a derivative already")
        if self.order not in (1, 2):
            raise refusal(launch.kernel, f"the order must be 1 or 2, not {self.order}")
        request = Request.resolve(launch, self.wrt, self.of)
        fix_rounding(launch.body)
        check_for_matrix(launch, request)
        prepare_rules(launch, request, "jvp" if self.order == 1 else "hessian")
        check_differentiable(launch, Activity(launch, request))
        paths = untangle(launch)
        activity = Activity(launch, request)
        taint = Taint(launch, activity.memory, paths)
        taint.summarise_loops(activity.active_accesses())
        needs = Slice(launch, activity, taint)
        check_tickets(needs)

        source, b = body_ops(launch.body), Builder.at_end(launch.body)
        inputs = {"watched": needs.watched(request), "period": address_period(needs)}
        if any(reads_texture(op) and op.results[0] in needs.computed for op in needs.ops):
            inputs["texels"] = True
        graph = Graph(launch, b, self.order)
        buffers = Buffers(launch, b, request, needs, graph)
        Tracer(needs, graph, buffers).run(b, source)
        for op in reversed(source):
            erase(op)
        launch.drop_arguments([a for a in launch.body.args if not a.first_use])
        launch.set_outputs(graph.outputs | buffers.outputs)
        launch.publish("trace", graph.findings() | {"rows": buffers.rows} | inputs)
        launch.kernel.attributes.pop(CONVERGED, None)
        converge(launch)
        launch.rename(f"{text(launch.kernel, 'sym_name')}_trace")
