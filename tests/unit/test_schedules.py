"""Checkpoint schedules, played on a model of a loop and compared with an exhaustive search."""

from collections import Counter
from functools import cache
from math import inf

import pytest

from adlir.schedules import Online, cost, repetitions, reversal


def stretch(free, ratio):
    return 1 + int(free / ratio)


@cache
def optimum(steps, free, ratio):
    if steps <= stretch(free, ratio):
        return 0

    def rest(steps):
        if steps <= stretch(free, ratio):
            return 0
        return optimum(steps, free - 1, ratio) if free else inf

    return min(
        ahead + optimum(ahead, free, ratio) + rest(steps - ahead) for ahead in range(1, steps)
    )


def play(steps, free, ratio=inf, held=()):
    """How often each step is advanced, in a reversal that keeps every rule."""
    stored, state, left, advanced = {0, *held}, None, steps, Counter()
    for kind, start, stop in reversal(steps, free, ratio, held):
        if kind == "restore":
            assert start in stored
            state = start
        elif kind == "drop":
            stored.remove(start)
        elif kind == "store":
            assert state == start
            stored.add(start)
            assert len(stored) <= free + 1
        elif kind == "advance":
            assert state == start < stop < left
            advanced.update(range(start, stop))
            state = stop
        else:
            assert (state, left) == (start, stop)
            assert stop - start <= stretch(free + 1 - len(stored), ratio)
            state, left = None, start
    assert (left, stored) == (0, set())
    return advanced


@pytest.mark.parametrize("free", [0, 1, 2, 3, 5, 9])
def test_the_binomial_schedule_is_optimal(free):
    for steps in range(90):
        assert play(steps, free).total() == cost(steps, free) == optimum(steps, free, inf)


@pytest.mark.parametrize("ratio", [0.25, 1, 1.5, 4])
@pytest.mark.parametrize("free", [0, 1, 3, 8])
def test_taping_stretches_is_near_the_optimum(free, ratio):
    for steps in range(90):
        recomputed = play(steps, free, ratio).total()
        assert recomputed == cost(steps, free, ratio)
        assert steps + recomputed <= 1.2 * (steps + optimum(steps, free, ratio))


def test_long_loops_need_no_recursion():
    assert play(3000, 2500).total() == cost(3000, 2500)
    assert cost(10**9, 100) < 7 * 10**9
    assert cost(10**6, 2000, 0.5) < 10**6


@pytest.mark.parametrize("free", [0, 1, 3, 10])
def test_the_online_scheme_is_near_the_optimum_wherever_it_stops(free):
    online, stored = Online(free), set()
    for state in range(1, 300 if free else 20):
        store, drop = online.visit(state)
        if drop is not None:
            stored.remove(drop)
        if store:
            stored.add(state)
        assert sorted(stored) == online.held
        assert len(stored) <= free
        if state % 7 == 0:
            steps = state + 1
            again = play(steps, free, held=stored)
            # The first run has advanced every step, the last one too: nothing told it to tape that.
            assert max(again.values(), default=0) <= repetitions(steps, free)
            assert steps + again.total() <= 1.15 * cost(steps, free) + steps / 2


def test_the_online_scheme_gives_slots_back():
    online = Online(3)
    for state in range(1, 12):
        online.visit(state)
    before = online.held
    assert sorted([online.shed(), *online.held]) == before
    for state in range(12, 40):
        online.visit(state)
        assert len(online.held) <= 2
    assert Online(2).shed() is None
