"""One launch of a host program, on windows that have been moved away from their allocations."""

from typing import NamedTuple

import numpy as np
import pytest
from support import assert_close, kernel, kernel_of, random, refusal

from adlir.launches.launcher import Launcher
from adlir.machine.transfers import transfers_for
from adlir.runtime import program
from adlir.runtime.arrays import as_array
from adlir.runtime.devices import runner_for
from adlir.runtime.runner import on_device


class At(NamedTuple):
    """A pointer to an element of the allocation of that name."""

    name: str
    index: int = 0


def bits(x):
    return int(np.float64(x).view(np.uint64))


class Trial:
    """Each window lies by itself between NaNs, so that a stray access shows."""

    def __init__(self, device, f, grid, block, args, memory, launcher=None):
        self.device, self.args, self.memory = device, args, memory
        self.held = []
        sample = as_array(device.put({"x": np.zeros(1)})["x"])
        self.runner = runner_for(sample.library, sample.device, f._entry.place)
        self.launcher = launcher or Launcher(f._entry, self.runner)
        self.numbers = {slot.name: k for k, slot in enumerate(self.launcher.slots)}
        self.reals = [k for k, arg in enumerate(args) if isinstance(arg, float)]
        self.geometry = (*(*np.atleast_1d(grid).tolist(), 1, 1)[:3],)
        self.geometry += (*(*np.atleast_1d(block).tolist(), 1, 1)[:3], 0)
        self.words = [self.word(arg) for arg in args]
        pointers = [
            args[k] and (args[k].name, memory[args[k].name].nbytes, self.words[k])
            for k in self.launcher.pointers
        ]
        with on_device(self.runner):
            self.shape = self.launcher.shape(self.geometry, self.words, pointers)
        self.windows = {window.slot: window for window in self.shape.windows}

    def word(self, arg):
        if isinstance(arg, At):
            return arg.index * self.memory[arg.name].itemsize
        return bits(arg) if isinstance(arg, float) else arg or 0

    def slots(self, names):
        return frozenset(self.numbers[name] for name in names.split())

    def part(self, memory, slot, span=None):
        start, end = span or self.windows[slot][2:4]
        return memory[self.args[slot].name].view(np.uint8)[start:end]

    def place(self, data, remainder=0):
        padded = np.full(64 + remainder + data.size + 64, 255, np.uint8)
        padded[64 + remainder : -64] = data
        self.held.append(self.device.put({"x": padded})["x"])
        return as_array(self.held[-1]).address + 64 + remainder

    def fetch(self, address):
        (array,) = (x for x in self.held if 0 <= address - as_array(x).address < x.size)
        padded, start = self.device.get({"x": array})["x"], address - as_array(array).address
        assert np.all(padded[:start] == 255) and np.all(padded[-64:] == 255)
        return padded[start:-64]

    def scratch(self, nbytes):
        address = self.place(np.full(nbytes + 256, 255, np.uint8))
        return address + -address % 256

    def spread(self, memory, slots, reals=None):
        """The words. A window that is not among `slots` holds NaNs."""
        words = [0 if isinstance(arg, At) else self.word(arg) for arg in self.args]
        for k, window in self.windows.items():
            data = self.part(memory, k)
            words[k] = self.place(data if k in slots else data | 255, window.start % 16)
        for k, value in (reals or {}).items():
            words[k] = bits(value)
        return words

    def gather(self, memory, words, slots):
        found = {name: array.copy() for name, array in memory.items()}
        for k in slots:
            self.part(found, k)[:] = self.fetch(words[k])
        return found

    def forward(self, memory=None, reals=None):
        words = self.spread(memory := memory or self.memory, self.windows, reals)
        with on_device(self.runner):
            self.shape.forward(words, transfers_for(self.runner, self.runner.stream()))
        return self.gather(memory, words, [k for k, w in self.windows.items() if w.written])

    def noise(self, slots, seed):
        """Twins that are zero but in these windows, and numbers for these reals."""
        twins = {name: np.zeros_like(array) for name, array in self.memory.items()}
        for k in slots & self.windows.keys():
            part = self.part(twins, k).view(twins[self.args[k].name].dtype)
            part[:] = random(part.size, seed=seed + k)
        return twins, {k: 0.3 + k for k in slots if k in self.reals}

    def moved(self, direction, step):
        twins, reals = direction
        memory = {
            name: x + step * twins[name] if x.dtype.kind == "f" else x
            for name, x in self.memory.items()
        }
        return memory, {k: self.args[k] + step * t for k, t in reals.items()}

    def difference(self, function, direction):
        ahead, behind = (function(*self.moved(direction, step)) for step in (1e-6, -1e-6))
        return {name: (ahead[name] - behind[name]) / 2e-6 for name in ahead}

    def read_sums(self, run, address):
        data = self.fetch(address)
        return {k: data[at : at + 8].view(np.float64)[0] for k, at in run.scalars.items()}

    def back(self, varied, useful, zero, adjoints, memory=None, reals=None):
        with on_device(self.runner):
            words = self.spread(memory or self.memory, self.shape.needs(varied, useful), reals)
            run = self.shape.adjoint(varied, useful, zero)
            twins = self.spread(adjoints, run.windows - zero)
            sums = self.place(np.zeros(run.sums, np.uint8))
            before = {k: self.fetch(words[k]).copy() for k in self.windows}
            run(words, twins, sums, transfers_for(self.runner, self.runner.stream()), self.scratch)
        assert all(np.array_equal(self.fetch(words[k]), before[k]) for k in self.windows)
        found = self.gather(adjoints, twins, run.windows)
        for k, span in run.cleared:
            self.part(found, k, span)[:] = 0
        return found | self.read_sums(run, sums)

    def check(self, varied, useful, zero="", second=True):
        varied, useful, zero = map(self.slots, (varied, useful, zero))
        direction = twins, reals = self.noise(varied, 10)
        wanted = self.difference(self.forward, direction)

        with on_device(self.runner):
            run = self.shape.tangent(varied)
            words = self.spread(self.memory, self.windows)
            tangents = self.spread(twins, run.windows, reals)
            run(words, tangents, transfers_for(self.runner, self.runner.stream()), self.scratch)
        after = self.gather(self.memory, words, self.windows)
        for name, tangent in self.gather(twins, tangents, run.windows).items():
            assert_close(tangent, wanted[name], 1e-6)
            assert_close(after[name], self.forward()[name])

        is_seeded = useful | {k for k in varied if k in self.reals or not self.windows[k].written}
        seeds, _ = self.noise(is_seeded - zero, 20)
        found = self.back(varied, useful, zero, seeds)
        product = sum(np.vdot(found[name], twins[name]) for name in twins)
        product += sum(found[k] * tangent for k, tangent in reals.items())
        assert_close(product, sum(np.vdot(seeds[name], wanted[name]) for name in seeds), 1e-6)
        if second:
            self.check_second(varied, useful, direction, seeds, self.noise(is_seeded, 30)[0])

    def check_second(self, varied, useful, direction, seeds, seed_tangents):
        def back(step):
            moved = {name: seeds[name] + step * seed_tangents[name] for name in seeds}
            return self.back(varied, useful, frozenset(), moved, *self.moved(direction, step))

        with on_device(self.runner):
            needs, run = self.shape.needs(varied, useful), self.shape.second(varied, useful)
            words = self.spread(self.memory, needs)
            tangents = self.spread(direction[0], needs & varied, direction[1])
            twins = [self.spread(some, run.windows) for some in (seeds, seed_tangents)]
            sums = [self.place(np.zeros(run.sums, np.uint8)) for _ in range(2)]
            run(
                words,
                tangents,
                twins,
                sums,
                transfers_for(self.runner, self.runner.stream()),
                self.scratch,
            )
        first, second = (
            self.gather(some, placed, run.windows) | self.read_sums(run, address)
            for some, placed, address in zip((seeds, seed_tangents), twins, sums, strict=True)
        )
        here, ahead, behind = map(back, (0, 1e-6, -1e-6))
        for key in {k if k in self.reals else self.args[k].name for k in varied}:
            assert_close(first[key], here[key])
            assert_close(second[key], (ahead[key] - behind[key]) / 2e-6, 1e-6)


