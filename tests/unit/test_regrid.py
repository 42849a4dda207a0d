"""Products and convolutions without tiles, whose gradients get grids of their own."""

import pytest
from support import assert_directional, kernel_of, random

import adlir

PARAMETERS = "const double* a, const double* b, double* y, int m, int n, int depth"
PLANE = "int r = blockIdx.y * blockDim.y + threadIdx.y; if (r >= m || i >= n) return;"
FLAT = "if (i >= m * n) return; int r = i / n, q = i % n;"
OVER = "double sum = 0; for (int k = 0; k < depth; k++)"


def plane(m, n):
    return (-(-n // 16), -(-m // 4)), (16, 4)


def flat(m, n):
    return m * n // 96 + 2, 96


CASES = {
    "a product": (
        plane,
        f"{PLANE} {OVER} sum += a[r * depth + k] * b[k * n + i]; y[r * n + i] = sum;",
    ),
    "a layer": (
        flat,
        f"""{FLAT} {OVER} sum += a[r * depth + k] * b[q * depth + k];
            y[i] = sum > 0 ? tanh(sum) : 0;""",
    ),
    "a block for each row": (
        lambda m, n: (m, n + 3),
        f"""if (t >= n) return;
            {OVER} if (k != t) sum += a[blockIdx.x * depth + k] * b[t * depth + k] * blockDim.x;
            y[blockIdx.x * n + t] = sum / gridDim.x;""",
    ),
    "a convolution": (
        lambda m, n: flat(3 * m, n),
        """if (i >= 3 * m * n) return;
           int q = i % n, o = i / n % m, image = i / (n * m);
           double sum = 0;
           for (int k = 1; k < depth; k += 2)
             for (int d = -1; d <= 1; d++)
               if (q + d >= 0 && q + d < n)
                 sum += a[(image * depth + k) * n + q + d] * b[(o * depth + k) * 3 + d + 1];
           y[i] = sum;""",
    ),
    "two loops": (
        flat,
        f"""{FLAT} {OVER}
              for (int l = 0; l < m; l++) sum += a[k * n + q] * b[(l * depth + k) * m + r];
            y[i] = sum;""",
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_with_and_without_the_pass(device, name):
    shape, body = CASES[name]
    f = kernel_of(PARAMETERS, body)
    for m, n, depth, off in [(19, 37, 21, ()), (9, 150, 3, ()), (19, 37, 21, ("regrid",))]:
        arrays = {key: random(9000, seed=k) for k, key in enumerate("aby")}
        args, disable = arrays | {"m": m, "n": n, "depth": depth}, ("scatter-to-gather", *off)
        back = adlir.vjp(f, ("a", "b"), "y", disable=disable)
        assert ("regrid: " in back.explain(*shape(m, n), tuple(args.values()))) != bool(off)
        seeds = {"y": random(9000, seed=3)}
        assert_directional(device, f, *shape(m, n), args, ("a", "b"), seeds, disable=disable)


def test_an_index_whose_sums_share_their_terms(device):
    chain = "{ int next = p + q; q = p; p = next; }" * 36
    body = f"""int p = i, q = 0; {chain}
        {OVER} sum += a[k + p * m] * b[k * n + i / 8]; y[i] = sum;"""
    arrays = {key: random(200, seed=k) for k, key in enumerate("aby")}
    args, seeds = arrays | {"m": 0, "n": 8, "depth": 20}, {"y": random(200, seed=3)}
    assert_directional(device, kernel_of(PARAMETERS, body), 2, 32, args, ("a", "b"), seeds)
