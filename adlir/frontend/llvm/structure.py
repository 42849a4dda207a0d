"""Turns any flow graph into nested `scf.if` and `scf.while`, without copying code.

A block with one way in goes into the arm that leads to it. For any other, the arm sets a flag, and
the block follows its immediate dominator under that flag. A cycle becomes a loop that goes round
while the flag of one of its entries is set, so it may have several entries and exits.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, reduce
from itertools import islice

from xdsl.dialects.builtin import i1
from xdsl.ir import SSAValue

from adlir.frontend.llvm.flow_graph import EXIT, Edge, Graph, components, successors
from adlir.frontend.llvm.instructions import Lowering, Scalars, Variables
from adlir.passes.support.builder import Builder
from adlir.passes.support.values import home

_AGAIN = "again "
"""Before a loop's entry: the jump to it from inside the loop."""


@dataclass
class State:
    variables: Variables
    flags: dict[str, SSAValue | None]
    """Where control may go next. Exactly one flag is set; a sole one need not be a value."""

    def flag(self, b: Builder, *targets: str) -> SSAValue:
        """Whether control goes to one of `targets`."""
        flags = [flag for target, flag in self.flags.items() if target in targets]
        if len(flags) in (0, len(self.flags)):
            return b.const(bool(flags), i1)
        return reduce(b.or_, (flag for flag in flags if flag))

    def only(self, keep: Callable[[str], bool]) -> State:
        return State(self.variables, {t: flag for t, flag in self.flags.items() if keep(t)})


def structure(b: Builder, graph: Graph, lowering: Lowering, variables: Variables) -> None:
    entry = next(iter(graph))
    _Region(graph, lowering, set(graph), [entry], set()).emit_all(
        b, State(variables, {entry: None})
    )