def arrays(**sizes):
    return {name: random(size, 0.5, 1.5, seed=k) for k, (name, size) in enumerate(sizes.items())}


def spans(trial):
    """The read and the written elements of each window, by the name that it goes by."""
    return {
        trial.launcher.slots[k].name: [span and (span[0] // 8, span[1] // 8) for span in w[4:6]]
        for k, w in trial.windows.items()
    }


PRODUCT = (
    "const double* a, const double* b, double* y, double c, int n",
    "if (i < n) y[i] = c * a[i] * sin(b[i]);",
)

WAVE = """
__global__ void k(const double* old, const double* u, const double* c, double* out, double b,
                  int n) {
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= n || y >= n) return;
    int i = y * n + x;
    if (x == 0 || y == 0 || x == n - 1 || y == n - 1) {
        out[i] = 0;
        return;
    }
    double laplace = u[i - 1] + u[i + 1] + u[i - n] + u[i + n] - 4 * u[i];
    out[i] = 2 * u[i] - old[i] + c[i] * c[i] * (1 + b * u[i]) * laplace;
}
"""


def test_windows_hold_what_is_touched(device):
    memory = arrays(a=100, b=100, y=100)
    args = At("a", 3), At("b"), At("y", 50), 0.7, 40
    trial = Trial(device, kernel_of(*PRODUCT), 2, 32, args, memory)
    assert spans(trial) == {"a": [(3, 43), None], "b": [(0, 40), None], "y": [None, (50, 90)]}
    assert [w.is_overwritten for w in trial.shape.windows] == [False, False, True]
    wanted = memory["y"].copy()
    wanted[50:90] = 0.7 * memory["a"][3:43] * np.sin(memory["b"][:40])
    assert_close(trial.forward()["y"], wanted)
    assert trial.shape.needs(trial.slots("a"), trial.slots("y")) == trial.slots("b")
    trial.check("a b c y", "y", "a")


@pytest.mark.parametrize(
    ("args", "groups", "varied", "useful"),
    [
        ((At("x"), At("x", 5), At("y")), [(0, 1), (2,)], "a c", "y"),
        ((At("x", 7), At("y"), At("x", 7)), [(0, 2), (1,)], "a b", "a"),
        ((At("x", 40), At("y"), At("x")), [(0,), (1,), (2,)], "a b y", "y"),
    ],
    ids=["lagged", "in place", "halves"],
)
def test_pointers_into_one_allocation(device, args, groups, varied, useful):
    trial = Trial(device, kernel_of(*PRODUCT), 2, 32, (*args, 0.7, 40), arrays(x=80, y=40))
    assert [window.slots for window in trial.shape.windows] == groups
    trial.check(varied, useful, second=False)


def test_interleaved_pointers_need_no_atomics(cpu, remarks):
    f = kernel_of("const double* a, const double* b, double* y", "y[i] = a[2 * i] * b[2 * i];")
    trial = Trial(cpu, f, 1, 32, (At("x"), At("x", 1), At("y")), arrays(x=64, y=32))
    trial.check("a", "y", second=False)
    assert "gradient of a is a plain add" in remarks() and "stays atomic" not in remarks()


def test_a_stencil_is_gathered_in_place(device, remarks):
    args = At("old"), At("u"), At("c"), At("out"), 0.2, 20
    memory = arrays(old=400, u=400, c=400, out=400)
    trial = Trial(device, kernel(WAVE), (3, 5), (8, 4), args, memory)
    varied, useful = trial.slots("old u c out b"), trial.slots("out")
    assert trial.shape.needs(varied, useful) == trial.slots("u c")
    assert trial.shape.needs(trial.slots("old"), useful) == frozenset()
    trial.check("old u c out b", "out", "old")
    adjoint = trial.shape.adjoint(varied, useful, trial.slots("old"))
    assert adjoint.cleared == [(3, (0, 3200))] and adjoint.scratch == 0
    assert "gradient of u is gathered: a thread repeats" in remarks()


@pytest.mark.parametrize(
    ("body", "varied", "useful", "zero"),
    [
        ("y[i] = sin(y[i]) * x[i];", "x y", "y", ""),
        ("if (i % 3) y[i] = x[i] * x[i];", "x y", "y", "x"),
        ("if (x[i] > 1) y[i] = 2;", "y", "y", ""),
        ("atomicAdd(y + i / 4, x[i] * x[i]);", "x y", "y", ""),
        ("y[i] = x[i] * x[i]; if (t < 9) x[i] = 3;", "x", "y", ""),
        ("y[i] = sin(x[i]); __syncthreads(); x[i] = y[31 - i] * y[i];", "x", "x y", ""),
        ("double v = y[i]; while (v < 40) v *= 1 + 0.1 * x[i]; y[i] = v;", "x y", "y", ""),
    ],
    ids=["update", "part", "constant", "sum", "unused write", "workspace", "long tape"],
)
def test_written_windows(device, body, varied, useful, zero):
    f = kernel_of("double* x, double* y", body)
    Trial(device, f, 1, 32, (At("x"), At("y")), arrays(x=32, y=32)).check(varied, useful, zero)


def test_an_index_from_data_may_reach_the_whole_allocation(device):
    f = kernel_of("const double* x, const int* at, double* y", "y[i] = exp(x[at[i]]);")
    memory = arrays(x=50, y=32) | {"at": np.arange(32, dtype=np.int32) % 9 - 4}
    trial = Trial(device, f, 1, 32, (At("x", 20), At("at"), At("y")), memory)
    assert spans(trial)["x"] == [(0, 50), None]
    assert trial.shape.influencing(trial.slots("y")) == trial.slots("x")
    trial.check("x", "y", "x")


def test_pointers_that_are_compared_keep_their_distance(device):
    body = "double s = 1; for (auto p = from; p != to; ++p) s *= *p; *y = s;"
    f = kernel_of("const double* from, const double* to, const double* unused, double* y", body)
    memory = arrays(x=20, y=1)
    trial = Trial(device, f, 1, 1, (At("x", 2), At("x", 9), None, At("y")), memory)
    assert_close(trial.forward()["y"], np.prod(memory["x"][2:9]))
    trial.check("from", "y")


def test_a_moving_integer_neither_compiles_nor_plans(cpu, builds, monkeypatch):
    body = "if (i < n) rows[step * n + i] = x[i] * x[i] * (step + clock);"
    f = kernel_of("const double* x, double* rows, int step, int clock, int n", body)
    memory, launcher, plans = arrays(x=8, rows=80), None, []
    for step in range(1, 10):
        trial = Trial(cpu, f, 1, 32, (At("x"), At("rows"), step, -step, 8), memory, launcher)
        assert spans(trial)["rows"] == [None, (8 * step, 8 * step + 8)]
        trial.check("x", "rows", second=False)
        if launcher is None:
            launcher, count = trial.launcher, len(builds)
            monkeypatch.setattr(program.Program, "_work_out", lambda *given: plans.append(given))
    assert len(builds) == count and not plans


def test_variables_are_pointers(device):
    f = kernel_of("double* y", "y[i] *= gain * gain;", "__constant__ double gain;")
    trial = Trial(device, f, 1, 32, (At("y"), At("gain")), arrays(y=32, gain=1))
    assert [(k, cell.variable.name) for k, cell in trial.launcher.variables] == [(1, "gain")]
    trial.check("y gain", "y")


@pytest.mark.parametrize(("a", "y"), [(1, 0), (0, 1)])
def test_a_launch_that_goes_out_of_bounds_is_refused(cpu, a, y):
    args = At("a", a), At("b"), At("y", y), 0.7, 40
    with refusal(f"would access '{'a' if a else 'y'}' out of bounds"):
        Trial(cpu, kernel_of(*PRODUCT), 2, 32, args, arrays(a=40, b=40, y=40))


def test_a_gradient_that_follows_a_ticket_is_refused(cpu):
    f = kernel_of("const double* x, double* y, int* count", "y[atomicAdd(count, 1)] = x[i];")
    memory = arrays(x=32, y=32) | {"count": np.zeros(1, np.int32)}
    trial = Trial(cpu, f, 1, 32, (At("x"), At("y"), At("count")), memory)
    assert trial.shape.unrepeatable.line == 4
    with refusal("depends on what this atomic returned"):
        trial.shape.adjoint(trial.slots("x"), trial.slots("y"))


def test_reals_that_travel_as_integers_are_refused(cpu):
    f = kernel_of("const long long* x, long long* y", "y[i] = x[i];")
    trial = Trial(cpu, f, 1, 32, (At("x"), At("y")), arrays(x=32, y=32))
    assert trial.shape.influenced(trial.slots("x")) == trial.slots("y")
    with refusal("cannot differentiate 'x': it holds floating-point values"):
        trial.shape.adjoint(trial.slots("x"), trial.slots("y"))
    with refusal("cannot differentiate 'x'"):
        trial.shape.tangent(trial.slots("x"))
