"""`adlir.torch.op`. Expected values come from PyTorch's own operations, or finite differences."""

import copy

import op_cases
import pytest
from op_cases import SINE, wave
from support import has_gpu, random, refusal, run_python

import adlir

torch = pytest.importorskip("torch")
needs_gpu = pytest.mark.skipif(not has_gpu(), reason="no GPU")
close = torch.testing.assert_close
op = op_cases.declared(adlir.torch.op)


@pytest.fixture
def new(device):
    """Random tensors on the device, which need gradients."""
    seeds = iter(range(100))

    def make(*shape, dtype=torch.float64):
        values = random(shape, seed=next(seeds))
        return torch.tensor(values, dtype=dtype, device=device.kind, requires_grad=True)

    return make


def gradients(f, *inputs):
    leaves = [value for value in inputs if getattr(value, "requires_grad", False)]
    return torch.autograd.grad(f(*inputs).sin().sum(), leaves)


def near(found, wanted):
    """A GPU's `sinf(1)` may be an ulp off."""
    close(found, wanted, rtol=1e-6, atol=1e-6)


def test_importing_adlir_imports_no_framework():
    run = run_python("-c", "import adlir, sys; print({'torch', 'jax'} & {*sys.modules})")
    assert run.stdout == "set()\n"


def test_values_and_gradients(new):
    x, bias, gain = new(40), new(3), new()
    for inputs in ((x, bias, gain), (x, None, 1.5), (x.detach(), bias, 2)):
        near(op("wave<double>")(*inputs), wave(*inputs))
        near(gradients(op("wave<double>"), *inputs), gradients(wave, *inputs))
    near(op("wave<double>")(x, gain=gain, bias=bias), wave(x, bias, gain))


def test_opcheck(new):
    results = torch.library.opcheck(op("wave<double>"), (new(40), new(3), 1.5))
    results |= torch.library.opcheck(op("several"), (new(9), new(9)))
    assert set(results.values()) == {"SUCCESS"}


def test_gradcheck_in_both_modes_and_to_second_order(new):
    f, inputs = op("wave<double>"), (new(4), new(3), new())
    assert torch.autograd.gradcheck(f, inputs, check_forward_ad=True, nondet_tol=1e-12)
    assert torch.autograd.gradgradcheck(f, inputs, check_fwd_over_rev=True, nondet_tol=1e-12)


@pytest.mark.fault(30)
def test_a_third_derivative_raises(new):
    x = new(4)
    (first,) = torch.autograd.grad(op("wave<double>")(x, None, 1.0).sum(), x, create_graph=True)
    (second,) = torch.autograd.grad(first.sum(), x, create_graph=True)
    near(second, 6 * SINE * x)
    with refusal("no second derivative has"):
        second.sum().backward()


def test_outputs_that_are_updated_summed_or_partly_written(new):
    x, y = new(9), new(9)
    before, found = y.clone(), op("several")(x, y)
    close((*found, y), (x * y, (x * x * y).sum(), (x > 0).int(), before))
    assert torch.autograd.gradcheck(lambda *a: op("several")(*a)[:2], (x, y), nondet_tol=1e-12)
    close(gradients(lambda x: op("several")(x, x)[1], x), gradients(lambda x: (x**3).sum(), x))


def test_only_what_needs_a_gradient_is_differentiated(new, builds, empty_cache):
    several = op_cases.declare(adlir.torch.op, "several", is_fresh=True)
    several(new(5).detach(), new(5))[1].backward()
    assert [job.derivative[:2] for job in builds if job.derivative] == [(("y",), ("total",))]


@pytest.mark.fault(29)
def test_a_backward_repeats_and_leaves_its_seed(new):
    """With a batch that the kernel loops over, and more axes than the launch."""
    x, w, seed = new(2, 3, 40), new(40), new(2, 3, 40).detach()
    kept, out = seed.clone(), op("over_batch")(x, w)
    runs = [torch.autograd.grad(out, (x, w), seed, retain_graph=True) for _ in range(4)]
    back = adlir.vjp(op_cases.module("over_batch")["over_batch"])
    direct = back(2, 32, (x, w, out, 6, 40), seeds={"out": seed})
    for grads in runs:
        close((*grads, seed), (direct["x"], direct["w"], kept), rtol=0, atol=0)
    close(runs[0], torch.autograd.grad(torch.tanh(x * w), (x, w), seed))


