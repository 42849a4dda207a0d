"""`sparsity`, `jacobian` and `hessian`, and the functions that they give."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar, overload

from adlir import options
from adlir.adjoints import Adjoints
from adlir.derived import Derived
from adlir.hosted.function import Function
from adlir.module import Extents, Kernel
from adlir.options import Names
from adlir.parameters import select
from adlir.sparse.device import Device, working
from adlir.sparse.hosted.matrices import HostHessian, HostJacobian, HostSparsity
from adlir.sparse.multiplier import Derivatives, Seeds
from adlir.sparse.operators import Operator
from adlir.sparse.planes import real_type
from adlir.sparse.problem import Problem, Slices
from adlir.variants import quoting

if TYPE_CHECKING:
    from adlir.sparse.plans import Plan

T = TypeVar("T")


class _Sparse(Derived):
    _order = 1

    def __init__(self, f: Kernel, wrt: Names, of: Names) -> None:
        from adlir.sparse.plans import Plans  # which loads LLVM

        wrt, of = options.inputs_and_outputs(f, wrt, of)
        super().__init__(type(self).__name__.lower(), f._entry.name, wrt, of)
        self._entry = f._entry
        self._rows = self._of if self._order == 1 else self._wrt
        with quoting(self._entry.source):
            self._dtype = real_type(self._entry.signature, self._wrt + self._rows)
        self._derivatives = Derivatives(f, self._order)
        self._plans = Plans(self._derivatives)

    def slices(
        self, grid: Extents, block: Extents, args: Sequence[Any], shared_mem: int = 0
    ) -> tuple[Slices, Slices]:
        """The rows of each name in that call's matrix, and the columns."""
        problem = self._bind(grid, block, args, shared_mem)
        return problem.slices(self._rows), problem.slices(self._wrt)

    def explain(
        self, grid: Extents, block: Extents, args: Sequence[Any], shared_mem: int = 0
    ) -> str:
        """The size of that call's pattern, how it was found, and its colours in each mode."""
        problem = self._bind(grid, block, args, shared_mem)
        return self._planned(problem, lambda plan: plan.explain())

    def picture(
        self, grid: Extents, block: Extents, args: Sequence[Any], shared_mem: int = 0
    ) -> str:
        """That call's pattern with its colours, as the text of an SVG file."""
        problem = self._bind(grid, block, args, shared_mem)
        return self._planned(problem, lambda plan: plan.picture(problem))

    def _bind(self, *launch: Any, seeds: Seeds = None) -> Problem:
        entry = self._entry
        with quoting(entry.source):
            problem = Problem.bind(entry, self._wrt, self._of, *launch)
            if seeds is not None:
                outputs = select(entry.signature.slots, self._of, entry.place)
                checks = Adjoints(entry.signature, problem.call, problem.runner, ())
                checks.take_seeds(seeds, outputs, problem.same)
            return problem

    def _planned(self, problem: Problem, use: Callable[[Plan], T]) -> T:
        with working(problem):
            if problem.runner.is_capturing(problem.runner.stream()):
                raise self._entry.signature.error("a CUDA graph cannot capture a sparse derivative")
            return self._plans.use(problem, Device(problem.runner), use)

    def _matrix(self, problem: Problem, seeds: Seeds) -> Any:
        return self._planned(problem, lambda plan: plan.evaluate(problem, seeds, self._dtype))

    def _operator(self, problem: Problem, seeds: Seeds) -> Any:
        with working(problem):
            return Operator(problem, self._derivatives, seeds, self._dtype).export()


class Sparsity(_Sparse):
    """The pattern of a kernel's Jacobian."""

    def __call__(
        self, grid: Extents, block: Extents, args: Sequence[Any], shared_mem: int = 0
    ) -> Any:
        """A fresh CSR matrix with a one wherever some floating-point values give an entry."""
        problem = self._bind(grid, block, args, shared_mem)
        return self._planned(problem, lambda plan: plan.entries.ones(self._dtype))


class Jacobian(_Sparse):
    """The sparse Jacobian of a kernel."""

    def __call__(
        self, grid: Extents, block: Extents, args: Sequence[Any], shared_mem: int = 0
    ) -> Any:
        """A fresh CSR matrix: the final numbers of `of` by the initial numbers of `wrt`."""
        return self._matrix(self._bind(grid, block, args, shared_mem), None)

    def operator(
        self, grid: Extents, block: Extents, args: Sequence[Any], shared_mem: int = 0
    ) -> Any:
        """The same matrix as a `LinearOperator`. Each product reads `args` as they are then."""
        return self._operator(self._bind(grid, block, args, shared_mem), None)


class Hessian(_Sparse):
    """The sparse Hessian of a weighted sum of a kernel's outputs."""

    _order = 2

    def __call__(
        self,
        grid: Extents,
        block: Extents,
        args: Sequence[Any],
        shared_mem: int = 0,
        *,
        seeds: Seeds = None,
    ) -> Any:
        """A fresh CSR matrix, exactly symmetric. Without `seeds`, every weight is one."""
        return self._matrix(self._bind(grid, block, args, shared_mem, seeds=seeds), seeds)

    def operator(
        self,
        grid: Extents,
        block: Extents,
        args: Sequence[Any],
        shared_mem: int = 0,
        *,
        seeds: Seeds = None,
    ) -> Any:
        """The same matrix as a `LinearOperator`. Each product reads the arrays as they are then."""
        return self._operator(self._bind(grid, block, args, shared_mem, seeds=seeds), seeds)


@overload
def sparsity(f: Kernel, wrt: Names = None, of: Names = None) -> Sparsity: ...
@overload
def sparsity(f: Function, wrt: Names = None, of: Names = None) -> HostSparsity: ...
def sparsity(f: Kernel | Function, wrt: Names = None, of: Names = None) -> Sparsity | HostSparsity:
    """Which entries of a function's Jacobian can be other than zero, given its integer inputs.

    `wrt` and `of` are as in `vjp`. Several names give one matrix, with blocks in that order.
    """
    return HostSparsity(f, wrt, of) if isinstance(f, Function) else Sparsity(f, wrt, of)


@overload
def jacobian(f: Kernel, wrt: Names = None, of: Names = None) -> Jacobian: ...
@overload
def jacobian(f: Function, wrt: Names = None, of: Names = None) -> HostJacobian: ...
def jacobian(f: Kernel | Function, wrt: Names = None, of: Names = None) -> Jacobian | HostJacobian:
    """A function's Jacobian in CSR form, with the entries that `sparsity` finds.

    The pattern and its colours are kept for later calls with the same shapes and integers.
    """
    return HostJacobian(f, wrt, of) if isinstance(f, Function) else Jacobian(f, wrt, of)


@overload
def hessian(f: Kernel, wrt: Names = None, of: Names = None) -> Hessian: ...
@overload
def hessian(f: Function, wrt: Names = None, of: Names = None) -> HostHessian: ...
def hessian(f: Kernel | Function, wrt: Names = None, of: Names = None) -> Hessian | HostHessian:
    """Like `jacobian`, for the second derivatives of the sum of `of`, or of `<seeds, of>`."""
    return HostHessian(f, wrt, of) if isinstance(f, Function) else Hessian(f, wrt, of)
