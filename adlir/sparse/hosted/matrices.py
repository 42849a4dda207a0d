"""What `sparsity`, `jacobian` and `hessian` give for a host function."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Hashable
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from adlir import options
from adlir.derived import Derived
from adlir.errors import Place
from adlir.hosted.function import Function
from adlir.job import Derivative, Mode
from adlir.options import Names
from adlir.sparse.device import Device, working
from adlir.sparse.hosted.products import Products
from adlir.sparse.multiplier import Seeds
from adlir.sparse.operators import linear_operator
from adlir.sparse.planes import real_type
from adlir.sparse.problem import Slices
from adlir.variants import quoting

if TYPE_CHECKING:
    from adlir.sparse.colouring import Compression


class _HostSparse(Derived):
    _mode: Mode = "jvp"

    def __init__(self, f: Function, wrt: Names, of: Names) -> None:
        wrt, of = options.inputs_and_outputs(f, wrt, of)
        super().__init__(type(self).__name__.lower().removeprefix("host"), f._entry.name, wrt, of)
        self._f, self._derivative = f, Derivative(wrt, of, mode=self._mode)
        with quoting(f._entry.source):
            self._dtype = real_type(f._signature, wrt + (of if self._mode == "jvp" else ()))
        self._latest: tuple[Hashable, Any, Compression] | None = None

    def slices(self, *args: Any) -> tuple[Slices, Slices]:
        """The rows of each name in that call's matrix, and the columns."""
        products = self._bind(args)
        return products.problem.slices(products.rows), products.problem.slices(self.wrt)

    def explain(self, *args: Any) -> str:
        """The size of that call's pattern, how it was found, and its colours in each mode."""
        pattern, colours = self._plan(self._bind(args))
        reals = f", and the floating-point values at {self._decision}" if self._decision else ""
        return colours.explain(pattern, "probing", f"all integers{reals}")

    def picture(self, *args: Any) -> str:
        """That call's pattern with its colours, as the text of an SVG file."""
        from adlir.sparse.picture import draw

        products = self._bind(args)
        title = f"{'Hessian' if products.is_symmetric else 'Jacobian'} of {self._f._entry.name}"
        spans = map(products.problem.spans, (products.rows, self.wrt))
        return draw(*self._plan(products), title, *spans)

    @cached_property
    def _decision(self) -> Place | None:
        entries = (self._f._entry, *self._f._kernels)
        return next(filter(None, (entry.first_decision() for entry in entries)), None)

    @cached_property
    def _is_kept(self) -> bool:
        """Whether the arguments' integers settle the pattern."""
        cells = [c for e in self._f._kernels for c in e.signature.cells.values()] + self._f._cells
        return not self._decision and all(cell.is_all_real for cell in cells)

    def _bind(self, args: tuple[Any, ...], seeds: Seeds = None) -> Products:
        with quoting(self._f._entry.source):
            return Products(self._f, self._derivative, args, seeds)

    def _plan(self, products: Products) -> tuple[Any, Compression]:
        from adlir.sparse.colouring import compress  # which loads LLVM
        from adlir.sparse.hosted.probing import find_pattern

        def probe(columns: np.ndarray) -> np.ndarray:
            # A NaN also gets through a custom rule whose slope happens to be zero.
            found: np.ndarray = products.forward(np.where(columns, np.nan, 0), True) != 0
            return found

        key, latest = products.integers() if self._is_kept else None, self._latest
        if key is None or latest is None or latest[0] != key:
            pattern = find_pattern(probe, *products.shape, products.is_symmetric)
            latest = self._latest = key, pattern, compress(pattern, products.is_symmetric)
        return latest[1:]

    def _matrix(self, products: Products) -> Any:
        from adlir.sparse.hosted.probing import by_colour

        pattern, colours = self._plan(products)
        rows, columns = (
            np.repeat(np.arange(pattern.shape[0]), np.diff(pattern.indptr)),
            pattern.indices,
        )
        if colours.mirrored is not None:
            rows, columns = np.where(colours.mirrored, (columns, rows), (rows, columns))
        values, reverse = np.zeros(pattern.nnz), colours.rows[rows]
        for colour, entries in by_colour(np.where(reverse < 0, colours.columns[columns], -1)):
            values[entries] = products.forward(colours.columns == colour)[rows[entries]]
        for colour, entries in by_colour(reverse):
            values[entries] = products.reverse(colours.rows == colour)[columns[entries]]
        return self._exported(products, pattern, values)

    def _exported(self, products: Products, pattern: Any, values: np.ndarray) -> Any:
        indices = (np.array(part, np.int32) for part in (pattern.indices, pattern.indptr))
        with working(products.problem):
            device = Device(products.problem.runner)
            data, columns, starts = map(device.upload, (values.astype(self._dtype), *indices))
            return device.matrix(data, columns, starts, pattern.shape)

    def _operator(self, products: Products) -> Any:
        device = Device(products.problem.runner)

        def there(sweep: Callable[[np.ndarray], np.ndarray]) -> Callable[[Any], Any]:
            return lambda vector: device.xp.asarray(
                sweep((vector.get() if device.is_gpu else vector).ravel()), self._dtype
            )

        sweeps = there(products.forward), there(products.reverse)
        return linear_operator(device, products.shape, self._dtype, *sweeps)


class HostSparsity(_HostSparse):
    """The pattern of a host function's Jacobian."""

    def __call__(self, *args: Any) -> Any:
        """A fresh CSR matrix of ones. It warns if other floating-point values may give others."""
        products = self._bind(args)
        pattern, _ = self._plan(products)
        if self._decision:
            cause = "floating-point values decide what happens here"
            warnings.warn(
                f"{self._decision}: {cause}, so the pattern is that of this call", stacklevel=2
            )
        return self._exported(products, pattern, np.ones(pattern.nnz))


class HostJacobian(_HostSparse):
    """The sparse Jacobian of a host function."""

    def __call__(self, *args: Any) -> Any:
        """A fresh CSR matrix: the final numbers of `of` by the initial numbers of `wrt`."""
        return self._matrix(self._bind(args))

    def operator(self, *args: Any) -> Any:
        """The same matrix as a `LinearOperator`. Each product reads `args` as they are then."""
        return self._operator(self._bind(args))


class HostHessian(_HostSparse):
    """The sparse Hessian of a weighted sum of a host function's outputs."""

    _mode = "hvp"

    def __call__(self, *args: Any, seeds: Seeds = None) -> Any:
        """A fresh CSR matrix, exactly symmetric. Without `seeds`, every weight is one."""
        return self._matrix(self._bind(args, seeds))

    def operator(self, *args: Any, seeds: Seeds = None) -> Any:
        """The same matrix as a `LinearOperator`. Each product reads the arrays as they are then."""
        return self._operator(self._bind(args, seeds))
