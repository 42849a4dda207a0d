"""Moves the body of a mirror image into its forward loop."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import SSAValue

from adlir.dialects import ad
from adlir.passes.fuse_sweeps.linear import Entry, Evaluator, total
from adlir.passes.fuse_sweeps.pair import Pair
from adlir.passes.support.builder import Builder, Renaming, Values
from adlir.passes.support.regions import Loop, drop_operands, erase, move_before
from adlir.passes.support.tapes import counter_index, expose, recomputed_counters, saves_of
from adlir.passes.support.values import constant, is_within, number, to_attribute


def fuse(pair: Pair) -> None:
    forward, mirror = pair.forward, pair.mirror
    for op in pair.prelude:
        move_before(op, forward.op)
    _shorten_tapes(pair)
    index = counter_index(forward)
    renaming: Renaming = dict.fromkeys(pair.iterations, forward.carried[index])
    if forward.is_counted:
        counters = recomputed_counters(forward, pair.iterations, pair.ops)
        renaming |= dict.fromkeys(counters, forward.body.args[0])
    results = (_carry_jacobian if pair.state else _carry_sums)(pair, renaming)
    erase(mirror.op, *results)
    del forward.op.attributes[ad.FORWARD]


def _shorten_tapes(pair: Pair) -> None:
    """A tape need now hold only one iteration of this loop."""
    for tape in pair.tapes:
        loops = list(tape.loop_numbers)
        position = loops.index(number(pair.forward.op, ad.FORWARD))
        del loops[position]
        tape.properties["loops"] = to_attribute(loops)
        users = [use.operation for use in tape.result.uses]
        if loops:
            for op in users:
                drop_operands(op, {position}, 1 if op.results else 2)
            continue
        value = saves_of(tape.result)[0].operands[1]
        if is_within(value, pair.forward.op):  # or else it has been hoisted
            value = expose(value, {pair.forward.body})
        for op in users:
            erase(op, value)
        erase(tape)


def _carry(loop: Loop, inits: Values) -> list[int]:
    return [loop.carry(init) for init in inits]


def _carry_sums(pair: Pair, renaming: Renaming) -> Values:
    forward, mirror, b = pair.forward, pair.mirror, Builder.before(pair.forward.op)
    places = _carry(forward, [b.zero(value.type) for value in mirror.carried])
    renaming |= {value: forward.carried[k] for value, k in zip(mirror.carried, places, strict=True)}
    evaluator = Evaluator((), 0, renaming)
    evaluator.copy(Builder.at_end(forward.body), mirror.body)
    for k, following in zip(places, mirror.nexts, strict=True):
        forward.set_next(k, evaluator.plain(following))
    b = Builder.before(mirror.op)
    ends = zip(mirror.inits, places, strict=True)
    return [total(b, [init, forward.op.results[k]]) or init for init, k in ends]


def _carry_jacobian(pair: Pair, renaming: Renaming) -> Values:
    """Row `j` holds what the mirror image of the iterations so far makes of adjoint `j` alone.

    One more row holds what it makes of the seeds that those iterations read.
    """
    forward, mirror, state = pair.forward, pair.mirror, pair.state
    kind, outputs = mirror.carried[0].type, range(len(mirror.carried))
    start, b = Builder.before(forward.op), Builder.at_end(forward.body)
    evaluator = Evaluator(pair.linear, len(state), renaming)
    for k, value in enumerate(mirror.carried):
        evaluator.columns[value] = [*(b.const(1, kind) if j == k else None for j in state), None]
    evaluator.copy(b, mirror.body)
    steps = list(zip(*map(evaluator.column, mirror.nexts), strict=True))
    sources = [*state, None] if any(steps[-1]) else state
    rows = [_carry(forward, [start.const(j == k, kind) for k in outputs]) for j in sources]

    def through(b: Builder, adjoints: Sequence[Entry], values: Values, is_seeded: bool) -> Values:
        """What the iterations so far make of these adjoints and sums."""
        return [
            total(
                b,
                [
                    None if k in state else adjoints[k],
                    values[rows[-1][k]] if is_seeded and None in sources else None,
                    *(
                        _product(b, adjoints[j], values[row[k]])
                        for j, row in zip(state, rows, strict=False)
                    ),
                ],
            )
            or b.zero(kind)
            for k in outputs
        ]

    for source, row, step in zip(sources, rows, steps, strict=False):
        for k, value in zip(row, through(b, step, forward.carried, source is None), strict=True):
            forward.set_next(k, value)
    return through(Builder.before(mirror.op), mirror.inits, forward.op.results, True)


def _product(b: Builder, adjoint: Entry, factor: SSAValue) -> Entry:
    """Either zero may stand for a value that was discarded, and so wins over an infinity."""
    if adjoint is None or constant(adjoint) == 0:
        return None
    product = b.mul(adjoint, factor)
    for value in (adjoint, factor):
        product = b.op(ad.UnlessZeroOp, value, product, singular=UnitAttr())
    return product