class _Region:
    """The nodes of a function or of a loop's body, as an acyclic graph of groups."""

    def __init__(
        self, graph: Graph, lowering: Lowering, nodes: set[str], entries: list[str], heads: set[str]
    ) -> None:
        self.graph = graph
        self.lowering = lowering
        self.heads = heads
        """The entries of the loops around."""

        def inside(label: str) -> list[str]:
            return [t for t in successors(graph, label) if t in nodes and t not in heads]

        self.groups = components(entries, inside)
        self.group_of = {label: k for k, group in enumerate(self.groups) for label in group}
        self.loops = {k for k, g in enumerate(self.groups) if len(g) > 1 or g[0] in inside(g[0])}
        sources: dict[int, list[int]] = defaultdict(list)
        for entry in entries:
            sources[self.group_of[entry]].append(-1)
        for label, k in self.group_of.items():
            for target in inside(label):
                if self.group_of[target] != k:
                    sources[self.group_of[target]].append(k)

        dominator: dict[int, int] = {}
        self.nested: set[int] = set()
        self.followers: dict[int, list[int]] = defaultdict(list)
        for k in range(len(self.groups)):
            found = set(sources[k])
            while len(found) > 1:
                found.add(dominator[latest := max(found)])
                found.remove(latest)
            dominator[k] = found.pop()
            if len(sources[k]) == 1 and dominator[k] >= 0 and dominator[k] not in self.loops:
                self.nested.add(k)
            else:
                self.followers[dominator[k]].append(k)

    def live(self, state: State) -> set[str]:
        targets = (target.removeprefix(_AGAIN) for target in state.flags if target != EXIT)
        return set().union(*(self.graph[target].live for target in targets))

    def emit_all(self, b: Builder, state: State, after: int = -1) -> State:
        for k in self.followers[after]:
            group = self.groups[k]
            mine, rest = state.only(group.__contains__), state.only(lambda t: t not in group)
            if rest.flags:
                b = self.lowering.located(b, self.graph[group[0]].debug)
                state = self.branch(
                    b, state.flag(b, *group), lambda b: self.emit(b, k, mine), lambda _: rest
                )
            else:
                state = self.emit(b, k, mine)
        return state

    def emit(self, b: Builder, k: int, state: State) -> State:
        group = self.groups[k]
        if k in self.loops:
            return self.emit_all(b, self.emit_loop(b, group, state), k)
        node, variables = self.graph[group[0]], dict(state.variables)
        for instruction in node.instructions:
            self.lowering.lower(b, instruction, variables)
        b = self.lowering.located(b, node.debug)
        if node.condition is None:
            state = self.follow(b, node.edges[0], variables)
        else:
            (condition,) = self.lowering.operand(b, node.condition, variables)
            first, second = (
                partial(self.follow, edge=edge, variables=variables) for edge in node.edges
            )
            state = self.branch(b, condition, first, second)
        return self.emit_all(b, state, k)

    def follow(self, b: Builder, edge: Edge, variables: Variables) -> State:
        state = State(
            {}, {_AGAIN + edge.target if edge.target in self.heads else edge.target: None}
        )
        assigned = dict(edge.assignments)
        for name in self.live(state):
            is_phi = name in assigned
            state.variables[name] = (
                self.lowering.operand(b, assigned[name], variables) if is_phi else variables[name]
            )
        if edge.target not in self.heads and (k := self.group_of.get(edge.target)) in self.nested:
            return self.emit(b, k, state)
        return state

    def branch(self, b: Builder, condition: SSAValue, *sides: Callable[[Builder], State]) -> State:
        arms = [b.nested(), b.nested()]
        ends = [side(arm) for side, arm in zip(sides, arms, strict=True)]
        targets = list(ends[0].flags | ends[1].flags)
        flags = targets if len(targets) > 1 else []
        yields = [[end.flag(arm, t) for t in flags] for end, arm in zip(ends, arms, strict=True)]
        lives, merged, widths = [self.live(end) for end in ends], {}, {}
        for name in sorted(lives[0] | lives[1]):
            given = [
                end.variables[name] if name in live else None
                for end, live in zip(ends, lives, strict=True)
            ]
            known: Scalars = given[0] or given[1] or ()
            is_outer = all(home(value) not in (arms[0].block, arms[1].block) for value in known)
            if is_outer and all(scalars in (None, known) for scalars in given):
                merged[name] = known
                continue
            widths[name] = len(known)
            for arm, values, scalars in zip(arms, yields, given, strict=True):
                values += scalars or [arm.zero(value.type) for value in known]
        results = iter(b.branch_of(condition, *zip(arms, yields, strict=True)).results)
        state = State(merged, {target: next(results) if flags else None for target in targets})
        merged |= {name: tuple(islice(results, width)) for name, width in widths.items()}
        return state

    def emit_loop(self, b: Builder, group: list[str], state: State) -> State:
        entries = list(state.flags)
        b = self.lowering.located(b, self.graph[entries[0]].debug)
        body, inits = b.nested(), []

        def carry(init: SSAValue) -> SSAValue:
            inits.append(init)
            return body.block.insert_arg(init.type, len(inits) - 1)

        nodes = [self.graph[label] for label in group]
        changing = {instruction.name for node in nodes for instruction in node.instructions}
        changing |= {name for node in nodes for edge in node.edges for name, _ in edge.assignments}
        carried = sorted(self.live(state) & changing)
        start = State(dict(state.variables), dict.fromkeys(entries))
        start.variables |= {name: tuple(map(carry, state.variables[name])) for name in carried}
        flagged = entries if len(entries) > 1 else []
        start.flags |= {entry: carry(state.flag(b, entry)) for entry in flagged}

        inner = _Region(self.graph, self.lowering, set(group), entries, self.heads | set(entries))
        end = inner.emit_all(body, start)
        repeats = [_AGAIN + entry for entry in entries]
        nexts = [v for name in carried for v in end.variables.get(name, start.variables[name])]
        nexts += [end.flag(body, _AGAIN + entry) for entry in flagged]

        def result_index(value: SSAValue) -> int:
            if value not in nexts:
                carry(b.zero(value.type))
                nexts.append(value)
            return nexts.index(value)

        out = end.only(lambda target: target not in repeats)
        needed = [value for name in sorted(self.live(out)) for value in end.variables[name]]
        needed += [flag for flag in out.flags.values() if flag and len(out.flags) > 1]
        indices = {value: result_index(value) for value in needed if home(value) is body.block}
        results = b.repeat_of(inits, body, end.flag(body, *repeats), nexts).results

        def outside(value: SSAValue) -> SSAValue:
            return results[indices[value]] if value in indices else value

        variables = {name: tuple(map(outside, end.variables[name])) for name in self.live(out)}
        flags = {target: flag and outside(flag) for target, flag in out.flags.items()}
        return State(variables, flags or {EXIT: None})