def test_strided_inputs_and_seeds(new):
    x, w = new(40, 3, 2), new(80)
    seeds = new(1).detach().expand(2, 3, 40), new(40, 3, 2).detach().permute(2, 1, 0)
    for seed in seeds:
        inputs = x.permute(2, 1, 0), w[::2]
        found = torch.autograd.grad(op("over_batch")(*inputs), (x, w), seed)
        close(found, torch.autograd.grad(torch.tanh(inputs[0] * inputs[1]), (x, w), seed))


def test_an_empty_input(new):
    x, bias = new(0), new(3)
    close(gradients(op("wave<double>"), x, bias, 1.0), (x, 0 * bias))


def test_the_members_of_a_struct_are_inputs(new):
    rest, stiffness, x = new(5), new(), new(5)
    found = gradients(op("spring"), rest, stiffness, 5, x)
    close(found, gradients(lambda r, s, x: s * (x - r) ** 2, rest, stiffness, x))


def test_complex_numbers(new):
    z = torch.complex(new(3), new(3)).detach().requires_grad_()
    assert torch.autograd.gradcheck(lambda z: op("twist")(z.conj()), (z,))


def test_vmap_and_other_transforms(new):
    f, x, bias, gains = op("wave<double>"), new(5, 2), new(3), new(2)
    for transform in (
        lambda f: torch.vmap(f, (1, None, 0))(x, bias, gains),
        lambda f: gradients(torch.vmap(f, (1, None, 0)), x, bias, gains),
        lambda f: torch.vmap(torch.func.grad(lambda b, x: f(x, b, 2.0).sum()), (None, 1))(bias, x),
        lambda f: torch.func.jacfwd(f)(x[:, 0], bias, 2.0),
        lambda f: torch.func.hessian(lambda x: f(x, bias, 2.0).sin().sum())(x[:, 0]),
    ):
        near(transform(f), transform(wave))


@pytest.mark.parametrize(
    "backend", ["aot_eager", pytest.param("inductor", marks=pytest.mark.thorough)]
)
def test_compile_with_no_break(new, backend):
    f = op("wave<double>")
    compiled = torch.compile(lambda *a: f(*a).cos(), fullgraph=True, backend=backend)
    for inputs in ((new(40), new(3), new()), (new(50), new(3), new()), (new(60), None, 1.5)):
        near(gradients(compiled, *inputs), gradients(lambda *a: wave(*a).cos(), *inputs))


def test_autocast_gives_the_kernel_its_own_types(new, device):
    x, w = new(8, 8, dtype=torch.float32), new(8, 8, dtype=torch.float32)

    def mixed(f):
        with torch.autocast(device.kind, torch.bfloat16):
            return f((x @ w).flatten())

    found = mixed(lambda h: op("wave<float>")(h, None, 2.0))
    wanted = mixed(lambda h: wave(h.float(), None, 2.0))
    close(found, wanted)
    close(*(torch.autograd.grad(y.sum(), w) for y in (found, wanted)), rtol=0.02, atol=0.1)
    with torch.autocast(device.kind, torch.bfloat16):
        squares = op("halve")(x[0], 0.5)
    close(squares, (x[0] ** 2 / 2).bfloat16(), rtol=0.02, atol=0.01)
    with refusal("'x' holds bfloat16"):
        op("wave<float>")(squares, None, 2.0)


def test_deterministic_algorithms(new, builds, empty_cache):
    spread = op_cases.declare(adlir.torch.op, "spread", is_fresh=True)
    x = new(5000, dtype=torch.float32) * 10 ** (6 * new(5000, dtype=torch.float32).detach())
    bins = (torch.arange(5000, device=x.device) % 4).int()
    torch.use_deterministic_algorithms(True)
    try:
        runs = [spread(x, bins), spread(x.flip(0), bins.flip(0))]
        runs[0].sum().backward()
    finally:
        torch.use_deterministic_algorithms(False)
    close(runs[0], runs[1], rtol=0, atol=0)
    close(runs[0], x.double().view(-1, 4).sum(0).float())
    assert builds[-1].derivative.deterministic


def test_a_host_function(new):
    def twin(x, coefficients, gain):
        out = wave(coefficients[0] * x, None, gain)
        return out[0] * coefficients[1] + out

    inputs = new(4), new(2), new()
    near(gradients(lambda *a: sum(op("energy")(*a)), *inputs), gradients(twin, *inputs))
    assert op_cases.module("energy").get_global("level") == 2
    rest, stiffness, x = new(3), new(), new(1)
    assert torch.autograd.gradgradcheck(op("on_host"), (rest, stiffness, 3, x))


