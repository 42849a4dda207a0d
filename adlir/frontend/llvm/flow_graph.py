"""A function's basic blocks, with at most two edges each and the phis moved onto the edges."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from adlir.frontend.llvm.syntax import BOOL, Instruction, Value

EXIT = "exit"
_CHAIN = 4
_CHEAP = {"icmp", "fcmp", "add", "sub", "mul", "and", "or", "xor", "shl", "sext", "zext", "trunc"}


class Edge(NamedTuple):
    target: str
    assignments: tuple[tuple[str, Value], ...] = ()


@dataclass
class Node:
    instructions: list[Instruction]
    edges: list[Edge]
    condition: Value | None = None
    """Chooses the first of two edges."""
    debug: str = ""
    live: set[str] = field(default_factory=set)
    """The variables that it needs on entry, its own phis among them."""


Graph = dict[str, Node]


def build_graph(blocks: dict[str, list[Instruction]]) -> Graph:
    graph: Graph = {}
    for label, (*body, last) in blocks.items():
        edges = [Edge(target, _assignments(blocks[target], label)) for target in last.labels]
        body = [instruction for instruction in body if instruction.opcode != "phi"]
        if last.opcode == "switch":
            cases = sorted(zip(last.operands[1:], edges[1:], strict=True), key=lambda c: c[0].data)
            _add_switch(graph, label, body, last, cases, edges[0])
        else:
            condition = last.operands[0] if len(edges) == 2 else None
            graph[label] = Node(body, edges or [Edge(EXIT)], condition, last.debug)
    reached = {
        n
        for group in components([next(iter(graph))], lambda n: successors(graph, n))
        for n in group
    }
    graph = {label: node for label, node in graph.items() if label in reached}
    _join_short_circuits(graph)
    _find_live(graph)
    return graph


def _add_switch(
    graph: Graph,
    label: str,
    body: list[Instruction],
    switch: Instruction,
    cases: list[tuple[Value, Edge]],
    default: Edge,
) -> None:
    """A binary search, so that branches nest no deeper than they must."""
    if not cases:
        graph[label] = Node(body, [default], None, switch.debug)
        return
    middle, low, high = len(cases) // 2 * (len(cases) > _CHAIN), f"{label}<", f"{label}>"
    case, words = cases[middle][0], ["slt" if middle else "eq"]
    test = Instruction(
        "icmp", case.type, [switch.operands[0], case], words, name=f"{label}?", debug=switch.debug
    )
    edges = [Edge(low) if middle else cases[0][1], Edge(high)]
    graph[label] = Node([*body, test], edges, Value(BOOL, test.name), switch.debug)
    if middle:
        _add_switch(graph, low, [], switch, cases[:middle], default)
    _add_switch(graph, high, [], switch, cases[middle or 1 :], default)


def successors(graph: Graph, label: str) -> list[str]:
    return [edge.target for edge in graph[label].edges if edge.target != EXIT]


def _assignments(target: list[Instruction], source: str) -> tuple[tuple[str, Value], ...]:
    phis = (instruction for instruction in target if instruction.opcode == "phi")
    return tuple((phi.name, phi.operands[phi.labels.index(source)]) for phi in phis)


def _is_cheap(instruction: Instruction) -> bool:
    is_index = instruction.opcode == "call" and "read.ptx.sreg" in str(instruction.operands[0].data)
    return is_index or instruction.opcode in _CHEAP


def _join_short_circuits(graph: Graph) -> None:
    """Makes one branch of `a && b` and `a || b` where `b` is only arithmetic on integers."""
    entries = Counter(edge.target for node in graph.values() for edge in node.edges)

    def join(label: str, first: Node) -> bool:
        for k, edge in enumerate(first.edges if first.condition else ()):
            second, common = graph.get(edge.target), first.edges[1 - k]
            if not second or edge.target == label or edge.assignments or entries[edge.target] > 1:
                continue
            if (
                second.condition
                and common in second.edges
                and all(map(_is_cheap, second.instructions))
            ):
                j = 1 - second.edges.index(common)
                assert first.condition is not None
                operands, name = [first.condition, second.condition], f"{edge.target} both"
                both = Instruction(
                    "both", BOOL, operands, [str(k), str(j)], name=name, debug=first.debug
                )
                first.instructions += [*second.instructions, both]
                first.condition, first.edges = Value(BOOL, name), [second.edges[j], common]
                entries[common.target] -= 1
                del graph[edge.target]
                return True
        return False

    for label in list(graph):
        while label in graph and join(label, graph[label]):
            pass


def _variables(values: Iterable[Value | None]) -> set[str]:
    return {v.data for v in values if v and isinstance(v.data, str) and v.data[0] == "%"}


def _find_live(graph: Graph) -> None:
    defined = {label: {i.name for i in node.instructions} for label, node in graph.items()}
    for label, node in graph.items():
        uses = [operand for instruction in node.instructions for operand in instruction.operands]
        node.live = _variables([*uses, node.condition]) - defined[label]
    changed = True
    while changed:
        changed = False
        for label, node in reversed(graph.items()):
            for target, assignments in (edge for edge in node.edges if edge.target != EXIT):
                needed = graph[target].live - {name for name, _ in assignments}
                needed |= _variables(
                    value for name, value in assignments if name in graph[target].live
                )
                if not (needed := needed - defined[label]) <= node.live:
                    node.live |= needed
                    changed = True


def components(starts: Iterable[str], after: Callable[[str], Iterable[str]]) -> list[list[str]]:
    """The strongly connected components reached from `starts`, each before those it leads to."""
    index: dict[str, int] = {}
    stack: list[str] = []
    done: set[str] = set()
    found: list[list[str]] = []

    def visit(node: str) -> int:
        low = index[node] = len(index)
        depth = len(stack)
        stack.append(node)
        for successor in reversed(list(after(node))):
            if successor not in done:
                low = min(low, index[successor] if successor in index else visit(successor))
        if low == index[node]:
            found.append(stack[depth:])
            done.update(stack[depth:])
            del stack[depth:]
        return low

    for start in starts:
        if start not in index:
            visit(start)
    return found[::-1]