@pytest.mark.thorough
def test_a_returned_vector(new):
    x = new(6)
    close(gradients(op("running"), x), gradients(lambda x: x.cumprod(0), x))


def test_a_model_that_holds_one_can_be_copied():
    model = torch.nn.Module()
    model.f = op("spring")
    assert copy.deepcopy(model).f is model.f


def test_what_would_spoil_a_gradient_is_refused(new):
    with refusal("uses what this atomic returns"):
        op("queue")(new(5))[0].sum().backward()
    module = op_cases.module.__wrapped__("leveled")
    leveled = adlir.torch.op(module["leveled"], **op_cases.DECLARATIONS["leveled"])
    out = leveled(new(5))
    module.set_global("level", 3.0)
    with refusal("'level' has been set since"):
        out.sum().backward()
    doubled = op_cases.declare(adlir.torch.op, "halve", args={"n": 4, "gain": lambda x: x[0]})
    with refusal(r"args\['gain'\] must give a Python number"):
        doubled(new(4, dtype=torch.bfloat16))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"outputs": {}}, "'out' is written, so it must be in outputs"),
        ({"outputs": "out"}, "outputs must be a dict"),
        ({"outputs": {"y": 3}}, "'y', which is no parameter"),
        ({"outputs": {"out": "y"}}, "asks for 'y', which is not an input"),
        ({"outputs": {"out": 3, "gain": 1}}, "'gain' is passed by value"),
        ({"grid": lambda size: 1}, "grid asks for 'size'"),
        ({"grid": lambda gain: 1}, "'gain', whose derivative it would lose"),
        ({"block": None}, "needs a grid and a block"),
        ({"grid": lambda x: len(x) / 32}, "grid must be integers"),
        ({"outputs": {"out": 2}}, "'out' out of bounds"),
    ],
)
def test_bad_declarations(options, cause):
    with refusal(cause):
        op_cases.declare(adlir.torch.op, "wave<float>", **options)(torch.ones(4), None, 1.0)


def test_bad_calls():
    f, x = op("wave<float>"), torch.ones(4)
    with refusal(r"takes \(x, bias, gain\), and got 1 by position, gain"):
        f(x, gain=1.0)
    with refusal("'x' must be a dense tensor"):
        f(x.numpy(), None, 1.0)
    with refusal("'gain' must be one real number"):
        f(x, None, x)
    with refusal("'s.n' must be an integer"):
        op("spring")(x.double(), 1.0, torch.tensor(1.5), x.double())


def test_a_launch_that_changes_by_itself_is_refused(new):
    lengths = iter((4, 3))
    f = op_cases.declare(adlir.torch.op, "wave<double>", args={"n": lambda: next(lengths)})
    with refusal("a value of args has changed"):
        f(new(4), None, 1.0).sum().backward()


def test_untyped_floats_and_large_integers():
    module = adlir.compile("""
        __global__ void move(const void* x, void* out) { *(int*)out = *(const int*)x; }
        __global__ void top(unsigned long long seed, float* out) { *out = seed >> 60; }""")
    with refusal("'x' holds floats, which are only moved"):
        adlir.torch.op(module["move"], {"out": "x"}, 1, 1)(torch.ones(1))
    assert adlir.torch.op(module["top"], {"out": ()}, 1, 1)(2**64 - 1) == 15


def test_transforms_under_compile(new):
    x, f = new(4).detach(), op("wave<double>")
    for transform in (
        lambda x: torch.func.jvp(lambda x: f(x, None, 1.0), (x,), (torch.ones_like(x),))[1],
        torch.func.grad(lambda x: f(x, None, 1.0).sum()),
    ):
        near(torch.compile(transform, fullgraph=True, backend="aot_eager")(x), 3 * SINE * x * x)


@needs_gpu
def test_a_side_stream_and_a_cuda_graph():
    x, bias, gain = (torch.rand(n, device="cuda").requires_grad_() for n in (4000, 3, ()))
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        for _ in range(2):
            torch.cuda._sleep(50_000_000)
            found = gradients(lambda x, *rest: op("wave<float>")(x + 1, *rest), x, bias, gain)
    torch.cuda.synchronize()
    wanted = gradients(lambda x, *rest: wave(x + 1, *rest), x, bias, gain)
    close(found, wanted, rtol=1e-3, atol=1e-2)
    with torch.cuda.graph(graph, stream=stream):
        found = gradients(op("wave<float>"), x, bias, gain)
    with torch.no_grad():
        x.mul_(0.5), gain.add_(1)
    graph.replay()
    close(found, gradients(wave, x, bias, gain), rtol=1e-3, atol=1e-2)
